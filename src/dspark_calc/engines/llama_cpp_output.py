"""What llama.cpp's server and its benchmarks print."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from dspark_calc.engines.output import (
    Counts,
    LoggedRun,
    Output,
    from_counters,
    from_counts,
    keyed,
    one_draft_length,
    refuse_more_accepted,
    refused,
    with_speeds,
)

TYPES = {
    "ngram": "ngram-simple",
    "draft_model": "draft-simple",
    "mtp": "draft-mtp",
    "eagle3": "draft-eagle3",
    "dflash": "draft-dflash",
    "dspark": "draft-dspark",
}
"""Its --spec-type for each method."""

_DECODING = r"(?<!prompt\s)(?<!prompt)eval time"
_REQUEST = {
    "prompt_ms": "(?:prompt eval time = <decimal> ms)|" + keyed("prompt_ms"),
    "prompt": r"prompt eval time = [\d.]{1,20} ms / <count> tokens|" + keyed("prompt_n"),
    "answer_ms": rf"{_DECODING} = <decimal> ms|" + keyed("predicted_ms"),
    "answer": _DECODING + r" = [\d.]{1,20} ms / <count> tokens|" + keyed("predicted_n"),
    "cached": keyed("cache_n"),
    "context": "stop processing: n_(?:tokens|past) = <count>,",
    "rate": r"draft acceptance(?: rate)? = <number> \(",
    "accepted": r"\( <count> accepted / \d{1,15} generated \)|" + keyed("draft_n_accepted"),
    "drafted": r"\( \d{1,15} accepted / <count> generated \)|" + keyed("draft_n"),
    "length": r"generated \), mean (?:acceptance )?len(?:gth)? = <decimal>",
    "positions": r"(?:acceptance rate per position|acc per pos) = \( <rates> \)",
}
_STATISTICS = r"#gen drafts = <count>(?:, #acc drafts = \d+, #gen tokens = <count>, #acc tokens = <count>)?"
_LOOKUP = r"ngram[-_](?:simple|mod|map|cache)"
_SUMMARY = {
    "prompt": r"encoded <count> tokens in",
    "speed": r"decoded \d{1,15} tokens in [\d.]{1,20} seconds, speed: <decimal> t/s",
    "tokens": r"(?<![_a-z])n_draft = <count>",
    "answer": r"(?<![_a-z])n_predict = <count>",
    "drafted": r"n_drafted = <count>",
    "accepted": r"n_accept = <count>",
}
"""Of llama-speculative and llama-speculative-simple."""
_BENCH_KEYS = ("n_prompt", "n_gen", "n_depth", "avg_ts")
_BENCH_ROW = r"\| (pp|tg) <count>(?: @ d <count>)? \| <decimal> ±"
_BENCH_CSV_ROW = r'"<count>","<count>",(?:"<count>",)?"\d{4}-[^"]{1,30}","\d{1,20}","\d{1,20}","<decimal>"'
"""Its last columns: the test's sizes, its time of day, two times and the speed."""
_BATCHED_KEYS = ("pp", "tg", "pl", "speed_pp", "speed_tg")
_BATCHED_ROW = (
    r"\| <count> \| <count> \| <count> \| \d{1,15} \| [\d.]{1,20} \| <decimal> \| [\d.]{1,20} \| <decimal> \|"
)


def read(output: Output) -> list[LoggedRun]:
    runs = _server_runs(output)
    if not any(run.has_acceptance for run in runs) and (counted := from_counters(output, "llamacpp")):
        runs.append(counted)
    return [*runs, *_summaries(output), *_bench_runs(output), *_batched_runs(output)]


def steps_of(requests: Sequence[Mapping[str, float]]) -> Counts | None:
    """The first token comes from the prompt, and every step adds one to those accepted."""
    timed = [request for request in requests if request.get("answer", 0) > request.get("accepted", 0) + 1]
    drafted, accepted, tokens = (sum(each.get(name, 0) for each in timed) for name in ("drafted", "accepted", "answer"))
    return Counts(tokens - len(timed) - accepted, drafted, accepted) if timed else None


