"""A whole scenario in a URL fragment: `view=VIEW&s=` and its document as JSON, zlib and URL-safe Base64."""

import base64
import json
import re
import zlib
from collections.abc import Mapping
from typing import Any

from dspark_calc.core.errors import InputError
from dspark_calc.core.jsontext import decoded, read_json_object
from dspark_calc.scenario import MAX_SCENARIO_BYTES, SECTIONS, Scenario
from dspark_calc.scenario.document import from_document, read_scenario, to_document

MAX_LINK_CHARACTERS = 200_000
_PAYLOAD = re.compile(r"(?:^|[#&;])s=(?P<payload>[A-Za-z0-9_-]*)")
_LINK_IN_TEXT = re.compile(r"#(?:view=[a-z]+&(?:amp;)?)?s=[A-Za-z0-9_-]{20}")
_FIRST_KEY = re.compile(r'\{\s*"(?P<key>[^"]*)"')


def write_permalink(scenario: Scenario, view: str = "train") -> str:
    """The fragment, with its #, to put after the page's address."""
    return document_link(to_document(scenario), view)


def document_link(document: Mapping[str, Any], view: str) -> str:
    text = json.dumps(document, separators=(",", ":"))
    payload = base64.urlsafe_b64encode(zlib.compress(text.encode(), 9)).decode().rstrip("=")
    return f"#view={view}&s={payload}"


def read_permalink(link: str) -> Scenario:
    """Read a whole address or just its fragment, also after a mail client has wrapped or bracketed it."""
    return from_document(linked_document(link))


def read_saved(data: bytes) -> Scenario:
    """A scenario file, or any export that holds the scenario or its link: a plan, a brief, a trial's results."""
    text = decoded(data).strip()
    links = list(_LINK_IN_TEXT.finditer(text))
    if links and not _starts_as_scenario(text):
        return read_permalink("#" + text[links[-1].start() + 1 :].partition("#")[0][: MAX_LINK_CHARACTERS - 1])
    if text.startswith("#") and "s=" not in text:
        raise InputError("This file holds no scenario and no link to one. Export the plan again, or its inputs.")
    return read_scenario(data) if text.startswith("{") or "s=" not in text else read_permalink(text)


def is_saved_scenario(data: bytes) -> bool:
    """Whether a file is meant for `read_saved`, rather than being a config, a log or a data set."""
    text = decoded(data).strip()
    is_export = text.startswith(("#", "http", "{\n")) and bool(_LINK_IN_TEXT.search(text))
    return len(data) <= MAX_SCENARIO_BYTES and (is_export or _starts_as_scenario(text))


def _starts_as_scenario(text: str) -> bool:
    first = _FIRST_KEY.match(text)
    if first is None:
        return False
    # A tokenizer's file and a data set can start with a version too.
    has_section = any(re.search(rf'"{name}"\s*:\s*\{{', text) for name in SECTIONS)
    return first["key"] in ("$schema", "version", "scenario", *SECTIONS) and has_section and "}\n{" not in text


def linked_document(link: str) -> dict[str, Any]:
    if len(link) > MAX_LINK_CHARACTERS:
        raise InputError(f"The link is longer than the limit of {MAX_LINK_CHARACTERS:,} characters.")
    match = _PAYLOAD.search("".join(link.split()).rpartition("#")[2])
    if match is None:
        raise InputError("The link is damaged: it holds no scenario. A permalink ends in #view=…&s=…")
    # A last character that completes no byte can only come from a cut, which the unpacking then reports.
    payload = match["payload"][:-1] if len(match["payload"]) % 4 == 1 else match["payload"]
    unpacker = zlib.decompressobj()
    try:
        text = unpacker.decompress(base64.urlsafe_b64decode(payload + "=="), MAX_SCENARIO_BYTES + 1)
    except zlib.error:
        raise InputError("The link is damaged: some of its characters were changed. Copy it again.") from None
    if len(text) <= MAX_SCENARIO_BYTES and not unpacker.eof:
        raise InputError("The link is damaged: its end is cut off. Copy the whole link again.")
    return read_json_object(text, "The link's scenario", MAX_SCENARIO_BYTES)
