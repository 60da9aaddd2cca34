"""What Serve answers. Speeds are None where the load does not fit."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from dspark_calc.core.results import Breakdown, Notice, Range
from dspark_calc.drafter import Drafter
from dspark_calc.serving.acceptance import Acceptance
from dspark_calc.serving.capacity import Capacity, Fleet, fleet_of
from dspark_calc.serving.deployment import Deployment
from dspark_calc.serving.deployment import Timing as Timing
from dspark_calc.serving.memory import Memory
from dspark_calc.serving.ranges import Verdict as Verdict
from dspark_calc.serving.rounds import Speculation
from dspark_calc.serving.service import AS_MODELLED, Basis, Scales, Service


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """A speedup that the user gets, or could get, without this drafter."""

    kind: Literal["mtp", "typed"]
    speedup: float
    timing: Timing
    drafter_over_baseline: Range
    answer_over_baseline: Range
    """The same for the whole answer, which the verdict follows."""
    verdict: Verdict
    draft_tokens: int | None = None
    token_rate: float | None = None


@dataclass(frozen=True, kw_only=True)
class MeasuredRound:
    """What the user's two measured speeds say about a round."""

    round_seconds: float
    modelled_round_seconds: float
    unexplained_seconds: float
    modelled_speedup: float


@dataclass(frozen=True, kw_only=True)
class ServingPlan:
    fits: bool
    runs: bool
    """It fits, and the engine can start it. Speeds are given wherever it fits."""
    verdict: Verdict
    """On the whole answer."""
    basis: Basis
    """measured at this k and load, calibrated by other measurements, or estimated."""
    meets_floor: bool = True
    """Some load gets the lowest speed per user. True without one."""
    users_at_floor: int | None = None
    """On a replica that is filled up to the lowest speed, as is the next."""
    usd_per_million_tokens_at_floor: float | None = None
    replicas: int | None = None
    """For the day's requests, as is the next."""
    usd_per_month: float | None = None
    answer_speedup: float | None = None
    """Of the whole answer, with its own prefill and other users'."""
    answer_speedup_low: float | None = None
    answer_speedup_high: float | None = None
    speedup: float | None = None
    """Of decoding alone."""
    speedup_low: float | None = None
    speedup_high: float | None = None
    break_even_length: float | None = None
    """Also a round's cost in decode steps. Above k + 1, no acceptance is enough."""
    break_even_kept_share: float | None = None
    verified_tokens: int | None = None
    """In a round. Fewer than k where adaptive verification trims the draft."""
    tokens_per_second_per_user: float | None = None
    """With the drafter, as are the next two."""
    tpot_seconds: float | None = None
    usd_per_million_tokens: float | None = None
    memory_bytes: int
    host_layers: int
    """Those whose experts, or in a dense model whose weights, stay in host memory."""
    engine: str
    weight_format: str
    target_bits: float
    acceptance: Acceptance
    drafter: Drafter
    plain: Timing | None = None
    speculative: Timing | None = None
    baseline: Baseline | None = None
    capacity: Capacity
    measurement: MeasuredRound | None = None
    wide_check: Breakdown | None = None
    """The speedup by the check that needs no drafter."""
    step: Breakdown | None = None
    round: Breakdown | None = None
    """By the model, even where a measurement replaces its total."""
    memory: Memory
    plain_memory: Memory
    notices: tuple[Notice, ...] = ()
    service: Service = field(metadata={"json": False})
    deployment: Deployment = field(metadata={"json": False})
    """With the drafter in place."""
    pace: Scales = field(default=AS_MODELLED, metadata={"json": False})
    """Of a speedup that the user already gets."""

    @property
    def speculation(self) -> Speculation | None:
        """None without a drafter."""
        return self.service.speculation

    @property
    def fleet(self) -> Fleet | None:
        return self.capacity.speculative

    def timing_at(self, users: int) -> Timing:
        return self.service.timing(users, slower=self.pace)

    def fleet_at(self, speedup: float) -> Fleet | None:
        """Were the decode speedup this one instead: for the ends of its range."""
        slower = Scales(self.pace.decode * (self.speedup or speedup) / speedup)
        return fleet_of(self.service, self.service.draft_tokens, slower)

    @cached_property
    def price_range(self) -> Range | None:
        """Of the fleet's price for a million tokens. It holds the doubt about the baseline's speed too."""
        fleet, decode, service = self.fleet, self.decode_range, self.service
        if not (fleet and fleet.usd_per_million_tokens and decode):
            return None
        baseline = service.baseline_doubt(fleet.users)

        def price(speedup: float, sign: int) -> float:
            doubt = math.hypot(baseline, math.log(speedup / decode.middle))
            slower = Scales(self.pace.decode * math.exp(sign * doubt), math.exp(sign * baseline))
            # Where the floor is then out of reach, one user comes nearest to it.
            found = fleet_of(service, service.draft_tokens, slower) or service.timing(1, slower=slower)
            return found.usd_per_million_tokens or 0

        middle = fleet.usd_per_million_tokens
        return Range(min(price(decode.high, -1), middle), middle, max(price(decode.low, 1), middle))

    @property
    def decode_range(self) -> Range | None:
        if self.speedup and self.speedup_low and self.speedup_high:
            return Range(self.speedup_low, self.speedup, self.speedup_high)
        return None

    @property
    def answer_range(self) -> Range | None:
        if self.answer_speedup and self.answer_speedup_low and self.answer_speedup_high:
            return Range(self.answer_speedup_low, self.answer_speedup, self.answer_speedup_high)
        return None

    @property
    def refusal(self) -> Notice | None:
        """The first reason why it cannot run."""
        return next((notice for notice in self.notices if notice.level == "problem"), None)
