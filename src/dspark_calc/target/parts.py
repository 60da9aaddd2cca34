"""The pieces that a target is put together from, and which layers hold each."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from dspark_calc.core.errors import quoted
from dspark_calc.core.tensors import Role, Tensor
from dspark_calc.target.keys import Keys

Kind = TypeVar("Kind", bound=Hashable)


class Heads(NamedTuple):
    """The heads of one attention layer."""

    heads: int
    kv_heads: int
    head_dim: int
    latent: bool = False
    """Keys and values come from one compressed vector that all heads share."""


class Cache(NamedTuple):
    """What one layer keeps of past tokens."""

    values_per_token: float
    window_tokens: int = 0
    """0 keeps them all."""
    picked_tokens: int = 0
    """Under sparse attention: how many of them an indexer picks for one query to read. 0 reads all that are kept."""


class Experts(NamedTuple):
    routed: int
    top_k: int
    width: int


class Part(NamedTuple):
    """A mixer or an FFN, as one layer has it. Its tensors are named from that layer down."""

    tensors: Sequence[Tensor] = ()
    caches: Sequence[Cache] = ()
    state_bytes: int = 0
    heads: Heads | None = None
    ffn_width: int = 0
    experts: Experts | None = None

    def extended(self, tensors: Sequence[Tensor], *caches: Cache) -> "Part":
        return self._replace(tensors=[*self.tensors, *tensors], caches=[*self.caches, *caches])

    def sparse(self, picked_tokens: int) -> "Part":
        return self._replace(caches=[cache._replace(picked_tokens=picked_tokens) for cache in self.caches])


class Stack(NamedTuple):
    part: Part
    layers: Sequence[int]


Builder = Callable[[Keys], Part]
Pattern = Callable[[Keys], Sequence[str]]
"""Names the kind of each layer."""
Layout = Callable[[Keys], list[Stack]]


def linear(name: str, outputs: int, inputs: int, role: Role, bias: bool = False) -> list[Tensor]:
    weight = Tensor(f"{name}.weight", (outputs, inputs), role)
    return [weight, Tensor(f"{name}.bias", (outputs,), role)] if bias else [weight]


def norm(name: str, width: int, bias: bool = False) -> list[Tensor]:
    return [Tensor(f"{name}.{leaf}", (width,), Role.NORM) for leaf in ("weight", "bias")[: 1 + bias]]


def stacks(kinds: Sequence[Kind], build: Callable[[Kind], Part]) -> list[Stack]:
    """One part for each kind of layer, however many layers there are."""
    layers: dict[Kind, list[int]] = {}
    for index, kind in enumerate(kinds):
        layers.setdefault(kind, []).append(index)
    return [Stack(build(kind), indexes) for kind, indexes in layers.items()]


def every(*builders: Builder) -> Layout:
    return lambda keys: [Stack(build(keys), range(keys.layers)) for build in builders]


def by_kind(pattern: Pattern, builders: Mapping[str, Builder]) -> Layout:
    """Each layer gets the part for its kind. A kind that is not known is taken for the first."""

    def build(keys: Keys, kind: str) -> Part:
        if kind not in builders:
            stand_in = next(iter(builders))
            keys.doubt(f"Layers of a kind that is not known here, such as {quoted(kind)}, count as {stand_in}.")
            return builders[stand_in](keys)
        return builders[kind](keys)

    return lambda keys: stacks(pattern(keys), lambda kind: build(keys, kind))
