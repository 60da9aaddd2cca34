"""One thing that the user could do, with the outcome that Serve gives it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Changes, Notice
from dspark_calc.drafter.names import model_name
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.serving import ServingPlan, existing_plan, measured_drafters, quick_plan
from dspark_calc.serving.capacity import Fleet
from dspark_calc.serving.drafters import free_candidates
from dspark_calc.serving.service import FLOOR_SLACK

if TYPE_CHECKING:
    from dspark_calc.training.recipes import Recipe

Kind = Literal["plain", "existing", "ngram", "mtp", "bundled", "published", "draft_model", "own", "warm_start", "train"]
Measure = Literal["speed", "throughput"]
"""Of a whole answer at the user's load, or of a replica that is filled up to the speed floor."""
PAID: tuple[Kind, ...] = ("warm_start", "train")
ABSENT = "absent"
"""The code of a reason that is only the lack of such a drafter."""
NOT_IN_ENGINE = "not_in_engine"
NO_DRAFTER = {"serving.drafter": "none"}
_LACKS: dict[Kind, str] = {"mtp": "This model has no MTP layer.", "bundled": "Its checkpoint bundles no drafter."}


@dataclass(frozen=True, kw_only=True)
class Option:
    id: str
    """A published drafter's or a small model's is its hub id, and most others' is their kind. --use takes it."""
    kind: Kind
    method: str
    """none, ngram, mtp, eagle3, dflash, dspark or draft_model."""
    available: bool
    reason: Notice | None = None
    """Why it is not available."""
    basis: Literal["measured", "calibrated", "estimated"] = "estimated"
    """Calibrated is an estimate that another measurement has corrected."""
    meets_floor: bool = False
    """At least one user of a replica gets the lowest speed, or none is set."""
    speedup: float | None = None
    """Of the whole answer at this load, against no drafter."""
    speedup_low: float | None = None
    speedup_high: float | None = None
    gain: float = 0
    """What it is ranked by, over no drafter: see `ranked_by`. Whatever misses the floor counts with one user."""
    one_off_cost: float | None = 0
    """The training bill alone, in dollars."""
    usd_per_million_tokens: float | None = None
    """Of output, at this load."""
    usd_per_month: float | None = None
    """Of whole replicas, for the requests a day."""
    capacity: Fleet | None = None
    """With each replica filled up to the speed floor."""
    draft_tokens: int | None = None
    accepted_length: float | None = None
    changes: Changes = field(default_factory=dict)
    """The inputs that make the other views show this option."""
    plan: ServingPlan | None = field(default=None, repr=False, compare=False, metadata={"json": False})
    recipe: Recipe | None = field(default=None, repr=False, compare=False, metadata={"json": False})
    measure: Measure = field(default="speed", metadata={"json": False})

    @property
    def is_paid(self) -> bool:
        return self.kind in PAID

    @property
    def is_lacking(self) -> bool:
        return self.reason is not None and self.reason.code in (ABSENT, NOT_IN_ENGINE)

    @property
    def outcome(self) -> ServingPlan:
        """Of one that is available."""
        assert self.plan
        return self.plan

    @property
    def holds_floor(self) -> bool:
        """At the load as entered, and not only at a lighter one."""
        if not (self.plan and self.meets_floor):
            return False
        floor = self.plan.service.inputs.min_tokens_per_second
        return not floor or self.loaded_tokens_per_second * (1 + FLOOR_SLACK) >= floor

    @property
    def loaded_tokens_per_second(self) -> float:
        """What a user gets at the load as entered, as a floor is held against it."""
        service = self.outcome.service
        return service.user_speed(service.inputs.users, service.draft_tokens, self.outcome.pace)

    @property
    def price(self) -> float | None:
        """Dollars for a million output tokens: at the speed floor if there is one, else at the load as entered."""
        if self.plan and self.plan.deployment.inputs.min_tokens_per_second:
            return self.capacity.usd_per_million_tokens if self.capacity else None
        return self.usd_per_million_tokens

    def merit(self, gain: float | None = None) -> float:
        """What it is ranked by, or would be at another gain: its speedup, or a replica's requests a day."""
        gain = self.gain if gain is None else gain
        if self.measure == "speed":
            return gain
        return self.capacity.requests_per_day * gain / self.gain if self.capacity else 0

    @property
    def lone_tokens_per_second(self) -> float:
        """What a user gets who has a replica to themselves: the highest floor that it can meet."""
        return 1 / self.outcome.timing_at(1).tpot_seconds


def free_options(scenario: Scenario) -> list[Option]:
    """No drafter comes first. Raises InputError for an input that no option could be served with."""
    return compared(scenario, list(each_free(scenario)))


