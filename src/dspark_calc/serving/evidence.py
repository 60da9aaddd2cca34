"""Each measurement beside what the model predicts for its own setup, and what follows for another."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

from dspark_calc.catalog.judgements import judged
from dspark_calc.core.errors import InputError
from dspark_calc.core.quantity import value_of
from dspark_calc.engines.logs import read_runs
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.fields import typed_text
from dspark_calc.scenario.measurements import CHECKPOINT, Measurement, digest, measurements_of, model_of
from dspark_calc.serving.acceptance import Acceptance, Origin
from dspark_calc.serving.calibration import MOST_POOLED, Kriging, dot, length_covariance, speedup_covariance
from dspark_calc.serving.deployment import Correction, Timing
from dspark_calc.serving.service import Scales, Service, Timed, estimated_service, is_typed_decode

_FULL_PROMPT_TOKENS = 256
"""A shorter prompt's prefill is mostly overhead, and says little of one four times as long."""
_FASTEST = 0.02
"""Of the modelled decode time: what is left where a speedup is more than the whole answer allows."""
_MOST_TTFT_ERROR = 4
"""Beyond this factor, a speed and a speedup disagree by more than the first token can explain."""


class Taken(NamedTuple):
    """A measurement of this model, with the estimate for the setup and k that it had."""

    measurement: Measurement
    service: Service

    @property
    def stated_length(self) -> float | None:
        share = self.measurement.kept_share
        return self.measurement.accepted_length or (None if share is None else 1 + share * self.service.draft_tokens)

    @property
    def length(self) -> float | None:
        """None too where no round of this k could yield the stated one."""
        length = self.stated_length
        return length if length and round(length, 9) <= self.service.draft_tokens + 1 else None

    @property
    def is_baseline(self) -> bool:
        return not self.service.draft_tokens


@dataclass(frozen=True)
class Evidence:
    taken: Sequence[Taken] = ()
    timed: Sequence[tuple[Taken, Timed]] = ()

    def applied_to(self, service: Service) -> Service:
        if not self.taken:
            return service
        if service.draft_tokens:
            service = self._with_lengths(service)
        here = [timed for taken, timed in self.timed if taken.service.hardware == service.hardware]
        if service.draft_tokens:
            if own := [each for each in here if each.case.is_of(service.case)]:
                # Beside its runs on this traffic, those on another would only add their noise.
                here = own + [each for each in here if each.case.drafter != service.case.drafter]
            here.sort(key=lambda each: (not each.case.is_of(service.case), each.case.load.distance(service.load())))
        return replace(self._with_baseline(service), timed=tuple(here[:MOST_POOLED]))

    def on(self, service: Service) -> list[Taken]:
        """Those on its hardware, the nearest to its load first, and of two as near, the newer."""
        return _nearest([each for each in self.taken if each.service.hardware == service.hardware], service)

    def _with_lengths(self, service: Service) -> Service:
        """A length holds on any hardware. Other drafters' lengths show how easy the traffic is."""
        case, acceptance = service.case, service.acceptance
        known = [each for each in _nearest(self.taken, service) if each.length and not each.is_baseline]
        if own := [each for each in known if each.service.case.is_of(case)]:
            verified = own[0].measurement.drafted_per_step
            return replace(service, acceptance=_measured(acceptance, own, service.scenario), lookup_verified=verified)
        if not known:
            return service
        # One drafter's lengths at several k repeat one error, so it counts once, as their mean.
        groups: list[list[Taken]] = []
        for each in known:
            if group := next((one for one in groups if one[0].service.case.is_of(each.service.case)), None):
                group.append(each)
            elif len(groups) < MOST_POOLED:
                groups.append([each])
        errors = [sum(map(_length_error, group)) / len(group) for group in groups]
        kriging = Kriging([group[0].service.case for group in groups], length_covariance)
        doubt = acceptance.doubt_at(service.drafter.usual_draft_tokens)
        weights, left = kriging.weights(case._replace(length_doubt=doubt))
        if not any(weights):
            return service
        factor = math.exp(dot(weights, kriging.whitened(errors)))
        return replace(service, acceptance=acceptance.calibrated(factor, left / doubt))

    def _with_baseline(self, service: Service) -> Service:
        """The nearest measured baseline corrects the model, and the others shape it over the number of users."""
        here = self.on(service)
        prefill = Correction(prefill=_prefill_scale(here, service))
        plain = [each for each in here if each.is_baseline and each.measurement.tokens_per_second_per_user]
        if not plain:
            alone = next((each for each in here if each.measurement.tokens_per_second_per_user), None)
            return replace(service, correction=_implied_correction(alone, prefill) if alone else prefill)
        lengths = plain[0].service.load()[1:]
        by_users = {each.measurement.users: each for each in reversed(plain) if each.service.load()[1:] == lengths}
        corrected = replace(service, correction=_correction(plain[0], prefill))

        def scale(baseline: Taken) -> float:
            if baseline is plain[0]:
                return 1.0
            users, own = baseline.measurement.users, replace(service, correction=_correction(baseline, prefill))
            return own.deployment.step(users).total / corrected.deployment.step(users).total

        baselines = tuple((each.service.load(), scale(each)) for _, each in sorted(by_users.items()))
        typed = plain[0].service.load() if is_typed_decode(plain[0].measurement) else None
        return replace(corrected, baselines=baselines, typed_baseline=typed)


