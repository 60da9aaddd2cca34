"""Targets that work with no network: the size keys of each model's config.json, by its Hugging Face id."""

from collections.abc import Mapping
from typing import Any

from dspark_calc.catalog import load

PRESETS: Mapping[str, dict[str, Any]] = load("targets")
# The first release kept none of these, so its links and files hold a preset without them.
_LATER_KEYS = ("max_position_embeddings", "index_topk", "indexer_budget")


def is_preset(id: str, config: Mapping[str, Any]) -> bool:
    if id not in PRESETS:
        return False
    return config == {key: value for key, value in PRESETS[id].items() if key in config or key not in _LATER_KEYS}


def preset_named(name: str) -> str | None:
    """By its hub id, with or without the owner's name, in any case."""
    wanted = name.strip().casefold()
    return next((id for id in PRESETS if wanted in (id.casefold(), id.casefold().rpartition("/")[2])), None)
