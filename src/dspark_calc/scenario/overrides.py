"""What the user typed about one device stays with that device, and comes back when it is chosen again."""

from collections.abc import Callable, Mapping
from typing import Any

from dspark_calc.scenario.fields import json_object, structured, typed_inputs, typed_text
from dspark_calc.scenario.section import Section

PARKED = "overrides.parked"
OVERRIDES = {
    "training.device": (
        "training.tflops",
        "training.memory_gib",
        "training.bandwidth_gb_s",
        "training.gpu_usd_per_hour",
        "training.gpu_watts",
        "training.regenerate_tokens_per_second",
        "training.capture_tokens_per_second",
    ),
    "serving.device": (
        "serving.memory_size",
        "serving.tflops",
        "serving.memory_gib",
        "serving.bandwidth_gb_s",
        "serving.gpu_usd_per_hour",
        "payback.gpu_price_per_hour",
    ),
}


class OverrideInputs(Section, prefix="overrides"):
    parked: dict[str, dict[str, str]] | None = structured(
        "By device: the memory, rates and price typed for it before another was chosen.",
        lambda parked: json_object(parked, typed_inputs),
    )


def overrides_with_device(before: Callable[[str], Any], after: Callable[[str], Any]) -> dict[str, object]:
    """The changes that follow from another device. Each argument gives a scenario's values by SECTION.FIELD."""
    changes: dict[str, object] = {}
    parked: Mapping[str, Mapping[str, str]] = before(PARKED) or {}
    for device_path, paths in OVERRIDES.items():
        old, new = _devices(before(device_path)), _devices(after(device_path))
        if old == new:
            continue
        typed = {path: typed_text(before(path)) for path in paths if before(path) is not None}
        own = parked.get(new, {})
        changes |= dict.fromkeys(typed) | {path: own[path] for path in paths if path in own}
        if changes:
            others = {path: text for path, text in own.items() if path not in paths}
            parked = {**parked, old: {**parked.get(old, {}), **typed}, new: others}
            changes[PARKED] = {device: texts for device, texts in parked.items() if texts} or None
    return changes


def _devices(ids: str | tuple[str, ...]) -> str:
    """One more device of the same kind is no other device."""
    return ids if isinstance(ids, str) else ",".join(sorted(set(ids)))
