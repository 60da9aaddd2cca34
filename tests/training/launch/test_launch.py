"""Launch plans, read as the trainers would read them: commands through bash, configs through their own formats."""

import ast
import json
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from dspark_calc import preset_changes, read_scenario
from dspark_calc.core.errors import InputError
from dspark_calc.render.formats import notice_text
from dspark_calc.scenario import Scenario
from dspark_calc.training import plan_training
from dspark_calc.training.launch import launch_plan
from dspark_calc.training.machine import Nodes

TRAINERS = ["deepspec", "specforge", "speculators", "automodel"]
PROGRAMS = [
    "python",
    "torchrun",
    "specforge",
    "vllm",
    "bash",
    "mooncake_master",
    "shuf",
    "grep",
    "sed",
    "hf",
    "cp",
    "dspark-calc",
]
DFLASH = {"drafter.markov_rank": 0, "drafter.confidence_head": False}
ONLINE = {"training.capture": "online"}
LARGE = {"target.config": Scenario().target.config | {"hidden_size": 8192, "intermediate_size": 65536}}

every_trainer = pytest.mark.parametrize("trainer", TRAINERS)


def scenario(trainer, changes=None):
    return Scenario().changed({"training.trainer": trainer, **(changes or {})})


def plan_for(trainer, changes=None):
    return launch_plan(scenario(trainer, changes))


def shell(plan, step, folder, *, filled=True):
    """Run a step with its programs replaced by one that prints its arguments and the GPUs that it sees."""
    blanks = [f"export {each.name}='my {each.name}'" for each in plan.settings if filled and not each.value]
    printer = 'printf "%s\\0" "$FUNCNAME" "$@" "gpus=$CUDA_VISIBLE_DEVICES" "machines=$WORLD_SIZE"'
    script = [plan.files[0].text, *blanks, *(f"{name}() {{ {printer}; }}" for name in PROGRAMS), step.command]
    script_text = "\n".join(script).replace(" &\n", "\n")
    return subprocess.run(["/bin/bash"], input=script_text, env={}, cwd=folder, capture_output=True, text=True)


@pytest.fixture
def words(tmp_path):
    def read(plan, title):
        result = shell(plan, next(step for step in plan.steps if step.title == title), tmp_path)
        assert (result.returncode, result.stderr, list(tmp_path.iterdir())) == (0, "", [])
        return result.stdout.split("\0")

    return read


def after(arguments, flag, count=1):
    start = arguments.index(flag) + 1
    return arguments[start] if count == 1 else arguments[start : start + count]


def config(plan):
    """Every key of the plan's configs, without their nesting."""
    found = {}

    def collect(values):
        for key, value in values.items():
            found[key] = value
            if isinstance(value, dict):
                collect(value)

    for file in (each for each in plan.configs if each.name not in ("serving.json", "regenerate.py")):
        if file.name.endswith(".py"):
            for node in ast.walk(ast.parse(file.text)):
                for key, value in zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ():
                    found[key.value] = value.id if isinstance(value, ast.Name) else ast.literal_eval(value)
        else:
            collect(json.loads(file.text) if file.name.endswith(".json") else yaml.safe_load(file.text))
    return found


def named_target(plan):
    values = config(plan)
    keys = ("target_model_name_or_path", "target_model_path", "verifier_name_or_path")
    return next(values[key] for key in keys if key in values)


def problems(plan):
    return " ".join(notice_text(notice) for notice in plan.notices if notice.level == "problem")


@pytest.mark.parametrize(
    ("trainer", "expected"),
    [
        ("deepspec", {"num_draft_layers": 3, "num_anchors": 128, "local_batch_size": 2, "global_batch_size": 64}),
        ("specforge", {"num_hidden_layers": 3, "num_anchors": 128, "batch_size": 2, "accumulation_steps": 4}),
        ("speculators", {"num_hidden_layers": 3, "max_anchors": 128, "total_seq_len": 2048, "epochs": 6}),
        ("automodel", {"draft_num_hidden_layers": 3, "seq_length": 2048, "grad_accumulation_steps": 4}),
    ],
)
def test_the_config_holds_the_scenario(trainer, expected):
    drafter = {"drafter.layers": 3, "drafter.block_size": 9, "drafter.markov_rank": 64, "drafter.markov_head": "rnn"}
    run = {"training.anchors": 128, "training.micro_batch": 2, "training.global_batch": 64}
    values = config(plan_for(trainer, drafter | run | {"data.max_tokens": 2048, "data.epochs": 6}))
    expected = expected | {"block_size": 9, "markov_rank": 64, "markov_head_type": "rnn"}
    assert {key: values[key] for key in expected} == expected


