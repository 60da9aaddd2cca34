"""Serve's verdict and its four figures."""

from dspark_calc.core.results import Certainty
from dspark_calc.render import formats
from dspark_calc.render.blocks import Figure, Tone
from dspark_calc.serving import ServingPlan
from dspark_calc.serving.result import Timing
from dspark_calc.views.serving_words import TONES, baseline_name, load, price, speed, times, times_range

_VERDICTS = {"faster": "Faster", "slower": "Slower", "too_close": "Too close to call"}
_AGAINST_BASELINE = {"faster": "it still wins", "slower": "it loses", "too_close": "it is a toss-up"}


def sentence(plan: ServingPlan) -> str:
    if not (plan.plain and plan.speedup and plan.answer_speedup):
        alone = " The target alone does: its figures are below." if plan.plain else ""
        return f"Does not fit {load(plan)}, so no speedup is quoted.{alone}"
    if plan.speculation is None:
        text = f"Without a drafter: about {speed(1 / plan.plain.tpot_seconds)} tokens/s each, {load(plan)}."
    elif plan.measurement:
        gains = f"{times(plan.speedup, 2)} in decode, or {times(plan.answer_speedup, 2)} for a whole answer"
        text = f"{_VERDICTS[plan.verdict]}: you measured {gains}, {load(plan)}."
    else:
        text = (
            f"{_VERDICTS[plan.verdict]}: a whole answer at about {times(plan.answer_speedup)} the speed, {load(plan)}."
        )
    if baseline := plan.baseline:
        over = times(baseline.answer_over_baseline.middle)
        text += f" Against {baseline_name(plan)} {_AGAINST_BASELINE[baseline.verdict]}, at about {over}."
    return (
        text
        if plan.runs
        else f"{plan.deployment.engine.name} cannot run this. If it could: {text[0].lower()}{text[1:]}"
    )


def tone(plan: ServingPlan) -> Tone:
    return TONES[plan.baseline.verdict if plan.baseline else plan.verdict] if plan.runs else "bad"


def figures(plan: ServingPlan) -> list[Figure]:
    answer = plan.answer_range
    if not (answer and plan.speedup and plan.speedup_low and plan.speedup_high and plan.speculative and plan.plain):
        return [Figure("speedup", "Speedup", None, "None", "The load does not fit.", opens="memory"), _memory(plan)]
    if plan.speculation is None:
        return [_tpot(plan.plain, None), _cost(plan.plain, None), _memory(plan)]
    decimals, repeat = (2, " on a repeat") if plan.measurement else (1, "")
    certainty: Certainty = "measured" if plan.measurement else "estimated"
    return [
        Figure(
            "answer_speedup",
            "Whole answer",
            answer.middle,
            times(answer.middle, decimals),
            f"{times_range(answer.low, answer.high)}, with prefill",
            tone=TONES[plan.verdict],
            opens="speed",
        ),
        Figure(
            "speedup",
            "Decode speedup",
            plan.speedup,
            times(plan.speedup, decimals),
            times_range(plan.speedup_low, plan.speedup_high) + repeat,
            certainty,
            opens="round",
        ),
        _tpot(plan.speculative, plan.plain),
        _cost(plan.speculative, plan.plain),
    ]


def _tpot(timing: Timing, plain: Timing | None) -> Figure:
    text, without = formats.apart(timing.tpot_seconds, (plain or timing).tpot_seconds, formats.duration)
    first_token = f"TTFT roughly {formats.duration(timing.first_token_seconds, 1)}"
    detail = f"{without} without; {first_token}" if plain else first_token
    return Figure("tpot_seconds", "TPOT", timing.tpot_seconds, text, detail, opens="speed")


def _cost(timing: Timing, plain: Timing | None) -> Figure:
    usd = timing.usd_per_million_tokens
    if usd is None:
        text, detail = "No price", "enter a price per device"
    elif plain and plain.usd_per_million_tokens is not None:
        text, without = formats.apart(usd, plain.usd_per_million_tokens, formats.money)
        detail = f"{without} without, at this load"
    else:
        text, detail = price(usd), "at this load"
    return Figure("usd_per_million_tokens", "Per million tokens", usd, text, detail, opens="capacity")


def _memory(plan: ServingPlan) -> Figure:
    memory = plan.memory
    detail = f"of {formats.memory(memory.capacity_bytes)}; room for {formats.plural(memory.max_users, 'user')}"
    tone: Tone = "neutral" if plan.fits else "bad"
    text = formats.memory(memory.used.total)
    return Figure("memory_bytes", "Memory", plan.memory_bytes, text, detail, tone=tone, opens="memory")
