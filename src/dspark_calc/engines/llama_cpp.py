"""llama.cpp, and what the apps that are built on it share with it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dspark_calc.catalog.hardware import Device
from dspark_calc.core.results import Notice
from dspark_calc.engines import llama_cpp_output
from dspark_calc.engines.checkpoints import (
    CONVERTED_AS_THEY_ARE,
    GGUF_TYPES,
    Checkpoint,
    Prepared,
    as_gguf,
    fetched,
    in_order,
    nearest,
)
from dspark_calc.engines.commands import FROM_FILE, PIPE, Command, Line, blank, command
from dspark_calc.engines.llama_cpp_output import TYPES
from dspark_calc.engines.model import LOOKUP_MATCH_TOKENS, Draft, Engine, Setup, last_value, mac_memory_share, words
from dspark_calc.engines.output import Counts, LoggedRun, Output

CACHE_TYPES = {"q4_0": 4.5, "q5_0": 5.5, "q8_0": 8.5, "f16": 16}
_HOOKS = words(
    "bailing_hybrid deepseek_v4 deepseek_v41 gemma4 gemma4_unified gpt_oss granite granitemoehybrid lfm2 lfm2_moe "
    "llama mimo_v2_flash minimax_m2 minimax_m3_vl mistral mixtral muse_glimmer nemotron_h qwen3 qwen3_5 qwen3_5_moe "
    "qwen3_moe qwen3_next qwen3_vl qwen4_exp"
)
"""Families whose graph sets `t_layer_inp`. Any other aborts on an assertion."""
_MTP = words(
    "bailing_hybrid deepseek_v32 deepseek_v4 glm4_moe glm4_moe_lite glm_moe_dsa mimo_v2_flash nemotron_h qwen3_5 "
    "qwen3_5_moe qwen3_next qwen4_exp"
)
"""Families whose MTP layers its converter keeps and its graph runs."""
_WITHOUT_TENSOR_SPLIT = words(
    "deepseek_v2 deepseek_v3 deepseek_v32 falcon_h1 glm4_moe_lite glm_moe_dsa granitemoehybrid kimi_k2 kimi_linear "
    "minicpm3 minimax_m2 minimax_m3_vl mistral4 nemotron_h olmo2 olmo3 olmoe"
)
_CONVERTIBLE = ("bf16", "fp8", *CONVERTED_AS_THEY_ARE)
_CACHE_BLOCK = 32
_MARGIN_BYTES = 2**30
_PIPELINE = ("Split as a pipeline", {"serving.split": "pipeline"})


class GgufEngine(Engine):
    kernels, own_format = "llama_cpp", "gguf"
    offloads, max_users = True, 256
    vocabulary_slack, compares_tokens = 128, True

    def memory_share(self, device: Device) -> float:
        return mac_memory_share() if device.vendor == "apple" else max(1 - _MARGIN_BYTES / device.memory_bytes, 0.5)

    def captures(self, family: str, method: str = "dspark") -> bool:
        return family in _HOOKS

    def borrows_tables(self, *, equal_to_targets: bool) -> bool:
        """Its converter drops a whole-vocabulary head, and an embedding stays in the mapped file."""
        return True

    def setup_refusals(self, setup: Setup) -> Iterator[Notice]:
        if setup.weight_format == "mlx":
            yield self.refusal("weight_format", "{engine} does not read MLX weights.")
        if setup.split == "expert":
            yield self.refusal("split", "{engine} has no data-parallel attention.", *_PIPELINE)
        if setup.split == "tensor" and setup.family in _WITHOUT_TENSOR_SPLIT:
            yield self.refusal("split", "{engine} cannot split this family of models by tensor.", *_PIPELINE)
        if nearest(CACHE_TYPES, setup.kv_bits) != "f16" and setup.head_dim % _CACHE_BLOCK:
            wording = (
                f"{{engine}} quantizes the KV cache in blocks of {_CACHE_BLOCK}, which do not fit this model's heads."
            )
            yield self.refusal("kv_format", wording, "Use 16 bits", {"serving.kv_bits": 16})

    def draft_refusals(self, setup: Setup, draft: Draft) -> Iterator[Notice]:
        yield from self.without_hook(setup, draft)
        yield from self.without_markov_head(draft)
        yield from self.without_mtp(setup, draft, has_code=setup.family in _MTP)
        if draft.layout == "deepspec" and draft.method == "eagle3":
            yield self.refusal("drafter_layout", "llama.cpp's converter does not know DeepSpec's EAGLE-3.")
        elif draft.layout in ("deepspec", "speculators") and draft.method == "dflash":
            yield self.refusal("drafter_layout", "{engine} runs DFlash only in z-lab's layout, which this is not in.")
        elif draft.layout == "mlx":
            yield self.refusal("drafter_layout", "{engine} does not read MLX weights.")


class DesktopApp(GgufEngine):
    starts_server, own_split = False, "pipeline"

    def setup_refusals(self, setup: Setup) -> Iterator[Notice]:
        yield from super().setup_refusals(setup)
        if setup.machines > 1 or len(setup.vendors) > 1:
            yield self.refusal("split", "{engine} runs on one machine, with GPUs of one maker.")
        elif setup.split == "tensor":
            yield self.refusal("split", "{engine} splits a model over GPUs by its layers.", *_PIPELINE)


class LlamaCpp(GgufEngine):
    id, name, release = "llama_cpp", "llama.cpp", "commit f5e6915c2"
    program, port = "llama-server", 8080
    version_argv, help_argv = ("llama-server", "--version"), ("llama-server", "--help")
    session_start = "(?:main|load_model): loading model"
    trial_output = "what the server printed in both runs"

    def is_usual_on(self, devices: Sequence[Device]) -> bool:
        """Where the others do not run: on a CPU, several makers' devices, several Macs and AMD's integrated GPUs."""
        vendors = {device.vendor for device in devices}
        is_integrated = vendors == {"amd"} and devices[0].unified_memory
        return "cpu" in vendors or len(vendors) > 1 or is_integrated or (vendors == {"apple"} and len(devices) > 1)

    def preparation(self, setup: Setup) -> list[Command]:
        return in_order(target_gguf(setup), drafter_gguf(setup))

    def start(self, setup: Setup) -> Command:
        draft, drafter, cache = setup.draft, drafter_gguf(setup), nearest(CACHE_TYPES, setup.kv_bits)
        wanted = setup.users * setup.context_tokens
        # Where not every user can have the whole context, they share one cache.
        context = (
            ["--ctx-size", setup.cache_tokens, "--kv-unified"]
            if wanted > setup.cache_tokens
            else ["--ctx-size", wanted]
        )
        hosts = blank("RPC_SERVERS", "the host and port of the RPC server on each other machine, with commas between")
        samples = setup.samples_drafts and draft and not (draft.reads_hidden_states and not draft.variant)
        return command(
            self.name,
            [self.program, "-m", target_gguf(setup).path],
            ["-md", drafter.path] if drafter else None,
            _drafting(draft) if draft else None,
            ["--parallel", setup.users, *context],
            _placement(setup, has_drafter=drafter is not None),
            ["--cache-type-k", cache, "--cache-type-v", cache, "--flash-attn", "on"] if cache != "f16" else None,
            ["--split-mode", "tensor" if setup.split == "tensor" else "layer"] if setup.count > 1 else None,
            ["--rpc", hosts] if setup.machines > 1 else None,
            ["--temp", f"{setup.temperature:g}", "--metrics"],
            setup.here.address,
            env={"LLAMA_ARG_SPEC_DRAFT_SAMPLING": "probabilistic"} if samples else None,
            note=self.start_note(
                setup,
                "The variable is --spec-draft-sampling probabilistic, in a form that older builds ignore."
                if samples
                else None,
                "conda-forge's build 9222 is too old for this drafter."
                if draft and draft.reads_hidden_states
                else None,
                "Run its RPC servers only on a network that you trust." if setup.machines > 1 else None,
            ),
        )

    def benchmark(self, setup: Setup) -> Command:
        """llama-bench and llama-batched-bench cannot draft, so the server's own timings are the measurement."""
        requests = blank("REQUESTS", f"a JSONL file with {setup.trial_requests} of your real requests")
        return command(
            "Measure it",
            ["tr", r"\n", r"\0", FROM_FILE, requests, PIPE],
            ["xargs", "-0", "-n", 1, "-P", setup.users, "curl", "-sS", "-o", "/dev/null"],
            [f"http://127.0.0.1:{setup.here.port or self.port}/v1/chat/completions", "--json"],
            note=f'Each line is {{"messages": […], "max_tokens": {setup.answer_tokens}}}.',
        )

    def methods_in(self, help_text: str) -> frozenset[str]:
        """Builds from before DFlash list EAGLE-3, but cannot load one."""
        names = set(re.findall(r"[\w-]+", help_text))
        listed = frozenset(method for method, name in TYPES.items() if name in names)
        return listed if "dflash" in listed else listed - {"eagle3"}

    def counts_of(self, chunks: Sequence[Mapping[str, Any]]) -> Counts | None:
        timings = last_value(chunks, "timings")
        names = {"answer": "predicted_n", "drafted": "draft_n", "accepted": "draft_n_accepted"}
        return llama_cpp_output.steps_of([{name: timings.get(key) or 0 for name, key in names.items()}])

    def read(self, output: Output) -> list[LoggedRun]:
        return llama_cpp_output.read(output)


