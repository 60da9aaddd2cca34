"""What more or less training would return: the same plan along its samples, and along its epochs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from dspark_calc.core.results import Changes
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.training.plan import TrainingPlan, try_plan
from dspark_calc.training.variants import with_amount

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
