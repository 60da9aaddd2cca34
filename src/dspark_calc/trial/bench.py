"""What a search needs of the machine that it measures on."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from dspark_calc.scenario import Scenario
from dspark_calc.trial.endpoint import Answer, RunFailed
from dspark_calc.trial.pairs import Sample

FEWEST_PROMPTS = 2
"""With fewer there is no interval."""
_RUNS_IN_A_TRIAL = 20
_LONGEST_RUN_SECONDS = 30


class TimeIsUp(Exception):
    pass


class NotPrepared(RunFailed):
    """A download or a conversion failed, which says nothing of the drafter."""


class Sizes(NamedTuple):
    """How much a run measures. Within these limits the first baseline stops after `seconds`, and the others follow."""

    users: int
    fewest_prompts: int
    most_prompts: int
    seconds: float

    @classmethod
    def of(cls, users: int, budget_seconds: float) -> "Sizes":
        seconds = min(budget_seconds / _RUNS_IN_A_TRIAL, _LONGEST_RUN_SECONDS)
        return cls(users, max(4, 2 * users), max(24, 4 * users), seconds)

    def is_reached_by(self, answers: Sequence[Answer]) -> bool:
        busy_seconds = sum(answer.first_token_seconds + answer.decode_seconds for answer in answers)
        return len(answers) >= self.fewest_prompts and busy_seconds >= self.users * self.seconds


class Bench(Protocol):
    budget_seconds: float

    @property
    def seconds_left(self) -> float: ...

    def why_not(self, scenario: Scenario) -> str:
        """Why the option that the scenario is on cannot be started here. Empty where it can."""

    def measure(self, scenario: Scenario, is_enough: Callable[[Sequence[Answer]], bool]) -> Sample:
        """The option, k and load that the scenario is on. Raises RunFailed or TimeIsUp."""
