"""The one search for recipes, behind Decide, Better value and Make it fit.

A *setup* is all that decides whether a run fits in memory and how fast it goes: hardware, trainer, capture mode, depth,
anchors and vocabulary. Each is planned once. Its *candidates* differ in the amount of training, and are only forecast.
"""

import math
import operator
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple, TypeVar

from dspark_calc.acceptance import ENOUGH_STEPS, PAPER_BUDGET, LearningCurve
from dspark_calc.acceptance.shortfalls import FEW_STEPS
from dspark_calc.catalog.hardware import STORAGE
from dspark_calc.catalog.judgements import judged
from dspark_calc.core.results import Changes, Range
from dspark_calc.drafter import Drafter
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.scenario.training import TrainingInputs
from dspark_calc.target import target_of
from dspark_calc.training.amount import batch_for_enough_steps
from dspark_calc.training.edits import SMALL_VOCABULARY, divided, gpus_at_hand, on_rented, with_trainer
from dspark_calc.training.forecast import Forecaster
from dspark_calc.training.machine import machine_of
from dspark_calc.training.plan import TrainingPlan, try_plan
from dspark_calc.training.trainers import TRAINERS, Trainer
from dspark_calc.training.trainers.base import UNSUPPORTED

Item = TypeVar("Item")
Tier = tuple[Sequence[Changes], Sequence[int]]
"""Machines, and the depths to try on them."""

DEPTHS = (2, 3, 5)
SAME_LENGTH = judged("training.same_length_share")
FEWEST_ANCHORS = int(judged("training.fewest_anchors"))
_SAMPLES = (5000, 10_000, 20_000, 40_000, 70_000, 120_000, 200_000, 350_000, 600_000, 1_000_000)
_FEWEST_SAMPLES_BY_EPOCHS = {1: 0, 2: 0, 3: 0, 5: 100_000, 7: 400_000, 10: 1_000_000}
"""Where several published runs back the accepted length. More epochs on fewer samples are predicted too high."""
_RENTALS = (("h100_sxm", 8), ("rtx_pro_6000_server", 1), ("h200", 1), ("h200", 8))
"""Each is the cheapest of its memory that clouds commonly offer, alone or as one whole machine."""
_LARGE_RENTALS = (("b200", 8), ("b300", 8), ("b300", 16))
_FEWER_CAPTURED_LAYERS = 3
_PLANNED_AT = {"data.samples": 200_000, "data.epochs": 5}
_MOST_SETUPS = 4
_COST_STEP = 1.4
"""Of recipes whose costs lie closer together than this, one is offered. Shallower drafters get half as many."""
_DAY_OF_WAITING, _DOUBT = judged("training.day_of_waiting_share"), judged("training.doubt_factor")
_SEARCHED = (
    *("data.samples", "data.epochs", "drafter.layers", "drafter.draft_vocab"),
    *(f"training.{name}" for name in ("trainer", "anchors", "capture", "capture_gpus", "micro_batch", "global_batch")),
)
_TRAFFIC = (
    "workload",
    "language",
    "temperature",
    "thinking",
    "prompt_tokens",
    "answer_tokens",
    "target_bits",
    "weight_format",
)
"""All that the accepted length reads from Serve's inputs."""
_DEFAULTS = Scenario()


@dataclass(frozen=True)
class Recipe:
    changes: Changes
    """Make Train show this very plan."""
    plan: TrainingPlan
    cost_range: Range
    """In dollars, with any regeneration."""

    @property
    def cost(self) -> float:
        return self.cost_range.middle

    @property
    def accepted_length(self) -> float:
        return self.plan.accepted_length

    @property
    def disk_bytes(self) -> int:
        return self.plan.disk_bytes

    @property
    def regenerates(self) -> bool:
        return self.plan.job.inputs.regenerate

    @property
    def piloted(self) -> bool:
        return self.plan.piloted


@dataclass(frozen=True, eq=False)
class Setup:
    changes: Changes
    plan: TrainingPlan


