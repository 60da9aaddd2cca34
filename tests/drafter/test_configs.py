import json

import pytest

from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.errors import InputError
from dspark_calc.drafter import config_changes, plan_drafter, preset_changes
from dspark_calc.drafter.mismatches import mismatch_notices
from dspark_calc.drafter.published import PUBLISHED, with_own_shape
from dspark_calc.scenario import Scenario
from dspark_calc.target import MissingKeys, read_config, target_of

LAYER = PRESETS["Qwen/Qwen3-8B"] | {"num_hidden_layers": 3, "intermediate_size": 8192, "num_key_value_heads": 4}
HEADS = {"markov_rank": 128, "markov_head_type": "gated", "enable_confidence_head": True}
RECIPE = {
    "drafter.layers": 3,
    "drafter.captured_layers": 2,
    "drafter.block_size": 9,
    "drafter.markov_rank": 128,
    "drafter.markov_head": "gated",
    "drafter.confidence_head": True,
    "drafter.ffn_width": 8192,
    "drafter.heads": 32,
    "drafter.kv_heads": 4,
    "drafter.head_dim": 128,
    "drafter.draft_vocab": None,
    "drafter.built_for": {"hidden_size": 4096, "vocab_size": 151936, "deepest_layer": 8},
}
DFLASH = {"drafter.markov_rank": 0, "drafter.markov_head": "vanilla", "drafter.confidence_head": False}
SPECULATORS = {
    "speculators_model_type": "dspark",
    "aux_hidden_state_layer_ids": [2, 9],
    "sample_from_anchor": True,
    "transformer_layer_config": LAYER,
}


def changes_of(config):
    return config_changes(json.dumps(config | {"block_size": 9}))


def drafter_of(scenario):
    return plan_drafter(target_of(scenario.target), scenario.drafter)


@pytest.mark.parametrize(
    ("config", "more"),
    [
        (LAYER | HEADS | {"target_layer_ids": [-1, 8], "num_anchors": 64}, {"training.anchors": 64}),
        (LAYER | {"dflash_config": HEADS | {"projector_type": "dspark", "target_layer_ids": [1, 8]}}, {}),
        (SPECULATORS | HEADS | {"draft_vocab_size": 32_000}, {"drafter.draft_vocab": 32_000}),
        (SPECULATORS, {"drafter.markov_rank": 256, "drafter.markov_head": "vanilla"}),
        (LAYER | {"dflash_config": {"target_layer_ids": [1, 8]}}, DFLASH | {"drafter.block_size": 8}),
        (LAYER | {"markov_rank": 0, "target_layer_ids": [1, 8]}, DFLASH),
        (SPECULATORS | HEADS | {"sample_from_anchor": None}, {"drafter.block_size": 8}),
    ],
    ids=[
        "DeepSpec",
        "SpecForge",
        "speculators",
        "speculators' defaults",
        "z-lab",
        "DeepSpec's DFlash",
        "no anchor flag",
    ],
)
def test_a_drafters_config_gives_the_recipe_and_no_target(config, more):
    assert changes_of(config) == RECIPE | more


