"""How much a recipe trains, as the estimate of the accepted length counts it."""

from dspark_calc.acceptance import Budget
from dspark_calc.scenario import Scenario
from dspark_calc.training.job import Job, job_of
from dspark_calc.training.trainers import trainer_or_reference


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
