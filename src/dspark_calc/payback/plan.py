"""Is the drafter worth it?"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from dspark_calc.core.quantity import Operand, Quantity, Symbol, given
from dspark_calc.core.results import Breakdown, Notice, Term
from dspark_calc.payback.fleet import freed_hours
from dspark_calc.payback.prices import currency_of, from_usd, gpu_price, training_bill
from dspark_calc.payback.saving import Origin, Saving, saving_of
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.payback import PaybackInputs, basis_of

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
    is_example_volume: bool
    """The volume is still the worked example's, so the verdict is not the user's own."""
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


class _Value(NamedTuple):
    """What the drafter brings in, before its costs."""

    by_case: list[dict[str, Operand]]
    """Of a year: low, middle and high."""
    per_task: float
    gpu_hours_per_year: float
    hour: Symbol | None
    """What an hour cut from tasks is worth, where that is what counts."""
    notices: tuple[Notice, ...]


def plan_payback(scenario: Scenario) -> PaybackPlan:
    inputs, saving, training = scenario.payback, saving_of(scenario), training_bill(scenario)
    basis, saved, bill = basis_of(scenario), saving.seconds, training.usd
    value = _of_waiting(scenario, saving) if basis == "waiting" else _of_gpus(scenario, saving)
    one_offs = [_one_off(inputs, usd) for usd in ((bill.high, bill.middle, bill.low) if bill else (None,) * 3)]
    years = [Breakdown("money", terms | {UPKEEP: -inputs.yearly_cost}) for terms in value.by_case]
    low, middle, high = map(partial(_case, inputs), (saved.low, saved.middle, saved.high), one_offs, years)
    one_off, hour = one_offs[1], value.hour
    once = given("C", one_off.total, "one-off cost")
    drafter_cost = (_upkeep(inputs) + once / given("Y", inputs.years, "years")) / _tasks(inputs)
    task_cost = _task_cost(hour, saving.task_seconds, saved.middle, drafter_cost) if hour else None
    break_even = _break_even(inputs, hour, once) if hour else None
    first_year_cost = Breakdown("money", {**one_off.terms, UPKEEP: inputs.yearly_cost})
    has_own_volume = scenario.serving.requests_per_day if basis == "gpu_cost" else saving.origin == "typed"
    return PaybackPlan(
        currency=currency_of(inputs),
        basis=basis,
        net_by_year=middle.net_by_year,
        net_first_year=middle.net_by_year[0],
        months_to_pay_back=middle.months_to_pay_back,
        break_even_seconds_per_task=None if break_even is None else break_even.total,
        break_even_tasks_per_year=first_year_cost.total / value.per_task if value.per_task > _DUST else None,
        is_example_volume=not has_own_volume and inputs.tasks_per_year == PaybackInputs().tasks_per_year,
        seconds_saved_per_task=saved.middle,
        saving_from=saving.origin,
        blocked_hours_per_year=inputs.tasks_per_year * saved.middle / 3600 * inputs.blocking_share if hour else 0,
        gpu_hours_freed_per_year=value.gpu_hours_per_year,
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
        notices=(*saving.notices, *training.notices, *value.notices),
    )


def _of_waiting(scenario: Scenario, saving: Saving) -> _Value:
    inputs, hourly, saved = scenario.payback, _hourly_values(scenario), saving.seconds
    hour = hourly[WAITING] + hourly[GPU_TIME] if GPU_TIME in hourly else hourly[WAITING]
    saved_hours = inputs.tasks_per_year * saved.middle / 3600
    return _Value(
        by_case=[
            {
                name: _tasks(inputs) * given("s", seconds, "seconds saved per task") * value / 3600
                for name, value in hourly.items()
            }
            for seconds in (saved.low, saved.middle, saved.high)
        ],
        per_task=saved.middle * hour.value / 3600,
        gpu_hours_per_year=saved_hours * len(scenario.serving.device_ids) / scenario.serving.users,
        hour=hour.named("h", "what an hour saved on tasks is worth"),
        notices=(_NO_PRICE,) if inputs.gpu_utilisation and GPU_TIME not in hourly else (),
    )


def _of_gpus(scenario: Scenario, saving: Saving) -> _Value:
    freed, price = freed_hours(scenario, saving.served), gpu_price(scenario)
    hours = freed.per_year
    return _Value(
        by_case=[
            {GPU_TIME: given("H", each, "device hours that are no longer needed") * price if price else 0}
            for each in (hours.low, hours.middle, hours.high)
        ],
        per_task=freed.per_answer * scenario.payback.answers_per_task * price.value if price else 0,
        gpu_hours_per_year=hours.middle,
        hour=None,
        notices=freed.notices if price else (*freed.notices, _NO_PRICE),
    )


def _hourly_values(scenario: Scenario) -> dict[str, Quantity]:
    """What each hour cut from tasks is worth. A task holds its share of the devices: they serve all users at once."""
    inputs = scenario.payback
    blocking = given("q", inputs.blocking_share, "share of the time that blocks someone")
    values: dict[str, Quantity] = {WAITING: blocking * given("w", inputs.hourly_value, "value of that person's hour")}
    if inputs.gpu_utilisation and (price := gpu_price(scenario)):
        devices = given("G", len(scenario.serving.device_ids), "serving devices")
        used = given("u", inputs.gpu_utilisation, "share of freed time that is put to use")
        values[GPU_TIME] = devices / given("c", scenario.serving.users, "users at once") * price * used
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


def _break_even(inputs: PaybackInputs, hour: Symbol, once: Symbol) -> Breakdown | None:
    if not _rounded(inputs.tasks_per_year * hour.value):
        return None
    return Breakdown("seconds", {"Needed per task": (once + _upkeep(inputs)) * 3600 / (_tasks(inputs) * hour)})


def _task_cost(hour: Symbol, task_seconds: float | None, saved: float, drafter_cost: Quantity) -> Breakdown | None:
    if task_seconds is None:
        return None
    terms: dict[str, Operand] = {
        _TODAY: given("t0", task_seconds, "seconds per task today") * hour / 3600,
        "Time saved": -1 * given("s", saved, "seconds saved per task") * hour / 3600,
        "The drafter's costs": drafter_cost,
    }
    return Breakdown("money", terms)


def _tasks(inputs: PaybackInputs) -> Symbol:
    return given("N", inputs.tasks_per_year, "tasks a year")


def _upkeep(inputs: PaybackInputs) -> Symbol:
    return given("U", inputs.yearly_cost, "usage and upkeep a year")


def _rounded(amount: float) -> float:
    return round(amount, _MONEY_DECIMALS) + 0.0  # Adding 0 turns -0.0 into 0.0.
