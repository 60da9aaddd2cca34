"""The form's texts: reading them into a scenario, and editing them as `Scenario.changed` edits a scenario."""

import json
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from dspark_calc.core.errors import InputError
from dspark_calc.scenario import INPUTS, PATHS, SECTIONS, Scenario, implied_currency, read_json_field
from dspark_calc.scenario.fields import Input, typed_text
from dspark_calc.scenario.section import Section

Texts = dict[str, str]
"""By SECTION.FIELD, exactly as typed. The form's own notes to itself stand beside them, under keys like these two."""
ACCEPTED = "form.accepted"
"""For each refused field, the last text that was taken. JSON."""
SPELLINGS = "form.spellings"
"""How each value that left its field was typed, such as "80 GB", for when it comes back. JSON."""

_PATHS_OF = {section: [path for path in PATHS if path.startswith(f"{section}.")] for section in SECTIONS}
_ALL_TEXTS = itemgetter(*PATHS)


class Feedback(NamedTuple):
    """What to show under fields, by SECTION.FIELD."""

    problems: Texts
    readings: Texts


def form_values(scenario: Scenario) -> Texts:
    return {path: typed_text(scenario.value(path)) for path in PATHS} | {ACCEPTED: "{}", SPELLINGS: "{}"}


def read_form(texts: Mapping[str, str]) -> tuple[Scenario | None, Feedback]:
    """The scenario, unless a field has a problem. Every bad field is reported, not just the first."""
    sections, feedback = _read_sections(texts)
    return None if feedback.problems else Scenario(**sections), feedback


def accepted_scenario(texts: Mapping[str, str]) -> Scenario:
    """The scenario in which each refused field is as it last was."""
    return Scenario(**_read_sections({**texts, **json.loads(texts[ACCEPTED])})[0])


def with_changes(texts: Texts, changes: Mapping[str, str]) -> tuple[Texts, Texts]:
    """The texts after an edit of these inputs, and why some are refused. A refused one waits in its field.

    Raises InputError for one that has no control, as nobody could correct it.
    """
    before, accepted = accepted_scenario(texts), json.loads(texts[ACCEPTED])
    entered = {path: texts[path] for path in accepted} | dict(changes)
    after, waiting, problems = _as_far_as_accepted(before, entered)
    if unseen := [path for path in waiting if path in problems and not _has_control(path)]:
        raise InputError(problems[unseen[0]])
    edited, spellings = texts | entered, json.loads(texts[SPELLINGS])
    accepted = {path: accepted.get(path, texts[path]) for path in waiting}
    edited |= {path: typed_text(after.value(path)) for path in entered.keys() - waiting if not _has_control(path)}
    for path in _altered(before, after):
        old, new = typed_text(before.value(path)), typed_text(after.value(path))
        if path in waiting:
            accepted[path] = new
        elif path not in entered:
            if texts[path] != old and path in INPUTS and INPUTS[path].kind != "lines":
                spellings[f"{path}={old}"] = texts[path]
            edited[path] = spellings.get(f"{path}={new}", new)
    return edited | {ACCEPTED: json.dumps(accepted), SPELLINGS: json.dumps(spellings)}, problems


def _has_control(path: str) -> bool:
    return path in INPUTS and bool(INPUTS[path].group)


def _as_far_as_accepted(before: Scenario, entered: Texts) -> tuple[Scenario, set[str], Texts]:
    trying = dict(entered)
    problems: Texts = {}
    while trying:
        try:
            return before.changed(trying), entered.keys() - trying.keys(), problems
        except InputError as refusal:
            field = refusal.field or ""
            problems[field] = refusal.message
            # A rule over two fields may blame the one that was not edited.
            in_section = trying.keys() & _PATHS_OF.get(field.partition(".")[0], ())
            for path in trying.keys() & {field} or in_section or set(trying):
                del trying[path]
    return before, set(entered), problems


def _altered(before: Scenario, after: Scenario) -> list[str]:
    sections = ((name, vars(getattr(before, name)), vars(getattr(after, name))) for name in SECTIONS)
    return [f"{name}.{key}" for name, old, new in sections if old is not new for key in old if old[key] != new[key]]


def check_fields(specs: Mapping[str, Input], texts: Mapping[str, str]) -> tuple[dict[str, object], Feedback]:
    """Read each text on its own. One without a spec passes as it is."""
    values: dict[str, object] = dict(texts)
    feedback = Feedback({}, {})
    for path in texts.keys() & specs.keys():
        try:
            values[path], reading = _read_field(specs[path], texts[path])
        except InputError as refusal:
            feedback.problems[path] = refusal.message
        else:
            if reading:
                feedback.readings[path] = reading
    return values, feedback


def _read_sections(texts: Mapping[str, str]) -> tuple[dict[str, Any], Feedback]:
    sections, feedback, in_order = {}, Feedback({}, {}), iter(_ALL_TEXTS(texts))
    for name, paths in _PATHS_OF.items():
        section, (problems, readings) = _read_section(name, tuple(islice(in_order, len(paths))))
        if section is not None:
            sections[name] = section
        feedback.problems.update(problems)
        feedback.readings.update(readings)
    return sections, feedback


# An edit changes one field of one section, so the rest is read from these two caches.
@lru_cache(maxsize=4 * len(SECTIONS))
def _read_section(name: str, texts: tuple[str, ...]) -> tuple[Section | None, Feedback]:
    typed, section = dict(zip(_PATHS_OF[name], texts, strict=True)), None
    values, feedback = check_fields(INPUTS, typed)
    if not feedback.problems:
        try:
            fields = {path.partition(".")[2]: read_json_field(path, value) for path, value in values.items()}
            section = SECTIONS[name](**fields)
            implied_currency(typed, "")
        except InputError as refusal:
            feedback.problems[refusal.field or _PATHS_OF[name][0]] = refusal.message
    return section, feedback


@lru_cache(maxsize=4 * len(INPUTS))
def _read_field(spec: Input, text: str) -> tuple[object, str]:
    value = spec.read(text)
    if spec.kind not in ("whole", "number") or not isinstance(value, int | float):
        return value, ""
    written = f"{value:,}".removesuffix(".0")
    is_plain = text.strip().rstrip("0.") in (written.rstrip("0."), written.replace(",", "").rstrip("0."))
    return value, "" if is_plain else f"Read as {value:,.{15 if value == int(value) else 6}g} {spec.unit}".rstrip()
