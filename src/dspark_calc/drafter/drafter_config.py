"""A drafter's config.json, in the layout of any trainer. It is the one place that knows their spellings."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from dspark_calc.core.errors import InputError
from dspark_calc.drafter.methods import METHODS, Method, dflash
from dspark_calc.drafter.plan import base_shape
from dspark_calc.target import MissingKeys, Target
from dspark_calc.target.build import build_target
from dspark_calc.target.keys import FIELD, Keys
from dspark_calc.target.recognize import DRAFTER_KEYS, names_of

MAX_CAPTURED_LAYERS = 64
_LAYER_SECTIONS = ("transformer_layer_config", "text_config")
_NAMED_NODES = ("attention_configs", "mlp_configs")
"""SpecForge's newer layout defines each kind of layer under a name of its own."""
_RECIPE_SECTIONS = ("eagle_config", "dflash_config", "dspark_config", "spec_config")
# What to subtract from each spelling's layer ids to count from 0.
_LAYER_ID_KEYS = {"target_layer_ids": 0, "aux_hidden_state_layer_ids": 1, "eagle_aux_hidden_state_layer_ids": 1}
_LAYOUTS = {
    "deepspec": r"(qwen3|gemma4)(dspark|eagle3)model",
    "specforge": r"specforge|dsparkdraftmodel|llamaforcausallmeagle3",
    "z-lab": r"dflash2?draftmodel",
}


def flattened(document: Mapping[str, Any]) -> dict[str, Any]:
    """Its keys, with those of its layers and then of its recipe on top."""
    nodes = [node for key in _NAMED_NODES if isinstance(document.get(key), dict) for node in document[key].values()]
    parts = [document, *map(document.get, _LAYER_SECTIONS), *nodes, *map(document.get, _RECIPE_SECTIONS)]
    return {
        key: value for part in parts if isinstance(part, Mapping) for key, value in part.items() if value is not None
    }


