"""How many tokens a round yields: as the user measured it, or else estimated. Every length includes the bonus token."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal, Self

from dspark_calc.acceptance import Estimate
from dspark_calc.acceptance.curve import Curve
from dspark_calc.acceptance.estimate import Basis
from dspark_calc.core.results import Range
from dspark_calc.engines.output import LoggedRun

Origin = Literal["accepted_length", "kept_share", "log", "preset"]
"""The input that gave the length. `preset` is any estimate, and `basis` says which."""
_FLAT = Curve((1.0,))
_LEAST_DOUBT = 0.02


@dataclass(frozen=True, kw_only=True)
class Acceptance:
    length: float = 1
    low: float = 1
    high: float = 1
    """Both ends equal the length where it was measured."""
    draft_tokens: int = 0
    token_rate: float = 0
    """The one acceptance rate, the same at every position, that would give this length."""
    origin: Origin = "preset"
    basis: Basis | Literal["measured", "none"] = "none"
    is_drafters_own: bool = False
    """An estimate that starts from a figure that was measured on this very drafter."""
    calibration: float = 1
    """The factor by which other measured lengths have moved the estimate."""
    log: LoggedRun | None = None
    curves: Mapping[int, Curve] = field(default_factory=lambda: {0: Curve((0.0,))}, metadata={"json": False})
    """By the k at which each is best known."""
    estimate: Estimate | None = field(default=None, metadata={"json": False})
    """None where the length was measured."""
    narrowing: float = field(default=1, metadata={"json": False})
    """The share of the estimate's doubt that is left."""
    _ranges: dict[int, Range] = field(default_factory=dict, repr=False, compare=False, metadata={"json": False})

    @property
    def is_measured(self) -> bool:
        return self.origin != "preset"

    @property
    def evidence(self) -> str:
        """Whose word an estimate rests on. Empty where the length was measured."""
        return self.estimate.evidence if self.estimate else ""

    @property
    def kept_share(self) -> float:
        return kept_share_of(self.length, self.draft_tokens)

    def length_at(self, draft_tokens: int) -> float:
        nearest, *others = self.curves
        if others:
            nearest = min(self.curves, key=lambda known: abs(known - draft_tokens))
        return round(self.curves[nearest].length_at(draft_tokens), 10)

    def range_at(self, draft_tokens: int) -> Range:
        if draft_tokens not in self._ranges:
            self._ranges[draft_tokens] = self._range_at(draft_tokens)
        return self._ranges[draft_tokens]

    def _range_at(self, draft_tokens: int) -> Range:
        length = self.length_at(draft_tokens)
        if self.estimate is None:
            return Range(length, length, length)
        prior = self.estimate.range_at(draft_tokens)
        low, high = (length * (end / prior.middle) ** self.narrowing for end in (prior.low, prior.high))
        return Range(max(low, 1), length, min(high, draft_tokens + 1))

    def doubt_at(self, draft_tokens: int) -> float:
        """Half the range, as the logarithm of a ratio."""
        lengths = self.range_at(draft_tokens)
        return max(math.log(lengths.high / lengths.low) / 2, _LEAST_DOUBT) if self.estimate else 0

    def at(self, draft_tokens: int) -> Self:
        """The same drafter on the same traffic, with another k."""
        lengths = self.range_at(draft_tokens)
        return replace(
            self,
            length=lengths.middle,
            low=lengths.low,
            high=lengths.high,
            draft_tokens=draft_tokens,
            token_rate=token_rate_of(lengths.middle, draft_tokens),
        )

    def measured(self, lengths: Mapping[int, float], origin: Origin, log: LoggedRun | None) -> "Acceptance":
        """The estimate lends only the shape of its curve, which carries a length to another k."""
        [shape] = self.curves.values()
        curves = {drafted: shape.through(length, drafted) for drafted, length in lengths.items()}
        return Acceptance(origin=origin, basis="measured", log=log, curves=curves).at(self.draft_tokens)

    def calibrated(self, factor: float, narrowing: float) -> Self:
        [(drafted, shape)] = self.curves.items()
        estimated = shape.length_at(drafted)
        # However the others did, it accepts neither nothing nor everything.
        length = min(max(factor * estimated, (3 + estimated) / 4), (estimated + 3 * (drafted + 1)) / 4)
        curves = {drafted: shape.through(length, drafted)}
        moved = replace(self, curves=curves, calibration=length / estimated, narrowing=narrowing, _ranges={})
        return moved.at(self.draft_tokens)


def estimated_acceptance(estimate: Estimate, usual_draft_tokens: int, draft_tokens: int) -> Acceptance:
    is_own, curves = estimate.basis == "published", {usual_draft_tokens: estimate.curve}
    return Acceptance(basis=estimate.basis, is_drafters_own=is_own, curves=curves, estimate=estimate).at(draft_tokens)


def kept_share_of(length: float, draft_tokens: int) -> float:
    """The acceptance rate that engines print: accepted over drafted tokens."""
    return (length - 1) / max(draft_tokens, 1)


@lru_cache(maxsize=64)
def token_rate_of(length: float, draft_tokens: int) -> float:
    return _FLAT.through(length, draft_tokens).length_at(1) - 1
