"""The options that need training: every recipe worth its money, served, and weighed against the best free option."""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Changes, Notice
from dspark_calc.decision.advice import PaidVerdict, Training
from dspark_calc.decision.options import Kind, Option, absent, option_of, throughput, unavailable, with_gain
from dspark_calc.decision.ranking import (
    ESTIMATED_TIE,
    MEASURABLE,
    NOTICEABLE,
    best_free,
    faster_at_no_saving,
    is_ahead,
    standing,
)
from dspark_calc.drafter.listings import LISTINGS
from dspark_calc.payback import net_value, plan_payback, requests_to_repay
from dspark_calc.payback.prices import gpu_price
from dspark_calc.payback.saving import Served, served
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.payback import has_own_volume
from dspark_calc.scenario.training import DataInputs
from dspark_calc.training.recipes import Recipe, recipe_steps
from dspark_calc.training.trainers import TRAINERS

_SERVED_AND_PAID_FOR = {"serving.drafter": "planned", "payback.include_training": True}
_LONGEST_SAMPLE_TOKENS = 32_768
_CONTEXT_STEP_TOKENS = 4096
_LENGTHS = ("mean_tokens", "max_tokens", "answer_share")
_NO_PRICE = Notice(
    "training_unpriced",
    "note",
    "Training might gain more, but cannot be weighed: this device has no rental price. Enter a price per device.",
)


def weigh_training(scenario: Scenario, free: Sequence[Option]) -> Generator[None, None, Training]:
    lead = faster_at_no_saving(scenario, free) or best_free(scenario, free)
    by_kind = [(yield from _warm_starts(scenario, free)), (yield from _recipes(scenario, "train", None, free[0]))]
    recipes = tuple(sorted((each for kind in by_kind for each in kind if each.available), key=_cost))
    offers = tuple(_thrifty(kind, lead) for kind in by_kind)
    if not lead.meets_floor:
        return _for_the_floor(Training(offers, recipes))
    better = [each for each in recipes if standing(each) >= standing(lead) and is_ahead(each, lead)]
    if not better:
        return Training(offers, recipes)
    yield
    try:
        return _for_the_money(scenario, lead, better, Training(offers, recipes))
    except InputError as refusal:
        unpriced = Notice("training_unpriced", "note", "Training cannot be weighed. {why}", {"why": refusal.message})
        return Training(offers, recipes, unpriced=unpriced)


def _for_the_floor(found: Training) -> Training:
    """Nothing free meets it, so the cheapest recipe that safely does needs no other return."""
    able = [each for each in found.recipes if each.meets_floor]
    if not able:
        return found
    offer = next((each for each in able if cautious(each).fleet), max(able, key=lambda each: each.gain))
    return _offering(found, "paid_meets_floor", offer)


def _for_the_money(scenario: Scenario, lead: Option, better: Sequence[Option], found: Training) -> Training:
    before, is_own = served(lead.outcome), has_own_volume(scenario)
    repaid = [each for each in better if is_own and net_value(scenario, before, served(each.outcome), _cost(each)) > 0]
    offer = _thrifty(repaid or better, lead)
    verdict: PaidVerdict = "paid_too_dear" if is_own else "paid_needs_volume"
    if repaid and _payback_agrees(scenario.changed(offer.changes)):
        return _offering(found, "paid_wins" if _is_settled(offer, lead) else "paid_might", offer)
    requests = None if repaid else requests_to_repay(scenario, before, served(offer.outcome), _cost(offer))
    unpriced = _NO_PRICE if requests is None and gpu_price(scenario) is None else None
    return _offering(found, verdict, offer)._replace(repays_from_requests_per_day=requests, unpriced=unpriced)


def _payback_agrees(trained: Scenario) -> bool:
    """Its own baseline, or a saving that is typed there, may be the stricter test."""
    payback = plan_payback(trained)
    return payback.floor_missed == "without" or sum(payback.net_by_year) > 0


def _is_settled(offer: Option, lead: Option) -> bool:
    """It wins even at its low end, or a pilot has already told what one can."""
    is_no_loss = offer.measure == "throughput" or (offer.speedup_low or 0) > 1
    return bool(offer.recipe and offer.recipe.piloted) or (
        is_no_loss and cautious_gain(offer) >= NOTICEABLE * lead.gain
    )


def _offering(found: Training, verdict: PaidVerdict, offer: Option) -> Training:
    offers = tuple(offer if each.kind == offer.kind else each for each in found.offers)
    return found._replace(offers=offers, verdict=verdict, offer=offer)


def _thrifty(candidates: Sequence[Option], lead: Option) -> Option:
    """The cheapest that is about as good as the best."""
    top = max(map(standing, candidates))
    able = [each for each in candidates if standing(each) == top]
    best, bar = max(each.gain for each in able), NOTICEABLE * lead.gain
    # Thrift must not cost a recipe its lead over the free options.
    enough = max(best / MEASURABLE, bar if best >= bar else 0)
    return min((each for each in able if each.gain >= enough), key=_cost)


