"""Is the drafter worth it?"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from dspark_calc.core.quantity import Operand, Quantity, Symbol, given
from dspark_calc.core.results import Breakdown, Notice, Term
from dspark_calc.payback.fleet import Fleets, fleets_of
from dspark_calc.payback.prices import currency_of, from_usd, gpu_price, training_bill
from dspark_calc.payback.saving import Origin, Saving, Served, saving_of
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.payback import (
    EXAMPLE_TASKS_PER_YEAR,
    PaybackInputs,
    as_requests_per_day,
    basis_of,
    has_own_volume,
    tasks_per_year,
)
from dspark_calc.serving import ServingPlan

WAITING = Term("blocked_waiting_time", "Blocked waiting time")
GPU_TIME = Term("gpu_time_freed", "GPU time freed")
UPKEEP = Term("usage_and_upkeep", "Usage and upkeep")
TRAINING = Term("training", "Training")
_TODAY = Term("a_tasks_time_today", "A task's time today")
_MONEY_DECIMALS = 6
"""Rounding keeps a sum that is nothing on paper from paying back, through float dust, in 10^15 months."""
_DUST = 1e-12
_NO_PRICE = Notice(
    "gpu_price_unknown",
    "warning",
    "Freed GPU time is given no value: this serving hardware has no rental price. Enter a GPU price.",
)


@dataclass(frozen=True, kw_only=True)
class Case:
    seconds_saved_per_task: float
    one_off_cost: float
    net_by_year: tuple[float, ...]
    months_to_pay_back: float | None
    """None is never."""


@dataclass(frozen=True, kw_only=True)
class PaybackPlan:
    currency: str
    basis: str
    """waiting or gpu_cost."""
    net_by_year: tuple[float, ...]
    """Of the middle case, each year alone."""
    net_first_year: float
    months_to_pay_back: float | None
    break_even_seconds_per_task: float | None
    """Within the first year. None where saved time has no value."""
    break_even_tasks_per_year: float | None
    """To break even within the first year. None where a task gains nothing."""
    break_even_requests_per_day: float | None
    """The same volume. On GPU cost it counts whole replicas."""
    is_example_volume: bool
    """The volume is still the worked example's, so the verdict is not the user's own."""
    floor_missed: Literal["without", "with"] | None
    """Without or with the drafter. There are then no two GPU costs to compare, and the net holds only its costs."""
    seconds_saved_per_task: float
    saving_from: Origin
    blocked_hours_per_year: float
    gpu_hours_freed_per_year: float
    seconds_per_task: float | None
    cost_per_task_before: float | None
    cost_per_task_after: float | None
    drafter_cost_per_task: float
    cases: dict[str, Case]
    one_off: Breakdown
    first_year_cost: Breakdown
    yearly: Breakdown
    saving: Breakdown
    break_even: Breakdown | None
    task_cost: Breakdown | None
    notices: tuple[Notice, ...]
    outcome: ServingPlan | None = field(repr=False, compare=False, metadata={"json": False})
    """Serve's, where the saving comes from there."""


