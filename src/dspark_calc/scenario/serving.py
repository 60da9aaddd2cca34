"""The hardware, the load and the drafter in production, and whatever the user has measured there."""

import math
from typing import TYPE_CHECKING, Any

from dspark_calc.catalog import drafter_ids, small_model_ids
from dspark_calc.catalog.hardware import DEVICES, LINKS
from dspark_calc.engines import ENGINES
from dspark_calc.scenario.fields import (
    choice,
    choices,
    flag,
    number,
    text,
    whole,
)
from dspark_calc.scenario.host import HostInputs
from dspark_calc.scenario.section import Section

if TYPE_CHECKING:
    from dspark_calc.scenario import Scenario

MAX_DEVICES = 1024
MAX_USERS = 100_000
MAX_TOKENS = 10_000_000
MAX_DRAFT_TOKENS = 64
MAX_LOG_CHARACTERS = 200_000

_SPLITS = {"single": "One device", "tensor": "Tensor parallel", "pipeline": "Pipeline", "expert": "Expert parallel"}
_WORKLOADS = {"chat": "Chat", "code": "Code", "maths": "Maths", "agent": "Agent, with tool calls"}
_LANGUAGES = {"english": "English", "chinese": "Chinese", "other": "Another language"}
_ENGINES = {engine.id: engine.name for engine in ENGINES.values()}
_WEIGHT_FORMATS = {
    "bf16": "BF16",
    "fp8": "FP8",
    "nvfp4": "NVFP4",
    "mxfp4": "MXFP4",
    "int4": "INT4 (AWQ, GPTQ)",
    "gguf": "GGUF",
    "mlx": "MLX",
}
_DRAFTERS = {
    "auto": "Automatic",
    "planned": "The one planned in Train",
    "ledger": "The checkpoint in Drafter",
    "mtp": "The target's built-in MTP",
    "ngram": "n-gram lookup",
    "none": "None",
    **drafter_ids(),
    **small_model_ids(),
}
_MEMORY_SIZES = sorted({size for device in DEVICES.values() for size in device.memory_choices_gb})
_HARDWARE, _LOAD, _DRAFTER = "Serving hardware", "Load", "Drafter to serve"
_ACCEPTANCE, _MEASURED = "Acceptance", "I measured it"


def _speed(label: str, help: str, *, rare: bool = False) -> float | None:
    speed: float | None = number(None, label, help, low=0.01, high=100_000, unit="tokens/s", group=_MEASURED, rare=rare)
    return speed


def _rating(label: str, help: str, unit: str, low: float, high: float) -> float | None:
    rating: float | None = number(
        None, label, help, low=low, high=high, unit=unit, thousands=low >= 1, group=_HARDWARE, rare=True
    )
    return rating


def _bits(default: float | None, label: str, help: str, low: float, group: str) -> Any:
    return number(default, label, help, low=low, high=32, unit="bits", group=group, rare=True)


def _has_several_devices(scenario: "Scenario") -> bool:
    return scenario.serving.count > 1 or len(scenario.serving.device) > 1


def _is_sold_in_sizes(scenario: "Scenario") -> bool:
    return any(DEVICES[device].memory_choices_gb for device in scenario.serving.device)


class _HardwareInputs(Section, prefix="serving"):
    device: tuple[str, ...] = choices(
        ("h100_sxm",),
        "Device",
        "For a mixed cluster, list each device in pipeline order.",
        # A narrow field would show only the brand.
        {device.id: device.name.removeprefix("GeForce ") for device in DEVICES.values()},
        group=_HARDWARE,
    )
    memory_size: str | None = choice(
        None,
        "Memory",
        "",
        {str(size): f"{size} GB" for size in _MEMORY_SIZES},
        group=_HARDWARE,
        when=_is_sold_in_sizes,
    )
    count: int = whole(1, "Devices", "That hold one replica of the model.", low=1, high=MAX_DEVICES, group=_HARDWARE)
    split: str | None = choice(
        None,
        "Split",
        "Expert parallel runs attention data-parallel.",
        _SPLITS,
        group=_HARDWARE,
        when=_has_several_devices,
    )
    link: tuple[str, ...] | None = choices(
        None,
        "Link",
        "One for all hops, or one for each.",
        {link.id: link.name for link in LINKS.values()},
        group=_HARDWARE,
        when=_has_several_devices,
    )
    engine: str | None = choice(None, "Engine", "", _ENGINES, group=_HARDWARE)
    weight_format: str | None = choice(None, "Weight format", "", _WEIGHT_FORMATS, group=_HARDWARE)
    gpu_usd_per_hour: float | None = number(
        None,
        "Price per device",
        "Blank is its rental price.",
        low=0,
        high=1e4,
        unit="$/hour",
        group=_HARDWARE,
        rare=True,
    )
    target_bits: float | None = _bits(
        None, "Target weights", "Mean bits per weight: BF16 16, FP8 8, Q4_K_M 4.9, NVFP4 4.5.", 1, _HARDWARE
    )
    kv_bits: float = _bits(16, "KV cache", "Bits per cached value: BF16 16, FP8 8.", 2, _HARDWARE)
    memory_gib: float | None = _rating("Device memory", "Of one device, as its driver reports it.", "GiB", 0.1, 1e5)
    bandwidth_gb_s: float | None = _rating("Memory bandwidth", "Of one device, as rated.", "GB/s", 1, 1e6)
    tflops: float | None = _rating("Compute rate", "Dense BF16, of one device, as rated.", "TFLOPS", 1, 1e6)


