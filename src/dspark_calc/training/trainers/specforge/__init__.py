"""SpecForge at a6b6b02: a loss in recomputed chunks, with gradients and optimizer sharded."""

from collections.abc import Iterator
from dataclasses import replace

from dspark_calc.catalog.judgements import judged
from dspark_calc.core.quantity import Operand, Quantity, smallest
from dspark_calc.core.results import Notice
from dspark_calc.drafter.listings import Listing
from dspark_calc.training.job import Job
from dspark_calc.training.shapes import Formulas, Shapes
from dspark_calc.training.terms import ACTIVATIONS, GRADIENTS, LOGITS, OPTIMIZER, UPDATE_BUFFERS, WEIGHTS
from dspark_calc.training.trainers.base import Trainer

SERVER = "SGLang 0.5.14"
"""The release that it pins and patches."""
_CAPTURED_FAMILIES = {
    *("llama", "mistral", "ministral3", "phi3", "internlm3", "gpt_oss", "gemma4", "gemma4_unified"),
    *("qwen3", "qwen3_moe", "qwen3_next", "qwen3_5", "qwen3_5_moe", "qwen3_vl", "qwen3_vl_moe"),
    *("deepseek_v2", "deepseek_v3", "deepseek_v32", "glm_moe_dsa", "glm4_moe_lite", "kimi_k2"),
}
"""Those whose class in that release has or inherits `set_dflash_layers_to_capture`."""
_KIMI_K3 = ("kimi_k3", "kimi_linear")
_CHUNK_BLOCKS = 128
_DEFAULT_SAMPLES_IN_FLIGHT = 192
_STORE_HEADROOM, _STORE_HOST_SHARE = judged("training.store_headroom"), judged("training.store_host_share")
# Live bytes for each logit of one chunk, counted in traces: fp32 probabilities of both models, or bf16 logits alone.
_DISTILLED_LOGIT_BYTES = 24
_PLAIN_LOGIT_BYTES = 6
_UPDATE_BYTES_PER_WEIGHT = 120
"""What the gradient's norm and clipping, the casts and an unfused AdamW read and write. Traced."""


