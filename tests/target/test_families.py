import json
from pathlib import Path

import pytest

from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.tensors import Role, count_params
from dspark_calc.scenario.target import TargetInputs
from dspark_calc.target import read_config, target_of
from dspark_calc.target.families import FAMILIES

COUNTED = json.loads(Path(__file__).with_name("family_counts.json").read_text())["families"]
# Total and active parameters of each hub id's text model in transformers 5.27.1. Kimi-K3 has no class there: its
# figures come from a layout that sums to the total on its Hugging Face page.
PRESET_COUNTS = {
    "Qwen/Qwen3-4B": (4_022_468_096, 4_022_468_096),
    "Qwen/Qwen3-8B": (8_190_735_360, 8_190_735_360),
    "Qwen/Qwen3-14B": (14_768_307_200, 14_768_307_200),
    "google/gemma-4-12B-it": (11_907_350_272, 11_907_350_272),
    "openbmb/MiniCPM5-2B": (2_516_756_480, 2_516_756_480),
    "nvidia/NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4": (31_577_937_344, 3_580_073_408),
    "Qwen/Qwen3-0.6B": (596_049_920, 596_049_920),
    "Qwen/Qwen3-32B": (32_762_123_264, 32_762_123_264),
    "Qwen/Qwen3-30B-A3B": (30_532_122_624, 3_353_032_704),
    "Qwen/Qwen3-235B-A22B": (235_093_634_560, 22_190_763_520),
    "Qwen/Qwen3.5-4B": (4_205_751_296, 4_205_751_296),
    "Qwen/Qwen3.6-27B": (26_895_998_464, 26_895_998_464),
    "Qwen/Qwen3.6-35B-A3B": (34_660_610_688, 3_454_988_928),
    "Qwen/Qwen3.8-27B": (26_895_998_464, 26_895_998_464),
    "Qwen/Qwen3.8-Flash-Next": (176_943_899_520, 58_507_240_320),
    "deepseek-ai/DeepSeek-V4-Flash-DSpark": (284_332_230_231, 13_799_622_231),
    "deepseek-ai/DeepSeek-V4-Flash-0731": (284_332_230_231, 13_799_622_231),
    "deepseek-ai/DeepSeek-V4-Pro-DSpark": (1_572_997_179_491, 49_779_058_787),
    "deepseek-ai/DeepSeek-V3.2": (671_877_929_216, 38_403_807_488),
    "google/gemma-4-26B-A4B": (25_233_141_760, 3_822_530_560),
    "meta-llama/Meta-Llama-3.1-8B": (8_030_261_248, 8_030_261_248),
    "meta-llama/Llama-3.1-70B-Instruct": (70_553_706_496, 70_553_706_496),
    "openai/gpt-oss-20b": (20_914_757_184, 4_187_440_704),
    "openai/gpt-oss-120b": (116_829_156_672, 5_711_982_912),
    "zai-org/GLM-4.7": (352_797_814_784, 33_632_251_904),
    "zai-org/GLM-5.2": (743_377_000_704, 41_250_511_104),
    "moonshotai/Kimi-K3": (2_779_484_395_776, 105_363_937_536),
    "mistralai/Mistral-Small-4-119B-2603": (118_972_826_624, 6_632_588_288),
    "LiquidAI/LFM2.5-8B-A1B": (8_467_856_128, 1_685_666_560),
}
APPROXIMATE = {"qwen4_exp_text", "kimi_linear"}
TOY = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16, "vocab_size": 10}


def target(config, **inputs):
    return target_of(TargetInputs(name="", config=config, **inputs))


def assert_counts(found, params, active_params):
    assert found.exact == (found.model_type not in APPROXIMATE)
    tolerance = 0 if found.exact else 0.005
    assert abs(found.params - params) <= tolerance * params
    assert abs(found.active_params - active_params) <= tolerance * active_params


