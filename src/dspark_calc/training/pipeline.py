"""A real trainer's whole run: regenerate, capture, train, write checkpoints, evaluate."""

from collections.abc import Iterator

from dspark_calc.core.quantity import Quantity, Symbol, given, largest, value_of
from dspark_calc.core.results import Breakdown, Range, Term
from dspark_calc.training import efficiency, sizes
from dspark_calc.training.efficiency import Spread
from dspark_calc.training.estimate import Estimate, RunTiming, Stage, StageName, Workings
from dspark_calc.training.job import Job
from dspark_calc.training.shapes import Formulas
from dspark_calc.training.step import OptimizerStep, gpu_terms, offline_step, served_step, shared_step
from dspark_calc.training.target_side import (
    MOST_GPUS_PER_TARGET,
    TargetCopy,
    capture_work,
    place_for_capture,
    place_for_regeneration,
    prefill_flops,
    regeneration_rate,
    shares_gpus,
)
from dspark_calc.training.terms import CACHE, CHECKPOINTS, OPTIMIZER, REGENERATED_TEXT, TARGET
from dspark_calc.training.trainers import Trainer

EVALUATION_MINUTES = 10
"""What the launch gives the trial that measures the trained drafter."""


def estimate_run(job: Job, trainer: Trainer) -> Estimate:
    return _Pipeline(job, trainer).estimate()


