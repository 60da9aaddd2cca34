"""The device hours that a drafter saves, from Serve's capacity with and without it."""

from typing import NamedTuple

from dspark_calc.core.results import Notice, Range
from dspark_calc.scenario import Scenario
from dspark_calc.serving import ServingPlan
from dspark_calc.serving.capacity import HOURS_PER_MONTH, Fleet, drafting_fleet
from dspark_calc.serving.sweeps import at_speedup

_NOTHING = Range(0, 0, 0)


class FreedHours(NamedTuple):
    per_year: Range = _NOTHING
    """Of whole replicas, where Serve has the requests a day."""
    per_answer: float = 0
    notices: tuple[Notice, ...] = ()


def freed_hours(scenario: Scenario, plan: ServingPlan | None) -> FreedHours:
    if not (plan and plan.speculation and plan.speedup_low and plan.speedup_high):
        return FreedHours()
    before, after = plan.capacity.baseline or plan.capacity.plain, plan.capacity.speculative
    if not (before and after):
        wording = "Not even one user gets the lowest speed {how} the drafter, so there are no two costs to compare."
        notice = Notice("no_two_fleets", "warning", wording, {"how": "without" if after else "with"})
        return FreedHours(notices=(notice,))
    devices, inputs = plan.deployment.cluster.count, scenario.payback

    def per_answer(fleet: Fleet) -> float:
        return devices * scenario.serving.answer_tokens / fleet.tokens_per_second / 3600

    def per_year(fleet: Fleet) -> float:
        if fleet.replicas:
            return devices * fleet.replicas * 12 * HOURS_PER_MONTH
        return inputs.tasks_per_year * inputs.answers_per_task * per_answer(fleet)

    # A drafter that turns out too slow for the floor would be turned off.
    low, high = (
        drafting_fleet(at_speedup(plan, speedup), plan.memory, plan.acceptance.draft_tokens)
        or max(before, after, key=per_year)
        for speedup in (plan.speedup_low, plan.speedup_high)
    )
    saved = Range(*(per_year(before) - per_year(fleet) for fleet in (low, after, high)))
    return FreedHours(saved, per_answer(before) - per_answer(after))
