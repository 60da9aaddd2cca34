"""MLX, on a Mac. mlx-lm has no drafter of these kinds: mlx-dspark and mlx-vlm, which build on it, have them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dspark_calc.catalog.hardware import Device
from dspark_calc.core.results import Notice
from dspark_calc.engines.model import MAC_MEMORY_SHARE, Command, Draft, Engine, Setup, command, words
from dspark_calc.engines.output import (
    Counts,
    LogReading,
    Output,
    Run,
    from_counts,
    weighted_mean,
    with_runs,
)

_HOOKS = words(
    "deepseek_v4 deepseek_v41 gemma4 gemma4_unified glm_moe_dsa kimi_linear laguna lfm2 lfm2_moe llama minimax_m3_vl "
    "ministral3 mistral4 muse_glimmer nemotron_h qwen3 qwen3_5 qwen3_5_moe qwen4_exp"
)
"""mlx-dspark also tries any other dense model, and says so if its probe fails."""
_MTP = words("bailing_hybrid deepseek_v4 glm4_moe_lite glm_moe_dsa nemotron_h qwen3_5 qwen3_5_moe qwen4_exp")
_MODES = {"dspark": "dspark", "dflash": "dflash", "ngram": "lookup"}
_BITS = (2, 3, 4, 5, 6, 8)
_SCALE_BITS = 0.5

_DSPARK_RESULT = (
    r"<count> tokens · [^·]{1,20}· [^·]{1,40}· <decimal> tok/s decode"
    r"(?: · prefill [\d.]{1,9}s(?: \(\d+ tok/s\))?)?(?: · accept <decimal>/round)?"
)
_VLM_RESULT = {
    "prompt": r"Prompt: <count> tokens, [\d.]+ tokens-per-sec",
    "prompt_speed": r"Prompt: \d+ tokens, <decimal> tokens-per-sec",
    "answer": r"Generation: <count> tokens, [\d.]+ tokens-per-sec",
    "speed": r"Generation: \d+ tokens, <decimal> tokens-per-sec",
    "length": "Speculative decoding: <decimal> accepted tokens",
    "per_round": r"avg draft <decimal>\)",
    "rounds": r"(?:\)|tokens) over <count> rounds",
}


class Mlx(Engine):
    id, name, release = "mlx", "MLX", "mlx-dspark 0.20.3 and mlx-vlm 0.8.6"
    kernels, own_format = "mlx", "mlx"
    prefills_alone = True
    trial_output = "the last lines of both runs"

    def is_usual_on(self, devices: Sequence[Device]) -> bool:
        return [device.vendor for device in devices] == ["apple"]

    def memory_share(self, device: Device) -> float:
        return MAC_MEMORY_SHARE

    def captures(self, family: str, method: str = "dspark") -> bool:
        return family in _HOOKS

    def borrows_tables(self, *, equal_to_targets: bool) -> bool:
        return False

    def refusals(self, setup: Setup) -> Iterator[Notice]:
        if setup.vendors != {"apple"}:
            yield self.refusal("device", "The programs that serve a drafter with {engine} run only on a Mac.")
        elif setup.count > 1:
            yield self.refusal("split", "The programs that serve a drafter with {engine} draft on one Mac only.")
        if setup.weight_format == "gguf":
            yield self.refusal("weight_format", "{engine} does not serve GGUF weights.")
        if not (draft := setup.draft):
            return
        yield from self.doubts_hook(setup)
        yield from self.without_markov_head(draft)
        if draft.method == "mtp" and not draft.model and setup.family and setup.family not in _MTP:
            yield self.refusal("no_mtp", "{engine} has no code for this model's MTP layers.")
        if draft.layout == "gguf" or (draft.layout == "deepspec" and draft.method == "eagle3"):
            yield self.refusal("drafter_layout", "{engine} does not read this drafter's format.")
        if setup.users > 1 and not _needs_vlm(draft) and (draft.method != "dspark" or setup.has_experts):
            wording = (
                "With {engine}, only DSpark on a dense model answers several users at once. Here they would queue."
            )
            yield self.refusal("users", wording, "Serve one user", {"serving.users": 1}, level="warning")

    def preparation(self, setup: Setup) -> Iterator[Command]:
        if _checkpoint(setup) != setup.model:
            bits = min(_BITS, key=lambda bits: abs(bits + _SCALE_BITS - setup.weight_bits))
            text = f"mlx_lm.convert --hf-path {setup.model} --mlx-path {_checkpoint(setup)} -q --q-bits {bits}"
            yield Command("Quantize the target", text, "Or download it ready-made.")

    def start(self, setup: Setup) -> Command:
        if _needs_vlm(setup.draft):
            return command(
                self.name,
                "APC_ENABLED=1" if setup.caches_prefixes else None,
                f"mlx_vlm.server {_vlm_options(setup, setup.draft)}",
                f"--max-kv-size {setup.context_tokens} --max-num-seqs {setup.users}",
                _kv_cache(setup),
            )
        return command(
            self.name,
            f"mlx-dspark serve {_dspark_options(setup, setup.draft)}",
            f"--context-window {setup.context_tokens} --max-batch {setup.users}",
            _kv_cache(setup),
        )

    def benchmark(self, setup: Setup) -> Command:
        return self._generate("Measure it", setup, setup.draft)

    def trial(self, setup: Setup) -> Iterator[Command]:
        """Its servers log no speeds, so each run answers one prompt."""
        yield replace(self._generate("Answer without the drafter", setup, None), note="PROMPT.txt is a real prompt.")
        if setup.draft:
            yield self._generate("Answer with the drafter", setup, setup.draft)

    def _generate(self, title: str, setup: Setup, draft: Draft | None) -> Command:
        if _needs_vlm(setup.draft):
            program, length = f"mlx_vlm.generate {_vlm_options(setup, draft)}", "--verbose --max-tokens"
        else:
            program, length = f"mlx-dspark generate {_dspark_options(setup, draft)}", "--max-new-tokens"
        request = f'--prompt "$(cat PROMPT.txt)" {length} {setup.answer_tokens} --temperature {setup.temperature:g}'
        return command(title, program, _kv_cache(setup), request)

    def read(self, output: Output) -> LogReading | None:
        results = output.records(_VLM_RESULT)
        for match in output.matches(_DSPARK_RESULT):
            answer = {"answer": float(match[1]), "speed": float(match[2])}
            length = float(match[3] or 0)
            results.append(answer | ({"length": length, "rounds": answer["answer"] / length} if length else {}))
        drafting = [result for result in results if result.get("rounds") and "length" in result]
        counts = [
            Counts(each["rounds"], each["rounds"] * each.get("per_round", 0), each["rounds"] * (each["length"] - 1))
            for each in drafting
        ]
        reading = from_counts(self.name, counts)
        if drafting and not reading:
            length = weighted_mean([(each["length"], each["rounds"]) for each in drafting])
            reading = LogReading(self.name, len(drafting), length, length_over_all_steps=length)
        runs = (
            Run(
                tool="MLX",
                drafting="length" in result,
                tokens_per_second=result.get("speed"),
                prompt_tokens_per_second=result.get("prompt_speed"),
                users=1,
                prompt_tokens=round(result["prompt"]) if "prompt" in result else None,
                answer_tokens=round(result.get("answer", 0)) or None,
            )
            for result in results
        )
        return with_runs(self.name, reading, runs)


def _needs_vlm(draft: Draft | None) -> bool:
    return draft is not None and (draft.method not in _MODES or (draft.method == "dspark" and not draft.model))


def _checkpoint(setup: Setup) -> str:
    return "TARGET-MLX" if setup.is_requantized and setup.weight_bits < 12 else setup.model


def _dspark_options(setup: Setup, draft: Draft | None) -> str:
    if not draft:
        return f"--model {_checkpoint(setup)} --mode baseline"
    drafter = f" --drafter {draft.model}" if draft.model else ""
    return f"--model {_checkpoint(setup)} --mode {_MODES[draft.method]}{drafter} --max-draft {draft.tokens}"


def _vlm_options(setup: Setup, draft: Draft | None) -> str:
    """It tells the method from the drafter's config, and its block includes the token that the target chose last."""
    model = _checkpoint(setup)
    drafting = f" --draft-model {draft.model or model} --draft-block-size {draft.tokens + 1}" if draft else ""
    return f"--model {model}{drafting}"


def _kv_cache(setup: Setup) -> str | None:
    return f"--kv-bits {8 if setup.kv_bits > 6 else 4}" if setup.kv_bits < 16 else None