def plan_payback(scenario: Scenario) -> PaybackPlan:
    inputs, saving, training = scenario.payback, saving_of(scenario), training_bill(scenario)
    basis, saved, bill, tasks = basis_of(scenario), saving.seconds, training.usd, tasks_per_year(scenario)
    seconds = saved.low, saved.middle, saved.high
    fleets = [fleets_of(scenario, saving.before, after) for after in saving.after]
    one_offs = [_one_off(inputs, usd) for usd in ((bill.high, bill.middle, bill.low) if bill else (None,) * 3)]
    years = list(map(partial(_yearly, scenario), seconds, fleets))
    low, middle, high = map(partial(_case, inputs), seconds, one_offs, years)
    one_off, hour = one_offs[1], _hour(scenario) if basis == "waiting" else None
    once = given("C", one_off.total, "one-off cost")
    drafter_cost = (_upkeep(inputs) + once / given("Y", inputs.years, "years")) / _tasks(scenario)
    task_cost = _task_cost(hour, saving.task_seconds, saved.middle, drafter_cost) if hour else None
    break_even = _break_even(scenario, hour, once) if hour else None
    first_year_cost = Breakdown("money", {**one_off.terms, UPKEEP: inputs.yearly_cost})
    requests = _requests_to_earn(scenario, first_year_cost.total, saved.middle, fleets[1])
    saved_hours = tasks * saved.middle / 3600
    devices = len(scenario.serving.device_ids) / scenario.serving.users_per_replica
    return PaybackPlan(
        currency=currency_of(inputs),
        basis=basis,
        net_by_year=middle.net_by_year,
        net_first_year=middle.net_by_year[0],
        months_to_pay_back=middle.months_to_pay_back,
        break_even_seconds_per_task=None if break_even is None else break_even.total,
        break_even_tasks_per_year=None if requests is None else requests / as_requests_per_day(scenario, 1),
        break_even_requests_per_day=requests,
        is_example_volume=not has_own_volume(scenario) and saving.origin != "typed",
        floor_missed=_floor_missed(scenario, saving),
        seconds_saved_per_task=saved.middle,
        saving_from=saving.origin,
        blocked_hours_per_year=saved_hours * inputs.blocking_share if hour else 0,
        gpu_hours_freed_per_year=saved_hours * devices if hour else _freed_hours(scenario, fleets[1]),
        seconds_per_task=saving.task_seconds,
        cost_per_task_before=None if task_cost is None else task_cost[_TODAY],
        cost_per_task_after=None if task_cost is None else task_cost.total,
        drafter_cost_per_task=drafter_cost.value,
        cases={"low": low, "middle": middle, "high": high},
        one_off=one_off,
        first_year_cost=first_year_cost,
        yearly=years[1],
        saving=saving.terms,
        break_even=break_even,
        task_cost=task_cost,
        notices=(*saving.notices, *training.notices, *_notices(scenario)),
        outcome=saving.outcome,
    )


def net_value(scenario: Scenario, before: Served, after: Served, training_usd: float) -> float:
    """The middle case over all the years, of a drafter that takes the place of any other way to serve."""
    inputs, seconds = scenario.payback, _seconds_saved(scenario, before, after)
    yearly = _yearly(scenario, seconds, fleets_of(scenario, before.fleet, after.fleet))
    return sum(_case(inputs, seconds, _one_off(inputs, training_usd), yearly).net_by_year)


def requests_to_repay(scenario: Scenario, before: Served, after: Served, training_usd: float) -> float | None:
    """The requests a day above which `net_value` is a gain. None where it never is."""
    inputs = scenario.payback
    # Entering a volume may itself change what is counted.
    at_volume = scenario if scenario.serving.requests_per_day else scenario.changed({"serving.requests_per_day": 1})
    yearly_cost = _one_off(inputs, training_usd).total / inputs.years + inputs.yearly_cost
    fleets = fleets_of(scenario, before.fleet, after.fleet)
    return _requests_to_earn(at_volume, yearly_cost, _seconds_saved(scenario, before, after), fleets)


def _seconds_saved(scenario: Scenario, before: Served, after: Served) -> float:
    return scenario.payback.answers_per_task * (before.answer_seconds - after.answer_seconds)


def _yearly(scenario: Scenario, seconds_saved: float, fleets: Fleets | None) -> Breakdown:
    terms: dict[str, Operand]
    if basis_of(scenario) == "waiting":
        hours = _tasks(scenario) * given("s", seconds_saved, "seconds saved per task")
        terms = {name: hours * value / 3600 for name, value in _hourly_values(scenario).items()}
    else:
        freed, price = (
            given("H", _freed_hours(scenario, fleets), "device hours of the replicas saved"),
            gpu_price(scenario),
        )
        terms = {GPU_TIME: freed * price if price else 0}
    return Breakdown("money", terms | {UPKEEP: -scenario.payback.yearly_cost})


def _requests(scenario: Scenario) -> float:
    return scenario.serving.requests_per_day or as_requests_per_day(scenario, scenario.payback.tasks_per_year)


def _freed_hours(scenario: Scenario, fleets: Fleets | None) -> float:
    """A drafter that turns out too slow for the floor would be turned off."""
    return fleets.freed_hours_per_year(_requests(scenario)) if fleets else 0


def _requests_to_earn(scenario: Scenario, yearly: float, seconds_saved: float, fleets: Fleets | None) -> float | None:
    """The requests a day above which a year's saving is worth that sum."""
    if basis_of(scenario) == "waiting":
        per_task = seconds_saved * _hour(scenario).value / 3600
        return as_requests_per_day(scenario, yearly / per_task) if per_task > _DUST else None
    price = gpu_price(scenario)
    if not (fleets and price and price.value):
        return None
    return fleets.requests_to_free(yearly / price.value, _requests(scenario))


