"""Serve's verdict and its four figures."""

from collections.abc import Iterator

from dspark_calc.core.results import Certainty
from dspark_calc.render import formats
from dspark_calc.render.blocks import Figure, Tone
from dspark_calc.serving import ServingPlan
from dspark_calc.serving.capacity import Fleet
from dspark_calc.serving.cluster import device_usd_per_hour
from dspark_calc.serving.result import Timing, Verdict
from dspark_calc.serving.service import is_at_desk
from dspark_calc.views import serving_words as words
from dspark_calc.views.serving_words import TONES, derived, load, price, price_span, speed, times, times_range

_VERDICTS = {"faster": "Faster", "slower": "Slower", "too_close": "Too close to call"}
_AT_FLOOR = {"faster": "More users", "slower": "Fewer users", "too_close": "Too close to call"}
_AGAINST_BASELINE = {"faster": "it still wins", "slower": "it loses", "too_close": "it is a toss-up"}
_MOST_FIGURES = 4


def sentence(plan: ServingPlan) -> str:
    if not (plan.plain and plan.speculative):
        alone = " The target alone does: its figures are below." if plan.plain else ""
        return f"Does not fit {load(plan)}, so no speedup is quoted.{alone}"
    text = _floor_sentence(plan) if _is_at_floor(plan) else _speed_sentence(plan, plan.plain, plan.speculative)
    text += f" The drafter is {words.drafter_name(plan.drafter)}." if plan.speculation else ""
    if plan.runs:
        return text
    cannot = "It failed when you ran it" if _has_failed(plan) else f"{plan.service.engine.name} cannot run this"
    return f"{cannot}. If it ran: {text[0].lower()}{text[1:]}"


def tone(plan: ServingPlan) -> Tone:
    if not (plan.runs and plan.meets_floor):
        return "bad"
    if plan.speculation and _is_at_floor(plan):
        return TONES[_floor_verdict(plan)]
    return TONES[plan.baseline.verdict if plan.baseline else plan.verdict]


def _has_failed(plan: ServingPlan) -> bool:
    return plan.refusal is not None and plan.refusal.code == "failed_run"


def _is_one_machine(plan: ServingPlan) -> bool:
    return plan.deployment.cluster.count == 1 and is_at_desk(plan.service.scenario)


def _is_at_floor(plan: ServingPlan) -> bool:
    return plan.service.fills_to_floor(plan.acceptance.draft_tokens)


def _speed_sentence(plan: ServingPlan, plain: Timing, timing: Timing) -> str:
    after, before = _speeds(plan, plain, timing)
    if not (plan.speculation and plan.speedup and plan.answer_speedup):
        return f"Without a drafter: {'' if plan.basis == 'measured' else 'about '}{after} tokens/s each, {load(plan)}."
    if _is_one_machine(plan):
        found = (
            f"{'you measured' if plan.measurement else 'about'} {after} tokens/s with the drafter and {before} without"
        )
    elif plan.measurement:
        found = (
            f"you measured {times(plan.speedup, 2)} in decode, or {times(plan.answer_speedup, 2)} for a whole answer"
        )
    else:
        found = f"a whole answer at about {times(plan.answer_speedup)} the speed"
    text = f"{_VERDICTS[plan.verdict]}: {found}, {load(plan)}."
    if baseline := plan.baseline:
        over = times(baseline.answer_over_baseline.middle)
        text += f" Against {words.baseline_name(plan)} {_AGAINST_BASELINE[baseline.verdict]}, at about {over}."
    return text


def _speeds(plan: ServingPlan, plain: Timing, timing: Timing) -> tuple[str, str]:
    measured = plan.basis == "measured", plan.service.plain_basis == "measured"
    after, before = timing.tokens_per_second_per_user, plain.tokens_per_second_per_user
    return speed(after, measured=measured[0]), speed(before, measured=measured[1])


def _floor_sentence(plan: ServingPlan) -> str:
    floor = f"your floor of {formats.typed(plan.service.inputs.min_tokens_per_second or 0, 'tokens/s')}"
    devices, fleet, today = words.hardware(plan.deployment.cluster), plan.fleet, _today(plan)
    if fleet is None:
        return f"Too slow: not even one user gets {floor} on {devices}."
    takes = f"a replica on {devices} takes about {formats.plural(fleet.users, 'user')} at {floor}"
    if plan.speculation is None:
        return f"Without a drafter, {takes}."
    if today is None:
        return f"Only the drafter is fast enough: with it, {takes}."
    text = f"{_AT_FLOOR[_floor_verdict(plan)]}: with the drafter {takes}, against {today.users:,} {_without(plan)}."
    if fleet.replicas and fleet.replicas == today.replicas:
        text += f" Your traffic needs {formats.plural(fleet.replicas, 'replica')} either way, so nothing is saved."
    return text


def _today(plan: ServingPlan) -> Fleet | None:
    """What the user already runs is the baseline. An MTP layer that they could turn on is only a row."""
    return plan.capacity.baseline if plan.baseline and plan.baseline.kind == "typed" else plan.capacity.plain


def _without(plan: ServingPlan) -> str:
    return "today" if plan.baseline and plan.baseline.kind == "typed" else "without"


def _floor_verdict(plan: ServingPlan) -> Verdict:
    today, fleet = _today(plan), plan.fleet
    if not (today and fleet and plan.speedup_low and plan.speedup_high):
        return "faster" if fleet else "slower"
    low, high = (each.users if each else 0 for each in map(plan.fleet_at, (plan.speedup_low, plan.speedup_high)))
    return "faster" if low > today.users else "slower" if high < today.users else "too_close"


