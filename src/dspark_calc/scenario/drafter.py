"""The drafter's recipe. A shape left blank is proposed from the target."""

from typing import Any

from dspark_calc.core.errors import InputError
from dspark_calc.scenario.fields import choice, flag, json_object, structured, whole
from dspark_calc.scenario.section import Section

_HEADS = {"vanilla": "Vanilla", "gated": "Gated", "rnn": "RNN"}
_GROUP = "Drafter"
_BUILT_FOR = ("hidden_size", "vocab_size", "deepest_layer")


def _read_sizes(value: object) -> dict[str, int]:
    sizes = json_object(value)
    if not all(type(sizes.get(key)) is int and abs(sizes[key]) < 1e9 for key in _BUILT_FOR):
        raise InputError(f"This must give {', '.join(_BUILT_FOR)} as whole numbers.")
    return {key: sizes[key] for key in _BUILT_FOR}


class DrafterInputs(Section, prefix="drafter"):
    layers: int = whole(5, "Layers", "Deeper ones are accepted more, and cost more.", low=1, high=64, group=_GROUP)
    captured_layers: int = whole(
        5,
        "Captured layers",
        "Target layers that it reads. Each adds to the cache.",
        low=1,
        high=64,
        group=_GROUP,
        rare=True,
    )
    block_size: int = whole(7, "Block size", "Tokens drafted at once.", low=1, high=64, unit="tokens", group=_GROUP)
    markov_rank: int = whole(
        256, "Markov rank", "0 and no confidence head is DFlash.", low=0, high=8192, group=_GROUP, rare=True
    )
    markov_head: str = choice("vanilla", "Markov head", "The paper uses vanilla.", _HEADS, group=_GROUP, rare=True)
    confidence_head: bool = flag(
        True, "Confidence head", "Predicts which drafted tokens will be accepted.", group=_GROUP, rare=True
    )
    ffn_width: int | None = whole(
        None, "FFN width", "Blank takes the proposed shape.", low=1, high=1_000_000, group=_GROUP, rare=True
    )
    heads: int | None = whole(None, "Heads", "Attention heads in a layer.", low=1, high=4096, group=_GROUP, rare=True)
    kv_heads: int | None = whole(
        None, "KV heads", "Key and value heads in a layer.", low=1, high=4096, group=_GROUP, rare=True
    )
    head_dim: int | None = whole(None, "Head size", "The width of one head.", low=1, high=8192, group=_GROUP, rare=True)
    draft_vocab: int | None = whole(
        None,
        "Draft vocabulary",
        "Only speculators can draft from fewer tokens than the target has.",
        low=1,
        high=10_000_000,
        unit="tokens",
        group=_GROUP,
        rare=True,
    )
    built_for: dict[str, Any] | None = structured(
        "What the config that gave this recipe says of its own target.", _read_sizes
    )
