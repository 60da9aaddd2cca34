"""The recommendation in words: what to do, why, and what would change it."""

from collections.abc import Iterator
from dataclasses import replace

from dspark_calc.core.results import Notice
from dspark_calc.decision import Decision, Option
from dspark_calc.decision.advice import NOTICEABLE
from dspark_calc.decision.free import relatives
from dspark_calc.render import formats
from dspark_calc.render.blocks import Figure, Tone
from dspark_calc.scenario import Scenario
from dspark_calc.serving.deployment import DECODE
from dspark_calc.serving.notices import situation_notices
from dspark_calc.serving.sweeps import first_loss
from dspark_calc.target import target_of
from dspark_calc.views.decide import words
from dspark_calc.views.serving_words import price, times, times_range

_PREFILL_DOMINATES = 0.3
_ADDS = 1.02
_MARGIN = formats.percent(NOTICEABLE - 1)


def sentence(scenario: Scenario, decision: Decision) -> str:
    choice = decision.choice
    if decision.why == "cannot_serve":
        return "This model cannot be served as entered, even without a drafter. Settle that first."
    if choice.is_paid:
        verb = "Warm-start a drafter" if choice.kind == "warm_start" else "Train your own drafter"
        return f"{verb} for about {words.cost_text(choice)}: {words.gain_text(choice)}, well ahead of anything free."
    if choice.kind == "plain":
        opening = "Keep what you have" if (scenario.serving.existing_speedup or 1) > 1 else "Use no drafter"
        text = f"{opening}: nothing free gains enough to notice here."
    else:
        doubt = ", if a short trial confirms it" if (choice.speedup_low or 0) < 1 else ""
        text = f"Use {words.phrase(choice)}{doubt}: {words.gain_text(choice)}, with nothing to train."
    if decision.worth_a_pilot:
        paid = decision.option(decision.worth_a_pilot)
        text += f" {words.capitalized(words.phrase(paid))} might beat that, so run a pilot before you pay."
    elif decision.options[0].is_paid:
        text += " Training would add too little to pay for."
    return text


def tone(decision: Decision) -> Tone:
    if decision.why == "cannot_serve":
        return "bad"
    return (
        "neutral"
        if decision.choice.kind == "plain"
        else "good"
        if (decision.choice.speedup_low or 0) >= 1
        else "caution"
    )


def figures(decision: Decision) -> list[Figure]:
    choice, plain = decision.choice, decision.option("plain")
    if not (choice.speedup and choice.speedup_low and choice.speedup_high):
        return []
    is_plain, bill = choice is plain, choice.recipe.plan.cost_range if choice.recipe else None
    spread = "the baseline" if is_plain else times_range(choice.speedup_low, choice.speedup_high)
    shown = [
        Figure("speedup", "Whole answer", choice.speedup, times(choice.speedup), spread, opens="why"),
        _cost_figure(choice, plain),
        Figure(
            "one_off_cost",
            "Training",
            choice.one_off_cost,
            words.cost_text(choice),
            formats.span(bill.low, bill.high, formats.money) if bill else "none needed",
            "estimated" if bill else "exact",
        ),
    ]
    if (fleet := choice.capacity) and fleet.usd_per_month is not None and fleet.replicas:
        before = "" if is_plain or not plain.capacity else f"; {price(plain.capacity.usd_per_month)} without"
        detail = formats.plural(fleet.replicas, "replica") + before
        shown.insert(2, Figure("usd_per_month", "A month", fleet.usd_per_month, price(fleet.usd_per_month), detail))
    return shown


def _cost_figure(choice: Option, plain: Option) -> Figure:
    key, usd, before, where = (
        "usd_per_million_tokens",
        choice.usd_per_million_tokens,
        plain.usd_per_million_tokens,
        "this load",
    )
    if choice.plan and choice.plan.deployment.inputs.min_tokens_per_second and choice.capacity:
        key, usd, where = f"{key}_at_floor", choice.capacity.usd_per_million_tokens, "your floor"
        before = plain.capacity.usd_per_million_tokens if plain.capacity else None
    detail = f"at {where}" if choice is plain or before is None else f"{price(before)} without, at {where}"
    return Figure(
        key, "Per million tokens", usd, price(usd).capitalize(), "enter a price per device" if usd is None else detail
    )


