"""What a checkpoint's config.json adds to its headers. Any key may be absent or hold anything."""

from collections.abc import Mapping
from typing import Any

from dspark_calc.core.errors import InputError
from dspark_calc.drafter.methods import METHODS
from dspark_calc.drafter.recipes import drafted_tokens, method_id_of

Config = Mapping[str, Any]
_NESTED = ("transformer_layer_config", "text_config", "dflash_config", "dspark_config")
_LAYER_ID_KEYS = ("dspark_target_layer_ids", "target_layer_ids", "aux_hidden_state_layer_ids")
_TOP_K_KEYS = (
    "num_experts_per_tok",
    "num_experts_per_token",
    "experts_per_token",
    "top_k_experts",
    "moe_topk",
    "moe_k",
)
MAX_CAPTURED_LAYERS = 64


def flattened(config: Config) -> dict[str, Any]:
    """The config's keys, with those of its language model or drafter on top."""
    layers = [config, *(config[key] for key in _NESTED if isinstance(config.get(key), dict))]
    return {key: value for layer in layers for key, value in layer.items() if value is not None}


def whole_setting(config: Config, *keys: str) -> int:
    """The first of these keys that holds a positive whole number, or 0."""
    return next(filter(None, (as_whole(config.get(key)) for key in keys)), 0)


def top_k_of(config: Config) -> int:
    return whole_setting(config, "dspark_num_experts_per_tok", *_TOP_K_KEYS)


def window_of(config: Config) -> int | None:
    return None if config.get("use_sliding_window") is False else whole_setting(config, "sliding_window") or None


def captured_layer_ids(config: Config) -> tuple[int, ...]:
    key = next((key for key in _LAYER_ID_KEYS if isinstance(config.get(key), list)), None)
    if key is None or len(config[key]) > MAX_CAPTURED_LAYERS:
        return ()
    # speculators counts the embedding as layer 0.
    return tuple(as_whole(layer) - (key == "aux_hidden_state_layer_ids") for layer in config[key])


def method_and_block(config: Config, method_by_tensors: str) -> tuple[str, int | None]:
    """The method's id and the tokens that it drafts. What the tensors show wins over the config."""
    try:
        method_id = method_by_tensors or method_id_of(config)
        drafted = drafted_tokens({**config, "projector_type": method_id})
    except InputError:
        return method_by_tensors, None
    return method_id if method_id in METHODS else "", drafted or None


def as_whole(value: object) -> int:
    text = str(value).strip().removesuffix(".0")
    return int(text) if text.isdecimal() and len(text) < 9 else 0
