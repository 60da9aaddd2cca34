"""Every problem that a form can be known to have, although the model stops at the first that it meets."""

from collections.abc import Iterator, Mapping

from dspark_calc.core.errors import InputError
from dspark_calc.page.form import Texts, form_values, read_form
from dspark_calc.scenario import INPUTS, Scenario
from dspark_calc.scenario.fields import typed_text
from dspark_calc.views.registry import VIEWS, report_of

MOST_ROUNDS = 6


def all_problems(values: Mapping[str, str], view: str, first: Texts, last_good: Mapping[str, str]) -> Texts:
    """Put a stand-in into each refused field and try again, until nothing more is refused."""
    problems, newest = dict(first), first
    stand_ins: Texts = {}
    for _ in range(MOST_ROUNDS):
        for attempt in _attempts(newest, values, last_good):
            found = _refusals({**values, **stand_ins, **attempt}, view)
            if not found.keys() & problems.keys():
                break
        else:
            break
        stand_ins |= attempt
        # What changes with a stand-in says something about the stand-in, not about the user's inputs.
        nudged = _refusals({**values, **_nudged(stand_ins)}, view) if found else {}
        newest = {path: text for path, text in found.items() if nudged and nudged.get(path, text) == text}
        if not newest:
            break
        problems |= newest
    return problems


def _attempts(refused: Texts, values: Mapping[str, str], last_good: Mapping[str, str]) -> Iterator[Texts]:
    paths = [path for path in refused if path in values]
    defaults = form_values(Scenario())
    yield {path: last_good[path] for path in paths}
    yield {path: defaults[path] for path in paths}
    yield {path: typed_text(INPUTS[path].low) if _is_number(path) else defaults[path] for path in paths}
    # A field can be refused for what was typed in another.
    yield from ({path: last_good[path]} for path in INPUTS if values[path] != last_good[path])


def _refusals(values: Texts, view: str) -> Texts:
    scenario, (problems, _) = read_form(values)
    try:
        if scenario is not None and VIEWS[view].sections:
            report_of(view, scenario)
    except InputError as refusal:
        return {refusal.field or "": refusal.message}
    return problems


def _nudged(stand_ins: Texts) -> Texts:
    def nudge(path: str, text: str) -> str:
        value = INPUTS[path].read(text) if _is_number(path) else None
        if not isinstance(value, int | float):
            return text
        return typed_text(2 * value if 2 * value <= INPUTS[path].high else value / 2)

    return {path: nudge(path, text) for path, text in stand_ins.items()}


def _is_number(path: str) -> bool:
    return path in INPUTS and INPUTS[path].kind in ("whole", "number")
