"""Scenarios for Decide's tests, and its answer as text."""

import dspark_calc as dc
from dspark_calc.render.blocks import Table, finish, refined
from dspark_calc.render.plain import cell_text
from dspark_calc.views.decide.examples import EXAMPLES
from dspark_calc.views.registry import report_of

GOAL, FLOOR, VOLUME = "decide.goal", "serving.min_tokens_per_second", "serving.requests_per_day"
BUDGET = "training.budget_usd"


def scenario(preset="Qwen3-4B", changes=(), **serving):
    changes = dict(changes) | {f"serving.{name}": value for name, value in serving.items()}
    return dc.Scenario().changed(dc.preset_changes(preset)).changed(changes)


def example(words, changes=()):
    found = next(changes for name, changes in EXAMPLES.items() if words in name)
    return dc.Scenario().changed(found).changed(dict(changes))


def shown(start, view="decide"):
    return finish(refined(report_of(view, start)))


def rows(report, table=0):
    """Each row's cells as one line."""
    tables = [block for block in report.body if isinstance(block, Table)]
    return [" | ".join(map(cell_text, row.cells)) for row in tables[table].rows]


def figure(report, key):
    return next(each for each in report.figures if each.key == key)


def codes(report):
    return {notice.code for notice in report.notices}
