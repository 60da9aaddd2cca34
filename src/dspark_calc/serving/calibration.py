"""How far one run's error carries to another run.

An error is the logarithm of measured over predicted. Part of it belongs to the setup and the traffic, part to the
method and part to the drafter. Given those shares, kriging weighs any number of measurements: it passes through each,
and falls back to the estimate far from them all. Every doubt is half of a range that holds four times in five.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dspark_calc.catalog.judgements import judged
from dspark_calc.serving.ranges import SPEEDUP_SPREAD

MOST_POOLED = 16
SAME_LOAD, NEAR_LOAD = 0.25, 0.75
"""Distances: a quarter more users still counts as measured, and twice as many as nearby."""
_SHORT_PROMPT_TOKENS = 512
"""Differences well below this barely change a step."""
_OTHER_CONDITION = 0.5
_JITTER = 1e-9
_DEVIATIONS = 1.28
"""Standard deviations in half of a range that holds four times in five."""
_MOST_DEVIATIONS = 3
"""Two runs at nearly the same load differ by noise, which the model would take for an endless surprise."""


class Load(NamedTuple):
    users: int
    prompt_tokens: int
    answer_tokens: int
    conditions: tuple[object, ...]
    """Settings that change the speed a little, such as the KV format."""

    def distance(self, other: "Load") -> float:
        prompts = (self.prompt_tokens + _SHORT_PROMPT_TOKENS) / (other.prompt_tokens + _SHORT_PROMPT_TOKENS)
        lengths = abs(math.log(prompts)) + abs(math.log(self.answer_tokens / other.answer_tokens))
        conditions = _OTHER_CONDITION * (self.conditions != other.conditions)
        return abs(math.log(self.users / other.users)) + lengths / 2 + conditions


class Case(NamedTuple):
    """A drafter at one k and load."""

    drafter: object
    method_id: str
    is_lookup: bool
    settings: tuple[object, ...]
    traffic: tuple[object, ...]
    draft_tokens: int
    load: Load
    length_doubt: float

    def is_of(self, other: "Case") -> bool:
        """The same drafter on the same traffic."""
        return (self.drafter, self.traffic) == (other.drafter, other.traffic)


def length_covariance(one: Case, other: Case) -> float:
    """Lookup gains on repeated text, which says nothing of a trained drafter."""
    if one.is_lookup != other.is_lookup:
        return 0
    traffic = 1 if one.traffic == other.traffic else judged("measurements.other_traffic")
    return one.length_doubt * other.length_doubt * traffic * _kinship(one, other, judged("measurements.length_shared"))


def speedup_covariance(one: Case, other: Case) -> float:
    """Any two runs that can both be listed must differ in it, or no estimate could pass through both."""
    other_conditions = (one.settings != other.settings) + (one.traffic != other.traffic)
    apart = abs(math.log(one.draft_tokens / other.draft_tokens)) + _OTHER_CONDITION * other_conditions
    drafts = math.exp(-apart / judged("measurements.draft_reach"))
    kinship = _kinship(one, other, judged("measurements.round_shared"), drafts)
    return math.log(SPEEDUP_SPREAD) ** 2 * carried(one.load, other.load) * kinship + length_covariance(one, other)


def carried(one: Load, other: Load) -> float:
    return math.exp(-one.distance(other) / judged("measurements.load_reach"))


def _kinship(one: Case, other: Case, shared: float, drafts: float = 1) -> float:
    of_method = judged("measurements.method_shared")
    own = of_method * (one.method_id == other.method_id) + (1 - of_method) * (one.drafter == other.drafter)
    return shared + (1 - shared) * own * drafts


class Kriging:
    """The weight of each measured case at another, and the doubt that is left there."""

    def __init__(self, cases: Sequence[Case], covariance: Callable[[Case, Case], float]) -> None:
        self._cases, self._covariance = cases, covariance
        self._cholesky: list[list[float]] = []
        for case in cases:
            row, doubt = self.weights(case)
            self._cholesky.append([*row, math.sqrt(doubt**2 + _JITTER)])

    def whitened(self, errors: Sequence[float]) -> list[float]:
        """The part of each error that those before it do not explain. Multiply these by `weights`."""
        solved: list[float] = []
        for row, error in zip(self._cholesky, errors, strict=True):
            solved.append((error - dot(row, solved)) / row[-1])
        return solved

    def weights(self, case: Case) -> tuple[list[float], float]:
        weights = self.whitened([self._covariance(case, each) for each in self._cases[: len(self._cholesky)]])
        return weights, math.sqrt(max(self._covariance(case, case) - dot(weights, weights), 0))


def surprise(whitened: Sequence[float]) -> float:
    """The factor on the doubt that is left. Errors have heavy tails, so runs that defy the model widen it."""
    prior = judged("measurements.prior_runs")
    squares = sum(min(_DEVIATIONS * abs(error), _MOST_DEVIATIONS) ** 2 for error in whitened)
    return math.sqrt((prior + squares) / (prior + len(whitened)))


def dot(left: Sequence[float], right: Sequence[float]) -> float:
    return sum(a * b for a, b in zip(left, right, strict=False))
