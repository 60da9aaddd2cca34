"""What to measure next: only what could still beat the best so far."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from dspark_calc.catalog.judgements import judged
from dspark_calc.decision import Option, free_options
from dspark_calc.drafter.methods import METHODS
from dspark_calc.scenario import Scenario

AT_THIS_LOAD = {"decide.goal": "speed", "serving.min_tokens_per_second": None}
TIE = judged("advice.measured_gain")
"""Options within this factor of each other are equally good."""
_SAME_USERS = 1.15
"""The search for the most users stops when it has them within this factor."""


class Hope(NamedTuple):
    """A run that has not been made, with the speedup that it is expected to give and the most that it might."""

    option: str
    draft_tokens: int
    expected: float
    most: float

    @property
    def promise(self) -> float:
        """Halfway between the two, so that doubt counts for something but not for everything."""
        return math.sqrt(self.expected * self.most)


def candidates(scenario: Scenario) -> list[Option]:
    """The free options at the scenario's own load. Another checkpoint of the target would need its own baseline."""
    options = free_options(scenario.changed(AT_THIS_LOAD))
    return [
        option
        for option in options
        if option.kind != "existing" and not option.is_lacking and "target.config" not in option.changes
    ]


def most_speedup(option: Option) -> float:
    """One estimate in ten is above its range, too many to drop an option by. This is twice as far out."""
    most = (option.speedup_high or 0) ** 2 / (option.speedup or 1)
    return most if METHODS[option.method].has_weights else max(most, judged("trial.lookup_reach"))


def draft_lengths_of(option: Option) -> range:
    plan = option.outcome
    return range(plan.speculation.fewest_draft_tokens if plan.speculation else 1, plan.drafter.block_size + 1)


def other_draft_lengths(
    option: str, measured: Mapping[int, float], offered: range, expected_at: Callable[[int], float]
) -> Iterator[Hope]:
    """Speed has one peak over k, so nothing is tried beyond a k that did worse than the best. A failed k is 0."""
    best = max(measured, key=measured.__getitem__)
    below = max((each for each in measured if each < best), default=0)
    above = min((each for each in measured if each > best), default=offered.stop)
    for drafted in range(max(below + 1, offered.start), above):
        if drafted not in measured:
            sides = (below, best) if drafted < best else (best, above)
            # Between two runs, the error of a line through them grows with the product of the distances.
            doublings = math.prod(
                min(abs(math.log2((drafted + 1) / (each + 1))), 1) for each in sides if each in measured
            )
            expected = hoped = expected_at(drafted)
            if expected and not (below if drafted < best else above in measured):
                # No run on this side has shown a fall. After a climb toward it, the model's fall is not believed.
                expected = max(expected, measured[best]) if len(measured) > 1 else expected
                hoped = max(expected, math.sqrt(expected * measured[best]))
            yield Hope(option, drafted, expected, hoped * (1 + judged("trial.k_doubt") * doublings))


def next_users(speeds: Mapping[int, float], floor: float, expected: int, most: int) -> int | None:
    """The next load to try in search of the most users who each get `floor`. A load that failed has a speed of 0."""
    meeting = max((users for users, speed in speeds.items() if speed >= floor), default=0)
    missing = min((users for users, speed in speeds.items() if speed < floor and users > meeting), default=most + 1)
    if missing <= max(meeting + 1, meeting * _SAME_USERS):
        return None
    timed = sorted(filter(speeds.get, speeds), key=lambda users: abs(math.log(speeds[users] / floor)))[:2]
    if timed[1:] and (slope := (1 / speeds[timed[1]] - 1 / speeds[timed[0]]) / (timed[1] - timed[0])) > 0:
        # The time per token grows about in line with the users.
        expected = math.floor(timed[0] + (1 / floor - 1 / speeds[timed[0]]) / slope)
    if not speeds.get(missing, 1):
        expected = min(expected, (meeting + missing) // 2)
    fewest = min(max(math.floor(meeting * _SAME_USERS), meeting + 1), missing - 1)
    highest = missing - 1 if missing > most else max(math.ceil(missing / _SAME_USERS) - 1, fewest)
    return min(max(expected, fewest), max(highest, fewest))
