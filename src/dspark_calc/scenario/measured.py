"""A measured input belongs to the setup on which it was entered.

`measured.setups` keeps, for each such input, the inputs that have changed since, with the values that they had then.
Before an entry is overwritten by that of another run, it is put away in `measured.runs`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Changes
from dspark_calc.scenario import measurements as listed
from dspark_calc.scenario.fields import json_object, structured, text, typed_inputs, typed_text
from dspark_calc.scenario.measurements import (
    ACTION,
    DRAFT_TOKENS,
    DRAFTER,
    EDITING,
    ENGINE,
    LOG,
    Measurement,
    paths,
)
from dspark_calc.scenario.section import Section

if TYPE_CHECKING:
    from dspark_calc.scenario import Scenario

SETUPS = "measured.setups"
Setup = dict[str, str]
"""Inputs as typed, by SECTION.FIELD."""
Setups = dict[str, Setup]


class MeasuredInputs(Section, prefix="measured"):
    setups: Setups | None = structured(
        "For each measured input whose setup has changed, the inputs as they were. Blank is no change.",
        lambda setups: json_object(setups, typed_inputs),
    )
    runs: tuple[Measurement, ...] | None = structured(
        "Serving measurements beside those in the measured inputs. See serving.md.", listed.read_list
    )
    editing: str = text(
        "",
        "Being edited",
        "The measured inputs that Edit just filled. A k or load given with this corrects their run. It is never saved.",
    )
    action: str = text(
        "",
        "Action on a measurement",
        "remove:ID, edit:ID or keep_figures, as the list's buttons give it. It acts once, and is never saved.",
    )


def _part(part: str, *groups: Iterable[str]) -> dict[str, str]:
    return {path: part for group in groups for path in group}


_MODEL = _part("model", listed.MODEL)
_PLAIN_RUN = (
    _MODEL
    | _part("weight format", listed.WEIGHTS)
    | _part("hardware", listed.HARDWARE)
    | _part("engine", [ENGINE])
    | _part("cache", listed.CACHES)
    | _part("load", listed.LOAD)
)
_SPECULATIVE_RUN = (
    _PLAIN_RUN
    | _part("drafter", [DRAFTER], listed.CHECKPOINT, listed.DRAFTING)
    | _part("recipe", listed.RECIPE)
    | _part("workload", listed.TRAFFIC)
    | _part("number of draft tokens", [DRAFT_TOKENS])
)
_TRAINING_STEP = (
    _MODEL
    | _part("hardware", paths("training", "device count tflops bandwidth_gb_s link link_gb_s storage"))
    | _part("hardware", ["training.storage_read_gb_s"])
    | _part("recipe", listed.SHAPE, paths("training", "trainer anchors capture capture_gpus"))
    | _part("recipe", paths("training", "micro_batch global_batch torch_compile"))
    | _part("sample length", paths("data", "mean_tokens max_tokens answer_share"))
)
_PILOT_RUN = (
    _part("recipe", listed.SHAPE, ["training.anchors"], paths("data", "epochs max_tokens"))
    | _part("model", ["target.relation"])
    | _part("workload", listed.TRAFFIC, paths("serving", "prompt_tokens answer_tokens"))
)


class MeasuredInput(NamedTuple):
    name: str
    setup: Mapping[str, str]
    """Each input on which it depends, and the word for that part of the setup."""
    companions: tuple[str, ...] = ()
    """Inputs that only describe it, and are cleared with it."""
    carried: Mapping[str, str] = {}
    """Inputs that are recorded too, but never outdate it: its reader follows their change."""


MEASUREMENTS = {
    listed.PLAIN: MeasuredInput("baseline speed", _PLAIN_RUN),
    listed.PREFILL: MeasuredInput("prefill speed", _PLAIN_RUN),
    listed.SPECULATIVE: MeasuredInput("speed with the drafter", _SPECULATIVE_RUN),
    listed.LENGTH: MeasuredInput("accepted length", _SPECULATIVE_RUN),
    listed.RATE: MeasuredInput("acceptance rate", _SPECULATIVE_RUN),
    LOG: MeasuredInput("engine output", _SPECULATIVE_RUN),
    "serving.wide_tokens_per_second": MeasuredInput("speed at the wider load", _PLAIN_RUN),
    "serving.existing_speedup": MeasuredInput("present speedup", _MODEL, (), _PLAIN_RUN),
    "training.measured_step_seconds": MeasuredInput("step time", _TRAINING_STEP),
    "training.log": MeasuredInput("trainer log", _TRAINING_STEP, (), _part("recipe", paths("data", "samples epochs"))),
    "training.pilot_length": MeasuredInput(
        "pilot", _MODEL, ("training.pilot_samples", "training.pilot_epochs"), _PILOT_RUN
    ),
}
_RECORDED = {path: {**measured.carried, **measured.setup} for path, measured in MEASUREMENTS.items()}
_DESCRIBING = {DRAFT_TOKENS: "", ENGINE: "", DRAFTER: listed.BASELINE}
"""Changing one of these from that value says what a run had, and starts no other run."""
_CORRECTED = frozenset((DRAFT_TOKENS, *listed.LOAD))


def after_changes(before: Scenario, after: Scenario, entered: Collection[str]) -> Scenario:
    """Leave each measured input with the setup that it had, unless it was among the inputs just `entered`."""
    if ACTION in entered and (action := after.measured.action):
        return _acted_on(before, action, {path: after.value(path) for path in entered if path != ACTION})
    editing, corrected = after.measured.editing, ""
    if editing and (changed := _moved(before, after).keys()):
        # Only a change that names the edit is a correction, for buttons and searches try other loads too.
        corrected = editing if EDITING in entered and changed <= {*_CORRECTED, *listed.ENTRIES} else ""
        editing = corrected if changed <= _CORRECTED else ""
    settled = _settled(before, after, entered, corrected.split())
    if settled.measured.editing == editing:
        return settled
    return replace(settled, measured=settled.measured.with_trusted({"editing": editing}))


def _settled(before: Scenario, after: Scenario, entered: Collection[str], corrected: Collection[str]) -> Scenario:
    if SETUPS in entered:
        return _recorded(after, after.measured.setups or {}, after.measured.runs)
    held = [path for path in MEASUREMENTS if before.value(path) not in (None, "")]
    if not held and not (before.measured.runs and ENGINE in entered):
        return after
    moved = {path: then for path, then in _moved(before, after).items() if _DESCRIBING.get(path) != then}
    setups = {path: ({} if path in corrected else moved) | _record(before, path) for path in held}
    drifted = _recorded(after, setups, None)
    left = [path for path in held if _is_left_behind(before, drifted, path, entered, moved)]
    runs = after.measured.runs or ()
    if left:
        runs = listed.filed(replace(before, measured=_section(before.measured.setups, runs)), left)
        blanks = {path.removeprefix("serving."): "" if path == LOG else None for path in left if path not in entered}
        after = replace(after, serving=after.serving.with_trusted(blanks))
    if before.serving.engine is None and (engine := after.serving.engine):
        runs = listed.merged(each if each.source == "trial" else _on_engine(each, engine) for each in runs)
    return _recorded(after, {path: setup for path, setup in setups.items() if path not in entered}, runs)


def keeping_setups(scenario: Scenario, changes: Changes) -> Changes:
    """For a button that tries another k or engine, where typing the same into a blank would describe the run."""
    blanks = {name: "" for name in _DESCRIBING if name in changes and scenario.value(name) is None}
    if not (blanks and any(scenario.value(path) for path in listed.ENTRIES)):
        return changes
    after = scenario.changed(changes)
    setups = {path: (blanks if path in listed.ENTRIES else {}) | _record(after, path) for path in MEASUREMENTS}
    return {**changes, SETUPS: _recorded(after, setups, None).measured.setups}


def changed_since(scenario: Scenario, path: str) -> dict[str, str]:
    """The inputs that bear on this measured input and are no longer as they were, with their values then."""
    then = {name: typed for name, typed in _record(scenario, path).items() if name in MEASUREMENTS[path].setup}
    if not then or not path.startswith("serving."):
        return then
    # Editing a drafter that is not the one being served changes nothing.
    idle = {*listed.RECIPE, *listed.CHECKPOINT} - {*listed.OF_DRAFTER.get(scenario.serving.drafter, ())}
    return {name: typed for name, typed in then.items() if name not in idle}


def is_current(scenario: Scenario, path: str) -> bool:
    return not changed_since(scenario, path)


def as_measured(scenario: Scenario, path: str) -> Scenario:
    """The scenario with this input's setup put back, against which it can calibrate an estimate."""
    then = _record(scenario, path)
    return scenario.changed(then) if then else scenario


