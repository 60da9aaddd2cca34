"""The serving model's errors, each run predicted by constants that its own source had no part in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import median, quantiles

from dspark_calc.accuracy.serving_runs import ModelledRun, PlainRun, Speeds, modelled_runs, plain_runs
from dspark_calc.catalog import load
from dspark_calc.core.results import Range
from dspark_calc.forward.constants import FITTED, Constants
from dspark_calc.serving.ranges import error_range

FAR_OFF = 0.4
MANY_USERS = 100


@dataclass(frozen=True, kw_only=True)
class Errors:
    """Of predicted over measured, less one, without their signs."""

    runs: int
    sources: int
    median: float
    worst_fifth: float
    """The 80th percentile."""


@dataclass(frozen=True, kw_only=True)
class Scored:
    run: ModelledRun
    speedup: Range
    """From the accepted length alone."""
    anchored_speedup: float
    """With the run's baseline speed too."""

    @property
    def error(self) -> float:
        return self.speedup.middle / self.run.speedup - 1

    @property
    def is_in_range(self) -> bool:
        return self.speedup.low <= self.run.speedup <= self.speedup.high


@dataclass(frozen=True, kw_only=True)
class Summary(Errors):
    in_range: int
    anchored_median: float


def constants_without(group: str) -> Constants:
    """As `tools.fit_serving` found them. A source that sets no constant needs none of its own."""
    return FITTED._replace(**load("serving_fit_left_out").get(group, {}))


@cache
def scored_runs() -> tuple[Scored, ...]:
    return tuple(map(_scored, modelled_runs()))


def _scored(run: ModelledRun) -> Scored:
    constants, acceptance = constants_without(run.group), run.service.acceptance
    # Serve's wider range for slow links comes from one of these runs, so it earns no credit here.
    speedup = error_range(run.predict(constants), acceptance.range_at(acceptance.draft_tokens))
    return Scored(run=run, speedup=speedup, anchored_speedup=run.predict(constants, anchored=True))


def _splits_experts_by_tensor(run: ModelledRun) -> bool:
    return run.service.deployment.cluster.split == "tensor" and run.service.target.experts > 0


_SPEEDUP_CLASSES: dict[str, Callable[[ModelledRun], bool]] = {
    "stated_length": lambda run: run.states_length,
    "well_described": lambda run: run.states_length and not run.is_rough,
    "one_device": lambda run: run.states_length and run.service.deployment.cluster.count == 1,
    "tensor_parallel_moe": lambda run: run.states_length and _splits_experts_by_tensor(run),
    "estimated_length": lambda run: not run.states_length,
}
_PLAIN_CLASSES: dict[str, Callable[[PlainRun], bool]] = {
    "all": lambda run: True,
    "dense": lambda run: not run.service.target.experts,
    "moe": lambda run: run.service.target.experts > 0,
    "one_user": lambda run: run.users == 1,
    "many_users": lambda run: run.users >= MANY_USERS,
    "amd_server": lambda run: run.service.deployment.work.is_amd_server,
    "desktop": lambda run: not run.service.deployment.site.is_server,
}


@cache
def summaries() -> dict[str, Summary]:
    return {id: _summary([each for each in scored_runs() if holds(each.run)]) for id, holds in _SPEEDUP_CLASSES.items()}


def _summary(scored: Sequence[Scored]) -> Summary:
    errors = _errors([(each.run.group, each.error) for each in scored])
    assert errors
    return Summary(
        **vars(errors),
        in_range=sum(each.is_in_range for each in scored),
        anchored_median=median(abs(each.anchored_speedup / each.run.speedup - 1) for each in scored),
    )


def far_misses() -> list[Scored]:
    """Of the well-described runs, the worst first."""
    described = (each for each in scored_runs() if _SPEEDUP_CLASSES["well_described"](each.run))
    return sorted((each for each in described if abs(each.error) > FAR_OFF), key=lambda each: -abs(each.error))


def slowdowns() -> list[Scored]:
    """Those with a stated length."""
    return [each for each in scored_runs() if each.run.states_length and each.run.speedup < 1]


@cache
def predicted_speeds() -> dict[PlainRun, Speeds]:
    return {run: run.predict(constants_without(run.group)) for run in plain_runs()}


@cache
def plain_summaries() -> dict[str, dict[str, Errors | None]]:
    """By class of run, and then by figure."""
    return {
        id: {
            figure: _errors(
                [
                    (run.group, _speed_error(figure, getattr(predicted, figure), measured))
                    for run, predicted in predicted_speeds().items()
                    if holds(run) and (measured := getattr(run.measured, figure))
                ]
            )
            for figure in Speeds._fields
        }
        for id, holds in _PLAIN_CLASSES.items()
    }


def _speed_error(figure: str, predicted: float, measured: float) -> float:
    """A TPOT is scored as the speed per user that it stands for."""
    return (measured / predicted if figure == "tpot_seconds" else predicted / measured) - 1


def _errors(by_group: Sequence[tuple[str, float]]) -> Errors | None:
    errors = [abs(error) for _, error in by_group]
    if len(errors) < 2:
        return None
    return Errors(
        runs=len(errors),
        sources=len({group for group, _ in by_group}),
        median=median(errors),
        worst_fifth=quantiles(errors, n=5, method="inclusive")[-1],
    )