def test_a_toy_worked_by_hand():
    toy = target(TOY | {"model_type": "llama", "num_key_value_heads": 1})
    attention, ffn, table = 2 * 8 * 8 + 2 * 4 * 8, 3 * 8 * 16, 10 * 8
    assert toy.params == toy.active_params == 2 * (attention + ffn + 2 * 8) + 8 + 2 * table
    assert (toy.body_matmul_params, toy.matmul_params) == (2 * (attention + ffn), 2 * (attention + ffn) + table)
    assert toy.kv_bytes(100) == 2 * 2 * 4 * 2 * 100
    assert (toy.exact, toy.assumptions, toy.weight_bytes) == (True, (), 2 * toy.params)


@pytest.mark.parametrize("family", COUNTED)
def test_a_family_counts_as_transformers_builds_it(family):
    case = COUNTED[family]
    config = case["config"]
    variants = [(config, case["params"]), *((config | change, params) for change, params in case["changed"])]
    for absent, params in case.get("without", {}).items():
        variants.append(({key: value for key, value in config.items() if key != absent}, params))
    for variant, params in variants:
        assert (target(variant).params, target(variant).exact) == (params, True), variant


def test_every_family_that_claims_exactness_is_checked():
    checked = {case["config"]["model_type"].removesuffix("_text") for case in COUNTED.values()}
    assert {name for name, family in FAMILIES.items() if not family.caveat} == checked


@pytest.mark.parametrize("preset", PRESETS)
def test_presets(preset):
    assert_counts(target(PRESETS[preset]), *PRESET_COUNTS[preset])
    assert read_config(json.dumps(PRESETS[preset])).config == PRESETS[preset]


def test_the_default_target_is_its_preset():
    assert TargetInputs().config == PRESETS[TargetInputs().name]


def test_real_configs(shared):
    counts = json.loads((shared / "configs/counts.json").read_text())["files"]
    for file, count in counts.items():
        inputs = read_config((shared / "configs/files" / file).read_bytes(), "real")
        found, count = target_of(inputs), count.get("counted_without_transformers", count)
        assert read_config(json.dumps(inputs.config), "real") == inputs, file
        if "text_params" in count:
            assert_counts(found, count["text_params"], count["active_params"])
            assert found.routed_expert_params == count["routed_expert_params"], file
        else:
            assert not found.exact, file


def test_lookup_tables_and_idle_experts_take_no_part_in_matmuls():
    flash_next = target(PRESETS["Qwen/Qwen3.8-Flash-Next"])
    tables = count_params(flash_next.tensors, Role.EMBEDDING, Role.LOOKUP)
    assert tables > 51e9
    assert flash_next.matmul_params == pytest.approx(flash_next.active_params - tables, rel=1e-3)


def test_a_tied_head_is_still_multiplied():
    tied = target(PRESETS["Qwen/Qwen3-4B"])
    assert tied.matmul_params - tied.body_matmul_params == 151_936 * 2560


