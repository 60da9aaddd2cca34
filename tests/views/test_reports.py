"""What must hold of every view, whatever the inputs."""

import json
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenarios import changes

from dspark_calc import InputError, Scenario, preset_changes
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.quantity import value_of
from dspark_calc.render import blocks
from dspark_calc.render.formulas import in_numbers, legend_of
from dspark_calc.render.html import ShownReport
from dspark_calc.render.jsonable import json_text
from dspark_calc.scenario import INPUTS
from dspark_calc.views.examples import EXAMPLES
from dspark_calc.views.export import RESULTS
from dspark_calc.views.registry import report_of

SECTIONS_OF = {
    "decide": ("target", "serving", "decide", "training"),
    "train": ("target", "data", "drafter", "training"),
    "drafter": ("drafter", "ledger"),
    "serve": ("target", "drafter", "serving"),
    "payback": ("serving", "payback"),
}


def walk(content):
    for block in content:
        yield block
        if isinstance(block, blocks.Section):
            yield from walk([*block.blocks, *(blocks.finish(block.later()) if block.later else ())])


def redo(formula):
    python = re.sub(r"(?<=\d),(?=\d)", "", formula).translate(str.maketrans({"×": "*", "−": "-", "^": "**"}))
    return eval(python, {"floor": math.floor, "ceil": math.ceil})


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_reader_can_redo_every_term_and_press_every_button(name):
    view, edits = EXAMPLES[name]
    scenario = Scenario().changed(edits)
    report = blocks.finish(blocks.refined(report_of(view, scenario)))
    content = list(walk([*report.notices, *report.body, *report.sections]))
    ids = [block.id for block in content if isinstance(block, blocks.Section)]
    assert len(ids) == len(set(ids))
    assert {figure.opens for figure in report.figures} <= {*ids, ""}
    assert set(report.placeholders) <= set(INPUTS)
    for block in content:
        if isinstance(block, blocks.Terms):
            steps = [symbol.definition for symbol in legend_of(block.breakdown) if symbol.definition]
            for term in [*block.breakdown.terms.values(), *steps]:
                assert redo(in_numbers(term)) == pytest.approx(value_of(term), rel=5e-3, abs=1e-9), block.title
        buttons = [getattr(row, "action", row) for row in getattr(block, "rows", getattr(block, "actions", [block]))]
        for button in buttons:
            if getattr(button, "changes", None):
                report_of(view, scenario.changed(button.changes))


@pytest.mark.parametrize("view", SECTIONS_OF)
def test_any_allowed_inputs_give_finite_figures_or_a_refusal_at_a_field(view):
    answered = []

    @settings(max_examples=40)
    @given(edits=changes(SECTIONS_OF[view]), preset=st.sampled_from(list(PRESETS)))
    def check(edits, preset):
        try:
            scenario = Scenario().changed({**preset_changes(preset), **edits})
            shown = ShownReport(report_of(view, scenario), {})
        except InputError as refusal:
            assert refusal.field
            answered.append(False)
            return
        shown.compute_all()
        assert not re.search(r"\b(nan|inf|NaN|Infinity)\b", shown.answer_html() + shown.sections_html())
        assert json.loads(json_text(RESULTS[view](scenario)))
        answered.append(True)

    check()
    assert sum(answered) >= len(answered) / 3
