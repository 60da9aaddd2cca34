"""A measurement belongs to the setup on which it was taken.

A scenario keeps, for each measurement, the inputs that have changed since it was entered, with the values that they
had then. One without such a record is current, and so is one whose setup has been put back.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

from pydantic import Field

from dspark_calc.core.results import Changes, Notice
from dspark_calc.scenario.drafter import DrafterInputs
from dspark_calc.scenario.fields import Section, typed_text

if TYPE_CHECKING:
    from dspark_calc.scenario import Scenario

SETUPS = "measured.setups"
Setups = dict[str, dict[str, str]]
"""By a measurement's SECTION.FIELD: the inputs of its setup, as typed."""


class MeasuredInputs(Section):
    setups: Setups | None = Field(
        default=None,
        description="For each measurement whose setup has changed, the inputs as they were. Blank makes all current.",
    )


def _part(part: str, section: str, names: str) -> dict[str, str]:
    return {f"{section}.{name}": part for name in names.split()}


_MODEL = _part("model", "target", "name config")
_SHAPE = _part("recipe", "drafter", " ".join(DrafterInputs.model_fields)) | _part("recipe", "training", "start_from")
_PLAIN_RUN = (
    _MODEL
    | _part("model", "target", "weight_bits")
    | _part("model", "serving", "weight_format target_bits")
    | _part("hardware", "serving", "device count split link memory_size memory_gib bandwidth_gb_s tflops")
    | _part("engine", "serving", "engine kv_bits")
    | _part("load", "serving", "users prompt_tokens answer_tokens cached_prompt_share")
)
_PLANNED_DRAFTER = _SHAPE | _part("recipe", "data", "samples epochs") | _part("recipe", "training", "anchors")
_CHECKPOINT = _part("drafter", "ledger", "source published checkpoint")
_DRAFTING = (
    _MODEL
    | _part("drafter", "serving", "drafter")
    | _PLANNED_DRAFTER
    | _CHECKPOINT
    | _part("workload", "serving", "workload temperature thinking")
)
_DRAFTING_AT_K = _DRAFTING | _part("number of draft tokens", "serving", "draft_tokens")
_SPECULATIVE_RUN = _PLAIN_RUN | _DRAFTING_AT_K | _part("drafter", "serving", "drafter_bits adaptive_verification")
_TRAINING_STEP = (
    _MODEL
    | _part("hardware", "training", "device count tflops bandwidth_gb_s link link_gb_s storage storage_read_gb_s")
    | _SHAPE
    | _part("recipe", "training", "trainer anchors capture capture_gpus micro_batch global_batch torch_compile")
    | _part("sample length", "data", "mean_tokens max_tokens answer_share")
)
_PILOT_RUN = (
    _SHAPE
    | _part("recipe", "training", "anchors")
    | _part("recipe", "data", "epochs max_tokens")
    | _part("model", "target", "relation")
    | _part("workload", "serving", "workload temperature thinking prompt_tokens answer_tokens")
)


class Measurement(NamedTuple):
    name: str
    setup: Mapping[str, str]
    """Each input on which it depends, and the word for that part of the setup."""
    companions: tuple[str, ...] = ()
    """Inputs that only describe it, and are cleared with it."""
    carried: Mapping[str, str] = {}
    """Inputs that are recorded too, but never outdate it: its reader follows their change."""


MEASUREMENTS = {
    "serving.plain_tokens_per_second": Measurement("baseline speed", _PLAIN_RUN),
    "serving.speculative_tokens_per_second": Measurement("speed with the drafter", _SPECULATIVE_RUN),
    "serving.wide_tokens_per_second": Measurement("speed at the wider load", _PLAIN_RUN),
    "serving.prompt_tokens_per_second": Measurement("prefill speed", _PLAIN_RUN),
    "serving.existing_speedup": Measurement("present speedup", _PLAIN_RUN),
    "serving.accepted_length": Measurement("accepted length", _DRAFTING_AT_K),
    "serving.kept_share": Measurement("acceptance rate", _DRAFTING_AT_K),
    # A log's acceptance holds on any hardware, and at the k that it states. Its speeds do not.
    "serving.log": Measurement("engine output", _DRAFTING, (), _SPECULATIVE_RUN),
    "training.measured_step_seconds": Measurement("step time", _TRAINING_STEP),
    "training.log": Measurement("trainer log", _TRAINING_STEP),
    "training.pilot_length": Measurement(
        "pilot", _MODEL, ("training.pilot_samples", "training.pilot_epochs"), _PILOT_RUN
    ),
}
_RECORDED = {path: {**measurement.carried, **measurement.setup} for path, measurement in MEASUREMENTS.items()}


