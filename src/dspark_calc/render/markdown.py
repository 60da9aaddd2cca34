"""A report as Markdown."""

import re
from collections.abc import Callable, Sequence

from dspark_calc.core.results import Notice
from dspark_calc.render.blocks import Bullets, Cell, Code, Paragraph, Pieces, Report, Table, refined
from dspark_calc.render.plain import Heading, Plain, cell_text, flatten, notice_line

_MARKUP = re.compile(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]")


def escaped(text: str) -> str:
    """Text that stays text, on one line."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def report_markdown(title: str, report: Report, unfold: Callable[[str], bool]) -> Pieces[str]:
    report = yield from refined(report)
    parts = [f"## {escaped(title)}", f"**{escaped(report.sentence)}**"]
    for block in flatten(report, unfold):
        if block is None:
            yield
        else:
            parts.append(block_markdown(block))
    return "\n\n".join(part for part in parts if part) + "\n"


def block_markdown(block: Plain) -> str:
    match block:
        case Heading():
            return f"{'#' * min(block.depth + 3, 6)} {escaped(block.text)}"
        case Paragraph():
            return escaped(block.text)
        case Bullets():
            return "\n".join(f"- {escaped(item)}" for item in block.items)
        case Notice():
            return f"> **{block.level.capitalize()}:** {escaped(notice_line(block))}"
        case Code():
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
            return f"{escaped(block.title)}\n\n{fence}\n{block.text.rstrip()}\n{fence}"
        case Table():
            return _table(block)
    return ""


def _table(table: Table) -> str:
    rule = ["---" if column in table.text_columns else "--:" for column in range(len(table.columns))]
    rows = [table.columns, *(row.cells for row in table.rows), *([table.total] if table.total else [])]
    lines = [_line(row) for row in rows]
    lines.insert(1, f"|{'|'.join(rule)}|")
    return "\n".join([escaped(table.caption), "", *lines]).lstrip()


def _line(cells: Sequence[Cell | str]) -> str:
    return f"| {' | '.join(map(_cell, cells))} |"


def _cell(cell: Cell | str) -> str:
    text = escaped(cell_text(cell))
    return f"[{text}](<{cell.href}>)" if isinstance(cell, Cell) and cell.href else text
