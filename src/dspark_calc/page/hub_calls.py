"""The page's side of the hubs. Python says what to fetch and what the reply means; web/hub.js moves the bytes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dspark_calc.core.errors import InputError
from dspark_calc.core.jsontext import read_json_object
from dspark_calc.core.places import CONFIG, Need
from dspark_calc.hubs.addresses import (
    MAX_REPLY_BYTES,
    SUGGESTIONS,
    TIMEOUT_SECONDS,
    Endpoints,
    ModelAddress,
    read_address,
    search_ids,
    search_url,
)
from dspark_calc.hubs.drafters import drafter_ids, drafter_search_urls
from dspark_calc.hubs.failures import FAILURE_BODY_BYTES, Failure, HubError, failure_of

MODELSCOPE_MOST_LISTED = 3000
"""Its listing stops here, with no sign of it and no further pages."""
_PASTE_INSTEAD = "You can also paste its config.json."
_DROP_INSTEAD = "You can also drop the file here."
Request = dict[str, Any]
Reply = Mapping[str, Any]
"""What hub.js saw: a `status` and an `error_code`, or a `failure` where no reply came."""


def request(hub: str, url: str) -> Request:
    """What hub.js fetches. It keeps one byte past the limit, so that too much can be told."""
    return {"hub": hub, "url": url, "keep_bytes": MAX_REPLY_BYTES + 1, "timeout_seconds": TIMEOUT_SECONDS}


def need_request(address: ModelAddress, need: Need, endpoints: Endpoints) -> Request:
    return request(address.hub, address.file_url(need.file, endpoints)) | {
        "other_url": address.client_file_url(need.file, endpoints),
        "range": None if need.whole else f"bytes={need.start}-{need.start + need.length - 1}",
        "start": need.start,
        "keep_bytes": need.length + 1 if need.whole else max(need.length, FAILURE_BODY_BYTES),
    }


def check_reply(address: ModelAddress, file_name: str, reply: Reply, data: bytes, instead: str) -> None:
    if "failure" in reply:
        raise HubError(Failure(reply["failure"]), address, file_name, instead)
    if failure := failure_of(address.hub, reply["status"], reply.get("error_code") or "", data):
        raise HubError(failure, address, file_name, instead)


def content_of(address: ModelAddress, need: Need, reply: Reply, data: bytes, instead: str) -> bytes | None:
    """The bytes that were needed, or None for a missing file."""
    try:
        check_reply(address, need.file, reply, data, instead)
    except HubError as error:
        return error.as_content(need)
    return data if need.whole else data[: need.length]


def locate(model: str, hub: str) -> dict[str, object]:
    """An address names its own hub, whichever is selected."""
    address = read_address(model, hub)
    return {"id": address.id, "hub": address.hub, "names_gguf": address.names_format}


def file_request(model: str, hub: str, endpoints: Endpoints, name: str, max_bytes: int = MAX_REPLY_BYTES) -> Request:
    return need_request(read_address(model, hub), Need(name, max_bytes, whole=True), endpoints)


def file_reply(model: str, hub: str, name: str, reply: Reply, data: bytes = b"") -> bool:
    """Whether the file is there. `data` is its start."""
    instead = _PASTE_INSTEAD if name == CONFIG else _DROP_INSTEAD
    return content_of(read_address(model, hub), Need(name, 0, whole=True), reply, data, instead) is not None


def total_request(model: str, hub: str, endpoints: Endpoints) -> dict[str, object]:
    address = read_address(model, hub)
    return request(address.hub, address.total_url(endpoints))


def total_reply(model: str, hub: str, data: bytes = b"") -> int | None:
    """The hub's own parameter count, where it has one for this very folder and revision."""
    address = read_address(model, hub)
    if address.folder or (address.revision and address.hub != "huggingface"):
        return None
    keys = (
        ("safetensors", "total") if address.hub == "huggingface" else ("Data", "ModelInfos", "safetensor", "model_size")
    )
    total = _dig(data, *keys)
    return total if type(total) is int and 0 < total < 2**53 else None


def search_request(query: str, hub: str, endpoints: Endpoints) -> dict[str, object]:
    if "://" in query or not query.strip():
        raise InputError("There is nothing to search for.")
    return request(hub, search_url(hub, query, endpoints))


def search_reply(hub: str, data: bytes = b"") -> list[str]:
    return search_ids(data)[:SUGGESTIONS]


def drafters_requests(model: str, hub: str, endpoints: Endpoints) -> list[Request]:
    return [request(hub, url) for url in drafter_search_urls(hub, model, endpoints)]


def drafters_reply(model: str, replies: Sequence[str]) -> list[str]:
    return drafter_ids(model, [reply.encode(errors="replace") for reply in replies])


def listing_of(hub: str, data: bytes) -> tuple[list[str], bool]:
    """Every path in the reply to `ModelAddress.listing_url`, and whether the hub cut it short."""
    if hub == "huggingface":
        return _texts(_dig(data, "siblings"), "rfilename"), False
    paths = _texts(_dig(data, "Data", "Files"), "Path")
    return paths, len(paths) >= MODELSCOPE_MOST_LISTED


def _dig(data: bytes, *keys: str) -> object:
    try:
        node: object = read_json_object(data, "The reply", MAX_REPLY_BYTES)
    except InputError:
        return None
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _texts(rows: object, key: str) -> list[str]:
    values = (row.get(key) for row in rows if isinstance(row, dict)) if isinstance(rows, list) else ()
    return [value for value in values if isinstance(value, str)]


_SEARCHES = (search_request, search_reply, drafters_requests, drafters_reply)
CALLS: dict[str, Callable[..., object]] = {
    call.__name__: call for call in (locate, file_request, file_reply, total_request, total_reply, *_SEARCHES)
}
