"""An engine's output as one reading, for those who do not yet take its runs apart."""

from dataclasses import asdict, replace

from dspark_calc.engines import ENGINES
from dspark_calc.engines.logs import read_runs
from dspark_calc.engines.output import LogReading
from dspark_calc.scenario.serving import ServingInputs

__all__ = ["LogReading", "logged_acceptance", "read_log"]


def read_log(log: str) -> LogReading:
    runs = read_runs(log)
    first = next((run for run in runs if run.has_acceptance), runs[0])
    timed = tuple(run for run in runs if run.tokens_per_second or run.prompt_tokens_per_second)
    return LogReading(**asdict(first) | {"engine": ENGINES[first.engine].name, "runs": timed})


def logged_acceptance(inputs: ServingInputs, method_id: str) -> LogReading | None:
    """The log's reading, with its length for this method. None where it gives no length: k is never guessed."""
    if not inputs.log.strip():
        return None
    log = read_log(inputs.log)
    if method_id == "ngram" and log.length_over_all_steps:
        return replace(log, accepted_length=log.length_over_all_steps)
    if log.kept_share is not None and inputs.draft_tokens:
        return replace(log, accepted_length=1 + inputs.draft_tokens * log.kept_share)
    return None if log.accepted_length is None else log
