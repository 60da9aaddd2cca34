"""The outcome of the option that a scenario is on. Every view and export reads this one."""

from dataclasses import replace
from typing import Any

from dspark_calc.core.errors import InputError
from dspark_calc.core.quantity import given
from dspark_calc.core.results import Breakdown, Notice, Range
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.measured import is_current
from dspark_calc.serving.acceptance import kept_share_of
from dspark_calc.serving.calibration import NEAR_LOAD
from dspark_calc.serving.capacity import Capacity, Fleet, fleet_of
from dspark_calc.serving.commands import engine_notices
from dspark_calc.serving.deployment import Timing
from dspark_calc.serving.drafters import has_mtp
from dspark_calc.serving.evidence import Evidence, evidence_of
from dspark_calc.serving.measured import failures, refuse_impossible_length
from dspark_calc.serving.notices import memory_problems, serving_notices
from dspark_calc.serving.ranges import verdict_of, whole_answer_range
from dspark_calc.serving.result import Baseline, MeasuredRound, ServingPlan
from dspark_calc.serving.service import Outcome, Scales, Service, estimated_service

WIDE_CHECK_FACTOR = 1.13
"""A round over a decode step of as many tokens, in published runs that timed both."""
_TIE = 0.985
"""Of the best measured k's speed, what a smaller k must reach to be taken in its place."""
_SAME = Range(1, 1, 1)
Figures = dict[str, Any]
"""Fields of a ServingPlan, which is too large to copy for each group of them."""


def plan_serving(scenario: Scenario) -> ServingPlan:
    """With formulas, advice and the user's real baseline."""
    plan = _with_baseline(_plan(service_of(scenario), explained=True))
    return replace(plan, wide_check=_wide_check(plan.service), notices=(*plan.notices, *serving_notices(plan)))


def quick_plan(scenario: Scenario) -> ServingPlan:
    """The same figures alone."""
    return _plan(service_of(scenario))


def existing_plan(scenario: Scenario) -> ServingPlan | None:
    """The speedup that the user says they already get, as an outcome."""
    speedup = _existing_speedup(scenario)
    if not speedup or speedup == 1:
        return None
    plan = quick_plan(scenario.changed({"serving.drafter": "none"}))
    faster = Scales(1 / speedup)
    fleet = fleet_of(plan.service, 0, faster)
    figures: Figures = _fleet_figures(plan.service, fleet) | {"capacity": replace(plan.capacity, speculative=fleet)}
    if plan.plain:
        timing, decode = plan.service.timing(plan.service.inputs.users, 0, faster), Range(speedup, speedup, speedup)
        figures |= _speed_figures(timing, decode, whole_answer_range(plan.plain, timing, decode))
    return replace(plan, basis="measured", pace=faster, **figures)


def service_of(scenario: Scenario) -> Service:
    """As the user's measurements calibrate it. A blank k is the best at the operating point."""
    evidence = evidence_of(scenario)
    service = evidence.applied_to(estimated_service(scenario))
    if service.draft_tokens and not scenario.serving.draft_tokens:
        service = service.at(_best_draft_tokens(service, evidence))
    refuse_impossible_length(service, evidence)
    _refuse_beyond_block(service)
    return service


def _drafter_notices(service: Service) -> tuple[Notice, ...]:
    drafter, estimate = service.drafter, service.acceptance.estimate
    return (
        *failures(service),
        *engine_notices(service.scenario, service.target, drafter, service.deployment.cluster),
        *drafter.notices,
        *(estimate.notices if estimate else ()),
    )


def _refuse_beyond_block(service: Service) -> None:
    """A planned block can still grow, and a measurement shows that an engine ran it: those get a warning."""
    drafter = service.drafter
    trained = drafter.kind in ("published", "bundled") and drafter.method.passes == "block"
    was_run = service.acceptance.is_measured or any(each.case.is_of(service.case) for each in service.timed)
    if trained and not was_run and service.draft_tokens > drafter.block_size:
        message = f"This drafter was trained on blocks of {drafter.block_size}. Enter at most {drafter.block_size}."
        raise InputError(message, "serving.draft_tokens")


