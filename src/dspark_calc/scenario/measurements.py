"""Measurements are a list. Each records its drafter, k, load and setup, and what came out.

The flat inputs, such as `serving.accepted_length`, hold the newest entries. `measured.runs` holds those that were put
away, and a trial's.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import MISSING
from functools import lru_cache
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from dspark_calc.catalog.targets import PRESETS, is_another_model, preset_named
from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.results import Changes, Range
from dspark_calc.engines.logs import read_runs
from dspark_calc.engines.output import LoggedRun
from dspark_calc.scenario.drafter import DrafterInputs
from dspark_calc.scenario.fields import (
    Input,
    choice,
    flag,
    inputs_of,
    json_object,
    number,
    required,
    structured,
    text,
    typed_inputs,
    typed_text,
    whole,
)
from dspark_calc.scenario.section import Section
from dspark_calc.scenario.serving import MAX_DRAFT_TOKENS, MAX_TOKENS, MAX_USERS, ServingInputs

if TYPE_CHECKING:
    from dspark_calc.scenario import Scenario

RUNS, ACTION, EDITING = "measured.runs", "measured.action", "measured.editing"
MAX_MEASUREMENTS = 200
BASELINE = "none"


def paths(section: str, names: str) -> tuple[str, ...]:
    return tuple(f"{section}.{name}" for name in names.split())


LOG, LENGTH, RATE = paths("serving", "log accepted_length kept_share")
PLAIN, SPECULATIVE, PREFILL = (f"serving.{name}_tokens_per_second" for name in ("plain", "speculative", "prompt"))
ENTRIES = (LOG, PLAIN, PREFILL, RATE, LENGTH, SPECULATIVE)
"""The flat inputs that enter a measurement. A later one outranks an earlier."""
DRAFTER, DRAFT_TOKENS, ENGINE = paths("serving", "drafter draft_tokens engine")

MODEL = paths("target", "name shape_of config")
LOAD = paths("serving", "users replicas prompt_tokens answer_tokens")
WEIGHTS = ("target.weight_bits", *paths("serving", "weight_format target_bits"))
HARDWARE = paths("serving", "device count split link memory_size memory_gib bandwidth_gb_s tflops")
HARDWARE += paths("serving", "host_memory_gb host_bandwidth_gb_s host_layers")
CACHES = paths("serving", "kv_bits cached_prompt_share")
DRAFTING = paths("serving", "drafter_bits adaptive_verification")
TRAFFIC = paths("serving", "workload temperature thinking language")
SHAPE = (*paths("drafter", " ".join(DrafterInputs.declared())), "training.start_from")
RECIPE = (*SHAPE, *paths("data", "samples epochs"), "training.anchors")
CHECKPOINT = paths("ledger", "source published checkpoint")
_OF_ANY_RUN = (*WEIGHTS, *HARDWARE, ENGINE, *CACHES)
OF_DRAFTER = {"auto": RECIPE, "planned": RECIPE, "ledger": (*RECIPE, *CHECKPOINT)}
_SETUP = frozenset((*_OF_ANY_RUN, *DRAFTING, *TRAFFIC, *RECIPE, *CHECKPOINT))
_OF_A_SPEED = ("is_tpot", "speedup", "first_token_seconds", "failure", "prompt_set")
_SAME_SPEED, _SAME_LENGTH = 1.2, 1.08
"""Runs of one log whose figures lie within these factors are repeats."""

_LONGEST_TEXT = 2000
_SLOWEST, _FASTEST = 0.001, 1e6
_SOURCES = {"typed": "Typed", "log": "Engine output", "trial": "A trial"}
_RATIO = Input("number", 1, "Speedup", "", low=0.001, high=1000)


def _read_setup(value: object) -> dict[str, str]:
    setup = typed_inputs(value)
    if refused := [path for path, typed in setup.items() if path not in _SETUP or len(typed) > _LONGEST_TEXT]:
        raise InputError(f"It cannot hold {quoted(refused[0])} as given.")
    return setup


def _read_speedup(value: object) -> tuple[Any, ...]:
    ends: list[Any] = list(map(_RATIO.read, value)) if isinstance(value, list | tuple) else []
    if len(ends) != 3 or ends != sorted(ends):
        raise InputError("It must be a low end, a middle and a high end.")
    return tuple(ends)


class Measurement(Section, prefix="measurement"):
    """One run. Any of its results may be missing."""

    drafter: str = required(text("", "Drafter", "As serving.drafter names it.", longest=_LONGEST_TEXT))
    draft_tokens: int | None = whole(None, "Draft tokens", "", low=1, high=MAX_DRAFT_TOKENS)
    users: int = required(whole(1, "Users", "On one replica.", low=1, high=MAX_USERS))
    prompt_tokens: int = required(whole(0, "Prompt tokens", "", low=0, high=MAX_TOKENS))
    answer_tokens: int = required(whole(1, "Answer tokens", "", low=1, high=MAX_TOKENS))
    model: str = required(text("", "Model", "The target's name, and a digest of its config.", longest=_LONGEST_TEXT))
    setup: dict[str, str] = required(
        structured("Every other input that bears on it and is not blank, as typed.", _read_setup, default=dict)
    )
    source: str = required(choice("typed", "Source", "typed, log or trial.", _SOURCES))

    tokens_per_second_per_user: float | None = number(None, "Tokens/s per user", "", low=_SLOWEST, high=_FASTEST)
    is_tpot: bool = flag(False, "1 / TPOT", "That speed includes the pauses for other users' prefill.")
    speedup: tuple[float, float, float] | None = structured(
        "Of the whole answer, against a baseline on the same prompts: low, middle and high.", _read_speedup
    )
    first_token_seconds: float | None = number(None, "TTFT", "", low=1e-9, high=1e6)
    prompt_tokens_per_second: float | None = number(None, "Prefill speed", "", low=0.001, high=1e7)
    accepted_length: float | None = number(None, "Accepted length", "", low=1, high=MAX_DRAFT_TOKENS + 1)
    kept_share: float | None = number(None, "Acceptance rate", "", low=0, high=1)
    drafted_per_step: float | None = number(
        None, "Drafted per step", "By n-gram lookup, which often finds no draft.", low=0, high=MAX_DRAFT_TOKENS
    )
    failure: str = text("", "Failure", "Why it did not run.", longest=_LONGEST_TEXT)
    prompt_set: str = text("", "Prompt set", "Of a trial: built-in, or a digest of the user's prompts.")

    @property
    def key(self) -> tuple[object, ...]:
        """Entries that agree in this are one measurement."""
        return self.model, self.drafter, self.draft_tokens, self.load, tuple(sorted(self.setup.items()))

    @property
    def load(self) -> tuple[int, int, int]:
        return self.users, self.prompt_tokens, self.answer_tokens

    @property
    def id(self) -> str:
        return _checksum(repr(self.key))

    @property
    def has_speed(self) -> bool:
        return bool(self.tokens_per_second_per_user or self.speedup)

    @property
    def has_length(self) -> bool:
        return self.accepted_length is not None or self.kept_share is not None

    @property
    def changes(self) -> dict[str, object]:
        """What puts its drafter, k, load and setup back."""
        load = dict(zip(LOAD, (self.users, 1, self.prompt_tokens, self.answer_tokens), strict=True))
        return self.inputs(_setup_paths(self.drafter)) | load | {DRAFTER: self.drafter, DRAFT_TOKENS: self.draft_tokens}

    @property
    def entries(self) -> dict[str, object]:
        """Its results, as the flat inputs take them."""
        speed = self.tokens_per_second_per_user
        of_baseline = {PLAIN: speed, PREFILL: self.prompt_tokens_per_second}
        of_drafter = {SPECULATIVE: speed, LENGTH: self.accepted_length, RATE: self.kept_share}
        results = of_baseline if self.drafter == BASELINE else of_drafter
        return {path: value for path, value in results.items() if value is not None}

    def inputs(self, names: Iterable[str]) -> dict[str, object]:
        """Only a digest is kept of a checkpoint, so that cannot be put back."""
        return {name: self.setup.get(name) for name in names if name != CHECKPOINT[-1]}


def read_list(rows: object) -> tuple[Measurement, ...] | None:
    if not isinstance(rows, list | tuple):
        raise InputError(f"{quoted(rows)} is not a list of measurements, in square brackets.")
    if len(rows) > MAX_MEASUREMENTS:
        raise InputError(f"A scenario holds at most {MAX_MEASUREMENTS} measurements. Remove some.")
    return tuple(row if isinstance(row, Measurement) else _read_row(json_object(row)) for row in rows) or None


def _read_row(row: dict[str, Any]) -> Measurement:
    declared = Measurement.declared()
    if unknown := row.keys() - declared.keys():
        raise InputError(f"A measurement has no field named {quoted(min(unknown))}.")
    if missing := [name for name, each in declared.items() if each.default is MISSING and name not in row]:
        raise InputError(f"A measurement lacks its {missing[0]}.")
    try:
        return Measurement(**row)
    except InputError as refusal:
        raise InputError(str(refusal)) from None


def measurements_of(scenario: Scenario) -> tuple[Measurement, ...]:
    """All of them, the oldest first. Raises InputError for engine output that cannot be read."""
    return merged([*(scenario.measured.runs or ()), *(each for path in ENTRIES for each in entered(scenario, path))])


def with_measurement(
    scenario: Scenario,
    *,
    tokens_per_second_per_user: float | None = None,
    first_token_seconds: float | None = None,
    accepted_length: float | None = None,
    speedup: Range | None = None,
    failure: str = "",
    prompt_set: str = "",
    source: str = "trial",
) -> Scenario:
    """Add or replace the measurement of the drafter, k and load that the scenario is on. The speed is 1 / TPOT."""
    new = _measurement(
        lambda path: typed_text(scenario.value(path)),
        scenario.serving.drafter,
        tokens_per_second_per_user=tokens_per_second_per_user,
        is_tpot=tokens_per_second_per_user is not None,
        first_token_seconds=first_token_seconds,
        accepted_length=None if scenario.serving.drafter == BASELINE else accepted_length,
        speedup=speedup and (speedup.low, speedup.middle, speedup.high),
        failure=failure[:_LONGEST_TEXT],
        prompt_set=prompt_set,
        source=source,
    )
    return scenario.changed(_replacing(scenario, new, [new]))


def without_speeds(scenario: Scenario) -> Scenario:
    """With only the accepted lengths, so that two setups are compared estimate with estimate."""
    if not (found := measurements_of(scenario)):
        return scenario
    blanks = {"tokens_per_second_per_user": None, "speedup": None, "failure": ""}
    lengths = [each.with_trusted(blanks) for each in found if each.has_length]
    return scenario.changed(dict.fromkeys(ENTRIES) | {RUNS: lengths})


def acted_on(scenario: Scenario, action: str) -> Scenario:
    """What a button in the list does. It names a measurement by its id, so that it need not carry the whole list."""
    verb, _, id = action.partition(":")
    if verb == "keep_figures":
        return scenario.changed({LOG: "", RUNS: merged([*filed(scenario, [LOG]), *logged(scenario).doubtful])})
    measurement = next((each for each in measurements_of(scenario) if each.id == id), None)
    if measurement is None or verb not in ("remove", "edit"):
        raise InputError(f"{quoted(action)} names no measurement. Enter remove:ID, edit:ID or keep_figures.", ACTION)
    if verb == "remove":
        return scenario.changed(_replacing(scenario, measurement))
    # The baseline's fields and the drafter's are apart, but share the switch that says what kind of speed they hold.
    needed = set(ENTRIES) - {PLAIN, PREFILL} if measurement.drafter != BASELINE else {LOG, PLAIN, PREFILL}
    is_tpot = measurement.is_tpot if measurement.has_speed else scenario.serving.speeds_include_prefill
    needed |= {PLAIN, SPECULATIVE} if is_tpot != scenario.serving.speeds_include_prefill else set()
    held = [path for path in needed if entered(scenario, path) and not (path == LOG and logged(scenario).doubt)]
    # A trial's stays listed too, for it holds more than the fields do.
    kept = [each for each in filed(scenario, held) if each.id != id or each.source == "trial"]
    setup = measurement.changes | {"serving.speeds_include_prefill": is_tpot}
    if measurement.drafter == BASELINE:
        del setup[DRAFTER], setup[DRAFT_TOKENS]
    opened = scenario.changed(dict.fromkeys(held) | {RUNS: kept}).changed(setup).changed(measurement.entries)
    return opened if measurement.source == "trial" else opened.changed({EDITING: " ".join(measurement.entries)})


def _replacing(scenario: Scenario, old: Measurement, new: Sequence[Measurement] = ()) -> Changes:
    """The changes that take one measurement out, wherever it stands, and leave all the others."""
    holders = [path for path in ENTRIES if any(each.key == old.key for each in entered(scenario, path))]
    listed: dict[object, Measurement] = {each.key: each for each in filed(scenario, holders)}
    if (replaced := listed.pop(old.key, None)) and new:
        listed = _following(listed, replaced, new[0])
    return dict.fromkeys(holders) | {RUNS: merged([*listed.values(), *new])}


def filed(scenario: Scenario, entries: Collection[str]) -> tuple[Measurement, ...]:
    """The list, with what these flat inputs hold."""
    held = (each for path in ENTRIES if path in entries for each in entered(scenario, path))
    return merged([*(scenario.measured.runs or ()), *held])


def merged(measurements: Iterable[Measurement]) -> tuple[Measurement, ...]:
    """A later entry of the same run replaces the results that it gives, and keeps the others."""
    by_key: dict[object, Measurement] = {}
    for new in measurements:
        if (old := by_key.pop(new.key, None)) is None or old.failure or new.failure:
            by_key[new.key] = new
            continue
        given = {name: value for name, value in vars(new).items() if value is not None and name not in _OF_A_SPEED}
        if new.has_speed and (new.speedup or new.tokens_per_second_per_user != old.tokens_per_second_per_user):
            given |= {name: getattr(new, name) for name in _OF_A_SPEED}
        else:
            given["source"] = old.source if old.has_speed else new.source
        if new.has_length:
            given |= {"accepted_length": new.accepted_length, "kept_share": new.kept_share}
        by_key = _following(by_key, old, new) | {new.key: old.with_trusted(given)}
    return tuple(by_key.values())


def _following(runs: dict[object, Measurement], old: Measurement, new: Measurement) -> dict[object, Measurement]:
    """Where a baseline is replaced, the runs that were paired with it keep their speedups, so their speeds move."""
    before, after = old.tokens_per_second_per_user, new.tokens_per_second_per_user
    if not (old.drafter == BASELINE and before and after and (old.is_tpot == new.is_tpot or old.users == 1)):
        return runs

    def moved(run: Measurement) -> Measurement:
        plain = {path: typed for path, typed in run.setup.items() if path in _OF_ANY_RUN}
        is_paired = run.speedup and (run.model, run.load, plain) == (old.model, old.load, old.setup)
        if not (is_paired and (speed := run.tokens_per_second_per_user)):
            return run
        return run.with_trusted({"tokens_per_second_per_user": min(max(speed * after / before, _SLOWEST), _FASTEST)})

    return {key: moved(run) for key, run in runs.items()}


def entered(scenario: Scenario, path: str) -> Sequence[Measurement]:
    """What one flat input holds, on the setup that the scenario had when it was entered."""
    value = scenario.value(path)
    if value in (None, ""):
        return ()
    if path == LOG:
        return logged(scenario).clear
    then = _inputs_then(scenario, path)
    if path in (PLAIN, PREFILL):
        results, drafter = {}, BASELINE
    else:
        drafter = then(DRAFTER)
        results = {"draft_tokens": then(DRAFT_TOKENS) or _logged_draft_tokens(scenario, drafter)}
    if path in (PLAIN, SPECULATIVE):
        results |= {"tokens_per_second_per_user": value, "is_tpot": scenario.serving.speeds_include_prefill}
    else:
        results[path.removeprefix("serving.")] = value
    is_without_drafter = drafter == BASELINE and path not in (PLAIN, PREFILL)
    return () if is_without_drafter else [_measurement(then, drafter, path, source="typed", **results)]


class Logged(NamedTuple):
    clear: Sequence[Measurement] = ()
    doubtful: Sequence[Measurement] = ()
    """The likeliest reading of the runs that the text leaves unclear. It counts only once the user confirms it."""
    doubt: Literal["", "with_or_without", "several"] = ""
    other_model: str = ""
    """As the text names it, where that is not the target."""


def logged(scenario: Scenario) -> Logged:
    """The engine's output as measurements. What it does not say of a run is as the scenario had it."""
    runs = read_runs(scenario.serving.log) if scenario.serving.log else ()
    if len(runs) > MAX_MEASUREMENTS // 2:
        raise InputError(f"This has {len(runs):,} runs, and the limit is {MAX_MEASUREMENTS // 2}. Paste fewer.", LOG)
    then, doubtful = _inputs_then(scenario, LOG), []
    other = _other_model(runs, [*map(then, MODEL[:2]), scenario.target.base, scenario.target.path])
    if other and any(run.tokens_per_second or run.prompt_tokens_per_second for run in runs):
        then = _for_model(then, preset_named(other) or other)
    silent = [run for run in runs if run.drafting is None]
    is_unsaid = _may_have_drafted(runs, silent)
    if is_unsaid:
        runs = tuple(run for run in runs if run.drafting is not None)
        doubtful = [_of_run(run, then, drafting=run is silent[-1]) for run in silent[:1] + silent[1:][-1:]]
    repeats: dict[object, list[Measurement]] = {}
    for each in (_of_run(run, then, drafting=bool(run.drafting)) for run in runs):
        repeats.setdefault(each.key, []).append(each)
    clear = [_mean(group) for group in repeats.values() if _are_repeats(group)]
    doubtful += [each for group in repeats.values() if not _are_repeats(group) for each in merged(group)]
    return Logged(clear, doubtful, "with_or_without" if is_unsaid else "several" if doubtful else "", other)


