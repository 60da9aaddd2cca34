"""The recommendation: its sentence, its figures and its notices."""

from collections.abc import Iterator
from dataclasses import replace

from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.results import Certainty, Notice
from dspark_calc.decision import Decision, Option
from dspark_calc.decision.ranking import faster_at_no_saving
from dspark_calc.decision.setups import needs_another_engine
from dspark_calc.drafter.listings import relatives
from dspark_calc.render import formats
from dspark_calc.render.blocks import Figure, Tone
from dspark_calc.scenario import Scenario
from dspark_calc.serving.cluster import device_usd_per_hour
from dspark_calc.serving.notices import situation_notices
from dspark_calc.serving.service import is_at_desk
from dspark_calc.target import target_of
from dspark_calc.views.decide import words
from dspark_calc.views.serving_words import (
    derived,
    hardware,
    price,
    price_span,
    shows_prices,
    speed,
    times,
    times_range,
)

_MOST_FIGURES = 4
_SAID_IN_THE_SENTENCE = ("floor_out_of_reach",)


def sentence(scenario: Scenario, decision: Decision) -> str:
    way_out = words.setup_text(scenario, decision.setups[0]) if decision.setups else ""
    if needs_another_engine(decision.choice):
        return "This does not run as entered, but another engine can run it on the same hardware."
    if decision.why == "cannot_serve" and way_out:
        return f"This does not run as entered, but it would with {way_out}."
    if decision.why == "cannot_serve":
        cause = formats.notice_text(decision.choice.reason) if decision.choice.reason else ""
        return f"This model cannot be served as entered, even without a drafter. {cause}".strip()
    if decision.why == "floor_unmet":
        lone, highest = words.lone_speed(decision.choice), words.highest_floor(decision.choice)
        remedy = f"Lower the floor to {highest}, or use weights of fewer bits or faster devices."
        trained = max(decision.training.offers, key=lambda each: each.gain, default=None)
        if trained and trained.gain > decision.choice.gain:
            lone += f", or {words.lone_speed(trained)} after training"
        return (
            f"Nothing here meets {words.floor_text(scenario)}: with {words.phrase(decision.choice)}, even one user "
            f"alone gets only about {lone}. {f'It would be met with {way_out}.' if way_out else remedy}"
        )
    return " ".join(
        filter(
            None,
            [
                _verdict(scenario, decision),
                _on_replicas(scenario, decision),
                _on_setup(scenario, decision),
                _on_training(decision),
            ],
        )
    )


def _verdict(scenario: Scenario, decision: Decision) -> str:
    choice, today = decision.choice, decision.today
    if choice.is_paid:
        verb = "Warm-start a drafter" if choice.kind == "warm_start" else "Train your own drafter"
        if decision.why == "paid_meets_floor":
            return f"{verb} for about {words.cost_text(choice)}: nothing free meets {words.floor_text(scenario)}."
        benefit = _benefit(scenario, choice, today)
        return f"{verb} for about {words.cost_text(choice)}: {benefit}. It repays at your volume."
    if choice is not today:
        caveat = " for now" if choice.basis == "measured" else ", if a short trial confirms it"
        doubt = caveat * decision.is_lead_in_doubt
        return f"Use {words.phrase(choice)}{doubt}: {_benefit(scenario, choice, today)}, with nothing to train."
    opening = "Keep what you have" if today.kind == "existing" else "Use no drafter"
    if (faster := faster_at_no_saving(scenario, decision.options)) and today.capacity:
        replicas = formats.plural(today.capacity.replicas or 1, "replica")
        return (
            f"{opening} for cost: there is no saving at this volume, which takes {replicas} either way. "
            f"{words.capitalized(words.phrase(faster))} would make answers about {times(faster.speedup or 1)} as fast."
        )
    if unsure := decision.inconclusive:
        spread = times_range(unsure.speedup_low or 0, unsure.speedup_high or 0)
        return f"{opening} for now: the measurement of {words.phrase(unsure)} settles nothing, at {spread}."
    if today.kind == "existing":
        return (
            f"{opening}: nothing free beats its {times(today.speedup or 1, 2)} on a whole answer by enough to notice."
        )
    return f"{opening}: nothing free gains enough to notice here."


def _benefit(scenario: Scenario, choice: Option, today: Option) -> str:
    """Against what the user runs today, in terms of the figures that stand beside it."""
    after, before = choice.capacity, today.capacity
    about, source = ("", ", as measured") if choice.basis == "measured" else ("about ", "")
    if after and not before:
        users = formats.plural(after.users, "user")
        return f"{words.phrase(today)} misses {words.floor_text(scenario)}, and this keeps it for {users} a replica"
    if choice.measure == "speed" or not (after and before):
        against = f", where you have {times(today.speedup or 1)}" if today.kind == "existing" else ""
        return f"answers {about}{times(choice.speedup or 1, 1 if about else 2)} as fast{source}{against}"
    if scenario.decide.goal == "speed":
        return f"a replica keeps {words.floor_text(scenario)} for {after.users:,} users instead of {before.users:,}"
    if after.replicas and before.replicas:
        saved = f"{formats.plural(after.replicas, 'replica')} instead of {before.replicas:,}"
        return (
            f"{saved}, so {formats.percent(1 - after.replicas / before.replicas)} cheaper"
            if after.usd_per_month
            else saved
        )
    if choice.price and today.price:
        return f"tokens {about}{formats.percent(1 - choice.price / today.price)} cheaper"
    return f"{about}{times(choice.gain / today.gain)} as many tokens from each replica"


