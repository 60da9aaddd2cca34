"""Cuts a stream of JSONL or a JSON array, gzipped or not, into the text of each row."""

import codecs
import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.datasets.layouts import MAX_ROW_BYTES, TOO_LONG
from dspark_calc.datasets.tables import rows_of_table

BLOCK_BYTES = 1 << 20
PARQUET_START = b"PAR1"
_GZIP_START = b"\x1f\x8b"
_GZIP_WINDOW = 31
_OTHER_KINDS = {
    b"version https://git-lfs": "a Git LFS pointer, not the data. Fetch the file itself with git lfs pull",
    b"<": "an HTML or XML page, not the data. Download the raw file",
    b"PK\x03\x04": "a zip archive. Unpack it first",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard. Unpack it first",
    b"\xfd7zXZ": "packed with xz. Unpack it first",
    b"BZh": "packed with bzip2. Unpack it first",
    b"\xff\xff\xff\xff": "an Arrow file. Save it with to_parquet or to_json",
    b"ARROW1": "an Arrow file. Save it with to_parquet or to_json",
    PARQUET_START: "Parquet inside gzip or a pipe. Give the plain Parquet file",
}
_CSV_NAME = re.compile(r"(?i)\.[ct]sv(\.gz)?$")
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
# JSONL can hold a bare list of messages on each line, and so start like an array.
_LIST_ON_EACH_LINE = re.compile(r"\[[^\n]*\][^\S\n]*\n\s*\[")
_INDENTED_OBJECT = re.compile(r"\{[^\S\n]*\n")


class Rows(NamedTuple):
    unit: str
    """What a message calls one: "line" or "row"."""
    first_number: int
    texts: list[str]
    fault: str = ""
    """What is wrong with the one row after `texts`, which could not be kept."""


class RowCutter:
    """Takes a file's bytes in order, a chunk at a time. Raises InputError."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._unpacker = _Unpacker(name)
        self._start = b""
        self._decoder: io.IncrementalNewlineDecoder | None = None
        self._cutter: _Lines | _Values | None = None
        self._held: list[Rows] | None = []

    def feed(self, chunk: bytes, *, last: bool = False) -> Iterator[Rows]:
        """The first row is held back until a second comes, since a lone one may be a whole table."""
        for rows in self._rows(chunk, last):
            if self._held is None:
                yield rows
            elif rows.fault or any(map(str.strip, rows.texts)):
                self._held.append(rows)
                if rows.fault or _filled(self._held)[1:]:
                    held, self._held = self._held, None
                    yield from held
        if last and self._held:
            table = rows_of_table(*_filled(self._held))
            yield from [Rows("row", 1, table)] if table else self._held

    def _rows(self, chunk: bytes, last: bool) -> Iterator[Rows]:
        for block in self._unpacker.blocks(chunk, last):
            yield from self._cut(block, last=False)
        if last:
            yield from self._cut(b"", last=True)

    def _cut(self, block: bytes, last: bool) -> Iterator[Rows]:
        if self._decoder is None:
            self._start += block
            if len(self._start) < BLOCK_BYTES and not last:
                return
            block, self._start = self._start, b""
            for start, kind in _OTHER_KINDS.items():
                if block.lstrip().startswith(start):
                    raise InputError(f"{quoted(self._name)} is {kind}.")
            # Bytes that are not text spoil only their own row.
            errors = "surrogateescape" if (encoding := json.detect_encoding(block)).startswith("utf-8") else "replace"
            self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), translate=True)
        text = self._decoder.decode(block, last)
        if self._cutter is None and _CSV_NAME.search(self._name) and text.lstrip()[:1] not in "[{":
            raise InputError(f"{quoted(self._name)} is a CSV table. Save it with to_parquet or to_json.")
        self._cutter = self._cutter or _cutter_for(text.lstrip())
        yield from self._cutter.cut(text, last)


def _filled(found: list[Rows]) -> list[str]:
    return [text for rows in found for text in rows.texts if text.strip()]


class _Unpacker:
    """Gives blocks of bounded size, however well the file was compressed."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._is_gzip: bool | None = None
        self._member = zlib.decompressobj(_GZIP_WINDOW)

    def blocks(self, chunk: bytes, last: bool) -> Iterator[bytes]:
        if self._is_gzip is None:
            self._is_gzip = chunk.startswith(_GZIP_START)
        if not self._is_gzip:
            yield from (chunk[start : start + BLOCK_BYTES] for start in range(0, len(chunk), BLOCK_BYTES))
            return
        try:
            while chunk := chunk.lstrip(b"\0") if self._member.eof else chunk:
                if self._member.eof:
                    self._member = zlib.decompressobj(_GZIP_WINDOW)
                yield self._member.decompress(chunk, BLOCK_BYTES)
                chunk = self._member.unused_data if self._member.eof else self._member.unconsumed_tail
        except zlib.error:
            raise InputError(f"{quoted(self._name)} is a damaged gzip file. Download or pack it again.") from None
        if last and not self._member.eof:
            raise InputError(f"{quoted(self._name)} is a gzip file that is cut off. Download or pack it again.")


def _cutter_for(start: str) -> "_Lines | _Values":
    if start.startswith("[") and not _LIST_ON_EACH_LINE.match(start):
        return _Values(in_array=True)
    return _Values(in_array=False) if _INDENTED_OBJECT.match(start) else _Lines()


class _Lines:
    def __init__(self) -> None:
        self._number = 1
        self._rest = ""
        self._is_skipping = False

    def cut(self, text: str, last: bool) -> Iterator[Rows]:
        lines = text.split("\n")
        if self._is_skipping:
            self._is_skipping = len(lines) == 1
            lines = lines[1:] or [""]
        lines[0] = self._rest + lines[0]
        self._rest = "" if last else lines.pop()
        # A character takes at least a byte. Whole rows are measured exactly when they are read.
        self._is_skipping |= (too_long := len(self._rest) > MAX_ROW_BYTES)
        yield Rows("line", self._number, lines, TOO_LONG if too_long else "")
        self._number += len(lines) + too_long
        self._rest = "" if too_long else self._rest


class _Values:
    """The items of one array, or indented objects one after another. Nothing past a fault can be told apart."""

    def __init__(self, in_array: bool) -> None:
        self._awaits_opening = self._is_open = in_array
        self._number = 1
        self._rest = ""
        self._is_broken = False
        self._decode = json.JSONDecoder().raw_decode

    def cut(self, text: str, last: bool) -> Iterator[Rows]:
        if self._is_broken:
            return
        text = self._rest + text
        at = text.index("[") + 1 if self._awaits_opening else 0
        self._awaits_opening = False
        texts = []
        while (at := _BETWEEN_VALUES.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            if text[at] == ("]" if self._is_open else "["):
                self._is_open, at = not self._is_open, at + 1
                continue
            try:
                end = self._decode(text, at)[1]
            except (ValueError, RecursionError):
                break
            texts.append(text[at:end])
            at = end
        self._rest = text[at:]
        fault = ""
        if len(self._rest) > MAX_ROW_BYTES:
            fault = f"is not valid JSON or {TOO_LONG}, so nothing after it was read"
        elif last and (self._rest or self._is_open):
            fault = "is cut off or not valid JSON, so nothing after it was read"
        self._is_broken = bool(fault)
        yield Rows("row", self._number, texts, fault)
        self._number += len(texts)