def target_gguf(setup: Setup, *, quantize: bool = True) -> Prepared:
    checkpoint, here, kind = setup.checkpoint, setup.here, nearest(GGUF_TYPES, setup.weight_bits)
    is_gguf = checkpoint.path.lower().endswith(".gguf") or (setup.stored_format == "gguf" and not setup.changes_width)
    if is_gguf:
        return fetched(checkpoint, here.folder)
    if setup.stored_format not in _CONVERTIBLE:
        return Prepared(blank("MODEL", f"the path of a {kind} GGUF of your model"))
    stem = checkpoint.stem(here.folder)
    if setup.stored_format in CONVERTED_AS_THEY_ARE and not setup.changes_width:
        stem, kind = f"{stem}-{setup.stored_format.upper()}", "BF16"
    return as_gguf(_target_folder(setup), stem, kind, here.folder, quantize=quantize)


def drafter_gguf(setup: Setup) -> Prepared | None:
    """None where the target's GGUF holds the drafter, or it has no weights."""
    draft, folder = setup.draft, setup.here.folder
    if not draft or not (draft.checkpoint or draft.reads_hidden_states):
        return None
    kind = nearest(GGUF_TYPES, draft.bits)
    if not (checkpoint := draft.checkpoint):
        if setup.stored_format == "gguf":
            return Prepared(blank("DRAFTER", "the path of the GGUF that holds the drafter of your model"))
        return as_gguf(_target_folder(setup), f"{setup.checkpoint.stem(folder)}-drafter", "BF16", folder, "--dspark")
    source = fetched(checkpoint, folder)
    if draft.layout == "gguf" or checkpoint.path.lower().endswith(".gguf"):
        is_named = checkpoint.path or checkpoint.file
        return source if is_named else Prepared(blank("DRAFTER", f"the path of a GGUF from {checkpoint.hub_id}"))
    if not draft.reads_hidden_states:
        return as_gguf(source, checkpoint.stem(folder), kind, folder)
    target = _tokenizer_folder(setup, draft)
    source = source._replace(steps=(*target.steps, *source.steps))
    return as_gguf(source, checkpoint.stem(folder), kind, folder, "--target-model-dir", target.path)


