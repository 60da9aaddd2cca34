"""Why that is the advice, what would change it, and what to do next."""

from collections.abc import Iterator

from dspark_calc.decision import Decision, Option
from dspark_calc.decision.paid import cautious_gain
from dspark_calc.decision.ranking import NOTICEABLE, faster_at_no_saving
from dspark_calc.render import formats
from dspark_calc.scenario import Scenario
from dspark_calc.serving.deployment import DECODE
from dspark_calc.serving.sweeps import first_loss
from dspark_calc.training.pilot import Pilot, pilot_for
from dspark_calc.views.decide import words
from dspark_calc.views.serving_words import times
from dspark_calc.views.train.pilot import after_pilot_text
from dspark_calc.views.train.words import hardware, trainer_name

_PREFILL_DOMINATES = 0.3


def reasons(scenario: Scenario, decision: Decision) -> Iterator[str]:
    yield from _among_free(scenario, decision)
    yield from _on_training(scenario, decision)
    if decision.choice.is_paid:
        yield f"The recipe is {recipe_text(decision.choice)}."


def _among_free(scenario: Scenario, decision: Decision) -> Iterator[str]:
    """Why the pick is not simply the highest figure."""
    lead = decision.best_free
    top = max((each for each in decision.options if each.available and not each.is_paid), key=lambda each: each.gain)
    if top.gain <= lead.gain or not lead.meets_floor or faster_at_no_saving(scenario, decision.options):
        return
    if lead.meets_floor and not top.meets_floor:
        cause = "misses your floor"
    elif lead is decision.today:
        cause = "gains too little to be worth the change"
    elif lead.basis == "measured":
        cause = "is too close to beat a simpler or a measured option"
    else:
        cause = "is about level, on weaker evidence"
    yield f"{words.capitalized(words.phrase(top))} has a higher figure, but {cause}."


def _on_training(scenario: Scenario, decision: Decision) -> Iterator[str]:
    free, training = rival(scenario, decision), decision.training
    if not training.offers:
        return
    best = training.offer or max(reversed(training.offers), key=lambda each: each.gain)
    if best.reason:
        yield f"Training is no option here. {formats.notice_text(best.reason)}"
        return
    name, cost = words.capitalized(words.phrase(best)), words.cost_text(best)
    if not free.meets_floor:
        yield f"{name} would cost about {cost}, and {'meet' if best.meets_floor else 'still miss'} your floor."
        return
    against = f"{words.phrase(free)} gives {words.gain_text(free)}"
    against = "nothing free does better than today" if free.kind == "plain" else against
    low, years = words.gain_text(best, cautious_gain(best)), formats.plural(scenario.payback.years, "year")
    costs = f"training, integration and upkeep within {years}"
    endings = {
        "paid_wins": f"The difference repays {costs}. At the low end of its accepted length it gives {low}.",
        "paid_might": f"But at the low end of its accepted length it gives {low}.",
        "paid_too_dear": f"At your volume the difference does not repay {costs}.",
        "paid_needs_volume": f"Whether the difference repays {costs} depends on your requests a day. "
        "Enter them: replicas come in steps, so a volume below the one named may repay it too.",
        None: f"That is not {formats.percent(NOTICEABLE - 1)} better." * (best.gain > free.gain),
    }
    ending = endings.get(training.verdict, "")
    yield f"{name} would cost about {cost} and give {words.gain_text(best)}, where {against}. {ending}".strip()


def rival(scenario: Scenario, decision: Decision) -> Option:
    """The free option that training is weighed against."""
    return faster_at_no_saving(scenario, decision.options) or decision.best_free


def recipe_text(option: Option) -> str:
    assert option.recipe
    plan = option.recipe.plan
    start = f"from {plan.job.inputs.start_from}, " if plan.job.inputs.start_from else ""
    needs = f"{formats.duration(plan.total_seconds or 0)}, with {formats.disk(option.recipe.disk_bytes)} of disk"
    return f"{start}{words.amount_text(option)}: {trainer_name(plan)} on {hardware(plan)} for {needs}"


