"""The whole command, on stand-ins for vLLM and SGLang. Their options differ severalfold, far beyond any noise."""

import json
import signal
import time
from collections import Counter

import pytest

import dspark_calc as dc
from dspark_calc.scenario.measurements import measurements_of
from dspark_calc.serving.commands import launch_commands
from dspark_calc.trial.endpoint import Endpoint
from dspark_calc.trial.processes import free_port, running

pytestmark = pytest.mark.slow
DSPARK = "deepseek-ai/dspark_qwen3_14b_block7"
SMALL = "Qwen/Qwen3-0.6B"
MODEL = ("--preset", "Qwen3-14B", "--minutes", 5)
LOAD = {"device": "h100_sxm", "prompt_tokens": 128, "answer_tokens": 24}
DSPARK_WINS = {"*": {"steps_per_draft": 0.3}, "dspark": {"rate": 0.9, "steps_per_draft": 0.02}}
SECRET = "the launch code is swordfish"


def rows(trial, option):
    return [run for run in trial["runs"] if run["option"] == option]


def prompts_file(machine, count=8):
    path = machine.folder / "prompts.jsonl"
    path.write_text("".join(json.dumps({"prompt": f"Question {n}: {SECRET}?"}) + "\n" for n in range(count)))
    return path


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_it_finds_the_winner_and_the_link_gives_the_same_answer(machine, engine):
    machine.with_engine(DSPARK_WINS, engine)
    trial = machine.trial(*MODEL, "--prompts", prompts_file(machine), "--out", "out.json", **LOAD)
    winner = next(run for run in rows(trial, DSPARK) if run["draft_tokens"] == trial["draft_tokens"])
    assert trial["recommended"] == DSPARK and 1 < winner["speedup_low"] < winner["speedup"] < winner["speedup_high"]
    # Each chunk holds several tokens, and the last round is cut short.
    assert winner["accepted_length"] == pytest.approx(sum(0.9**at for at in range(winner["draft_tokens"] + 1)), rel=0.2)

    scenario = dc.read_permalink(trial["link"])
    assert scenario == dc.open_scenario(machine.folder / "out.json") and scenario.serving.engine == engine
    choice = dc.decide(scenario).choice
    assert (choice.id, choice.basis, choice.draft_tokens) == (DSPARK, "measured", winner["draft_tokens"])
    assert (choice.speedup, choice.speedup_low) == pytest.approx((winner["speedup"], winner["speedup_low"]), rel=1e-3)
    assert SECRET not in json.dumps(trial) + dc.write_scenario(scenario)

    printed = launch_commands(scenario, dc.plan_serving(scenario))[-1]
    starts = machine.events("start")
    assert trial["command"] == printed.text
    assert list(printed.argv) in [[word for word in start["argv"] if word in printed.argv] for start in starts]
    assert starts[0]["drafter"] == starts[-1]["drafter"] == "none" and not machine.left_running()

    asked = {start["pid"]: [] for start in starts}
    for event in machine.events("request"):
        asked[event["pid"]].append(json.dumps(event["request"]))
    assert all(max(Counter(requests).values()) == 1 for requests in asked.values())
    assert len({tuple(requests[:6]) for requests in asked.values()}) == 1


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("crash", "CUDA out of memory"),
        ("error", "answered 500"),
        ("garbage", "grossly different"),
        ("hang", "still starting"),
        ("stall", "still warming up"),
    ],
)
def test_a_broken_option_costs_one_row(machine, fault, said):
    behaviours = DSPARK_WINS | {"dspark": DSPARK_WINS["dspark"] | {"fault": fault}}
    machine.with_engine(behaviours | {SMALL: {"rate": 0.9, "steps_per_draft": 0.02}})
    model = (*MODEL[:3], 1.2) if fault in ("hang", "stall") else MODEL
    trial = machine.trial(*model, "--prompts", prompts_file(machine, 4), temperature=0, **LOAD)
    [broken] = rows(trial, DSPARK)
    assert broken["status"] == "failed" and said in broken["reason"] and broken["speedup"] is None
    assert trial["recommended"] == SMALL == dc.decide(dc.read_permalink(trial["link"])).recommended
    assert said not in dc.write_scenario(dc.read_permalink(trial["link"])) and not machine.left_running()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing_running_and_the_file_goes_on_from_there(machine, stop):
    machine.with_engine(DSPARK_WINS)
    prompts = ("--prompts", prompts_file(machine))
    with machine.start(*MODEL, *prompts, "--out", "out.json", "--json", **LOAD) as process:
        while len(machine.events("start")) < 3:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        process.send_signal(stop)
        first = json.loads(process.communicate()[0])
    assert (process.returncode, first["stopped"], machine.left_running()) == (130, "interrupted", [])
    done = {
        (each.drafter, each.draft_tokens) for each in measurements_of(dc.open_scenario(machine.folder / "out.json"))
    }
    assert ("none", None) in done and len(done) >= 2

    saved = (machine.folder / "out.json").read_text()
    again = machine.run(*MODEL, *prompts, "--out", "out.json", **LOAD)
    assert "would erase" in again.stderr and (machine.folder / "out.json").read_text() == saved

    assert "Give --prompts FILE" in machine.run("--scenario", "out.json").stderr
    (machine.folder / "other.jsonl").write_text('{"prompt": "Why?"}\n{"prompt": "How?"}\n')
    assert "starts anew" in machine.run("--scenario", "out.json", "--prompts", "other.jsonl", "--dry-run").stdout

    second = machine.with_engine(DSPARK_WINS).trial("--scenario", "out.json", *prompts)
    assert second["recommended"] == DSPARK
    assert not done & {(start["drafter"], start["k"]) for start in machine.events("start")}


