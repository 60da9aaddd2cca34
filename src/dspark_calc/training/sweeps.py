"""The same plan with more or less training: what that would return, and how much a disk holds or a budget buys."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from dspark_calc.core.results import Changes
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.training.amount import with_amount
from dspark_calc.training.edits import last_that, sample_counts
from dspark_calc.training.plan import TrainingPlan, plan_training, try_plan

Limit = Literal["disk", "budget"]
_SAMPLES = (10_000, 20_000, 50_000, 100_000, 200_000, 500_000, 1_000_000)
_EPOCHS = (1, 2, 3, 5, 7, 10)
_TOO_NEAR = 1.2


@dataclass(frozen=True)
class Amount:
    along: Literal["samples", "epochs"]
    changes: Changes
    plan: TrainingPlan


def other_amounts(scenario: Scenario) -> Iterator[Amount]:
    """Always with twice the samples among them. A small run gets a smaller batch, to keep enough optimizer steps."""
    samples, epochs = scenario.data.samples, scenario.data.epochs
    own = (samples, 2 * samples)
    counts = [count for count in _SAMPLES if all(max(count / each, each / count) > _TOO_NEAR for each in own)]
    amounts: list[tuple[Literal["samples", "epochs"], int, int]] = [
        *(("samples", count, epochs) for count in sorted([*counts, 2 * samples])),
        *(("epochs", samples, count) for count in _EPOCHS if count != epochs),
    ]
    for along, *amount in amounts:
        changes = as_edit(scenario, with_amount(scenario.training, *amount))
        if plan := try_plan(scenario, changes):
            yield Amount(along, changes, plan)


@dataclass(frozen=True)
class Allowance:
    limit: Limit
    samples: int
    """Rounded down to three digits. 0 where not even one batch is within the limit."""
    plan: TrainingPlan | None


def samples_within_limits(scenario: Scenario) -> tuple[Allowance, ...]:
    """One answer for each limit that the scenario sets and that more samples would reach."""
    return tuple(search_allowances(scenario))


def limits_of(plan: TrainingPlan) -> list[Limit]:
    inputs = plan.job.inputs
    binding: dict[Limit, bool] = {
        "disk": inputs.disk_tb is not None and not plan.job.online,
        "budget": inputs.budget_usd is not None and plan.total_cost is not None,
    }
    return [limit for limit, binds in binding.items() if binds]


def search_allowances(scenario: Scenario) -> Iterator[Allowance]:
    for limit in limits_of(plan_training(scenario)):
        samples = last_that(partial(_is_within, scenario, limit), sample_counts(scenario.training))
        yield Allowance(limit, samples or 0, try_plan(scenario, {"data.samples": samples}) if samples else None)


def _is_within(scenario: Scenario, limit: Limit, samples: int) -> bool:
    plan = try_plan(scenario, {"data.samples": samples})
    return plan is not None and (plan.disk_fits if limit == "disk" else not plan.over_budget)
