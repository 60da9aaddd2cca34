"""A config's keys, read within limits. What gets read is remembered, and that is all a permalink needs to hold."""

import re
from collections.abc import Mapping
from typing import Any

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.scenario.target import MAX_EXPERTS, MAX_HEADS, MAX_LAYERS, MAX_VOCAB, MAX_WIDTH

FIELD = "target.config"
MAX_NAME_CHARACTERS = 64
MAX_POSITIONS = 10**10
Switch = bool | str
"""Fixed for a family, or the name of the key that decides."""

SPELLINGS = {
    "hidden_size": ("n_embd", "n_embed", "d_model", "dim"),
    "num_hidden_layers": ("n_layer", "n_layers", "num_layers"),
    "num_attention_heads": ("n_head", "n_heads", "num_heads"),
    "num_key_value_heads": ("num_kv_heads", "n_kv_heads", "n_head_kv"),
    "head_dim": ("attention_head_dim", "kv_channels"),
    "intermediate_size": ("ffn_hidden_size", "n_inner", "ffn_dim", "hidden_dim"),
    "vocab_size": ("padded_vocab_size",),
    "num_experts": ("n_routed_experts", "num_local_experts", "moe_num_experts"),
    "num_experts_per_tok": ("num_experts_per_token", "top_k_experts", "experts_per_token", "moe_k", "moe_topk"),
    "moe_intermediate_size": ("expert_intermediate_size", "expert_ffn_hidden_size"),
    "n_shared_experts": ("num_shared_experts", "moe_num_shared_experts"),
    "shared_expert_intermediate_size": ("moe_shared_expert_intermediate_size", "shared_intermediate_size"),
    "moe_latent_size": ("routed_expert_hidden_size",),
    "first_k_dense_replace": ("num_dense_layers",),
    "layer_types": ("layers_block_type",),
    "n_positions": ("max_position_embeddings", "seq_length", "max_seq_len"),
    "num_nextn_predict_layers": ("mtp_num_hidden_layers", "num_mtp_modules"),
    "dtype": ("torch_dtype",),
    "mamba_n_heads": ("mamba_num_heads",),
    "mamba_d_head": ("mamba_head_dim",),
    "mamba_d_state": ("ssm_state_size",),
    "mamba_n_groups": ("n_groups",),
    "mamba_d_conv": ("conv_kernel",),
    "mamba_conv_bias": ("use_conv_bias",),
}
_LIMITS = {
    "num_hidden_layers": MAX_LAYERS,
    "num_nextn_predict_layers": MAX_LAYERS,
    "num_attention_heads": MAX_HEADS,
    "num_key_value_heads": MAX_HEADS,
    "num_experts": MAX_EXPERTS,
    "num_experts_per_tok": MAX_EXPERTS,
    "vocab_size": MAX_VOCAB,
    "vocab_size_per_layer_input": MAX_VOCAB,
    **dict.fromkeys(
        ("sliding_window", "attention_chunk_size", "n_positions", "ngram_vocab_size_base", "engram_num_embeddings"),
        MAX_POSITIONS,
    ),
    "shape": 10**10,
    "original_max_position_embeddings": MAX_POSITIONS,
}
# Elsewhere null is the same as absent. Here transformers takes it as "off", whatever the family's default.
_NULL_IS_OFF = {
    "q_lora_rank",
    "num_key_value_heads",
    "sliding_window",
    "attention_chunk_size",
    "n_shared_experts",
    "hidden_size_per_layer_input",
    "block_ffn_dim_multiplier",
    "mamba_d_ssm",
}
_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]{0,18})?(e[-+]?[0-9]{1,2})?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,_ ][0-9]{3}){1,5}")
_DOTTED = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_FLAGS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


