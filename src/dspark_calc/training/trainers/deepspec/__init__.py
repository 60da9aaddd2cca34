"""DeepSpec, the reference trainer, at afdfa7c: one FSDP unit, nothing sharded, and whole fp32 logits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dspark_calc.core.errors import InputError
from dspark_calc.core.quantity import Operand, Quantity, floor, given
from dspark_calc.core.results import Notice
from dspark_calc.training.job import Job
from dspark_calc.training.shapes import Formulas, Shapes
from dspark_calc.training.terms import ACTIVATIONS, GRADIENTS, LOGITS, OPTIMIZER, UPDATE_BUFFERS, WEIGHTS
from dspark_calc.training.trainers.base import Sizes, Trainer, is_plain_gemma

# Live bytes for each logit at the peak of the loss, counted in traces. Most are fp32 copies, of 4 each.
_DISTILLED_LOGIT_BYTES = 34
_PLAIN_LOGIT_BYTES = 22
_SOFT_CAP_BYTES = 4
_UPDATE_BYTES_PER_WEIGHT = 94
"""What clipping, casting the gradient up, an unfused AdamW and casting the weight down read and write. Traced."""


class DeepSpec(Trainer):
    id = "deepspec"
    checkpoint_layout = "deepspec"
    sharding = "DeepSpec shards nothing, so more GPUs do not lower this."
    host_memory_use = "At start-up DeepSpec loads the target into host memory once for each GPU"
    has_measured_steps = True
    captures_online = False
    label_bytes_per_token = 6
    index_bytes_per_sample = 56
    runs_target_itself = True
    checkpoint_steps = 3000

    def splits_target(self, job: Job) -> bool:
        return False

    def host_bytes(self, job: Job) -> int:
        """Every rank loads the whole target into host memory, to copy two tables from it."""
        return job.machine.nodes.gpus_each * 2 * job.target.params

    def capture_batches(self, job: Job) -> Sequence[int]:
        return (1, 2, 4, 8, 16, 32)

    def steps_per_epoch(self, job: Job) -> Quantity:
        if job.data.samples < job.inputs.whole_batch:
            raise InputError(
                f"DeepSpec needs at least one global batch of {job.inputs.whole_batch:,} samples, and there are "
                f"{job.data.samples:,}. Add samples or lower the global batch.",
                "data.samples",
            )
        return floor(job.samples / job.global_batch)

    def is_measured(self, job: Job) -> bool:
        # The two runs on mixed lengths, which were also short of memory, fell outside the narrow range.
        same_lengths = job.data.mean_tokens == job.data.max_tokens
        return same_lengths and job.inputs.torch_compile != "on" and super().is_measured(job)

    def head_matmuls(self, shapes: Shapes) -> Operand:
        # The frozen head shares one flat parameter with the rest, so its gradients are computed too.
        return 5 if shapes.drafter.distils else 4

    def loss_sizes(self, shapes: Shapes) -> Sizes:
        drafter, sizes = shapes.drafter, super().loss_sizes(shapes)
        if drafter.soft_cap:
            sizes["capped_logit"] = shapes.logits
        if drafter.markov_rank and drafter.markov_head == "rnn":
            # Each step of the RNN slices the logits, and each slice's gradient is as large as all of them.
            sizes["rnn_sliced_logit"] = shapes.block * shapes.logits
        return sizes

    def backbone_sizes(self, shapes: Shapes) -> Sizes:
        return super().backbone_sizes(shapes) | {"weight": shapes.trainable + shapes.frozen}

    def attention_work(self, job: Job, shapes: Shapes) -> Quantity:
        """Gemma's drafter calls FlexAttention uncompiled, which scores every key, masked or not."""
        if job.drafter.style != "gemma4":
            return super().attention_work(job, shapes)
        every_key = shapes.tokens.value + shapes.anchors.value * shapes.block.value
        meaning = "how much slower unfused attention runs, a fit"
        return given("e4", job.efficiency.unfused_attention_slowdown, meaning) * shapes.attention_flops(every_key)

    def moments(self, job: Job, shapes: Shapes) -> dict[str, Formulas]:
        everything = shapes.trainable + shapes.frozen
        resident: Formulas = {WEIGHTS: 2 * everything, GRADIENTS: 2 * everything, OPTIMIZER: 12 * shapes.trainable}
        per_logit = _DISTILLED_LOGIT_BYTES if shapes.drafter.distils else _PLAIN_LOGIT_BYTES
        per_logit += _SOFT_CAP_BYTES * shapes.drafter.soft_cap
        return {
            "the loss": resident | {ACTIVATIONS: shapes.activations, LOGITS: per_logit * shapes.logits},
            "the gradient sum": resident | {"gradient copies": 4 * everything},
            "the optimizer step": resident | {UPDATE_BUFFERS: 8 * shapes.trainable},
        }

    def optimizer_bytes(self, shapes: Shapes) -> Quantity:
        return _UPDATE_BYTES_PER_WEIGHT * shapes.trainable

    def exchange_bytes(self, shapes: Shapes, micro_steps: Quantity) -> Quantity:
        """An all-reduce sends each bf16 gradient twice, the frozen ones too."""
        return 4 * (shapes.trainable + shapes.frozen) * shapes.foreign_share

    def checkpoint_bytes(self, shapes: Shapes) -> Quantity:
        """The bf16 weights, and every GPU's own copy of the optimizer's state."""
        return 2 * (shapes.trainable + shapes.frozen) + 12 * shapes.trainable * shapes.gpus

    def limits(self, job: Job) -> Iterator[Notice]:
        yield from super().limits(job)
        if job.target.experts or not (job.target.model_type == "qwen3" or is_plain_gemma(job)):
            wording = (
                "{trainer} ships drafters only for dense Qwen3 and Gemma 4, and this target is {family}. "
                "The figures are what a port would need."
            )
            yield self.unsupported("target", wording, family=job.target.family or "of no known family")
        else:
            yield from self.copied_shape_limits(job)
            yield from self.flex_attention_limits(job)
        if job.online:
            yield self.unsupported("mode", "{trainer} captures offline only, as shipped.")
        if job.inputs.torch_compile == "on":
            wording = "With torch.compile, {trainer} failed in our runs on torch 2.11, so no gain is counted for it."
            notice = self.notice("compile", "warning", wording)
            yield replace(notice, remedy="Do not compile", changes={"training.torch_compile": None})
        if job.thinking and job.drafter.style == "gemma4":
            wording = (
                "You will serve with thinking, and {trainer}'s gemma4 template puts an empty thought before every "
                "answer. Add one without that prefix to deepspec/data/parser.py."
            )
            yield self.notice("thinking_template", "warning", wording)


TRAINER = DeepSpec()
