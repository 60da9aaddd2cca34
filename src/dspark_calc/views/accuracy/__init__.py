"""The Accuracy view: our predictions beside measurements. It is the same for every scenario."""

from dspark_calc.accuracy import acceptance as acceptance_scores
from dspark_calc.accuracy import contests
from dspark_calc.accuracy import serving as serving_scores
from dspark_calc.catalog.judgements import judgements
from dspark_calc.render.blocks import Block, Cell, Figure, Figures, Paragraph, Report, Row, Section, Table
from dspark_calc.scenario import Scenario
from dspark_calc.views.accuracy.acceptance import (
    acceptance_figures,
    acceptance_headline,
    acceptance_readme_rows,
    acceptance_sections,
)
from dspark_calc.views.accuracy.advice import advice_figures, advice_headline, advice_readme_rows, advice_section
from dspark_calc.views.accuracy.serving import serving_figures, serving_headline, serving_readme_rows, serving_sections
from dspark_calc.views.accuracy.training import training_figures, training_readme_rows, training_sections

_HEADLINE_FIGURES = 4


def report(_scenario: Scenario) -> Report:
    figures = _figures()
    others: list[Block] = [
        Figures(figures[_HEADLINE_FIGURES:]),
        Paragraph(f"{serving_headline()} {acceptance_headline()}"),
    ]
    sections = [
        advice_section(),
        Section("other-errors", "The other headline errors", others),
        *serving_sections(),
        *acceptance_sections(),
        *training_sections(),
        _judgements(),
    ]
    return Report(advice_headline(), "neutral", figures[:_HEADLINE_FIGURES], sections=sections)


def headline_table() -> Table:
    rows = [*advice_readme_rows(), *serving_readme_rows(), *acceptance_readme_rows(), *training_readme_rows()]
    return Table("", ["Figure", "Error", "Against"], [Row(list(row)) for row in rows], (0, 1, 2))


def accuracy_document() -> dict[str, object]:
    """What `accuracy --json` prints: the headline figures, then the errors by class of run."""
    return {figure.key: figure.value for figure in _figures()} | {
        "picks": contests.picks(),
        "contest_speedup": contests.speedup_scores(),
        "accepted_length": acceptance_scores.summaries(),
        "speedup": serving_scores.summaries(),
        "plain": serving_scores.plain_summaries(),
        "judgements": [each._asdict() for each in judgements()],
    }


def _figures() -> list[Figure]:
    return [*advice_figures(), *serving_figures(), *acceptance_figures(), *training_figures()]


def _judgements() -> Section:
    rows = [
        Row([Cell(each.meaning, detail=each.id), f"{each.value:g}", f"{each.low:g} to {each.high:g}", each.reason])
        for each in judgements()
    ]
    table = Table("", ["Constant", "Value", "Thought to lie in", "Why"], rows, (0, 3))
    return Section("judgements", f"The {len(rows)} constants that no run backs", [table], folded=True)