class DrafterConfig:
    """Each fact is read when it is asked for, and raises InputError where its key holds nonsense."""

    def __init__(self, document: Mapping[str, Any], method_by_tensors: Method | None = None) -> None:
        self._flat = flat = flattened(document)
        self._keys = Keys({key.removeprefix("dspark_"): value for key, value in flat.items()} | flat)
        self._names = f"{names_of(document)} {names_of(flat)}"
        self._by_tensors = method_by_tensors
        self._is_speculators = "speculators_model_type" in flat

    @cached_property
    def _stated_name(self) -> str:
        return next(filter(None, map(self._keys.word, ("speculators_model_type", "projector_type", "algorithm"))), "")

    @cached_property
    def _named_method(self) -> Method | None:
        if self._by_tensors:
            return self._by_tensors
        if self._stated_name:
            return METHODS.get(self._stated_name.lower().removesuffix("2"))
        marked = (
            method
            for method in METHODS.values()
            if any(mark in self._names or self._keys.spelling(mark) for mark in method.config_marks)
        )
        return next(marked, None)

    @property
    def method(self) -> Method | None:
        """None where it does not say, or names none of ours. DeepSpec saves DFlash as DSpark without its heads."""
        method, keys = self._named_method, self._keys
        has_no_heads = keys.spelling("markov_rank") and not (keys.optional("markov_rank") or self._has_confidence_head)
        return dflash.METHOD if method and method.distils and has_no_heads and not self._by_tensors else method

    @property
    def variant(self) -> str:
        return "dflash2" if "dflash2" in f"{self._names} {self._stated_name.lower()}" else ""

    @property
    def layout(self) -> str:
        """As `Listing.format` names it. Empty where it is not known."""
        quantization = self._flat.get("quantization")
        if isinstance(quantization, dict) and "bits" in quantization:
            return "mlx"
        named = (layout for layout, pattern in _LAYOUTS.items() if re.search(pattern, self._names))
        return "speculators" if self._is_speculators else next(named, "")

    @property
    def block_size(self) -> int | None:
        """The most tokens that a round drafts: the config's block, less the bonus token where that is in it."""
        keys, method = self._keys, self._named_method
        if keys.spelling("sample_from_anchor"):
            from_anchor = keys.flag("sample_from_anchor")
        elif keys.spelling("dspark_bonus_anchor"):
            from_anchor = not keys.flag("dspark_bonus_anchor")
        else:
            # The engines take a missing flag in speculators' layout as false, whatever the method.
            from_anchor = not self._is_speculators and (method is None or method.samples_from_anchor)
        return max(keys.optional("block_size") - (not from_anchor), 0) or None

    @property
    def captured_layer_ids(self) -> tuple[int, ...]:
        """Counted from 0. Empty where it does not say."""
        for key, first in _LAYER_ID_KEYS.items():
            if (ids := self._keys.wholes(key, low=-1)) and len(ids) <= MAX_CAPTURED_LAYERS:
                return tuple(id - first for id in ids)
        return ()

    @property
    def window_tokens(self) -> int | None:
        return None if self._flat.get("use_sliding_window") is False else self._keys.optional("sliding_window") or None

    @property
    def context_limit_tokens(self) -> int | None:
        return (self._body.max_context_tokens or None) if self._keys.spelling("n_positions") else None

    @property
    def anchors(self) -> int:
        return self._keys.optional("num_anchors") or self._keys.optional("max_anchors")

    @property
    def built_for(self) -> dict[str, int]:
        """What it says of its target. 0 is what it does not say."""
        keys = self._keys
        hidden = keys.optional("target_hidden_size") or keys.optional("backbone_hidden_size")
        depth = {"layers": layers} if (layers := keys.optional("num_target_layers")) else {}
        return depth | {
            "hidden_size": hidden or keys.optional("hidden_size"),
            "vocab_size": keys.optional("vocab_size"),
            "deepest_layer": max(self.captured_layer_ids, default=0),
        }

    @property
    def shape(self) -> dict[str, Any]:
        """As the inputs of the drafter's section. What its method cannot do without is never given a default."""
        method, keys, body = self._named_method, self._keys, self._body
        assert method
        captured, block = self.captured_layer_ids, self.block_size or method.most_draft_tokens
        if method.distils and self._is_speculators:
            keys.defaults = {"markov_rank": 256, "enable_confidence_head": True}
        needed = {
            "block_size": block,
            "target_layer_ids": captured or not method.trainable,
            "markov_rank": not method.distils or keys.spelling("markov_rank") or keys.defaults,
        }
        if missing := [key for key, found in needed.items() if not found]:
            raise InputError(f"This drafter's config has no {' or '.join(missing)}. Add it under that name.", FIELD)
        draft_vocab = keys.optional("draft_vocab_size")
        return {
            "layers": body.layers,
            "captured_layers": len(captured) or method.usual_shape["captured_layers"],
            "block_size": block,
            "markov_rank": keys.optional("markov_rank"),
            "markov_head": keys.word("markov_head_type") or "vanilla",
            "confidence_head": self._has_confidence_head,
            **base_shape(body)._asdict(),
            "draft_vocab": draft_vocab if 0 < draft_vocab < body.vocab_size else None,
        }

    @cached_property
    def _body(self) -> Target:
        """Its layers, read as a small model's."""
        others = {"architectures", *DRAFTER_KEYS, *_LAYER_SECTIONS, *_RECIPE_SECTIONS}
        layers = {key: value for key, value in self._flat.items() if key not in others}
        if "attention_configs" in layers:
            layers |= {"model_type": "qwen3", "layer_types": None}
        try:
            return build_target(layers)
        except MissingKeys as error:
            raise InputError(f"This drafter's config has no {', '.join(error.keys)}.", FIELD) from None

    @property
    def _has_confidence_head(self) -> bool:
        keys = self._keys
        if keys.spelling("enable_confidence_head") or not keys.spelling("confidence_head_alpha"):
            return keys.flag("enable_confidence_head")
        return keys.factor("confidence_head_alpha") > 0
