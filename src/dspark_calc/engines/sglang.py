"""SGLang."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, ClassVar

from dspark_calc.catalog.hardware import Device
from dspark_calc.core.results import Notice
from dspark_calc.engines import serving_benchmark
from dspark_calc.engines.commands import Command, Line, blank, command
from dspark_calc.engines.gpu_server import FIRST_HOST, RANK, GpuServer, quantizes_on_loading, served
from dspark_calc.engines.model import Draft, Setup, last_value, words
from dspark_calc.engines.output import (
    Counts,
    LoggedRun,
    Output,
    counts_in,
    from_counts,
    keyed,
    one_draft_length,
    weighted_mean,
)

_EVERY_HOOK = words(
    "deepseek_v2 deepseek_v3 deepseek_v32 gemma4 gemma4_unified glm4_moe_lite glm_moe_dsa gpt_oss kimi_k2 llama "
    "minimax_m3_vl ministral3 mistral phi3 qwen3 qwen3_5 qwen3_5_moe qwen3_moe qwen3_next qwen3_vl qwen3_vl_moe "
    "qwen4_exp"
)
_DFLASH_HOOK = _EVERY_HOOK | words("kimi_linear laguna lfm2 lfm2_moe mimo_v2_flash muse_glimmer nemotron_h")
_HOOKS = {
    "eagle3": _EVERY_HOOK | words("gemma3 glm4_moe llama4 minimax_m2 qwen2 qwen2_5_vl qwen2_moe"),
    "dflash": _DFLASH_HOOK,
    "dspark": _DFLASH_HOOK | words("bailing_hybrid deepseek_v4 deepseek_v41"),
}
"""Families whose class has `set_eagle3_layers_to_capture` and its like. DSpark falls back on DFlash's."""
_ALGORITHMS = {
    "dspark": "DSPARK",
    "dflash": "DFLASH",
    "eagle3": "EAGLE3",
    "mtp": "NEXTN",
    "draft_model": "STANDALONE",
    "ngram": "NGRAM",
}
_RESERVED_MIB = ((20, 3_728), (60, 7_040), (160, 13_440), (math.inf, 26_240))
"""For devices below each size in GiB: its defaults for activations and CUDA graphs, on one device."""
_SLOTS_WITH_PREFIX_CACHE = 5
_STATE_SHARE = 0.9 / 1.9
"""Of the memory beside a hybrid's weights, what its default --mamba-full-memory-ratio gives to states."""
_SM100 = words("b200 b300 gb200 gb300")
_SAMPLING = "--speculative-use-rejection-sampling"
_EIGHT_BITS = ("Use 8 bits", {"serving.kv_bits": 8})
_PROFILING = (
    "Without the table nothing is trimmed. To make it, start the server without the table and its variable, but with "
    "SGLANG_DSPARK_ENABLE_SPS_RECORD=1 SGLANG_SIMULATE_ACC_LEN=1.0, and run python3 -m "
    "sglang.benchmark.dspark_sps_profiler all --out step-costs.json."
)

_LOG_LINE = (
    r"#running-req: <count>|(?<!block\s)(?<!block)accept len: <decimal>(?:, accept rate: <decimal>(, cap len)?)?"
)
_STATED_WINDOW = r"speculative[_-]num[_-]draft[_-]tokens[\"']? [:=]? <count>"
_RESPONSE = {
    "rounds": keyed("spec_verify_ct"),
    "drafted": keyed("spec_(?:num_proposed_drafts|draft_token_num)"),
    "accepted": keyed("spec_(?:num_correct_drafts|accept_token_num)"),
}
_HALF_A_DIGIT = 0.00501
_LONGEST_WINDOW = 65


