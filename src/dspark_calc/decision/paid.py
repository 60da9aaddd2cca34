"""The options that need training: every recipe worth its money, served."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from dspark_calc.core.results import Changes, Notice
from dspark_calc.decision.options import Kind, Option, absent, option_of, unavailable
from dspark_calc.drafter.listings import LISTINGS
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.training import DataInputs
from dspark_calc.training.recipes import search_recipes, survey_setups
from dspark_calc.training.search.space import Setup
from dspark_calc.training.trainers import TRAINERS

_SERVED_AND_PAID_FOR = {"serving.drafter": "planned", "payback.include_training": True}
_LONGEST_SAMPLE_TOKENS = 32_768
_CONTEXT_STEP_TOKENS = 4096


def paid_options(scenario: Scenario, free: Sequence[Option]) -> Iterator[Option | Setup]:
    """Each setup that the search tries, as its small steps, and then an option for each recipe.

    Each kind gets at least one option, which is unavailable where nothing was found.
    """
    listed = [each for each in free if each.available and each.id in LISTINGS and LISTINGS[each.id].method.trainable]
    starts = [each for each in listed if any(trainer.starts_from(LISTINGS[each.id]) for trainer in TRAINERS.values())]
    if start := max(starts, key=lambda each: each.gain, default=None):
        yield from _recipes(scenario, "warm_start", start.id, free[0])
    else:
        yield absent("warm_start", "No published drafter gives a trainer a warm start.")
    yield from _recipes(scenario, "train", None, free[0])


def _recipes(scenario: Scenario, kind: Kind, start_from: str | None, plain: Option) -> Iterator[Option | Setup]:
    samples, budget_usd = scenario.decide.samples_available, scenario.training.budget_usd
    if plain.reason or samples == 0:
        yield unavailable(kind, kind, plain.reason or Notice("no_data", "problem", "There is no data to train on."))
        return
    regenerate = samples is None or not scenario.decide.own_answers
    found, over_budget = False, []
    for lengths in _sample_lengths(scenario):
        start = scenario.changed(lengths)
        search = partial(search_recipes, start, most_samples=samples, start_from=start_from, regenerate=regenerate)
        yield from survey_setups(start, most_samples=samples, start_from=start_from, regenerate=regenerate)
        for recipe in search(budget_usd=budget_usd):
            found = True
            yield option_of(scenario, kind, kind, {**lengths, **recipe.changes, **_SERVED_AND_PAID_FOR}, recipe)
        over_budget += [] if found else [recipe.cost for recipe in search(budget_usd=None)]
    if found:
        return
    if cheapest := min(over_budget, default=None):
        wording = "The smallest useful run costs about {cheapest_usd}, which is over the budget."
        yield unavailable(kind, kind, Notice("over_budget", "problem", wording, {"cheapest_usd": cheapest}))
    else:
        wording = "No trainer reaches a useful accepted length with this model, data and deadline. Train says why."
        yield unavailable(kind, kind, Notice("no_recipe", "problem", wording))


def _sample_lengths(scenario: Scenario) -> Iterator[Changes]:
    """As entered. The user's own conversations, while nobody has measured them, may also be as long as the traffic."""
    yield {}
    data, usual, serving = scenario.data, DataInputs(), scenario.serving
    context = serving.prompt_tokens + serving.answer_tokens
    is_unmeasured = (data.mean_tokens, data.max_tokens) == (usual.mean_tokens, usual.max_tokens)
    if scenario.decide.samples_available and is_unmeasured and context > data.max_tokens:
        tokens = min(context, _LONGEST_SAMPLE_TOKENS)
        yield {
            "data.mean_tokens": tokens,
            "data.max_tokens": _CONTEXT_STEP_TOKENS * math.ceil(tokens / _CONTEXT_STEP_TOKENS),
            "data.answer_share": min(max(round(serving.answer_tokens / tokens, 2), 0.01), 1),
        }
