"""One GGUF file's header. It states no length, so it is asked for a stretch at a time until it ends."""

import struct
from itertools import pairwise
from typing import Any, NamedTuple

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.places import Need, Reading, file_error, printable, refuse_other_kinds
from dspark_calc.gguf.types import TYPES_BY_NUMBER, TensorType

MAGIC = b"GGUF"
MAX_HEADER_BYTES = 100_000_000
MAX_ENTRIES = 200_000
"""Tensors, keys and nested arrays together."""
MAX_NESTING = 8
MAX_DIMENSIONS = 4
MAX_NAME_BYTES = 1000
FIRST_BYTES = 2**16
LONGEST_STRETCH_BYTES = 2**22
MOST_KEPT = 4096
"""Items of an array, or bytes of a text. A longer one, such as the vocabulary, is only measured."""
_PIECE_TEXTS, _PIECE_ENTRIES = 8000, 300
_DEFAULT_ALIGNMENT = 32
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_TEXT, _ARRAY = 8, 9


class TensorEntry(NamedTuple):
    name: str
    shape: tuple[int, ...]
    """Outermost first, as PyTorch has it. The file lists it the other way round."""
    type: TensorType
    offset: int

    @property
    def bytes(self) -> int:
        return self.type.bytes_of(self.shape)


