"""Serve's entries in the Examples menu."""

from dspark_calc.catalog import load
from dspark_calc.core.results import Changes
from dspark_calc.drafter import preset_changes

_NEMOTRON = "nvidia/NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4"


def _from_run(run_id: str, *, measured: bool) -> Changes:
    run = next(run for run in load("serving_runs")["runs"] if run["id"] == run_id)
    speeds = ("plain_tokens_per_second", "speculative_tokens_per_second") if measured else ("plain_tokens_per_second",)
    values = run["serving"] | {name: run[name] for name in speeds}
    return {**preset_changes(run["target"]), **{f"serving.{name}": value for name, value in values.items()}}


NEMOTRON_ON_A_SPARK: Changes = {
    **preset_changes(_NEMOTRON),
    "serving.device": "gb10",
    "serving.drafter": f"{_NEMOTRON}-DSpark",
    "serving.workload": "code",
    "serving.prompt_tokens": 8000,
    "serving.answer_tokens": 8000,
}
_AT_A_DESK: Changes = {"serving.device": "rtx_4090", "serving.engine": "llama_cpp", "serving.workload": "code"}
EXAMPLES: dict[str, Changes] = {
    "Qwen3-32B with a small draft model, on an RTX 4090": {
        **preset_changes("Qwen/Qwen3-32B"),
        **_AT_A_DESK,
        "serving.weight_format": "gguf",
        "serving.drafter": "Qwen/Qwen3-0.6B",
    },
    "gpt-oss-120b with its experts in host memory, on an RTX 4090": {
        **preset_changes("openai/gpt-oss-120b"),
        **_AT_A_DESK,
        "serving.host_memory_gb": 64,
        "serving.host_bandwidth_gb_s": 96,
        "serving.drafter": "ngram",
    },
    "Nemotron's drafter on a DGX Spark": NEMOTRON_ON_A_SPARK,
    "DeepSeek-V4-Flash on three boxes, predicted": _from_run("hive-3box", measured=False),
    "DeepSeek-V4-Flash on three boxes, measured": _from_run("hive-3box", measured=True),
    "DeepSeek-V4-Flash on two boxes, predicted": _from_run("hive-2box", measured=False),
    "DeepSeek-V4-Flash on two boxes, measured": _from_run("hive-2box", measured=True),
}
