"""What the page asks of Python as the user edits, opens and exports a scenario."""

from collections.abc import Callable, Generator, Mapping
from typing import Any

from dspark_calc.catalog.datasets import DATASETS
from dspark_calc.core.errors import InputError
from dspark_calc.page.form import form_values, read_form, setups_text
from dspark_calc.page.problems import all_problems, nearest_scenario
from dspark_calc.page.target_card import target_card
from dspark_calc.render.blocks import Pieces, finish
from dspark_calc.render.html import ShownReport
from dspark_calc.scenario import INPUTS, PATHS, Scenario, hidden_inputs
from dspark_calc.scenario.document import document_changes, read_scenario, typed_document, write_scenario
from dspark_calc.scenario.measured import outdated, parts_changed
from dspark_calc.scenario.permalink import document_link, linked_document, write_permalink
from dspark_calc.target import target_of
from dspark_calc.views.registry import VIEWS, report_of

Reply = dict[str, Any]
_TYPED_KINDS = ("whole", "number", "text", "lines", "choices")
_last_good: dict[str, ShownReport] = {}
"""By view. It stays on the page while an input is bad, and its folds must still open."""
_last_good_values = form_values(Scenario())


def update(values: Mapping[str, str], view: str, folds: Mapping[str, bool]) -> Generator[Reply, None, Reply | None]:
    """Everything that an edit changes. The answer goes ahead as a piece, and shows while the sections are rendered."""
    scenario, (problems, readings) = read_form(values)
    reply: Reply = {"readings": readings}
    if scenario is None:
        reply["link"] = document_link(typed_document(values), view)
        reply["hidden"] = hidden_inputs(nearest_scenario(values, problems, _last_good_values))
    else:
        reply["link"] = write_permalink(scenario, view)
        reply["hidden"] = hidden_inputs(scenario)
        reply["setups"] = setups_text(scenario)
        reply["outdated"] = outdated_notes(scenario)
        try:
            reply |= form_state(scenario)
            reply |= _answer(scenario, view, folds)
            _last_good_values.update(values)
        except InputError as refusal:
            problems[refusal.field or ""] = refusal.message
    yield reply | {"problems": problems and all_problems(values, view, problems, _last_good_values)}
    return _details(_last_good[view]) if view in _last_good else None


def _answer(scenario: Scenario, view: str, folds: Mapping[str, bool]) -> Reply:
    # The Accuracy view was rendered by the build.
    if not VIEWS[view].sections:
        return {}
    _last_good[view] = ShownReport(report_of(view, scenario), folds)
    return _headline(_last_good[view])


def _headline(shown: ShownReport) -> Reply:
    choices = {path: list(ids) for path, ids in shown.report.choices.items()}
    return {"answer": shown.answer_html(), "placeholders": shown.report.placeholders, "choices": choices}


def outdated_notes(scenario: Scenario) -> dict[str, str]:
    return {path: f"Entered before the {parts_changed(scenario, [path])} changed." for path in outdated(scenario)}


def form_state(scenario: Scenario) -> Reply:
    """The parts of the form that follow from the scenario."""
    in_use = (
        dataset_id
        for dataset_id, dataset in DATASETS.items()
        if all(scenario.value(path) == value for path, value in dataset.changes.items())
    )
    return {"target": target_card(scenario.target), "dataset": next(in_use, "")}


def more(view: str, folds: Mapping[str, bool]) -> Generator[Reply | None, None, Reply | None]:
    """The report again, with the folds as they are now and one more piece of slow work done."""
    if (shown := _last_good.get(view)) is None:
        return None
    is_unfolded, report = folds != shown.folds, shown.report
    shown.folds = folds
    if is_unfolded and shown.is_pending:
        yield _details(shown)
    yield from shown.compute_next()
    return _details(shown) | ({} if shown.report is report else _headline(shown))


def _details(shown: ShownReport) -> Reply:
    return {"sections": shown.sections_html(), "pending": shown.is_pending}


def _opened(scenario: Scenario) -> dict[str, str]:
    # A target that cannot be read must be refused before it replaces what the user has.
    target_of(scenario.target)
    return form_values(scenario)


def open_link(link: str | None) -> dict[str, str]:
    changes = {} if link is None else document_changes(linked_document(link))
    texts = {path: text for path, text in changes.items() if path in PATHS and isinstance(text, str)}
    try:
        return _opened(Scenario().changed(changes))
    except InputError as refusal:
        # While a field is refused the address holds the form as typed, and a reload must bring that back.
        spec = INPUTS.get(refusal.field or "")
        if texts != changes or spec is None or spec.kind not in _TYPED_KINDS:
            raise
        return form_values(Scenario()) | texts


def open_file(data: bytes) -> dict[str, str]:
    return _opened(read_scenario(data))


def export(values: Mapping[str, str], kind: str, page_address: str = "") -> Pieces[str]:
    from dspark_calc.views import export as documents

    scenario, _ = read_form(values)
    if scenario is None:
        raise InputError("Correct the marked inputs first, then export.")
    if kind == "scenario":
        return write_scenario(scenario)
    if kind == "brief":
        from dspark_calc.views.decide.brief import brief_markdown

        return (yield from brief_markdown(scenario, page_address))
    return (yield from (documents.plan_json if kind == "json" else documents.plan_markdown)(scenario))


def open_example(name: str) -> dict[str, str]:
    from dspark_calc.views.examples import EXAMPLES

    return form_values(Scenario().changed(EXAMPLES[name].changes))


def exercise() -> None:
    from dspark_calc.views.examples import EXAMPLES

    for name, example in EXAMPLES.items():
        [reply] = update(open_example(name), example.view, {})
        values = open_link(reply["link"])
        _last_good[example.view].compute_all()
    for kind in ("scenario", "json", "markdown", "brief"):
        finish(export(values, kind))


CALLS: dict[str, Callable[..., object]] = {
    call.__name__: call for call in (update, more, open_link, open_file, open_example, export)
}