def setups_of(scenario: Scenario) -> Setups:
    """The whole setup of each measurement that has a value."""
    return {
        path: {name: typed_text(scenario.value(name)) for name in _RECORDED[path]} | _record(scenario, path)
        for path in MEASUREMENTS
        if scenario.value(path)
    }


def with_setups(scenario: Scenario, setups: Setups) -> Scenario:
    """Record how these setups differ from the scenario. A measurement that has none was taken on the scenario."""
    differences = {
        path: {
            name: text
            for name, text in setups[path].items()
            if name in _RECORDED[path] and text != typed_text(scenario.value(name))
        }
        for path in MEASUREMENTS
        if path in setups and scenario.value(path)
    }
    recorded = {path: setup for path, setup in differences.items() if setup} or None
    if recorded == scenario.measured.setups:
        return scenario
    return scenario.model_copy(update={"measured": MeasuredInputs(setups=recorded)})


def after_changes(before: Scenario, after: Scenario, entered: Collection[str]) -> Scenario:
    """Leave each measurement with the setup that it had, unless it was among the inputs just `entered`."""
    if SETUPS in entered:
        return with_setups(after, after.measured.setups or {})
    return with_setups(after, {path: setup for path, setup in setups_of(before).items() if path not in entered})


def changed_since(scenario: Scenario, path: str) -> dict[str, str]:
    """The inputs that bear on this measurement and are no longer as they were, with their values then."""
    then = _record(scenario, path)
    return {name: then[name] for name in drift(scenario, path) if name in MEASUREMENTS[path].setup}


def drift(scenario: Scenario, path: str) -> dict[str, str]:
    """Each recorded input that has changed, carried ones too, with the word for its part of the setup."""
    then = {name: _RECORDED[path][name] for name in _record(scenario, path)}
    if not then or not path.startswith("serving."):
        return then
    # Editing a drafter that is not the one being served changes nothing.
    served = scenario.serving.drafter
    plans = served in ("auto", "planned") or (served == "ledger" and scenario.ledger.source == "planned")
    idle = ({} if plans else _PLANNED_DRAFTER) | ({} if served == "ledger" else _CHECKPOINT)
    return {name: part for name, part in then.items() if name not in idle}


def is_current(scenario: Scenario, path: str) -> bool:
    return not changed_since(scenario, path)


def outdated(scenario: Scenario) -> list[str]:
    return [path for path in scenario.measured.setups or {} if changed_since(scenario, path)]


def without_outdated(scenario: Scenario) -> Scenario:
    """The scenario to compute with: measurements from another setup are blank."""
    paths = outdated(scenario)
    return scenario.changed(_clearing(paths)) if paths else scenario


def as_measured(scenario: Scenario, path: str) -> Scenario:
    """The scenario with this measurement's setup put back, against which it can calibrate an estimate."""
    then = _record(scenario, path)
    return scenario.changed(then) if then else scenario


def outdated_notices(scenario: Scenario, section: str) -> list[Notice]:
    """One notice for all of a section's measurements that `without_outdated` leaves out, if there are any."""
    paths = [path for path in outdated(scenario) if path.startswith(f"{section}.")]
    if not paths:
        return []
    wording = (
        "You entered the {measurements} before the {parts} changed, so this answer is an estimate without "
        f"{'it' if len(paths) == 1 else 'them'}."
    )
    facts = {
        "measurements": _listed([MEASUREMENTS[path].name for path in paths]),
        "parts": parts_changed(scenario, paths),
    }
    remedy = "Clear it" if len(paths) == 1 else "Clear them"
    return [Notice("outdated_measurement", "warning", wording, facts, remedy, _clearing(paths))]


def parts_changed(scenario: Scenario, paths: Collection[str]) -> str:
    """Such as "model and load"."""
    return _listed([MEASUREMENTS[path].setup[name] for path in paths for name in changed_since(scenario, path)])


def _record(scenario: Scenario, path: str) -> dict[str, str]:
    return (scenario.measured.setups or {}).get(path, {})


def _clearing(paths: Collection[str]) -> Changes:
    return {name: None for path in paths for name in (path, *MEASUREMENTS[path].companions)}


def _listed(words: list[str]) -> str:
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last