def compared(scenario: Scenario, options: Sequence[Option]) -> list[Option]:
    """What `each_free` gave, each with its gain."""
    lacks = [absent(kind, text) for kind, text in _LACKS.items() if all(each.kind != kind for each in options)]
    measure, plain = _measure(scenario, options), options[0]
    return [*(with_gain(option, plain, measure) for option in options), *lacks]


def each_free(scenario: Scenario, leave_out: Collection[str] = ()) -> Iterator[Option]:
    changes = _selecting(scenario, NO_DRAFTER)
    plain = quick_plan(scenario.changed(changes))
    yield _option("plain", "plain", "none", changes, plain)
    if existing := existing_plan(scenario):
        yield _option("existing", "existing", "none", changes, existing)
    candidates = {each.id: each for each in free_candidates(scenario) if each.kind != "plain"}
    measured = measured_drafters(scenario)
    added = {
        each.id: option_of(scenario, each.id, each.kind, each.changes, method=each.method.id)
        for each in candidates.values()
        if each.added and each.id not in leave_out
    }
    # A hub's cache writes the slash of an id as two hyphens.
    copies = {model_name(id.replace("--", "/")) for id, each in added.items() if each.available}
    for each in candidates.values():
        if each.id in added:
            yield added[each.id]
        elif copies and each.kind == "draft_model" and each.id not in measured and model_name(each.id) in copies:
            continue
        elif not each.added and each.method.id not in plain.deployment.engine.methods:
            label = each.method.label.lower() + "s" if each.method.is_whole_model else each.method.label
            facts = {"engine": plain.deployment.engine.name, "method": label}
            yield unavailable(
                each.id, each.kind, Notice(NOT_IN_ENGINE, "note", "{engine} lacks {method}.", facts), each.method.id
            )
        elif each.id not in leave_out:
            yield option_of(scenario, each.id, each.kind, each.changes, method=each.method.id)
    for id, selecting in measured.items():
        if selecting["serving.drafter"] == "planned":
            yield option_of(scenario, id, "own", {**selecting, "payback.include_training": False})
        elif id not in candidates:
            yield option_of(scenario, id, "published", selecting)


def _measure(scenario: Scenario, options: Sequence[Option]) -> Measure:
    """A floor that nothing holds at this load calls for more replicas, and then their number is what differs."""
    needs_replicas = scenario.serving.min_tokens_per_second and not any(each.holds_floor for each in options)
    return "throughput" if scenario.decide.goal == "cost" or needs_replicas else "speed"


def option_of(scenario: Scenario, id: str, kind: Kind, changes: Changes, method: str = "dspark") -> Option:
    """Without its gain. `method` is only for one that Serve refuses."""
    changes = _selecting(scenario, changes)
    try:
        plan = quick_plan(scenario.changed(changes))
    except InputError as refusal:
        return unavailable(id, kind, Notice("refused", "problem", "{message}", {"message": refusal.message}), method)
    return _option(id, kind, plan.drafter.method_id, changes, plan)


def with_gain(option: Option, plain: Option, measure: Measure) -> Option:
    if not (option.plan and plain.plan):
        return replace(option, measure=measure, gain=option.speedup or 0)
    gain = option.speedup if measure == "speed" else throughput(option) / throughput(plain)
    return replace(option, gain=gain or 0, measure=measure)


def throughput(option: Option) -> float:
    """Tokens a second of one replica. One that misses the floor comes nearest to it with one user."""
    return (option.capacity or option.outcome.timing_at(1)).tokens_per_second


def unavailable(id: str, kind: Kind, reason: Notice, method: str = "dspark") -> Option:
    return Option(
        id=id, kind=kind, method=method, available=False, reason=reason, one_off_cost=None if kind in PAID else 0
    )


def absent(kind: Kind, wording: str) -> Option:
    return unavailable(kind, kind, Notice(ABSENT, "note", wording), "mtp" if kind == "mtp" else "dspark")


def _selecting(scenario: Scenario, changes: Changes) -> Changes:
    """A blank k is the best one."""
    return as_edit(scenario, {"serving.draft_tokens": None, **changes})


def _option(id: str, kind: Kind, method: str, changes: Changes, plan: ServingPlan) -> Option:
    if plan.refusal:
        return unavailable(id, kind, plan.refusal, method)
    return Option(
        id=id,
        kind=kind,
        method=method,
        available=True,
        basis=plan.basis,
        meets_floor=plan.meets_floor,
        speedup=plan.answer_speedup,
        speedup_low=plan.answer_speedup_low,
        speedup_high=plan.answer_speedup_high,
        usd_per_million_tokens=plan.usd_per_million_tokens,
        usd_per_month=plan.usd_per_month,
        capacity=plan.fleet,
        draft_tokens=plan.acceptance.draft_tokens or None,
        accepted_length=plan.acceptance.length,
        changes=changes,
        plan=plan,
    )
