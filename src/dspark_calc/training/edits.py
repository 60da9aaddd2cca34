"""The edits that turn a scenario into a nearby one, each with all that must follow from it."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from dspark_calc.scenario import Scenario
from dspark_calc.scenario.training import MAX_SAMPLES, TrainingInputs
from dspark_calc.training.estimate import Estimate
from dspark_calc.training.trainers import TRAINERS, trainer_or_reference

Option = TypeVar("Option")

SMALL_VOCABULARY = 32_000
_OF_ONE_MACHINE = dict.fromkeys(("training.link", "training.link_gb_s", "training.host_memory_gb"))


def on_rented(inputs: TrainingInputs, device: str) -> dict[str, object]:
    """What the user entered about their own machine does not hold for another."""
    if device == inputs.device and inputs.ownership == "rented":
        return {}
    return {"training.device": device, "training.ownership": "rented", **_OF_ONE_MACHINE}


def with_trainer(scenario: Scenario, trainer: str) -> dict[str, object]:
    changes: dict[str, object] = {"training.trainer": trainer}
    if trainer != scenario.training.trainer:
        changes["training.capture_gpus"] = None
        if not TRAINERS[trainer].reduces_vocabulary:
            changes["drafter.draft_vocab"] = None
    return changes


def gpus_at_hand(inputs: TrainingInputs) -> int:
    """Those that the user has entered, without any that a blank “Capture GPUs” would add."""
    return inputs.count + ((inputs.capture_gpus or 0) if inputs.capture == "online" else 0)


def divided(inputs: TrainingInputs, online: Estimate, gpus: int) -> dict[str, object] | None:
    """So many GPUs shared out between training and whole copies of the target, in the proportion of their work.

    None where one copy of the target would take them all.
    """
    capture = online.stage("capture")
    if not (capture and capture.gpus_per_target and capture.gpus_per_target < gpus):
        return None
    each, share = capture.gpus_per_target, capture.gpus / (inputs.count + capture.gpus)
    capture_gpus = each * min(max(round(gpus * share / each), 1), (gpus - 1) // each)
    return {"training.count": gpus - capture_gpus, "training.capture_gpus": capture_gpus}


def last_that(holds: Callable[[Option], bool], options: Sequence[Option]) -> Option | None:
    """The last option for which `holds`, given that it holds for all before that one."""
    if not options or not holds(options[0]):
        return None
    return options[bisect_left(options, True, 1, key=lambda option: not holds(option)) - 1]


def sample_counts(inputs: TrainingInputs, most: int = MAX_SAMPLES) -> list[int]:
    """Round numbers of samples, from one global batch up."""
    least = 1 if trainer_or_reference(inputs.trainer).packs_rows else inputs.whole_batch
    return [count for count in _three_digit_numbers() if least <= count <= most]


@cache
def _three_digit_numbers() -> tuple[int, ...]:
    return (*range(1, 100), *(digits * 10**zeros for zeros in range(9) for digits in range(100, 1000)))
