"""The drafter that is served, described in one way whatever it comes from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Notice
from dspark_calc.drafter import Drafter, planned_drafter
from dspark_calc.drafter.listings import LISTINGS, model_name
from dspark_calc.drafter.methods import METHODS, Method
from dspark_calc.drafter.published import PublishedDrafter, published_of
from dspark_calc.drafter.recipes import mismatch_notices
from dspark_calc.drafter.size import DrafterSize, size_of
from dspark_calc.forward import LOOKUP, Network, Proposer, mtp_proposer
from dspark_calc.ledger import bundled_drafter, ledger_size
from dspark_calc.scenario import Scenario
from dspark_calc.serving.engine import engine_of
from dspark_calc.target import Target

Kind = Literal["planned", "published", "bundled", "ledger", "mtp", "ngram", "none"]
_NAMED_KINDS: tuple[Kind, ...] = ("planned", "ledger", "mtp", "ngram", "none")
_USUAL_HEAD_DIM = 128
"""A checkpoint's totals give the size of its cache, not how that divides into heads."""


@dataclass(frozen=True, kw_only=True)
class ServedDrafter:
    kind: Kind
    id: str = ""
    """Of a published drafter."""
    method_id: str
    params: int
    """All that it stores, copies of the target's tables included."""
    loaded_params: int
    """What the engine keeps in memory: it shares the target's tables where it can."""
    bits: float
    block_size: int
    """The most tokens that it drafts in a round."""
    proposer: Proposer = field(metadata={"json": False})
    shape: Drafter | None = field(default=None, metadata={"json": False})
    """Of a planned or published one."""
    published: PublishedDrafter | None = field(default=None, metadata={"json": False})
    notices: tuple[Notice, ...] = field(default=(), metadata={"json": False})

    @property
    def method(self) -> Method:
        return METHODS[self.method_id]

    @property
    def usual_draft_tokens(self) -> int:
        """Its whole block, or the usual k of a method that has none."""
        return self.block_size if self.method.passes == "block" else self.method.usual_draft_tokens


def drafter_kind(scenario: Scenario, target: Target) -> Kind:
    chosen = scenario.serving.drafter
    if chosen == "auto":
        return "planned" if bundled_drafter(target) is None else "bundled"
    return next((kind for kind in _NAMED_KINDS if kind == chosen), "published")


def served_drafter(scenario: Scenario, target: Target, network: Network) -> ServedDrafter:
    kind = drafter_kind(scenario, target)
    if kind in ("ngram", "none"):
        block = METHODS[kind].most_draft_tokens or 0
        return ServedDrafter(
            kind=kind, method_id=kind, params=0, loaded_params=0, bits=16, block_size=block, proposer=LOOKUP
        )
    if kind == "mtp":
        return mtp_drafter(target, network)
    if kind == "published":
        published = published_of(scenario.serving.drafter, target)
        notices = tuple(_published_notices(scenario, target, published))
        served = _sized(kind, published.size, scenario, target, network)
        return replace(served, id=published.id, shape=published.drafter, published=published, notices=notices)
    if kind == "planned":
        shape = planned_drafter(scenario)
        served = _sized(kind, size_of(shape, (*shape.tensors, *shape.frozen_tensors)), scenario, target, network)
        return replace(served, shape=shape, notices=tuple(mismatch_notices(scenario.drafter, target)))
    bundled = bundled_drafter(target) if kind == "bundled" else None
    return _sized(kind, bundled.size if bundled else ledger_size(scenario), scenario, target, network)


def mtp_drafter(target: Target, network: Network) -> ServedDrafter:
    """The target's own layer, which the engine loads only to draft with."""
    if not has_mtp(target):
        raise InputError("This target has no MTP layer. Choose another drafter.", "serving.drafter")
    proposer = mtp_proposer(network)
    layer = proposer.network
    dense, experts = layer.dense_params - layer.head_params, layer.expert_params
    params = round(dense + experts)
    return ServedDrafter(
        kind="mtp",
        method_id="mtp",
        params=params,
        loaded_params=params,
        bits=(dense * layer.bits + experts * (layer.expert_bits or layer.bits)) / params,
        block_size=METHODS["mtp"].most_draft_tokens or 0,
        proposer=proposer,
    )


