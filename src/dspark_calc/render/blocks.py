"""What a view says, apart from how it is drawn. The page, the terminal and Markdown all render these blocks.

Every string is plain text: each renderer escapes it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from dspark_calc.core.generators import Finished, advance
from dspark_calc.core.results import Breakdown, Certainty, Changes, Notice, Range, gravest_first

Tone = Literal["neutral", "good", "caution", "bad"]
Outcome = TypeVar("Outcome")
Pieces = Generator[None, None, Outcome]
"""Long work that yields every few milliseconds, so that a newer edit can drop it."""
SITE = "SITE_ADDRESS/"


@dataclass(frozen=True)
class Figure:
    """A headline number. `key` and the unrounded `value` are those of the command's JSON."""

    key: str
    label: str
    value: float | None
    text: str
    detail: str = ""
    certainty: Certainty = "estimated"
    tone: Tone = "neutral"
    opens: str = ""
    """The id of the section that holds its terms."""


@dataclass(frozen=True)
class Action:
    """A button that edits the scenario. The terminal shows it as --set options."""

    label: str
    changes: Changes
    view: str = ""
    """The view that it then opens."""
    focus: str = ""
    """The SECTION.FIELD that it then puts the cursor in."""
    option: str = ""
    """Decide's id of the option that it takes, which the terminal shows as --use."""


@dataclass(frozen=True)
class Cell:
    text: str
    sort_value: float | None = None
    href: str = ""
    """An https address."""
    tone: Tone = "neutral"
    detail: str = ""
    """A second, quiet line."""
    range: Range | None = None
    """A ratio that the page draws as a bar, on one scale for the table and with a mark at 1."""


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell | str]
    action: Action | None = None
    current: bool = False
    """Marks the row that the scenario is on now."""
    recommended: bool = False
    unavailable: bool = False
    """Greyed out. Such a row may have fewer cells, and its last one then spans the rest: the place for the reason."""
    second_action: Action | None = None


@dataclass(frozen=True)
class Table:
    caption: str
    columns: Sequence[str]
    rows: Sequence[Row]
    text_columns: tuple[int, ...] = (0,)
    """Columns that align left. The others hold numbers."""
    total: Sequence[str] = ()
    sortable: bool = False


@dataclass(frozen=True)
class Paragraph:
    text: str
    quiet: bool = False


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Figures:
    figures: Sequence[Figure]


@dataclass(frozen=True)
class Actions:
    actions: Sequence[Action]


@dataclass(frozen=True)
class Bar:
    """A breakdown as one stacked bar with a legend, drawn against a limit where there is one."""

    title: str
    breakdown: Breakdown
    limit: float | None = None
    limit_label: str = ""
    currency: str = ""


@dataclass(frozen=True)
class Terms:
    """A folded table of each term, its formula and this scenario's numbers. `title` is unique in its section."""

    title: str
    breakdown: Breakdown
    certainty: Certainty = "estimated"
    note: str = ""
    currency: str = ""


@dataclass(frozen=True)
class Code:
    """Text to copy, and to download where it has a file name."""

    title: str
    text: str
    file_name: str = ""
    page_text: str = ""
    """What the page shows instead, with its own address in the place of `SITE`."""


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    label: str = ""
    """Shown on pointing at it, and beside it where `labelled`."""
    labelled: bool = False
    y_low: float | None = None
    y_high: float | None = None
    changes: Changes | None = None
    """Applied by a click on it."""


@dataclass(frozen=True)
class Series:
    """Points with `y_low` and `y_high` on a line get a band around it."""

    name: str
    points: Sequence[Point]
    mark: Literal["line", "dashed", "dots", "rings"] = "line"
    quiet: bool = False
    """Drawn small and grey."""


@dataclass(frozen=True)
class Axis:
    label: str
    log: bool = False
    rule: float | None = None
    """Draws a reference line across the chart at this value."""
    rule_label: str = ""


@dataclass(frozen=True)
class Chart:
    """Only the page draws it, so put its numbers in a Table too."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]


@dataclass(frozen=True)
class Node:
    title: str
    detail: str = ""
    shared: bool = False
    """Belongs to the target."""


@dataclass(frozen=True)
class Diagram:
    """Stages in the order that data flows through them. The nodes of one stage stand side by side."""

    title: str
    stages: Sequence[Sequence[Node]]


@dataclass(frozen=True)
class Section:
    """A titled card, or a fold inside one. `id` is unique on the page.

    Slow content goes in `later`, which runs after the answer is shown, and on the page only while the section is open.
    """

    id: str
    title: str
    blocks: Sequence[Block] = ()
    later: Callable[[], Pieces[Sequence[Block]]] | None = None
    folded: bool = False
    """Starts closed on the page. The terminal prints it with --show ID."""


Block = Paragraph | Bullets | Figures | Actions | Table | Bar | Terms | Code | Chart | Diagram | Notice | Section


@dataclass(frozen=True)
class Report:
    """One view's answer: a sentence, up to four figures, notices, then the sections."""

    sentence: str
    tone: Tone
    figures: Sequence[Figure]
    notices: Sequence[Notice] = ()
    sections: Sequence[Section] = ()
    placeholders: Mapping[str, str] = field(default_factory=dict)
    """What each blank optional field stands for in this scenario, by SECTION.FIELD."""
    choices: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The options of a long list that are worth showing in this scenario, by SECTION.FIELD."""
    body: Sequence[Block] = ()
    """Part of the answer itself: it stands right under the figures, also on a phone. No folds or charts."""
    refine: Callable[[], Pieces[Report]] | None = None
    """Slow work whose report replaces this one. Only the page shows this one meanwhile, marked by `provisional`."""
    provisional: str = "Still searching, so this may change."

    @property
    def gravest_first(self) -> tuple[Notice, ...]:
        return gravest_first(self.notices)


@dataclass(frozen=True)
class Card:
    """A card of the form. Each item is a SECTION.FIELD, or the file name of a template with controls of its own."""

    title: str
    common: Sequence[str]
    rare: Sequence[str] = ()
    """Folded away under "More"."""
    note: str = ""
    folded: bool = False


def refined(report: Report) -> Pieces[Report]:
    while report.refine:
        report = yield from report.refine()
    return report


def gather(search: Iterable[Outcome]) -> Pieces[list[Outcome]]:
    """All that a search tries, with a pause after each in which a newer edit can drop it."""
    found = []
    for item in search:
        found.append(item)
        yield
    return found


def finish(pieces: Pieces[Outcome]) -> Outcome:
    """Run long work to its end, where nothing waits on it."""
    while not isinstance(step := advance(pieces), Finished):
        pass
    return step.value