def _server_runs(output: Output) -> list[LoggedRun]:
    requests = [_checked(request) for request in output.records(_REQUEST)]
    # Under lookup a request may find nothing to draft, and it still belongs to the run.
    has_drafts = any("drafted" in request for request in requests)
    looks_up = output.has(_LOOKUP if has_drafts else f"statistics {_LOOKUP}")
    drafting = [request for request in requests if looks_up or "drafted" in request]
    plain = [] if looks_up else [request for request in requests if "drafted" not in request]
    kind = output.word(r"statistics (draft-\w{1,20})")
    method = "ngram" if looks_up else next((id for id, name in TYPES.items() if kind.startswith(name)), "")
    run = replace(with_speeds(_acceptance(drafting, output), _speeds(drafting, True)), method=method)
    if steps := steps_of(drafting):
        all_steps = 1 + steps.accepted / steps.rounds
        run = replace(run, length_over_all_steps=all_steps, drafted_per_step=steps.drafted / steps.rounds)
    return [_speeds(plain, False), run]


def _acceptance(requests: list[dict[str, float]], output: Output) -> LoggedRun | None:
    """The rounds come from the first that the log has of a mean length, its statistics and its timing lines."""
    lines = [request for request in requests if request.get("drafted")]
    drafted, accepted = (sum(line.get(name, 0) for line in lines) for name in ("drafted", "accepted"))
    stated = one_draft_length(line["positions_count"] for line in lines if "positions" in line)
    by_steps = steps_of(requests)
    counts = _by_mean_length(lines) or _by_statistics(output, drafted, accepted) or by_steps
    run = from_counts([counts], stated) if counts else None
    if not run:
        if by_steps:
            return LoggedRun(lines=len(requests), accepted_length=1)
        if stated and lines:
            return LoggedRun(lines=len(lines), accepted_length=1 + stated * accepted / drafted, draft_tokens=stated)
        return LoggedRun(lines=len(lines), kept_share=accepted / drafted) if lines else None
    # Fewer than one drafted token a step is lookup, whose k these counts do not show.
    shows_k = stated or counts is not by_steps or (by_steps and by_steps.drafted >= 0.95 * by_steps.rounds)
    return replace(
        run,
        lines=len(lines) or 1,
        accepted_length=round(run.accepted_length or 1, 2),
        draft_tokens=run.draft_tokens if shows_k else None,
        may_cut_drafts=not stated,
    )


def _checked(request: dict[str, float]) -> dict[str, float]:
    drafted, accepted = request.get("drafted", 0), request.get("accepted", 0)
    refuse_more_accepted([(drafted, accepted)])
    if drafted and abs(request.get("rate", accepted / drafted) - accepted / drafted) > 0.051:
        raise refused("A “draft acceptance” line of this log does not agree with its own counts. Copy it again.")
    return request


def _by_mean_length(lines: Sequence[Mapping[str, float]]) -> Counts | None:
    """The length is 1 + accepted / rounds. A request that accepted nothing drafted as much a round as the others."""
    timed = [line for line in lines if line.get("length", 0) > 1 and line.get("accepted")]
    if not timed:
        return None
    rounds = sum(line["accepted"] / (line["length"] - 1) for line in timed)
    drafted = sum(line["drafted"] for line in lines)
    rounds *= drafted / sum(line["drafted"] for line in timed)
    return Counts(rounds, drafted, sum(line.get("accepted", 0) for line in lines))


def _by_statistics(output: Output, drafted: float, accepted: float) -> Counts | None:
    """They add up from the server's start, so the largest line covers all of its requests."""
    lines = [[float(count or 0) for count in match.groups()] for match in output.matches(_STATISTICS)]
    last = Counts(*max(lines, default=(0, 0, 0)))
    counts = last if last.drafted else Counts(last.rounds, drafted, accepted)
    return counts if counts.drafted >= counts.rounds > 0 else None


