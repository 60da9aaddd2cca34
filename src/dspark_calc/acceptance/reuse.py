"""The accepted length of a drafter that exists already, on the user's own model and traffic."""

from collections.abc import Iterator
from functools import cache

from dspark_calc.acceptance.constants import FITTED
from dspark_calc.acceptance.curve import Curve
from dspark_calc.acceptance.estimate import Effect, Estimate, estimate_from
from dspark_calc.acceptance.paper import measured_curve, measured_workload, paper_curve
from dspark_calc.acceptance.relation import relation_effects
from dspark_calc.acceptance.traffic import (
    PAPER_TEMPERATURE,
    Traffic,
    agent_effects,
    long_prompt_effects,
    temperature_effects,
    thinking_effects,
    traffic_effects,
    traffic_of,
)
from dspark_calc.acceptance.untrained import lookup_length, mtp_length
from dspark_calc.core.results import Notice
from dspark_calc.drafter.listings import LISTINGS, Listing
from dspark_calc.drafter.methods import Method
from dspark_calc.drafter.model import Drafter, PublishedLengths
from dspark_calc.scenario import Scenario
from dspark_calc.target import Target

# Judgements, all of them. docs/acceptance.md says what each rests on.
USUAL_TRAINED_TOKENS = 8192
_OWN_PROMPTS = Effect("Your prompts, not the benchmark's", 0, below=0.3, above=0.2, is_judged=True)
_WEAK_FIGURE = Effect("Measured on few prompts, or at an unstated k", 0, below=0.4, above=0.15, is_judged=True)
_OTHER_WORKLOAD = Effect("Not measured on this workload", 0, below=0.3, above=0.3, is_judged=True)
_UNKNOWN_MODE = Effect("Perhaps not trained for thinking", 0, below=0.5, is_judged=True)
_OTHER_MODE_SHIFT, _OTHER_MODE_BELOW, _OTHER_MODE_ABOVE = -0.4, 0.5, 0.3
_UNKNOWN_TRAINING_SHIFT, _UNKNOWN_TRAINING_BELOW, _UNKNOWN_TRAINING_ABOVE = -0.25, 0.65, 0.65


def existing_length(scenario: Scenario, target: Target, drafter: Drafter) -> Estimate:
    if not drafter.method.has_weights:
        return lookup_length(scenario)
    if drafter.kind == "bundled":
        return bundled_length(scenario, target, drafter.method, drafter.block_size)
    if drafter.listing:
        return reused_length(scenario, target, drafter)
    return checkpoint_length(scenario, target, drafter.method, drafter.block_size, drafter.window_tokens)


def reused_length(scenario: Scenario, target: Target, drafter: Drafter) -> Estimate:
    """From its publisher's figures, brought to the user's k, temperature and thinking; else from its method."""
    published = drafter.listing
    assert published
    if not published.method.full_budget_lengths:
        return mtp_length(scenario, target)
    traffic, lengths, block = traffic_of(scenario.serving), published.lengths, drafter.block_size
    effects = [
        *_thinking_effects(traffic, published),
        *_context_effects(traffic, published.trained_tokens, published.window_tokens),
        *relation_effects(scenario, target),
    ]
    if lengths is None:
        return _inferred(traffic, published.method, effects, block)
    effects = [*_measurement_effects(traffic, lengths), *effects]
    start = _published_curve(published.id, traffic.workload)
    return estimate_from("published", start, "Its publisher's figure", effects, block)


def checkpoint_length(
    scenario: Scenario, target: Target, method: Method, block_size: int, window_tokens: int | None
) -> Estimate:
    """For a drafter of which only the shape is known."""
    if method.is_whole_model:
        effects = [_OWN_PROMPTS, *temperature_effects(traffic_of(scenario.serving), 0, FITTED)]
        return estimate_from("inferred", Curve((2.6,)), "Published runs of small models", effects, 3)
    if not method.full_budget_lengths:
        return mtp_length(scenario, target)
    traffic = traffic_of(scenario.serving)
    effects = [
        *_thinking_effects(traffic, None),
        *_context_effects(traffic, None, window_tokens),
        *relation_effects(scenario, target),
    ]
    return _inferred(traffic, method, effects, block_size)


