"""An estimate is a measured curve, and the effects that set the user's case apart from that measurement."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

from dspark_calc.acceptance.curve import Curve
from dspark_calc.catalog import load
from dspark_calc.core.results import Notice, Range

Basis = Literal["recipe", "warm_start", "pilot", "published", "inferred", "mtp", "lookup", "replayed"]
Trust = Literal["others", "publisher", "inferred"]
"""Who has measured this very drafter: others than its publisher, its publisher alone, or nobody."""


class Effect(NamedTuple):
    """A shift, and how far below and above it the truth may lie.

    `above` never grows faster than `shift` falls, or a worse drafter would get the higher upper end.
    """

    label: str
    shift: float
    below: float = 0
    above: float = 0
    is_judged: bool = False
    """No run backs its size."""
    notice: Notice | None = None


def judged_range(name: str) -> tuple[float, float, float]:
    """The low end, the value and the high end of a row of the table of judged constants."""
    row = load("judgements")[f"acceptance.{name}"]
    return row["low"], row["value"], row["high"]


def judged_effect(name: str, label: str, notice: Notice | None = None, times: float = 1) -> Effect:
    """A shift from that table, so many times over."""
    low, shift, high = (times * each for each in judged_range(name))
    return Effect(label, shift, shift - low, high - shift, is_judged=True, notice=notice)


class Shifts(NamedTuple):
    low: float
    middle: float
    high: float


def combined(effects: Iterable[Effect]) -> Shifts:
    """Doubts are taken as independent, so they add in squares."""
    middle = below = above = 0.0
    for effect in effects:
        middle += effect.shift
        below += effect.below**2
        above += effect.above**2
    return Shifts(middle - math.sqrt(below), middle, middle + math.sqrt(above))


@dataclass(frozen=True, kw_only=True)
class Estimate:
    basis: Basis
    evidence: Trust = "inferred"
    start: Curve
    start_label: str
    """Whose measurement `start` is."""
    effects: tuple[Effect, ...]
    shifts: Shifts
    """From `start` to the estimate and its ends."""
    error: float = 0
    """How far measured lengths stray from such estimates, as the logarithm of a ratio."""
    draft_tokens: int
    """The full block, or the usual k of a method that has none."""

    @cached_property
    def curve(self) -> Curve:
        return self.start.shifted(self.shifts.middle)

    @property
    def length(self) -> Range:
        return self.range_at(self.draft_tokens)

    @property
    def notices(self) -> tuple[Notice, ...]:
        return tuple(effect.notice for effect in self.effects if effect.notice)

    def length_at(self, draft_tokens: int) -> float:
        return self.curve.length_at(draft_tokens)

    def range_at(self, draft_tokens: int) -> Range:
        low, middle, high = (self.start.shifted(shift).length_at(draft_tokens) for shift in self.shifts)
        below = math.hypot(math.log(middle / low), self.error)
        above = math.hypot(math.log(high / middle), self.error)
        return Range(max(middle * math.exp(-below), 1), middle, min(middle * math.exp(above), draft_tokens + 1))

    def lengths_by_effect(self, draft_tokens: int) -> list[tuple[Effect, float]]:
        """Each effect, with the length once it and those before it have been applied."""
        shifts = accumulate(effect.shift for effect in self.effects)
        lengths = (self.start.shifted(shift).length_at(draft_tokens) for shift in shifts)
        return list(zip(self.effects, lengths, strict=True))


def estimate_from(
    basis: Basis,
    start: Curve,
    label: str,
    effects: Iterable[Effect],
    draft_tokens: int,
    error: float = 0,
    evidence: Trust = "inferred",
) -> Estimate:
    effects = tuple(effects)
    return Estimate(
        basis=basis,
        evidence=evidence,
        start=start,
        start_label=label,
        effects=effects,
        shifts=combined(effects),
        error=error,
        draft_tokens=draft_tokens,
    )
