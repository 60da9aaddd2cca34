"""llama.cpp."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

from dspark_calc.catalog.hardware import Device
from dspark_calc.core.results import Notice
from dspark_calc.engines.model import (
    LOOKUP_MATCH_TOKENS,
    MAC_MEMORY_SHARE,
    Command,
    Draft,
    Engine,
    Setup,
    command,
    sentences,
    words,
)
from dspark_calc.engines.output import (
    Counts,
    LogReading,
    Output,
    Run,
    from_counters,
    from_counts,
    keyed,
    one_draft_length,
    refuse_more_accepted,
    refused,
    with_runs,
)

_HOOKS = words(
    "deepseek_v4 gemma4 gemma4_unified gpt_oss lfm2 lfm2_moe llama minimax_m2 mistral muse_glimmer nemotron_h qwen3 "
    "qwen3_5 qwen3_5_moe qwen3_moe qwen4_exp"
)
"""Families whose graph is known to set `t_layer_inp`. More are added all the time."""
_WITHOUT_TENSOR_SPLIT = words(
    "deepseek_v2 deepseek_v3 deepseek_v32 falcon_h1 glm4_moe_lite glm_moe_dsa granitemoehybrid kimi_k2 kimi_linear "
    "minicpm3 minimax_m2 minimax_m3_vl mistral4 nemotron_h olmo2 olmo3 olmoe"
)
_MOST_USERS = 256
_MARGIN_BYTES = 2**30
_WEIGHT_TYPES = {"IQ2_M": 2.9, "Q3_K_M": 4, "Q4_K_M": 4.9, "Q5_K_M": 5.7, "Q6_K": 6.6, "Q8_0": 8.5, "BF16": 16}
_CACHE_TYPES = {"q4_0": 4.5, "q5_0": 5.5, "q8_0": 8.5, "f16": 16}
_PIPELINE = ("Split as a pipeline", {"serving.split": "pipeline"})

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
_SERVER_START = r"(?:main|load_model): loading model"
_BATCHED_COLUMNS = {"PP": "pp", "TG": "tg", "B": "pl", "S_PPt/s": "speed_pp", "S_TGt/s": "speed_tg"}
_LONGEST_ROW = 10_000
_BENCH_KEYS = ("n_prompt", "n_gen", "n_depth", "avg_ts")


class LlamaCpp(Engine):
    id, name, release = "llama_cpp", "llama.cpp", "commit f5e6915c2"
    kernels, own_format = "llama_cpp", "gguf"
    trial_output = "what the server printed in both runs"

    def is_usual_on(self, devices: Sequence[Device]) -> bool:
        """Where the others do not run: on several makers' devices, on several Macs and on AMD's integrated GPUs."""
        vendors = {device.vendor for device in devices}
        is_integrated = vendors == {"amd"} and devices[0].unified_memory
        return len(vendors) > 1 or is_integrated or (vendors == {"apple"} and len(devices) > 1)

    def memory_share(self, device: Device) -> float:
        return MAC_MEMORY_SHARE if device.vendor == "apple" else max(1 - _MARGIN_BYTES / device.memory_bytes, 0.5)

    def captures(self, family: str, method: str = "dspark") -> bool:
        return family in _HOOKS

    def borrows_tables(self, *, equal_to_targets: bool) -> bool:
        """Its converter drops a whole-vocabulary head, and an embedding stays in the mapped file."""
        return True

    def refusals(self, setup: Setup) -> Iterator[Notice]:
        if setup.weight_format == "mlx":
            yield self.refusal("weight_format", "{engine} does not read MLX weights.")
        if setup.users > _MOST_USERS:
            wording = f"{{engine}} serves at most {_MOST_USERS} users at once."
            yield self.refusal("users", wording, f"Serve {_MOST_USERS}", {"serving.users": _MOST_USERS})
        if setup.split == "expert":
            yield self.refusal("split", "{engine} has no data-parallel attention.", *_PIPELINE)
        if setup.split == "tensor" and setup.family in _WITHOUT_TENSOR_SPLIT:
            yield self.refusal("split", "{engine} cannot split this family of models by tensor.", *_PIPELINE)
        yield from self.doubts_hook(setup)
        if draft := setup.draft:
            yield from self.without_markov_head(draft)
            if draft.layout == "deepspec" and draft.method == "eagle3":
                yield self.refusal("drafter_layout", "{engine}'s converter does not know DeepSpec's EAGLE-3.")

    def preparation(self, setup: Setup) -> Iterator[Command]:
        lines, weights = [], _nearest(_WEIGHT_TYPES, setup.weight_bits)
        if setup.stored_format != "gguf":
            converted = "TARGET.gguf" if weights == "BF16" else "TARGET-BF16.gguf"
            lines.append(f"python convert_hf_to_gguf.py TARGET_FOLDER --outtype bf16 --outfile {converted}")
            lines += [f"llama-quantize {converted} TARGET.gguf {weights}"] * (weights != "BF16")
        if setup.draft and _has_own_file(setup.draft) and setup.draft.layout != "gguf":
            source = (
                "DRAFTER_FOLDER --target-model-dir TARGET_FOLDER" if setup.draft.model else "TARGET_FOLDER --dspark"
            )
            lines.append(f"python convert_hf_to_gguf.py {source} --outtype bf16 --outfile DRAFTER.gguf")
        if lines:
            named = setup.draft and "/" in setup.draft.model and f"DRAFTER_FOLDER is a download of {setup.draft.model}."
            yield Command(
                "Make the GGUF files", "\n".join(lines), sentences("Or download them ready-made.", named or "")
            )

    def start(self, setup: Setup) -> Command:
        draft, cache = setup.draft, _nearest(_CACHE_TYPES, setup.kv_bits)
        hosts = ",".join(f"HOST{machine + 1}:50052" for machine in range(1, setup.machines))
        return command(
            self.name,
            "llama-server -m TARGET.gguf" + (" -md DRAFTER.gguf" if draft and _has_own_file(draft) else ""),
            _drafting(draft) if draft else None,
            f"--parallel {setup.users} --ctx-size {setup.users * setup.context_tokens} --n-gpu-layers all",
            f"--cache-type-k {cache} --cache-type-v {cache} --flash-attn on" if cache != "f16" else None,
            "--cache-prompt" if setup.caches_prefixes else None,
            f"--split-mode {'tensor' if setup.split == 'tensor' else 'layer'}" if setup.count > 1 else None,
            f"--rpc {hosts}" if hosts else None,
            "--metrics",
            note="Start its RPC server on each other machine, and only on a network that you trust." if hosts else "",
        )

    def benchmark(self, setup: Setup) -> Command:
        """llama-bench and llama-batched-bench cannot draft, so the server's own timings are the measurement."""
        return command(
            "Measure it",
            f"tr '\\n' '\\0' < REQUESTS.jsonl | xargs -0 -n 1 -P {setup.users}",
            "curl -sS -o /dev/null http://127.0.0.1:8080/v1/chat/completions -H 'Content-Type: application/json' -d",
            note=f'REQUESTS.jsonl has {setup.trial_requests} of your real requests, one {{"messages": […], '
            f'"max_tokens": {setup.answer_tokens}, "temperature": {setup.temperature:g}}} a line.',
        )

    def read(self, output: Output) -> LogReading | None:
        sessions = [Output(text) for text in re.split(_SERVER_START, output.text)]
        requests = [[_checked(request) for request in session.records(_REQUEST)] for session in sessions]
        runs = [*_bench_runs(output), *_batched_runs(output)]
        drafting: list[dict[str, float]] = []
        for session, own in zip(sessions, requests, strict=True):
            # Under lookup a request may find nothing to draft, and it still belongs to the run.
            has_drafts = any("drafted" in request for request in own)
            looks_up = session.has("ngram" if has_drafts else "statistics ngram")
            drafts = [request for request in own if looks_up or "drafted" in request]
            drafting += drafts
            runs += [_server_run(drafts, True), _server_run([each for each in own if each not in drafts], False)]
        reading = self._read_requests(drafting, sessions) or from_counters(self.name, output, "llamacpp")
        return with_runs(self.name, reading, runs)

    def _read_requests(self, requests: list[dict[str, float]], sessions: list[Output]) -> LogReading | None:
        """The rounds come from the first that the log has of a mean length, its statistics and its timing lines."""
        lines = [request for request in requests if request.get("drafted")]
        drafted, accepted = (sum(line.get(name, 0) for line in lines) for name in ("drafted", "accepted"))
        stated = one_draft_length(line["positions"] for line in lines if "positions" in line)
        by_steps = _steps(requests)
        counts = _by_mean_length(lines) or _by_statistics(sessions, drafted, accepted) or by_steps
        reading = from_counts(self.name, [counts], stated) if counts else None
        if not reading:
            if by_steps:
                return LogReading(self.name, len(requests), 1, length_over_all_steps=1)
            if stated and lines:
                return LogReading(self.name, len(lines), 1 + stated * accepted / drafted, draft_tokens=stated)
            return LogReading(self.name, len(lines), kept_share=accepted / drafted) if lines else None
        # Fewer than one drafted token a step is lookup, whose k these counts do not show.
        shows_k = stated or counts is not by_steps or (by_steps and by_steps.drafted >= 0.95 * by_steps.rounds)
        return replace(
            reading,
            lines=len(lines) or 1,
            accepted_length=round(reading.accepted_length or 1, 2),
            draft_tokens=reading.draft_tokens if shows_k else None,
            may_cut_drafts=not stated,
            length_over_all_steps=1 + by_steps.accepted / by_steps.rounds if by_steps else None,
        )


