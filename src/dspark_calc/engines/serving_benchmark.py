"""The result of `vllm bench serve` and of SGLang's benchmark, which descends from it, as a table or as JSON."""

from collections.abc import Mapping
from dataclasses import replace

from dspark_calc.engines.output import LoggedRun, Output, labelled

_FIGURES = {
    "requests": labelled("Successful requests", '"completed'),
    "limit": labelled("Max(?:imum)? request concurrency", '"max_concurrency'),
    "seconds": labelled(r"Benchmark duration \(s\)", '"duration'),
    "prompts": labelled("Total input tokens", '"total_input_tokens'),
    "answers": labelled("Total generated tokens", '"total_output_tokens'),
    "ttft_ms": labelled(r"Mean TTFT \(ms\)", '"mean_ttft_ms'),
    "tpot_ms": labelled(r"Mean TPOT \(ms\)", '"mean_tpot_ms'),
    "latency_ms": labelled(r"Mean E2E(?:L| Latency) \(ms\)", '"mean_e2e(?:l|_latency)_ms'),
    "length": labelled("Accept(?:ance)? length", '"accept_length', '"spec_decode_acceptance_length'),
    "rounds": labelled("Drafts", '"spec_decode_num_drafts'),
    "drafted": labelled("Draft tokens", '"spec_decode_draft_tokens'),
    "accepted": labelled("Accepted tokens", '"spec_decode_accepted_tokens'),
}
_NEXT_RESULT = r"Serving Benchmark Result|\}[^{}\"',]{0,200}\{"
"""A table's title, or the gap between two JSON objects, whose keys may come in any order."""
_SGLANGS = "Traffic request rate|Total input text tokens|retokenized|Accept length :"
_NEAR_THE_LIMIT = 0.6
"""A run that keeps this share of its limit busy is a run at that limit: it only fills and drains at its ends."""


def is_sglangs(output: Output) -> bool:
    return output.has(_SGLANGS)


def results_in(output: Output) -> list[dict[str, float]]:
    return [result for part in output.sessions(_NEXT_RESULT) for result in part.records(_FIGURES)]


def run_of(result: Mapping[str, float], tool: str) -> LoggedRun:
    """These tools add the acceptance whenever the server drafts, but older ones never did."""
    requests = result.get("requests", 0)
    prompt, answer = (
        result[name] / requests if requests and name in result else None for name in ("prompts", "answers")
    )
    ttft_ms, tpot_ms = result.get("ttft_ms"), result.get("tpot_ms")
    if not tpot_ms and ttft_ms and answer and answer > 1 and result.get("latency_ms", 0) > ttft_ms:
        tpot_ms = (result["latency_ms"] - ttft_ms) / (answer - 1)
    users = result.get("limit")
    if tpot_ms and ttft_ms and answer and result.get("seconds"):
        busy = requests * (ttft_ms + tpot_ms * (answer - 1)) / 1000 / result["seconds"]
        users = users if users and busy >= _NEAR_THE_LIMIT * users else busy
    alone = users is not None and users < 1.5
    return LoggedRun(
        tool=tool,
        drafting=True if result.get("length") or result.get("drafted") else None,
        tokens_per_second=1000 / tpot_ms if tpot_ms else None,
        prompt_tokens_per_second=1000 * prompt / ttft_ms if alone and prompt and ttft_ms else None,
        includes_prefill=True,
        users=None if users is None else max(round(users), 1),
        prompt_tokens=None if prompt is None else round(prompt),
        answer_tokens=round(answer) if answer else None,
    )


def beside_log(runs: list[LoggedRun], logged: LoggedRun | None) -> list[LoggedRun]:
    """A server's own acceptance is a run of its own, unless a benchmark of that server gives one. Then it lends k."""
    if not logged:
        return runs
    own = [run for run in runs if run.has_acceptance]
    if len(own) == 1 and not own[0].draft_tokens:
        return [replace(run, draft_tokens=logged.draft_tokens) if run.has_acceptance else run for run in runs]
    return runs if own else [*runs, logged]