@pytest.mark.parametrize(
    ("preset", "context_tokens", "kv_bytes"),
    [
        ("Qwen/Qwen3-8B", 1000, 1000 * 36 * 2 * 8 * 128 * 2),
        ("openai/gpt-oss-120b", 100, 100 * 73_728),
        ("openai/gpt-oss-120b", 1000, (1000 + 128) * 73_728 // 2),
        ("google/gemma-4-12B-it", 4096, 4 * (40 * 8 * 256 * 1024 + 8 * 512 * 4096)),
        ("deepseek-ai/DeepSeek-V3.2", 1000, 1000 * 61 * (512 + 64 + 128) * 2),
        ("deepseek-ai/DeepSeek-V4-Flash-DSpark", 1280, 2 * (43 * 128 * 512 + 21 * 320 * (512 + 128) + 20 * 10 * 512)),
        ("Qwen/Qwen3.6-27B", 1000, 1000 * 16 * 2 * 4 * 256 * 2),
    ],
)
def test_kv_bytes(preset, context_tokens, kv_bytes):
    assert target(PRESETS[preset]).kv_bytes(context_tokens) == kv_bytes


@pytest.mark.parametrize(
    ("preset", "state_bytes"),
    [
        ("Qwen/Qwen3-8B", 0),
        ("Qwen/Qwen3.6-27B", 48 * (4 * 48 * 128 * 128 + 2 * 3 * (2 * 16 + 48) * 128)),
        ("nvidia/NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4", 23 * (4 * 4096 * 128 + 2 * 3 * (4096 + 2 * 8 * 128))),
        ("LiquidAI/LFM2.5-8B-A1B", 18 * 2 * 2 * 2048),
    ],
)
def test_state_bytes(preset, state_bytes):
    assert target(PRESETS[preset]).state_bytes == state_bytes


def test_layers_that_share_a_cache_keep_none():
    gemma = PRESETS["google/gemma-4-12B-it"]
    assert target(gemma | {"num_kv_shared_layers": 24}).kv_bytes(4096) == target(gemma).kv_bytes(4096) // 2


def test_more_layers_and_experts_add_no_tensors_to_walk():
    usual = PRESETS["Qwen/Qwen3-235B-A22B"]
    large = target(usual | {"num_hidden_layers": 940, "num_experts": 1280})
    assert len(large.tensors) == len(target(usual).tensors)
    assert large.routed_expert_params == 100 * target(usual).routed_expert_params


@pytest.mark.parametrize("preset", ["meta-llama/Meta-Llama-3.1-8B", "deepseek-ai/DeepSeek-V3.2", "zai-org/GLM-4.7"])
def test_an_unknown_family_is_close_and_says_what_it_assumed(preset):
    unknown = target(PRESETS[preset] | {"model_type": "novel"})
    assert unknown.params == pytest.approx(target(PRESETS[preset]).params, rel=0.005)
    assert not unknown.exact
    assert "“novel” is not known" in unknown.assumptions[0]


@pytest.mark.parametrize(
    ("feature", "named"),
    [
        ({"num_local_experts": 8}, "num_local_experts"),
        ({"kv_lora_rank": 512}, "kv_lora_rank"),
        ({"layer_types": ["full_attention", "retention"]}, "retention"),
    ],
)
def test_a_feature_that_is_not_modelled_makes_the_count_approximate(feature, named):
    found = target_of(read_config(json.dumps(TOY | {"model_type": "llama"} | feature)))
    assert not found.exact
    assert named in found.assumptions[0]


def test_a_default_that_sizes_the_model_is_named():
    gemma = target(
        {"model_type": "gemma3_text", "hidden_size": 2560, "num_hidden_layers": 34, "intermediate_size": 10240}
    )
    assert gemma.exact
    assert "vocab_size = 262208" in gemma.assumptions[0]


@pytest.mark.parametrize(
    ("scaling", "limit"),
    [
        (None, 40_960),
        ({"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32_768}, 131_072),
        ({"type": "linear", "factor": 2}, 81_920),
        ({"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 8192}, 40_960),
    ],
)
def test_the_context_limit_follows_the_rope_scaling_and_survives_a_link(scaling, limit):
    inputs = read_config(json.dumps(PRESETS["Qwen/Qwen3-8B"] | {"rope_scaling": scaling}))
    assert target(inputs.config).max_context_tokens == limit


def test_a_preset_from_the_first_release_gains_its_limits():
    name = "deepseek-ai/DeepSeek-V4-Pro-DSpark"
    old = {key: value for key, value in PRESETS[name].items() if key not in ("max_position_embeddings", "index_topk")}
    found = target_of(TargetInputs(name=name, config=old))
    assert (found.max_context_tokens, {cache.picked_tokens for cache in found.caches}) == (1_048_576, {0, 4 * 1024})
    assert target(old).max_context_tokens == 0
