import pytest
from training_plans import REAL_TRAINERS, plan, scenario

from dspark_calc.catalog.hardware import ACCELERATORS
from dspark_calc.training import compare_training, plan_training


@pytest.fixture(scope="module")
def comparison():
    return compare_training(scenario())


def test_it_covers_every_device_with_every_real_trainer(comparison):
    pairs = {(one.plan.job.inputs.device, one.plan.trainer) for one in comparison.alternatives}
    assert pairs == {(device, trainer) for device in ACCELERATORS for trainer in REAL_TRAINERS}
    assert [one.plan.total_cost for one in comparison.alternatives if not one.changes] == [
        plan_training(scenario()).total_cost
    ]


def test_adopting_a_row_gives_its_figures():
    start = scenario(tflops=100, gpu_usd_per_hour=1, measured_step_seconds=9)
    for one in compare_training(start).alternatives:
        if one.changes:
            adopted = plan_training(start.changed(one.changes))
            assert (adopted.total_seconds, adopted.total_cost) == (one.plan.total_seconds, one.plan.total_cost)


def test_the_best_are_exactly_those_that_nothing_beats_on_both_time_and_money(comparison):
    points = {(one.plan.total_seconds, one.plan.total_cost) for one in comparison.alternatives if one.eligible}
    unbeaten = {
        point
        for point in points
        if not any(other[0] <= point[0] and other[1] <= point[1] for other in points - {point})
    }
    assert {(one.plan.total_seconds, one.plan.total_cost) for one in comparison.best} == unbeaten
    assert all(one.plan.runs and one.plan.job.machine.device.vendor != "apple" for one in comparison.best)


def test_a_trainer_that_packs_rows_is_also_tried_with_like_for_like_anchors(comparison):
    rows = [one for one in comparison.alternatives if one.changes.get("training.trainer") == "speculators"]
    fewer, alike = (one for one in rows if "training.device" not in one.changes)
    assert (round(fewer.signal, 2), round(alike.signal, 2)) == (0.23, 1)
    assert fewer.length_share < alike.length_share
    assert alike.eligible


def test_a_plan_that_gives_a_clearly_worse_drafter_is_never_among_the_best():
    comparison = compare_training(scenario(anchors=32))
    assert any(one.plan.runs and one.length_share < 0.95 for one in comparison.alternatives)
    assert all(one.length_share >= 0.98 for one in comparison.best)


def test_a_measured_step_holds_for_its_own_row_and_scales_others_on_its_device_and_trainer():
    start = scenario(measured_step_seconds=3 * plan().step_seconds, deadline_days=3)
    rows = compare_training(start).alternatives
    assert [one.plan.total_seconds for one in rows if not one.changes] == [plan_training(start).total_seconds]
    [more] = [one for one in rows if one.changes and {"training.device", "training.trainer"}.isdisjoint(one.changes)]
    assert more.plan.step_seconds == pytest.approx(3 * plan(count=more.plan.gpus).step_seconds)


@pytest.mark.slow
@pytest.mark.parametrize("fields", [{"deadline_days": 3}, {"trainer": "speculators", "capture": "online"}])
def test_owned_gpus_never_grow(fields):
    start = scenario("Qwen/Qwen3-8B", device="rtx_4090", count=4, ownership="owned", usd_per_kwh=0.15, **fields)
    owned = [one for one in compare_training(start).alternatives if one.plan.job.inputs.ownership == "owned"]
    assert len(owned) >= 4
    assert all(one.plan.gpus <= 4 for one in owned if one.changes)


@pytest.mark.slow
@pytest.mark.parametrize("days", [1, 3])
def test_no_other_count_of_the_recommended_gpus_is_cheaper_and_on_time(days):
    start = scenario("Qwen/Qwen3.6-35B-A3B", trainer="specforge", deadline_days=days)
    pick = compare_training(start).recommended
    adopted = start.changed(pick.changes)
    for count in (1, 2, 4, 8) if pick.plan.job.machine.device.interconnect.startswith("pcie") else (4, 8, 16, 32, 64):
        other = plan_training(adopted.changed({"training.count": count, "training.global_batch": 512}))
        assert not other.runs or other.past_deadline or other.doubts or other.total_cost >= pick.plan.total_cost


def test_a_deadline_picks_gpu_counts_and_the_cheapest_plan_that_meets_it():
    start = scenario("Qwen/Qwen3.6-35B-A3B", deadline_days=3)
    comparison = compare_training(start)
    adopted = plan_training(start.changed(comparison.recommended.changes))
    assert adopted.runs
    assert adopted.total_seconds <= 3 * 86400
    rivals = [one for one in comparison.alternatives if one.eligible and one.on_time and not one.doubts]
    assert adopted.total_cost == min(one.plan.total_cost for one in rivals)
    assert len({one.plan.gpus for one in rivals}) > 2


def test_an_impossible_deadline_recommends_nothing():
    comparison = compare_training(scenario(deadline_days=0.01))
    assert comparison.recommended is None
    assert comparison.best


@pytest.mark.slow
def test_pcie_cards_stay_within_one_machine_with_those_that_run_the_target():
    start = scenario("Qwen/Qwen3.6-35B-A3B", trainer="specforge", capture="online", deadline_days=3)
    rows = compare_training(start).alternatives
    cards = [one.plan for one in rows if one.plan.job.inputs.device.startswith("rtx_") and one.plan.runs]
    assert max(plan.gpus for plan in cards) == 8
    assert not any(one.plan.tight for one in rows if one.eligible)
