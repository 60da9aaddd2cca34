"""A GGUF gives the target that its model's config gives, by a path that shares none of the family's layout."""

import json

import pytest
from fake_gguf import (
    QWEN3_4B,
    VOCAB,
    attention,
    ffn,
    in_blocks,
    qwen3_4b,
    qwen3_4b_drafter,
    qwen3_4b_tensors,
    size_bytes,
    typed,
    write_gguf,
)

import dspark_calc
from dspark_calc import InputError, Scenario, config_file_changes, plan_drafter, preset_changes, target_of
from dspark_calc.core.tensors import params_by

SHAPE = "params active_params matmul_params routed_expert_params hidden_size layers vocab_size tied last_attention"
SHAPE += " ffn_width experts top_k expert_width caches state_bytes family exact"
SMALL = {"hidden_size": 256, "num_hidden_layers": 4, "num_attention_heads": 4, "vocab_size": 1000}
SMALL |= {"num_key_value_heads": 2, "head_dim": 64, "intermediate_size": 512, "tie_word_embeddings": False}
SETTINGS = {"embedding_length": 256, "block_count": 4, "attention.head_count": 4, "attention.head_count_kv": 2}
SETTINGS |= {"attention.key_length": 64}
TABLES = {"token_embd": [1000, 256], "output": [1000, 256], "output_norm": [256], "rope_freqs": [32]}
ATTENTION, DENSE = attention(256, 4, 2, 64), ffn(256, 512)
EXPERTS = ffn(256, 128, "_exps", 8) | {"ffn_gate_inp": [8, 256]}
ROUTING = {"expert_count": 8, "expert_used_count": 2}
MIXTURE = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
NORMS = {"attn_norm": [256], "ffn_norm": [256]}
DELTA = {"attn_qkv": [256, 256], "attn_gate": [128, 256], "ssm_conv1d": [256, 4], "ssm_a": [4], "ssm_dt.bias": [4]}
DELTA |= {"ssm_alpha": [4, 256], "ssm_beta": [4, 256], "ssm_norm": [32], "ssm_out": [256, 128]}
LATENT = {"attn_q_a": [96, 256], "attn_q_a_norm": [96], "attn_q_b": [4 * 48, 96], "attn_kv_a_mqa": [80, 256]}
LATENT |= {"attn_kv_a_norm": [64], "attn_k_b": [4, 64, 32], "attn_v_b": [4, 32, 64], "attn_output": [256, 128]}
FAMILIES = {
    "qwen3moe": ({"model_type": "qwen3_moe"} | MIXTURE, ROUTING, in_blocks(range(4), ATTENTION | EXPERTS)),
    "gemma3": (
        {"model_type": "gemma3_text", "sliding_window": 512, "num_hidden_layers": 12},
        {"attention.sliding_window": 512, "block_count": 12},
        in_blocks(range(12), ATTENTION | DENSE | {"post_attention_norm": [256], "post_ffw_norm": [256]}),
    ),
    "qwen35": (
        {"model_type": "qwen3_5", "linear_key_head_dim": 32, "linear_value_head_dim": 32}
        | {"linear_num_key_heads": 2, "linear_num_value_heads": 4, "mtp_num_hidden_layers": 1},
        {"ssm.inner_size": 128, "ssm.state_size": 32, "block_count": 5, "nextn_predict_layers": 1},
        in_blocks(range(3), NORMS | DELTA | DENSE)
        | in_blocks([3, 4], ATTENTION | DENSE | {"attn_q": [512, 256]})
        | {"blk.4.nextn.eh_proj": [256, 512]},
    ),
    "deepseek2": (
        {"model_type": "deepseek_v3", "q_lora_rank": 96, "kv_lora_rank": 64, "qk_nope_head_dim": 32}
        | {"qk_rope_head_dim": 16, "v_head_dim": 32, "first_k_dense_replace": 1}
        | MIXTURE,
        ROUTING | {"attention.key_length_mla": 48, "attention.kv_lora_rank": 64, "attention.head_count_kv": 1},
        in_blocks([0], NORMS | LATENT | DENSE)
        | in_blocks([1, 2, 3], NORMS | LATENT | EXPERTS | ffn(256, 128, "_shexp") | {"exp_probs_b.bias": [8]}),
    ),
}


def scenario_of(path):
    return Scenario().changed(config_file_changes(path))


def shape(target):
    by_role = params_by(target.tensors, lambda tensor: tensor.role)
    return {name: getattr(target, name) for name in (*SHAPE.split(), "mtp_layers")} | by_role


@pytest.mark.parametrize("architecture", FAMILIES)
def test_each_kind_of_layer_agrees_with_its_config(tmp_path, architecture):
    config, settings, blocks = FAMILIES[architecture]
    path = write_gguf(tmp_path / "a.gguf", architecture, SETTINGS | settings, typed(TABLES | blocks))
    expected = target_of(Scenario().changed({"target.config": SMALL | config}).target)
    assert shape(target_of(scenario_of(path).target)) == shape(expected)


def test_bytes_format_and_drafter_follow_the_file_and_survive_a_link(tmp_path):
    scenario = scenario_of(qwen3_4b(tmp_path / "Qwen3-4B-Q4_K_M.gguf"))
    link = dspark_calc.write_permalink(scenario)
    assert dspark_calc.read_permalink(link) == scenario
    assert len(link) < len(dspark_calc.write_permalink(Scenario())) + 800
    target, original = target_of(scenario.target), target_of(Scenario().target)
    assert shape(target) == shape(original)
    assert target.weight_bytes == sum(size_bytes(*tensor) for tensor in qwen3_4b_tensors().values())
    assert (target.weight_format, scenario.serving.weight_format) == ("GGUF Q4_K_M", "gguf")
    assert list(dspark_calc.summarize_target(scenario).weight_bytes_by_format.terms) == ["F32", "Q4_K", "Q6_K"]
    assert plan_drafter(target, scenario.drafter) == plan_drafter(original, scenario.drafter)
    after = scenario.changed(preset_changes("Qwen/Qwen3-8B"))
    assert (after.serving.weight_format, after.target.relation, after.target.base) == (None, "same", "")


