"""A small run to make before a large one. Its measured accepted length then moves the whole curve."""

from dataclasses import dataclass

from dspark_calc.catalog.judgements import judged
from dspark_calc.core.results import Changes
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.training.amount import pilot_amount, with_amount
from dspark_calc.training.plan import TrainingPlan, try_plan

_LARGEST_SHARE = 0.35
_LARGE_RUN_SECONDS = 12 * 3600


@dataclass(frozen=True)
class Pilot:
    changes: Changes
    """Turn the large run into the pilot: give `launch_plan` the scenario with these."""
    plan: TrainingPlan

    @property
    def entry(self) -> Changes:
        """What to enter in the large run's scenario, beside the measured `training.pilot_length`."""
        data = self.plan.job.data
        return {"training.pilot_samples": data.samples, "training.pilot_epochs": data.epochs}


def wants_pilot(plan: TrainingPlan) -> bool:
    """Whether it can be run, would be a real loss if it disappointed, and has had no pilot."""
    long = (plan.total_seconds or 0) >= _LARGE_RUN_SECONDS
    return plan.runs and not plan.piloted and (long or (plan.total_cost or 0) >= judged("training.large_run_usd"))


def pilot_for(scenario: Scenario, changes: Changes | None = None) -> Pilot | None:
    """The same drafter, trainer and hardware on about a tenth of the training. `changes` may be a recipe's.

    None where the run wants no pilot, or one would save little.
    """
    large = try_plan(scenario, changes or {})
    if not (large and large.total_seconds and wants_pilot(large)):
        return None
    scenario = large.job.scenario
    smaller = as_edit(scenario, with_amount(scenario.training, *pilot_amount(scenario.data)))
    plan = try_plan(scenario, smaller)
    return Pilot(smaller, plan) if plan and (plan.total_seconds or 0) <= _LARGEST_SHARE * large.total_seconds else None
