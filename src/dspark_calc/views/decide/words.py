"""What the options are called, and how their gains are put."""

from dspark_calc.decision import Option
from dspark_calc.render import formats
from dspark_calc.views.serving_words import times

WHY = "why", "Why, and what would change it"
RETURNS = "returns", "What money buys"
TRIAL = "trial", "Check this first"
"""The id and the title of a section."""
_NAMES = {
    "plain": "No drafter",
    "ngram": "n-gram lookup",
    "mtp": "Built-in MTP",
    "bundled": "Bundled DSpark",
    "ledger": "Your checkpoint",
    "warm_start": "Warm start",
    "train": "Train your own",
}
_IN_A_SENTENCE = {
    "plain": "plain decoding",
    "mtp": "the built-in MTP",
    "bundled": "the bundled DSpark drafter",
    "ledger": "your checkpoint",
    "warm_start": "a warm start",
    "train": "training your own",
}


def name(option: Option) -> str:
    return _NAMES.get(option.id, option.id)


def phrase(option: Option) -> str:
    return _IN_A_SENTENCE.get(option.id, name(option))


def capitalized(text: str) -> str:
    return text if text.startswith("n-gram") or "/" in text.partition(" ")[0] else text[0].upper() + text[1:]


def gain_text(option: Option, gain: float | None = None) -> str:
    """Such as "answers about 2.1× as fast", in terms of the goal."""
    gain = option.gain if gain is None else gain
    if option.goal == "speed":
        return f"answers about {times(gain)} as fast"
    return f"tokens about {formats.percent(abs(1 - 1 / gain))} {'cheaper' if gain >= 1 else 'dearer'}"


def cost_text(option: Option) -> str:
    return formats.money(option.one_off_cost or 0)


def amount_text(option: Option) -> str:
    assert option.recipe
    job = option.recipe.plan.job
    amount = f"{formats.count(job.data.samples)} samples, {formats.plural(job.data.epochs, 'epoch')}"
    amount += f" at {formats.count(job.data.mean_tokens, 2)} tokens" if "data.mean_tokens" in option.changes else ""
    return f"{amount}, {formats.plural(job.drafter.layers, 'layer')}"