def notices(scenario: Scenario, decision: Decision) -> list[Notice]:
    choice, target = decision.choice, target_of(scenario.target)
    if choice.plan is None:
        return [choice.reason] if choice.reason else []
    # The buttons of these would edit the drafter that is chosen in Serve, which may be another.
    own = [replace(each, remedy="", changes={}) for each in choice.plan.notices if each.level == "warning"]
    found = [*(each for each in own if each.code != "outdated_measurement"), *situation_notices(target, choice.plan)]
    if alike := relatives(scenario, target)[1]:
        wording = "Free drafters exist for models of this shape: {models}. If yours was made from one, say so."
        relation = "fine_tune" if scenario.target.relation == "same" else scenario.target.relation
        changes = {"target.relation": relation, "target.base": alike[0]}
        found.append(
            Notice("same_shape", "note", wording, {"models": ", ".join(alike)}, f"It comes from {alike[0]}", changes)
        )
    return found


def reason(decision: Decision) -> str:
    """Why the best paid option does or does not win."""
    free = decision.best_free
    # A warm start on the very model that its drafter was made for is only that drafter again.
    paid = next(
        each for each in decision.options if each.kind == "train" or (each.is_paid and each.gain > _ADDS * free.gain)
    )
    best = decision.choice if decision.choice.is_paid else decision.option(decision.worth_a_pilot or paid.id)
    if not best.available and (refusal := decision.option("train").reason):
        return f"Training is no option here. {formats.notice_text(refusal)}"
    gain, name = _short(best, best.gain), words.capitalized(words.phrase(best))
    against = f"the best free option, {words.phrase(free)}, gives {_short(free, free.gain)}"
    if free.kind == "plain":
        against = "nothing free does better than today"
    cautious = _short(best, best.cautious_gain)
    endings = {
        "paid_wins": f" Even at the low end of its accepted length it gives {cautious}.",
        "paid_might": f" But at the low end of its accepted length it gives {cautious}.",
        "paid_too_dear": " At this volume the difference does not repay training, integration and upkeep.",
    }
    unnoticed = f" That is not {_MARGIN} better, so nobody would notice what you paid for." * (best.gain > free.gain)
    ending = endings.get(decision.why, unnoticed)
    return f"{name} would cost about {words.cost_text(best)} and give {gain}, where {against}.{ending}"


def _short(option: Option, gain: float) -> str:
    if option.goal == "speed":
        return times(gain, 2)
    return f"a {'saving' if gain >= 1 else 'rise'} of {formats.percent(abs(1 - 1 / gain))}"


def what_would_change(scenario: Scenario, decision: Decision) -> Iterator[str]:
    choice = decision.choice
    leader = choice if choice.draft_tokens else next((each for each in decision.options if each.draft_tokens), None)
    if leader and (plan := leader.plan) and plan.speculation and plan.plain:
        if leader is choice:
            yield from _shorter_length(decision, choice)
        loss = first_loss(plan, plan.speculation)
        if leader is choice and loss and loss > scenario.serving.users:
            yield f"More load: from about {formats.significant(loss, 2)} users a replica, this k makes answers slower."
        prefill = 1 - plan.plain.answer.get(DECODE.id) / plan.plain.answer_seconds
        if prefill > _PREFILL_DOMINATES:
            yield f"Less prefill: it is {formats.percent(prefill)} of an answer, and only prefix caching cuts it."
        elif leader is not choice and scenario.serving.users > 1:
            yield "Fewer users on a replica: verifying drafts needs compute that this load already uses."
    yield from _more_means(scenario, decision)
    if scenario.serving.lookup_length is None and decision.option("ngram").available:
        yield "Answers that copy from their prompts favour n-gram lookup. Drop a data set to measure that."


def _shorter_length(decision: Decision, choice: Option) -> Iterator[str]:
    rival = max(
        (each for each in decision.options if not each.is_paid and each is not choice), key=lambda each: each.gain
    )
    plan = choice.plan
    if (
        plan
        and plan.plain
        and plan.speculative
        and choice.speedup
        and rival.speedup
        and not plan.acceptance.is_measured
    ):
        decoding = plan.speculative.answer.get(DECODE.id)
        spare = plan.plain.answer_seconds / rival.speedup - plan.speculative.answer_seconds
        if spare > 0 and decoding and (length := plan.acceptance.length * decoding / (decoding + spare)) > 1:
            yield (
                f"A measured accepted length under {length:.1f}, where we expect {plan.acceptance.low:.1f} to "
                f"{plan.acceptance.high:.1f}: {words.phrase(rival)} would then be as fast."
            )


def _more_means(scenario: Scenario, decision: Decision) -> Iterator[str]:
    trained = decision.choice if decision.choice.is_paid else decision.option("train")
    samples = scenario.decide.samples_available
    if trained.recipe and samples and trained.recipe.plan.job.data.samples == samples:
        yield f"More data: the recipe uses all {formats.exact(samples)} conversations. Clear that to add public ones."
    if decision.why == "paid_too_dear":
        yield "More traffic: enter your requests a day, since the saving grows with them and the bill does not."
