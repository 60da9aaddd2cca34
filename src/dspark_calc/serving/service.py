"""A scenario's target and drafter in their engine, timed at any load and k."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

from dspark_calc.catalog.judgements import judged
from dspark_calc.core.results import Breakdown, Range
from dspark_calc.drafter import Drafter
from dspark_calc.engines import Engine
from dspark_calc.forward import Weights, network_of, weights_of
from dspark_calc.forward.weights import CONTAINERS
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.measurements import CHECKPOINT, ENTRIES, RECIPE, TRAFFIC, Measurement
from dspark_calc.scenario.serving import ServingInputs
from dspark_calc.serving.acceptance import Acceptance, estimated_acceptance
from dspark_calc.serving.calibration import SAME_LOAD, Case, Kriging, Load, carried, dot, speedup_covariance, surprise
from dspark_calc.serving.deployment import UNCORRECTED, Correction, Deployment, Timing, deployment_of
from dspark_calc.serving.drafters import estimate_of, served_drafter
from dspark_calc.serving.engine import engine_of, stored_format_of
from dspark_calc.serving.memory import Memory, memory_of
from dspark_calc.serving.ranges import measured_range, predicted_range, whole_answer_range
from dspark_calc.serving.rounds import Round, Speculation
from dspark_calc.target import Target, target_of

Basis = Literal["measured", "calibrated", "estimated"]
FLOOR_SLACK = 1e-6
_FEW_USERS = 4
_UNMEASURED = {path.removeprefix("serving."): None for path in ENTRIES} | {"log": ""}


class Scales(NamedTuple):
    """Factors on modelled seconds."""

    decode: float = 1
    other_prompts: float = 1
    first_token: float = 1


AS_MODELLED = Scales()


class Timed(NamedTuple):
    """A drafter's measured speed, beside the model's."""

    measurement: Measurement
    case: Case
    length: float
    """The accepted length on which the modelled speed rests."""
    scales: Scales


class Outcome(NamedTuple):
    """The drafter at one load and k."""

    round: Round
    timing: Timing
    speedup: Range
    answer_speedup: Range
    basis: Basis


@dataclass(frozen=True)
class Service:
    scenario: Scenario
    target: Target
    weights: Weights
    engine: Engine
    drafter: Drafter
    acceptance: Acceptance
    correction: Correction = UNCORRECTED
    baselines: tuple[tuple[Load, float], ...] = ()
    """Each load with a measured baseline, by users, and its step over that which `correction` gives there."""
    timed: tuple[Timed, ...] = ()
    """Of any drafter, on this hardware."""
    typed_baseline: Load | None = None
    """Where the user typed a baseline's decode speed."""
    lookup_verified: float | None = None
    former_prompt_set: str = ""
    """That of a run whose prompts a later trial did not have."""
    is_explained: bool = False

    @cached_property
    def inputs(self) -> ServingInputs:
        """Those of one replica."""
        inputs = self.scenario.serving
        own = {"users": inputs.users_per_replica, "draft_tokens": self.draft_tokens or None}
        return inputs.with_trusted(_UNMEASURED | own)

    @property
    def draft_tokens(self) -> int:
        return self.acceptance.draft_tokens

    @cached_property
    def deployment(self) -> Deployment:
        """Without the drafter, which can push more of the target into host memory."""
        return self._deployment(None)

    @cached_property
    def speculation(self) -> Speculation | None:
        if not self.draft_tokens:
            return None
        adaptive = self.inputs.adaptive_verification and self.drafter.method_id in self.engine.adaptive_methods
        deployment = self._deployment(self.drafter)
        return Speculation(deployment, self.drafter, self.acceptance, adaptive, lookup_verified=self.lookup_verified)

    def _deployment(self, drafter: Drafter | None) -> Deployment:
        found = deployment_of(self.inputs, self.target, self.weights, self.engine, drafter, self.correction)
        return found.once(found.explained, "explained") if self.is_explained else found

    def at(self, draft_tokens: int) -> Self:
        """What has been timed holds at any k, unless the room for recurrent states moves layers to the host."""
        if draft_tokens == self.draft_tokens:
            return self
        moved = replace(self, acceptance=self.acceptance.at(draft_tokens))
        if not self.target.state_bytes:
            vars(moved).update(deployment=self.deployment, speculation=self.speculation, _memories=self._memories)
        return moved

    def memory(self, draft_tokens: int | None = None) -> Memory:
        """Without a drafter at a k of 0."""
        drafted = self.draft_tokens if draft_tokens is None else draft_tokens
        model = self.target, self.weights
        if not (drafted and self.speculation):
            return self.deployment.once(lambda: memory_of(self.deployment, *model, None), "memory", *model)
        if drafted not in self._memories:
            self._memories[drafted] = memory_of(self.speculation.deployment, *model, self.drafter, drafted)
        return self._memories[drafted]

    @cached_property
    def _memories(self) -> dict[int, Memory]:
        return {}

    @cached_property
    def hardware(self) -> tuple[object, ...]:
        """All that two runs must share for the speed of one to bear on the other."""
        cluster = self.deployment.cluster
        devices = tuple((each.id, each.memory_bandwidth_gb_s, each.bf16_tflops) for each in cluster.devices)
        weights = self.weights.format, round(self.weights.bits, 1), self.inputs.host_layers or 0
        return devices, cluster.split, cluster.links, self.engine.id, weights

    def load(self, users: int | None = None) -> Load:
        inputs = self.inputs
        conditions = inputs.kv_bits, inputs.cached_prompt_share, inputs.host_bandwidth_gb_s
        return Load(users or inputs.users, inputs.prompt_tokens, inputs.answer_tokens, conditions)

    @cached_property
    def case(self) -> Case:
        scenario, drafter = self.scenario, self.drafter
        chosen = drafter.kind if drafter.kind in ("planned", "bundled") else scenario.serving.drafter
        parts = CHECKPOINT if chosen == "ledger" else ()
        parts += RECIPE if chosen == "planned" or (parts and scenario.ledger.source == "planned") else ()
        # The target that a recipe was built for is a record, and no part of the recipe.
        recipe = [scenario.value(path) for path in parts if path != "drafter.built_for"]
        return Case(
            drafter=(chosen, recipe),
            method_id=drafter.method_id,
            is_lookup=not drafter.method.has_weights,
            settings=(self.inputs.drafter_bits, self.inputs.adaptive_verification),
            traffic=(*map(scenario.value, TRAFFIC), self.former_prompt_set),
            draft_tokens=self.draft_tokens,
            load=self.load(),
            length_doubt=self.acceptance.doubt_at(self.draft_tokens),
        )

    def plain_timing(self, users: int, slower: Scales = AS_MODELLED) -> Timing:
        deployment, scale = self.deployment, self._baseline_scale(users)
        if scale == 1 and slower == AS_MODELLED:
            return deployment.plain_timing(users)
        step = deployment.step(users).total
        return deployment.timing(users, scale * slower.decode * step, 0, scale * slower.other_prompts)

    def timing(self, users: int, draft_tokens: int | None = None, slower: Scales = AS_MODELLED) -> Timing:
        drafted = self.draft_tokens if draft_tokens is None else draft_tokens
        if not (drafted and self.speculation):
            return self.plain_timing(users, slower)
        round, prompts, first_token = self._round(self.speculation, users, drafted)
        slowed = round._replace(seconds=slower.decode * round.seconds)
        return _with_first_token(self.speculation.timing(users, slowed, slower.other_prompts * prompts), first_token)

    def outcome(self, users: int, draft_tokens: int) -> Outcome:
        assert self.speculation
        round, prompts, first_token = self._round(self.speculation, users, draft_tokens)
        plain = self.plain_timing(users)
        timing = _with_first_token(self.speculation.timing(users, round, prompts), first_token)
        middle = timing.tokens_per_second_per_user / plain.tokens_per_second_per_user
        lengths = self.acceptance.range_at(round.verified_tokens)
        if not self.timed:
            speedup = predicted_range(middle, lengths, self.deployment.cluster)
            basis: Basis = "calibrated" if self._is_calibrated else "estimated"
            return Outcome(round, timing, speedup, whole_answer_range(plain, timing, speedup), basis)
        case = self._case_at(users, draft_tokens)
        own = self._measured_as(case)
        paired = own.measurement.speedup if own else None
        repeat = math.sqrt(paired[2] / paired[0]) if paired else measured_range(1).high
        left = self._kriging.weights(case)[1]
        # However surprising, a measurement leaves less doubt than none.
        left = min(left * surprise(self._errors[0]), math.sqrt(left * math.sqrt(speedup_covariance(case, case))))
        spread = math.exp(math.hypot(left, math.log(repeat), self._pairing_doubt(users)))
        # A round takes at least a step, so the length is the limit.
        high = middle * spread if own else min(middle * spread, max(lengths.high, middle))
        speedup = Range(middle / spread, middle, high)
        answer = Range(*paired) if own and paired and own.case.load == case.load else None
        answer = answer or self._answer_range(users, draft_tokens, speedup)
        return Outcome(round, timing, speedup, answer, "measured" if own else "calibrated")

    def _answer_range(self, users: int, draft_tokens: int, decode: Range) -> Range:
        """A measured TPOT corrects other users' prefill too, so the doubt then bears on that as well."""
        on_prompts = any(each.scales.other_prompts != 1 for each in self.timed)
        factors = (decode.middle / end for end in (decode.low, decode.middle, decode.high))
        timings = (self.timing(users, draft_tokens, Scales(by, by if on_prompts else 1)) for by in factors)
        plain_seconds = self.plain_timing(users).answer_seconds
        return Range(*(plain_seconds / timing.answer_seconds for timing in timings))

    def fills_to_floor(self, draft_tokens: int) -> bool:
        """Whether the operating point is a replica filled up to the speed floor, and not the user's load."""
        floor = self.inputs.min_tokens_per_second
        if not floor or self.scenario.decide.goal == "cost" or self.inputs.requests_per_day:
            return bool(floor)
        return self.user_speed(self.inputs.users, draft_tokens) * (1 + FLOOR_SLACK) < floor

    def user_speed(self, users: int, draft_tokens: int, slower: Scales = AS_MODELLED) -> float:
        """What a floor is held against: 1 / TPOT. A typed speed stands as it is, up to the load that it had."""
        timing = self.timing(users, draft_tokens, slower)
        loads = [self.typed_baseline] if self.typed_baseline and not draft_tokens else []
        for measurement, case, _, _ in self.timed:
            if is_typed_decode(measurement) and case.is_of(self.case) and case.draft_tokens == draft_tokens:
                loads.append(case.load)
        is_typed = any(users <= load.users and load.distance(self.load(load.users)) <= SAME_LOAD for load in loads)
        return timing.tokens_per_second_per_user if is_typed else 1 / timing.tpot_seconds

    @property
    def plain_basis(self) -> Basis:
        if self._has_baseline_at(self.load()):
            return "measured"
        return "estimated" if self.correction == UNCORRECTED else "calibrated"

    def baseline_doubt(self, users: int) -> float:
        """As the logarithm of a ratio."""
        kept = max((carried(load, self.load(users)) for load, _ in self.baselines), default=0)
        return judged("measurements.baseline_doubt") * math.sqrt(1 - kept**2)

    @property
    def _is_calibrated(self) -> bool:
        return self.correction != UNCORRECTED or self.acceptance.is_measured or self.acceptance.narrowing < 1

    def _has_baseline_at(self, load: Load) -> bool:
        return any(load.distance(each) <= SAME_LOAD for each, _ in self.baselines)

    def _pairing_doubt(self, users: int) -> float:
        """A speed gives a speedup only as surely as the baseline is known where it was measured."""
        nearest = min(self.timed, key=lambda each: each.case.load.distance(self.load(users)))
        return 0 if self._is_paired(nearest) else self.baseline_doubt(nearest.case.load.users)

    def _is_paired(self, timed: Timed) -> bool:
        return bool(timed.measurement.speedup) or self._has_baseline_at(timed.case.load)

    def _measured_as(self, case: Case) -> Timed | None:
        own = [
            each
            for each in self.timed
            if each.case.is_of(case)
            and (each.case.draft_tokens, each.case.settings) == (case.draft_tokens, case.settings)
            and each.case.load.distance(case.load) <= SAME_LOAD
            and self._is_paired(each)
        ]
        return min(own, key=lambda each: each.case.load.distance(case.load), default=None)

    def _baseline_scale(self, users: int) -> float:
        """Between two measured loads, in proportion to the logarithm of the users."""
        if len(self.baselines) < 2:
            return 1
        after = bisect_left(self.baselines, users, 1, len(self.baselines) - 1, key=lambda each: each[0].users)
        (fewer, low), (more, high) = self.baselines[after - 1 : after + 1]
        share = min(max(math.log(users / fewer.users) / math.log(more.users / fewer.users), 0), 1)
        return float(low * (high / low) ** share)

    def _round(self, speculation: Speculation, users: int, draft_tokens: int) -> tuple[Round, float, float]:
        """With the factors on other users' prefill and on the TTFT."""
        round = speculation.round(users, draft_tokens)
        decode = prompts = self._baseline_scale(users)
        first_token = 1.0
        if self.timed:
            weights, _ = self._kriging.weights(self._case_at(users, draft_tokens))
            by = Scales(*(math.exp(dot(weights, errors)) for errors in self._errors))
            decode, prompts, first_token = decode * by.decode, prompts * by.other_prompts, by.first_token
        return round._replace(seconds=decode * round.seconds), prompts, first_token

    def _case_at(self, users: int, draft_tokens: int) -> Case:
        doubt = self.acceptance.doubt_at(draft_tokens)
        return self.case._replace(draft_tokens=draft_tokens, load=self.load(users), length_doubt=doubt)

    @cached_property
    def _own_timed(self) -> list[Timed]:
        """This drafter's, restated for the length that it has now, so that each still gives its measured speed."""

        def restated(timed: Timed) -> Timed:
            drafted = timed.case.draft_tokens
            decode = timed.scales.decode * self.acceptance.length_at(drafted) / timed.length
            case = timed.case._replace(length_doubt=self.acceptance.doubt_at(drafted))
            return timed._replace(case=case, scales=timed.scales._replace(decode=decode))

        return [restated(each) if each.case.is_of(self.case) else each for each in self.timed]

    @cached_property
    def _kriging(self) -> Kriging:
        return Kriging([each.case for each in self._own_timed], speedup_covariance)

    @cached_property
    def _errors(self) -> list[list[float]]:
        columns = zip(*(each.scales for each in self._own_timed), strict=True)
        return [self._kriging.whitened(list(map(math.log, scales))) for scales in columns]


