"""A model's files, wherever they lie, and the parts of them that a reader asks for. Its caller brings the bytes."""

from collections.abc import Generator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.generators import Finished, advance

CONFIG = "config.json"
LFS_POINTER = "is a Git LFS pointer, not the file itself. Run “git lfs pull”, or give the model's id instead."
PICKLE = "is a PyTorch .bin (pickle) file, which has no header to read. Use the model's safetensors or GGUF files."
_WEB_PAGE = "is a web page, not a model's file. Download the file itself."
_SIGNATURES = {
    b"version ": LFS_POINTER,
    b"PK\x03\x04": PICKLE,
    b"\x80\x02\x8a\x0a": PICKLE,
    b"<!DOCTYP": _WEB_PAGE,
    b"<!doctyp": _WEB_PAGE,
    b"<html": _WEB_PAGE,
}


class Place(NamedTuple):
    name: str
    files: Mapping[str, int | None]
    """The paths under the folder, with their sizes where known. Empty where a hub gives no listing."""
    chosen: str = ""
    """The one file that the user named."""
    hub: str = ""
    quantization: str = ""
    """Which of a repository's GGUF files the user named, as in OWNER/NAME:Q4_K_M."""
    listing_is_cut: bool = False
    """There were too many files to list them all."""


class Need(NamedTuple):
    """`length` bytes of a file. Where it is `whole`, that is a limit, and one byte more shows an excess."""

    file: str
    length: int
    whole: bool = False
    start: int = 0


Outcome = TypeVar("Outcome")
Reading = Generator[Sequence[Need] | None, Any, Outcome]
"""Yields None between short pieces of work, or needs, and is then sent their bytes: None for a missing file."""


def inside(folder: str, reading: Reading[Outcome]) -> Reading[Outcome]:
    """The same reading, of the files under a folder whose name is empty or ends in a slash."""
    contents = None
    while not isinstance(needs := advance(reading, contents), Finished):
        contents = yield needs and [need._replace(file=folder + need.file) for need in needs]
    return needs.value


def file_error(file_name: str, cause: str) -> InputError:
    return InputError(f"{quoted(file_name.rpartition('/')[2])} {cause}")


def other_kind(start: bytes) -> str | None:
    """What a file is, where its first bytes show that it is not what its name says."""
    return next((cause for signature, cause in _SIGNATURES.items() if start.startswith(signature)), None)


def refuse_other_kinds(file_name: str, start: bytes) -> None:
    if cause := other_kind(start):
        raise file_error(file_name, cause)


def missing_files(missing: Sequence[str], evidence: str = "") -> InputError:
    others = f", as {'is' if len(missing) == 2 else 'are'} {len(missing) - 1:,} more" if missing[1:] else ""
    reason = f" Although {evidence}, it was not found, and a total without it would be partial." if evidence else ""
    return file_error(missing[0], f"is missing{others}.{reason}")


def printable(name: str) -> str:
    return name if name.isprintable() else "".join(letter if letter.isprintable() else "�" for letter in name)
