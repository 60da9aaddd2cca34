"""Make it fit: the changes after which a plan runs, ranked by the accepted length that they are predicted to keep."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from dspark_calc.catalog.hardware import ACCELERATORS
from dspark_calc.core.results import Changes
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.training.amount import with_amount
from dspark_calc.training.edits import SMALL_VOCABULARY, gpus_at_hand, last_that, on_rented, sample_counts, with_trainer
from dspark_calc.training.job import Job
from dspark_calc.training.plan import TrainingPlan, plan_training
from dspark_calc.training.recipes import DEPTHS, FEWEST_ANCHORS, SAME_LENGTH, RecipeSearch, backed_epochs
from dspark_calc.training.target_side import MOST_GPUS_PER_TARGET
from dspark_calc.training.trainers import TRAINERS

_LEVERS = (
    ("inputs", "trainer device count capture micro_batch"),
    ("drafter", "layers captured_layers draft_vocab"),
    ("inputs", "anchors"),
    ("data", "max_tokens samples epochs"),
    ("inputs", "global_batch storage"),
)
"""What a fix may change, by the part of the job that holds it, in the order in which they are named."""
_MOST_FIXES, _MOST_ON_OTHER_HARDWARE = 8, 2
_PATIENCE_DAYS = (math.inf, 7, 1)
"""The recipe search offers its best run of any duration, within a week, and within a day."""
_MUCH_QUICKER = 3
_MANY_LEVERS = 3


@dataclass(frozen=True)
class Fix:
    levers: tuple[str, ...]
    """The decisions that it takes. `changes` also holds what follows from them."""
    changes: Changes
    plan: TrainingPlan


def find_fixes(scenario: Scenario) -> tuple[Fix, ...]:
    """Nothing where the plan runs already, with memory to spare."""
    return best_fixes(plan_training(scenario), search_fixes(scenario))


def needs_fixing(plan: TrainingPlan) -> bool:
    return plan.tight or not plan.runs


def search_fixes(scenario: Scenario) -> Iterator[Fix | None]:
    """Each change that works, between pauses (None): first one setting at a time, then all of them together."""
    start, search = plan_training(scenario), RecipeSearch(scenario)
    for moves in (_small_moves(search, start), _joint_moves(search, start)) if needs_fixing(start) else ():
        for changes in moves:
            yield None
            plan = search.plan(changes) if changes else None
            if changes and plan and plan.can_be_offered and not _takes_unowned_gpus(start, plan):
                yield Fix(levers_between(start, plan), as_edit(scenario, changes), plan)


def _takes_unowned_gpus(start: TrainingPlan, plan: TrainingPlan) -> bool:
    return plan.job.inputs.ownership == "owned" and plan.gpus > gpus_at_hand(start.job.inputs)


def _small_moves(search: RecipeSearch, start: TrainingPlan) -> Iterator[Changes | None]:
    """Another trainer or capture mode, then less of what fills the memory, then less of what fills the disk."""
    inputs, setups = start.job.inputs, list[Changes]([{}])
    for trainer in TRAINERS.values() if start.trainer in TRAINERS else ():
        changes = with_trainer(search.scenario, trainer.id)
        for online in (start.job.online, not start.job.online):
            yield None
            setups += filter(None, [search.within(changes, gpus_at_hand(inputs), online=online)])
        if trainer.id == start.trainer and trainer.reduces_vocabulary:
            setups.append({"drafter.draft_vocab": min(SMALL_VOCABULARY, start.job.drafter.draft_vocab)})
    supported = [setup for setup in setups if (plan := search.plan(setup)) and plan.supported]
    for setup in supported:
        for in_memory in _memory_moves(search, setup):
            yield in_memory
            yield from _disk_moves(search, in_memory)
    if not (start.supported and _has_room(start)):
        yield from _other_cards(search, start, setups)


def _has_room(plan: TrainingPlan | None) -> bool:
    return plan is not None and plan.supported and plan.fits and not plan.tight


def _memory_moves(search: RecipeSearch, setup: Changes) -> Iterator[Changes]:
    plan = search.plan(setup)
    if plan is None or _has_room(plan):
        yield setup
        return
    inputs, data = plan.job.inputs, plan.job.data

    def most(path: str, values: Sequence[int]) -> list[Changes]:
        value = last_that(lambda value: _has_room(search.plan({**setup, path: value})), values)
        return [] if value is None else [{**setup, path: value}]

    # More GPUs than the user owns are rented, all of them.
    rented = {**setup, **on_rented(inputs, inputs.device)}
    counts = (2**power for power in range(MOST_GPUS_PER_TARGET.bit_length()) if 2**power > gpus_at_hand(inputs))
    larger = (search.within(rented, count, online=plan.job.online) for count in counts)
    yield from filter(None, [next((each for each in larger if each and _has_room(search.plan(each))), None)])
    if inputs.micro_batch > 1:
        sizes = [size for size in range(1, inputs.micro_batch) if inputs.micro_batch % size == 0]
        yield from (smaller := most("training.micro_batch", sizes))
        setup = setup if smaller else {**setup, "training.micro_batch": 1}
    cut_offs = [2**power for power in range(10, 24) if 2 * data.mean_tokens <= 2**power < data.max_tokens]
    yield from most("training.anchors", range(FEWEST_ANCHORS, inputs.anchors))
    yield from most("data.max_tokens", cut_offs)
    yield from most("drafter.layers", range(1, plan.job.drafter.layers))


def _disk_moves(search: RecipeSearch, setup: Changes) -> Iterator[Changes]:
    plan = search.plan(setup)
    if plan is None or plan.disk_fits:
        return
    inputs, data = plan.job.inputs, plan.job.data

    def fits(changes: Changes) -> bool:
        return (other := search.plan({**setup, **changes})) is not None and other.disk_fits

    layers = range(1, plan.job.drafter.captured_layers)
    if captured := last_that(lambda count: fits({"drafter.captured_layers": count}), layers):
        yield {**setup, "drafter.captured_layers": captured}

    def fewer(samples: int) -> Changes:
        return with_amount(inputs, samples, backed_epochs(samples, data.epochs))

    if samples := last_that(lambda count: fits(fewer(count)), sample_counts(inputs, data.samples)):
        yield {**setup, **fewer(samples)}
    if inputs.disk_tb is None:
        yield {**setup, "training.storage": Scenario().training.storage}


def _other_cards(search: RecipeSearch, start: TrainingPlan, setups: Sequence[Changes]) -> Iterator[Changes | None]:
    """The cheapest to rent, with the first setup that runs on any of them."""
    inputs, larger = start.job.inputs, start.capacity_bytes if start.supported else 0
    cards = [
        on_rented(inputs, device.id)
        for device in ACCELERATORS.values()
        if device.vendor == "nvidia" and device.usd_per_hour and not device.unified_memory
        if device.memory_bytes > larger and device.id != inputs.device
    ]
    for setup in setups:
        found = []
        for card in cards:
            yield None
            if not ((plan := search.plan(changes := {**setup, **card})) and plan.supported):
                break
            if plan.is_safe:
                hourly = plan.job.machine.device.usd_per_hour or 0
                found.append(((bool(plan.doubts), plan.total_cost or (plan.gpu_hours or 0) * hourly), changes))
        if found:
            yield (cheapest := min(found, key=lambda pair: pair[0])[1])
            yield from _disk_moves(search, cheapest)
            return


def _joint_moves(search: RecipeSearch, start: TrainingPlan) -> Iterator[Changes | None]:
    """On the scenario's own hardware, no deeper than its drafter, and within the user's limits or our own."""
    inputs, layers = start.job.inputs, start.job.drafter.layers
    if start.trainer not in TRAINERS:
        return
    shallower = [] if inputs.start_from else [depth for depth in (1, *DEPTHS) if depth < layers]
    found = yield from search.candidates([{"training.micro_batch": 1}], [*shallower, layers])
    found.sort(key=lambda each: (_lost(start, each.accepted_length), each.burden))
    found = [each for each in found if inputs.budget_usd is None or each.usd <= inputs.budget_usd] or found
    for days in [inputs.deadline_days] if inputs.deadline_days else _PATIENCE_DAYS:
        in_time = [each.changes for each in found if each.seconds <= 86400 * days][:3]
        yield next((each for each in in_time if (plan := search.plan(each)) and plan.can_be_offered), None)


def levers_between(start: TrainingPlan, plan: TrainingPlan) -> tuple[str, ...]:
    def decisions(job: Job) -> dict[str, object]:
        return {name: getattr(getattr(job, part), name) for part, names in _LEVERS for name in names.split()}

    before, after = decisions(start.job), decisions(plan.job)
    differs = {name: value != before[name] for name, value in after.items()}
    differs["capture"] |= plan.capture_gpus != start.capture_gpus
    differs["count"] = not differs["device"] and plan.gpus not in (start.gpus, gpus_at_hand(start.job.inputs))
    return tuple(plan.job.inputs.capture if name == "capture" else name for name in differs if differs[name])


def best_fixes(start: TrainingPlan, found: Iterable[Fix | None]) -> tuple[Fix, ...]:
    """Every single change that works, and each combination that does better than the simpler ones."""
    ranked = sorted((fix for fix in found if fix and fix.levers), key=partial(_rank, start))
    chosen: list[Fix] = []
    for fix in sorted(ranked, key=lambda fix: min(len(fix.levers), _MANY_LEVERS)):
        if not any(_makes_needless(start, other, fix) for other in chosen):
            chosen.append(fix)
    chosen.sort(key=partial(_rank, start))
    own, other = ([fix for fix in chosen if _needs_hardware(fix) == needs] for needs in (False, True))
    other = other[: max(_MOST_ON_OTHER_HARDWARE, _MOST_FIXES - len(own))]
    return (*own[: _MOST_FIXES - len(other)], *other)


def _rank(start: TrainingPlan, fix: Fix) -> tuple[float, ...]:
    plan, levers = fix.plan, fix.levers
    upheaval = (len(levers), "trainer" in levers, "anchors" in levers or "max_tokens" in levers, bool(plan.doubts))
    cost = math.inf if plan.total_cost is None else plan.total_cost
    return _needs_hardware(fix), _breaks_limits(fix), _lost(start, plan.accepted_length), *upheaval, cost, _seconds(fix)


def _makes_needless(start: TrainingPlan, simpler: Fix, fix: Fix) -> bool:
    is_rival = len(fix.levers) >= _MANY_LEVERS and _needs_hardware(simpler) <= _needs_hardware(fix)
    as_long = simpler.plan.accepted_length * (1 + SAME_LENGTH) >= min(fix.plan.accepted_length, start.accepted_length)
    as_quick = _seconds(simpler) <= _MUCH_QUICKER * _seconds(fix) and _breaks_limits(simpler) <= _breaks_limits(fix)
    return (is_rival or set(simpler.levers) <= set(fix.levers)) and as_long and as_quick


def _needs_hardware(fix: Fix) -> bool:
    return bool({"device", "storage", "count"} & set(fix.levers))


def _lost(start: TrainingPlan, accepted_length: float) -> int:
    """How much of the entered plan's length is lost, in steps that count as equal. A longer one is no better."""
    return round(max(1 - accepted_length / start.accepted_length, 0) / SAME_LENGTH)


def _breaks_limits(fix: Fix) -> bool:
    return fix.plan.over_budget or fix.plan.past_deadline


def _seconds(fix: Fix) -> float:
    return fix.plan.total_seconds or math.inf
