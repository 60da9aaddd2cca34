"""The model that the drafter is for."""

import copy
from collections.abc import Mapping
from typing import Any

from dspark_calc.catalog.targets import PRESETS, is_preset, preset_named
from dspark_calc.scenario.fields import choice, flag, json_object, number, structured, text, whole
from dspark_calc.scenario.section import Section

MAX_LAYERS = 4096
MAX_EXPERTS = 65_536
MAX_HEADS = 4096
MAX_WIDTH = 1_000_000
MAX_VOCAB = 10_000_000

_RELATIONS = {
    "same": "As published",
    "quantized": "A quantized copy",
    "fine_tune": "A fine-tune",
    "retrained": "Heavily retrained",
}
_TYPED = "Typed target"
_PLAIN_FAMILIES = {"llama": "Llama", "mistral": "Mistral or Mixtral", "qwen2": "Qwen2", "qwen3": "Qwen3"}
_PAPERS_TARGET = "Qwen/Qwen3-4B"
OWN_SHAPE = "your own"


class TargetInputs(Section, prefix="target"):
    name: str = text(_PAPERS_TARGET, "Name", "The model's id on its hub, or any name.", group="Target", rare=True)
    config: dict[str, Any] = structured(
        "The keys of its config.json that bear on its size.", json_object, default=PRESETS[_PAPERS_TARGET].copy
    )
    shape_of: str = text(
        "", "Shape of", "Set when only the name is changed: the model whose config this is. Blank is the named one."
    )
    path: str = text(
        "",
        "Path",
        "Its folder or GGUF file on the machine that serves it. Blank serves it by its name.",
        longest=1000,
        group="Target",
        rare=True,
    )
    relation: str = choice(
        "same",
        "Your model is",
        "The more it differs, the less of a drafter transfers.",
        _RELATIONS,
        group="Target",
    )
    base: str = text(
        "",
        "Base model",
        "Its id on a hub. Blank goes by the name and the shape.",
        group="Target",
        rare=True,
        when=("target.relation", ("quantized", "fine_tune", "retrained")),
    )
    weight_bits: float | None = number(
        None,
        "Bits per weight",
        "The mean over all weights as stored. Blank reads it from the config.",
        low=1,
        high=32,
        unit="bits",
        group="Target",
        rare=True,
    )


def is_built_in(config: dict[str, Any]) -> bool:
    return any(is_preset(id, config) for id in PRESETS)


def name_with_shape(changes: Mapping[str, object], present: TargetInputs) -> dict[str, object]:
    """What follows from a change of only the name, or only the config. Neither may pass for the other's."""
    if "target.config" in changes:
        if "target.name" in changes:
            return {"target.shape_of": ""}
        # A name that the user typed stays. One that came with the last config goes with it.
        return {"target.shape_of": OWN_SHAPE} if present.shape_of else {"target.name": ""}
    if "target.name" not in changes:
        return {}
    name, origin = str(changes["target.name"] or "").strip(), present.shape_of or present.name or OWN_SHAPE
    if (preset := preset_named(name)) and is_built_in(present.config):
        return {"target.config": copy.deepcopy(PRESETS[preset]), "target.shape_of": ""}
    return {"target.shape_of": "" if name == origin else origin}


def _size(label: str, help: str, high: int, low: int = 1) -> Any:
    return whole(None, label, help, low=low, high=high, group=_TYPED)


class TypedTarget(Section, prefix="typed"):
    """A target given as numbers. It is no part of a scenario: `target.typed_target` turns it into a config."""

    family: str | None = choice(
        None, "Family", "Trainers and engines go by it.", _PLAIN_FAMILIES, blank="As it is", group=_TYPED
    )
    hidden_size: int | None = _size("Hidden size", "The width between layers: hidden_size.", MAX_WIDTH)
    layers: int | None = _size("Layers", "Its depth: num_hidden_layers.", MAX_LAYERS)
    heads: int | None = _size("Heads", "Attention heads in a layer: num_attention_heads.", MAX_HEADS)
    kv_heads: int | None = _size("KV heads", "Key and value heads. Blank is one for each head.", MAX_HEADS)
    head_dim: int | None = _size("Head size", "Blank is the hidden size divided by the heads.", MAX_WIDTH)
    ffn_width: int | None = _size("FFN width", "intermediate_size. Not used where there are experts.", MAX_WIDTH)
    vocab_size: int | None = _size("Vocabulary", "How many tokens it knows: vocab_size.", MAX_VOCAB)
    experts: int | None = _size("Experts", "Routed experts in a layer. Blank or 0 is dense.", MAX_EXPERTS, low=0)
    top_k: int | None = _size("Experts per token", "How many of them each token uses (top-k).", MAX_EXPERTS, low=0)
    expert_width: int | None = _size("Expert width", "One expert's FFN: moe_intermediate_size.", MAX_WIDTH, low=0)
    tied: bool = flag(False, "Tied embedding", "The output head reuses the embedding table.", group=_TYPED)