def has_mtp(target: Target) -> bool:
    """A bundled DSpark drafter takes the MTP layer's place in the checkpoint."""
    return target.mtp_layers > 0 and bundled_drafter(target) is None


def _sized(kind: Kind, size: DrafterSize, scenario: Scenario, target: Target, network: Network) -> ServedDrafter:
    method = METHODS.get(size.method_id) or METHODS["dspark" if size.markov_params else "dflash"]
    bits = scenario.serving.drafter_bits or 8 * size.stored_bytes / max(size.params, 1)
    table = target.vocab_size * target.hidden_size
    # Whatever the stored tables hold beyond whole copies of the target's is a head for a smaller vocabulary.
    own_head = size.table_params % table if size.table_params < 2 * table else 0
    shared = size.table_params - own_head if _shares_tables(kind, scenario, target) else 0
    head = own_head or table
    body = max(size.params - size.table_params - size.markov_params - size.routed_expert_params, 0)
    window, layers = size.window_tokens or math.inf, max(size.layers, 1)
    is_dense = not size.experts
    kv_heads = max(round(size.kv_bytes_per_token / (4 * layers * _USUAL_HEAD_DIM)), 1) if is_dense else network.kv_heads
    own = Network(
        dense_params=body + head,
        head_params=head,
        bits=bits,
        head_bits=None if own_head or size.table_params - shared >= 2 * table else network.bits,
        layers=layers,
        hidden_size=target.hidden_size,
        expert_params=size.routed_expert_params,
        expert_share=min(size.top_k / size.experts, 1) if size.experts else 0,
        top_k=max(size.top_k, 1),
        kv_bytes=lambda context_tokens: size.kv_bytes_per_token * min(context_tokens, window),
        kv_heads=kv_heads,
        queries_per_kv_head=(
            max(target.hidden_size / (kv_heads * _USUAL_HEAD_DIM), 1) if is_dense else network.queries_per_kv_head
        ),
    )
    proposer = Proposer(
        network=own,
        captured_layers=size.captured_layers or layers,
        # Of the two Markov tables, the one over the target's vocabulary is only looked up.
        markov_params=size.markov_params * head / (head + table),
        token_by_token=method.passes == "token",
    )
    return ServedDrafter(
        kind=kind,
        method_id=method.id,
        params=size.params,
        loaded_params=size.params - shared,
        bits=bits,
        block_size=method.most_draft_tokens or size.block_size or scenario.drafter.block_size,
        proposer=proposer,
    )


def _shares_tables(kind: Kind, scenario: Scenario, target: Target) -> bool:
    """A table that was copied from a fine-tune's base no longer equals the target's."""
    equal = kind != "published" or scenario.target.relation in ("same", "quantized")
    return engine_of(scenario, target).borrows_tables(equal_to_targets=equal)


def _published_notices(scenario: Scenario, target: Target, published: PublishedDrafter) -> Iterator[Notice]:
    facts = {"own": published.target_id, "method": published.method.label}
    if not published.stated_params:
        wording = "Its shape was not read, so it is taken as the usual one for {method}. Read it in Drafter to be sure."
        yield Notice("shape_inferred", "note", wording, facts)
    if published.is_for(target) or scenario.target.relation != "same":
        return
    if any(model_name(other.target_id) == model_name(target.name) for other in LISTINGS.values()):
        wording = "This drafter was trained for {own}, another model of the same shape. Expect far less of it here."
        yield Notice("other_target", "warning", wording, facts, "Count that", {"target.relation": "retrained"})
    else:
        wording = "This drafter was trained for {own}. If yours is a fine-tune of that, fewer drafts are accepted."
        yield Notice("other_target", "note", wording, facts, "It is a fine-tune", {"target.relation": "fine_tune"})
