"""What a recipe loses against the paper's: by less training, and by a smaller drafter."""

import math
from collections.abc import Iterator

from dspark_calc.acceptance.budget import PAPER_BUDGET, Budget
from dspark_calc.acceptance.estimate import Effect, judged_effect
from dspark_calc.acceptance.fitted import Constants
from dspark_calc.acceptance.paper import (
    PAPER_CAPTURED_LAYERS,
    PAPER_LAYERS,
    depth_shift,
)
from dspark_calc.catalog.judgements import judged
from dspark_calc.core.results import Notice
from dspark_calc.drafter import Drafter
from dspark_calc.drafter.plan import base_shape
from dspark_calc.target import Target

ENOUGH_STEPS = 1000
"""Optimizer steps from which more do not count. No published run with 420 or fewer got past a length of 1.4."""
FEW_STEPS = 300
_UNIT_SAMPLES = 100_000
_NEXT_TO_NOTHING = 1e-6
"""Stands for none at all, which no power can be taken of."""
_REPEAT_PASSES, _LARGEST_USEFUL_BATCH = judged("acceptance.repeat_passes"), judged("acceptance.largest_useful_batch")
_USUAL_VOCAB, _VOCAB_EXPONENT = 32_000, judged("acceptance.vocabulary_exponent")
_THIN_SHARE = 0.1
"""Samples that teach less than this share of what the paper's do are unlike those of any published run."""
_NOTICEABLE_SHIFT = 0.1


def effective_samples(budget: Budget, block_size: int) -> float:
    """How many of the paper's answers, each token trained once, would teach as much.

    The first pass over a token counts in full, and each further one less.
    """
    passes = budget.epochs * _coverage(budget, block_size)
    if passes > 1:
        passes = 1 - _REPEAT_PASSES * math.expm1((1 - passes) / _REPEAT_PASSES)
    return max(budget.samples * passes * _sample_size(budget), _NEXT_TO_NOTHING)


def sample_worth(budget: Budget, block_size: int) -> float:
    """What one epoch on a sample teaches with these lengths, anchors and batch, over what it does in the paper."""
    coverage = _coverage(budget, block_size) / _coverage(PAPER_BUDGET, block_size)
    return max(coverage * _sample_size(budget), _NEXT_TO_NOTHING)


def _coverage(budget: Budget, block_size: int) -> float:
    """The share of an answer's tokens that an epoch's randomly placed blocks reach."""
    positions = budget.anchors_per_sample * block_size
    return -math.expm1(-positions / budget.answer_tokens) if budget.answer_tokens else 0


def _sample_size(budget: Budget) -> float:
    """Against the paper's. What a batch holds beyond a useful size is wasted."""
    useful_share = min(_LARGEST_USEFUL_BATCH / budget.samples_per_step, 1)
    return useful_share * budget.answer_tokens / PAPER_BUDGET.answer_tokens


def training_shift(budget: Budget, block_size: int, constants: Constants) -> float:
    """0 at the paper's budget, at any block: its table has a drafter trained at each."""
    own = effective_samples(budget, block_size) / _UNIT_SAMPLES
    full = effective_samples(PAPER_BUDGET, block_size) / _UNIT_SAMPLES
    return constants.data_shift * float(full**-constants.data_exponent - own**-constants.data_exponent)


def training_effects(budget: Budget, block_size: int, constants: Constants) -> Iterator[Effect]:
    yield Effect("Amount of training", training_shift(budget, block_size, constants))
    if (worth := sample_worth(budget, block_size)) < _THIN_SHARE:
        wording = (
            "This recipe learns about {worth_share} as much from a sample as the paper's does: it trains {anchors} "
            "anchors on an answer of {answer_count} tokens, with {batch_count} samples in a step. No published run is "
            "like it, so the lower accepted length is a judgement."
        )
        facts = {
            "worth_share": worth,
            "anchors": budget.anchors_per_sample,
            "answer_count": budget.answer_tokens,
            "batch_count": budget.samples_per_step,
        }
        notice = Notice("few_positions", "warning", wording, facts)
        yield judged_effect("smaller_shape", "Few trained positions", notice, math.log(_THIN_SHARE / worth))
    yield from step_effects(budget)


def step_effects(budget: Budget, *, is_warm: bool = False) -> Iterator[Effect]:
    """The small runs that were published mostly used small batches, so the same data in few steps may do far worse."""
    steps = budget.optimizer_steps
    if steps >= ENOUGH_STEPS:
        return
    wording = "Too few optimizer steps: {step_count}, where {enough_count} or more are wanted. " + (
        "The warm start may gain little."
        if is_warm
        else "The accepted length may end at the low end of its range or below; how far is a judgement."
    )
    is_grave = steps < FEW_STEPS and not is_warm
    facts = {"step_count": math.ceil(steps), "enough_count": ENOUGH_STEPS}
    example = " One run on 10,000 samples reached only 1.03." if is_grave else ""
    notice = Notice("few_steps", "warning" if is_grave else "note", wording + example, facts)
    yield judged_effect("few_steps", "Few optimizer steps", notice, math.log(ENOUGH_STEPS / steps))


def depth_effects(drafter: Drafter, workload: str) -> Iterator[Effect]:
    if shift := depth_shift(drafter.method, drafter.layers, workload):
        yield Effect(f"Depth {drafter.layers}, not {PAPER_LAYERS}", shift)


def shape_effects(drafter: Drafter, target: Target) -> Iterator[Effect]:
    """Nothing is credited for more than the usual shape, since no run shows a gain."""
    usual = base_shape(target)
    captured = drafter.method.usual_shape.get("captured_layers", PAPER_CAPTURED_LAYERS)
    yield from _smaller("few_captured_layers", "Captured layers", drafter.captured_layers, captured)
    yield from _smaller("narrow_ffn", "FFN width", drafter.ffn_width, usual.ffn_width)
    width, usual_width = drafter.heads * drafter.head_dim, usual.heads * usual.head_dim
    yield from _smaller("narrow_attention", "Attention width", width, usual_width)
    if drafter.draft_vocab < drafter.vocab_size:
        # Tokens outside the vocabulary are never drafted, and their share of a text falls as a power of its size.
        own, full = ((_USUAL_VOCAB / size) ** _VOCAB_EXPONENT for size in (drafter.draft_vocab, drafter.vocab_size))
        loss = judged_effect("small_vocabulary", "Draft vocabulary", times=own - full)
        yield _with_sizes(loss, "small_vocabulary", drafter.draft_vocab, drafter.vocab_size)


def _smaller(code: str, name: str, size: int, usual: int) -> Iterator[Effect]:
    if size < usual:
        yield _with_sizes(judged_effect("smaller_shape", name, times=math.log(usual / size)), code, size, usual)


def _with_sizes(loss: Effect, code: str, size: int, usual: int) -> Effect:
    name, notice = loss.label, None
    if loss.shift <= -_NOTICEABLE_SHIFT:
        wording = (
            f"{name}: {{own_count}}, where {{usual_count}} is usual. That lowers the accepted length. No run shows "
            "by how much, so the estimate is a judgement, with a wider range."
        )
        notice = Notice(code, "note", wording, {"own_count": size, "usual_count": usual})
    return loss._replace(label=f"{name} {size:,}, not {usual:,}", notice=notice)
