"""A ledger: logical parameters, quantization metadata and stored bytes, kept apart and each fully accounted for."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from dspark_calc.core.results import Changes, Notice
from dspark_calc.core.tensors import Role
from dspark_calc.scenario.ledger import CHECKPOINT_COUNTS, LATER_COUNTS

Shape = tuple[int, ...]
Source = Literal["planned", "bundled", "published", "checkpoint"]


class Meaning(NamedTuple):
    """What a format states about a tensor. Without one, the ledger tells it from names and shapes."""

    role: Role
    usual_name: str
    scaled: str
    """The weight that it is a scale of, if any."""


class Stored(NamedTuple):
    """Equal tensors as a file holds them, with E for an expert's index in the name."""

    name: str
    dtype: str
    shape: Shape
    copies: int = 1
    shard: str = ""
    meaning: Meaning | None = None


class Weight(NamedTuple):
    """One name's weights apart from their packing, for comparing two checkpoints."""

    pattern: str
    shape: Shape
    params: int
    format: str
    layout: tuple[tuple[str, Shape], ...]
    """The dtypes and shapes of the stored weights and their metadata."""


@dataclass(frozen=True, slots=True)
class Subtotal:
    name: str
    tensors: int
    params: int
    scale_elements: int
    bytes: int


@dataclass(frozen=True, slots=True)
class Pattern(Subtotal):
    """Equal tensors, with N for a block's index and E for an expert's. `tensors` is the number of copies."""

    component: Role
    format: str
    dtype: str
    shape: Shape
    logical_shape: Shape | None
    """Unpacked. None for scales and other quantization metadata."""
    usual_name: str = field(default="", metadata={"json": False})
    """The pattern that a comparison knows it by."""

    @property
    def elements(self) -> int:
        return math.prod(self.shape) * self.tensors


@dataclass(frozen=True, kw_only=True)
class Ledger:
    name: str
    source: Source
    hub: str = ""
    """Where `name` is an id."""
    digest: str = ""
    """Of its tensors' names, shapes and types. Two checkpoints may agree in their name and in every total."""
    is_drafter: bool
    complete: bool = True
    """False for one shard of several: the totals are then that shard's alone."""
    exact: bool = True
    """False where a packing or a layout had to be assumed. A notice says which."""
    params: int
    """Logical: packed weights unpacked, scales left out."""
    active_params: int | None = field(init=False)
    """None where there are experts and nothing says how many a token uses."""
    params_without_embeddings: int = field(init=False)
    tensors: int
    weight_tensors: int
    scale_elements: int
    """The elements of all quantization metadata: scales, zero points and group indices."""
    bytes: int
    """Tensor data, without headers."""
    table_params: int
    """The embedding and the output head, as far as they are stored."""
    markov_params: int
    routed_expert_params: int
    experts: int
    top_k: int
    """0 when dense or unknown."""
    layers: int
    kv_bytes_per_token: int
    method_id: str = ""
    """Empty where neither its tensors nor its config say."""
    block_size: int | None = None
    """The most tokens that it drafts in a round."""
    window_tokens: int | None = None
    captured_layers: int | None = None
    captured_layer_ids: tuple[int, ...] = ()
    context_limit_tokens: int | None = None
    layout: str = ""
    variant: str = ""
    built_for: Mapping[str, int] = field(default_factory=dict)
    """What its config says of its target."""
    target_table_params: int = 0
    """The size of one of the target's two tables, where known."""
    by_component: tuple[Subtotal, ...] = ()
    by_block: tuple[Subtotal, ...] = ()
    by_format: tuple[Subtotal, ...] = ()
    by_shard: tuple[Subtotal, ...] = ()
    by_pattern: tuple[Pattern, ...] = ()
    """Empty, like the other tables, in a ledger of totals that a link has saved."""
    notices: tuple[Notice, ...] = ()
    weights: Mapping[str, Weight] = field(default_factory=dict, repr=False, metadata={"json": False})
    other_packings: "Callable[[], Sequence[Ledger]] | None" = field(
        default=None, repr=False, compare=False, metadata={"json": False}
    )
    """The same drafter as others have published it. A model card's figure may have been counted on one of those."""

    def __post_init__(self) -> None:
        idle_params = self.routed_expert_params * (self.experts - self.top_k) // max(self.experts, 1)
        is_known = self.top_k or not self.routed_expert_params
        object.__setattr__(self, "active_params", self.params - idle_params if is_known else None)
        object.__setattr__(self, "params_without_embeddings", self.params - self.table_params)

    def params_in(self, role: Role) -> int:
        return sum(row.params for row in self.by_component if row.name == role)

    @property
    def totals(self) -> dict[str, Any]:
        """What a scenario keeps of a checkpoint."""
        labels = {"name": self.name, "hub": self.hub, "is_drafter": self.is_drafter, "complete": self.complete}
        counts = {name: getattr(self, name) or 0 for name in (*CHECKPOINT_COUNTS, *LATER_COUNTS)}
        words = {name: getattr(self, name) for name in ("method_id", "digest", "layout", "variant")}
        of_target = {"captured_layer_ids": list(self.captured_layer_ids), "built_for": dict(self.built_for)}
        return labels | counts | words | of_target

    @property
    def changes(self) -> Changes:
        """Makes this a scenario's checkpoint."""
        return {"ledger.source": "checkpoint", "ledger.checkpoint": self.totals}


def ledger_from_totals(totals: Mapping[str, Any]) -> Ledger:
    unknown: dict[str, Any] = {
        name: None for name in ("block_size", "window_tokens", *LATER_COUNTS) if not totals.get(name)
    }
    unknown["captured_layer_ids"] = tuple(totals.get("captured_layer_ids", ()))
    return Ledger(source="checkpoint", **{**totals, **unknown})
