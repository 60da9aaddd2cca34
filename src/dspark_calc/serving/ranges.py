"""How far measured speedups fell from predicted ones, and so what a prediction may be called."""

import math
from typing import Literal

from dspark_calc.core.results import Range
from dspark_calc.hardware import Cluster
from dspark_calc.serving.deployment import DECODE, OTHER_PROMPTS, QUEUE, Timing

Verdict = Literal["faster", "slower", "too_close", "does_not_fit", "no_drafter"]

SPEEDUP_SPREAD = 1.3
"""Either way, for a round's cost. With the doubt about a length, it holds about four in five contests' speedups."""
SLOW_LINK_SPEEDUP = 0.7
"""What DSpark measured on a pipeline over 1 GbE, where the model expects a gain."""
RUN_TO_RUN_SPREAD = 0.06
"""Between repeats of one benchmark, the most that the Apertus study saw."""


def error_range(speedup: float, lengths: Range) -> Range:
    """The model's error and the length's are independent. A round takes at least a step, so the length is the limit."""
    down, up = (
        math.hypot(math.log(SPEEDUP_SPREAD), math.log(end / lengths.middle)) for end in (lengths.low, lengths.high)
    )
    return Range(speedup / math.exp(down), speedup, min(speedup * math.exp(up), max(lengths.high, speedup)))


def predicted_range(speedup: float, lengths: Range, cluster: Cluster) -> Range:
    spread = error_range(speedup, lengths)
    return Range(min(spread.low, SLOW_LINK_SPEEDUP), speedup, spread.high) if cluster.has_slow_link else spread


def measured_range(speedup: float) -> Range:
    return Range(speedup * (1 - RUN_TO_RUN_SPREAD), speedup, speedup * (1 + RUN_TO_RUN_SPREAD))


def whole_answer_range(before: Timing, after: Timing, decode: Range) -> Range:
    """The doubt about the decode speedup bears on the time that decoding takes.

    A drafter may also slow other users' prompts, by as much as a round's cost may be off. It never speeds them up.
    """
    seconds = after.answer.get(DECODE.id)
    low, high = (after.answer_seconds + seconds * (decode.middle / end - 1) for end in (decode.low, decode.high))
    prompts = after.first_token.get(QUEUE.id) + after.answer.get(OTHER_PROMPTS.id)
    low += prompts * (min(decode.middle / decode.low, SPEEDUP_SPREAD) - 1)
    return Range(
        before.answer_seconds / low, before.answer_seconds / after.answer_seconds, before.answer_seconds / high
    )


def verdict_of(speedup: Range) -> Verdict:
    return "faster" if speedup.low > 1 else "slower" if speedup.high < 1 else "too_close"
