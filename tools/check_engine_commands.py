"""Gives the printed commands to vLLM's and SGLang's own parsers and config checks, on a machine without a GPU.

    python -m tools.check_engine_commands vllm PYTHON      PYTHON is an interpreter that can import the engine

No weights are loaded. Each model is a folder with a config.json made from the catalog, and the engine is told that it
has the scenario's GPU. The tests run llama.cpp's and Ollama's commands for real.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from string import Template

import dspark_calc as dc
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.engines import Command
from dspark_calc.serving import ServingPlan
from dspark_calc.serving.commands import launch_commands, trial_of

_DSPARK, _DFLASH = "deepseek-ai/dspark_qwen3_8b_block7", "z-lab/Qwen3-8B-DFlash-b16"
_EAGLE3, _SMALL = "AngelSlim/Qwen3-8B_eagle3", "Qwen/Qwen3-0.6B"
_TARGETS = {
    "Qwen/Qwen3-8B": ("Qwen3ForCausalLM", ("none", "ngram", _SMALL, _EAGLE3, _DFLASH, _DSPARK)),
    "Qwen/Qwen3-30B-A3B": ("Qwen3MoeForCausalLM", ("none", "ngram", _SMALL, "AngelSlim/Qwen3-a3B_eagle3", "planned")),
    "Qwen/Qwen3.8-27B": ("Qwen3_5ForCausalLM", ("none", "ngram", "mtp", "RadixArk/Qwen3.8-27B-DSpark@v1")),
}
_DRAFTER_ARCHITECTURES = {
    "dspark": "Qwen3DSparkModel",
    "dflash": "DFlashDraftModel",
    "eagle3": "LlamaForCausalLMEagle3",
    "draft_model": "Qwen3ForCausalLM",
}
_SETTINGS: tuple[Mapping[str, object], ...] = (
    {},
    {"device": "b200", "weight_format": "fp8", "kv_bits": 8, "cached_prompt_share": 0.9, "users": 48},
    {"adaptive_verification": True, "temperature": 0},
    {"device": "b200", "kv_bits": 4},
    *({"count": 2, "split": split, "users": 8} for split in ("tensor", "pipeline", "expert")),
)
_MACHINES = {"count": 16, "split": "tensor"}
_COMPUTE_CAPABILITIES = {"h100_sxm": 90, "b200": 100}
_CHECKER = Path(__file__).with_name("engine_checks.py")


def _folder(root: Path, name: str, config: Mapping[str, object], architecture: str) -> str:
    folder = root / name.replace("/", "--")
    folder.mkdir(exist_ok=True)
    whole = {"dtype": "bfloat16", "rms_norm_eps": 1e-6, "hidden_act": "silu", **config, "architectures": [architecture]}
    (folder / "config.json").write_text(json.dumps(whole))
    return str(folder)


def _drafter_config(plan: ServingPlan, target_layers: int) -> dict[str, object]:
    drafter = plan.drafter
    if drafter.model:
        return dict(drafter.model.config)
    own: dict[str, object] = {"block_size": drafter.block_size + (not drafter.distils), "mask_token_id": 0}
    own |= {"target_layer_ids": list(range(1, drafter.captured_layers + 1))}
    return {
        "model_type": "llama" if drafter.method.passes == "token" else "qwen3",
        "hidden_size": drafter.hidden_size,
        "intermediate_size": drafter.ffn_width,
        "num_hidden_layers": drafter.layers,
        "num_attention_heads": drafter.heads,
        "num_key_value_heads": drafter.kv_heads,
        "head_dim": drafter.head_dim,
        "vocab_size": drafter.vocab_size,
        "draft_vocab_size": drafter.draft_vocab,
        "max_position_embeddings": drafter.context_limit_tokens or 2048,
        "num_target_layers": target_layers,
        **({"markov_rank": drafter.markov_rank, "markov_head_type": "vanilla", **own} if drafter.distils else {}),
        **({"dflash_config": own, **own} if drafter.method.passes == "block" and not drafter.distils else {}),
    }


def cases_of(engine: str, root: Path) -> Iterator[dict[str, object]]:
    for target, (architecture, drafters) in _TARGETS.items():
        base = dc.Scenario().changed(dc.preset_changes(target))
        config = PRESETS[target].get("text_config", PRESETS[target])
        path = _folder(root, target, config, architecture)
        for drafter, settings in (*itertools.product(drafters, _SETTINGS), ("none", _MACHINES)):
            serving = {**settings, "engine": engine, "drafter": drafter}
            scenario = base.changed(
                {"target.path": path} | {f"serving.{name}": value for name, value in serving.items()}
            )
            plan = dc.plan_serving(scenario)
            if not (trial := trial_of(scenario, plan)):
                continue
            if kind := _DRAFTER_ARCHITECTURES.get(plan.drafter.method_id):
                own = _drafter_config(plan, config["num_hidden_layers"])
                plan = replace(
                    plan, drafter=replace(plan.drafter, path=_folder(root, f"{target}-{drafter}", own, kind))
                )
            start = launch_commands(scenario, plan)[-1]
            measuring = [each for each in trial.commands if each.title == "Measure it" and drafter == "none"]
            for command in (start, *measuring):
                yield _case(command, root, _COMPUTE_CAPABILITIES[scenario.serving.device[0]])


def _case(command: Command, root: Path, capability: int) -> dict[str, object]:
    values = dict.fromkeys(command.blanks, str(root / "file")) | {"RANK": "0", "FIRST_HOST": "127.0.0.1"}
    argv = [Template(word).safe_substitute(values) for word in command.argv]
    return {"argv": argv, "env": dict(command.env), "capability": capability}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engine", choices=("vllm", "sglang"))
    parser.add_argument("python")
    parser.add_argument("--only", default="", help="check only the commands that hold this text")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cases = [case for case in cases_of(options.engine, Path(folder)) if options.only in str(case)]
        checker = [options.python, "-P", _CHECKER, options.engine]
        sys.exit(subprocess.run(checker, input=json.dumps(cases), text=True).returncode)


if __name__ == "__main__":
    main()
