"""vLLM."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from dspark_calc.catalog.hardware import Device
from dspark_calc.core.results import Notice
from dspark_calc.engines import serving_benchmark
from dspark_calc.engines.commands import Command, Line, blank, command
from dspark_calc.engines.gpu_server import FIRST_HOST, RANK, GpuServer, quantizes_on_loading, served
from dspark_calc.engines.model import LOOKUP_MATCH_TOKENS, Draft, Setup, last_value, words
from dspark_calc.engines.output import (
    Counts,
    LoggedRun,
    Output,
    counters_in,
    counts_in,
    from_counters,
    from_counts,
    keyed,
    one_draft_length,
    refuse_more_accepted,
    refused,
    weighted_mean,
    with_speeds,
)

_WITHOUT_HOOK = words(
    "bailing_hybrid chatglm cohere2 ernie4_5_moe falcon falcon_h1 gemma2 gemma3 glm4 glm4_moe glm4_moe_lite glm4v "
    "glm4v_moe gpt2 granitemoehybrid lfm2 lfm2_moe mixtral nemotron-nas phimoe qwen2_vl"
)
"""Families whose class lacks `SupportsEagle3`."""
_WITHOUT_HOOK_IN_A_PIPELINE = words(
    "deepseek_v2 deepseek_v3 deepseek_v32 glm_moe_dsa kimi_k2 laguna mimo_v2_flash minimax_m2 muse_glimmer nemotron_h "
    "qwen3_5 qwen3_5_moe qwen3_next"
)
"""Families whose decoder lacks `supports_aux_hidden_states_over_pp`."""
_MEMORY_SHARE = 0.92
_UNIFIED_MEMORY_SHARE = 0.8
"""Left alone it would take the memory that the system needs too."""

_LOG_LINE = {
    "length": "Mean acceptance length: <decimal>",
    "accepted": "Accepted: <count> tokens",
    "drafted": "Drafted: <count> tokens",
    "positions": "Per-position acceptance rate: <rates>",
}
_V0_LOG_LINE = {
    "tokens": "Number of speculative tokens: <count>,",
    "drafted": "Number of draft tokens(?: tokens)?: <count>,",
    "emitted": r"Number of emitted tokens(?: tokens)?: <count>\.",
}
_RESPONSE = {
    "rounds": keyed("num_spec_steps") + r"|(?<!_)num_drafts: <count>",
    "drafted": keyed("num_draft_tokens") + r"|(?<!_)num_draft_tokens: <count>",
    "accepted": keyed("num_accepted_draft_tokens") + r"|(?<!_)num_accepted_tokens: <count>",
}
"""A response's fields, and what its offline example prints."""
_STATED_DRAFT_TOKENS = r"num_spec(?:ulative)?_tokens[\"']? [:=] <count>"
_SAME_LENGTH = 0.02