def _speeds(requests: Sequence[Mapping[str, float]], drafting: bool) -> LoggedRun:
    decoded = [each for each in requests if each.get("answer", 0) > 1 and each.get("answer_ms")]
    prefilled = [each for each in decoded if each.get("prompt") and each.get("prompt_ms")]
    prompts, answers = sum(each["prompt"] for each in prefilled), sum(each["answer"] for each in decoded)
    return LoggedRun(
        tool="llama-server",
        drafting=drafting,
        tokens_per_second=1000 * answers / sum(each["answer_ms"] for each in decoded) if decoded else None,
        prompt_tokens_per_second=1000 * prompts / sum(each["prompt_ms"] for each in prefilled) if prefilled else None,
        includes_prefill=True,
        prompt_tokens=round(fmean(map(_whole_prompt, prefilled))) if prefilled else None,
        answer_tokens=round(answers / len(decoded)) if decoded else None,
    )


def _whole_prompt(request: Mapping[str, float]) -> float:
    """The timing line leaves out what came from the prefix cache."""
    return max(request["prompt"] + request.get("cached", 0), request.get("context", 0) - request["answer"] + 1)


def _summaries(output: Output) -> Iterator[LoggedRun]:
    for each in output.records(_SUMMARY):
        if "accepted" not in each or not each.get("drafted"):
            continue
        rounds, tokens = each.get("answer", 0) - each["accepted"], round(each.get("tokens", 0)) or None
        speeds = LoggedRun(
            tool="llama-speculative",
            tokens_per_second=each.get("speed"),
            users=1,
            prompt_tokens=round(each["prompt"]) if "prompt" in each else None,
            answer_tokens=round(each.get("answer", 0)) or None,
        )
        refuse_more_accepted([(each["drafted"], each["accepted"])])
        rate = LoggedRun(lines=1, kept_share=each["accepted"] / each["drafted"], draft_tokens=tokens)
        run = with_speeds(from_counts([Counts(rounds, each["drafted"], each["accepted"])], tokens) or rate, speeds)
        yield replace(run, length_over_all_steps=run.accepted_length)


def _bench_runs(output: Output) -> Iterator[LoggedRun]:
    tests = [
        [test.get(key, 0) for key in _BENCH_KEYS] for test in output.records({key: keyed(key) for key in _BENCH_KEYS})
    ]
    tests += [_figures(row.groups()) for row in output.matches(_BENCH_CSV_ROW)]
    for row in output.matches(_BENCH_ROW):
        size, *rest = _figures(row.groups()[1:])
        tests.append([size, 0, *rest] if row[1] == "pp" else [0, size, *rest])
    for *sizes, speed in tests:
        prompt, answer, depth = map(round, sizes)
        run = LoggedRun(tool="llama-bench", drafting=False, users=1)
        if answer and not prompt:
            yield replace(run, tokens_per_second=speed, prompt_tokens=depth or None, answer_tokens=answer)
        elif prompt and not answer and not depth:
            yield replace(run, prompt_tokens_per_second=speed, prompt_tokens=prompt)


def _batched_runs(output: Output) -> Iterator[LoggedRun]:
    records = output.records({key: keyed(key) for key in _BATCHED_KEYS})
    tests = [[test.get(key, 0) for key in _BATCHED_KEYS] for test in records]
    tests += [_figures(row.groups()) for row in output.matches(_BATCHED_ROW)] if output.has("S_TG t/s") else []
    for prompt, answer, users, prompt_speed, speed in tests:
        if users and answer:
            yield LoggedRun(
                tool="llama-batched-bench",
                drafting=False,
                tokens_per_second=speed / users or None,
                prompt_tokens_per_second=prompt_speed or None,
                users=round(users),
                prompt_tokens=round(prompt),
                answer_tokens=round(answer),
            )


def _figures(cells: Sequence[str | None]) -> list[float]:
    return [float(cell or 0) for cell in cells]
