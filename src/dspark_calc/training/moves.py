"""The smallest changes that let a plan run: another setup, then less of what fills the memory, then the disk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from dspark_calc.catalog.hardware import DEVICES
from dspark_calc.core.results import Changes
from dspark_calc.training.plan import TrainingPlan
from dspark_calc.training.search.space import SearchSpace
from dspark_calc.training.target_side import MOST_GPUS_PER_TARGET
from dspark_calc.training.trainers import TRAINERS
from dspark_calc.training.variants import (
    SMALL_VOCABULARY,
    batch_for_enough_steps,
    gpus_at_hand,
    last_that,
    on_rented,
    packs_rows,
    sample_counts,
    with_trainer,
)

Lever = Literal[
    "micro_batch",
    "anchors",
    "layers",
    "max_tokens",
    "captured_layers",
    "samples",
    "epochs",
    "global_batch",
    "draft_vocab",
    "online",
    "offline",
    "trainer",
    "device",
    "count",
    "storage",
]
_FEWEST_ANCHORS = 16
_ROOMY_STORAGE = "share_100gbe"


@dataclass(frozen=True)
class Move:
    levers: tuple[Lever, ...]
    changes: Changes

    def then(self, lever: Lever, changes: Changes) -> "Move":
        return Move((*self.levers, lever), {**self.changes, **changes})


class Moves:
    def __init__(self, space: SearchSpace, start: TrainingPlan) -> None:
        self.space, self.scenario, self.start = space, space.scenario, start

    def __iter__(self) -> Iterator[Move]:
        """Every move tried, whether it works or not."""
        for setup in self._setups():
            yield setup
            for in_memory in self._memory_moves(setup) if self._plan(setup) else ():
                yield in_memory
                yield from self._disk_moves(in_memory)
        if not self.start.fits or not self.start.supported:
            yield from self._other_cards()

    def _plan(self, move: Move) -> TrainingPlan | None:
        """None for a move that would be refused, or that the trainer does not support."""
        plan = self.space.plan(move.changes)
        return plan if plan and plan.supported else None

    def _fits(self, move: Move) -> bool:
        plan = self._plan(move)
        return plan is not None and plan.fits

    def _trainers(self) -> list[Move]:
        stay, trainer = Move((), {}), self.start.trainer
        others = [other for other in TRAINERS if other != trainer] if trainer in TRAINERS else []
        return [stay, *(stay.then("trainer", with_trainer(self.scenario, other)) for other in others)]

    def _setups(self) -> Iterator[Move]:
        inputs = self.scenario.training
        gpus = gpus_at_hand(inputs)
        for move in self._trainers():
            trainer = str(move.changes.get("training.trainer", inputs.trainer))
            on_all = {**move.changes, **with_trainer(self.scenario, trainer, gpus)}
            offline, online = self.space.offline(on_all), self.space.online(on_all, gpus)
            if not self.start.job.online:
                yield move
                yield from [move.then("online", online)] if online else []
                continue
            # Left alone, another trainer would take as many more GPUs for the target as it liked.
            yield move if not (move.levers and online) else Move(move.levers, online)
            yield move.then("offline", offline)
        reduces = inputs.trainer in TRAINERS and TRAINERS[inputs.trainer].reduces_vocabulary
        if reduces and self.start.job.drafter.draft_vocab > SMALL_VOCABULARY:
            yield Move(("draft_vocab",), {"drafter.draft_vocab": SMALL_VOCABULARY})

    def _other_cards(self) -> Iterator[Move]:
        """Rented, with the first trainer that runs on any of them."""
        inputs = self.scenario.training
        larger = self.start.capacity_bytes if self.start.supported else 0
        cards = [
            on_rented(inputs, device.id)
            for device in DEVICES.values()
            if device.vendor == "nvidia" and device.usd_per_hour and not device.unified_memory
            if device.memory_bytes > larger and device.id != inputs.device
        ]
        for setup in self._setups():
            tried = []
            for card in cards:
                move = setup.then("device", card)
                yield move
                if not self._plan(move):
                    break
                tried += [move] if self._fits(move) else []
            if tried:
                cheapest = min(tried, key=self._cost)
                yield from self._disk_moves(cheapest)
                return

    def _cost(self, move: Move) -> tuple[bool, float]:
        plan = self.space.plan(move.changes)
        assert plan
        return bool(plan.doubts), plan.total_cost or (plan.gpu_hours or 0) * (plan.job.machine.device.usd_per_hour or 0)

    def _memory_moves(self, setup: Move) -> Iterator[Move]:
        if self._fits(setup):
            yield setup
            return
        scenario = self.scenario.changed(setup.changes)
        inputs, data = scenario.training, scenario.data
        yield from self._more_gpus(setup)
        if inputs.micro_batch > 1 and not packs_rows(inputs.trainer):
            sizes = [size for size in range(1, inputs.micro_batch) if inputs.global_batch % (size * inputs.count) == 0]
            smaller = list(self._most(setup, "micro_batch", "training.micro_batch", sizes))
            yield from smaller
            setup = setup if smaller else setup.then("micro_batch", {"training.micro_batch": 1})
        cut_offs = [2**power for power in range(10, 24) if 2 * data.mean_tokens <= 2**power < data.max_tokens]
        yield from self._most(setup, "anchors", "training.anchors", range(_FEWEST_ANCHORS, inputs.anchors))
        yield from self._most(setup, "max_tokens", "data.max_tokens", cut_offs)
        yield from self._most(setup, "layers", "drafter.layers", range(1, scenario.drafter.layers))

    def _more_gpus(self, setup: Move) -> Iterator[Move]:
        """The fewest that fit. More GPUs than the user owns are rented, all of them."""
        scenario = self.scenario.changed(setup.changes)
        inputs = scenario.training
        rented = on_rented(inputs, inputs.device)
        counts = [2**power for power in range(MOST_GPUS_PER_TARGET.bit_length()) if 2**power > inputs.count]
        options = [with_trainer(scenario, inputs.trainer, count) for count in reversed(counts)]
        moves = [setup.then("count", option | rented) for option in options]
        if inputs.capture == "online":
            # One copy of the target on GPUs of its own, rather than as many as would keep up with training.
            counts = [2**power for power in reversed(range(MOST_GPUS_PER_TARGET.bit_length()))]
            served = [setup.then("count", {"training.capture_gpus": count} | rented) for count in counts]
            moves = served if self._fits(served[0]) else moves
        if move := last_that(self._fits, moves):
            yield move

    def _disk_moves(self, move: Move) -> Iterator[Move]:
        plan = self._plan(move)
        if plan is None or plan.disk_fits:
            return
        inputs, data = plan.job.inputs, plan.job.data
        captured = range(1, plan.job.drafter.captured_layers)
        yield from self._most(move, "captured_layers", "drafter.captured_layers", captured, on_disk=True)
        for fewer in self._most(move, "samples", "data.samples", sample_counts(inputs, data.samples), on_disk=True):
            yield fewer
            cut = self.space.plan(fewer.changes)
            assert cut
            batch = batch_for_enough_steps(inputs, cut.job.data.samples * data.epochs)
            if batch != inputs.global_batch:
                yield fewer.then("global_batch", {"training.global_batch": batch})
        if inputs.disk_tb is None:
            yield move.then("storage", {"training.storage": _ROOMY_STORAGE})

    def _most(
        self, move: Move, lever: Lever, path: str, values: Sequence[int], *, on_disk: bool = False
    ) -> Iterator[Move]:
        """The move with the largest of these values that fits, if any does."""

        def holds(value: int) -> bool:
            plan = self._plan(move.then(lever, {path: value}))
            return plan is not None and (plan.disk_fits if on_disk else plan.fits)

        if (value := last_that(holds, values)) is not None:
            yield move.then(lever, {path: value})
