"""A report's blocks boiled down to what text can show. The terminal and Markdown share this."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from dspark_calc.core.results import Changes, Notice
from dspark_calc.render import blocks
from dspark_calc.render.bars import bar_table
from dspark_calc.render.blocks import Block, Bullets, Cell, Code, Paragraph, Report, Row, Section, Table
from dspark_calc.render.formats import notice_text
from dspark_calc.render.formulas import term_tables
from dspark_calc.scenario.fields import typed_text

TERMS = "terms"
"""Stands for every table of terms, where sections are named by id."""


class Heading(NamedTuple):
    text: str
    depth: int


class Folded(NamedTuple):
    """Something left out, and the name that shows it."""

    name: str
    title: str


Plain = Heading | Folded | Paragraph | Bullets | Table | Code | Notice


def flatten(report: Report, unfold: Callable[[str], bool]) -> Iterator[Plain | None]:
    """The report after its sentence. Each None is a pause in slow work."""
    content = [blocks.Figures(report.figures), *report.body, *report.gravest_first, *report.sections]
    yield from _flatten(content, unfold, 0, False)


def set_options(changes: Changes) -> str:
    """What a button would do, as options of the command."""
    return " ".join(f"--set {shlex.quote(f'{path}={typed_text(value)}')}" for path, value in changes.items())


def action_options(action: blocks.Action) -> str:
    taken = f"--use {shlex.quote(action.option)}" if action.option else set_options(action.changes)
    return (
        " ".join(filter(None, [taken, f"--set {action.focus}=…" if action.focus else ""]))
        or f"dspark-calc {action.view}"
    )


def notice_line(notice: Notice) -> str:
    remedy = f" {notice.remedy}: {set_options(notice.changes)}" if notice.changes else ""
    return notice_text(notice) + remedy


def _flatten(
    content: Iterable[Block], unfold: Callable[[str], bool], depth: int, asked: bool
) -> Iterator[Plain | None]:
    for block in content:
        match block:
            case Section() if block.folded and not (asked or unfold(block.id)):
                yield Folded(block.id, block.title)
            case Section():
                yield Heading(block.title, depth)
                later = (yield from block.later()) if block.later else ()
                yield from _flatten([*block.blocks, *later], unfold, depth + 1, asked or unfold(block.id))
            case blocks.Terms() if not unfold(TERMS):
                yield Folded(TERMS, "Every term and its formula")
            case blocks.Terms():
                yield Heading(f"{block.title} ({block.certainty})", depth)
                yield from term_tables(block)
                yield from [Paragraph(block.note, quiet=True)] if block.note else []
            case blocks.Figures() if block.figures:
                rows = [Row([figure.label, figure.text, figure.certainty, figure.detail]) for figure in block.figures]
                yield Table("", ["Figure", "Value", "How sure", "Detail"], rows, (0, 2, 3))
            case blocks.Actions():
                yield Bullets([f"{action.label}: {action_options(action)}" for action in block.actions])
            case blocks.Bar():
                yield bar_table(block)
            case blocks.Diagram():
                yield Paragraph(block.title)
                yield Bullets([" + ".join(map(_node_text, stage)) for stage in block.stages])
            case Table():
                yield plain_table(block)
            case Paragraph() | Bullets() | Code() | Notice():
                yield block


def plain_table(table: Table) -> Table:
    return replace(table, rows=[_plain_row(row, len(table.columns)) for row in table.rows])


def _plain_row(row: Row, columns: int) -> Row:
    first, *rest = row.cells
    if row.recommended:
        first = Cell(first) if isinstance(first, str) else first
        first = replace(first, text=f"Recommended: {first.text}")
    return replace(row, cells=[first, *rest, *[""] * (columns - len(row.cells))])


def _node_text(node: blocks.Node) -> str:
    notes = [note for note in (node.detail, "the target's" if node.shared else "") if note]
    return f"{node.title} ({'; '.join(notes)})" if notes else node.title


def cell_text(cell: Cell | str) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell.text} ({cell.detail})" if cell.text and cell.detail else cell.text or cell.detail
