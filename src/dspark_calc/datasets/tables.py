"""The rows of a file that is one JSON object: pandas' layouts, or rows under a key, as an API exports them."""

import json
from contextlib import suppress
from typing import Any

from dspark_calc.datasets.layouts import COLUMNS, parsed, read_conversation
from dspark_calc.datasets.messages import BadRow, plain_name


def rows_of_table(text: str) -> list[str]:
    """Nothing where the text is a row itself, or no table."""
    with suppress(BadRow):
        read_conversation(text, needs_answer=False)
        return []
    with suppress(BadRow):
        if isinstance(table := parsed(text), dict):
            return [json.dumps(row, ensure_ascii=False) for row in _rows(table)]
    return []


def _rows(table: dict[str, Any]) -> list[Any]:
    match table:
        case {"columns": list(names), "data": [list(), *_] as rows}:  # pandas' split
            return [dict(zip(map(str, names), row, strict=False)) if isinstance(row, list) else row for row in rows]
        case {"rows": [{"row": dict()}, *_] as rows}:  # The hub's data set viewer
            return [row.get("row") if isinstance(row, dict) else row for row in rows]
    columns = {name: cells for name, cells in table.items() if plain_name(name) in COLUMNS}
    lists = [rows for rows in table.values() if isinstance(rows, list) and any(map(_is_row, rows[:100]))]
    if lists and len(columns) < 2:
        return [row for rows in lists for row in rows]
    if not columns:  # pandas' index
        return list(table.values()) if any(map(_is_row, table.values())) else []
    if {*map(type, columns.values())} == {list} and len({*map(len, columns.values())}) == 1:
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if {*map(type, columns.values())} == {dict}:  # pandas' default
        labels = dict.fromkeys(label for cells in columns.values() for label in cells)
        # Columns share their labels. A request and its reply share few keys.
        if all(len(cells) > len(labels) / 2 for cells in columns.values()) and COLUMNS.isdisjoint(labels):
            return [{name: cells.get(label) for name, cells in columns.items()} for label in labels]
    return []


def _is_row(value: object) -> bool:
    return isinstance(value, dict) and "role" not in value and not COLUMNS.isdisjoint(map(plain_name, value))
