"""vLLM."""

import json
import math
import shlex
from collections.abc import Iterator
from dataclasses import replace

from dspark_calc.catalog.hardware import Device
from dspark_calc.core.results import Notice
from dspark_calc.engines import serving_benchmark
from dspark_calc.engines.gpu_server import GpuServer, checkpoint, quantizes_on_loading, start_note
from dspark_calc.engines.model import LOOKUP_MATCH_TOKENS, READS_HIDDEN_STATES, Command, Draft, Setup, command, words
from dspark_calc.engines.output import (
    LogReading,
    Output,
    counts_in,
    from_counters,
    from_counts,
    keyed,
    one_draft_length,
    refuse_more_accepted,
    weighted_mean,
    with_runs,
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
_WITHOUT_MTP = words("minimax_m2")
_MEMORY_SHARE = 0.92
_UNIFIED_MEMORY_SHARE = 0.8
"""Left alone it would take the memory that the system needs too."""

_LOG_LINE = {
    "length": "Mean acceptance length: <decimal>",
    "accepted": "Accepted: <count> tokens",
    "drafted": "Drafted: <count> tokens",
    "positions": "Per-position acceptance rate: <rates>, Avg",
}
_RESPONSE = {
    "rounds": keyed("num_spec_steps"),
    "drafted": keyed("num_draft_tokens"),
    "accepted": keyed("num_accepted_draft_tokens"),
}
_STATED_DRAFT_TOKENS = r"num_spec(?:ulative)?_tokens[\"']? [:=] <count>"


class Vllm(GpuServer):
    id, name, release = "vllm", "vLLM", "0.35.0"

    def memory_share(self, device: Device) -> float:
        """With the extensible KV cache of CUDA and ROCm it measures its own needs instead of keeping 8% back."""
        return _MEMORY_SHARE

    def captures(self, family: str, method: str = "dspark") -> bool:
        return family not in _WITHOUT_HOOK

    def borrows_tables(self, *, equal_to_targets: bool) -> bool:
        return equal_to_targets

    def refusals(self, setup: Setup) -> Iterator[Notice]:
        yield from super().refusals(setup)
        if not (draft := setup.draft):
            return
        yield from self.without_markov_head(draft)
        if draft.method == "mtp" and not draft.model and setup.family in _WITHOUT_MTP:
            yield self.refusal("no_mtp", "{engine} has no code for this model's MTP layers.")
        if setup.split == "pipeline" and draft.adaptive:
            yield self.in_a_pipeline("{engine} has no adaptive verification in a pipeline.")
        elif (
            setup.split == "pipeline"
            and draft.method in READS_HIDDEN_STATES
            and setup.family in _WITHOUT_HOOK_IN_A_PIPELINE
        ):
            yield self.in_a_pipeline("{engine} cannot pass this model's hidden states along a pipeline to the drafter.")

    def start(self, setup: Setup) -> Command:
        users = math.ceil(setup.users / setup.count) if setup.split == "expert" else setup.users
        splits = {
            "tensor": f"--tensor-parallel-size {setup.count}",
            "pipeline": f"--pipeline-parallel-size {setup.count}",
            "expert": f"--data-parallel-size {setup.count} --enable-expert-parallel",
        }
        unified_share = min(max(setup.needed_memory_share + 0.02, _UNIFIED_MEMORY_SHARE), _MEMORY_SHARE)
        return command(
            self.name,
            f"vllm serve {checkpoint(setup)}",
            f"--speculative-config {shlex.quote(_speculative_config(setup.draft))}" if setup.draft else None,
            f"--max-model-len {setup.context_tokens} --max-num-seqs {users}",
            "--quantization fp8_per_tensor" if quantizes_on_loading(setup) else None,
            _kv_cache(setup),
            f"--gpu-memory-utilization {unified_share:.2f}" if setup.devices[0].unified_memory else None,
            "--enable-prefix-caching" if setup.caches_prefixes else None,
            splits.get(setup.split),
            f"--nnodes {setup.machines} --node-rank RANK --master-addr FIRST_HOST" if setup.machines > 1 else None,
            note=start_note(
                setup,
                ", and add --headless on all but the first",
                "On Ascend it needs the vllm-ascend plugin." if "huawei" in setup.vendors else None,
            ),
        )

    def benchmark(self, setup: Setup) -> Command:
        return command(
            "Measure it",
            f"vllm bench serve --model {checkpoint(setup)}",
            f"--dataset-name custom --dataset-path PROMPTS.jsonl --custom-output-len {setup.answer_tokens}",
            f"--max-concurrency {setup.users} --num-prompts {setup.trial_requests} --temperature {setup.temperature:g}",
            note=f'PROMPTS.jsonl has {setup.trial_requests} of your real prompts, one {{"prompt": "…"}} a line.',
        )

    def read(self, output: Output) -> LogReading | None:
        results = [] if serving_benchmark.is_sglangs(output) else serving_benchmark.results_in(output)
        reading = (
            self._read_benchmark(results)
            or from_counters(self.name, output, "vllm")
            or self._read_log(output)
            or from_counts(self.name, counts_in(output.records(_RESPONSE)))
        )
        if reading and (reading.may_cut_drafts or not reading.draft_tokens):
            stated = one_draft_length(float(match[1]) for match in output.matches(_STATED_DRAFT_TOKENS))
            reading = replace(reading, draft_tokens=stated, may_cut_drafts=False) if stated else reading
        return with_runs(self.name, reading, (serving_benchmark.run_of(each, "vllm bench serve") for each in results))

    def _read_benchmark(self, results: list[dict[str, float]]) -> LogReading | None:
        counts = [each for each in counts_in(results) if each.rounds]
        one_draft_length(each.drafted / each.rounds for each in counts if each.drafted % each.rounds == 0)
        if not (reading := from_counts(self.name, counts)):
            lengths = [(result["length"], 1) for result in results if "length" in result]
            return LogReading(self.name, len(lengths), weighted_mean(lengths)) if lengths else None
        drafting = [result for result in results if "accepted" in result]
        # Each request's first token comes from its prompt, and every step adds one to those accepted.
        decoded = sum(result.get("answers", 0) - result.get("requests", 0) for result in drafting)
        steps = decoded - sum(each.accepted for each in counts)
        return replace(reading, length_over_all_steps=decoded / steps) if steps > 0 else reading

    def _read_log(self, output: Output) -> LogReading | None:
        lines = [line for line in output.records(_LOG_LINE) if "length" in line]
        if not lines:
            return None
        stated = one_draft_length(line["positions"] for line in lines if "positions" in line)
        # Every round drafts as many tokens, so drafted tokens stand for rounds. A line cut short has no count.
        counted = [line for line in lines if line.get("drafted")]
        refuse_more_accepted((line["drafted"], line.get("accepted", 0)) for line in counted)
        weighted = [(line["length"], line.get("drafted", 1)) for line in counted or lines]
        reading = LogReading(self.name, len(weighted), weighted_mean(weighted), draft_tokens=stated)
        rounds = [
            line | {"rounds": line.get("accepted", 0) / (line["length"] - 1)}
            for line in counted
            if line["length"] > 1.1
        ]
        if not stated and (implied := from_counts(self.name, counts_in(rounds))):
            return replace(reading, draft_tokens=implied.draft_tokens, may_cut_drafts=implied.may_cut_drafts)
        return reading


def _speculative_config(draft: Draft) -> str:
    config: dict[str, object] = {"method": draft.method}
    if draft.model:
        config["model"] = draft.model
    config["num_speculative_tokens"] = draft.tokens
    if draft.method == "ngram":
        config["prompt_lookup_max"] = LOOKUP_MATCH_TOKENS
    if draft.adaptive:
        config["enable_adaptive_verification"] = True
    return json.dumps(config, separators=(",", ":"))


def _kv_cache(setup: Setup) -> str | None:
    if setup.kv_bits >= 16:
        return None
    four_bits = "nvfp4" if "fp4" in setup.devices[0].native_formats else "int4_per_token_head"
    return f"--kv-cache-dtype {'fp8' if setup.kv_bits > 6 else four_bits}"