def _best_draft_tokens(service: Service, evidence: Evidence) -> int:
    """A drafter that was measured near this load keeps to a k at which it was, for that is what is known of it."""
    inputs, load = service.inputs, service.load()
    own = [each for each in evidence.taken if each.service.case.is_of(service.case)]
    near = [each for each in own if each.service.load().distance(load) <= NEAR_LOAD]
    timed = [each for each in near if any(each.measurement is one.measurement for one in service.timed)]
    if measured := timed or [each for each in near if each.stated_length]:
        return _best_of(service, sorted({each.service.draft_tokens for each in measured}), _TIE)
    most = service.drafter.block_size
    if service.target.state_bytes or any(each.case.is_of(service.case) for each in service.timed):
        # A recurrent state makes room depend on k, and so may a measurement the speed.
        return _best_of(service, list(range(1, most + 1)), 1)
    assert service.speculation
    drafted, tried = service.speculation.best_draft_tokens(inputs.users, most), set()
    if not service.fills_to_floor(drafted):
        return drafted
    # The k that is fastest at a replica's limit lets the replica take more users, where another k may be fastest.
    while drafted not in tried:
        tried.add(drafted)
        fleet = fleet_of(service, drafted)
        drafted = service.speculation.best_draft_tokens(fleet.users if fleet else 1, most)
    return drafted


def _best_of(service: Service, candidates: list[int], tie: float) -> int:
    users = service.inputs.users
    fitting = [drafted for drafted in candidates if service.memory(drafted).max_users >= users] or candidates[:1]

    def best(merits: dict[int, float]) -> int:
        return next(drafted for drafted, merit in merits.items() if merit >= tie * max(merits.values()))

    def at_floor(drafted: int) -> float:
        return (fleet_of(service, drafted) or service.timing(1, drafted)).tokens_per_second

    fastest = best({drafted: 1 / service.timing(users, drafted).answer_seconds for drafted in fitting})
    if len(fitting) == 1 or not service.fills_to_floor(fastest):
        return fastest
    return best({drafted: at_floor(drafted) for drafted in fitting})


def _plan(service: Service, *, explained: bool = False) -> ServingPlan:
    shown = replace(service, is_explained=True) if explained else service
    users, drafted, speculation = service.inputs.users, service.draft_tokens, service.speculation
    deployment = speculation.deployment if speculation else service.deployment
    memory, plain_memory = shown.memory(), shown.memory(0)
    of_plain = service.target, service.weights, service.baselines, service.typed_baseline
    plain_fleet = service.deployment.once(lambda: fleet_of(service, 0), "fleet", *of_plain)
    notices = (*memory_problems(service, memory, plain_memory), *_drafter_notices(service))
    plain = shown.plain_timing(users) if users <= plain_memory.max_users else None
    fits, fleet = users <= memory.max_users, fleet_of(service, drafted) if drafted else plain_fleet
    figures: Figures = {"verdict": "does_not_fit", "basis": "estimated" if drafted else service.plain_basis}
    if fits and plain and drafted:
        figures |= _round_figures(shown.outcome(users, drafted))
    elif fits and plain:
        figures |= _speed_figures(plain, _SAME, _SAME) | {"verdict": "no_drafter", "break_even_length": 1.0}
    return ServingPlan(
        fits=fits,
        runs=all(notice.level != "problem" for notice in notices),
        memory_bytes=round(memory.used.total),
        host_layers=deployment.host_layers,
        engine=service.engine.id,
        weight_format=service.weights.format,
        target_bits=service.weights.bits,
        acceptance=service.acceptance,
        drafter=service.drafter,
        plain=plain,
        capacity=Capacity(plain=plain_fleet, speculative=fleet),
        step=shown.deployment.step(users) if plain else None,
        memory=memory,
        plain_memory=plain_memory,
        notices=notices,
        service=service,
        deployment=deployment,
        **figures,
        **_fleet_figures(service, fleet),
    )


def _fleet_figures(service: Service, fleet: Fleet | None) -> Figures:
    has_floor = service.inputs.min_tokens_per_second is not None
    return {
        "meets_floor": fleet is not None or not has_floor,
        "users_at_floor": fleet.users if fleet and has_floor else None,
        "usd_per_million_tokens_at_floor": fleet and fleet.usd_per_million_tokens,
        "replicas": fleet and fleet.replicas,
        "usd_per_month": fleet and fleet.usd_per_month,
    }


