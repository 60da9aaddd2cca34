import subprocess
import sys

import pytest
from acceptance_cases import DSPARK_8B, QWEN3_8B, planned

from dspark_calc.core.errors import InputError
from dspark_calc.drafter import preset_changes
from dspark_calc.forward import target_network
from dspark_calc.serving.acceptance import acceptance_of, mtp_acceptance
from dspark_calc.serving.drafters import served_drafter
from dspark_calc.target import target_of

SMALL_RUN = {"data.samples": 40_000, "data.epochs": 3, "drafter.layers": 3}
LOG = "SpecDecoding metrics: Mean acceptance length: 2.75, Accepted: 175 tokens, Drafted: 700 tokens"


def served(changes):
    scenario = QWEN3_8B.changed(changes)
    target = target_of(scenario.target)
    return acceptance_of(scenario, target, served_drafter(scenario, target, target_network(target)))


@pytest.mark.parametrize("drafter", ["auto", "planned", "ledger"])
@pytest.mark.parametrize("recipe", [SMALL_RUN, SMALL_RUN | {"training.start_from": DSPARK_8B}])
def test_the_planned_drafter_has_the_recipes_length_under_any_name(drafter, recipe):
    acceptance, lengths = served(recipe | {"serving.drafter": drafter}), planned(recipe).length
    assert (acceptance.low, acceptance.length, acceptance.high) == (lengths.low, lengths.middle, lengths.high)
    assert not acceptance.is_measured


@pytest.mark.parametrize(
    "drafter", [{"serving.drafter": DSPARK_8B}, {"serving.drafter": "ledger", "ledger.source": "published"}]
)
def test_a_published_drafters_figure_does_not_follow_the_recipe(drafter):
    acceptance = served(SMALL_RUN | drafter)
    assert (acceptance.length, acceptance.is_drafters_own) == (pytest.approx(3.50), True)


@pytest.mark.parametrize(
    "measurement", [{"serving.accepted_length": 2.75}, {"serving.kept_share": 0.25}, {"serving.log": LOG}]
)
def test_a_measurement_wins_over_every_adjustment(measurement):
    acceptance = served(SMALL_RUN | {"serving.thinking": True, "serving.prompt_tokens": 20_000} | measurement)
    assert (acceptance.low, acceptance.length, acceptance.high) == pytest.approx((2.75, 2.75, 2.75))
    assert (acceptance.is_measured, acceptance.notices) == (True, ())


@pytest.mark.parametrize("case", [SMALL_RUN, {"drafter.markov_rank": 0}, {"serving.drafter": DSPARK_8B}])
def test_typing_the_estimate_changes_only_the_range(case):
    estimated = served(case)
    typed = served(case | {"serving.accepted_length": estimated.length})
    assert [typed.length_at(k) for k in range(1, 16)] == pytest.approx([estimated.length_at(k) for k in range(1, 16)])
    assert estimated.low < typed.low == typed.high < estimated.high


def test_a_typed_length_is_carried_by_the_papers_table():
    typed = served({"serving.workload": "code", "serving.accepted_length": 5.12})
    assert (typed.at(3).length, typed.at(15).length, typed.at(3).draft_tokens) == pytest.approx((3.41, 6.25, 3))


def test_a_typed_length_leaves_the_mtp_baseline_alone():
    scenario = QWEN3_8B.changed(preset_changes("Qwen/Qwen3.8-27B"))
    typed = scenario.changed({"serving.accepted_length": 1.5})
    assert mtp_acceptance(typed, target_of(typed.target)) == mtp_acceptance(scenario, target_of(scenario.target))


def test_a_length_beyond_the_round_is_refused():
    with pytest.raises(InputError, match="outside 1 to 4"):
        served({"serving.accepted_length": 4.5, "serving.draft_tokens": 3})


@pytest.mark.slow
def test_an_estimate_does_not_load_the_runs():
    script = (
        "import sys, dspark_calc; dspark_calc.plan_serving(dspark_calc.Scenario());"
        "sys.exit('dspark_calc.acceptance.runs' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