def _target_folder(setup: Setup) -> Prepared:
    return fetched(setup.checkpoint, setup.here.folder, runs_its_code=setup.here.trust_remote_code)


def _tokenizer_folder(setup: Setup, draft: Draft) -> Prepared:
    """A drafter's GGUF takes its tokenizer from the target's original files, which a GGUF of the target lacks."""
    if setup.stored_format in _CONVERTIBLE and not setup.checkpoint.path.lower().endswith(".gguf"):
        return _target_folder(setup)
    if not draft.trained_for:
        return Prepared(blank("ORIGINAL", "the folder with the config.json and tokenizer of your model"))
    original, here = Checkpoint(draft.trained_for), setup.here
    return fetched(original, here.folder, runs_its_code=here.trust_remote_code, weights=False)


def _placement(setup: Setup, *, has_drafter: bool) -> Line:
    """Its count of layers includes the output head. A number or `all` also stops it from moving weights itself."""
    if "cpu" in setup.vendors:
        return ["--device", "none", "--n-gpu-layers", 0, *["--device-draft", "none"] * has_drafter]
    drafter = ["--n-gpu-layers-draft", "all"] * has_drafter
    layers = setup.layers + 1 - setup.whole_host_layers if setup.whole_host_layers else "all"
    experts = ["--n-cpu-moe", setup.host_layers] if setup.host_layers and setup.has_experts else []
    return ["--n-gpu-layers", layers, *experts, *drafter]


def _drafting(draft: Draft) -> Line:
    if draft.method == "ngram":
        # It drafts nothing shorter than its match, and --spec-draft-n-max does not bind it in every build.
        match = min(LOOKUP_MATCH_TOKENS, draft.tokens)
        sizes = ["--spec-ngram-simple-size-n", match, "--spec-ngram-simple-size-m", draft.tokens]
        return ["--spec-type", TYPES["ngram"], *sizes]
    kind = f"draft-{draft.variant}" if draft.variant else TYPES[draft.method]
    # Older builds stop a draft at an unsure token, which the estimate does not.
    return ["--spec-type", kind, "--spec-draft-n-max", draft.tokens, "--spec-draft-p-min", 0]
