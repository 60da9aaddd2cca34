"""What the user has measured: typed figures first, then those in the engine's output that belong to this setup."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from dspark_calc.core.results import Notice
from dspark_calc.engines import ENGINES
from dspark_calc.engines.output import FIELD, LogReading, Run, refused
from dspark_calc.scenario import INPUTS, Scenario
from dspark_calc.scenario.measured import MEASUREMENTS, drift, is_current, outdated_notices, without_outdated
from dspark_calc.scenario.serving import ServingInputs
from dspark_calc.serving.drafters import drafter_kind
from dspark_calc.serving.engine import engine_of
from dspark_calc.serving.logs import logged_acceptance, read_log
from dspark_calc.target import Target

PLAIN, SPECULATIVE = "plain_tokens_per_second", "speculative_tokens_per_second"
WIDE, PREFILL = "wide_tokens_per_second", "prompt_tokens_per_second"
_LOAD = ("users", "prompt_tokens", "answer_tokens")
_SAME_LENGTHS = 1.5
"""Prompts or answers within this factor of the scenario's are the same load."""
_SHORT_CONTEXT_TOKENS = 1024
"""For one user, a context that differs by no more than this barely changes the speed."""
_REPEATS = 1.2
"""Speeds within this factor of each other are repeats of one run."""
_LONG_LOG_CHARACTERS = 400


@dataclass
class _Taken:
    """Values for blank inputs, by their names."""

    values: dict[str, float | bool] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)


def measured_scenario(scenario: Scenario, target: Target) -> tuple[Scenario, list[Notice]]:
    """The scenario to compute with: without measurements of another setup, and with its log's speeds filled in."""
    text = scenario.serving.log
    if not text.strip():
        return without_outdated(scenario), outdated_notices(scenario, "serving")
    log = read_log(text)
    # A baseline's speed holds whatever the drafter, so only a log with a drafter in it can be outdated as a whole.
    judged = scenario if log.has_acceptance else scenario.changed({FIELD: ""})
    current, notices = without_outdated(judged), outdated_notices(judged, "serving")
    taken = _speeds(scenario, current.serving, target, log)
    is_used = not log.has_acceptance or is_current(scenario, FIELD)
    inputs = current.serving.model_copy(update=taken.values | {"log": text if is_used else ""})
    if is_used:
        notices += [*taken.notices, *_other_engine(scenario, target, log), *_acceptance_notices(inputs, log)]
        if len(text) > _LONG_LOG_CHARACTERS and all(notice.level == "note" for notice in notices):
            notices.append(_long_log(inputs, taken.values))
    return current.model_copy(update={"serving": inputs}), notices


def _speeds(scenario: Scenario, inputs: ServingInputs, target: Target, log: LogReading) -> _Taken:
    runs = _told_apart(log)
    decoding = [run for run in runs if run.tokens_per_second]
    at_load = _nearest([run for run in decoding if _is_at(run, inputs, inputs.users)], inputs)
    plain, drafting = ([run for run in at_load if run.drafting is kind] for kind in (False, True))
    if not _drafted_as_planned(scenario, log):
        drafting = []
    planned = scenario.drafter.block_size if drafter_kind(scenario, target) == "planned" else None
    drafted = inputs.draft_tokens or log.draft_tokens or planned
    wider = [run for run in decoding if drafted and run.users and _is_at(run, inputs, inputs.users * (drafted + 1))]
    # A server that reads several prompts at once is slower at each.
    prefill = [run for run in runs if run.prompt_tokens_per_second and (run.users or inputs.users == 1)]
    prefill = [run for run in prefill if run.drafting is False]
    prefill = _nearest([run for run in prefill if _alike(run.prompt_tokens, inputs.prompt_tokens, 4)], inputs)
    speeds = {
        PLAIN: [run.tokens_per_second or 0 for run in plain],
        SPECULATIVE: [run.tokens_per_second or 0 for run in drafting],
        WIDE: [run.tokens_per_second or 0 for run in _nearest(wider, inputs) if run.drafting is False and plain],
        PREFILL: [run.prompt_tokens_per_second or 0 for run in prefill if run.users == prefill[0].users],
    }
    taken = _Taken()
    for name, found in speeds.items():
        if not found or getattr(inputs, name) is not None:
            continue
        if max(found) <= _REPEATS * min(found):
            taken.values[name] = _within_limits(name, fmean(found))
        elif name in (PLAIN, SPECULATIVE):
            taken.notices.append(_which_run(name, found))
    unknown = [run.tokens_per_second or 0 for run in at_load if run.drafting is None]
    if unknown and inputs.plain_tokens_per_second is None and inputs.speculative_tokens_per_second is None:
        taken.notices.append(_with_or_without(unknown))
    if taken.values.keys() & {PLAIN, SPECULATIVE} and not (getattr(inputs, PLAIN) or getattr(inputs, SPECULATIVE)):
        taken.values["speeds_include_prefill"] = all(run.includes_prefill for run in (*plain, *drafting))
    if decoding and not at_load:
        taken.notices.append(_other_load(decoding, inputs))
    if taken.values and (parts := _changed_parts(scenario, target, log)):
        wording = "The speeds in your engine's output are from another {parts}, so they are not used."
        notice = Notice(
            "log_of_other_setup", "warning", wording, {"parts": parts}, "Use them here", _paths(taken.values)
        )
        return _Taken(notices=[notice])
    return taken


