"""NeMo Automodel at 36044ad: all in bf16, every sample padded to the longest, sharded with FSDP2."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dspark_calc.core.quantity import Operand, Quantity, largest, smallest
from dspark_calc.core.results import Notice
from dspark_calc.training.job import Job
from dspark_calc.training.shapes import Formulas, Shapes
from dspark_calc.training.terms import ACTIVATIONS, GRADIENTS, LOGITS, OPTIMIZER, UPDATE_BUFFERS, WEIGHTS
from dspark_calc.training.trainers.base import Sizes, Trainer, is_plain_gemma

_CHUNK_POSITIONS = 128
_LARGE_FAMILIES = ("deepseek_v4", "glm_moe_dsa", "kimi_k3", "kimi_linear", "minimax_m3", "minimax_m3_vl")
_UPDATE_BYTES_PER_WEIGHT = 44
"""What clipping and an unfused AdamW, all in bf16, read and write. Traced."""


def spreads_experts(job: Job) -> bool:
    """For a few large families it has a drafter of their own kind, and spreads the target's experts over the GPUs."""
    return job.target.family in _LARGE_FAMILIES


class Automodel(Trainer):
    id = "automodel"
    checkpoint_layout = "deepspec"
    sharding = "Automodel shards weights and optimizer, but each GPU accumulates all the gradients."
    vendors = ("nvidia",)
    runs_target_itself = True
    can_share_gpus = True

    def splits_target(self, job: Job) -> bool:
        """Its cache builder spreads the experts of a few families, and loads any other target whole."""
        return job.online or spreads_experts(job)

    def stored_tokens(self, job: Job) -> float:
        return job.data.max_tokens

    def capture_batches(self, job: Job) -> Sequence[int]:
        return (job.inputs.micro_batch,)

    def head_matmuls(self, shapes: Shapes) -> Operand:
        """The drafter's logits, their gradient, and the target's logits."""
        return 3

    def loss_sizes(self, shapes: Shapes) -> Sizes:
        # Each chunk's gradient is widened to all the logits, so the cost per logit grows with their number.
        widened = {"widened_logit": shapes.positions * shapes.logits} if shapes.drafter.distils else {}
        return super().loss_sizes(shapes) | widened

    def moments(self, job: Job, shapes: Shapes) -> dict[str, Formulas]:
        trainable, everything = shapes.trainable, shapes.trainable + shapes.frozen
        working: Formulas = {ACTIVATIONS: shapes.activations, LOGITS: _logit_bytes(shapes)}
        if job.inputs.count == 1:
            resident: Formulas = {WEIGHTS: 2 * everything, GRADIENTS: 2 * trainable, OPTIMIZER: 4 * trainable}
            return {"the loss": resident | working, "the optimizer step": resident | {UPDATE_BUFFERS: 2 * trainable}}
        # FSDP2 keeps all but the layers gathered, and one layer ahead. Gradients accumulate whole, in fp32.
        gathered = everything - (shapes.layers - 1) * shapes.layer_weights
        accumulates = self.micro_steps(job).value > 1
        sharded: Formulas = {
            WEIGHTS: 2 * (everything / shapes.gpus + gathered),
            GRADIENTS: 4 * trainable if accumulates else 2 * trainable / shapes.gpus,
            OPTIMIZER: 4 * trainable / shapes.gpus,
        }
        return {"the loss": sharded | working}

    def optimizer_bytes(self, shapes: Shapes) -> Quantity:
        return _UPDATE_BYTES_PER_WEIGHT * shapes.trainable / shapes.gpus

    def exchange_bytes(self, shapes: Shapes, micro_steps: Quantity) -> Quantity:
        """Every micro-step gathers all the weights, and the layers once more going back."""
        gathered = 2 * (shapes.trainable + shapes.frozen + shapes.layers * shapes.layer_weights)
        return (micro_steps * gathered + 4 * shapes.trainable) * shapes.foreign_share

    def checkpoint_bytes(self, shapes: Shapes) -> Quantity:
        """The weights and two moments, in bf16."""
        return 6 * shapes.trainable + 2 * shapes.frozen

    def limits(self, job: Job) -> Iterator[Notice]:
        yield from super().limits(job)
        family = job.target.family
        if family in ("qwen3", "qwen3_moe") or is_plain_gemma(job):
            yield from self.copied_shape_limits(job)
            yield from self.flex_attention_limits(job)
        elif spreads_experts(job):
            wording = (
                "{trainer} builds this family's drafter with the target's own attention, so its size will differ. "
                "Take the kernel, attention and chat template settings from its examples/speculative/dspark."
            )
            yield self.notice("drafter_style", "warning", wording)
        else:
            kind = "Gemma 4 targets with experts or per-layer inputs" if job.drafter.style == "gemma4" else ""
            wording = "{trainer} ships no drafter for {targets}. The figures are what a port would need."
            yield self.unsupported("target", wording, targets=kind or f"{family or 'such'} targets")
        if job.online and job.inputs.capture_gpus:
            notice = self.unsupported("mode", "{trainer} runs the target only on the training GPUs.")
            yield replace(notice, remedy="Share the training GPUs", changes={"training.capture_gpus": None})
        if not job.online and family.startswith("minimax_m3"):
            notice = self.unsupported("mode", "{trainer} cannot build a cache for MiniMax M3.")
            yield replace(notice, remedy="Capture online", changes={"training.capture": "online"})


def _logit_bytes(shapes: Shapes) -> Quantity:
    """Five bf16 copies, or four and one chunk's fp32 probabilities. A soft cap saves one copy more."""
    positions, capped = shapes.positions, 2 * shapes.drafter.soft_cap
    if not shapes.drafter.distils:
        return (6 + capped) * shapes.logits
    in_chunk = (8 + capped) * positions + 16 * smallest(positions, _CHUNK_POSITIONS)
    return largest((10 + capped) * positions, in_chunk) * shapes.vocab


TRAINER = Automodel()