def _other_model(runs: Sequence[LoggedRun], own_names: Sequence[str]) -> str:
    names = list(dict.fromkeys(name for run in runs for name in run.models))
    others = [name for name in names if is_another_model(name, own_names)]
    if others and (rest := [name for name in names if is_another_model(name, others[:1])]):
        raise InputError(f"This has runs of {quoted(others[0])} and {quoted(rest[0])}. Paste those of one model.", LOG)
    return others[0] if others else ""


def _for_model(inputs: Callable[[str], str], name: str) -> Callable[[str], str]:
    model = dict(zip(MODEL, (name, "", typed_text(PRESETS.get(name))), strict=True))
    return lambda path: model[path] if path in model else inputs(path)


def model_of(scenario: Scenario) -> str:
    return _model(lambda path: typed_text(scenario.value(path)))


@lru_cache(maxsize=8)
def digest(text: str) -> str:
    """That of JSON stays the same where another program has sorted its keys, or written 36 as 36.0 or "36"."""
    with suppress(ValueError, RecursionError):
        document = json.loads(text, parse_int=str, parse_float=lambda number: str(float(number)).removesuffix(".0"))
        text = json.dumps(document, sort_keys=True)
    return text and _checksum(text)


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


def _model(inputs: Callable[[str], str]) -> str:
    """A model that was only given another name is the same model."""
    name, shape_of, config = map(inputs, MODEL)
    return f"{shape_of or name} {digest(config)}".lstrip()


