"""The joint search behind Make it fit, the comparison and Decide.

A *setup* is all that decides whether a run fits in memory and how fast it goes: hardware, trainer, capture mode, depth,
anchors and vocabulary. Each is planned once. Its *runs* differ in samples, epochs and batch, and are only forecast.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dspark_calc.acceptance import LearningCurve
from dspark_calc.core.results import Changes
from dspark_calc.drafter import Drafter
from dspark_calc.scenario import Scenario
from dspark_calc.training.notices import DISK_CODES
from dspark_calc.training.plan import TrainingPlan, try_plan
from dspark_calc.training.search.forecast import Forecast, Forecaster
from dspark_calc.training.trainers import TRAINERS, Trainer
from dspark_calc.training.trainers.base import UNSUPPORTED
from dspark_calc.training.variants import SMALL_VOCABULARY, divided, gpus_at_hand, packs_rows, with_trainer

PAPER_SAMPLES = 1_339_825
DEPTHS = (2, 3, 5)
SAME_LENGTH = 0.02
"""Accepted lengths that differ by less than this share count as equal."""
_SAMPLES = (5000, 10_000, 20_000, 40_000, 70_000, 120_000, 200_000, 350_000, 600_000, 1_000_000)
_EPOCHS = (1, 2, 3, 5, 7, 10)
_FEWEST_ANCHORS = 64
_FEWER_CAPTURED_LAYERS = 3
_PLANNED_AT = {"data.samples": 200_000, "data.epochs": 5}
_MOST_SETUPS = 4
_RUNS_PER_STEP = 20
_DAY_OF_WAITING = 0.05
"""A run that takes a day longer must be this much cheaper, or one slow GPU would beat eight for a few dollars."""
_SETUP_HOURS = 1
"""Rented GPUs stand idle while the trainer is installed and the target downloads."""
_DOUBT = 1.25
"""A run that may fail must be this much cheaper."""


@dataclass(frozen=True, eq=False)
class Setup:
    changes: Changes
    plan: TrainingPlan

    @property
    def runs(self) -> bool:
        """With few enough samples for the disk."""
        return self.plan.total_seconds is not None and all(each.code in DISK_CODES for each in self.plan.problems)


class Run(NamedTuple):
    setup: Setup
    forecast: Forecast
    accepted_length: float
    burden: float
    """Its cost, or without a price its time, weighted for waiting and doubt."""

    @property
    def changes(self) -> dict[str, object]:
        return {**self.setup.changes, **self.forecast.changes}


class SearchSpace:
    """Every run near a scenario. Plans and lengths are remembered, so a search that was cut short loses nothing."""

    def __init__(self, scenario: Scenario, *, most_samples: int, most_days: float = math.inf) -> None:
        self.scenario, self.most_samples, self.most_seconds = scenario, most_samples, 86400 * most_days
        self._plans: dict[frozenset[tuple[str, object]], TrainingPlan | None] = {}
        self._runs: dict[int, list[Run]] = {}
        self._lengths: dict[tuple[Drafter, float], dict[tuple[int, int, float], float]] = {}

    def plan(self, changes: Changes) -> TrainingPlan | None:
        key = frozenset(changes.items())
        if key not in self._plans:
            self._plans[key] = try_plan(self.scenario, changes)
        return self._plans[key]

    def setups(self, hardware: Sequence[Changes], depths: Sequence[int]) -> Iterator[Setup]:
        """Each one tried, whether it runs or not. Only the most promising at the first depth get the other depths."""
        shallow: list[Setup] = []
        for machines in hardware:
            hopeless = {setup.plan.trainer for setup in shallow if _fails_anywhere(setup.plan)}
            for setup in self._on(machines, depths[0], [each for each in TRAINERS.values() if each.id not in hopeless]):
                shallow.append(setup)
                yield setup
        for setup in self._most_promising([setup for setup in shallow if setup.runs]):
            for changes in self._refinements(setup):
                for layers in depths:
                    if refined := self._fitted({**changes, "drafter.layers": layers}):
                        yield refined

    def setups_here(self) -> Iterator[Setup]:
        """On the scenario's own hardware, and no deeper than its drafter. A warm start has one depth."""
        inputs, layers = self.scenario.training, self.scenario.drafter.layers
        shallower = [] if inputs.start_from else [depth for depth in (1, *DEPTHS) if depth < layers]
        return self.setups([{"training.micro_batch": 1}], [*shallower, layers])

    def _on(self, machines: Changes, layers: int, trainers: Iterable[Trainer]) -> Iterator[Setup]:
        there = self.scenario.changed(machines)
        gpus = gpus_at_hand(there.training)
        for trainer in trainers:
            changes = {**machines, **with_trainer(there, trainer.id, gpus), **_PLANNED_AT, "drafter.layers": layers}
            for mode in self._capture_modes(trainer, changes, gpus):
                if not (setup := self._fitted(mode)):
                    continue
                yield setup
                reducible = trainer.reduces_vocabulary and setup.plan.job.drafter.draft_vocab > SMALL_VOCABULARY
                if reducible and (reduced := self._fitted({**mode, "drafter.draft_vocab": SMALL_VOCABULARY})):
                    yield reduced

    def _capture_modes(self, trainer: Trainer, changes: Changes, gpus: int) -> Iterator[Changes]:
        yield self.offline(changes)
        if online := self.online(changes, gpus):
            yield online
        shared = {**changes, "training.capture": "online", "training.capture_gpus": 0}
        if trainer.can_share_gpus and shared != online:
            yield shared

    def offline(self, changes: Changes) -> Changes:
        return {**changes, "training.capture": "offline", "training.capture_gpus": None}

    def online(self, changes: Changes, gpus: int) -> Changes | None:
        """Within so many GPUs, save that a rented run may add one copy of the target. None where it is unsupported."""
        online = {**changes, "training.capture": "online", "training.capture_gpus": None}
        if not ((plan := self.plan(online)) and plan.supported):
            return None
        capture, inputs = plan.stage("capture"), plan.job.inputs
        if not (plan.capture_gpus and capture):
            return online | {"training.capture_gpus": 0}
        alone = capture.gpus_per_target if inputs.ownership == "rented" else 0
        return {**online, **(divided(inputs, plan, gpus) or {"training.capture_gpus": alone})}

    def _fitted(self, changes: Changes) -> Setup | None:
        """With the anchors halved until it fits in memory, where that is all that stands in the way."""
        while plan := self.plan(changes):
            fewer = plan.job.inputs.anchors // 2
            only_training = [stage.name for stage in plan.stages if not stage.fits] == ["train"]
            if not (only_training and plan.supported and fewer >= _FEWEST_ANCHORS):
                return Setup(changes, plan)
            changes = {**changes, "training.anchors": fewer}
        return None

    def _most_promising(self, setups: list[Setup]) -> list[Setup]:
        if len(setups) <= _MOST_SETUPS:
            return setups
        leading = [run.setup for run in self.frontier(setups)]
        by_runs = sorted(setups, key=leading.count, reverse=True)
        return [setup for setup in dict.fromkeys([*leading[-1:], *by_runs]) if setup in leading][:_MOST_SETUPS]

    def _refinements(self, setup: Setup) -> Iterator[Changes]:
        yield setup.changes
        job = setup.plan.job
        # Anchors count per packed row there, so the same setting trains on fewer positions.
        per_row = 2 ** round(math.log2(job.inputs.anchors * job.data.max_tokens / job.data.mean_tokens))
        if packs_rows(job.inputs.trainer) and "training.anchors" not in setup.changes and per_row > job.inputs.anchors:
            yield {**setup.changes, "training.anchors": min(per_row, job.data.max_tokens)}
        on_disk = Forecaster(setup.plan).most_samples_on_disk(1)
        if on_disk is not None and on_disk < self.most_samples and job.drafter.captured_layers > _FEWER_CAPTURED_LAYERS:
            yield {**setup.changes, "drafter.captured_layers": _FEWER_CAPTURED_LAYERS}

    def frontier(self, setups: Iterable[Setup]) -> list[Run]:
        """The runs that no other beats on both burden and accepted length, lightest first."""
        return _unbeaten(run for setup in setups for run in self.runs(setup))

    def runs(self, setup: Setup) -> list[Run]:
        deque(self.forecast_in_steps(setup), maxlen=0)
        return self._runs[id(setup.plan)]

    def forecast_in_steps(self, setup: Setup) -> Iterator[Setup]:
        """Works out its `runs`, and pauses now and then for a caller that must not block."""
        if id(setup.plan) not in self._runs:
            runs = []
            for count, run in enumerate(self._grid(setup) if setup.runs else (), start=1):
                runs.append(run)
                if count % _RUNS_PER_STEP == 0:
                    yield setup
            self._runs[id(setup.plan)] = runs

    def _grid(self, setup: Setup) -> Iterator[Run]:
        forecaster, job, budget = Forecaster(setup.plan), setup.plan.job, setup.plan.budget
        curve = LearningCurve(job.scenario, job.target, job.drafter)
        lengths = self._lengths.setdefault((job.drafter, budget.anchors_per_sample), {})
        idle_usd = _setup_usd(setup.plan)
        for epochs in _EPOCHS:
            on_disk = forecaster.most_samples_on_disk(epochs)
            most = self.most_samples if on_disk is None else min(self.most_samples, on_disk)
            for samples in [*(count for count in _SAMPLES if count < most), most] if most else []:
                forecast = forecaster.at(samples, epochs)
                if forecast.seconds > self.most_seconds:
                    break
                steps = max(round(forecast.optimizer_steps), 1)
                if (length := lengths.get((samples, epochs, steps))) is None:
                    estimate = curve.estimate(replace(budget, samples=samples, epochs=epochs, optimizer_steps=steps))
                    length = lengths[samples, epochs, steps] = estimate.length_at(estimate.draft_tokens)
                weight = (1 + _DAY_OF_WAITING * forecast.seconds / 86400) * (_DOUBT if setup.plan.doubts else 1)
                yield Run(setup, forecast, length, (forecast.usd + idle_usd or forecast.seconds) * weight)


def _setup_usd(plan: TrainingPlan) -> float:
    """No part of the bill, but it keeps a run of minutes off a whole machine."""
    is_rented = plan.job.inputs.ownership == "rented"
    return (
        _SETUP_HOURS * plan.gpus * plan.total_cost / plan.gpu_hours
        if is_rented and plan.total_cost and plan.gpu_hours
        else 0
    )


def _fails_anywhere(plan: TrainingPlan) -> bool:
    return any(notice.code in (f"{UNSUPPORTED}_target", f"{UNSUPPORTED}_warm_start") for notice in plan.problems)


def _unbeaten(runs: Iterable[Run]) -> list[Run]:
    best: list[Run] = []
    for run in sorted(runs, key=lambda run: (run.burden, -run.accepted_length)):
        if not best or run.accepted_length > best[-1].accepted_length:
            best.append(run)
    return best
