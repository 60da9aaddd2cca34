"""Safetensors headers and index files, read a short piece at a time. Limits and dtypes are the format's own."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import itemgetter, sub
from typing import Any

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.jsontext import decoded
from dspark_calc.core.places import file_error, printable, refuse_other_kinds
from dspark_calc.gguf.header import MAGIC
from dspark_calc.ledger.model import Shape, Stored
from dspark_calc.ledger.names import DRAFTER_MODULE

LENGTH_BYTES = 8
MAX_HEADER_BYTES = 100_000_000
MAX_INDEX_BYTES = 100_000_000
MAX_DIMENSIONS = 32
MAX_NAME_CHARACTERS = 1000
PIECE_CHARACTERS = 48_000
_DTYPES_BY_BITS = {
    4: "F4",
    6: "F6_E2M3 F6_E3M2",
    8: "BOOL U8 I8 F8_E5M2 F8_E4M3 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ",
    16: "I16 U16 F16 BF16",
    32: "I32 U32 F32",
    64: "I64 U64 F64 C64",
}
DTYPE_BITS = {dtype: bits for bits, dtypes in _DTYPES_BY_BITS.items() for dtype in dtypes.split()}

_AFTER_TENSOR = re.compile(r'\}(?=\s*,\s*")')
_AFTER_SHARD_NAME = re.compile(r'"(?=\s*,\s*")')
_EXPERT_INDEX = re.compile(r"experts\.\d+\.")
_decode = json.JSONDecoder().raw_decode


def header_length(file_name: str, start: bytes) -> int:
    """The length that a file's first eight bytes state."""
    refuse_other_kinds(file_name, start)
    if start.startswith(MAGIC):
        raise file_error(file_name, "is a GGUF file under another name. Give it alone.")
    if len(start) < LENGTH_BYTES:
        raise file_error(file_name, f"is {'cut off before its header' if start else 'empty'}. Download it again.")
    length = int.from_bytes(start[:LENGTH_BYTES], "little")
    if length > MAX_HEADER_BYTES:
        raise file_error(
            file_name,
            f"states a header of {length:,} bytes, larger than the format's limit of {MAX_HEADER_BYTES // 10**6} MB. "
            "It is damaged, or not a safetensors file.",
        )
    return length


class Shard:
    """One file's tensors. It is filled as `read` is iterated."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.stored: list[Stored] = []
        self.tensors = 0
        self.data_bytes = 0

    def read(self, content: bytes, length: int, files_by_tensor: dict[str, str]) -> Iterator[None]:
        """`content` starts at the file's start. `files_by_tensor` gathers the names of a whole checkpoint."""
        header = memoryview(content)[LENGTH_BYTES : LENGTH_BYTES + length]
        if len(header) < length:
            raise file_error(
                self.name, f"is cut off: its header has {len(header):,} of {length:,} bytes. Get it again."
            )
        kinds: Counter[tuple[Any, ...]] = Counter()
        last_offset = 0
        try:
            text = str(header, "utf-8")
            for tensors in _members(text, len(text) - len(text.lstrip()), _AFTER_TENSOR):
                tensors.pop("__metadata__", None)
                if tensors:
                    self._claim_names(tensors, files_by_tensor)
                    last_offset = max(last_offset, self._count_kinds(tensors, kinds))
                yield
        except (ValueError, RecursionError) as error:
            if isinstance(error, InputError):
                raise
            raise file_error(self.name, "has a header that is cut off or not valid JSON. Get it again.") from None
        for index, ((name, dtype, shape, size_bytes), copies) in enumerate(kinds.items(), 1):
            self._check(name, dtype, shape, size_bytes)
            self.stored.append(Stored(printable(name), dtype, shape, copies, self.name))
            self.tensors += copies
            self.data_bytes += int(size_bytes) * copies
            if index % 400 == 0:
                yield
        if last_offset != self.data_bytes:
            raise file_error(self.name, "has a damaged header: its tensors' offsets overlap or leave gaps.")

    def _claim_names(self, names: dict[str, Any], files_by_tensor: dict[str, str]) -> None:
        if repeated := files_by_tensor.keys() & names.keys():
            name = min(repeated)
            cause = f"repeats the tensor {quoted(name)} of {quoted(files_by_tensor[name])}. Give one copy of the model."
            raise file_error(self.name, cause)
        files_by_tensor.update(dict.fromkeys(names, self.name))

    def _count_kinds(self, tensors: dict[str, Any], kinds: Counter[tuple[Any, ...]]) -> int:
        """Gives the largest offset. Experts make most tensors alike, so no Python code runs for each one."""
        names = _EXPERT_INDEX.sub("experts.E.", "\0".join(tensors)).split("\0")
        try:
            dtypes, shapes, offsets = zip(
                *map(itemgetter("dtype", "shape", "data_offsets"), tensors.values()), strict=True
            )
            begins, ends = zip(*offsets, strict=True)
            kinds.update(zip(names, dtypes, map(tuple, shapes), map(sub, ends, begins), strict=True))
            return int(max(ends))
        except (KeyError, TypeError, ValueError, OverflowError):
            raise file_error(
                self.name, "has a damaged header: a tensor lacks a valid dtype, shape or offsets."
            ) from None

    def _check(self, name: str, dtype: object, shape: Shape, size_bytes: float) -> None:
        if dtype not in DTYPE_BITS:
            cause = f"has the unknown dtype {quoted(dtype)}"
        elif len(name) > MAX_NAME_CHARACTERS:
            cause = f"has a name of more than {MAX_NAME_CHARACTERS:,} characters"
        elif len(shape) > MAX_DIMENSIONS or not all(type(size) is int and 0 <= size < 2**53 for size in shape):
            cause = "has an impossible shape"
        elif math.prod(shape) * DTYPE_BITS[str(dtype)] != 8 * size_bytes or size_bytes % 1:
            cause = "has offsets that do not match its shape and dtype"
        else:
            return
        raise file_error(self.name, f"cannot be counted: its tensor {quoted(name)} {cause}.")


