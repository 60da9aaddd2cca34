"""The Decide view: what should I do?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from dspark_calc.decision import Decision, Option, advise, free_options
from dspark_calc.render.blocks import Block, Pieces, Report, Section, gather
from dspark_calc.scenario import Scenario
from dspark_calc.views.decide import advice, table, words
from dspark_calc.views.serving_form import choices, placeholders

_NO_LIMITS = {"training.budget_usd": "no limit", "decide.samples_available": "use public data"}


def report(scenario: Scenario) -> Report:
    """The free options at once, and the searched ones when it is refined."""
    free = free_options(scenario)
    decision = advise(scenario, free, [])
    # Blank sections of the same ids keep what is on the page in place until the search ends.
    waiting = [Section(id, title, later=_nothing) for id, title in (words.WHY, words.RETURNS, words.TRIAL)]
    first = _report(scenario, decision, waiting, searching=True)
    return replace(
        first, refine=partial(_searched, scenario, free), provisional="Still searching for recipes to train."
    )


def _nothing() -> Pieces[Sequence[Block]]:
    yield
    return []


def _searched(scenario: Scenario, free: list[Option]) -> Pieces[Report]:
    # Like the search, these load only after the first answer.
    from dspark_calc.views.decide.sections import sections_of

    decision = yield from searched_decision(scenario, free)
    return _report(scenario, decision, sections_of(scenario, decision))


def searched_decision(scenario: Scenario, free: list[Option]) -> Pieces[Decision]:
    from dspark_calc.decision.paid import paid_options

    steps = yield from gather(paid_options(scenario, free))
    return advise(scenario, free, [step for step in steps if isinstance(step, Option)])


def _report(scenario: Scenario, decision: Decision, shown: list[Section], *, searching: bool = False) -> Report:
    plan = decision.choice.plan
    return Report(
        advice.sentence(scenario, decision),
        advice.tone(decision),
        advice.figures(decision),
        advice.notices(scenario, decision),
        shown,
        _NO_LIMITS | (placeholders(plan) if plan else {}),
        choices(scenario),
        table.options_blocks(scenario, decision, searching=searching),
    )
