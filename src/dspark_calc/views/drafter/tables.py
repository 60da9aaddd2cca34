"""The ledger's tables. Each adds up to the same total."""

from collections.abc import Callable, Sequence
from functools import partial

from dspark_calc.ledger import Ledger
from dspark_calc.ledger.model import Pattern, Shape, Subtotal
from dspark_calc.render.blocks import Block, Cell, Pieces, Row, Section, Table
from dspark_calc.render.formats import exact

MOST_ROWS = 300
_PIECE_ROWS = 40
_AMOUNTS = ("tensors", "params", "scale_elements", "bytes")


def table_sections(ledger: Ledger) -> list[Section]:
    tables: dict[str, tuple[str, Sequence[Subtotal]]] = {
        "component": ("By component", ledger.by_component),
        "block": ("By block", ledger.by_block),
        "pattern": ("By tensor pattern", ledger.by_pattern),
        "format": ("By quantization format", ledger.by_format),
        "shard": ("By shard", ledger.by_shard),
    }
    return [
        Section(f"by-{key}", title, later=partial(_table, ledger, key, rows), folded=key != "block")
        for key, (title, rows) in tables.items()
        if rows
    ]


def shape_text(shape: Shape) -> str:
    return "×".join(map(str, shape)) or "scalar"


def _pattern_cells(row: Subtotal) -> list[str]:
    if not isinstance(row, Pattern):
        return ["", ""]
    is_packed = row.logical_shape not in (None, row.shape)
    return [shape_text(row.shape) + (f" for {shape_text(row.logical_shape or ())}" if is_packed else ""), row.dtype]


def _table(ledger: Ledger, key: str, subtotals: Sequence[Subtotal]) -> Pieces[Sequence[Block]]:
    is_pattern = key == "pattern"
    describe: Callable[[Subtotal], list[str]] = _pattern_cells if is_pattern else lambda _: []
    labels = [key.capitalize(), *(["Shape", "Dtype"] if is_pattern else [])]
    headings = dict(
        zip(_AMOUNTS, ("Copies" if is_pattern else "Tensors", "Parameters", "Scale elements", "Bytes"), strict=True)
    )
    if not ledger.scale_elements:
        del headings["scale_elements"]
    rows = []
    for index, row in enumerate(_at_most(subtotals), 1):
        amounts = (Cell(exact(getattr(row, name)), getattr(row, name)) for name in headings)
        rows.append(Row([row.name, *describe(row), *amounts]))
        if index % _PIECE_ROWS == 0:
            yield
    total = ["Total" if ledger.complete else "This shard", *[""] * (len(labels) - 1)]
    total += [exact(getattr(ledger, name)) for name in headings]
    caption = (
        "N is a block's index and E an expert's. A packed shape is followed by the one it stands for." * is_pattern
    )
    return [
        Table(caption, [*labels, *headings.values()], rows, tuple(range(len(labels))), total, sortable=len(rows) > 4)
    ]


def _at_most(subtotals: Sequence[Subtotal]) -> Sequence[Subtotal]:
    if len(subtotals) <= MOST_ROWS:
        return subtotals
    rest = subtotals[MOST_ROWS - 1 :]
    sums = (sum(getattr(row, name) for row in rest) for name in _AMOUNTS)
    return [*subtotals[: MOST_ROWS - 1], Subtotal(f"{exact(len(rest))} more, listed in the JSON export", *sums)]