class Index:
    """How many tensors an index file places in each shard. It is filled as `read` is iterated."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.tensors: Counter[str] = Counter()
        self.drafter_shards: set[str] = set()

    def read(self, content: bytes) -> Iterator[None]:
        if len(content) > MAX_INDEX_BYTES:
            raise file_error(self.name, f"is larger than the limit of {MAX_INDEX_BYTES // 10**6} MB.")
        refuse_other_kinds(self.name, content)
        head_shards: set[str] = set()
        try:
            text = decoded(content)
            weight_map = re.search(r'"weight_map"\s*:\s*', text)
            for shards in _members(text, weight_map.end() if weight_map else len(text), _AFTER_SHARD_NAME):
                self.tensors.update(shards.values())
                for match in DRAFTER_MODULE.finditer("\n" + "\n".join(shards)):
                    (self.drafter_shards if match["block"] else head_shards).add(shards[match[0][1:]])
                yield
        except (ValueError, TypeError, KeyError, RecursionError):
            raise file_error(self.name, "is cut off, or is not an index with a weight_map. Get it again.") from None
        self.drafter_shards |= head_shards if self.drafter_shards else set()
        self._check_names(self.tensors)

    def _check_names(self, shards: Iterable[object]) -> None:
        for shard in shards:
            parts = re.split(r"[/\\]", shard) if isinstance(shard, str) and shard.isprintable() else [""]
            if {"", ".."} & set(parts) or ":" in parts[0] or len(str(shard)) > 250:
                raise file_error(self.name, f"names the shard {quoted(shard)}, which is not a file in its folder.")


def _members(text: str, start: int, member_end: re.Pattern[str]) -> Iterator[dict[str, Any]]:
    """The members of the JSON object at `start`, some hundreds at a time. Raises ValueError."""
    if text[start : start + 1] != "{":
        raise ValueError("not an object")
    start, reach = start + 1, PIECE_CHARACTERS
    while True:
        cut = member_end.search(text, start + reach)
        piece = f"{{{text[start : cut.end()]}}}" if cut else "{" + text[start:]
        try:
            members, end = _decode(piece)
        except json.JSONDecodeError:
            if cut is None:
                raise
            # The cut fell inside a string or a nested object.
            reach = 2 * len(piece)
            continue
        yield members
        if cut is None or end < len(piece):
            return
        start, reach = text.index(",", cut.end()) + 1, PIECE_CHARACTERS
