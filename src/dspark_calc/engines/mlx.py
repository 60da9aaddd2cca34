"""MLX, on a Mac. mlx-lm serves a model alone or with a small one. mlx-dspark and mlx-vlm have the other drafters."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from dspark_calc.catalog.hardware import Device
from dspark_calc.core.results import Notice
from dspark_calc.engines.checkpoints import Checkpoint, Prepared, fetched, in_order, making
from dspark_calc.engines.commands import Command, Line, blank, command
from dspark_calc.engines.model import NO_DRAFTER, Draft, Engine, Setup, last_value, mac_memory_share, words
from dspark_calc.engines.output import Counts, LoggedRun, Output, from_counts, with_speeds

Package = Literal["mlx-lm", "mlx-dspark", "mlx-vlm"]
_RELEASES = {"mlx-lm": "0.32.2", "mlx-dspark": "0.20.3", "mlx-vlm": "0.8.6"}
_HOOKS = words(
    "deepseek_v4 deepseek_v41 gemma4 gemma4_unified glm_moe_dsa kimi_linear laguna lfm2 lfm2_moe llama minimax_m3_vl "
    "ministral3 mistral4 muse_glimmer nemotron_h qwen3 qwen3_5 qwen3_5_moe qwen4_exp"
)
"""mlx-dspark also tries any other dense model, and says so if its probe fails."""
_MTP = words("bailing_hybrid deepseek_v4 glm4_moe_lite glm_moe_dsa nemotron_h qwen3_5 qwen3_5_moe qwen4_exp")
_MODES = {"dspark": "dspark", "dflash": "dflash", "ngram": "lookup"}
_WITHOUT_KV_BITS = words("gemma4 gemma4_unified muse_glimmer nemotron_h")
"""In mlx-dspark."""
_UNREAD_LAYOUTS = (("deepspec", "eagle3"), ("deepspec", "dflash"), ("speculators", "dflash"))
_BITS = (2, 3, 4, 5, 6, 8)
_SCALE_BITS = 0.5
_UNQUANTIZED_BITS = 12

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
}


class Mlx(Engine):
    id, name, release = "mlx", "MLX", ", ".join(map(" ".join, _RELEASES.items()))
    kernels, own_format = "mlx", "mlx"
    prefills_alone = True
    vocabulary_slack = 256
    """It compares the tokenizers, so tables that are only padded differently pass."""
    program, port = "mlx_lm.server", 8080
    version_argv, help_argv = ("mlx_lm", "--version"), ("mlx_lm.server", "--help")
    trial_output = "the last lines of both runs"

    def is_usual_on(self, devices: Sequence[Device]) -> bool:
        return [device.vendor for device in devices] == ["apple"]

    def memory_share(self, device: Device) -> float:
        return mac_memory_share()

    def captures(self, family: str, method: str = "dspark") -> bool:
        return family in _HOOKS

    def borrows_tables(self, *, equal_to_targets: bool) -> bool:
        return False

    def state_copies(self, draft_tokens: int, caches_prefixes: bool) -> float:
        """It replays the accepted tokens from one saved state."""
        return 2 if draft_tokens else 1

    def setup_refusals(self, setup: Setup) -> Iterator[Notice]:
        if setup.vendors != {"apple"}:
            yield self.refusal("device", "The programs that serve a drafter with {engine} run only on a Mac.")
        elif setup.count > 1:
            yield self.refusal("split", "The programs that serve a drafter with {engine} draft on one Mac only.")
        if setup.weight_format == "gguf":
            yield self.refusal("weight_format", "{engine} does not serve GGUF weights.")

    def draft_refusals(self, setup: Setup, draft: Draft) -> Iterator[Notice]:
        package = _package(draft)
        if self.lacks_hook(setup, draft):
            wording = "{engine} is not known to hand this model's hidden states to a drafter. Check before you pay."
            yield self.refusal("no_hidden_states", wording, level="warning")
        yield from self.without_markov_head(draft)
        yield from self.without_mtp(setup, draft, has_code=setup.family in _MTP)
        if draft.layout == "gguf" or (draft.layout, draft.method) in _UNREAD_LAYOUTS:
            yield self.refusal("drafter_layout", "{engine} does not read this drafter's format.")
        if draft.is_whole_model and setup.is_recurrent:
            wording = "{engine} cannot take back a recurrent model's state, so it runs no draft model with this one."
            yield self.refusal("recurrent", wording, *NO_DRAFTER)
        if package == "mlx-dspark" and setup.kv_bits < 16 and setup.family in _WITHOUT_KV_BITS:
            wording = "With this drafter, {engine} cannot quantize this model's KV cache."
            yield self.refusal("kv_format", wording, "Use 16 bits", {"serving.kv_bits": 16})
        if setup.users > 1 and package != "mlx-vlm" and (draft.method != "dspark" or setup.has_experts):
            wording = "With this drafter, {engine} answers one user at a time. The others would queue."
            yield self.refusal("users", wording, "Serve one user", {"serving.users": 1})

    def preparation(self, setup: Setup) -> list[Command]:
        return in_order(_target(setup), _drafter(setup))

    def start(self, setup: Setup) -> Command:
        package, users, context = _package(setup.draft), setup.users, setup.context_tokens
        programs: dict[Package, tuple[list[str], Line]] = {
            "mlx-lm": (["mlx_lm.server"], ["--max-tokens", context, "--decode-concurrency", users]),
            "mlx-dspark": (["mlx-dspark", "serve"], ["--context-window", context, "--max-batch", users]),
            "mlx-vlm": (["mlx_vlm.server"], ["--max-kv-size", context, "--max-num-seqs", users]),
        }
        program, limits = programs[package]
        return command(
            self.name,
            [*program, "--model", _target(setup).path, *setup.trusting],
            _drafting(setup, package, setup.draft),
            limits,
            _kv_cache(setup),
            setup.here.address,
            env={"APC_ENABLED": "1"} if package == "mlx-vlm" and setup.caches_prefixes else None,
            note=f"Written for pip install {package}=={_RELEASES[package]}.",
        )

    def benchmark(self, setup: Setup) -> Command:
        return self._generate("Answer with the drafter", setup, setup.draft)

    def trial(self, setup: Setup) -> Iterator[Command]:
        """Its servers log no speeds, so each run answers one prompt."""
        yield from self.preparation(setup)
        yield self._generate("Answer without the drafter", setup, None)
        if setup.draft:
            yield self.benchmark(setup)

    def _generate(self, title: str, setup: Setup, draft: Draft | None) -> Command:
        package = _package(setup.draft)
        programs = {
            "mlx-lm": (["mlx_lm.generate"], ["--temp", "--max-tokens"]),
            "mlx-dspark": (["mlx-dspark", "generate"], ["--temperature", "--max-new-tokens"]),
            "mlx-vlm": (["mlx_vlm.generate", "--verbose"], ["--temperature", "--max-tokens"]),
        }
        program, (temperature, length) = programs[package]
        return command(
            title,
            [*program, "--model", _target(setup).path, *setup.trusting],
            _drafting(setup, package, draft),
            _kv_cache(setup),
            [temperature, f"{setup.temperature:g}", length, setup.answer_tokens],
            ["--prompt", blank("PROMPT", "one of your real prompts")],
        )

    def request_model(self, start: Command, listed: Sequence[str]) -> str:
        """Its servers list every model in the hub's cache, and load whichever a request names."""
        return "default_model" if start.argv[0] == self.program else start.argv[start.argv.index("--model") + 1]

    def counts_of(self, chunks: Sequence[Mapping[str, Any]]) -> Counts | None:
        timings, own = last_value(chunks, "timings"), last_value(chunks, "x_mlx_dspark")
        if timings.get("draft_rounds"):
            return Counts(timings["draft_rounds"], timings.get("draft_n") or 0, timings.get("draft_n_accepted") or 0)
        if own.get("accept_len") and own.get("completion_tokens"):
            rounds = own["completion_tokens"] / own["accept_len"]
            return Counts(rounds, rounds * own.get("cap", 0), own["completion_tokens"] - rounds)
        return None

    def read(self, output: Output) -> list[LoggedRun]:
        """mlx-lm prints the same lines with a draft model as without."""
        runs = [_run(result, drafting=None) for result in output.records(_VLM_RESULT)]
        for match in output.matches(_DSPARK_RESULT):
            result = {"answer": float(match[1]), "speed": float(match[2])}
            runs.append(_run(result | ({"length": float(match[3])} if match[3] else {}), drafting=False))
        return runs


