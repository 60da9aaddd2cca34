import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.errors import InputError
from dspark_calc.scenario.target import TargetInputs
from dspark_calc.target import MAX_CONFIG_BYTES, MissingKeys, read_config, summarize, target_of
from dspark_calc.target.keys import SPELLINGS

QWEN = PRESETS["Qwen/Qwen3-8B"]
GEMMA = PRESETS["google/gemma-4-12B-it"]
CLEAN = json.dumps(QWEN, indent=2)


def read(config):
    return target_of(read_config(json.dumps(config)))


def without(config, *keys):
    return {key: value for key, value in config.items() if key not in keys}


@pytest.mark.parametrize(
    "source",
    [
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        f"Qwen3Config {CLEAN}\n",
        f"```json\n{CLEAN}\n```\n",
        f"\r\nModel config Qwen3Config {CLEAN}".encode("utf-16"),
        json.dumps(QWEN | {"time_step_limit": [0.0, math.inf], "rope_theta": math.nan}),
        json.dumps(QWEN | dict.fromkeys(["num_experts", "text_config", "quantization_config", "layer_types", "dtype"])),
        json.dumps({key: str(value) for key, value in (QWEN | {"tie_word_embeddings": False}).items()}),
        json.dumps(QWEN | {"hidden_size": 4096.0, "vocab_size": " 151,936 "}),
        json.dumps({"model_type": "wrapper", "vision_config": {"hidden_size": 1152}, "text_config": QWEN}),
    ],
)
def test_untidy_files_read_like_clean_ones(source):
    assert read_config(source).config == QWEN


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "is empty"),
        (CLEAN[:37], "cut off at line 3, column 3"),
        ('Qwen3Config {"a": oops}', "line 1, column 19"),
        ("[1]", "must be a JSON object"),
        (b"GGUF\x03\x00\x00\x00\xff\xfe", "not valid JSON"),
        (b" " * (MAX_CONFIG_BYTES + 1), "limit of 8 MB"),
        ('{"a":' * 40 + "1" + "}" * 40, "nested more than 32"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_refused_with_its_cause(source, message):
    with pytest.raises(InputError, match=message) as refusal:
        read_config(source)
    assert refusal.value.field == "target.config"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_hidden_layers": 10**9}, "num_hidden_layers .* the limit is 4,096"),
        ({"model_type": "mixtral", "num_local_experts": 10**6}, "num_local_experts .* the limit is 65,536"),
        ({"hidden_size": math.inf}, "hidden_size .* the limit"),
        ({"hidden_size": 0}, "at least 1"),
        ({"hidden_size": 4096.5}, "whole number"),
        ({"hidden_size": True}, "must be a number"),
        ({"vocab_size": "32.000"}, "ambiguous"),
        ({"tie_word_embeddings": "maybe"}, "true or false"),
        ({"num_key_value_heads": 64}, "more than its 32 heads"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, "lists 2 layers, but num_hidden_layers is 36"),
        ({"layer_types": ["full_attention"] * 5000}, "limit of 4,096"),
        ({"text_config": 3}, "must be an object"),
        ({"model_type": "\x1b[2J"}, "plain text"),
    ],
)
def test_a_bad_value_is_refused_from_a_file_and_from_a_link(change, message):
    for attempt in (lambda: read(QWEN | change), lambda: target_of(TargetInputs(config=QWEN | change))):
        with pytest.raises(InputError, match=message) as refusal:
            attempt()
        assert refusal.value.field == "target.config"


def test_missing_keys_are_all_named_and_the_rest_is_offered():
    with pytest.raises(MissingKeys, match="has no hidden_size or vocab_size") as missing:
        read(without(QWEN, "hidden_size", "vocab_size"))
    offered = {"layers": 36, "heads": 32, "kv_heads": 8, "head_dim": 128, "ffn_width": 12288, "tied": False}
    assert missing.value.typed_values == offered


@pytest.mark.parametrize(
    ("config", "what"),
    [
        (QWEN | {"architectures": ["Qwen3DSparkModel"], "markov_rank": 256}, "a drafter's config"),
        (QWEN | {"architectures": ["LlamaForCausalLMEagle3"]}, "a drafter's config"),
        (QWEN | {"model_type": "xlm-roberta", "architectures": ["XLMRobertaModel"]}, "an encoder"),
        (QWEN | {"model_type": "new", "type_vocab_size": 2}, "an encoder"),
        (QWEN | {"architectures": ["Qwen3ForSequenceClassification"]}, "a classifier"),
        (QWEN | {"model_type": "llada"}, "a diffusion model"),
        ({"_class_name": "UNet2DConditionModel", "_diffusers_version": "0.30"}, "a diffusion model"),
        ({"model_type": "t5", "d_model": 512}, "an encoder-decoder"),
        ({"peft_type": "LORA", "base_model_name_or_path": "Qwen/Qwen3-8B"}, "LoRA adapter.*Qwen/Qwen3-8B"),
        ({"tokenizer_class": "Qwen2Tokenizer", "model_max_length": 131072}, "a tokenizer"),
        ({"do_sample": True, "eos_token_id": 2}, "generation_config"),
        ({"metadata": {}, "weight_map": {}}, "index of a checkpoint"),
    ],
)
def test_other_files_are_named_for_what_they_are(config, what):
    with pytest.raises(InputError, match=what):
        read(config)


