"""The runs in an engine's output: its log, its counters or a benchmark's results."""

import re
from dataclasses import replace
from functools import lru_cache

from dspark_calc.engines import ENGINES
from dspark_calc.engines.output import LoggedRun, Output, joined, refused

_MODEL = r"""(?:"model_(?:id|filename)" : |with config: model=|[( ]model_path=|model_name=)["']([^"']{1,200})["']"""


@lru_cache(maxsize=1)
def read_runs(text: str) -> tuple[LoggedRun, ...]:
    runs, *other_way = (_runs_in(Output(line)) for line in joined(text))
    if other_way and other_way != [runs]:
        raise refused(
            "A line of this log ends in a number and the next starts with one, so a figure may be cut in two. "
            "Copy it from a wider window, or from the log's file."
        )
    if not runs:
        raise refused(
            "This log shows no acceptance and no speed. Paste lines with “Mean acceptance length” (vLLM), “accept len” "
            "(SGLang) or “draft acceptance” (llama.cpp), the engine's /metrics, a benchmark's result, or the "
            "statistics under an answer."
        )
    engines = dict.fromkeys(ENGINES[run.engine].name for run in runs)
    if len(engines) > 1:
        raise refused(f"This log mixes lines from {' and '.join(engines)}. Paste those of one engine.")
    return runs


def _models_in(output: Output) -> tuple[str, ...]:
    """A terminal may have wrapped a name."""
    return tuple(dict.fromkeys(re.sub("[ ;]", "", match[1]) for match in output.matches(_MODEL)))


def _runs_in(output: Output) -> tuple[LoggedRun, ...]:
    return tuple(
        replace(run, engine=engine.id, models=_models_in(session))
        for engine in ENGINES.values()
        for session in output.sessions(engine.session_start)
        for run in engine.read(session)
        if run.has_acceptance or run.tokens_per_second or run.prompt_tokens_per_second
    )
