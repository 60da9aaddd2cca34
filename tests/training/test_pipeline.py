"""Stages, capture modes and more GPUs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from training_plans import REAL_TRAINERS, levels, plan, scenario

from dspark_calc.core.errors import InputError
from dspark_calc.serving import plan_serving
from dspark_calc.training import plan_training

every_trainer = pytest.mark.parametrize("trainer", REAL_TRAINERS)


def test_the_default_is_the_papers_plan_and_runs():
    result = plan()
    assert (result.steps, result.drafter_params, round(result.cache_bytes / 1e12)) == (26_160, 615_221_249, 38)
    assert set(levels(result).values()) == {"note"}
    assert result.limited_by == "gpu"
    assert result.seconds_range.low < result.total_seconds < result.seconds_range.high
    assert result.cost_range.low < result.total_cost < result.cost_range.high


def test_qwen3_8b_fits_an_h100_and_not_an_rtx_5090():
    result = plan("Qwen/Qwen3-8B")
    assert (result.drafter_params, round(result.cache_bytes / 1e12, 1)) == (1_126_422_017, 60.8)
    assert result.fits
    assert not plan("Qwen/Qwen3-8B", device="rtx_5090").fits


def test_the_cache_follows_each_trainers_padding():
    terabytes = {trainer: plan(trainer=trainer).cache_bytes / 1e12 for trainer in REAL_TRAINERS}
    assert [round(terabytes[trainer]) for trainer in REAL_TRAINERS] == [38, 38, 38, 169]
    # SpecForge would store the padding of any larger batch.
    assert plan(trainer="specforge").stage("capture").batch == 1


def test_deepspec_pays_for_padded_anchors_and_specforge_does_not():
    short = {"mean_tokens": 100, "max_tokens": 100, "answer_share": 0.5}
    for trainer, growth in (("deepspec", 2), ("specforge", 1)):
        few, many = (plan(trainer=trainer, anchors=anchors, **short) for anchors in (256, 512))
        assert many.micro_step_matmul_flops / few.micro_step_matmul_flops == pytest.approx(growth, rel=0.01)
        assert many.trained_positions == few.trained_positions


def test_time_follows_the_mean_length_and_memory_the_longest():
    base, longer_mean, longer_cut = (
        plan(device="l40s", **fields) for fields in ({}, {"mean_tokens": 2000}, {"max_tokens": 32_768})
    )
    assert longer_mean.peak_tensor_bytes == base.peak_tensor_bytes < longer_cut.peak_tensor_bytes
    assert longer_cut.step_seconds == base.step_seconds < longer_mean.step_seconds


def test_the_peak_adds_the_reserve_and_the_context():
    result = plan(allocator_reserve=0.25, context_gib=2)
    assert result.peak_memory_bytes == pytest.approx(1.25 * result.peak_tensor_bytes + 2 * 2**30, abs=2)


def test_compiling_is_off_by_default_and_gains_nothing():
    assert plan(torch_compile="on").step_seconds == plan().step_seconds
    assert (plan().doubts, plan(torch_compile="on").doubts) == ((), ("compile",))


@given(st.sampled_from(REAL_TRAINERS), st.sampled_from(["offline", "online"]), st.booleans(), st.integers(1, 20))
def test_the_stages_add_up(trainer, capture, regenerate, epochs):
    result = plan(trainer=trainer, capture=capture, regenerate=regenerate, epochs=epochs)
    in_turn = [stage for stage in result.stages if not stage.alongside]
    assert result.total_seconds == pytest.approx(sum(stage.seconds.middle for stage in in_turn))
    assert result.disk_bytes == pytest.approx(sum(stage.disk_bytes for stage in result.stages), abs=3)
    assert result.stage("train").seconds.middle == pytest.approx(result.steps * result.step_seconds)
    assert (result.stage("regenerate") is not None) == regenerate
    assert (result.cache_bytes == 0) == (capture == "online")


@every_trainer
def test_twice_the_samples_take_twice_the_cache_and_time(trainer):
    once, twice = (plan(trainer=trainer, samples=samples) for samples in (512_000, 1_024_000))
    assert twice.cache_bytes == pytest.approx(2 * once.cache_bytes)
    assert twice.total_seconds == pytest.approx(2 * once.total_seconds, rel=0.02)


def test_a_slow_disk_sets_the_pace_of_training_and_capture():
    result = plan(storage="hdd")
    assert result.limited_by == "disk"
    assert result.stage("train").seconds.middle == pytest.approx(10 * result.cache_bytes / 0.21e9, rel=1e-3)
    assert result.stage("capture").seconds.middle == pytest.approx(result.cache_bytes / 0.21e9)


def test_deepspec_saves_every_gpus_optimizer_every_3000_steps():
    trainable, frozen = 615_221_249, 777_912_320
    assert plan().stage("checkpoints").disk_bytes == 9 * (2 * (trainable + frozen) + 8 * 12 * trainable)


def test_the_target_may_not_fit_where_the_drafter_does():
    whole, split = (plan("Qwen/Qwen3-235B-A22B", trainer=trainer) for trainer in ("deepspec", "specforge"))
    assert (whole.stage("train").fits, whole.stage("capture").fits, whole.fits) == (True, False, False)
    assert (split.fits, split.stage("capture").gpus_per_target) == (True, 8)


def test_capture_batches_only_where_that_beats_its_padding_and_leaves_room():
    def batch(target="Qwen/Qwen3-4B", **fields):
        return plan(target, **fields).stage("capture").batch

    assert batch() <= 2 < batch("Qwen/Qwen3-0.6B")
    assert batch(mean_tokens=100, max_tokens=100) >= 8
    assert batch("Qwen/Qwen3-0.6B", max_tokens=65_536, memory_gib=16) == 1


def test_the_plan_that_ran_out_of_memory_on_an_rtx_5090_does_not_fit_and_a_smaller_one_captures_safely():
    assert not plan(device="rtx_5090", count=1, anchors=384).fits
    smaller = plan(device="rtx_5090", count=1, anchors=192)
    assert (smaller.fits, smaller.tight) == (True, False)
    assert smaller.stage("capture").batch <= 4


def test_the_plan_that_just_ran_on_an_rtx_4090_is_tight():
    result = plan(device="rtx_4090", count=1, anchors=192)
    assert (result.fits, result.tight, levels(result)["tight_fit"]) == (True, True, "warning")


def test_regeneration_runs_at_the_rate_that_serve_gives():
    start = scenario("Qwen/Qwen3-32B", device="h200", count=1, mean_tokens=1000)
    stage = plan_training(start).stage("regenerate")
    load = {"device": "h200", "users": stage.batch, "prompt_tokens": 200, "answer_tokens": 800}
    served = plan_serving(start.changed({f"serving.{name}": value for name, value in load.items()}))
    assert stage.tokens_per_second == pytest.approx(stage.batch * 800 / served.plain.answer_seconds, rel=0.1)


@pytest.mark.parametrize(("count", "batch", "rounded"), [(7, 512, 511), (4, 513, 512), (3, 512, 513), (8, 2, 8)])
def test_the_global_batch_follows_the_gpus(count, batch, rounded):
    result = plan(count=count, global_batch=batch)
    assert result.total_seconds == plan(count=count, global_batch=rounded).total_seconds
    assert levels(result)["rounded_batch"] == "note"


def test_online_on_separate_gpus_runs_at_the_slower_side():
    online = {"trainer": "specforge", "capture": "online", "capture_tokens_per_second": 20_000}
    starved, fed = plan(**online, capture_gpus=1), plan(**online)
    assert (starved.limited_by, starved.step_seconds) == ("capture", pytest.approx(512 * 923 / 20_000))
    assert fed.limited_by == "gpu"
    assert plan(**online, capture_gpus=fed.capture_gpus - 1).limited_by == "capture"
    assert fed.gpu_hours == pytest.approx((8 + fed.capture_gpus) * fed.total_seconds / 3600, rel=1e-3)


def test_online_on_the_same_gpus_takes_turns_and_holds_the_target():
    offline, online = (
        plan(trainer="automodel"),
        plan(trainer="automodel", capture="online", capture_tokens_per_second=1e4),
    )
    assert online.step_seconds == pytest.approx(offline.step_seconds + 512 * 4096 / 8 / 1e4)
    assert online.peak_tensor_bytes - offline.peak_tensor_bytes == 2 * online.job.target.params
    assert online.capture_gpus == 0


def test_automodel_splits_a_target_only_when_it_must():
    small, large = (
        plan(target, trainer="automodel", capture="online") for target in ("Qwen/Qwen3-8B", "Qwen/Qwen3-32B")
    )
    assert [result.stage("train").gpus_per_target for result in (small, large)] == [1, 8]
    assert large.fits


@pytest.mark.parametrize(
    ("trainer", "shrinks"), [("deepspec", False), ("specforge", True), ("speculators", False), ("automodel", True)]
)
def test_only_sharded_state_shrinks_with_more_gpus(trainer, shrinks):
    two, eight = (plan(trainer=trainer, count=count).peak_tensor_bytes for count in (2, 8))
    assert eight < two if shrinks else eight == two


@every_trainer
def test_a_slow_link_slows_several_gpus_but_not_one(trainer):
    slow = {"trainer": trainer, "link": "ethernet_1g"}
    assert plan(**slow).limited_by == "link"
    assert plan(**slow, count=1).step_seconds == plan(trainer=trainer, count=1).step_seconds


def test_more_gpus_than_a_node_holds_talk_over_the_network():
    assert [plan(count=count).job.machine.link.id for count in (8, 16)] == ["nvlink4", "ib_ndr"]


def test_speculators_steps_every_row_whatever_the_batch_settings():
    usual, odd = (
        plan(trainer="speculators", count=3),
        plan(trainer="speculators", count=3, global_batch=1, micro_batch=4),
    )
    assert (odd.step_seconds, odd.peak_tensor_bytes) == (usual.step_seconds, usual.peak_tensor_bytes)
    assert usual.steps == pytest.approx(10 * 1_339_825 * 923 / 4096 / 3, rel=1e-4)


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        ({"samples": 511}, "data.samples", "at least one global batch"),
        ({"mean_tokens": 4097}, "data.mean_tokens", "above the longest"),
        ({"captured_layers": 36}, "drafter.captured_layers", "at most 35"),
        ({"log": "loss went down"}, "training.log", "DeepSpec"),
    ],
)
def test_refusals_name_the_field_and_the_cause(fields, field, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        plan(**fields)
    assert refusal.value.field == field


def test_a_measured_step_re_estimates_training_and_narrows_its_range():
    estimated, measured = plan(), plan(measured_step_seconds=10)
    assert measured.stage("train").seconds.middle == 10 * 26_160
    assert measured.stage("train").seconds.high == pytest.approx(1.05 * 10 * 26_160)
    assert measured.stage("capture") == estimated.stage("capture")
    assert measured.total_cost > estimated.total_cost


def test_a_pasted_log_calibrates_too():
    log = (
        "epoch=1 step=100/26160 loss=2.1 | elapsed=10.0min | remaining=2606.0min\n"
        "epoch=1 step=200/26160 loss=1.9 | elapsed=20.0min | remaining=2596.0min"
    )
    assert plan(log=log).step_seconds == pytest.approx(6, rel=0.01)


def test_the_range_widens_where_nothing_was_measured():
    measured, other = (plan(trainer="specforge", device=device).stage("train").seconds for device in ("h200", "l40s"))
    assert measured.high / measured.middle == pytest.approx(1.15)
    assert other.high / other.middle == pytest.approx(1.5)


@pytest.mark.parametrize("trainer", [*REAL_TRAINERS, "rule_of_thumb"])
def test_an_unknown_rate_is_asked_for_and_sizes_are_still_given(trainer):
    result = plan(trainer=trainer, device="m3_ultra", capture="online", regenerate=True)
    assert (result.step_seconds, result.total_seconds, result.total_cost) == (None, None, None)
    assert result.fits
    assert "missing_rate" in levels(result)
    assert plan(trainer=trainer, device="m3_ultra", tflops=28).total_seconds > plan(trainer=trainer).total_seconds