def field_notes(scenario: Scenario) -> dict[str, str]:
    moved = (path for path in scenario.measured.setups or {} if changed_since(scenario, path))
    return {path: f"Entered before the {parts_changed(scenario, [path])} changed." for path in moved}


def parts_changed(scenario: Scenario, paths: Collection[str]) -> str:
    """Such as "model and load"."""
    return _listed([MEASUREMENTS[path].setup[name] for path in paths for name in changed_since(scenario, path)])


def _acted_on(before: Scenario, action: str, others: Changes) -> Scenario:
    """On a command line, the other changes either correct the measurement being edited, or enter the one named."""
    before = replace(before, measured=_section(before.measured.setups, before.measured.runs))
    if any(action == f"edit:{each.id}" for each in listed.measurements_of(before)):
        opened = listed.acted_on(before, action)
        return opened.changed({EDITING: opened.measured.editing, **others})
    return listed.acted_on(before.changed(others), action)


def _is_left_behind(before: Scenario, after: Scenario, path: str, entered: Collection[str], moved: Setup) -> bool:
    """Whether the input is about to be used for another run."""
    old, new = before.value(path), after.value(path)
    if path not in listed.ENTRIES or new in (None, ""):
        return False
    if path == LOG:
        try:
            log = listed.logged(before)
        except InputError:
            return False
        if path not in entered:
            return DRAFTER in moved and not log.doubt and any(each.drafter != listed.BASELINE for each in log.clear)
        if old not in new and new not in old:
            return True
    then = changed_since(after, path)
    if DRAFTER in moved and DRAFTER in MEASUREMENTS[path].setup:
        return True
    # The same value, entered again by itself, says that it is for the present setup.
    return path in entered and bool(then) and (old != new or not then.keys().isdisjoint(moved))


