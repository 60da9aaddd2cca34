"""Will the drafter be faster or cheaper here?"""

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Literal, Self

from dspark_calc.core.errors import InputError
from dspark_calc.core.quantity import given
from dspark_calc.core.results import Breakdown, Notice, Range
from dspark_calc.engines import Engine
from dspark_calc.forward import Network, Weights, network_of, weights_of
from dspark_calc.forward.weights import CONTAINERS
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.serving import ServingInputs
from dspark_calc.serving.acceptance import Acceptance, acceptance_of, kept_share_of, mtp_acceptance
from dspark_calc.serving.capacity import Capacity, Fleet, drafting_fleet, fleet_of
from dspark_calc.serving.cluster import cluster_of
from dspark_calc.serving.commands import engine_notices
from dspark_calc.serving.deployment import Deployment, Timing
from dspark_calc.serving.drafters import ServedDrafter, has_mtp, mtp_drafter, served_drafter
from dspark_calc.serving.engine import engine_of, stored_format_of
from dspark_calc.serving.measured import measured_scenario
from dspark_calc.serving.memory import Memory, memory_of
from dspark_calc.serving.notices import memory_problems, serving_notices
from dspark_calc.serving.ranges import measured_range, predicted_range, verdict_of, whole_answer_range
from dspark_calc.serving.result import Baseline, Measurement, ServingPlan
from dspark_calc.serving.rounds import Speculation
from dspark_calc.serving.sweeps import draft_changes
from dspark_calc.target import Target, target_of

WIDE_CHECK_FACTOR = 1.13
"""A round over a decode step of as many tokens, in published runs that timed both."""
_SAME = Range(1, 1, 1)
_ANY_DRAFTER = {"drafter": "auto", "draft_tokens": None}


@dataclass(frozen=True)
class Service:
    """A scenario's target and drafter in their engine, before anything is timed."""

    scenario: Scenario
    target: Target
    weights: Weights
    deployment: Deployment
    drafter: ServedDrafter
    speculation: Speculation | None
    acceptance: Acceptance
    notices: tuple[Notice, ...]

    @property
    def is_measured(self) -> bool:
        inputs = self.deployment.inputs
        return bool(inputs.plain_tokens_per_second and inputs.speculative_tokens_per_second)

    def at(self, draft_tokens: int) -> Self:
        acceptance = self.acceptance.at(draft_tokens)
        speculation = self.speculation and replace(self.speculation, acceptance=acceptance)
        return replace(self, acceptance=acceptance, speculation=speculation)

    def memory(self, drafter: ServedDrafter | None, deployment: Deployment | None = None) -> Memory:
        return memory_of(deployment or self.deployment, self.target, self.weights, drafter)


def plan_serving(scenario: Scenario) -> ServingPlan:
    service = service_of(scenario)
    plan = _with_baseline(_plan(service, explained=True), service)
    notices = serving_notices(service.scenario, service.target, plan)
    return replace(plan, notices=(*plan.notices, *notices))


def quick_plan(scenario: Scenario, *, best_k: bool | Literal["cost"] = False) -> ServingPlan:
    """The figures of `plan_serving`, without formulas, advice or a baseline other than plain decoding.

    `best_k` takes the k that is fastest at this load, or with "cost" the cheapest at the speed floor.
    """
    service = service_of(scenario)
    if not best_k or service.speculation is None or service.is_measured:
        return _plan(service)
    drafted = _best_draft_tokens(service, service.speculation, by_cost=best_k == "cost")
    if drafted == service.acceptance.draft_tokens:
        return _plan(service)
    changes = draft_changes(service.deployment.inputs, service.acceptance, drafted)
    moved = service_of(scenario.changed(changes)) if service.acceptance.is_measured else service.at(drafted)
    return replace(_plan(moved), changes=changes)


def service_of(scenario: Scenario) -> Service:
    target = target_of(scenario.target)
    scenario, notices = measured_scenario(scenario, target)
    inputs, engine = scenario.serving, engine_of(scenario, target)
    weights = weights_of(target, inputs.target_bits, _weight_format(inputs, target, engine.own_format))
    deployment = _deployment(inputs.model_copy(update=_ANY_DRAFTER), network_of(target, weights), engine)
    drafter = served_drafter(scenario, target, deployment.target)
    acceptance = acceptance_of(scenario, target, drafter)
    _refuse_beyond_block(drafter, acceptance)
    notices += [*engine_notices(scenario, target, drafter, deployment.cluster), *drafter.notices, *acceptance.notices]
    speculation = None
    if drafter.kind != "none":
        adaptive = inputs.adaptive_verification and drafter.method_id in engine.adaptive_methods
        speculation = Speculation(deployment, drafter.proposer, acceptance, adaptive)
    return Service(scenario, target, weights, deployment, drafter, speculation, acceptance, tuple(notices))


