"""A GGUF's settings under the keys of a config.json, which the rest of the product reads."""

from typing import Any

from dspark_calc.core.places import file_error
from dspark_calc.gguf.model import GgufModel

DRAFTER_ARCHITECTURES = ("dflash", "dspark", "eagle3")
# The others have the same name, but for a dash.
_MODEL_TYPES = {
    "deci": "nemotron-nas",
    "deepseek2": "deepseek_v3",
    "deepseek32": "deepseek_v32",
    "deepseek4": "deepseek_v4",
    "glm-dsa": "glm_moe_dsa",
    "glm4moe": "glm4_moe",
    "gptneox": "gpt_neox",
    "granitehybrid": "granitemoehybrid",
    "hunyuan-moe": "hunyuan_v1_moe",
    "lfm2moe": "lfm2_moe",
    "mimo2": "mimo_v2_flash",
    "mistral3": "ministral3",
    "nemotron_h_moe": "nemotron_h",
    "qwen2moe": "qwen2_moe",
    "qwen2vl": "qwen2_vl",
    "qwen35": "qwen3_5",
    "qwen35moe": "qwen3_5_moe",
    "qwen3moe": "qwen3_moe",
    "qwen3next": "qwen3_next",
    "qwen3vl": "qwen3_vl",
    "qwen3vlmoe": "qwen3_vl_moe",
}
_SIZES = {
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "num_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
    "kv_lora_rank": "attention.kv_lora_rank",
    "num_kv_shared_layers": "attention.shared_kv_layers",
    "index_head_dim": "attention.indexer.key_length",
    "index_topk": "attention.indexer.top_k",
    "max_position_embeddings": "context_length",
    "hidden_size_per_layer_input": "embedding_length_per_layer_input",
    "sliding_window": "attention.sliding_window",
    "block_size": "block_size",
}
# Where a file states no pattern, llama.cpp gives every so-manieth layer of these full attention. Others have it in all.
_FULL_EVERY = {
    "gemma2": 2,
    "gemma3": 6,
    "gemma3n": 5,
    "gpt-oss": 2,
    "cohere2": 4,
    "olmo2": 4,
    "exaone4": 4,
    "llama4": 4,
}
_LLAMA4_CHUNK_TOKENS = 8192
_MOST_LAYERS = 4096
# Worked out from the settings, or kept by transformers as buffers.
_NOT_PARAMETERS = ("rope_freqs", "rope_factors", "exp_probs_b", "layer_output_scale", "ffn_gate_tid2eid")
_NOT_TARGETS = {
    "adapter": "a LoRA adapter",
    "imatrix": "an importance matrix",
    "mmproj": "a vision or audio projector",
    "clip": "a vision or audio projector",
}


def settings_of(model: GgufModel) -> dict[str, Any]:
    """The shape of a target or a drafter. What the file does not state is left out."""
    layers = min(model.size("block_count") - model.size("nextn_predict_layers"), _MOST_LAYERS + 1)
    head_dim = model.size("attention.key_length_mla") or model.size("attention.key_length")
    sliding_head_dim = model.size("attention.key_length_swa")
    vocab = _rows(model, "token_embd.weight") or model.headers[0].array_lengths.get("tokenizer.ggml.tokens")
    settings: dict[str, Any] = {
        "model_type": _MODEL_TYPES.get(model.architecture, model.architecture.replace("-", "_")),
        **{name: model.size(key) for name, key in _SIZES.items()},
        "num_hidden_layers": layers,
        "num_nextn_predict_layers": len(model.mtp_blocks),
        "vocab_size": vocab or model.size("vocab_size") or _rows(model, "markov_w1.weight"),
        "head_dim": sliding_head_dim or head_dim,
        "global_head_dim": sliding_head_dim and head_dim,
        "mamba_d_state": model.size("kda.head_dim") or model.size("ssm.state_size"),
        "mamba_d_ssm": model.size("ssm.inner_size") or model.size("kda.head_dim") * model.size("attention.head_count"),
        "compress_ratios": model.setting("attention.compress_ratios"),
        "final_logit_softcapping": model.setting("final_logit_softcapping"),
        "attention_bias": bool(model.shape_of("attn_output.bias")),
        "attention_k_eq_v": _keys_double_as_values(model),
    }
    if model.architecture == "llama4" and model.setting("attention.sliding_window") is None:
        settings["sliding_window"] = _LLAMA4_CHUNK_TOKENS
    if settings["sliding_window"]:
        settings["layer_types"] = _layer_types(model, layers)
    if model.architecture == "llama" and settings["num_experts"]:
        settings["model_type"] = "mixtral"
    if model.architecture in DRAFTER_ARCHITECTURES:
        settings |= _drafter_settings(model)
    stated = {key: value for key, value in settings.items() if value}
    from_anchor = model.setting("sample_from_anchor")
    return stated | ({"sample_from_anchor": from_anchor} if isinstance(from_anchor, bool) else {})


