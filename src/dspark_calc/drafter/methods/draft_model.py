"""A small ordinary model with the target's vocabulary, run once for each token."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from dspark_calc.catalog import load
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.drafter.model import Drafter, Method
from dspark_calc.engines.model import TokenDifference
from dspark_calc.scenario.target import TargetInputs
from dspark_calc.target import Target, target_of

METHOD = Method(
    id="draft_model",
    label="Small model",
    passes="token",
    usual_draft_tokens=3,
    most_draft_tokens=8,
    is_whole_model=True,
)
_MOST_RELATIVES = 3
_LARGEST_SHARE = 0.4
"""Of the weights that the target reads for a token. At this size even two drafted tokens cost most of a step."""


def small_model(model: Target, hub: str) -> Drafter:
    return Drafter(
        kind="draft_model",
        id=model.name,
        hub=hub,
        method=METHOD,
        bits=model.weight_bits,
        block_size=METHOD.most_draft_tokens or 0,
        hidden_size=model.hidden_size,
        vocab_size=model.vocab_size,
        draft_vocab=model.vocab_size,
        layers=model.layers,
        context_limit_tokens=model.max_context_tokens or None,
        layout="gguf" if model.gguf_type else "",
        other_tensors=model.tensors,
        model=model,
    )


@lru_cache(maxsize=32)
def catalog_model(id: str) -> Drafter | None:
    """One of the families' small models, or any preset."""
    config = load("drafter_families")["models"].get(id, {}).get("config") or PRESETS.get(id)
    return small_model(target_of(TargetInputs(name=id, config=config)), "huggingface") if config else None


@lru_cache(maxsize=8)
def smaller_relatives(target: Target, base: str) -> list[str]:
    """The smallest of its family."""
    models, family = load("drafter_families")["models"], _family_of(target, base) or {"models": ()}
    small = [id for id in family["models"] if models[id]["params"] <= _LARGEST_SHARE * target.matmul_params]
    same_size = [id for id in small if models[id]["vocab_size"] == target.vocab_size]
    # Some engines take only a vocabulary of the very same size.
    return list(dict.fromkeys([*small[: _MOST_RELATIVES - 1], *same_size, *small]))[:_MOST_RELATIVES]


def token_difference(drafter: Drafter, target: Target, base: str) -> TokenDifference | None:
    """No tokenizer is read: this goes by the two models' types, sizes and names."""
    if not (model := drafter.model):
        return None
    ours, theirs = _family_of(target, base), _family_of(model)
    if not (ours and theirs):
        if _maker(model) == _maker(target):
            return None
        # A small model that was given another maker's tokenizer has that vocabulary's very size.
        return "perhaps" if model.vocab_size == target.vocab_size else "ordinary"
    if ours["tokens"] != theirs["tokens"]:
        return "ordinary"
    if ours["special_tokens"] == theirs["special_tokens"]:
        return None
    # Between families of one model type only names tell, and a user's own name may leave its family out.
    is_named = "named" in ours and ("named" in theirs or bool(drafter.hub))
    return "special" if is_named or model.family not in ours["model_types"] else "perhaps"


@lru_cache(maxsize=32)
def _family_of(model: Target, base: str = "") -> Mapping[str, Any] | None:
    """A fine-tune or a GGUF keeps its base's model type and vocabulary."""
    families: list[dict[str, Any]] = load("drafter_families")["families"]
    for family in families:
        is_kin = model.family in family["model_types"] and model.vocab_size in family["vocab_sizes"]
        if is_kin and re.search(family.get("named", ""), f"{model.name} {base}", re.IGNORECASE):
            return family
    return None


def _maker(model: Target) -> str:
    """What its model type begins with: qwen2 and qwen3_moe are of one maker."""
    return re.split("[^a-z]", model.family)[0]
