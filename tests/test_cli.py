import io
import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from fake_checkpoints import header_file, write_files
from native_hub import clients_on_mock_hub

from dspark_calc import Scenario, as_json, plan_training, preset_changes, read_permalink
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.cli import main
from dspark_calc.scenario.measurements import measurements_of

QWEN3_8B = json.dumps(PRESETS["Qwen/Qwen3-8B"])
FIXED_KEYS = {
    "decide": "speedup one_off_cost usd_per_million_tokens",
    "target": "params active_params exact",
    "train": "drafter_params cache_bytes_per_token cache_bytes micro_step_matmul_flops peak_tensor_bytes "
    "peak_memory_bytes fits step_seconds total_seconds total_cost",
    "drafter": "params tensors weight_tensors scale_elements bytes",
    "serve": "speedup speedup_low speedup_high break_even_length fits",
    "payback": "break_even_seconds_per_task",
}


@pytest.fixture
def run(monkeypatch, capsys):
    def run_command(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["dspark-calc", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ended:
            main()
        return (ended.value.code, *capsys.readouterr())

    return run_command


@pytest.mark.parametrize("command", FIXED_KEYS)
def test_each_command_answers_as_tables_and_with_its_fixed_keys(run, command):
    status, printed, _ = run(command, "--json")
    result = json.loads(printed)
    assert status == 0
    assert all(isinstance(result[key], int | float) for key in FIXED_KEYS[command].split())
    status, printed, _ = run(command, "--show", "all")
    assert status == 0
    assert "How sure" in printed


def test_the_command_and_the_library_agree(run):
    _, printed, _ = run("train", "--preset", "Qwen/Qwen3-8B", "--set", "data.samples=1.3M", "--json")
    scenario = Scenario().changed({**preset_changes("Qwen/Qwen3-8B"), "data.samples": 1_300_000})
    assert json.loads(printed) == as_json(plan_training(scenario))


def test_a_config_comes_from_a_file_a_folder_or_standard_input(run, tmp_path):
    (tmp_path / "config.json").write_text(QWEN3_8B, encoding="utf-16")
    for location in (tmp_path / "config.json", tmp_path, "-"):
        _, printed, _ = run("train", "--config", location, "--json", stdin=QWEN3_8B.encode())
        assert json.loads(printed)["drafter_params"] == 1_126_422_017


def test_a_drafters_config_sets_the_recipe_but_never_stands_for_a_target(run):
    recipe = {"num_hidden_layers": 2, "target_layer_ids": [1, 17, 33], "block_size": 7, "markov_rank": 256}
    config = json.dumps(json.loads(QWEN3_8B) | recipe | {"architectures": ["Qwen3DSparkModel"]}).encode()
    status, _, message = run("target", "--config", "-", stdin=config)
    assert status == 2
    assert "drafter's config" in message
    _, printed, _ = run("train", "--config", "-", "--preset", "Qwen3-8B", "--json", stdin=config)
    assert json.loads(printed)["cache_bytes_per_token"] == 2 * 4096 * (3 + 1) + 6


def test_a_link_a_scenario_file_and_an_export_all_reopen_the_plan(run, tmp_path):
    options = ("--preset", "Qwen/Qwen3-14B", "--set", "training.anchors=128")
    expected = run("train", *options, "--json")
    assert run("train", "--scenario", run("link", *options)[1], "--json") == expected
    for command in ("link", "export"):
        (tmp_path / "saved.json").write_text(run(command, *options, "--json")[1])
        assert run("train", "--scenario", tmp_path / "saved.json", "--json") == expected


def test_the_markdown_export_covers_every_view(run):
    _, printed, _ = run("export")
    headings = [line for line in printed.splitlines() if line.startswith("## ")]
    assert headings == ["## Decide", "## Target", "## Train", "## Drafter", "## Serve", "## Payback", "## Inputs"]
    assert "target_layer_ids" in printed


def test_a_plan_that_does_not_fit_is_a_result(run):
    status, printed, _ = run("train", "--set", "training.device=rtx_4090", "--json")
    assert (status, json.loads(printed)["fits"]) == (0, False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("train", "--set", "data.samples=-1"), "data.samples"),
        (("train", "--set", "data.samples"), "SECTION.FIELD=VALUE"),
        (("train", "--config", "no/such/file.json"), "No such file"),
        (("train", "--config", "-"), "empty"),
        (("train", "--scenario", "#view=train&s=eNqr"), "cut off"),
        (("train", "--preset", "Qwen/Qwen3-8B", "--model", "a/b"), "one target"),
        (("serve", "--use", "nothing"), "ngram"),
        (("serve", "--use", "mtp"), "cannot be used"),
        (("train", "--show", "nothing"), "--show"),
        (("serve", "--set", "serving.accepted_length=40"), "serving.accepted_length"),
    ],
)
def test_a_refusal_is_one_plain_line_and_status_2(run, arguments, cause):
    status, printed, message = run(*arguments)
    assert (status, printed, message.count("\n")) == (2, "", 1)
    assert cause in message


