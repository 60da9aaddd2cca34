"""Make it fit: the changes after which a plan runs, ranked by the accepted length that they are predicted to keep."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dspark_calc.core.results import Changes
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.training.moves import Lever, Move, Moves
from dspark_calc.training.plan import TrainingPlan, plan_training
from dspark_calc.training.search.space import SAME_LENGTH, Run, SearchSpace
from dspark_calc.training.trainers import TRAINERS
from dspark_calc.training.variants import gpus_at_hand

_MOST_FIXES = 8
_PATIENCE_DAYS = (math.inf, 7, 1)
"""The joint search offers its best run of any duration, within a week, and within a day."""
_TRIES = 3
_MANY_LEVERS = 3
_MUCH_QUICKER = 3


@dataclass(frozen=True)
class Fix:
    levers: tuple[Lever, ...]
    """The decisions that it takes. `changes` also holds what follows from them, such as a new global batch."""
    changes: Changes
    plan: TrainingPlan


def find_fixes(scenario: Scenario) -> tuple[Fix, ...]:
    """Nothing where the plan runs already."""
    return best_fixes(plan_training(scenario), search_fixes(scenario))


def search_fixes(scenario: Scenario) -> Iterator[Fix]:
    """Every change tried, whether it works or not: first one setting at a time, then all of them together."""
    start = plan_training(scenario)
    if start.runs:
        return
    space = SearchSpace(scenario, most_samples=scenario.data.samples)
    for moves in (Moves(space, start), _joint_moves(space, start)):
        for move in moves:
            if plan := space.plan(move.changes):
                yield Fix(move.levers or levers_between(start, plan), as_edit(scenario, move.changes), plan)


def _joint_moves(space: SearchSpace, start: TrainingPlan) -> Iterator[Move]:
    """The best run so far after each setup, then the best within the user's limits or our own."""
    if start.trainer not in TRAINERS:
        return
    inputs = start.job.inputs

    def merit(run: Run) -> tuple[float, float]:
        return -_kept(start, run.accepted_length), run.burden

    runs: list[Run] = []
    leaders: list[Run] = []
    for setup in space.setups_here():
        found = space.runs(setup) if setup.plan.gpus <= gpus_at_hand(inputs) else []
        runs += found
        leaders = sorted([*leaders, *found], key=merit)[:1]
        yield Move((), leaders[0].changes if leaders else {})
    runs.sort(key=merit)
    affordable = [run for run in runs if inputs.budget_usd is None or run.forecast.usd <= inputs.budget_usd] or runs
    for days in [inputs.deadline_days] if inputs.deadline_days else _PATIENCE_DAYS:
        in_time = [run for run in affordable if run.forecast.seconds <= 86400 * days] or affordable
        for run in in_time[:_TRIES]:
            yield Move((), run.changes)
            if (plan := space.plan(run.changes)) and plan.runs:
                break


def levers_between(start: TrainingPlan, plan: TrainingPlan) -> tuple[Lever, ...]:
    before, after = start.job, plan.job
    differs: dict[Lever, bool] = {
        "trainer": plan.trainer != start.trainer,
        "online" if after.online else "offline": after.online != before.online,
        "count": plan.gpus > gpus_at_hand(before.inputs),
        "micro_batch": after.inputs.micro_batch != before.inputs.micro_batch,
        "layers": after.drafter.layers != before.drafter.layers,
        "captured_layers": after.drafter.captured_layers != before.drafter.captured_layers,
        "draft_vocab": after.drafter.draft_vocab != before.drafter.draft_vocab,
        "anchors": after.inputs.anchors != before.inputs.anchors,
        "samples": after.data.samples != before.data.samples,
        "epochs": after.data.epochs != before.data.epochs,
        "global_batch": after.inputs.global_batch < 0.75 * before.inputs.global_batch,
    }
    return tuple(lever for lever, changed in differs.items() if changed)


def best_fixes(start: TrainingPlan, found: Iterable[Fix]) -> tuple[Fix, ...]:
    """Every single change that works, and each combination that does better than the simpler ones inside it."""
    working = [fix for fix in found if fix.plan.runs and fix.levers and _uses_only_what_there_is(start, fix.plan)]
    chosen: list[Fix] = []
    for fix in sorted(working, key=lambda fix: (min(len(fix.levers), _MANY_LEVERS), _rank(start, fix))):
        if not any(_makes_needless(start, other, fix) for other in chosen):
            chosen.append(fix)
    chosen.sort(key=lambda fix: _rank(start, fix))
    own, other = ([fix for fix in chosen if needs_hardware(start, fix) == wanted] for wanted in (False, True))
    other = other[: max(2, _MOST_FIXES - len(own))]
    # The best and the quickest always stay, then the simplest.
    musts = [*own[:1], *sorted(own, key=_seconds)[:1]]
    own.sort(key=lambda fix: (fix not in musts, len(fix.levers) > 1))
    return tuple(sorted([*own[: _MOST_FIXES - len(other)], *other], key=lambda fix: _rank(start, fix)))


def _makes_needless(start: TrainingPlan, simpler: Fix, fix: Fix) -> bool:
    if set(simpler.levers) == set(fix.levers) and "device" in fix.levers:
        return True
    comparable = set(simpler.levers) <= set(fix.levers) or (
        len(fix.levers) >= _MANY_LEVERS and needs_hardware(start, simpler) <= needs_hardware(start, fix)
    )
    as_long = simpler.plan.accepted_length * (1 + SAME_LENGTH) >= min(fix.plan.accepted_length, start.accepted_length)
    as_quick = _seconds(simpler) <= _MUCH_QUICKER * _seconds(fix)
    return comparable and as_long and as_quick and _within_limits(simpler) >= _within_limits(fix)


def _uses_only_what_there_is(start: TrainingPlan, plan: TrainingPlan) -> bool:
    more_gpus = plan.job.inputs.ownership == "owned" and plan.gpus > gpus_at_hand(start.job.inputs)
    return not more_gpus and plan.job.data.samples <= start.job.data.samples


def needs_hardware(start: TrainingPlan, fix: Fix) -> bool:
    return fix.plan.gpus > start.gpus or bool({"device", "storage", "count"} & set(fix.levers))


def _rank(start: TrainingPlan, fix: Fix) -> tuple[float, ...]:
    plan = fix.plan
    return (
        needs_hardware(start, fix),
        not _within_limits(fix),
        -_kept(start, plan.accepted_length),
        len(fix.levers),
        "trainer" in fix.levers,
        bool(plan.doubts),
        math.inf if plan.total_cost is None else plan.total_cost,
        _seconds(fix),
    )


def _kept(start: TrainingPlan, accepted_length: float) -> int:
    """How much of the entered plan's length is kept, in steps that count as equal. More than all is no better."""
    return -round(max(1 - accepted_length / start.accepted_length, 0) / SAME_LENGTH)


def _within_limits(fix: Fix) -> bool:
    return not (fix.plan.over_budget or fix.plan.past_deadline)


def _seconds(fix: Fix) -> float:
    return fix.plan.total_seconds or math.inf
