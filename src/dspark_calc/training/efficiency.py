"""The fitted constants of the time and memory models, and how far the times may be off.

`python -m tools.fit_training` refits the constants. tests/accuracy holds the spreads to the measured runs' errors.
"""

from typing import NamedTuple

from dspark_calc.catalog import load
from dspark_calc.catalog.judgements import judged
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
    """The share of the best matmul rate that a dense target reaches while a server exports its hidden states."""
    transformers_capture_share: float
    """The same where the trainer runs the target itself, in transformers. Padding counts as work."""
    expert_capture_share: float
    """The same for a mixture of experts, over its active weights."""
    reserve_share: float
    """What PyTorch's allocator holds beyond the live tensors even when memory is short."""
    least_capture_copies: float
    most_capture_copies: float
    """Batches of changing lengths fragment memory. A capture needs so many times one batch, and takes up to so many."""


FITTED = Efficiency(**load("training_fit")["constants"])
MEASURED_DEVICES = ("h100_sxm", "h200")


class Spread(NamedTuple):
    """What an estimate is multiplied by for the two ends of its range."""

    low: float
    high: float

    def around(self, middle: float) -> Range:
        return Range(self.low * middle, middle, self.high * middle)


def _either_way(factor: float) -> Spread:
    return Spread(1 / factor, factor)


MEASURED_STEP = Spread(0.85, 1.15)
"""Covers every measured step time."""
UNMEASURED_STEP = _either_way(judged("training.unmeasured_step_spread"))
CALIBRATED_STEP = _either_way(judged("training.measured_step_spread"))
CAPTURE = _either_way(judged("training.capture_spread"))
REGENERATION = _either_way(judged("training.regeneration_spread"))
STORAGE = Spread(1, judged("training.storage_spread"))