def _setup_paths(drafter: str) -> tuple[str, ...]:
    return _OF_ANY_RUN if drafter == BASELINE else (*_OF_ANY_RUN, *DRAFTING, *TRAFFIC, *OF_DRAFTER.get(drafter, ()))


def _inputs_then(scenario: Scenario, entry: str) -> Callable[[str], str]:
    record = (scenario.measured.setups or {}).get(entry, {})
    return lambda path: record[path] if path in record else typed_text(scenario.value(path))


def _measurement(inputs: Callable[[str], str], drafter: str, field: str = RUNS, **stated: Any) -> Measurement:
    texts = tuple(map(inputs, (*MODEL, *LOAD, DRAFT_TOKENS, *_setup_paths(drafter))))
    return _read_measurement(texts, drafter, field, tuple(stated.items()))


@lru_cache(maxsize=MAX_MEASUREMENTS)
def _read_measurement(
    typed: tuple[str, ...], drafter: str, field: str, stated: tuple[tuple[str, Any], ...]
) -> Measurement:
    """Every option that is compared reads the same entries again."""
    inputs = dict(zip((*MODEL, *LOAD, DRAFT_TOKENS, *_setup_paths(drafter)), typed, strict=True)).__getitem__
    specs = inputs_of(ServingInputs)
    users, replicas, prompt, answer = (specs[path.removeprefix("serving.")].read(inputs(path)) for path in LOAD)
    texts = {path: digest(inputs(path)) if path == CHECKPOINT[-1] else inputs(path) for path in _setup_paths(drafter)}
    values: dict[str, Any] = {
        "drafter": drafter,
        "draft_tokens": None if drafter == BASELINE else inputs(DRAFT_TOKENS) or None,
        "users": -(-int(str(users)) // int(str(replicas))),
        "prompt_tokens": prompt,
        "answer_tokens": answer,
        "model": _model(inputs),
        "setup": {path: text for path, text in texts.items() if text},
    }
    try:
        return Measurement(**values | {name: value for name, value in stated if value is not None})
    except InputError as refusal:
        name = (refusal.field or "").partition(".")[2]
        given, label = (values | dict(stated))[name], name.replace("_", " ")
        raise InputError(f"This gives {quoted(given)} for the {label}, which cannot be right.", field) from None


def _of_run(run: LoggedRun, inputs: Callable[[str], str], *, drafting: bool) -> Measurement:
    """A blank engine stays blank, so that the run counts before the user has named theirs."""
    named = next((id for id in (run.drafter, run.method) if id in inputs_of(ServingInputs)["drafter"].options), "")
    drafter = BASELINE if not drafting else named or inputs(DRAFTER)
    drafter = "auto" if drafting and drafter == BASELINE else drafter
    results: dict[str, object] = {"prompt_tokens_per_second": run.prompt_tokens_per_second}
    if drafting:
        typed = int(inputs(DRAFT_TOKENS)) if inputs(DRAFT_TOKENS).isdecimal() and run.may_cut_drafts else 0
        results = {"draft_tokens": max(run.draft_tokens or 0, typed) or None}
        if drafter == "ngram":
            results |= {"accepted_length": run.length_over_all_steps, "drafted_per_step": run.drafted_per_step}
        elif run.accepted_length is not None:
            results["accepted_length"] = run.accepted_length
        elif results["draft_tokens"] or inputs(DRAFT_TOKENS):
            results["kept_share"] = run.kept_share
    return _measurement(
        lambda path: run.engine if path == ENGINE and inputs(path) else inputs(path),
        drafter,
        LOG,
        source="log",
        users=run.users,
        prompt_tokens=run.prompt_tokens,
        answer_tokens=run.answer_tokens or None,
        tokens_per_second_per_user=run.tokens_per_second,
        is_tpot=run.includes_prefill,
        **results,
    )


def _logged_draft_tokens(scenario: Scenario, drafter: str) -> int | None:
    """Speeds that are typed beside a log without speeds are those of that log's run."""
    with suppress(InputError):
        own = [each for each in logged(scenario).clear if each.drafter == drafter]
        if len(own) == 1 and not own[0].has_speed:
            return own[0].draft_tokens
    return None


def _may_have_drafted(runs: Sequence[LoggedRun], silent: Sequence[LoggedRun]) -> bool:
    """A benchmark without an acceptance is the baseline, unless the text suggests that its tool just prints none."""
    if not silent or any(run.drafting and run.tokens_per_second for run in runs):
        return False
    by_load: dict[object, list[float | None]] = {}
    for run in silent:
        by_load.setdefault((run.users, run.prompt_tokens), []).append(run.tokens_per_second)
    return any(run.drafting for run in runs) or not all(_agree(speeds, _SAME_SPEED) for speeds in by_load.values())


def _agree(figures: Iterable[float | None], factor: float) -> bool:
    known = list(filter(None, figures))
    return not known or max(known) <= factor * min(known)


def _are_repeats(group: Sequence[Measurement]) -> bool:
    speeds, lengths = [each.tokens_per_second_per_user for each in group], [each.accepted_length for each in group]
    return _agree(speeds, _SAME_SPEED) and _agree(lengths, _SAME_LENGTH)


def _mean(repeats: Sequence[Measurement]) -> Measurement:
    names = ("tokens_per_second_per_user", "prompt_tokens_per_second", "accepted_length")
    figures = {name: [getattr(each, name) for each in repeats if getattr(each, name)] for name in names}
    return merged(repeats)[0].with_trusted({name: fmean(found) for name, found in figures.items() if found})
