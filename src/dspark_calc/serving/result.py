"""What Serve answers. Speeds are None where the load does not fit."""

from dataclasses import dataclass, field
from typing import Literal

from dspark_calc.core.results import Breakdown, Changes, Notice, Range
from dspark_calc.serving.acceptance import Acceptance
from dspark_calc.serving.capacity import Capacity
from dspark_calc.serving.deployment import Deployment
from dspark_calc.serving.deployment import Timing as Timing
from dspark_calc.serving.drafters import ServedDrafter
from dspark_calc.serving.memory import Memory
from dspark_calc.serving.ranges import Verdict as Verdict
from dspark_calc.serving.rounds import Speculation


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
class Measurement:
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
    engine: str
    weight_format: str
    target_bits: float
    acceptance: Acceptance
    drafter: ServedDrafter
    plain: Timing | None = None
    speculative: Timing | None = None
    baseline: Baseline | None = None
    capacity: Capacity
    measurement: Measurement | None = None
    wide_check: Breakdown | None = None
    """The speedup by the check that needs no drafter."""
    step: Breakdown | None = None
    round: Breakdown | None = None
    """By the model, even where a measurement replaces its total."""
    memory: Memory
    plain_memory: Memory
    notices: tuple[Notice, ...] = ()
    changes: Changes = field(default_factory=dict, metadata={"json": False})
    """Of a quick plan at its best k: the inputs with which `plan_serving` gives the same figures."""
    deployment: Deployment = field(metadata={"json": False})
    speculation: Speculation | None = field(metadata={"json": False})
    """None without a drafter."""

    @property
    def answer_range(self) -> Range | None:
        if self.answer_speedup and self.answer_speedup_low and self.answer_speedup_high:
            return Range(self.answer_speedup_low, self.answer_speedup, self.answer_speedup_high)
        return None

    @property
    def refusal(self) -> Notice | None:
        """The first reason why it cannot run."""
        return next((notice for notice in self.notices if notice.level == "problem"), None)
