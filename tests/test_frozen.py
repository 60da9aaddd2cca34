"""Links and scenario files that a release has written. Every later release must open them whole: never edit them."""

import json
from pathlib import Path

import pytest
from json_keys import key_paths

import dspark_calc as dc
from dspark_calc.render.blocks import finish
from dspark_calc.views.export import plan_json
from dspark_calc.views.registry import report_of

FROZEN = Path(__file__).parent / "frozen"
VIEWS = ["train", "drafter", "serve", "payback"]
SAMPLES = {**{view: view for view in VIEWS}, "decide": "decide", "measured": "serve"}


def opened(view):
    return dc.read_permalink((FROZEN / f"v1-{view}.link").read_text())


@pytest.mark.parametrize(("name", "view"), SAMPLES.items())
def test_the_link_and_the_file_keep_every_value_and_give_an_answer(name, view):
    file = FROZEN / f"v1-{name}.json"
    scenario = dc.open_scenario(file)
    assert opened(name) == scenario
    saved = json.loads(file.read_bytes())
    del saved["version"]
    for section, values in saved.items():
        assert {name: dc.as_json(scenario.value(f"{section}.{name}")) for name in values} == values
    figures = report_of(view, scenario).figures
    assert len(figures) >= 3 and all(figure.value is not None for figure in figures)


def test_they_keep_their_meaning():
    """Only figures that no better estimate can move."""
    gate, narrower_ffn = (4096 + 256 + 1) * 256, 5 * 3 * 4096 * (12288 - 8192)
    train = dc.plan_training(opened("train"))
    assert (train.drafter_params, train.cache_bytes, train.capture_gpus) == (1_126_422_017 + gate - narrower_ffn, 0, 1)
    assert dc.ledger_of(opened("drafter")).bytes == 44_357_573_916
    assert dc.plan_serving(opened("serve")).break_even_length == pytest.approx(3.59, abs=0.01)
    assert dc.plan_payback(opened("payback")).net_by_year == (1000, 4000, 4000)


def test_the_measured_link_s_speeds_count_at_the_load_that_it_has_moved_to():
    plan = dc.plan_serving(opened("measured"))
    assert (plan.basis, plan.acceptance.length, plan.acceptance.draft_tokens) == ("measured", 2.9, 5)
    assert (plan.plain.tokens_per_second_per_user, plan.speedup) == pytest.approx((120, 190 / 120), rel=0.01)


def test_no_released_json_key_is_gone():
    """v1-keys.txt has every key that release 1 printed for its examples and for the four frozen links."""
    examples = map(dc.read_permalink, (FROZEN / "v1-examples.links").read_text().split())
    plans = [json.loads(finish(plan_json(scenario))) for scenario in [*examples, *map(opened, VIEWS)]]
    assert set((FROZEN / "v1-keys.txt").read_text().splitlines()) - key_paths(plans) == set()
