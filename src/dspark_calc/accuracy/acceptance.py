"""The estimate of the accepted length against published runs, each with its own source left out of the fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import NamedTuple

from dspark_calc.acceptance import Estimate
from dspark_calc.acceptance.paper import paper_curve, workloads_of
from dspark_calc.acceptance.runs import LengthRun, measured_runs
from dspark_calc.accuracy.acceptance_fit import estimates_of, fitted_runs, inputs_of, with_range
from dspark_calc.accuracy.acceptance_reports import Report, left_out_estimates, reports
from dspark_calc.accuracy.scoring import Prediction, Score, score, without_range
from dspark_calc.core.results import Range
from dspark_calc.drafter import Method

SMALL_RUN_SAMPLES = 100_000


class ScoredRun(NamedTuple):
    run: LengthRun
    prediction: Prediction
    papers: Prediction
    """Always taking the paper's figure for the method, workload and k."""


class ScoredReport(NamedTuple):
    report: Report
    workload: str
    path: str
    """What the estimate rested on, once the report's source was left out."""
    prediction: Prediction
    papers: Prediction


@dataclass(frozen=True, kw_only=True)
class Summary(Score):
    most_width: float
    papers_median_error: float


def _predictions(
    group: str, measured: float, estimates: Sequence[Estimate], method: Method, workload: str
) -> tuple[Prediction, Prediction]:
    """Ours and the paper's, for a benchmark that may mix workloads."""
    ends = (fmean(getattr(each.length, end) for each in estimates) for end in ("low", "middle", "high"))
    papers = fmean(paper_curve(method, each).length_at(estimates[0].draft_tokens) for each in workloads_of(workload))
    return Prediction(group, measured, Range(*ends)), without_range(group, measured, papers)


def _scored(run: LengthRun, estimates: Sequence[Estimate]) -> ScoredRun:
    return ScoredRun(run, *_predictions(run.group, run.length, estimates, run.method, run.workload))


@cache
def scored_runs(*, in_detail: bool = True) -> tuple[ScoredRun, ...]:
    return tuple(
        _scored(run, estimates_of(run, with_range(run.group), inputs_of(run, in_detail=in_detail)))
        for run in measured_runs()
    )


@cache
def scored_reports() -> tuple[ScoredReport, ...]:
    """Only what users measured is scored, since that is what a visitor will get."""
    by_users = (report for report in reports() if not report.by_publisher)
    return tuple(_scored_report(report, workload) for report in by_users for workload in report.lengths.by_workload)


def _scored_report(report: Report, workload: str) -> ScoredReport:
    estimates, method = left_out_estimates(report, workload), report.subject.method
    predictions = _predictions(report.group, report.lengths.by_workload[workload], estimates, method, workload)
    return ScoredReport(report, workload, method.id if method.is_whole_model else estimates[0].basis, *predictions)


@cache
def scored_after_pilots(*, more_samples: bool) -> tuple[ScoredRun, ...]:
    """Each series' longest run, with each earlier checkpoint on the same benchmark as its pilot."""
    series: dict[tuple[int, str, float], list[LengthRun]] = {}
    for run in sorted(fitted_runs(), key=lambda run: (run.samples, run.epochs)):
        series.setdefault((run.series, run.benchmark, run.temperature), []).append(run)
    return tuple(
        _after_pilot(last, pilot)
        for *earlier, last in series.values()
        for pilot in earlier
        # A pilot is a fraction of the run that it predicts.
        if (pilot.samples < last.samples) == more_samples
        and pilot.samples * pilot.epochs <= last.samples * last.epochs / 2
        and pilot.epochs >= 1
    )


def _after_pilot(run: LengthRun, pilot: LengthRun) -> ScoredRun:
    entered = {
        "training.pilot_samples": pilot.samples,
        "training.pilot_epochs": round(pilot.epochs),
        "training.pilot_length": pilot.length,
    }
    return _scored(run, estimates_of(run, with_range(run.group), {**inputs_of(run), **entered}))


@cache
def summaries() -> dict[str, Summary]:
    """By an id of the lengths that each covers: of drafters to be trained, and then of those that exist."""

    def where(holds: Callable[[LengthRun], bool], *, in_detail: bool = True) -> Sequence[ScoredRun]:
        return [each for each in scored_runs(in_detail=in_detail) if each.run.workload != "agent" and holds(each.run)]

    def is_small(run: LengthRun) -> bool:
        return run.samples < SMALL_RUN_SAMPLES

    classes: dict[str, Sequence[ScoredRun | ScoredReport]] = {
        "all": where(lambda _run: True),
        "small": where(is_small),
        "all_by_defaults": where(lambda _run: True, in_detail=False),
        "small_by_defaults": where(is_small, in_detail=False),
        **{
            method.id: [each for each in where(lambda _run: True) if each.run.method is method]
            for method in dict.fromkeys(run.method for run in measured_runs())
        },
        "other_answers": where(lambda run: not run.own_answers),
        "agent": [each for each in scored_runs() if each.run.workload == "agent"],
        "pilot_to_epochs": scored_after_pilots(more_samples=False),
        "pilot_to_samples": scored_after_pilots(more_samples=True),
        "existing": scored_reports(),
        **{
            path: [each for each in scored_reports() if each.path == path]
            for path in sorted({each.path for each in scored_reports()})
        },
    }
    return {name: _summary(scored) for name, scored in classes.items()}


def _summary(scored: Sequence[ScoredRun | ScoredReport]) -> Summary:
    ours = [each.prediction for each in scored]
    return Summary(
        **vars(score(ours)),
        most_width=max(each.predicted.high / each.predicted.low for each in ours),
        papers_median_error=score(each.papers for each in scored).median_error,
    )
