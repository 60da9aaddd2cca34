"""Design rule 6 for data sets: a file gives the clean file's result, or a message that names the cause."""

import base64
import gzip
import json
import random
import subprocess
import sys

import pytest
from data_sets import chat, chats, jsonl, write_jsonl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dspark_calc import InputError
from dspark_calc.datasets.language import language_of
from dspark_calc.datasets.layouts import read_conversation
from dspark_calc.datasets.messages import BadRow
from dspark_calc.loading.data_files import read_prompts

BASE64 = base64.b64encode(random.Random(0).randbytes(600)).decode()
PAIRS = [[message["content"] for message in row["messages"][:2]] for row in chats(6, mean_words=12)]
USAGE = {"prompt_tokens": 20, "completion_tokens": 50}


def user(content):
    return {"role": "user", "content": content}


def said(content):
    return {"role": "assistant", "content": content}


def openai(text):
    choice = {"index": 0, "message": said(text) | {"refusal": None, "annotations": []}, "logprobs": None}
    return {"id": "chatcmpl-1", "object": "chat.completion", "model": "m", "choices": [choice], "usage": USAGE}


def anthropic(text):
    return {"id": "msg_1", "type": "message", **said([{"type": "text", "text": text}]), "usage": USAGE}


def responses(text):
    hidden = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": BASE64}
    message = {"type": "message", **said([{"type": "output_text", "text": text, "annotations": []}])}
    return {"id": "resp_1", "object": "response", "output": [hidden, message], "usage": USAGE}


