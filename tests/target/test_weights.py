import json

import pytest

from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.errors import InputError
from dspark_calc.core.tensors import Role, count_params
from dspark_calc.scenario.target import TargetInputs
from dspark_calc.target import read_config, target_of

DENSE, MOE = PRESETS["Qwen/Qwen3-8B"], PRESETS["zai-org/GLM-4.7"]
ATTENTION, FFN, TABLE = 36 * 2 * 4096 * (4096 + 1024), 36 * 3 * 4096 * 12288, 151_936 * 4096


def quantized(config, **quantization):
    return target_of(read_config(json.dumps(config | {"quantization_config": quantization})))


def group(**weights):
    return {"group_0": {"targets": ["Linear"], "weights": weights}}


def params_in(target, format):
    return sum(weights.params for weights in target.stored if weights.format.name == format)


@pytest.mark.parametrize(
    ("quantization", "format", "bits"),
    [
        ({"quant_method": "fp8"}, "fp8", 8),
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, "fp8", 8 + 32 / 128**2),
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, "int4", 4 + 20 / 128),
        ({"quant_method": "gptq", "bits": "8", "group_size": -1}, "int8", 8),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, "nvfp4", 4.5),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "bnb4", 4.5),
        ({"quant_method": "compressed-tensors", "config_groups": group(num_bits=4, group_size=32)}, "int4", 4.5),
        ({"config_groups": group(num_bits=4, group_size=32, type="float")}, "mxfp4", 4.25),
    ],
)
def test_a_format_applies_to_the_layers_matrices_alone(quantization, format, bits):
    target = quantized(DENSE, **quantization)
    assert (target.params, target.exact, target.weight_format) == (8_190_735_360, True, format)
    assert target.weight_bytes == (ATTENTION + FFN) * bits / 8 + 2 * (target.params - ATTENTION - FFN)


def test_mlx_quantizes_the_tables_and_takes_overrides():
    settings = {"bits": 4, "group_size": 64, "lm_head": {"bits": 8, "group_size": 64}}
    target = target_of(read_config(json.dumps(DENSE | {"quantization": settings})))
    assert (params_in(target, "int4"), params_in(target, "int8")) == (ATTENTION + FFN + TABLE, TABLE)


def test_only_the_experts_of_gpt_oss_are_packed():
    target = target_of(TargetInputs(config=PRESETS["openai/gpt-oss-20b"]))
    packed = 24 * 32 * 3 * 2880 * 2880
    assert target.weight_bytes == packed * 4.25 / 8 + 2 * (target.params - packed)


def test_deepseek_v4_has_fp4_experts_under_an_fp8_method():
    target = target_of(TargetInputs(config=PRESETS["deepseek-ai/DeepSeek-V4-Flash-DSpark"]))
    assert (target.weight_format, params_in(target, "mxfp4")) == ("mxfp4 + fp8", target.routed_expert_params)


@pytest.mark.parametrize(
    ("exclusion", "left_out"),
    [
        ({"modules_to_not_convert": ["gate", "model.visual.blocks.0.attn", "mtp.layers.0.mlp", "input_layernorm"]}, 0),
        ({"modules_to_not_convert": ["model.layers.*.self_attn"]}, ATTENTION),
        ({"ignored_layers": [f"model.layers.{index}.mlp.down_proj" for index in range(12)]}, FFN // 9),
        ({"ignore": ["model.layers.0*", "model.layers.36*"]}, (ATTENTION + FFN) // 36),
        ({"ignore": [r"re:.*mlp\.(gate|up)_proj.*"]}, FFN * 2 // 3),
        ({"ignore": [r"re:model\.layers\.\d+\.mlp\..*"]}, FFN),
        ({"ignore": [r"re:model\.layers\.[0-8]\.mlp\..*"]}, FFN // 4),
        ({"dynamic": {"-:.*attn.*": {}}}, ATTENTION),
        ({"ignore": ["re:(a+)+$" + "(.*)*" * 50]}, 0),
    ],
)
def test_exclusions_as_names_globs_and_patterns(exclusion, left_out):
    assert params_in(quantized(DENSE, quant_method="fp8", **exclusion), "fp8") == ATTENTION + FFN - left_out


def test_excluding_the_dense_ffn_leaves_the_experts_quantized():
    target = quantized(MOE, quant_method="fp8", ignore=["re:.*self_attn.*", r"re:.*mlp\.(gate|up|down)_proj.*"])
    assert params_in(target, "fp8") == count_params(target.tensors, Role.ROUTED_EXPERTS, Role.SHARED_EXPERTS)


def test_a_list_of_every_expert_boils_down():
    layers = {
        f"model.layers.{layer}.block_sparse_moe.experts.{expert}.w{matrix}": {"quant_algo": "NVFP4", "group_size": 16}
        for layer in range(3, 91)
        for expert in range(160)
        for matrix in (1, 2, 3)
    }
    source = json.dumps(MOE | {"quantization_config": {"quant_method": "modelopt", "quantized_layers": layers}})
    inputs = read_config(source)
    assert len(source) > 3e6
    assert len(json.dumps(inputs.config["quantization_config"])) < 300
    assert params_in(target_of(inputs), "nvfp4") == 88 * 160 * 3 * 5120 * 1536


def test_a_list_beyond_the_limit_is_refused():
    with pytest.raises(InputError, match="limit of 20,000 modules"):
        quantized(DENSE, quant_method="fp8", ignore=["(a|b)" * 40])


def test_bytes_that_may_be_too_many_say_so():
    unknown = quantized(DENSE, quant_method="novel")
    assert (unknown.exact, unknown.weight_bits) == (True, 16)
    assert "“novel”" in unknown.assumptions[0]
    assert "says NVFP4" in target_of(TargetInputs(name="me/Qwen3-8B-NVFP4", config=DENSE)).assumptions[0]


def test_the_override_sets_every_weight():
    target = target_of(TargetInputs(config=PRESETS["openai/gpt-oss-20b"], weight_bits=6.5))
    assert (target.weight_format, target.weight_bytes) == ("6.5-bit", round(20_914_757_184 * 6.5 / 8))
