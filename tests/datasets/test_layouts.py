import json
from contextlib import suppress

import pytest
from data_sets import chat
from hypothesis import given, settings
from hypothesis import strategies as st

from dspark_calc.datasets.chat import plain_parts
from dspark_calc.datasets.layouts import read_conversation
from dspark_calc.datasets.messages import BadRow, with_parsed_arguments

QUESTION, ANSWER = chat("Why?\nBe brief.", "Because.")["messages"]
ASKED = QUESTION["content"]
CALL = {"name": "add", "arguments": {"a": 1}}


def messages(row):
    return read_conversation(json.dumps(row)).messages


@pytest.mark.parametrize(
    "row",
    [
        {"conversations": [{"from": "human", "value": ASKED}, {"from": "gpt", "value": "Because.", "weight": 1}]},
        {"conversations": [QUESTION, ANSWER | {"tool_calls": None, "reasoning_content": None}]},
        {"prompt": ASKED, "response": "Because.", "messages": None},
        {"Question": ASKED, "Answer": "Because."},
        {"input": ASKED, "output": "Because."},
        {"instruction": "Why?", "input": "Be brief.", "output": "Because."},
        {"problem": ASKED, "solution": "Because.", "answer": 42},
        {"prompt": [QUESTION], "completion": [ANSWER]},
        {"prompt": ASKED, "chosen": [QUESTION, ANSWER], "rejected": []},
        {"messages": [QUESTION], "response": {"choices": [{"message": ANSWER}]}},
        {"messages": [QUESTION, ANSWER], "answer": "a label"},
        chat([{"type": "text", "text": "Why?\n"}, {"type": "text", "text": "Be brief."}], "Because."),
    ],
)
def test_each_layout_gives_the_same_messages(row):
    assert messages(row) == [QUESTION, ANSWER]


def test_a_system_column_and_a_history_come_first():
    row = {"system": "Be kind.", "history": [["a", "b"]], "instruction": "c", "output": 4}
    assert messages(row) == [{"role": "system", "content": "Be kind."}, *chat("a", "b", "c", "4")["messages"]]


@pytest.mark.parametrize(
    "answer",
    [
        {"content": "Because.", "reasoning_content": "Hm."},
        {"content": "Because.", "reasoning": "Hm."},
        {"content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Because."}]},
        {"content": [{"text": "Hm.", "thought": True}, {"text": "Because."}]},
        {"content": [{"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "x"}}}, {"text": "Because."}]},
    ],
)
def test_reasoning_goes_under_both_names_that_templates_read(answer):
    found = messages({"messages": [QUESTION, ANSWER | answer]})[1]
    assert found == ANSWER | {"reasoning_content": "Hm.", "thinking": "Hm."}


@pytest.mark.parametrize(
    "turns",
    [
        [
            {"role": "assistant", "content": None, "tool_calls": [{"function": CALL | {"arguments": '{"a": 1}'}}]},
            {"role": "tool", "content": "2"},
        ],
        [{"role": "assistant", "function_call": CALL}, {"role": "function", "content": 2}],
        [{"role": "tool_call", "content": json.dumps(CALL)}, {"role": "tool_response", "content": "2"}],
        [{"type": "function_call", **CALL}, {"type": "function_call_output", "output": "2"}],
        [
            {"role": "model", "parts": [{"functionCall": {"name": "add", "args": {"a": 1}}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "add", "response": 2}}]},
        ],
        [
            {"role": "assistant", "content": [{"toolUse": {"name": "add", "input": {"a": 1}}}]},
            {"role": "user", "content": [{"toolResult": {"content": [{"json": 2}]}}]},
        ],
        [{"from": "function_call", "value": json.dumps(CALL)}, {"from": "observation", "value": "2"}],
        [
            {"role": "assistant", "content": [{"type": "tool_use", "name": "add", "input": {"a": 1}}]},
            {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "text", "text": "2"}]}]},
        ],
    ],
)
def test_each_form_of_a_tool_call_is_read(turns):
    _, call, result = messages({"messages": [QUESTION, *turns]})
    assert with_parsed_arguments(call)["tool_calls"][0]["function"].items() >= CALL.items()
    assert result == {"role": "tool", "content": "2"}


def test_an_image_is_not_counted_as_text_and_is_reported(read):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 9999}}
    summary = read([chat([image, {"type": "text", "text": "What?"}], "A cat.")])
    assert summary.changes == read([chat("What?", "A cat.")]).changes
    assert [notice.code for notice in summary.notices] == ["media"]


KEYS = "messages role from content type text tool_calls function prompt response history choices tools system thinking"
NAMES = st.sampled_from([*KEYS.split(), "user", "assistant", "function_call", "tool_use", "tool_result", ""])
VALUES = st.recursive(
    NAMES | st.sampled_from([None, 3, QUESTION, ANSWER]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)
EXTRAS = st.dictionaries(NAMES, VALUES, max_size=2)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from(["messages", "prompt"]), EXTRAS, EXTRAS)
def test_any_row_is_read_with_an_answer_or_called_bad(column, in_row, in_answer):
    row = {column: [QUESTION], "response": ANSWER | in_answer} | in_row
    with suppress(BadRow):
        assert any(part.is_answer for part in plain_parts(read_conversation(json.dumps(row)), framed=True))
