import pytest
from dspark_calc.training.search.space import PAPER_SAMPLES, SearchSpace

from dspark_calc import Scenario, plan_training, preset_changes
from dspark_calc.training.pilot import pilot_for
from dspark_calc.training.recipes import search_recipes


def test_a_forecast_run_has_the_length_and_the_cost_of_its_full_plan():
    space = SearchSpace(Scenario(), most_samples=PAPER_SAMPLES)
    frontier = space.frontier(list(space.setups_here()))
    assert frontier[-1].accepted_length == pytest.approx(plan_training(Scenario()).accepted_length, rel=0.01)
    for run in frontier[::4]:
        plan = space.plan(run.changes)
        assert run.accepted_length == pytest.approx(plan.accepted_length, rel=0.01)
        assert run.forecast.usd == pytest.approx(plan.total_cost, rel=0.25)


def test_owned_gpus_that_can_train_are_all_that_a_recipe_uses():
    owned = {"training.device": "rtx_4090", "training.count": 1, "training.ownership": "owned", "training.disk_tb": 2}
    scenario = Scenario().changed({**preset_changes("Qwen3-8B"), **owned})
    recipes = list(search_recipes(scenario, budget_usd=None, most_samples=40_000))
    assert recipes
    assert {(each.plan.gpus, each.plan.job.inputs.device, each.plan.disk_fits) for each in recipes} == {
        (1, "rtx_4090", True)
    }


def test_a_pilot_is_a_small_share_of_the_same_drafters_run():
    large, pilot = plan_training(Scenario()), pilot_for(Scenario())
    assert pilot.plan.job.drafter == large.job.drafter
    assert pilot.plan.total_cost < large.total_cost / 10
    measured = Scenario().changed({**pilot.entry, "training.pilot_length": 0.8 * pilot.plan.accepted_length})
    assert plan_training(measured).accepted_length < 0.9 * large.accepted_length
