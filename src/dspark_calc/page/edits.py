"""All that a user does to the form, as a function from its texts to its texts. web/state.js holds them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.errors import InputError
from dspark_calc.drafter import preset_changes
from dspark_calc.drafter.listings import LISTINGS
from dspark_calc.forward.weights import CONTAINERS
from dspark_calc.page.form import Texts, accepted_scenario, form_values, with_changes
from dspark_calc.page.target_card import CONFIG, PASTE, TYPED_INPUTS, after_manual, after_paste, drafts_of
from dspark_calc.scenario import INPUTS, PATHS, Scenario
from dspark_calc.scenario.document import document_changes, from_document
from dspark_calc.scenario.fields import as_typed
from dspark_calc.scenario.measured import SETUPS
from dspark_calc.scenario.measurements import DRAFT_TOKENS, DRAFTER, EDITING, LENGTH, RATE, SPECULATIVE
from dspark_calc.scenario.permalink import linked_document
from dspark_calc.target import target_of

Edit = Mapping[str, Any]
"""One of `changes` by field, a `preset`, or what opens a whole scenario: a `link`, an `example` or its `texts`.

Changes are `typed` unless a button made them.
"""
_FORMAT, _RELATION = "serving.weight_format", "target.relation"
_DESCRIBED = "described"
"""The measured inputs whose blank k the last edit filled in."""
_TYPED_KINDS = ("whole", "number", "text", "lines", "choices")


class Edited(NamedTuple):
    texts: Texts
    problems: Mapping[str, str] = {}
    note: str = ""
    """For the Target card."""


def blank_form() -> Texts:
    return form_of(Scenario()) | {PASTE: "", _DESCRIBED: ""}


def form_of(scenario: Scenario) -> Texts:
    # A target that cannot be read must be refused before it replaces what the user has.
    target_of(scenario.target)
    texts = form_values(scenario)
    return texts | drafts_of(texts[CONFIG])


def edited(texts: Texts, edit: Edit) -> Edited:
    """Raises InputError where a whole scenario cannot be opened."""
    described, texts = texts.get(_DESCRIBED, "").split(), texts | {_DESCRIBED: ""}
    if "changes" in edit:
        return _typed(texts, edit["changes"], described) if edit.get("typed") else _changed(texts, edit["changes"])
    if "preset" in edit:
        return _changed(texts, _preset_texts(texts, edit["preset"]))
    if "example" in edit:
        from dspark_calc.views.examples import EXAMPLES

        return Edited(texts | form_of(Scenario().changed(EXAMPLES[edit["example"]].changes)))
    opened = edit["texts"] if "texts" in edit else _linked_texts(edit["link"])
    return _changed(texts | opened, {})


def _typed(texts: Texts, changes: Texts, described: Sequence[str]) -> Edited:
    """A k after a figure describes that run, unless a new figure follows at once: then it began a second run."""
    if texts[EDITING]:
        return _changed(texts, {EDITING: texts[EDITING]} | changes)
    if any(changes.get(path) not in (None, "", texts[path]) for path in described):
        setups = json.loads(texts[SETUPS] or "{}")
        setups |= {path: {DRAFT_TOKENS: ""} | setups.get(path, {}) for path in described}
        texts = _changed(texts, {SETUPS: json.dumps(setups)}).texts
    if changes.get(DRAFT_TOKENS) and not texts[DRAFT_TOKENS]:
        texts = texts | {_DESCRIBED: " ".join(filter(texts.get, (SPECULATIVE, LENGTH, RATE)))}
    return _changed(texts, changes)


def _preset_texts(texts: Texts, preset: str) -> Texts:
    """A container goes with the user's machine and holds any model. A published drafter goes with its target."""
    changes = as_typed(preset_changes(preset))
    # On a preset, only the user can have said how their model relates to it.
    if texts["target.name"] in PRESETS and not texts["target.base"]:
        changes[_RELATION] = texts[_RELATION]
    if texts[_FORMAT] in CONTAINERS:
        changes[_FORMAT] = texts[_FORMAT]
    if (listing := LISTINGS.get(texts[DRAFTER])) and listing.target_id != changes["target.name"] != texts[
        "target.name"
    ]:
        changes |= {DRAFTER: "auto", DRAFT_TOKENS: ""}
    return changes


def _changed(texts: Texts, named: Texts) -> Edited:
    note = ""
    follows: Texts = {}
    if PASTE in named:
        follows, note = after_paste(texts | named, texts[PASTE])
    elif named.keys() & TYPED_INPUTS.keys():
        follows = after_manual(texts | named)
    elif CONFIG in named:
        follows = drafts_of(named[CONFIG])
    changes = named | follows
    inputs = {path: text for path, text in changes.items() if path in PATHS}
    after, problems = with_changes(texts | {key: changes[key] for key in changes.keys() - inputs.keys()}, inputs)
    # A preset's name brings its shape.
    if CONFIG not in changes and after[CONFIG] != texts[CONFIG]:
        after |= drafts_of(after[CONFIG])
    return Edited(after, problems, note)


def _linked_texts(link: str | None) -> Texts:
    document = {} if link is None else linked_document(link)
    try:
        return form_of(from_document(document))
    except InputError as refusal:
        # While a field is refused, the address holds the form as typed.
        typed, spec = document_changes(document), INPUTS.get(refusal.field or "")
        texts = {path: text for path, text in typed.items() if path in PATHS and isinstance(text, str)}
        if texts != typed or spec is None or spec.kind not in _TYPED_KINDS:
            raise
        opened, _ = with_changes(form_values(Scenario()), texts)
        return form_of(accepted_scenario(opened)) | opened
