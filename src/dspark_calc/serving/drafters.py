"""The drafters that a scenario can serve, and the one that it does."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from dspark_calc import ledger
from dspark_calc.acceptance import Estimate, estimate_length, existing_length
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.results import Changes, Notice
from dspark_calc.core.tensors import Role, Tensor, count_params
from dspark_calc.drafter import Drafter, Method, planned_drafter
from dspark_calc.drafter.listings import LISTINGS, relatives
from dspark_calc.drafter.methods import NO_DRAFTER, draft_model, mtp, ngram
from dspark_calc.drafter.mismatches import mismatch_notices, mismatches
from dspark_calc.drafter.model import Kind
from dspark_calc.drafter.names import model_name
from dspark_calc.drafter.published import published_for, published_of
from dspark_calc.forward import Network, mtp_network, network_of, weights_of
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.fields import suggestion, typed_text
from dspark_calc.serving.engine import engine_of, stored_format_of
from dspark_calc.target import Target, target_of
from dspark_calc.target.recognize import describes_drafter

FIELD = "serving.drafter"
_NAMED_KINDS: tuple[Kind, ...] = ("planned", "ledger", "mtp", "ngram", "none")
_WEIGHTLESS = {
    "none": Drafter(kind="none", method=NO_DRAFTER, block_size=0),
    "ngram": Drafter(kind="ngram", method=ngram.METHOD, block_size=ngram.METHOD.most_draft_tokens or 0),
}
_CONVERTED_BITS = 8.5
"""Q8_0, or MLX's 8 bits: what a small model becomes for an engine with a format of its own."""


class Candidate(NamedTuple):
    """An option that needs no training."""

    id: str
    kind: Literal["plain", "ngram", "mtp", "bundled", "published", "draft_model"]
    method: Method
    changes: Changes
    """What makes the scenario serve it."""
    added: bool = False
    """The user brought it."""


def free_candidates(scenario: Scenario) -> list[Candidate]:
    """No drafter comes first. Whether an engine runs one, and whether it fits, is for the serving plan to say."""
    target = target_of(scenario.target)
    found: dict[str, Candidate] = {}
    for candidate in (*_known_candidates(scenario, target), *_brought_candidates(scenario, target)):
        found[candidate.id] = candidate
    return list(found.values())


def _known_candidates(scenario: Scenario, target: Target) -> Iterator[Candidate]:
    yield Candidate("plain", "plain", NO_DRAFTER, {FIELD: "none"})
    yield Candidate("ngram", "ngram", ngram.METHOD, {FIELD: "ngram"})
    if has_mtp(target):
        yield Candidate("mtp", "mtp", mtp.METHOD, {FIELD: "mtp"})
    if bundled := describes_drafter(target.config) and ledger.bundled_drafter(target):
        yield Candidate("bundled", "bundled", bundled.method, {FIELD: "auto"})
    for listing in relatives(scenario.target, target)[0]:
        if listing.format != "bundled":
            yield Candidate(listing.id, "published", listing.method, {FIELD: listing.id})
        elif not bundled and listing.id in PRESETS and scenario.target.relation in ("same", "quantized"):
            # The same weights, published again with a drafter inside.
            swap = {"target.name": listing.id, "target.config": typed_text(PRESETS[listing.id])}
            yield Candidate(listing.id, "bundled", listing.method, {**swap, FIELD: "auto"})
    for id in draft_model.smaller_relatives(target, scenario.target.base):
        yield Candidate(id, "draft_model", draft_model.METHOD, {FIELD: id})


def _brought_candidates(scenario: Scenario, target: Target) -> Iterator[Candidate]:
    for id, record in (scenario.ledger.added or {}).items():
        method = ledger.added_method(record)
        yield Candidate(id, "draft_model" if method.is_whole_model else "published", method, {FIELD: id}, added=True)
    chosen, kind, read = scenario.serving.drafter, drafter_kind(scenario, target), scenario.ledger.checkpoint
    if chosen == "ledger":
        yield Candidate(chosen, "published", ledger.ledger_drafter(scenario).method, {}, added=True)
    elif read and _is_another_option(read, scenario, target):
        yield Candidate(
            "ledger", "published", ledger.method_of(read), {"ledger.source": "checkpoint", FIELD: "ledger"}, True
        )
    if kind in ("draft_model", "published") and chosen not in (scenario.ledger.added or ()):
        method = LISTINGS[chosen].method if kind == "published" else _drafter(kind, scenario, target).method
        yield Candidate(chosen, kind, method, {FIELD: chosen}, added=True)


