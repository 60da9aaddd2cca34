"""Training's predictions beside measurements. Each comes from the estimate that a user would get."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

from dspark_calc.accuracy.scoring import Prediction, Score, score, without_range
from dspark_calc.catalog import load
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.drafter.listings import LISTINGS
from dspark_calc.drafter.published import with_own_shape
from dspark_calc.scenario import Scenario
from dspark_calc.training import TrainingPlan, plan_training
from dspark_calc.training.efficiency import FITTED, Efficiency
from dspark_calc.training.estimate import Estimate
from dspark_calc.training.job import Job, job_of
from dspark_calc.training.pipeline import estimate_run
from dspark_calc.training.trainers import TRAINERS


@dataclass(frozen=True, kw_only=True)
class TrainingRun:
    name: str
    source: str = ""
    """Empty for this project's own."""
    job: Job
    measured: dict[str, float] = field(default_factory=dict)
    sets_constant: list[str] = field(default_factory=list)
    """The figures that the model was fitted to, so that their errors flatter it."""
    short_of_memory: bool = False
    """It finished with next to no memory to spare. The model has no term for the time that this costs."""

    def estimate(self, efficiency: Efficiency = FITTED) -> Estimate:
        return estimate_run(replace(self.job, efficiency=efficiency), TRAINERS[self.job.inputs.trainer])

    def predicted(self, figure: str, efficiency: Efficiency = FITTED) -> float:
        estimate = self.estimate(efficiency)
        if figure == "checkpoint_bytes":
            return estimate.workings.disk.get("checkpoints")
        of_capture = figure.removeprefix("capture_")
        return float(getattr(estimate if of_capture == figure else estimate.stage("capture"), of_capture))


class Check(NamedTuple):
    name: str
    prediction: Prediction
    sets_constant: bool


@dataclass(frozen=True)
class Traced:
    """One trace of a trainer's own code, as its row in the catalog, and the plan for the same shapes."""

    row: dict[str, Any]
    plan: TrainingPlan

    @property
    def flops_error(self) -> float:
        return float(self.plan.micro_step_matmul_flops / self.row["matmul_flops"] - 1)

    @property
    def peak_error(self) -> float:
        """For a trainer that compiles, against the least that the compiled code can hold."""
        return float(
            self.plan.peak_tensor_bytes / self.row.get("compiled_floor_bytes", self.row["peak_tensor_bytes"]) - 1
        )


def score_of(checks: list[Check]) -> Score:
    return score(check.prediction for check in checks)


def run_checks(figure: str, *, short_of_memory: bool | None = None) -> list[Check]:
    """Every measured value of a key of the estimate, or of its capture stage with `capture_` in front."""
    return [
        Check(
            run.name,
            without_range(run.source, run.measured[figure], run.predicted(figure)),
            figure in run.sets_constant,
        )
        for run in measured_runs()
        if figure in run.measured and short_of_memory in (None, run.short_of_memory)
    ]


@cache
def measured_runs() -> list[TrainingRun]:
    """The published runs, then this project's own of the training loop, then its own of whole plans."""
    own = load("deepspec_runs")
    plans = (_plan_run(row) for row in own["plans"] if "out_of_memory" not in row)
    return [*map(_published_run, load("training_runs")["runs"]), *map(_loop_run, own["runs"]), *plans]


def out_of_memory_runs() -> list[TrainingRun]:
    plans = (_plan_run(row) for row in load("deepspec_runs")["plans"] if "out_of_memory" in row)
    return [*map(_published_run, load("training_runs")["out_of_memory"]), *plans]


def _job(config: dict[str, Any], changes: dict[str, Any]) -> Job:
    return job_of(Scenario().changed({"target.config": config, "training.regenerate": False, **changes}))


def _published_run(row: dict[str, Any]) -> TrainingRun:
    stated = {key: row[key] for key in ("name", "source", "measured", "sets_constant") if key in row}
    return TrainingRun(job=_job(PRESETS[row["target"]], row["changes"]), **stated)


def _loop_run(row: dict[str, Any]) -> TrainingRun:
    measured = row["measured"] | {"peak_tensor_bytes": row["measured"]["peak_allocated_bytes"]}
    if "cuda_context_bytes" in measured:
        measured["peak_memory_bytes"] = measured["peak_reserved_bytes"] + measured["cuda_context_bytes"]
    return TrainingRun(
        name=f"DeepSpec, {row['label']}, {row['device'].upper()} (ours)",
        job=_job(row["target"], {"training.device": row["device"], "training.storage": "ram", **row["set"]}),
        measured=measured,
        sets_constant=["step_seconds"] if row["sets_constant"] else [],
        short_of_memory="memory_cap_gib" in row,
    )


def _plan_run(row: dict[str, Any]) -> TrainingRun:
    job = _job(PRESETS["Qwen/Qwen3-4B"], load("deepspec_runs")["plan_changes"] | row["set"])
    return TrainingRun(
        name=f"DeepSpec, Qwen3-4B, a whole plan on an H100 with {row['label']} (ours)",
        job=replace(job, capture_batch=row["capture_batch"]),
        measured=row["measured"],
        sets_constant=row["sets_constant"],
        short_of_memory=row.get("short_of_memory", False),
    )


def left_out_errors() -> dict[str, float]:
    """By trainer: the worst error of its steps, with the constants fitted to the other trainers' runs alone."""
    return dict(load("training_fit")["left_out_errors"])


def unpredicted_runs() -> list[dict[str, str]]:
    return list(load("training_runs")["not_predicted"])


def drafter_checks() -> list[Check]:
    """Published checkpoints whose exact count and address are known."""
    return [
        Check(
            drafter.id,
            without_range(drafter.source, drafter.stated_params, with_own_shape(drafter).params),
            drafter.shape_inferred,
        )
        for drafter in LISTINGS.values()
        if drafter.shape and drafter.source and drafter.stated_exactly
    ]


def traces(trainer: str) -> list[Traced]:
    catalog = load("training_traces")
    rows = (row for row in catalog["traces"] if row["trainer"] == trainer)
    return [Traced(row, plan_training(_traced_scenario(row, catalog["targets"][row["target"]]))) for row in rows]


def traced_revision(trainer: str) -> str:
    return str(load("training_traces")["revisions"][trainer])


def _traced_scenario(row: dict[str, Any], config: dict[str, Any]) -> Scenario:
    tokens = row["tokens"]
    data = {"mean_tokens": tokens, "max_tokens": tokens, "answer_share": row.get("answer_tokens", tokens) / tokens}
    training = {"trainer": row["trainer"], "count": 1, "torch_compile": "off"}
    return Scenario().changed(
        {
            "target.config": config,
            **{f"data.{name}": value for name, value in data.items()},
            **{f"training.{name}": value for name, value in training.items()},
            **row["changes"],
        }
    )
