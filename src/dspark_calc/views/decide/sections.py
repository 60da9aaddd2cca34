"""Under the answer: the reason, the trial that would settle it, and what money buys."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from dspark_calc.decision import Decision, Option
from dspark_calc.decision.options import PAID
from dspark_calc.decision.ranking import NOTICEABLE, is_ahead
from dspark_calc.render import formats
from dspark_calc.render.blocks import (
    Action,
    Actions,
    Axis,
    Block,
    Bullets,
    Chart,
    Code,
    Paragraph,
    Pieces,
    Point,
    Section,
    Series,
)
from dspark_calc.scenario import Scenario
from dspark_calc.serving.service import is_at_desk
from dspark_calc.training.recipes import unbeaten
from dspark_calc.views import measurements
from dspark_calc.views.decide import reasons, table, words
from dspark_calc.views.serve import trial
from dspark_calc.views.train.launch import launch_section

_NEAR_BUDGET = 2


def sections_of(scenario: Scenario, decision: Decision) -> list[Section]:
    measured = measurements.section(scenario)
    if decision.why == "cannot_serve":
        return [measured] if measured else []
    others = table.trailing(scenario, decision)
    shown = [
        _start(scenario, decision.choice) if is_at_desk(scenario) and not decision.choice.is_paid else None,
        measured,
        Section(*words.WHY, later=partial(_why, scenario, decision)),
        Section(*words.NEXT, later=partial(_next, scenario, decision)),
        Section(*words.RETURNS, later=partial(_returns, scenario, decision)) if decision.training.recipes else None,
        Section(
            "more-options",
            formats.plural(len(others), "more drafter"),
            later=partial(_more, scenario, decision, others),
            folded=True,
        )
        if others
        else None,
    ]
    return list(filter(None, shown))


def _start(scenario: Scenario, choice: Option) -> Section:
    """The one command that starts it, with whatever must come before folded away."""
    whole = trial.start(scenario.changed(choice.changes), choice.outcome)

    def later() -> Pieces[Sequence[Block]]:
        blocks = (yield from whole.later()) if whole.later else ()
        last = max((at for at, block in enumerate(blocks) if isinstance(block, Code)), default=0)
        before = [Section("preparation", "First get its files", blocks[:last], folded=True)] if last else []
        return [*before, *blocks[last:]]

    return replace(whole, later=later, folded=False)


def _more(scenario: Scenario, decision: Decision, options: Sequence[Option]) -> Pieces[Sequence[Block]]:
    yield
    return [table.options_table(scenario, decision, options)]


def _why(scenario: Scenario, decision: Decision) -> Pieces[Sequence[Block]]:
    yield
    blocks: list[Block] = list(map(Paragraph, reasons.reasons(scenario, decision)))
    if changes := [*reasons.risks(scenario, decision), *reasons.missing_inputs(scenario, decision)]:
        blocks += [Paragraph("What would change this advice:"), Bullets(changes)]
    return blocks or [Paragraph("No other option that runs here does better for your goal.")]


def _next(scenario: Scenario, decision: Decision) -> Pieces[Sequence[Block]]:
    yield
    blocks: list[Block] = []
    if free := reasons.free_to_try(decision):
        served = scenario.changed(free.changes)
        blocks += [
            Paragraph(reasons.free_step(decision, free)),
            *trial.trial_blocks(served, free.outcome, free.changes),
        ]
    if found := reasons.paid_to_try(scenario, decision):
        paid, pilot = found
        run = scenario.changed(paid.changes).changed(pilot.changes if pilot else {})
        blocks += [Paragraph(reasons.paid_step(paid, pilot)), launch_section(run, "pilot-launch", "Its commands")]
        if pilot:
            entry = Action(
                "Enter the pilot's result", {**paid.changes, **pilot.entry}, "train", "training.pilot_length"
            )
        else:
            entry = Action("Paste the result", paid.changes, "serve", "serving.log", option=paid.id)
        blocks.append(Actions([entry]))
    return blocks or [Paragraph(reasons.last_step(decision))]


def _returns(scenario: Scenario, decision: Decision) -> Pieces[Sequence[Block]]:
    yield
    rival, recipes = reasons.rival(scenario, decision), decision.training.recipes
    level = rival.merit(NOTICEABLE * rival.gain) or None
    by_kind = ([each for each in recipes if each.kind == kind] for kind in PAID)
    lines = [
        list(unbeaten(kind, cost=lambda each: each.one_off_cost or 0, gain=lambda each: each.gain))
        for kind in by_kind
        if kind
    ]
    series = [
        Series(words.name(line[0]), list(map(_paid_point, line)), "line" if line[1:] else "rings") for line in lines
    ]
    free = [each for each in table.leading(scenario, decision) if each.available and not each.is_paid]
    points = [Point(0, each.merit(), words.name(each), each is rival, changes=each.changes) for each in free]
    label = "Whole-answer speedup" if decision.ranked_by == "speed" else "Requests a day on a replica"
    budget_usd, dearest = scenario.training.budget_usd, max(line[-1].one_off_cost or 0 for line in lines)
    # The axis reaches to the rule, so a distant budget would squeeze the recipes into one column.
    is_near = budget_usd and budget_usd <= _NEAR_BUDGET * dearest
    x = Axis("Training bill, dollars", rule=budget_usd if is_near else None, rule_label="budget")
    y = Axis(label, rule=level, rule_label="noticeably better than free")
    chart = Chart("Gain against the training bill", x, y, [*series, Series("Free", points, "dots")])
    numbers = table.options_table(scenario, decision, [each for line in lines for each in line], marked=False)
    # Only a kind's offer has an id, so the others are taken by their changes.
    rows = [replace(row, action=row.action and replace(row.action, option="")) for row in numbers.rows]
    smallest = next(
        (each for each in recipes if each.meets_floor and (is_ahead(each, rival) or not rival.meets_floor)), None
    )
    text = "No run beats the best free option by enough to notice."
    if smallest:
        text = (
            f"The smallest run that should beat the best free option costs about {words.cost_text(smallest)}, and "
            f"gives {words.gain_text(smallest)}. It is {reasons.recipe_text(smallest)}."
        )
    return [Paragraph(text), chart, Section("recipes", "The recipes", [replace(numbers, rows=rows)], folded=True)]


def _paid_point(option: Option) -> Point:
    low, high = (option.speedup_low, option.speedup_high) if option.measure == "speed" else (None, None)
    label = f"{words.amount_text(option)}, for {words.cost_text(option)}: {words.gain_text(option)}"
    return Point(option.one_off_cost or 0, option.merit(), label, False, low, high, option.changes)