def risks(scenario: Scenario, decision: Decision) -> Iterator[str]:
    """What about the traffic would change the advice."""
    choice = decision.choice
    leader = choice if choice.draft_tokens else next((each for each in decision.options if each.draft_tokens), None)
    if not (leader and (plan := leader.plan) and plan.plain and plan.speculation):
        return
    users = scenario.serving.users_per_replica
    if leader is choice:
        yield from _shorter_length(decision, choice)
        if (loss := first_loss(plan)) and loss > users:
            yield f"More load: from about {formats.significant(loss, 2)} users a replica, this k makes answers slower."
    prefill = 1 - plan.plain.answer.get(DECODE.id) / plan.plain.answer_seconds
    if prefill > _PREFILL_DOMINATES:
        yield f"Reading prompts is {formats.percent(prefill)} of an answer's time, and only prefix caching cuts that."
    elif leader is not choice and users > 1 and decision.why == "no_gain":
        yield "Fewer users on a replica: verifying drafts needs compute that this load already uses."


def missing_inputs(scenario: Scenario, decision: Decision) -> Iterator[str]:
    """What the user could enter that might change the advice."""
    samples, offer = scenario.decide.samples_available, decision.training.offer
    if offer and offer.recipe and samples and offer.recipe.plan.job.data.samples == samples:
        yield f"More data: the recipe uses all {formats.exact(samples)} conversations. Clear that to add public ones."
    lookup = next((each for each in decision.options if each.kind == "ngram" and each.available), None)
    if scenario.serving.lookup_length is None and lookup and lookup.basis != "measured":
        yield "Answers that copy from their prompts favour n-gram lookup. Drop a data set to measure that."


def _shorter_length(decision: Decision, choice: Option) -> Iterator[str]:
    plan, acceptance = choice.outcome, choice.outcome.acceptance
    others = (each for each in decision.options if each.available and not each.is_paid and each is not choice)
    rival = max(others, key=lambda each: each.speedup or 0)
    if acceptance.is_measured or choice.basis == "measured" or not (plan.plain and plan.speculative and rival.speedup):
        return
    decoding = plan.speculative.answer.get(DECODE.id)
    spare = plan.plain.answer_seconds / rival.speedup - plan.speculative.answer_seconds
    if spare > 0 and decoding and (length := acceptance.length * decoding / (decoding + spare)) > 1:
        yield (
            f"An accepted length under {length:.1f}, where we expect {acceptance.low:.1f} to {acceptance.high:.1f} at "
            f"k = {choice.draft_tokens}: {words.phrase(rival)} would then be as fast."
        )


def free_to_try(decision: Decision) -> Option | None:
    """The free drafter whose measurement would settle the most."""
    choice = decision.choice
    bar = max(NOTICEABLE, choice.speedup or 0) if choice.is_paid or choice.basis == "measured" else NOTICEABLE
    unmeasured = [each for each in (choice, *decision.options) if each.draft_tokens and each.basis != "measured"]
    hopeful = (each for each in unmeasured if each is choice or (each.speedup_high or 0) >= bar)
    return next((each for each in hopeful if not each.is_paid), None)


def paid_to_try(scenario: Scenario, decision: Decision) -> tuple[Option, Pilot | None] | None:
    paid = decision.option(decision.worth_a_pilot or decision.recommended)
    return (paid, pilot_for(scenario, paid.changes)) if paid.is_paid else None


def free_step(decision: Decision, option: Option) -> str:
    why = "" if option is decision.choice else f" At its best it would give {times(option.speedup_high or 0)}."
    return f"Measure {words.phrase(option)} on your own prompts and machine, which takes no training.{why}"


def paid_step(paid: Option, pilot: Pilot | None) -> str:
    assert paid.recipe
    if paid.recipe.piloted:
        return after_pilot_text(paid.recipe.plan)
    if pilot is None:
        return f"At about {words.cost_text(paid)}, the run is its own pilot: make it, and measure the result."
    plan, data = pilot.plan, pilot.plan.job.data
    return (
        f"Before the full run, make a pilot of {formats.exact(data.samples)} samples for "
        f"{formats.plural(data.epochs, 'epoch')}: about {formats.money(plan.total_cost or 0)} and "
        f"{formats.duration(plan.total_seconds or 0)}. Expect an accepted length near {plan.accepted_length:.1f} at "
        f"k = {plan.job.drafter.block_size}."
    )


def last_step(decision: Decision) -> str:
    """Where nothing is left to measure."""
    if decision.inconclusive:
        return f"Measure {words.phrase(decision.inconclusive)} again, for longer and on a quiet machine."
    if decision.choice.draft_tokens:
        return f"Deploy {words.phrase(decision.choice)}: no unmeasured option could beat it, even at its best."
    if decision.setups:
        return "No other drafter could gain enough here, so try the better setup."
    return "Nothing is left to try: no unmeasured option could gain enough, even at its best."
