"""A target's name goes with its shape, and an override with its device."""

import pytest

from dspark_calc import Scenario, plan_training, preset_changes, read_permalink, target_of, write_permalink
from dspark_calc.catalog.targets import PRESETS


def test_another_name_on_a_shape_says_so_until_it_is_called_a_fine_tune():
    renamed = Scenario().changed({"target.name": "microsoft/phi"}).changed({"target.name": "microsoft/phi-4"})
    target = target_of(read_permalink(write_permalink(renamed)).target)
    assert not target.exact
    assert "still that of Qwen/Qwen3-4B" in target.assumptions[-1]
    assert target_of(renamed.changed({"target.relation": "fine_tune"}).target).exact
    assert renamed.changed({"target.name": "Qwen/Qwen3-4B"}) == Scenario()


def test_a_name_that_came_with_its_config_is_not_doubted():
    own = Scenario().changed({"target.name": "acme/ours", "target.config": PRESETS["Qwen/Qwen3-8B"]})
    nameless = own.changed({"target.config": PRESETS["Qwen/Qwen3-14B"]})
    assert nameless.target.name == ""
    named = nameless.changed({"target.name": "acme/"}).changed({"target.name": "acme/theirs"})
    assert target_of(own.target).exact and target_of(named.target).exact


def test_a_presets_name_on_ones_own_shape_says_so():
    config = PRESETS["Qwen/Qwen3-4B"] | {"num_hidden_layers": 48}
    assert not target_of(Scenario().changed({"target.name": "Qwen/Qwen3-4B", "target.config": config}).target).exact


@pytest.mark.parametrize("section", ["training", "serving"])
def test_each_device_keeps_its_own_overrides_also_through_a_link(section):
    device, memory, price = (f"{section}.{name}" for name in ("device", "memory_gib", "gpu_usd_per_hour"))
    on_4090 = Scenario().changed({memory: "80 GB", price: 2.5}).changed({device: "RTX 4090", price: 0.4})
    assert (on_4090.value(memory), on_4090.value(price)) == (None, 0.4)
    back = read_permalink(write_permalink(on_4090)).changed({device: "h100_sxm"})
    assert (back.value(memory), back.value(price)) == (80e9 / 2**30, 2.5)
    assert back.changed({device: "rtx_4090"}) == on_4090


def test_an_h100s_memory_does_not_make_a_plan_fit_a_4090():
    typed = Scenario().changed({**preset_changes("Qwen3-4B"), "training.memory_gib": "80 GB"})
    assert not plan_training(typed.changed({"training.device": "rtx_4090"})).fits


def test_one_more_device_of_a_kind_keeps_the_overrides():
    priced = Scenario().changed({"serving.gpu_usd_per_hour": 2})
    assert priced.changed({"serving.device": "h100_sxm,h100_sxm"}).serving.gpu_usd_per_hour == 2