_recent: deque[tuple[tuple[object, ...], Evidence]] = deque(maxlen=4)


def evidence_of(scenario: Scenario) -> Evidence:
    """The same for every option that is compared, so it is worked out once. A scenario has no hash to cache it by."""
    if not (measurements := measurements_of(scenario)):
        return Evidence()
    key = measurements, scenario.target, scenario.ledger, scenario.serving.lookup_length
    if found := next((evidence for known, evidence in _recent if known == key), None):
        return found
    base = Scenario(target=scenario.target, ledger=scenario.ledger)
    base = base.changed({"serving.lookup_length": scenario.serving.lookup_length})
    model, taken = model_of(scenario), []
    for measurement in measurements:
        # One that this release cannot set up stays in the list, which says that it does not count.
        with suppress(InputError):
            if measurement.model == model and _has_its_checkpoint(measurement, scenario):
                taken.append(_taken(measurement, base))
    taken = [_with_prompt_set(each, taken) for each in taken]
    untimed = Evidence(taken)
    timed: list[tuple[Taken, Timed]] = []
    for each in taken:
        if each.measurement.has_speed and not each.is_baseline:
            timed = [pair for pair in timed if not _is_same_run(pair[0], each)]
            timed.append((each, _timed(each, untimed.applied_to(each.service))))
    _recent.appendleft((key, Evidence(taken, timed)))
    return _recent[0][1]


def _has_its_checkpoint(measurement: Measurement, scenario: Scenario) -> bool:
    return measurement.setup.get(CHECKPOINT[-1]) in (None, digest(typed_text(scenario.value(CHECKPOINT[-1]))))


def _taken(measurement: Measurement, base: Scenario) -> Taken:
    """A speed without a k ran the command that Serve showed, at the best k. A length alone is at the usual k."""
    changes = {path: value for path, value in measurement.changes.items() if value is not None}
    service = estimated_service(base.changed(changes))
    if service.deployment and service.speculation and measurement.has_speed and not measurement.draft_tokens:
        best = service.speculation.best_draft_tokens(measurement.users, service.drafter.block_size)
        if (measurement.accepted_length or 0) <= best + 1:
            service = service.at(best)
    return Taken(measurement, service)


def _with_prompt_set(one: Taken, taken: Sequence[Taken]) -> Taken:
    """The prompts of the latest trial on its hardware are the user's traffic. Any others are other traffic."""
    measurement, service = one
    if one.is_baseline or not measurement.prompt_set:
        return one
    latest = next(each for each, its in reversed(taken) if each.prompt_set and its.hardware == service.hardware)
    if latest.prompt_set == measurement.prompt_set:
        return one
    return Taken(measurement, replace(service, former_prompt_set=measurement.prompt_set))


def _is_same_run(one: Taken, other: Taken) -> bool:
    """Such as one with a blank engine, and one that names the engine which that blank stands for."""
    return (one.service.case, one.service.hardware) == (other.service.case, other.service.hardware)


def _nearest(taken: Sequence[Taken], service: Service) -> list[Taken]:
    load, newest_first = service.load(), taken[::-1]
    return sorted(newest_first, key=lambda each: each.service.load().distance(load))


