from itertools import product

import pytest
from training_plans import REAL_TRAINERS, levels, plan, scenario

from dspark_calc.catalog.targets import PRESETS
from dspark_calc.render.formats import notice_text
from dspark_calc.serving import plan_serving
from dspark_calc.training import plan_training

MOE, LLAMA = "Qwen/Qwen3-30B-A3B", "meta-llama/Meta-Llama-3.1-8B"
CASES = [
    ({"device": "rtx_5090"}, "train_memory", "problem"),
    ({"target": "Qwen/Qwen3-235B-A22B"}, "capture_memory", "problem"),
    ({"target": "Qwen/Qwen3-235B-A22B", "count": 2, "regenerate": True}, "regenerate_memory", "problem"),
    ({"memory_gib": 44}, "tight_fit", "warning"),
    ({"allocator_reserve": 0.1, "context_gib": 1}, "low_reserve", "warning"),
    ({"regenerate": False}, "own_answers", "warning"),
    ({"torch_compile": "on"}, "compile", "warning"),
    ({"disk_tb": 8}, "disk", "problem"),
    ({"storage": "nvme_raid"}, "storage_tier", "problem"),
    ({"storage": "ram", "disk_tb": 100}, "storage_tier", "warning"),
    ({"host_memory_gb": 32}, "host_memory", "problem"),
    ({"target": "Qwen/Qwen3-235B-A22B"}, "host_memory", "warning"),
    ({"samples": 10_000, "epochs": 3}, "few_steps", "warning"),
    ({"capture": "online", "trainer": "specforge", "ownership": "owned"}, "added_gpus", "warning"),
    ({"target": "Qwen/Qwen3-32B", "capture": "online", "trainer": "speculators"}, "added_gpus", "warning"),
    ({"mean_tokens": 3600}, "near_cut_off", "warning"),
    ({"answer_share": 0}, "no_answers", "problem"),
    ({"budget_usd": 100}, "over_budget", "warning"),
    ({"deadline_days": 0.5}, "past_deadline", "warning"),
    ({"measured_step_seconds": 7}, "calibrated", "note"),
    ({"measured_step_seconds": 0.1}, "calibrated", "warning"),
    ({"device": "rtx_4090"}, "flex_attention", "warning"),
    ({"device": "mi300x"}, "device", "warning"),
    ({"device": "m4_max", "trainer": "specforge"}, "unsupported_device", "problem"),
    ({"device": "ascend_910b2"}, "unsupported_device", "problem"),
    ({"target": MOE}, "unsupported_target", "problem"),
    ({"target": LLAMA, "trainer": "automodel"}, "unsupported_target", "problem"),
    ({"ffn_width": 4096}, "unsupported_shape", "problem"),
    ({"draft_vocab": 32_000, "trainer": "specforge"}, "unsupported_vocabulary", "problem"),
    ({"block_size": 1, "trainer": "specforge"}, "unsupported_block", "problem"),
    ({"capture": "online"}, "unsupported_mode", "problem"),
    ({"capture": "online", "trainer": "specforge", "capture_gpus": 0}, "unsupported_mode", "problem"),
    ({"capture": "online", "trainer": "automodel", "capture_gpus": 2}, "unsupported_mode", "problem"),
]


@pytest.mark.parametrize(("fields", "code", "level"), CASES)
def test_each_notice_comes_when_due_reads_well_and_its_button_clears_it(fields, code, level):
    start = scenario(**fields)
    notice = next(notice for notice in plan_training(start).notices if notice.code == code)
    assert notice.level == level
    assert code not in levels(plan())
    assert notice_text(notice).endswith(".")
    if notice.changes:
        assert code not in levels(plan_training(start.changed(notice.changes)))


@pytest.mark.parametrize(
    "fields",
    [
        {"target": "google/gemma-4-12B-it"},
        {"target": MOE, "trainer": "automodel", "capture": "online"},
        {"target": LLAMA, "trainer": "specforge", "ffn_width": 4096},
        {"trainer": "speculators", "draft_vocab": 32_000, "capture": "online"},
    ],
)
def test_supported_plans_are_not_flagged(fields):
    assert plan_training(scenario(**fields)).supported


def test_a_free_drafter_is_named_and_a_fine_tune_is_told_to_try_it():
    def said(*target, **fields):
        return [notice_text(notice) for notice in plan(*target, **fields).notices if notice.code == "already_trained"]

    assert said("Qwen/Qwen3-8B")[0].startswith("Already trained, and free: ")
    assert "Measure that on your model first" in said("Qwen/Qwen3-8B", name="acme/Qwen3-8B-support")[0]
    assert said("Qwen/Qwen3-8B", name="acme/support-bot")[0].startswith("If this model is Qwen/Qwen3-8B")


def test_too_few_steps_are_cured_by_a_smaller_batch():
    notice = next(notice for notice in plan(samples=40_000, epochs=3).notices if notice.code == "few_steps")
    cured = plan_training(scenario(samples=40_000, epochs=3).changed(notice.changes))
    assert cured.job.inputs.global_batch < 512
    assert cured.accepted_length > plan(samples=40_000, epochs=3).accepted_length


def test_a_step_from_another_setup_calibrates_or_is_left_out_but_is_not_called_measured():
    start = scenario(measured_step_seconds=2 * plan().step_seconds)
    deeper, elsewhere = (
        plan_training(start.changed(edit)) for edit in ({"drafter.layers": 6}, {"training.device": "b200"})
    )
    assert deeper.step_seconds == pytest.approx(2 * plan(layers=6).step_seconds)
    assert elsewhere.step_seconds == plan(device="b200").step_seconds
    assert {"calibrated", "calibrated_elsewhere", "outdated_measurement"} & {*levels(deeper)} == {
        "calibrated_elsewhere"
    }
    assert {"calibrated", "calibrated_elsewhere", "outdated_measurement"} & {*levels(elsewhere)} == {
        "outdated_measurement"
    }


@pytest.mark.slow
def test_no_remedy_leads_to_a_trainer_that_does_not_support_the_plan():
    offered = 0
    for target, trainer in product(PRESETS, REAL_TRAINERS):
        start = scenario(target, trainer=trainer, capture="online", capture_gpus=0)
        for notice in plan_training(start).notices:
            if "training.trainer" in notice.changes:
                offered += 1
                assert plan_training(start.changed(notice.changes)).supported, target
    assert offered


@pytest.mark.parametrize("name", ["Qwen/Qwen3-4B", "Qwen/Qwen3-8B", "Qwen/Qwen3-32B"])
def test_train_and_serve_name_the_same_free_drafters(name):
    planned = scenario(name)
    notices = (*plan_training(planned).notices, *plan_serving(planned).notices)
    train, serve = (notice.facts["drafters"] for notice in notices if "drafters" in notice.facts)
    assert train == serve
    assert train.endswith(" more")
