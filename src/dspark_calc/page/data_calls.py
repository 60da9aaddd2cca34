"""The page's side of a data set. web/data/ brings the bytes and runs the tokenizer; one job runs at a time."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.generators import Finished, advance
from dspark_calc.datasets.chat import SETTINGS_FILES, SIZE_LIMITS, TOKENIZER_FILE, chat_format, check_sizes
from dspark_calc.datasets.layouts import columns_to_read
from dspark_calc.datasets.measuring import Measuring, measure
from dspark_calc.datasets.rows import PARQUET_START, RowCutter, Rows
from dspark_calc.datasets.sampling import Scan
from dspark_calc.hubs.addresses import read_address
from dspark_calc.render.blocks import Pieces
from dspark_calc.views.data import summary_html

MAX_ROW_GROUP_BYTES = 600_000_000
"""The page's Parquet reader holds a whole row group in memory."""
_ROWS_PER_PIECE = 250
_DATA = "data"
_COPY_NUMBER = re.compile(r" ?\(\d+\)(?=\.)")
_BYSTANDER = re.compile(
    r"\..*|LICENSE.*|(.*config|.*index|vocab|added_tokens|dataset_infos?)\.json|.*\.(safetensors|bin|gguf|model|md|txt|py|png)"
)


@dataclass
class _Reading:
    names: Sequence[str] = ()
    scan: Scan = field(default_factory=Scan)
    file_name: str = ""
    cutter: RowCutter = field(default_factory=lambda: RowCutter(""))
    measuring: Measuring = field(init=False)


_reading = _Reading()


def rules() -> dict[str, object]:
    return {"limits": SIZE_LIMITS, "tokenizer_file": TOKENIZER_FILE, "parquet_start": PARQUET_START.decode()}


def roles(names: Sequence[str], had: Sequence[str]) -> list[str]:
    """For each dropped file: "data", the tokenizer's file that it is, or nothing for the rest of a folder."""
    plain = [_COPY_NUMBER.sub("", name) for name in names]
    if TOKENIZER_FILE not in (*plain, *had) and (settings := {*plain} & {*SETTINGS_FILES}):
        raise InputError(f"Drop {TOKENIZER_FILE} together with {min(settings)}.")
    found = [name if name in SIZE_LIMITS else "" if _BYSTANDER.fullmatch(name) else _DATA for name in plain]
    if not names:
        raise InputError("The folder is empty.")
    return found if any(found) else [_DATA] * len(names)


def model_id(model: str, hub: str) -> str:
    return read_address(model, hub).id


def begin(names: Sequence[str]) -> None:
    _reading.names, _reading.scan = names, Scan()


def begin_file(name: str) -> None:
    _reading.file_name, _reading.cutter = name, RowCutter(name)


def take_bytes(last: bool, data: bytes = b"") -> Pieces[None]:
    return _take(_reading.cutter.feed(data, last=last))


def parquet_columns(columns: Sequence[str], group_bytes: int) -> list[str]:
    if group_bytes > MAX_ROW_GROUP_BYTES:
        raise InputError(
            f"{quoted(_reading.file_name)} has a row group larger than the page's limit of "
            f"{MAX_ROW_GROUP_BYTES / 1e6:g} MB. The command reads it: dspark-calc data FILE."
        )
    return columns_to_read(columns, _reading.file_name)


def take_rows(first_number: int, data: bytes) -> Pieces[None]:
    return _take([Rows("row", first_number, data.decode().split("\n"))])


def _take(found: Iterable[Rows]) -> Pieces[None]:
    """A few rows to a piece, so that an edit never waits long."""
    name = _reading.file_name if _reading.names[1:] else ""
    for unit, first_number, texts, fault in found:
        for start in range(0, len(texts), _ROWS_PER_PIECE):
            _reading.scan.take(Rows(unit, first_number + start, texts[start : start + _ROWS_PER_PIECE]), name)
            yield
        _reading.scan.take(Rows(unit, first_number + len(texts), [], fault), name)
        yield


def check_tokenizer(name: str, sizes: Mapping[str, int]) -> None:
    if TOKENIZER_FILE not in sizes:
        raise InputError(f"{name} has no {TOKENIZER_FILE}. If it holds only GGUF files, name the original model.")
    check_sizes(sizes)


def begin_count(tokenizer: str | None = None, settings: Mapping[str, str] | None = None) -> dict[str, object]:
    chat = chat_format({name: text.encode() for name, text in (settings or {}).items()})
    _reading.measuring = measure(_reading.scan, tokenizer, chat)
    return vars(next(_reading.measuring))


def take_tokens(tokens: Sequence[Sequence[int]]) -> dict[str, object]:
    """The next batch, or the summary."""
    if not isinstance(step := advance(_reading.measuring, tokens), Finished):
        return vars(step)
    first, *others = _reading.names
    return {"html": summary_html(step.value, f"{first} and {len(others)} more" if others else first)}


_HANDLERS = (rules, roles, model_id, begin, begin_file, take_bytes, parquet_columns, take_rows, check_tokenizer)
CALLS: dict[str, Callable[..., object]] = {call.__name__: call for call in (*_HANDLERS, begin_count, take_tokens)}
