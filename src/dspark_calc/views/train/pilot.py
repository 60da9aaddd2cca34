"""The section that offers a pilot before a large run."""

from collections.abc import Sequence
from functools import partial

from dspark_calc.render.blocks import Action, Actions, Block, Paragraph, Pieces, Section
from dspark_calc.render.formats import duration, exact, money, plural
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.measured import without_outdated
from dspark_calc.training import TrainingPlan
from dspark_calc.training.pilot import is_large, pilot_for
from dspark_calc.views.train.launch import launch_section
from dspark_calc.views.train.words import by_rule, length_span


def pilot_sections(scenario: Scenario, plan: TrainingPlan) -> list[Section]:
    if by_rule(plan) or not is_large(plan) or without_outdated(scenario).training.pilot_length:
        return []
    return [Section("pilot", "Run a pilot first", later=partial(_offer, scenario))]


def _offer(scenario: Scenario) -> Pieces[Sequence[Block]]:
    yield
    pilot = pilot_for(scenario)
    if pilot is None:
        return [Paragraph("Run a few steps, and enter their time under Calibrate. A useful pilot would save little.")]
    plan, data = pilot.plan, pilot.plan.job.data
    cost = "" if plan.total_cost is None else f" and {money(plan.total_cost)}"
    text = (
        f"{exact(data.samples)} samples for {plural(data.epochs, 'epoch')} take about "
        f"{duration(plan.total_seconds or 0)}{cost}, and show whether every step works. Expect an accepted length of "
        f"{length_span(plan)}. Measure it on your own traffic and enter it: the curve then moves through it."
    )
    return [
        Paragraph(text),
        Actions([Action("Enter the pilot's result", pilot.entry, focus="training.pilot_length")]),
        launch_section(scenario.changed(pilot.changes), "pilot-launch", "The pilot's commands"),
    ]
