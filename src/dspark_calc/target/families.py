"""Every family that is known, by model_type. Defaults and layouts are those of transformers 5.27.1."""

from functools import partial

from dspark_calc.target import deepseek_v4, gemma4, patterns, quirks, unknown
from dspark_calc.target.attention import attention, grouped, indexed_latent, latent, sparse_latent
from dspark_calc.target.family import Family
from dspark_calc.target.ffn import dense, experts, four_wide, mixture
from dspark_calc.target.parts import by_kind, every
from dspark_calc.target.patterns import (
    DENSE,
    FULL,
    RECURRENT,
    SLIDING,
    SPARSE,
    always,
    dense_first,
    full_every,
    listed,
    marked,
    one_dense,
    qwen_experts,
    qwen_windows,
)
from dspark_calc.target.recurrent import gated_deltanet, short_convolution

_BIAS = "attention_bias"
_NEVER_TIED = ["tie_word_embeddings"]
_WIDE = "intermediate_size"
_SHARED_COUNT, _SHARED_WIDTH = "n_shared_experts", "shared_expert_intermediate_size"
_MAMBA = {
    "mamba_n_heads": 128,
    "mamba_n_groups": 1,
    "mamba_d_state": 256,
    "mamba_d_conv": 4,
    "mamba_expand": 2,
    "mamba_conv_bias": True,
}

_LLAMA_FFN = partial(dense, bias="mlp_bias")
_LLAMA = Family(attention(bias=_BIAS), every(_LLAMA_FFN))
_MISTRAL = Family(attention(always(SLIDING))).given(num_key_value_heads=8)
_MIXTRAL = _MISTRAL._replace(ffns=every(partial(experts, width=_WIDE)))

_QWEN_WINDOWS = {"num_key_value_heads": 32, "sliding_window": 4096, "max_window_layers": 28}
_QWEN2 = Family(attention(qwen_windows, qkv_bias=True)).given(**_QWEN_WINDOWS)
_QWEN2_VL = _QWEN2._replace(ignores=["head_dim"]).given(num_key_value_heads=8, max_window_layers=80)
_QWEN3 = Family(attention(qwen_windows, bias=_BIAS, qk_norm=True)).given(**_QWEN_WINDOWS, head_dim=128)
_QWEN3_MOE = Family(_QWEN3.mixers, mixture(qwen_experts)).given(num_key_value_heads=4, sliding_window=4096)
_QWEN_SHARED = partial(experts, shared_width=_SHARED_WIDTH, shared_gate=True)
_QWEN_MIXTURE = by_kind(qwen_experts, {SPARSE: _QWEN_SHARED, DENSE: dense})
_QWEN_HYBRID = full_every(4, RECURRENT, "full_attention_interval")
_QWEN3_5 = Family(attention(_QWEN_HYBRID, gated_deltanet, bias=_BIAS, qk_norm=True, gate="in_query")).given(
    num_key_value_heads=4,
    head_dim=256,
    linear_conv_kernel_dim=4,
    linear_key_head_dim=128,
    linear_value_head_dim=128,
    linear_num_key_heads=16,
    linear_num_value_heads=32,
)
_QWEN3_5_MOE = _QWEN3_5._replace(ffns=every(_QWEN_SHARED)).given(
    num_key_value_heads=2, shared_expert_intermediate_size=512
)

_GEMMA = Family(attention(bias=_BIAS)).given(tie_word_embeddings=True, num_key_value_heads=16, head_dim=256)
_GEMMA2 = _GEMMA._replace(mixers=attention(full_every(2), bias=_BIAS), norms=4).given(
    num_key_value_heads=4, sliding_window=4096
)
_GEMMA4 = _GEMMA2._replace(mixers=gemma4.mixers, ffns=gemma4.ffns, extras=[gemma4.per_layer_inputs]).given(
    global_head_dim=512, vocab_size_per_layer_input=262_144, sliding_window=1024
)