class Sglang(GpuServer):
    id, name, release = "sglang", "SGLang", "1.0.1"
    first_releases: ClassVar = {
        "eagle3": "0.4.4.post2",
        "draft_model": "0.5.2",
        "ngram": "0.5.3",
        "dflash": "0.5.11",
        "dspark": "0.5.16",
    }
    prefills_alone, compares_tokens = True, True
    families_without_mtp = words("minimax_m2 minimax_m3_vl")
    program, port, ready_path = "sglang", 30000, "/ready"
    version_argv, help_argv = ("sglang", "version"), ("sglang", "serve", "--help")
    request_fields: ClassVar = {"return_spec_tokens_details": True}
    session_start = "server_args="
    trial_output = "both result tables and the server's last “Decode batch” lines"

    def memory_share(self, device: Device) -> float:
        mib = device.memory_bytes / 2**20
        return max(1 - next(reserved for gib, reserved in _RESERVED_MIB if mib < gib * 1024) / mib, 0.5)

    def state_copies(self, draft_tokens: int, caches_prefixes: bool) -> float:
        """Some kernels keep a small record in place of the draft's copies. Which one runs depends on the GPU."""
        return _slots(caches_prefixes) + (draft_tokens + 1 if draft_tokens else 0)

    def users_by_default(self, free_bytes: float, state_bytes: float, draft_tokens: int) -> float:
        if not state_bytes:
            return math.inf
        padding = self.state_copies(draft_tokens, caches_prefixes=False)
        states = max(_STATE_SHARE * free_bytes / state_bytes - padding, 0)
        return states // self.state_copies(draft_tokens, caches_prefixes=True)

    def captures(self, family: str, method: str = "dspark") -> bool:
        return family in _HOOKS[method]

    def borrows_tables(self, *, equal_to_targets: bool) -> bool:
        return True

    def setup_refusals(self, setup: Setup) -> Iterator[Notice]:
        yield from super().setup_refusals(setup)
        if setup.kv_bits <= 6 and not _is_blackwell(setup):
            yield self.refusal("kv_format", "{engine}'s 4-bit KV cache, NVFP4, needs a Blackwell GPU.", *_EIGHT_BITS)

    def draft_refusals(self, setup: Setup, draft: Draft) -> Iterator[Notice]:
        yield from super().draft_refusals(setup, draft)
        yield from self.without_markov_head(draft, runs_every_head=True)
        if draft.method == "dspark" and draft.backbone == "gemma4":
            yield self.refusal("drafter_backbone", "{engine} has no class for a DSpark drafter with Gemma 4 layers.")
        if draft.reduced_vocab and draft.method != "eagle3":
            wording = "{engine} runs DSpark and DFlash only over the target's whole vocabulary."
            yield self.refusal("draft_vocab", wording, "Draft from all of it", {"drafter.draft_vocab": None})
        if draft.layout == "speculators" and draft.method != "dspark":
            yield self.refusal("drafter_layout", "Of the drafters in speculators' format, {engine} reads only DSpark.")
        if setup.split == "pipeline":
            yield self.in_a_pipeline("{engine} does not draft in a pipeline.")
        if draft.method == "ngram" and (setup.split == "expert" or "huawei" in setup.vendors):
            wording = "{engine} has no n-gram lookup with data-parallel attention, or on Ascend."
            yield self.refusal("no_lookup", wording)
        if draft.is_whole_model and setup.split == "expert":
            wording = "{engine} runs no draft model with data-parallel attention."
            yield self.refusal("split", wording, "Split by tensor", {"serving.split": "tensor"})
        if setup.kv_bits <= 6 and setup.devices[0].id in _SM100 and not (_is_eagle(draft) or draft.method == "ngram"):
            wording = f"On this GPU {{engine}} has no 4-bit KV cache with {draft.label}."
            yield self.refusal("kv_format", wording, *_EIGHT_BITS)

    def start(self, setup: Setup) -> Command:
        count, draft = setup.count, setup.draft
        splits: dict[str, Line] = {
            "tensor": ["--tp-size", count],
            "pipeline": ["--pp-size", count],
            "expert": ["--tp-size", count, "--attn-dp-size", count, "--ep-size", count, "--enable-dp-lm-head"],
        }
        # Each data-parallel rank gets an equal part of the limit.
        users = count * math.ceil(setup.users / count) if setup.split == "expert" else setup.users
        share = self.raised_memory_share(setup)
        unquantized = ["--speculative-draft-model-quantization", "unquant"] if draft and draft.checkpoint else []
        states = ["--max-mamba-cache-size", users * _slots(setup.caches_prefixes)]
        machines = ["--nnodes", setup.machines, "--node-rank", RANK, "--dist-init-addr", f"{FIRST_HOST}:5000"]
        # It holds the drafter to the target's context, and many drafters' configs state less than they handle.
        outgrows = draft and draft.checkpoint and (draft.context_limit_tokens or 0) < setup.context_tokens
        settings = {
            "SGLANG_RAGGED_VERIFY_MODE": "compact" if draft and draft.adaptive else "",
            "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN": "1" if outgrows else "",
        }
        limit = draft.context_limit_tokens if draft and outgrows else None
        return command(
            self.name,
            [self.program, "serve", "--model-path", served(setup).address, *setup.trusting],
            *(_drafting(setup, draft) if draft else ()),
            ["--context-length", setup.context_tokens, "--max-running-requests", users],
            [*states, *["--disable-radix-cache"] * (not setup.caches_prefixes)] if setup.is_recurrent else None,
            ["--quantization", "fp8", *unquantized] if quantizes_on_loading(setup) else None,
            ["--kv-cache-dtype", "fp8_e4m3" if setup.kv_bits > 6 else "nvfp4"] if setup.kv_bits < 16 else None,
            ["--mem-fraction-static", f"{share:.2f}"] if share else None,
            splits.get(setup.split),
            machines if setup.machines > 1 else None,
            ["--enable-metrics", *["--enable-cache-report"] * setup.caches_prefixes],
            setup.here.address,
            env={name: value for name, value in settings.items() if value},
            note=self.start_note(
                setup,
                f"The drafter's config allows {limit:,} tokens, and longer requests may slow down." if limit else None,
                _PROFILING if draft and draft.adaptive else None,
            ),
        )

    def benchmark(self, setup: Setup) -> Command:
        requests = setup.trial_requests
        chats = blank("CHATS", f"a JSONL file with {requests} of your real chats")
        return command(
            "Measure it",
            ["python3", "-m", "sglang.benchmark.server_traffic", "--backend", "sglang", "--apply-chat-template"],
            ["--dataset-name", "custom", "--dataset-path", chats, "--sharegpt-output-len", max(setup.answer_tokens, 4)],
            ["--max-concurrency", setup.users, "--num-prompts", requests, "--temperature", f"{setup.temperature:g}"],
            ["--disable-ignore-eos"],
            note="Each line is a ShareGPT “conversations” object. Older releases call the tool sglang.bench_serving.",
        )

    def methods_in(self, help_text: str) -> frozenset[str]:
        names = set(re.findall(r"\w+", help_text))
        return frozenset(method for method, algorithm in _ALGORITHMS.items() if algorithm in names)

    def counts_of(self, chunks: Sequence[Mapping[str, Any]]) -> Counts | None:
        found = last_value(chunks, "sglext", "spec_tokens_details")
        names = ("spec_verify_ct", "spec_num_proposed_drafts", "spec_num_correct_drafts")
        return Counts(*(found.get(name, 0) for name in names)) if found.get(names[0]) else None

    def counted(self, metrics: Output) -> Counts | None:
        """Each request's first token comes from its prompt, and every round adds one to those accepted."""
        series = metrics.series("sglang:")
        names = ("spec_verify_calls", "generation_tokens", "num_requests")
        rounds, tokens, requests = (sum(series.get(name, {}).values()) for name in names)
        drafted = rounds * (max(series.get("spec_num_draft_tokens", {}).values(), default=1) - 1)
        return Counts(rounds, max(drafted, 0), tokens - requests - rounds) if rounds and tokens else None

    def read(self, output: Output) -> list[LoggedRun]:
        results = serving_benchmark.results_in(output) if serving_benchmark.is_sglangs(output) else []
        runs = [
            replace(
                serving_benchmark.run_of(each, "SGLang's benchmark"),
                lines=1,
                accepted_length=each.get("length") or None,
            )
            for each in results
        ]
        logged = self._read_counters(output) or _read_log(output) or from_counts(counts_in(output.records(_RESPONSE)))
        runs = serving_benchmark.beside_log(runs, logged)
        return [_with_settings(run, output) if run.has_acceptance else run for run in runs]

    def _read_counters(self, output: Output) -> LoggedRun | None:
        """The totals where it has them, since a gauge covers only the last few steps."""
        series = {name: [*filter(None, samples.values())] for name, samples in output.series("sglang:").items()}
        if counts := self.counted(output):
            length = 1 + counts.accepted / counts.rounds
        elif gauges := series.get("spec_accept_length"):
            length = fmean(gauges)
        else:
            return None
        stated = one_draft_length(window - 1 for window in series.get("spec_num_draft_tokens", ()))
        logged = None if stated else _read_log(output)
        return LoggedRun(lines=1, accepted_length=length, draft_tokens=logged.draft_tokens if logged else stated)


