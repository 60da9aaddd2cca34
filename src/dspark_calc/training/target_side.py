"""The target's own work: regenerating the answers, and running for its hidden states."""

from typing import NamedTuple

from dspark_calc.core.quantity import Symbol, given
from dspark_calc.training.job import Job
from dspark_calc.training.trainers import Trainer
from dspark_calc.training.trainers.base import CAPTURE_BATCH

MOST_GPUS_PER_TARGET = 64
_MOST_USERS = 256
"""Sequences that an inference server decodes at once: vLLM's usual limit."""
_LAYER_BYTES_PER_HIDDEN = 24
"""One layer's temporaries for a token, with an FFN about three times as wide as the model."""


class TargetCopy(NamedTuple):
    """One copy of the target on as few GPUs as hold it and one sample."""

    gpus: int
    memory_bytes: float
    fits: bool
    spare_bytes: float
    """Left for samples, over all its GPUs."""
    batch: int

    def working_gpus(self, gpus: int) -> int:
        return gpus // self.gpus * self.gpus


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
    most_gpus = gpus if trainer.splits_target(job) else 1
    return _place(job, loaded_target_bytes(job, trainer).value, capture_sample_bytes(job, trainer), most_gpus)


def place_for_regeneration(job: Job, gpus: int) -> TargetCopy:
    return _place(job, job.target.weight_bytes, job.network.sequence_bytes(job.data.max_tokens), gpus)


def _place(job: Job, weight_bytes: float, sample_bytes: float, most_gpus: int) -> TargetCopy:
    machine, gpus = job.machine, 1
    while gpus < most_gpus and weight_bytes + sample_bytes > gpus * machine.tensor_room_bytes:
        gpus = min(2 * gpus, most_gpus)
    spare_bytes = gpus * machine.tensor_room_bytes - weight_bytes
    batch = CAPTURE_BATCH
    while batch > 1 and batch * sample_bytes > spare_bytes:
        batch //= 2
    memory_bytes = machine.memory_for((weight_bytes + batch * sample_bytes) / gpus)
    return TargetCopy(gpus, memory_bytes, spare_bytes >= sample_bytes, spare_bytes, batch)


def prefill_flops(job: Job) -> Symbol:
    return given("X", job.network.prefill_flops_per_token(job.data.mean_tokens), "FLOPs of the target for one token")


def capture_rate(job: Job, matmul_rate: Symbol) -> Symbol:
    """Tokens a second for one GPU."""
    meaning = "tokens that one GPU captures in a second"
    if typed := job.inputs.capture_tokens_per_second:
        return given("v", typed, meaning)
    fit = job.efficiency.expert_capture_share if job.target.experts else job.efficiency.dense_capture_share
    share = given("e5", fit, "share of the best rate that capture reaches, a fit")
    return (share * matmul_rate / prefill_flops(job)).named("v", meaning)


def regeneration_rate(job: Job, matmul_rate: Symbol, copy: TargetCopy) -> Symbol:
    """Answer tokens a second for one GPU: each decode step reads the weights and every sequence's KV cache."""
    meaning = "answer tokens that one GPU writes in a second"
    if typed := job.inputs.regenerate_tokens_per_second:
        return given("g", typed, meaning)
    target, data = job.target, job.data
    at_once = min(copy.spare_bytes // max(job.network.sequence_bytes(data.mean_tokens), 1), _MOST_USERS)
    users = given("U", max(at_once, 1), "sequences decoded at once")
    halfway_bytes = job.network.sequence_bytes(data.mean_tokens * (1 - data.answer_share / 2))
    read = given("Y", target.weight_bytes + users.value * halfway_bytes, "bytes of weights and KV read in a step")
    flops = 2 * users * given("D", target.matmul_params, "active weights of the target")
    reading = read / (job.efficiency.bandwidth_share * job.memory_rate)
    return (users / (reading + flops / (job.efficiency.dense_capture_share * matmul_rate))).named("g", meaning)
