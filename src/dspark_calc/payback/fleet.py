"""The whole replicas that a drafter saves."""

import math
from typing import NamedTuple

from dspark_calc.scenario import Scenario
from dspark_calc.serving.capacity import HOURS_PER_MONTH, Fleet


class Fleets(NamedTuple):
    """The requests that one replica answers in a day, today and with the drafter."""

    before: float
    after: float
    fewest_replicas: int
    device_hours_per_replica: float
    """In a year."""

    def replicas(self, requests_per_day: float) -> tuple[int, int]:
        before, after = (max(math.ceil(requests_per_day / rate), self.fewest_replicas) for rate in self[:2])
        return before, after

    def freed_hours_per_year(self, requests_per_day: float) -> float:
        before, after = self.replicas(requests_per_day)
        return (before - after) * self.device_hours_per_replica

    def requests_to_free(self, hours_per_year: float, present_requests: float) -> float | None:
        """The volume above which that many device hours are always freed. None where none ever are.

        Replicas come in steps, so a lower volume may free as many. Where the present one does, its step counts.
        """
        if self.after <= self.before:
            return None
        needed = max(math.ceil(hours_per_year / self.device_hours_per_replica), 1)
        last_short = max(math.ceil(needed / (1 - self.before / self.after)), self.fewest_replicas + needed) - 1
        before, after = self.replicas(present_requests)
        return self.before * (min(last_short, after + needed - 1) if before - after >= needed else last_short)


def fleets_of(scenario: Scenario, before: Fleet | None, after: Fleet | None) -> Fleets | None:
    """None where either misses the speed floor."""
    if not (before and after):
        return None
    inputs = scenario.serving
    return Fleets(
        before.requests_per_day, after.requests_per_day, inputs.replicas, len(inputs.device_ids) * 12 * HOURS_PER_MONTH
    )
