"""What a trainer printed: the time of a step, and the accepted length that a pilot reached.

Each trainer's folder has a `log` module, whose `read(text)` gives a Reading, or None for text that is not its own.
"""

import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from itertools import pairwise
from typing import NamedTuple, TypeVar

from dspark_calc.catalog.trainers import TRAINER_CARDS
from dspark_calc.core.errors import InputError

Record = TypeVar("Record")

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
    total_steps: int | None = None
    global_batch: int | None = None
    """Of the run, where its lines say."""
    question: str = ""
    """What the user must settle before a figure in it can be used."""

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


def oldest_first(records: Sequence[Record], step_of: Callable[[Record], float]) -> list[Record]:
    """Some log viewers put the newest line first. A resumed run steps back too, but only now and then."""
    moves = [after - before for before, after in pairwise(map(step_of, records))]
    return list(records[::-1] if sum(move < 0 for move in moves) > sum(move > 0 for move in moves) else records)


def in_order(text: str, step_pattern: re.Pattern[str]) -> str:
    """The lines, oldest first by the step that this pattern's group finds in them."""
    steps = [int(step) for step in step_pattern.findall(text)]
    return text if oldest_first(steps, float) == steps else "\n".join(reversed(text.splitlines()))


def cut_short(trainer: str, key: str) -> InputError:
    name = TRAINER_CARDS[trainer].name
    return InputError(
        f"These lines of {name} end before {key}, as if cut at a terminal's edge. Paste whole lines.",
        FIELD,
    )


def usual_seconds(step_seconds: Sequence[float]) -> float | None:
    """The median of reported steps. The first is left out where there are more, as it may hold the start-up."""
    return statistics.median(step_seconds[1:] or step_seconds) if step_seconds else None
