"""Drafters that exist already: with their own shape or totals where those were read, else their method's usual."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from dspark_calc.core.errors import InputError
from dspark_calc.core.tensors import Role, Tensor
from dspark_calc.drafter.listings import LISTINGS, Listing
from dspark_calc.drafter.model import Drafter, Kind, Method
from dspark_calc.drafter.plan import plan_drafter
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.drafter import DrafterInputs
from dspark_calc.target import Target, target_of

_STORES_BOTH_TABLES = ("deepspec", "speculators")
_USUAL_HEAD_DIM = 128
"""A checkpoint's totals give the size of its cache, not how that divides into heads."""
_TOTALS_BY_ROLE = {
    Role.EMBEDDING: "table_params",
    Role.MARKOV: "markov_params",
    Role.ROUTED_EXPERTS: "routed_expert_params",
}
_LUMP_NAMES = {Role.EMBEDDING: "embed_tokens.weight", Role.OTHER: "all other weights"}


@lru_cache(maxsize=8)
def published_for(target: Target) -> tuple[Listing, ...]:
    """Those for a model of this family and shape: first the ones for this very model, and those that were read."""
    alike = (one for one in LISTINGS.values() if one.has_shape_of(target))
    apart = (one for one in alike if not one.superseded and one.format != "bundled")
    return tuple(sorted(apart, key=lambda one: (not one.is_for(target), one.shape is None)))


@lru_cache(maxsize=64)
def published_of(id: str, target: Target, field: str = "serving.drafter") -> Drafter:
    """Raises InputError at `field` where it cannot run with this target."""
    listing = LISTINGS[id]
    if listing.format == "bundled":
        raise InputError(f"This drafter comes inside its target's checkpoint. Choose {id} as the target.", field)
    if listing.target_shape and not listing.has_shape_of(target):
        raise InputError(f"This drafter is for {listing.target_id} and fits no other target. Choose another.", field)
    if listing.totals:
        return _as_listed(from_totals("published", listing.method, listing.totals, target), listing)
    return with_own_shape(listing) if listing.shape else _with_usual_shape(listing, target)


def planned_drafter(scenario: Scenario) -> Drafter:
    """The drafter that Train makes. A warm start keeps the shape of the one that it starts from."""
    target, start = target_of(scenario.target), scenario.training.start_from
    if start is None:
        return plan_drafter(target, scenario.drafter)
    published = published_of(start, target, "training.start_from")
    if not published.method.trainable:
        message = f"This is an {published.method.label} drafter. Only DSpark and DFlash training is priced."
        raise InputError(message, "training.start_from")
    return replace(
        published, kind="planned", id="", hub="", layout="", revision="", listing=None, other_tensors=(), bits=16
    )


