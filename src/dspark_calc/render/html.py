"""A report as HTML, with its folds as the reader left them."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from jinja2 import BaseLoader, Environment, FileSystemLoader, ModuleLoader, StrictUndefined
from markupsafe import Markup, escape

from dspark_calc.core.results import Changes
from dspark_calc.render import bars, formats
from dspark_calc.render.blocks import Action, Block, Chart, Pieces, Report, Section, finish
from dspark_calc.render.formulas import term_tables
from dspark_calc.scenario.fields import as_typed

_COMPILED_TEMPLATES = Path(__file__).parent.parent / "compiled_templates"


@cache
def environment() -> Environment:
    loader: BaseLoader
    if _COMPILED_TEMPLATES.is_dir():
        loader = ModuleLoader(_COMPILED_TEMPLATES)
    else:
        from dspark_calc.core.assets import asset_folder

        loader = FileSystemLoader(asset_folder("templates"))
    jinja = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja.filters.update(
        kind=lambda block: type(block).__name__,
        slug=lambda title: "-".join("".join(c if c.isalnum() else " " for c in title.lower()).split()),
        numbered=enumerate,
        unbroken=_with_k_unbroken,
        notice_text=formats.notice_text,
        in_unit=formats.in_unit,
        changes_json=_changes_json,
        chart_json=_chart_json,
        segments=bars.segments_of,
        range_scale=bars.range_scale,
        action_attributes=_action_attributes,
        full_scale=bars.full_scale,
        bar_text=bars.bar_text,
        term_tables=term_tables,
    )
    return jinja


def _with_k_unbroken(text: str) -> str:
    return (
        Markup(re.sub(r"\bk = \d+", r'<span class="unbroken">\g<0></span>', escape(text))) if "k = " in text else text
    )


def _changes_json(changes: Changes) -> str:
    return json.dumps(as_typed(changes))


def _action_attributes(action: Action) -> dict[str, str | None]:
    return {
        "data-changes": _changes_json(action.changes),
        "data-then-view": action.view or None,
        "data-then-focus": action.focus or None,
    }


def _chart_json(chart: Chart) -> str:
    points = [
        [vars(point) | {"changes": point.changes and as_typed(point.changes)} for point in series.points]
        for series in chart.series
    ]
    series = [vars(series) | {"points": own} for series, own in zip(chart.series, points, strict=True)]
    return json.dumps({"title": chart.title, "x": vars(chart.x), "y": vars(chart.y), "series": series})


class ShownReport:
    """A report on the page. Closed folds are neither computed nor rendered, which keeps an edit quick."""

    def __init__(self, report: Report, folds: Mapping[str, bool], *, static: bool = False) -> None:
        """`folds` holds the ones that the reader opened or closed. A `static` report has all its folds filled."""
        self.report = report
        self.folds = folds
        self.static = static
        self.is_refined = False
        self._later_blocks: dict[str, Sequence[Block]] = {}
        self._work: Pieces[None] | None = None

    def is_open(self, fold_id: str, folded: bool = True) -> bool:
        return self.folds.get(fold_id, not folded)

    def is_filled(self, fold_id: str, folded: bool = True) -> bool:
        return self.static or self.is_open(fold_id, folded)

    def later_blocks(self, section: Section) -> Sequence[Block] | None:
        """None while they are still to come."""
        return self._later_blocks.get(section.id) if section.later else ()

    def next_pending(self, content: Iterable[Block] | None = None) -> Section | None:
        for block in self.report.sections if content is None else content:
            if isinstance(block, Section) and self.is_filled(block.id, block.folded):
                later = self.later_blocks(block)
                if pending := block if later is None else self.next_pending([*block.blocks, *later]):
                    return pending
        return None

    @property
    def is_pending(self) -> bool:
        return bool(self.report.refine or self.next_pending())

    def compute_next(self) -> Pieces[None]:
        """Work that was dropped for a fold's sake goes on where it stopped."""
        self._work = self._work or self._next_work()
        # Unlike `yield from`, a loop does not pass a close on.
        for _ in self._work:
            yield
        self._work = None

    def _next_work(self) -> Pieces[None]:
        if self.report.refine:
            self.report = yield from self.report.refine()
            self.is_refined = True
        elif (section := self.next_pending()) and section.later:
            self._later_blocks[section.id] = yield from section.later()

    def compute_all(self) -> None:
        while self.is_pending:
            finish(self.compute_next())

    def answer_html(self) -> str:
        return environment().get_template("answer.html").render(report=self.report)

    def sections_html(self) -> str:
        return environment().get_template("sections.html").render(shown=self)
