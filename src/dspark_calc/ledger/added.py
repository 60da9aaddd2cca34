"""The checkpoints that a user adds as options. A scenario keeps a small model's config, and any other's totals."""

from typing import Any, NamedTuple, cast

from dspark_calc.core.errors import InputError
from dspark_calc.core.places import Place, Reading
from dspark_calc.core.results import Changes
from dspark_calc.ledger.folders import SAFETENSORS
from dspark_calc.ledger.model import Ledger
from dspark_calc.ledger.reading import read_ledger
from dspark_calc.ledger.sources import Record, id_of, method_of
from dspark_calc.ledger.targets import read_target
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.target import TargetInputs
from dspark_calc.target import Target, target_of


class Added(NamedTuple):
    id: str
    changes: Changes
    """They add it to the options, and serve it."""
    ledger: Ledger | None


def read_added(scenario: Scenario, place: Place) -> Reading[Added]:
    try:
        ledger = yield from read_ledger(place)
    except InputError:
        # A small model needs only its config, whatever its weights are stored in.
        if config := (yield from _model_config(place)):
            return _added(scenario, place, {"config": config}, None)
        raise
    target = target_of(scenario.target)
    if not ledger.is_drafter or not method_of(ledger.totals).reads_hidden_states:
        config = yield from _model_config(place)
        # A small model may hold an MTP layer of its own, which is of no use to this target.
        if config and not (ledger.is_drafter and _shape(target_of(TargetInputs(config=config))) == _shape(target)):
            return _added(scenario, place, {"config": config}, ledger)
    return _added(scenario, place, {"totals": ledger.totals}, ledger)


def _added(scenario: Scenario, place: Place, content: Record, ledger: Ledger | None) -> Added:
    record, records = {"hub": place.hub, **content}, scenario.ledger.added or {}
    first = id_of(place.name, place.hub)
    # Files of one name may hold different drafters.
    ids = (first, *(f"{first} ({number})" for number in range(2, len(records) + 2)))
    id = next(id for id in ids if place.hub or records.get(id, record) == record)
    shown = ledger.changes if ledger else {}
    return Added(id, {**shown, "ledger.added": {**records, id: record}, "serving.drafter": id}, ledger)


def _model_config(place: Place) -> Reading[dict[str, Any] | None]:
    try:
        changes = yield from read_target(place._replace(chosen="") if SAFETENSORS in place.chosen else place)
    except InputError:
        return None
    return cast(dict[str, Any] | None, changes.get("target.config"))


def _shape(model: Target) -> tuple[int, int]:
    return model.hidden_size, model.layers
