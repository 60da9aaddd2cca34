"""The answer: one sentence and four figures."""

from dspark_calc.render.blocks import Figure, Tone
from dspark_calc.render.formats import disk, duration, memory, money, percent, span
from dspark_calc.serving import ServingPlan
from dspark_calc.training import TrainingPlan
from dspark_calc.views.train.served import speedup_phrase
from dspark_calc.views.train.words import UNKNOWN, by_rule, hardware, length_text, trainer_name

_BOTTLENECKS = {
    "link": "the link between the GPUs",
    "disk": "the disk",
    "capture": "the GPUs that run the target",
}


def sentence(plan: TrainingPlan, served: ServingPlan | None, *, in_use: bool) -> str:
    verdict = _verdict(plan)
    if by_rule(plan) or not in_use:
        free = "" if in_use else "The option that you chose needs no training. "
        subject = "By the rule of thumb, it" if by_rule(plan) else "Training your own instead"
        verdict = f"{free}{subject} {'is ' * plan.tight}{verdict[0].lower()}{verdict[1:]}"
    if plan.total_seconds is None or plan.limited_by is None:
        spent = "How long it takes is unknown."
    else:
        cost = "" if plan.total_cost is None else f" and {money(plan.total_cost)}"
        opening = "About" if plan.runs else "It would take about"
        limit = "" if plan.limited_by == "gpu" else f", limited by {_BOTTLENECKS[plan.limited_by]}"
        spent = f"{opening} {duration(plan.total_seconds)}{cost}{limit}."
    if not plan.runs:
        return f"{verdict} {spent}"
    length = f"{length_text(plan.accepted_length, 2)} at k = {plan.job.drafter.block_size}"
    return f"{verdict} {spent} That buys an accepted length near {length}{speedup_phrase(served)}."


def _verdict(plan: TrainingPlan) -> str:
    if not plan.fits:
        training = plan.stage("train")
        what = "" if training and not training.fits else " (the target is too large)"
        return f"Does not fit on {hardware(plan)}{what}{'' if plan.disk_fits else ', nor on the disk'}."
    fits = f"{'A tight fit' if plan.tight else 'Fits'} on {hardware(plan)}"
    if not plan.disk_fits:
        return f"{fits}, but not on the disk."
    if not plan.supported:
        return f"{fits}, but {trainer_name(plan)} cannot run it as shipped."
    return f"{fits}." if plan.runs else f"{fits}, but will not run as entered."


def tone(plan: TrainingPlan, served: ServingPlan | None) -> Tone:
    if not plan.runs:
        return "bad"
    in_vain = served is not None and (served.verdict in ("slower", "too_close") or (served.fits and not served.runs))
    warned = any(notice.level == "warning" for notice in plan.notices)
    return "caution" if by_rule(plan) or warned or in_vain else "good"


def headline_figures(plan: TrainingPlan) -> list[Figure]:
    return [_time(plan), _cost(plan), _memory(plan), _cache(plan)]


def _time(plan: TrainingPlan) -> Figure:
    spread = plan.seconds_range
    if spread is None:
        return Figure("total_seconds", "Time", None, UNKNOWN, "needs a compute rate", tone="caution", opens="time")
    detail = "by the rule of thumb" if by_rule(plan) else span(spread.low, spread.high, duration)
    return Figure("total_seconds", "Time", plan.total_seconds, duration(spread.middle), detail, opens="time")


def _cost(plan: TrainingPlan) -> Figure:
    spread = plan.cost_range
    if spread is None:
        detail = "needs a compute rate" if plan.total_seconds is None else "needs a price"
        return Figure("total_cost", "Cost", None, UNKNOWN, detail, tone="caution", opens="money")
    detail = "by the rule of thumb" if by_rule(plan) else span(spread.low, spread.high, money)
    mood: Tone = "caution" if plan.over_budget else "neutral"
    return Figure("total_cost", "Cost", plan.total_cost, money(spread.middle), detail, tone=mood, opens="money")


def _memory(plan: TrainingPlan) -> Figure:
    share = plan.peak_memory_bytes / plan.capacity_bytes
    mood: Tone = "bad" if share > 1 else "caution" if plan.tight else "neutral"
    text, detail = memory(plan.peak_memory_bytes), f"{percent(share)} of {memory(plan.capacity_bytes)}"
    return Figure("peak_memory_bytes", "GPU memory", plan.peak_memory_bytes, text, detail, "estimated", mood, "memory")


def _cache(plan: TrainingPlan) -> Figure:
    free_bytes = plan.job.machine.disk_bytes
    if plan.job.online:
        text, detail = "none", f"online; {disk(plan.disk_bytes)} of other files"
    else:
        text = disk(plan.cache_bytes)
        detail = f"of {disk(free_bytes)} of disk" if free_bytes else f"{disk(plan.cache_bytes_per_token)} a token"
    mood: Tone = "neutral" if plan.disk_fits else "bad"
    return Figure("cache_bytes", "Cache", plan.cache_bytes, text, detail, "exact", mood, "disk")
