"""A model in GGUF: one file, or the parts of a split set together."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.places import Need, Place, Reading, file_error, missing_files
from dspark_calc.core.tensors import Role
from dspark_calc.gguf.header import FIRST_BYTES, MAX_ENTRIES, Header
from dspark_calc.gguf.names import block_and_rest, role_in_block
from dspark_calc.gguf.types import MIXES, TensorType

MAX_PARTS = 5000
MAX_ALL_HEADERS_BYTES = 400_000_000
PART = re.compile(r"(?P<stem>.*)-(?P<number>[0-9]{5})-of-(?P<count>[0-9]{5})(?P<ending>\.gguf)", re.IGNORECASE)
_PARTS_AT_ONCE = 64


class GgufTensor(NamedTuple):
    name: str
    block: int | None
    rest: str
    """The name after its block's."""
    shape: tuple[int, ...]
    type: TensorType
    role: Role
    scaled: str
    """The weight that this is a scale of. Only NVFP4 keeps scales outside its blocks."""
    file_name: str


class GgufModel:
    def __init__(self, headers: Sequence[Header]) -> None:
        self.headers = headers
        self.file_name = headers[0].file_name
        self.metadata = headers[0].metadata
        self.architecture = self.text("general.architecture")
        self.tensors = _tensors(headers)

    def text(self, key: str) -> str:
        value = self.metadata.get(key)
        return value.strip() if isinstance(value, str) else ""

    def setting(self, key: str) -> Any:
        """The value of a key under the architecture's name."""
        return self.metadata.get(f"{self.architecture}.{key}")

    def size(self, key: str) -> int:
        """A setting's positive whole number, or 0. Where there is one for each layer, the first that has one."""
        value = self.setting(key)
        return next((n for n in (value if isinstance(value, list) else [value]) if type(n) is int and n > 0), 0)

    def shape_of(self, rest: str) -> tuple[int, ...]:
        """That of the first tensor so named, in any block. Empty where there is none."""
        return next((tensor.shape for tensor in self.tensors if tensor.rest == rest), ())

    @property
    def mtp_blocks(self) -> set[int]:
        """The blocks that draft for the model. Some conversions count them in the settings and leave them out."""
        return {one.block for one in self.tensors if one.block is not None and one.rest.startswith("nextn.")}

    @property
    def quantization(self) -> str:
        """What people call the file's mix of types, such as Q4_K_M."""
        file_type = self.metadata.get("general.file_type")
        if type(file_type) is int and file_type in MIXES:
            return MIXES[file_type]
        sizes: Counter[str] = Counter()
        for tensor in self.tensors:
            sizes[tensor.type.name] += tensor.type.bytes_of(tensor.shape)
        return max(sizes, key=sizes.__getitem__)


def read_gguf(place: Place) -> Reading[GgufModel]:
    """The place's chosen file. Any part of a split set stands for the whole set."""
    names = _parts(place.chosen)
    headers: list[Header] = []
    for first in range(0, len(names), _PARTS_AT_ONCE):
        batch = names[first : first + _PARTS_AT_ONCE]
        starts = yield [Need(name, FIRST_BYTES) for name in batch]
        if missing := [name for name, start in zip(batch, starts, strict=True) if start is None]:
            raise missing_files(missing, f"the model is split into {len(names):,} files" if names[1:] else "")
        for name, start in zip(batch, starts, strict=True):
            headers.append(Header(name, start[:FIRST_BYTES], place.files.get(name)))
            yield from headers[-1].read()
            _limit(headers)
    _check_whole(headers)
    return GgufModel(headers)


def _parts(name: str) -> list[str]:
    if not (part := PART.fullmatch(name)):
        return [name]
    if int(part["count"]) > MAX_PARTS:
        raise file_error(name, f"is one of more than the limit of {MAX_PARTS:,} parts.")
    numbers = range(1, int(part["count"]) + 1)
    return [f"{part['stem']}-{number:05}-of-{part['count']}{part['ending']}" for number in numbers] or [name]


def _limit(headers: Sequence[Header]) -> None:
    if sum(header.length for header in headers) > MAX_ALL_HEADERS_BYTES:
        raise InputError(f"The headers together are larger than the limit of {MAX_ALL_HEADERS_BYTES // 10**6} MB.")
    if sum(len(header.tensors) for header in headers) > MAX_ENTRIES:
        raise InputError(f"The parts together hold more than the limit of {MAX_ENTRIES:,} tensors.")


def _check_whole(headers: Sequence[Header]) -> None:
    first, tensors = headers[0], sum(len(header.tensors) for header in headers)
    parts, stated = first.metadata.get("split.count"), first.metadata.get("split.tensors.count")
    if type(parts) is int and parts > len(headers):
        cause = f"is one part of {parts:,}. Give them all, named like NAME-00001-of-{parts:05}.gguf."
        raise file_error(first.file_name, cause)
    if type(stated) is int and stated != tensors:
        cause = f"belongs to a set of {stated:,} tensors, but its parts hold {tensors:,}. They are not of one set."
        raise file_error(first.file_name, cause)
    if not tensors:
        raise file_error(first.file_name, "holds no tensors: it may be a vocabulary alone. Give the model's file.")


def _tensors(headers: Sequence[Header]) -> list[GgufTensor]:
    types: dict[str, TensorType] = {}
    for header in headers:
        for entry in header.tensors:
            if entry.name in types:
                raise file_error(header.file_name, f"repeats the tensor {quoted(entry.name)}. Give one copy of it.")
            types[entry.name] = entry.type
    roles: dict[int | None, set[Role]] = {}
    for block, rest in map(block_and_rest, types):
        roles.setdefault(block, set()).add(role_in_block(rest))
    tensors = []
    for header in headers:
        for name, shape, kind, _ in header.tensors:
            block, rest = block_and_rest(name)
            role, (module, _, leaf) = role_in_block(rest), name.rpartition(".")
            # Delta-rule mixers name their inputs as attention does. Falcon-H1 has both kinds in one block.
            if role is Role.ATTENTION and Role.RECURRENT in roles[block] and f"blk.{block}.ssm_d" not in types:
                role = Role.RECURRENT
            weight = f"{module}.weight"
            is_scale = leaf in ("scale", "input_scale") and weight in types and types[weight].name == "NVFP4"
            tensors.append(GgufTensor(name, block, rest, shape, kind, role, weight * is_scale, header.file_name))
    return tensors
