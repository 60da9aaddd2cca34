"""What the traffic does to any drafter: temperature, thinking, tool calls and long prompts."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from dspark_calc.acceptance.constants import Constants
from dspark_calc.acceptance.estimate import Effect
from dspark_calc.core.results import Notice
from dspark_calc.scenario.serving import ServingInputs

PAPER_TEMPERATURE = 1.0
_FAR_BEYOND = 1.5
"""A context this many times the longest in training draws a warning."""
_AGENT_DOUBT = 0.3
"""Sources put tool calls from a tenth below chat to a third above it."""
_THINKING_DOUBT = 0.2
_THINKING_SHARE_ON_PROSE = 0.5
"""It was measured on maths alone, where thinking turns formulas into prose. Chat is prose already. A judgement."""


class Traffic(NamedTuple):
    """All that an estimate reads of Serve's inputs."""

    workload: str
    temperature: float
    thinking: bool
    context_tokens: float
    """Halfway through the answer."""


def traffic_of(inputs: ServingInputs) -> Traffic:
    return Traffic(
        inputs.workload, inputs.temperature, inputs.thinking, inputs.prompt_tokens + inputs.answer_tokens / 2
    )


def traffic_effects(traffic: Traffic, constants: Constants) -> Iterator[Effect]:
    """For a length from the paper's table, and a drafter that was trained for this traffic's thinking mode."""
    yield from agent_effects(traffic, constants)
    yield from temperature_effects(traffic, PAPER_TEMPERATURE, constants)
    yield from thinking_effects(traffic, False, constants)


def temperature_effects(traffic: Traffic, measured_at: float, constants: Constants) -> Iterator[Effect]:
    if traffic.temperature != measured_at:
        # Nobody measured above 1.
        doubt = constants.greedy_shift * max(traffic.temperature - 1, 0)
        shift = constants.greedy_shift * (measured_at - traffic.temperature)
        yield Effect(f"Temperature {traffic.temperature:g}, not {measured_at:g}", shift, below=2 * doubt)


def thinking_effects(traffic: Traffic, measured_with: bool, constants: Constants) -> Iterator[Effect]:
    """For a drafter that was trained in the mode that it serves."""
    if traffic.thinking != measured_with:
        is_prose = traffic.workload in ("chat", "agent")
        shift = constants.thinking_shift * (_THINKING_SHARE_ON_PROSE if is_prose else 1)
        label, sign = ("Thinking", 1) if traffic.thinking else ("No thinking", -1)
        yield Effect(label, sign * shift, below=_THINKING_DOUBT, is_judged=is_prose)


def agent_effects(traffic: Traffic, constants: Constants) -> Iterator[Effect]:
    """For a length that was measured on chat."""
    if traffic.workload == "agent":
        yield Effect("Tool calls, not chat", constants.agent_shift, below=_AGENT_DOUBT, above=_AGENT_DOUBT)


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
