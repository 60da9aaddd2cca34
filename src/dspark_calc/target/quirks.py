"""Layers that only one family has, each made from the common parts."""

import math
from functools import partial

from dspark_calc.core.tensors import Role, Tensor
from dspark_calc.target import patterns
from dspark_calc.target.attention import Gate, even_split, grouped, latent, stated_heads
from dspark_calc.target.ffn import dense, experts
from dspark_calc.target.keys import Keys, refusal
from dspark_calc.target.parts import Cache, Heads, Layout, Part, Stack, by_kind, linear, norm, stacks
from dspark_calc.target.patterns import DENSE, FULL, RECURRENT, SLIDING, SPARSE, always, listed, marked, per_layer
from dspark_calc.target.recurrent import delta_attention, mamba2


def nemotron_blocks(keys: Keys) -> list[Stack]:
    """Each layer is one mixer or one FFN, not both."""
    keys.asked.add("num_experts")
    shared = "shared_expert_intermediate_size"
    blocks = by_kind(
        patterns.nemotron_blocks,
        {
            FULL: grouped,
            RECURRENT: _nemotron_mamba,
            DENSE: partial(dense, plain=True, bias="mlp_bias"),
            SPARSE: partial(experts, plain=True, latent=True, shared=1, shared_width=shared, shared_bias="mlp_bias"),
        },
    )
    return blocks(keys)


def _nemotron_mamba(keys: Keys) -> Part:
    return mamba2(keys, keys.size("mamba_n_heads") * keys.size("mamba_d_head"), "use_bias", "use_bias")


def granite_mamba(keys: Keys) -> Part:
    return mamba2(keys, keys.size("mamba_expand") * keys.hidden, "mamba_proj_bias", "mamba_proj_bias")


def granite_ffn(keys: Keys) -> Part:
    if keys.size("num_experts", low=0):
        return experts(keys, width="intermediate_size", shared_width="shared_expert_intermediate_size")
    return dense(keys, "shared_expert_intermediate_size")


def falcon_mamba(keys: Keys) -> Part:
    width = keys.optional("mamba_d_ssm") or keys.size("mamba_expand") * keys.hidden
    return mamba2(keys, width, "mamba_proj_bias", "projectors_bias", "mamba_rms_norm")


def falcon_attention(keys: Keys) -> Part:
    new = keys.flag("new_decoder_architecture")
    kv_heads = (keys.optional("num_kv_heads") or keys.heads) if new else 1 if keys.flag("multi_query") else keys.heads
    part = grouped(keys, heads=Heads(keys.heads, kv_heads, even_split(keys)), bias="bias")
    two_norms = not keys.flag("parallel_attn") or (keys.optional("num_ln_in_parallel_attn") or 1 + new) == 2
    return part.extended(norm("ln_mlp", keys.hidden, bias=True)) if two_norms else part


def evenly_split_attention(keys: Keys, bias: bool | str) -> Part:
    """The oldest kind: every head has its own keys, and the heads share out the hidden size."""
    return grouped(keys, heads=Heads(keys.heads, keys.heads, even_split(keys)), bias=bias)


def chatglm_attention(keys: Keys) -> Part:
    heads = stated_heads(keys)
    if keys.flag("multi_query_attention"):
        heads = heads._replace(kv_heads=keys.size("multi_query_group_num"))
    return grouped(keys, heads=heads, bias="add_bias_linear", qkv_bias="add_qkv_bias")


def lfm2_ffn(keys: Keys) -> Part:
    width = keys.optional("block_ff_dim") or keys.size("intermediate_size")
    if keys.flag("block_auto_adjust_ff_dim"):
        width = 2 * width // 3
        if factor := keys.factor("block_ffn_dim_multiplier"):
            multiple = keys.size("block_multiple_of")
            width = multiple * math.ceil(int(factor * width) / multiple)
    return dense(keys, width)


def kimi_delta(keys: Keys) -> Part:
    section = keys.section("linear_attn_config")
    heads = section.optional("num_heads") or keys.size("linear_num_heads")
    head_dim = section.optional("head_dim") or keys.size("linear_head_dim")
    kernel = section.optional("short_conv_kernel_size") or keys.size("linear_conv_kernel_dim")
    return delta_attention(keys, heads, head_dim, kernel, "f" if section.flag("use_full_rank_gate") else "fg")


def kimi_latent(keys: Keys) -> Part:
    return latent(keys, "per_channel" if keys.flag("mla_use_output_gate") else "")


def ling_delta(keys: Keys) -> Part:
    # transformers overwrites head_dim when it writes a config out, and saves the first value as linear_head_dim.
    head_dim = keys.optional("linear_head_dim") or keys.size("head_dim")
    return delta_attention(keys, keys.heads, head_dim, keys.size("short_conv_kernel_size"), "")


