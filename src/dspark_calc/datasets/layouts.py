"""Where a row keeps its conversation: in the usual columns, or in a logged request and its reply."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from pydantic_core import from_json

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.datasets.messages import (
    ASSISTANT,
    MEDIA_KEYS,
    NO_TEXT,
    REASONING_KEYS,
    BadRow,
    Message,
    Transcript,
    described,
    fields,
    first,
    first_name,
    is_blank,
    plain_name,
    role_of,
    unpacked,
)

MAX_ROW_BYTES = 16_000_000
TOO_LONG = f"is longer than the limit of {MAX_ROW_BYTES / 1e6:g} MB for one row (save a larger table as JSONL)"

# By their plain names. The first of each that a row fills is taken.
_MESSAGE_COLUMNS = ("messages", "conversations", "conversation", "dialogue", "chat", "contents", "inputmessages")
_PROMPT_COLUMNS = (
    "prompt",
    "instruction",
    "question",
    "query",
    "problem",
    "input",
    "inputs",
    "inputtext",
    "user",
    "turns",
)
_REQUEST_COLUMNS = ("request", "requestbody", "body", "params", "modelinput", "inputbodyjson", "proxyserverrequest")
_ANSWER_COLUMNS = (
    *("response", "completion", "output", "solution", "answer", "chosen", "targets", "assistant", "reply", "responses"),
    *("outputs", "responsebody", "modeloutput", "outputbodyjson", "preferredoutput", "outputmessages"),
    *("outputtext", "generatedtext", "generation", "completions"),
)
_REPLY_KEYS = ("choices", "candidates", "message", "content")
"""Where a reply's own keys stand in the row, beside its request's."""
_CONTEXT_COLUMNS = ("input", "context")
_SYSTEM_COLUMNS = ("system", "systemprompt", "systeminstruction", "instructions")
_SIGNS_OF_A_REQUEST = {"model", "messages", "contents", "inputbodyjson"}
_ASKING = (*_MESSAGE_COLUMNS, *_REQUEST_COLUMNS, *_PROMPT_COLUMNS)
COLUMNS = {
    *(*_ASKING, *_ANSWER_COLUMNS, *_CONTEXT_COLUMNS, *_SYSTEM_COLUMNS, *REASONING_KEYS),
    *(*_REPLY_KEYS, "history", "tools", "chattemplatekwargs"),
}
# A logged request or reply that is not whole JSON: cut off, streamed, or printed by Python.
_LOG_AS_TEXT = re.compile(
    r"""\s*(data: ?\{|event: ?\w+[._]\w|(ChatCompletion|Message|Response|ModelResponse)\(id=|"""
    r"""\[?\s*\{\s*["'](role|messages|choices|candidates|id["']: ?["'](chatcmpl-|msg_|resp_)[^"']*|model["'].{1,99}"""
    r"""["'](messages|created_at))["'])"""
)
_DEEPEST_WRAPPING = 4
_ASKERS = ("system", "user")


class UnknownLayout(BadRow):
    def __init__(self, row: dict[str, Any]) -> None:
        super().__init__(
            f"has {described(row)}, which is no known layout. A row needs “messages”, “conversations”, or a prompt "
            "and a response, such as “prompt” and “response” or “request” and “response”"
        )


class Conversation(NamedTuple):
    messages: list[Message]
    columns: tuple[str, ...]
    """The keys that held it."""
    variables: dict[str, Any]
    """What else its template is given, such as `tools`."""
    has_media: bool


def columns_to_read(columns: Iterable[str], file_name: str) -> list[str]:
    """Of a Parquet file's columns, those that a conversation can come from. Raises InputError."""
    names = {name: plain_name(name) for name in columns}
    if {*_ASKING, "chosen"}.isdisjoint(names.values()):
        raise InputError(f"No conversation was found: {quoted(file_name)} {UnknownLayout(names)}.")
    return [name for name, plain in names.items() if plain in COLUMNS]


def read_conversation(text: str, *, needs_answer: bool = True) -> Conversation:
    """Raises BadRow."""
    found = parsed(text)
    if isinstance(found, list):
        found = {"messages": found}
    if not isinstance(found, dict):
        raise BadRow("is not a JSON object")
    row, transcript = fields(found), Transcript()
    spelled = {plain_name(key): key for key in found}
    if "user" in row and spelled.keys() & {*_MESSAGE_COLUMNS, *_REQUEST_COLUMNS}:
        del row["user"]  # In a log it is an id.
    column, field, request = _request_in(row)
    answer = first_name(row, _ANSWER_COLUMNS)
    if not answer and (inline := first_name(row, _REPLY_KEYS)) and _is_reply(row):
        answer, row = inline, row | {inline: row}
    reply = _reply_turns(row[answer], row, spelled[answer]) if answer else []
    if reply[1:] and role_of(reply[0]) != ASSISTANT and not first(request, _MESSAGE_COLUMNS):
        # A preference set's chosen answer repeats its prompt.
        column, field, answer, request = answer, "messages", "", request | {"messages": reply}
    if not column:
        empty = next((spelled[name] for name in _ASKING if name in spelled and name not in row), None)
        if not empty and _is_reply(row.get(answer)):
            raise BadRow(f"has a reply in {quoted(spelled[answer])}, but not its request. Join the two in each row")
        raise BadRow(f"has no prompt: {quoted(empty)} is {described(found[empty])}") if empty else UnknownLayout(found)
    turns = _request_turns(request, field, spelled[column])
    if (system := first(request, _SYSTEM_COLUMNS)) and role_of(turns[0]) != "system":
        parts = held["parts"] if isinstance(held := unpacked(system), dict) and "parts" in held else system
        transcript.add([{"role": "system", "content": parts}], "system")
    transcript.add(turns, spelled[column])
    messages = transcript.messages
    # Beside a whole conversation, an "answer" is a label. A logged reply follows whatever its request ends in.
    if reply and answer and (messages[-1]["role"] != ASSISTANT or _is_reply(unpacked(row[answer]))):
        transcript.add(reply, spelled[answer])
    else:
        answer = ""
    has_media = transcript.has_media or not request.keys().isdisjoint(MEDIA_KEYS)
    if not has_media and not any(message["content"].strip() for message in messages if message["role"] in _ASKERS):
        raise BadRow(f"has no prompt in {quoted(spelled[column])}")
    if needs_answer and not any(map(_is_answer, messages[1:])):
        empty = next((spelled[name] for name in _ANSWER_COLUMNS if name in spelled), None)
        cause = f"{quoted(empty)} holds {described(found[empty])}" if empty else f"it has {described(found)}"
        raise BadRow(f"has no answer to a prompt: {cause}")
    columns = tuple(spelled[name] for name in (column, answer) if name)
    return Conversation(messages, columns, _variables(request), has_media)


def parsed(text: str) -> Any:
    if len(text) > MAX_ROW_BYTES / 4 and len(text.encode(errors="replace")) > MAX_ROW_BYTES:
        raise BadRow(TOO_LONG)
    try:
        # Files that were joined end to end have a byte-order mark inside.
        return from_json(text.strip().lstrip("\ufeff").removesuffix(","))
    except TypeError:
        raise BadRow("is not text in UTF-8") from None
    except ValueError as error:
        fault = str(error).partition(" at line ")[0]
        if fault.startswith("EOF"):
            raise BadRow("is cut off") from None
        raise BadRow(f"is not valid JSON ({fault}): {quoted(text.strip())}") from None


def _variables(request: dict[str, Any]) -> dict[str, Any]:
    options = unpacked(request.get("chattemplatekwargs"))
    variables = {key: value for key, value in options.items() if value is not None} if isinstance(options, dict) else {}
    tools = unpacked(first(request, ("tools", "functions", "toolconfig")))
    tools = tools.get("tools") if isinstance(tools, dict) else tools
    return variables | ({"tools": tools} if tools and isinstance(tools, list) else {})


def _is_dialogue(value: object) -> bool:
    return isinstance(value, list) and any(map(role_of, value))


def _request_in(row: dict[str, Any], depth: int = 0) -> tuple[str, str, dict[str, Any]]:
    """The column that asks, the field that holds the prompt, and the fields of the row and of a request in it."""
    for column in filter(row.__contains__, _ASKING):
        value = unpacked(row[column])
        if is_blank(value):
            continue
        inner = fields(value) if isinstance(value, dict) else {}
        # JSON text can be the prompt itself, unless it names a model or holds messages.
        may_wrap = value is row[column] or column in _REQUEST_COLUMNS or inner.keys() & _SIGNS_OF_A_REQUEST
        if inner and may_wrap and depth < _DEEPEST_WRAPPING and (wrapped := _request_in(inner, depth + 1))[0]:
            return column, wrapped[1], {name: row[name] for name in row if name not in _ASKING} | wrapped[2]
        if column not in _REQUEST_COLUMNS:
            return column, column, row
        if _is_dialogue(value) or (
            column == "request" and isinstance(value, str) and row.keys().isdisjoint(_PROMPT_COLUMNS)
        ):
            return column, "prompt", row | {"prompt": value}
    return "", "", row


def _request_turns(request: dict[str, Any], column: str, spelling: str) -> list[Any]:
    prompt = request[column]
    value = unpacked(prompt)
    if _is_dialogue(value) or (column in _MESSAGE_COLUMNS and value and isinstance(value, list)):
        return list(value)
    if role_of(value) in ("user", "system"):
        return [value]
    _refuse_broken_log(value, spelling)
    if column in _MESSAGE_COLUMNS and column != "contents":
        raise BadRow(f"has {quoted(spelling)} that is not a list of messages")
    if isinstance(prompt, list) and all(isinstance(text, str) for text in prompt):
        # A benchmark's later turns follow answers that it does not hold.
        if prompt[1:] and column != "turns":
            raise BadRow(f"has {len(prompt):,} texts in {quoted(spelling)}, in place of one prompt")
        prompt = prompt[0]
    parts = prompt if isinstance(prompt, list) else [prompt]
    for name in (name for name in _CONTEXT_COLUMNS if name in request and name != column):
        context = request[name]
        # Beside a whole prompt, a context that is no text is a log's own, or Ollama's token ids.
        if (column, name) == ("prompt", "context") and not isinstance(context, str):
            continue
        for passage in context if isinstance(context, list) else [context]:
            parts = [*parts, "\n", passage]
    return [
        *_history(unpacked(request.get("history", []))),
        {"role": "user", "content": parts if parts[1:] else prompt},
    ]


def _history(history: Any) -> list[Any]:
    if _is_dialogue(history):
        return list(history)
    if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        raise BadRow("has “history” that is not a list of messages, or of pairs of a prompt and its answer")
    return [
        {"role": role, "content": content}
        for pair in history
        for role, content in zip(("user", ASSISTANT), pair, strict=True)
    ]


def _inside_reply(value: object) -> Any:
    """The next level of a vendor's reply, or None for anything else."""
    if not isinstance(value, dict):
        return None
    match fields(value):
        case {"choices": [{"message": inner} | {"text": inner}, *_]}:  # OpenAI's chat and completions
            return inner or ""
        case {"candidates": [{"content": dict(content)}, *_]}:  # Gemini
            return {"parts": None} | content | {"role": "model"}
        case {"output": [{"type": str()}, *_] as inner} | {"output": {"message": dict(inner)}}:  # Responses, Converse
            return inner
        case {"message": {"role": str()} as inner} | {"type": "succeeded", "message": inner}:  # Ollama, Anthropic
            return inner
        case {"response": str(text), "done": True} as reply:  # Ollama's generate
            return {"role": ASSISTANT, "content": text, "thinking": reply.get("thinking")}
        case {"outputbodyjson": inner} | {"body": inner, "statuscode": _}:  # Bedrock's logs, OpenAI's batches
            return inner
        case {"content": list(inner), "stopreason": _} | {"generation": str(inner), "stopreason": _}:
            return {"role": ASSISTANT, "content": inner}
    return None


def _is_reply(value: object) -> bool:
    return _inside_reply(value) is not None


def _reply_turns(reply: Any, row: dict[str, Any], spelling: str) -> list[Any]:
    for _ in range(_DEEPEST_WRAPPING + 1):
        value = unpacked(reply)
        alone = value[0] if isinstance(value, list) and value else value
        if isinstance(alone, dict) and (alone.get("done") is False or str(alone.get("object")).endswith(".chunk")):
            raise BadRow(f"has the pieces of a streamed reply in {quoted(spelling)}, in place of the whole reply")
        if isinstance(reply, list) and reply and (isinstance(alone, str) or _is_reply(alone)):
            # Several answers were drawn for one prompt.
            reply = alone
        elif (inner := _inside_reply(value)) is not None:
            reply = inner
        else:
            break
    turns = value if isinstance(value, list) else [value]
    # JSON text can be the answer itself, with a "role" or a "type" of its own.
    if _is_dialogue(turns) and (value is reply or ASSISTANT in map(role_of, turns)):
        are_draws = all(isinstance(turn, dict) and fields(turn).keys() == {"role", "content"} for turn in turns)
        if not any(role_of(turn) is None and isinstance(turn, dict) and "text" in turn for turn in turns):
            return turns[:1] if are_draws and {*map(role_of, turns)} == {ASSISTANT} else turns
    _refuse_broken_log(value, spelling)
    match value:
        case {"error": {"message": _}} | {"usage": {}} | {"usageMetadata": {}} | {"choices": _, "model": _}:
            raise BadRow(f"has a reply without an answer in {quoted(spelling)}, with {described(value)}")
    if isinstance(reply, dict) and "content" in reply and "type" not in reply:
        return [reply | {"role": ASSISTANT}]
    thought = first(row, REASONING_KEYS)
    return [{"role": ASSISTANT, "content": reply} | ({"reasoning": thought} if thought else {})]


def _refuse_broken_log(value: object, spelling: str) -> None:
    if isinstance(value, str) and _LOG_AS_TEXT.match(value):
        if re.match(r"[\s\[]*\{\s*'", value):
            raise BadRow(
                f"has, in {quoted(spelling)}, text that Python printed, which is not JSON. Save it without str()"
            )
        raise BadRow(f"has, in {quoted(spelling)}, a log that is cut off or is not JSON: {quoted(value)}")


def _is_answer(message: Message) -> bool:
    said = message["content"].strip() not in NO_TEXT or "tool_calls" in message or "thinking" in message
    return said and message["role"] == ASSISTANT