class Keys:
    """A required key that is absent reads as 1 and is noted in `missing`, so that one message can name them all."""

    def __init__(self, config: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> None:
        self.config = config
        self.defaults = defaults or {}
        self.kept: dict[str, Any] = {}
        self.asked: set[str] = set()
        self.missing: list[str] = []
        self.defaulted: dict[str, int] = {}
        self.doubts: list[str] = []
        """Why the count may be off. With none, it is exact."""

    @property
    def hidden(self) -> int:
        return self.size("hidden_size")

    @property
    def layers(self) -> int:
        return self.size("num_hidden_layers")

    @property
    def heads(self) -> int:
        return self.size("num_attention_heads")

    def spelling(self, name: str) -> str | None:
        """The name under which the config gives this key a value."""
        self.asked.add(name)
        return next((key for key in (name, *SPELLINGS.get(name, ())) if not _blank(self.config.get(key))), None)

    def size(self, name: str, low: int = 1) -> int:
        """A whole number that the count cannot do without."""
        if key := self.spelling(name):
            return self._keep_whole(key, name, low)
        if name in self.defaults:
            self.defaulted[name] = self.defaults[name]
            return self.defaulted[name]
        if name not in self.missing:
            self.missing.append(name)
        return 1

    def optional(self, name: str) -> int:
        """A whole number, or 0 for "not there"."""
        if self._is_off(name) or not (self.spelling(name) or name in self.defaults):
            return 0
        return self.size(name, low=0)

    def factor(self, name: str) -> float:
        """A number that need not be whole, or 0 for "not there"."""
        key = self.spelling(name)
        if key is None:
            return 0 if self._is_off(name) else self.defaults.get(name, 0)
        factor = _number(key, self.config[key], 0, MAX_WIDTH)
        self.kept[key] = factor
        return factor

    def flag(self, switch: Switch) -> bool:
        if isinstance(switch, bool):
            return switch
        default = bool(self.defaults.get(switch))
        key = self.spelling(switch)
        if key is None:
            return default
        flag = _FLAGS.get(str(self.config[key]).strip().lower())
        if flag is None:
            raise refusal(key, self.config[key], "it must be true or false")
        if flag or default:
            self.kept[key] = flag
        return flag

    def word(self, name: str, longest: int = MAX_NAME_CHARACTERS) -> str:
        key = self.spelling(name)
        if key is None:
            return ""
        word = self.kept[key] = _word(key, self.config[key], longest)
        return word

    def wholes(self, name: str, low: int = 0) -> list[int] | None:
        key = self.spelling(name)
        if key is None:
            return None
        wholes = self.kept[key] = [_whole(key, item, low, _LIMITS.get(name, MAX_WIDTH)) for item in self._list(key)]
        return wholes

    def words(self, name: str) -> list[str] | None:
        key = self.spelling(name)
        if key is None:
            return None
        words = self.kept[key] = [_word(key, item, MAX_NAME_CHARACTERS) for item in self._list(key)]
        return words

    def section(self, name: str, defaults: Mapping[str, Any] | None = None) -> "Keys":
        """The keys of a nested object. An absent one is empty."""
        section = self.nested(self.config[name] if self.spelling(name) else {}, name, defaults)
        if section.config:
            section.kept = self.kept.setdefault(name, {})
        return section

    def sections(self, name: str) -> list["Keys"]:
        """The keys of each object in a list."""
        if not self.spelling(name):
            return []
        sections = [self.nested(item, name) for item in self._list(name)]
        self.kept[name] = [section.kept for section in sections]
        return sections

    def nested(self, value: object, name: str, defaults: Mapping[str, Any] | None = None) -> "Keys":
        if not isinstance(value, dict):
            raise refusal(name, value, "it must be an object, in curly braces")
        nested = Keys(value, defaults)
        nested.missing, nested.defaulted, nested.doubts = self.missing, self.defaulted, self.doubts
        return nested

    def doubt(self, reason: str) -> None:
        if reason not in self.doubts:
            self.doubts.append(reason)

    def _is_off(self, name: str) -> bool:
        off = name in _NULL_IS_OFF and name in self.config and not self.spelling(name)
        if off and name in self.defaults:
            self.kept[name] = None
        return off

    def _keep_whole(self, key: str, name: str, low: int) -> int:
        value = self.config[key]
        # Hunyuan repeats one value for every layer.
        if isinstance(value, list) and value and value.count(value[0]) == len(value):
            value = value[0]
        whole = self.kept[key] = _whole(key, value, low, _LIMITS.get(name, MAX_WIDTH))
        return whole

    def _list(self, key: str) -> list[Any]:
        items = self.config[key]
        if not isinstance(items, list):
            raise refusal(key, items, "it must be a list")
        if len(items) > MAX_LAYERS:
            raise InputError(f"The config's {key} is longer than the limit of {MAX_LAYERS:,} entries.", FIELD)
        return items


def refusal(key: str, value: object, rule: str) -> InputError:
    return InputError(f"The config's {key} is {quoted(value)}, but {rule}.", FIELD)


def _blank(value: object) -> bool:
    # "auto" asks transformers to work the value out from the others.
    return value is None or (isinstance(value, str) and value.strip().lower() in ("", "null", "none", "auto"))


def _number(key: str, value: object, low: int, high: int) -> float:
    number = value
    if isinstance(value, str):
        text = value.strip().lower()
        if _GROUPED.fullmatch(text):
            number = int(re.sub(r"\D", "", text))
        elif _NUMBER.fullmatch(text):
            number = float(text)
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise refusal(key, value, "it must be a number")
    if not low <= number <= high:
        raise refusal(key, value, f"the limit is {high:,}" if number > high else f"it must be at least {low}")
    return number


def _whole(key: str, value: object, low: int, high: int) -> int:
    if isinstance(value, str) and _DOTTED.fullmatch(value.strip()):
        raise refusal(key, value, "that is ambiguous: write it without the dot")
    number = _number(key, value, low, high)
    if number != int(number):
        raise refusal(key, value, "it must be a whole number")
    return int(number)


def _word(key: str, value: object, longest: int) -> str:
    if not isinstance(value, str) or len(value) > longest or not value.strip().isprintable():
        raise refusal(key, value, f"it must be plain text of at most {longest:,} characters")
    return value.strip()
