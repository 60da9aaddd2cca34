"""A conversation as the target sees it: one text, cut where its answers start and end."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

from dspark_calc.core.errors import InputError
from dspark_calc.core.jsontext import read_json_object
from dspark_calc.datasets.layouts import Conversation
from dspark_calc.datasets.messages import ASSISTANT, BadRow, Message, with_parsed_arguments
from dspark_calc.datasets.sandbox import ChatTemplate, TemplateRefusal

Prompt = list[dict[str, str]]
TOKENIZER_FILE = "tokenizer.json"
SETTINGS_FILES = ("tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja", "chat_template.json")
SIZE_LIMITS = {TOKENIZER_FILE: 100_000_000} | dict.fromkeys(SETTINGS_FILES, 8_000_000)
"""In bytes, for each file of a tokenizer that is read."""

# Two of Unicode's noncharacters, which are set aside for a program's own use.
_BEFORE_ANSWER, _AFTER_ANSWER = "\ufdd0", "\ufdd1"
_MARKS = re.compile(f"[{_BEFORE_ANSWER}{_AFTER_ANSWER}]")
_MARKED_ANSWER = re.compile(f"{_BEFORE_ANSWER}([^{_BEFORE_ANSWER}{_AFTER_ANSWER}]*)")
# Templates trim a message and look for a tag around it, so a mark goes inside both.
_OPENING = re.compile(r"\s*(<\w+>)?")
_CLOSING_TAG = re.compile(r"</\w+>$")
_TAG_CHARACTERS = 40


class Part(NamedTuple):
    text: str
    is_answer: bool


class ChatFormat:
    """A model's chat template. An answer runs from where the model starts writing through its end-of-turn token."""

    def __init__(self, source: str, special_tokens: Mapping[str, str], tool_source: str = "") -> None:
        self._template = ChatTemplate(source)
        self._tool_template = ChatTemplate(tool_source) if tool_source else self._template
        self._special_tokens = special_tokens
        self._generation_prompt = self._header = self._end_of_turn = ""
        with suppress(TemplateRefusal, ValueError):
            self._learn_markup()

    def _learn_markup(self) -> None:
        """From a made-up chat. Its first answer shows the usual markup: templates often treat the last differently."""
        turns = [{"role": role, "content": f"{_BEFORE_ANSWER}Hi{_BEFORE_ANSWER}"} for role in ("user", ASSISTANT) * 2]
        _, opening, closing, last_opening, last_closing = self._render(turns, {}, 0).split(_BEFORE_ANSWER)[::2]
        asked = self._render(turns[:1], {"add_generation_prompt": True}, 0).rpartition(_BEFORE_ANSWER)[2]
        self._generation_prompt = asked or opening
        self._header = _shared_start(_shared_start(opening, last_opening), self._generation_prompt)
        self._end_of_turn = last_closing if closing.startswith(last_closing) else "".join(closing.partition(">")[:2])

    def parts(self, conversation: Conversation, characters: int) -> list[Part]:
        """Raises TemplateRefusal."""
        messages = _marked(conversation.messages)
        try:
            text = self._render(messages, conversation.variables, characters)
        except TemplateRefusal:
            text = self._render(list(map(with_parsed_arguments, messages)), conversation.variables, characters)
        parts, done = [], 0
        for found in _MARKED_ANSWER.finditer(text):
            start, end = (found.start(1) + offset for offset in self._answer_within(found[1], found.end() == len(text)))
            parts += [Part(_MARKS.sub("", text[done:start]), False), Part(text[start:end], True)]
            done = end
        if not any(part.text for part in parts if part.is_answer):
            raise TemplateRefusal("it prints no answer")
        return [*parts, Part(_MARKS.sub("", text[done:]), False)]

    def _answer_within(self, between: str, is_last: bool) -> tuple[int, int]:
        """Between two marks stand one message's end, the answer's header, the answer and the next header."""
        start = between.find(self._header)
        start = 0 if start < 0 else start + len(_shared_start(between[start:], self._generation_prompt))
        end = -1 if is_last or not self._end_of_turn.strip() else between.rfind(self._end_of_turn, start)
        return start, len(between) if end < 0 else end + len(self._end_of_turn)

    def _render(self, messages: list[Message], variables: Mapping[str, Any], characters: int) -> str:
        given = {"tools": None, "documents": None, "add_generation_prompt": False, **self._special_tokens, **variables}
        template = self._tool_template if given["tools"] else self._template
        return template.render(given | {"messages": messages}, characters)


