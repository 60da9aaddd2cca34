"""The estimate of the accepted length against published runs, each with its own source left out of the fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean, median, quantiles

from dspark_calc.acceptance import Estimate
from dspark_calc.acceptance.paper import paper_curve
from dspark_calc.acceptance.runs import Run, measured_runs
from dspark_calc.accuracy.acceptance_fit import estimates_of, fitted_runs, inputs_of, with_range
from dspark_calc.core.results import Range

SMALL_RUN_SAMPLES = 100_000


@dataclass(frozen=True)
class Scored:
    run: Run
    predicted: Range

    @property
    def error(self) -> float:
        return self.predicted.middle / self.run.length - 1

    @property
    def is_in_range(self) -> bool:
        return self.predicted.low <= self.run.length <= self.predicted.high

    @property
    def papers_error(self) -> float:
        """Of always taking the paper's figure for the method, workload and k, whatever the training."""
        run = self.run
        papers = fmean(paper_curve(run.method, workload).length_at(run.draft_tokens) for workload in run.workloads)
        return papers / run.length - 1


@dataclass(frozen=True, kw_only=True)
class Summary:
    runs: int
    sources: int
    median_error: float
    worst_fifth_error: float
    """The 80th percentile."""
    in_range: int
    median_width: float
    """Of the ranges, as high over low."""
    most_width: float
    papers_median_error: float


def _scored(run: Run, estimates: Sequence[Estimate]) -> Scored:
    lengths = [estimate.length for estimate in estimates]
    return Scored(run, Range(*(fmean(getattr(each, end) for each in lengths) for end in ("low", "middle", "high"))))


@cache
def scored_runs(*, in_detail: bool = True) -> tuple[Scored, ...]:
    return tuple(
        _scored(run, estimates_of(run, with_range(run.group), inputs_of(run, in_detail=in_detail)))
        for run in measured_runs()
    )


@cache
def scored_after_pilots(*, more_samples: bool) -> tuple[Scored, ...]:
    """Each series' longest run, with each earlier checkpoint on the same benchmark as its pilot."""
    series: dict[tuple[int, str, float], list[Run]] = {}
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


def _after_pilot(run: Run, pilot: Run) -> Scored:
    entered = {
        "training.pilot_samples": pilot.samples,
        "training.pilot_epochs": round(pilot.epochs),
        "training.pilot_length": pilot.length,
    }
    return _scored(run, estimates_of(run, with_range(run.group), {**inputs_of(run), **entered}))


@cache
def summaries() -> dict[str, Summary]:
    """By an id of the runs that each covers."""

    def where(holds: Callable[[Run], bool], *, in_detail: bool = True) -> Sequence[Scored]:
        return [each for each in scored_runs(in_detail=in_detail) if each.run.workload != "agent" and holds(each.run)]

    def is_small(run: Run) -> bool:
        return run.samples < SMALL_RUN_SAMPLES

    classes = {
        "all": where(lambda _run: True),
        "small": where(is_small),
        "all_by_defaults": where(lambda _run: True, in_detail=False),
        "small_by_defaults": where(is_small, in_detail=False),
        "dspark": where(lambda run: run.method.id == "dspark"),
        "dflash": where(lambda run: run.method.id == "dflash"),
        "eagle3": where(lambda run: run.method.id == "eagle3"),
        "other_answers": where(lambda run: not run.own_answers),
        "agent": [each for each in scored_runs() if each.run.workload == "agent"],
        "pilot_to_epochs": scored_after_pilots(more_samples=False),
        "pilot_to_samples": scored_after_pilots(more_samples=True),
    }
    return {name: _summary(scored) for name, scored in classes.items()}


def _summary(scored: Sequence[Scored]) -> Summary:
    errors = [abs(each.error) for each in scored]
    widths = [each.predicted.high / each.predicted.low for each in scored]
    return Summary(
        runs=len(scored),
        sources=len({each.run.group for each in scored}),
        median_error=median(errors),
        worst_fifth_error=quantiles(errors, n=5, method="inclusive")[-1],
        in_range=sum(each.is_in_range for each in scored),
        median_width=median(widths),
        most_width=max(widths),
        papers_median_error=median(abs(each.papers_error) for each in scored),
    )
