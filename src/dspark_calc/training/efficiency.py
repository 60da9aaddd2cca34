"""The fitted constants of the time model, and how far its estimates may be off.

`python -m tools.fit_training` refits the constants. tests/accuracy holds the spreads to the measured runs' errors.
"""

from typing import NamedTuple

from dspark_calc.catalog import load
from dspark_calc.core.results import Range


class Efficiency(NamedTuple):
    matmul_share: float
    """The share of a device's best matmul rate that a training step's matmuls reach."""
    bandwidth_share: float
    """The share of rated memory bandwidth that the other kernels reach."""
    compiled_traffic_share: float
    """The share of the eager kernels' bytes that is left once torch.compile has fused them."""
    host_seconds: float
    host_seconds_per_layer: float
    """Together, the least that the layers take in a micro-step. The likely cause is the CPU issuing their kernels."""
    unfused_attention_slowdown: float
    """Uncompiled FlexAttention against a bf16 matmul. It is about the gap between Hopper's bf16 and fp32 rates."""
    dense_capture_share: float
    """The share of the best matmul rate that a dense target reaches while its hidden states are exported."""
    expert_capture_share: float
    """The same for a mixture of experts, over its active weights."""


FITTED = Efficiency(**load("training_fit")["constants"])
MEASURED_DEVICES = ("h100_sxm", "h200")


class Spread(NamedTuple):
    """What an estimate is multiplied by for the two ends of its range."""

    low: float
    high: float

    def around(self, middle: float) -> Range:
        return Range(self.low * middle, middle, self.high * middle)


MEASURED_STEP = Spread(0.85, 1.15)
"""Covers every measured step time."""
UNMEASURED_STEP = Spread(0.7, 1.5)
"""A judgement, for a device or a trainer that no measured run covers."""
CALIBRATED_STEP = Spread(0.95, 1.05)
CAPTURE = Spread(0.5, 2)
STORAGE = Spread(1, 1.5)
"""The catalog's rates are for long sequential transfers, so real ones are only ever slower."""
REGENERATION = Spread(0.5, 3)
"""For regeneration, which no published rate backs."""