@every_trainer
def test_layer_ids_are_the_papers_in_the_trainers_numbering(trainer):
    plan = plan_for(trainer)
    expected = [2, 10, 18, 26, 34] if trainer == "speculators" else [1, 9, 17, 25, 33]
    assert config(plan)["target_layer_ids"] == list(plan.layer_ids) == expected


def test_capture_servers_get_the_trainers_layer_ids(words):
    vllm = words(plan_for("speculators"), "Start the capture server")
    sglang = words(plan_for("specforge", ONLINE), "Start the capture servers")
    assert after(vllm, "--target-layer-ids", 5) == ["2", "10", "18", "26", "34"]
    assert after(sglang, "--spec-capture-aux-layer-ids", 5) == ["1", "9", "17", "25", "33"]


@every_trainer
def test_the_confidence_head_reads_no_markov_head_at_rank_zero(trainer):
    assert config(plan_for(trainer))["confidence_head_with_markov"] is True
    assert config(plan_for(trainer, {"drafter.markov_rank": 0}))["confidence_head_with_markov"] is False


@pytest.mark.parametrize(
    ("trainer", "expected"),
    [
        ("deepspec", {"ce_loss_alpha": 1, "l1_loss_alpha": 0, "confidence_head_alpha": 0}),
        ("specforge", {"strategy": "dflash", "architectures": ["DFlashDraftModel"]}),
        ("speculators", {"speculator_type": "dflash", "loss_fn": "ce"}),
        ("automodel", {"ce_loss_alpha": 1, "l1_loss_alpha": 0, "confidence_head_alpha": 0}),
    ],
)
def test_without_either_head_it_is_dflash(trainer, expected):
    assert expected.items() <= config(plan_for(trainer, DFLASH)).items()


@every_trainer
@pytest.mark.parametrize("changes", [{}, ONLINE, ONLINE | {"training.count": 2}, ONLINE | {"training.count": 16}])
def test_every_step_runs_once_the_settings_are_filled_in(trainer, changes, words):
    plan = plan_for(trainer, changes | {"training.regenerate": True})
    assert all(words(plan, step.title)[0] in PROGRAMS for step in plan.steps[1:])


@every_trainer
def test_a_blank_setting_stops_the_command(trainer, tmp_path):
    plan = plan_for(trainer)
    result = shell(plan, plan.steps[-1], tmp_path, filled=False)
    assert (result.stdout, "parameter null or not set" in result.stderr) == ("", True)


@every_trainer
def test_each_stage_reads_what_the_one_before_wrote(trainer, words):
    plan = plan_for(trainer, {"training.regenerate": True})

    def paths(title):
        return {word.partition("my WORK/")[2] for word in words(plan, title)} - {""}

    reader = "Tokenize the data" if trainer == "speculators" else "Build the cache"
    assert paths("Regenerate the answers") & paths(reader)
    assert "cache" in paths("Build the cache") & paths("Train")


@every_trainer
def test_the_mask_token_is_given_only_where_it_is_known(trainer):
    def mask(changes):
        return next(each.value for each in plan_for(trainer, changes).settings if each.name == "MASK_TOKEN_ID")

    assert mask({}) == "151669"
    assert mask({"target.config": Scenario().target.config | {"vocab_size": 200_000}}) == ""


@every_trainer
@pytest.mark.parametrize("name", ["a/b'c\"d", "a/`touch x`; touch y #", "a/b: [c, *d] \\", "模型/😀 {0} %s", "/m/a b"])
def test_an_odd_name_arrives_unchanged(trainer, name, words):
    plan = plan_for(trainer, {"target.name": name, "training.regenerate": True})
    assert named_target(plan) == name
    assert name in words(plan, "Serve the target")


@every_trainer
@pytest.mark.parametrize("name", ["", "--help/x", "a/$(touch x)", "a/${HOME}", "a/b\ntouch x", "a/b\u2028c"])
def test_a_name_that_a_trainer_would_interpret_is_left_out(trainer, name):
    # Past the field's own cleaning, as a caller of the library may come.
    start = scenario(trainer)
    plan = launch_plan(replace(start, target=start.target.with_trusted({"name": name})))
    assert named_target(plan) == "set-by-the-command"
    assert "TARGET" in [each.name for each in plan.settings if not each.value]


