"""What the DSpark paper measured at its full budget, as curves: by method, workload, block and depth."""

import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import pairwise
from statistics import fmean

from dspark_calc.acceptance.curve import Curve, curve_of, shift_to_mean
from dspark_calc.catalog.judgements import judged
from dspark_calc.drafter import Drafter
from dspark_calc.drafter.methods import Method, dflash, dspark
from dspark_calc.drafter.model import Lengths

WORKLOADS = ("maths", "code", "chat")
PAPER_LAYERS, PAPER_CAPTURED_LAYERS, PAPER_BLOCK, PAPER_MARKOV_RANK = 5, 5, 7, 256
DSPARK, DFLASH = dspark.METHOD, dflash.METHOD


def workloads_of(benchmark: str) -> tuple[str, ...]:
    return WORKLOADS if benchmark == "mixed" else (benchmark,)


def is_prose(workload: str) -> bool:
    return measured_workload(workload) == "chat"


def measured_workload(workload: str) -> str:
    """The paper has no agent traffic. Tool calls come closest to its chat."""
    return workload if workload in WORKLOADS else "chat"


@cache
def paper_curve(method: Method, workload: str) -> Curve:
    """At the method's usual depth. One that the paper measured at a single k, or not at all, takes DSpark's shape."""
    layers = method.usual_shape.get("layers")
    by_block = {k: lengths for (depth, k), lengths in method.full_budget_lengths.items() if depth == layers}
    if len(by_block) > 1:
        return _through_all(by_block, workload)
    curve = paper_curve(DSPARK, workload)
    for draft_tokens, lengths in by_block.items():
        curve = curve.through(lengths[measured_workload(workload)], draft_tokens)
    return curve


def _through_all(by_block: Mapping[int, Lengths], workload: str) -> Curve:
    return curve_of((k, lengths[measured_workload(workload)]) for k, lengths in sorted(by_block.items()))


def drafting_method(drafter: Drafter) -> Method:
    """The Markov head is what lifts DSpark above DFlash. A confidence head does not change what is drafted."""
    return DFLASH if drafter.method is DSPARK and not drafter.markov_rank else drafter.method


def curve_for(drafter: Drafter, workload: str) -> Curve:
    if (method := drafting_method(drafter)) is not DSPARK:
        return paper_curve(method, workload)
    return _with_markov_head(workload, _markov_share(drafter.markov_rank), drafter.markov_head == "rnn")


def _markov_share(rank: int) -> float:
    """How much of DSpark's gain over DFlash this rank keeps. A judgement: only 0 and 256 were measured."""
    return min(math.log1p(rank) / math.log1p(PAPER_MARKOV_RANK), 1)


@cache
def _with_markov_head(workload: str, share: float, is_rnn: bool) -> Curve:
    by_block = {k: lengths for (_, k), lengths in dspark.RNN_HEAD_LENGTHS.items()}
    full = _through_all(by_block, workload) if is_rnn else paper_curve(DSPARK, workload)
    pairs = zip(paper_curve(DFLASH, workload).odds, full.odds, strict=True)
    return Curve(tuple(without ** (1 - share) * with_head**share for without, with_head in pairs))


@cache
def depth_shift(method: Method, layers: int, workload: str) -> float:
    """Straight in 1 / layers between the depths at which the paper measured DSpark, and on past the deepest."""
    if method.passes != "block":
        return 0
    curve = paper_curve(DSPARK, workload)
    points = sorted(
        (1 / depth, curve.shift_to(lengths[measured_workload(workload)], k) if depth != PAPER_LAYERS else 0)
        for (depth, k), lengths in DSPARK.full_budget_lengths.items()
        if k == PAPER_BLOCK
    )
    (left, at_left), (right, at_right) = next(pair for pair in pairwise(points) if 1 / layers <= pair[1][0])
    return at_left + (at_right - at_left) * (1 / layers - left) / (right - left)


@cache
def usual_curve(method: Method, workload: str, family: str) -> Curve:
    """The shape that reported lengths give a level to. `family` is the target's."""
    curve = paper_curve(method, workload)
    if method.is_whole_model:
        # It drafts each token as well as the first.
        return curve_of([(PAPER_BLOCK, curve.length_at(PAPER_BLOCK))])
    if method.lasting_families is None or family.startswith(method.lasting_families):
        return curve
    first, *later = curve.odds
    return Curve((first, *(odds * judged("acceptance.one_step_fading") for odds in later)))


def measured_curve(method: Method, workload: str, lengths: Lengths, draft_tokens: int) -> Curve:
    """Through a drafter's own length. Without one for this workload, it stands to the paper as its others do."""
    curve = paper_curve(method, workload)
    if own := lengths.get(workload) or lengths.get(measured_workload(workload)):
        return curve.through(own, draft_tokens)
    return curve.shifted(fmean(measured_levels(partial(paper_curve, method), lengths, draft_tokens).values()))


def measured_levels(curve: Callable[[str], Curve], lengths: Lengths, draft_tokens: int) -> dict[str, float]:
    """The shift from each workload's curve to its length."""
    return {name: shift_to_mean([*map(curve, workloads_of(name))], lengths[name], draft_tokens) for name in lengths}
