"""A small ordinary model with the target's vocabulary, run once for each token."""

import re
from functools import lru_cache

from dspark_calc.catalog import load
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.drafter.model import Drafter, Method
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
    """The smallest of its family. A fine-tune or a GGUF keeps its base's model type and vocabulary."""
    catalog = load("drafter_families")
    for family in catalog["families"]:
        is_kin = target.family in family["model_types"] and target.vocab_size in family["vocab_sizes"]
        if is_kin and re.search(family.get("named", ""), f"{target.name} {base}", re.IGNORECASE):
            sizes = {id: catalog["models"][id]["params"] for id in family["models"]}
            small = [id for id, params in sizes.items() if params <= _LARGEST_SHARE * target.matmul_params]
            same_size = [id for id in small if catalog["models"][id]["vocab_size"] == target.vocab_size]
            # Some engines take only a vocabulary of the very same size.
            return list(dict.fromkeys([*small[: _MOST_RELATIVES - 1], *same_size, *small]))[:_MOST_RELATIVES]
    return []