def test_lost_cache_hits_are_reported(machine):
    machine.with_engine(DSPARK_WINS | {"none": {"cached_share": 0.9}})
    trial = machine.trial(*MODEL, "--prompts", prompts_file(machine, 4), **LOAD)
    assert any(DSPARK in remark and "loses prefix-cache hits" in remark for remark in trial["remarks"])


def test_a_dry_run_starts_and_writes_nothing(machine):
    done = machine.with_engine({}).run(*MODEL, "--dry-run", "--out", "out.json", **LOAD)
    assert done.returncode == 0 and not machine.events("start") and not (machine.folder / "out.json").exists()
    assert all(text in done.stdout for text in ("vllm serve Qwen/Qwen3-14B", DSPARK, "29.5 GB", "Expect about"))
    assert "--trust-remote-code" not in done.stdout


def test_a_strangers_path_stays_one_argument(machine):
    hostile = "--trust-remote-code; touch pwned $(touch pwned)"
    scenario = dc.Scenario().changed({**dc.preset_changes("Qwen3-14B"), "target.path": hostile})
    machine.with_engine({"none": {"fault": "crash"}})
    done = machine.run("--scenario", dc.write_permalink(scenario))
    assert done.returncode == 1 and "Nothing was measured" in done.stdout and "out of memory" in done.stdout
    [start] = machine.events("start")
    assert f"./{hostile}" in start["argv"] and not (machine.folder / "pwned").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--set", "serving.engine=sglang"], "no sglang on the PATH"),
        (["--set", "serving.engine=ollama"], "--url http://localhost:11434"),
        (["--minutes", "nan"], "--minutes takes"),
        (["--url", "ftp://localhost"], "--url takes a server's address"),
        (["--url", "http://me:secret@localhost"], "no password"),
        (["--out", "missing/out.json"], "Cannot write"),
        (["--out", "missing/out.json", "--dry-run"], "Cannot write"),
        (["--set", "target.path=/models/missing"], "There is no “/models/missing” here"),
        (["--set", "target.relation=fine_tune"], "your fine-tune"),
    ],
)
def test_what_cannot_be_measured_is_refused_before_any_start(machine, arguments, said):
    done = machine.with_engine({}).run(*MODEL, *arguments, **LOAD)
    assert done.returncode == 2 and said in done.stderr and not machine.events("start")


def test_a_running_server_is_measured_as_the_option_that_the_scenario_is_on(machine):
    machine.with_engine(DSPARK_WINS)
    drafting = json.dumps({"method": "dspark", "model": DSPARK, "num_speculative_tokens": 4})

    def measured(server_options, *arguments, key="sk-secret", **settings):
        port = free_port()
        argv = ["vllm", "serve", "Qwen/Qwen3-14B", "--host", "127.0.0.1", "--port", str(port), "--api-key", "sk-secret"]
        with running([*argv, *server_options], machine.environment) as server:
            server.wait_until(lambda: Endpoint(f"http://127.0.0.1:{port}", "sk-secret").get("/health") == "", list)
            machine.environment["OPENAI_API_KEY"] = key
            return machine.run(*arguments, "--url", f"localhost:{port}/v1/", "--json", **settings)

    assert "OPENAI_API_KEY" in measured([], *MODEL, key="wrong", **LOAD).stderr
    assert "the scenario is for “Qwen/Qwen3-8B”" in measured([], "--preset", "Qwen3-8B", **LOAD).stderr
    assert json.loads(measured([], *MODEL, **LOAD).stdout)["runs"][0]["option"] == "plain"
    mistaken = json.loads(measured(["--speculative-config", drafting], *MODEL, "--use", "plain", **LOAD).stdout)
    assert "no baseline" in mistaken["runs"][0]["reason"]
    unconfirmed = json.loads(measured([], *MODEL, "--use", "ngram", **LOAD).stdout)
    assert any("nothing confirms" in remark for remark in unconfirmed["remarks"])
    first = measured(["--speculative-config", drafting], *MODEL, "--use", DSPARK, **LOAD)
    [run] = json.loads(first.stdout)["runs"]
    assert (run["option"], run["draft_tokens"], run["speedup"]) == (DSPARK, 4, None)
    second = measured([], "--scenario", json.loads(first.stdout)["link"], "--use", "plain")
    scenario = dc.read_permalink(json.loads(second.stdout)["link"])
    assert json.loads(second.stdout)["recommended"] == DSPARK
    assert dc.decide(scenario).option(DSPARK).basis == "measured"
    assert "sk-secret" not in first.stdout + first.stderr + dc.write_scenario(scenario)
    prompts = [json.dumps(event["request"]["messages"]) for event in machine.events("request")]
    assert len(set(prompts)) == len(prompts)


def test_a_links_default_device_gives_way_to_this_machines(machine):
    smi = machine.with_engine({}).folder / "nvidia-smi"
    smi.write_text("#!/bin/sh\necho 'NVIDIA GeForce RTX 4090, 24564'\n")
    smi.chmod(0o755)
    default, chosen = (dc.write_permalink(dc.Scenario().changed(each)) for each in ({}, {"serving.device": "h200"}))
    assert "on one GeForce RTX 4090" in machine.run("--scenario", default, "--dry-run").stdout
    kept = machine.run("--scenario", chosen, "--dry-run").stdout
    assert "on one H200" in kept and "this machine has “NVIDIA GeForce RTX 4090”" in kept