class ServingInputs(HostInputs, _HardwareInputs, prefix="serving"):
    users: int = whole(1, "Users", "Concurrency: requests in flight at once.", low=1, high=MAX_USERS, group=_LOAD)
    replicas: int = whole(
        1, "Replicas", "Copies of the model that share those users.", low=1, high=MAX_DEVICES, group=_LOAD, rare=True
    )
    prompt_tokens: int = whole(
        512, "Prompt", "A drafter does not speed up prefill.", low=0, high=MAX_TOKENS, unit="tokens", group=_LOAD
    )
    answer_tokens: int = whole(512, "Answer", "Thinking included.", low=1, high=MAX_TOKENS, unit="tokens", group=_LOAD)
    longest_request_tokens: int | None = whole(
        None,
        "Longest request",
        "Prompt and answer together. The engine's context must hold it.",
        low=1,
        high=2 * MAX_TOKENS,
        unit="tokens",
        group=_LOAD,
        rare=True,
    )
    cached_prompt_share: float = number(
        0, "Prefix cache hits", "The share of a prompt that needs no prefill: 0.9 or 90%.", low=0, high=1, group=_LOAD
    )
    min_tokens_per_second: float | None = number(
        None,
        "Lowest speed per user",
        "Sets how many users one replica can take.",
        low=0.01,
        high=100_000,
        unit="tokens/s",
        group=_LOAD,
    )
    requests_per_day: float | None = number(
        None, "Requests a day", "Sets the replicas and the monthly cost.", low=1, high=1e12, thousands=True, group=_LOAD
    )

    drafter: str = choice(
        "auto",
        "Drafter",
        "Automatic is the target's bundled one, else the planned one.",
        _DRAFTERS,
        any_id=True,
        group=_DRAFTER,
    )
    draft_tokens: int | None = whole(
        None,
        "Draft tokens",
        "Drafted in each round (k). Blank is the best.",
        low=1,
        high=MAX_DRAFT_TOKENS,
        group=_DRAFTER,
    )
    adaptive_verification: bool = flag(
        False,
        "Adaptive verification",
        "DSpark's confidence head trims each draft to what pays at the moment's load.",
        group=_DRAFTER,
        rare=True,
    )
    drafter_bits: float | None = _bits(
        None, "Drafter weights", "Mean bits per weight. Blank is as stored.", 1, _DRAFTER
    )

    workload: str = choice("chat", "Workload", "", _WORKLOADS, group=_ACCEPTANCE)
    language: str = choice("english", "Language", "Of the answers.", _LANGUAGES, group=_ACCEPTANCE)
    temperature: float = number(
        1, "Temperature", "Lower ones get more drafts accepted.", low=0, high=2, group=_ACCEPTANCE, rare=True
    )
    thinking: bool = flag(False, "Thinking", "The target reasons before it answers.", group=_ACCEPTANCE, rare=True)
    lookup_length: float | None = number(
        None,
        "n-gram length",
        "Tokens per step by n-gram lookup, replayed on your data set.",
        low=1,
        high=MAX_DRAFT_TOKENS + 1,
        unit="tokens",
        group=_ACCEPTANCE,
        rare=True,
    )
    accepted_length: float | None = number(
        None,
        "Accepted length",
        "Mean tokens per round, the bonus token included: 1 to k + 1.",
        low=1,
        high=MAX_DRAFT_TOKENS + 1,
        unit="tokens",
        group=_ACCEPTANCE,
    )
    kept_share: float | None = number(
        None,
        "Or acceptance rate",
        "Accepted over drafted tokens, without the bonus token: 0.5 or 50%.",
        low=0,
        high=1,
        group=_ACCEPTANCE,
        rare=True,
    )
    log: str = text(
        "",
        "Engine output",
        "Paste or drop a log, /metrics or a benchmark's result. Each run in it is a measurement.",
        longest=MAX_LOG_CHARACTERS,
        lines=True,
        group=_MEASURED,
    )

    plain_tokens_per_second: float | None = _speed("Baseline speed", "Per user at this load, without a drafter.")
    speculative_tokens_per_second: float | None = _speed(
        "Speed with the drafter", "Per user, for the drafter that is chosen above."
    )
    speeds_include_prefill: bool = flag(
        False,
        "These speeds are 1 / TPOT",
        "They include the pauses for other users' prefill, as a serving benchmark's do.",
        group=_MEASURED,
        rare=True,
    )
    wide_tokens_per_second: float | None = _speed(
        "Baseline speed, wider load", "Per user, with users × (k + 1) at once. This check needs no drafter.", rare=True
    )
    prompt_tokens_per_second: float | None = number(
        None,
        "Prefill speed",
        "How fast one prompt is read without the drafter.",
        low=0.01,
        high=10_000_000,
        unit="tokens/s",
        thousands=True,
        group=_MEASURED,
        rare=True,
    )
    existing_speedup: float | None = number(
        None,
        "Speedup you already get",
        "From MTP or another drafter. Enter 1 to compare with plain decoding.",
        low=1,
        high=20,
        unit="×",
        group=_MEASURED,
        rare=True,
    )

    @property
    def users_per_replica(self) -> int:
        return math.ceil(self.users / self.replicas)

    @property
    def device_ids(self) -> tuple[str, ...]:
        """One for each device of the cluster."""
        return self.device * self.count if len(self.device) == 1 else self.device
