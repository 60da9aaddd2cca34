"""What a checkpoint's config.json adds to its headers. Any key may be absent or hold anything."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from dspark_calc.core.errors import InputError
from dspark_calc.drafter import Method
from dspark_calc.drafter.drafter_config import DrafterConfig

Config = Mapping[str, Any]
_TOP_K_KEYS = (
    "num_experts_per_tok",
    "num_experts_per_token",
    "experts_per_token",
    "top_k_experts",
    "moe_topk",
    "moe_k",
)
_FACTS = ("block_size", "captured_layer_ids", "window_tokens", "context_limit_tokens", "layout", "variant", "built_for")


def stated_facts(config: Config, method_by_tensors: Method | None = None) -> dict[str, Any]:
    """The fields of a Ledger that the config states soundly. What the tensors show wins over it."""
    stated, facts = DrafterConfig(config, method_by_tensors), {}
    with suppress(InputError):
        facts["method_id"] = method.id if (method := method_by_tensors or stated.method) else ""
    for name in _FACTS:
        with suppress(InputError):
            facts[name] = getattr(stated, name)
    return facts


def whole_setting(config: Config, *keys: str) -> int:
    """The first of these keys that holds a positive whole number, or 0."""
    return next(filter(None, (as_whole(config.get(key)) for key in keys)), 0)


def top_k_of(config: Config) -> int:
    return whole_setting(config, "dspark_num_experts_per_tok", *_TOP_K_KEYS)


def as_whole(value: object) -> int:
    text = str(value).strip().removesuffix(".0")
    return int(text) if text.isdecimal() and len(text) < 9 else 0