def test_a_checkpoint_is_counted_and_can_be_the_drafter_served(run, tmp_path):
    tensors = {"layers.0.mlp.up_proj.weight": ("BF16", [64, 32]), "markov_head.markov_w1.weight": ("BF16", [100, 8])}
    folder = write_files(tmp_path, {"model.safetensors": header_file(tensors)})
    assert json.loads(run("ledger", folder, "--json")[1])["params"] == 2848
    assert "layers.N.mlp.up_proj.weight" in run("ledger", folder, "--csv")[1]
    assert json.loads(run("serve", "--checkpoint", folder, "--json")[1])["drafter"]["params"] == 2848


def test_checkpoints_repeat_and_each_is_an_option(run, tmp_path):
    options = []
    for name in ("Qwen3-0.6B", "Qwen3-4B"):
        options += [
            "--checkpoint",
            write_files(tmp_path / name, {"config.json": json.dumps(PRESETS[f"Qwen/{name}"]).encode()}),
        ]
    result = json.loads(run("decide", "--preset", "Qwen3-32B", "--set", "training.budget_usd=0", *options, "--json")[1])
    added = {each["id"]: each["kind"] for each in result["options"] if each["id"].startswith("./")}
    assert added == {"./Qwen3-0.6B": "draft_model", "./Qwen3-4B": "draft_model"}


def test_a_search_of_the_hub_adds_the_drafters_whose_shapes_agree(run, tmp_path):
    recipe = {"num_hidden_layers": 2, "target_layer_ids": [1, 17, 33], "block_size": 7, "markov_rank": 256}
    with clients_on_mock_hub(tmp_path) as hub:
        for name, shape in (("a/Qwen3-8B-DSpark", "Qwen/Qwen3-8B"), ("b/Qwen3-8B-DSpark", "Qwen/Qwen3-4B")):
            config = PRESETS[shape] | recipe | {"architectures": ["Qwen3DSparkModel"]}
            hub.add(name, {"config.json": json.dumps(config).encode()})
        _, printed, _ = run("decide", "--preset", "Qwen3-8B", "--set", "training.budget_usd=0", "--find-drafters")
    assert "--use a/Qwen3-8B-DSpark" in printed and "b/Qwen3-8B-DSpark" not in printed


def test_use_gives_each_option_s_figures_and_is_what_the_terminal_prints(run):
    options = "--preset", "Qwen3-0.6B"
    _, printed, _ = run("decide", *options)
    found = {each["id"]: each for each in json.loads(run("decide", *options, "--json")[1])["options"]}
    ids = re.findall(r"^\[\d+\] --use (\S+)$", printed, re.MULTILINE)
    assert {"plain", "ngram", "train"} <= set(ids)
    for id in ids:
        assert json.loads(run("serve", *options, "--use", id, "--json")[1])["answer_speedup"] == found[id]["speedup"]
    typed = run("serve", "--use", "ngram", "--set", "serving.draft_tokens=2", "--json")[1]
    assert json.loads(typed)["acceptance"]["draft_tokens"] == 2


