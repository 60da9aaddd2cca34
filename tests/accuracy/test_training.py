"""The training model against every trace and published run in the catalog."""

import json

import pytest

from dspark_calc.accuracy.training import (
    drafter_checks,
    left_out_errors,
    measured_runs,
    out_of_memory_runs,
    run_checks,
    score_of,
    traces,
)
from dspark_calc.scenario.training import CONTEXT_GIB
from dspark_calc.training import efficiency
from dspark_calc.training.trainers import TRAINERS
from tools import fit_training


def each_trace(*trainers):
    found = [trace for trainer in trainers for trace in traces(trainer)]
    names = [f"{each.row['trainer']} {each.row['target']} {each.row['tokens']} {each.row['changes']}" for each in found]
    return pytest.mark.parametrize("trace", found, ids=names)


@each_trace(*TRAINERS)
def test_parameters_are_exact_and_flops_within_half_a_percent(trace):
    assert trace.plan.drafter_params == trace.row["drafter_params"]
    assert abs(trace.flops_error) < 0.005


@each_trace("deepspec")
def test_deepspec_cache_is_exact_and_its_peak_within_one_percent(trace):
    assert trace.plan.cache_bytes_per_token == trace.row["cache_bytes_per_token"]
    assert abs(trace.peak_error) < 0.01


@each_trace("specforge", "automodel")
def test_the_peak_is_within_two_percent(trace):
    assert abs(trace.peak_error) < 0.02


@each_trace("speculators")
def test_the_compiled_peak_lies_between_floor_and_ceiling(trace):
    assert trace.row["compiled_floor_bytes"] <= trace.plan.peak_tensor_bytes <= trace.row["peak_tensor_bytes"]


@each_trace("speculators")
def test_muon_flops_match(trace):
    muon = trace.plan.workings.run_flops["optimizer"] / trace.plan.steps
    assert muon == pytest.approx(trace.row["optimizer_flops"], rel=1e-3)


@each_trace(*TRAINERS)
def test_eager_kernel_traffic_is_within_seven_percent(trace):
    job, trainer = trace.plan.job, TRAINERS[trace.plan.trainer]
    shapes = trainer.mean_shapes(job)
    eager_share = efficiency.FITTED.compiled_traffic_share if trainer.compiles else 1
    traffic = (trainer.loss_bytes(job, shapes) + trainer.backbone_bytes(job, shapes)).value / eager_share
    assert traffic == pytest.approx(trace.row["other_kernel_bytes"], rel=0.07)


@pytest.mark.parametrize("trainer", TRAINERS)
def test_the_catalog_holds_every_reference_trace_with_default_settings(shared, trainer):
    cases = json.loads((shared / "data" / "traces" / f"{trainer}.json").read_bytes())["cases"]
    default = [case for case in cases if case["recipe"].get("optimizer") != "adamw"]
    default = [case for case in default if case["recipe"].get("loss_chunk_blocks") != 0]
    wanted = {(case["measured"]["matmul_flops"], case["measured"]["trainable_params"]) for case in default}
    assert {(trace.row["matmul_flops"], trace.row["drafter_params"]) for trace in traces(trainer)} == wanted


@pytest.mark.parametrize(
    ("figure", "limit"),
    [("peak_tensor_bytes", 0.10), ("step_seconds", 0.15), ("cache_bytes", 0.005), ("capture_memory_bytes", 0.02)],
)
def test_measured_runs(figure, limit):
    assert score_of(run_checks(figure, short_of_memory=False)).worst_error < limit


def test_a_run_short_of_memory_holds_the_same_tensors_and_stays_within_the_wide_range():
    assert score_of(run_checks("peak_tensor_bytes", short_of_memory=True)).worst_error < 0.01
    for check in run_checks("step_seconds", short_of_memory=True):
        assert 1 < 1 / (1 + check.prediction.error) < efficiency.UNMEASURED_STEP.high


def test_published_drafters_are_counted_exactly():
    assert score_of(drafter_checks()).worst_error == 0


def test_runs_that_ran_out_of_memory_do_not_fit():
    assert [run.estimate().fits for run in out_of_memory_runs()] == [False] * 4
    assert not out_of_memory_runs()[-1].estimate().stage("capture").fits


def test_the_range_of_a_step_is_the_worst_measured_error_rounded_up():
    worst = max(abs(1 / (1 + each.prediction.error) - 1) for each in run_checks("step_seconds", short_of_memory=False))
    for width in (1 - efficiency.MEASURED_STEP.low, efficiency.MEASURED_STEP.high - 1):
        assert worst <= width < worst + 0.05


def test_the_range_of_capture_covers_every_measured_rate():
    for check in run_checks("capture_tokens_per_second"):
        assert efficiency.CAPTURE.low < 1 + check.prediction.error < efficiency.CAPTURE.high


def test_only_measured_trainers_and_devices_get_the_narrow_range():
    timed = [run.job.inputs for run in measured_runs() if "step_seconds" in run.measured]
    assert {id for id in TRAINERS if TRAINERS[id].has_measured_steps} == {inputs.trainer for inputs in timed}
    assert set(efficiency.MEASURED_DEVICES) == {inputs.device for inputs in timed}


@pytest.mark.parametrize("trainer", TRAINERS)
def test_the_shipped_traffic_is_the_result_of_its_refit(trainer):
    fit = fit_training.fit_traffic(TRAINERS[trainer])
    assert fit.result == TRAINERS[trainer].card.traffic
    assert fit.shipped == pytest.approx(fit.refitted, rel=0.07)


@pytest.mark.slow
def test_the_shipped_constants_and_their_score_are_the_result_of_the_refit():
    shipped = efficiency.FITTED._asdict()
    assert (
        fit_training.fit_step(shipped).result | fit_training.fit_capture(shipped).refitted | fit_training.fit_memory()
        == shipped
    )
    assert fit_training.left_out_errors() == pytest.approx(left_out_errors(), abs=0.011)


@pytest.mark.slow
def test_a_constant_that_is_off_is_rewritten():
    fit = fit_training.fit_step(efficiency.FITTED._replace(bandwidth_share=0.68)._asdict())
    assert fit.result == fit.refitted != fit.shipped


def test_the_wide_range_covers_each_trainer_left_out_of_the_fit():
    low, high = efficiency.UNMEASURED_STEP
    assert [low < 1 / (1 + error) < high for error in left_out_errors().values()] == [True] * 3


def test_a_plan_that_is_not_tight_would_have_held_every_measured_run():
    for run in measured_runs():
        if taken := run.measured.get("peak_memory_bytes"):
            machine, predicted = run.job.machine, run.predicted("peak_memory_bytes")
            assert taken <= predicted * machine.capacity_bytes / machine.roomy_bytes, run.name
            assert predicted < 1.12 * taken, run.name
        assert run.measured.get("cuda_context_bytes", 0) <= CONTEXT_GIB * 2**30


def test_the_whole_plan_that_finished_is_called_tight_and_its_files_are_counted():
    [run] = [run for run in measured_runs() if "checkpoint_bytes" in run.measured]
    assert (run.estimate().fits, run.estimate().tight) == (True, True)
    for figure in ("cache_bytes", "checkpoint_bytes"):
        assert run.predicted(figure) == pytest.approx(run.measured[figure], rel=0.01)