def target_config(model: GgufModel) -> dict[str, Any]:
    """The settings, and under "gguf" the tensors themselves: a row for each name, shape and type, with its layers."""
    if what := _NOT_TARGETS.get(model.text("general.type")) or _NOT_TARGETS.get(model.architecture):
        raise file_error(model.file_name, f"is {what}. Give the GGUF of the language model itself.")
    settings = settings_of(model)
    needed = {"model_type": "general.architecture", "num_hidden_layers": f"{model.architecture}.block_count"}
    for name, key in (needed | {"hidden_size": f"{model.architecture}.embedding_length"}).items():
        if name not in settings:
            raise file_error(model.file_name, f"does not state {key}, so it is not a language model that can be sized.")
    rows: dict[tuple[object, ...], dict[str, Any]] = {}
    for tensor in model.tensors:
        is_past_the_last = tensor.block is not None and tensor.block >= settings["num_hidden_layers"]
        if is_past_the_last or tensor.scaled or tensor.rest.startswith(_NOT_PARAMETERS):
            continue
        row: dict[str, Any] = {
            "name": tensor.rest,
            "shape": [*tensor.shape],
            "type": tensor.type.name,
            "role": tensor.role.name.lower(),
        }
        row = rows.setdefault((tensor.block is None, tensor.rest, tensor.shape, tensor.type, tensor.role), row)
        if tensor.block is not None:
            row.setdefault("layers", []).append(tensor.block)
    if not any("layers" in row for row in rows.values()):
        what = "only an MTP drafter" if model.mtp_blocks else "no layers"
        raise file_error(model.file_name, f"holds {what}. Give the GGUF of the language model itself.")
    return settings | {"gguf": {"type": model.quantization, "tensors": list(rows.values())}}


def _rows(model: GgufModel, rest: str) -> int:
    return (model.shape_of(rest) or (0,))[0]


def _keys_double_as_values(model: GgufModel) -> bool:
    keys, values = ({one.block for one in model.tensors if one.rest == f"attn_{letter}.weight"} for letter in "kv")
    return bool(keys - values)


def _layer_types(model: GgufModel, layers: int) -> list[str]:
    pattern = model.setting("attention.sliding_window_pattern")
    if not isinstance(pattern, list):
        period = model.size("attention.sliding_window_pattern") or _FULL_EVERY.get(model.architecture, 1)
        pattern = [model.shape_of("attn_kv.weight") or (index + 1) % period for index in range(layers)]
    return ["sliding_attention" if is_sliding else "full_attention" for is_sliding in pattern[:layers]]


def _drafter_settings(model: GgufModel) -> dict[str, Any]:
    """llama.cpp files DSpark under dflash, and tells it by its Markov head."""
    markov = model.shape_of("markov_w1.weight")
    method = "Eagle3" if model.architecture == "eagle3" else "DSpark" if markov else "DFlash"
    layers = model.setting("target_layers")
    return {
        "model_type": "qwen3",
        "architectures": [f"{method}DraftModel"],
        "markov_rank": markov and markov[-1],
        "enable_confidence_head": bool(model.shape_of("conf_proj.weight")),
        "draft_vocab_size": _rows(model, "d2t"),
        # The file names the layer that reads each state, which is one past the layer that made it.
        "target_layer_ids": isinstance(layers, list) and [layer - 1 for layer in layers if type(layer) is int],
    }
