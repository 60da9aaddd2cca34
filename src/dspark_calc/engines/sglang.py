"""SGLang."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from dspark_calc.catalog.hardware import Device
from dspark_calc.core.results import Notice
from dspark_calc.engines import serving_benchmark
from dspark_calc.engines.gpu_server import GpuServer, checkpoint, quantizes_on_loading, start_note
from dspark_calc.engines.model import Command, Draft, Setup, command, words
from dspark_calc.engines.output import (
    LogReading,
    Output,
    counts_in,
    from_counts,
    keyed,
    one_draft_length,
    weighted_mean,
    with_runs,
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
_WITHOUT_MTP = words("minimax_m2 minimax_m3_vl")
_ALGORITHMS = {"dspark": "DSPARK", "dflash": "DFLASH", "eagle3": "EAGLE3", "mtp": "NEXTN", "ngram": "NGRAM"}
_RESERVED_MIB = ((20, 3_728), (60, 7_040), (160, 13_440), (math.inf, 26_240))
"""For devices below each size in GiB: its defaults for activations and CUDA graphs, on one device."""
_MOST_MEMORY_SHARE = 0.97
_COST_TABLE = "step-costs.json"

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
    prefills_alone = True
    trial_output = "both result tables and the server's last “Decode batch” lines"

    def memory_share(self, device: Device) -> float:
        mib = device.memory_bytes / 2**20
        return max(1 - next(reserved for gib, reserved in _RESERVED_MIB if mib < gib * 1024) / mib, 0.5)

    def captures(self, family: str, method: str = "dspark") -> bool:
        return family in _HOOKS[method]

    def borrows_tables(self, *, equal_to_targets: bool) -> bool:
        return True

    def refusals(self, setup: Setup) -> Iterator[Notice]:
        yield from super().refusals(setup)
        if not (draft := setup.draft):
            return
        yield from self.without_markov_head(draft, runs_every_head=True)
        if draft.method == "dspark" and draft.backbone == "gemma4":
            yield self.refusal("drafter_backbone", "{engine} has no class for a DSpark drafter with Gemma 4 layers.")
        if draft.reduced_vocab and draft.method != "eagle3":
            wording = "{engine} runs DSpark and DFlash only over the target's whole vocabulary."
            yield self.refusal("draft_vocab", wording, "Draft from all of it", {"drafter.draft_vocab": None})
        if draft.layout == "speculators" and draft.method != "dspark":
            yield self.refusal("drafter_layout", "Of the drafters in speculators' format, {engine} reads only DSpark.")
        if draft.method == "mtp" and not draft.model and setup.family in _WITHOUT_MTP:
            yield self.refusal("no_mtp", "{engine} has no code for this model's MTP layers.")
        if setup.split == "pipeline":
            yield self.in_a_pipeline("{engine} does not draft in a pipeline.")
        if draft.method == "ngram" and (setup.split == "expert" or "huawei" in setup.vendors):
            wording = "{engine} has no n-gram lookup with data-parallel attention, or on Ascend."
            yield self.refusal("no_lookup", wording)

    def preparation(self, setup: Setup) -> Iterator[Command]:
        if setup.draft and setup.draft.adaptive:
            yield command(
                "Profile the step costs",
                f"python -m sglang.benchmark.dspark_sps_profiler all --out {_COST_TABLE}",
                f"--base-url http://127.0.0.1:30000 --max-batch-size {setup.users}",
                note="Without this table nothing is trimmed. Profile a server started without the table and its "
                "variable, but with SGLANG_DSPARK_ENABLE_SPS_RECORD=1 SGLANG_SIMULATE_ACC_LEN=1.0.",
            )

    def start(self, setup: Setup) -> Command:
        count, draft = setup.count, setup.draft
        splits = {
            "tensor": f"--tp-size {count}",
            "pipeline": f"--pp-size {count}",
            "expert": f"--tp-size {count} --attn-dp-size {count} --ep-size {count} --enable-dp-lm-head",
        }
        # Each data-parallel rank gets an equal part of the limit.
        users = count * math.ceil(setup.users / count) if setup.split == "expert" else setup.users
        share = min(setup.needed_memory_share + 0.01, _MOST_MEMORY_SHARE)
        unquantized = draft and draft.model and " --speculative-draft-model-quantization unquant"
        return command(
            self.name,
            "SGLANG_RAGGED_VERIFY_MODE=compact" if draft and draft.adaptive else None,
            f"python -m sglang.launch_server --model-path {checkpoint(setup)}",
            *(_drafting(draft) if draft else ()),
            f"--context-length {setup.context_tokens} --max-running-requests {users}",
            f"--quantization fp8{unquantized or ''}" if quantizes_on_loading(setup) else None,
            f"--kv-cache-dtype {'fp8_e4m3' if setup.kv_bits > 6 else 'nvfp4'}" if setup.kv_bits < 16 else None,
            f"--mem-fraction-static {share:.2f}" if share > self.memory_share(setup.devices[0]) else None,
            splits.get(setup.split),
            f"--nnodes {setup.machines} --node-rank RANK --dist-init-addr FIRST_HOST:5000" * (setup.machines > 1),
            "--enable-metrics",
            note=start_note(setup, "", "It caches prefixes by default." if setup.caches_prefixes else None),
        )

    def benchmark(self, setup: Setup) -> Command:
        return command(
            "Measure it",
            "python -m sglang.benchmark.serving --backend sglang --apply-chat-template",
            f"--dataset-name custom --dataset-path CHATS.jsonl --sharegpt-output-len {max(setup.answer_tokens, 4)}",
            f"--max-concurrency {setup.users} --num-prompts {setup.trial_requests} --temperature {setup.temperature:g}",
            "--disable-ignore-eos",
            note=f"CHATS.jsonl has {setup.trial_requests} of your real chats, one ShareGPT “conversations” object a "
            "line. Older releases call the tool sglang.bench_serving.",
        )

    def read(self, output: Output) -> LogReading | None:
        results = serving_benchmark.results_in(output) if serving_benchmark.is_sglangs(output) else []
        lengths = [(result["length"], 1) for result in results if result.get("length")]
        logged, counted = self._read_log(output), self._read_counters(output)
        reading = (
            (LogReading(self.name, len(lengths), weighted_mean(lengths)) if lengths else None)
            or counted
            or logged
            or from_counts(self.name, counts_in(output.records(_RESPONSE)))
        )
        if reading:
            # Its window of tokens to verify includes the one that the target chose last.
            stated = one_draft_length(float(match[1]) - 1 for match in output.matches(_STATED_WINDOW))
            implied = next(
                (each.draft_tokens for each in (reading, counted, logged) if each and each.draft_tokens), None
            )
            reading = replace(reading, draft_tokens=stated or implied, length_over_all_steps=reading.accepted_length)
        return with_runs(self.name, reading, (serving_benchmark.run_of(each, "SGLang's benchmark") for each in results))

    def _read_log(self, output: Output) -> LogReading | None:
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
        return LogReading(self.name, len(lengths), weighted_mean(lengths), None, _draft_tokens(rates, is_recent))

    def _read_counters(self, output: Output) -> LogReading | None:
        """The totals where it has them, since a gauge covers only the last few steps."""
        series = {name: [*filter(None, samples.values())] for name, samples in output.series("sglang:").items()}
        rounds, tokens = sum(series.get("spec_verify_calls", ())), sum(series.get("generation_tokens", ()))
        if rounds and tokens:
            length = (tokens - sum(series.get("num_requests", ()))) / rounds
        elif gauges := series.get("spec_accept_length"):
            length = fmean(gauges)
        else:
            return None
        stated = one_draft_length(window - 1 for window in series.get("spec_num_draft_tokens", ()))
        return LogReading(self.name, 1, length, draft_tokens=stated)


def _drafting(draft: Draft) -> Iterator[str]:
    yield f"--speculative-algorithm {_ALGORITHMS[draft.method]}"
    if draft.model:
        yield f"--speculative-draft-model-path {draft.model}"
    window = f"--speculative-num-draft-tokens {draft.tokens + 1}"
    if draft.method == "dspark":
        yield f"--speculative-dspark-block-size {draft.tokens}"
    elif draft.method == "dflash":
        yield window
    elif draft.method == "ngram":
        yield f"{window} --speculative-ngram-max-bfs-breadth 1"
    else:
        yield f"--speculative-num-steps {draft.tokens} --speculative-eagle-topk 1 {window}"
    if draft.adaptive:
        yield f"--speculative-dspark-sps-table-path {_COST_TABLE}"


def _draft_tokens(lengths_and_rates: Sequence[tuple[float, float]], is_recent: bool) -> int | None:
    """The one k that fits every line, if only one does. The rate is (L − 1) / k now, and was L / (k + 1) before."""

    def fits(tokens: int, bonus: int) -> bool:
        slack = _HALF_A_DIGIT * (1 + 1 / tokens)
        return all(abs((length - 1 + bonus) / (tokens + bonus) - rate) <= slack for length, rate in lengths_and_rates)

    meanings = (0,) if is_recent else (0, 1)
    found = {tokens for tokens in range(1, _LONGEST_WINDOW) for bonus in meanings if fits(tokens, bonus)}
    return found.pop() if len(found) == 1 else None