def bundled_length(scenario: Scenario, target: Target, method: Method, block_size: int) -> Estimate:
    """The target's makers trained it in full and for every mode. DeepSeek-V4's measured within 2% of the table."""
    traffic = traffic_of(scenario.serving)
    effects = [
        Effect("Another target and other prompts", 0, below=0.45, above=0.3, is_judged=True),
        *traffic_effects(traffic, FITTED),
        *relation_effects(scenario, target),
    ]
    start = paper_curve(method, traffic.workload)
    return estimate_from("inferred", start, f"The paper's {method.label}", effects, block_size)


def _inferred(traffic: Traffic, method: Method, effects: list[Effect], block_size: int) -> Estimate:
    wording = (
        "No accepted length is published for this drafter. It is taken as a little below the paper's {method}, "
        "with a wide range. Measure it before you rely on it."
    )
    unknown = Effect(
        "Unknown training",
        _UNKNOWN_TRAINING_SHIFT,
        _UNKNOWN_TRAINING_BELOW,
        _UNKNOWN_TRAINING_ABOVE,
        is_judged=True,
        notice=Notice("length_inferred", "note", wording, {"method": method.label}),
    )
    first = [unknown, *agent_effects(traffic, FITTED), *temperature_effects(traffic, PAPER_TEMPERATURE, FITTED)]
    start = paper_curve(method, traffic.workload)
    return estimate_from("inferred", start, f"The paper's {method.label}", first + effects, block_size)


@cache
def _published_curve(id: str, workload: str) -> Curve:
    listing = LISTINGS[id]
    assert listing.lengths
    return measured_curve(listing.method, workload, listing.lengths.by_workload, listing.lengths.draft_tokens)


def _measurement_effects(traffic: Traffic, lengths: PublishedLengths) -> Iterator[Effect]:
    yield _OWN_PROMPTS
    if lengths.weak:
        yield _WEAK_FIGURE
    if traffic.workload not in lengths.by_workload:
        if measured_workload(traffic.workload) not in lengths.by_workload:
            yield _OTHER_WORKLOAD
        yield from agent_effects(traffic, FITTED)
    if lengths.temperature is not None:
        yield from temperature_effects(traffic, lengths.temperature, FITTED)
        return
    # The figure stands at the default temperature, but it may be a greedy one: so it gains only half below that.
    shift = FITTED.greedy_shift * (PAPER_TEMPERATURE - traffic.temperature)
    doubt = FITTED.greedy_shift * max(traffic.temperature, 0.5)
    yield Effect("Measured at an unstated temperature", min(shift / 2, shift), below=doubt, is_judged=True)


def _thinking_effects(traffic: Traffic, listing: Listing | None) -> Iterator[Effect]:
    """A publisher is taken to measure in the mode that it trained for, and without thinking if it names neither."""
    measured = listing.lengths.thinking if listing and listing.lengths else None
    trained = listing.trained_thinking if listing else None
    if listing and listing.lengths and measured is None:
        measured = trained
    trained = measured if trained is None else trained
    yield from thinking_effects(traffic, bool(measured), FITTED)
    if trained is None and traffic.thinking:
        yield _UNKNOWN_MODE
    elif trained is not None and trained != traffic.thinking and measured != traffic.thinking:
        wording = (
            f"This drafter was trained {'with' if trained else 'without'} thinking, and you serve "
            f"{'without' if trained else 'with'} it. Users report losses of up to a half. The estimate is a "
            "judgement: measure it."
        )
        notice = Notice("other_thinking_mode", "warning" if traffic.thinking else "note", wording)
        yield Effect(
            "Trained for the other mode", _OTHER_MODE_SHIFT, _OTHER_MODE_BELOW, _OTHER_MODE_ABOVE, True, notice
        )


def _context_effects(traffic: Traffic, trained_tokens: int | None, window_tokens: int | None) -> Iterator[Effect]:
    """A drafter that attends to a window sees nothing new in a long prompt, and measured no loss."""
    if window_tokens:
        return
    advice = "A short warm start on long samples restored it in one study."
    if trained_tokens is None:
        advice = "Its training length is not published, so that figure is assumed. Measure on your own prompts."
    yield from long_prompt_effects(traffic, trained_tokens or USUAL_TRAINED_TOKENS, advice, FITTED)
