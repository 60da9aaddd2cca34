"""The ledger that a scenario names."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Notice
from dspark_calc.core.tensors import Tensor
from dspark_calc.drafter import Drafter, planned_drafter
from dspark_calc.drafter.published import PUBLISHED, PublishedDrafter, published_for, published_of
from dspark_calc.drafter.size import DrafterSize, size_of
from dspark_calc.ledger.bundled import bundled_ledger, describes_drafter
from dspark_calc.ledger.model import Ledger, Source, Stored, ledger_from_totals
from dspark_calc.ledger.tally import count_at_once
from dspark_calc.scenario import Scenario
from dspark_calc.target import Target, target_of

_STORED_TABLES = {"both": 2, "embedding": 1, "none": 0}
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


def ledger_size(scenario: Scenario) -> DrafterSize:
    if scenario.ledger.source == "published":
        # Its ledger is in BF16, and its file may not be.
        return published_in(scenario).size
    ledger = ledger_of(scenario)
    if not ledger.complete:
        raise InputError(
            "The checkpoint in Drafter is only one shard of several. Read all of it first.", "ledger.source"
        )
    return ledger.size


def bundled_drafter(target: Target, packing: str | None = None) -> Ledger | None:
    """The MoE drafter that a DeepSeek-V4 DSpark config describes."""
    if not describes_drafter(target.config):
        return None
    return bundled_ledger(target.config, target.name or "The target", packing)


def _bundled(scenario: Scenario, packing: str | None, field: str) -> Ledger:
    if ledger := bundled_drafter(target_of(scenario.target), packing):
        return ledger
    raise InputError(
        "This target's config describes no drafter. Choose a DeepSeek-V4 DSpark model as the target.", field
    )


def _saved(totals: Mapping[str, Any] | None, field: str) -> Ledger:
    if totals is None:
        raise InputError("No checkpoint has been read yet. Give an id or files under “Read a checkpoint”.", field)
    return ledger_from_totals(totals)


def _planned(scenario: Scenario) -> Ledger:
    drafter = planned_drafter(scenario)
    tables = drafter.frozen_tensors[: _STORED_TABLES[scenario.ledger.stored_tables]]
    return _dense(drafter, (*drafter.tensors, *tables), "The planned drafter", "planned")


def published_in(scenario: Scenario) -> PublishedDrafter:
    """One whose own shape is known can be shown beside any target. The others take theirs from their target."""
    chosen, target = scenario.ledger.published, target_of(scenario.target)
    if chosen:
        return PUBLISHED.get(chosen) or published_of(chosen, target, "ledger.published")
    if matches := published_for(target):
        return matches[0]
    raise InputError("No published drafter is known for this target. Choose one from the list.", "ledger.published")


def _published(scenario: Scenario) -> Ledger:
    published = published_in(scenario)
    notices = [_FROM_SHAPE]
    if not published.stated_params:
        wording = "Its shape was not read, so this is the usual one for {method}. Read its checkpoint for its own."
        notices = [Notice("shape_inferred", "warning", wording, {"method": published.method.label})]
    if published.quantized_file_bytes:
        wording = "The published file is quantized, and is reported to take {file_bytes}."
        notices.append(Notice("quantized_file", "note", wording, {"file_bytes": published.quantized_file_bytes}))
    ledger = _dense(published.drafter, published.stored_tensors, published.id, "published")
    facts: dict[str, Any] = {"window_tokens": published.window_tokens, "exact": bool(published.stated_params)}
    return replace(ledger, notices=(*notices, *ledger.notices), **facts)


@lru_cache(maxsize=8)
def _dense(drafter: Drafter, tensors: tuple[Tensor, ...], name: str, source: Source) -> Ledger:
    stored = [
        Stored(tensor.name.replace(".N.", f".{layer}."), "BF16", tensor.shape)
        for tensor in tensors
        for layer in range(tensor.copies)
    ]
    config = {"target_layer_ids": list(drafter.captured_layer_ids), "vocab_size": drafter.vocab_size}
    size = size_of(drafter, tensors)
    known = {key: getattr(size, key) for key in ("method_id", "block_size", "layers", "kv_bytes_per_token")}
    return count_at_once(stored, config, name=name, source=source, is_drafter=True, **known)
