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


def opened(view):
    return dc.read_permalink((FROZEN / f"v1-{view}.link").read_text())


@pytest.mark.parametrize("view", VIEWS)
def test_the_link_and_the_file_keep_every_value_and_give_an_answer(view):
    file = FROZEN / f"v1-{view}.json"
    scenario = dc.open_scenario(file)
    assert opened(view) == scenario
    saved = json.loads(file.read_bytes())
    del saved["version"]
    for section, values in saved.items():
        assert {name: dc.as_json(scenario.value(f"{section}.{name}")) for name in values} == values
    # The Serve link's devices have no rental price.
    figures = [figure for figure in report_of(view, scenario).figures if figure.key != "usd_per_million_tokens"]
    assert len(figures) >= 3 and all(figure.value is not None for figure in figures)


def test_they_keep_their_meaning():
    """Only figures that no better estimate can move."""
    gate, narrower_ffn = (4096 + 256 + 1) * 256, 5 * 3 * 4096 * (12288 - 8192)
    train = dc.plan_training(opened("train"))
    assert (train.drafter_params, train.cache_bytes, train.capture_gpus) == (1_126_422_017 + gate - narrower_ffn, 0, 1)
    assert dc.ledger_of(opened("drafter")).bytes == 44_357_573_916
    assert dc.plan_serving(opened("serve")).break_even_length == pytest.approx(3.59, abs=0.01)
    assert dc.plan_payback(opened("payback")).net_by_year == (1000, 4000, 4000)


def test_no_released_json_key_is_gone():
    """v1-keys.txt has every key that release 1 printed for its examples and for the four frozen links."""
    examples = map(dc.read_permalink, (FROZEN / "v1-examples.links").read_text().split())
    plans = [json.loads(finish(plan_json(scenario))) for scenario in [*examples, *map(opened, VIEWS)]]
    assert set((FROZEN / "v1-keys.txt").read_text().splitlines()) - key_paths(plans) == set()