@given(st.sampled_from(TRAINERS), st.text(st.characters(codec="utf-8"), max_size=30))
def test_no_name_changes_the_rest_of_a_config(trainer, name):
    start = scenario(trainer)
    plan = launch_plan(replace(start, target=start.target.with_trusted({"name": name})))
    assert named_target(plan) in (name, "set-by-the-command")
    assert config(plan).keys() == config(launch_plan(start)).keys()


@pytest.mark.parametrize(("gpus", "nodes"), [(1, (1, 1)), (8, (1, 8)), (12, (2, 6)), (32, (4, 8)), (11, (11, 1))])
def test_gpus_are_spread_evenly_over_machines(gpus, nodes):
    assert Nodes.of(gpus, 8) == nodes


def test_several_machines_are_named_as_each_launcher_wants(words):
    plans = {trainer: plan_for(trainer, {"training.count": 32}) for trainer in TRAINERS}
    assert {"machines=4", "gpus=0,1,2,3,4,5,6,7"} <= set(words(plans["deepspec"], "Train"))
    assert config(plans["specforge"])["nnodes"] == 4
    assert after(words(plans["specforge"], "Train"), "--node-rank") == "my NODE_RANK"
    for trainer in ("speculators", "automodel"):
        assert after(words(plans[trainer], "Train"), "--nnodes", 3) == ["4", "--nproc_per_node", "8"]


def test_online_capture_takes_the_gpus_after_the_trainers(words):
    changes = ONLINE | {"training.count": 4, "training.capture_gpus": 2}
    assert "gpus=4,5" in words(plan_for("speculators", changes), "Start the capture server")
    servers = config(plan_for("specforge", changes))["capture_servers"]
    assert [server["cuda_visible_devices"] for server in servers] == [["4"], ["5"]]


def test_specforge_finds_its_servers_on_another_machine(words):
    arguments = words(plan_for("specforge", ONLINE | {"training.capture_gpus": 2}), "Train")
    urls = next(word for word in arguments if "server_urls=" in word).partition("=")[2]
    assert yaml.safe_load(urls) == ["http://my CAPTURE_HOST:30000", "http://my CAPTURE_HOST:30001"]


def test_specforge_may_hold_a_global_batch_in_flight():
    values = config(plan_for("specforge", ONLINE | {"training.global_batch": 1024}))
    assert values["in_flight_high_watermark"] > values["in_flight_low_watermark"] >= 1024