class Candidate(NamedTuple):
    setup: Setup
    samples: int
    epochs: int
    global_batch: int
    seconds: float
    usd: float
    accepted_length: float
    burden: float
    """Its cost, or without a price its time, weighted for waiting and doubt."""

    @property
    def changes(self) -> dict[str, object]:
        amount = {"data.samples": self.samples, "data.epochs": self.epochs, "training.global_batch": self.global_batch}
        return {**self.setup.changes, **amount}


def unbeaten(
    items: Iterable[Item], *, cost: Callable[[Item], float], gain: Callable[[Item], float], margin: float = 0
) -> list[Item]:
    """Cheapest first, each gaining more than the one before it, by more than this share."""
    best: list[Item] = []
    bar = -math.inf
    for item in sorted(items, key=lambda item: (cost(item), -gain(item))):
        if gain(item) > bar:
            best.append(item)
            bar = gain(item) + margin * abs(gain(item))
    return best


def backed_epochs(samples: int, epochs: int) -> int:
    """So many, or the most that published runs back on so few samples."""
    return min(epochs, max(most for most, fewest in _FEWEST_SAMPLES_BY_EPOCHS.items() if samples >= fewest))


def _frontier(candidates: Iterable[Candidate]) -> list[Candidate]:
    return unbeaten(candidates, cost=lambda each: each.burden, gain=lambda each: each.accepted_length)