@lru_cache(maxsize=4)
def _deployment(inputs: ServingInputs, network: Network, engine: Engine) -> Deployment:
    """One for all the drafters that are compared on it, so that they share the target's passes."""
    return Deployment(inputs, network, cluster_of(inputs), engine)


def _weight_format(inputs: ServingInputs, target: Target, engines_own: str | None) -> str | None:
    """An engine with a format of its own holds weights of any typed or stored width in it."""
    if inputs.weight_format:
        return inputs.weight_format
    stored = stored_format_of(target)
    return stored if stored in CONTAINERS else engines_own if inputs.target_bits or stored != "bf16" else None


def _refuse_beyond_block(drafter: ServedDrafter, acceptance: Acceptance) -> None:
    """A planned block can still grow, and a measured acceptance shows that an engine ran it: those get a warning."""
    trained = drafter.kind in ("published", "bundled") and drafter.method.passes == "block"
    if trained and not acceptance.is_measured and acceptance.draft_tokens > drafter.block_size:
        message = f"This drafter was trained on blocks of {drafter.block_size}. Enter at most {drafter.block_size}."
        raise InputError(message, "serving.draft_tokens")


def _best_draft_tokens(service: Service, speculation: Speculation, *, by_cost: bool) -> int:
    inputs, most = service.deployment.inputs, service.drafter.block_size
    fastest = speculation.best_draft_tokens(inputs.users, most)
    if not (by_cost and inputs.min_tokens_per_second):
        return fastest
    # The k that is fastest at a replica's limit lets the replica take more users, where another k may be fastest.
    memory, drafted, tried = service.memory(service.drafter), fastest, set()
    while drafted not in tried:
        tried.add(drafted)
        fleet = drafting_fleet(speculation, memory, drafted)
        drafted = speculation.best_draft_tokens(fleet.users if fleet else 1, most)
    return drafted


def _plan(service: Service, *, explained: bool = False) -> ServingPlan:
    deployment, speculation, inputs = service.deployment, service.speculation, service.deployment.inputs
    shown = deployment.explained() if explained else deployment
    if speculation and service.is_measured:
        speculation = speculation.measured(inputs.speculative_tokens_per_second or 0)
    plain_memory, plain_fleet = shown.once(
        partial(_plain_capacity, service, shown), "plain", service.target, service.weights
    )
    memory = service.memory(service.drafter, shown) if speculation else plain_memory
    fleet = drafting_fleet(speculation, memory, service.acceptance.draft_tokens) if speculation else plain_fleet
    notices = (*memory_problems(deployment, memory, plain_memory), *service.notices)
    step = shown.step(inputs.users) if inputs.users <= plain_memory.max_users else None
    plan = ServingPlan(
        fits=inputs.users <= memory.max_users,
        runs=all(notice.level != "problem" for notice in notices),
        verdict="does_not_fit",
        memory_bytes=round(memory.used.total),
        engine=deployment.engine.id,
        weight_format=service.weights.format,
        target_bits=service.weights.bits,
        acceptance=service.acceptance,
        drafter=service.drafter,
        plain=shown.plain_timing(inputs.users) if step else None,
        capacity=Capacity(plain=plain_fleet, speculative=fleet),
        step=step,
        memory=memory,
        plain_memory=plain_memory,
        notices=notices,
        deployment=deployment,
        speculation=speculation,
    )
    if not (plan.fits and plan.plain and step):
        return plan
    if speculation is None:
        return replace(_with_speedup(plan, plan.plain, plan.plain, _SAME), verdict="no_drafter", break_even_length=1.0)
    speculation = replace(speculation, deployment=shown) if explained else speculation
    return _with_round(plan, speculation, plan.plain, step.total, service.is_measured)


def _plain_capacity(service: Service, shown: Deployment) -> tuple[Memory, Fleet | None]:
    memory = service.memory(None, shown)
    return memory, fleet_of(service.deployment, memory, service.deployment.plain_timing)