def from_totals(kind: Kind, method: Method, totals: Mapping[str, Any], target: Target) -> Drafter:
    """Of one whose tensors were only counted. `totals` has the keys of `Ledger.totals`, or some of them."""
    params, layers = totals["params"], max(totals["layers"], 1)
    by_role = {role: totals.get(key, 0) for role, key in _TOTALS_BY_ROLE.items()}
    by_role[Role.OTHER] = params - sum(by_role.values())
    table = target.vocab_size * target.hidden_size
    # Whatever the stored tables hold beyond whole copies of the target's is a head of its own, and a smaller one.
    own_head = by_role[Role.EMBEDDING] % table if by_role[Role.EMBEDDING] < 2 * table else 0
    kv_width = totals.get("kv_bytes_per_token", 0) / (4 * layers)
    kv_heads = max(round(kv_width / _USUAL_HEAD_DIM), 1)
    return Drafter(
        kind=kind,
        method=method,
        bits=8 * totals.get("bytes", 2 * params) / params,
        block_size=method.most_draft_tokens or totals.get("block_size") or method.usual_draft_tokens,
        hidden_size=target.hidden_size,
        vocab_size=target.vocab_size,
        draft_vocab=round(own_head / target.hidden_size) or target.vocab_size,
        layers=layers,
        heads=max(target.hidden_size // _USUAL_HEAD_DIM, kv_heads),
        kv_heads=kv_heads,
        head_dim=round(kv_width / kv_heads),
        captured_layers=totals.get("captured_layers") or (layers if method.reads_hidden_states else 1),
        captured_layer_ids=tuple(totals.get("captured_layer_ids", ())) or None,
        window_tokens=totals.get("window_tokens") or None,
        context_limit_tokens=totals.get("context_limit_tokens") or None,
        experts=totals.get("experts", 0),
        # Where the experts that a token uses are unknown, all are counted.
        top_k=totals.get("top_k") or totals.get("experts", 0),
        layout=totals.get("layout", ""),
        variant=totals.get("variant", ""),
        other_tensors=tuple(
            Tensor(_LUMP_NAMES.get(role, role), (size,), role) for role, size in by_role.items() if size
        ),
    )


def with_own_shape(listing: Listing) -> Drafter:
    """It needs no target, so it can be shown beside any."""
    assert listing.shape and listing.target_shape and listing.layers and listing.block_size
    _, _, hidden_size, vocab_size = listing.target_shape
    drafter = Drafter(
        method=listing.method,
        hidden_size=hidden_size,
        vocab_size=vocab_size,
        draft_vocab=listing.draft_vocab or vocab_size,
        layers=listing.layers,
        captured_layers=len(listing.captured_layer_ids or ()),
        block_size=listing.block_size,
        **listing.shape,
    )
    return _as_listed(drafter, listing)


def _with_usual_shape(listing: Listing, target: Target) -> Drafter:
    method = listing.method
    shape = dict(method.usual_shape)
    if listing.format == "deepspec":
        shape.pop("draft_vocab", None)
    shape["block_size"] = listing.block_size or method.most_draft_tokens or method.usual_draft_tokens
    shape["layers"] = listing.layers or shape["layers"]
    shape["captured_layers"] = len(listing.captured_layer_ids or ()) or shape["captured_layers"]
    shape["draft_vocab"] = min(listing.draft_vocab or shape.get("draft_vocab") or target.vocab_size, target.vocab_size)
    return _as_listed(replace(plan_drafter(target, DrafterInputs().changed(shape)), method=method), listing)


def _as_listed(drafter: Drafter, listing: Listing) -> Drafter:
    others = drafter.other_tensors or _stored_beside(drafter, listing)
    params = drafter.params if drafter.other_tensors else drafter.params + sum(each.params for each in others)
    return replace(
        drafter,
        kind="published",
        id=listing.id,
        hub="huggingface" if "/" in listing.id else "",
        listing=listing,
        bits=8 * listing.quantized_file_bytes / params if listing.quantized_file_bytes else 16,
        captured_layer_ids=listing.captured_layer_ids,
        window_tokens=listing.window_tokens,
        context_limit_tokens=listing.context_limit_tokens,
        layout=listing.format,
        variant=listing.variant,
        revision=listing.revision,
        other_tensors=others,
    )


def usual_tables(drafter: Drafter, layout: str) -> tuple[Tensor, ...]:
    """The copies of the target's tables that a checkpoint in this layout stores."""
    if layout in _STORES_BOTH_TABLES:
        return drafter.frozen_tensors
    return drafter.frozen_tensors[1:] if drafter.draft_vocab != drafter.vocab_size else ()


def _stored_beside(drafter: Drafter, listing: Listing) -> tuple[Tensor, ...]:
    tables = usual_tables(drafter, listing.format)
    if listing.stored_tables is not None:
        tables = tuple(table for table in drafter.frozen_tensors if table.name in listing.stored_tables)
    return *tables, *(Tensor(name, (size,), Role.OTHER, drafter.layers) for name, size in listing.layer_extras.items())


PUBLISHED: Mapping[str, Listing] = {id: listing for id, listing in LISTINGS.items() if listing.shape}