class RecipeSearch:
    """The plans near a scenario. It remembers its work, so a search that was cut short loses nothing."""

    def __init__(self, scenario: Scenario, most_samples: int | None = None, most_days: float = math.inf) -> None:
        self.scenario, self.most_seconds = scenario, 86400 * most_days
        self.most_samples = scenario.data.samples if most_samples is None else most_samples
        self._plans: dict[frozenset[tuple[str, object]], TrainingPlan | None] = {}
        self._candidates: dict[int, list[Candidate]] = {}
        self._lengths: dict[tuple[Drafter, float], dict[tuple[int, int, int], float]] = {}
        self._recipes: list[Setup] | None = None

    def plan(self, changes: Changes) -> TrainingPlan | None:
        key = frozenset(changes.items())
        if key not in self._plans:
            self._plans[key] = try_plan(self.scenario, changes)
        return self._plans[key]

    def within(self, changes: Changes, gpus: int, *, online: bool) -> Changes | None:
        """In this capture mode, on so many GPUs in all. None where the trainer cannot capture online on them."""
        mode = {"training.capture": "online" if online else "offline", "training.capture_gpus": None}
        changes = {**changes, **mode, "training.count": gpus}
        if not online:
            return changes
        if not ((plan := self.plan(changes)) and plan.supported):
            return None
        if plan.capture_gpus and (shares := divided(plan.job.inputs, plan, gpus)):
            return {**changes, **shares}
        return {**changes, "training.capture_gpus": 0} if TRAINERS[plan.trainer].can_share_gpus else None

    def candidates(self, machines: Sequence[Changes], depths: Sequence[int]) -> Generator[None, None, list[Candidate]]:
        """Pauses after each setup. Only the most promising at the first depth get the other depths."""
        found: dict[int, list[Candidate]] = {}

        def rate(setups: Iterable[Setup | None]) -> Iterator[None]:
            for setup in setups:
                yield None
                if setup:
                    found[id(setup.plan)] = self._candidates_of(setup)

        yield from rate(self._shallow_setups(machines, depths[0]))
        leading = [each.setup for each in _frontier(each for group in found.values() for each in group)]
        promising = list(dict.fromkeys([*leading[-1:], *sorted(leading, key=leading.count, reverse=True)]))
        refined = (changes for setup in promising[:_MOST_SETUPS] for changes in self._refinements(setup))
        yield from rate(self._fitted({**changes, "drafter.layers": layers}) for changes in refined for layers in depths)
        return [each for group in found.values() for each in group]

    def recipes(self, tiers: Iterable[Tier]) -> Generator[None, None, list[Setup]]:
        """For each depth, the longest accepted length that each sum buys, on the first tier that can train at all."""
        if self._recipes is None:
            inputs, by_depth, recipes = self.scenario.training, dict[int, list[Candidate]](), []
            for machines, depths in tiers:
                # A warm start has its drafter's depth, whatever is entered.
                for each in (yield from self.candidates(machines, depths[-1:] if inputs.start_from else depths)):
                    if each.setup.plan.total_cost is not None:
                        by_depth.setdefault(each.setup.plan.job.drafter.layers, []).append(each)
                if by_depth:
                    break
            for layers, candidates in by_depth.items():
                planned = []
                for each in _spaced(_frontier(candidates), _COST_STEP if layers == max(by_depth) else _COST_STEP**2):
                    yield None
                    if (plan := self.plan(each.changes)) and plan.can_be_offered and not plan.past_deadline:
                        planned.append(Setup(each.changes, plan))
                recipes += unbeaten(
                    planned,
                    cost=lambda each: each.plan.total_cost or 0,
                    gain=lambda each: each.plan.accepted_length,
                    margin=SAME_LENGTH / 2,
                )
            self._recipes = recipes
        return self._recipes

    def _shallow_setups(self, machines: Sequence[Changes], layers: int) -> Iterator[Setup | None]:
        trainers = dict(TRAINERS)
        scenarios = [self.scenario.changed(machine) for machine in machines]
        for machine, there in zip(machines, scenarios, strict=True):
            if any(_outclasses(other.training, there.training) for other in scenarios):
                continue
            for trainer in list(trainers.values()):
                changes = {**machine, **with_trainer(there, trainer.id), **_PLANNED_AT, "drafter.layers": layers}
                for mode in self._capture_modes(trainer, changes, gpus_at_hand(there.training)):
                    yield (setup := self._fitted(mode))
                    if setup and _fails_anywhere(setup.plan):
                        del trainers[trainer.id]
                        break
                    if setup and trainer.reduces_vocabulary and setup.plan.job.drafter.draft_vocab > SMALL_VOCABULARY:
                        yield self._fitted({**mode, "drafter.draft_vocab": SMALL_VOCABULARY})

    def _capture_modes(self, trainer: Trainer, changes: Changes, gpus: int) -> Iterator[Changes]:
        yield from filter(None, [self.within(changes, gpus, online=False)])
        if trainer.captures_online and (online := self.within(changes, gpus, online=True)):
            yield online
            if trainer.can_share_gpus and online["training.capture_gpus"]:
                yield {**online, "training.count": gpus, "training.capture_gpus": 0}

    def _fitted(self, changes: Changes) -> Setup | None:
        """With the anchors halved until it has memory to spare, where that is all that stands in the way."""
        while plan := self.plan(changes):
            fewer, roomy_bytes = plan.job.inputs.anchors // 2, plan.job.machine.roomy_bytes
            cramped = [stage.name for stage in plan.stages if (stage.memory_bytes or 0) > roomy_bytes]
            if not (cramped == ["train"] and plan.supported and fewer >= FEWEST_ANCHORS):
                return Setup(changes, plan)
            changes = {**changes, "training.anchors": fewer}
        return None

    def _refinements(self, setup: Setup) -> Iterator[Changes]:
        yield setup.changes
        job = setup.plan.job
        # Anchors count per packed row there, so the same setting trains on fewer positions.
        per_row = 2 ** round(math.log2(job.inputs.anchors * job.data.max_tokens / job.data.mean_tokens))
        packs_rows = TRAINERS[job.inputs.trainer].packs_rows
        if packs_rows and "training.anchors" not in setup.changes and per_row > job.inputs.anchors:
            yield {**setup.changes, "training.anchors": min(per_row, job.data.max_tokens)}
        on_disk = Forecaster(setup.plan).most_samples_on_disk(1)
        if on_disk is not None and on_disk < self.most_samples and job.drafter.captured_layers > _FEWER_CAPTURED_LAYERS:
            yield {**setup.changes, "drafter.captured_layers": _FEWER_CAPTURED_LAYERS}

    def _candidates_of(self, setup: Setup) -> list[Candidate]:
        if id(setup.plan) not in self._candidates:
            runs = setup.plan.is_safe and setup.plan.total_seconds is not None
            self._candidates[id(setup.plan)] = list(self._grid(setup)) if runs else []
        return self._candidates[id(setup.plan)]

    def _grid(self, setup: Setup) -> Iterator[Candidate]:
        plan, forecaster = setup.plan, Forecaster(setup.plan)
        job, inputs, budget = plan.job, plan.job.inputs, plan.budget
        curve = LearningCurve(job.scenario, job.target, job.drafter)
        lengths = self._lengths.setdefault((job.drafter, budget.anchors_per_sample), {})
        fewest_steps, idle_usd = FEW_STEPS if inputs.start_from else ENOUGH_STEPS, _idle_usd(plan)
        for epochs, fewest_samples in _FEWEST_SAMPLES_BY_EPOCHS.items():
            on_disk = forecaster.most_samples_on_disk(epochs)
            most = self.most_samples if on_disk is None else min(self.most_samples, on_disk)
            for samples in (*(count for count in _SAMPLES if count < most), most):
                batch = batch_for_enough_steps(inputs, samples * epochs)
                steps = round(samples * epochs / budget.samples_per_step * inputs.global_batch / batch)
                if samples < fewest_samples or steps < fewest_steps:
                    continue
                seconds, usd, _ = forecaster.at(samples, epochs)
                if seconds > self.most_seconds:
                    break
                # Beyond enough, more steps change nothing.
                key = (samples, epochs, min(steps, ENOUGH_STEPS))
                if key not in lengths:
                    estimate = curve.estimate(replace(budget, samples=samples, epochs=epochs, optimizer_steps=steps))
                    lengths[key] = estimate.length_at(estimate.draft_tokens)
                weight = (1 + _DAY_OF_WAITING * seconds / 86400) * (_DOUBT if plan.doubts else 1)
                burden = (usd + idle_usd or seconds) * weight
                yield Candidate(setup, samples, epochs, batch, seconds, usd, lengths[key], burden)


