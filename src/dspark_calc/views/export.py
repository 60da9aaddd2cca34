"""The whole plan, every view, as one Markdown or JSON document."""

from collections.abc import Callable

from dspark_calc.core.errors import InputError
from dspark_calc.decision import decide
from dspark_calc.payback import plan_payback
from dspark_calc.render.blocks import Code, Pieces, Row, Table
from dspark_calc.render.jsonable import json_text
from dspark_calc.render.markdown import block_markdown, escaped, report_markdown
from dspark_calc.render.plain import TERMS
from dspark_calc.scenario import INPUTS, Scenario, hidden_inputs
from dspark_calc.scenario.document import to_document
from dspark_calc.scenario.fields import typed_text
from dspark_calc.scenario.permalink import write_permalink
from dspark_calc.serving import plan_serving
from dspark_calc.target import summarize_target
from dspark_calc.training import plan_training
from dspark_calc.training.launch import launch_plan
from dspark_calc.views.drafter import scenario_document
from dspark_calc.views.registry import report_of

RESULTS: dict[str, Callable[[Scenario], object]] = {
    "decide": decide,
    "target": summarize_target,
    "train": plan_training,
    "launch": launch_plan,
    "drafter": scenario_document,
    "serve": plan_serving,
    "payback": plan_payback,
}
_LEFT_OUT = (TERMS, "questions", "devices", "pairs", "amounts", "pilot-launch", "rule-of-thumb", "recipes", "trial")


def plan_json(scenario: Scenario) -> Pieces[str]:
    """A part that refuses the scenario says why, and the others still answer."""
    plan: dict[str, object] = {"scenario": to_document(scenario), "permalink": write_permalink(scenario)}
    for key, result_of in RESULTS.items():
        try:
            plan[key] = result_of(scenario)
        except InputError as refusal:
            plan[key] = {"refused": str(refusal)}
        yield
    return json_text(plan)


def plan_markdown(scenario: Scenario) -> Pieces[str]:
    parts = [f"# DSpark plan for {escaped(scenario.target.name or 'a custom model')}\n"]
    for view in ("decide", "target", "train", "drafter", "serve", "payback"):
        title = view.capitalize()
        try:
            parts.append((yield from report_markdown(title, report_of(view, scenario), _is_exported)))
        except InputError as refusal:
            parts.append(f"## {title}\n\nNo answer: {escaped(str(refusal))}\n")
    link = Code(
        "To reopen this plan, put this after the page's address, or give it to --scenario:", write_permalink(scenario)
    )
    return "\n".join([*parts, "## Inputs\n", block_markdown(_inputs_table(scenario)), "", block_markdown(link), ""])


def _is_exported(name: str) -> bool:
    return name not in _LEFT_OUT


def _inputs_table(scenario: Scenario) -> Table:
    hidden = hidden_inputs(scenario)
    rows = [
        Row([path, spec.label, f"{text} {spec.unit}"])
        for path, spec in INPUTS.items()
        if spec.group and path not in hidden and (text := typed_text(scenario.value(path)))
    ]
    return Table("", ["Input", "Meaning", "Value"], rows, (0, 1, 2))
