"""A data set on the page: the same figures as the command's, from a reader that loads with the first file."""

import gzip
import json

import pyarrow
import pytest
from data_sets import agent_chats, chats, jsonl, write_jsonl, write_tokenizer
from playwright.sync_api import expect
from pyarrow import parquet

from dspark_calc import read_permalink
from dspark_calc.loading.data_files import read_data_set

ROWS = [{"tools": None} | row for row in chats(60) + agent_chats(10)]
KEYS = ("mean_tokens", "max_tokens", "answer_share", "lookup_length")
READ_TIMEOUT_MS = 60_000


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return write_tokenizer(tmp_path_factory.mktemp("tokenizer"))


@pytest.fixture
def data(tmp_path):
    return write_jsonl(tmp_path / "<i>private.jsonl", ROWS)


def choose(page, *files):
    page.locator("#data-files").set_input_files(files)


def expect_figures(page, summary):
    for key in KEYS:
        figure = page.locator(f"#data-summary [data-figure={key}]")
        expect(figure).to_have_attribute("data-value", str(getattr(summary, key)), timeout=READ_TIMEOUT_MS)


def test_a_file_is_estimated_then_counted_with_the_targets_tokenizer_and_fills_the_form(
    open_page, mock_hub, data, tokenizer, axe_violations
):
    mock_hub.add("Qwen/Qwen3-4B", {path.name: path.read_bytes() for path in tokenizer.iterdir()})
    page = open_page("view=train")
    choose(page, data)
    expect_figures(page, read_data_set(data))
    expect(page.locator("#data-summary")).to_contain_text("Tokens are estimated")
    expect(page.locator(".data-name b")).to_have_text(data.name)
    assert mock_hub.requests == []
    assert [line for line in axe_violations(page) if "data-" in line] == []

    page.click("#data-fetch")
    summary = read_data_set(data, tokenizer)
    expect_figures(page, summary)
    assert {request.method for request in mock_hub.requests} == {"GET"}
    before = page.url
    page.click("#data-use")
    expect(page).not_to_have_url(before)
    scenario = read_permalink(page.url)
    assert scenario == scenario.changed(summary.changes)
    assert scenario.data.samples == 70
    assert "private" not in repr(scenario)


def test_each_format_gives_the_commands_figures_with_a_dropped_tokenizer(open_page, tmp_path, tokenizer):
    files = {name: tmp_path / name for name in ("a.json.gz", "snappy", "zstd")}
    files["a.json.gz"].write_bytes(gzip.compress(json.dumps(ROWS[:30]).encode()))
    for start, codec in enumerate(("snappy", "zstd")):
        table = pyarrow.Table.from_pylist([row | {"id": 2**60} for row in ROWS[start:]])
        parquet.write_table(table, files[codec], compression=codec, row_group_size=16)
    page = open_page("view=train")
    choose(page, *tokenizer.iterdir())
    expect(page.locator("#data-status")).to_contain_text("Now drop a data set")
    for paths in [*([path] for path in files.values()), sorted(files.values())]:
        choose(page, *paths)
        expect_figures(page, read_data_set(paths, tokenizer))


def test_a_wrong_file_says_why(open_page, mock_hub, tmp_path, data):
    page = open_page("view=train")
    for name, content, message in [
        ("a.jsonl", '{"id": 1, "body": "a"}', "“id”, “body”"),
        ("a.parquet", "PAR1 and no more", "damaged or cut-off Parquet"),
        ("tokenizer_config.json", "{}", "together with"),
    ]:
        (tmp_path / name).write_text(content)
        choose(page, tmp_path / name)
        expect(page.locator("#data-problem")).to_contain_text(message)
    choose(page, data)
    page.click("#data-fetch")
    expect(page.locator("#data-problem")).to_contain_text("has no model named Qwen/Qwen3-4B")
    (tmp_path / "tokenizer.json").write_text("{}")
    choose(page, tmp_path / "tokenizer.json")
    expect(page.locator("#data-problem")).to_contain_text("not a valid tokenizer.json")
    expect_figures(page, read_data_set(data))


def test_the_page_answers_edits_during_a_long_read_which_can_be_cancelled(open_page, tmp_path, data):
    long_file = tmp_path / "long.jsonl.gz"
    long_file.write_bytes(gzip.compress(jsonl(ROWS).encode() * 20) * 400)
    page = open_page("view=train")
    choose(page, long_file)
    expect(page.locator("#data-status")).to_contain_text("Reading long")
    cache = page.locator("#answer [data-figure=cache_bytes]")
    before = cache.get_attribute("data-value")
    page.fill("[name='data.samples']", "1000")
    expect(cache).not_to_have_attribute("data-value", before)
    page.click("#data-cancel")
    expect(page.locator("#data-status")).to_contain_text("Cancelled")
    choose(page, data)
    expect_figures(page, read_data_set(data))


def test_the_reader_is_no_part_of_the_first_load(new_page, open_page, host, data):
    def fetched():
        return {target.rpartition("/")[2] for target, _ in host.bodies}

    page = open_page(f"{host.url}#view=train", on=new_page(service_workers="block"))
    later = {"data.bin", "panel.js", "panel.css", "reading.js"}
    assert fetched().isdisjoint({*later, "tokenizers.js", "parquet.js"})
    choose(page, data)
    expect_figures(page, read_data_set(data))
    assert later <= fetched()
    assert fetched().isdisjoint({"tokenizers.js", "parquet.js"})
