"""speculators prints `key=value, ` pairs, which its console wraps: `profile/step_ms=365.120, ..., global_step=12`.

After each epoch it prints `val/accept_len_epoch` for DSpark. For DFlash it prints `val/eal_epoch`, which leaves out
the bonus token.
"""

import re
import statistics

from dspark_calc.core.errors import InputError
from dspark_calc.training.logs import ANY_WORKLOAD, FIELD, NUMBER, Reading, usual_seconds

_LATEST_STEPS = 10
# The comma after a number shows that it was not cut short.
_STEP = re.compile(rf"\bprofile/step_ms={NUMBER},")
_FIRST_STEP = re.compile(r"\bglobal_step=0\b")
_LENGTH = re.compile(rf"\b(val|train)/(accept_len|eal)(?:_epoch)?={NUMBER},")


def read(text: str) -> Reading | None:
    steps = [float(milliseconds) / 1000 for milliseconds in _STEP.findall(text)]
    lengths: dict[str, list[float]] = {"val": [], "train": []}
    for split, key, number in _LENGTH.findall(text):
        lengths[split].append(float(number) + (key == "eal"))
    if len(steps) == 1 and _FIRST_STEP.search(text):
        raise InputError("This is the run's first step, which is mostly compiling. Paste later lines.", FIELD)
    seconds = usual_seconds(steps)
    if lengths["val"]:
        return Reading("speculators", seconds, {ANY_WORKLOAD: lengths["val"][-1]}, "on held-out samples")
    if lengths["train"]:
        latest = statistics.fmean(lengths["train"][-_LATEST_STEPS:])
        return Reading("speculators", seconds, {ANY_WORKLOAD: latest}, "on its training data")
    return Reading("speculators", seconds) if steps else None
