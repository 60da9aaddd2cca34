"""Published training runs with their accepted lengths. No estimate reads them: only charts, the fit and its score."""

from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import NamedTuple

from dspark_calc.acceptance.budget import Budget
from dspark_calc.acceptance.curve import shift_to_mean
from dspark_calc.acceptance.estimate import combined
from dspark_calc.acceptance.fitted import FITTED
from dspark_calc.acceptance.learning import FromScratch
from dspark_calc.acceptance.paper import depth_shift, drafting_method, paper_curve, workloads_of
from dspark_calc.acceptance.traffic import PLANNED_PROSE_SHARE, Traffic, traffic_effects
from dspark_calc.catalog import load
from dspark_calc.drafter import Drafter
from dspark_calc.drafter.methods import METHODS, Method
from dspark_calc.scenario import Scenario
from dspark_calc.target import Target


@dataclass(frozen=True, kw_only=True, eq=False)
class LengthRun:
    """One checkpoint on one benchmark. None is what the source does not state."""

    series: int
    """The checkpoints of one recipe share it."""
    group: str
    """Who published it."""
    source: str
    target: str
    method: Method
    layers: int
    draft_tokens: int
    draft_vocab: int | None = None
    anchors: int | None = None
    mean_tokens: float | None = None
    thinking: bool = False
    own_answers: bool = True
    """It was trained on answers that the target itself wrote."""
    is_rough: bool
    """Its samples, epochs, depth, k, temperature or thinking had to be assumed."""
    samples: int
    epochs: float
    batch: int | None = None
    temperature: float
    offline: bool = False
    """Measured by the trainer on held-out text, not by decoding."""
    benchmark: str
    workload: str
    """Or `mixed`."""
    length: float

    @property
    def workloads(self) -> tuple[str, ...]:
        return workloads_of(self.workload)


@cache
def measured_runs() -> tuple[LengthRun, ...]:
    catalog = load("acceptance_runs")
    return tuple(
        LengthRun(
            **{key: value for key, value in series.items() if key not in ("method", "assumed", "checkpoints")},
            **{key: value for key, value in checkpoint.items() if key != "lengths"},
            series=number,
            method=METHODS[series["method"]],
            is_rough="assumed" in series,
            benchmark=benchmark,
            workload=catalog["benchmarks"][benchmark],
            length=length,
        )
        for number, series in enumerate(catalog["series"])
        for checkpoint in series["checkpoints"]
        for benchmark, length in checkpoint["lengths"].items()
    )


class ComparableRun(NamedTuple):
    label: str
    source: str
    samples: int
    epochs: float
    measured: float
    """The mean over its benchmarks, as published."""
    length: float
    """What the user's drafter would reach on the user's traffic, if its training went as this one's did."""


def comparable_runs(scenario: Scenario, target: Target, drafter: Drafter, budget: Budget) -> list[ComparableRun]:
    """Each published checkpoint of the drafter's method, brought to its shape and k and to Serve's traffic."""
    scratch = FromScratch(scenario, target, drafter, FITTED)
    untrained = combined((*scratch.fixed, *scratch.context_effects(budget.context_tokens))).middle
    return [
        run._replace(length=scratch.start.shifted(untrained + shift).length_at(drafter.block_size))
        for run, shift in _checkpoints(drafting_method(drafter), scenario.serving.workload)
    ]


@cache
def _checkpoints(method: Method, workload: str) -> list[tuple[ComparableRun, float]]:
    """With the shift that is left to its training. Benchmarks of this workload stand for it, where it has any."""
    by_checkpoint: dict[tuple[int, int, float], list[LengthRun]] = {}
    for run in measured_runs():
        if run.method is method:
            by_checkpoint.setdefault((run.series, run.samples, run.epochs), []).append(run)
    checkpoints = []
    for (_, samples, epochs), all_runs in by_checkpoint.items():
        runs = [run for run in all_runs if run.workload == workload] or all_runs
        first, measured = runs[0], fmean(run.length for run in runs)
        label = first.target + ("" if first.own_answers else ", on answers not its own")
        comparable = ComparableRun(label, first.source, samples, epochs, measured, measured)
        checkpoints.append((comparable, fmean(map(_training_shift, runs))))
    return checkpoints


def _training_shift(run: LengthRun) -> float:
    curves = []
    for workload in run.workloads:
        traffic = combined(
            traffic_effects(Traffic(workload, run.temperature, run.thinking), FITTED, PLANNED_PROSE_SHARE)
        )
        depth = depth_shift(run.method, run.layers, workload)
        curves.append(paper_curve(run.method, workload).shifted(traffic.middle + depth))
    return shift_to_mean(curves, run.length, run.draft_tokens)
