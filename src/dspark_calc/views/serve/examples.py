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
EXAMPLES: dict[str, Changes] = {
    "Nemotron's drafter on a DGX Spark": NEMOTRON_ON_A_SPARK,
    "DeepSeek-V4-Flash on three boxes, predicted": _from_run("hive-3box", measured=False),
    "DeepSeek-V4-Flash on three boxes, measured": _from_run("hive-3box", measured=True),
    "DeepSeek-V4-Flash on two boxes, predicted": _from_run("hive-2box", measured=False),
    "DeepSeek-V4-Flash on two boxes, measured": _from_run("hive-2box", measured=True),
}
