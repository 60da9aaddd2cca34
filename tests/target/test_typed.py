import pytest

from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.errors import InputError
from dspark_calc.scenario.target import TargetInputs, TypedTarget
from dspark_calc.target import target_of, typed_target, typed_values

LLAMA = typed_values(PRESETS["meta-llama/Meta-Llama-3.1-8B"])


@pytest.mark.parametrize(
    "preset", ["meta-llama/Meta-Llama-3.1-8B", "Qwen/Qwen3-4B", "Qwen/Qwen3-30B-A3B", "openai/gpt-oss-20b"]
)
def test_a_models_numbers_typed_in_come_close_to_it(preset):
    values = typed_values(PRESETS[preset])
    inputs = typed_target(TypedTarget(**values))
    typed, real = target_of(inputs), target_of(TargetInputs(config=PRESETS[preset]))
    assert (typed.params, typed.active_params) == pytest.approx((real.params, real.active_params), rel=1e-3)
    assert not typed.exact
    assert typed_values(inputs.config).items() <= values.items()


def test_blank_heads_follow_from_the_others():
    typed = target_of(typed_target(TypedTarget(**LLAMA | {"kv_heads": "", "head_dim": ""})))
    assert (typed.kv_heads, typed.head_dim) == (32, 128)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"hidden_size": ""}, "hidden_size"),
        ({"ffn_width": None}, "ffn_width"),
        ({"kv_heads": 5}, "kv_heads"),
        ({"heads": 24}, "head_dim"),
        ({"experts": 8, "top_k": 2}, "expert_width"),
        ({"experts": 8, "top_k": 9, "expert_width": 64}, "top_k"),
    ],
)
def test_a_shape_that_cannot_be_is_refused_at_its_field(change, field):
    with pytest.raises(InputError) as refusal:
        typed_target(TypedTarget(**LLAMA | change))
    assert refusal.value.field == f"typed.{field}"


def test_a_value_that_does_not_read_is_left_blank():
    assert typed_values({"hidden_size": "wide", "n_layer": 12}) == {"layers": 12, "tied": False}


def edited(preset, **changes):
    start = TargetInputs(name=preset, config=PRESETS[preset])
    return target_of(typed_target(TypedTarget(**typed_values(start.config) | changes), start))


@pytest.mark.parametrize("preset", PRESETS)
def test_an_edit_changes_only_what_was_edited(preset):
    real = target_of(TargetInputs(name=preset, config=PRESETS[preset]))
    assert edited(preset).params == real.params
    wider = edited(preset, vocab_size=real.vocab_size + 1000)
    assert (wider.name, wider.family, wider.layers, wider.weight_format) == (
        preset,
        real.family,
        real.layers,
        real.weight_format,
    )
    assert 1000 * real.hidden_size <= wider.params - real.params < 3000 * real.hidden_size
    deeper = edited(preset, layers=2 * real.layers)
    assert deeper.layers == 2 * real.layers and deeper.params > 1.2 * real.params


def test_clearing_the_experts_makes_it_dense():
    dense = edited("Qwen/Qwen3-30B-A3B", experts=None, ffn_width=6144)
    assert (dense.family, dense.experts, dense.active_params) == ("qwen3", 0, dense.params)


def test_a_family_can_be_named():
    assert edited("meta-llama/Meta-Llama-3.1-8B", family="qwen3").family == "qwen3"
    mixtral = edited(
        "meta-llama/Meta-Llama-3.1-8B", family="mistral", experts=8, top_k=2, expert_width=14336, vocab_size=32000
    )
    assert mixtral.params == 46_702_792_704
    # Llama's name no longer belongs to this shape.
    assert not mixtral.exact and target_of(TargetInputs(name="", config=dict(mixtral.config))).exact