def _round_figures(outcome: Outcome) -> Figures:
    round, modelled = outcome.round, outcome.round.modelled.total
    steps = round.length / outcome.speedup.middle
    measured = MeasuredRound(
        round_seconds=round.seconds,
        modelled_round_seconds=modelled,
        unexplained_seconds=round.seconds - modelled,
        modelled_speedup=outcome.speedup.middle * round.seconds / modelled,
    )
    return _speed_figures(outcome.timing, outcome.speedup, outcome.answer_speedup) | {
        "basis": outcome.basis,
        "break_even_length": steps,
        "break_even_kept_share": max(kept_share_of(steps, round.verified_tokens), 0),
        "verified_tokens": round.verified_tokens,
        "measurement": measured if outcome.basis == "measured" else None,
        "round": round.modelled,
    }


def _speed_figures(timing: Timing, speedup: Range, answer_speedup: Range) -> Figures:
    return {
        "verdict": verdict_of(answer_speedup),
        "answer_speedup": answer_speedup.middle,
        "answer_speedup_low": answer_speedup.low,
        "answer_speedup_high": answer_speedup.high,
        "speedup": speedup.middle,
        "speedup_low": speedup.low,
        "speedup_high": speedup.high,
        "tokens_per_second_per_user": timing.tokens_per_second_per_user,
        "tpot_seconds": timing.tpot_seconds,
        "usd_per_million_tokens": timing.usd_per_million_tokens,
        "speculative": timing,
    }


def _wide_check(service: Service) -> Breakdown | None:
    """From two baseline speeds: at this load, and with as many users as a round verifies tokens."""
    scenario, users = service.scenario, service.inputs.users
    wide_users = users * (service.draft_tokens + 1)
    typed = is_current(scenario, "serving.wide_tokens_per_second") and scenario.serving.wide_tokens_per_second
    is_listed = any(load.users == wide_users for load, _ in service.baselines)
    if not (service.draft_tokens and service.plain_basis == "measured" and (typed or is_listed)):
        return None
    narrow, listed = (service.plain_timing(count).tokens_per_second_per_user for count in (users, wide_users))
    length = given("L", service.acceptance.length, "accepted length, bonus token included")
    plain = given("v", narrow, "baseline tokens per second for each user, at your load")
    wide = given("vw", typed or listed, "the same with k + 1 times the users")
    return Breakdown("ratio", {"Speedup": length * wide / (WIDE_CHECK_FACTOR * plain)})


def _existing_speedup(scenario: Scenario) -> float | None:
    return scenario.serving.existing_speedup if is_current(scenario, "serving.existing_speedup") else None


def _with_baseline(plan: ServingPlan) -> ServingPlan:
    """What the user already gets, or else the target's own MTP layer, wherever that is a gain."""
    scenario, decode = plan.service.scenario, plan.decode_range
    if not (plan.speculation and plan.speculative and decode):
        return plan
    other, is_typed = existing_plan(scenario), _existing_speedup(scenario) is not None
    if not is_typed and has_mtp(plan.service.target) and plan.drafter.kind != "mtp":
        other = quick_plan(scenario.changed({"serving.drafter": "mtp", "serving.draft_tokens": None}))
    if not (other and other.runs and other.speculative and other.speedup and (other.answer_speedup or 0) > 1):
        return plan
    over = Range(decode.low / other.speedup, decode.middle / other.speedup, decode.high / other.speedup)
    answer_over = whole_answer_range(other.speculative, plan.speculative, over)
    baseline = Baseline(
        kind="typed" if is_typed else "mtp",
        speedup=other.speedup,
        timing=other.speculative,
        drafter_over_baseline=over,
        answer_over_baseline=answer_over,
        verdict=verdict_of(answer_over),
        draft_tokens=other.acceptance.draft_tokens or None,
        token_rate=other.acceptance.token_rate or None,
    )
    return replace(plan, baseline=baseline, capacity=replace(plan.capacity, baseline=other.fleet))