def gemini(text):
    content = {"role": "model", "parts": [{"text": text, "thoughtSignature": BASE64, "inline_data": None}]}
    return {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": USAGE}


REQUESTS = {
    "columns": lambda text: {"prompt": text},
    "blank columns": lambda text: {"prompt": " ", "instruction": float("nan"), "messages": "[]", "Question": text},
    "messages": lambda text: {"messages": [user(text)], "user": "id-7", "model": "m"},
    "openai": lambda text: {"request": {"model": "m", "messages": [user(text)]}},
    "openai batch": lambda text: {"custom_id": "1", "body": {"model": "m", "messages": [user(text)]}},
    "responses": lambda text: {"request": {"model": "m", "input": [user([{"type": "input_text", "text": text}])]}},
    "responses, text": lambda text: {"request": {"model": "m", "input": text, "reasoning": {"effort": "low"}}},
    "anthropic batch": lambda text: {"params": {"messages": [user([{"type": "text", "text": text}])]}},
    "gemini": lambda text: {"request": {"contents": [{"parts": [{"text": text}]}]}},
    "ollama": lambda text: {"request": {"model": "m", "prompt": text, "context": [1, 2]}},
    "bedrock": lambda text: {"input": {"inputBodyJson": {"messages": [user([{"text": text}])]}}},
    "litellm": lambda text: {"messages": {}, "user": "id-7", "proxy_server_request": {"messages": [user(text)]}},
    "langfuse": lambda text: {"input": [user(text)]},
    "langchain": lambda text: {"inputs": {"messages": [{"type": "human", "data": {"content": text}}]}},
    "opentelemetry": lambda text: {"input": [{"role": "user", "parts": [{"type": "text", "content": text}]}]},
}
REPLIES = {
    "text": str,
    "message": said,
    "openai": openai,
    "completions": lambda text: {"object": "text_completion", "choices": [{"text": text}], "usage": USAGE},
    "openai batch": lambda text: {"status_code": 200, "body": openai(text)},
    "responses": responses,
    "anthropic": anthropic,
    "anthropic batch": lambda text: {"type": "succeeded", "message": anthropic(text)},
    "parts": lambda text: [{"type": "redacted_thinking", "data": BASE64}, {"text": text, "type": "text"}],
    "encoded twice": lambda text: json.dumps(json.dumps(openai(text))),
    "gemini": gemini,
    "ollama chat": lambda text: {"model": "m", "message": said(text), "done": True},
    "ollama generate": lambda text: {"model": "m", "response": text, "done": True, "context": [1, 2]},
    "converse": lambda text: {"output": {"message": said([{"text": text}])}, "usage": USAGE},
    "bedrock": lambda text: {"outputBodyJson": anthropic(text), "outputTokenCount": 5},
    "several draws": lambda text: [text, "another"],
    "several messages": lambda text: [said(text), said("another")],
}
NO_ANSWERS = [
    float("nan"),
    float("inf"),
    "nan",
    True,
    " ",
    BASE64,
    [[1, 2]],
    [101, 102],
    {"score": 3},
    {"error": {"message": "Rate limit"}},
    json.dumps({"error": {"message": "Rate limit"}}),
    json.dumps({"result": "a", "usage": USAGE}),
    json.dumps(openai("a"))[:99],
    repr(openai("a")),
    openai(None),
    f"data: {json.dumps(openai('a'))}",
    [{"object": "chat.completion.chunk", "choices": [{"delta": {"content": "a"}}]}],
    [{"message": said("a"), "done": False}, {"message": said(""), "done": True}],
    said([{"type": "hologram", "data": "a"}]),
]
MEDIA = [
    {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{BASE64}"}},
    {"type": "document", "source": {"type": "base64", "data": BASE64}},
    {"type": "input_file", "file_data": BASE64},
    {"type": "input_audio", "input_audio": {"data": BASE64}},
    {"inlineData": {"mimeType": "image/png", "data": BASE64}},
    {"file_data": {"file_uri": "gs://a/b"}, "text": None},
    {"video": {"source": {"bytes": BASE64}}},
    {"type": "text", "text": f"data:image/png;base64,{BASE64}"},
]


def by_column(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


SAVERS = {
    "lines": jsonl,
    "records": json.dumps,
    "columns": lambda rows: json.dumps({name: dict(enumerate(cells)) for name, cells in by_column(rows).items()}),
    "index": lambda rows: json.dumps(dict(enumerate(rows)), indent=2),
    "split": lambda rows: json.dumps({"columns": [*rows[0]], "index": [], "data": [[*row.values()] for row in rows]}),
    "table": lambda rows: json.dumps({"schema": {"fields": []}, "data": rows}) + "\n\n",
    "lists": lambda rows: json.dumps(by_column(rows)),
    "viewer": lambda rows: json.dumps({"features": [], "rows": [{"row_idx": 0, "row": row} for row in rows]}),
}
PACKERS = [str.encode, lambda text: text.encode("utf-16"), lambda text: gzip.compress(text.encode("utf-8-sig"))]


def as_text(row):
    return {name: json.dumps(cell) if isinstance(cell, dict | list) else cell for name, cell in row.items()}


def read_row(row):
    return read_conversation(json.dumps(row))


@pytest.mark.parametrize("stored", [dict, as_text])
def test_every_request_with_every_reply_gives_the_same_messages(stored):
    for asking, request in REQUESTS.items():
        for replying, reply in REPLIES.items():
            if (stored, replying) != (as_text, "several draws"):
                found = read_row(stored(request("Why?") | {"response": reply("Because.")}))
                assert found.messages == [user("Why?"), said("Because.")], (asking, replying)


@pytest.mark.parametrize("reply", ["openai", "gemini", "responses", "ollama chat", "ollama generate", "converse"])
def test_a_replys_own_keys_may_stand_in_the_row(reply):
    assert read_row({"messages": [user("Why?")]} | REPLIES[reply]("Because.")).messages[1] == said("Because.")


def test_a_reply_without_its_request_says_so():
    with pytest.raises(BadRow, match="a reply in “response”, but not its request"):
        read_row({"custom_id": "1", "response": REPLIES["openai batch"]("Because.")})


@pytest.mark.parametrize("answer", NO_ANSWERS, ids=lambda answer: str(answer)[:30])
def test_what_is_no_answer_is_refused_with_its_key(answer):
    with pytest.raises(BadRow, match="“response”"):
        read_row({"prompt": "Why?", "response": answer})


@pytest.mark.parametrize("answer", ['{"role": "admin", "age": 3}', '{"type": "user"}', "[]", '["a", "b"]', "ACGT" * 99])
def test_an_answer_may_itself_be_json_or_one_long_word(answer):
    assert read_row({"prompt": '{"input": 1}', "response": answer}).messages == [user('{"input": 1}'), said(answer)]


@pytest.mark.parametrize("part", MEDIA, ids=lambda part: str(part)[:30])
def test_media_of_any_vendor_counts_as_nothing(part):
    found = read_row(chat([part, {"type": "text", "text": "What?"}], "A cat."))
    assert (found.messages, found.has_media) == ([user("What?"), said("A cat.")], True)


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    *(st.sampled_from(list(forms)) for forms in (REQUESTS.values(), REPLIES.values(), SAVERS.values(), PACKERS)),
    st.lists(st.sampled_from(NO_ANSWERS), max_size=2),
    st.none() | st.floats(0, 1),
)
def test_a_file_gives_the_clean_result_or_names_the_cause(read, request_of, reply_of, saved, packed, spoiled, cut):
    replies = [*(reply_of(answer) for _, answer in PAIRS), *spoiled]
    prompts = [*(prompt for prompt, _ in PAIRS), *["Why?"] * len(spoiled)]
    content = packed(
        saved([request_of(one) | {"response": reply} for one, reply in zip(prompts, replies, strict=True)])
    )
    if cut is None:
        summary = read(content, None)
        assert (summary.samples, summary.bad_rows) == (len(PAIRS), len(spoiled))
    else:
        try:
            summary = read(content[: int(cut * len(content))], None)
        except InputError:
            return
    # A file that is cut off has lost its last rows, but none is read as something else.
    assert summary.changes == read([chat(*pair) for pair in PAIRS[: summary.samples]], None).changes


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with ulimit")
def test_the_row_limit_counts_bytes_and_holds_under_a_cap_on_memory(tmp_path):
    draw = random.Random(0)
    signs = "".join(map(chr, draw.choices(range(0x4E00, 0x9FFF), k=5_000_000)))
    path = write_jsonl(tmp_path / "large", [chat("a", signs * 3), chat("a", signs)])
    script = "import sys, dspark_calc; found = dspark_calc.read_data_set(sys.argv[1]); print(found.first_bad_row)"
    command = ["sh", "-c", 'ulimit -v 1000000 && exec "$@"', "sh", sys.executable, "-c", script, path]
    assert subprocess.check_output(command, text=True).startswith("line 1 is longer than the limit of 16 MB")


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("The café is closed, but you can try the one on Rue de la Paix.", "english"),
        ("def add(a, b):\n    c = a + b\n    print(c)", "english"),
        ("1 + 2 = 3", "english"),
        ("你可以用 Python 的 sorted 函数对列表排序，例如 sorted(items)。", "chinese"),
        ("リストを並べ替えるには、関数を使用します。", "other"),
        ("Чтобы отсортировать список, используйте sorted.", "other"),
        ("Para ordenar una lista, usa la función que devuelve una copia.", "other"),
        ("Um die Liste zu sortieren, ist eine Funktion nötig.", "other"),
    ],
)
def test_the_answers_set_the_language(read, text, language):
    assert language_of(text) == language
    assert read([chat("Answer this question, in the same words as the last.", text)], None).language == language


def test_prompts_need_no_answers_and_come_once_from_across_the_file(tmp_path):
    rows = [{"question_id": number, "turns": [f"Q{number % 500}", "And then?"]} for number in range(1000)]
    prompts = read_prompts(write_jsonl(tmp_path / "prompts", [{"id": 1}, *rows]), 50)
    numbers = {int(message["content"][1:]) for (message,) in prompts}
    assert (len(numbers), min(numbers) < 50, max(numbers) > 450) == (50, True, True)
    with pytest.raises(InputError, match="line 1 has the keys “id”"):
        read_prompts(write_jsonl(tmp_path / "none", [{"id": 1}]), 50)


def test_a_prompt_ends_at_the_last_user_turn_and_holds_only_text(tmp_path):
    call = {"role": "tool_call", "content": '{"name": "add", "arguments": {"a": 1}}'}
    turns = [user([MEDIA[0], {"text": "a"}]), call, {"role": "tool_response", "content": "2"}, user("b"), said("c")]
    (prompt,) = read_prompts(write_jsonl(tmp_path / "agent", [{"messages": turns}]), 5)
    assert prompt == [user("a"), said(call["content"]), user("2\nb")]