def _with_settings(run: LoggedRun, output: Output) -> LoggedRun:
    """Its window of tokens to verify includes the one that the target chose last, and is full in every step."""
    stated = one_draft_length(float(match[1]) - 1 for match in output.matches(_STATED_WINDOW))
    algorithm = output.word(r"speculative_algorithm'? [=:] '(\w{1,20})'")
    return replace(
        run,
        method=next((method for method, name in _ALGORITHMS.items() if name == algorithm), ""),
        drafter=output.word(r"speculative_draft_model_path'? [=:] '([^'\s]{1,200})'"),
        draft_tokens=stated or run.draft_tokens,
        length_over_all_steps=run.accepted_length,
    )


def _read_log(output: Output) -> LoggedRun | None:
    """A line covers a fixed number of steps, so its rounds go with its running requests."""
    requests, lengths, rates, is_recent = 1.0, [], [], False
    for match in output.matches(_LOG_LINE):
        if match[1]:
            requests = max(float(match[1]), 1)
            continue
        lengths.append((float(match[2]), requests))
        rates += [(float(match[2]), float(match[3]))] if match[3] else []
        is_recent |= bool(match[4])
    if not lengths:
        return None
    return LoggedRun(
        lines=len(lengths), accepted_length=weighted_mean(lengths), draft_tokens=_draft_tokens(rates, is_recent)
    )


