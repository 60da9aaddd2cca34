"""The checkpoints that a user adds as options. A scenario keeps a small model's config, and any other's totals."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

from dspark_calc.core.errors import InputError
from dspark_calc.core.places import Place, Reading
from dspark_calc.core.results import Changes
from dspark_calc.drafter import plan_drafter
from dspark_calc.drafter.drafter_config import DrafterConfig
from dspark_calc.drafter.listings import relatives
from dspark_calc.drafter.mismatches import mismatches
from dspark_calc.drafter.published import usual_tables
from dspark_calc.ledger.folders import SAFETENSORS
from dspark_calc.ledger.model import Ledger
from dspark_calc.ledger.reading import read_ledger
from dspark_calc.ledger.settings import stated_facts
from dspark_calc.ledger.sources import Record, id_of, ledger_from_shape, method_of
from dspark_calc.ledger.targets import read_target
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.drafter import DrafterInputs
from dspark_calc.scenario.ledger import MOST_ADDED
from dspark_calc.scenario.target import TargetInputs
from dspark_calc.target import Target, target_of
from dspark_calc.target.reading import read_document


class Checkpoint(NamedTuple):
    """What was read of a drafter or a small model."""

    name: str
    record: Record
    ledger: Ledger | None


def read_added(target: Target, place: Place) -> Reading[Checkpoint]:
    try:
        ledger = yield from read_ledger(place)
    except InputError:
        # A small model needs only its config, whatever its weights are stored in.
        if config := (yield from _model_config(place)):
            return Checkpoint(place.name, {"hub": place.hub, "config": config}, None)
        raise
    if not ledger.is_drafter or not method_of(ledger.totals).reads_hidden_states:
        config = yield from _model_config(place)
        # A small model may hold an MTP layer of its own, which is of no use to this target.
        if config and not (ledger.is_drafter and _shape(target_of(TargetInputs(config=config))) == _shape(target)):
            return Checkpoint(ledger.name, {"hub": place.hub, "config": config}, ledger)
    return Checkpoint(ledger.name, {"hub": place.hub, "totals": ledger.totals}, ledger)


def added_changes(scenario: Scenario, checkpoint: Checkpoint) -> Changes:
    """They add it to the options, serve it, and show it in the Drafter view."""
    record, records = checkpoint.record, scenario.ledger.added or {}
    first = id_of(checkpoint.name, record["hub"])
    # Files of one name may hold different drafters.
    ids = (first, *(f"{first} ({number})" for number in range(2, len(records) + 2)))
    id = next(id for id in ids if record["hub"] or records.get(id, record) == record)
    shown = checkpoint.ledger.changes if checkpoint.ledger else {}
    return {**shown, "ledger.added": {**records, id: record}, "serving.drafter": id}


def found_changes(scenario: Scenario, id: str, hub: str, content: bytes) -> Changes:
    """Adds a drafter that a search found, by its config alone. No changes where it is known already, or cannot run."""
    target, records = target_of(scenario.target), scenario.ledger.added or {}
    listed = (listing.id for listing in relatives(scenario.target, target)[0])
    totals = None if id in (*records, *listed) or len(records) >= MOST_ADDED else totals_by_config(id, content, target)
    return {"ledger.added": {**records, id: {"hub": hub, "totals": totals | {"hub": hub}}}} if totals else {}


def totals_by_config(id: str, content: bytes, target: Target) -> dict[str, Any] | None:
    """As its checkpoint would have them in BF16, if this is the config of a drafter that fits the target."""
    try:
        document = read_document(content)
        config = DrafterConfig(document)
        if not (config.method and config.method.reads_hidden_states) or mismatches(config.built_for, target):
            return None
        drafter = replace(plan_drafter(target, DrafterInputs().changed(config.shape)), method=config.method)
    except InputError:
        return None
    stored = replace(drafter, other_tensors=usual_tables(drafter, config.layout))
    return replace(ledger_from_shape(stored, id, "checkpoint"), **stated_facts(document)).totals


def _model_config(place: Place) -> Reading[dict[str, Any] | None]:
    try:
        changes = yield from read_target(place._replace(chosen="") if SAFETENSORS in place.chosen else place)
    except InputError:
        return None
    return cast(dict[str, Any] | None, changes.get("target.config"))


def _shape(model: Target) -> tuple[int, int]:
    return model.hidden_size, model.layers