def _nearest(bits_by_type: Mapping[str, float], bits: float) -> str:
    return min(bits_by_type, key=lambda name: abs(math.log(bits_by_type[name] / bits)))


def _has_own_file(draft: Draft) -> bool:
    return bool(draft.model) or draft.method == "dspark"


def _drafting(draft: Draft) -> str:
    if draft.method == "ngram":
        # It drafts nothing shorter than its match, and --spec-draft-n-max does not bind it in every build.
        match = min(LOOKUP_MATCH_TOKENS, draft.tokens)
        return f"--spec-type ngram-simple --spec-ngram-simple-size-n {match} --spec-ngram-simple-size-m {draft.tokens}"
    return f"--spec-type draft-{draft.variant or draft.method} --spec-draft-n-max {draft.tokens}"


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


def _by_statistics(sessions: Iterable[Output], drafted: float, accepted: float) -> Counts | None:
    """They add up from the server's start, so a session's largest line covers all of its requests."""
    totals = []
    for session in sessions:
        lines = [[float(count or 0) for count in match.groups()] for match in session.matches(_STATISTICS)]
        if lines and (last := Counts(*max(lines))).rounds:
            totals.append(last if last.drafted else Counts(last.rounds, drafted, accepted))
    counts = Counts(*map(sum, zip(*totals, strict=True))) if totals else None
    return counts if counts and counts.drafted >= counts.rounds else None


