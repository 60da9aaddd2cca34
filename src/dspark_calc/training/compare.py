"""This recipe on every device and every real trainer, and the best trade-offs between time and money."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dspark_calc.catalog.hardware import DEVICES, Device
from dspark_calc.core.results import Changes
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.training.plan import TrainingPlan, plan_training
from dspark_calc.training.search.space import SAME_LENGTH, SearchSpace
from dspark_calc.training.trainers import TRAINERS, Trainer, trainer_or_reference
from dspark_calc.training.variants import gpus_at_hand, on_rented, with_trainer

_COUNTS = (1, 2, 4, 8, 16, 32, 64)
_FINER_COUNTS = (*range(1, 8), *range(8, 65, 8), 96, 128)
_MOST_PCIE_CARDS = 8
_LEADERS = 3


@dataclass(frozen=True)
class Alternative:
    changes: Changes
    """Empty for the scenario itself."""
    plan: TrainingPlan
    signal: float
    """Positions trained on, over those of the scenario."""
    on_time: bool
    length_share: float
    """Its predicted accepted length, over the scenario's."""

    @property
    def doubts(self) -> list[str]:
        return list(self.plan.doubts)

    @property
    def eligible(self) -> bool:
        """It runs, has a price, and is predicted to give as good a drafter as the scenario does."""
        return self.plan.runs and self.plan.total_cost is not None and self.length_share >= 1 - SAME_LENGTH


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
    eligible = sorted((one for one in alternatives if one.eligible), key=lambda one: (_seconds(one), _cost(one)))
    best: list[Alternative] = []
    for one in eligible:
        if not best or _cost(one) < _cost(best[-1]):
            best.append(one)
    return Comparison(alternatives, tuple(best), min(_in_time(eligible), key=_preference, default=None))


def _in_time(alternatives: Iterable[Alternative]) -> list[Alternative]:
    return [one for one in alternatives if one.eligible and one.on_time]


def _preference(one: Alternative) -> tuple[bool, float]:
    return bool(one.doubts), _cost(one)


def _cost(one: Alternative) -> float:
    return math.inf if one.plan.total_cost is None else one.plan.total_cost


def _seconds(one: Alternative) -> float:
    return math.inf if one.plan.total_seconds is None else one.plan.total_seconds


def search_alternatives(scenario: Scenario) -> Iterator[Alternative]:
    """With a deadline, each pair gets the GPU count and capture mode that meet it most cheaply. A row may repeat."""
    search, found = _Search(scenario), []
    for trainer in TRAINERS.values():
        for anchors in search.anchor_settings(trainer):
            for device in DEVICES.values():
                if one := search.pair(trainer, anchors, device):
                    found.append(one)
                    yield one
    if scenario.training.deadline_days is None:
        return
    if scenario.training.trainer in TRAINERS:
        yield from filter(None, [search.alternative({})])
    in_time = _in_time(found)
    for one in [*sorted(in_time, key=_preference)[:_LEADERS], *sorted(in_time, key=_cost)[:1]]:
        yield search.refined(one)


