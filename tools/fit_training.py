"""Refits training's constants to the catalog's runs and traces: `python -m tools.fit_training`.

Each group is fitted by least squares on the log of predicted over measured, from a neutral start. So few runs cannot
tell a faster matmul from a slower memory, and many sets of constants fit about equally well. A group is therefore
rewritten only where the refit is clearly better than what is shipped, which keeps answers from drifting for nothing.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dspark_calc.accuracy import training as accuracy
from dspark_calc.training.efficiency import FITTED
from dspark_calc.training.target_side import capture_sample_bytes, loaded_target_bytes
from dspark_calc.training.trainers import TRAINERS, Trainer

PACKAGE = Path(__file__).parents[1] / "src/dspark_calc"
CLEAR_GAIN = 0.015
"""By how much a refit must lower the root mean square of the log errors."""
_PULL = (0.05 / np.log(2)) ** 2
"""Doubling a step constant from its start costs as much as missing one run by 5%."""
_STEP_START = {
    "matmul_share": 0.8,
    "bandwidth_share": 0.6,
    "compiled_traffic_share": 0.5,
    "host_seconds": 0.01,
    "host_seconds_per_layer": 0.01,
    "unfused_attention_slowdown": 10,
}
_CAPTURE_START = {"dense_capture_share": 0.3, "transformers_capture_share": 0.3, "expert_capture_share": 0.3}
_ROUNDS, _NUDGE, _DAMPING = 10, 1e-4, 1e-6

Constants = dict[str, float]
Ratios = Callable[[Constants], Sequence[float]]
"""Predicted over measured, for each run."""


class Fit(NamedTuple):
    shipped: Constants
    refitted: Constants
    shipped_error: float
    refitted_error: float

    @property
    def result(self) -> Constants:
        return self.refitted if self.shipped_error - self.refitted_error >= CLEAR_GAIN else self.shipped


def least_squares(ratios: Ratios, start: Constants, pull: float = 0) -> Constants:
    """Gauss-Newton on the constants' logs, which keeps them positive."""

    def errors(logs: Any) -> Any:
        misses = np.log(ratios(dict(zip(start, np.exp(logs).tolist(), strict=True))))
        return np.concatenate([misses, np.sqrt(pull) * (logs - first)])

    logs = first = np.log(list(start.values()))
    axes = np.eye(len(start))
    for _ in range(_ROUNDS):
        here = errors(logs)
        slopes = np.array([(errors(logs + _NUDGE * axis) - here) / _NUDGE for axis in axes])
        logs = logs - np.clip(np.linalg.solve(slopes @ slopes.T + _DAMPING * axes, slopes @ here), -1, 1)
    return dict(zip(start, np.exp(logs).tolist(), strict=True))


def _fit(ratios: Ratios, shipped: Constants, refitted: Constants, digits: int) -> Fit:
    rounded = {name: float(f"{value:.{digits}g}") for name, value in refitted.items()}
    errors = (float(np.sqrt(np.mean(np.log(ratios(each)) ** 2))) for each in (shipped, rounded))
    return Fit(shipped, rounded, *errors)


def _run_ratios(runs: list[accuracy.TrainingRun], figure: str) -> Ratios:
    return lambda constants: [
        run.predicted(figure, FITTED._replace(**constants)) / run.measured[figure] for run in runs
    ]


def _fit_runs(figure: str, start: Constants, shipped: Constants, pull: float, digits: int) -> Fit:
    ratios = _run_ratios([run for run in accuracy.measured_runs() if figure in run.sets_constant], figure)
    return _fit(ratios, {name: shipped[name] for name in start}, least_squares(ratios, start, pull), digits)


def fit_step(shipped: Constants) -> Fit:
    return _fit_runs("step_seconds", _STEP_START, shipped, _PULL, 2)


def fit_capture(shipped: Constants) -> Fit:
    """One run backs each constant."""
    return _fit_runs("capture_tokens_per_second", _CAPTURE_START, shipped, 0, 2)


