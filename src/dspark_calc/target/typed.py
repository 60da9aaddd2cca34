"""A target typed in as numbers, and those numbers from a config."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from dspark_calc.core.errors import InputError
from dspark_calc.scenario.fields import inputs_of
from dspark_calc.scenario.target import TargetInputs, TypedTarget
from dspark_calc.target.gguf import SECTION
from dspark_calc.target.keys import FIELD, Keys
from dspark_calc.target.nesting import family_keys

TYPED_NAME = "Typed model"
_DENSE_AND_MOE = (("llama", None), ("mistral", "mixtral"), ("qwen2", None), ("qwen3", "qwen3_moe"))
_KEYS = {
    "hidden_size": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "kv_heads": "num_key_value_heads",
    "head_dim": "head_dim",
    "ffn_width": "intermediate_size",
    "vocab_size": "vocab_size",
    "experts": "num_experts",
    "top_k": "num_experts_per_tok",
    "expert_width": "moe_intermediate_size",
}


class MissingKeys(InputError):
    """A config without a key that its size depends on. `typed_values` fills the typed form with what it does have."""

    def __init__(self, keys: Sequence[str], config: Mapping[str, Any]) -> None:
        *others, last = self.keys = tuple(keys)
        names = f"{', '.join(others)} or {last}" if others else last
        super().__init__(f"The config has no {names}. Add {'them' if others else 'it'}, or type in the shape.", FIELD)
        self.typed_values = typed_values(config)


def typed_values(config: Mapping[str, Any]) -> dict[str, object]:
    """The fields of a TypedTarget that a whole or partial config can fill. A value that does not read is left out."""
    values: dict[str, object] = {}
    with suppress(InputError):
        keys, family = family_keys(config)
        for field, key in _KEYS.items():
            with suppress(InputError):
                values |= {field: size} if (size := keys.optional(key)) else {}
        # Only the family knows which key gives the experts' width: Mixtral's is intermediate_size.
        with suppress(InputError):
            widths = [stack.part.experts.width for stack in family.ffns(keys) if stack.part.experts]
            values |= {"expert_width": widths[0]} if widths and widths[0] > 1 else {}
        values["tied"] = keys.flag("tie_word_embeddings")
    return values


def typed_target(values: TypedTarget, start: TargetInputs | None = None) -> TargetInputs:
    """`start` with these numbers, and all else as it was.

    A change of family, or between dense and MoE, gives a plain transformer instead: in Llama's layout, or Mixtral's.
    """
    name, config = (start.name, start.config) if start else (TYPED_NAME, {})
    before = typed_values(config) if start and SECTION not in config else {}
    if not values.experts:
        values = values.with_trusted({"top_k": None, "expert_width": None})
    keeps_layout = bool(before) and not values.family and bool(values.experts) == bool(before.get("experts"))
    needed = ["hidden_size", "layers", "heads", "vocab_size"]
    needed += ["top_k", "expert_width"] if values.experts else ["ffn_width"]
    for field in needed:
        if not getattr(values, field) and (field in before or not keeps_layout):
            label = inputs_of(TypedTarget)[field].label
            raise InputError(f"{label} is needed. Enter a whole number from 1.", f"typed.{field}")
    sizes: dict[str, int] = {field: size for field in _KEYS if (size := getattr(values, field))}
    _check_proportions(sizes, needs_head_size="head_dim" in before or not keeps_layout)
    tie = {"tie_word_embeddings": values.tied}
    if keeps_layout:
        edited = _edited(config, before, sizes)
        return TargetInputs(name=name, config=edited if values.tied == before.get("tied") else edited | tie)
    return TargetInputs(name=name, config=_plain(values.family or config.get("model_type"), sizes) | tie)


def _edited(config: Mapping[str, Any], before: Mapping[str, object], sizes: Mapping[str, int]) -> dict[str, Any]:
    keys, edited = Keys(config), dict(config)
    cleared = {field: size for field, size in _blanks(sizes).items() if field in before}
    for field, size in (cleared | dict(sizes)).items():
        if size != before.get(field):
            is_mixtral = field == "expert_width" and not keys.spelling(_KEYS[field])
            key = _KEYS["ffn_width" if is_mixtral else field]
            edited[keys.spelling(key) or key] = size
    # A list or a pattern with one entry for each layer repeats, or is cut. Entries for MTP layers stay at its end.
    old, new = keys.optional("num_hidden_layers"), sizes["layers"]
    for key, value in config.items():
        by_layer: Any = value if isinstance(value, str | list if key.endswith("pattern") else list) else ()
        if old and len(by_layer) >= old:
            edited[key] = (by_layer[:old] * math.ceil(new / old))[:new] + by_layer[old:]
    return edited


def _blanks(sizes: Mapping[str, int]) -> dict[str, int]:
    return {"kv_heads": sizes["heads"], "head_dim": sizes["hidden_size"] // sizes["heads"]}


def _plain(family: object, sizes: Mapping[str, int]) -> dict[str, Any]:
    """Without a family that has this layout, its count is marked approximate."""
    config: dict[str, Any] = {_KEYS[field]: size for field, size in sizes.items()}
    pair = next((pair for pair in _DENSE_AND_MOE if family and family in pair), (None, None))
    if model_type := pair["experts" in sizes]:
        blanks = {_KEYS[field]: size for field, size in _blanks(sizes).items()}
        config = {"model_type": model_type, **blanks, **config}
    if "experts" in sizes:
        config.pop("intermediate_size", None)
    if model_type == "mixtral":
        config["intermediate_size"] = config.pop("moe_intermediate_size")
    return config


def _check_proportions(sizes: Mapping[str, int], *, needs_head_size: bool) -> None:
    heads = sizes["heads"]
    if heads % sizes.get("kv_heads", heads):
        raise InputError(f"KV heads must divide the {heads} heads evenly.", "typed.kv_heads")
    if needs_head_size and "head_dim" not in sizes and sizes["hidden_size"] % heads:
        raise InputError(f"{heads} heads do not divide the hidden size evenly. Enter the head size.", "typed.head_dim")
    if sizes.get("experts") == 1:
        raise InputError("One expert is a dense model. Leave this blank, and enter its FFN width.", "typed.experts")
    if sizes.get("top_k", 0) > sizes.get("experts", 0):
        raise InputError(f"A token cannot use more than the {sizes['experts']} experts.", "typed.top_k")
