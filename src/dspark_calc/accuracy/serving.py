"""The serving model's errors, each run predicted by constants that its own source had no part in."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import cache
from typing import NamedTuple

from dspark_calc.accuracy.scoring import Prediction, Score, score, without_range
from dspark_calc.accuracy.serving_runs import (
    ModelledRun,
    PlainRun,
    Speeds,
    host_runs,
    modelled_runs,
    plain_runs,
    sweeps,
)
from dspark_calc.catalog import load
from dspark_calc.forward.constants import FITTED, Constants
from dspark_calc.serving.ranges import error_range

FAR_OFF = 0.4
MANY_USERS = 100


class Scored(NamedTuple):
    run: ModelledRun
    prediction: Prediction
    """From the accepted length alone."""
    anchored: Prediction
    """With the run's baseline speed too."""


class Swept(NamedTuple):
    """Of a sweep's runs, the fastest one and the one that we would have chosen, given their accepted lengths."""

    best: ModelledRun
    ours: ModelledRun

    @property
    def regret(self) -> float:
        return 1 - self.ours.speedup / self.best.speedup


def constants_without(group: str) -> Constants:
    """As `tools.fit_serving` found them. A source that is not in the fit needs none of its own."""
    values = load("serving_fit_left_out").get(group)
    return Constants(*values) if values else FITTED


@cache
def scored_runs() -> tuple[Scored, ...]:
    return tuple(map(_scored, modelled_runs()))


def _scored(run: ModelledRun) -> Scored:
    constants, acceptance = constants_without(run.group), run.service.acceptance
    # Serve's wider range for slow links comes from one of these runs, so it earns no credit here.
    speedup = error_range(run.predict(constants), acceptance.range_at(acceptance.draft_tokens))
    anchored = without_range(run.group, run.speedup, run.predict(constants, anchored=True))
    return Scored(run, Prediction(run.group, run.speedup, speedup), anchored)


def _is_stated(run: ModelledRun) -> bool:
    return run.collection == "speedups" and run.states_length


def _splits_experts_by_tensor(run: ModelledRun) -> bool:
    return run.service.deployment.cluster.split == "tensor" and run.service.target.experts > 0


_SPEEDUP_CLASSES: dict[str, Callable[[ModelledRun], bool]] = {
    "stated_length": _is_stated,
    "well_described": lambda run: _is_stated(run) and not run.is_rough,
    "one_device": lambda run: _is_stated(run) and run.service.deployment.cluster.count == 1,
    "several_users": lambda run: _is_stated(run) and run.scenario.serving.users > 1,
    "tensor_parallel_moe": lambda run: _is_stated(run) and _splits_experts_by_tensor(run),
    "estimated_length": lambda run: run.collection == "speedups" and not run.states_length,
    "draft_model": lambda run: run.collection == "draft_model",
    "host": lambda run: run.collection == "host",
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
def speedup_scores() -> dict[str, tuple[Score, Score]]:
    """By class of run: from the accepted length alone, and with the baseline speed too."""
    classes = {id: [each for each in scored_runs() if holds(each.run)] for id, holds in _SPEEDUP_CLASSES.items()}
    return {
        id: (score(each.prediction for each in scored), score(each.anchored for each in scored))
        for id, scored in classes.items()
    }


def far_misses() -> list[Scored]:
    """Of the well-described runs, the worst first."""
    described = (each for each in scored_runs() if each.run.states_length and not each.run.is_rough)
    far = (each for each in described if abs(each.prediction.error) > FAR_OFF)
    return sorted(far, key=lambda each: -abs(each.prediction.error))


def slowdowns() -> list[Scored]:
    """Those with a stated length."""
    return [each for each in scored_runs() if each.run.states_length and each.run.speedup < 1]


@cache
def swept() -> list[Swept]:
    return [
        Swept(
            best=max(runs, key=lambda run: run.speedup),
            ours=max(runs, key=lambda run: run.predict(constants_without(run.group))),
        )
        for runs in sweeps()
    ]


@cache
def predicted_speeds() -> dict[PlainRun, Speeds]:
    return {run: run.predict(constants_without(run.group)) for run in (*plain_runs(), *host_runs())}


@cache
def plain_scores() -> dict[str, dict[str, Score | None]]:
    """By class of run, and then by figure."""
    classes = {id: list(filter(holds, plain_runs())) for id, holds in _PLAIN_CLASSES.items()}
    classes |= {"host": list(host_runs()), "host_well_described": [run for run in host_runs() if not run.is_rough]}
    return {id: {figure: _speed_score(runs, figure) for figure in Speeds._fields} for id, runs in classes.items()}


def _speed_score(runs: Iterable[PlainRun], figure: str) -> Score | None:
    """A TPOT is scored as the speed per user that it stands for."""
    power = -1 if figure == "tpot_seconds" else 1
    predictions = [
        without_range(run.group, measured**power, getattr(predicted_speeds()[run], figure) ** power)
        for run in runs
        if (measured := getattr(run.measured, figure))
    ]
    return score(predictions) if predictions[1:] else None


def summaries() -> dict[str, dict[str, float]]:
    """This and the next are for `accuracy --json`."""
    return {
        id: _summary(alone) | {"anchored_median": anchored.median_error}
        for id, (alone, anchored) in speedup_scores().items()
    }


def plain_summaries() -> dict[str, dict[str, dict[str, float] | None]]:
    return {
        id: {figure: _summary(one) if one else None for figure, one in each.items()}
        for id, each in plain_scores().items()
    }


def _summary(scores: Score) -> dict[str, float]:
    return {name.removesuffix("_error"): value for name, value in asdict(scores).items()}
