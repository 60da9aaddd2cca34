"""Fits the constants of the accepted length to published runs."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate
from statistics import fmean, median
from typing import NamedTuple

from dspark_calc.acceptance import Budget, Estimate, LearningCurve
from dspark_calc.acceptance.curve import shift_to_mean
from dspark_calc.acceptance.fitted import Constants
from dspark_calc.acceptance.paper import paper_curve
from dspark_calc.acceptance.runs import LengthRun, measured_runs
from dspark_calc.acceptance.shortfalls import training_shift
from dspark_calc.catalog import load
from dspark_calc.core.results import Changes
from dspark_calc.drafter import Drafter, planned_drafter
from dspark_calc.drafter.methods import METHODS
from dspark_calc.scenario import Scenario
from dspark_calc.target import Target, target_of
from dspark_calc.training.amount import amount_of

_START = {"data_shift": 1.0, "data_exponent": 0.3}
_FIRST_STRIDE, _LAST_STRIDE = 0.16, 0.01
_NUDGE = 0.01
_ROBUST_ABOVE = 0.1
"""A log error beyond this counts linearly, so that one odd source cannot drag the fit."""
RANGE_SHARE = 0.85
"""Of the runs, which the range is to hold: more than the 80% that it promises, since new sources stray further."""


def inputs_of(run: LengthRun, *, in_detail: bool = True) -> Changes:
    """What a user would type for this run. Without detail: no batch, anchors, sample length or draft vocabulary."""
    stated = {
        "training.global_batch": run.batch,
        "training.anchors": run.anchors,
        "data.mean_tokens": run.mean_tokens,
        "drafter.draft_vocab": run.draft_vocab,
    }
    return {
        "data.samples": run.samples,
        "data.epochs": math.ceil(run.epochs),
        "drafter.layers": run.layers,
        "drafter.block_size": run.draft_tokens,
        "drafter.markov_rank": run.method.usual_shape["markov_rank"],
        "serving.temperature": run.temperature,
        "serving.thinking": run.thinking,
        **{path: value for path, value in stated.items() if value and in_detail},
    }


class _Setup(NamedTuple):
    scenario: Scenario
    target: Target
    drafter: Drafter
    budget: Budget


@cache
def _setup(changes: tuple[tuple[str, object], ...], method_id: str, epochs: float) -> _Setup:
    """The default target stands in for the run's. The form has no EAGLE-3 and no part of an epoch, so those are set."""
    scenario = Scenario().changed(dict(changes))
    drafter = replace(planned_drafter(scenario), method=METHODS[method_id])
    budget = amount_of(scenario).resized(scenario.data.samples, epochs)
    return _Setup(scenario, target_of(scenario.target), drafter, budget)


def _setups(run: LengthRun, inputs: Changes) -> list[_Setup]:
    return [_setup((*inputs.items(), ("serving.workload", each)), run.method.id, run.epochs) for each in run.workloads]


def estimates_of(run: LengthRun, constants: Constants, inputs: Changes) -> list[Estimate]:
    """One for each of its workloads, by the path that Train takes."""
    return [
        LearningCurve(scenario, target, drafter, constants).estimate(budget)
        for scenario, target, drafter, budget in _setups(run, inputs)
    ]


def fitted_runs(without: str = "") -> list[LengthRun]:
    """Tool calls are scored apart: they say more about their benchmark than about the training."""
    return [run for run in measured_runs() if run.group != without and run.workload != "agent"]


@cache
def fit(without: str = "") -> Constants:
    """From all sources but this one. The range is left at nothing: `with_range` adds it."""
    effects = {pairs["effect"] for pairs in load("acceptance_runs")["pairs"]}
    by_pairs = {f"{effect}_shift": _paired_shift(effect, without) for effect in effects}
    constants = Constants(**_START, **by_pairs, error=0)
    loss = _training_loss(fitted_runs(without), constants._replace(data_shift=0))
    stride, least = _FIRST_STRIDE, loss(constants)
    # A compass search, in the logarithms of the two constants.
    while stride >= _LAST_STRIDE:
        moves = [
            constants._replace(**{name: getattr(constants, name) * math.exp(step)})
            for name in _START
            for step in (-stride, stride)
        ]
        best_loss, best = min((loss(move), move) for move in moves)
        constants, least, stride = (best, best_loss, stride) if best_loss < least else (constants, least, stride / 2)
    return constants


@cache
def _left_out_error(run: LengthRun) -> float:
    estimates = estimates_of(run, fit(run.group), inputs_of(run))
    return abs(math.log(run.length / fmean(each.length.middle for each in estimates)))


@cache
def with_range(without: str = "") -> Constants:
    runs = sorted(fitted_runs(without), key=_left_out_error)
    weights = list(accumulate(_weights(runs)))
    return fit(without)._replace(error=_left_out_error(runs[bisect(weights, RANGE_SHARE * weights[-1])]))


def _weights(runs: Sequence[LengthRun]) -> list[float]:
    """A source weighs as the root of its number of runs, since they share its faults."""
    counts = Counter(run.group for run in runs)
    return [counts[run.group] ** -0.5 for run in runs]


def _paired_shift(effect: str, without: str) -> float:
    """The median over sources of their median pair, or 0 where no source is left."""
    by_group: dict[str, list[float]] = {}
    for pairs in load("acceptance_runs")["pairs"]:
        if pairs["effect"] == effect and pairs["group"] != without:
            for workload, before, after, *doublings in pairs["lengths"]:
                curve = paper_curve(METHODS[pairs["method"]], workload).through(before, pairs["draft_tokens"])
                shift = curve.shift_to(after, pairs["draft_tokens"]) / (doublings[0] if doublings else 1)
                by_group.setdefault(pairs["group"], []).append(shift)
    return median(map(median, by_group.values())) if by_group else 0


def _training_loss(runs: Sequence[LengthRun], untrained: Constants) -> Callable[[Constants], float]:
    """Takes all but its training out of each run once, which leaves a shift for the two constants to account for."""
    by_training: dict[tuple[Budget, int], list[tuple[float, float, float]]] = {}
    for run, weight in zip(runs, _weights(runs), strict=True):
        inputs, drafted = inputs_of(run), run.draft_tokens
        curves = [each.curve for each in estimates_of(run, untrained, inputs)]
        needed = shift_to_mean(curves, run.length, drafted)
        # This slope turns a miss in the shift into one in the logarithm of the length.
        slope = (
            math.log(fmean(each.shifted(needed + _NUDGE).length_at(drafted) for each in curves) / run.length) / _NUDGE
        )
        by_training.setdefault((_setups(run, inputs)[0].budget, drafted), []).append((needed, slope, weight))

    def loss(constants: Constants) -> float:
        return sum(
            weight * math.hypot((shift - needed) * slope, _ROBUST_ABOVE)
            for training, points in by_training.items()
            for shift in [training_shift(*training, constants)]
            for needed, slope, weight in points
        )

    return loss
