"""The data, the trainer and the hardware that it runs on. A blank override takes the catalog's figure."""

from typing import Any, Unpack

from dspark_calc.catalog import warm_start_ids
from dspark_calc.catalog.hardware import ACCELERATORS, LINKS, STORAGE
from dspark_calc.catalog.trainers import TRAINER_CARDS, trainers_taking
from dspark_calc.core.errors import InputError
from dspark_calc.scenario.fields import Placement, choice, flag, number, text, whole
from dspark_calc.scenario.section import Section

TRAINER_NAMES = {id: card.name for id, card in TRAINER_CARDS.items()} | {"rule_of_thumb": "Rule of thumb"}
MAX_SAMPLES = 10**10
MAX_TOKENS = 10_000_000
MAX_GPUS = 16_384
CONTEXT_GIB = 1.3
"""Every measured run took 1.28."""

_DATA: Placement = {"group": "Data"}
_TRAINER: Placement = {"group": "Trainer"}
_TUNING: Placement = {"group": "Trainer", "rare": True}
_HARDWARE: Placement = {"group": "Hardware"}
_OVERRIDE: Placement = {"group": "Hardware", "rare": True}
_LINK: Placement = {"group": "Hardware", "rare": True, "when": lambda scenario: scenario.training.count > 1}
_REAL = ("training.trainer", tuple(TRAINER_CARDS))
_BATCHED: Placement = {
    "group": "Trainer",
    "rare": True,
    "when": ("training.trainer", (*trainers_taking("global_batch"), "rule_of_thumb")),
}
_THUMB: Placement = {"group": "Trainer", "when": ("training.trainer", ("rule_of_thumb",))}
_RARE_MONEY: Placement = {"group": "Money", "rare": True}
_RENTED: Placement = {"group": "Money", "rare": True, "when": ("training.ownership", ("rented",))}
_OWNED: Placement = {"group": "Money", "when": ("training.ownership", ("owned",))}
_PILOT: Placement = {"group": "Pilot", "rare": True}
_CALIBRATE: Placement = {"group": "Calibrate", "rare": True, "when": _REAL}


def _optional(label: str, help: str, unit: str, low: float, high: float, **place: Unpack[Placement]) -> Any:
    return number(None, label, help, low=low, high=high, unit=unit, **place)


def _large(label: str, help: str, unit: str, low: float, high: float, **place: Unpack[Placement]) -> Any:
    """An optional number that often runs to thousands."""
    return number(None, label, help, low=low, high=high, unit=unit, thousands=True, **place)


class DataInputs(Section, prefix="data"):
    samples: int = whole(1_339_825, "Samples", "Conversations.", low=1, high=MAX_SAMPLES, **_DATA)
    mean_tokens: float = number(
        923,
        "Mean length",
        "Prompt and answer together. Sets the time and the cache.",
        low=1,
        high=MAX_TOKENS,
        unit="tokens",
        thousands=True,
        **_DATA,
    )
    max_tokens: int = whole(
        4096,
        "Longest sample",
        "The cut-off, which sets peak memory. For speculators, the packed row.",
        low=1,
        high=MAX_TOKENS,
        unit="tokens",
        group="Data",
        rare=True,
    )
    epochs: int = whole(10, "Epochs", "", low=1, high=10_000, **_DATA)
    answer_share: float = number(
        0.8,
        "Answer share",
        "The part of a sample that the target wrote, 0 to 1.",
        low=0,
        high=1,
        group="Data",
        rare=True,
    )

    def check(self) -> None:
        if self.mean_tokens > self.max_tokens:
            raise InputError(
                f"The mean length, {self.mean_tokens:,.10g}, is above the longest sample, {self.max_tokens:,}. "
                "Lower the mean or raise the longest.",
                "data.mean_tokens",
            )


