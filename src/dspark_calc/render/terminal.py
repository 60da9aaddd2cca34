"""A report in the terminal."""

from collections.abc import Collection

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.results import Notice
from dspark_calc.render.blocks import Bullets, Code, Paragraph, Report, Table, finish, refined
from dspark_calc.render.plain import TERMS, Folded, Heading, Plain, action_options, cell_text, flatten, notice_line

EVERYTHING = "all"
_PIPED_COLUMNS = 120
_STYLES = {"good": "green", "caution": "yellow", "bad": "red", "problem": "red", "warning": "yellow", "note": "cyan"}


def print_report(report: Report, show: Collection[str] = ()) -> None:
    """Print the answer and its open sections, and the folded ones that `show` names."""
    report = finish(refined(report))
    unmet = set(show) - {EVERYTHING, TERMS}

    def unfold(name: str) -> bool:
        unmet.discard(name)
        return name in show or EVERYTHING in show

    content = [block for block in flatten(report, unfold) if block is not None]
    folded = {block.name: block.title for block in content if isinstance(block, Folded)}
    if unmet:
        raise InputError(f"--show has no {quoted(min(unmet))} here. Choose from {', '.join([*folded, EVERYTHING])}.")
    console = Console()
    if not console.is_terminal:
        console.width = _PIPED_COLUMNS
    console.print(_text(report.sentence, f"bold {_STYLES.get(report.tone, '')}"), soft_wrap=True)
    for block in content:
        _print_block(console, block)
    if folded:
        _print_block(console, Heading(f"More with --show NAME, or --show {EVERYTHING}", 0))
        _print_block(console, Bullets([f"{name}: {title}" for name, title in folded.items()]))


def printable(text: str) -> str:
    """Control characters in a model's name must not steer the terminal."""
    return "".join(character if character.isprintable() or character in "\n\t" else " " for character in text)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def _print_block(console: Console, block: Plain) -> None:
    # Soft wrapping leaves options and commands on one line, ready to copy.
    match block:
        case Heading():
            console.print(_text(f"\n{block.text}", "bold" if block.depth else "bold underline"))
        case Paragraph():
            console.print(_text(block.text, "dim" if block.quiet else ""), soft_wrap=True)
        case Bullets():
            console.print(_text("\n".join(f"- {item}" for item in block.items)), soft_wrap=True)
        case Notice():
            label = _text(f"{block.level.capitalize()}:", f"bold {_STYLES[block.level]}")
            console.print(label, _text(notice_line(block)), soft_wrap=True)
        case Code():
            console.print(_text(f"\n{block.title}", "bold"))
            console.print(_text(block.text), soft_wrap=True)
        case Table():
            console.print(_text(f"\n{block.caption}".rstrip(), "italic"), soft_wrap=True)
            console.print(_table(block))
            for number, row in enumerate(block.rows, 1):
                for action in filter(None, (row.action, row.second_action)):
                    name = f" {action.label}:" if row.second_action else ""
                    console.print(_text(f"[{number}]{name} {action_options(action)}", "dim"), soft_wrap=True)
            console.print()


def _table(table: Table) -> RichTable:
    numbered = any(row.action for row in table.rows)
    columns = [
        Column(_text(name), justify="left" if index in table.text_columns else "right", overflow="fold")
        for index, name in enumerate(table.columns)
    ]
    drawn = RichTable(*[""] * numbered, *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, row in enumerate(table.rows, 1):
        cells = [f"[{number}]" if row.action else ""] * numbered + [cell_text(cell) for cell in row.cells]
        drawn.add_row(*map(_text, cells), style="bold" if row.current or row.recommended else None)
    if table.total:
        drawn.add_row(*map(_text, [""] * numbered + [*table.total]), style="bold")
    return drawn
