"""Where a run's machines stand in its way, whichever trainer it uses."""

from collections.abc import Iterator

from dspark_calc.core.results import Notice
from dspark_calc.training.estimate import Estimate, Stage
from dspark_calc.training.job import Job

_USUAL_GPUS_PER_MACHINE = 8
_WORK = {"regenerate": "regeneration", "capture": "capture", "train": "capture"}


def machine_notices(job: Job) -> Iterator[Notice]:
    machine, nodes = job.machine, job.machine.nodes
    facts: dict[str, float | str] = {
        "device": machine.device.name,
        "gpus_count": job.inputs.count,
        "machines_count": nodes.machines,
        "each_count": nodes.gpus_each,
    }
    if nodes.machines > 1 and nodes.gpus_each < machine.gpus_per_machine:
        wording = (
            "Each machine must train on as many GPUs as the others, so {gpus_count} GPUs take {machines_count} "
            "machines with {each_count} on each."
        )
        yield Notice("uneven_machines", "warning", wording, facts)
    elif nodes.machines > 1 and machine.gpus_per_machine < _USUAL_GPUS_PER_MACHINE:
        wording = (
            "The {device} comes {each_count} to a machine, so these {gpus_count} are {machines_count} machines. They "
            "need shared storage and the link that this plan assumes ({link}). Check that you can get both."
        )
        yield Notice("smaller_machines", "warning", wording, facts | {"link": machine.link.name})


def server_notices(job: Job, estimate: Estimate, *, captures_by_server: bool) -> Iterator[Notice]:
    """The commands start each inference server on one machine."""
    for stage in estimate.stages:
        if stage.fits and stage.gpus_per_target and (captures_by_server or stage.name == "regenerate"):
            yield from _beyond_one_machine(job, stage)


def _beyond_one_machine(job: Job, stage: Stage) -> Iterator[Notice]:
    most, copy_gpus = job.machine.gpus_per_machine, stage.gpus_per_target or 1
    if copy_gpus > most:
        wording = (
            "For {work}, one copy of the target needs {copy_count} GPUs, and a machine holds {most_count}. The "
            "commands start its server on one machine, so you must add the server's flags for several."
        )
        facts: dict[str, float | str] = {"work": _WORK[stage.name], "copy_count": copy_gpus, "most_count": most}
        yield Notice(f"{stage.name}_spans_machines", "warning", wording, facts)
