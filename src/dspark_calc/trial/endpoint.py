"""A server's address, and single requests to it."""

import json
import socket
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

from dspark_calc.core.errors import InputError, quoted

CHAT_PATH = "/v1/chat/completions"
_PROBE_SECONDS = 5
_MOST_BYTES = 64_000_000
_TEXT_FIELDS = ("content", "reasoning_content", "reasoning", "tool_calls")


class RunFailed(Exception):
    """One run is void, for the reason given. The others go on."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    prompt_tokens: int
    cached_tokens: int
    tokens: int
    """As the engine's usage counts them: under speculation a chunk holds several."""
    first_token_seconds: float
    decode_seconds: float
    is_cut: bool
    """It reached the request's limit of tokens."""
    prompt: str = field(default="", repr=False)
    text: str = field(default="", repr=False)
    last_chunks: tuple[Any, ...] = field(default=(), repr=False)
    """Where engines put their counters."""


@dataclass(frozen=True)
class Endpoint:
    """http.client follows no redirect and asks no proxy, so nothing but this address is ever reached."""

    url: str
    api_key: str = field(default="", repr=False)
    silence_seconds: float = 300
    """A request that brings no byte for this long has hung."""

    def connect(self, timeout_seconds: float | None = None) -> HTTPConnection:
        parts = urlsplit(self.url)
        kind = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        return kind(parts.hostname or "", parts.port, timeout=timeout_seconds or self.silence_seconds)

    def get(self, path: str) -> str | None:
        """None unless it answers 200."""
        with suppress(RunFailed, OSError, HTTPException), closing(self.connect(_PROBE_SECONDS)) as connection:
            return self._send(connection, path).read(_MOST_BYTES).decode(errors="replace")
        return None

    def model_ids(self) -> list[str]:
        try:
            with closing(self.connect(_PROBE_SECONDS)) as connection:
                listed = json.loads(self._send(connection, "/v1/models").read(_MOST_BYTES))
            return [str(model["id"]) for model in listed["data"] or []]
        except (OSError, HTTPException) as error:
            raise RunFailed(f"It does not answer: {error}.") from None
        except (ValueError, LookupError, TypeError):
            raise RunFailed("Its /v1/models is not an OpenAI-style list of models.") from None

    def ask(self, connection: HTTPConnection, request: Mapping[str, Any]) -> Answer:
        """The lines are only timed as they come, and parsed afterwards, so that hundreds of streams keep pace."""
        body = {**request, "stream": True, "stream_options": {"include_usage": True}}
        lines, size, start = [], 0, time.perf_counter()
        try:
            response = self._send(connection, CHAT_PATH, json.dumps(body).encode())
            while size < _MOST_BYTES and (line := response.readline(_MOST_BYTES)):
                size += len(line)
                if line.startswith(b"data:") and line[5:].strip() != b"[DONE]":
                    lines.append((time.perf_counter() - start, line[5:]))
        except TimeoutError:
            raise RunFailed(f"A request hung: the server sent nothing for {self.silence_seconds:.0f} s.") from None
        except (OSError, HTTPException) as error:
            raise RunFailed(f"A request broke off: {error or type(error).__name__}.") from None
        try:
            return _answer_of(lines, "\n".join(message["content"] for message in request["messages"]))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise RunFailed("An answer is not an OpenAI-style stream of chat chunks.") from None

    def _send(self, connection: HTTPConnection, path: str, body: bytes | None = None) -> HTTPResponse:
        headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        )
        connection.request("POST" if body else "GET", urlsplit(self.url).path + path, body, headers)
        response = connection.getresponse()
        if response.status in (401, 403):
            remedy = "It refuses the key in OPENAI_API_KEY." if self.api_key else "Put its key in OPENAI_API_KEY."
            raise RunFailed(f"The server answered {response.status}. {remedy}")
        if response.status != 200:
            said = " ".join(response.read(300).decode(errors="replace").split())
            said = said.replace(self.api_key, "…") if self.api_key else said
            raise RunFailed(f"The server answered {response.status}: {said}")
        return response


def endpoint_at(url: str, api_key: str = "") -> Endpoint:
    """Takes the server's root, its /v1 or its chat address."""
    try:
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address or not url.isascii() or " " in url.strip():
        raise InputError(f"--url takes a server's address, such as http://localhost:8000, not {quoted(url)}.")
    if parts.username or parts.query:
        raise InputError("--url takes no password and no query. Put an API key in OPENAI_API_KEY.")
    if not (api_key.isascii() and api_key.isprintable()):
        raise InputError("OPENAI_API_KEY holds a character that no key has.")
    root = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1")
    return Endpoint(f"{parts.scheme}://{parts.netloc}{root}", api_key)


def hang_up(stream: socket.socket) -> None:
    """Wakes the thread that reads it."""
    with suppress(OSError):
        stream.shutdown(socket.SHUT_RDWR)


def _answer_of(lines: list[tuple[float, bytes]], prompt: str) -> Answer:
    chunks = [(seconds, json.loads(line)) for seconds, line in lines]
    if error := next((chunk["error"] for _, chunk in chunks if chunk.get("error")), None):
        raise RunFailed(f"The server broke off an answer: {str(error)[:300]}")
    choices = [(seconds, choice) for seconds, chunk in chunks for choice in chunk.get("choices") or ()]
    pieces = [
        (seconds, str(piece))
        for seconds, choice in choices
        if (piece := next(filter(None, map((choice.get("delta") or {}).get, _TEXT_FIELDS)), None))
    ]
    usage = next((chunk["usage"] for _, chunk in reversed(chunks) if chunk.get("usage")), None)
    ended, reason = next(((at, one["finish_reason"]) for at, one in choices if one.get("finish_reason")), (0, ""))
    if not chunks:
        raise RunFailed("The server does not stream its answers, so prefill cannot be told from decoding.")
    if not usage:
        cause = "The server ignores stream_options.include_usage" if reason else "An answer was cut off"
        raise RunFailed(f"{cause}, so its tokens cannot be counted.")
    if reason in ("abort", "error"):
        raise RunFailed("The server gave up an answer.")
    # The token that ends an answer is counted, and has no text.
    last = ended or (pieces or chunks)[-1][0]
    first = pieces[0][0] if pieces else last
    return Answer(
        prompt_tokens=int(usage["prompt_tokens"]),
        cached_tokens=int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
        tokens=int(usage["completion_tokens"]),
        first_token_seconds=first,
        decode_seconds=last - first,
        is_cut=reason == "length",
        prompt=prompt,
        text="".join(piece for _, piece in pieces),
        last_chunks=tuple(chunk for _, chunk in chunks[-3:]),
    )