class Vllm(GpuServer):
    id, name, release = "vllm", "vLLM", "0.36.0"
    first_releases: ClassVar = {"draft_model": "0.15.0", "dflash": "0.20.0", "dspark": "0.25.0"}
    program, port = "vllm", 8000
    version_argv, help_argv = ("vllm", "--version"), ("vllm", "serve", "--help=all")
    session_start = "Initializing (?:a V[01]|an) LLM engine"

    def memory_share(self, device: Device) -> float:
        """With the extensible KV cache of CUDA and ROCm it measures its own needs instead of keeping 8% back."""
        return _MEMORY_SHARE

    def captures(self, family: str, method: str = "dspark") -> bool:
        return family not in _WITHOUT_HOOK

    def borrows_tables(self, *, equal_to_targets: bool) -> bool:
        return equal_to_targets

    def draft_refusals(self, setup: Setup, draft: Draft) -> Iterator[Notice]:
        yield from super().draft_refusals(setup, draft)
        yield from self.without_markov_head(draft)
        if setup.split == "pipeline" and draft.adaptive:
            yield self.in_a_pipeline("{engine} has no adaptive verification in a pipeline.")
        elif setup.split == "pipeline" and draft.reads_hidden_states and setup.family in _WITHOUT_HOOK_IN_A_PIPELINE:
            yield self.in_a_pipeline("{engine} cannot pass this model's hidden states along a pipeline to the drafter.")

    def start(self, setup: Setup) -> Command:
        users = math.ceil(setup.users / setup.count) if setup.split == "expert" else setup.users
        splits: dict[str, Line] = {
            "tensor": ["--tensor-parallel-size", setup.count],
            "pipeline": ["--pipeline-parallel-size", setup.count],
            "expert": ["--data-parallel-size", setup.count, "--enable-expert-parallel"],
        }
        share = self.raised_memory_share(setup)
        if setup.devices[0].unified_memory:
            share = min(max(setup.needed_memory_share + 0.02, _UNIFIED_MEMORY_SHARE), _MEMORY_SHARE)
        machines = ["--nnodes", setup.machines, "--node-rank", RANK, "--master-addr", FIRST_HOST]
        return command(
            self.name,
            [self.program, "serve", served(setup).address, *setup.trusting],
            ["--speculative-config", _speculative_config(setup, setup.draft)] if setup.draft else None,
            ["--max-model-len", setup.context_tokens, "--max-num-seqs", users],
            ["--quantization", "fp8_per_tensor"] if quantizes_on_loading(setup) else None,
            _kv_cache(setup),
            ["--gpu-memory-utilization", f"{share:.2f}"] if share else None,
            ["--enable-prefix-caching", "--enable-prompt-tokens-details"] if setup.caches_prefixes else None,
            splits.get(setup.split),
            machines if setup.machines > 1 else None,
            setup.here.address,
            note=self.start_note(
                setup,
                "Add --headless on all but machine 0." if setup.machines > 1 else None,
                "On Ascend it needs the vllm-ascend plugin." if "huawei" in setup.vendors else None,
            ),
        )

    def benchmark(self, setup: Setup) -> Command:
        requests = setup.trial_requests
        prompts = blank("PROMPTS", f"a JSONL file with {requests} of your real prompts")
        return command(
            "Measure it",
            [self.program, "bench", "serve", "--model", served(setup).address, *setup.trusting],
            ["--dataset-name", "custom", "--dataset-path", prompts, "--custom-output-len", setup.answer_tokens],
            ["--max-concurrency", setup.users, "--num-prompts", requests, "--temperature", f"{setup.temperature:g}"],
            note='Each line is {"prompt": "…"}. ' + "The benchmark needs pip install 'vllm[bench]'.",
        )

    def methods_in(self, help_text: str) -> frozenset[str]:
        """Builds without --spec-method do not list theirs, so all are worth a try."""
        listed = Output(" ".join(help_text.split())).word(r"--spec-method \{([\w,]+)\}")
        return frozenset(self.methods).intersection(listed.split(",") if listed else self.methods)

    def counts_of(self, chunks: Sequence[Mapping[str, Any]]) -> Counts | None:
        found = last_value(chunks, "metrics", "speculative_decoding")
        names = ("num_spec_steps", "num_draft_tokens", "num_accepted_draft_tokens")
        return Counts(*(found.get(name, 0) for name in names)) if found else None

    def counted(self, metrics: Output) -> Counts | None:
        return None if _read_v0_counters(metrics) else counters_in(metrics, "vllm")

    def read(self, output: Output) -> list[LoggedRun]:
        results = [] if serving_benchmark.is_sglangs(output) else serving_benchmark.results_in(output)
        logged = (
            _read_v0_counters(output)
            or from_counters(output, "vllm")
            or _read_v0_log(output)
            or _read_log(output)
            or from_counts(counts_in(output.records(_RESPONSE)))
        )
        runs = serving_benchmark.beside_log([_read_benchmark(result) for result in results], logged)
        return [_with_settings(run, output) if run.has_acceptance else run for run in runs]


def _with_settings(run: LoggedRun, output: Output) -> LoggedRun:
    """It pads every draft to k, so its rounds are all the steps. Older releases did not, and show uneven drafts."""
    if not run.may_cut_drafts and not run.length_over_all_steps:
        run = replace(run, length_over_all_steps=run.accepted_length)
    if run.may_cut_drafts or not run.draft_tokens:
        stated = one_draft_length(float(match[1]) for match in output.matches(_STATED_DRAFT_TOKENS))
        run = replace(run, draft_tokens=stated, may_cut_drafts=False) if stated else run
    method = output.word(r"SpeculativeConfig\(method='(\w{1,40})'")
    method = next((known for known in Vllm.methods if known in method), "")
    drafter = output.word(r"SpeculativeConfig\(method='\w{1,40}', model='([^'\s]{1,200})'")
    return replace(run, method=method, drafter=drafter)