def _told_apart(log: LogReading) -> list[Run]:
    """A benchmark without an acceptance is the baseline, unless the text suggests that its tool just prints none."""
    silent = [run for run in log.runs if run.drafting is None]
    speeds_by_load: dict[int | None, list[float]] = {}
    for run in silent:
        speeds_by_load.setdefault(run.users, []).append(run.tokens_per_second or 0)
    differ = any(max(speeds) > _REPEATS * min(speeds) for speeds in speeds_by_load.values())
    is_baseline = any(run.drafting for run in log.runs) or not (log.has_acceptance or differ)
    return [replace(run, drafting=False) if run.drafting is None and is_baseline else run for run in log.runs]


def _alike(tokens: int | None, wanted: int, factor: float = _SAME_LENGTHS) -> bool:
    return tokens is None or max(tokens, wanted, 1) <= factor * max(min(tokens, wanted), 1)


def _is_at(run: Run, inputs: ServingInputs, users: int) -> bool:
    if run.users not in (None, users):
        return False
    if users > 1 and run.includes_prefill:
        return _alike(run.prompt_tokens, inputs.prompt_tokens) and _alike(run.answer_tokens, inputs.answer_tokens)
    context, wanted = ((each.prompt_tokens or 0) + (each.answer_tokens or 0) // 2 for each in (run, inputs))
    return _alike(context, wanted) or (users == 1 and abs(context - wanted) <= _SHORT_CONTEXT_TOKENS)


def _nearest(runs: Sequence[Run], inputs: ServingInputs) -> list[Run]:
    """Of each kind of run, those whose lengths are closest to the scenario's."""

    def distance(run: Run) -> float:
        pairs = (run.prompt_tokens, inputs.prompt_tokens), (run.answer_tokens, inputs.answer_tokens)
        return sum(abs(math.log(((tokens or 0) + 1) / (wanted + 1))) for tokens, wanted in pairs)

    least = {
        kind: min((distance(run) for run in runs if run.drafting is kind), default=0) for kind in (False, True, None)
    }
    return [run for run in runs if distance(run) <= least[run.drafting] + math.log(_REPEATS)]


def _drafted_as_planned(scenario: Scenario, log: LogReading) -> bool:
    typed, logged = scenario.serving.draft_tokens, log.draft_tokens
    same_k = typed is None or logged is None or typed == logged or (log.may_cut_drafts and typed > logged)
    return same_k and is_current(scenario, FIELD)


def _changed_parts(scenario: Scenario, target: Target, log: LogReading) -> str:
    """What has changed since the text was pasted, other than what it states itself and is compared directly."""
    stated = {f"serving.{name}" for name in _LOAD[1:]} | {"serving.engine"}
    stated |= {"serving.users"} if all(run.users for run in log.runs) else set()
    setup = MEASUREMENTS[f"serving.{PLAIN}"].setup
    parts = [part for name, part in drift(scenario, FIELD).items() if name in setup and name not in stated]
    if scenario.serving.engine and engine_of(scenario, target).name != log.engine:
        parts.append("engine")
    return " and ".join(dict.fromkeys(parts))


def _within_limits(name: str, value: float) -> float:
    spec = INPUTS[f"serving.{name}"]
    if not spec.low <= value <= spec.high:
        raise refused(f"This log gives {value:,.6g} for “{spec.label}”, which cannot be right. Copy it again.")
    return value


def _paths(values: Mapping[str, float | bool]) -> dict[str, object]:
    return {f"serving.{name}": round(value, 2) if isinstance(value, float) else value for name, value in values.items()}


def _listed(speeds: Sequence[float]) -> str:
    return ", ".join(f"{speed:,.4g}" for speed in speeds[:6])


def _which_run(name: str, speeds: Sequence[float]) -> Notice:
    wording = "Your engine's output has several runs at this load ({speeds} tokens/s per user), so none is used."
    last = _paths({name: _within_limits(name, speeds[-1])})
    return Notice("log_of_several_runs", "warning", wording, {"speeds": _listed(speeds)}, "Use the last", last)


def _with_or_without(speeds: Sequence[float]) -> Notice:
    wording = (
        "Your benchmark does not say whether it ran with the drafter, so its {speeds} tokens/s per user is not used. "
        "Enter it as the speed that it is."
    )
    named = dict(zip((SPECULATIVE, PLAIN), (speeds[-1], speeds[0])[: len(speeds)], strict=False))
    changes = _paths({name: _within_limits(name, speed) for name, speed in named.items()})
    remedy = "It ran with the drafter" if len(speeds) == 1 else "The first ran without it, the last with it"
    changes["serving.speeds_include_prefill"] = True
    return Notice("log_of_unknown_run", "warning", wording, {"speeds": _listed(speeds)}, remedy, changes)


def _other_load(runs: Sequence[Run], inputs: ServingInputs) -> Notice:
    run = min(runs, key=lambda run: (not run.drafting, abs(math.log((run.users or inputs.users) / inputs.users))))
    load = {name: getattr(run, name) or getattr(inputs, name) for name in _LOAD}
    load |= {"prompt_tokens": 0} if run.prompt_tokens in (None, 0) else {}
    wording = (
        "Your {tool} run had a concurrency of {users_count}, with prompts of {prompt_tokens_count} tokens and answers "
        "of {answer_tokens_count}. That is another load, so its speeds are not used."
    )
    facts = {"tool": run.tool, **{f"{name}_count": value for name, value in load.items()}}
    changes = _paths({name: _within_limits(name, value) for name, value in load.items()})
    return Notice("log_of_other_load", "warning", wording, facts, "Use its load", changes)


def _other_engine(scenario: Scenario, target: Target, log: LogReading) -> Iterator[Notice]:
    planned = engine_of(scenario, target)
    for engine in ENGINES.values():
        if engine.name == log.engine and engine is not planned:
            wording, facts = (
                "This output is {logged}'s, and the plan is for {planned}.",
                {"logged": engine.name, "planned": planned.name},
            )
            yield Notice(
                "log_of_other_engine", "note", wording, facts, f"Use {engine.name}", {"serving.engine": engine.id}
            )


def _acceptance_notices(inputs: ServingInputs, log: LogReading) -> Iterator[Notice]:
    if not log.has_acceptance or inputs.accepted_length is not None or inputs.kept_share is not None:
        return
    if not (log.draft_tokens or inputs.draft_tokens):
        wording = "How many tokens did a round draft? Your log does not say. Enter it as Draft tokens: until then, " + (
            "its acceptance rate gives no length, and this answer is an estimate."
            if log.accepted_length is None
            else "its length is taken to be for the drafter's usual number."
        )
        yield Notice("log_needs_draft_tokens", "warning", wording)
    if inputs.drafter == "ngram" and not log.length_over_all_steps:
        wording = (
            "This log may count only the steps in which lookup found a draft, and would then overstate the gain. Paste "
            "the benchmark's result or the timing lines too."
        )
        yield Notice("log_counts_only_drafts", "warning", wording)


def _long_log(inputs: ServingInputs, speeds: Mapping[str, float | bool]) -> Notice:
    figures = {FIELD: ""} | _paths(speeds)
    log = logged_acceptance(inputs, inputs.drafter)
    if log and log.accepted_length and inputs.accepted_length is None and inputs.kept_share is None:
        drafted = max(log.draft_tokens or 0, (inputs.draft_tokens or 0) if log.may_cut_drafts else 0)
        figures["serving.accepted_length"] = round(log.accepted_length, 3)
        figures["serving.draft_tokens"] = drafted or inputs.draft_tokens
    wording = "The whole log goes into this page's link, which makes it long and shares the log's text."
    return Notice("long_log", "note", wording, {}, "Keep only its figures", figures)
