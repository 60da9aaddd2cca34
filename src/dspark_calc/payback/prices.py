"""The two prices that come from other views, in the user's currency: the training bill and an hour of serving."""

from typing import NamedTuple

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.quantity import Quantity, given
from dspark_calc.core.results import Notice, Range
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.payback import PaybackInputs
from dspark_calc.serving.cluster import device_usd_per_hour
from dspark_calc.serving.drafters import drafter_kind
from dspark_calc.target import target_of
from dspark_calc.training import plan_training

_SIGNS = {"": "USD", "$": "USD", "US$": "USD", "€": "EUR", "£": "GBP"}


class TrainingBill(NamedTuple):
    usd: Range | None
    """None where no training is counted."""
    notices: tuple[Notice, ...] = ()


def currency_of(inputs: PaybackInputs) -> str:
    return _SIGNS.get(inputs.currency.upper(), inputs.currency.upper())


def from_usd(inputs: PaybackInputs, usd: Quantity) -> Quantity:
    if currency_of(inputs) == "USD":
        return usd
    if inputs.currency_per_usd is None:
        message = f"Rental prices are in US dollars. Enter what one dollar costs in {quoted(currency_of(inputs))}."
        raise InputError(message, "payback.currency_per_usd")
    return usd * given("x", inputs.currency_per_usd, "your currency per US dollar")


def training_bill(scenario: Scenario) -> TrainingBill:
    """Only the planned drafter is still to be trained."""
    if not scenario.payback.include_training or drafter_kind(scenario, target_of(scenario.target)) != "planned":
        return TrainingBill(None)
    plan = plan_training(scenario)
    notices = []
    if not plan.runs:
        wording = "Train's plan cannot run as it stands, so its bill may change. Settle it in Train first."
        notices.append(Notice("training_cannot_run", "warning", wording))
    if plan.over_budget:
        wording = "Train's plan costs more than your budget. Decide offers a recipe that keeps to it, if there is one."
        notices.append(Notice("training_over_budget", "warning", wording))
    if plan.cost_range is None:
        wording = "Training is left out, because a price or its time is unknown. Train says which to enter."
        notices.append(Notice("training_price_unknown", "warning", wording))
    return TrainingBill(plan.cost_range, tuple(notices))


def gpu_price(scenario: Scenario) -> Quantity | None:
    """Of one device for an hour."""
    if scenario.payback.gpu_price_per_hour is not None:
        return given("p", scenario.payback.gpu_price_per_hour, "price of a device for an hour")
    usd = device_usd_per_hour(scenario.serving)
    return (
        None if usd is None else from_usd(scenario.payback, given("p", usd, "rent of a device for an hour, in dollars"))
    )