def _moved(before: Scenario, after: Scenario) -> Setup:
    """Each input that differs, as it was."""
    return {
        f"{name}.{field}": typed_text(value)
        for name, section in vars(before).items()
        if name != "measured" and (other := getattr(after, name)) is not section
        for field, value in vars(section).items()
        if value != getattr(other, field)
    }


def _on_engine(measurement: Measurement, engine: str) -> Measurement:
    return measurement.with_trusted({"setup": {ENGINE: engine, **measurement.setup}})


def _recorded(scenario: Scenario, setups: Setups, runs: tuple[Measurement, ...] | None) -> Scenario:
    """With a record of how these setups differ from the scenario."""
    differences = {
        path: {
            name: typed
            for name, typed in setups[path].items()
            if name in _RECORDED[path] and typed != typed_text(scenario.value(name))
        }
        for path in MEASUREMENTS
        if path in setups and scenario.value(path) not in (None, "")
    }
    measured = _section({path: setup for path, setup in differences.items() if setup}, runs)
    return scenario if measured == scenario.measured else replace(scenario, measured=measured)


def _section(setups: Setups | None, runs: tuple[Measurement, ...] | None) -> MeasuredInputs:
    return MeasuredInputs(setups=setups or None, runs=runs)


def _record(scenario: Scenario, path: str) -> Setup:
    return (scenario.measured.setups or {}).get(path, {})


def _listed(words: list[str]) -> str:
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last
