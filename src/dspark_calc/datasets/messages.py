"""One turn in any vendor's form, as the messages that a chat template takes. What is not recognised is refused."""

import json
import math
import re
from collections.abc import Container, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from dspark_calc.core.errors import quoted

Message = dict[str, Any]
ASSISTANT = "assistant"
REASONING_KEYS = ("reasoningcontent", "thinking", "reasoning")
MEDIA_KEYS = ("image", "images", "audio", "audios", "video", "videos", "document", "inlinedata", "filedata", "imageurl")
NO_TEXT = ("", "nan", "NaN", "redacted-by-litellm")
_CONTENT_KEYS = ("content", "value", "text", "parts", "message", "refusal")
_CALLERS = ("functioncall", "toolcall")
_ROLES = {
    alias: role
    for role, aliases in {
        "system": ("system", "developer"),
        "user": ("user", "human", "prompter"),
        ASSISTANT: (ASSISTANT, "gpt", "chatgpt", "model", "bot", "chatbot", "ai", "bing", "bard", *_CALLERS),
        "tool": ("tool", "function", "observation", "ipython", "functionresponse", "toolresponse"),
    }.items()
    for alias in aliases
}
_PLAIN_SPEAKERS = ("user", ASSISTANT, "system", "human", "gpt")
# The kinds of part. A part's kind is its type, or for Gemini and Bedrock its key.
_TEXTS = ("text", "inputtext", "outputtext", "summarytext", "reasoningtext", "refusal")
_THOUGHTS = ("thinking", "reasoning", "reasoningcontent")
_CALLS = ("tooluse", "servertooluse", "customtoolcall", *_CALLERS)
_RESULTS = ("toolresult", "functionresponse", "functioncalloutput", "customtoolcalloutput", "toolcallresponse")
_UNSEEN = ("redactedthinking", "cachepoint", "thoughtsignature", "stepstart")
_MEDIA = re.compile("image|audio|video|file|document|inlinedata|blob|media")
_DATA_ADDRESS = re.compile(r"data:[\w/+.=;-]{0,99};base64,[\w+/=]*", re.ASCII)
_BASE64 = re.compile(r"(?=.{0,199}[a-z])(?=.{0,199}[A-Z])(?=.{0,199}\d)(?:[A-Za-z\d+/]{60,}+\r?\n?)++[A-Za-z\d+/=\n]*")
_SHORTEST_BASE64 = 200
_KEYS_NAMED = 12


class BadRow(Exception):
    """Its text ends a sentence that starts with the row's place."""


def described(value: object) -> str:
    if isinstance(value, dict):
        names = ", ".join(quoted(key) for key in list(value)[:_KEYS_NAMED]) + "…" * (len(value) > _KEYS_NAMED)
        return f"the keys {names}" if names else "no keys"
    return "a list" if isinstance(value, list) else quoted(value if isinstance(value, str) else json.dumps(value))


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    return name.strip().lower().replace("_", "").replace("-", "").replace(" ", "")


def fields(holder: dict[str, Any]) -> dict[str, Any]:
    """By plain names, so that toolUse is tool_use, and without the blanks that tables fill absent keys with."""
    return {plain_name(key): value for key, value in holder.items() if not is_blank(value)}


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return value.isspace() or value in NO_TEXT
    return math.isnan(value) if isinstance(value, float) else value is None or value == [] or value == {}


def first(found: dict[str, Any], names: Iterable[str]) -> Any:
    return found.get(first_name(found, names))


def first_name(found: Container[str], names: Iterable[str]) -> str:
    for name in names:
        if name in found:
            return name
    return ""


def unpacked(value: Any) -> Any:
    """Tables often keep a nested value as JSON text, and some encode that again."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{", '"[', '"{')):
        with suppress(ValueError):
            return unpacked(from_json(value))
    return value


def role_of(turn: object) -> str | None:
    """None for what is no turn. OpenAI's Responses API has calls, results and reasoning as turns without a role."""
    if not isinstance(turn, dict):
        return None
    if (speaker := turn.get("role")) in _PLAIN_SPEAKERS:
        return _ROLES[speaker]
    found = fields(turn)
    if isinstance(speaker := first(found, ("role", "from")), str):
        return _ROLES.get(plain_name(speaker), speaker)
    kind = plain_name(str(found.get("type")))
    return ASSISTANT if kind in _CALLS or kind in _THOUGHTS else "tool" if kind in _RESULTS else _ROLES.get(kind)


