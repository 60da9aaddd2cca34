"""The bill: GPU hours or their electricity, and storage for as long as it is held."""

from collections.abc import Iterator
from typing import NamedTuple

from dspark_calc.core.quantity import Operand, Quantity, given
from dspark_calc.core.results import Breakdown, Notice, Range
from dspark_calc.training.estimate import Estimate
from dspark_calc.training.job import Job

DAYS_PER_MONTH = 30
MISSING_PRICE = "missing_price"


class Bill(NamedTuple):
    terms: Breakdown
    usd: Range


def total_seconds_range(estimate: Estimate) -> Range | None:
    return _added([stage.seconds for stage in estimate.stages if not stage.alongside])


def gpu_hours(estimate: Estimate) -> Range | None:
    return _added([stage.seconds and _scaled(stage.seconds, stage.gpus / 3600) for stage in estimate.stages])


def _scaled(spread: Range, factor: float) -> Range:
    return Range(spread.low * factor, spread.middle * factor, spread.high * factor)


def _added(parts: list[Range | None]) -> Range | None:
    known = [part for part in parts if part]
    if len(known) < len(parts):
        return None
    return Range(sum(part.low for part in known), sum(part.middle for part in known), sum(part.high for part in known))


def bill_of(job: Job, estimate: Estimate) -> Bill | None:
    """None while a price or the time is unknown. Its range spans both the time's and the providers' prices."""
    hourly, monthly = _gpu_hour_price(job), _storage_price(job, estimate)
    hours, seconds = gpu_hours(estimate), total_seconds_range(estimate)
    if hourly is None or monthly is None or hours is None or seconds is None:
        return None
    terms: dict[str, Operand] = {
        stage.name: stage.gpus * given(f"h_{stage.name}", stage.seconds.middle / 3600, "hours of that stage") * hourly
        for stage in estimate.stages
        if stage.seconds
    }
    if monthly:
        terms["storage"] = _storage_cost(job, estimate, seconds.middle, monthly)
    device = job.machine.device
    listed = job.inputs.ownership == "rented" and job.inputs.gpu_usd_per_hour is None
    cheapest, dearest = (device.usd_per_hour_low, device.usd_per_hour_high) if listed else (None, None)
    low = hours.low * (cheapest or hourly.value) + _storage_cost(job, estimate, seconds.low, monthly).value
    high = hours.high * (dearest or hourly.value) + _storage_cost(job, estimate, seconds.high, monthly).value
    bill = Breakdown("usd", terms)
    return Bill(bill, Range(min(low, bill.total), bill.total, max(high, bill.total)))


def _storage_cost(job: Job, estimate: Estimate, run_seconds: float, monthly: float) -> Quantity:
    days = given("days", run_seconds / 86400 + job.inputs.keep_days, "days held: the run, and any after it")
    terabytes = given("TB", estimate.disk_bytes / 1e12, "terabytes on disk")
    return terabytes * given("rent", monthly, "dollars for one TB and month") * days / DAYS_PER_MONTH


def _gpu_hour_price(job: Job) -> Quantity | None:
    inputs, device = job.inputs, job.machine.device
    if inputs.ownership == "rented":
        price = device.usd_per_hour if inputs.gpu_usd_per_hour is None else inputs.gpu_usd_per_hour
        return None if price is None else given("price", price, "dollars for one GPU and hour")
    watts = inputs.gpu_watts or device.tdp_w
    if watts is None or inputs.usd_per_kwh is None:
        return None
    return given("kW", watts / 1000, "what one GPU draws") * given("tariff", inputs.usd_per_kwh, "dollars for one kWh")


def _storage_price(job: Job, estimate: Estimate) -> float | None:
    """Disks that the user owns have no rent, unless they enter one."""
    if job.inputs.storage_usd_per_tb_month is not None:
        return job.inputs.storage_usd_per_tb_month
    if job.inputs.ownership == "owned" or not estimate.disk_bytes:
        return 0
    return job.machine.storage.usd_per_tb_month


def missing_prices(job: Job, estimate: Estimate) -> Iterator[Notice]:
    inputs, device = job.inputs, job.machine.device
    wanted = []
    if inputs.ownership == "rented" and _gpu_hour_price(job) is None:
        wanted.append(("gpu_usd_per_hour", "GPU price", f"no rental price is on file for the {device.name}"))
    if inputs.ownership == "owned" and inputs.usd_per_kwh is None:
        wanted.append(("usd_per_kwh", "Electricity price", "owned GPUs cost what they draw"))
    if inputs.ownership == "owned" and not (inputs.gpu_watts or device.tdp_w):
        wanted.append(("gpu_watts", "Power", f"what the {device.name} draws is not on file"))
    if _storage_price(job, estimate) is None:
        wanted.append(("storage_usd_per_tb_month", "Storage price", "no price is on file for this storage"))
    for field, label, cause in wanted:
        wording = "The cost is unknown: {cause}. Enter “{label}” under Money (training.{field})."
        yield Notice(f"{MISSING_PRICE}_{field}", "warning", wording, {"cause": cause, "label": label, "field": field})
