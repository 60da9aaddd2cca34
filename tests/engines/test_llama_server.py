"""A real llama.cpp on loopback runs the printed commands, and what it prints is read back."""

import json
import re
import subprocess
from contextlib import contextmanager

import pytest
from real_models import ENVIRONMENT, ask, free_port, prepared, running, smollm2_gguf, smollm2_id, smollm2_scenario
from tiny_gguf import write_tiny_llama

import dspark_calc as dc
from dspark_calc.engines import ENGINES
from dspark_calc.engines.logs import read_runs
from dspark_calc.serving.commands import trial_of
from tools.programs import find_program

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_program("llama-server"), reason="llama.cpp is not installed"),
]
LLAMA_CPP = ENGINES["llama_cpp"]
ANSWER_TOKENS, DRAFT_TOKENS = 160, 4
QUESTION = {"messages": [{"role": "user", "content": "What is the capital of France?"}], "max_tokens": 12}
REPEATS = {"prompt": list(range(260, 280)) * 3, "n_predict": ANSWER_TOKENS, "temperature": 0}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("llama") / "a tiny one's.gguf"
    return path, write_tiny_llama(path)


@pytest.fixture(scope="module")
def scenario(tiny):
    serving = {"drafter": "ngram", "draft_tokens": DRAFT_TOKENS, "prompt_tokens": 64, "answer_tokens": ANSWER_TOKENS}
    changes = {f"serving.{name}": value for name, value in serving.items()} | {"target.path": str(tiny[0])}
    return dc.Scenario().changed(dc.config_file_changes(str(tiny[0]))).changed(changes)


@contextmanager
def serving(scenario, log):
    port = free_port()
    start = prepared(scenario, port=port)
    with running(start.argv, ENVIRONMENT | dict(start.env), port, LLAMA_CPP.ready_path, log):
        yield port


