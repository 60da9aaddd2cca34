"""A row in any of the usual layouts, as the messages that a chat template takes."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pydantic_core import from_json

from dspark_calc.core.errors import InputError, quoted

Message = dict[str, Any]
ASSISTANT = "assistant"

# The first of each that a row holds is taken.
_MESSAGE_COLUMNS = ("messages", "conversations", "conversation", "dialogue", "chat")
_PROMPT_COLUMNS = ("prompt", "instruction", "question", "query", "problem", "input", "inputs", "user")
_ANSWER_COLUMNS = ("response", "completion", "output", "solution", "answer", "chosen", "targets", "assistant")
_CONTEXT_COLUMNS = ("input", "context")
_SYSTEM_COLUMNS = ("system", "system_prompt")
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_COLUMNS = {
    *(_MESSAGE_COLUMNS + _PROMPT_COLUMNS + _ANSWER_COLUMNS + _CONTEXT_COLUMNS + _SYSTEM_COLUMNS + _REASONING_KEYS),
    *("history", "tools", "chat_template_kwargs"),
}
_ROLES = {
    alias: role
    for role, aliases in {
        "system": ("system", "developer"),
        "user": ("user", "human"),
        ASSISTANT: (ASSISTANT, "gpt", "chatgpt", "model", "bot", "ai", "bing", "bard", "function_call"),
        "tool": ("tool", "function", "observation", "ipython", "function_response"),
    }.items()
    for alias in aliases
}
_KEYS_NAMED = 12


class BadRow(Exception):
    """Its text ends a sentence that starts with the row's place."""


