"""The Target card. Manual's numbers and Paste's text are drafts among the form's texts, which set the target."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from dspark_calc.catalog.targets import is_preset
from dspark_calc.core.errors import InputError
from dspark_calc.drafter import config_changes, target_changes
from dspark_calc.page.form import Feedback, Texts, check_fields
from dspark_calc.scenario.fields import as_typed, inputs_of, typed_text
from dspark_calc.scenario.target import TargetInputs, TypedTarget
from dspark_calc.target import MissingKeys, target_of
from dspark_calc.target.typed import TYPED_NAME, typed_target, typed_values
from dspark_calc.views.target import summary_line

TYPED_INPUTS = {f"typed.{name}": spec for name, spec in inputs_of(TypedTarget).items()}
PASTE, TAB, CONFIG = "target-text", "target-tab", "target.config"
MANUAL_START = "form.manual_start"
"""The name and shape that Manual edits, as JSON. "{}" starts a new model. Blank only shows the target."""
PASTED = "form.pasted"
"""The changes that Paste's text last made, as JSON. Blank once the target has been named in another way."""
DRAFTERS_CONFIG = "That is a drafter's config. It filled in the drafter's recipe; the target is unchanged."
_IDENTITY = ("target.name", "target.shape_of")


def drafts_of(config_text: str) -> Texts:
    """For a target that came from neither draft. Paste keeps its text, which is then set aside."""
    return _typed_texts(typed_values(json.loads(config_text))) | {MANUAL_START: "", PASTED: ""}


def partial_draft(missing: MissingKeys) -> Texts:
    """Manual takes over from a config that lacks a number."""
    return _typed_texts(missing.typed_values) | {MANUAL_START: "{}", TAB: "typed"}


def _typed_texts(values: Mapping[str, object]) -> Texts:
    return as_typed({path: values.get(path.removeprefix("typed.")) for path in TYPED_INPUTS})


def after_manual(texts: Texts) -> Texts:
    """What follows from an edit in Manual. Another shape loses the name that came with the old one."""
    start_json = texts[MANUAL_START] or json.dumps({path: texts[path] for path in (CONFIG, *_IDENTITY)})
    start: Texts = json.loads(start_json)
    changes = {MANUAL_START: start_json, PASTED: ""}
    config, _ = _read_manual(tuple(texts[path] for path in TYPED_INPUTS), start.get(CONFIG))
    if config is None:
        return changes
    if not start:
        new = as_typed(target_changes(TargetInputs(name=TYPED_NAME, config=config)))
        start = {CONFIG: new[CONFIG], "target.name": TYPED_NAME, "target.shape_of": ""}
        return changes | new | {MANUAL_START: json.dumps(start)}
    changes[CONFIG] = typed_text(config)
    is_as_it_was = config == json.loads(start[CONFIG])
    if is_as_it_was and texts["target.name"] in (TYPED_NAME, start["target.name"]):
        return changes | start
    return changes if texts["target.shape_of"] else changes | {"target.name": TYPED_NAME}


@lru_cache(maxsize=2)
def _read_manual(typed: tuple[str, ...], start_config: str | None) -> tuple[dict[str, Any] | None, Feedback]:
    read, feedback = check_fields(TYPED_INPUTS, dict(zip(TYPED_INPUTS, typed, strict=True)))
    if feedback.problems:
        return None, feedback
    try:
        section = TypedTarget().changed({path.removeprefix("typed."): read[path] for path in read})
        inputs = typed_target(section, TargetInputs(config=json.loads(start_config)) if start_config else None)
        target_of(inputs)
    except InputError as refusal:
        feedback.problems[refusal.field if refusal.field in TYPED_INPUTS else "typed.hidden_size"] = refusal.message
        return None, feedback
    return inputs.config, feedback


def after_paste(texts: Texts, earlier_text: str) -> tuple[Texts, str]:
    """What follows from an edit of Paste's text, and a note on it. Only another model resets the last one's inputs."""
    read, last = _read_paste(texts[PASTE]), json.loads(texts[PASTED] or "{}")
    if earlier_text != texts[PASTE] and read == _read_paste(earlier_text):
        return {}, ""
    if isinstance(read, MissingKeys):
        draft = texts | partial_draft(read)
        return partial_draft(read) | after_manual(draft), read.message
    if isinstance(read, InputError) or read == last:
        return {PASTED: json.dumps(last)}, ""
    changes = {PASTED: json.dumps(read)}
    if CONFIG not in read:
        return changes | read, ""
    changes = drafts_of(read[CONFIG]) | changes
    if json.loads(read[CONFIG]) == json.loads(texts[CONFIG]):
        # A fine-tune's config is its base's, so all that the user has said of the model still holds.
        return changes | (
            {"target.name": name} if (name := read["target.name"]) and not texts["target.shape_of"] else {}
        ), ""
    if CONFIG in last and _is_correction(json.loads(last[CONFIG]), json.loads(read[CONFIG])):
        return changes | {CONFIG: read[CONFIG]} | {path: texts[path] for path in _IDENTITY}, ""
    return changes | read, ""


def _is_correction(old: Mapping[str, object], new: Mapping[str, object]) -> bool:
    return sum(old.get(key) != new.get(key) for key in {*old, *new}) <= 1


@lru_cache(maxsize=2)
def _read_paste(text: str) -> Texts | InputError:
    try:
        return as_typed(config_changes(text))
    except InputError as refusal:
        return refusal


def draft_feedback(texts: Texts) -> Feedback:
    feedback = Feedback({}, {})
    if texts[MANUAL_START]:
        start_config = json.loads(texts[MANUAL_START]).get(CONFIG)
        problems, readings = _read_manual(tuple(texts[path] for path in TYPED_INPUTS), start_config)[1]
        feedback.problems.update(problems)
        feedback.readings.update(readings)
    if texts[PASTE].strip():
        read = _read_paste(texts[PASTE])
        if not texts[PASTED]:
            feedback.readings[PASTE] = "Not in use: the target has been set in another way since."
        elif isinstance(read, InputError):
            feedback.problems[PASTE] = read.message
        elif CONFIG not in read:
            feedback.readings[PASTE] = DRAFTERS_CONFIG
    return feedback


def target_card(inputs: TargetInputs, *, stale: bool = False) -> dict[str, Any]:
    """While it is `stale` no preset shows as chosen, so that the last one can be chosen again."""
    card = _target_card(json.dumps(vars(inputs)))
    return card | {"certainty": "out of date", "preset": ""} if stale else card


# Most edits leave the target as it was.
@lru_cache(maxsize=1)
def _target_card(inputs_json: str) -> dict[str, Any]:
    inputs = TargetInputs(**json.loads(inputs_json))
    target, origin = target_of(inputs), inputs.shape_of or inputs.name
    return {
        "name": target.name or f"A {target.model_type or 'custom'} model",
        "summary": summary_line(target),
        "exact_count": f"{target.params:,} parameters",
        "certainty": "exact" if target.exact else "approximate",
        "assumptions": target.assumptions,
        "preset": origin if is_preset(origin, inputs.config) else "",
    }
