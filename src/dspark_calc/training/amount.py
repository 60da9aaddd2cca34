"""How much a run trains, and the global batch that suits so much."""

from dspark_calc.acceptance import ENOUGH_STEPS, Budget
from dspark_calc.catalog.judgements import judged
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.training import DataInputs, TrainingInputs
from dspark_calc.training.job import Job, job_of
from dspark_calc.training.trainers import trainer_or_reference

_SMALLEST_BATCH = judged("training.smallest_batch")
_PILOT_SAMPLES = (50_000, 30_000, 20_000, 10_000, 5000)
_PILOT_EPOCHS = 3
_PILOT_SHARE = 0.1


def amount_of(scenario: Scenario) -> Budget:
    return amount_of_job(job_of(scenario))


def amount_of_job(job: Job) -> Budget:
    """Holds for a job that its trainer or its hardware would refuse, too. Steps are not rounded to whole epochs."""
    trainer, data = trainer_or_reference(job.inputs.trainer), job.data
    return Budget(
        samples=data.samples,
        epochs=data.epochs,
        answer_tokens=data.answer_share * data.mean_tokens,
        anchors_per_sample=trainer.anchors_learned(job),
        optimizer_steps=data.samples * data.epochs / trainer.samples_per_step(job).value,
        mean_tokens=data.mean_tokens,
        max_tokens=data.max_tokens,
    )


def batch_for_enough_steps(inputs: TrainingInputs, sample_passes: float) -> int:
    """The entered global batch, halved until the run has enough optimizer steps or the batch gets too small."""
    batch = inputs.global_batch
    if not trainer_or_reference(inputs.trainer).packs_rows:
        while sample_passes < ENOUGH_STEPS * batch and batch // 2 >= max(_SMALLEST_BATCH, inputs.samples_at_once):
            batch //= 2
    return batch


def with_amount(inputs: TrainingInputs, samples: int, epochs: int) -> dict[str, object]:
    batch = batch_for_enough_steps(inputs, samples * epochs)
    return {"data.samples": samples, "data.epochs": epochs, "training.global_batch": batch}


def pilot_amount(data: DataInputs) -> tuple[int, int]:
    """The samples and epochs of a pilot: about a tenth of this run, but enough to say something about it."""
    epochs = min(data.epochs, _PILOT_EPOCHS)
    most = _PILOT_SHARE * data.samples * data.epochs / epochs
    return next((samples for samples in _PILOT_SAMPLES if samples <= most), _PILOT_SAMPLES[-1]), epochs
