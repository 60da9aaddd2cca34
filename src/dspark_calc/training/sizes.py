"""The sizes that need no clock: the drafter's parts, the cache, and the peak on a training GPU."""

from functools import lru_cache
from typing import NamedTuple

from dspark_calc.core.quantity import Quantity, ceil, given, value_of
from dspark_calc.core.results import Breakdown, term_id
from dspark_calc.core.tensors import Tensor
from dspark_calc.training.job import Job
from dspark_calc.training.shapes import Formulas, Shapes
from dspark_calc.training.target_side import capture_sample_bytes, loaded_target_bytes, shares_gpus
from dspark_calc.training.terms import CACHE, CAPTURE_SERVER, CHECKPOINTS, REGENERATED_TEXT, TARGET
from dspark_calc.training.trainers import Trainer

_TEXT_BYTES_PER_TOKEN = 4


class PeakMemory(NamedTuple):
    peak: Breakdown
    tensor_bytes: float
    moment: str
    moments: dict[str, Breakdown]
    gpus_per_target: int | None
    """Where the target runs on the training GPUs, how many of them one copy is split over."""


@lru_cache(maxsize=32)
def params_by_part(tensors: tuple[Tensor, ...]) -> Breakdown:
    """Each part as the sum of its tensors' shapes, equal ones taken together."""
    copies: dict[str, dict[tuple[int, ...], int]] = {}
    for tensor in tensors:
        shapes, shape = copies.setdefault(tensor.role.value, {}), tuple(sorted(tensor.shape))
        shapes[shape] = shapes.get(shape, 0) + tensor.copies
    return Breakdown("params", {part: sum(map(_product, shapes.items())) for part, shapes in copies.items()})


def _product(shape_and_copies: tuple[tuple[int, ...], int]) -> Quantity:
    (first, *others), copies = shape_and_copies
    product = copies * Quantity(first)
    for size in others:
        product *= size
    return product


def cache_per_token(shapes: Shapes, trainer: Trainer) -> Breakdown:
    states = 2 * shapes.hidden * trainer.cached_states(shapes)
    return Breakdown("count", {"hidden states in bf16": states, "token ids and masks": trainer.label_bytes_per_token})


def cached_sample_bytes(job: Job, trainer: Trainer, per_token: Breakdown) -> Quantity:
    tokens = given("u", trainer.stored_tokens(job), "tokens stored for a sample, padding included")
    states = tokens * given("c", per_token.total, "cache bytes for a token")
    return states + trainer.index_bytes_per_sample if trainer.index_bytes_per_sample else states


def disk_terms(job: Job, trainer: Trainer, shapes: Shapes, sample_bytes: Quantity, steps: Quantity) -> Breakdown:
    """No trainer deletes its old checkpoints by default."""
    saves = ceil(steps / trainer.checkpoint_steps) if trainer.checkpoint_steps else job.epochs
    terms: Formulas = {} if job.online else {CACHE: job.samples * sample_bytes}
    terms[CHECKPOINTS] = saves * trainer.checkpoint_bytes(shapes)
    if job.inputs.regenerate:
        terms[REGENERATED_TEXT] = _TEXT_BYTES_PER_TOKEN * job.samples * job.mean_tokens
    return Breakdown("bytes", terms)


def training_memory(job: Job, trainer: Trainer) -> PeakMemory:
    moments = {
        name: Breakdown("memory_bytes", terms)
        for name, terms in trainer.moments(job, trainer.longest_shapes(job)).items()
    }
    moment = max(moments, key=lambda name: moments[name].total)
    # The allocator keeps what another moment has freed, as blocks of those sizes, for when that moment comes again.
    freed = (sum(map(each.get, _ids(each) - _ids(moments[moment]))) for each in moments.values())
    kept_bytes = max(freed) if job.inputs.allocator_reserve is None else 0
    machine, gpus_per_target = job.machine, None
    if shares_gpus(job, trainer):
        gpus_per_target, held = _shared_target(
            job, trainer, machine.tensor_room_bytes - moments[moment].total - kept_bytes
        )
        moments = {name: Breakdown("memory_bytes", {**tensors.terms, **held}) for name, tensors in moments.items()}
    tensors = moments[moment]
    reserve = machine.allocator_reserve * given("M", tensors.total, "bytes of live tensors: the terms above")
    needed = machine.memory_for(tensors.total)
    if kept := machine.taken(needed, needed + kept_bytes) - needed:
        reserve += given("kept", kept, "bytes of freed buffers that PyTorch keeps, as far as the card has room")
    overheads: Formulas = {"allocator reserve": reserve, "CUDA context": machine.context_bytes}
    return PeakMemory(
        Breakdown("memory_bytes", {**tensors.terms, **overheads}), tensors.total, moment, moments, gpus_per_target
    )


def _ids(moment: Breakdown) -> set[str]:
    return set(map(term_id, moment.terms))


def _shared_target(job: Job, trainer: Trainer, room_bytes: float) -> tuple[int, Formulas]:
    """The GPUs that one copy of the target is split over, and what it takes on each: whole, where there is room."""
    weights: Quantity = loaded_target_bytes(job, trainer)
    server: Formulas = {}
    most_gpus = job.inputs.count if trainer.splits_target(job) else 1
    if not trainer.runs_target_itself:
        sample = given("Y", capture_sample_bytes(job, trainer), "bytes of KV cache and states for the longest sample")
        server = {CAPTURE_SERVER: sample + given("context", job.machine.context_bytes, "its own CUDA context")}
        most_gpus = job.machine.nodes.gpus_each
    whole = weights.value + sum(map(value_of, server.values())) <= room_bytes
    if whole or most_gpus == 1:
        return 1, {TARGET: weights, **server}
    return most_gpus, {TARGET: weights / given("Nt", most_gpus, "GPUs that one target is split over"), **server}