def search_recipes(
    scenario: Scenario,
    *,
    budget_usd: float | None = None,
    most_samples: int | None,
    start_from: str | None = None,
    regenerate: bool = True,
) -> Iterator[Recipe]:
    """The whole search. The budget only filters its recipes, so more of it never loses one."""
    steps = recipe_steps(scenario, most_samples=most_samples, start_from=start_from, regenerate=regenerate)
    return (recipe for recipe in steps if recipe and (budget_usd is None or recipe.cost <= budget_usd))


def recipe_steps(
    scenario: Scenario, *, most_samples: int | None, start_from: str | None = None, regenerate: bool = True
) -> Iterator[Recipe | None]:
    """Recipes that run, by depth and then by cost, after pauses (None) for a caller that must not block.

    They are the same whichever of them is in use. Pass `regenerate=False` only where the target wrote the answers.
    """
    inputs = scenario.training
    captured = min(_DEFAULTS.drafter.captured_layers, target_of(scenario.target).layers - 1)
    start: dict[str, object] = {path: _DEFAULTS.value(path) for path in _SEARCHED} | {
        "drafter.captured_layers": max(captured, 1),
        "training.start_from": start_from,
        "training.regenerate": regenerate,
        "training.count": gpus_at_hand(inputs),
    }
    if inputs.ownership == "owned" and inputs.usd_per_kwh is None:
        start["training.usd_per_kwh"] = judged("training.usd_per_kwh")
    traffic = _DEFAULTS.serving.with_trusted({name: getattr(scenario.serving, name) for name in _TRAFFIC})
    bare = replace(scenario, serving=traffic, payback=_DEFAULTS.payback, ledger=_DEFAULTS.ledger)
    bare = bare.changed({**start, "training.budget_usd": None})
    samples = int(PAPER_BUDGET.samples) if most_samples is None else most_samples
    own, rentals = _own_tiers(bare.training), _rental_tiers(bare.training)
    if start_from and own:
        # It stays where a run from scratch would be made, or using one of the two would move the other.
        cold = bare.changed({"training.start_from": None})
        for each in (yield from _remembered(_Key(cold.training, cold), samples).recipes([*own, *rentals]))[:1]:
            own, rentals = ([], rentals) if "training.ownership" in each.changes else (own, [])
    for each in (yield from _remembered(_Key(bare.training, bare), samples).recipes([*own, *rentals])):
        assert each.plan.cost_range
        yield Recipe(as_edit(scenario, {**start, **each.changes}), each.plan, each.plan.cost_range)