def _is_another_option(totals: Mapping[str, Any], scenario: Scenario, target: Target) -> bool:
    """Of the checkpoint that the Drafter view has read."""
    is_added = ledger.id_of(totals["name"], totals["hub"]) in (scenario.ledger.added or ())
    fits = totals["is_drafter"] and totals["complete"] and not mismatches(totals.get("built_for", {}), target)
    return fits and not is_added


def drafter_choices(scenario: Scenario) -> list[str]:
    """The values of `serving.drafter` that make sense for this target."""
    target = target_of(scenario.target)
    named = [kind for kind in _NAMED_KINDS if kind != "mtp" or has_mtp(target)]
    small = draft_model.smaller_relatives(target, scenario.target.base)
    ids = [*(scenario.ledger.added or ()), *(listing.id for listing in published_for(target)), *small]
    return ["auto", *named, *dict.fromkeys(ids)]


def drafter_kind(scenario: Scenario, target: Target) -> Kind:
    chosen = scenario.serving.drafter
    if chosen == "auto":
        return "bundled" if describes_drafter(target.config) else "planned"
    if record := (scenario.ledger.added or {}).get(chosen):
        return "draft_model" if ledger.added_method(record).is_whole_model else "ledger"
    return next((kind for kind in _NAMED_KINDS if kind == chosen), "published" if chosen in LISTINGS else "draft_model")


def served_drafter(scenario: Scenario, target: Target, network: Network) -> Drafter:
    """With its forward pass, and the weights that the engine loads."""
    kind = drafter_kind(scenario, target)
    if kind in _WEIGHTLESS:
        return _WEIGHTLESS[kind]
    if kind == "mtp":
        return mtp_drafter(target, network)
    drafter, engine, bits = _drafter(kind, scenario, target), engine_of(scenario, target), scenario.serving.drafter_bits
    if drafter.model:
        return _as_whole_model(drafter, drafter.model, bits, engine.own_format)
    # A table that was copied from a fine-tune's base no longer equals the target's.
    equal = kind != "published" or scenario.target.relation in ("same", "quantized")
    served = _beside_target(drafter, network, bits or drafter.bits, engine.borrows_tables(equal_to_targets=equal))
    notices = (
        mismatch_notices(scenario.drafter, target) if kind == "planned" else _kin_notices(scenario, target, served)
    )
    # Drafters that differ only in their notices are equal, and so share a place in the cache.
    found = (*drafter.notices, *notices)
    return served if found == served.notices else replace(served, notices=found)


def estimate_of(scenario: Scenario, target: Target, drafter: Drafter) -> Estimate:
    """Its accepted length on the scenario's traffic, before any measurement of the user's."""
    source = scenario.ledger.source if drafter.kind == "ledger" and scenario.serving.drafter == "ledger" else ""
    if "planned" in (drafter.kind, source):
        # The trainers load only for a drafter that is still to be trained.
        from dspark_calc.training.amount import amount_of

        return estimate_length(scenario, target, drafter, amount_of(scenario))
    return existing_length(scenario, target, replace(drafter, kind="bundled") if source == "bundled" else drafter)


def has_mtp(target: Target) -> bool:
    """A bundled DSpark drafter takes the MTP layer's place in the checkpoint."""
    return target.mtp_layers > 0 and not describes_drafter(target.config)


def mtp_drafter(target: Target, network: Network) -> Drafter:
    """The target's own layer, which the engine loads only to draft with."""
    if not has_mtp(target):
        raise InputError("This target has no MTP layer. Choose another drafter.", FIELD)
    layer = mtp_network(network)
    dense, experts = layer.dense_params - layer.head_params, layer.expert_params
    params = round(dense + experts)
    return Drafter(
        kind="mtp",
        method=mtp.METHOD,
        loaded_params=params,
        bits=(dense * layer.bits + experts * (layer.expert_bits or layer.bits)) / params,
        block_size=mtp.METHOD.most_draft_tokens or 0,
        hidden_size=target.hidden_size,
        vocab_size=target.vocab_size,
        draft_vocab=target.vocab_size,
        layers=1,
        captured_layers=1,
        other_tensors=(Tensor("mtp", (params,), Role.OTHER),),
        network=layer,
    )


