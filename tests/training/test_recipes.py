from itertools import pairwise

import pytest
from training_plans import scenario

from dspark_calc import Scenario, plan_training
from dspark_calc.render.blocks import finish
from dspark_calc.training.pilot import pilot_for
from dspark_calc.training.recipes import RecipeSearch, search_recipes, unbeaten

DESK = {"device": "rtx_4090", "count": 1, "ownership": "owned", "disk_tb": 2}


def recipes(start, **options):
    return list(search_recipes(start, **{"most_samples": 40_000, **options}))


def test_a_forecast_has_the_length_and_the_cost_of_its_full_plan():
    search = RecipeSearch(Scenario())
    found = finish(search.candidates([{}], [5]))
    longest = max(each.accepted_length for each in found)
    assert longest == pytest.approx(plan_training(Scenario()).accepted_length, rel=0.01)
    for each in found[::15]:
        plan = search.plan(each.changes)
        assert each.accepted_length == pytest.approx(plan.accepted_length, rel=0.01)
        assert each.usd == pytest.approx(plan.total_cost, rel=0.25)


def test_owned_gpus_that_can_train_are_all_that_a_recipe_uses():
    found = recipes(scenario("Qwen/Qwen3-8B", **DESK))
    assert {(each.plan.gpus, each.plan.job.inputs.device, each.plan.disk_fits) for each in found} == {
        (1, "rtx_4090", True)
    }


@pytest.mark.parametrize(
    ("target", "fields", "samples"),
    [("Qwen/Qwen3-32B", {}, 40_000), ("Qwen/Qwen3-4B", DESK, None), ("Qwen/Qwen3-8B", {"device": "rtx_5090"}, None)],
)
def test_recipes_have_room_stay_where_runs_back_them_and_never_pay_more_for_the_same(target, fields, samples):
    found = recipes(scenario(target, **fields), most_samples=samples)
    assert len(found) > 5
    for each in found:
        data = each.plan.job.data
        assert (each.plan.runs, each.plan.tight, each.regenerates) == (True, False, True)
        assert data.epochs <= (3 if data.samples < 100_000 else 7 if data.samples < 1_000_000 else 10)
        assert each.plan.steps > 950
    for cheaper, dearer in pairwise(found):
        if cheaper.plan.job.drafter.layers == dearer.plan.job.drafter.layers:
            assert cheaper.cost < dearer.cost
            assert 1.01 * cheaper.accepted_length < dearer.accepted_length


@pytest.mark.parametrize("fields", [{}, DESK, {"device": "l40s", "count": 4}, DESK | {"device": "rtx_3060"}])
def test_using_a_recipe_gives_its_plan_and_changes_no_recipe(fields):
    def offered(start):
        return [(each.cost, each.accepted_length) for each in recipes(start)]

    start = scenario("Qwen/Qwen3-8B", **fields)
    warm = recipes(start, start_from="RedHatAI/Qwen3-8B-speculator.dflash")
    for each in (recipes(start)[0], recipes(start)[-1], *warm[-1:]):
        used = start.changed(each.changes)
        assert (plan_training(used).total_cost, plan_training(used).accepted_length) == (
            each.cost,
            each.accepted_length,
        )
        assert offered(used) == offered(start)


def test_a_few_hundred_conversations_get_no_warm_start():
    assert not recipes(scenario("Qwen/Qwen3-8B"), most_samples=300, start_from="z-lab/Qwen3-8B-DFlash-b16")


def test_a_pilot_on_any_traffic_moves_the_recipes_as_it_moves_the_plan():
    start = scenario().changed({"serving.workload": "code"})
    start = start.changed({"training.pilot_samples": 20_000, "training.pilot_epochs": 3, "training.pilot_length": 2.5})
    each = recipes(start)[-1]
    assert each.piloted
    assert plan_training(start.changed(each.changes)).accepted_length == each.accepted_length


def test_of_equal_gains_the_cheaper_stays():
    offers = [(580, 2.01), (400, 2.0), (700, 1.9), (900, 2.3)]
    assert unbeaten(offers, cost=lambda each: each[0], gain=lambda each: each[1], margin=0.01) == [
        (400, 2.0),
        (900, 2.3),
    ]


def test_a_pilot_is_a_small_share_of_the_same_drafters_run():
    large, pilot = plan_training(Scenario()), pilot_for(Scenario())
    assert pilot.plan.job.drafter == large.job.drafter
    assert pilot.plan.total_cost < large.total_cost / 10
    measured = Scenario().changed({**pilot.entry, "training.pilot_length": 0.8 * pilot.plan.accepted_length})
    assert plan_training(measured).accepted_length < 0.9 * large.accepted_length
    assert pilot_for(measured) is None
    assert pilot.plan.bill["evaluate"] > 0