class _Search:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.inputs, self.start = scenario, scenario.training, plan_training(scenario)
        self.space = SearchSpace(scenario, most_samples=scenario.data.samples)
        self.deadline_seconds = 86400 * (self.inputs.deadline_days or math.inf)

    def anchor_settings(self, trainer: Trainer) -> list[int]:
        """Anchors count per row in one trainer and per sample in the rest, so also try the like-for-like number."""
        data, anchors = self.scenario.data, self.inputs.anchors
        if trainer.packs_rows == trainer_or_reference(self.inputs.trainer).packs_rows:
            return [anchors]
        samples_per_sequence = data.max_tokens / data.mean_tokens if trainer.packs_rows else 1
        like_for_like = max(math.ceil(self.start.budget.anchors_per_sample * samples_per_sequence), 1)
        return list(dict.fromkeys([anchors, like_for_like]))

    def alternative(self, changes: Changes) -> Alternative | None:
        changes = as_edit(self.scenario, changes)
        if (plan := self.space.plan(changes)) is None:
            return None
        learned = self.start.budget.anchors_per_sample
        return Alternative(
            changes,
            plan,
            signal=plan.budget.anchors_per_sample / learned if learned else 1,
            on_time=plan.total_seconds is not None and plan.total_seconds <= self.deadline_seconds,
            length_share=plan.accepted_length / self.start.accepted_length,
        )

    def pair(self, trainer: Trainer, anchors: int, device: Device) -> Alternative | None:
        changes = self._changes(trainer.id, anchors, device)
        one = self.alternative(changes)
        if one and one.changes and self._owns(device) and one.plan.gpus > gpus_at_hand(self.inputs):
            one = self._on(changes, trainer.id, device, gpus_at_hand(self.inputs), online=True) or self.alternative(
                changes | {"training.capture_gpus": 0}
            )
        if one is None or self.inputs.deadline_days is None or one.plan.total_cost is None:
            return one
        # Even if time fell in step with the GPUs, and the other capture mode were twice as quick, fewer would be late.
        fewest = one.plan.gpus * _seconds(one) / self.deadline_seconds / 4
        counts = self._counts(device, _COUNTS)
        counts = [count for count in counts if count >= fewest] or counts[-1:]
        tried = [one]
        for online in (False, True):
            for count in counts:
                if (other := self._on(changes, trainer.id, device, count, online=online)) is None:
                    break
                tried.append(other)
                if other.plan.runs and other.on_time:
                    break
                if other.plan.fits and not other.plan.runs and count > 1:
                    break
        return _pick(tried) or one

    def refined(self, one: Alternative) -> Alternative:
        """The same trainer, device and capture mode at every count."""
        job = one.plan.job
        trainer, device = job.inputs.trainer, job.machine.device
        changes = self._changes(trainer, job.inputs.anchors, device)
        counts = self._counts(device, _FINER_COUNTS)
        tried = (self._on(changes, trainer, device, count, online=job.online) for count in counts)
        return min(_in_time([one, *filter(None, tried)]), key=_preference)

    def _owns(self, device: Device) -> bool:
        return self.inputs.ownership == "owned" and device.id == self.inputs.device

    def _changes(self, trainer: str, anchors: int, device: Device) -> dict[str, object]:
        there = {} if device.id == self.inputs.device else on_rented(self.inputs, device.id)
        return there | with_trainer(self.scenario, trainer) | {"training.anchors": anchors}

    def _counts(self, device: Device, counts: Iterable[int]) -> list[int]:
        """Owned GPUs never grow, and cards without a fast fabric stay within one machine."""
        if self._owns(device):
            owned = gpus_at_hand(self.inputs)
            return [*(count for count in counts if count < owned), owned]
        in_one_machine = device.unified_memory or (device.interconnect or "pcie").startswith("pcie")
        return [count for count in counts if count <= _MOST_PCIE_CARDS or not in_one_machine]

    def _on(self, changes: Changes, trainer: str, device: Device, count: int, *, online: bool) -> Alternative | None:
        """Online, `count` is all the GPUs where they are owned, and else those that train."""
        changes = {**changes, **with_trainer(self.scenario, trainer, count)}
        if not online:
            return self.alternative(self.space.offline(changes))
        if self._owns(device):
            within = self.space.online(changes, count)
            return self.alternative(within) if within else None
        one = self.alternative({**changes, "training.capture": "online", "training.capture_gpus": None})
        return one if one and one.plan.supported else None


def _pick(tried: list[Alternative]) -> Alternative | None:
    """The cheapest that runs in time, else the fastest that runs."""
    running = [one for one in tried if one.plan.runs]
    on_time = [one for one in running if one.on_time]
    return min(on_time, key=_preference) if on_time else min(running, key=_seconds, default=None)