def with_parsed_arguments(message: Message) -> Message:
    """OpenAI's format holds a call's arguments as JSON text, and some templates need the object."""
    calls = [
        call | {"function": call["function"] | {"arguments": unpacked(call["function"].get("arguments") or {})}}
        for call in message.get("tool_calls", ())
    ]
    return message | {"tool_calls": calls} if calls else message


class Transcript:
    """The messages of the turns that were added. Raises BadRow."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.has_media = False
        self._column = ""

    def add(self, turns: Iterable[object], column: str) -> None:
        self._column = column
        for turn in turns:
            if not isinstance(turn, dict):
                raise self._refusal(f"{described(turn)} in place of a message")
            speaker, text = turn.get("role") or turn.get("from"), turn.get("content") or turn.get("value")
            # The commonest forms, at their quickest.
            if len(turn) == 2 and speaker in _PLAIN_SPEAKERS and isinstance(text, str) and text[0] not in '["':
                self._append({"role": _ROLES[speaker], "content": self._without_media(text)})
            else:
                self._add_turn(turn)

    def _add_turn(self, turn: dict[str, Any]) -> None:
        found = fields(turn)
        # LangChain keeps a message's own fields one level down.
        if isinstance(inner := first(found, ("kwargs", "data")), dict):
            found |= fields(inner)
        # Gemini lets the user's turns go without a role.
        role = role_of(found) or ("user" if "parts" in found else None)
        if role is None:
            raise self._refusal(f"a message without “role” or “from”, with {described(turn)}")
        if role not in _ROLES:
            raise self._refusal(f"a message with the unknown role {quoted(role)}")
        content = first(found, _CONTENT_KEYS)
        calls = unpacked(first(found, ("toolcalls", "functioncall"))) or []
        speaker = first(found, ("role", "from"))
        if speaker is None and plain_name(str(found.get("type"))) in (*_CALLS, *_THOUGHTS, *_RESULTS):
            content = [found]
        elif plain_name(str(speaker)) in _CALLERS and isinstance(called := unpacked(content), dict | list):
            content, calls = None, called
        elif content is None and not calls and not turn.keys() & {*_CONTENT_KEYS, *REASONING_KEYS}:
            raise self._refusal(f"a message without “content”, with {described(turn)}")
        self.has_media |= not found.keys().isdisjoint(MEDIA_KEYS)
        thought = first(found, REASONING_KEYS)
        message: Message = {"role": role, "content": "", "thinking": thought if isinstance(thought, str) else ""}
        message |= {key: turn[key] for key in ("name", "tool_call_id") if speaker and isinstance(turn.get(key), str)}
        message["tool_calls"] = [self._call(call) for call in (calls if isinstance(calls, list) else [calls])]
        before = len(self.messages)
        self._add_parts(content, message, "content")
        # A turn that only carried tool results has become those.
        if message["content"] or message["tool_calls"] or len(self.messages) == before:
            self._append(message)

    def _add_parts(self, content: Any, message: Message, key: str) -> None:
        """Their text goes to the message's `key`."""
        if isinstance(listed := unpacked(content), list) and listed and _are_parts(listed):
            content = listed
        is_result = message["role"] == "tool"
        if is_result and isinstance(content, list | dict) and not _are_parts(content):
            # A tool returns any JSON, and the model is given that as text.
            content = json.dumps(content, ensure_ascii=False)
        for part in content if isinstance(content, list) else [content]:
            if isinstance(part, dict):
                self._add_part(part, message, key)
            elif isinstance(part, str):
                message[key] += self._without_media(part)
            elif type(part) in (int, float) and part is content and abs(part) < math.inf:
                message[key] += str(part)
            elif is_result and isinstance(part, bool):
                message[key] += json.dumps(part)
            elif part is not None:
                raise self._refusal(f"{described(part)} in place of text")

    def _add_part(self, part: dict[str, Any], message: Message, key: str) -> None:
        found = fields(part)
        kind = _kind_of(part)
        if isinstance(found.get(kind), dict) and kind not in _TEXTS:
            found = fields(found[kind])
        if kind in _TEXTS:
            text = first({plain_name(name): text for name, text in part.items() if text}, (kind, "text", "content"))
            self._add_parts(text, message, "thinking" if found.get("thought") is True else key)
        elif kind in _THOUGHTS:
            self._add_parts(first(found, (kind, "text", "content", "summary", "reasoningtext")), message, "thinking")
        elif kind in _CALLS:
            message["tool_calls"].append(self._call(found))
        elif kind in _RESULTS:
            result: Message = {"role": "tool", "content": "", "thinking": "", "tool_calls": []}
            if call_id := first(found, ("tooluseid", "toolcallid", "callid")):
                result["tool_call_id"] = call_id
            self._add_parts(first(found, ("content", "output", "response", "result")), result, "content")
            self._append(result)
        elif kind == "json":
            message[key] += json.dumps(first(part, ("json", "value")), ensure_ascii=False)
        elif _MEDIA.search(kind):
            self.has_media = True
        elif kind not in _UNSEEN:
            what = f"a part of the type {quoted(part['type'])}" if kind else f"an object with {described(part)}"
            raise self._refusal(f"{what} in place of text, a tool call or media")

    def _call(self, call: object) -> Message:
        if not isinstance(call, dict):
            raise self._refusal("a tool call that is not an object")
        found = fields(call)
        own = fields(found["function"]) if isinstance(found.get("function"), dict) else found
        if not isinstance(name := first(own, ("name", "toolname")), str):
            raise self._refusal(f"a tool call without “name”, with {described(call)}")
        function = {"name": name, "arguments": first(own, ("arguments", "input", "args", "parameters")) or {}}
        call_id = first(found, ("callid", "tooluseid", "toolcallid", "id"))
        return {"type": "function", "function": function} | ({"id": call_id} if call_id else {})

    def _without_media(self, text: str) -> str:
        if len(text) >= _SHORTEST_BASE64 and " " not in text and _BASE64.fullmatch(text):
            self.has_media = True
            return ""
        if ";base64," in text:
            text, count = _DATA_ADDRESS.subn("", text)
            self.has_media |= count > 0
        return text

    def _append(self, message: Message) -> None:
        last = self.messages[-1] if self.messages else {"role": ""}
        # Reasoning, text and calls that were logged as turns of their own are one answer.
        if message["role"] == last["role"] == ASSISTANT and not (message["content"] and last["content"]):
            self.messages.pop()
            joined = {key: last[key] + message.get(key, last[key][:0]) for key in _ANSWER_KEYS if key in last}
            message = message | joined
        if len(message) > 2:
            message = {key: value for key, value in message.items() if value or key == "content"}
            # As transformers does, for templates read one name or the other.
            message |= {"reasoning_content": message["thinking"]} if "thinking" in message else {}
        self.messages.append(message)

    def _refusal(self, what: str) -> BadRow:
        return BadRow(f"has, in {quoted(self._column)}, {what}")


_ANSWER_KEYS = ("content", "thinking", "tool_calls")
_KINDS = (
    *_CALLS,
    *_RESULTS,
    *_THOUGHTS,
    *MEDIA_KEYS,
    "inputimage",
    "inputaudio",
    "inputfile",
    "json",
    *_TEXTS,
    *_UNSEEN,
)


def _kind_of(part: dict[str, Any]) -> str:
    if isinstance(kind := part.get("type"), str):
        return plain_name(kind)
    names = {plain_name(key) for key, value in part.items() if value is not None}
    return next((kind for kind in _KINDS if kind in names), "")


def _are_parts(content: list[Any] | dict[str, Any]) -> bool:
    """A tool's or a model's own JSON can have any keys, so only a known type, or a known key alone, marks a part."""
    return all(
        isinstance(part, dict) and ("type" in part or len(part) == 1) and _kind_of(part) in _KINDS
        for part in (content if isinstance(content, list) else [content])
    )
