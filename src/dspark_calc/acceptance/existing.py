"""The accepted length of a drafter that exists already, on the user's own model and traffic."""

from collections.abc import Iterator
from functools import cache
from statistics import fmean

from dspark_calc.acceptance.curve import Curve
from dspark_calc.acceptance.estimate import Basis, Effect, Estimate, Trust, estimate_from, judged_effect, judged_range
from dspark_calc.acceptance.fitted import EVIDENCE, FITTED, Evidence, Subject, subject_of
from dspark_calc.acceptance.paper import measured_curve, measured_levels, measured_workload, usual_curve
from dspark_calc.acceptance.traffic import (
    Traffic,
    agent_effects,
    language_effects,
    long_prompt_effects,
    relation_effects,
    temperature_effects,
    thinking_effects,
    traffic_effects,
    traffic_of,
)
from dspark_calc.catalog.judgements import judged
from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Notice
from dspark_calc.drafter import Drafter
from dspark_calc.drafter.methods import mtp, ngram
from dspark_calc.drafter.model import Listing, PublishedLengths
from dspark_calc.scenario import Scenario
from dspark_calc.target import Target

LOOKUP_DRAFT_TOKENS = ngram.METHOD.usual_draft_tokens
"""The k of `serving.lookup_length`, which is a mean over all steps, with a match or without."""
_LOOKUP = Curve((judged("acceptance.lookup_first_odds"), judged("acceptance.lookup_later_odds")))
_TRAIT_LABELS = {
    "method": "The usual level of its method",
    "variant": "The usual level of its method",
    "size": "Its size",
    "family": "Drafters for this model and its family",
    "target": "Drafters for this model and its family",
    "maker": "Its maker's drafters",
    "drafter": "What was measured on it",
}


def existing_length(scenario: Scenario, target: Target, drafter: Drafter) -> Estimate:
    traffic, listing = traffic_of(scenario.serving), drafter.listing
    if not drafter.method.has_weights:
        return _lookup_length(scenario.serving.lookup_length, traffic)
    subject = subject_of(listing) if listing else _unlisted(scenario, target, drafter)
    # What the target's own makers trained beside it has seen all that the target did.
    is_trained_apart = drafter.method.reads_hidden_states and drafter.kind != "bundled"
    effects = [
        *(_training_effects(traffic, drafter) if is_trained_apart else ()),
        *relation_effects(scenario, target, drafter.method),
    ]
    return length_by_evidence(subject, traffic, drafter.usual_draft_tokens, effects)


def length_by_evidence(subject: Subject, traffic: Traffic, draft_tokens: int, effects: list[Effect]) -> Estimate:
    """Its level is the sum of its traits' levels. Its publisher's figures, where it has any, give the workloads'."""
    evidence, listing, method = EVIDENCE.get(), subject.listing, subject.method
    stated = (
        listing.lengths if listing and listing.lengths and listing.lengths.source not in evidence.left_out else None
    )
    trust: Trust = "others" if subject.own_trait in evidence.measured_by_others else "inferred"
    gap = evidence.on(subject, traffic.workload)
    if listing and stated:
        start, label = _stated_curve(listing, traffic.workload), "Its publisher's figure"
        first = [*_stated_effects(stated, traffic)]
        trust = "others" if trust == "others" or stated.reproduced else "publisher"
        if stated.reproduced:
            gap = 0
        else:
            first.append(_drawn_in(subject, stated, evidence))
            gap -= evidence.on(subject, traffic.workload, by_publisher=True)
    else:
        start, label = (
            usual_curve(method, traffic.workload, subject.family),
            f"A curve from the paper, for {method.label}",
        )
        first = [*_trait_effects(subject, evidence), *traffic_effects(traffic, FITTED)]
    doubt = evidence.doubts["unreported" if trust == "inferred" else "reported"]
    first.append(Effect("Users' prompts, not a benchmark's", gap, below=doubt, above=doubt))
    basis: Basis = "published" if stated else "mtp" if method is mtp.METHOD else "inferred"
    return estimate_from(basis, start, label, first + effects, draft_tokens, evidence=trust)


def conditions_of(stated: PublishedLengths, workload: str) -> Traffic:
    """The traffic on which a length was measured."""
    unstated = judged("acceptance.unstated_temperature")
    return Traffic(workload, unstated if stated.temperature is None else stated.temperature, bool(stated.thinking))


@cache
def levels_of(subject: Subject, stated: PublishedLengths) -> dict[str, float]:
    """By workload, the shift from the method's curve that a report shows, without its temperature and thinking."""

    def curve(workload: str) -> Curve:
        effects = traffic_effects(conditions_of(stated, workload), FITTED)
        return usual_curve(subject.method, workload, subject.family).shifted(sum(each.shift for each in effects))

    return measured_levels(curve, stated.by_workload, stated.draft_tokens)


