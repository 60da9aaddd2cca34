"""What the drafter costs its owner, and what saved time is worth. Money is in the user's currency."""

from typing import TYPE_CHECKING, Any

from dspark_calc.scenario.fields import (
    Condition,
    Placement,
    choice,
    flag,
    number,
    text,
    whole,
)
from dspark_calc.scenario.section import Section

if TYPE_CHECKING:
    from dspark_calc.scenario import Scenario

DAYS_PER_YEAR = 365
EXAMPLE_TASKS_PER_YEAR = 12_000
_BASES = {"waiting": "Waiting time saved", "gpu_cost": "GPU cost saved"}
_COSTS, _VALUE = "Costs", "What it is worth"
_LONGEST_TASK_SECONDS = 1_000_000


def basis_of(scenario: "Scenario") -> str:
    """A typed saving is waiting time. A link that is older than the other two inputs keeps the basis that it had."""
    inputs = scenario.payback
    by_cost = scenario.serving.requests_per_day or scenario.decide.goal == "cost"
    return inputs.basis or ("gpu_cost" if by_cost and inputs.seconds_saved_per_task is None else "waiting")


def tasks_per_year(scenario: "Scenario") -> float:
    """The one volume, in tasks: Serve's requests a day, and only without those the tasks as typed."""
    inputs, requests = scenario.payback, scenario.serving.requests_per_day
    return requests * DAYS_PER_YEAR / inputs.answers_per_task if requests else inputs.tasks_per_year


def as_requests_per_day(scenario: "Scenario", tasks_per_year: float) -> float:
    return tasks_per_year * scenario.payback.answers_per_task / DAYS_PER_YEAR


def has_own_volume(scenario: "Scenario") -> bool:
    return bool(scenario.serving.requests_per_day) or scenario.payback.tasks_per_year != EXAMPLE_TASKS_PER_YEAR


def _counts_waiting(scenario: "Scenario") -> bool:
    return basis_of(scenario) == "waiting"


def _lacks_requests(scenario: "Scenario") -> bool:
    return not scenario.serving.requests_per_day


def _counts_tasks(scenario: "Scenario") -> bool:
    return _counts_waiting(scenario) or _lacks_requests(scenario)


def _money(default: float | None, label: str, help: str, group: str, when: Condition | None = None) -> Any:
    place: Placement = {"group": group, "when": when} if when else {"group": group}
    return number(default, label, help, low=0, high=1e12, thousands=True, money=True, **place)


def _saved(label: str, help: str, *, rare: bool = False) -> Any:
    limit = _LONGEST_TASK_SECONDS
    return number(None, label, help, low=-limit, high=limit, unit="s", group=_VALUE, rare=rare, when=_counts_waiting)


class PaybackInputs(Section, prefix="payback"):
    include_training: bool = flag(
        True, "Include training", "Adds Train's bill. A published or bundled drafter has none.", group=_COSTS
    )
    one_off_cost: float = _money(3000, "Integration", "Paid once: setting it up and testing it.", _COSTS)
    yearly_cost: float = _money(2000, "Usage and upkeep", "Paid each year.", _COSTS)
    years: int = whole(3, "Years", "How long this target stays in use.", low=1, high=30, group=_COSTS)
    currency: str = text("USD", "Currency", "A code such as USD, EUR or CNY.", longest=8, group=_COSTS)
    currency_per_usd: float | None = number(
        None,
        "Exchange rate",
        "What one US dollar costs in your currency. Rental prices are in dollars.",
        low=0.000001,
        high=10_000_000,
        group=_COSTS,
    )

    basis: str | None = choice(
        None,
        "Count",
        "Automatic is GPU cost with requests a day or the goal of cost, unless a saving is typed.",
        _BASES,
        group=_VALUE,
    )
    tasks_per_year: int = whole(
        EXAMPLE_TASKS_PER_YEAR,
        "Tasks a year",
        "Finished tasks, of all users. Requests a day take its place.",
        low=1,
        high=10**12,
        group=_VALUE,
        when=_lacks_requests,
    )
    answers_per_task: float = number(
        1,
        "Answers per task",
        "Model calls in one task, each as long as in Serve.",
        low=1,
        high=100_000,
        thousands=True,
        group=_VALUE,
        when=_counts_tasks,
    )
    seconds_saved_per_task: float | None = _saved(
        "Saved per task", "Blank takes it from Serve. Negative is a slowdown."
    )
    blocking_share: float = number(
        1,
        "Share that blocks someone",
        "Of the saved time, how much a person really waits.",
        low=0,
        high=1,
        group=_VALUE,
        when=_counts_waiting,
    )
    hourly_value: float = _money(
        60, "Value of an hour", "What an hour of that person's time is worth.", _VALUE, _counts_waiting
    )
    seconds_saved_low: float | None = _saved("Saved, low case", "With a typed saving. Blank is 50% worse.", rare=True)
    seconds_saved_high: float | None = _saved(
        "Saved, high case", "With a typed saving. Blank is 50% better.", rare=True
    )
    seconds_per_task: float | None = number(
        None,
        "Task time today",
        "For the cost per task. Blank takes it from Serve.",
        low=0.001,
        high=_LONGEST_TASK_SECONDS,
        unit="s",
        group=_VALUE,
        when=_counts_waiting,
        rare=True,
    )

    gpu_utilisation: float = number(
        0,
        "Freed GPU time used",
        "The share of it that is put to use or given up.",
        low=0,
        high=1,
        group=_VALUE,
        when=_counts_waiting,
    )
    gpu_price_per_hour: float | None = _money(None, "GPU price", "Per device and hour. Blank is Serve's.", _VALUE)