class TrainingInputs(Section, prefix="training"):
    trainer: str = choice("deepspec", "Trainer", "", TRAINER_NAMES, **_TRAINER)
    start_from: str | None = choice(
        None,
        "Warm start",
        "Begin with a published drafter's weights. It sets the shape.",
        warm_start_ids(),
        blank="None: from scratch",
        group="Trainer",
    )
    anchors: int = whole(
        512, "Anchors", "Blocks trained per sample; for speculators, per packed row.", low=1, high=1_000_000, **_TUNING
    )
    capture: str = choice(
        "offline",
        "Capture",
        "Store the target's hidden states once, or make them anew every epoch.",
        {"offline": "Offline", "online": "Online"},
        **_TRAINER,
    )
    capture_gpus: int | None = whole(
        None,
        "Capture GPUs",
        "Extra GPUs that run the target; 0 shares the training GPUs. Blank follows the trainer.",
        low=0,
        high=MAX_GPUS,
        when=("training.capture", ("online",)),
        group="Trainer",
    )
    micro_batch: int = whole(1, "Micro-batch", "Samples on one GPU at a time.", low=1, high=4096, **_BATCHED)
    global_batch: int = whole(
        512,
        "Global batch",
        "Samples per optimizer step. It is rounded to divide among the GPUs.",
        low=1,
        high=1_048_576,
        **_BATCHED,
    )
    torch_compile: str | None = choice(
        None,
        "torch.compile",
        "Blank is off: it failed in our runs, so no gain is counted for it.",
        {"on": "On", "off": "Off"},
        rare=True,
        when=("training.trainer", trainers_taking("torch_compile")),
        group="Trainer",
    )
    mfu: float = number(0.3, "MFU", "The share of the rated speed that is reached.", low=0.001, high=1, **_THUMB)
    overhead: float = number(2, "Overhead", "Multiplies the time, for all that is left out.", low=1, high=100, **_THUMB)

    device: str = choice("h100_sxm", "Device", "", {id: row.name for id, row in ACCELERATORS.items()}, **_HARDWARE)
    count: int = whole(8, "GPUs", "", low=1, high=MAX_GPUS, **_HARDWARE)
    storage: str = choice(
        "share_100gbe",
        "Storage",
        "Holds the cache, which is read back every epoch.",
        {id: row.name for id, row in STORAGE.items()},
        **_OVERRIDE,
    )
    disk_tb: float | None = _optional("Free disk", "", "TB", 1e-6, 1e7, **_HARDWARE)
    tflops: float | None = _large("Compute rate", "Dense bf16, of one GPU.", "TFLOPS", 0.01, 1e6, **_OVERRIDE)
    memory_gib: float | None = _optional(
        "GPU memory", "Of one GPU, as its driver reports it.", "GiB", 0.1, 1e5, **_OVERRIDE
    )
    bandwidth_gb_s: float | None = _large("Memory bandwidth", "Of one GPU.", "GB/s", 1, 1e6, **_OVERRIDE)
    link: str | None = choice(
        None,
        "Link",
        "Carries gradients between the GPUs. Blank takes the device's own.",
        {id: row.name for id, row in LINKS.items()},
        **_LINK,
    )
    link_gb_s: float | None = _optional("Link rate", "In one direction.", "GB/s", 0.001, 1e5, **_LINK)
    storage_read_gb_s: float | None = _optional(
        "Storage read rate", "For all GPUs together.", "GB/s", 0.001, 1e5, **_OVERRIDE
    )
    storage_write_gb_s: float | None = _optional(
        "Storage write rate", "For all GPUs together.", "GB/s", 0.001, 1e5, **_OVERRIDE
    )
    host_memory_gb: float | None = _large("Host memory", "The RAM of one machine.", "GB", 1, 1e6, **_OVERRIDE)
    allocator_reserve: float | None = number(
        None,
        "Allocator reserve",
        "What PyTorch holds beyond live tensors, 0 to 1. Blank follows measured runs.",
        low=0,
        high=1,
        **_OVERRIDE,
    )
    context_gib: float = number(
        CONTEXT_GIB, "CUDA context", "What the driver and libraries take.", low=0, high=64, unit="GiB", **_OVERRIDE
    )

    regenerate: bool = flag(
        True,
        "Regenerate the answers",
        "Needed unless the target wrote them, so always with public data.",
        group="Trainer",
        when=_REAL,
    )
    regenerate_tokens_per_second: float | None = _large(
        "Regeneration rate", "Answer tokens that one GPU writes.", "tokens/s", 0.01, 1e8, **_CALIBRATE
    )
    capture_tokens_per_second: float | None = _large(
        "Capture rate",
        "Tokens that one GPU runs through the target, padding included.",
        "tokens/s",
        0.01,
        1e8,
        **_CALIBRATE,
    )

    ownership: str = choice(
        "rented",
        "GPUs and disks",
        "Rented ones cost by the hour, owned ones their electricity.",
        {"rented": "Rented", "owned": "Owned"},
        group="Money",
    )
    gpu_usd_per_hour: float | None = _optional("GPU price", "For one GPU.", "$/hour", 0, 1e4, **_RENTED)
    storage_usd_per_tb_month: float | None = _large(
        "Storage price", "For one TB over 30 days.", "$/TB-month", 0, 1e6, **_RARE_MONEY
    )
    usd_per_kwh: float | None = _optional("Electricity price", "", "$/kWh", 0, 100, **_OWNED)
    budget_usd: float | None = _large(
        "Budget", "For training. 0 allows only free options.", "$", 0, 1e12, group="Money"
    )
    deadline_days: float | None = _optional(
        "Deadline", "Finds the cheapest GPUs that meet it.", "days", 0.001, 36_500, group="Money"
    )
    keep_days: float = number(
        0, "Keep the data", "Storage held after the run.", low=0, high=36_500, unit="days", group="Money", rare=True
    )
    gpu_watts: float | None = _large("Power", "What one GPU draws.", "W", 1, 1e5, **_OWNED | _RARE_MONEY)

    pilot_samples: int | None = whole(
        None, "Pilot's samples", "A small run of this same drafter.", low=1, high=MAX_SAMPLES, **_PILOT
    )
    pilot_epochs: int | None = whole(None, "Pilot's epochs", "Blank is as planned.", low=1, high=10_000, **_PILOT)
    pilot_length: float | None = _optional(
        "Pilot's accepted length",
        "On your own prompts, at the full block, with the bonus token.",
        "tokens",
        1,
        65,
        **_PILOT,
    )

    measured_step_seconds: float | None = _optional(
        "Measured step", "One optimizer step of this very plan.", "s", 1e-4, 1e6, **_CALIBRATE
    )
    log: str = text(
        "",
        "Trainer log",
        "Or paste a few progress lines, of this run or of its pilot.",
        longest=200_000,
        lines=True,
        **_CALIBRATE,
    )

    @property
    def samples_at_once(self) -> int:
        return self.count * self.micro_batch

    @property
    def whole_batch(self) -> int:
        """The nearest global batch that splits evenly, as the trainers insist."""
        return max(round(self.global_batch / self.samples_at_once), 1) * self.samples_at_once
