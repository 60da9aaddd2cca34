"""DeepSeek-V4: one wide KV head over a short window, compressed copies of the past, and hyper-connections."""

from dspark_calc.core.tensors import Role, Tensor
from dspark_calc.target.keys import Keys
from dspark_calc.target.parts import Cache, Heads, Part, Stack, linear, norm, stacks
from dspark_calc.target.patterns import SLIDING, per_layer

_ROLE = Role.ATTENTION
_SPARSE, _HEAVY = "compressed_sparse_attention", "heavily_compressed_attention"
_RATIOS = {_SPARSE: 4, _HEAVY: 128}
_DRAFTER_SIZES = ("dspark_block_size", "dspark_markov_rank", "dspark_n_routed_experts", "dspark_num_experts_per_tok")


def mixers(keys: Keys) -> list[Stack]:
    return [*_shared_by_versions(keys), *stacks(_compressions(keys), lambda layer: _compressed(keys, *layer))]


def v41_mixers(keys: Keys) -> list[Stack]:
    """In V4.1 a few layers compress the past, and the layers after them read the same cache."""
    ratios = per_layer(keys, "compress_ratios", (keys.wholes("compress_ratios") or [0])[: keys.layers])
    sources = set(keys.wholes("kv_source_layer_ids") or ())
    owned = [ratio if index in sources else 0 for index, ratio in enumerate(ratios)]
    caches = stacks(owned, lambda ratio: Part(caches=_picked_caches(keys, ratio) if ratio else []))
    return [*_shared_by_versions(keys), *caches]


def _picked_caches(keys: Keys, ratio: int) -> list[Cache]:
    """The compressed entries, of which a query reads a few, and the indexer's keys, of which it reads all."""
    entries = Cache(keys.size("head_dim") / ratio, picked_tokens=ratio * keys.optional("index_topk"))
    return [entries, Cache(keys.size("index_head_dim") / ratio)]


def _shared_by_versions(keys: Keys) -> list[Stack]:
    # The drafter that some of these checkpoints carry is sized from the same config.
    for name in _DRAFTER_SIZES:
        keys.optional(name)
    keys.wholes("dspark_target_layer_ids")
    keys.word("expert_dtype")
    if keys.optional("n_shared_experts") != 1:
        keys.doubt("One shared expert is counted, as transformers builds it, whatever n_shared_experts says.")
    streams = keys.size("hc_mult")
    mixes = (2 + streams) * streams
    connections = [*_hyper_connection(keys, "attn_hc", mixes, 3), *_hyper_connection(keys, "ffn_hc", mixes, 3)]
    return [Stack(_windowed(keys).extended(connections), range(keys.layers))]


def _compressions(keys: Keys) -> list[tuple[int, bool]]:
    """Each layer's ratio of compression, and whether an indexer picks among the compressed entries."""
    ratios = keys.wholes("compress_ratios")
    if kinds := keys.words("layer_types"):
        rates = keys.section("compress_rates", _RATIOS)
        by_kind = {SLIDING: (0, False), _SPARSE: (rates.size(_SPARSE), True), _HEAVY: (rates.size(_HEAVY), False)}
        if not set(kinds) <= by_kind.keys():
            keys.doubt(f"Layers of a kind that is not known here count as {SLIDING}.")
        return [by_kind.get(kind, (0, False)) for kind in per_layer(keys, "layer_types", kinds[: keys.layers])]
    if not ratios:
        keys.missing.append("compress_ratios")
        return []
    if not set(ratios) <= {0, *_RATIOS.values()}:
        keys.doubt("compress_ratios has values other than 0, 4 and 128. Those layers count as having no indexer.")
    # The list goes on past the last layer, to cover the drafter's blocks.
    return [(ratio, ratio == _RATIOS[_SPARSE]) for ratio in per_layer(keys, "compress_ratios", ratios[: keys.layers])]


def _windowed(keys: Keys) -> Part:
    hidden, heads, head_dim = keys.hidden, keys.heads, keys.size("head_dim")
    query_rank, groups, output_rank = keys.size("q_lora_rank"), keys.size("o_groups"), keys.size("o_lora_rank")
    tensors = [
        Tensor("self_attn.sinks", (heads,), _ROLE),
        *linear("self_attn.q_a_proj", query_rank, hidden, _ROLE),
        *norm("self_attn.q_a_norm", query_rank),
        *linear("self_attn.q_b_proj", heads * head_dim, query_rank, _ROLE),
        *linear("self_attn.kv_proj", head_dim, hidden, _ROLE),
        *norm("self_attn.kv_norm", head_dim),
        *linear("self_attn.o_a_proj", groups * output_rank, heads * head_dim // groups, _ROLE),
        *linear("self_attn.o_b_proj", hidden, groups * output_rank, _ROLE),
    ]
    return Part(tensors, [Cache(head_dim, keys.size("sliding_window"))], heads=Heads(heads, 1, head_dim, latent=True))


def _compressed(keys: Keys, ratio: int, indexed: bool) -> Part:
    if not ratio:
        return Part()
    head_dim = keys.size("head_dim")
    part = Part(_compressor(keys, "self_attn.compressor", head_dim, ratio, indexed), [Cache(head_dim / ratio)])
    if not indexed:
        return part
    heads, index_dim = keys.size("index_n_heads"), keys.size("index_head_dim")
    indexer = [
        *_compressor(keys, "self_attn.indexer", index_dim, ratio, overlapping=True),
        *linear("self_attn.indexer.q_b_proj", heads * index_dim, keys.size("q_lora_rank"), _ROLE),
        *linear("self_attn.indexer.weights_proj", heads, keys.hidden, _ROLE),
    ]
    return Part([*part.tensors, *indexer], _picked_caches(keys, ratio))


def _compressor(keys: Keys, name: str, head_dim: int, ratio: int, overlapping: bool) -> list[Tensor]:
    width = (1 + overlapping) * head_dim
    return [
        Tensor(f"{name}.position_bias", (ratio * width,), _ROLE),
        *linear(f"{name}.kv_proj", width, keys.hidden, _ROLE),
        *linear(f"{name}.gate_proj", width, keys.hidden, _ROLE),
        *norm(f"{name}.kv_norm", head_dim),
    ]


def _hyper_connection(keys: Keys, name: str, mixes: int, scales: int) -> list[Tensor]:
    return [
        Tensor(f"{name}.fn", (mixes, keys.size("hc_mult") * keys.hidden), Role.OTHER),
        Tensor(f"{name}.base", (mixes,), Role.OTHER),
        Tensor(f"{name}.scale", (scales,), Role.OTHER),
    ]


def hyper_head(keys: Keys) -> list[Tensor]:
    return _hyper_connection(keys, "hc_head", keys.size("hc_mult"), 1)


def engram_tables(keys: Keys) -> list[Tensor]:
    rows = sum(keys.wholes("engram_num_embeddings") or ())
    return linear("engram.embed", rows, keys.size("engram_head_dim"), Role.LOOKUP) if rows else []
