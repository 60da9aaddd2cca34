"""What sets the user's case apart from a measurement: the traffic, and a target that is not the drafter's own."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dspark_calc.acceptance.estimate import Effect, judged_effect, judged_range
from dspark_calc.acceptance.fitted import Constants
from dspark_calc.acceptance.paper import is_prose
from dspark_calc.catalog.judgements import judged
from dspark_calc.core.results import Notice
from dspark_calc.drafter import Method
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.serving import ServingInputs
from dspark_calc.target import Target

PAPER_TEMPERATURE = 1.0
PLANNED_PROSE_SHARE = judged("acceptance.planned_thinking_on_prose")
_FAR_BEYOND = 1.5
"""A context this many times the longest in training draws a warning."""
_FOUR_BITS, _LOW_BITS, _MOST_QUANTIZED_BITS = 4.5, 3.5, 8
_FOUR_BIT_FORMATS = ("nvfp4", "mxfp4", "int4", "gguf", "mlx")
_TRANSFERS = {
    "fine_tune": (
        "A fine-tune of its target",
        Notice(
            "fine_tune_transfer",
            "note",
            "How well a drafter carries over to a fine-tune is barely measured, so the range is wide. "
            "Serve it once, and enter the accepted length.",
        ),
    ),
    "retrained": (
        "A heavily retrained target",
        Notice(
            "retrained_transfer",
            "warning",
            "After heavy further training, a base model's drafter may be of no use: two such cases fell from an "
            "accepted length of 4.6 to below 1.8. Measure it before you rely on it. A warm start restored both.",
        ),
    ),
}


class Traffic(NamedTuple):
    """All that an estimate reads of Serve's inputs."""

    workload: str
    temperature: float
    thinking: bool
    context_tokens: float = 0
    """Halfway through the answer."""
    language: str = "english"


def traffic_of(inputs: ServingInputs) -> Traffic:
    context = inputs.prompt_tokens + inputs.answer_tokens / 2
    return Traffic(inputs.workload, inputs.temperature, inputs.thinking, context, inputs.language)


def traffic_effects(traffic: Traffic, constants: Constants, prose_share: float = 0) -> Iterator[Effect]:
    """For a length from the paper's table, and a drafter that was trained for this traffic's thinking mode."""
    yield from agent_effects(traffic, constants)
    yield from temperature_effects(traffic, PAPER_TEMPERATURE, constants)
    yield from thinking_effects(traffic, False, constants, prose_share)


def temperature_effects(traffic: Traffic, measured_at: float, constants: Constants) -> Iterator[Effect]:
    if traffic.temperature != measured_at:
        # Nobody measured above 1.
        doubt = constants.greedy_shift * max(traffic.temperature - 1, 0)
        shift = constants.greedy_shift * (measured_at - traffic.temperature)
        yield Effect(f"Temperature {traffic.temperature:g}, not {measured_at:g}", shift, below=2 * doubt)


def thinking_effects(
    traffic: Traffic, measured_with: bool, constants: Constants, prose_share: float = 0
) -> Iterator[Effect]:
    """For a drafter that was trained in the mode that it serves. Thinking is prose, as chat is already."""
    if traffic.thinking != measured_with:
        label, sign = ("Thinking", 1) if traffic.thinking else ("No thinking", -1)
        shift = sign * constants.thinking_shift * (prose_share if is_prose(traffic.workload) else 1)
        yield judged_effect("thinking", label)._replace(shift=shift, is_judged=is_prose(traffic.workload))


def agent_effects(traffic: Traffic, constants: Constants) -> Iterator[Effect]:
    """For a length that was measured on chat."""
    if traffic.workload == "agent":
        yield judged_effect("tool_calls", "Tool calls, not chat")._replace(shift=constants.agent_shift, is_judged=False)


def language_effects(traffic: Traffic, trained_on: Sequence[str] | None, constants: Constants) -> Iterator[Effect]:
    """For a length that was measured on English."""
    if traffic.language == "english" or traffic.language in (trained_on or ()):
        return
    loss = constants.chinese_shift if traffic.language == "chinese" else constants.other_language_shift
    advice = "Measure it on your own prompts. A built-in MTP head or a small relative loses little."
    if trained_on:
        notice = Notice("other_language", "warning", f"This drafter was not trained on your language. {advice}")
        yield Effect("Not trained on your language", loss, -loss / 2, -loss / 2, notice=notice)
        return
    low, share, high = judged_range(f"unknown_training_{traffic.language}")
    notice = Notice("other_language", "note", f"This drafter may not have been trained on your language. {advice}")
    yield Effect(
        "Perhaps not trained on your language", loss * share, loss * (share - high), loss * (low - share), True, notice
    )


def long_prompt_effects(traffic: Traffic, trained_tokens: float, advice: str, constants: Constants) -> Iterator[Effect]:
    if traffic.context_tokens <= trained_tokens:
        return
    notice = None
    if traffic.context_tokens >= _FAR_BEYOND * trained_tokens:
        wording = (
            "Your contexts of {context_count} tokens are far beyond the {trained_count} or so of the drafter's "
            f"training, which lowers the accepted length. {advice}"
        )
        facts = {"context_count": traffic.context_tokens, "trained_count": trained_tokens}
        notice = Notice("long_prompts", "warning", wording, facts)
    shift = constants.long_prompt_shift * math.log2(traffic.context_tokens / trained_tokens)
    # One newer drafter lost nothing at 32,000 tokens, and an EAGLE-3 nearly all at 16,000.
    yield Effect("Contexts beyond those in training", shift, below=-0.7 * shift, above=-shift, notice=notice)


def relation_effects(scenario: Scenario, target: Target, method: Method) -> Iterator[Effect]:
    """What a drafter keeps on a relative of the model that it was trained for."""
    relation, inputs = scenario.target.relation, scenario.serving
    if relation == "same":
        return
    share = judged("acceptance.small_model_transfer") if method.is_whole_model else 1
    stored = min(target.weight_bits, _FOUR_BITS) if inputs.weight_format in _FOUR_BIT_FORMATS else target.weight_bits
    bits = inputs.target_bits or stored
    if relation == "quantized" or bits <= _MOST_QUANTIZED_BITS:
        wording = "At {bits} bits a weight, drafters kept from 58% to all of their accepted length. Measure it."
        notice = Notice("low_bit_transfer", "note", wording, {"bits": bits}) if bits < _LOW_BITS else None
        times = share * (_FOUR_BITS / min(bits, _MOST_QUANTIZED_BITS)) ** 3
        yield judged_effect("four_bit_target", "A quantized copy of its target", notice, times)
    if relation in _TRANSFERS:
        label, notice = _TRANSFERS[relation]
        yield judged_effect(relation, label, None if method.is_whole_model else notice, share)
