"""Where a plan cannot work as entered, or is likely to disappoint."""

from collections.abc import Iterator
from dataclasses import replace

from dspark_calc.acceptance import ENOUGH_STEPS
from dspark_calc.core.results import Notice
from dspark_calc.drafter.listings import example_of, kin_of
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.measured import is_current
from dspark_calc.scenario.training import CONTEXT_GIB
from dspark_calc.training.amount import batch_for_enough_steps
from dspark_calc.training.edits import divided
from dspark_calc.training.estimate import Estimate, Stage
from dspark_calc.training.job import Job
from dspark_calc.training.trainers import trainer_or_reference

NEAR_CUT_OFF = 0.75
OVER_BUDGET, PAST_DEADLINE = "over_budget", "past_deadline"
DISK_CODES = ("disk", "storage_tier")
_USUAL_GPUS_PER_MACHINE = 8


def memory_notices(job: Job, estimate: Estimate) -> Iterator[Notice]:
    for stage in estimate.stages:
        if not stage.fits:
            yield _too_large(job, stage)
    if estimate.tight:
        wording = (
            "The fit is tight: the run takes all or nearly all of the card's {card_memory_bytes}. Such runs are "
            "slower, and can fail late as memory fragments."
        )
        yield Notice("tight_fit", "warning", wording, {"card_memory_bytes": job.machine.capacity_bytes})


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
        "needed_bytes": estimate.disk_bytes,
        "tier": machine.storage.name,
        "tier_bytes": tier_bytes,
        "free_bytes": machine.disk_bytes or 0,
    }
    short = machine.disk_bytes is not None and estimate.disk_bytes > machine.disk_bytes
    if short and job.inputs.disk_tb:
        yield Notice("disk", "problem", "The run needs {needed_bytes} of disk, and you have {free_bytes}.", facts)
    elif 0 < tier_bytes < estimate.disk_bytes:
        wording = "The run needs {needed_bytes} of disk, and this storage tier ({tier}) typically holds {tier_bytes}."
        yield Notice("storage_tier", "problem" if short else "warning", wording, facts)


def machine_notices(job: Job, estimate: Estimate) -> Iterator[Notice]:
    machine, nodes = job.machine, job.machine.nodes
    most = machine.device.gpus_per_machine
    if nodes.machines > 1 and (nodes.gpus_each < most or most < _USUAL_GPUS_PER_MACHINE):
        wording = (
            "These {gpus_count} GPUs take {machines_count} machines with {each_count} on each. They need shared "
            "storage and the link that this plan assumes ({link}). Check that you can get both."
        )
        counts = {"gpus_count": job.inputs.count, "machines_count": nodes.machines, "each_count": nodes.gpus_each}
        yield Notice("smaller_machines", "warning", wording, {**counts, "link": machine.link.name})
    by_server = not trainer_or_reference(job.inputs.trainer).runs_target_itself
    served = (stage for stage in estimate.stages if stage.fits and (by_server or stage.name == "regenerate"))
    if (copy_gpus := max((stage.gpus_per_target or 1 for stage in served), default=1)) > most:
        wording = (
            "One copy of the target needs {copy_count} GPUs, and a machine holds {most_count}. The commands start its "
            "server on one machine, so you must add the server's flags for several."
        )
        yield Notice("spans_machines", "warning", wording, {"copy_count": copy_gpus, "most_count": most})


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


def assumption_notices(job: Job) -> Iterator[Notice]:
    """Inputs that make a run look easier than it may be. Older links hold them as the defaults that they were."""
    inputs, decide = job.inputs, job.scenario.decide
    if not inputs.regenerate and not (decide.samples_available and decide.own_answers):
        wording = (
            "This assumes that the target itself wrote the answers in your data. With public data it has not, and such "
            "runs ended with about a quarter less accepted length."
        )
        yield Notice("own_answers", "warning", wording, {}, "Regenerate the answers", {"training.regenerate": True})
    reserve = inputs.allocator_reserve
    if (reserve is not None and reserve < job.efficiency.reserve_share) or inputs.context_gib < CONTEXT_GIB:
        wording = (
            "This allocator reserve or CUDA context is less than real runs took, so the plan may not fit as shown."
        )
        changes = {"training.allocator_reserve": None, "training.context_gib": CONTEXT_GIB}
        yield Notice("low_reserve", "warning", wording, {}, "Use the measured ones", changes)


def batch_notices(job: Job) -> Iterator[Notice]:
    inputs = job.inputs
    if inputs.whole_batch != inputs.global_batch and not trainer_or_reference(inputs.trainer).packs_rows:
        wording = "The global batch becomes {batch_count}, which divides evenly among the GPUs."
        yield Notice("rounded_batch", "note", wording, {"batch_count": inputs.whole_batch})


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
    if estimate.total_seconds is None:
        wording = (
            "The time and cost are unknown: no bf16 rate is on file for the {device}. "
            "Enter “Compute rate” under Hardware (training.tflops)."
        )
        yield Notice("missing_rate", "warning", wording, {"device": job.machine.device.name})
    elif deadline_days and estimate.total_seconds > 86400 * deadline_days:
        wording = "At about {run_seconds}, this plan misses your deadline of {deadline_seconds}."
        facts = {"run_seconds": estimate.total_seconds, "deadline_seconds": 86400 * deadline_days}
        yield Notice(PAST_DEADLINE, "warning", wording, facts)


def other_models_pilot(scenario: Scenario) -> Iterator[Notice]:
    if scenario.training.pilot_length and not is_current(scenario, "training.pilot_length"):
        wording = "Your pilot was run on another model, so this accepted length is an estimate without it."
        cleared = {f"training.pilot_{name}": None for name in ("length", "samples", "epochs")}
        yield Notice("outdated_measurement", "warning", wording, {}, "Clear it", cleared)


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
