"""The time of one optimizer step: matmuls at the compute rate, plus all other kernels at the memory bandwidth."""

import math
from typing import NamedTuple

from dspark_calc.core.quantity import Quantity, Symbol, given, largest, value_of
from dspark_calc.core.results import Breakdown
from dspark_calc.training import efficiency
from dspark_calc.training.efficiency import Spread
from dspark_calc.training.estimate import Bottleneck
from dspark_calc.training.job import Job
from dspark_calc.training.shapes import Formulas, Shapes
from dspark_calc.training.target_side import MOST_GPUS_PER_TARGET, CaptureWork, place_for_capture
from dspark_calc.training.terms import CACHE_READS, EXCHANGE, HEADS, OPTIMIZER, TARGET
from dspark_calc.training.trainers import Trainer

_OWN_SPREADS: dict[str, Spread] = {TARGET: efficiency.CAPTURE, CACHE_READS: efficiency.STORAGE}


class OptimizerStep(NamedTuple):
    sides: dict[Bottleneck, Breakdown]
    """What goes on at once. The slowest sets the pace."""
    capture_gpus: int

    @property
    def seconds(self) -> float:
        return max(side.total for side in self.sides.values())

    @property
    def limited_by(self) -> Bottleneck:
        slowest = max(self.sides, key=lambda name: self.sides[name].total)
        side = self.sides[slowest]
        return "link" if value_of(side.terms.get(EXCHANGE, 0)) > side.total / 2 else slowest

    def spread(self, on_gpu: Spread) -> Spread:
        """Each side is as unsure as its terms, and at either end another side may be the slowest."""
        low, high = (
            max(
                sum(value_of(seconds) * _OWN_SPREADS.get(term, on_gpu)[end] for term, seconds in side.terms.items())
                for side in self.sides.values()
            )
            for end in (0, 1)
        )
        return Spread(low / self.seconds, high / self.seconds)


def gpu_terms(job: Job, trainer: Trainer, shapes: Shapes, flops: Breakdown, matmul_rate: Symbol) -> Formulas:
    """The exchange is added in full, although part of it can hide behind the backward pass."""
    fit = job.efficiency
    repeats = trainer.micro_steps(job).named("j", "micro-steps on each GPU")
    compute = given("e1", fit.matmul_share, "share of the best rate that is reached, a fit") * matmul_rate
    bandwidth = given("e2", fit.bandwidth_share, "share of the bandwidth that is reached, a fit") * job.memory_rate
    head_flops = sum(value_of(flops.terms.get(head, 0)) for head in HEADS)
    heads = given("Ch", head_flops, "matmul FLOPs of the heads in a micro-step")
    layers = given("Cl", flops.total - head_flops, "matmul FLOPs of the layers in a micro-step")
    loss_bytes = trainer.loss_bytes(job, shapes).named("Oh", "bytes that the loss's other kernels move, a fit")
    layer_bytes = trainer.backbone_bytes(job, shapes).named("Ol", "bytes that the layers' other kernels move, a fit")
    attention = trainer.attention_work(job, shapes).named("Ca", "FLOPs of attention in a micro-step")
    least = fit.host_seconds + fit.host_seconds_per_layer * shapes.layers
    host = least.named("host", "the least seconds that the layers take, a fit")
    update, update_flops = trainer.optimizer_bytes(shapes) / bandwidth, trainer.optimizer_flops(shapes)
    terms: Formulas = {
        "layers": repeats * largest((layers + attention) / compute + layer_bytes / bandwidth, host),
        "heads and loss": repeats * (heads / compute + loss_bytes / bandwidth),
        OPTIMIZER: update if update_flops is None else update + update_flops / compute,
    }
    if job.inputs.count > 1:
        terms[EXCHANGE] = trainer.exchange_bytes(shapes, repeats) / _link_rate(job)
    return terms


def offline_step(job: Job, trainer: Trainer, on_gpu: Formulas, sample_bytes: Quantity) -> OptimizerStep:
    reads = trainer.samples_per_step(job) * sample_bytes / job.read_rate
    return OptimizerStep({"gpu": _gpu_side(job, on_gpu), "disk": Breakdown("seconds", {CACHE_READS: reads})}, 0)


def shared_step(
    job: Job, trainer: Trainer, shapes: Shapes, on_gpu: Formulas, capture: CaptureWork, split: bool
) -> OptimizerStep:
    """The target and the drafter take turns.

    A trainer that shards the target itself gathers all but its experts in every micro-step. A server leaves its
    weights where they are.
    """
    terms = on_gpu | {TARGET: _target_gpu_seconds(job, trainer, capture) / job.gpus}
    if split and trainer.runs_target_itself:
        params = job.target.params - job.target.routed_expert_params
        gathered = given("Zd", 2 * params, "bytes of the target in bf16, without its routed experts")
        terms[EXCHANGE] += trainer.micro_steps(job) * gathered * shapes.foreign_share / _link_rate(job)
    return OptimizerStep({"gpu": _gpu_side(job, terms)}, 0)


def served_step(job: Job, trainer: Trainer, on_gpu: Formulas, capture: CaptureWork) -> OptimizerStep:
    """The target has GPUs of its own. Left to us, they are the fewest whole copies that keep up."""
    training, work = _gpu_side(job, on_gpu), _target_gpu_seconds(job, trainer, capture)
    copy = place_for_capture(job, trainer, job.inputs.capture_gpus or MOST_GPUS_PER_TARGET)
    gpus = job.inputs.capture_gpus or math.ceil(work.value / training.total / copy.gpus) * copy.gpus
    working = given("Nc", copy.working_gpus(gpus), "GPUs that run the target")
    return OptimizerStep({"gpu": training, "capture": Breakdown("seconds", {TARGET: work / working})}, gpus)


def _gpu_side(job: Job, terms: Formulas) -> Breakdown:
    if job.step_scale != 1:
        scale = given("scale", job.step_scale, "your measured step over our estimate of it")
        terms = {term: scale * seconds for term, seconds in terms.items()}
    return Breakdown("seconds", terms)


def _target_gpu_seconds(job: Job, trainer: Trainer, capture: CaptureWork) -> Quantity:
    assert capture.rate
    return trainer.samples_per_step(job) * capture.tokens / capture.rate


def _link_rate(job: Job) -> Symbol:
    return given("l", job.machine.link_bytes_per_second, "link rate, bytes/s")
