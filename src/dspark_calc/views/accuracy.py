"""The Accuracy view: our predictions beside measurements. It is the same for every scenario."""

from dspark_calc.accuracy import acceptance, serving
from dspark_calc.render.blocks import Report, Row, Table
from dspark_calc.scenario import Scenario
from dspark_calc.views.accuracy_acceptance import (
    acceptance_figures,
    acceptance_headline,
    acceptance_readme_rows,
    acceptance_sections,
)
from dspark_calc.views.accuracy_serving import serving_figures, serving_headline, serving_readme_rows, serving_sections
from dspark_calc.views.accuracy_training import training_figures, training_readme_rows, training_sections


def report(_scenario: Scenario) -> Report:
    sentence = (
        f"Sizes are exact and memory is traced; the rest is estimated. {serving_headline()} {acceptance_headline()}"
    )
    figures = [*acceptance_figures(), *serving_figures(), *training_figures()]
    sections = [*serving_sections(), *acceptance_sections(), *training_sections()]
    return Report(sentence, "neutral", figures, sections=sections)


def headline_table() -> Table:
    rows = [*acceptance_readme_rows(), *serving_readme_rows(), *training_readme_rows()]
    return Table("", ["Figure", "Error", "Against"], [Row(list(row)) for row in rows], (0, 1, 2))


def accuracy_document() -> dict[str, object]:
    """What `accuracy --json` prints: the headline figures, then the errors by class of run."""
    return {figure.key: figure.value for figure in report(Scenario()).figures} | {
        "accepted_length": acceptance.summaries(),
        "speedup": serving.summaries(),
        "plain": serving.plain_summaries(),
    }
