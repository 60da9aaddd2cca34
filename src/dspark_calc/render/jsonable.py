"""Any result as plain JSON data."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from dspark_calc.core.quantity import Quantity, value_of
from dspark_calc.core.results import Breakdown, Notice, term_id
from dspark_calc.render.formats import notice_text
from dspark_calc.render.formulas import in_symbols, legend_of


def as_json(result: object) -> Any:
    """A result's fields as dicts, lists and numbers. A breakdown keeps its formulas, and a notice gets its words."""
    match result:
        case Breakdown():
            return {
                "unit": result.unit,
                "total": result.total,
                "terms": [
                    {"id": term_id(name), "name": str(name), "value": value_of(term), "formula": in_symbols(term)}
                    for name, term in result.terms.items()
                ],
                "symbols": {
                    symbol.symbol: {"value": symbol.value, "meaning": symbol.meaning} for symbol in legend_of(result)
                },
            }
        case Notice():
            changes = as_json(result.changes)
            return {"code": result.code, "level": result.level, "message": notice_text(result), "changes": changes}
        case Quantity():
            return result.value
        case Mapping():
            return {str(key): as_json(value) for key, value in result.items()}
        case list() | tuple():
            return [as_json(item) for item in result]
    if dataclasses.is_dataclass(result):
        fields = [field.name for field in dataclasses.fields(result) if field.metadata.get("json", True)]
        return {name: as_json(getattr(result, name)) for name in fields}
    return result


def json_text(result: object) -> str:
    return json.dumps(as_json(result), indent=2, allow_nan=False) + "\n"