@pytest.mark.parametrize(
    ("wrapper", "outer", "inner", "tied", "exact"),
    [
        ("qwen3_vl", True, None, True, True),
        ("qwen3_vl", False, True, False, True),
        ("qwen2_5_vl", False, True, True, True),
        ("llama4", True, False, False, True),
        ("qwen3_vl", None, True, True, False),
        ("mistral3", None, None, False, False),
    ],
)
def test_tying_across_a_wrapper(wrapper, outer, inner, tied, exact):
    text = QWEN | {"tie_word_embeddings": inner}
    found = read({"model_type": wrapper, "tie_word_embeddings": outer, "text_config": text})
    assert (found.tied, found.exact) == (tied, exact)


def test_the_keys_that_transformers_rewrites_give_the_same_model():
    overrides = {f"{index:02}": {"head_dim": 512, "num_key_value_heads": 1} for index in range(5, 48, 6)}
    gemma = without(GEMMA, "global_head_dim", "num_global_key_value_heads") | {"per_layer_config": overrides}
    assert read(gemma).tensors == read(GEMMA).tensors
    v4 = PRESETS["deepseek-ai/DeepSeek-V4-Pro-DSpark"]
    kinds = {4: "compressed_sparse_attention", 128: "heavily_compressed_attention"}
    rewritten = without(v4, "compress_ratios") | {"layer_types": [kinds[ratio] for ratio in v4["compress_ratios"][:61]]}
    assert read(rewritten).tensors == read(v4).tensors


def test_a_fine_tune_is_not_named_after_the_base_model_in_its_config():
    assert read(QWEN | {"_name_or_path": "Qwen/Qwen3-8B"}).name == ""


SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-2, 130),
    st.integers(),
    st.floats(),
    st.text(max_size=5),
    st.sampled_from(["8", "full_attention", "linear_attention", "M*E-", "fp8", "gemma4", "laguna", "nemotron-nas"]),
)
KEYS = sorted({*SPELLINGS, "text_config", "per_layer_config", *(key for config in PRESETS.values() for key in config)})
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
)


def mutated(data, node):
    """A copy with one value, at any depth, dropped, replaced or added."""
    node = node.copy()
    own = st.sampled_from(sorted(node) if isinstance(node, dict) else range(len(node)))
    if isinstance(node, dict) and data.draw(st.integers(0, 3)) == 0:
        return node | {data.draw(st.sampled_from(KEYS)): data.draw(VALUES)}
    key = data.draw(own)
    if isinstance(node[key], dict | list) and node[key] and data.draw(st.booleans()):
        node[key] = mutated(data, node[key])
    elif data.draw(st.integers(0, 3)) == 0:
        del node[key]
    else:
        node[key] = data.draw(VALUES)
    return node


def assert_result_or_refusal(source):
    try:
        inputs = read_config(source, "fuzzed")
    except InputError as refusal:
        assert refusal.field == "target.config"
        return
    found = target_of(inputs)
    assert 0 < found.active_params <= found.params
    assert found.exact or found.assumptions
    summary = summarize(found, 1000)
    assert summary.weight_bytes_by_format.total == pytest.approx(found.weight_bytes, abs=1, rel=1e-9)
    assert summary.sequence_bytes.total == pytest.approx(summary.kv_bytes + found.state_bytes, abs=1, rel=1e-9)
    assert target_of(read_config(json.dumps(inputs.config, allow_nan=False), "fuzzed")) == found


def assert_survives_mutation(data, config):
    for _ in range(data.draw(st.integers(1, 3))):
        config = mutated(data, config)
    assert_result_or_refusal(json.dumps(config))


@settings(max_examples=300)
@given(data=st.data(), preset=st.sampled_from(sorted(PRESETS)))
def test_fuzzed_presets(data, preset):
    assert_survives_mutation(data, PRESETS[preset])


@settings(max_examples=200)
@given(data=st.data())
def test_fuzzed_real_configs(shared, data):
    file = data.draw(st.sampled_from(sorted((shared / "configs/files").iterdir())))
    assert_survives_mutation(data, json.loads(file.read_bytes()))


@given(st.binary(max_size=60), st.integers(0, len(CLEAN)), st.integers(0, 9))
def test_fuzzed_bytes(noise, start, length):
    assert_result_or_refusal(CLEAN[:start].encode() + noise + CLEAN[start + length :].encode())


def test_a_blank_last_expert_layer_is_the_same_as_none():
    ernie = PRESETS["Qwen/Qwen3-30B-A3B"] | {"model_type": "ernie4_5_moe", "intermediate_size": 6144}
    assert read(ernie | {"moe_layer_end_index": ""}) == read(ernie | {"moe_layer_end_index": -1}) == read(ernie)
