import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from training_plans import REAL_TRAINERS, levels, plan, scenario

from dspark_calc.training import find_fixes, plan_training

CRAMPED = st.fixed_dictionaries(
    {
        "target": st.sampled_from(
            ["Qwen/Qwen3-0.6B", "Qwen/Qwen3-8B", "Qwen/Qwen3-32B", "google/gemma-4-12B-it", "Qwen/Qwen3.6-35B-A3B"]
        ),
        "trainer": st.sampled_from([*REAL_TRAINERS, "rule_of_thumb"]),
        "device": st.sampled_from(["rtx_5080", "rtx_4090", "l40s", "h100_sxm"]),
        "count": st.sampled_from([1, 2, 8]),
        "micro_batch": st.sampled_from([1, 4]),
        "capture": st.sampled_from(["offline", "online"]),
        "max_tokens": st.sampled_from([4096, 65_536]),
        "storage": st.sampled_from(["share_100gbe", "nvme_raid"]),
        "disk_tb": st.none() | st.floats(0.1, 50),
        "ownership": st.sampled_from(["rented", "owned"]),
        "measured_step_seconds": st.none() | st.just(5),
    }
)


def by_levers(**fields):
    return {fix.levers: fix for fix in find_fixes(scenario(**fields))}


@pytest.mark.slow
@settings(max_examples=20, phases=[Phase.explicit, Phase.generate])
@given(CRAMPED)
@example({"target": "Qwen/Qwen3-8B", "device": "rtx_4090", "count": 4, "disk_tb": 8})
def test_every_offered_fix_runs_when_applied_and_has_the_effect_that_it_states(fields):
    start = scenario(**fields)
    for fix in find_fixes(start):
        applied = plan_training(start.changed(fix.changes))
        assert (applied.runs, applied.fits, applied.disk_fits, applied.supported) == (True,) * 4
        assert not applied.tight
        assert applied.job.inputs.ownership == "rented" or applied.gpus <= start.training.count
        assert applied.job.data.samples <= start.data.samples
        assert applied.accepted_length == fix.plan.accepted_length
        assert (applied.total_seconds, applied.total_cost) == (fix.plan.total_seconds, fix.plan.total_cost)


def test_a_plan_that_fits_needs_no_fix():
    assert find_fixes(scenario()) == ()


def test_short_of_memory_it_offers_the_most_anchors_another_trainer_and_another_card():
    fixes = by_levers(device="rtx_5090", count=1)
    assert {("anchors",), ("trainer",), ("device",)} <= set(fixes)
    most = fixes["anchors",].changes["training.anchors"]
    assert plan(device="rtx_5090", count=1, anchors=most + 1).tight


def test_a_tight_plan_is_offered_room():
    fixes = find_fixes(scenario(memory_gib=44))
    assert fixes and not any(fix.plan.tight for fix in fixes)


def test_a_smaller_micro_batch_comes_first_as_it_costs_no_accepted_length():
    assert find_fixes(scenario(micro_batch=8))[0].changes == {"training.micro_batch": 2}


def test_short_of_disk_it_offers_fewer_captured_layers_fewer_samples_and_online_capture():
    fixes = by_levers(disk_tb=30)
    assert fixes["captured_layers",].changes == {"drafter.captured_layers": 3}
    assert ("samples",) in fixes
    assert {fix.plan.gpus for fix in fixes.values() if fix.plan.job.online} == {8}


def test_four_4090s_and_8_tb_can_train_the_whole_recipe_for_qwen3_8b():
    best = find_fixes(scenario("Qwen/Qwen3-8B", device="rtx_4090", count=4, disk_tb=8))[0]
    assert (best.plan.trainer, best.plan.job.online, best.plan.gpus) == ("specforge", True, 4)
    assert best.plan.accepted_length > 0.99 * plan("Qwen/Qwen3-8B").accepted_length


def test_one_4090_and_2_tb_get_a_real_drafter_for_qwen3_8b_and_not_a_few_thousand_samples():
    hardware = {"device": "rtx_4090", "count": 1, "disk_tb": 2}
    recipe = {"trainer": "speculators", "layers": 3, "draft_vocab": 32_000, "samples": 40_000, "epochs": 3}
    by_hand = plan("Qwen/Qwen3-8B", **recipe, **hardware)
    best = find_fixes(scenario("Qwen/Qwen3-8B", **hardware))[0].plan
    assert by_hand.runs
    assert (best.gpus, best.job.inputs.device) == (1, "rtx_4090")
    assert best.accepted_length >= 0.98 * by_hand.accepted_length
    assert best.job.data.samples >= 40_000
    assert "few_steps" not in levels(best)


def test_fixes_within_the_deadline_come_first():
    first = find_fixes(scenario("Qwen/Qwen3-8B", device="rtx_4090", count=4, disk_tb=8, deadline_days=2))[0]
    assert first.plan.total_seconds <= 2 * 86400


def test_an_unsupported_plan_is_sent_to_a_trainer_that_runs_it():
    first = find_fixes(scenario("Qwen/Qwen3-30B-A3B"))[0]
    assert "trainer" in first.levers
    assert first.plan.runs


def test_more_gpus_than_are_owned_are_rented():
    fix = by_levers(target="Qwen/Qwen3-235B-A22B", trainer="speculators", count=2, ownership="owned")["count",]
    assert fix.changes["training.ownership"] == "rented"


def test_a_target_too_large_for_the_gpus_gets_more_of_them():
    fixes = by_levers(target="Qwen/Qwen3-235B-A22B", trainer="speculators", count=2)
    assert fixes["count",].plan.gpus == 8


def test_another_card_is_rented_at_its_own_figures():
    inputs = by_levers(device="rtx_5090", ownership="owned", tflops=419, memory_gib=30)["device",].plan.job.inputs
    assert (inputs.ownership, inputs.tflops, inputs.memory_gib) == ("rented", None, None)