def _run(result: Mapping[str, float], *, drafting: bool | None) -> LoggedRun:
    run = LoggedRun(
        tool="MLX",
        drafting=True if "length" in result else drafting,
        tokens_per_second=result.get("speed"),
        prompt_tokens_per_second=result.get("prompt_speed"),
        users=1,
        prompt_tokens=round(result["prompt"]) if "prompt" in result else None,
        answer_tokens=round(result.get("answer", 0)) or None,
    )
    if not (length := result.get("length")):
        return run
    counted = from_counts([Counts(1, result.get("per_round", 0), length - 1)])
    return with_speeds(counted or LoggedRun(lines=1, accepted_length=length, length_over_all_steps=length), run)


def _package(draft: Draft | None) -> Package:
    if not draft or draft.is_whole_model:
        return "mlx-lm"
    is_bundled = draft.reads_hidden_states and not draft.checkpoint
    return "mlx-dspark" if draft.method in _MODES and not is_bundled else "mlx-vlm"


def _is_quantized_here(setup: Setup) -> bool:
    return setup.changes_width and setup.weight_bits < _UNQUANTIZED_BITS


def _target(setup: Setup) -> Prepared:
    if setup.stored_format == "gguf" or (setup.changes_width and setup.stored_format not in ("bf16", "fp8")):
        return Prepared(blank("MODEL", f"the folder of your model for MLX, in {setup.weight_bits:.2g} bits"))
    if not _is_quantized_here(setup):
        return fetched(setup.checkpoint, setup.here.folder, runs_its_code=setup.here.trust_remote_code)
    program = "mlx_vlm.convert" if _package(setup.draft) == "mlx-vlm" else "mlx_lm.convert"
    return _quantized(setup, setup.checkpoint, setup.weight_bits, program)