def _read_benchmark(result: Mapping[str, float]) -> LoggedRun:
    run, counts = serving_benchmark.run_of(result, "vllm bench serve"), counts_in([result])
    if not (reading := from_counts(counts)):
        return replace(run, lines=1, accepted_length=result["length"]) if result.get("length") else run
    # Each request's first token comes from its prompt, and every step adds one to those accepted.
    decoded = result.get("answers", 0) - result.get("requests", 0)
    run, steps = with_speeds(reading, run), decoded - counts[0].accepted
    if steps <= 0:
        return run
    return replace(run, length_over_all_steps=decoded / steps, drafted_per_step=counts[0].drafted / steps)


def _read_log(output: Output) -> LoggedRun | None:
    records = output.records(_LOG_LINE)
    refuse_more_accepted((line["drafted"], line.get("accepted", 0)) for line in records if "drafted" in line)
    counted = [line for line in records if line.get("drafted") and "accepted" in line]
    lines = [line for line in records if "length" in line]
    if not lines:
        drafted, accepted = (sum(line[name] for line in counted) for name in ("drafted", "accepted"))
        return LoggedRun(lines=len(counted), kept_share=accepted / drafted) if counted else None
    # The rates add up to the length without the bonus token, which is all that its first releases logged.
    for line in lines:
        line["length"] += abs(line.get("positions", math.inf) - line["length"]) < _SAME_LENGTH
    whole = [line for line in lines if abs(line.get("positions", -1) + 1 - line["length"]) < _SAME_LENGTH]
    is_complete = output.has("<rates>, Avg|%, Mean acceptance length")
    stated = one_draft_length(line["positions_count"] for line in whole if is_complete)
    # Every round drafts as many tokens, so drafted tokens stand for rounds. A line cut short has no count.
    counted = [line for line in counted if "length" in line]
    weighted = [(line["length"], line.get("drafted") or 1) for line in counted or lines]
    run = LoggedRun(lines=len(weighted), accepted_length=weighted_mean(weighted), draft_tokens=stated)
    rounds = [line | {"rounds": line["accepted"] / (line["length"] - 1)} for line in counted if line["length"] > 1.1]
    if not stated and (implied := from_counts(counts_in(rounds))):
        return replace(run, draft_tokens=implied.draft_tokens, may_cut_drafts=implied.may_cut_drafts)
    return run


def _read_v0_log(output: Output) -> LoggedRun | None:
    """Its counts add up from the start. What it calls accepted includes tokens after a rejected one."""
    lines = [line for line in output.records(_V0_LOG_LINE) if len(line) == len(_V0_LOG_LINE) and all(line.values())]
    if not (tokens := one_draft_length(line["tokens"] for line in lines)):
        return None
    last = max(lines, key=lambda line: line["drafted"])
    return _emitted(last["drafted"], last["emitted"], tokens)


def _read_v0_counters(output: Output) -> LoggedRun | None:
    """The efficiency is the emitted tokens over the k + 1 that each round could give, so it shows k."""
    series = output.series("vllm:spec_decode_")
    drafted, emitted, efficiency = (
        sum(series.get(name, {}).values()) for name in ("num_draft_tokens", "num_emitted_tokens", "efficiency")
    )
    if not (drafted and emitted):
        return None
    if not efficiency or emitted <= drafted * efficiency:
        raise refused("These counters lack vllm:spec_decode_efficiency. Paste it too.")
    return _emitted(drafted, emitted, max(round(1 / (emitted / (drafted * efficiency) - 1)), 1))


def _emitted(drafted: float, emitted: float, tokens: int) -> LoggedRun | None:
    return from_counts([Counts(drafted / tokens, drafted, emitted - drafted / tokens)], tokens)


def _speculative_config(setup: Setup, draft: Draft) -> str:
    config: dict[str, object] = {"method": draft.method}
    if draft.checkpoint:
        config["model"] = draft.checkpoint.address
        config |= {"revision": draft.checkpoint.revision} if draft.checkpoint.revision else {}
    config["num_speculative_tokens"] = draft.tokens
    if draft.method == "ngram":
        config["prompt_lookup_max"] = LOOKUP_MATCH_TOKENS
    # Its help does not show the config's keys. This one came at about the same time as that option.
    if setup.samples_drafts and setup.here.has("--spec-method"):
        config["draft_sample_method"] = "probabilistic"
    if draft.adaptive:
        config["enable_adaptive_verification"] = True
    return json.dumps(config, separators=(",", ":"), ensure_ascii=False)


def _kv_cache(setup: Setup) -> Line:
    four_bits = "nvfp4" if "fp4" in setup.devices[0].native_formats else "int4_per_token_head"
    return ["--kv-cache-dtype", "fp8" if setup.kv_bits > 6 else four_bits] if setup.kv_bits < 16 else None
