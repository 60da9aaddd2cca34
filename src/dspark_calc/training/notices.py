"""Where a plan cannot work as entered, or is likely to disappoint."""

from collections.abc import Iterator
from dataclasses import replace

from dspark_calc.acceptance import ENOUGH_STEPS
from dspark_calc.core.results import Notice
from dspark_calc.drafter.listings import example_of, kin_of
from dspark_calc.scenario import Scenario
from dspark_calc.training.estimate import Estimate, Stage
from dspark_calc.training.job import Job
from dspark_calc.training.variants import batch_for_enough_steps, divided

TIGHT_SHARE = 0.05
NEAR_CUT_OFF = 0.75
UNCALIBRATED = {"training.measured_step_seconds": None, "training.log": ""}
OVER_BUDGET, PAST_DEADLINE = "over_budget", "past_deadline"
DISK_CODES = ("disk", "storage_tier")
_SURPRISING_RATIO = 3


def is_tight(job: Job, estimate: Estimate) -> bool:
    return 0 <= 1 - estimate.peak_memory_bytes / job.machine.capacity_bytes < TIGHT_SHARE


def memory_notices(job: Job, estimate: Estimate) -> Iterator[Notice]:
    for stage in estimate.stages:
        if not stage.fits:
            yield _too_large(job, stage)
    if is_tight(job, estimate):
        wording = (
            "The fit is tight: {spare_memory_bytes} is left. Such runs can slow down or fail late, as memory fragments."
        )
        spare = job.machine.capacity_bytes - estimate.peak_memory_bytes
        yield Notice("tight_fit", "warning", wording, {"spare_memory_bytes": spare})


def _too_large(job: Job, stage: Stage) -> Notice:
    facts: dict[str, float | str] = {
        "needed_memory_bytes": stage.memory_bytes or 0,
        "card_memory_bytes": job.machine.capacity_bytes,
        "device": job.machine.device.name,
        "stage": stage.name,
        "gpu_count": stage.gpus_per_target or 1,
    }
    if stage.name == "train":
        need = "Training needs {needed_memory_bytes} of memory on each GPU"
    elif stage.gpus_per_target == 1:
        need = "To {stage}, the target needs {needed_memory_bytes} of memory on one GPU"
    else:
        need = "To {stage}, the target needs {needed_memory_bytes} of memory on each of {gpu_count} GPUs"
    return Notice(f"{stage.name}_memory", "problem", need + ", and the {device} has {card_memory_bytes}.", facts)


def disk_notices(job: Job, estimate: Estimate) -> Iterator[Notice]:
    machine = job.machine
    tier_bytes = 1e12 * (machine.storage.typical_capacity_tb or 0)
    facts: dict[str, float | str] = {
        "what": "The checkpoints need" if job.online else "The cache and checkpoints need",
        "needed_bytes": estimate.disk_bytes,
        "tier": machine.storage.name,
        "tier_bytes": tier_bytes,
        "free_bytes": machine.disk_bytes or 0,
    }
    if estimate.disk_bytes == estimate.cache_bytes:
        facts["what"] = "The cache needs"
    short = machine.disk_bytes is not None and estimate.disk_bytes > machine.disk_bytes
    if short and job.inputs.disk_tb:
        yield Notice("disk", "problem", "{what} {needed_bytes} of disk, and you have {free_bytes}.", facts)
    elif 0 < tier_bytes < estimate.disk_bytes:
        wording = "{what} {needed_bytes}, and this storage tier ({tier}) typically holds {tier_bytes}."
        yield Notice("storage_tier", "problem" if short else "warning", wording, facts)


def data_notices(job: Job, estimate: Estimate) -> Iterator[Notice]:
    data = job.data
    if not estimate.trained_positions:
        wording = "Only answer tokens are learned from, and this answer share leaves none."
        yield Notice("no_answers", "problem", wording)
    if data.mean_tokens >= NEAR_CUT_OFF * data.max_tokens:
        wording = (
            "The mean length, {mean_count} tokens, is near the cut-off of {longest_count}. Unless all samples are "
            "about that long, many will be truncated and lose their answers."
        )
        yield Notice(
            "near_cut_off", "warning", wording, {"mean_count": data.mean_tokens, "longest_count": data.max_tokens}
        )


