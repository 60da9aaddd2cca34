"""What the options and the setups are called, and how their gains are put."""

import math

from dspark_calc.decision import Option
from dspark_calc.decision.setups import Setup
from dspark_calc.engines.checkpoints import CONVERTED_AS_THEY_ARE, GGUF_TYPES, nearest
from dspark_calc.render import formats
from dspark_calc.scenario import INPUTS, Scenario
from dspark_calc.serving import ServingPlan
from dspark_calc.serving.cluster import device_usd_per_hour
from dspark_calc.serving.engine import stored_format_of
from dspark_calc.views.serving_words import load, times

START = "launch", "Start it"
WHY = "why", "Why, and what would change it"
NEXT = "trial", "Check this first"
RETURNS = "returns", "What money buys"
"""The id and the title of a section."""
_NAMES = {
    "plain": ("No drafter", "plain decoding"),
    "existing": ("What you have", "what you have"),
    "ngram": ("n-gram lookup", "n-gram lookup"),
    "mtp": ("Built-in MTP", "the built-in MTP"),
    "bundled": ("Bundled DSpark", "the bundled DSpark drafter"),
    "ledger": ("Your checkpoint", "your checkpoint"),
    "own": ("Your trained drafter", "your trained drafter"),
    "warm_start": ("Warm start", "a warm start"),
    "train": ("Train your own", "training your own"),
}
"""In a row, and in a sentence."""


def name(option: Option) -> str:
    return _names(option)[0]


def name_and_cost(option: Option) -> str:
    return f"{name(option)}, for {cost_text(option)}" if option.is_paid else name(option)


def phrase(option: Option) -> str:
    return _names(option)[1]


def served_name(plan: ServingPlan) -> str:
    """Of the drafter that a scenario is on, in a sentence."""
    kind, chosen = plan.drafter.kind, plan.service.scenario.serving.drafter
    if kind == "planned":
        return "the drafter that Train plans"
    return _names_of({"none": "plain", "auto": "bundled"}.get(chosen, chosen), kind)[1]


def _names(option: Option) -> tuple[str, str]:
    return _names_of(option.id, option.kind)


def _names_of(id: str, kind: str) -> tuple[str, str]:
    if kind == "own":
        number = id.removeprefix("own").replace("_", " ")
        return _NAMES["own"][0] + number, _NAMES["own"][1] + number
    role = " as a draft model" * (kind == "draft_model")
    if id.startswith("./"):
        # That marks a file as the user's own, and does not say where it lies.
        return f"Your {id[2:]}", f"your {id[2:]}{role}"
    return _NAMES.get(id, (id, id + role))


def capitalized(text: str) -> str:
    return (
        text
        if text.startswith(("n-gram", "llama.cpp")) or "/" in text.partition(" ")[0]
        else text[0].upper() + text[1:]
    )


def gain_text(option: Option, gain: float | None = None) -> str:
    """A replica's yield is no ratio: with no drafter, the floor may leave nothing to divide by."""
    merit = option.merit(gain)
    if option.measure == "speed":
        return f"{times(merit, 2)} the speed"
    return f"room for {formats.significant(merit, 2)} requests a day on a replica" if merit else "less than your floor"


def floor_text(scenario: Scenario) -> str:
    return f"your floor of {formats.typed(scenario.serving.min_tokens_per_second or 0, 'tokens/s')}"


def lone_speed(option: Option) -> str:
    """Rounded as any other speed, unless it would then read as the floor that it misses."""
    nearest = formats.significant(option.lone_tokens_per_second, 2)
    floor = option.outcome.deployment.inputs.min_tokens_per_second or 0
    return nearest if float(nearest.replace(",", "")) < floor else highest_floor(option)


def highest_floor(option: Option) -> str:
    """Rounded down, so that it is met as written."""
    step = 10 ** (math.floor(math.log10(option.lone_tokens_per_second)) - 1)
    return formats.significant(option.lone_tokens_per_second // step * step, 2)


def threshold(volume: float) -> str:
    """Rounded up past it, so that the volume as written does reach it."""
    step = 10 ** max(math.floor(math.log10(max(volume, 1))) - 1, 0)
    return formats.exact((volume // step + 1) * step)


def cost_text(option: Option) -> str:
    return formats.money(option.one_off_cost or 0)


def amount_text(option: Option) -> str:
    assert option.recipe
    job = option.recipe.plan.job
    amount = f"{formats.count(job.data.samples)} samples, {formats.plural(job.data.epochs, 'epoch')}"
    amount += f" at {formats.count(job.data.mean_tokens, 2)} tokens" if "data.mean_tokens" in option.changes else ""
    return f"{amount}, {formats.plural(job.drafter.layers, 'layer')}"


def weights_text(plan: ServingPlan) -> str:
    """Such as "GGUF (Q4_K_M)": that format alone does not say how many bits."""
    if plan.weight_format != "gguf":
        return plan.weight_format.upper()
    target = plan.service.target
    stored = stored_format_of(target)
    is_kept = stored in CONVERTED_AS_THEY_ARE and math.isclose(plan.target_bits, target.weight_bits)
    return f"GGUF ({target.gguf_type or (stored.upper() if is_kept else nearest(GGUF_TYPES, plan.target_bits))})"


def setting_text(plan: ServingPlan) -> str:
    """What every figure assumes. Much of it may be a default that the user never saw."""
    return f"in {weights_text(plan)}, served by {plan.deployment.engine.name} {load(plan)}"


def prices_text(scenario: Scenario) -> str:
    hourly = formats.money(device_usd_per_hour(scenario.serving) or 0, digits=None)
    return f"Prices are for output tokens, at {hourly} a GPU-hour."


def setup_text(scenario: Scenario, setup: Setup) -> str:
    """Such as "2 replicas of 4 devices, expert parallel and an 8-bit KV cache"."""
    there, changes, parts = scenario.changed(setup.changes).serving, setup.changes, []
    if "serving.engine" in changes:
        return INPUTS["serving.engine"].options[str(there.engine)]
    if "serving.weight_format" in changes:
        return f"4-bit weights, in {weights_text(setup.option.outcome)}"
    if "serving.replicas" in changes and "serving.count" not in changes and there.replicas < scenario.serving.replicas:
        parts.append("only the replicas that your requests need")
    elif "serving.replicas" in changes:
        parts.append(f"{formats.plural(there.replicas, 'replica')} of {formats.plural(there.count, 'device')}")
    elif "serving.count" in changes:
        parts.append(f"{formats.plural(there.count, 'device')} a replica")
    if "serving.split" in changes:
        parts.append(f"the {INPUTS['serving.split'].options[str(there.split)].lower().replace(' ', '-')} split")
    if "serving.kv_bits" in changes:
        parts.append("an 8-bit KV cache")
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