def fit_memory() -> Constants:
    """The runs that finished short of memory show what a run needs, and the capture with room what one takes."""
    context = max(run.measured.get("cuda_context_bytes", 0) for run in accuracy.measured_runs())
    reserves, copies = [], {}
    for run in accuracy.measured_runs():
        measured, trainer = run.measured, TRAINERS[run.job.inputs.trainer]
        if run.short_of_memory:
            reserved = measured.get("peak_reserved_bytes") or measured["peak_memory_bytes"] - context
            reserves.append(reserved / run.predicted("peak_tensor_bytes") - 1)
        if "capture_memory_bytes" in measured:
            for_batch = measured["capture_memory_bytes"] - context - loaded_target_bytes(run.job, trainer).value
            batch = (run.job.capture_batch or 1) * capture_sample_bytes(run.job, trainer)
            copies[f"{'least' if run.short_of_memory else 'most'}_capture_copies"] = round(for_batch / batch, 1)
    return {"reserve_share": round(max(reserves), 2), **copies}


def fit_traffic(trainer: Trainer) -> Fit:
    shares = []
    for trace in accuracy.traces(trainer.id):
        shapes = trainer.mean_shapes(trace.plan.job)
        sizes = trainer.loss_sizes(shapes) | trainer.backbone_sizes(shapes)
        shares.append({name: size.value / trace.row["other_kernel_bytes"] for name, size in sizes.items()})

    def ratios(traffic: Constants) -> list[float]:
        return [sum(traffic[name] * share for name, share in each.items()) for each in shares]

    # At the start, each size explains a quarter of the trace in which it is largest.
    start = {name: 0.25 / max(each.get(name, 0) for each in shares) for name in trainer.card.traffic}
    return _fit(ratios, trainer.card.traffic, least_squares(ratios, start), 3)


def left_out_errors() -> Constants:
    """By trainer, as each one's runs share a source: the worst error of its steps, fitted to the others' alone."""
    by_trainer: dict[str, list[accuracy.TrainingRun]] = {}
    for run in accuracy.measured_runs():
        if "step_seconds" in run.measured and not run.short_of_memory:
            by_trainer.setdefault(run.job.inputs.trainer, []).append(run)
    errors = {}
    for trainer, own in by_trainer.items():
        others = [run for other, runs in by_trainer.items() if other != trainer for run in runs]
        constants = least_squares(_run_ratios(others, "step_seconds"), _STEP_START, _PULL)
        worst = max((ratio - 1 for ratio in _run_ratios(own, "step_seconds")(constants)), key=abs)
        errors[trainer] = round(worst, 2)
    return errors


def _reported(name: str, fit: Fit) -> Constants:
    verdict = "kept" if fit.result is fit.shipped else "rewritten"
    print(f"{name}: {verdict}. Error {fit.shipped_error:.1%} as shipped, {fit.refitted_error:.1%} with {fit.refitted}")
    return fit.result


def _update(path: Path, values: dict[str, Any]) -> None:
    path.write_text(json.dumps(json.loads(path.read_bytes()) | values, indent=2) + "\n", encoding="utf-8")


def main() -> None:
    traffic = {id: _reported(id, fit_traffic(trainer)) for id, trainer in TRAINERS.items() if accuracy.traces(id)}
    changed = {id: fitted for id, fitted in traffic.items() if fitted != TRAINERS[id].card.traffic}
    for id, fitted in changed.items():
        _update(PACKAGE / "training/trainers" / id / "trainer.json", {"traffic": fitted})
    if changed:
        print("The step's constants rest on the traffic. Run this again to refit them.")
        return
    shipped = FITTED._asdict()
    constants = _reported("step", fit_step(shipped)) | _reported("capture", fit_capture(shipped)) | fit_memory()
    _update(PACKAGE / "catalog/training_fit.json", {"constants": constants, "left_out_errors": left_out_errors()})


if __name__ == "__main__":
    main()
