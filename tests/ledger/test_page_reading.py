"""The page's reading of checkpoints, with Python in the place of its JavaScript."""

import csv
import json

import pytest
from fake_checkpoints import PRO, header_file, v4_inside_target, write_files
from typer.testing import CliRunner

from dspark_calc import InputError, Scenario, preset_changes, read_checkpoint
from dspark_calc.cli.options import app
from dspark_calc.page import checkpoint_calls as calls
from dspark_calc.page.form import form_values
from dspark_calc.render.blocks import finish
from dspark_calc.views.drafter import ledger_report, memory, report, scenario_document

BF16, F16 = (header_file({"w": (dtype, [4, 4])}) for dtype in ("BF16", "F16"))
RENAMED = header_file({"v": ("BF16", [4, 4])})


@pytest.fixture(autouse=True)
def fresh_page(monkeypatch):
    monkeypatch.setattr(memory, "_ledgers", [])
    yield
    calls.end(1)


def read(scenario, purpose, files):
    beside = scenario.ledger.checkpoint if purpose == "second" else scenario.ledger.second_checkpoint
    sizes = {path: len(content) for path, content in files.items()}
    calls.begin_files(1, purpose, sizes, json.dumps(beside), form_values(scenario))
    while "requests" in (step := finish(calls.advance(1))):
        for index, request in enumerate(step["requests"]):
            if request["path"] in files:
                calls.receive(1, index, data=files[request["path"]][request["start"] :][: request["keep_bytes"]])
    return scenario.changed(step["changes"])


def compared(second):
    return read(read(Scenario(), "first", {"model.safetensors": BF16}), "second", {"model.safetensors": second})


@pytest.mark.parametrize(
    ("second", "verdicts"),
    [(BF16, ["equal"]), (F16, ["differs only in packing"]), (RENAMED, ["only in the first", "only in the second"])],
    ids=["same", "f16", "renamed"],
)
def test_files_that_agree_in_name_and_totals_stay_apart_in_both_exports(second, verdicts):
    values = form_values(compared(second))
    document = json.loads(calls.export(values, "json"))
    assert [row["verdict"] for row in document["comparison"]["differences"]] == verdicts
    rows = list(csv.DictReader(calls.export(values, "csv").splitlines()))
    assert (rows[0]["pattern"], rows[0]["dtype"], [row["verdict"] for row in rows]) == ("w", "BF16", verdicts)
    assert [sum(int(row[column]) for row in rows) for column in ("params", "second_params")] == [16, 16]


def test_the_first_keeps_its_tensors_through_any_number_of_comparisons():
    scenario = compared(F16)
    for size in range(1, 3 * memory.MOST_KEPT):
        scenario = read(scenario, "second", {"b.safetensors": header_file({"w": ("U8", [size])})})
    assert scenario_document(scenario)["by_pattern"][0]["dtype"] == "BF16"


def test_after_a_reload_no_export_is_empty_without_a_word():
    scenario = compared(F16)
    memory._ledgers.clear()
    for kind in ("csv", "json"):
        with pytest.raises(InputError, match="Read it again"):
            calls.export(form_values(scenario), kind)
    assert [notice["code"] for notice in scenario_document(scenario)["notices"]] == ["totals_only"]


def test_a_dropped_folder_is_named_and_read_without_its_hidden_files():
    files = {
        "run/._model.safetensors": b"\0\5\26\7",
        "run/model.safetensors": BF16,
        "run/optimizer.safetensors": RENAMED,
    }
    assert read(Scenario(), "first", files).ledger.checkpoint.items() >= {"name": "run", "params": 16}.items()
    config = json.dumps(preset_changes("Qwen/Qwen3-8B")["target.config"]).encode()
    assert read(Scenario(), "target", files | {"run/config.json": config}).target.name == "run"
    assert read(Scenario(), "target", {"config.json": config}).target.name == ""


def test_a_silent_hub_is_waited_for_once():
    calls.begin_hub(1, "first", "acme/slow", "huggingface", {})
    (request,) = finish(calls.advance(1))["requests"]
    assert request["timeout_seconds"] == 20
    with pytest.raises(InputError, match="timed out"):
        calls.receive(1, 0, {"failure": "timed_out"})


def test_a_claim_is_tried_on_the_other_packings(tmp_path):
    changes = {"ledger.source": "bundled", "ledger.claimed": "82B"}
    scenario = Scenario().changed(preset_changes("deepseek-ai/DeepSeek-V4-Pro-DSpark") | changes)
    real = read_checkpoint(write_files(tmp_path, v4_inside_target(PRO)))
    for shown in (report(scenario), ledger_report(real, "82B")):
        assert (
            "82B matches the parameters with the scale elements counted as parameters, in its NVFP4" in shown.sentence
        )


def test_the_commands_json_holds_the_claim_and_the_comparison(tmp_path):
    write_files(tmp_path, {"a.safetensors": BF16, "b.safetensors": F16})
    options = ["--compare", str(tmp_path / "b.safetensors"), "--claimed", "32 bytes", "--json"]
    document = json.loads(CliRunner().invoke(app, ["ledger", str(tmp_path / "a.safetensors"), *options]).stdout)
    assert (document["params"], document["claim"]["best"]["label"]) == (16, "the stored bytes")
    assert document["comparison"]["second"]["by_format"][0]["name"] == "F16"


def test_a_dropped_small_model_becomes_an_option():
    config = json.dumps(preset_changes("Qwen3-0.6B")["target.config"]).encode()
    scenario = read(Scenario(), "added", {"tiny/config.json": config, "tiny/model.safetensors": BF16})
    assert (scenario.serving.drafter, scenario.ledger.added["./tiny"]["config"]["hidden_size"]) == ("./tiny", 1024)