@pytest.mark.parametrize(
    "layers",
    [
        LAYER,
        {
            **{key: LAYER[key] for key in ("hidden_size", "vocab_size", "num_hidden_layers")},
            "model_type": "specforge_draft",
            "attention_configs": {
                "default": {"type": "gqa", "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128}
            },
            "mlp_configs": {"default": {"type": "dense", "intermediate_size": 8192}},
            "layer_types": ["default"] * 3,
        },
    ],
    ids=["flat", "in named nodes"],
)
@pytest.mark.parametrize("architecture", ["DFlashDraftModel", "SpecForgeDFlash"])
def test_specforges_spec_config_is_read(layers, architecture):
    config = layers | {"architectures": [architecture], "spec_config": {"block_size": 10, "target_layer_ids": [1, 8]}}
    assert config_changes(json.dumps(config)) == RECIPE | DFLASH


def test_a_gemma_drafter_has_the_global_heads():
    layers = {"num_hidden_layers": 5, "layer_types": ["full_attention"] * 5}
    changes = changes_of(PRESETS["google/gemma-4-12B-it"] | layers | HEADS | {"target_layer_ids": [1, 8]})
    assert (changes["drafter.kv_heads"], changes["drafter.head_dim"]) == (1, 512)


def test_real_drafter_configs(shared):
    published = {
        "deepseek-ai__dspark_qwen3_8b_block7": "deepseek-ai/dspark_qwen3_8b_block7",
        "SpecForge-recipe__qwen3-4b-dspark": "deepseek-ai/dspark_qwen3_4b_block7",
        "SpecForge-recipe__kimi-k3-dspark": "RadixArk/Kimi-K3-DSpark",
        "RedHatAI__Kimi-K3-speculator.dspark": "RedHatAI/Kimi-K3-speculator.dspark",
    }
    for file in (shared / "configs/drafters").iterdir():
        changes = config_changes(file.read_bytes())
        assert not any(path.startswith("target.") for path in changes)
        with pytest.raises(InputError, match="a drafter's config"):
            read_config(file.read_bytes())
        if known := PUBLISHED.get(published.pop(file.stem, "")):
            scenario = Scenario().changed(preset_changes(known.target_id)).changed(changes)
            assert drafter_of(scenario).tensors == with_own_shape(known).tensors
    assert not published


def test_other_drafters_and_incomplete_ones_are_refused():
    with pytest.raises(InputError, match="not DSpark or DFlash"):
        changes_of(LAYER | {"architectures": ["LlamaForCausalLMEagle3"]})
    with pytest.raises(InputError, match="drafter's config has no hidden_size") as refusal:
        changes_of(LAYER | HEADS | {"hidden_size": None})
    assert not isinstance(refusal.value, MissingKeys)


def test_a_new_target_drops_what_was_set_for_the_last():
    edited = Scenario().changed({"drafter.ffn_width": 64, "target.weight_bits": 4, "drafter.layers": 5})
    scenario = edited.changed(config_changes(json.dumps(PRESETS["Qwen/Qwen3-8B"]), "mine"))
    assert (scenario.target.name, scenario.target.weight_bits) == ("mine", None)
    assert drafter_of(scenario).params == 1_126_422_017


def test_a_config_that_bundles_its_drafter_is_a_target():
    config = PRESETS["deepseek-ai/DeepSeek-V4-Pro-DSpark"]
    assert config_changes(json.dumps(config))["target.config"]["dspark_markov_rank"] == 512


def test_presets_by_short_name():
    assert preset_changes(" qwen3-8b")["target.name"] == "Qwen/Qwen3-8B"
    with pytest.raises(InputError, match="Did you mean Qwen/Qwen3-8B"):
        preset_changes("Qwen/Qwen3-8Bb")


@pytest.mark.parametrize("key", ["block_size", "target_layer_ids", "markov_rank"])
def test_a_size_under_an_unknown_key_is_refused_not_defaulted(key):
    config = LAYER | HEADS | {"architectures": ["Qwen3DSparkModel"], "block_size": 9, "target_layer_ids": [1, 8]}
    config[f"my_{key}"] = config.pop(key)
    with pytest.raises(InputError, match=f"has no {key}"):
        config_changes(json.dumps(config))


def test_prefixed_keys_are_read():
    config = LAYER | HEADS | {"dspark_block_size": 9, "dspark_target_layer_ids": [1, 8]}
    assert config_changes(json.dumps(config)) == RECIPE


def test_a_config_for_another_model_is_called_that():
    recipe = changes_of(PRESETS["Qwen/Qwen3-4B"] | HEADS | {"num_hidden_layers": 5, "target_layer_ids": [1, 33]})

    def faults(preset):
        scenario = Scenario().changed(preset_changes(preset)).changed(recipe)
        return [notice.facts["faults"] for notice in mismatch_notices(scenario.drafter, target_of(scenario.target))]

    assert faults("Qwen3-4B") == []
    assert faults("Qwen3.5-4B") == ["it taps layer 33 of this target's 32, and its vocabulary is 151,936, not 248,320"]
