"""A simulated engine for a contest's setup, on a clock of its own."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from dspark_calc.accuracy.contests import Contest
from dspark_calc.core.errors import InputError
from dspark_calc.scenario import Scenario
from dspark_calc.serving import quick_plan
from dspark_calc.trial.bench import Sizes
from dspark_calc.trial.endpoint import Answer
from dspark_calc.trial.pairs import Sample
from dspark_calc.trial.preview import start_seconds
from dspark_calc.trial.servers import affordable_tokens

PROMPT_SPREAD = 0.15
"""Of a drafter's gain from prompt to prompt, as the deviation of a logarithm. A third as much differs by drafter."""
DRIFT_PER_START = 0.01
TILT = 0.15
"""The deviation of the exponent by which the true speed over k departs from the model's."""
UNRUN_SPREAD = 0.15
"""Of a drafter that the source did not run, around the model's mean error on those that it did."""


@dataclass
class SimulatedEngine:
    """Its speedups pass through the contest's measured ones, with a shape over k that the trial does not know."""

    contest: Contest
    seed: int = 0
    budget_seconds: float = 1800
    """The default, which sets how long a run measures. The time itself never runs out."""
    spent_seconds: float = 0
    starts: int = 0
    _slowness: float = 1
    _true: dict[tuple[str, int], float] = field(default_factory=dict)

    @property
    def seconds_left(self) -> float:
        return 1e9 - self.spent_seconds

    def why_not(self, scenario: Scenario) -> str:
        return ""

    def true_speedup(self, drafter: str, draft_tokens: int | None) -> float:
        if not draft_tokens:
            return 1
        if (drafter, draft_tokens) not in self._true:
            unrun = self._mean_error * math.exp(self._normal(UNRUN_SPREAD, drafter)), 5
            error, measured_at = self._errors.get(drafter, unrun)
            tilt = ((draft_tokens + 1) / (measured_at + 1)) ** self._normal(TILT, drafter, "tilt")
            self._true[drafter, draft_tokens] = _modelled(self.contest, drafter, draft_tokens) * error * tilt
        return self._true[drafter, draft_tokens]

    def measure(self, scenario: Scenario, is_enough: Callable[[Sequence[Answer]], bool]) -> Sample:
        inputs, plain = scenario.serving, quick_plan(self.contest.scenario.changed({"serving.drafter": "none"}))
        timing, sizes = plain.timing_at(inputs.users), Sizes.of(inputs.users, self.budget_seconds)
        self.starts += 1
        self._slowness *= math.exp(self._normal(DRIFT_PER_START, self.starts))
        speedup, answers = self.true_speedup(inputs.drafter, inputs.draft_tokens), list[Answer]()
        tokens = affordable_tokens(timing.first_token_seconds, timing.tpot_seconds, sizes, inputs.answer_tokens)
        while len(answers) < sizes.most_prompts and not is_enough(answers):
            ease = self._normal(PROMPT_SPREAD, len(answers)) + self._normal(
                PROMPT_SPREAD / 3, len(answers), inputs.drafter
            )
            seconds = self._slowness / speedup * math.exp(ease - PROMPT_SPREAD**2 / 2 if inputs.draft_tokens else 0)
            answers.append(
                Answer(
                    prompt_tokens=inputs.prompt_tokens,
                    cached_tokens=0,
                    tokens=tokens,
                    first_token_seconds=seconds * timing.first_token_seconds,
                    decode_seconds=seconds * timing.tpot_seconds * (tokens - 1),
                    is_cut=True,
                )
            )
        busy_seconds = sum(answer.first_token_seconds + answer.decode_seconds for answer in answers)
        self.spent_seconds += start_seconds(plain) + busy_seconds / inputs.users
        return Sample(answers)

    @cached_property
    def _errors(self) -> dict[str, tuple[float, int]]:
        """For each drafter that the source ran: measured over modelled, and the k."""
        errors = {}
        for entry in self.contest.entries:
            if plan := self.contest.plan(entry):
                drafted = plan.acceptance.draft_tokens
                measured = entry.tokens_per_second / self.contest.plain_tokens_per_second
                errors[entry.option] = measured / (_modelled(self.contest, entry.option, drafted) or measured), drafted
        return errors

    @property
    def _mean_error(self) -> float:
        return math.prod(error for error, _ in self._errors.values()) ** (1 / max(len(self._errors), 1))

    def _normal(self, deviation: float, *key: object) -> float:
        return random.Random(repr((self.contest.id, self.seed, key))).gauss(0, deviation)


@cache
def _modelled(contest: Contest, drafter: str, draft_tokens: int) -> float:
    try:
        plan = quick_plan(contest.scenario.changed({"serving.drafter": drafter, "serving.draft_tokens": draft_tokens}))
    except InputError:
        return 0
    return plan.answer_speedup or 0
