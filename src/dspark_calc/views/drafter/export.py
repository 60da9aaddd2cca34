"""The ledger as CSV and as JSON, with its claim and its comparison."""

import csv
import io
from contextlib import suppress
from itertools import chain
from typing import Any

from dspark_calc.core.errors import InputError
from dspark_calc.ledger import Ledger, ledger_of
from dspark_calc.ledger.claims import best_way, reconcile
from dspark_calc.ledger.compare import Difference, compare
from dspark_calc.ledger.model import Shape
from dspark_calc.ledger.sources import other_ledger_of
from dspark_calc.render.blocks import finish
from dspark_calc.render.jsonable import as_json
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.ledger import read_claim
from dspark_calc.views.drafter import answer
from dspark_calc.views.drafter.memory import with_tensors

_COLUMNS = (
    "pattern",
    "component",
    "format",
    "dtype",
    "shape",
    "logical_shape",
    "copies",
    "params",
    "scale_elements",
    "bytes",
)
_COMPARISON_COLUMNS = ("verdict", "second_format", "second_params")


def shown_ledgers(scenario: Scenario) -> tuple[Ledger, Ledger | None]:
    """The scenario's ledger and the one compared with it, with their tensors where this page has read them."""
    other = None
    with suppress(InputError):
        other = other_ledger_of(scenario)
    return with_tensors(ledger_of(scenario)), other and with_tensors(other)


def scenario_document(scenario: Scenario) -> dict[str, Any]:
    ledger, other = shown_ledgers(scenario)
    return ledger_document(ledger, scenario.ledger.claimed, other)


def ledger_document(ledger: Ledger, claimed: str = "", other: Ledger | None = None) -> dict[str, Any]:
    """The ledger's own keys, then `claim` and `comparison` where there are any."""
    document: dict[str, Any] = as_json(ledger)
    if not ledger.by_pattern:
        document["notices"] += as_json(answer.notices(ledger))
    if claimed.strip():
        claim = read_claim(claimed)
        ways = reconcile(ledger, claim)
        best = best_way(ways, claim)
        document["claim"] = {
            "claimed": claimed.strip(),
            "value": claim.value,
            "is_bytes": claim.is_bytes,
            "matches": best.fit != "no",
            "best": best._asdict(),
            "ways": [way._asdict() for way in ways],
        }
    if other:
        differences = finish(compare(ledger, other)) if ledger.weights and other.weights else None
        rows = None if differences is None else [row._asdict() for row in differences]
        document["comparison"] = {"second": ledger_document(other), "differences": as_json(rows)}
    return document


def ledger_csv(ledger: Ledger, other: Ledger | None = None) -> str:
    """A row for each tensor pattern. Each numeric column adds up to a total, `second_params` to the other's."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_COLUMNS + _COMPARISON_COLUMNS * bool(other))
    unplaced: dict[tuple[str, str], list[Difference]] = {}
    for difference in finish(compare(ledger, other)) if other else ():
        unplaced.setdefault((difference.pattern, difference.first_format), []).append(difference)
    for row in ledger.by_pattern:
        kind = (row.component, row.format, row.dtype, _shape(row.shape), _shape(row.logical_shape))
        cells = [_as_text(row.name), *kind, row.tensors, row.params, row.scale_elements, row.bytes]
        own = unplaced.get((row.usual_name, row.format)) if row.logical_shape is not None else None
        writer.writerow(cells + (_compared(own.pop(0)) if own else ["", "", 0] * bool(other)))
    for difference in chain.from_iterable(unplaced.values()):
        first = [_as_text(difference.pattern), "", difference.first_format, "", "", "", 0, 0, 0, 0]
        writer.writerow(first + _compared(difference))
    return text.getvalue()


def _compared(difference: Difference) -> list[object]:
    return [difference.verdict, difference.second_format, difference.second_params]


def _shape(shape: Shape | None) -> str:
    return "" if shape is None else "x".join(map(str, shape)) or "scalar"


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula, and some split cells at semicolons."""
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(tuple("=+-@")) else part for part in name.split(";"))
