"""Phrases and formats for serving, which several views share."""

from collections import Counter

from dspark_calc.catalog.hardware import DEVICES
from dspark_calc.core.results import Certainty, Range
from dspark_calc.drafter import Drafter
from dspark_calc.hardware import Cluster
from dspark_calc.render import formats
from dspark_calc.render.blocks import Cell, Tone
from dspark_calc.scenario import Scenario
from dspark_calc.serving import ServingPlan
from dspark_calc.serving.cluster import device_usd_per_hour
from dspark_calc.serving.result import Verdict
from dspark_calc.serving.service import is_at_desk

TONES: dict[Verdict, Tone] = {
    "faster": "good",
    "slower": "bad",
    "too_close": "caution",
    "does_not_fit": "bad",
    "no_drafter": "neutral",
}
_DRAFTERS = {
    "planned": "the one planned in Train",
    "bundled": "the one bundled in the target's checkpoint",
    "ledger": "the checkpoint in the Drafter view",
    "mtp": "the target's own MTP layer",
    "ngram": "n-gram lookup",
}


def times(speedup: float, decimals: int = 1) -> str:
    """A second decimal only near or below 1, where it decides between gain and loss."""
    return f"{speedup:,.{2 if speedup < 1.095 else decimals}f}×" if speedup >= 0.01 else formats.ratio(speedup, 1)


def times_range(low: float, high: float) -> str:
    decimals = 2 if high < 1.3 * low else 1
    return f"{times(low, decimals).removesuffix('×')} to {times(high, decimals)}"


def speedup_cell(speedup: float) -> Cell:
    return Cell(times(speedup, 2), speedup, tone="bad" if speedup < 1 else "neutral")


def speed(tokens_per_second: float, *, measured: bool = False) -> str:
    return formats.significant(tokens_per_second, 3 if measured else 2)


def hardware(cluster: Cluster) -> str:
    counts = Counter(device.name for device in cluster.devices)
    return " and ".join(f"{count} × {name}" if count > 1 else _one(name) for name, count in counts.items())


def _one(name: str) -> str:
    return "the CPU" if name == DEVICES["cpu"].name else f"one {name}"


def load(plan: ServingPlan) -> str:
    inputs, devices = plan.service.scenario.serving, hardware(plan.deployment.cluster)
    replicas = f"{inputs.replicas:,} replicas of " if inputs.replicas > 1 else ""
    return f"for {formats.plural(inputs.users, 'user')} on {replicas}{devices}"


def shows_prices(scenario: Scenario) -> bool:
    """What a card would rent for means nothing to someone who has it on their desk."""
    is_asked = scenario.serving.gpu_usd_per_hour is not None or scenario.decide.goal == "cost"
    return device_usd_per_hour(scenario.serving) is not None and (is_asked or not is_at_desk(scenario))


def price(usd: float | None) -> str:
    if usd is None:
        return "no price"
    text = formats.money(usd)
    return f"{text}.00" if 0 < usd < 9.95 and "." not in text else text


def baseline_name(plan: ServingPlan) -> str:
    return "the built-in MTP" if plan.baseline and plan.baseline.kind == "mtp" else "what you already get"


def baseline_label(plan: ServingPlan) -> str:
    drafted = plan.baseline and plan.baseline.draft_tokens
    return f"Built-in MTP, k = {drafted}" if drafted else "What you already get"


def drafter_name(drafter: Drafter) -> str:
    return drafter.id or _DRAFTERS[drafter.kind]


def drafter_label(plan: ServingPlan) -> str:
    return f"With the drafter, k = {plan.acceptance.draft_tokens}"


def price_span(ends: Range | None) -> str:
    return formats.span(ends.low, ends.high, price) if ends and price(ends.low) != price(ends.high) else ""


def derived(basis: str) -> Certainty:
    """Of a figure that follows from a speed, and that nobody measures."""
    return "estimated" if basis == "estimated" else "calibrated"