def _replicas_for_load(scenario: Scenario, choice: Option) -> int | None:
    """Where the users as entered miss the floor, the replicas on which they keep it."""
    return -(-scenario.serving.users // choice.capacity.users) if choice.capacity and not choice.holds_floor else None


def _on_replicas(scenario: Scenario, decision: Decision) -> str:
    """A drafter that is faster at this load may be dearer where each replica is filled."""
    after, before = (each.capacity and each.capacity.replicas for each in (decision.choice, decision.today))
    is_dearer = after and before and after > before
    if is_dearer:
        return f"But your volume then takes {after:,} full replicas instead of {before:,}."
    needed = None if after else _replicas_for_load(scenario, decision.choice)
    return f"Your {scenario.serving.users:,} users then take {needed:,} replicas." if needed else ""


def _on_setup(scenario: Scenario, decision: Decision) -> str:
    """Only where it matters more than the drafter."""
    bar = decision.choice.gain / decision.today.gain
    setup = next(
        (each for each in decision.setups if (each.gain or 0) > bar and "serving.kv_bits" not in each.changes), None
    )
    if setup is None:
        return ""
    caveat = ", if their answers are good enough" * setup.may_alter_answers
    return f"The setup matters more: try {words.setup_text(scenario, setup)}{caveat}."


def _on_training(decision: Decision) -> str:
    offer, requests = decision.training.offer, decision.training.repays_from_requests_per_day
    if offer is None or offer is decision.choice:
        return ""
    name = words.capitalized(words.phrase(offer))
    if decision.worth_a_pilot:
        after, before = offer.usd_per_month, decision.choice.usd_per_month
        hope = f"cut {price(before)} a month to {price(after)}" if after and before and after < before else "beat that"
        return f"{name} might {hope}, so run a pilot before you pay."
    if requests is None:
        return ""
    only = "only " * (decision.why == "paid_too_dear")
    return f"{name} would repay {only}from about {words.threshold(requests)} requests a day."


def tone(decision: Decision) -> Tone:
    choice = decision.choice
    if decision.why in ("cannot_serve", "floor_unmet"):
        return "caution" if decision.setups else "bad"
    return "neutral" if choice is decision.today else "good" if (choice.speedup_low or 0) >= 1 else "caution"


def figures(scenario: Scenario, decision: Decision) -> list[Figure]:
    choice, today = decision.choice, decision.today
    if not (choice.speedup and choice.speedup_low and choice.speedup_high):
        return []
    certainty: Certainty = choice.basis
    known = {"plain": "the baseline", "existing": "from the speedup that you entered"}
    spread = known.get(choice.kind) or times_range(choice.speedup_low, choice.speedup_high)
    spread += ", at a load that misses your floor" * bool(_replicas_for_load(scenario, choice))
    text = times(choice.speedup, 2 if choice.basis == "measured" else 1)
    speedup = Figure("speedup", "Whole answer", choice.speedup, text, spread, certainty, opens="why")
    money = list(_running_costs(choice, today)) if shows_prices(scenario) else []
    at_floor = choice.capacity and scenario.serving.min_tokens_per_second and not is_at_desk(scenario)
    load = _users_figure(choice, today) if at_floor else _speed_figure(decision)
    if is_at_desk(scenario) and not choice.is_paid:
        return [speedup, load, *money]
    return [speedup, *[load] * (len(money) + 2 < _MOST_FIGURES), *money, _training_figure(choice)]


def _speed_figure(decision: Decision) -> Figure:
    certainty = _speed_certainty(decision.choice)
    after, before = (
        decision.tokens_per_second_per_user,
        decision.today.plan and decision.today.plan.tokens_per_second_per_user,
    )
    text, detail = speed(after or 0, measured=certainty == "measured"), "for each user"
    if before and decision.choice is not decision.today:
        detail = f"{speed(before, measured=_speed_certainty(decision.today) == 'measured')} {_without(decision.today)}"
    detail += f", on {hardware(decision.choice.outcome.deployment.cluster)}"
    label = "Tokens a second"
    felt_text = speed(decision.choice.loaded_tokens_per_second, measured=certainty == "measured")
    if felt_text != text:
        # What a benchmark measures and a floor binds is 1 / TPOT. The decode speed only follows from it.
        label, certainty = "Decode tokens/s", derived(certainty)
        detail += f"; {felt_text} with others' prefill"
    return Figure("tokens_per_second_per_user", label, after, text, detail, certainty)


def _speed_certainty(option: Option) -> Certainty:
    """A speedup that the user already gets is only a ratio, so its speed is as sure as the baseline's."""
    return option.outcome.service.plain_basis if option.kind == "existing" else option.basis


def _users_figure(choice: Option, today: Option) -> Figure:
    after, before = (each.capacity.users if each.capacity else 0 for each in (choice, today))
    detail = "at your floor" + f"; {before:,} {_without(today)}" * (choice is not today)
    return Figure("users_per_replica", "Users a replica", after, f"{after:,}", detail, derived(choice.basis))


def _without(today: Option) -> str:
    return "today" if today.kind == "existing" else "without"


def _running_costs(choice: Option, today: Option) -> Iterator[Figure]:
    if not (fleet := choice.capacity):
        return
    before = None if choice is today else today.capacity
    at_floor = bool(choice.outcome.deployment.inputs.min_tokens_per_second)
    details = [
        (price_span(choice.outcome.price_range) + " at your floor" * at_floor).strip(),
        f"{price(today.price)} {_without(today)}" if before else "",
    ]
    key = "usd_per_million_tokens" + "_at_floor" * at_floor
    yield Figure(
        key,
        "Per million tokens",
        choice.price,
        price(choice.price),
        "; ".join(filter(None, details)),
        derived(choice.basis),
    )
    if fleet.usd_per_month is not None and fleet.replicas:
        against = f"; {price(before.usd_per_month)} {_without(today)}" if before else ""
        held = "" if at_floor else f" of {formats.plural(fleet.users, 'user')}"
        detail = formats.plural(fleet.replicas, "replica") + held + against
        yield Figure(
            "usd_per_month", "A month", fleet.usd_per_month, price(fleet.usd_per_month), detail, derived(choice.basis)
        )


def _training_figure(choice: Option) -> Figure:
    recipe, detail = choice.recipe, "none needed"
    if recipe:
        bill = formats.span(recipe.cost_range.low, recipe.cost_range.high, formats.money)
        detail = f"{bill}; needs {formats.disk(recipe.disk_bytes)} of disk"
    certainty: Certainty = "estimated" if recipe else "exact"
    return Figure("one_off_cost", "Training", choice.one_off_cost, words.cost_text(choice), detail, certainty)


def notices(scenario: Scenario, decision: Decision) -> list[Notice]:
    choice, target = decision.choice, target_of(scenario.target)
    if choice.plan is None:
        return [choice.reason] if choice.reason else []
    # The buttons of these would edit the drafter that is chosen in Serve, which may be another.
    own = [replace(each, remedy="", changes={}) for each in choice.plan.notices if each.level == "warning"]
    general = [each for each in situation_notices(target, choice.plan) if each.code not in _SAID_IN_THE_SENTENCE]
    found = [*own, *general, *_on_load(scenario, choice), *_on_money(scenario, decision)]
    if scenario.target.name not in PRESETS and (alike := relatives(scenario.target, target)[1]):
        wording = "Free drafters exist for models of this shape: {models}. If yours was made from one, say so."
        relation = "fine_tune" if scenario.target.relation == "same" else scenario.target.relation
        changes = {"target.relation": relation, "target.base": alike[0]}
        found.append(
            Notice("same_shape", "note", wording, {"models": ", ".join(alike)}, f"It comes from {alike[0]}", changes)
        )
    return list({notice.code: notice for notice in found}.values())


def _on_load(scenario: Scenario, choice: Option) -> Iterator[Notice]:
    fleet = choice.capacity
    if fleet and fleet.limit == "load" and (fleet.replicas or 0) > scenario.serving.replicas:
        wording = (
            "The replicas are counted at your load of {users} each. Enter the lowest speed that a user may get, and "
            "each is filled up to it: that can take far fewer, and change the advice."
        )
        yield Notice("held_at_load", "note", wording, {"users": formats.plural(fleet.users, "user")})
    if replicas := _replicas_for_load(scenario, choice):
        wording = "Your {users_count} users at once keep the floor only on {replica_count} replicas or more."
        facts = {"users_count": scenario.serving.users, "replica_count": replicas}
        yield Notice(
            "load_misses_floor", "warning", wording, facts, f"Use {replicas:,} replicas", {"serving.replicas": replicas}
        )


def _on_money(scenario: Scenario, decision: Decision) -> Iterator[Notice]:
    if scenario.decide.goal == "cost" and device_usd_per_hour(scenario.serving) is None:
        wording = "This device has no rental price. Enter a price per device to see what the options cost."
        yield Notice("no_price", "warning", wording)
    elif decision.training.unpriced:
        yield decision.training.unpriced
    recipe, budget_usd = (
        decision.option(decision.worth_a_pilot or decision.recommended).recipe,
        scenario.training.budget_usd,
    )
    if recipe and budget_usd is not None and recipe.cost_range.high > budget_usd:
        wording = "The training bill could reach {high_usd}, which is over your budget of {budget}."
        facts: dict[str, float | str] = {
            "high_usd": recipe.cost_range.high,
            "budget": formats.money(budget_usd, digits=None),
        }
        yield Notice("may_pass_budget", "warning", wording, facts)
    if recipe and not recipe.regenerates:
        wording = "The bill assumes that this very model wrote the answers in your conversations."
        yield Notice("own_answers", "note", wording, {}, "It did not", {"decide.own_answers": False})
