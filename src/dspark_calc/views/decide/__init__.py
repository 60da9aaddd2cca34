"""The Decide view: what should I do?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from dspark_calc.decision import Decision, advise, search
from dspark_calc.decision.options import compared, each_free
from dspark_calc.render.blocks import Block, Pieces, Report, Section, gather
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.payback import has_own_volume
from dspark_calc.serving.service import is_at_desk
from dspark_calc.views.decide import answer, table, words
from dspark_calc.views.serving_form import choices, placeholders

_NO_LIMITS = {"training.budget_usd": "no limit", "decide.samples_available": "use public data"}
_folded_away: list[str] = []
"""The drafters that the last ranking of them all did not show. The next first answer is quicker without them."""


def report(scenario: Scenario) -> Report:
    """The free options at once, and the searched ones when it is refined."""
    free = compared(scenario, list(each_free(scenario, _folded_away)))
    decision = advise(scenario, free)
    if not _folded_away:
        _note_folded(scenario, decision)
    trains = _considers_training(scenario, decision)
    # Blank sections of the same ids keep what is on the page in place until the search ends.
    titles = [words.START] * is_at_desk(scenario) + [words.WHY, words.NEXT] + [words.RETURNS] * trains
    waiting = [Section(id, title, later=_nothing) for id, title in titles]
    first = _report(scenario, decision, waiting, is_first=True)
    provisional = f"Still searching for {'recipes to train, and ' * trains}better setups."
    return replace(first, refine=partial(_searched, scenario), provisional=provisional)


def _note_folded(scenario: Scenario, decision: Decision) -> None:
    _folded_away[:] = (option.id for option in table.trailing(scenario, decision))


def _considers_training(scenario: Scenario, among_free: Decision) -> bool:
    """At a desk only the floor could make training the advice, so it is shown only to those who ask about it."""
    if scenario.training.budget_usd == 0:
        return False
    asks = scenario.training.budget_usd or scenario.decide.samples_available or has_own_volume(scenario)
    return bool(asks) or among_free.why == "floor_unmet" or not is_at_desk(scenario)


def _nothing() -> Pieces[Sequence[Block]]:
    yield
    return []


def _searched(scenario: Scenario) -> Pieces[Report]:
    # Like the search, these load only after the first answer.
    from dspark_calc.views.decide.sections import sections_of

    decision = yield from searched_decision(scenario)
    _note_folded(scenario, decision)
    return _report(scenario, decision, sections_of(scenario, decision))


def searched_decision(scenario: Scenario) -> Pieces[Decision]:
    free = compared(scenario, (yield from gather(each_free(scenario))))
    steps = yield from gather(search(scenario, free, trains=_considers_training(scenario, advise(scenario, free))))
    return next(filter(None, steps))


def _report(scenario: Scenario, decision: Decision, shown: list[Section], *, is_first: bool = False) -> Report:
    plan = decision.choice.plan
    awaits_recipes = is_first and _considers_training(scenario, decision)
    return Report(
        answer.sentence(scenario, decision),
        answer.tone(decision),
        answer.figures(scenario, decision),
        answer.notices(scenario, decision),
        shown,
        _NO_LIMITS | (placeholders(plan) if plan else {}),
        choices(scenario),
        [
            *table.options_blocks(scenario, decision, is_first=is_first, awaits_recipes=awaits_recipes),
            *table.setups_blocks(scenario, decision),
        ],
    )
