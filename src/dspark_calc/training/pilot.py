"""A small run to make before a large one. Its measured accepted length then moves the whole curve."""

from dataclasses import dataclass

from dspark_calc.core.results import Changes
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.training.plan import TrainingPlan, try_plan
from dspark_calc.training.variants import with_amount

_SAMPLES = (50_000, 30_000, 20_000, 10_000, 5000)
"""Below these, a run says little about a large one."""
_EPOCHS = 3
_USUAL_SHARE, _LARGEST_SHARE = 0.1, 0.3
_SMALL_RUN_USD, _SMALL_RUN_SECONDS = 50, 12 * 3600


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


def is_large(plan: TrainingPlan) -> bool:
    """Whether it can be run, and would be a real loss if it disappointed."""
    costly = (plan.total_seconds or 0) >= _SMALL_RUN_SECONDS or (plan.total_cost or 0) >= _SMALL_RUN_USD
    return plan.runs and costly and plan.job.data.samples > 2 * _SAMPLES[-1]


def pilot_for(scenario: Scenario, changes: Changes | None = None) -> Pilot | None:
    """The same drafter, trainer and hardware for about a tenth of the time. `changes` may be a recipe's.

    None where the run cannot be made, or is so small that it is its own pilot.
    """
    large = try_plan(scenario, changes or {})
    if not (large and large.total_seconds and is_large(large)):
        return None
    scenario, epochs = scenario.changed(changes or {}), min(large.job.data.epochs, _EPOCHS)
    pilot, share = None, 1.0
    for samples in (count for count in _SAMPLES if count < scenario.data.samples):
        smaller = as_edit(scenario, with_amount(scenario.training, samples, epochs))
        if (plan := try_plan(scenario, smaller)) and plan.total_seconds:
            pilot, share = Pilot(smaller, plan), plan.total_seconds / large.total_seconds
        if share <= _USUAL_SHARE:
            break
    return pilot if share <= _LARGEST_SHARE else None
