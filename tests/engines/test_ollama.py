"""A real Ollama on loopback runs the printed commands. conda-forge's is from before it could draft."""

import json
import subprocess

import pytest
from real_models import ask, ollama, smollm2_gguf, smollm2_scenario

import dspark_calc as dc
from dspark_calc.engines import scripts
from dspark_calc.engines.logs import read_runs
from dspark_calc.serving.commands import launch_commands, trial_of
from tools.programs import find_program

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_program("ollama"), reason="Ollama is not installed")]


def shell(text, folder, environment):
    done = subprocess.run(["sh", "-c", text], cwd=folder, env=environment, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_the_modelfile_makes_a_model_whose_speed_lines_are_read(tmp_path):
    scenario = smollm2_scenario("135M", engine="ollama", temperature=0, longest_request_tokens=500)
    scenario = scenario.changed({"target.path": str(smollm2_gguf("135M"))})
    plan = dc.plan_serving(scenario)
    commands, measuring = launch_commands(scenario, plan), trial_of(scenario, plan).commands[-1]
    with ollama(tmp_path) as (port, environment):
        for script in scripts(commands):
            shell(script.text, tmp_path, environment)
        [loaded] = json.loads(ask(port, "/api/ps"))["models"]
        # Its command has no option for a short answer.
        short = {"num_predict": 12, "num_thread": 1}
        ask(port, "/api/create", {"model": loaded["name"], "from": loaded["name"], "parameters": short})
        done = shell(measuring.text, tmp_path, environment | {"PROMPT": "What is the capital of France?"})
        request = {"model": loaded["name"], "prompt": "Hello", "stream": False, "options": {"num_predict": 4}}
        reply = ask(port, "/api/generate", request)
    assert "Paris" in done.stdout
    assert loaded["context_length"] == 4096
    [verbose], [answered] = read_runs(done.stderr), read_runs(reply)
    assert f"{verbose.tokens_per_second:.2f} tokens/s" in done.stderr.rpartition("eval rate")[2]
    assert answered.tokens_per_second == pytest.approx(4e9 / json.loads(reply)["eval_duration"])