def _drafter(kind: Kind, scenario: Scenario, target: Target) -> Drafter:
    chosen = scenario.serving.drafter
    if record := (scenario.ledger.added or {}).get(chosen):
        return ledger.added_drafter(chosen, record, target)
    if kind == "planned":
        return _with_frozen_tables(planned_drafter(scenario))
    if kind == "published":
        return published_of(chosen, target)
    if kind == "ledger":
        return ledger.ledger_drafter(scenario)
    if found := ledger.bundled_drafter(target) if kind == "bundled" else draft_model.catalog_model(chosen):
        return found
    raise InputError(
        f"{quoted(chosen)} is not in the catalog.{suggestion(chosen, drafter_choices(scenario))} "
        "Read its files first, with “Add a drafter” or --checkpoint.",
        FIELD,
    )


@lru_cache(maxsize=8)
def _with_frozen_tables(planned: Drafter) -> Drafter:
    return replace(planned, other_tensors=planned.frozen_tensors)


@lru_cache(maxsize=32)
def _as_whole_model(drafter: Drafter, model: Target, bits: float | None, engine_format: str | None) -> Drafter:
    converted = engine_format if engine_format != stored_format_of(model) else None
    weights = weights_of(model, bits or (_CONVERTED_BITS if converted else None), converted)
    return replace(drafter, loaded_params=drafter.params, bits=weights.bits, network=network_of(model, weights))


@lru_cache(maxsize=32, typed=True)
def _beside_target(drafter: Drafter, target: Network, bits: float, borrows_tables: bool) -> Drafter:
    stored = drafter.stored_tensors
    tables, experts = count_params(stored, Role.EMBEDDING, Role.OUTPUT_HEAD), count_params(stored, Role.ROUTED_EXPERTS)
    table, head = (drafter.hidden_size * tokens for tokens in (drafter.vocab_size, drafter.draft_vocab))
    own_head = head if head < table else 0
    shared = max(tables - own_head, 0) if borrows_tables else 0
    window, kv_bytes = drafter.window_tokens or math.inf, drafter.kv_bytes_per_token
    network = Network(
        dense_params=max(drafter.params - tables - experts - count_params(stored, Role.MARKOV), 0) + head,
        head_params=head,
        bits=bits,
        head_bits=None if own_head or tables - shared >= 2 * table else target.bits,
        layers=drafter.layers,
        hidden_size=drafter.hidden_size,
        expert_params=experts,
        expert_share=min(drafter.top_k / drafter.experts, 1) if drafter.experts else 0,
        top_k=max(drafter.top_k, 1),
        kv_bytes=lambda context_tokens: kv_bytes * min(context_tokens, window),
        # A drafter with experts is built from the target's own kind of block.
        kv_heads=target.kv_heads if drafter.experts else drafter.kv_heads,
        queries_per_kv_head=target.queries_per_kv_head if drafter.experts else drafter.heads / drafter.kv_heads,
    )
    return replace(drafter, loaded_params=drafter.params - shared, bits=bits, network=network)


def _kin_notices(scenario: Scenario, target: Target, drafter: Drafter) -> Iterator[Notice]:
    listing = drafter.listing
    if not listing or listing.is_for(target) or scenario.target.relation != "same":
        return
    facts = {"own": listing.target_id}
    if any(model_name(other.target_id) == model_name(target.name) for other in LISTINGS.values()):
        wording = "This drafter was trained for {own}, another model of the same shape. Expect far less of it here."
        yield Notice("other_target", "warning", wording, facts, "Count that", {"target.relation": "retrained"})
    else:
        wording = "This drafter was trained for {own}. If yours is a fine-tune of that, fewer drafts are accepted."
        yield Notice("other_target", "note", wording, facts, "It is a fine-tune", {"target.relation": "fine_tune"})