def _shared_start(one: str, other: str) -> str:
    return "".join(mine for mine, _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def _marked(messages: list[Message]) -> list[Message]:
    """The messages around each answer get a mark, which shows where they went whatever the template does."""
    roles = [None, *(message["role"] for message in messages), None]
    marked = []
    for message, before, after in zip(messages, roles, roles[2:], strict=False):
        content = _MARKS.sub("", message["content"])
        if message["role"] != ASSISTANT and before == ASSISTANT:
            at = _OPENING.match(content).end()  # type: ignore[union-attr]
            content = content[:at] + _AFTER_ANSWER + content[at:]
        if message["role"] != ASSISTANT and after == ASSISTANT:
            end = len(content.rstrip())
            tag = _CLOSING_TAG.search(content, max(end - _TAG_CHARACTERS, 0), end)
            at = tag.start() if tag else end
            content = content[:at] + _BEFORE_ANSWER + content[at:]
        marked.append(message | {"content": content})
    return marked


def plain_parts(conversation: Conversation, *, framed: bool) -> list[Part]:
    """All of a conversation's text, without a template. `framed` stands in for the few tokens that one adds."""
    tools = conversation.variables.get("tools")
    parts = [Part(json.dumps(tools, ensure_ascii=False) + "\n", False)] if tools else []
    for index, message in enumerate(conversation.messages):
        texts = [message.get("thinking"), *_texts(message)]
        opening, closing = (f"<{message['role']}\n", " >\n") if framed else ("\n" if index else "", "")
        is_answer = index > 0 and message["role"] == ASSISTANT
        parts += [Part(opening, False), Part("\n".join(filter(None, texts)) + closing, is_answer)]
    return parts


def prompt_of(conversation: Conversation) -> Prompt:
    """Up to the last user turn. Tools, calls and results become text, in turns that alternate as templates demand."""
    roles = [message["role"] for message in conversation.messages]
    if "user" not in roles:
        raise BadRow("has no message from a user")
    tools = conversation.variables.get("tools")
    prompt = [{"role": "system", "content": json.dumps(tools, ensure_ascii=False)}] if tools else []
    for message in conversation.messages[: len(roles) - roles[::-1].index("user")]:
        role = "user" if message["role"] == "tool" else message["role"]
        earlier = prompt.pop()["content"] if prompt and prompt[-1]["role"] == role else ""
        prompt.append({"role": role, "content": "\n".join(filter(None, [earlier, *_texts(message)]))})
    if not prompt[-1]["content"].strip():
        raise BadRow("has no text in its last prompt")
    return prompt


def _texts(message: Message) -> list[str]:
    calls = [call["function"] for call in with_parsed_arguments(message).get("tool_calls", ())]
    return [message["content"], *(json.dumps(call, ensure_ascii=False) for call in calls)]


def check_sizes(sizes: Mapping[str, int]) -> None:
    for name, size in sizes.items():
        if size > SIZE_LIMITS[name]:
            raise InputError(f"{name} is larger than the limit of {SIZE_LIMITS[name] / 1e6:g} MB.")


def chat_format(files: Mapping[str, bytes]) -> ChatFormat | None:
    """From those of SETTINGS_FILES that a model has, or None where it has no template. Raises InputError."""
    config, special, processor = (
        read_json_object(files.get(name, b"{}"), name, SIZE_LIMITS[name])
        for name in ("tokenizer_config.json", "special_tokens_map.json", "chat_template.json")
    )
    source = files.get("chat_template.jinja", b"").decode("utf-8-sig", errors="replace")
    found = source or config.get("chat_template") or processor.get("chat_template")
    entries = found if isinstance(found, list) else [{"name": "default", "template": found}]
    if not found:
        return None
    named = {str(entry.get("name")): entry.get("template") for entry in entries if isinstance(entry, dict)}
    default, for_tools = named.get("default"), named.get("tool_use", "")
    if not isinstance(default, str) or not isinstance(for_tools, str):
        raise InputError("tokenizer_config.json has a “chat_template” that is not text, or none named “default”.")
    tokens = {
        name: token.get("content") if isinstance(token, dict) else token
        for name, token in (special | config).items()
        if name.endswith("_token")
    }
    return ChatFormat(default, {name: token for name, token in tokens.items() if isinstance(token, str)}, for_tools)