def test_a_large_target_is_split_as_the_plan_costs_it(words):
    large = scenario("speculators", LARGE)
    gpus = plan_training(large).stage("capture").gpus_per_target
    server = words(launch_plan(large), "Start the capture server")
    assert gpus > 1
    assert after(server, "--tensor-parallel-size", 3) == [str(gpus), "--data-parallel-size", str(8 // gpus)]
    assert config(plan_for("automodel", LARGE | ONLINE))["shard_dense_target"] is True
    assert "shard_dense_target" not in config(plan_for("automodel", ONLINE))


@every_trainer
def test_the_papers_plan_has_no_problem(trainer):
    assert not problems(plan_for(trainer))


@pytest.mark.parametrize(
    ("trainer", "changes", "cause"),
    [
        ("deepspec", ONLINE, "offline only"),
        ("deepspec", {"drafter.ffn_width": 4096}, "shape"),
        ("deepspec", LARGE, "To capture, the target needs"),
        ("automodel", LARGE, "GPU"),
        ("specforge", {"drafter.block_size": 1}, "block of one"),
        ("specforge", {"drafter.draft_vocab": 32000}, "vocabulary"),
        ("specforge", ONLINE | {"training.capture_gpus": 0}, "GPUs of its own"),
    ],
)
def test_it_says_where_the_trainer_cannot_run_the_plan(trainer, changes, cause):
    assert cause in problems(plan_for(trainer, changes))


def test_the_rule_of_thumb_has_nothing_to_launch():
    with pytest.raises(InputError, match="real trainer"):
        plan_for("rule_of_thumb")


@pytest.mark.parametrize(("device", "warns"), [("gh200", True), ("gb10", True), ("gb200", False), ("h200", False)])
def test_devices_that_come_in_smaller_machines_are_pointed_out(device, warns):
    notices = launch_plan(Scenario().changed({"training.device": device, "training.count": 4})).notices
    assert ("smaller_machines" in [notice.code for notice in notices]) == warns


@every_trainer
@pytest.mark.parametrize("changes", [{}, ONLINE])
def test_a_fine_tune_is_trained_on_from_its_own_path_or_a_blank_and_never_as_its_base(trainer, changes, words):
    fine_tune = changes | {"target.relation": "fine_tune"}
    assert named_target(plan_for(trainer, fine_tune | {"target.path": "/models/ours"})) == "/models/ours"
    plan = plan_for(trainer, fine_tune)
    assert not any("Qwen/Qwen3-4B" in step.command for step in plan.steps)
    assert named_target(plan) == "set-by-the-command"
    for title in ("Serve the target", "Train", "Measure the accepted length"):
        assert any(word.endswith("my TARGET") for word in words(plan, title))


def run_for_real(plan, step, folder, data):
    for file in plan.files:
        (folder / file.name).write_text(file.text)
    script = f"source settings.sh\npython() {{ '{sys.executable}' \"$@\"; }}\nWORK=. DATA={data}\n{step}"
    subprocess.run(["/bin/bash", "-e", "-c", script], cwd=folder, check=True)


@every_trainer
def test_the_drafter_is_measured_on_conversations_that_it_was_not_trained_on(trainer, tmp_path_factory, words):
    folder, plan = tmp_path_factory.mktemp("work"), plan_for(trainer, {"data.samples": 2000, "serving.thinking": True})
    (folder / "mine.jsonl").write_text("".join(f'{{"id": {id}}}\n' for id in range(3000)))
    run_for_real(plan, plan.steps[0].command, folder, "mine.jsonl")
    trained, held_out = (
        {*(folder / f"{name}.jsonl").read_text().splitlines()} for name in ("conversations", "held-out")
    )
    assert (len(trained), len(held_out), trained & held_out) == (2000, 100, set())
    arguments = words(plan, "Measure the accepted length")
    assert after(arguments, "--prompts") == "my WORK/held-out.jsonl"
    assert read_scenario((folder / after(arguments, "--scenario")).read_text()).serving.thinking


class Echo(BaseHTTPRequestHandler):
    """A server whose answer names the turns that it was sent."""

    def do_GET(self):
        self.reply({"data": [{"id": "target"}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply({"choices": [{"message": {"content": f"{request['model']} saw {len(request['messages'])}"}}]})

    def reply(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def test_speculators_regenerates_the_users_own_conversations(tmp_path):
    plan = plan_for("speculators")
    roles = ["system", "user", "assistant", "user", "assistant"]
    (tmp_path / "conversations.jsonl").write_text(
        json.dumps({"conversations": [{"role": role, "content": "é"} for role in roles]})
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        step = next(step for step in plan.steps if step.title == "Regenerate the answers")
        run_for_real(plan, step.command.replace(":8000", f":{server.server_port}"), tmp_path, "unused")
        server.shutdown()
    turns = json.loads((tmp_path / "answers.jsonl").read_text())["conversations"]
    assert [turn["content"] for turn in turns] == ["é", "é", "target saw 2", "é", "target saw 4"]


@pytest.mark.parametrize(
    ("target", "drafter", "trained_on"),
    [
        ("Qwen3.8-27B", "RedHatAI/Qwen3.8-27B-speculator.dspark", "4 12 20 28 36 44 52 60"),
        ("Qwen3-30B-A3B", "RedHatAI/Qwen3-30B-A3B-speculator.dflash", "1 12 23 34 45"),
    ],
)
def test_a_warm_start_captures_the_layers_that_it_was_trained_on(target, drafter, trained_on, words):
    start = scenario("speculators", preset_changes(target) | {"training.start_from": drafter})
    ids, plan = trained_on.split(), launch_plan(start)
    assert after(words(plan, "Start the capture server"), "--target-layer-ids", len(ids) + 1) == [
        *ids,
        "--hidden-states-path",
    ]
    result = plan_training(start)
    assert result.cache_bytes_per_token == 2 * result.job.target.hidden_size * (len(ids) + 1) + 8


def test_a_warm_start_whose_layers_we_lack_stops_at_a_blank(tmp_path):
    changes = preset_changes("Qwen3.6-35B-A3B") | {"training.start_from": "RedHatAI/Qwen3.6-35B-A3B-speculator.dspark"}
    plan = plan_for("speculators", changes)
    assert "target_layer_ids" not in config(plan)
    result = shell(
        plan, next(step for step in plan.steps if step.title == "Start the capture server"), tmp_path, filled=False
    )
    assert (result.stdout, "LAYER_IDS" in result.stderr) == ("", True)