class SpecForge(Trainer):
    id = "specforge"
    checkpoint_layout = "specforge"
    sharding = "SpecForge shards its optimizer, so more GPUs lower that part alone."
    vendors = ("nvidia", "amd", "huawei")
    host_memory_use = "Online, SpecForge keeps more than a global batch of hidden states in host memory"
    markov_matmuls = 4  # The recomputed chunk runs its forward one again.
    warm_starts = True
    follows_method_block = True
    has_measured_steps = True

    def starts_from(self, published: Listing) -> bool:
        """DeepSpec's tensors have the same names, but its DFlash drafts from the anchor's position too."""
        own_layout = published.format in ("specforge", "z-lab") and not published.variant
        from_deepspec = published.format == "deepspec" and published.method.samples_from_anchor
        return own_layout or (from_deepspec and (published.target_shape or ("",))[0] == "qwen3")

    def host_bytes(self, job: Job) -> int:
        return store_bytes(job) if job.online else 0

    def cached_states(self, shapes: Shapes) -> Quantity:
        return shapes.captured + 1 if shapes.drafter.distils else shapes.captured

    def anchors_computed(self, job: Job, tokens: float) -> float:
        return max(min(job.inputs.anchors, round(job.data.answer_share * tokens), tokens - 1), 1)

    def head_matmuls(self, shapes: Shapes) -> Operand:
        """Forward, recomputed and back. Distilling adds the target's logits, made twice."""
        return 5 if shapes.drafter.distils else 3

    def moments(self, job: Job, shapes: Shapes) -> dict[str, Formulas]:
        trainable, shard = shapes.trainable, _shard(shapes)
        chunk = shapes.batch * smallest(shapes.anchors, _CHUNK_BLOCKS) * shapes.block * shapes.vocab
        # While gradients accumulate, each GPU holds all of them, and the gathered weights beside its own shard.
        gathered = trainable + shard if job.inputs.count > 1 else trainable
        return {
            "the loss": {
                WEIGHTS: 2 * (gathered + shapes.frozen),
                GRADIENTS: 2 * trainable,
                OPTIMIZER: 12 * shard,
                ACTIVATIONS: shapes.grouped_activations,
                LOGITS: (_DISTILLED_LOGIT_BYTES if shapes.drafter.distils else _PLAIN_LOGIT_BYTES) * chunk,
            },
            "the optimizer step": {
                WEIGHTS: 2 * (shard + shapes.frozen),
                GRADIENTS: 2 * shard,
                OPTIMIZER: 12 * shard,
                UPDATE_BUFFERS: 8 * shard,
            },
        }

    def optimizer_bytes(self, shapes: Shapes) -> Quantity:
        return _UPDATE_BYTES_PER_WEIGHT * _shard(shapes)

    def exchange_bytes(self, shapes: Shapes, micro_steps: Quantity) -> Quantity:
        """The weights are gathered and the gradients scattered, both in bf16."""
        return 4 * shapes.trainable * shapes.foreign_share

    def checkpoint_bytes(self, shapes: Shapes) -> Quantity:
        """The bf16 weights and the optimizer's state."""
        return 14 * shapes.trainable

    def limits(self, job: Job) -> Iterator[Notice]:
        yield from super().limits(job)
        if self.block(job) < 2:
            notice = self.unsupported("block", "{trainer} refuses a block of one token.")
            yield replace(notice, remedy="Draft 2", changes={"drafter.block_size": 2})
        way_out = "If it fails, set training.attention_backend to sdpa, which takes more time and memory than shown."
        yield from self.flex_attention_limits(job, way_out)
        if job.online and job.inputs.capture_gpus == 0:
            notice = self.unsupported("mode", "{trainer} captures online only with SGLang on GPUs of its own.")
            yield replace(notice, remedy="Add capture GPUs", changes={"training.capture_gpus": None})
        yield from self._hook_limits(job)

    def _hook_limits(self, job: Job) -> Iterator[Notice]:
        family = job.target.family
        if job.online and family in _KIMI_K3:
            wording = (
                "For Kimi K3, build the SGLang revision that {trainer} names in patches/sglang, not its pinned one."
            )
            yield self.notice("server_build", "warning", wording)
            return
        yield from self.capture_limits(job, SERVER, captures=family in _CAPTURED_FAMILIES)
        if needs_hook_patch(job) and family in _CAPTURED_FAMILIES:
            wording = (
                "As shipped, {trainer}'s cache builder fails for DSpark: it calls a hook that {server} lacks. The "
                "commands first patch that line, as its online capture does, but we have not run this on a GPU."
            )
            notice = self.notice("capture_hook", "warning", wording, server=SERVER)
            yield replace(notice, remedy="Capture online", changes={"training.capture": "online"})


def samples_in_flight(job: Job) -> tuple[int, int]:
    """The online feeder's low and high marks. It must be allowed a whole global batch, or the run stops at once."""
    low = max(job.inputs.whole_batch, _DEFAULT_SAMPLES_IN_FLIGHT)
    return low, low * 4 // 3


def store_bytes(job: Job) -> int:
    """The Mooncake store through which they pass: for twice the mean length, as far as the host's memory allows."""
    data, drafter = job.data, job.drafter
    per_token = samples_in_flight(job)[1] * 2 * drafter.hidden_size * (drafter.captured_layers + 1)
    least, roomy = (per_token * min(room * data.mean_tokens, data.max_tokens) for room in (_STORE_HEADROOM, 2))
    return round(max(least, min(roomy, _STORE_HOST_SHARE * job.machine.host_memory_bytes)))


def needs_hook_patch(job: Job) -> bool:
    return not job.online and job.drafter.distils


def _shard(shapes: Shapes) -> Quantity:
    return shapes.trainable / shapes.gpus if shapes.gpus.value > 1 else shapes.trainable


TRAINER = SpecForge()
