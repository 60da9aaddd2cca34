"""How many tokens a round yields: as the user measured it, or else estimated. Every length includes the bonus token."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

from dspark_calc.acceptance import (
    Estimate,
    bundled_length,
    checkpoint_length,
    estimate_length,
    lookup_length,
    mtp_length,
    reused_length,
)
from dspark_calc.acceptance.curve import Curve
from dspark_calc.acceptance.estimate import Basis
from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Notice, Range
from dspark_calc.drafter import planned_drafter
from dspark_calc.drafter.published import published_for, published_of
from dspark_calc.ledger import ledger_size
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.serving import MAX_DRAFT_TOKENS
from dspark_calc.serving.drafters import ServedDrafter
from dspark_calc.serving.logs import LogReading, logged_acceptance
from dspark_calc.target import Target

Origin = Literal["accepted_length", "kept_share", "log", "preset"]
"""The input that gave the length. `preset` is any estimate, and `basis` says which."""
_FLAT = Curve((1.0,))


@dataclass(frozen=True, kw_only=True)
class Acceptance:
    length: float
    low: float
    high: float
    """Both ends equal the length where it was measured."""
    draft_tokens: int
    token_rate: float
    """The one acceptance rate, the same at every position, that would give this length."""
    origin: Origin
    basis: Basis | Literal["measured", "none"]
    is_drafters_own: bool = False
    """An estimate that starts from a figure that was measured on this very drafter."""
    log: LogReading | None = None
    curve: Curve = field(metadata={"json": False})
    estimate: Estimate | None = field(default=None, metadata={"json": False})
    """None where the length was measured."""
    notices: tuple[Notice, ...] = field(default=(), metadata={"json": False})

    @property
    def is_measured(self) -> bool:
        return self.origin != "preset"

    @property
    def kept_share(self) -> float:
        return kept_share_of(self.length, self.draft_tokens)

    def length_at(self, draft_tokens: int) -> float:
        return self.length if draft_tokens == self.draft_tokens else self.curve.length_at(draft_tokens)

    def range_at(self, draft_tokens: int) -> Range:
        if self.estimate:
            return self.estimate.range_at(draft_tokens)
        length = self.length_at(draft_tokens)
        return Range(length, length, length)

    def at(self, draft_tokens: int) -> "Acceptance":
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


_NO_DRAFTS = Acceptance(
    length=1, low=1, high=1, draft_tokens=0, token_rate=0, origin="preset", basis="none", curve=Curve((0.0,))
)


def length_of(token_rate: float, draft_tokens: int) -> float:
    """1 + a + ... + a^k."""
    return sum(token_rate**position for position in range(draft_tokens + 1))


def kept_share_of(length: float, draft_tokens: int) -> float:
    """The acceptance rate that engines print: accepted over drafted tokens."""
    return (length - 1) / max(draft_tokens, 1)


@lru_cache(maxsize=64)
def token_rate_of(length: float, draft_tokens: int) -> float:
    return _FLAT.through(length, draft_tokens).length_at(1) - 1


def acceptance_of(scenario: Scenario, target: Target, drafter: ServedDrafter) -> Acceptance:
    """A typed length comes first, then a typed rate, then a log, then the estimate."""
    if drafter.kind == "none":
        return _NO_DRAFTS
    inputs, estimate, usual = scenario.serving, estimate_of(scenario, target, drafter), _usual_draft_tokens(drafter)
    drafted = inputs.draft_tokens or usual
    if inputs.accepted_length is not None:
        return _measured(inputs.accepted_length, drafted, "accepted_length", estimate)
    if inputs.kept_share is not None:
        return _measured(1 + drafted * inputs.kept_share, drafted, "kept_share", estimate)
    if log := logged_acceptance(inputs, drafter.method_id):
        return _from_log(log, inputs.draft_tokens, usual, estimate)
    return _estimated(estimate, drafted)


def mtp_acceptance(scenario: Scenario, target: Target) -> Acceptance:
    """The target's own MTP layer, as the baseline of another drafter: what was measured on that one is not its."""
    estimate = mtp_length(scenario, target)
    return _estimated(estimate, estimate.draft_tokens)


def estimate_of(scenario: Scenario, target: Target, drafter: ServedDrafter) -> Estimate:
    source = scenario.ledger.source if drafter.kind == "ledger" else drafter.kind
    if drafter.published:
        return reused_length(scenario, target, drafter.published)
    match source:
        case "planned":
            # The trainers load only for a drafter that is still to be trained.
            from dspark_calc.training.budget import budget_of

            return estimate_length(scenario, target, drafter.shape or planned_drafter(scenario), budget_of(scenario))
        case "published":
            id = scenario.ledger.published or published_for(target)[0].id
            return reused_length(scenario, target, published_of(id, target, "ledger.published"))
        case "bundled":
            return bundled_length(scenario, target, drafter.method, drafter.block_size)
        case "mtp":
            return mtp_length(scenario, target)
        case "ngram":
            return lookup_length(scenario)
    return checkpoint_length(scenario, target, drafter.method, drafter.block_size, ledger_size(scenario).window_tokens)


def _usual_draft_tokens(drafter: ServedDrafter) -> int:
    """The k at which a publisher measured its block drafter is the one that its engine recipes use."""
    lengths = drafter.published.lengths if drafter.published else None
    if lengths and not lengths.weak and drafter.method.passes == "block":
        return min(lengths.draft_tokens, drafter.block_size)
    return drafter.usual_draft_tokens


def _estimated(estimate: Estimate, drafted: int) -> Acceptance:
    lengths = estimate.range_at(drafted)
    return Acceptance(
        length=lengths.middle,
        low=lengths.low,
        high=lengths.high,
        draft_tokens=drafted,
        token_rate=token_rate_of(lengths.middle, drafted),
        origin="preset",
        basis=estimate.basis,
        is_drafters_own=estimate.basis == "published",
        curve=estimate.curve,
        estimate=estimate,
        notices=estimate.notices,
    )


def _from_log(log: LogReading, draft_tokens: int | None, usual: int, estimate: Estimate) -> Acceptance:
    """A log that shows its own draft length is carried to another that the user asks for."""
    logged = log.draft_tokens or draft_tokens or usual
    if log.may_cut_drafts:
        logged = max(logged, draft_tokens or 0)
    if logged > MAX_DRAFT_TOKENS:
        raise InputError(f"This log drafts more than the limit of {MAX_DRAFT_TOKENS} tokens a round.", "serving.log")
    assert log.accepted_length is not None
    return replace(_measured(log.accepted_length, logged, "log", estimate), log=log).at(draft_tokens or logged)


def _measured(length: float, drafted: int, origin: Origin, estimate: Estimate) -> Acceptance:
    """The estimate lends only the shape of its curve, which carries the length to another k."""
    if not 1 <= round(length, 9) <= drafted + 1:
        raise InputError(
            f"An accepted length of {length:g} is outside 1 to {drafted + 1}. With {drafted} draft tokens, a round "
            f"yields at most those and the bonus token. Check the length, or the number of draft tokens.",
            f"serving.{origin}",
        )
    return Acceptance(
        length=length,
        low=length,
        high=length,
        draft_tokens=drafted,
        token_rate=token_rate_of(length, drafted),
        origin=origin,
        basis="measured",
        curve=estimate.curve.through(length, drafted),
    )
