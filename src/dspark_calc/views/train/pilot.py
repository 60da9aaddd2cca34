"""The section that offers a pilot before a large run."""

from collections.abc import Sequence
from functools import partial

from dspark_calc.render.blocks import Action, Actions, Block, Paragraph, Pieces, Section
from dspark_calc.render.formats import duration, exact, money, plural, typed
from dspark_calc.scenario import Scenario
from dspark_calc.training import TrainingPlan
from dspark_calc.training.pilot import pilot_for, wants_pilot
from dspark_calc.views.train.launch import launch_section
from dspark_calc.views.train.words import by_rule, length_span


def pilot_sections(scenario: Scenario, plan: TrainingPlan) -> list[Section]:
    if by_rule(plan) or not plan.runs:
        return []
    if plan.piloted:
        blocks: list[Block] = [Paragraph(after_pilot_text(plan))]
        return [Section("next-step", "After the pilot", blocks)]
    return [Section("pilot", "Run a pilot first", later=partial(_offer, scenario))] if wants_pilot(plan) else []


def after_pilot_text(plan: TrainingPlan) -> str:
    """The next step, once a pilot's result is in."""
    data, reached = plan.job.data, typed(plan.job.inputs.pilot_length or 0)
    if any(notice.code == "pilot_low" for notice in plan.notices):
        return (
            f"Your pilot reached {reached}, less than runs of its size do. Before you pay for more, check its chat "
            "template and that the answers are the target's own, and repeat it."
        )
    cost = "" if plan.total_cost is None else f" for about {money(plan.total_cost)}"
    return (
        f"Your pilot reached {reached}. Next comes the full run, in a new work folder: {exact(data.samples)} samples "
        f"for {plural(data.epochs, 'epoch')} should reach {length_span(plan)} at "
        f"k = {plan.job.drafter.block_size}{cost}."
    )


def _offer(scenario: Scenario) -> Pieces[Sequence[Block]]:
    yield
    pilot = pilot_for(scenario)
    if pilot is None:
        return [Paragraph("Run a few steps, and enter their time under Calibrate. A useful pilot would save little.")]
    plan, data = pilot.plan, pilot.plan.job.data
    cost = "" if plan.total_cost is None else f" and {money(plan.total_cost)}"
    text = (
        f"{exact(data.samples)} samples for {plural(data.epochs, 'epoch')} take about "
        f"{duration(plan.total_seconds or 0)}{cost}, and show whether every step works. That includes "
        f"measuring it on conversations that you hold out. Expect an accepted length of {length_span(plan)} at "
        f"k = {plan.job.drafter.block_size}. Enter the result, and the estimate for the full run follows it."
    )
    return [
        Paragraph(text),
        Actions([Action("Enter the pilot's result", pilot.entry, focus="training.pilot_length")]),
        launch_section(scenario.changed(pilot.changes), "pilot-launch", "The pilot's commands"),
    ]
