"""The form's text, read into a scenario."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from dspark_calc.core.errors import InputError
from dspark_calc.scenario import INPUTS, PATHS, SECTIONS, Scenario, implied_currency, read_json_field, read_section
from dspark_calc.scenario.fields import Input, Section, typed_text
from dspark_calc.scenario.measured import SETUPS, setups_of, with_setups

_DEFAULTS = Scenario()
_PATHS_OF = {section: [path for path in PATHS if path.startswith(f"{section}.")] for section in SECTIONS}


class Feedback(NamedTuple):
    """What to show under fields, by SECTION.FIELD."""

    problems: dict[str, str]
    readings: dict[str, str]


def form_values(scenario: Scenario) -> dict[str, str]:
    return {path: typed_text(scenario.value(path)) for path in PATHS} | {SETUPS: setups_text(scenario)}


def setups_text(scenario: Scenario) -> str:
    """The form cannot tell what an edit replaced, so it holds each measurement's whole setup."""
    return typed_text(setups_of(scenario) or None)


def read_form(values: Mapping[str, str]) -> tuple[Scenario | None, Feedback]:
    """The scenario, unless a field has a problem. Every bad field is reported, not just the first."""
    sections, feedback = {}, Feedback({}, {})
    for name, paths in _PATHS_OF.items():
        sections[name], (problems, readings) = _read_section(name, tuple(values[path] for path in paths))
        feedback.problems.update(problems)
        feedback.readings.update(readings)
    if feedback.problems:
        return None, feedback
    scenario = _DEFAULTS.model_copy(update=sections)
    return with_setups(scenario, scenario.measured.setups or {}), feedback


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


# An edit changes one field of one section, so the rest is read from these two caches.
@lru_cache(maxsize=4 * len(SECTIONS))
def _read_section(name: str, texts: tuple[str, ...]) -> tuple[Section | None, Feedback]:
    typed = dict(zip(_PATHS_OF[name], texts, strict=True))
    values, feedback = check_fields(INPUTS, typed)
    if not feedback.problems:
        try:
            implied_currency(typed, "")
            fields = {path.partition(".")[2]: read_json_field(path, value) for path, value in values.items()}
            return read_section(SECTIONS[name], name, fields), feedback
        except InputError as refusal:
            feedback.problems[refusal.field or _PATHS_OF[name][0]] = refusal.message
    return None, feedback


@lru_cache(maxsize=4 * len(INPUTS))
def _read_field(spec: Input, text: str) -> tuple[object, str]:
    value = spec.read(text)
    if spec.kind not in ("whole", "number") or not isinstance(value, int | float):
        return value, ""
    written = f"{value:,}".removesuffix(".0")
    is_plain = text.strip().rstrip("0.") in (written.rstrip("0."), written.replace(",", "").rstrip("0."))
    return value, "" if is_plain else f"Read as {value:,.{15 if value == int(value) else 6}g} {spec.unit}".rstrip()
