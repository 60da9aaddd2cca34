"""The accepted length of what needs no drafter of its own: the target's MTP layer, and n-gram lookup."""

from functools import cache
from statistics import median

from dspark_calc.acceptance.constants import FITTED
from dspark_calc.acceptance.curve import Curve
from dspark_calc.acceptance.estimate import Effect, Estimate, estimate_from
from dspark_calc.acceptance.paper import measured_curve, paper_curve
from dspark_calc.acceptance.relation import relation_effects
from dspark_calc.acceptance.traffic import (
    PAPER_TEMPERATURE,
    agent_effects,
    temperature_effects,
    thinking_effects,
    traffic_of,
)
from dspark_calc.catalog import load
from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Notice
from dspark_calc.drafter.methods import METHODS
from dspark_calc.scenario import Scenario
from dspark_calc.target import Target

_MTP, _NGRAM = METHODS["mtp"], METHODS["ngram"]
LOOKUP_DRAFT_TOKENS = _NGRAM.usual_draft_tokens
"""The k of `serving.lookup_length`, which is a mean over all steps, with a match or without."""

# Judgements, all of them. docs/acceptance.md says what each rests on.
_MTP_SPREAD = Effect("Another target and other prompts", 0, below=0.7, above=0.7, is_judged=True)
_ONE_STEP_FADING = 0.5
"""A head that was trained for one token has this share of its odds at each later one."""
_LOOKUP = Curve((0.22, 2.3))
"""About one step in five finds a match that holds. Once one does, the copy goes on seven times in ten."""
_REPLAY_SPREAD = Effect("Live traffic, not your data set", 0, below=0.2, above=0.15, is_judged=True)


def mtp_length(scenario: Scenario, target: Target) -> Estimate:
    """Thinking and long prompts cost nothing here: the layer was trained with its target, on all that it saw."""
    traffic = traffic_of(scenario.serving)
    is_multi_step = target.family.startswith(tuple(load("acceptance")["mtp"]["multi_step_families"]))
    wording = (
        "MTP's accepted length comes from other models' published runs, which differ widely. "
        "It costs nothing to turn it on and measure."
    )
    effects = [
        _MTP_SPREAD._replace(notice=Notice("mtp_length_inferred", "note", wording)),
        *agent_effects(traffic, FITTED),
        *temperature_effects(traffic, PAPER_TEMPERATURE, FITTED),
        *relation_effects(scenario, target),
    ]
    label = "The median of published MTP runs" + ("" if is_multi_step else ", fading after one token")
    return estimate_from("mtp", _mtp_curve(traffic.workload, is_multi_step), label, effects, _MTP.usual_draft_tokens)


@cache
def _mtp_curve(workload: str, is_multi_step: bool) -> Curve:
    shift = median(
        measured_curve(_MTP, workload, run["lengths"], run["draft_tokens"]).shift
        - FITTED.greedy_shift * (PAPER_TEMPERATURE - run.get("temperature", PAPER_TEMPERATURE))
        for run in load("acceptance")["mtp"]["runs"]
    )
    first, *later = paper_curve(_MTP, workload).odds
    return Curve((first, *(odds * (1 if is_multi_step else _ONE_STEP_FADING) for odds in later)), shift)


def lookup_length(scenario: Scenario) -> Estimate:
    """A replay on the user's own answers has their temperature and thinking in it already."""
    if (replayed := scenario.serving.lookup_length) is not None:
        if replayed > LOOKUP_DRAFT_TOKENS + 1:
            message = (
                f"This is measured with {LOOKUP_DRAFT_TOKENS} draft tokens, so it is {LOOKUP_DRAFT_TOKENS + 1} at most."
            )
            raise InputError(message, "serving.lookup_length")
        start = _LOOKUP.through(replayed, LOOKUP_DRAFT_TOKENS)
        return estimate_from("replayed", start, "Replayed on your data set", [_REPLAY_SPREAD], LOOKUP_DRAFT_TOKENS)
    traffic = traffic_of(scenario.serving)
    low, usual, high = load("acceptance")["lookup"]["lengths"][traffic.workload]
    start = _LOOKUP.through(usual, LOOKUP_DRAFT_TOKENS)
    wording = (
        "n-gram lookup gains only where answers repeat their prompts or themselves, so its length is a judgement. "
        "Read a file of your conversations to measure it."
    )
    repetition = Effect(
        "How much your answers repeat",
        0,
        below=-start.shift_to(low, LOOKUP_DRAFT_TOKENS),
        above=start.shift_to(high, LOOKUP_DRAFT_TOKENS),
        is_judged=True,
        notice=Notice("lookup_length_inferred", "note", wording),
    )
    effects = [repetition, *temperature_effects(traffic, 0, FITTED), *thinking_effects(traffic, False, FITTED)]
    return estimate_from("lookup", start, "Judged from published n-gram runs", effects, LOOKUP_DRAFT_TOKENS)
