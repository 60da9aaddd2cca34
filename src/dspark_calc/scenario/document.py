"""A scenario as versioned JSON: the content of scenario files and of permalinks."""

import json
from collections.abc import Mapping
from typing import Any

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.jsontext import read_json_object
from dspark_calc.scenario import MAX_SCENARIO_BYTES, SECTIONS, Scenario
from dspark_calc.scenario.fields import suggestion
from dspark_calc.scenario.measurements import ACTION, EDITING

FORMAT_VERSION = 1


def to_document(scenario: Scenario) -> dict[str, Any]:
    """Every input that has a value, defaults included, so that a later change of default cannot alter it."""
    sections = {
        section: {name: value for name, value in vars(inputs).items() if value is not None}
        for section, inputs in vars(scenario).items()
    }
    del sections["measured"]["action"], sections["measured"]["editing"]
    if runs := scenario.measured.runs:
        sections["measured"]["runs"] = [each.stated() for each in runs]
    return {"version": FORMAT_VERSION, **sections}


def typed_document(texts: Mapping[str, str]) -> dict[str, Any]:
    """A form's text by SECTION.FIELD, refused or not. It is read like any other document, with the same refusals."""
    document: dict[str, Any] = {"version": FORMAT_VERSION}
    for path, text in texts.items():
        section, name = path.split(".")
        document.setdefault(section, {})[name] = text
    return document


def from_document(document: Mapping[str, Any]) -> Scenario:
    """Inputs that the document leaves out take their defaults."""
    return Scenario().changed(document_changes(document))


def document_changes(document: Mapping[str, Any]) -> dict[str, object]:
    version = document.get("version", FORMAT_VERSION)
    if version not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise InputError(
            f"The scenario has format version {quoted(version)}, and this release reads version {FORMAT_VERSION}. "
            "Open it with a newer release."
        )
    changes: dict[str, object] = {}
    for section, values in document.items():
        if section in ("version", "$schema"):
            continue
        if section not in SECTIONS:
            raise InputError(f"A scenario has no section named {quoted(section)}.{suggestion(section, SECTIONS)}")
        if not isinstance(values, dict | None):
            raise InputError(f"The scenario's {section} section must be a JSON object, in curly braces.")
        changes |= {f"{section}.{name}": value for name, value in (values or {}).items()}
    changes.pop(ACTION, None)
    changes.pop(EDITING, None)
    if "target.config" in changes:
        # The default's name would pass another model off as the default target.
        changes.setdefault("target.name", "")
    return changes


def write_scenario(scenario: Scenario) -> str:
    return json.dumps(to_document(scenario), indent=2, ensure_ascii=False) + "\n"


def read_scenario(source: bytes | str) -> Scenario:
    """Read a scenario file, or the scenario inside an exported plan."""
    document = read_json_object(source, "The scenario", MAX_SCENARIO_BYTES)
    if "model_type" in document or "architectures" in document:
        raise InputError("This is a model's config.json, not a scenario. Give it as the target instead.")
    inner = document.get("scenario")
    return from_document(inner if isinstance(inner, dict) else document)