def test_a_presets_name_alone_brings_its_shape_and_another_size_is_doubted(run, tmp_path):
    (tmp_path / "named.json").write_text('{"version": 1, "target": {"name": "Qwen/Qwen3-32B"}}')
    expected = run("target", "--preset", "Qwen3-32B", "--json")
    assert run("target", "--set", "target.name=Qwen/Qwen3-32B", "--json") == expected
    assert run("target", "--scenario", tmp_path / "named.json", "--json") == expected
    assert not json.loads(run("target", "--set", "target.name=acme/other-70b", "--json")[1])["exact"]
    tuned = "--set", "target.name=acme/tuned-4b", "--set", "target.relation=fine_tune"
    assert json.loads(run("target", *tuned, "--json")[1])["exact"]


@pytest.mark.parametrize(
    "text", [QWEN3_8B.replace(" ", "\xa0"), f"```json\n{QWEN3_8B}\n```\n", f"Model config Qwen3Config {QWEN3_8B}"]
)
def test_a_config_as_people_copy_it(run, text):
    assert json.loads(run("target", "--config", "-", "--json", stdin=text.encode())[1])["params"] == 8_190_735_360


@pytest.mark.parametrize(
    ("content", "kind"),
    [(b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"), (b"\n<!DOCTYPE html><html>", "web page")],
)
def test_a_wrong_kind_of_file_is_named(run, content, kind):
    status, _, message = run("target", "--config", "-", stdin=content)
    assert status == 2 and kind in message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_link_in_a_file_opens(run, tmp_path, encoding):
    options = "--set", "data.samples=70k"
    (tmp_path / "link.txt").write_text(f"https://example.org/{run('link', *options)[1]}", encoding=encoding)
    assert run("link", "--scenario", tmp_path / "link.txt") == run("link", *options)


def test_the_version_the_short_help_and_the_accuracy_as_json(run):
    assert run("--version")[:2] == (0, f"dspark-calc {version('dspark-calc')}\n")
    assert run("decide", "-h") == run("decide", "--help")
    assert 0 < json.loads(run("accuracy", "--json")[1])["speedup"]["stated_length"]["median"] < 0.2


def test_the_brief_goes_only_with_export(run):
    assert run("export", "--brief")[1].startswith("# Speculative decoding for Qwen/Qwen3-4B")
    assert run("train", "--brief")[0] == run("export", "--brief", "--json")[0] == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("target > /dev/full", "No space left"),
        ("link --json > /dev/full", "No space left"),
        ("target >&-", "closed"),
        ("target --config - <&-", "closed"),
        ("target --scenario '~nobody-at-all/x.json'", "Cannot read"),
        ("data '~nobody-at-all/x.json'", "x.json"),
        ("ledger '~nobody-at-all/x.safetensors'", "x.safetensors"),
    ],
)
def test_a_broken_stream_or_path_gives_one_line(arguments, cause):
    if "/dev/full" in arguments and not Path("/dev/full").exists():
        pytest.skip("this system has no full device")
    done = subprocess.run(
        f"{Path(sys.executable).with_name('dspark-calc')} {arguments}", shell=True, capture_output=True, text=True
    )
    assert done.returncode and cause in done.stderr and done.stderr.count("\n") == 1


def test_a_result_that_is_set_beside_use_is_for_that_option_alone(run):
    link, speed = None, "serving.speculative_tokens_per_second"
    for option, measured in {"ngram": 50, "Qwen/Qwen3-0.6B": 55}.items():
        start = ("--scenario", link) if link else ()
        link = run("link", *start, "--use", option, "--set", f"{speed}={measured}")[1].strip()
    found = {each.drafter: each.tokens_per_second_per_user for each in measurements_of(read_permalink(link))}
    assert found == {"ngram": 50, "Qwen/Qwen3-0.6B": 55}
