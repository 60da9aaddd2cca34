"""speculators prints `key=value, ` pairs, which its console wraps: `profile/step_ms=365.120, ..., global_step=12`.

After each epoch it prints `val/accept_len_epoch` for DSpark. A DFlash log has only `val/eal_epoch`, which counts the
bonus token in release 0.9.0 and left it out at the commit that the launch follows.
"""

import re
import statistics

from dspark_calc.catalog.trainers import TRAINER_CARDS
from dspark_calc.core.errors import InputError
from dspark_calc.training.logs import ANY_WORKLOAD, FIELD, NUMBER, Reading, cut_short, in_order, usual_seconds

_LATEST_STEPS = 10
# The comma after a number shows that it was not cut short.
_STEP = re.compile(rf"\bprofile/step_ms={NUMBER},")
_GLOBAL_STEP = re.compile(r"\bglobal_step=(\d{1,12})\b")
_EPOCH = re.compile(r"\bepoch=(\d{1,9})\b")
_PAIR = re.compile(r"\b(?:train/loss|profile/\w{1,30})=")
_LENGTH = re.compile(rf"\b(val|train)/(accept_len|eal)(?:_epoch)?={NUMBER},")
_BASES = {"val": "on held-out samples", "train": "on its training data"}


def read(text: str) -> Reading | None:
    text = in_order(text, _GLOBAL_STEP if _GLOBAL_STEP.search(text) else _EPOCH)
    steps = [float(milliseconds) / 1000 for milliseconds in _STEP.findall(text)]
    if not steps and _PAIR.search(text) and not _GLOBAL_STEP.search(text):
        raise cut_short("speculators", "profile/step_ms")
    if len(steps) == 1 and _GLOBAL_STEP.findall(text)[:1] == ["0"]:
        raise InputError("This is the run's first step, which is mostly compiling. Paste later lines.", FIELD)
    seconds, lengths = usual_seconds(steps), _LENGTH.findall(text)
    for key in ("accept_len", "eal"):
        for split, basis in _BASES.items():
            if values := [float(number) for *name, number in lengths if name == [split, key]]:
                length = values[-1] if split == "val" else statistics.fmean(values[-_LATEST_STEPS:])
                if key == "accept_len":
                    return Reading("speculators", seconds, {ANY_WORKLOAD: length}, basis)
                question = (
                    f"This log shows an eal of {length:.2f}. Which speculators wrote it? In 0.9.0 that is the accepted "
                    f"length. At {TRAINER_CARDS['speculators'].commit} it leaves out the bonus token, so the length is "
                    f"{length + 1:.2f}. Enter the right one under Pilot."
                )
                return Reading("speculators", seconds, question=question)
    return Reading("speculators", seconds) if steps else None
