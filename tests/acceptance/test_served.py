import subprocess
import sys
from dataclasses import astuple

import pytest
from acceptance_cases import DSPARK_8B, QWEN3_8B, planned

from dspark_calc.serving import quick_plan

SMALL_RUN = {"data.samples": 40_000, "data.epochs": 3, "drafter.layers": 3}


def served(changes):
    return quick_plan(QWEN3_8B.changed({"serving.draft_tokens": 7} | changes)).acceptance


@pytest.mark.parametrize("drafter", ["auto", "planned", "ledger"])
@pytest.mark.parametrize("recipe", [SMALL_RUN, SMALL_RUN | {"training.start_from": DSPARK_8B}])
def test_the_planned_drafter_has_the_recipes_length_under_any_name(drafter, recipe):
    acceptance, lengths = served(recipe | {"serving.drafter": drafter}), planned(recipe).length
    assert (acceptance.low, acceptance.length, acceptance.high) == pytest.approx(astuple(lengths))
    assert not acceptance.is_measured


@pytest.mark.parametrize(
    "drafter", [{"serving.drafter": DSPARK_8B}, {"serving.drafter": "ledger", "ledger.source": "published"}]
)
def test_a_published_drafters_figure_does_not_follow_the_recipe(drafter):
    acceptance = served(SMALL_RUN | drafter)
    assert (acceptance.length, acceptance.is_drafters_own) == (pytest.approx(3.50), True)


def test_a_typed_length_is_carried_by_the_papers_table():
    typed = served({"serving.workload": "code", "serving.accepted_length": 5.12})
    assert (typed.length_at(3), typed.length_at(15)) == pytest.approx((3.41, 6.25))


@pytest.mark.slow
def test_an_estimate_does_not_load_the_runs():
    script = (
        "import sys, dspark_calc; dspark_calc.plan_serving(dspark_calc.Scenario());"
        "sys.exit('dspark_calc.acceptance.runs' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
