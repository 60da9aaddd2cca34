"""SpecForge prints a dict every few steps: `step 50: {'loss': 1.2, ..., 'perf/optimizer_step_time_s': 0.46, ...}`.

Its only accepted length is DSpark's `tau_probabilistic`, on the step's own samples. `eval/simulated_acc_len` is not
read, because for these drafters it repeats the accuracy.
"""

import re
import statistics

from dspark_calc.training.logs import ANY_WORKLOAD, NUMBER, Reading, cut_short, in_order, usual_seconds

_LATEST_LINES = 3
_STEP_TIME = "perf/optimizer_step_time_s"
_LINE_START = re.compile(r"\bstep (\d{1,12}):\s*\{")


def read(text: str) -> Reading | None:
    text = in_order(text, _LINE_START)
    steps, lengths = _values(_STEP_TIME, text), _values("tau_probabilistic", text)
    if not steps and _LINE_START.search(text) and not re.search(r"\d\}", text):
        raise cut_short("specforge", _STEP_TIME)
    if not steps and not lengths:
        return None
    latest = {ANY_WORKLOAD: statistics.fmean(lengths[-_LATEST_LINES:])} if lengths else {}
    rates = _values("perf/global_samples_per_second", text)
    batch = round(steps[-1] * rates[-1]) if rates and len(rates) == len(steps) else None
    return Reading("specforge", usual_seconds(steps), latest, "on its training data", global_batch=batch)


def _values(key: str, text: str) -> list[float]:
    # The mark after a number shows that it was not cut short.
    return [float(number) for number in re.findall(rf"\b{key}['\"‘’“”]:\s*{NUMBER}[,}}]", text)]
