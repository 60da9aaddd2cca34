"""Published drafters with a shape: their own where it was read, else the usual one of their method."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from dspark_calc.catalog import load
from dspark_calc.core.errors import InputError
from dspark_calc.core.tensors import Role, Tensor, count_params
from dspark_calc.drafter.listings import LISTINGS, Listing
from dspark_calc.drafter.model import Drafter
from dspark_calc.drafter.plan import plan_drafter
from dspark_calc.drafter.size import DrafterSize, size_of
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.drafter import DrafterInputs
from dspark_calc.target import Target, target_of

_STORES_BOTH_TABLES = ("deepspec", "speculators")


@dataclass(frozen=True, kw_only=True, eq=False)
class PublishedDrafter(Listing):
    target_type: str
    target_layers: int
    stated_params: int = 0
    """The elements of its checkpoint, as reported for it. 0 where no count is known."""
    stated_exactly: bool = False
    shape_inferred: bool = True
    """Some of the shape was worked back from the count, or taken from its method."""
    quantized_file_bytes: int | None = None
    """None where the checkpoint is taken as BF16."""
    drafter: Drafter
    stored_tensors: tuple[Tensor, ...]
    """All that its checkpoint holds: the drafter, any copies of the target's tables, and small extras."""

    @property
    def stored_params(self) -> int:
        return count_params(self.stored_tensors)

    @cached_property
    def size(self) -> DrafterSize:
        size = size_of(self.drafter, self.stored_tensors)._replace(window_tokens=self.window_tokens)
        return size._replace(stored_bytes=self.quantized_file_bytes or size.stored_bytes)


@lru_cache(maxsize=8)
def published_for(target: Target) -> tuple[PublishedDrafter, ...]:
    """Those for a model of this family and shape: first the ones for this very model, and those that were read."""
    listings = (one for one in LISTINGS.values() if one.has_shape_of(target) and _stands_alone(one))
    ordered = sorted(listings, key=lambda one: (not one.is_for(target), one.id not in PUBLISHED))
    return tuple(published_of(listing.id, target) for listing in ordered)


def _stands_alone(listing: Listing) -> bool:
    return not listing.superseded and listing.format != "bundled"


def published_of(id: str, target: Target, field: str = "serving.drafter") -> PublishedDrafter:
    """Raises InputError at `field` where it cannot run with this target."""
    listing = LISTINGS[id]
    if listing.format == "bundled":
        raise InputError(f"This drafter comes inside its target's checkpoint. Choose {id} as the target.", field)
    if listing.target_shape and not listing.has_shape_of(target):
        raise InputError(f"This drafter is for {listing.target_id} and fits no other target. Choose another.", field)
    return PUBLISHED.get(id) or _with_usual_shape(listing, target)


def planned_drafter(scenario: Scenario) -> Drafter:
    """The drafter that Train makes. A warm start keeps the shape of the one that it starts from."""
    target, start = target_of(scenario.target), scenario.training.start_from
    if start is None:
        return plan_drafter(target, scenario.drafter)
    published = published_of(start, target, "training.start_from")
    if not published.method.trainable:
        message = f"This is an {published.method.label} drafter. Only DSpark and DFlash training is priced."
        raise InputError(message, "training.start_from")
    return published.drafter


@lru_cache(maxsize=64)
def _with_usual_shape(listing: Listing, target: Target) -> PublishedDrafter:
    method = listing.method
    shape = {**method.usual_shape, "block_size": listing.block_size or method.most_draft_tokens}
    shape["layers"] = listing.layers or shape["layers"]
    shape["block_size"] = shape["block_size"] or method.usual_draft_tokens
    if listing.format == "deepspec":
        shape.pop("draft_vocab", None)
    shape["draft_vocab"] = min(listing.draft_vocab or shape.get("draft_vocab") or target.vocab_size, target.vocab_size)
    drafter = replace(plan_drafter(target, DrafterInputs.model_validate(shape)), method_id=method.id)
    embedding, head = drafter.frozen_tensors
    own_head = (head,) if drafter.draft_vocab != target.vocab_size else ()
    tables = (embedding, head) if listing.format in _STORES_BOTH_TABLES else own_head
    return PublishedDrafter(
        **vars(listing),
        target_type=target.family,
        target_layers=target.layers,
        drafter=drafter,
        stored_tensors=(*drafter.tensors, *tables),
    )


def _with_own_shape(row: dict[str, Any]) -> PublishedDrafter:
    listing = LISTINGS[row["id"]]
    assert listing.target_shape
    target_type, target_layers, hidden_size, vocab_size = listing.target_shape
    recipe = row["drafter"] | {"captured_layer_ids": tuple(row["drafter"]["captured_layer_ids"])}
    drafter = Drafter(
        hidden_size=hidden_size, vocab_size=vocab_size, draft_vocab=vocab_size, markov_head="vanilla", **recipe
    )
    tables = [table for table in drafter.frozen_tensors if table.name in row["stored_tables"]]
    extras = [Tensor(name, (size,), Role.OTHER, drafter.layers) for name, size in row.get("layer_extras", {}).items()]
    return PublishedDrafter(
        **vars(replace(listing, layers=drafter.layers, block_size=drafter.block_size)),
        target_type=target_type,
        target_layers=target_layers,
        stated_params=row["stated_params"],
        stated_exactly=row.get("stated_exactly", True),
        shape_inferred=row.get("shape_inferred", False),
        quantized_file_bytes=row.get("quantized_file_bytes"),
        drafter=drafter,
        stored_tensors=(*drafter.tensors, *tables, *extras),
    )


PUBLISHED: Mapping[str, PublishedDrafter] = {row["id"]: _with_own_shape(row) for row in load("drafters")}
"""Those whose own shape is known. `LISTINGS` has them all."""