def _with_first_token(timing: Timing, factor: float) -> Timing:
    if factor == 1:
        return timing
    more = {"Unexplained, before the first token": (factor - 1) * timing.first_token_seconds}
    first_token, answer = (Breakdown("seconds", {**each.terms, **more}) for each in (timing.first_token, timing.answer))
    longer, price = answer.total / timing.answer_seconds, timing.usd_per_million_tokens
    return replace(
        timing,
        tokens_per_second=timing.tokens_per_second / longer,
        first_token_seconds=first_token.total,
        answer_seconds=answer.total,
        usd_per_million_tokens=price and price * longer,
        first_token=first_token,
        answer=answer,
    )


def estimated_service(scenario: Scenario) -> Service:
    """By the model alone. A blank k is the drafter's usual one."""
    inputs, target = scenario.serving, target_of(scenario.target)
    engine = engine_of(scenario, target)
    weights = weights_of(target, inputs.target_bits, _weight_format(inputs, target, engine.own_format))
    drafter = served_drafter(scenario, target, network_of(target, weights))
    if drafter.kind == "none":
        return Service(scenario, target, weights, engine, drafter, Acceptance())
    usual = drafter.usual_draft_tokens
    acceptance = estimated_acceptance(estimate_of(scenario, target, drafter), usual, inputs.draft_tokens or usual)
    return Service(scenario, target, weights, engine, drafter, acceptance)


def is_typed_decode(measurement: Measurement) -> bool:
    return measurement.source == "typed" and not measurement.is_tpot


def is_at_desk(scenario: Scenario) -> bool:
    """A desktop engine for a few users and no stated volume: someone's own machine, and no fleet."""
    return has_few_users(scenario.serving) and engine_of(scenario, target_of(scenario.target)).kernels != "server"


def has_few_users(inputs: ServingInputs) -> bool:
    return inputs.users <= _FEW_USERS and not inputs.requests_per_day


def _weight_format(inputs: ServingInputs, target: Target, engines_own: str | None) -> str | None:
    """An engine with a format of its own holds weights of any typed or stored width in it."""
    if inputs.weight_format:
        return inputs.weight_format
    stored = stored_format_of(target)
    return stored if stored in CONTAINERS else engines_own if inputs.target_bits or stored != "bf16" else None
