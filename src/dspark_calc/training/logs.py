"""What a trainer printed: the time of a step, and the accepted length that a pilot reached.

Each trainer's folder has a `log` module, whose `read(text)` gives a Reading, or None for text that is not its own.
"""

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from typing import NamedTuple

from dspark_calc.catalog.trainers import TRAINER_CARDS
from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Notice
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.training import TrainingInputs

FIELD = "training.log"
ANY_WORKLOAD = ""
NUMBER = r"(\d{1,12}(?:\.\d{1,20})?(?:e[-+]?\d{1,2})?)"
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_LONGEST_ACCEPTED = 65
_SHORTEST_STEP_SECONDS = 1e-4


class Reading(NamedTuple):
    trainer: str
    step_seconds: float | None = None
    accepted_lengths: Mapping[str, float] = {}
    """With the bonus token. By `serving.workload` where benchmarks were run, else under ANY_WORKLOAD."""
    length_basis: str = ""
    """What the lengths were measured on, to follow "measured"."""

    def accepted_length(self, workload: str) -> float | None:
        """A workload that no benchmark stands for gets the mean of those that were run."""
        lengths = self.accepted_lengths
        return lengths.get(workload) or (statistics.fmean(lengths.values()) if lengths else None)


@lru_cache(maxsize=4)
def read_log(text: str) -> Reading:
    plain = _COLOUR.sub("", text).replace("\N{NO-BREAK SPACE}", " ")
    readers = (import_module(f"{__package__}.trainers.{id}.log") for id in TRAINER_CARDS)
    readings: list[Reading] = [reading for reader in readers if (reading := reader.read(plain))]
    if not readings:
        raise InputError(
            "None of these are a trainer's progress lines or evaluation. DeepSpec's read like "
            "“step=120/26160 loss=1.2345 | elapsed=12.3min | remaining=2669.1min”. "
            "Paste whole lines, or type the measured step instead.",
            FIELD,
        )
    if len(readings) > 1:
        names = " and ".join(TRAINER_CARDS[reading.trainer].name for reading in readings)
        raise InputError(f"These lines come from {names}. Paste those of one run.", FIELD)
    return _checked(readings[0])


def _checked(reading: Reading) -> Reading:
    if reading.step_seconds is not None and reading.step_seconds < _SHORTEST_STEP_SECONDS:
        raise InputError("These lines give a step that takes no time. Paste whole lines from one run.", FIELD)
    for length in reading.accepted_lengths.values():
        if not 1 <= length <= _LONGEST_ACCEPTED:
            raise InputError(f"These lines give an accepted length of {length:g}, which no drafter has.", FIELD)
    return reading


def step_seconds_from_log(text: str) -> float:
    """Seconds per optimizer step, without the run's start-up where the lines allow."""
    seconds = read_log(text).step_seconds
    if seconds is None:
        raise InputError("These lines hold an evaluation, but no step that can be timed.", FIELD)
    return seconds


def measured_step_seconds(inputs: TrainingInputs) -> float | None:
    """A typed step wins over a log. Another trainer's step is another amount of work, so its log says nothing."""
    if inputs.measured_step_seconds or not inputs.log:
        return inputs.measured_step_seconds
    reading = read_log(inputs.log)
    return reading.step_seconds if reading.trainer == inputs.trainer else None


def log_notices(scenario: Scenario) -> Iterator[Notice]:
    inputs = scenario.training
    if not inputs.log:
        return
    reading = read_log(inputs.log)
    if reading.step_seconds and reading.trainer != inputs.trainer:
        wording = "This log is from {other}, and the plan uses another trainer, so its step time is not used."
        facts = {"other": TRAINER_CARDS[reading.trainer].name}
        yield Notice("other_trainers_log", "warning", wording, facts, "Clear the log", {FIELD: ""})
    length = round(reading.accepted_length(scenario.serving.workload) or 0, 2)
    if length and length != inputs.pilot_length:
        wording = "This log shows an accepted length of {length}, measured {basis}. As a pilot's, it moves the estimate"
        yield Notice(
            "logged_length",
            "note",
            wording + ("." if inputs.pilot_samples else " once you enter that run's samples and epochs under Pilot."),
            {"length": f"{length:.2f}", "basis": reading.length_basis},
            "Use it as the pilot's length",
            {"training.pilot_length": length},
        )


def usual_seconds(step_seconds: Sequence[float]) -> float | None:
    """The median of reported steps. The first is left out where there are more, as it may hold the start-up."""
    return statistics.median(step_seconds[1:] or step_seconds) if step_seconds else None
