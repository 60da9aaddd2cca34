"""Targets that work with no network: the size keys of each model's config.json, by its Hugging Face id."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from dspark_calc.catalog import load

PRESETS: Mapping[str, dict[str, Any]] = load("targets")
# The first release kept none of these, so its links and files hold a preset without them.
_LATER_KEYS = ("max_position_embeddings", "index_topk", "indexer_budget")
_SIZE = r"(?<![a-z\d.])(\d{1,4}(?:\.\d{1,3})?)([mb])(?![a-z\d])"
_SAME_SIZE = 1.2
"""Names round a model's size in different ways."""


def is_preset(id: str, config: Mapping[str, Any]) -> bool:
    if id not in PRESETS:
        return False
    return config == {key: value for key, value in PRESETS[id].items() if key in config or key not in _LATER_KEYS}


def preset_named(name: str) -> str | None:
    """By its hub id, with or without the owner's name, in any case."""
    wanted = name.strip().casefold()
    return next((id for id in PRESETS if wanted in (id.casefold(), id.casefold().rpartition("/")[2])), None)


def is_another_model(served: str, own_names: Iterable[str]) -> bool:
    """Only where the names prove it, by their sizes or as two presets. A path or an alias may be any model."""
    theirs, *ours = (name.rstrip("/").rpartition("/")[2].casefold() for name in (served, *filter(None, own_names)))
    if any(name.startswith(theirs) or theirs.startswith(name) for name in ours):
        return False
    if preset_named(theirs) and any(map(preset_named, ours)):
        return True
    ratios = [one / other for one in _sizes(theirs) for name in ours for other in _sizes(name) if other]
    return bool(ratios) and not any(1 / _SAME_SIZE <= ratio <= _SAME_SIZE for ratio in ratios)


def _sizes(name: str) -> list[float]:
    return [float(number) * (1e9 if unit == "b" else 1e6) for number, unit in re.findall(_SIZE, name)]
