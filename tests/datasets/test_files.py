"""The same conversations give the same figures however they were saved, and a bad file says what is wrong."""

import gzip
import io
import json
import subprocess
import sys

import pyarrow
import pytest
from data_sets import agent_chats, chat, chats, jsonl, write_jsonl
from pyarrow import parquet

from dspark_calc import InputError, Scenario
from dspark_calc.datasets import rows
from dspark_calc.loading.data_files import read_data_set

ROWS = chats(20) + agent_chats(5)
TEXT = jsonl(ROWS)


def as_parquet(found, **options):
    file = io.BytesIO()
    parquet.write_table(pyarrow.Table.from_pylist(found), file, **options)
    return file.getvalue()


SAVED = {
    "array": json.dumps(ROWS),
    "indented array": "\n" + json.dumps(ROWS, indent=2, ensure_ascii=False),
    "array with a row to a line": "[\n" + TEXT.replace("}\n", "},\n") + "]",
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "utf-16": TEXT.encode("utf-16"),
    "blank lines and no last newline": TEXT.replace("\n", "\n \n").strip(),
    "joined files": jsonl(ROWS[:9]) + "\ufeff" + jsonl(ROWS[9:]),
    "gzip": gzip.compress(TEXT.encode()),
    "gzipped array": gzip.compress(json.dumps(ROWS).encode()),
    "joined gzips": gzip.compress(TEXT.encode()[:999]) + gzip.compress(TEXT.encode()[999:]),
    "parquet": as_parquet([{"tools": None, "id": b"\xff"} | row for row in ROWS], row_group_size=7),
    "parquet of JSON text": as_parquet([{key: json.dumps(row.get(key)) for key in ROWS[-1]} for row in ROWS]),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("block_bytes", [rows.BLOCK_BYTES, 333])
def test_every_way_of_saving_gives_the_same(read, monkeypatch, form, block_bytes):
    clean = read(TEXT)
    monkeypatch.setattr(rows, "BLOCK_BYTES", block_bytes)
    assert read(SAVED[form]) == clean
    assert (clean.samples, clean.bad_rows) == (25, 0)


def test_a_line_may_be_a_bare_list_of_messages(read):
    assert read([row["messages"] for row in ROWS[:20]]) == read(ROWS[:20])


def test_a_line_separator_inside_a_text_ends_no_row(read):
    assert read([chat("a\u2028b\x85c", "d")]).bad_rows == 0


def test_shards_add_up_and_a_bad_row_names_its_own(tmp_path, read, tokenizer):
    shards = [write_jsonl(tmp_path / "a", ROWS[:9]), write_jsonl(tmp_path / "b", [*ROWS[9:], 7])]
    summary = read_data_set(shards, tokenizer)
    assert summary.changes == read(ROWS).changes
    assert summary.first_bad_row == "line 17 of “b” is not a JSON object"


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        (b'{"messages": [{"role": "us', "is cut off"),
        (b"{'a': 1}", "is not valid JSON"),
        (b"[" * 100_000, "is not valid JSON (recursion limit"),
        (b'{"prompt": "caf\xe9", "response": "b"}', "is not text in UTF-8"),
        (b'{"prompt": "a", "response": "\\ud83d b"}', "is not valid JSON"),
        (b'{"messages": "hello"}', "has “messages” that is not a list of messages"),
        (b'{"messages": [{"role": "user", "content": "a"}]}', "has no answer"),
        (
            b'{"messages": [{"role": "narrator", "content": "a"}]}',
            "has, in “messages”, a message with the unknown role “narrator”",
        ),
        (b'{"text": "a"}', "has the keys “text”"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_rows_are_counted_and_the_first_is_named(read, line, fault):
    summary = read(jsonl(ROWS[:2]).encode() + b"\n" + line + b"\n" + jsonl(ROWS[2:]).encode() + b"oops")
    assert (summary.samples, summary.bad_rows, summary.changes) == (25, 2, read(ROWS).changes)
    assert summary.first_bad_row.startswith(f"line 4 {fault}")


def test_a_row_past_the_limit_is_skipped_and_the_rest_keep_their_numbers(read, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(rows, "MAX_ROW_BYTES", 9000)
    long_row = jsonl([chat("a", "b" * 30_000)])
    summary = read(jsonl(ROWS[:2]) + long_row + jsonl(ROWS[2:]))
    assert (summary.samples, summary.bad_rows) == (25, 1)
    assert summary.first_bad_row.startswith("line 3 is longer than the limit")
    cutter = rows.RowCutter("data")
    *_, last = (found for found in cutter.feed(f"{long_row}{long_row}third".encode(), last=True) if found.texts)
    assert (last.first_number, last.texts) == (3, ["third"])


def test_a_parquet_row_past_the_limit_is_skipped(read):
    summary = read(as_parquet([*ROWS[:2], chat("a", "字" * 6_000_000), *ROWS[2:20]]))
    assert (summary.samples, summary.bad_rows) == (20, 1)
    assert summary.first_bad_row.startswith("row 3 is longer than the limit")


@pytest.mark.parametrize("end", [-1, -30])
def test_an_array_that_is_cut_off_says_so(read, end):
    summary = read(json.dumps(ROWS)[:end])
    assert summary.samples == (25 if end == -1 else 24)
    assert "cut off" in summary.first_bad_row


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("[]", "no rows"),
        ('{"id": 1, "body": "a"}\n' * 3, "line 1 has the keys “id”, “body”, which is no known layout"),
        (as_parquet([{"id": 1, "page": "a"}]), "has the keys “id”, “page”, which is no known layout"),
        (as_parquet(ROWS)[:-9], "damaged or cut-off Parquet"),
        (gzip.compress(TEXT.encode())[:-99], "gzip file that is cut off"),
        (b"\x1f\x8b not really", "damaged gzip"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("\n<!doctype html>", "HTML"),
        ("prompt,response\na,b\n", "line 1 is not valid JSON.*JSONL, JSON or Parquet"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_file_without_conversations_is_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_missing_file_or_tokenizer_is_named(tmp_path, read):
    with pytest.raises(InputError, match=r"Cannot read .*absent"):
        read_data_set(tmp_path / "absent")
    with pytest.raises(InputError, match="is a folder"):
        read_data_set(tmp_path)
    with pytest.raises(InputError, match=r"Cannot read the tokenizer at .*tokenizer\.json"):
        read(ROWS, tmp_path)
    with pytest.raises(InputError, match=r"not hold a valid tokenizer\.json"):
        read(ROWS, tmp_path / "data")


def test_progress_only_rises_and_can_cancel(tmp_path):
    path, seen = write_jsonl(tmp_path / "data", chats(300)), []
    read_data_set(path, progress=lambda *step: seen.append(step))
    assert seen == sorted(seen, key=lambda step: (step[0] != "Reading", step[1]))
    assert len({share for _, share in seen}) > 5

    def cancel(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        read_data_set(path, progress=cancel)


@pytest.mark.slow
def test_the_command_prints_figures_that_a_scenario_takes(read, tokenizer):
    def run(*options):
        command = [sys.executable, "-c", "from dspark_calc.cli import main; main()", "data", "-", *options]
        return subprocess.run(command, input=TEXT, capture_output=True, encoding="utf-8", check=True).stdout

    printed, summary = json.loads(run("--tokenizer", str(tokenizer), "--json")), read(ROWS)
    for key in "samples", "mean_tokens", "max_tokens", "answer_share", "lookup_length", "changes":
        assert printed[key] == getattr(summary, key)
    scenario = Scenario().changed(printed["changes"])
    assert (scenario.data.samples, scenario.decide.samples_available) == (25, 25)
    assert "Tokens are estimated" in run()


def test_a_csv_and_a_table_of_printed_lists_are_named_for_what_they_are(read):
    with pytest.raises(InputError, match="is a CSV table"):
        list(rows.RowCutter("chats.csv").feed(b"prompt,answer\na,b\n", last=True))
    with pytest.raises(InputError, match="text that Python printed"):
        read(jsonl([{"messages": str(row["messages"])} for row in chats(3)]))
