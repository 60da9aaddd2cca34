"""This recipe on every device and every real trainer, and the best trade-offs between time and money."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dspark_calc.catalog.hardware import ACCELERATORS
from dspark_calc.core.results import Changes
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.training.edits import gpus_at_hand, on_rented, with_trainer
from dspark_calc.training.plan import TrainingPlan, plan_training
from dspark_calc.training.recipes import SAME_LENGTH, RecipeSearch, unbeaten
from dspark_calc.training.trainers import TRAINERS, Trainer, trainer_or_reference

_COUNTS = (1, 2, 4, 8, 16, 32, 64)
_FINER_COUNTS = (*range(1, 8), *range(8, 65, 8), 96, 128)
_LEADERS = 3


@dataclass(frozen=True)
class Alternative:
    changes: Changes
    """Empty for the scenario itself."""
    plan: TrainingPlan
    signal: float
    """Positions trained on, over those of the scenario."""
    length_share: float
    """Its predicted accepted length, over the scenario's."""

    @property
    def on_time(self) -> bool:
        return self.plan.total_seconds is not None and not self.plan.past_deadline

    @property
    def doubts(self) -> list[str]:
        return list(self.plan.doubts)

    @property
    def eligible(self) -> bool:
        """It runs with memory to spare, has a price, and should give as good a drafter as the scenario does."""
        return self.plan.can_be_offered and self.plan.total_cost is not None and self.length_share >= 1 - SAME_LENGTH


@dataclass(frozen=True)
class Comparison:
    alternatives: tuple[Alternative, ...]
    best: tuple[Alternative, ...]
    """The eligible ones that no other beats on both time and money, fastest first."""
    recommended: Alternative | None
    """The cheapest that meets the deadline, if any does; one without doubts where there is one."""


def compare_training(scenario: Scenario) -> Comparison:
    return comparison_of(search_alternatives(scenario))


def comparison_of(found: Iterable[Alternative]) -> Comparison:
    alternatives = tuple({frozenset(one.changes.items()): one for one in found}.values())
    best = unbeaten((one for one in alternatives if one.eligible), cost=_seconds, gain=lambda one: -_cost(one))
    return Comparison(alternatives, tuple(best), min(_in_time(alternatives), key=_preference, default=None))


def search_alternatives(scenario: Scenario) -> Iterator[Alternative]:
    """With a deadline, each pair gets the GPU count and capture mode that meet it most cheaply. A row may repeat."""
    search, start, inputs = RecipeSearch(scenario), plan_training(scenario), scenario.training
    found: list[Alternative] = []
    for trainer in TRAINERS.values():
        for anchors in _anchor_settings(start, trainer):
            for device in ACCELERATORS:
                there = {} if device == inputs.device else on_rented(inputs, device)
                changes = there | with_trainer(scenario, trainer.id) | {"training.anchors": anchors}
                if one := _pair(search, start, changes):
                    found.append(one)
                    yield one
    if inputs.deadline_days is None:
        return
    if inputs.trainer in TRAINERS:
        yield from filter(None, [_alternative(search, start, {})])
    in_time = _in_time(found)
    for one in [*sorted(in_time, key=_preference)[:_LEADERS], *sorted(in_time, key=_cost)[:1]]:
        online, counts = one.plan.job.online, _counts(start, one.plan, _FINER_COUNTS)
        tried = (_alternative(search, start, search.within(one.changes, count, online=online)) for count in counts)
        yield min(_in_time([one, *filter(None, tried)]), key=_preference)


def _anchor_settings(start: TrainingPlan, trainer: Trainer) -> list[int]:
    """Anchors count per row in one trainer and per sample in the rest, so also try the like-for-like number."""
    data, anchors = start.job.data, start.job.inputs.anchors
    if trainer.packs_rows == trainer_or_reference(start.trainer).packs_rows:
        return [anchors]
    samples_per_sequence = data.max_tokens / data.mean_tokens if trainer.packs_rows else 1
    like_for_like = max(math.ceil(start.budget.anchors_per_sample * samples_per_sequence), 1)
    return list(dict.fromkeys([anchors, like_for_like]))


def _alternative(search: RecipeSearch, start: TrainingPlan, changes: Changes | None) -> Alternative | None:
    if changes is None or (plan := search.plan(changes := as_edit(search.scenario, changes))) is None:
        return None
    learned = start.budget.anchors_per_sample
    signal = plan.budget.anchors_per_sample / learned if learned else 1
    return Alternative(changes, plan, signal, plan.accepted_length / start.accepted_length)


def _pair(search: RecipeSearch, start: TrainingPlan, changes: Changes) -> Alternative | None:
    """One trainer on one device."""
    one, deadline_days = _alternative(search, start, changes), start.job.inputs.deadline_days
    if one and one.changes and one.plan.capture_gpus and one.plan.gpus > (most := _most_gpus(start, one.plan)):
        fewer = search.within(changes, int(most), online=True) or {**changes, "training.capture_gpus": 0}
        one = _alternative(search, start, fewer)
    if one is None or deadline_days is None or one.plan.total_cost is None:
        return one
    # Even if time fell in step with the GPUs, and the other capture mode were twice as quick, fewer would be late.
    fewest = one.plan.gpus * _seconds(one) / (86400 * deadline_days) / 4
    counts, tried = _counts(start, one.plan, _COUNTS), [one]
    for online in (False, True):
        for count in [count for count in counts if count >= fewest] or counts[-1:]:
            if other := _alternative(search, start, search.within(changes, count, online=online)):
                tried.append(other)
                if other.plan.can_be_offered and other.on_time:
                    break
            if count > 1 and (other is None or (other.plan.fits and not other.plan.runs)):
                break
    running = [each for each in tried if each.plan.can_be_offered]
    on_time = [each for each in running if each.on_time]
    return min(on_time, key=_preference) if on_time else min(running, key=_seconds, default=one)


def _most_gpus(start: TrainingPlan, plan: TrainingPlan) -> float:
    """Owned GPUs never grow, and cards without a fast fabric stay within one machine, the target's GPUs included."""
    if plan.job.inputs.ownership == "owned":
        return gpus_at_hand(start.job.inputs)
    return math.inf if plan.job.machine.can_join_machines else plan.job.machine.device.gpus_per_machine


def _counts(start: TrainingPlan, plan: TrainingPlan, counts: Iterable[int]) -> list[int]:
    most = _most_gpus(start, plan)
    return [count for count in counts if count < most] + ([int(most)] if most < math.inf else [])


def _in_time(alternatives: Iterable[Alternative]) -> list[Alternative]:
    return [one for one in alternatives if one.eligible and one.on_time]


def _preference(one: Alternative) -> tuple[bool, float]:
    return bool(one.doubts), _cost(one)


def _cost(one: Alternative) -> float:
    return math.inf if one.plan.total_cost is None else one.plan.total_cost


def _seconds(one: Alternative) -> float:
    return math.inf if one.plan.total_seconds is None else one.plan.total_seconds
