"""The ledger that a scenario names, and the drafter that a ledger's totals describe."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.places import printable
from dspark_calc.core.results import Notice
from dspark_calc.drafter import Drafter, Method, planned_drafter
from dspark_calc.drafter.listings import LISTINGS, listing_of
from dspark_calc.drafter.methods import METHODS, dflash, draft_model, dspark
from dspark_calc.drafter.mismatches import mismatches
from dspark_calc.drafter.published import from_totals, published_for, published_of, with_own_shape
from dspark_calc.ledger.bundled import bundled_ledger
from dspark_calc.ledger.model import Ledger, Source, Stored, ledger_from_totals
from dspark_calc.ledger.tally import count_at_once
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.fields import LONGEST_ID
from dspark_calc.scenario.target import TargetInputs
from dspark_calc.target import Target, target_of
from dspark_calc.target.recognize import describes_drafter

Record = Mapping[str, Any]
"""Of an added checkpoint: `hub`, perhaps `path`, and either a small model's `config` or any other's `totals`."""
_STORED_TABLES = {"both": 2, "embedding": 1, "none": 0}
_KNOWN_FROM_SHAPE = ("method_id", "block_size", "layers", "kv_bytes_per_token", "captured_layers", "window_tokens")
_FROM_SHAPE = Notice(
    "rebuilt_from_shape",
    "note",
    "This is rebuilt from the drafter's shape, with BF16 weights. Read its checkpoint to see how it is really stored.",
)


def ledger_of(scenario: Scenario) -> Ledger:
    """The planned, bundled or published drafter, or the totals that the scenario keeps of a checkpoint."""
    inputs = scenario.ledger
    if inputs.source == "checkpoint":
        return _saved(inputs.checkpoint, "ledger.source")
    if inputs.source == "bundled":
        return _bundled(scenario, inputs.packing, "ledger.source")
    return _published(scenario) if inputs.source == "published" else _planned(scenario)


def other_ledger_of(scenario: Scenario) -> Ledger | None:
    """The one to compare with."""
    other = scenario.ledger.compare_with
    if other == "checkpoint":
        return _saved(scenario.ledger.second_checkpoint, "ledger.compare_with")
    if other in ("mxfp4", "nvfp4"):
        return _bundled(scenario, other, "ledger.compare_with")
    return _planned(scenario) if other == "planned" else None


def ledger_drafter(scenario: Scenario) -> Drafter:
    """The one in the Drafter view, to be served."""
    inputs, target = scenario.ledger, target_of(scenario.target)
    if inputs.source == "checkpoint":
        totals = _saved(inputs.checkpoint, "ledger.source").totals
        return checkpoint_drafter(id_of(totals["name"], totals["hub"]), totals, target)
    if inputs.source == "bundled":
        totals = _bundled(scenario, inputs.packing, "ledger.source").totals
        return from_totals("ledger", method_of(totals), totals, target)
    if inputs.source == "planned":
        return replace(_planned_drafter(scenario), kind="ledger")
    return replace(published_of(_published_id(scenario), target, "ledger.published"), kind="ledger")


@lru_cache(maxsize=8)
def bundled_drafter(target: Target) -> Drafter | None:
    """The MoE drafter that a DeepSeek-V4 DSpark config describes."""
    if not describes_drafter(target.config):
        return None
    totals = bundled_ledger(target.config, target.name).totals
    return from_totals("bundled", method_of(totals), totals, target)


def added_method(record: Record) -> Method:
    return draft_model.METHOD if "config" in record else method_of(record["totals"])


def method_of(totals: Mapping[str, Any]) -> Method:
    """Older links do not say, and then only a Markov head tells."""
    named = METHODS.get(totals.get("method_id", ""))
    return named if named and named.usual_shape else (dspark if totals["markov_params"] else dflash).METHOD


def added_drafter(id: str, record: Record, target: Target) -> Drafter:
    if "config" not in record:
        return replace(checkpoint_drafter(id, record["totals"], target), path=record.get("path", ""))
    try:
        model = target_of(TargetInputs(name=id, config=record["config"]))
    except InputError as error:
        raise InputError(f"{quoted(id)} cannot be read: {error.message}", "serving.drafter") from None
    return replace(draft_model.small_model(model, record["hub"]), path=record.get("path", ""))


def checkpoint_drafter(id: str, totals: Mapping[str, Any], target: Target) -> Drafter:
    if not totals["complete"]:
        raise InputError("This checkpoint is only one shard of several. Read all of it first.", "serving.drafter")
    if not (totals["is_drafter"] or totals.get("method_id")):
        message = "These tensors are no drafter's. For a small ordinary model, add its folder with its config.json."
        raise InputError(message, "serving.drafter")
    drafter = from_totals("ledger", method_of(totals), totals, target)
    if faults := mismatches(totals.get("built_for", {}), target):
        wording = "This drafter is for another model: {faults}."
        drafter = replace(drafter, notices=(Notice("drafter_mismatch", "problem", wording, {"faults": faults}),))
    listing = listing_of(id)
    fits = listing is not None and listing.method is drafter.method and listing.has_shape_of(target)
    revision = id.partition("@")[2].partition("/")[0] if totals["hub"] else ""
    return replace(drafter, id=id, hub=totals["hub"], revision=revision, listing=listing if fits else None)


def id_of(name: str, hub: str) -> str:
    """Files on a disk start with ./, so that no name of theirs is taken for a model on a hub."""
    name = printable(name.replace("@main/", "/").replace("@master/", "/"))
    return name[:LONGEST_ID] if hub else "./" + name[-(LONGEST_ID - 10) :]


def _bundled(scenario: Scenario, packing: str | None, field: str) -> Ledger:
    target = target_of(scenario.target)
    if describes_drafter(target.config):
        return bundled_ledger(target.config, target.name or "The target", packing)
    raise InputError(
        "This target's config describes no drafter. Choose a DeepSeek-V4 DSpark model as the target.", field
    )


def _saved(totals: Mapping[str, Any] | None, field: str) -> Ledger:
    if totals is None:
        raise InputError("No checkpoint has been read yet. Give an id or files under “Read a checkpoint”.", field)
    return ledger_from_totals(totals)


def _planned_drafter(scenario: Scenario) -> Drafter:
    drafter = planned_drafter(scenario)
    return replace(drafter, other_tensors=drafter.frozen_tensors[: _STORED_TABLES[scenario.ledger.stored_tables]])


def _planned(scenario: Scenario) -> Ledger:
    return ledger_from_shape(_planned_drafter(scenario), "The planned drafter", "planned")


def _published_id(scenario: Scenario) -> str:
    if scenario.ledger.published:
        return scenario.ledger.published
    if matches := published_for(target_of(scenario.target)):
        return matches[0].id
    raise InputError("No published drafter is known for this target. Choose one from the list.", "ledger.published")


def _published(scenario: Scenario) -> Ledger:
    listing, target = LISTINGS[_published_id(scenario)], target_of(scenario.target)
    drafter = with_own_shape(listing) if listing.shape else published_of(listing.id, target, "ledger.published")
    notices = [_FROM_SHAPE]
    if not listing.shape:
        wording = "Its tensors were not read, so these figures are approximate. Read its checkpoint for its own."
        notices = [Notice("shape_inferred", "warning", wording)]
    if listing.quantized_file_bytes:
        wording = "The published file is quantized, and is reported to take {file_bytes}."
        notices.append(Notice("quantized_file", "note", wording, {"file_bytes": listing.quantized_file_bytes}))
    ledger = ledger_from_shape(drafter, listing.id, "published")
    return replace(ledger, notices=(*notices, *ledger.notices), exact=bool(listing.shape))


@lru_cache(maxsize=8)
def ledger_from_shape(drafter: Drafter, name: str, source: Source) -> Ledger:
    """As a checkpoint in BF16 would store it."""
    stored = [
        Stored(tensor.name.replace(".N.", f".{layer}."), "BF16", tensor.shape)
        for tensor in drafter.stored_tensors
        for layer in range(tensor.copies)
    ]
    known = {key: getattr(drafter, key) for key in _KNOWN_FROM_SHAPE}
    known["captured_layer_ids"] = drafter.captured_layer_ids or ()
    return count_at_once(stored, {"vocab_size": drafter.vocab_size}, name=name, source=source, is_drafter=True, **known)