@dataclass(frozen=True)
class _Key:
    inputs: TrainingInputs
    scenario: Scenario = field(hash=False)
    """It holds its target's config as a dict, which cannot be hashed."""


@lru_cache(maxsize=4)
def _remembered(key: _Key, most_samples: int) -> RecipeSearch:
    most_days = key.inputs.deadline_days or judged(f"training.{key.inputs.ownership}_patience_days")
    return RecipeSearch(key.scenario, most_samples, most_days)


def _own_tiers(inputs: TrainingInputs) -> list[Tier]:
    """The GPUs that the user owns or chose. None where they are among those that are tried anyway."""
    if inputs.ownership == "owned":
        return [([{}], DEPTHS), ([{}], (1,))]
    return (
        [] if (inputs.device, inputs.count) in (*_RENTALS, *_LARGE_RENTALS) else [([_priced_storage(inputs)], DEPTHS)]
    )


def _rental_tiers(inputs: TrainingInputs) -> list[Tier]:
    rented = {"training.ownership": "rented", **_priced_storage(inputs)}
    return [
        ([{**on_rented(inputs, device), **rented, "training.count": count} for device, count in machines], DEPTHS)
        for machines in (_RENTALS, _LARGE_RENTALS)
    ]


def _priced_storage(inputs: TrainingInputs) -> Changes:
    priced = inputs.storage_usd_per_tb_month is not None or STORAGE[inputs.storage].usd_per_tb_month
    return {} if priced else {"training.storage": _DEFAULTS.training.storage}


def _spaced(frontier: list[Candidate], cost_step: float) -> Iterator[Candidate]:
    """From the longest down: the cheapest that is as long, then the same among those that cost clearly less."""
    left = [each for each in frontier if each.accepted_length >= judged("training.useful_length")] or frontier[-1:]
    while left:
        as_long = (1 - SAME_LENGTH / 2) * left[-1].accepted_length
        yield (pick := next(each for each in left if each.accepted_length >= as_long))
        left = [each for each in left if each.burden * cost_step <= pick.burden]


def _idle_usd(plan: TrainingPlan) -> float:
    """No part of the bill, but it keeps a run of minutes off a whole machine."""
    if plan.job.inputs.ownership == "rented" and plan.total_cost and plan.gpu_hours:
        return judged("training.setup_hours") * plan.gpus * plan.total_cost / plan.gpu_hours
    return 0


def _outclasses(one: TrainingInputs, other: TrainingInputs) -> bool:
    """As many GPUs that are cheaper to rent, and no worse in memory or speed."""

    def merits(inputs: TrainingInputs) -> tuple[float, ...]:
        machine = machine_of(inputs)
        price = machine.device.usd_per_hour if inputs.gpu_usd_per_hour is None else inputs.gpu_usd_per_hour
        rates = (machine.memory_bytes_per_second, machine.rated_flops_per_second or 0)
        return -math.inf if price is None else -price, machine.capacity_bytes, *rates

    if one.count != other.count or one is other:
        return False
    better, worse = merits(one), merits(other)
    return better != worse and all(map(operator.ge, better, worse))


def _fails_anywhere(plan: TrainingPlan) -> bool:
    return any(notice.code in (f"{UNSUPPORTED}_target", f"{UNSUPPORTED}_warm_start") for notice in plan.problems)