def _with_round(plan: ServingPlan, speculation: Speculation, plain: Timing, step: float, measured: bool) -> ServingPlan:
    inputs, acceptance = plan.deployment.inputs, plan.acceptance
    round = speculation.round(inputs.users, acceptance.draft_tokens)
    middle, steps, modelled = step / round.token_seconds, round.seconds / step, round.modelled.total
    lengths = acceptance.range_at(round.verified_tokens)
    speedup = measured_range(middle) if measured else predicted_range(middle, lengths, plan.deployment.cluster)
    measurement = Measurement(
        round_seconds=round.seconds,
        modelled_round_seconds=modelled,
        unexplained_seconds=round.seconds - modelled,
        modelled_speedup=round.length * step / modelled,
    )
    return replace(
        _with_speedup(plan, plain, speculation.timing(inputs.users, round), speedup),
        break_even_length=steps,
        break_even_kept_share=max(kept_share_of(steps, round.verified_tokens), 0),
        verified_tokens=round.verified_tokens,
        measurement=measurement if measured else None,
        wide_check=_wide_check(inputs, acceptance),
        round=round.modelled,
    )


def _with_speedup(plan: ServingPlan, plain: Timing, speculative: Timing, speedup: Range) -> ServingPlan:
    answer_speedup = whole_answer_range(plain, speculative, speedup)
    return replace(
        plan,
        verdict=verdict_of(answer_speedup),
        answer_speedup=answer_speedup.middle,
        answer_speedup_low=answer_speedup.low,
        answer_speedup_high=answer_speedup.high,
        tpot_seconds=speculative.tpot_seconds,
        usd_per_million_tokens=speculative.usd_per_million_tokens,
        speedup=speedup.middle,
        speedup_low=speedup.low,
        speedup_high=speedup.high,
        tokens_per_second_per_user=speculative.tokens_per_second_per_user,
        speculative=speculative,
    )


def _wide_check(inputs: ServingInputs, acceptance: Acceptance) -> Breakdown | None:
    if inputs.plain_tokens_per_second is None or inputs.wide_tokens_per_second is None:
        return None
    length = given("L", acceptance.length, "accepted length, bonus token included")
    plain = given("v", inputs.plain_tokens_per_second, "baseline tokens per second for each user, at your load")
    wide = given("vw", inputs.wide_tokens_per_second, "the same with k + 1 times the users")
    return Breakdown("ratio", {"Speedup": length * wide / (WIDE_CHECK_FACTOR * plain)})


def _with_baseline(plan: ServingPlan, service: Service) -> ServingPlan:
    """What the user already gets, or else the target's own MTP layer at its best k, wherever that is a gain."""
    deployment, existing, users = plan.deployment, plan.deployment.inputs.existing_speedup, plan.deployment.inputs.users
    if not (plan.plain and plan.speculative and plan.speedup and plan.speedup_low and plan.speedup_high):
        return plan
    drafted = rate = None
    if plan.speculation is None or existing == 1:
        return plan
    if existing:
        timing_at = partial(_typed_timing, deployment, existing)
        timing, fleet = timing_at(users), fleet_of(deployment, plan.plain_memory, timing_at)
    elif has_mtp(service.target) and plan.drafter.kind != "mtp":
        drafter = mtp_drafter(service.target, deployment.target)
        mtp = Speculation(deployment, drafter.proposer, mtp_acceptance(service.scenario, service.target))
        memory, drafted = service.memory(drafter), mtp.best_draft_tokens(users, drafter.block_size)
        refusals = engine_notices(service.scenario, service.target, drafter, deployment.cluster)
        if users > memory.max_users or any(notice.level == "problem" for notice in refusals):
            return plan
        timing, fleet = mtp.timing_at(drafted, users), drafting_fleet(mtp, memory, drafted)
        rate = mtp.acceptance.at(drafted).token_rate
    else:
        return plan
    if timing.answer_seconds >= plan.plain.answer_seconds:
        return plan
    speedup = existing or timing.tokens_per_second_per_user / plan.plain.tokens_per_second_per_user
    over = Range(plan.speedup_low / speedup, plan.speedup / speedup, plan.speedup_high / speedup)
    answer_over = whole_answer_range(timing, plan.speculative, over)
    baseline = Baseline(
        kind="typed" if existing else "mtp",
        speedup=speedup,
        timing=timing,
        drafter_over_baseline=over,
        answer_over_baseline=answer_over,
        verdict=verdict_of(answer_over),
        draft_tokens=drafted,
        token_rate=rate,
    )
    return replace(plan, baseline=baseline, capacity=replace(plan.capacity, baseline=fleet))


def _typed_timing(deployment: Deployment, speedup: float, users: int) -> Timing:
    return deployment.timing(users, deployment.step(users).total / speedup)
