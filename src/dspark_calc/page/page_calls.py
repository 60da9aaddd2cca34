"""What the page asks of Python as the user edits, opens and exports a scenario."""

from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

from dspark_calc.catalog.datasets import DATASETS
from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.jsontext import decoded
from dspark_calc.page.edits import Edit, Edited, blank_form, edited, form_of
from dspark_calc.page.form import ACCEPTED, Texts, accepted_scenario, form_values, read_form
from dspark_calc.page.problems import all_problems
from dspark_calc.page.target_card import draft_feedback, target_card
from dspark_calc.render.blocks import Pieces, finish
from dspark_calc.render.html import ShownReport
from dspark_calc.scenario import INPUTS, PATHS, Scenario, hidden_inputs
from dspark_calc.scenario.document import typed_document, write_scenario
from dspark_calc.scenario.measured import field_notes
from dspark_calc.scenario.permalink import document_link, is_saved_scenario, read_saved, write_permalink
from dspark_calc.views.registry import VIEWS, report_of

Reply = dict[str, Any]
_last_good: dict[str, ShownReport] = {}
"""By view. It stays on the page while an input is bad, and its folds must still open."""
_last_good_values = form_values(Scenario())


def update(
    texts: Texts, edits: Sequence[Edit], view: str, folds: Mapping[str, bool]
) -> Generator[Reply, None, Reply | None]:
    """All that these edits change. The answer goes ahead as a piece, and shows while the sections are rendered."""
    now, reply = _after_edits(texts, edits)
    scenario, (problems, readings) = read_form(now.texts)
    draft_problems, draft_readings = draft_feedback(now.texts)
    problems = problems or dict(now.problems)
    accepted = scenario if scenario and now.texts[ACCEPTED] == "{}" else accepted_scenario(now.texts)
    reply |= {"readings": readings | draft_readings, "hidden": hidden_inputs(accepted), "notes": field_notes(accepted)}
    if scenario is None or problems:
        reply["link"] = document_link(typed_document({path: now.texts[path] for path in PATHS}), view)
    else:
        reply["link"] = write_permalink(scenario, view)
    try:
        is_stale = bool(draft_problems) or any(path.startswith("target.") for path in problems)
        reply |= form_state(accepted, is_target_stale=is_stale)
        if not problems and not draft_problems:
            reply |= _answer(accepted, view, folds)
            _last_good_values.update(now.texts)
    except InputError as refusal:
        problems[refusal.field or ""] = refusal.message
    yield reply | {
        "problems": draft_problems | (problems and all_problems(now.texts, view, problems, _last_good_values))
    }
    return _details(_last_good[view]) if view in _last_good else None


def _after_edits(texts: Texts, edits: Sequence[Edit]) -> tuple[Edited, Reply]:
    """The page also gets the texts before the last edit, which it replaces for as long as one field is typed in."""
    now, before_last, reply = Edited(texts), texts, {}
    for edit in edits:
        before_last = now.texts
        try:
            now = edited(before_last, edit)
        except InputError as refusal:
            now, reply["refusal"] = edited(before_last, {"changes": {}}), str(refusal)

    def differences(later: Texts) -> Texts:
        return {key: text for key, text in later.items() if texts.get(key) != text}

    return now, reply | {"before_last": differences(before_last), "texts": differences(now.texts), "note": now.note}


def _answer(scenario: Scenario, view: str, folds: Mapping[str, bool]) -> Reply:
    # The Accuracy view was rendered by the build.
    if not VIEWS[view].sections:
        return {}
    _last_good[view] = ShownReport(report_of(view, scenario), folds)
    return _headline(_last_good[view])


def _headline(shown: ShownReport) -> Reply:
    choices = {path: list(ids) for path, ids in shown.report.choices.items()}
    return {"answer": shown.answer_html(), "placeholders": shown.report.placeholders, "choices": choices}


def form_state(scenario: Scenario, *, is_target_stale: bool = False) -> Reply:
    """The parts of the form that follow from the scenario."""
    in_use = (
        dataset_id
        for dataset_id, dataset in DATASETS.items()
        if all(scenario.value(path) == value for path, value in dataset.changes.items())
    )
    return {"target": target_card(scenario.target, stale=is_target_stale), "dataset": next(in_use, "")}


def more(view: str, folds: Mapping[str, bool]) -> Generator[Reply | None, None, Reply | None]:
    """The report again, with the folds as they are now and one more piece of slow work done."""
    if (shown := _last_good.get(view)) is None:
        return None
    is_unfolded = folds != shown.folds
    shown.folds = folds
    if is_unfolded and shown.is_pending:
        yield _details(shown)
    yield from shown.compute_next()
    # The reply that first had the refined answer may have been dropped for a newer call.
    return _details(shown) | (_headline(shown) if shown.is_refined else {})


def _details(shown: ShownReport) -> Reply:
    return {"sections": shown.sections_html(), "pending": shown.is_pending}


def open_file(data: bytes, only_if_saved: bool = False) -> Texts | None:
    """A file that is dropped on a card may be meant for that card, so there it must first look like a scenario."""
    return None if only_if_saved and not is_saved_scenario(data) else form_of(read_saved(data))


def text_of_file(data: bytes, name: str, path: str) -> str:
    """For a field that takes a program's output."""
    text, longest = decoded(data), INPUTS[path].high
    if "\0" in text:
        raise InputError(f"{quoted(name)} is not a text file.")
    if len(text) > longest:
        raise InputError(
            f"{quoted(name)} is longer than the limit of {longest:,.0f} characters. Paste the part you need."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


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


def exercise() -> None:
    from dspark_calc.views.examples import EXAMPLES

    for name, example in EXAMPLES.items():
        [reply] = update(blank_form(), [{"example": name}], example.view, {})
        values = edited(blank_form(), {"link": reply["link"]}).texts
        _last_good[example.view].compute_all()
    for kind in ("scenario", "json", "markdown", "brief"):
        finish(export(values, kind))


CALLS: dict[str, Callable[..., object]] = {
    call.__name__: call for call in (update, more, open_file, text_of_file, export)
}