def _unlisted(scenario: Scenario, target: Target, drafter: Drafter) -> Subject:
    name = scenario.target.base if scenario.target.relation != "same" and scenario.target.base else target.name
    maker = "" if drafter.kind in ("mtp", "bundled") else drafter.hub_id.split("/")[0] or "unknown"
    return Subject(
        drafter.method, name, target.family, None, maker, drafter.model.matmul_params if drafter.model else 0
    )


def _trait_effects(subject: Subject, evidence: Evidence) -> Iterator[Effect]:
    shifts: dict[str, float] = {}
    for trait, count in subject.traits.items():
        label = _TRAIT_LABELS[trait.partition(" ")[0]]
        shifts[label] = shifts.get(label, 0) + count * evidence.levels.get(trait, 0)
    yield from map(Effect, shifts, shifts.values())
    if subject.maker and subject.method.reads_hidden_states and subject.maker_trait not in evidence.levels:
        wording = (
            "No accepted length is known for this drafter or its maker's others. Measure it before you rely on it."
        )
        yield judged_effect("unknown_maker", "Nothing known of its maker", Notice("length_inferred", "note", wording))


@cache
def _stated_curve(listing: Listing, workload: str) -> Curve:
    stated = listing.lengths
    assert stated
    return measured_curve(listing.method, workload, stated.by_workload, stated.draft_tokens)


def _drawn_in(subject: Subject, stated: PublishedLengths, evidence: Evidence) -> Effect:
    levels = levels_of(subject, stated)
    claimed = fmean(level - evidence.on(subject, each, by_publisher=True) for each, level in levels.items())
    return Effect("Drawn toward the lengths of similar drafters", evidence.level_of(subject) - claimed)


def _stated_effects(stated: PublishedLengths, traffic: Traffic) -> Iterator[Effect]:
    then = conditions_of(stated, traffic.workload)
    if traffic.workload not in stated.by_workload:
        if measured_workload(traffic.workload) not in stated.by_workload:
            yield judged_effect("other_workload", "Not measured on this workload")
        yield from agent_effects(traffic, FITTED)
    yield from temperature_effects(traffic, then.temperature, FITTED)
    yield from thinking_effects(traffic, then.thinking, FITTED)


def _training_effects(traffic: Traffic, drafter: Drafter) -> Iterator[Effect]:
    """Where the traffic is unlike what it was trained on."""
    listing = drafter.listing
    stated = listing.lengths if listing else None
    trained = listing.trained_thinking if listing else None
    # A thinking answer ends in a plain one, so a drafter that was trained with thinking has seen both.
    if traffic.thinking and not (trained or (stated and stated.thinking)):
        wording = (
            "This drafter was trained without thinking, and you serve with it. Users report losses of up to a half."
        )
        if trained is None:
            yield judged_effect("unknown_thinking", "Perhaps not trained for thinking")
        else:
            notice = Notice("other_thinking_mode", "warning", wording)
            yield judged_effect("untrained_thinking", "Trained without thinking", notice)
    # A reduced vocabulary holds the commonest tokens of its training data, which is mostly English.
    by_vocabulary = ("english",) if drafter.has_shape and drafter.draft_vocab < drafter.vocab_size else None
    yield from language_effects(traffic, (listing and listing.trained_languages) or by_vocabulary, FITTED)
    # A drafter that attends to a window sees nothing new in a long prompt, and measured no loss.
    if not drafter.window_tokens:
        advice = "A short warm start on long samples restored it in one study."
        if not (listing and listing.trained_tokens):
            advice = "Its training length is not published, so that figure is assumed. Measure on your own prompts."
        yield from long_prompt_effects(traffic, trained_tokens_of(drafter), advice, FITTED)


def trained_tokens_of(drafter: Drafter) -> float:
    return (drafter.listing and drafter.listing.trained_tokens) or judged("acceptance.usual_trained_tokens")


def _lookup_length(replayed: float | None, traffic: Traffic) -> Estimate:
    """A replay on the user's own answers has their temperature and thinking in it already."""
    drafted = LOOKUP_DRAFT_TOKENS
    if replayed is not None:
        if replayed > drafted + 1:
            message = f"This is measured with {drafted} draft tokens, so it is {drafted + 1} at most."
            raise InputError(message, "serving.lookup_length")
        live = judged_effect("replay", "Live traffic, not your data set")
        start = _LOOKUP.through(replayed, drafted)
        return estimate_from("replayed", start, "Replayed on your data set", [live], drafted, evidence="others")
    low, usual, high = judged_range(f"lookup_{traffic.workload}")
    start = _LOOKUP.through(usual, drafted)
    wording = (
        "n-gram lookup gains only where answers repeat their prompts or themselves. "
        "Read a file of your conversations to measure its length."
    )
    repetition = Effect(
        "How much your answers repeat",
        0,
        below=-start.shift_to(low, drafted),
        above=start.shift_to(high, drafted),
        is_judged=True,
        notice=Notice("lookup_length_inferred", "note", wording),
    )
    effects = [repetition, *temperature_effects(traffic, 0, FITTED), *thinking_effects(traffic, False, FITTED)]
    return estimate_from("lookup", start, "Judged from published n-gram runs", effects, drafted)