class Header:
    """It is filled by `read`."""

    def __init__(self, file_name: str, first_bytes: bytes, file_bytes: int | None = None) -> None:
        self.file_name = file_name
        self.metadata: dict[str, Any] = {}
        self.array_lengths: dict[str, int] = {}
        self.tensors: list[TensorEntry] = []
        self.length = 0
        self._file_bytes = file_bytes
        self._content = bytearray(first_bytes)
        self._has_ended = len(first_bytes) < FIRST_BYTES
        self._order = "<"
        self._entries = 0

    @property
    def lacks_data(self) -> bool:
        """Whether the file ends before its last tensor does."""
        data_bytes = max((tensor.offset + tensor.bytes for tensor in self.tensors), default=0)
        return self._file_bytes is not None and self._file_bytes < self.length + data_bytes

    def read(self) -> Reading[None]:
        yield from self._opening()
        tensors, keys = yield from self._numbers("QQ")
        self._count_entries(tensors + keys)
        for index in range(1, keys + 1):
            key = yield from self._name()
            if key in self.metadata:
                raise self._damaged(f"the key {quoted(key)} comes twice")
            (kind,) = yield from self._numbers("I")
            self.metadata[key] = yield from self._value(key, kind, depth=0)
            if index % _PIECE_ENTRIES == 0:
                yield None
        for index in range(1, tensors + 1):
            self.tensors.append((yield from self._tensor()))
            if index % _PIECE_ENTRIES == 0:
                yield None
        self._content.clear()
        self._check_offsets()

    def _opening(self) -> Reading[None]:
        start = bytes(self._content[:8])
        refuse_other_kinds(self.file_name, start)
        if not start:
            raise file_error(self.file_name, "is empty. Download it again.")
        if not MAGIC.startswith(start[:4]):
            raise file_error(self.file_name, "is not a GGUF file: it does not start with the letters GGUF.")
        # The version is a small number, so its first byte is zero only in a big-endian file.
        self._order = ">" if start[4:5] == b"\0" else "<"
        _, version = yield from self._numbers("4sI")
        if version not in (2, 3):
            raise file_error(self.file_name, f"is in version {version} of GGUF. Only versions 2 and 3 are read.")

    def _value(self, key: str, kind: int, depth: int) -> Reading[Any]:
        if kind in _NUMBERS:
            return (yield from self._numbers(_NUMBERS[kind]))[0]
        if kind == _TEXT:
            (size,) = yield from self._numbers("Q")
            return (yield from self._text(size))
        if kind != _ARRAY:
            raise self._damaged(f"the key {quoted(key)} has the unknown type {kind}")
        if depth == MAX_NESTING:
            raise file_error(self.file_name, f"has arrays nested more than the limit of {MAX_NESTING} levels deep.")
        kind, count = yield from self._numbers("IQ")
        self.array_lengths.setdefault(key, count)
        if kind in _NUMBERS and count <= MOST_KEPT and not depth:
            return list((yield from self._numbers(f"{count}{_NUMBERS[kind]}")))
        if kind in _NUMBERS:
            yield from self._take(count * struct.calcsize(self._order + _NUMBERS[kind]))
        elif kind == _TEXT:
            yield from self._pass_texts(count)
        else:
            self._count_entries(count)
            for _ in range(count):
                yield from self._value(key, kind, depth + 1)
        return None

    def _pass_texts(self, count: int) -> Reading[None]:
        """Nearly all of a header is the tokenizer's texts, so this loop does the least that it can."""
        size_at, content = struct.Struct(self._order + "Q").unpack_from, self._content
        while count:
            yield from self._have(8 * count)
            at, last, passed = self.length, len(content) - 8, 0
            most = min(count, _PIECE_TEXTS)
            while passed < most and at <= last:
                at += 8 + size_at(content, at)[0]
                passed += 1
            count -= passed
            yield from self._take(at - self.length)
            if passed == _PIECE_TEXTS:
                yield None

    def _tensor(self) -> Reading[TensorEntry]:
        name = yield from self._name()
        (dimensions,) = yield from self._numbers("I")
        if dimensions > MAX_DIMENSIONS:
            raise self._uncountable(name, f"has {dimensions:,} dimensions, and the format allows {MAX_DIMENSIONS}")
        *sizes, number, offset = yield from self._numbers(f"{dimensions}QIQ")
        if number not in TYPES_BY_NUMBER:
            raise self._uncountable(name, f"has the unknown type {number}, perhaps from a fork of llama.cpp")
        kind = TYPES_BY_NUMBER[number]
        if (sizes or [1])[0] % kind.block_weights:
            raise self._uncountable(name, f"has rows that are not whole blocks of {kind.name}")
        return TensorEntry(name, tuple(reversed(sizes)), kind, offset)

    def _check_offsets(self) -> None:
        alignment = self.metadata.get("general.alignment", _DEFAULT_ALIGNMENT)
        if type(alignment) is not int or alignment < 1:
            raise self._damaged("general.alignment is not a positive whole number")
        for tensor, following in pairwise(sorted(self.tensors, key=lambda tensor: tensor.offset)):
            if not 0 <= following.offset - tensor.offset - tensor.bytes < alignment:
                raise self._uncountable(tensor.name, "has offsets that do not match its shape and type")

    def _name(self) -> Reading[str]:
        (size,) = yield from self._numbers("Q")
        if size > MAX_NAME_BYTES:
            raise self._damaged(f"a name is longer than the limit of {MAX_NAME_BYTES:,} bytes")
        return (yield from self._text(size))

    def _text(self, size: int) -> Reading[str]:
        start = yield from self._take(size)
        return printable(self._content[start : self.length].decode(errors="replace")) if size <= MOST_KEPT else ""

    def _numbers(self, layout: str) -> Reading[tuple[Any, ...]]:
        start = yield from self._take(struct.calcsize(self._order + layout))
        return struct.unpack_from(self._order + layout, self._content, start)

    def _take(self, size: int) -> Reading[int]:
        """Moves past so many bytes, and gives where they start."""
        yield from self._have(size)
        self.length += size
        return self.length - size

    def _have(self, size: int) -> Reading[None]:
        end, held = self.length + size, len(self._content)
        if end <= held:
            return
        if end > MAX_HEADER_BYTES:
            cause = f"states a header larger than the limit of {MAX_HEADER_BYTES // 10**6} MB. It may be damaged."
            raise file_error(self.file_name, cause)
        if not self._has_ended and (self._file_bytes is None or end <= self._file_bytes):
            # Growing stretches keep the requests few, and little of the weights comes with the last.
            length = min(max(end - held, min(3 * held, LONGEST_STRETCH_BYTES)), MAX_HEADER_BYTES - held)
            (more,) = yield [Need(self.file_name, length, start=held)]
            self._content += more or b""
            self._has_ended = len(self._content) < held + length
        if end > len(self._content):
            raise file_error(self.file_name, "is cut off inside its header. Download it again.")

    def _count_entries(self, count: int) -> None:
        self._entries += count
        if self._entries > MAX_ENTRIES:
            cause = f"states more than the limit of {MAX_ENTRIES:,} tensors, keys and arrays. It may be damaged."
            raise file_error(self.file_name, cause)

    def _damaged(self, cause: str) -> InputError:
        return file_error(self.file_name, f"has a damaged header: {cause}.")

    def _uncountable(self, tensor: str, cause: str) -> InputError:
        return file_error(self.file_name, f"cannot be counted: its tensor {quoted(tensor)} {cause}.")