def _length_error(taken: Taken) -> float:
    return math.log((taken.length or 1) / taken.service.acceptance.length)


def _measured(estimated: Acceptance, own: Sequence[Taken], scenario: Scenario) -> Acceptance:
    nearest = own[0].measurement
    origin: Origin = "accepted_length" if nearest.accepted_length else "kept_share"
    log = None
    if nearest.source == "log" and scenario.serving.accepted_length is None and scenario.serving.kept_share is None:
        runs = read_runs(scenario.serving.log) if scenario.serving.log else ()
        origin, log = "log", next((run for run in reversed(runs) if run.drafting), None)
    return estimated.measured({each.service.draft_tokens: each.length or 1 for each in reversed(own)}, origin, log)


def _prefill_scale(here: Sequence[Taken], service: Service) -> float:
    """With several users, the time to the first token is mostly a queue."""
    prompt = service.inputs.prompt_tokens
    for measurement, then in sorted(here, key=lambda each: abs(each.measurement.prompt_tokens - prompt)):
        if then.draft_tokens or measurement.prompt_tokens < min(prompt / 4, _FULL_PROMPT_TOKENS):
            continue
        modelled = value_of(then.deployment.modelled_prefill_seconds)
        if speed := measurement.prompt_tokens_per_second:
            return value_of(then.deployment.prefill_tokens) / speed / modelled
        if measurement.first_token_seconds and measurement.users == 1:
            return measurement.first_token_seconds / modelled
    return 1


def _correction(baseline: Taken, prefill: Correction) -> Correction:
    measurement, deployment = baseline.measurement, replace(baseline.service, correction=prefill).deployment
    speed = measurement.tokens_per_second_per_user or 0
    return deployment.correction_for(measurement.users, speed, measurement.is_tpot)._replace(prefill=prefill.prefill)


def _implied_correction(drafting: Taken, prefill: Correction) -> Correction:
    """Without a baseline, a drafter's speed is off partly because the baseline's estimate is."""
    measurement, service = drafting.measurement, replace(drafting.service, correction=prefill)
    speed, users = measurement.tokens_per_second_per_user or 0, measurement.users
    if measurement.speedup:
        scale = measurement.speedup[1] / speed / service.plain_timing(users).tpot_seconds
    else:
        own = judged("measurements.baseline_doubt") ** 2
        share = own / (own + speedup_covariance(service.case, service.case))
        scale = (1 / speed / _pace(measurement)(service.timing(users))) ** share
    return prefill._replace(step=scale, users=users, other_prompts=scale if measurement.is_tpot else 1)


def _pace(measurement: Measurement) -> Callable[[Timing], float]:
    return lambda timing: timing.tpot_seconds if measurement.is_tpot else 1 / timing.tokens_per_second_per_user


def _timed(taken: Taken, service: Service) -> Timed:
    """The factors that give the measured speed and speedup. What the speed leaves of the speedup is in the TTFT."""
    measurement, users, first_token = taken.measurement, taken.measurement.users, 1.0
    speed, modelled = measurement.tokens_per_second_per_user, service.timing(users)
    scale = 1 / (speed or 1) / _pace(measurement)(modelled)
    if measurement.speedup:
        goal = service.plain_timing(users).answer_seconds / measurement.speedup[1]
        once, twice = modelled, service.timing(users, slower=Scales(2, 2))

        def at(by: float, seconds: Callable[[Timing], float]) -> float:
            return seconds(once) + (by - 1) * (seconds(twice) - seconds(once))

        if speed and service.baselines:
            ttft, answer = at(scale, attrgetter("first_token_seconds")), at(scale, attrgetter("answer_seconds"))
            first_token = min(max(1 + (goal - answer) / ttft, 1 / _MOST_TTFT_ERROR), _MOST_TTFT_ERROR)
        low, high = (each.answer_seconds + (first_token - 1) * each.first_token_seconds for each in (once, twice))
        scale = max(1 + (goal - low) / (high - low), _FASTEST) if high > low else 1
    scales = Scales(scale, scale if measurement.speedup or measurement.is_tpot else 1, first_token)
    return Timed(measurement, service.case, service.acceptance.length, scales)
