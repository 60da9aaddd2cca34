"""What a hub's failures mean, and what to do about each."""

import re
from enum import StrEnum

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.places import CONFIG, Need
from dspark_calc.hubs.addresses import HUBS, ModelAddress

FAILURE_BODY_BYTES = 1024
"""Enough of a reply to see a failure that ModelScope sends inside HTTP 200."""
_MODELSCOPE_NO_MODEL = b"10010205001"
_MODELSCOPE_FAILURE = re.compile(rb'\s*\{\s*"(?:Code|Data|Message|RequestId|Success)"')
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|meta|script)", re.IGNORECASE)


class Failure(StrEnum):
    GATED = "gated"
    DISABLED = "disabled"
    BAD_TOKEN = "bad_token"
    FORBIDDEN = "forbidden"
    NO_MODEL = "no_model"
    NO_REVISION = "no_revision"
    NO_FILE = "no_file"
    EMPTY_FILE = "empty_file"
    RATE_LIMITED = "rate_limited"
    TIMED_OUT = "timed_out"
    OFFLINE = "offline"
    WEB_PAGE = "web_page"
    HUB_FAULT = "hub_fault"


_WORDING = {
    Failure.GATED: "{id} is gated or private. Ask for access on its {hub} page, then {sign_in}.",
    Failure.FORBIDDEN: "{hub} refuses access to {id}. Check that your token has the permission to read it.",
    Failure.DISABLED: "{hub} has disabled {id}, so nobody can read it.",
    Failure.BAD_TOKEN: "{hub} does not accept the token. Check it, or remove it for a public model.",
    Failure.NO_MODEL: "{hub} has no model named {id}. Check the spelling; if it is private or gated, {sign_in}.",
    Failure.NO_REVISION: "{id} has no revision {revision} on {hub}. Check the branch, tag or commit.",
    Failure.NO_FILE: "{id} has no file {file} on {hub}. Check the address.",
    Failure.EMPTY_FILE: "{file} is empty in {id} on {hub}. Its upload may have failed.",
    Failure.RATE_LIMITED: "{hub} is limiting requests (rate limit). Try again in a few minutes, or {sign_in}.",
    Failure.TIMED_OUT: "The request to {hub} timed out. Try again, or try the other hub.",
    Failure.OFFLINE: "Could not reach {hub}: you may be offline, or the network blocks it. Check the connection.",
    Failure.WEB_PAGE: "A web page came in place of {hub}'s answer: a proxy or a network's sign-in may be in the way.",
    Failure.HUB_FAULT: "{hub} answered with an error of its own. Try again in a few minutes.",
}
_NO_CONFIG = (
    "{id} has no {file} on {hub}. If it holds only GGUF files, give the address of one; for an adapter, use the "
    "model that its card names."
)
_BY_HUGGINGFACE_CODE = {
    "GatedRepo": Failure.GATED,
    "RepoNotFound": Failure.NO_MODEL,
    "RevisionNotFound": Failure.NO_REVISION,
    "EntryNotFound": Failure.NO_FILE,
    "EgressLimitReached": Failure.RATE_LIMITED,
}
# A page can read that header only where the hub, and any mirror or proxy before it, exposes it. The body says the same.
_BY_HUGGINGFACE_WORDS = {
    rb"invalid credentials": Failure.BAD_TOKEN,
    rb"access to this resource is disabled": Failure.DISABLED,
    rb"is restricted|gated repo": Failure.GATED,
    rb"repository not found": Failure.NO_MODEL,
    rb"revision not found|invalid rev id": Failure.NO_REVISION,
}


class HubError(InputError):
    """A hub's failure, in words. `native` words it for Python and the command line, where there is no token field."""

    def __init__(
        self, failure: Failure, address: ModelAddress, file_name: str, instead: str, *, native: bool = False
    ) -> None:
        wording = _NO_CONFIG if (failure, file_name) == (Failure.NO_FILE, CONFIG) else _WORDING[failure]
        login = "hf auth login" if address.hub == "huggingface" else "modelscope login"
        cause = wording.format(
            id=address.id,
            hub=HUBS[address.hub].label,
            revision=quoted(address.revision_or_default),
            file=CONFIG if file_name == CONFIG and not address.folder else quoted(address.folder + file_name),
            sign_in=f"sign in with “{login}”" if native else "enter an access token",
        )
        super().__init__(f"{cause} {instead}")
        self.failure = failure

    def as_content(self, need: Need) -> bytes | None:
        """What a reader is given: None for a missing file, and no bytes past a file's end. Other failures go on."""
        if self.failure is Failure.EMPTY_FILE and need.start:
            return b""
        if self.failure is not Failure.NO_FILE:
            raise self
        return None


def failure_of(hub: str, status: int, error_code: str = "", body: bytes = b"") -> Failure | None:
    """What a reply means, or None for success. `error_code` is Hugging Face's X-Error-Code header."""
    if status == 429:
        return Failure.RATE_LIMITED
    if status == 416:
        return Failure.EMPTY_FILE
    if status in (408, 504):
        return Failure.TIMED_OUT
    if status == 200 and _WEB_PAGE.match(body):
        return Failure.WEB_PAGE
    if hub == "huggingface":
        return _huggingface_failure(status, error_code, body)
    return _modelscope_failure(status, body[:FAILURE_BODY_BYTES])


def _huggingface_failure(status: int, error_code: str, body: bytes) -> Failure | None:
    if 200 <= status < 300:
        return None
    if error_code in _BY_HUGGINGFACE_CODE:
        return _BY_HUGGINGFACE_CODE[error_code]
    for words, failure in _BY_HUGGINGFACE_WORDS.items():
        if status < 500 and re.search(words, body[:FAILURE_BODY_BYTES], re.IGNORECASE):
            return failure
    # To a stranger it answers 401 for private and for missing models alike.
    return {401: Failure.NO_MODEL, 403: Failure.FORBIDDEN, 404: Failure.NO_FILE}.get(status, Failure.HUB_FAULT)


def _modelscope_failure(status: int, body: bytes) -> Failure | None:
    says_failed = bool(_MODELSCOPE_FAILURE.match(body) and re.search(rb'"Success"\s*:\s*false', body))
    if 200 <= status < 300 and not says_failed:
        return None
    if status in (401, 403):
        return Failure.GATED
    if _MODELSCOPE_NO_MODEL in body:
        return Failure.NO_MODEL
    # It reports a missing file with 404, 500 or 200.
    return Failure.NO_FILE if status == 404 or (says_failed and status in (200, 500)) else Failure.HUB_FAULT
