"""Automodel prints no step time, so it comes from the clock in front of its lines, or else from its progress bar.

A line reads `2026-08-22 14:33:54 | INFO | __main__ | step 10 | epoch 0 | loss 1.2 | ... | tau 3.12 | lr 6.00e-04`.
`tau` is the accepted length, and an epoch with validation data ends with `val_tau=3.0512`.
"""

import re
import statistics
from datetime import datetime
from itertools import pairwise

from dspark_calc.core.errors import InputError
from dspark_calc.training.logs import ANY_WORKLOAD, FIELD, NUMBER, Reading, cut_short, in_order

_LINE = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) \|[^|]{1,30}\|[^|]{1,100}\|\s*step (\d{1,12}) \|")
_STEP = re.compile(r"\|\s*step (\d{1,12}) \|")
_CUT_LINE = re.compile(
    r"\| INFO \| (?:__main__|nemo_automodel\.recipes\S{0,80})(?: \|(?: s(?:t(?:e(?:p ?\d{0,12})?)?)?)?)? *\r?$", re.M
)
_BAR = re.compile(rf"\d\d, +{NUMBER}(s/step|step/s)\b")
_TAU = re.compile(rf"\|\s*tau {NUMBER} \|")
_VALIDATED_TAU = re.compile(r"\bval_tau=(\d{1,2}\.\d{4})")
_LEAST_SECONDS = 10
"""The clock counts whole seconds, so a shorter span would leave over 10% of doubt."""
_PAUSE_RATIO = 2
"""An interval this much slower than the usual one holds a checkpoint or a restart."""


def read(text: str) -> Reading | None:
    text = in_order(text, _STEP)
    lines, validated, trained = _LINE.findall(text), _VALIDATED_TAU.findall(text), _TAU.findall(text)
    seconds = _pace(lines) or _bar_pace(text)
    if not lines and not seconds and _CUT_LINE.search(text):
        raise cut_short("automodel", "the step's number")
    if validated or trained:
        basis = "on held-out samples" if validated else "on its training data"
        return Reading("automodel", seconds, {ANY_WORKLOAD: float((validated or trained)[-1])}, basis)
    if lines and not seconds:
        message = "Automodel's step is timed between its lines. Paste two or more, at least ten seconds apart."
        raise InputError(message, FIELD)
    return Reading("automodel", seconds) if seconds else None


def _pace(lines: list[tuple[str, str]]) -> float | None:
    try:
        marks = [(datetime.fromisoformat(clock), int(step)) for clock, step in lines]
    except ValueError:
        raise InputError("A line begins with a date or time that does not exist.", FIELD) from None
    intervals = [
        ((end - start).total_seconds(), last - first)
        for (start, first), (end, last) in pairwise(marks)
        if last > first and end >= start
    ]
    if not intervals:
        return None
    usual = statistics.median_low(seconds / steps for seconds, steps in intervals)
    steady = [(seconds, steps) for seconds, steps in intervals if seconds <= _PAUSE_RATIO * usual * steps + 1]
    seconds, steps = map(sum, zip(*steady, strict=True))
    return float(seconds / steps) if seconds >= _LEAST_SECONDS else None


def _bar_pace(text: str) -> float | None:
    rates = [(float(number), unit) for number, unit in _BAR.findall(text) if float(number)]
    if not rates:
        return None
    rate, unit = rates[-1]
    return rate if unit == "s/step" else 1 / rate