def _drafter(setup: Setup) -> Prepared | None:
    draft, here = setup.draft, setup.here
    if not draft or draft.method == "ngram":
        return None
    if draft.checkpoint and draft.is_whole_model and draft.bits < _UNQUANTIZED_BITS and draft.layout != "mlx":
        return _quantized(setup, draft.checkpoint, draft.bits, "mlx_lm.convert")
    if draft.checkpoint:
        return fetched(draft.checkpoint, here.folder)
    # A conversion drops the layers that draft, so they come from the original.
    if setup.stored_format in ("mlx", "gguf"):
        return Prepared(blank("ORIGINAL", "the folder of your model before its conversion, which has its drafter"))
    return fetched(setup.checkpoint, here.folder, runs_its_code=here.trust_remote_code)


def _quantized(setup: Setup, checkpoint: Checkpoint, mean_bits: float, program: str) -> Prepared:
    here, bits = setup.here, min(_BITS, key=lambda bits: abs(bits + _SCALE_BITS - mean_bits))
    source = fetched(checkpoint, here.folder, runs_its_code=here.trust_remote_code)
    path = f"{checkpoint.stem(here.folder)}-{program.partition('.')[0]}-{bits}bit"
    options = ["--mlx-path", path, "-q", "--q-bits", bits, *setup.trusting]
    conversion = command("Quantize", [program, "--hf-path", source.path], options)
    return Prepared(path, (*making(path, [*source.steps, conversion]),))


def _drafting(setup: Setup, package: Package, draft: Draft | None) -> Line:
    drafter = _drafter(setup) if draft else None
    if package == "mlx-dspark":
        weights = ["--drafter", drafter.path] if drafter else []
        return (
            ["--mode", _MODES[draft.method], *weights, "--max-draft", draft.tokens] if draft else ["--mode", "baseline"]
        )
    if not (draft and drafter):
        return None
    # mlx-vlm tells the method from the drafter's config, and its block includes the token that the target chose last.
    size = ["--num-draft-tokens", draft.tokens] if package == "mlx-lm" else ["--draft-block-size", draft.tokens + 1]
    return ["--draft-model", drafter.path, *size]


def _kv_cache(setup: Setup) -> Line:
    return ["--kv-bits", 8 if setup.kv_bits > 6 else 4] if setup.kv_bits < 16 else None
