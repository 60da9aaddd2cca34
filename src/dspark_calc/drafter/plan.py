"""The drafter for a target: its own shape where it has one, else a proposal, with the user's edits on top."""

from typing import NamedTuple

from dspark_calc.core.errors import InputError
from dspark_calc.drafter.methods import dflash, dspark
from dspark_calc.drafter.model import Drafter
from dspark_calc.scenario.drafter import DrafterInputs
from dspark_calc.target import Target

# Published drafters for MoE targets have an FFN of 3 x the hidden size up to this width, and 2 x beyond it.
_NARROW_HIDDEN_SIZE = 4096
# Those for targets with latent attention have up to 64 heads of 64, in groups of four.
_LATENT_HEAD_DIM, _LATENT_MOST_KV_HEADS, _LATENT_GROUP = 64, 16, 4
# Trainers round a vocabulary up, so that it splits evenly over GPUs.
_MOST_PADDING_TOKENS = 4096


class Shape(NamedTuple):
    ffn_width: int
    heads: int
    kv_heads: int
    head_dim: int


def plan_drafter(target: Target, inputs: DrafterInputs) -> Drafter:
    base = base_shape(target)
    shape = Shape(*(getattr(inputs, name) or size for name, size in zip(Shape._fields, base, strict=True)))
    if shape.heads % shape.kv_heads and (inputs.heads or inputs.kv_heads):
        field = "drafter.kv_heads" if inputs.kv_heads else "drafter.heads"
        raise InputError(f"{shape.heads} heads cannot be shared evenly among {shape.kv_heads} KV heads.", field)
    draft_vocab = inputs.draft_vocab or target.vocab_size
    if draft_vocab > target.vocab_size + _MOST_PADDING_TOKENS:
        message = f"This is far more than the target's vocabulary of {target.vocab_size:,}. Enter that, or fewer."
        raise InputError(message, "drafter.draft_vocab")
    gemma, config = is_gemma4(target), target.config
    return Drafter(
        method=dspark.METHOD if inputs.markov_rank or inputs.confidence_head else dflash.METHOD,
        hidden_size=target.hidden_size,
        vocab_size=target.vocab_size,
        draft_vocab=draft_vocab,
        layers=inputs.layers,
        captured_layers=inputs.captured_layers,
        captured_layer_ids=spread_layers(inputs.captured_layers, target.layers),
        block_size=inputs.block_size,
        markov_rank=inputs.markov_rank,
        markov_head=inputs.markov_head,
        confidence_head=inputs.confidence_head,
        ffn_width=shape.ffn_width,
        heads=shape.heads,
        kv_heads=shape.kv_heads,
        head_dim=shape.head_dim,
        style="gemma4" if gemma else "qwen3",
        shares_kv=gemma and bool(config.get("attention_k_eq_v")),
        attention_bias=(gemma or target.model_type == "qwen3") and bool(config.get("attention_bias")),
        soft_cap=gemma and bool(config.get("final_logit_softcapping")),
        proposed=bool(target.experts or target.state_bytes or target.last_attention.latent or not target.ffn_width),
        edited=shape != base or draft_vocab != target.vocab_size,
    )


def is_gemma4(target: Target) -> bool:
    return target.model_type.lower().removesuffix("_text") in ("gemma4", "gemma4_unified")


def base_shape(target: Target) -> Shape:
    """What a blank shape field stands for. A dense target lends its own shape, which is what DeepSpec copies."""
    hidden = target.hidden_size
    ffn_width = target.ffn_width
    if target.experts or not ffn_width:
        ffn_width = (3 if hidden <= _NARROW_HIDDEN_SIZE else 2) * hidden
    if target.last_attention.latent:
        kv_heads = max(1, min(_LATENT_MOST_KV_HEADS, hidden // (_LATENT_GROUP * _LATENT_HEAD_DIM)))
        return Shape(ffn_width, _LATENT_GROUP * kv_heads, kv_heads, _LATENT_HEAD_DIM)
    # A drafter's layers all have full attention, like Gemma 4's last.
    attention = target.last_attention if is_gemma4(target) else target
    return Shape(ffn_width, attention.heads, attention.kv_heads, attention.head_dim)


def spread_layers(count: int, depth: int) -> tuple[int, ...]:
    """Layers to capture, evenly from 1 to depth - 3 as the paper has them. The last layer is never one."""
    if count >= depth:
        raise InputError(
            f"{count} captured layers are more than this target can give: it has {depth}, and the last cannot be "
            f"captured. {f'Enter at most {depth - 1}.' if depth > 1 else 'It is too shallow for a drafter.'}",
            "drafter.captured_layers",
        )
    if count == 1:
        return (min(depth // 2, depth - 2),)
    first, last = (1, depth - 3) if count <= depth - 3 else (0, depth - 2)
    return tuple(round(first + (last - first) * index / (count - 1)) for index in range(count))