def figures(plan: ServingPlan) -> list[Figure]:
    if not (plan.plain and plan.speculative):
        none = Figure("speedup", "Speedup", None, "None", "The load does not fit.", opens="memory")
        return [none, _memory(plan), *_host(plan)]
    scenario, gains = plan.service.scenario, list(_speedups(plan))
    money = list(_costs(plan, plan.fleet)) if plan.fleet and words.shows_prices(scenario) else []
    if plan.fleet and scenario.serving.min_tokens_per_second:
        found = [*gains[:1], *money, _users(plan, plan.fleet), _tpot(plan, plan.speculative)]
    elif _is_one_machine(plan):
        found = [
            _speed(plan, plan.plain, plan.speculative),
            *gains[:1],
            *money,
            _memory(plan),
            *_host(plan),
            *gains[1:],
        ]
    else:
        found = [*gains[: 3 - len(money)], _tpot(plan, plan.speculative), *money]
    return [*found, *[_memory(plan)] * (_memory(plan) not in found)][:_MOST_FIGURES]


def _certainty(plan: ServingPlan) -> Certainty:
    return plan.basis


def _speedups(plan: ServingPlan) -> Iterator[Figure]:
    answer, decode = plan.answer_range, plan.decode_range
    if not (plan.speculation and answer and decode):
        return
    decimals, certainty = 2 if plan.measurement else 1, _certainty(plan)
    how = {"measured": "on a repeat", "calibrated": "as your measurements suggest", "estimated": "with prefill"}
    text, detail = times(answer.middle, decimals), f"{times_range(answer.low, answer.high)}, {how[plan.basis]}"
    yield Figure("answer_speedup", "Whole answer", answer.middle, text, detail, certainty, TONES[plan.verdict], "speed")
    text, detail = times(decode.middle, decimals), times_range(decode.low, decode.high)
    yield Figure("speedup", "Decode speedup", decode.middle, text, detail, certainty, opens="round")


def _speed(plan: ServingPlan, plain: Timing, timing: Timing) -> Figure:
    (after, before), value = _speeds(plan, plain, timing), timing.tokens_per_second_per_user
    detail = f"decoding; {before} without" if plan.speculation else "decoding"
    return Figure(
        "tokens_per_second_per_user", "Tokens a second", value, after, detail, _certainty(plan), opens="speed"
    )


def _tpot(plan: ServingPlan, timing: Timing) -> Figure:
    text, without = formats.apart(timing.tpot_seconds, (plan.plain or timing).tpot_seconds, formats.duration)
    first_token = f"TTFT roughly {formats.duration(timing.first_token_seconds)}"
    detail = f"{without} without; {first_token}" if plan.speculation else first_token
    # A typed decode speed leaves the pauses for other users' prefill to the model.
    is_modelled = plan.service.inputs.users > 1 and plan.service.typed_baseline and plan.basis == "measured"
    certainty: Certainty = "calibrated" if is_modelled else _certainty(plan)
    return Figure("tpot_seconds", "TPOT", timing.tpot_seconds, text, detail, certainty, opens="speed")


def _users(plan: ServingPlan, fleet: Fleet) -> Figure:
    today = _today(plan)
    detail = f"{today.users if today else 0:,} {_without(plan)}" if plan.speculation else ""
    return Figure("users_at_floor", "Users a replica", fleet.users, f"{fleet.users:,}", detail, opens="capacity")


def _costs(plan: ServingPlan, fleet: Fleet) -> Iterator[Figure]:
    inputs, ends, today = plan.service.inputs, plan.price_range, _today(plan) if plan.speculation else None
    details = [
        price_span(ends),
        f"{price(today.usd_per_million_tokens)} {_without(plan)}" if today else "",
        f"at {formats.money(device_usd_per_hour(inputs) or 0, digits=3)} a GPU hour",
    ]
    key, usd = "usd_per_million_tokens", plan.usd_per_million_tokens
    if inputs.min_tokens_per_second:
        key, usd = "usd_per_million_tokens_at_floor", fleet.usd_per_million_tokens
    sure = derived(plan.basis)
    yield Figure(key, "Per M output tokens", usd, price(usd), "; ".join(filter(None, details)), sure, opens="capacity")
    if fleet.replicas:
        detail = formats.plural(fleet.replicas, "replica")
        detail += f"; {price(today.usd_per_month)} {_without(plan)}" if today else ""
        yield Figure(
            "usd_per_month", "A month", fleet.usd_per_month, price(fleet.usd_per_month), detail, sure, opens="capacity"
        )


def _memory(plan: ServingPlan) -> Figure:
    memory = plan.memory
    detail = f"of {formats.memory(memory.capacity_bytes)}"
    detail += "" if plan.host_layers else f"; room for {formats.plural(memory.max_users, 'user')}"
    tone: Tone = "neutral" if plan.fits else "bad"
    label, text = "GPU memory" if plan.host_layers else "Memory", formats.memory(memory.used.total)
    return Figure("memory_bytes", label, plan.memory_bytes, text, detail, tone=tone, opens="memory")


def _host(plan: ServingPlan) -> Iterator[Figure]:
    if layers := plan.host_layers:
        what = "layers' experts" if plan.deployment.host_experts else "layers"
        detail = f"of {plan.service.target.layers} {what}, in {formats.memory(plan.memory.host_bytes)} of RAM"
        detail += f"; {whole} stay there whole" if (whole := plan.deployment.spilled_layers) else ""
        yield Figure("host_layers", "On the host", layers, str(layers), detail, opens="memory")
