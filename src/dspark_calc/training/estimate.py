"""What a trainer's formulas give for one job. Times are None where the device's compute rate is unknown."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from dspark_calc.core.results import Breakdown, Range

StageName = Literal["regenerate", "capture", "train", "checkpoints", "evaluate"]
Bottleneck = Literal["gpu", "link", "disk", "capture"]


@dataclass(frozen=True, kw_only=True)
class Stage:
    name: StageName
    gpus: int
    seconds: Range | None
    disk_bytes: int = 0
    """What it leaves on disk."""
    memory_bytes: int | None = None
    """The peak on each of its GPUs."""
    fits: bool = True
    alongside: bool = False
    """Runs on its own GPUs for as long as training does, so it adds money but no time."""
    tokens_per_second: float | None = None
    """The data's tokens through the target, for one GPU. Padding does not count."""
    gpus_per_target: int | None = None
    """How many GPUs one copy of the target is split over."""
    batch: int | None = None
    """Samples that go through one copy of the target at once."""


@dataclass(frozen=True, kw_only=True)
class RunTiming:
    stages: Breakdown
    step_sides: Mapping[Bottleneck, Breakdown]
    """What goes on at once during an optimizer step. The slowest sets the pace."""
    estimated_step_seconds: float
    """From the formulas, even where a measured step replaces it."""
    measured_step_seconds: float | None = None
    limited_by: Bottleneck


@dataclass(frozen=True, kw_only=True)
class Workings:
    """The terms behind each figure."""

    drafter: Breakdown
    cache_per_token: Breakdown
    disk: Breakdown
    memory: Breakdown
    peak_moment: str
    moments: Mapping[str, Breakdown]
    """Live tensors at each moment that could be the peak."""
    micro_step_flops: Breakdown
    run_flops: Breakdown
    timing: RunTiming | None


@dataclass(frozen=True, kw_only=True)
class Estimate:
    trainer: str
    drafter_params: int
    """Trainable."""
    cache_bytes_per_token: int
    cache_bytes: int
    micro_step_matmul_flops: int
    """Weight matmuls, without attention scores."""
    peak_tensor_bytes: int
    """Live tensors on one training GPU."""
    peak_memory_bytes: int
    """With the CUDA context and the allocator's reserve."""
    fits: bool
    """Whether every stage fits in GPU memory."""
    tight: bool = False
    """It fits, but with too little to spare to rely on."""
    step_seconds: float | None
    """One optimizer step."""
    total_seconds: float | None
    steps: int
    trained_positions: int
    """Draft positions over the whole run that are not padding: what the drafter learns from."""
    disk_bytes: int
    """The cache, the checkpoints and any regenerated text."""
    capture_gpus: int
    """GPUs that run the target online, beyond those that train."""
    stages: tuple[Stage, ...]
    workings: Workings

    def stage(self, name: StageName) -> Stage | None:
        return next((stage for stage in self.stages if stage.name == name), None)
