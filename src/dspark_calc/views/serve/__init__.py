"""The Serve view: will it be faster or cheaper on my hardware?"""

from dataclasses import replace

from dspark_calc.render.blocks import Report
from dspark_calc.scenario import Scenario
from dspark_calc.serving import plan_serving
from dspark_calc.serving.service import is_at_desk
from dspark_calc.views import measurements
from dspark_calc.views.serve import answer, capacity, charts, inputs, sections, trial
from dspark_calc.views.serve.examples import EXAMPLES
from dspark_calc.views.serving_form import choices, drafter_choices, placeholders

__all__ = ["EXAMPLES", "report"]


def report(scenario: Scenario) -> Report:
    plan = plan_serving(scenario)
    start, is_desk = trial.start(scenario, plan), is_at_desk(scenario) and plan.runs
    shown = [
        replace(start, folded=False) if is_desk else None,
        sections.speed(plan),
        measurements.section(scenario),
        sections.measured_round(plan),
        capacity.section(plan),
        charts.users(plan, folded=is_desk),
        sections.round_time(plan),
        sections.memory(plan),
        charts.draft_length(plan),
        charts.acceptance(plan),
        inputs.assumptions(plan),
        None if is_desk else start,
        trial.trial(scenario, plan),
        sections.slow_cases(plan),
    ]
    return Report(
        answer.sentence(plan),
        answer.tone(plan),
        answer.figures(plan),
        plan.notices,
        sorted(filter(None, shown), key=lambda section: section.folded),
        placeholders(plan),
        choices=choices(scenario) | drafter_choices(scenario),
    )
