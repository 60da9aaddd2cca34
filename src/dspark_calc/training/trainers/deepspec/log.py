"""DeepSpec's progress lines, and the table that its evaluation prints.

A line reads `epoch=1 step=120/26160 loss=1.2345 | elapsed=12.3min | remaining=2669.1min`. `elapsed` counts from the
start of the process, so it includes compiling and restarts at 0 on a resume, while `step` carries on. `remaining` is
the steps left at the mean pace since that start, which makes it a finer clock than `elapsed`.
"""

import math
import re
import statistics
from typing import NamedTuple

from dspark_calc.core.errors import InputError
from dspark_calc.training.logs import FIELD, Reading, cut_short, oldest_first

_ROUNDING_SECONDS = 3.0  # Both times are printed to 0.1 min.
_WORST_ROUNDING_SHARE = 0.1
_MINUTES = r"(\d{1,12}(?:\.\d{1,6})?)\s?min"
_LINE = re.compile(
    rf"\bstep=(\d{{1,15}})/(\d{{1,15}})(?:\s+loss=[^\s|]{{1,40}})?[\s|]+elapsed={_MINUTES}"
    rf"(?:[\s|]+remaining={_MINUTES})?"
)
_LINE_START = re.compile(r"\bepoch=\d{1,9}\s+step=\d")
_BENCHMARKS = {
    "maths": ("gsm8k", "math500", "aime25"),
    "code": ("humaneval", "mbpp", "livecodebench"),
    "chat": ("mt-bench", "alpaca", "arena-hard-v2"),
}
# Data set, target, drafter, tokens proposed as 7.00+1, accepted length.
_RESULT = re.compile(r"\| *([\w.-]{1,60}) *\|[^|]{1,300}\|[^|]{1,300}\| *[\d.]{1,6}\+1 *\| *(\d{1,3}\.\d\d) *\|")


class _Span(NamedTuple):
    """What a rounded figure may stand for."""

    low: float
    high: float

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def usable(self) -> bool:
        return self.low > 0 and self.high - self.middle <= _WORST_ROUNDING_SHARE * self.middle < math.inf

    def overlap(self, other: "_Span") -> "_Span":
        return _Span(max(self.low, other.low), min(self.high, other.high))


class _Line(NamedTuple):
    step: int
    total_steps: int
    elapsed_seconds: _Span
    mean_step_seconds: _Span
    """Unbounded on a line that has no `remaining`, or no steps left."""

    @property
    def first_step(self) -> _Span:
        """The step at which this line's process began."""
        elapsed, pace = self.elapsed_seconds, self.mean_step_seconds
        most_steps = elapsed.high / pace.low if pace.low else math.inf
        # The slack keeps floating-point error from ruling out the true step.
        return _Span(self.step - most_steps - 1e-3, self.step - elapsed.low / pace.high + 1e-3)

    def elapsed_since(self, first_step: _Span) -> _Span:
        steps = _Span(self.step - first_step.high, self.step - first_step.low)
        if not (self.mean_step_seconds.low and math.isfinite(steps.high)):
            return self.elapsed_seconds
        pace = self.mean_step_seconds
        return self.elapsed_seconds.overlap(_Span(steps.low * pace.low, steps.high * pace.high))


def read(text: str) -> Reading | None:
    lines = oldest_first([_line(*match.groups()) for match in _LINE.finditer(text)], lambda line: line.step)
    lengths = _lengths(text)
    if not lines and _LINE_START.search(text):
        raise cut_short("deepspec", "the elapsed time")
    seconds = _step_seconds(lines) if lines else None
    if lines and not seconds and not lengths:
        raise InputError(
            "These lines are too few or too close together to time a step, as DeepSpec rounds to 0.1 min. "
            "Paste whole lines from one run, at least a few minutes apart.",
            FIELD,
        )
    total_steps = lines[-1].total_steps if lines else None
    return (
        Reading("deepspec", seconds, lengths, "on DeepSpec's benchmarks", total_steps) if seconds or lengths else None
    )


def _lengths(text: str) -> dict[str, float]:
    """Each row is printed twice. A data set that the user added keeps its own name."""
    workloads = {name: workload for workload, names in _BENCHMARKS.items() for name in names}
    lengths: dict[str, list[float]] = {}
    for name, length in dict(_RESULT.findall(text)).items():
        lengths.setdefault(workloads.get(name, name), []).append(float(length))
    return {workload: statistics.fmean(each) for workload, each in lengths.items()}


def _step_seconds(lines: list[_Line]) -> float | None:
    """In the log's latest process. Two lines or more leave out its start-up."""
    first, first_step = _start_of_latest_process(lines)
    last = lines[-1]
    paces = (_pace_between(first, last, first_step), last.mean_step_seconds)
    return next((pace.middle for pace in paces if pace.usable), None)


def _line(step_text: str, total_text: str, elapsed_minutes: str, remaining_minutes: str | None) -> _Line:
    step, total_steps = int(step_text), int(total_text)
    if step > total_steps:
        raise InputError(f"A line is at step {step:,} of {total_steps:,}, past the end of its run.", FIELD)
    pace = _Span(0, math.inf)
    if remaining_minutes and step < total_steps:
        pace = _Span(*(seconds / (total_steps - step) for seconds in _seconds(remaining_minutes)))
    return _Line(step, total_steps, _seconds(elapsed_minutes), pace)


def _seconds(minutes: str) -> _Span:
    seconds = 60 * float(minutes)
    return _Span(max(seconds - _ROUNDING_SECONDS, 0), seconds + _ROUNDING_SECONDS)


def _start_of_latest_process(lines: list[_Line]) -> tuple[_Line, _Span]:
    """The earliest line from the same process as the last line, and the step at which that process began."""
    first, first_step = lines[-1], lines[-1].first_step
    for line in reversed(lines):
        shared = first_step.overlap(line.first_step)
        in_order = line.step <= first.step and line.elapsed_seconds <= first.elapsed_seconds
        if not in_order or line.total_steps != first.total_steps or shared.low > shared.high:
            break
        first, first_step = line, shared
    # A process that may have begun at step 0 did: nobody resumes from within seconds of the start.
    return first, _Span(0, 0) if first_step.low <= 0 <= first_step.high and first.mean_step_seconds.low else first_step


def _pace_between(first: _Line, last: _Line, first_step: _Span) -> _Span:
    steps = last.step - first.step
    if not steps:
        return _Span(0, math.inf)
    start, end = first.elapsed_since(first_step), last.elapsed_since(first_step)
    return _Span((end.low - start.high) / steps, (end.high - start.low) / steps)
