import json

import pytest

from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.errors import InputError
from dspark_calc.drafter import plan_drafter
from dspark_calc.drafter.plan import spread_layers
from dspark_calc.scenario.drafter import DrafterInputs
from dspark_calc.scenario.target import TargetInputs
from dspark_calc.target import target_of


def drafter_for(preset, **inputs):
    return plan_drafter(target_of(TargetInputs(config=PRESETS[preset])), DrafterInputs(**inputs))


# What DeepSpec (afdfa7c) builds; with a draft vocabulary, speculators (c05b95b).
@pytest.mark.parametrize(
    ("preset", "inputs", "params"),
    [
        ("Qwen/Qwen3-8B", {}, 1_126_422_017),
        ("openbmb/MiniCPM5-2B", {}, 323_776_001),
        ("google/gemma-4-12B-it", {}, 1_417_178_625),
        ("Qwen/Qwen3-4B", {"markov_rank": 0}, 537_429_761),
        ("Qwen/Qwen3-4B", {"markov_rank": 0, "confidence_head": False}, 537_427_200),
        ("Qwen/Qwen3-4B", {"markov_head": "gated"}, 615_221_249 + (2560 + 256 + 1) * 256),
        ("Qwen/Qwen3-4B", {"markov_head": "rnn"}, 615_221_249 + (2560 + 512 + 1) * 768),
        ("Qwen/Qwen3-4B", {"draft_vocab": 32_000}, 584_517_633),
    ],
)
def test_trainable_parameters(preset, inputs, params):
    assert drafter_for(preset, **inputs).params == params


@pytest.mark.parametrize("trainer", ["deepspec", "specforge", "speculators", "automodel"])
def test_every_trace(shared, trainer):
    for case in json.loads((shared / f"data/traces/{trainer}.json").read_text())["cases"]:
        recipe = case["recipe"] | {"layers": case["recipe"]["draft_layers"]}
        inputs = DrafterInputs(**{name: recipe[name] for name in DrafterInputs.declared() if name in recipe})
        drafter = plan_drafter(target_of(TargetInputs(config=case["target"])), inputs)
        # speculators holds the target's head a second time, with its norm.
        third_table = (drafter.draft_vocab + 1) * drafter.hidden_size if trainer == "speculators" else 0
        assert drafter.params == case["measured"]["trainable_params"], case["name"]
        assert drafter.frozen_params + third_table == case["measured"]["frozen_params"], case["name"]


@pytest.mark.parametrize(
    ("preset", "shape", "proposed"),
    [
        ("Qwen/Qwen3-8B", (12288, 32, 8, 128), False),
        ("google/gemma-4-12B-it", (15360, 16, 1, 512), False),
        ("Qwen/Qwen3.6-27B", (17408, 24, 4, 256), True),
        # These three are the shapes of their published drafters.
        ("LiquidAI/LFM2.5-8B-A1B", (6144, 32, 8, 64), True),
        ("Qwen/Qwen3.8-Flash-Next", (7680, 24, 2, 256), True),
        ("moonshotai/Kimi-K3", (14336, 64, 16, 64), True),
    ],
)
def test_the_shape_for_a_target(preset, shape, proposed):
    drafter = drafter_for(preset)
    assert (drafter.ffn_width, drafter.heads, drafter.kv_heads, drafter.head_dim) == shape
    assert (drafter.proposed, drafter.edited) == (proposed, False)


def test_only_a_different_shape_counts_as_edited():
    assert not drafter_for("Qwen/Qwen3-8B", heads=32, draft_vocab=151_936).edited
    narrow = drafter_for("Qwen/Qwen3-8B", ffn_width=8192)
    assert (narrow.edited, narrow.params) == (True, 1_126_422_017 - 5 * 3 * 4096 * 4096)


@pytest.mark.parametrize(
    ("inputs", "field"),
    [
        ({"captured_layers": 36}, "captured_layers"),
        ({"kv_heads": 5}, "kv_heads"),
        ({"heads": 12}, "heads"),
        ({"draft_vocab": 200_000}, "draft_vocab"),
    ],
)
def test_a_recipe_that_cannot_be_built_is_refused_at_its_field(inputs, field):
    with pytest.raises(InputError) as refusal:
        drafter_for("Qwen/Qwen3-8B", **inputs)
    assert refusal.value.field == f"drafter.{field}"


def test_captured_layers_are_the_published_ones():
    assert [spread_layers(5, depth) for depth in (36, 40, 42)] == [
        (1, 9, 17, 25, 33),
        (1, 10, 19, 28, 37),
        (1, 10, 20, 30, 39),
    ]


def test_captured_layers_are_distinct_and_never_the_last():
    for depth in range(2, 70):
        for count in range(1, depth):
            layers = spread_layers(count, depth)
            assert list(layers) == sorted(set(layers) & set(range(depth - 1)))
            assert len(layers) == count