class _Pipeline:
    """The figures that several stages need, worked out once."""

    def __init__(self, job: Job, trainer: Trainer) -> None:
        self.job, self.trainer = job, trainer
        self.micro_steps = trainer.micro_steps(job)
        self.steps = (job.epochs * trainer.steps_per_epoch(job)).named("steps", "optimizer steps")
        shapes = self.shapes = trainer.mean_shapes(job)
        self.flops = Breakdown("flops", shapes.matmul_flops(trainer.head_matmuls(shapes), trainer.markov_matmuls))
        self.per_token = sizes.cache_per_token(shapes, trainer)
        self.sample_bytes = sizes.cached_sample_bytes(job, trainer, self.per_token)
        self.disk = sizes.disk_terms(job, trainer, shapes, self.sample_bytes, self.steps)
        self.memory = sizes.training_memory(job, trainer)
        self.write_rate = given("w", job.machine.write_bytes_per_second, "storage write rate, bytes/s")
        self.capture = capture_work(job, trainer, place_for_capture(job, trainer, job.inputs.count).batch)
        self.step = self._step(job.matmul_rate) if job.matmul_rate else None
        self.step_seconds = (job.measured_step_seconds or self.step.seconds) if self.step else None
        self.capture_gpus = self._capture_gpus()
        self.formulas: Formulas = {}
        """The seconds of each stage that adds time, once `_stages` has run."""

    def _disk_bytes(self, term: Term) -> int:
        return round(value_of(self.disk.terms.get(term, 0)))

    def estimate(self) -> Estimate:
        job, memory = self.job, self.memory
        stages = tuple(self._stages())
        most_bytes, timing = max(stage.memory_bytes or 0 for stage in stages), self._timing()
        positions = job.data.samples * job.data.epochs * self.trainer.anchors_learned(job) * job.drafter.block_size
        return Estimate(
            trainer=self.trainer.id,
            drafter_params=job.drafter.params,
            cache_bytes_per_token=round(self.per_token.total),
            cache_bytes=self._disk_bytes(CACHE),
            micro_step_matmul_flops=round(self.flops.total),
            peak_tensor_bytes=round(memory.tensor_bytes),
            peak_memory_bytes=round(memory.peak.total),
            fits=most_bytes <= job.machine.capacity_bytes,
            tight=job.machine.roomy_bytes < most_bytes <= job.machine.capacity_bytes,
            step_seconds=self.step_seconds,
            total_seconds=timing.stages.total if timing else None,
            steps=round(self.steps.value),
            trained_positions=round(positions),
            disk_bytes=round(self.disk.total),
            capture_gpus=self.capture_gpus,
            stages=stages,
            workings=Workings(
                drafter=sizes.params_by_part(job.drafter.tensors),
                cache_per_token=self.per_token,
                disk=self.disk,
                memory=memory.peak,
                peak_moment=memory.moment,
                moments=memory.moments,
                micro_step_flops=self.flops,
                run_flops=self._run_flops(),
                timing=timing,
            ),
        )

    def _step(self, rate: Symbol) -> OptimizerStep:
        job, trainer = self.job, self.trainer
        on_gpu = gpu_terms(job, trainer, self.shapes, self.flops, rate)
        if not job.online:
            return offline_step(job, trainer, on_gpu, self.sample_bytes)
        if shares_gpus(job, trainer):
            return shared_step(job, trainer, self.shapes, on_gpu, self.capture, split=self.memory.gpus_per_target != 1)
        return served_step(job, trainer, on_gpu, self.capture)

    def _capture_gpus(self) -> int:
        job, trainer = self.job, self.trainer
        if self.step:
            return self.step.capture_gpus
        if not job.online or shares_gpus(job, trainer):
            return 0
        return job.inputs.capture_gpus or place_for_capture(job, trainer, MOST_GPUS_PER_TARGET).gpus

    def _timing(self) -> RunTiming | None:
        if self.step is None:
            return None
        return RunTiming(
            stages=Breakdown("seconds", self.formulas),
            step_sides=self.step.sides,
            estimated_step_seconds=self.step.seconds,
            measured_step_seconds=self.job.measured_step_seconds,
            limited_by=self.step.limited_by,
        )

    def _stages(self) -> Iterator[Stage]:
        """Capture has no stage of its own where the target shares the training GPUs."""
        job, gpus = self.job, self.job.inputs.count + self.capture_gpus
        if job.inputs.regenerate:
            yield self._regenerate(gpus)
        if self.capture_gpus or not job.online:
            yield self._capture(self.capture_gpus or job.inputs.count)
        if self.step_seconds:
            self.formulas["train"] = self.steps * given("step", self.step_seconds, "seconds a step")
        shared = self.memory.gpus_per_target
        yield Stage(
            name="train",
            gpus=job.inputs.count,
            seconds=self._training_seconds(),
            memory_bytes=round(self.memory.peak.total),
            fits=round(self.memory.peak.total) <= job.machine.capacity_bytes,
            tokens_per_second=self._captured_per_second() if shared else None,
            gpus_per_target=shared,
        )
        saved = given("saved", self._disk_bytes(CHECKPOINTS), "bytes of all checkpoints")
        seconds = self._timed("checkpoints", saved / self.write_rate, efficiency.STORAGE)
        yield Stage(name="checkpoints", gpus=gpus, seconds=seconds, disk_bytes=round(saved.value))
        trial = given("trial", 60 * EVALUATION_MINUTES, "seconds of measuring the drafter, while all GPUs stay rented")
        yield Stage(name="evaluate", gpus=gpus, seconds=self._timed("evaluate", trial, Spread(1, 1)))

    def _timed(self, name: StageName, formula: Quantity | None, spread: Spread) -> Range | None:
        if not (self.step and formula):
            return None
        self.formulas[name] = formula
        return spread.around(formula.value)

    def _on_target(
        self, name: StageName, gpus: int, copy: TargetCopy, seconds: Range | None, rate: float | None
    ) -> Stage:
        return Stage(
            name=name,
            gpus=gpus,
            seconds=seconds,
            disk_bytes=self._disk_bytes(CACHE if name == "capture" else REGENERATED_TEXT),
            memory_bytes=round(copy.memory_bytes),
            fits=round(copy.memory_bytes) <= self.job.machine.capacity_bytes,
            alongside=name == "capture" and self.job.online,
            tokens_per_second=rate,
            gpus_per_target=copy.gpus,
            batch=copy.batch,
        )

    def _regenerate(self, gpus: int) -> Stage:
        job, copy = self.job, place_for_regeneration(self.job, gpus)
        rate = job.matmul_rate and regeneration_rate(job, copy)
        answer_tokens = job.samples * job.mean_tokens * given("share", job.data.answer_share, "answer share")
        formula = rate and answer_tokens / (given("Nr", copy.working_gpus(gpus), "GPUs that regenerate") * rate)
        seconds = self._timed("regenerate", formula, efficiency.REGENERATION)
        return self._on_target("regenerate", gpus, copy, seconds, rate.value if rate else None)

    def _capture(self, gpus: int) -> Stage:
        job, copy, (tokens, rate) = self.job, place_for_capture(self.job, self.trainer, gpus), self.capture
        seconds = self._training_seconds() if job.online else None
        if rate and not job.online:
            computing = job.samples * tokens / (given("Nc", copy.working_gpus(gpus), "GPUs that run the target") * rate)
            writing = job.samples * self.sample_bytes / self.write_rate
            formula = self.formulas["capture"] = largest(computing, writing)
            ends = zip(efficiency.CAPTURE, efficiency.STORAGE, strict=True)
            low, high = (max(computing.value * on_gpu, writing.value * on_disk) for on_gpu, on_disk in ends)
            seconds = Range(low, formula.value, high)
        return self._on_target("capture", gpus, copy, seconds, self._captured_per_second())

    def _captured_per_second(self) -> float | None:
        return self.job.data.mean_tokens / self.capture.sample_seconds if self.capture.rate else None

    def _training_seconds(self) -> Range | None:
        if self.step is None or self.step_seconds is None:
            return None
        seconds = self.steps.value * self.step_seconds
        if self.job.measured_step_seconds:
            return efficiency.CALIBRATED_STEP.around(seconds)
        on_gpu = efficiency.MEASURED_STEP if self.trainer.is_measured(self.job) else efficiency.UNMEASURED_STEP
        return self.step.spread(on_gpu).around(seconds)

    def _run_flops(self) -> Breakdown:
        job, trainer = self.job, self.trainer
        passes = (self.steps * job.gpus * self.micro_steps).named("J", "micro-steps in the run, over all GPUs")
        one_pass = job.samples * self.capture.tokens
        terms: Formulas = {
            "drafter matmuls": passes * given("C", self.flops.total, "matmul FLOPs in a micro-step"),
            "drafter attention": passes * self.shapes.attention_flops(trainer.visible_keys(job)),
            TARGET: (job.epochs * one_pass if job.online else one_pass) * prefill_flops(job, self.capture.tokens.value),
        }
        if update := trainer.optimizer_flops(self.shapes):
            terms[OPTIMIZER] = self.steps * job.gpus * update
        return Breakdown("flops", terms)