def _floor_missed(scenario: Scenario, saving: Saving) -> Literal["without", "with"] | None:
    if basis_of(scenario) != "gpu_cost" or saving.origin == "does_not_fit":
        return None
    return "with" if not saving.after[1] else None if saving.before else "without"


def _notices(scenario: Scenario) -> Iterator[Notice]:
    inputs, by_gpus = scenario.payback, basis_of(scenario) == "gpu_cost"
    if (by_gpus or inputs.gpu_utilisation) and gpu_price(scenario) is None:
        yield _NO_PRICE
    typed, tasks = inputs.tasks_per_year, tasks_per_year(scenario)
    if typed != EXAMPLE_TASKS_PER_YEAR and abs(tasks - typed) > 1:
        wording = (
            "Your requests a day come to {tasks_count} tasks a year. That is counted, not the {typed_count} typed."
        )
        facts, own = {"tasks_count": tasks, "typed_count": typed}, {"serving.requests_per_day": None}
        yield Notice("one_volume", "warning", wording, facts, "Count the typed tasks", own)


def _hour(scenario: Scenario) -> Symbol:
    hourly = _hourly_values(scenario)
    hour = hourly[WAITING] + hourly[GPU_TIME] if GPU_TIME in hourly else hourly[WAITING]
    return hour.named("h", "what an hour saved on tasks is worth")


def _hourly_values(scenario: Scenario) -> dict[str, Quantity]:
    """What each hour cut from tasks is worth. A task holds its share of the devices: they serve all users at once."""
    inputs = scenario.payback
    blocking = given("q", inputs.blocking_share, "share of the time that blocks someone")
    values: dict[str, Quantity] = {WAITING: blocking * given("w", inputs.hourly_value, "value of that person's hour")}
    if inputs.gpu_utilisation and (price := gpu_price(scenario)):
        devices = given("G", len(scenario.serving.device_ids), "serving devices")
        used = given("u", inputs.gpu_utilisation, "share of freed time that is put to use")
        values[GPU_TIME] = devices / given("c", scenario.serving.users_per_replica, "users of a replica") * price * used
    return values


def _one_off(inputs: PaybackInputs, training_usd: float | None) -> Breakdown:
    terms: dict[str, Operand] = {"Integration": inputs.one_off_cost}
    if training_usd is not None:
        terms[TRAINING] = from_usd(inputs, given("B", training_usd, "Train's bill, in dollars"))
    return Breakdown("money", terms)


def _case(inputs: PaybackInputs, seconds: float, one_off: Breakdown, yearly: Breakdown) -> Case:
    net = _rounded(yearly.total)
    return Case(
        seconds_saved_per_task=seconds,
        one_off_cost=one_off.total,
        net_by_year=(_rounded(net - one_off.total), *[net] * (inputs.years - 1)),
        months_to_pay_back=12 * one_off.total / net if net > 0 else None,
    )


def _break_even(scenario: Scenario, hour: Symbol, once: Symbol) -> Breakdown | None:
    tasks = _tasks(scenario)
    if not _rounded(tasks.value * hour.value):
        return None
    return Breakdown("seconds", {"Needed per task": (once + _upkeep(scenario.payback)) * 3600 / (tasks * hour)})


def _task_cost(hour: Symbol, task_seconds: float | None, saved: float, drafter_cost: Quantity) -> Breakdown | None:
    if task_seconds is None:
        return None
    terms: dict[str, Operand] = {
        _TODAY: given("t0", task_seconds, "seconds per task today") * hour / 3600,
        "Time saved": -1 * given("s", saved, "seconds saved per task") * hour / 3600,
        "The drafter's costs": drafter_cost,
    }
    return Breakdown("money", terms)


def _tasks(scenario: Scenario) -> Symbol:
    return given("N", tasks_per_year(scenario), "tasks a year")


def _upkeep(inputs: PaybackInputs) -> Symbol:
    return given("U", inputs.yearly_cost, "usage and upkeep a year")


def _rounded(amount: float) -> float:
    return round(amount, _MONEY_DECIMALS) + 0.0  # Adding 0 turns -0.0 into 0.0.
