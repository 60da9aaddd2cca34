"""The geometry of stacked bars and range bars."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import NamedTuple

from dspark_calc.render.blocks import Bar, Cell, Row, Table
from dspark_calc.render.formats import in_unit, percent

HUES = 9
"""As many as style.css defines."""


class Segment(NamedTuple):
    name: str
    text: str
    share_text: str
    start_percent: float
    width_percent: float
    hue: int


def full_scale(bar: Bar) -> float:
    """The value that the bar's whole width stands for."""
    return max(_drawn_total(bar), bar.limit or 0) or 1


def _drawn_total(bar: Bar) -> float:
    return sum(max(bar.breakdown[name], 0) for name in bar.breakdown.terms)


def bar_text(bar: Bar, value: float) -> str:
    return in_unit(value, bar.breakdown.unit, bar.currency)


def segments_of(bar: Bar, above: Sequence[Segment] = ()) -> list[Segment]:
    """Zero terms are left out, and a negative one has no width or share. A term keeps its colour from `above`."""
    scale, total = full_scale(bar), _drawn_total(bar)
    values = {name: value for name in bar.breakdown.terms if (value := bar.breakdown[name])}
    kept = {segment.name: segment.hue for segment in above if segment.name in values}
    spare = cycle([hue for hue in range(HUES) if hue not in kept.values()] or range(HUES))
    segments, start = [], 0.0
    for name, value in values.items():
        width, hue = 100 * max(value, 0) / scale, kept[name] if name in kept else next(spare)
        segments.append(Segment(name, bar_text(bar, value), _share_text(value, total), start, width, hue))
        start += width
    return segments


def _share_text(value: float, total: float) -> str:
    if not 0 < value <= total:
        return ""
    return "<0.1%" if value / total < 0.001 else percent(value / total)


def range_scale(table: Table) -> Callable[[float], float]:
    """Where a ratio lies along the table's range bars, in percent. The scale always includes 1."""
    ranges = [cell.range for row in table.rows for cell in row.cells if isinstance(cell, Cell) and cell.range]
    low, high = min([1, *(span.low for span in ranges)]), max([1.1, *(span.high for span in ranges)])
    return lambda ratio: round(100 * (ratio - low) / (high - low), 1)


def bar_table(bar: Bar) -> Table:
    """The same bar where nothing can be drawn."""
    limit = "" if bar.limit is None else f" ({bar.limit_label or 'limit'}: {bar_text(bar, bar.limit)})"
    rows = [Row([segment.name, segment.text, segment.share_text]) for segment in segments_of(bar)]
    total = ["Total", bar_text(bar, bar.breakdown.total), ""]
    return Table(bar.title + limit, ["Part", "Size", "Share"], rows, total=total)