def cautious(option: Option) -> Served:
    """With the accepted length at its low end. The doubt about the hardware is left out: all options share it."""
    plan = option.outcome
    assert plan.speedup and plan.verified_tokens
    lengths = plan.acceptance.range_at(plan.verified_tokens)
    return served(plan, plan.speedup * lengths.low / lengths.middle)


def cautious_gain(option: Option) -> float:
    low = cautious(option)
    if option.measure == "speed":
        return option.gain * served(option.outcome).answer_seconds / low.answer_seconds
    return option.gain * low.fleet.tokens_per_second / throughput(option) if low.fleet else 0


def _cost(option: Option) -> float:
    return option.one_off_cost or 0


def _warm_starts(scenario: Scenario, free: Sequence[Option]) -> Generator[None, None, list[Option]]:
    """From the best published drafter that a trainer takes. One that gains no more is only that drafter again."""
    listed = [each for each in free if each.available and each.id in LISTINGS and LISTINGS[each.id].method.trainable]
    starts = [each for each in listed if any(trainer.starts_from(LISTINGS[each.id]) for trainer in TRAINERS.values())]
    start = max(starts, key=lambda each: each.gain, default=None)
    if start is None:
        return [absent("warm_start", "No published drafter gives a trainer a warm start.")]
    found = yield from _recipes(scenario, "warm_start", start.id, free[0])
    adding = [each for each in found if each.gain >= ESTIMATED_TIE * start.gain]
    return adding or [absent("warm_start", "Training a published drafter further would add nothing here.")]


def _recipes(
    scenario: Scenario, kind: Kind, start_from: str | None, plain: Option
) -> Generator[None, None, list[Option]]:
    """Never empty: where nothing was found, one unavailable option says why."""
    samples, budget_usd = scenario.decide.samples_available, scenario.training.budget_usd

    def refused(code: str, wording: str, **facts: float) -> list[Option]:
        return [unavailable(kind, kind, Notice(code, "problem", wording, facts))]

    if plain.reason:
        return [unavailable(kind, kind, plain.reason)]
    if samples == 0:
        return refused("no_data", "There is no data to train on.")
    if budget_usd == 0:
        return refused("over_budget", "The budget allows free options only.")
    regenerate = not (samples and scenario.decide.own_answers)
    found, over_budget = [], []
    for lengths in _sample_lengths(scenario):
        start = scenario.changed(lengths)
        rated: list[Recipe] = []
        for recipe in recipe_steps(start, most_samples=samples, start_from=start_from, regenerate=regenerate):
            if recipe and budget_usd is not None and recipe.cost > budget_usd:
                over_budget.append(recipe.cost)
            elif recipe and not any(_outdoes(other, recipe) for other in rated):
                rated.append(recipe)
                option = option_of(scenario, kind, kind, {**lengths, **recipe.changes, **_SERVED_AND_PAID_FOR})
                priced = replace(option, recipe=recipe, one_off_cost=recipe.cost) if option.available else option
                found.append(with_gain(priced, plain, plain.measure))
            yield
    if found:
        return found
    if over_budget:
        wording = "The smallest useful run costs about {cheapest_usd}, which is over the budget."
        return refused("over_budget", wording, cheapest_usd=min(over_budget))
    wording = "No trainer reaches a useful accepted length with this model, data and deadline. Train says why."
    return refused("no_recipe", wording)


def _outdoes(other: Recipe, recipe: Recipe) -> bool:
    """No dearer, no deeper and no shorter, so that the recipe need not be served to lose."""
    is_as_quick = other.plan.job.drafter.layers <= recipe.plan.job.drafter.layers
    return is_as_quick and other.cost <= recipe.cost and other.accepted_length >= recipe.accepted_length


def _sample_lengths(scenario: Scenario) -> Iterator[Changes]:
    """As entered. The user's own conversations, while nobody has measured them, may also be as long as the traffic."""
    serving, defaults = scenario.serving, DataInputs()
    tokens = min(serving.prompt_tokens + serving.answer_tokens, _LONGEST_SAMPLE_TOKENS)
    longest = _CONTEXT_STEP_TOKENS * math.ceil(tokens / _CONTEXT_STEP_TOKENS)
    traffic = tokens, longest, min(max(round(serving.answer_tokens / tokens, 2), 0.01), 1)
    entered, usual = (tuple(getattr(data, name) for name in _LENGTHS) for data in (scenario.data, defaults))
    # Using a recipe at the traffic's length enters that length, which must not change what is tried.
    is_open = scenario.decide.samples_available and tokens > defaults.max_tokens and entered in (usual, traffic)
    for lengths in (usual, traffic) if is_open else (entered,):
        yield {f"data.{name}": value for name, value in zip(_LENGTHS, lengths, strict=True)}