def printed_by(*argv):
    done = subprocess.run(argv, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_the_commands_fetch_convert_and_start_a_target_with_its_draft_model(tmp_path):
    scenario, log = smollm2_scenario("360M", drafter=smollm2_id("135M"), draft_tokens=3), tmp_path / "log"
    with serving(scenario, log) as port:
        reply = json.loads(ask(port, "/v1/chat/completions", QUESTION | {"temperature": 0}))
    assert "Paris" in reply["choices"][0]["message"]["content"]
    counts, [run] = LLAMA_CPP.counts_of([reply]), read_runs(log.read_text())
    assert counts.accepted > 0
    assert (run.method, run.draft_tokens) == ("draft_model", 3)
    assert run.length_over_all_steps == pytest.approx(1 + counts.accepted / counts.rounds)


def test_a_quantized_copy_has_the_bits_that_were_planned():
    argv = prepared(smollm2_scenario("135M", target_bits=4.9)).argv
    converted = dc.Scenario().changed(dc.config_file_changes(argv[argv.index("-m") + 1]))
    assert converted.target.config["gguf"]["type"] == "Q4_K_M"


def test_its_help_names_the_methods_that_start():
    assert {"ngram", "draft_model"} <= LLAMA_CPP.methods_in(printed_by(*LLAMA_CPP.help_argv))
    assert not LLAMA_CPP.methods_in("usage: llama-server [-m FILE]")


def test_its_gguf_is_an_exact_target_for_llama_cpp(scenario, tiny):
    assert dc.summarize_target(scenario).params == tiny[1]
    assert dc.plan_serving(scenario).engine == "llama_cpp"


@pytest.mark.parametrize(
    "changes",
    [
        {"device": "rtx_4090", "host_layers": 1, "users": 3, "kv_bits": 8},
        {"device": "rtx_4090", "count": 2, "split": "pipeline", "longest_request_tokens": 400},
        {"device": "cpu", "drafter": "ngram"},
    ],
    ids=["host layers", "two devices", "cpu"],
)
def test_every_user_gets_room_for_the_longest_request(tmp_path, changes):
    changed = smollm2_scenario("135M", engine="llama_cpp", answer_tokens=ANSWER_TOKENS, **changes)
    with serving(changed, tmp_path / "log") as port:
        slots = json.loads(ask(port, "/slots"))
    assert len(slots) == changed.serving.users
    assert min(slot["n_ctx"] for slot in slots) >= changes.get("longest_request_tokens", 64 + ANSWER_TOKENS)


def test_it_takes_the_flags_for_experts_on_the_host_and_a_shared_cache(tiny, tmp_path):
    load = {"engine": "llama_cpp", "device": "rtx_4090", "drafter": "none", "host_memory_gb": 128, "users": 2}
    changes = dc.preset_changes("gpt-oss-120b") | {f"serving.{name}": value for name, value in load.items()}
    large = (
        dc.Scenario().changed(changes).changed({"target.path": str(tiny[0]), "serving.longest_request_tokens": 4000})
    )
    assert {"--n-cpu-moe", "--kv-unified"} <= set(prepared(large).argv)
    with serving(large, tmp_path / "log") as port:
        assert json.loads(ask(port, "/completion", REPEATS))["timings"]["predicted_n"] > 0


def test_the_log_of_both_runs_gives_the_length_and_the_speeds(scenario, tmp_path):
    log, timings = tmp_path / "log", []
    for each in (scenario.changed({"serving.drafter": "none"}), scenario):
        with serving(each, log) as port:
            timings.append(json.loads(ask(port, "/completion", REPEATS))["timings"])
    plain, drafting = timings
    assert drafting["draft_n_accepted"] > 0
    found = dc.plan_serving(scenario.changed({"serving.log": log.read_text()}))
    steps = drafting["predicted_n"] - 1 - drafting["draft_n_accepted"]
    assert found.acceptance.draft_tokens == DRAFT_TOKENS
    assert found.acceptance.length == pytest.approx((drafting["predicted_n"] - 1) / steps, rel=0.01)
    assert found.speedup == pytest.approx(drafting["predicted_per_second"] / plain["predicted_per_second"], rel=0.02)


def test_the_manual_benchmark_sends_each_line_of_the_users_file(scenario, tmp_path):
    requests, log = tmp_path / "my requests.jsonl", tmp_path / "log"
    requests.write_text(3 * (json.dumps(QUESTION | {"ignore_eos": True}) + "\n"))
    [benchmark] = (each for each in trial_of(scenario, dc.plan_serving(scenario)).commands if each.blanks)
    with serving(scenario, log) as port:
        text = benchmark.text.replace(f":{LLAMA_CPP.port}/", f":{port}/")
        subprocess.run(["sh", "-c", text], env=ENVIRONMENT | {"REQUESTS": str(requests), "no_proxy": "*"}, check=True)
    assert log.read_text().count("total time =") == 3


@pytest.mark.parametrize(
    "command",
    [
        "llama-bench -p 64 -n 160 -r 1",
        "llama-bench -p 64 -n 160 -r 1 -o json",
        "llama-bench -p 64 -n 160 -r 1 -o csv",
        "llama-batched-bench -c 1024 -npp 64 -ntg 160 -npl 1,2",
        "llama-batched-bench -c 1024 -npp 64 -ntg 160 -npl 1,2 --output-format jsonl",
    ],
)
def test_a_benchmark_sets_the_baseline_speed(scenario, tiny, command):
    printed = printed_by(*command.split(), "-m", tiny[0])
    speed = dc.plan_serving(scenario.changed({"serving.log": printed})).plain.tokens_per_second_per_user
    assert any(speed == pytest.approx(float(number)) for number in re.findall(r"\d+\.\d+", printed))


def test_llama_speculative_s_summary_gives_its_length():
    model = smollm2_gguf("135M")
    drafting = ["-md", model, "--spec-type", "draft-simple", "--spec-draft-n-max", "3", "--spec-draft-p-min", "0"]
    printed = printed_by(
        "llama-speculative-simple", "-m", model, *drafting, "-p", "One, two,", "-n", "12", "--temp", "0"
    )
    [run] = read_runs(printed)
    # A model agrees with itself.
    assert (run.draft_tokens, run.accepted_length) == (3, pytest.approx(4, abs=0.7))
    assert run.tokens_per_second > 0
