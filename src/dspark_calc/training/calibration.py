"""A typed step or a trainer's log is a measurement of the run that it came from, which may not be this plan."""

import math
from collections.abc import Iterator
from dataclasses import replace

from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Notice
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.measured import as_measured, changed_since, parts_changed
from dspark_calc.training.amount import pilot_amount, with_amount
from dspark_calc.training.estimate import Estimate
from dspark_calc.training.job import Job, job_of
from dspark_calc.training.logs import FIELD as LOG
from dspark_calc.training.logs import Reading, read_log
from dspark_calc.training.pipeline import estimate_run
from dspark_calc.training.trainers import TRAINERS

_STEP = "training.measured_step_seconds"
_DECISIVE = {"training.device", "training.trainer", "training.tflops", "training.bandwidth_gb_s"}
"""Our error on one device and trainer says nothing about our error on another."""
_SURPRISING_RATIO = 3
_PLAUSIBLE_RATIO = 2
_SAME_STEPS = 0.05
"""A trainer drops samples that it cannot use, so its run may be this much shorter than planned."""


def calibrated(job: Job) -> tuple[Job, list[Notice]]:
    """The job with the step that was measured on it, or with the factor that a step measured elsewhere gives it."""
    scenario, inputs = job.scenario, job.inputs
    if inputs.trainer not in TRAINERS:
        return job, []
    readings = {_STEP: Reading(inputs.trainer, inputs.measured_step_seconds)}
    if inputs.log:
        readings[LOG] = read_log(inputs.log)
    found = list(_length_notices(scenario, readings[LOG])) if inputs.log else []
    timed = [path for path, reading in readings.items() if reading.step_seconds]
    for path in sorted(timed, key=lambda path: bool(changed_since(scenario, path))):
        reading, changed = readings[path], changed_since(scenario, path)
        if reading.trainer != inputs.trainer or _DECISIVE & changed.keys():
            wording = "Your {measurement} is from another device or trainer, so this plan's step is an estimate."
            facts = {"measurement": "trainer log" if path == LOG else "measured step"}
            found.append(Notice("outdated_measurement", "warning", wording, facts, "Clear it", {path: None}))
        elif result := _following(job, path, reading):
            return result[0], [*found, result[1]]
    return job, found


def _following(job: Job, path: str, reading: Reading) -> tuple[Job, Notice] | None:
    scenario, seconds = job.scenario, reading.step_seconds or 0
    try:
        run, estimate = _source_of(as_measured(scenario, path), reading, may_be_pilot=path == LOG)
    except InputError:
        return None
    if not estimate.step_seconds:
        return None
    ratio, batch = seconds / estimate.step_seconds, run.inputs.whole_batch
    facts: dict[str, float | str] = {
        "measured_seconds": seconds,
        "estimated_seconds": estimate.step_seconds,
        "step_ratio": ratio,
        "batch_count": batch,
    }
    scaled = "It took {step_ratio} our estimate for that run, and so does the step here."
    if changed_since(scenario, path):
        code, wording = "calibrated_elsewhere", "Your step was measured before the {parts} changed. " + scaled
        job, facts["parts"] = replace(job, step_scale=ratio), parts_changed(scenario, [path])
    elif batch != job.inputs.whole_batch:
        code, job = "calibrated_elsewhere", replace(job, step_scale=ratio)
        wording = (
            "This log is read as a pilot's, with a global batch of {batch_count} and a step of {measured_seconds}. "
        )
        wording += scaled
    else:
        code, job = "calibrated", replace(job, measured_step_seconds=seconds)
        wording = (
            "Training time follows your measured step of {measured_seconds}; the estimate was {estimated_seconds}."
        )
    doubtful = not (1 / _SURPRISING_RATIO < ratio < _SURPRISING_RATIO and _has_steps_of(reading, estimate))
    wording += " Check that its run had a global batch of {batch_count}." if doubtful else ""
    return job, Notice(code, "warning" if doubtful else "note", wording, facts, "Clear the measurement", {path: None})


def _source_of(then: Scenario, reading: Reading, *, may_be_pilot: bool) -> tuple[Job, Estimate]:
    """The plan or its pilot, whose batch is smaller: by the batch or steps that a log states, else by its pace."""

    def estimated(scenario: Scenario) -> tuple[Job, Estimate]:
        job = job_of(scenario)
        return job, estimate_run(job, TRAINERS[job.inputs.trainer])

    def miss(run: tuple[Job, Estimate]) -> float:
        return abs(math.log((reading.step_seconds or 1) / (run[1].step_seconds or 1)))

    inputs = then.training
    if reading.global_batch:
        return estimated(then.changed({"training.global_batch": reading.global_batch}))
    own = estimated(then)
    if not may_be_pilot or (reading.total_steps and _has_steps_of(reading, own[1])):
        return own
    entered = [(inputs.pilot_samples, inputs.pilot_epochs or then.data.epochs)] if inputs.pilot_samples else []
    amounts = [*entered, pilot_amount(then.data)]
    pilots = [estimated(then.changed(with_amount(inputs, *each))) for each in amounts if each[0] >= inputs.whole_batch]
    if reading.total_steps:
        return next((run for run in pilots if _has_steps_of(reading, run[1])), own)
    return min([own, *(run for run in pilots if miss(run) < math.log(_PLAUSIBLE_RATIO))], key=miss)


def _has_steps_of(reading: Reading, run: Estimate) -> bool:
    return reading.total_steps is None or math.isclose(reading.total_steps, run.steps, rel_tol=_SAME_STEPS)


def _length_notices(scenario: Scenario, reading: Reading) -> Iterator[Notice]:
    inputs = scenario.training
    if reading.question:
        yield Notice("log_question", "warning", reading.question)
    length = round(reading.accepted_length(scenario.serving.workload) or 0, 2)
    if length and length != inputs.pilot_length:
        samples, epochs = pilot_amount(scenario.data)
        entry = {} if inputs.pilot_samples else {"training.pilot_samples": samples, "training.pilot_epochs": epochs}
        wording = "This log shows an accepted length of {length}, measured {basis}."
        facts = {"length": f"{length:.2f}", "basis": reading.length_basis}
        remedy = f"Use it as the result of a pilot of {inputs.pilot_samples or samples:,} samples"
        yield Notice("logged_length", "note", wording, facts, remedy, {**entry, "training.pilot_length": length})
