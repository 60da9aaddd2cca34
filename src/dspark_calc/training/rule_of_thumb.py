"""The usual estimate: 6 FLOPs for each weight and position, at an assumed share of the device's rating."""

from dspark_calc.core.quantity import Quantity, ceil, floor, given, largest, smallest
from dspark_calc.core.results import Breakdown, Range
from dspark_calc.hardware import GIB
from dspark_calc.training.estimate import Bottleneck, Estimate, RunTiming, Stage, Workings
from dspark_calc.training.job import Job
from dspark_calc.training.shapes import Formulas
from dspark_calc.training.sizes import params_by_part

RULE_OF_THUMB = "rule_of_thumb"
_START_SECONDS = 600
_CONTEXT_BYTES = 1.5 * GIB


def estimate_by_rule(job: Job) -> Estimate:
    drafter = params_by_part(tuple(tensor for tensor in job.drafter.tensors if tensor.is_matrix))
    weights = given("D", drafter.total, "weights in the drafter's matrices")
    hidden = given("H", job.drafter.hidden_size, "hidden size")
    block = given("B", job.drafter.block_size, "block size")
    fitting = smallest(given("anchors", job.inputs.anchors, "the setting"), floor(job.mean_tokens / block))
    anchors = largest(fitting, 1).named("a", "anchors for each sample")
    in_micro_step = (given("b", job.inputs.micro_batch, "micro-batch") * anchors * block).named(
        "P", "positions at once"
    )
    positions = (job.samples * job.epochs * anchors * block).named("Pall", "positions over all epochs")
    captured = given("K", job.drafter.captured_layers, "captured layers")
    per_token = Breakdown("count", {"hidden states in bf16": 2 * hidden * (captured + 1), "token ids and masks": 6})
    cache = job.samples * job.mean_tokens * given("c", per_token.total, "cache bytes for a token")
    cache_bytes = 0 if job.online else round(cache.value)
    tensors = _tensors(job, weights, in_micro_step * hidden)
    memory = Breakdown("memory_bytes", {**tensors.terms, "CUDA context": _CONTEXT_BYTES})
    flops = _run_flops(job, weights, positions, hidden)
    steps = ceil(job.samples * job.epochs / job.global_batch).named("steps", "optimizer steps")
    timing = _timing(job, flops, cache, steps)
    fits = memory.total <= job.machine.capacity_bytes
    seconds = Range(*[timing.stages.total] * 3) if timing else None
    stage = Stage(
        name="train",
        gpus=job.inputs.count,
        seconds=seconds,
        disk_bytes=cache_bytes,
        memory_bytes=round(memory.total),
        fits=fits,
    )
    micro_step = Breakdown("flops", {"drafter": 6 * weights * in_micro_step})
    return Estimate(
        trainer=RULE_OF_THUMB,
        drafter_params=round(drafter.total),
        cache_bytes_per_token=round(per_token.total),
        cache_bytes=cache_bytes,
        micro_step_matmul_flops=round(micro_step.total),
        peak_tensor_bytes=round(tensors.total),
        peak_memory_bytes=round(memory.total),
        fits=fits,
        step_seconds=timing.estimated_step_seconds if timing else None,
        total_seconds=timing.stages.total if timing else None,
        steps=round(steps.value),
        trained_positions=round(positions.value),
        disk_bytes=cache_bytes,
        capture_gpus=0,
        stages=(stage,),
        workings=Workings(
            drafter=drafter,
            cache_per_token=per_token,
            disk=Breakdown("bytes", {} if job.online else {"cache": cache}),
            memory=memory,
            peak_moment="the backward pass",
            moments={"the backward pass": tensors},
            micro_step_flops=micro_step,
            run_flops=flops,
            timing=timing,
        ),
    )


def _tensors(job: Job, weights: Quantity, hidden_states: Quantity) -> Breakdown:
    terms: Formulas = {
        "weights": 2 * weights,
        "gradients": 2 * weights,
        "optimizer": 8 * weights,
        "activations": 12 * hidden_states,
    }
    if job.online:
        terms["target"] = given("Z", job.target.weight_bytes, "bytes of the target as stored")
    return Breakdown("memory_bytes", terms)


def _run_flops(job: Job, weights: Quantity, positions: Quantity, hidden: Quantity) -> Breakdown:
    layers = given("L", job.drafter.layers, "drafter layers")
    target = given("Wt", job.target.body_matmul_params, "active weights of the target, without embedding and head")
    one_pass = 2 * job.samples * job.mean_tokens * target
    terms: Formulas = {
        "drafter matmuls": 6 * weights * positions,
        "drafter attention": 4 * positions * job.mean_tokens * hidden * layers,
        "target": job.epochs * one_pass if job.online else one_pass,
    }
    return Breakdown("flops", terms)


def _timing(job: Job, flops: Breakdown, cache: Quantity, steps: Quantity) -> RunTiming | None:
    if job.machine.rated_flops_per_second is None:
        return None
    rating = given("rate", job.machine.rated_flops_per_second, "the device's rating, FLOP/s")
    speed = job.gpus * rating * given("MFU", job.inputs.mfu, "share of the rating that is reached")
    overhead = given("overhead", job.inputs.overhead, "for all that is left out")
    computing = (given("C", flops.total, "FLOPs of the whole run") / speed).named("compute", "seconds of computing")
    reading = (job.epochs * cache / job.read_rate).named("reads", "seconds of reading the cache")
    sides: dict[Bottleneck, Breakdown] = {"gpu": Breakdown("seconds", {"compute": overhead * computing / steps})}
    if not job.online:
        sides["disk"] = Breakdown("seconds", {"cache reads": overhead * reading / steps})
    slowest = max(sides, key=lambda name: sides[name].total)
    run = overhead * (computing if job.online else largest(computing, reading))
    return RunTiming(
        stages=Breakdown("seconds", {"train": run, "start-up": _START_SECONDS}),
        step_sides=sides,
        estimated_step_seconds=sides[slowest].total,
        limited_by=slowest,
    )
