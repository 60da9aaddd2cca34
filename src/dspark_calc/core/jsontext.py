"""JSON from a user, a link or a hub, read within stated limits."""

import json
from functools import partial
from typing import Any

from dspark_calc.core.errors import InputError, quoted

MAX_NESTING = 32


def decoded(content: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    return content.decode(json.detect_encoding(content), errors="replace")


def read_json_object(source: bytes | str, what: str, max_bytes: int) -> dict[str, Any]:
    """Parse one JSON object. `what` starts each refusal, as in "The config"."""
    content = source[: max_bytes + 1].encode(errors="replace") if isinstance(source, str) else source
    if len(content) > max_bytes:
        raise InputError(f"{what} is larger than the limit of {max_bytes / 1e6:g} MB.")
    if not source.strip():
        raise InputError(f"{what} is empty.")
    too_deep = InputError(f"{what} is nested more than {MAX_NESTING} levels deep.")
    try:
        # Given bytes, json takes a byte-order mark, UTF-16 and UTF-32 by itself.
        document = json.loads(content, object_pairs_hook=partial(_without_repeats, what))
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(f"{what} {_fault(error)} at line {error.lineno}, column {error.colno}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{what} is not text in UTF-8 or UTF-16.") from None
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise InputError(f"{what} holds a number with too many digits.") from None
    if not isinstance(document, dict):
        raise InputError(f"{what} must be a JSON object, in curly braces.")
    if _is_too_deep(document):
        raise too_deep
    return document


def _without_repeats(what: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Left alone, json keeps the last of a repeated key. Repeats that agree lose nothing."""
    found = dict(pairs)
    for key, value in pairs if len(found) < len(pairs) else ():
        if value is not found[key] and value != found[key]:
            raise InputError(f"{what} has the key {quoted(key)} twice, with different values. Keep one.")
    return found


def _fault(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :].rstrip()
    if not rest or error.msg.startswith("Unterminated"):
        return "is cut off"
    if rest.startswith(("//", "/*", "#")):
        return "is not valid JSON (comments are not allowed)"
    if rest.startswith("```"):
        return "is not valid JSON (remove the code fence)"
    if before.endswith(",") and rest.startswith(("}", "]")):
        return "is not valid JSON (a trailing comma is not allowed)"
    return f"is not valid JSON ({error.msg.removesuffix(' at').lower()})"


def _is_too_deep(document: dict[str, Any]) -> bool:
    level: list[Any] = [document]
    for _ in range(MAX_NESTING):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        level = [child for child in children if isinstance(child, dict | list)]
    return bool(level)
