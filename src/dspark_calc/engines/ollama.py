"""Ollama, which runs llama.cpp's server behind its own."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from dspark_calc.core.results import Notice
from dspark_calc.engines.checkpoints import in_order, nearest
from dspark_calc.engines.commands import TO_FILE, Command, blank, command
from dspark_calc.engines.llama_cpp import CACHE_TYPES, DesktopApp, drafter_gguf, target_gguf
from dspark_calc.engines.model import Setup
from dspark_calc.engines.output import LoggedRun, Output, keyed

_CACHE_TYPES = {name: CACHE_TYPES[name] for name in ("q4_0", "q8_0", "f16")}
_ONE_AT_A_TIME = ("qwen3_5", "qwen3_5_moe", "qwen3_next", "qwen3_vl", "qwen3_vl_moe", "lfm2", "lfm2_moe", "nemotron_h")
_VERBOSE = {
    "prompt": r"prompt eval count: <count> token",
    "prompt_speed": r"prompt eval rate: <decimal> tokens/s",
    "answer": r"(?<!prompt\s)(?<!prompt)eval count: <count> token",
    "speed": r"(?<!prompt\s)(?<!prompt)eval rate: <decimal> tokens/s",
}
_RESPONSE = {name: keyed(name) for name in ("prompt_eval_count", "prompt_eval_duration", "eval_count", "eval_duration")}


class Ollama(DesktopApp):
    id, name, release = "ollama", "Ollama", "0.33"
    methods = ("mtp", "dflash", "dspark")
    first_releases: ClassVar = {"mtp": "0.30.0", "dflash": "0.32.8", "dflash2": "0.32.8", "dspark": "0.32.8"}
    program, port, ready_path = "ollama", 11434, "/api/version"
    version_argv, help_argv = ("ollama", "--version"), ("ollama", "create", "--help")
    trial_output = "the last lines of both answers"

    def setup_refusals(self, setup: Setup) -> Iterator[Notice]:
        yield from super().setup_refusals(setup)
        if setup.users > 1 and setup.family in _ONE_AT_A_TIME:
            wording = "{engine} answers one user of this family of models at a time. The others would queue."
            yield self.refusal("users", wording, "Serve one user", {"serving.users": 1})

    def preparation(self, setup: Setup) -> list[Command]:
        return [*self._files(setup), *self._creation(setup)]

    def _files(self, setup: Setup) -> list[Command]:
        return in_order(target_gguf(setup, quantize=not _quantizes_itself(setup)), drafter_gguf(setup))

    def _creation(self, setup: Setup) -> list[Command]:
        """It places the weights by itself, as llama.cpp does, unless the layers on the GPU are given."""
        target, drafter = target_gguf(setup, quantize=not _quantizes_itself(setup)), drafter_gguf(setup)
        lines = [
            f'FROM "{target.path}"',
            f'DRAFT "{drafter.path}"' if drafter else "",
            f"PARAMETER draft_num_predict {setup.draft.tokens}" if setup.draft else "",
            f"PARAMETER num_ctx {min(setup.context_tokens, setup.cache_tokens // setup.users)}",
            f"PARAMETER temperature {setup.temperature:g}",
            "PARAMETER num_gpu 0" if "cpu" in setup.vendors else "",
        ]
        name = _model_name(setup)
        title, file = f"Create {name}", f"{name}.Modelfile"
        quantization = ["--quantize", "q4_K_M"] if _quantizes_itself(setup) else []
        note = "If Ollama already has your model, put its name after FROM, and skip its download and conversion."
        return [
            command(title, ["printf", r"%s\n"], *([line] for line in lines if line), [TO_FILE, file], note=note),
            command(title, [self.program, "create", name, "--file", file, *quantization]),
        ]

    def start(self, setup: Setup) -> Command:
        cache = nearest(_CACHE_TYPES, setup.kv_bits)
        settings = [
            *[f"OLLAMA_NUM_PARALLEL={setup.users}"] * (setup.users > 1),
            *["OLLAMA_FLASH_ATTENTION=1", f"OLLAMA_KV_CACHE_TYPE={cache}"] * (cache != "f16"),
        ]
        server = f"Its server must be running{' with ' * bool(settings)}{' '.join(settings)}: the app, or ollama serve."
        return command(self.name, [self.program, "run", _model_name(setup), ""], note=self.start_note(setup, server))

    def benchmark(self, setup: Setup) -> Command:
        prompt = blank("PROMPT", "one of your real prompts")
        title = f"Answer {'with' if setup.draft else 'without'} the drafter"
        return command(title, [self.program, "run", "--verbose", _model_name(setup), prompt])

    def trial(self, setup: Setup) -> Iterator[Command]:
        yield from self._files(setup)
        for each in (replace(setup, draft=None), *[setup] * bool(setup.draft)):
            yield from self._creation(each)
            yield self.benchmark(each)

    def read(self, output: Output) -> list[LoggedRun]:
        answers = output.records(_VERBOSE)
        for each in output.records(_RESPONSE):
            answer: dict[str, float] = {}
            for count, speed, key in ("prompt", "prompt_speed", "prompt_eval"), ("answer", "speed", "eval"):
                if each.get(f"{key}_count") and each.get(f"{key}_duration"):
                    answer |= {count: each[f"{key}_count"], speed: 1e9 * each[f"{key}_count"] / each[f"{key}_duration"]}
            answers.append(answer)
        return [
            LoggedRun(
                tool=self.name,
                drafting=None,
                tokens_per_second=answer.get("speed"),
                prompt_tokens_per_second=answer.get("prompt_speed"),
                users=1,
                prompt_tokens=round(answer.get("prompt", 0)) or None,
                answer_tokens=round(answer.get("answer", 0)) or None,
            )
            for answer in answers
        ]


def _quantizes_itself(setup: Setup) -> bool:
    """To its usual type, which spares the user llama.cpp's own programs."""
    return any(step.argv[-1] == "Q4_K_M" for step in target_gguf(setup).steps)


def _model_name(setup: Setup) -> str:
    name = re.sub(r"[^a-z0-9.]+", "-", setup.checkpoint.name.rpartition("/")[2].lower().removesuffix(".gguf"))
    return f"{name[:50].strip('-.') or 'model'}-{setup.draft.method if setup.draft else 'plain'}"
