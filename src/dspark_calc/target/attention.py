"""Attention layers: grouped heads, and DeepSeek's latent attention (MLA)."""

from functools import partial
from typing import Literal, TypedDict, Unpack

from dspark_calc.core.tensors import Role, Tensor
from dspark_calc.target.keys import Keys, Switch, refusal
from dspark_calc.target.parts import Builder, Cache, Heads, Layout, Part, Pattern, by_kind, linear, norm
from dspark_calc.target.patterns import FULL, RECURRENT, SLIDING, always, listed

Gate = Literal["", "per_head", "per_channel", "in_query"]
"""An output gate. Qwen makes it with the queries, from a projection of twice the width."""
_ALL_FULL = always(FULL)


class Options(TypedDict, total=False):
    bias: Switch
    """On all four projections."""
    qkv_bias: Switch
    qk_norm: Switch
    """One norm of the head size for queries, and one for keys."""
    wide_qk_norm: bool
    """The same two norms, over all heads at once."""
    gate: Gate
    sinks: bool
    window: str
    """The key that gives a sliding layer's window."""


def stated_heads(keys: Keys) -> Heads:
    heads = keys.heads
    kv_heads = keys.optional("num_key_value_heads") or heads
    if kv_heads > heads and not keys.missing:
        if "num_key_value_heads" not in keys.defaulted:
            raise refusal("num_key_value_heads", kv_heads, f"it cannot be more than its {heads} heads")
        keys.missing.append("num_key_value_heads")
    return Heads(heads, kv_heads, keys.optional("head_dim") or even_split(keys))


def even_split(keys: Keys) -> int:
    if keys.hidden < keys.heads and not keys.missing:
        raise refusal("hidden_size", keys.hidden, f"that is too narrow for its {keys.heads} heads")
    return keys.hidden // keys.heads


def grouped(
    keys: Keys,
    sliding: bool = False,
    heads: Heads | None = None,
    value_dim: int = 0,
    projections: str = "kv",
    **options: Unpack[Options],
) -> Part:
    """`projections` says which of keys and values the layer makes. With neither, it reads another layer's cache."""
    heads = heads or stated_heads(keys)
    hidden, value_dim = keys.hidden, value_dim or heads.head_dim
    widths = {"q": heads.heads * heads.head_dim, "k": heads.kv_heads * heads.head_dim, "v": heads.kv_heads * value_dim}
    bias = keys.flag(options.get("bias", False))
    qkv_bias = bias or keys.flag(options.get("qkv_bias", False))
    tensors: list[Tensor] = []
    for letter in f"q{projections}":
        rows = widths[letter] * (2 if letter == "q" and options.get("gate") == "in_query" else 1)
        tensors += linear(f"self_attn.{letter}_proj", rows, hidden, Role.ATTENTION, qkv_bias)
        if letter != "v" and options.get("wide_qk_norm"):
            tensors += norm(f"self_attn.{letter}_norm", widths[letter])
        elif letter != "v" and keys.flag(options.get("qk_norm", False)):
            tensors += norm(f"self_attn.{letter}_norm", heads.head_dim)
    tensors += linear("self_attn.o_proj", hidden, heads.heads * value_dim, Role.ATTENTION, bias)
    tensors += output_gate(keys, options.get("gate", ""), heads.heads, value_dim)
    if options.get("sinks"):
        tensors.append(Tensor("self_attn.sinks", (heads.heads,), Role.ATTENTION))
    window = keys.optional(options.get("window", "sliding_window")) if sliding else 0
    return Part(tensors, [Cache(widths["k"] + widths["v"], window)] if projections else [], heads=heads)


def attention(pattern: Pattern = _ALL_FULL, recurrent: Builder | None = None, **options: Unpack[Options]) -> Layout:
    """Grouped attention, full or sliding, with recurrent mixers among it in a hybrid."""
    builders: dict[str, Builder] = {
        FULL: partial(grouped, **options),
        SLIDING: partial(grouped, sliding=True, **options),
    }
    return by_kind(listed("layer_types", pattern), builders | ({RECURRENT: recurrent} if recurrent else {}))


def output_gate(keys: Keys, gate: Gate, heads: int, value_dim: int) -> list[Tensor]:
    outputs = {"per_head": heads, "per_channel": heads * value_dim}.get(gate)
    return linear("self_attn.g_proj", outputs, keys.hidden, Role.ATTENTION) if outputs else []


def latent(keys: Keys, gate: Gate = "") -> Part:
    """MLA caches one compressed vector and a position part for each token, whatever num_key_value_heads says."""
    hidden, heads, bias = keys.hidden, keys.heads, keys.flag("attention_bias")
    query_rank, rank = keys.optional("q_lora_rank"), keys.size("kv_lora_rank")
    plain_dim, rotary_dim = keys.size("qk_nope_head_dim"), keys.size("qk_rope_head_dim", low=0)
    head_dim, value_dim = plain_dim + rotary_dim, keys.optional("v_head_dim") or even_split(keys)
    if query_rank:
        queries = [
            *linear("self_attn.q_a_proj", query_rank, hidden, Role.ATTENTION, bias),
            *norm("self_attn.q_a_layernorm", query_rank),
            *linear("self_attn.q_b_proj", heads * head_dim, query_rank, Role.ATTENTION),
        ]
    else:
        queries = linear("self_attn.q_proj", heads * head_dim, hidden, Role.ATTENTION)
    tensors = [
        *queries,
        *linear("self_attn.kv_a_proj_with_mqa", rank + rotary_dim, hidden, Role.ATTENTION, bias),
        *norm("self_attn.kv_a_layernorm", rank),
        *linear("self_attn.kv_b_proj", heads * (plain_dim + value_dim), rank, Role.ATTENTION),
        *linear("self_attn.o_proj", hidden, heads * value_dim, Role.ATTENTION, bias),
        *output_gate(keys, gate, heads, value_dim),
    ]
    return Part(tensors, [Cache(rank + rotary_dim)], heads=Heads(heads, 1, head_dim, latent=True))


def sparse_latent(keys: Keys) -> Part:
    return latent(keys).sparse(keys.optional("index_topk"))


def indexed_latent(keys: Keys) -> Part:
    """MLA with the indexer that picks which past tokens to attend to."""
    heads, head_dim = keys.size("index_n_heads"), keys.size("index_head_dim")
    indexer = [
        *linear("self_attn.indexer.wq_b", heads * head_dim, keys.size("q_lora_rank"), Role.ATTENTION),
        *linear("self_attn.indexer.wk", head_dim, keys.hidden, Role.ATTENTION),
        *norm("self_attn.indexer.k_norm", head_dim, bias=True),
        *linear("self_attn.indexer.weights_proj", heads, keys.hidden, Role.ATTENTION),
    ]
    return sparse_latent(keys).extended(indexer, Cache(head_dim))