class UnknownLayout(BadRow):
    def __init__(self, keys: Iterable[str]) -> None:
        names = [quoted(key) for key in keys]
        found = ", ".join(names[:_KEYS_NAMED]) + ("…" if names[_KEYS_NAMED:] else "")
        super().__init__(
            f"has {f'the keys {found}' if names else 'no keys'}, which is no known layout. A row needs “messages”, "
            "“conversations”, or a prompt and a response, such as “prompt” and “response” or “instruction” and “output”"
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
    names = list(columns)
    known = {_plain_key(name) for name in names}
    has_answer = not known.isdisjoint(_ANSWER_COLUMNS)
    if known.isdisjoint(_MESSAGE_COLUMNS) and "chosen" not in known and not (has_answer and known & {*_PROMPT_COLUMNS}):
        raise InputError(f"No conversation was found: {quoted(file_name)} {UnknownLayout(names)}.")
    return [name for name in names if _plain_key(name) in _COLUMNS]


def read_conversation(text: str) -> Conversation:
    """Raises BadRow."""
    found = _parse(text)
    if isinstance(found, list):
        found = {"messages": found}
    if not isinstance(found, dict):
        raise BadRow("is not a JSON object")
    row = {_plain_key(key): value for key, value in found.items() if value is not None}
    columns, turns = _turns(row)
    if not columns:
        raise UnknownLayout(found)
    media: list[object] = []
    messages = [message for turn in turns for message in _messages(turn, media)]
    if not any(map(_is_answer, messages[1:])):
        raise BadRow("has no answer to a prompt")
    system = row.get(_first(row, _SYSTEM_COLUMNS))
    if system and messages[0]["role"] != "system":
        messages[:0] = _messages({"role": "system", "content": system}, media)
    options, tools = _unpacked(row.get("chat_template_kwargs")), _unpacked(row.get("tools"))
    variables = {key: value for key, value in options.items() if value is not None} if isinstance(options, dict) else {}
    if tools and isinstance(tools, list):
        variables["tools"] = tools
    return Conversation(messages, columns, variables, bool(media))


def with_parsed_arguments(message: Message) -> Message:
    """OpenAI's format holds a call's arguments as JSON text, and some templates need the object."""
    calls = [
        call | {"function": call["function"] | {"arguments": _unpacked(call["function"].get("arguments") or {})}}
        for call in message.get("tool_calls", ())
    ]
    return message | {"tool_calls": calls} if calls else message


def _parse(text: str) -> Any:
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


def _unpacked(value: Any) -> Any:
    """Tables often keep a nested value as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return from_json(value)
        except ValueError:
            pass
    return value


def _plain_key(key: str) -> str:
    return key.strip().lower()


def _first(row: dict[str, Any], keys: Iterable[str]) -> str:
    for key in keys:
        if key in row:
            return key
    return ""


def _is_dialogue(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(turn, dict) and _role_of(turn) for turn in value[:1])


def _role_of(turn: Message) -> object:
    return turn.get("role") or turn.get("from")


def _turns(row: dict[str, Any]) -> tuple[tuple[str, ...], list[Any]]:
    """The columns that hold the conversation, and its turns as they stand there."""
    answer = _first(row, _ANSWER_COLUMNS)
    if prompt := _first(row, _MESSAGE_COLUMNS):
        turns = _unpacked(row[prompt])
        if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
            raise BadRow(f"has {quoted(prompt)} that is not a list of messages")
        if not answer or (turns and _ROLES.get(str(_role_of(turns[-1])).lower()) == ASSISTANT):
            return (prompt,), turns
    elif _is_dialogue(row.get(answer)) and len(row[answer]) > 1 and _role_of(row[answer][0]) != ASSISTANT:
        return (answer,), row[answer]
    elif (prompt := _first(row, _PROMPT_COLUMNS)) and answer:
        turns = row[prompt] if _is_dialogue(row[prompt]) else _prompt_turns(row, prompt)
    else:
        return (), []
    return (prompt, answer), [*turns, *_answer_turns(row, answer)]


def _prompt_turns(row: dict[str, Any], column: str) -> list[Message]:
    history = row.get("history")
    turns = [
        {"role": role, "content": content}
        for pair in (history if isinstance(history, list) else ())
        if isinstance(pair, list)
        for role, content in zip(("user", ASSISTANT), pair, strict=False)
    ]
    context = [row[key] for key in _CONTEXT_COLUMNS if key != column and isinstance(row.get(key), str) and row[key]]
    content = "\n".join([row[column], *context]) if isinstance(row[column], str) else row[column]
    return [*(history if history and _is_dialogue(history) else turns), {"role": "user", "content": content}]


def _answer_turns(row: dict[str, Any], column: str) -> list[Any]:
    answer = row[column]
    if isinstance(answer, dict) and isinstance(choices := answer.get("choices"), list) and choices:
        # A logged reply of the chat API.
        return [choices[0].get("message") if isinstance(choices[0], dict) else None]
    if _is_dialogue(turns := answer if isinstance(answer, list) else [answer]):
        return turns
    return [{"role": ASSISTANT, "content": answer, "reasoning": row.get(_first(row, _REASONING_KEYS))}]


def _messages(turn: object, media: list[object]) -> Iterator[Message]:
    """One message, after any tool results that its content holds. Parts that are not text go to `media`."""
    if not isinstance(turn, dict) or not isinstance(speaker := _role_of(turn), str):
        raise BadRow("has a message without “role” or “from”")
    if not (role := _ROLES.get(speaker) or _ROLES.get(_plain_key(speaker))):
        raise BadRow(f"has a message with the unknown role {quoted(speaker)}")
    content = turn.get("content")
    if len(turn) == 2 and isinstance(content, str) and speaker != "function_call":
        yield {"role": role, "content": content}
        return
    content = _first_value(turn, ("content", "value", "text", "parts"))
    reasoning = _first_value(turn, _REASONING_KEYS)
    calls = _unpacked(turn.get("tool_calls") or turn.get("function_call")) or []
    if speaker == "function_call" and isinstance(called := _unpacked(content), dict | list):
        content, calls = "", called
    calls = [*calls] if isinstance(calls, list) else [calls]
    text, thoughts = "", reasoning if isinstance(reasoning, str) else ""
    results: list[Any] = []
    parts: list[Any] = content if isinstance(content, list) else [content]
    for part in parts:
        match part:
            case {"type": "thinking" | "reasoning"}:
                thoughts += _text(_first_value(part, ("thinking", "text", "reasoning")))
            case {"type": "tool_use"}:
                calls.append({"id": part.get("id"), "name": part.get("name"), "arguments": part.get("input")})
            case {"type": "tool_result"}:
                result = {"role": "tool", "content": part.get("content"), "tool_call_id": part.get("tool_use_id")}
                results += _messages(result, media)
            case {"text": str(words)}:
                text += words
            case {"type": str(kind)} if kind.removeprefix("input_").startswith(("image", "audio", "video", "file")):
                media.append(part)
            case _:
                text += _text(part)
    yield from results
    message = {key: turn[key] for key in ("name", "tool_call_id") if turn.get(key) is not None}
    message |= {"role": role, "content": text}
    if thoughts:
        # As transformers does, for templates read one name or the other.
        message |= {"reasoning_content": thoughts, "thinking": thoughts}
    if calls:
        message["tool_calls"] = [_tool_call(call) for call in calls]
    if text or not results:
        yield message


def _first_value(holder: dict[str, Any], keys: Iterable[str]) -> Any:
    for key in keys:
        if (value := holder.get(key)) is not None:
            return value
    return None


def _text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _tool_call(call: object) -> Message:
    if not isinstance(call, dict):
        raise BadRow("has a tool call that is not an object")
    return call if isinstance(call.get("function"), dict) else {"type": "function", "function": call}


def _is_answer(message: Message) -> bool:
    return message["role"] == ASSISTANT and bool(message["content"] or "tool_calls" in message or "thinking" in message)
