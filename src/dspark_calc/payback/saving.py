"""What a task saves: as typed, or from Serve's outcome against the user's real baseline."""

from contextlib import suppress
from typing import Literal, NamedTuple

from dspark_calc.core.errors import InputError
from dspark_calc.core.quantity import given
from dspark_calc.core.results import Breakdown, Notice, Range
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.scenario.payback import PaybackInputs, basis_of
from dspark_calc.serving import ServingPlan, plan_serving, quick_plan
from dspark_calc.serving.capacity import Fleet
from dspark_calc.serving.deployment import DECODE
from dspark_calc.serving.drafters import free_candidates
from dspark_calc.serving.notices import SHORTER_DRAFT

Origin = Literal["typed", "plain", "mtp", "existing_speedup", "free_drafter", "does_not_fit"]
TYPED_SPREAD = 0.5
_AGAINST_FREE = (
    "What you run today misses your speed floor, so the saving is counted against the cheapest free option that "
    "meets it: {id}."
)


class Served(NamedTuple):
    """As much of an outcome as money depends on."""

    answer_seconds: float
    fleet: Fleet | None


def served(plan: ServingPlan, decode_speedup: float | None = None) -> Served:
    """Of a plan that fits, or of the same if decoding gained another speedup."""
    timing = plan.speculative
    assert timing and plan.speedup
    if decode_speedup in (None, plan.speedup):
        return Served(timing.answer_seconds, plan.fleet)
    assert decode_speedup
    slower = timing.answer.get(DECODE.id) * (plan.speedup / decode_speedup - 1)
    return Served(timing.answer_seconds + slower, plan.fleet_at(decode_speedup))


class Saving(NamedTuple):
    seconds: Range
    terms: Breakdown
    origin: Origin
    task_seconds: float | None
    """Without the drafter."""
    notices: tuple[Notice, ...] = ()
    before: Fleet | None = None
    after: tuple[Fleet | None, ...] = (None, None, None)
    """In the low, the middle and the high case."""
    outcome: ServingPlan | None = None
    """None for a typed saving."""


def saving_of(scenario: Scenario) -> Saving:
    if basis_of(scenario) == "gpu_cost":
        return _from_serve(scenario)
    typed = scenario.payback.seconds_saved_per_task
    saving = _from_serve(scenario) if typed is None else _typed(scenario, typed)
    task_seconds = scenario.payback.seconds_per_task
    if task_seconds is None:
        return saving
    if saving.seconds.middle > task_seconds:
        message = f"A task of {task_seconds:g} s cannot save {saving.seconds.middle:.4g} s."
        raise InputError(message, "payback.seconds_per_task")
    return saving._replace(task_seconds=task_seconds)


def _from_serve(scenario: Scenario) -> Saving:
    plan = plan_serving(scenario)
    notices = tuple(notice for notice in plan.notices if notice.level != "note" or notice.code == SHORTER_DRAFT)
    if not (plan.plain and plan.speculative and plan.speedup and plan.speedup_low and plan.speedup_high):
        nothing = Breakdown("seconds", {"Nothing: the load does not fit": 0})
        return Saving(Range(0, 0, 0), nothing, "does_not_fit", None, notices)
    answers = given("m", scenario.payback.answers_per_task, "answers per task")
    today, free = baseline_of(plan), None
    if basis_of(scenario) == "gpu_cost" and plan.drafter.kind == "planned" and plan.fleet and not today.fleet:
        free = _cheapest_at_floor(scenario)
        today = served(free[1]) if free else today
    cases = [served(plan, speedup) for speedup in (plan.speedup_low, plan.speedup, plan.speedup_high)]
    before = given("t0", today.answer_seconds, "an answer today, s")
    after = given("t", cases[1].answer_seconds, "an answer with the drafter, s")
    terms = Breakdown("seconds", {"Saved per task": answers * (before - after)})
    seconds = Range(*(answers.value * (today.answer_seconds - case.answer_seconds) for case in cases))
    origin: Origin = "plain" if plan.baseline is None else "mtp" if plan.baseline.kind == "mtp" else "existing_speedup"
    if free:
        origin, notices = "free_drafter", (*notices, Notice("free_baseline", "note", _AGAINST_FREE, {"id": free[0]}))
    elif origin == "mtp":
        notices += (_mtp_notice(answers.value * (plan.plain.answer_seconds - after.value)),)
    fleets = tuple(case.fleet for case in cases)
    return Saving(seconds, terms, origin, answers.value * before.value, notices, today.fleet, fleets, plan)


def baseline_of(plan: ServingPlan) -> Served:
    """What the user already gets or can simply turn on, else plain decoding."""
    assert plan.plain
    if plan.baseline:
        return Served(plan.baseline.timing.answer_seconds, plan.capacity.baseline)
    return Served(plan.plain.answer_seconds, plan.capacity.plain)


def _cheapest_at_floor(scenario: Scenario) -> tuple[str, ServingPlan] | None:
    """The id and the outcome of the free drafter that would serve if none were trained."""
    plans = {}
    for each in free_candidates(scenario):
        with suppress(InputError):
            plans[each.id] = quick_plan(
                scenario.changed(as_edit(scenario, {"serving.draft_tokens": None, **each.changes}))
            )
    rates = {id: plan.fleet.requests_per_day for id, plan in plans.items() if plan.fleet and not plan.refusal}
    best = max(rates, key=rates.__getitem__, default=None)
    return (best, plans[best]) if best else None


def _mtp_notice(against_plain_seconds: float) -> Notice:
    wording = (
        "The saving is counted against the target's built-in MTP layer, which costs nothing to turn on. Against plain "
        "decoding, a task would save {saved_seconds}."
    )
    facts = {"saved_seconds": against_plain_seconds}
    return Notice("mtp_baseline", "note", wording, facts, "Compare with plain", {"serving.existing_speedup": 1})


def _typed(scenario: Scenario, seconds: float) -> Saving:
    terms = Breakdown("seconds", {"Saved per task, as typed": seconds})
    saving, task_seconds = (
        Saving(_typed_range(scenario.payback, seconds), terms, "typed", None),
        _served_seconds(scenario),
    )
    if task_seconds is None or task_seconds > seconds:
        return saving._replace(task_seconds=task_seconds)
    # Typed tasks may be longer than those that Serve times, but its requests a day are not.
    wording = (
        "Your requests come to tasks of {task_seconds}, which cannot save {saved_seconds}. Check the saving, and the "
        "answers per task."
    )
    notice = Notice(
        "saves_more_than_task", "warning", wording, {"task_seconds": task_seconds, "saved_seconds": seconds}
    )
    return saving._replace(notices=(notice,) if scenario.serving.requests_per_day else ())


def _typed_range(inputs: PaybackInputs, seconds: float) -> Range:
    spread = TYPED_SPREAD * abs(seconds)
    low = seconds - spread if inputs.seconds_saved_low is None else inputs.seconds_saved_low
    high = seconds + spread if inputs.seconds_saved_high is None else inputs.seconds_saved_high
    if low > seconds:
        raise InputError(f"The low case must not be above the saving of {seconds:g} s.", "payback.seconds_saved_low")
    if high < seconds:
        raise InputError(f"The high case must not be below the saving of {seconds:g} s.", "payback.seconds_saved_high")
    return Range(low, seconds, high)


def _served_seconds(scenario: Scenario) -> float | None:
    """Of a task. A typed saving needs no valid Serve plan."""
    try:
        return _from_serve(scenario).task_seconds
    except InputError:
        return None
