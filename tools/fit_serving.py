"""Refits the serving constants to the catalog's runs: once to all, and once without each source, for the scores."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dspark_calc.accuracy.serving_runs import ModelledRun, PlainRun, host_runs, modelled_runs, plain_runs, sweeps
from dspark_calc.forward.constants import Constants

CATALOG = Path(__file__).parents[1] / "src/dspark_calc/catalog"
START = Constants(
    block_seconds=5e-5,
    token_seconds=2e-5,
    expert_matmul_share=0.3,
    routing_exponent=0.9,
    link_share=0.5,
    amd_share=0.7,
    narrow_flops_per_byte=20,
    prefill_block_seconds=3e-4,
    queue_exponent=0.5,
    server_round_seconds=1e-3,
    desktop_token_seconds=5e-4,
    state_block_seconds=5e-6,
    tokens_per_pass=16,
    host_share=0.7,
    pcie_share=0.3,
    cuda_narrow_share=0.2,
    small_pass_seconds=1e-3,
    reread_share=0.25,
)
"""A constant that no run bears on stays here."""
PASS_CONSTANTS = (
    "block_seconds",
    "token_seconds",
    "expert_matmul_share",
    "routing_exponent",
    "link_share",
    "amd_share",
    "prefill_block_seconds",
    "queue_exponent",
    "host_share",
)
"""Set by the runs without a drafter. The speedups then set the others."""
ROUND_CONSTANTS = tuple(name for name in Constants._fields if name not in PASS_CONSTANTS)
_FIGURE_WEIGHTS = (1, 1, 0.25)
"""Of TPOT, throughput and TTFT. The last depends most on how a benchmark sends its requests."""
_ROBUST_ABOVE = 0.1
"""A log error beyond this counts linearly, so that one odd engine cannot drag the fit."""
_PULL_TO_START = 0.05
_NUDGE, _LONGEST_STEP, _SHORTEST_STEP, _MOST_STEPS, _REWEIGHTINGS = 0.01, 0.5, 0.005, 20, 30

Runs = Sequence[PlainRun | ModelledRun]


class Miss(NamedTuple):
    log_error: float
    weight: float


def misses(run: PlainRun | ModelledRun, constants: Constants) -> Iterator[Miss]:
    trust = 0.5 if run.is_rough else 1
    if isinstance(run, PlainRun):
        for predicted, measured, weight in zip(run.predict(constants), run.measured, _FIGURE_WEIGHTS, strict=True):
            if predicted and measured:
                yield Miss(math.log(predicted / measured), trust * weight)
    else:
        # A sweep's points repeat one setup.
        for anchored in (False,) if run.collection == "sweep" else (False, True):
            yield Miss(math.log(run.predict(constants, anchored=anchored) / run.speedup), trust)


class Fit:
    """Reweighted Gauss-Newton, on the constants' logs. A source weighs as the root of its number of runs."""

    def __init__(self, runs: Runs, names: Sequence[str], rest: Constants) -> None:
        self.runs, self.names, self.rest = runs, names, rest
        counts = Counter(run.group for run in runs)
        rows = [(run.group, miss.weight / counts[run.group] ** 0.5) for run in runs for miss in misses(run, rest)]
        self.groups, self.weights = (np.array(column) for column in zip(*rows, strict=True))
        self.start = self.logs = np.log([getattr(START, name) for name in names])
        for _ in range(_MOST_STEPS):
            errors = self._errors(self.logs)
            nudged = [self._errors(self.logs + _NUDGE * axis) for axis in np.eye(len(names))]
            self.slopes = (np.array(nudged) - errors) / _NUDGE
            step = self._step(self.logs, errors, self.weights)
            self.logs = self.logs + step
            if abs(step).max() < _SHORTEST_STEP:
                break

    @property
    def constants(self) -> Constants:
        return self._constants(self.logs)

    def without(self, group: str) -> dict[str, float]:
        """It starts from the fit to all and keeps its slopes, which change little, to arrive much sooner."""
        logs, weights = self.logs, self.weights * (self.groups != group)
        for _ in range(_MOST_STEPS if group in self.groups else 0):
            step = self._step(logs, self._errors(logs), weights)
            logs = logs + step
            if abs(step).max() < 4 * _SHORTEST_STEP:
                break
        return {name: getattr(self._constants(logs), name) for name in self.names}

    def _constants(self, logs: Any) -> Constants:
        return self.rest._replace(**dict(zip(self.names, map(math.exp, logs), strict=True)))

    def _errors(self, logs: Any) -> Any:
        constants = self._constants(logs)
        return np.array([miss.log_error for run in self.runs for miss in misses(run, constants)])

    def _step(self, logs: Any, errors: Any, weights: Any) -> Any:
        """To the best constants, if the errors were linear in them."""
        step, pull = np.zeros(len(logs)), _PULL_TO_START * np.eye(len(logs))
        for _ in range(_REWEIGHTINGS):
            weighted = self.slopes * weights / np.hypot(errors + step @ self.slopes, _ROBUST_ABOVE)
            step = np.linalg.solve(weighted @ self.slopes.T + pull, -weighted @ errors - pull @ (logs - self.start))
        return step.clip(-_LONGEST_STEP, _LONGEST_STEP)


def fitted_speedups() -> list[ModelledRun]:
    """The slowdown over a slow link has no known cause, so no constant is bent to it. It is still scored.

    Few runs of draft models state a length, and their constants need the others that drafted all k tokens.
    """
    runs = (
        run for run in modelled_runs() if run.states_length or (run.collection == "draft_model" and not run.has_cut_off)
    )
    return [*(run for run in runs if not run.service.deployment.cluster.has_slow_link), *chain(*sweeps())]


def fits() -> tuple[Fit, Fit]:
    passes = Fit((*plain_runs(), *host_runs()), PASS_CONSTANTS, START)
    return passes, Fit(fitted_speedups(), ROUND_CONSTANTS, passes.constants)


def _rounded(values: Mapping[str, Any]) -> dict[str, float]:
    return {name: float(f"{values[name]:.3g}") for name in Constants._fields}


def _write(name: str, entries: Mapping[str, object]) -> None:
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    (CATALOG / f"{name}.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


if __name__ == "__main__":
    passes, rounds = fits()
    groups = dict.fromkeys(run.group for run in (*passes.runs, *rounds.runs))
    left_out = {group: [*_rounded(passes.without(group) | rounds.without(group)).values()] for group in groups}
    _write("serving_fit", _rounded(rounds.constants._asdict()))
    _write("serving_fit_left_out", left_out)
    print(_rounded(rounds.constants._asdict()))
