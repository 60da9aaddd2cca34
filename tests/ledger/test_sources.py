import math

import pytest
from fake_checkpoints import FLASH, v4_inside_target, write_files
from hypothesis import given
from hypothesis import strategies as st

from dspark_calc.core.errors import InputError
from dspark_calc.ledger import ledger_drafter, ledger_of
from dspark_calc.ledger.sources import checkpoint_drafter
from dspark_calc.loading.checkpoints import read_checkpoint
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.ledger import CHECKPOINT_COUNTS
from dspark_calc.scenario.permalink import read_permalink, write_permalink
from dspark_calc.serving import plan_serving
from dspark_calc.target import target_of
from dspark_calc.views.drafter import report

NEMOTRON = "nvidia/NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4-DSpark"


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path, v4_inside_target(FLASH))


def test_the_default_plan_is_the_published_qwen3_4b_checkpoint():
    ledger = ledger_of(Scenario())
    assert (ledger.params, ledger.params_without_embeddings, ledger.tensors) == (1_393_133_569, 615_221_249, 64)
    assert ledger.kv_bytes_per_token == 5 * 2 * 8 * 128 * 2
    assert ledger_of(Scenario().changed({"ledger.stored_tables": "none"})).bytes == 2 * 615_221_249


def test_nemotrons_drafter_has_both_of_its_stated_sizes():
    ledger = ledger_of(Scenario().changed({"ledger.source": "published", "ledger.published": NEMOTRON}))
    assert (ledger.params // 10**6, ledger.params_without_embeddings // 10**6) == (967, 615)


def test_a_link_keeps_all_that_serve_needs_of_a_checkpoint(folder):
    ledger = read_checkpoint(folder)
    link = write_permalink(Scenario().changed({**ledger.changes, "ledger.second_checkpoint": ledger.totals}))
    assert ledger_drafter(read_permalink(link)) == checkpoint_drafter(
        f"./{ledger.name}", ledger.totals, target_of(Scenario().target)
    )
    assert len(link) < 2000


def test_serve_is_never_given_a_partial_checkpoint(folder):
    scenario = Scenario().changed(read_checkpoint(folder / "model-00003-of-00005.safetensors").changes)
    with pytest.raises(InputError, match="only one shard"):
        ledger_drafter(scenario)


@pytest.mark.parametrize(
    "change", [{"params": 0}, {"params": "1"}, {"top_k": 10**6}, {"bytes": 2**60}, {"name": "\x1b"}]
)
def test_impossible_totals_are_refused(folder, change):
    with pytest.raises(InputError, match="not a checkpoint's totals"):
        Scenario().changed({"ledger.checkpoint": read_checkpoint(folder).totals | change})


@pytest.mark.parametrize(("source", "cause"), [("bundled", "describes no drafter"), ("checkpoint", "No checkpoint")])
def test_a_source_that_is_not_there_says_what_to_do(source, cause):
    with pytest.raises(InputError, match=cause) as caught:
        ledger_of(Scenario().changed({"ledger.source": source}))
    assert caught.value.field == "ledger.source"


SIZES = st.sampled_from([0, 1, 7, 10**9, 2**53])


@given(st.dictionaries(st.sampled_from(CHECKPOINT_COUNTS), SIZES, max_size=4))
def test_any_totals_in_a_link_give_finite_answers_or_a_refusal(changes):
    totals = ledger_of(Scenario()).totals | changes
    try:
        scenario = Scenario().changed(
            {"ledger.source": "checkpoint", "ledger.checkpoint": totals, "serving.drafter": "ledger"}
        )
        speedup = plan_serving(scenario).speedup
    except InputError:
        return
    assert math.isfinite(speedup)
    assert report(scenario).figures[0].value == totals["params"]