HUB = "https://huggingface.co/"


@pytest.mark.parametrize(
    ("file", "name", "card_base", "relation", "base"),
    [
        ("x.gguf", "Tiny 4B", f"{HUB}acme/Tiny-4B", "quantized", "acme/Tiny-4B"),
        ("Tiny-4B.i1-Q4_K_M.gguf", "Hf", f"{HUB}acme/Tiny-4B", "quantized", "acme/Tiny-4B"),
        ("x.gguf", "", f"{HUB}acme/Tiny-4B", "quantized", "acme/Tiny-4B"),
        ("x.gguf", "Qwen3 4B", f"{HUB}Qwen/Qwen3-4B-Base", "quantized", "Qwen/Qwen3-4B"),
        ("x.gguf", "Tiny 4B Instruct", f"{HUB}acme/Tiny-4B", "quantized", "acme/Tiny-4B-Instruct"),
        ("Qwen_Qwen3-4B-UD-Q4_K_XL.gguf", "", "", "quantized", "Qwen/Qwen3-4B"),
        ("x.gguf", "Pirate 4B", f"{HUB}Qwen/Qwen3-4B", "fine_tune", "Qwen/Qwen3-4B"),
        ("x.gguf", "Pirate 4B", "javascript:alert(1)", "quantized", ""),
    ],
)
def test_the_base_is_the_source_only_where_the_names_agree(tmp_path, file, name, card_base, relation, base):
    inputs = scenario_of(qwen3_4b(tmp_path / file, {"general.name": name, "general.base_model.0.repo_url": card_base}))
    assert (inputs.target.relation, inputs.target.base) == (relation, base)


@pytest.mark.parametrize(
    ("finetune", "relation"), [("support-bot", "fine_tune"), ("Instruct", "quantized"), ("BF16-GGUF", "quantized")]
)
def test_a_fine_tune_that_keeps_its_bases_name_is_one(tmp_path, finetune, relation):
    target = scenario_of(
        qwen3_4b(tmp_path / "x.gguf", {"general.name": "Qwen3 4B", "general.finetune": finetune})
    ).target
    assert (target.relation, target.base) == (relation, "Qwen/Qwen3-4B")


def test_a_target_is_served_from_where_its_weights_are(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = qwen3_4b(tmp_path / "x.gguf")
    assert scenario_of("x.gguf").target.path == scenario_of(".").target.path == str(path)
    (tmp_path / "config.json").write_text(json.dumps(Scenario().target.config))
    assert scenario_of("config.json").target.path == ""
    (tmp_path / "model.safetensors").touch()
    assert scenario_of("config.json").target.path == scenario_of(".").target.path == str(tmp_path)


@pytest.mark.parametrize(("algorithm", "format"), [("NVFP4", "nvfp4"), ("FP8", "fp8"), (None, "bf16")])
def test_a_format_beside_the_config_is_read(tmp_path, algorithm, format):
    quantization = {"quant_algo": algorithm, "kv_cache_quant_algo": "FP8", "exclude_modules": ["lm_head"]}
    (tmp_path / "hf_quant_config.json").write_text(json.dumps({"producer": {}, "quantization": quantization}))
    (tmp_path / "config.json").write_text(json.dumps(Scenario().target.config))
    for given in tmp_path, tmp_path / "config.json":
        assert target_of(scenario_of(given).target).weight_format == format


def test_a_drafters_gguf_gives_its_recipe(tmp_path):
    changes = config_file_changes(qwen3_4b_drafter(tmp_path / "a.gguf"))
    scenario, target = Scenario().changed(changes), target_of(Scenario().target)
    assert "target.config" not in changes
    assert plan_drafter(target, scenario.drafter) == plan_drafter(target, Scenario().drafter)


@pytest.mark.parametrize(
    ("architecture", "settings", "metadata", "cause"),
    [
        ("clip", {}, {}, "projector"),
        ("qwen3", QWEN3_4B, {"general.type": "adapter"}, "LoRA"),
        ("bert", QWEN3_4B, {}, "encoder"),
        ("qwen3", {}, {}, "does not state qwen3.block_count"),
        ("qwen3", QWEN3_4B | {"block_count": 10**9, "attention.sliding_window": 8}, {}, "limit is 4,096"),
    ],
)
def test_what_is_no_target_is_named(tmp_path, architecture, settings, metadata, cause):
    tensors = typed({"token_embd": [VOCAB, 2560], "blk.0.attn_q": [256, 256]})
    with pytest.raises(InputError, match=cause):
        config_file_changes(write_gguf(tmp_path / "a.gguf", architecture, settings, tensors, metadata))


@pytest.mark.parametrize(
    "change",
    [{"type": "Q9"}, {"role": "x"}, {"layers": [36]}, {"layers": [0, 0]}, {"shape": [10**10] * 2}, {"shape": 1}],
)
def test_a_links_tensor_list_is_not_trusted(tmp_path, change):
    inputs = scenario_of(qwen3_4b(tmp_path / "a.gguf")).target
    inputs.config["gguf"]["tensors"][1].update(change)
    with pytest.raises(InputError, match=r"GGUF|must be a list"):
        target_of(inputs)