def with_smaller_batch(job: Job, notice: Notice) -> Notice:
    """Offers that as the remedy for too few optimizer steps, where it gives enough of them."""
    sample_passes = job.data.samples * job.data.epochs
    batch = batch_for_enough_steps(job.inputs, sample_passes)
    if notice.code != "few_steps" or batch == job.inputs.global_batch or sample_passes < ENOUGH_STEPS * batch:
        return notice
    return replace(notice, remedy=f"Use a global batch of {batch}", changes={"training.global_batch": batch})


def added_gpus(job: Job, estimate: Estimate) -> Iterator[Notice]:
    """Left blank, the capture GPUs are as many as keep up with training, which can be far more than were entered."""
    inputs = job.inputs
    if inputs.capture_gpus is not None or not estimate.capture_gpus:
        return
    owned = inputs.ownership == "owned"
    wording = "Online capture adds {added_count} GPUs that run the target to the {entered_count} that you entered."
    shares = divided(inputs, estimate, inputs.count)
    yield Notice(
        "added_gpus",
        "warning" if owned or estimate.capture_gpus > inputs.count / 2 else "note",
        wording + (" The bill takes it that you own those too." if owned else " The bill includes them."),
        {"added_count": estimate.capture_gpus, "entered_count": inputs.count},
        f"Stay within {inputs.count:,} GPUs" if shares else "",
        shares or {},
    )


def limit_notices(job: Job, estimate: Estimate, cost_usd: float | None) -> Iterator[Notice]:
    budget_usd, deadline_days = job.inputs.budget_usd, job.inputs.deadline_days
    if budget_usd is not None and cost_usd and cost_usd > budget_usd:
        wording = "At about {cost_usd}, this plan is over your budget of {budget_usd}."
        yield Notice(OVER_BUDGET, "warning", wording, {"cost_usd": cost_usd, "budget_usd": budget_usd})
    if deadline_days and estimate.total_seconds and estimate.total_seconds > 86400 * deadline_days:
        wording = "At about {run_seconds}, this plan misses your deadline of {deadline_seconds}."
        facts = {"run_seconds": estimate.total_seconds, "deadline_seconds": 86400 * deadline_days}
        yield Notice(PAST_DEADLINE, "warning", wording, facts)


def already_trained(scenario: Scenario, job: Job) -> Iterator[Notice]:
    kin = kin_of(scenario.target, job.target)
    if not kin or job.inputs.start_from:
        return
    (listing, named), kinship = example_of([listing for listing, _ in kin]), kin[0][1]
    facts: dict[str, float | str] = {"drafter": listing.id, "drafters": named, "target": listing.target_id}
    if kinship == "own":
        wording = "Already trained, and free: {drafters}. Decide says which to try before you train."
    elif kinship == "base":
        wording = (
            "Free, for its base model: {drafters}. Measure that on your model first: it may lose little, "
            "and a warm start costs less than this."
        )
    else:
        wording = "If this model is {target} or was made from it, try what is free first: {drafters}."
    yield Notice("already_trained", "note", wording, facts)


def time_notices(job: Job, estimate: Estimate) -> Iterator[Notice]:
    timing = estimate.workings.timing
    if timing is None:
        wording = (
            "The time and cost are unknown: no bf16 rate is on file for the {device}. "
            "Enter “Compute rate” under Hardware (training.tflops)."
        )
        yield Notice("missing_rate", "warning", wording, {"device": job.machine.device.name})
    elif measured := timing.measured_step_seconds:
        ratio = measured / timing.estimated_step_seconds
        surprising = not 1 / _SURPRISING_RATIO < ratio < _SURPRISING_RATIO
        yield Notice(
            "calibrated",
            "warning" if surprising else "note",
            "Training time follows your measured step of {measured_seconds}; the estimate was {estimated_seconds}."
            + (" Check that it is one optimizer step of this very plan." if surprising else ""),
            {"measured_seconds": measured, "estimated_seconds": timing.estimated_step_seconds},
            "Clear the measurement",
            UNCALIBRATED,
        )
