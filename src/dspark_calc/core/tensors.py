"""A model as a list of named tensors. Targets, drafters and checkpoints are all counted through this."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

Key = TypeVar("Key")


class Role(StrEnum):
    """The component that a tensor belongs to. The value is its name on the page."""

    EMBEDDING = "embedding"
    LOOKUP = "other lookup tables"
    ATTENTION = "attention"
    RECURRENT = "recurrent mixers"
    FFN = "dense FFN"
    ROUTED_EXPERTS = "routed experts"
    SHARED_EXPERTS = "shared experts"
    ROUTER = "router"
    NORM = "norms"
    OUTPUT_HEAD = "output head"
    FUSION = "fusion"
    MARKOV = "Markov head"
    CONFIDENCE = "confidence head"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Tensor:
    """Equal tensors under one name pattern, with N for a layer's index and E for an expert's."""

    name: str
    shape: tuple[int, ...]
    role: Role
    copies: int = 1
    active_copies: int | None = None
    """How many of the copies one token uses, where that is not all of them."""

    @property
    def params(self) -> int:
        return math.prod(self.shape) * self.copies

    @property
    def active_params(self) -> int:
        return math.prod(self.shape) * (self.copies if self.active_copies is None else self.active_copies)

    @property
    def is_matrix(self) -> bool:
        return len(self.shape) == 2


def count_params(tensors: Iterable[Tensor], *roles: Role) -> int:
    """The parameters of the tensors with these roles, or of all of them."""
    return sum(tensor.params for tensor in tensors if not roles or tensor.role in roles)


def params_by(tensors: Iterable[Tensor], key: Callable[[Tensor], Key]) -> dict[Key, int]:
    totals: dict[Key, int] = {}
    for tensor in tensors:
        totals[key(tensor)] = totals.get(key(tensor), 0) + tensor.params
    return totals
