"""One scenario's training plan: the estimate, its bill, what it buys, and what stands in its way."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from dspark_calc.acceptance import Budget, estimate_length
from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Breakdown, Changes, Notice, Range, gravest_first
from dspark_calc.drafter.mismatches import mismatch_notices
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.training import money, notices
from dspark_calc.training.amount import amount_of_job
from dspark_calc.training.calibration import calibrated
from dspark_calc.training.edits import with_trainer
from dspark_calc.training.estimate import Bottleneck, Estimate
from dspark_calc.training.job import Job, job_of
from dspark_calc.training.pipeline import estimate_run
from dspark_calc.training.rule_of_thumb import estimate_by_rule
from dspark_calc.training.trainers import TRAINERS
from dspark_calc.training.trainers.base import UNSUPPORTED

_NOT_IN_JSON = {"json": False}


@dataclass(frozen=True, kw_only=True)
class TrainingPlan(Estimate):
    total_cost: float | None
    """In dollars. None while a price or the time is unknown."""
    seconds_range: Range | None
    cost_range: Range | None
    gpu_hours: float | None
    accepted_length: float
    """Predicted at the full block on Serve's workload, with the bonus token."""
    accepted_length_low: float
    accepted_length_high: float
    piloted: bool
    """The accepted length follows a pilot's result."""
    capacity_bytes: int
    disk_fits: bool
    supported: bool
    """Whether the trainer runs this target, drafter, mode and device as shipped."""
    limited_by: Bottleneck | None
    notices: tuple[Notice, ...]
    bill: Breakdown | None
    doubts: tuple[str, ...] = field(metadata=_NOT_IN_JSON)
    """The codes of the warnings that it may fail to run."""
    budget: Budget = field(repr=False, compare=False, metadata=_NOT_IN_JSON)
    job: Job = field(repr=False, compare=False, metadata=_NOT_IN_JSON)

    @property
    def runs(self) -> bool:
        """Whether nothing known stands in its way."""
        return not self.problems

    @property
    def is_safe(self) -> bool:
        """Whether a search may offer it, if its data fits the disk: it runs, is not tight, and can be rented."""
        machine = self.job.machine
        one_machine = self.gpus <= machine.device.gpus_per_machine
        available = one_machine or machine.can_join_machines or self.job.inputs.ownership == "owned"
        return available and not self.tight and all(each.code in notices.DISK_CODES for each in self.problems)

    @property
    def can_be_offered(self) -> bool:
        return self.is_safe and self.runs

    @property
    def problems(self) -> list[Notice]:
        return [notice for notice in self.notices if notice.level == "problem"]

    @property
    def over_budget(self) -> bool:
        return any(notice.code == notices.OVER_BUDGET for notice in self.notices)

    @property
    def past_deadline(self) -> bool:
        return any(notice.code == notices.PAST_DEADLINE for notice in self.notices)

    @property
    def gpus(self) -> int:
        return self.job.inputs.count + self.capture_gpus


def plan_training(scenario: Scenario) -> TrainingPlan:
    """What training this scenario's drafter takes. Raises InputError where the trainer itself would refuse."""
    plan = _plan(scenario)
    found = plan.notices if plan.supported else _with_another_trainer(scenario, plan)
    return replace(plan, notices=gravest_first([*notices.already_trained(scenario, plan.job), *found]))


def try_plan(scenario: Scenario, changes: Changes) -> TrainingPlan | None:
    """The plan after these changes, or None where it would be refused. Its notices leave out the slow advice."""
    try:
        return _plan(scenario.changed(as_edit(scenario, changes)))
    except InputError:
        return None


def _plan(scenario: Scenario) -> TrainingPlan:
    job, on_measurements = calibrated(job_of(scenario))
    if trainer := TRAINERS.get(job.inputs.trainer):
        estimate = estimate_run(job, trainer)
        limits = [*trainer.limits(job), *notices.machine_notices(job, estimate)]
        on_measurements += notices.assumption_notices(job)
    else:
        estimate, limits = estimate_by_rule(job), []
    budget = amount_of_job(job)
    predicted = estimate_length(scenario, job.target, job.drafter, budget)
    length = predicted.length
    bill, hours, timing = money.bill_of(job, estimate), money.gpu_hours(estimate), estimate.workings.timing
    on_running = [*notices.memory_notices(job, estimate), *notices.disk_notices(job, estimate), *limits]
    found = [
        *on_running,
        *notices.added_gpus(job, estimate),
        *mismatch_notices(scenario.drafter, job.target),
        *notices.data_notices(job, estimate),
        *(notices.with_smaller_batch(job, notice) for notice in predicted.notices),
        *notices.batch_notices(job),
        *notices.other_models_pilot(scenario),
        *on_measurements,
        *money.missing_prices(job, estimate),
        *notices.limit_notices(job, estimate, bill.usd.middle if bill else None),
    ]
    return TrainingPlan(
        **vars(estimate),
        total_cost=bill.usd.middle if bill else None,
        seconds_range=money.total_seconds_range(estimate),
        cost_range=bill.usd if bill else None,
        gpu_hours=hours.middle if hours else None,
        accepted_length=length.middle,
        accepted_length_low=length.low,
        accepted_length_high=length.high,
        piloted=predicted.basis == "pilot",
        capacity_bytes=job.machine.capacity_bytes,
        disk_fits=job.machine.disk_bytes is None or estimate.disk_bytes <= job.machine.disk_bytes,
        supported=not any(notice.code.startswith(UNSUPPORTED) for notice in limits),
        limited_by=timing.limited_by if timing else None,
        notices=gravest_first(found),
        bill=bill.terms if bill else None,
        doubts=tuple(notice.code for notice in on_running if notice.level == "warning"),
        budget=budget,
        job=job,
    )


def _with_another_trainer(scenario: Scenario, plan: TrainingPlan) -> Iterator[Notice]:
    """Its notices, where one that has no remedy of its own offers a trainer that supports the plan, if any does."""
    rivals = []
    for trainer in TRAINERS.values():
        changes = as_edit(scenario, with_trainer(scenario, trainer.id))
        if trainer.id != plan.trainer and (other := try_plan(scenario, changes)) and other.supported:
            rank = (len(other.problems), other.gpus, len(other.doubts), -round(other.accepted_length, 1))
            rivals.append((rank, f"Use {trainer.name}", changes))
    _, remedy, changes = min(rivals, key=lambda rival: rival[0], default=((), "", {}))
    if not rivals and any(notice.code == f"{UNSUPPORTED}_warm_start" for notice in plan.notices):
        remedy, changes = "Train from scratch", {"training.start_from": None}
    for notice in plan.notices:
        if notice.code.startswith(UNSUPPORTED) and not notice.changes:
            yield replace(notice, remedy=remedy, changes=changes)
        else:
            yield notice