def _steps(requests: Sequence[Mapping[str, float]]) -> Counts | None:
    """The first token comes from the prompt, and every step adds one to those accepted."""
    timed = [request for request in requests if request.get("answer", 0) > request.get("accepted", 0) + 1]
    drafted, accepted, tokens = (sum(each.get(name, 0) for each in timed) for name in ("drafted", "accepted", "answer"))
    return Counts(tokens - len(timed) - accepted, drafted, accepted) if timed else None


def _server_run(requests: Sequence[Mapping[str, float]], drafting: bool) -> Run:
    decoded = [each for each in requests if each.get("answer", 0) > 1 and each.get("answer_ms")]
    prefilled = [each for each in decoded if each.get("prompt") and each.get("prompt_ms")]
    prompts, answers = sum(each["prompt"] for each in prefilled), sum(each["answer"] for each in decoded)
    return Run(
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


def _table(output: Output, *columns: str) -> Iterator[dict[str, str]]:
    """The rows of each Markdown table that has these columns. Cells lose their spaces, as a wrapped line does."""
    rows = [row.split("|") for row in output.text.replace(" ", "").split("||")]
    header: list[str] = []
    for before, row in pairwise(rows):
        if re.fullmatch("[-:]+", row[0]):
            header = before[-len(row) :]
        elif set(columns) <= set(header) and len(row) >= len(header):
            yield dict(zip(header, row, strict=False))


def _number(text: str) -> float:
    found = re.match(r"\d{1,12}(\.\d{1,12})?(?![.,]?\d)", text)
    return float(found[0]) if found else 0


def _bench_runs(output: Output) -> Iterator[Run]:
    tests = output.records({key: keyed(key) for key in _BENCH_KEYS})
    names: list[str] = []
    for line in output.lines if "avg_ts" in output.text else ():
        cells = next(csv.reader([line[:_LONGEST_ROW]]), [])
        if "avg_ts" in cells:
            names = cells
        elif len(cells) == len(names):
            tests.append({name: _number(cell) for name, cell in zip(names, cells, strict=True) if name in _BENCH_KEYS})
    for row in _table(output, "test", "t/s"):
        sizes = {letters: float(size) for letters, size in re.findall(r"(pp|tg|d) ?(\d{1,9})", row["test"])}
        figures = (*(sizes.get(letters, 0) for letters in ("pp", "tg", "d")), _number(row["t/s"]))
        tests.append(dict(zip(_BENCH_KEYS, figures, strict=True)))
    for test in tests:
        prompt, answer, depth = (round(test.get(key, 0)) for key in _BENCH_KEYS[:3])
        run = Run(tool="llama-bench", drafting=False, users=1)
        if answer and not prompt:
            yield replace(run, tokens_per_second=test.get("avg_ts"), prompt_tokens=depth or None, answer_tokens=answer)
        elif prompt and not answer and not depth:
            yield replace(run, prompt_tokens_per_second=test.get("avg_ts"), prompt_tokens=prompt)


def _batched_runs(output: Output) -> Iterator[Run]:
    tests = output.records({key: keyed(key) for key in _BATCHED_COLUMNS.values()})
    tests += [
        {key: _number(row[name]) for name, key in _BATCHED_COLUMNS.items()} for row in _table(output, *_BATCHED_COLUMNS)
    ]
    for test in tests:
        if test.get("pl") and test.get("tg"):
            yield Run(
                tool="llama-batched-bench",
                drafting=False,
                tokens_per_second=test.get("speed_tg", 0) / test["pl"] or None,
                prompt_tokens_per_second=test.get("speed_pp") or None,
                users=round(test["pl"]),
                prompt_tokens=round(test.get("pp", 0)),
                answer_tokens=round(test["tg"]),
            )
