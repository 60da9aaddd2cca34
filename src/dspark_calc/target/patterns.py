"""Which layer is of which kind. A list in the config wins; without one, each family has its rule."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from dspark_calc.core.errors import InputError
from dspark_calc.scenario.target import MAX_LAYERS
from dspark_calc.target.keys import FIELD, Keys
from dspark_calc.target.parts import Pattern

FULL, SLIDING, RECURRENT = "full_attention", "sliding_attention", "linear_attention"
DENSE, SPARSE = "dense", "sparse"
_KINDS = {
    "attention": FULL,
    "chunked_attention": SLIDING,
    "mamba": RECURRENT,
    "conv": RECURRENT,
    "mlp": DENSE,
    "moe": SPARSE,
}
Item = TypeVar("Item")


def per_layer(keys: Keys, name: str, items: Sequence[Item]) -> Sequence[Item]:
    """A list that must have one entry for each layer."""
    layers = keys.layers
    if len(set(items)) == 1 or "num_hidden_layers" in keys.missing:
        return [items[0]] * layers
    if len(items) != layers:
        raise InputError(f"The config's {name} lists {len(items)} layers, but num_hidden_layers is {layers}.", FIELD)
    return items


def listed(name: str, otherwise: Pattern) -> Pattern:
    def pattern(keys: Keys) -> Sequence[str]:
        kinds = keys.words(name)
        return per_layer(keys, name, [_KINDS.get(kind, kind) for kind in kinds]) if kinds else otherwise(keys)

    return pattern


def marked(name: str, kind: str, other: str, otherwise: Pattern) -> Pattern:
    """From a list of ones and zeros."""

    def pattern(keys: Keys) -> Sequence[str]:
        marks = keys.wholes(name) if isinstance(keys.config.get(name), list) else None
        return [kind if mark else other for mark in per_layer(keys, name, marks)] if marks else otherwise(keys)

    return pattern


def where(keys: Keys, chosen: Callable[[int], bool], kind: str, other: str) -> list[str]:
    return [kind if chosen(index) else other for index in range(keys.layers)]


def among(keys: Keys, indexes: Iterable[int], kind: str, other: str) -> list[str]:
    return where(keys, set(indexes).__contains__, kind, other)


def always(kind: str) -> Pattern:
    return lambda keys: [kind] * keys.layers


def full_every(period: int, other: str = SLIDING, key: str = "") -> Pattern:
    """The last layer of each period has full attention. `key` can set another period."""

    def pattern(keys: Keys) -> Sequence[str]:
        step = (key and keys.optional(key)) or period
        return among(keys, range(step - 1, keys.layers, step), FULL, other)

    return pattern


def qwen_windows(keys: Keys) -> Sequence[str]:
    first = keys.optional("max_window_layers") if keys.flag("use_sliding_window") else keys.layers
    return among(keys, range(first), FULL, SLIDING)


def mimo_windows(keys: Keys) -> Sequence[str]:
    return [FULL, *full_every(6)(keys)[1:]]


def dense_first(keys: Keys) -> Sequence[str]:
    if not isinstance(keys.config.get("moe_layer_freq"), list) and keys.optional("moe_layer_freq") > 1:
        keys.doubt("moe_layer_freq is left out, as transformers leaves it: every later layer has experts.")
    return among(keys, range(keys.optional("first_k_dense_replace")), DENSE, SPARSE)


def one_dense(keys: Keys) -> Sequence[str]:
    return among(keys, [0], DENSE, SPARSE)


def qwen_experts(keys: Keys) -> Sequence[str]:
    step, dense = keys.optional("decoder_sparse_step") or 1, set(keys.wholes("mlp_only_layers") or ())
    sparse = set(range(step - 1, keys.layers, step)) - dense if keys.size("num_experts", low=0) else ()
    return among(keys, sparse, SPARSE, DENSE)


def llama4_experts(keys: Keys) -> Sequence[str]:
    step, sparse = keys.optional("interleave_moe_layer_step") or 1, keys.wholes("moe_layers")
    return among(keys, range(step - 1, keys.layers, step) if sparse is None else sparse, SPARSE, DENSE)


def ernie_experts(keys: Keys) -> Sequence[str]:
    open_ended = not keys.spelling("moe_layer_end_index") or str(keys.config["moe_layer_end_index"]) == "-1"
    last = keys.layers if open_ended else keys.optional("moe_layer_end_index")
    first, step = keys.optional("moe_layer_start_index"), keys.optional("moe_layer_interval") or 1
    return where(keys, lambda index: first <= index <= last and (index + 1) % step == 0, SPARSE, DENSE)


def lfm2_mixers(keys: Keys) -> Sequence[str]:
    full = keys.wholes("full_attn_idxs")
    return among(keys, range(keys.layers) if full is None else full, FULL, RECURRENT)


def kimi_mixers(keys: Keys) -> Sequence[str]:
    counted_from_one = keys.section("linear_attn_config").wholes("full_attn_layers")
    full = range(4, keys.layers, 4) if counted_from_one is None else [number - 1 for number in counted_from_one]
    return among(keys, full, FULL, RECURRENT)


def nemotron_blocks(keys: Keys) -> Sequence[str]:
    """Its list of blocks sets the depth, whatever num_hidden_layers says."""
    letters = {"M": RECURRENT, "*": FULL, "-": DENSE, "E": SPARSE}
    kinds = [_KINDS.get(kind, kind) for kind in keys.words("layer_types") or ()]
    kinds = kinds or [letters.get(letter, letter) for letter in keys.word("hybrid_override_pattern", MAX_LAYERS)]
    if not kinds:
        keys.missing.append("hybrid_override_pattern")
        return [FULL]
    keys.config = {**keys.config, "num_hidden_layers": len(kinds)}
    return kinds


def glm_indexers(keys: Keys) -> Sequence[str]:
    """A layer has an indexer of its own, or shares the choice of the last that did."""
    if isinstance(keys.config.get("index_topk_pattern"), list):
        return listed("index_topk_pattern", always("full"))(keys)
    if letters := keys.word("index_topk_pattern", MAX_LAYERS):
        return per_layer(keys, "index_topk_pattern", ["shared" if letter == "S" else "full" for letter in letters])
    step = keys.optional("index_topk_freq") or 1
    offset = keys.optional("index_skip_topk_offset") if step > 1 else 0
    return where(keys, lambda index: max(index - offset + 1, 0) % step == 0, "full", "shared")
