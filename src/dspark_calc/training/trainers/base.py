"""What sets one trainer apart. The defaults are what most of them do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

from dspark_calc.catalog.trainers import TRAINER_CARDS, TrainerCard
from dspark_calc.core.quantity import Operand, Quantity, ceil, given
from dspark_calc.core.results import Level, Notice
from dspark_calc.drafter.listings import LISTINGS, Listing
from dspark_calc.drafter.plan import base_shape
from dspark_calc.training import efficiency
from dspark_calc.training.job import Job
from dspark_calc.training.lengths import longest_of
from dspark_calc.training.shapes import Formulas, Shapes

UNSUPPORTED = "unsupported"
Sizes = dict[str, Quantity]
"""What a trainer's memory traffic grows with, by the keys of `traffic` in its card."""


class Trainer(ABC):
    id: ClassVar[str]
    checkpoint_layout: ClassVar[str]
    """How it saves a drafter, as `Listing.format` names layouts."""
    sharding: ClassVar[str]
    """A sentence on what more GPUs do to the peak memory."""
    warm_starts: ClassVar[bool] = False
    """Has a flag to begin from a published drafter's weights. `starts_from` says whose."""
    captures_online: ClassVar[bool] = True
    captures_on_one_machine: ClassVar[bool] = False
    """Its launch builds the cache with one server."""
    can_share_gpus: ClassVar[bool] = False
    """Can run the target online on the GPUs that train."""
    follows_method_block: ClassVar[bool] = False
    """Gives a block's first position to the anchor where the method does. The others draft from every position."""
    has_measured_steps: ClassVar[bool] = False
    compiles: ClassVar[bool] = False
    host_memory_use: ClassVar[str] = ""
    """What `host_bytes` are for, as the start of a sentence."""
    vendors: ClassVar[tuple[str, ...]] = ("nvidia", "amd")
    label_bytes_per_token: ClassVar[int] = 16
    """Token ids and masks, stored beside the hidden states."""
    index_bytes_per_sample: ClassVar[int] = 0
    markov_matmuls: ClassVar[int] = 3
    """One forward, and two for the gradients."""
    packs_rows: ClassVar[bool] = False
    """Packs samples into rows of the longest length, and steps after every row."""
    reduces_vocabulary: ClassVar[bool] = False
    runs_target_itself: ClassVar[bool] = False
    """Loads the target in bf16 beside the drafter. The others leave it, as stored, to an inference server."""
    checkpoint_steps: ClassVar[int | None] = None
    """None is once an epoch."""

    @property
    def card(self) -> TrainerCard:
        return TRAINER_CARDS[self.id]

    @property
    def name(self) -> str:
        return self.card.name

    def host_bytes(self, job: Job) -> int:
        """What it is known to need of one machine's host memory."""
        return 0

    def splits_target(self, job: Job) -> bool:
        """Whether one copy of the target can span several GPUs."""
        return True

    def starts_from(self, published: Listing) -> bool:
        return False

    def block(self, job: Job) -> int:
        """The block that it must be given, for the drafter to draft `block_size` tokens."""
        return job.drafter.block_size + (self.follows_method_block and not job.drafter.method.samples_from_anchor)

    # The data

    def cached_states(self, shapes: Shapes) -> Quantity:
        """Hidden states kept for a token: the captured layers, and the last for the target's logits."""
        return shapes.captured + 1

    def stored_tokens(self, job: Job) -> float:
        """What a sample takes in the cache, and so in a micro-step."""
        return job.data.mean_tokens

    def capture_batches(self, job: Job) -> Sequence[int]:
        """The batches in which the target may be given the samples, smallest first."""
        return (1,)

    def captured_tokens(self, job: Job, batch: int) -> float:
        """What a sample takes in the target's forward pass, where a batch is padded to its longest."""
        return max(self.stored_tokens(job), longest_of(batch, job.data.mean_tokens, job.data.max_tokens))

    def steps_per_epoch(self, job: Job) -> Quantity:
        return ceil(job.samples / job.global_batch)

    def samples_per_step(self, job: Job) -> Quantity:
        return job.global_batch

    def micro_steps(self, job: Job) -> Quantity:
        return job.accumulation()

    def anchors_learned(self, job: Job) -> float:
        """Anchors in one sample that are not padding."""
        return min(job.inputs.anchors, job.data.answer_share * job.data.mean_tokens)

    # One micro-step

    def mean_shapes(self, job: Job) -> Shapes:
        data, batch = job.data, job.inputs.micro_batch
        tokens = longest_of(batch, data.mean_tokens, data.max_tokens)
        anchors = self.anchors_computed(job, tokens)
        return Shapes(job, batch, anchors, self.block(job), max(tokens, self.stored_tokens(job)))

    def longest_shapes(self, job: Job) -> Shapes:
        tokens = job.data.max_tokens
        return Shapes(job, job.inputs.micro_batch, self.anchors_computed(job, tokens), self.block(job), tokens)

    def anchors_computed(self, job: Job, tokens: float) -> float:
        return job.inputs.anchors

    def visible_keys(self, job: Job) -> float:
        """An anchor lies somewhere in the answer, and sees all before it and its own block."""
        return job.data.mean_tokens * (1 - job.data.answer_share / 2) + self.block(job)

    @abstractmethod
    def head_matmuls(self, shapes: Shapes) -> Operand:
        """How many matmuls of the output head's size it runs."""

    def loss_sizes(self, shapes: Shapes) -> Sizes:
        """Distilling makes several passes over the drafter's and the target's probabilities; cross-entropy few."""
        return {"distilled_logit" if shapes.drafter.distils else "plain_logit": shapes.logits}

    def backbone_sizes(self, shapes: Shapes) -> Sizes:
        """Activations are written and read again by small kernels, and every weight's gradient is added to its sum."""
        return {"activation_byte": shapes.activations, "weight": shapes.trainable}

    def loss_bytes(self, job: Job, shapes: Shapes) -> Quantity:
        """What the loss's kernels, matmuls aside, read and write."""
        return self._traffic(job, self.loss_sizes(shapes))

    def backbone_bytes(self, job: Job, shapes: Shapes) -> Quantity:
        """The same for the layers and their gradients."""
        return self._traffic(job, self.backbone_sizes(shapes))

    def _traffic(self, job: Job, sizes: Sizes) -> Quantity:
        first, *others = (self.card.traffic[name] * size for name, size in sizes.items())
        eager = sum(others, first)
        meaning = "share of the eager bytes that torch.compile leaves, a fit"
        return given("e3", job.efficiency.compiled_traffic_share, meaning) * eager if self.compiles else eager

    def attention_work(self, job: Job, shapes: Shapes) -> Quantity:
        """The matmul FLOPs that would take as long as its attention does."""
        return shapes.attention_flops(self.visible_keys(job))

    def is_measured(self, job: Job) -> bool:
        """Whether measured steps back this trainer on this kind of device, at the device's own rates."""
        own_rates = job.inputs.tflops is None and job.inputs.bandwidth_gb_s is None
        return own_rates and self.has_measured_steps and job.inputs.device in efficiency.MEASURED_DEVICES

    @abstractmethod
    def moments(self, job: Job, shapes: Shapes) -> dict[str, Formulas]:
        """The live tensors on one GPU, at each moment that can be the peak.

        A coefficient on a count of weights is bytes for each: 2 for a bf16 copy and 4 for an fp32 one. AdamW with an
        fp32 master keeps 12, and makes two more fp32 copies, 8, while it updates.
        """

    # One optimizer step

    def optimizer_flops(self, shapes: Shapes) -> Quantity | None:
        return None

    @abstractmethod
    def optimizer_bytes(self, shapes: Shapes) -> Quantity:
        """What the update reads and writes on one GPU."""

    @abstractmethod
    def exchange_bytes(self, shapes: Shapes, micro_steps: Quantity) -> Quantity:
        """What one GPU sends to the others."""

    @abstractmethod
    def checkpoint_bytes(self, shapes: Shapes) -> Quantity: ...

    # What it cannot do

    def limits(self, job: Job) -> Iterator[Notice]:
        """Where the trainer, as shipped, cannot run this job. A warning is a doubt."""
        device = job.machine.device
        if device.vendor not in self.vendors:
            wording = "{trainer} does not run on the {device} as shipped. The figures are what a port would need."
            yield self.unsupported("device", wording, device=device.name)
        elif device.vendor != "nvidia":
            wording = "The {device} needs its vendor's build of PyTorch. Try {trainer} on it before you commit."
            yield self.notice("device", "warning", wording, device=device.name)
        yield from self._vocabulary_limits(job)
        if job.inputs.start_from:
            yield from self._warm_start_limits(LISTINGS[job.inputs.start_from])
        yield from self._host_memory_notices(job)

    def notice(self, code: str, level: Level, wording: str, **facts: float | str) -> Notice:
        return Notice(code, level, wording, {"trainer": self.name, **facts})

    def unsupported(self, what: str, wording: str, **facts: float | str) -> Notice:
        """Without a remedy where that is another trainer: only a whole plan can tell which one runs."""
        return self.notice(f"{UNSUPPORTED}_{what}", "problem", wording, **facts)

    def copied_shape_limits(self, job: Job) -> Iterator[Notice]:
        """For trainers that copy the drafter's shape from the target."""
        drafter = job.drafter
        if (drafter.ffn_width, drafter.heads, drafter.kv_heads, drafter.head_dim) != base_shape(job.target):
            wording = "{trainer} copies the drafter's shape from the target, so it cannot train this one as shipped."
            yield self.unsupported("shape", wording)

    def flex_attention_limits(self, job: Job, way_out: str = "") -> Iterator[Notice]:
        """For trainers that use the kernel against which this was reported: DeepSpec's pull request 41."""
        if job.inputs.device.startswith(("rtx_30", "rtx_40")):
            wording = (
                "{trainer} uses FlexAttention, which is reported to run out of shared memory on RTX 30 and 40 "
                "cards. Try a few steps before you commit.{way_out}"
            )
            yield self.notice("flex_attention", "warning", wording, way_out=way_out and f" {way_out}")

    def capture_limits(self, job: Job, server: str, *, captures: bool) -> Iterator[Notice]:
        """For trainers that take hidden states from an inference server, which needs a hook in the target's code."""
        if not job.target.family:
            wording = "This target names no family, so check that {server} can export its hidden states for {trainer}."
            yield self.notice("unknown_family", "warning", wording, server=server)
        elif not captures:
            wording = (
                "{trainer} takes hidden states from {server}, which cannot export them for {family} targets. "
                "The figures are what a port would need."
            )
            yield self.unsupported("target", wording, server=server, family=job.target.family)

    def _vocabulary_limits(self, job: Job) -> Iterator[Notice]:
        drafter = job.drafter
        if drafter.draft_vocab < drafter.vocab_size and not self.reduces_vocabulary:
            notice = self.unsupported("vocabulary", "{trainer} always drafts from the whole vocabulary.")
            if not job.inputs.start_from:
                notice = replace(notice, remedy="Use the whole vocabulary", changes={"drafter.draft_vocab": None})
            yield notice

    def _warm_start_limits(self, published: Listing) -> Iterator[Notice]:
        if not self.warm_starts:
            yield self.unsupported("warm_start", "{trainer} has no flag to start from a published drafter's weights.")
        elif not published.format:
            wording = "We have not read {drafter}'s files. Check that {trainer} loads them before you capture any data."
            yield self.notice("warm_start_layout", "warning", wording, drafter=published.id)
        elif not self.starts_from(published):
            wording = "{trainer} cannot load {drafter}, which is saved in another trainer's layout ({layout})."
            yield self.unsupported("warm_start", wording, drafter=published.id, layout=published.format)

    def _host_memory_notices(self, job: Job) -> Iterator[Notice]:
        needed, host = self.host_bytes(job), job.machine.host_memory_bytes
        if needed > host:
            known = job.inputs.host_memory_gb is not None
            has = "The machine has {host_bytes}." if known else "We assumed {host_bytes}; enter yours under Hardware."
            wording = f"{self.host_memory_use}, which takes {{needed_bytes}}. {has}"
            level: Level = "problem" if known else "warning"
            yield self.notice("host_memory", level, wording, needed_bytes=needed, host_bytes=host)


def is_plain_gemma(job: Job) -> bool:
    """DeepSpec's Gemma 4 drafter, which Automodel took over, asserts that there are no experts or per-layer inputs."""
    target = job.target
    return job.drafter.style == "gemma4" and not target.experts and not target.config.get("hidden_size_per_layer_input")
