"""The order of the options, and the best of those that need no training."""

from collections.abc import Sequence

from dspark_calc.catalog.judgements import judged
from dspark_calc.decision.options import Option
from dspark_calc.scenario import Scenario

NOTICEABLE = judged("advice.noticeable_gain")
MEASURABLE = judged("advice.measured_gain")
ESTIMATED_TIE = judged("advice.estimated_tie")
_SIMPLEST_FIRST = ("plain", "existing", "ngram", "mtp", "bundled")


def ranked(options: Sequence[Option]) -> list[Option]:
    """The best first. The floor counts before the gain."""
    return sorted(options, key=lambda each: (standing(each), each.gain), reverse=True)


def best_free(scenario: Scenario, options: Sequence[Option]) -> Option:
    """What the user has today, unless another free option is better by enough to be worth the change."""
    today, able = present(options), _contenders(options)
    if able and standing(today) >= standing(able[0]):
        able = [each for each in able if _beats(each, today) and not _needs_as_many_replicas(scenario, each, today)]
    return _leader(able) if able else today


def faster_at_no_saving(scenario: Scenario, options: Sequence[Option]) -> Option | None:
    """The free option that would win, if the volume were large enough for it to save a replica."""
    today = present(options)
    better = [each for each in _contenders(options) if standing(each) == standing(today) and _beats(each, today)]
    saves = any(not _needs_as_many_replicas(scenario, each, today) for each in better)
    return _leader(better) if better and not saves else None


def _contenders(options: Sequence[Option]) -> list[Option]:
    """The free ones that keep the floor best. One that was measured as slower is never among them."""
    able = [each for each in options if each.available and not each.is_paid]
    able = [each for each in able if each.basis != "measured" or (each.speedup or 0) >= 1]
    top = max(map(standing, able), default=None)
    return [each for each in able if standing(each) == top]


def present(options: Sequence[Option]) -> Option:
    """What the user runs today."""
    by_kind = {each.kind: each for each in options if each.kind == "plain" or each.available}
    return by_kind.get("existing") or by_kind["plain"]


def standing(option: Option) -> tuple[bool, bool, bool]:
    return option.available, option.meets_floor, option.holds_floor and option.measure == "speed"


def is_ahead(recipe: Option, lead: Option) -> bool:
    """A small lead counts where it saves a whole replica, as it does in Payback."""
    saves_replica = recipe.measure == "throughput" and 0 < _replicas(recipe) < _replicas(lead)
    return saves_replica or recipe.gain >= NOTICEABLE * lead.gain


def _replicas(option: Option) -> int:
    """0 without a volume, or where it misses the floor."""
    return (option.capacity.replicas or 0) if option.capacity else 0


def _beats(option: Option, other: Option) -> bool:
    """A measured lead counts even while in doubt: of two free options, the likelier to be faster loses less."""
    return option.gain >= (MEASURABLE if option.basis == "measured" else NOTICEABLE) * other.gain


def _needs_as_many_replicas(scenario: Scenario, option: Option, other: Option) -> bool:
    """For the goal of cost, only a whole replica is a saving."""
    return scenario.decide.goal == "cost" and 0 < _replicas(other) <= _replicas(option)


def _leader(options: Sequence[Option]) -> Option:
    """An estimate displaces a measurement only if it is noticeably better."""
    measured = [each for each in options if each.basis == "measured"]
    bar = NOTICEABLE * max((each.gain for each in measured), default=0)
    if estimated := [each for each in options if each.basis != "measured" and each.gain >= bar]:
        return max(_tied(estimated, ESTIMATED_TIE), key=lambda each: (_is_confirmed(each), each.gain))
    return min(_tied(measured, MEASURABLE), key=lambda each: (_complexity(each), each.draft_tokens or 0, -each.gain))


def _tied(options: Sequence[Option], ratio: float) -> list[Option]:
    best = max(each.gain for each in options)
    return [each for each in options if each.gain * ratio >= best]


def _is_confirmed(option: Option) -> bool:
    """Its accepted length was measured by someone other than its publisher, or it needs none."""
    acceptance = option.outcome.acceptance
    return not option.draft_tokens or acceptance.is_measured or acceptance.evidence == "others"


def _complexity(option: Option) -> int:
    return _SIMPLEST_FIRST.index(option.kind) if option.kind in _SIMPLEST_FIRST else len(_SIMPLEST_FIRST)
