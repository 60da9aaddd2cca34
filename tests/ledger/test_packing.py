"""Each packing as its library writes one matrix of 256 outputs and 1,024 inputs."""

import json

import pytest
from fake_checkpoints import header_file, mxfp4, nvfp4, write_files

from dspark_calc.loading.checkpoints import read_checkpoint

OUT, IN = 256, 1024
MODULE = "model.layers.0.mlp.down_proj"


@pytest.fixture
def ledger_of(tmp_path):
    def read(tensors, config=None):
        files = {"model.safetensors": header_file(tensors), "config.json": json.dumps(config or {}).encode()}
        return read_checkpoint(write_files(tmp_path, files))

    return read


def module(name=MODULE, **parts):
    return {f"{name}.{part}": tensor for part, tensor in parts.items()}


def gptq(bits, group=128, name=MODULE, *, without=()):
    parts = {
        "qweight": ("I32", [IN * bits // 32, OUT]),
        "scales": ("F16", [IN // group, OUT]),
        "qzeros": ("I32", [IN // group, OUT * bits // 32]),
        "g_idx": ("I32", [IN]),
    }
    return module(name, **{part: tensor for part, tensor in parts.items() if part not in without})


def awq(bits):
    zeros = ("I32", [IN // 128, OUT * bits // 32])
    return module(qweight=("I32", [IN, OUT * bits // 32]), scales=("F16", [IN // 128, OUT]), qzeros=zeros)


def compressed(bits, group, name=MODULE):
    packed, scale = ("I32", [OUT, IN * bits // 32]), ("BF16", [OUT, IN // group])
    return module(name, weight_packed=packed, weight_scale=scale, weight_shape=("I64", [2]))


def mlx(bits, group, name=MODULE):
    per_group = ("F16", [OUT, IN // group])
    return module(name, weight=("U32", [OUT, IN * bits // 32]), scales=per_group, biases=per_group)


def groups(bits, group):
    scheme = {"input_activations": {"num_bits": 8}, "weights": {"num_bits": bits, "group_size": group}}
    return {"quantization_config": {"quant_method": "compressed-tensors", "config_groups": {"group_0": scheme}}}


HALF = ("U8", [OUT, IN // 2])
CASES = [
    ("FP8 blocks", module(weight=("F8_E4M3", [OUT, IN]), weight_scale_inv=("F32", [2, 8])), None),
    ("FP8", module(weight=("F8_E4M3", [OUT, IN]), weight_scale=("F32", []), input_scale=("F32", [])), None),
    ("MXFP8", module(weight=("F8_E4M3", [OUT, IN]), weight_scale=("U8", [OUT, IN // 32])), None),
    ("MXFP4", mxfp4(MODULE, OUT, IN), None),
    ("MXFP4", module(weight=("F4", [OUT, IN]), scale=("F8_E8M0", [OUT, IN // 32])), None),
    ("MXFP4", module(weight_packed=HALF, weight_scale=("U8", [OUT, IN // 32])), None),
    ("MXFP4", {"a.experts.w_blocks": ("U8", [2, 128, 32, 16]), "a.experts.w_scales": ("U8", [2, 128, 32])}, None),
    ("MXFP4", {"mtp.0.ffn.experts.0.w1.weight": ("I8", [OUT, IN // 2])}, {"expert_dtype": "fp4"}),
    ("FP4", module("a.experts.0", weight=("I8", [OUT, 512]), scale=("F32", [OUT, 8])), {"expert_dtype": "fp4"}),
    ("NVFP4", nvfp4(MODULE, OUT, IN), None),
    ("NVFP4", module(weight_packed=HALF, weight_scale=("F8_E4M3", [OUT, 64]), weight_global_scale=("F32", [1])), None),
    ("NVFP4", {"a.experts.w": ("U8", [2, 512, 128]), "a.experts.w_weight_scale": ("F8_E4M3", [2, 64, 128])}, None),
    ("INT4", module(weight=("U8", [OUT // 2, IN]), weight_scale=("F32", [OUT, IN // 128])), None),
    ("I8", module(weight=("I8", [OUT, IN])), {"expert_dtype": "fp4"}),
    ("INT8", module(weight=("I8", [OUT, IN]), weight_scale=("F32", [OUT, 1])), None),
    ("INT8", module(weight=("I8", [OUT, IN]), scale=("F16", [OUT, IN // 16])), None),
    ("INT8", module(weight=("I8", [OUT, IN]), scale=("F8_E8M0", [OUT, IN // 32])), None),
    ("INT8", module(weight=("I8", [OUT, IN]), SCB=("F32", [OUT]), weight_format=("U8", [])), None),
    *((f"GPTQ {bits}-bit", gptq(bits), None) for bits in (2, 3, 4, 8)),
    *((f"GPTQ {bits}-bit", gptq(bits, IN, without=["g_idx"]), None) for bits in (2, 3, 4, 8)),
    ("GPTQ 8-bit", gptq(8, without=["g_idx", "qzeros"]), {"quantization_config": {"quant_method": "gptq", "bits": 8}}),
    *((f"AWQ {bits}-bit", awq(bits), None) for bits in (2, 4, 8)),
    ("AWQ 4-bit", module(qweight=("I32", [OUT, IN // 8]), scales=("F16", [OUT, 8]), qzeros=("I32", [OUT, 1])), None),
    *((f"INT{bits}", compressed(bits, group), groups(bits, group)) for bits, group in [(4, 128), (8, 128), (4, 256)]),
    ("INT8", compressed(8, IN), groups(8, None)),
    *((f"MLX {b}-bit", mlx(b, g), {"quantization": {"bits": b, "group_size": g}}) for b in (3, 4, 8) for g in (32, 64)),
    ("MLX 8-bit", mlx(8, 32), {"quantization": {"bits": 4, "group_size": 64, MODULE: {"bits": 8, "group_size": 32}}}),
    ("bitsandbytes 4-bit", module(weight=("U8", [OUT * IN // 2, 1]), **{"weight.absmax": ("F32", [4096])}), None),
]


@pytest.mark.parametrize(("format_name", "tensors", "config"), CASES)
def test_a_packed_matrix_counts_as_its_weights(ledger_of, format_name, tensors, config):
    ledger = ledger_of(tensors, config)
    assert (ledger.params, ledger.weight_tensors, ledger.tensors) == (OUT * IN, 1, len(tensors))
    assert [row.name for row in ledger.by_format] == [format_name]
    assert ledger.exact


def test_all_metadata_counts_as_scale_elements(ledger_of):
    assert ledger_of(gptq(4)).scale_elements == 8 * OUT + 8 * OUT // 8 + IN


@pytest.mark.parametrize("pack", [mlx, compressed])
@pytest.mark.parametrize(("bits", "group"), [(4, 32), (4, 64), (8, 64), (8, 128), (4, 128)])
def test_without_a_config_the_hidden_size_shows_the_bit_width(ledger_of, pack, bits, group):
    norm = {"model.layers.0.input_layernorm.weight": ("BF16", [IN])}
    ledger = ledger_of(norm | pack(bits, group) | pack(bits, group, "model.layers.0.mlp.up_proj"))
    assert (ledger.params, ledger.exact) == (2 * OUT * IN + IN, True)


@pytest.mark.parametrize("tensors", [gptq(4, without=["g_idx", "qzeros"]), mlx(4, 64), compressed(4, 128)])
def test_a_guessed_bit_width_is_never_exact(ledger_of, tensors):
    ledger = ledger_of(tensors)
    assert (ledger.params, ledger.exact) == (OUT * IN, False)
    assert "packing_assumed" in [notice.code for notice in ledger.notices]


def test_experts_of_one_block_may_differ_in_bit_width(ledger_of):
    experts = [gptq(bits, name=f"layers.0.experts.{n}.w1", without=["g_idx"]) for n, bits in enumerate((4, 8, 4))]
    assert ledger_of(experts[0] | experts[1] | experts[2]).params == 3 * OUT * IN


@pytest.mark.parametrize(
    "name", ["hc_attn_scale", "norm.scale", "router.per_expert_scale", "logit_scale", "b.input_scale"]
)
def test_a_learned_weight_named_scale_is_a_weight(ledger_of, name):
    ledger = ledger_of({name: ("F32", [3]), "norm.weight": ("F32", [5]), "hc_attn_fn": ("F8_E4M3", [2, 2])})
    assert (ledger.params, ledger.scale_elements) == (12, 0)


def test_kv_cache_scales_are_no_parameters(ledger_of):
    ledger = ledger_of(module("attn.k_proj", weight=("BF16", [4, 4]), k_scale=("F32", [])))
    assert (ledger.params, ledger.scale_elements) == (16, 1)


def test_stacked_experts_give_active_parameters_only_with_a_config(ledger_of):
    tensors = {"layers.0.mlp.experts.down_proj": ("BF16", [8, 10, 10]), "layers.0.mlp.gate.weight": ("BF16", [8, 10])}
    assert ledger_of(tensors).active_params is None
    assert ledger_of(tensors, {"text_config": {"num_experts_per_tok": "2"}}).active_params == 280


def test_awqs_fast_gemv_layout_of_a_square_matrix(ledger_of):
    per_group = ("F16", [IN // 128, IN])
    ledger = ledger_of(module(qweight=("I16", [IN // 4, IN]), scales=per_group, scaled_zeros=per_group))
    assert (ledger.params, [row.name for row in ledger.by_format]) == (IN * IN, ["AWQ 4-bit"])
