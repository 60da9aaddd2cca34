"""The target's own work: regenerating the answers, and running for its hidden states."""

from typing import NamedTuple

from dspark_calc.catalog.judgements import judged
from dspark_calc.core.quantity import Symbol, given, smallest
from dspark_calc.forward import server_tokens_per_second
from dspark_calc.hardware import cluster_of
from dspark_calc.training.job import Job
from dspark_calc.training.trainers import Trainer

MOST_GPUS_PER_TARGET = 64
_FEWEST_USERS, _MOST_USERS = 64, 256
"""Answers that one copy of the target writes at once. It gets more GPUs to reach the first."""
_MOST_REQUESTS = 960
"""Of one client, over all copies. Linux lets a process open 1,024 sockets by default."""
_LAYER_BYTES_PER_HIDDEN = judged("training.capture_bytes_per_hidden")
_LAYER_SECONDS = judged("training.capture_layer_seconds")


class TargetCopy(NamedTuple):
    gpus: int
    batch: int
    """Samples that go through it at once."""
    memory_bytes: float
    """On each of its GPUs."""

    def working_gpus(self, gpus: int) -> int:
        return gpus // self.gpus * self.gpus


class CaptureWork(NamedTuple):
    tokens: Symbol
    """For one sample, padding included."""
    rate: Symbol | None
    """Such tokens a second, for one GPU."""

    @property
    def sample_seconds(self) -> float:
        return self.tokens.value / self.rate.value if self.rate else 0


def shares_gpus(job: Job, trainer: Trainer) -> bool:
    """Whether the target runs online on the GPUs that train."""
    wanted = job.inputs.capture_gpus
    return job.online and (trainer.runs_target_itself if wanted is None else wanted == 0)


def loaded_target_bytes(job: Job, trainer: Trainer) -> Symbol:
    if trainer.runs_target_itself:
        return given("Z", 2 * job.target.params, "bytes of the target, which this trainer loads in bf16")
    return given("Z", job.target.weight_bytes, "bytes of the target as stored")


def capture_sample_bytes(job: Job, trainer: Trainer) -> float:
    """What the longest sample takes while it goes through the target."""
    # The captured states are held twice: as the layers give them, and joined.
    per_hidden = 4 * (job.drafter.captured_layers + 1) + _LAYER_BYTES_PER_HIDDEN
    sample_bytes = job.data.max_tokens * job.target.hidden_size * per_hidden
    return sample_bytes + (0 if trainer.runs_target_itself else job.network.sequence_bytes(job.data.max_tokens))


def place_for_capture(job: Job, trainer: Trainer, gpus: int) -> TargetCopy:
    """With the quickest batch that leaves memory to spare. A larger one launches fewer kernels, but is more padding."""
    machine, fit = job.machine, job.efficiency
    weight_bytes, sample_bytes = loaded_target_bytes(job, trainer).value, capture_sample_bytes(job, trainer)
    gpus = _fewest_gpus(job, weight_bytes + sample_bytes, gpus if trainer.splits_target(job) else 1)
    least, most = (fit.least_capture_copies, fit.most_capture_copies) if trainer.runs_target_itself else (1, 1)

    def copy_with(batch: int) -> TargetCopy:
        weights, samples = weight_bytes / gpus, batch * sample_bytes / gpus
        needed = max(machine.memory_for(weights + samples), weights + least * samples + machine.context_bytes)
        return TargetCopy(gpus, batch, machine.taken(needed, weights + most * samples + machine.context_bytes))

    best, *larger = map(copy_with, [job.capture_batch] if job.capture_batch else trainer.capture_batches(job))
    for copy in larger:
        before, after = (capture_work(job, trainer, each.batch).sample_seconds for each in (best, copy))
        if copy.memory_bytes > machine.roomy_bytes or after >= before:
            break
        best = copy
    return best


def place_for_regeneration(job: Job, gpus: int) -> TargetCopy:
    """A server takes all the memory that it is given, so the figure is the least: the weights and one sample."""
    machine, weight_bytes = job.machine, job.target.weight_bytes
    longest, mean = (
        max(job.network.sequence_bytes(tokens), 1) for tokens in (job.data.max_tokens, job.data.mean_tokens)
    )
    roomy_gpus = _fewest_gpus(job, weight_bytes + _FEWEST_USERS * mean, machine.nodes.gpus_each)
    gpus = max(_fewest_gpus(job, weight_bytes + longest, gpus), roomy_gpus)
    held = int((gpus * machine.tensor_room_bytes - weight_bytes) / mean)
    users = max(min(held, _MOST_USERS, _MOST_REQUESTS * gpus // machine.nodes.gpus_each), 1)
    return TargetCopy(gpus, users, machine.memory_for((weight_bytes + longest) / gpus))


def _fewest_gpus(job: Job, tensor_bytes: float, most_gpus: int) -> int:
    """A power of two, so that the target's heads divide among them."""
    gpus = 1
    while 2 * gpus <= most_gpus and tensor_bytes > gpus * job.machine.tensor_room_bytes:
        gpus *= 2
    return gpus


def prefill_flops(job: Job, tokens: float) -> Symbol:
    return given("X", job.network.prefill_flops_per_token(tokens), "FLOPs of the target for one token")


def capture_work(job: Job, trainer: Trainer, batch: int) -> CaptureWork:
    padded = trainer.captured_tokens(job, batch)
    tokens = given("p", padded, "tokens that the target runs for a sample, padding included")
    meaning = "tokens that one GPU captures in a second, padding included"
    if job.matmul_rate is None:
        return CaptureWork(tokens, None)
    if typed := job.inputs.capture_tokens_per_second:
        return CaptureWork(tokens, given("v", typed, meaning))
    fit = job.efficiency
    dense = fit.transformers_capture_share if trainer.runs_target_itself else fit.dense_capture_share
    share = fit.expert_capture_share if job.target.experts else dense
    reached = given("e5", share, "share of the best rate that capture reaches, a fit") * job.matmul_rate
    rate = reached / prefill_flops(job, padded)
    if trainer.runs_target_itself:
        launching = given("launch", job.target.layers * _LAYER_SECONDS, "the least seconds that a batch takes")
        rate = smallest(rate, given("bc", batch, "samples in a capture batch") * tokens / launching)
    return CaptureWork(tokens, rate.named("v", meaning))


def regeneration_rate(job: Job, copy: TargetCopy) -> Symbol:
    """By the forward pass that Serve uses."""
    meaning = "answer tokens that one GPU writes in a second"
    if typed := job.inputs.regenerate_tokens_per_second:
        return given("g", typed, meaning)
    answer_tokens = max(job.data.answer_share * job.data.mean_tokens, 1)
    rate = server_tokens_per_second(
        job.network,
        cluster_of([job.machine.device] * copy.gpus),
        users=copy.batch,
        prompt_tokens=job.data.mean_tokens - answer_tokens,
        answer_tokens=answer_tokens,
    )
    return given("g", rate / copy.gpus, f"{meaning}, with {copy.batch} answers at once on each copy of the target")