def mimo_attention(keys: Keys) -> list[Stack]:
    """Sliding layers have sinks, and more KV heads."""
    heads, value_dim = stated_heads(keys), keys.size("v_head_dim")
    sliding_heads = heads._replace(kv_heads=keys.optional("swa_num_key_value_heads") or 2 * heads.kv_heads)
    if sliding_heads.kv_heads != 2 * heads.kv_heads:
        keys.doubt("Sliding layers follow swa_num_key_value_heads, where transformers doubles num_key_value_heads.")
    layer = partial(grouped, value_dim=value_dim, qkv_bias="attention_bias")
    pattern = listed("layer_types", marked("hybrid_layer_pattern", SLIDING, FULL, patterns.mimo_windows))
    return by_kind(pattern, {FULL: layer, SLIDING: partial(layer, sliding=True, heads=sliding_heads, sinks=True)})(keys)


def laguna_attention(keys: Keys) -> list[Stack]:
    """Each layer has its own count of heads."""
    stated = stated_heads(keys)
    name = "num_attention_heads_per_layer"
    counts = per_layer(keys, name, keys.wholes(name) or [stated.heads])
    if 0 in counts:
        raise refusal(name, 0, "a layer needs at least one head")
    gating = keys.word("gating") if isinstance(keys.config.get("gating"), str) else keys.flag("gating")
    gate: Gate = "per_head" if gating in (True, "per-head") else "per_channel"

    def build(layer: tuple[str, int]) -> Part:
        heads = stated._replace(heads=layer[1])
        return grouped(keys, layer[0] == SLIDING, heads, bias="attention_bias", qk_norm=True, gate=gate)

    return stacks(list(zip(listed("layer_types", always(FULL))(keys), counts, strict=False)), build)


def minimax_indexed(keys: Keys) -> list[Stack]:
    section = keys.section("sparse_attention_config")
    marks = per_layer(keys, "sparse_attention_freq", section.wholes("sparse_attention_freq") or [0])
    heads = section.optional("sparse_num_index_heads") or keys.size("index_n_heads")
    head_dim = section.optional("sparse_index_dim") or keys.size("index_head_dim")
    indexer = [
        *linear("self_attn.indexer.q_proj", heads * head_dim, keys.hidden, Role.ATTENTION),
        *linear("self_attn.indexer.k_proj", head_dim, keys.hidden, Role.ATTENTION),
        *norm("self_attn.indexer.q_norm", head_dim),
        *norm("self_attn.indexer.k_norm", head_dim),
    ]
    plain = grouped(keys, qk_norm=True)
    sparse = plain.sparse(section.optional("sparse_topk_blocks") * section.optional("sparse_block_size"))
    parts = {FULL: lambda _: plain, "indexed_attention": lambda _: sparse.extended(indexer, Cache(head_dim))}
    pattern = listed("layer_types", lambda _: ["indexed_attention" if mark else FULL for mark in marks])
    return by_kind(pattern, parts)(keys)


def within_budget(mixers: Layout) -> Layout:
    """Qwen's sparse attention reads the tokens that fit its indexer's budget."""
    return lambda keys: [Stack(part.sparse(keys.optional("indexer_budget")), layers) for part, layers in mixers(keys)]


def searched_blocks(keys: Keys) -> list[Stack]:
    """Nemotron-NAS: a search chose each layer's KV heads and FFN width, and dropped some of each."""
    blocks = keys.sections("block_configs")
    if not blocks:
        keys.missing.append("block_configs")
        return []
    groups = [_kept_size(block.section("attention"), "n_heads_in_group") for block in blocks]
    factors = [_kept_size(block.section("ffn"), "ffn_mult") for block in blocks]

    def mixer(group: float) -> Part:
        heads = Heads(keys.heads, math.ceil(keys.heads / max(group, 1)), even_split(keys))
        return grouped(keys, heads=heads).extended(norm("input_layernorm", keys.hidden)) if group else Part()

    def ffn(factor: float) -> Part:
        width = 256 * math.ceil(int(2 * factor * keys.hidden / 3) / 256)
        return dense(keys, width).extended(norm("post_attention_layernorm", keys.hidden)) if width else Part()

    return stacks(per_layer(keys, "block_configs", groups), mixer) + stacks(
        per_layer(keys, "block_configs", factors), ffn
    )


def _kept_size(block: Keys, name: str) -> float:
    return 0 if block.flag("no_op") else block.factor(name)


def low_rank_connections(keys: Keys) -> Part:
    """Qwen3.8-Flash-Next has these in place of its two layer norms."""
    width, rank = keys.size("hc_count") * keys.hidden, keys.size("hc_lowrank")
    shapes = {"down": (rank, width), "up": (width, rank), "inject": (keys.size("hc_count"), width)}
    return Part([Tensor(f"hyper_connection.{name}.weight", shape, Role.OTHER, 2) for name, shape in shapes.items()])


def ngram_tables(keys: Keys) -> list[Tensor]:
    count = len(set(keys.wholes("ple_layer_ids") or ()))
    shape = (keys.size("ngram_vocab_size_base"), keys.optional("ple_embed_dim") or keys.hidden)
    return [Tensor("layers.N.ple.ngram_embedding.weight", shape, Role.LOOKUP, count)] if count else []


def learned_positions(keys: Keys) -> list[Tensor]:
    return linear("embed_positions", keys.size("n_positions"), keys.hidden, Role.LOOKUP)


def head_bias(keys: Keys, key: str) -> list[Tensor]:
    return [Tensor("lm_head.bias", (keys.size("vocab_size"),), Role.OUTPUT_HEAD)] if keys.flag(key) else []
