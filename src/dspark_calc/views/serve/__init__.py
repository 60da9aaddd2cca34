"""The Serve view: will it be faster or cheaper on my hardware?"""

from dspark_calc.render.blocks import Report
from dspark_calc.scenario import Scenario
from dspark_calc.serving import plan_serving
from dspark_calc.views import measurements
from dspark_calc.views.serve import answer, capacity, charts, inputs, sections, trial
from dspark_calc.views.serve.examples import EXAMPLES
from dspark_calc.views.serving_form import choices, drafter_choices, placeholders

__all__ = ["EXAMPLES", "report"]


def report(scenario: Scenario) -> Report:
    plan = plan_serving(scenario)
    shown = [
        sections.speed(plan),
        measurements.section(scenario),
        trial.measured(plan),
        capacity.section(plan),
        charts.users(plan),
        sections.round_time(plan),
        sections.memory(plan),
        charts.draft_length(plan),
        charts.acceptance(plan),
        inputs.assumptions(plan),
        trial.start(scenario, plan),
        trial.trial(scenario, plan),
        trial.slow_cases(plan),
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
