"""speculators at c05b95b: packed rows, fp32 weights under autocast, torch.compile, and Muon after every row."""

from collections.abc import Iterator

from dspark_calc.catalog.judgements import judged
from dspark_calc.core.quantity import Operand, Quantity, ceil, given, smallest
from dspark_calc.core.results import Notice
from dspark_calc.drafter.listings import Listing
from dspark_calc.engines import ENGINES
from dspark_calc.training.job import Job
from dspark_calc.training.shapes import Formulas, Shapes
from dspark_calc.training.terms import ACTIVATIONS, GRADIENTS, LOGITS, OPTIMIZER, WEIGHTS
from dspark_calc.training.trainers.base import Trainer

_VLLM = ENGINES["vllm"]
SERVER = f"{_VLLM.name} {_VLLM.release}"
WINDOW_TOKENS = 2048
_NEWTON_SCHULZ_ROUNDS = 5
_COMPILED_ACTIVATIONS = judged("training.compiled_activation_share")
_UPDATE_BYTES_PER_WEIGHT = 66
"""What clipping, Muon's momentum and casts, and the update read and write. Traced."""


class Speculators(Trainer):
    id = "speculators"
    checkpoint_layout = "speculators"
    sharding = "speculators shards nothing, so more GPUs do not lower this."
    vendors = ("nvidia", "amd", "huawei")
    label_bytes_per_token = 8
    packs_rows = True
    reduces_vocabulary = True
    warm_starts = True
    can_share_gpus = True
    follows_method_block = True
    has_measured_steps = True
    compiles = True
    captures_on_one_machine = True

    def starts_from(self, published: Listing) -> bool:
        """Its library converts other DFlash checkpoints, but its training script reads the config first and stops."""
        return published.format == "speculators" and not published.variant

    def steps_per_epoch(self, job: Job) -> Quantity:
        return ceil(job.samples / self.samples_per_step(job))

    def samples_per_step(self, job: Job) -> Quantity:
        row = given("row", job.data.max_tokens, "tokens in a packed row")
        return (job.gpus * row / job.mean_tokens).named("G", "samples in a step: one row on each GPU")

    def micro_steps(self, job: Job) -> Quantity:
        return Quantity(1)

    def anchors_learned(self, job: Job) -> float:
        return job.data.mean_tokens * min(job.inputs.anchors / job.data.max_tokens, job.data.answer_share)

    def mean_shapes(self, job: Job) -> Shapes:
        return self.longest_shapes(job)

    def longest_shapes(self, job: Job) -> Shapes:
        return Shapes(job, 1, job.inputs.anchors, self.block(job), job.data.max_tokens)

    def visible_keys(self, job: Job) -> float:
        return min(super().visible_keys(job), WINDOW_TOKENS)

    def head_matmuls(self, shapes: Shapes) -> Operand:
        # The target's logits are made for the draft positions or for the whole row, whichever is less.
        return 2 + smallest(1, shapes.context / shapes.positions)

    def moments(self, job: Job, shapes: Shapes) -> dict[str, Formulas]:
        trainable, head = shapes.trainable, shapes.vocab * shapes.hidden
        return {
            "the loss": {
                # The target's own head is a third frozen table, and autocast makes bf16 copies.
                WEIGHTS: 4 * (trainable + shapes.frozen + head) + 2 * (trainable + head),
                # DistributedDataParallel copies every gradient into a bucket.
                GRADIENTS: (8 if job.inputs.count > 1 else 4) * trainable,
                OPTIMIZER: 4 * trainable,
                ACTIVATIONS: _COMPILED_ACTIVATIONS * shapes.grouped_activations,
                # The drafter's and the target's in bf16. A fused kernel computes the loss from them.
                LOGITS: 4 * shapes.logits,
            }
        }

    def optimizer_flops(self, shapes: Shapes) -> Quantity:
        matrices = ((sorted(tensor.shape), tensor.copies) for tensor in shapes.drafter.tensors if tensor.is_matrix)
        one_round = sum(copies * (4 * short**2 * long + 2 * short**3) for (short, long), copies in matrices)
        meaning = "FLOPs of one Muon round: 4a²b + 2a³ for every a × b matrix, a ≤ b"
        return _NEWTON_SCHULZ_ROUNDS * given("Mu", one_round, meaning)

    def optimizer_bytes(self, shapes: Shapes) -> Quantity:
        return _UPDATE_BYTES_PER_WEIGHT * shapes.trainable

    def exchange_bytes(self, shapes: Shapes, micro_steps: Quantity) -> Quantity:
        """An all-reduce sends each fp32 gradient twice."""
        return 8 * shapes.trainable * shapes.foreign_share

    def checkpoint_bytes(self, shapes: Shapes) -> Quantity:
        """The weights and Muon's momentum, saved in bf16."""
        return 4 * shapes.trainable + 2 * shapes.frozen

    def limits(self, job: Job) -> Iterator[Notice]:
        yield from super().limits(job)
        yield from self.capture_limits(job, SERVER, captures=_VLLM.captures(job.target.family))


TRAINER = Speculators()