def _slots(caches_prefixes: bool) -> int:
    return _SLOTS_WITH_PREFIX_CACHE if caches_prefixes else 1


def _is_blackwell(setup: Setup) -> bool:
    return setup.vendors == {"nvidia"} and "fp4" in setup.devices[0].native_formats


def _is_eagle(draft: Draft) -> bool:
    """An MTP drafter with a checkpoint of its own is Gemma's, which has another worker."""
    return draft.method == "eagle3" or (draft.method == "mtp" and not draft.checkpoint)


def _drafting(setup: Setup, draft: Draft) -> Iterator[Line]:
    yield ["--speculative-algorithm", _ALGORITHMS[draft.method]]
    if draft.checkpoint:
        yield ["--speculative-draft-model-path", draft.checkpoint.address]
        yield ["--speculative-draft-model-revision", draft.checkpoint.revision] if draft.checkpoint.revision else None
    window = ["--speculative-num-draft-tokens", draft.tokens + 1]
    if draft.method == "dspark":
        yield ["--speculative-dspark-block-size", draft.tokens]
    elif draft.method == "dflash":
        yield window
    elif draft.method == "ngram":
        yield [*window, "--speculative-ngram-max-bfs-breadth", 1]
    else:
        yield ["--speculative-num-steps", draft.tokens, "--speculative-eagle-topk", 1, *window]
    if setup.samples_drafts and _is_eagle(draft) and setup.here.has(_SAMPLING):
        yield [_SAMPLING]
    if draft.adaptive:
        yield ["--speculative-dspark-sps-table-path", blank("STEP_COSTS", "the table that its profiler wrote")]


def _draft_tokens(lengths_and_rates: Sequence[tuple[float, float]], is_recent: bool) -> int | None:
    """The one k that fits every line, if only one does. The rate is (L − 1) / k now, and was L / (k + 1) before."""

    def fits(tokens: int, bonus: int) -> bool:
        slack = _HALF_A_DIGIT * (1 + 1 / tokens)
        return all(abs((length - 1 + bonus) / (tokens + bonus) - rate) <= slack for length, rate in lengths_and_rates)

    meanings = (0,) if is_recent else (0, 1)
    found = {tokens for tokens in range(1, _LONGEST_WINDOW) for bonus in meanings if fits(tokens, bonus)}
    return found.pop() if len(found) == 1 else None
