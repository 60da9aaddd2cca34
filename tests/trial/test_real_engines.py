"""The trial on conda-forge's llama.cpp and Ollama, with SmolLM2."""

import json
import subprocess

import pytest
from real_models import ENVIRONMENT, ollama, smollm2_gguf

import dspark_calc as dc
from tools.programs import find_program

pytestmark = pytest.mark.slow
TEXTS = [
    "The ferry leaves the north pier at seven, and comes back before the evening tide has turned.",
    "Our library opens on weekdays at nine, and lends maps, tools and sheet music as well as books.",
    "Water the tomatoes early in the morning, and tie each stem loosely to a cane as it grows.",
    "The meeting has moved to the small room upstairs, because the hall is being painted this week.",
]


@pytest.mark.skipif(not find_program("llama-server"), reason="llama.cpp is not installed")
def test_llama_cpp_is_measured_without_a_drafter_with_lookup_and_with_a_small_model(machine):
    prompts = machine.folder / "prompts.jsonl"
    rows = ({"prompt": f"Repeat this sentence word for word: {text}"} for text in TEXTS)
    prompts.write_text("".join(json.dumps(row) + "\n" for row in rows))
    machine.environment |= ENVIRONMENT
    files = ("--config", smollm2_gguf("360M"), "--checkpoint", smollm2_gguf("135M"), "--prompts", prompts)
    (machine.folder / "models").symlink_to(smollm2_gguf("135M").parent)
    trial = machine.trial(*files, "--minutes", 8, temperature=0, answer_tokens=20)
    measured = {run["method"]: run for run in trial["runs"] if run["status"] == "ok"}
    assert measured.keys() == {"none", "ngram", "draft_model"}, trial["runs"]
    assert all(run["speedup_low"] <= run["speedup"] <= run["speedup_high"] for run in measured.values())
    assert measured["ngram"]["accepted_length"] > 1.2 and measured["draft_model"]["accepted_length"] > 1.5
    scenario = dc.read_permalink(trial["link"])
    assert (scenario.serving.engine, scenario.serving.device) == ("llama_cpp", ("cpu",))
    assert dc.decide(scenario).option(trial["recommended"]).basis == "measured"


@pytest.mark.skipif(not find_program("ollama"), reason="Ollama is not installed")
def test_ollama_is_measured_by_its_address(machine):
    gguf, prompts = smollm2_gguf("135M"), machine.folder / "prompts.jsonl"
    prompts.write_text("".join(json.dumps({"prompt": f"Say more about this: {text}"}) + "\n" for text in TEXTS))
    (machine.folder / "Modelfile").write_text(f"FROM {gguf}\nPARAMETER num_thread 1\n")
    with ollama(machine.folder) as (port, environment):
        for name in ("smol", "another"):
            subprocess.run(["ollama", "create", name], cwd=machine.folder, env=environment, check=True)
        options = ("--config", gguf, "--prompts", prompts, "--use", "plain", "--url", f"http://127.0.0.1:{port}")
        settings = {"engine": "ollama", "answer_tokens": 12, "temperature": 0}
        assert "smol:latest" in machine.run(*options, **settings).stderr
        trial = machine.trial(*options, "--set", "target.name=smol", **settings)
    [run] = trial["runs"]
    assert (run["option"], run["status"], run["prompts"]) == ("plain", "ok", len(TEXTS))
    served = dc.plan_serving(dc.read_permalink(trial["link"]))
    assert 1 / served.tpot_seconds == pytest.approx(run["tokens_per_second_per_user"], rel=1e-3)
