"""What every way of drafting says about itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from dspark_calc.core.tensors import Tensor

if TYPE_CHECKING:
    from dspark_calc.drafter.model import Drafter

Lengths = Mapping[str, float]
"""Accepted lengths by workload, the bonus token included."""


def lengths(maths: float, code: float, chat: float) -> Lengths:
    return {"maths": maths, "code": code, "chat": chat}


@dataclass(frozen=True, kw_only=True, eq=False)
class Method:
    id: str
    label: str
    passes: Literal["block", "token", "none"]
    """A round takes one pass of the drafter for its whole block, one for each token, or none."""
    usual_draft_tokens: int
    most_draft_tokens: int | None = None
    """The largest k that is offered. None where the trained block sets it."""
    samples_from_anchor: bool = True
    """Where a config does not say. Otherwise the block's first position is the bonus token, and drafts nothing."""
    trainable: bool = False
    """Whether we price its training."""
    tensors: Callable[[Drafter], tuple[Tensor, ...]] = lambda _drafter: ()
    usual_shape: Mapping[str, int] = field(default_factory=dict)
    """The recipe of most published ones, for those whose own was not read."""
    full_budget_lengths: Mapping[tuple[int, int], Lengths] = field(default_factory=dict)
    """By (layers, k), each trained at that k: Qwen3-4B at temperature 1 without thinking, after 1.34M samples for 10
    epochs. From table 1 and figures 3 and 4 of arXiv 2607.05147."""
