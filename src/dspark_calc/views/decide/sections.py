"""Under the answer: the reason, what money buys, and the trial that would settle it."""

from collections.abc import Sequence
from functools import partial

from dspark_calc.decision import Decision, Option
from dspark_calc.decision.advice import NOTICEABLE
from dspark_calc.render import formats
from dspark_calc.render.blocks import (
    Action,
    Actions,
    Axis,
    Block,
    Bullets,
    Chart,
    Paragraph,
    Pieces,
    Point,
    Section,
    Series,
)
from dspark_calc.scenario import Scenario
from dspark_calc.serving import plan_serving
from dspark_calc.training.pilot import Pilot, pilot_for
from dspark_calc.views.decide import advice, table, words
from dspark_calc.views.serve.trial import trial_blocks
from dspark_calc.views.train.launch import launch_section
from dspark_calc.views.train.words import hardware, trainer_name


def sections_of(scenario: Scenario, decision: Decision) -> list[Section]:
    if decision.why == "cannot_serve":
        return []
    shown = [Section(*words.WHY, later=partial(_why, scenario, decision))]
    if decision.recipes:
        shown.append(Section(*words.RETURNS, later=partial(_returns, scenario, decision)))
    if others := table.trailing(decision):
        title = f"{len(others)} more published {'drafter' if len(others) == 1 else 'drafters'}"
        shown.append(Section("more-options", title, [table.options_table(scenario, decision, others)], folded=True))
    return [*shown, Section(*words.TRIAL, later=partial(_trial, scenario, decision))]


def _why(scenario: Scenario, decision: Decision) -> Pieces[Sequence[Block]]:
    yield
    blocks: list[Block] = [Paragraph(advice.reason(decision))]
    if decision.choice.is_paid:
        blocks.append(Paragraph(f"The recipe is {_recipe_text(decision.choice)}."))
    if changes := list(advice.what_would_change(scenario, decision)):
        blocks += [Paragraph("What would change this advice:"), Bullets(changes)]
    return blocks


def _returns(scenario: Scenario, decision: Decision) -> Pieces[Sequence[Block]]:
    yield
    frontiers = {
        kind: _frontier([each for each in decision.recipes if each.kind == kind]) for kind in ("warm_start", "train")
    }
    free = [each for each in table.leading(decision) if each.available and not each.is_paid]
    series = [
        Series(words.name(line[0]), list(map(_paid_point, line)), "line" if line[1:] else "rings")
        for line in frontiers.values()
        if line
    ]
    points = [Point(0, each.gain, words.name(each), each is decision.best_free, changes=each.changes) for each in free]
    label = "Whole-answer speedup" if decision.goal == "speed" else "Tokens per dollar, over no drafter"
    x = Axis("Training bill, dollars", rule=scenario.training.budget_usd, rule_label="budget")
    y = Axis(label, rule=decision.bar, rule_label="worth paying for")
    chart = Chart("Gain against the training bill", x, y, [*series, Series("Free", points, "dots")])
    numbers = table.options_table(
        scenario, decision, [each for line in frontiers.values() for each in line], marked=False
    )
    return [*_smallest_run(decision), chart, Section("recipes", "The recipes", [numbers], folded=True)]


def _smallest_run(decision: Decision) -> list[Block]:
    smallest = next((each for each in decision.recipes if each.gain >= decision.bar), None)
    if smallest is None:
        return [Paragraph("No run is worth doing: none beats the best free option by enough to notice.")]
    text = (
        f"The smallest run that should beat the best free option costs about {words.cost_text(smallest)}, and makes "
        f"{words.gain_text(smallest)}. It is {_recipe_text(smallest)}."
    )
    return [Paragraph(text), Actions([Action("Use the smallest run", smallest.changes, view="train")])]


def _frontier(by_cost: Sequence[Option]) -> list[Option]:
    kept: list[Option] = []
    for option in by_cost:
        if not kept or option.gain > kept[-1].gain:
            kept.append(option)
    return kept


def _paid_point(option: Option) -> Point:
    low, high = (option.speedup_low, option.speedup_high) if option.goal == "speed" else (None, None)
    return Point(option.one_off_cost or 0, option.gain, words.amount_text(option), False, low, high, option.changes)


def free_to_try(decision: Decision) -> Option | None:
    """The free drafter whose measurement would settle the most. A warm start's own source is one."""
    drafters = [each for each in decision.options if each.draft_tokens and not each.is_paid]
    hopeful = [each for each in drafters if (each.speedup_high or 0) >= NOTICEABLE or each is decision.choice]
    if decision.choice.kind == "train":
        hopeful = [each for each in hopeful if (each.speedup_high or 0) >= (decision.choice.speedup or 0)]
    return next((each for each in hopeful if each.plan and not each.plan.measurement), None)


def paid_to_try(scenario: Scenario, decision: Decision) -> tuple[Option, Pilot | None] | None:
    paid = decision.option(decision.worth_a_pilot or decision.recommended)
    return (paid, pilot_for(scenario.changed(paid.changes))) if paid.is_paid else None


def pilot_text(paid: Option, pilot: Pilot | None) -> str:
    if pilot is None:
        return f"At about {words.cost_text(paid)}, the run is its own pilot: make it, and measure the result."
    plan, data = pilot.plan, pilot.plan.job.data
    return (
        f"Before the full run, make a pilot of {formats.exact(data.samples)} samples for "
        f"{formats.plural(data.epochs, 'epoch')}: about {formats.money(plan.total_cost or 0)} and "
        f"{formats.duration(plan.total_seconds or 0)}. Expect an accepted length near {plan.accepted_length:.1f}."
    )


def free_trial_text(option: Option) -> str:
    return f"Run your own prompts without a drafter and with {words.phrase(option)}. It takes no training."


def _trial(scenario: Scenario, decision: Decision) -> Pieces[Sequence[Block]]:
    yield
    blocks: list[Block] = []
    if free := free_to_try(decision):
        served = scenario.changed(free.changes)
        blocks += [Paragraph(free_trial_text(free)), *trial_blocks(served, plan_serving(served), free.changes)]
    if found := paid_to_try(scenario, decision):
        paid, pilot = found
        run = scenario.changed(paid.changes).changed(pilot.changes if pilot else {})
        blocks += [Paragraph(pilot_text(paid, pilot)), launch_section(run, "pilot-launch", "Its commands")]
        if pilot:
            entry = Action(
                "Enter the pilot's result", {**paid.changes, **pilot.entry}, "train", "training.pilot_length"
            )
        else:
            entry = Action("Paste the result", paid.changes, "serve", "serving.log")
        blocks.append(Actions([entry]))
    return blocks or [Paragraph("Nothing is left to try: no unmeasured option could gain enough, even at its best.")]


def _recipe_text(option: Option) -> str:
    assert option.recipe
    plan = option.recipe.plan
    start = f"from {plan.job.inputs.start_from}, " if plan.job.inputs.start_from else ""
    time = formats.duration(plan.total_seconds or 0)
    return f"{start}{words.amount_text(option)}: {trainer_name(plan)} on {hardware(plan)} for {time}"