_MLA = {"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128, _SHARED_COUNT: 1}
_INDEXER = {"index_head_dim": 128, "index_n_heads": 64, "index_topk": 2048}
_GLM_MLA = {"qk_nope_head_dim": 192, "v_head_dim": 256}
_DEEPSEEK_FFN = mixture(dense_first, shared=_SHARED_COUNT)
_LISTED_FFN = mixture(listed("mlp_layer_types", dense_first), shared=_SHARED_COUNT)
_DEEPSEEK_V3 = Family(every(latent), _DEEPSEEK_FFN).given(**_MLA, q_lora_rank=1536, first_k_dense_replace=3)
_DEEPSEEK_V32 = _DEEPSEEK_V3._replace(mixers=every(indexed_latent), ffns=_LISTED_FFN).given(**_INDEXER)
_DEEPSEEK_V4 = Family(
    deepseek_v4.mixers, every(partial(experts, shared=1, shared_bias="mlp_bias")), extras=[deepseek_v4.hyper_head]
).given(
    **_INDEXER | {"index_topk": 512},
    head_dim=512,
    q_lora_rank=1024,
    o_groups=8,
    o_lora_rank=1024,
    hc_mult=4,
    sliding_window=128,
    n_shared_experts=1,
)

_GLM = Family(attention(qkv_bias=_BIAS)).given(num_key_value_heads=2, head_dim=128, attention_bias=True)
_GLM4_MOE = Family(attention(qkv_bias=_BIAS, qk_norm="use_qk_norm"), _DEEPSEEK_FFN).given(
    num_key_value_heads=8, first_k_dense_replace=1, n_shared_experts=1
)
_LFM2 = Family(attention(patterns.lfm2_mixers, short_convolution, qk_norm=True), every(quirks.lfm2_ffn)).given(
    tie_word_embeddings=True, num_key_value_heads=8, conv_L_cache=3
)
_OLMO2 = Family(attention(bias=_BIAS, wide_qk_norm=True))

FAMILIES: dict[str, Family] = {
    "llama": _LLAMA,
    "llama4": Family(
        attention(
            marked("no_rope_layers", SLIDING, FULL, full_every(4, key="no_rope_layer_interval")),
            bias=_BIAS,
            window="attention_chunk_size",
        ),
        mixture(patterns.llama4_experts, partial(dense, width="intermediate_size_mlp"), width=_WIDE, shared=1),
    ).given(num_key_value_heads=8, head_dim=128, intermediate_size_mlp=16_384, attention_chunk_size=8192),
    "mistral": _MISTRAL.given(sliding_window=4096),
    "ministral": _MISTRAL.given(sliding_window=4096),
    "ministral3": _MISTRAL.given(head_dim=128),
    "mixtral": _MIXTRAL,
    "mistral4": _DEEPSEEK_V3.given(kv_lora_rank=256, q_lora_rank=1024, qk_nope_head_dim=64, first_k_dense_replace=0),
    "phi3": Family(_MISTRAL.mixers),
    "phimoe": _MIXTRAL._replace(
        mixers=attention(always(SLIDING), bias=_BIAS),
        norm_bias=True,
        extras=[partial(quirks.head_bias, key="lm_head_bias")],
    ),
    "qwen2": _QWEN2,
    "qwen2_vl": _QWEN2_VL,
    "qwen2_5_vl": _QWEN2_VL,
    "qwen2_moe": Family(attention(qkv_bias="qkv_bias"), _QWEN_MIXTURE).given(
        num_key_value_heads=16, qkv_bias=True, shared_expert_intermediate_size=5632
    ),
    "qwen3": _QWEN3,
    "qwen3_vl": _QWEN3,
    "qwen3_moe": _QWEN3_MOE,
    "qwen3_vl_moe": _QWEN3_MOE.given(num_key_value_heads=16),
    "qwen3_next": _QWEN3_5_MOE._replace(ffns=_QWEN_MIXTURE),
    "qwen3_5": _QWEN3_5,
    "qwen3_5_moe": _QWEN3_5_MOE,
    "qwen4_exp": _QWEN3_5_MOE._replace(
        mixers=quirks.within_budget(_QWEN3_5_MOE.mixers),
        ffns=every(_QWEN_SHARED, quirks.low_rank_connections),
        norms=0,
        extras=[quirks.ngram_tables],
        caveat="Its indexers, and the projections around its n-gram table, are left out.",
    ).given(hc_count=4, hc_lowrank=320, ngram_vocab_size_base=20_000_000),
    "gemma": _GEMMA,
    "gemma2": _GEMMA2,
    "gemma3": _GEMMA2._replace(
        mixers=attention(full_every(6, key="sliding_window_pattern"), bias=_BIAS, qk_norm=True)
    ).given(vocab_size=262_208, num_attention_heads=8),
    "gemma4": _GEMMA4.given(hidden_size_per_layer_input=256, sliding_window=512),
    "gemma4_unified": _GEMMA4._replace(ffns=gemma4.dense_ffns, extras=()),
    "gpt_oss": Family(
        attention(full_every(2), bias=_BIAS, sinks=True),
        every(partial(experts, width=_WIDE, expert_bias=True, router_bias=True)),
    ).given(num_key_value_heads=8, head_dim=64, attention_bias=True, sliding_window=128),
    "deepseek_v2": _DEEPSEEK_V3._replace(
        ffns=mixture(dense_first, _LLAMA_FFN, shared=_SHARED_COUNT, shared_bias="mlp_bias")
    ).given(first_k_dense_replace=0, n_shared_experts=2),
    "deepseek_v3": _DEEPSEEK_V3,
    "deepseek_v32": _DEEPSEEK_V32,
    "deepseek_v4": _DEEPSEEK_V4,
    "deepseek_v41": _DEEPSEEK_V4._replace(
        mixers=deepseek_v4.v41_mixers,
        extras=[deepseek_v4.engram_tables],
        caveat="It is counted as V4 with Engram tables. Its compressors, indexers and Engram projections are left out.",
    ),
    "kimi_k2": _DEEPSEEK_V3,
    "kimi_linear": Family(
        by_kind(listed("layer_types", patterns.kimi_mixers), {FULL: quirks.kimi_latent, RECURRENT: quirks.kimi_delta}),
        mixture(listed("mlp_layer_types", dense_first), shared=_SHARED_COUNT, latent=True),
        ignores=_NEVER_TIED,
    ).given(**_MLA, first_k_dense_replace=1, linear_num_heads=32, linear_head_dim=128, linear_conv_kernel_dim=4),
    "chatglm": Family(
        every(quirks.chatglm_attention),
        every(partial(dense, bias="add_bias_linear")),
        caveat="It has no class in transformers, and is counted like GLM-4.",
    ),
    "glm": _GLM,
    "glm4": _GLM._replace(norms=4),
    "glm4v": Family(attention(qkv_bias=True), norms=4, ignores=["head_dim"]).given(num_key_value_heads=2),
    "glm4_moe": _GLM4_MOE,
    "glm4v_moe": _GLM4_MOE._replace(mixers=_GLM.mixers).given(attention_bias=True),
    "glm4_moe_lite": Family(every(latent), mixture(listed("mlp_layer_types", one_dense), shared=_SHARED_COUNT)).given(
        **_MLA | _GLM_MLA, q_lora_rank=768
    ),
    "glm_moe_dsa": _DEEPSEEK_V32._replace(
        mixers=by_kind(
            listed("indexer_types", patterns.glm_indexers), {"full": indexed_latent, "shared": sparse_latent}
        )
    ).given(**_GLM_MLA, q_lora_rank=2048, index_n_heads=32, index_skip_topk_offset=2),
    "nemotron_h": Family(quirks.nemotron_blocks, every(), norms=1, ignores=_NEVER_TIED).given(
        **_MAMBA | {"mamba_n_groups": 8, "mamba_d_state": 128, "mamba_d_head": 64},
        num_key_value_heads=8,
        head_dim=128,
        shared_expert_intermediate_size=7688,
    ),
    "nemotron-nas": Family(
        quirks.searched_blocks, every(), norms=0, caveat="It has no class in transformers, and is counted by block."
    ),
    "lfm2": _LFM2.given(block_auto_adjust_ff_dim=True, block_ffn_dim_multiplier=1.0, block_multiple_of=256),
    "lfm2_moe": _LFM2._replace(ffns=mixture(dense_first)).given(first_k_dense_replace=2),
    "bailing_hybrid": Family(
        by_kind(
            listed("layer_types", full_every(6, RECURRENT, "layer_group_size")),
            {FULL: partial(latent, gate="per_head"), RECURRENT: quirks.ling_delta},
        ),
        _LISTED_FFN,
        ignores=_NEVER_TIED,
    ).given(**_MLA, head_dim=128, short_conv_kernel_size=4, first_k_dense_replace=2),
    "cohere2": Family(attention(full_every(4, key="sliding_window_pattern"), bias=_BIAS), norms=1).given(
        tie_word_embeddings=True, sliding_window=4096
    ),
    "ernie4_5_moe": Family(
        attention(bias="use_bias"),
        mixture(
            patterns.ernie_experts,
            partial(dense, bias="use_bias"),
            shared=_SHARED_COUNT,
            shared_bias="use_bias",
            router_bias=True,
        ),
        extras=[partial(quirks.head_bias, key="use_bias")],
    ).given(tie_word_embeddings=True, num_key_value_heads=4, n_shared_experts=2, moe_layer_start_index=1),
    "falcon": Family(
        every(quirks.falcon_attention), every(partial(four_wide, bias="bias")), norms=1, norm_bias=True
    ).given(tie_word_embeddings=True, multi_query=True, parallel_attn=True),
    "falcon_h1": Family(every(partial(grouped, bias=_BIAS), quirks.falcon_mamba), _LLAMA.ffns).given(
        **_MAMBA, mamba_d_ssm=1024, num_key_value_heads=8
    ),
    "gpt2": Family(
        every(partial(quirks.evenly_split_attention, bias=True)),
        every(partial(four_wide, bias=True)),
        norm_bias=True,
        extras=[quirks.learned_positions],
    ).given(tie_word_embeddings=True, n_positions=1024, vocab_size=50_257),
    "gpt_neox": Family(
        every(partial(quirks.evenly_split_attention, bias=_BIAS)),
        every(partial(dense, plain=True, bias=True)),
        norm_bias=True,
    ).given(attention_bias=True),
    "granite": _LLAMA,
    "granitemoehybrid": Family(
        attention(always(RECURRENT), quirks.granite_mamba, bias=_BIAS), every(quirks.granite_ffn)
    ).given(**_MAMBA, shared_expert_intermediate_size=1024),
    "hunyuan_v1_moe": Family(attention(bias=_BIAS, qk_norm=True), every(partial(experts, width=_WIDE, shared=1))),
    "laguna": Family(
        quirks.laguna_attention,
        mixture(listed("mlp_layer_types", one_dense), shared_width=_SHARED_WIDTH, router_bias=True),
    ).given(num_key_value_heads=8, head_dim=128, sliding_window=512, gating=True, shared_expert_intermediate_size=512),
    "mimo_v2_flash": Family(
        quirks.mimo_attention, mixture(listed("mlp_layer_types", marked("moe_layer_freq", SPARSE, DENSE, one_dense)))
    ).given(num_key_value_heads=4, head_dim=192, v_head_dim=128, sliding_window=128),
    "minicpm3": Family(every(latent), _LLAMA.ffns).given(
        tie_word_embeddings=True, kv_lora_rank=256, q_lora_rank=768, qk_nope_head_dim=64, qk_rope_head_dim=32
    ),
    "minimax_m2": Family(attention(wide_qk_norm=True), _MIXTRAL.ffns).given(num_key_value_heads=8, head_dim=128),
    "minimax_m3_vl": Family(
        quirks.minimax_indexed,
        mixture(
            listed("mlp_layer_types", marked("moe_layer_freq", SPARSE, DENSE, always(SPARSE))),
            partial(dense, width="dense_intermediate_size"),
            width=_WIDE,
            shared_width=_SHARED_WIDTH,
        ),
    ).given(
        num_key_value_heads=4, head_dim=128, index_n_heads=4, index_head_dim=128, shared_expert_intermediate_size=3072
    ),
    "muse_glimmer": Family(attention(full_every(4), bias=_BIAS, gate="per_channel"), norms=4).given(
        num_key_value_heads=2, head_dim=128, sliding_window=2048
    ),
    "olmo2": _OLMO2,
    "olmo3": Family(attention(full_every(4), bias=_BIAS, wide_qk_norm=True)).given(sliding_window=4096),
    "olmoe": _OLMO2._replace(ffns=_MIXTRAL.ffns),
    "smollm3": _LLAMA.given(tie_word_embeddings=True, num_key_value_heads=4),
}

UNKNOWN = Family(unknown.mixers, unknown.ffns)


def family_of(model_type: str) -> Family:
    """A multimodal model's text part has its family's name with _text after it."""
    return FAMILIES.get(model_type.lower().removesuffix("_text"), UNKNOWN)
