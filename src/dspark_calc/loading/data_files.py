"""A data set from files, with a tokenizer from a folder or a hub, for the library and the command."""

import json
import random
import sys
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import Any, cast

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.generators import Finished, advance
from dspark_calc.core.jsontext import decoded
from dspark_calc.datasets.chat import (
    SETTINGS_FILES,
    SIZE_LIMITS,
    TOKENIZER_FILE,
    ChatFormat,
    Prompt,
    chat_format,
    check_sizes,
    prompt_of,
)
from dspark_calc.datasets.layouts import MAX_ROW_BYTES, TOO_LONG, columns_to_read, read_conversation
from dspark_calc.datasets.measuring import measure
from dspark_calc.datasets.messages import BadRow
from dspark_calc.datasets.rows import BLOCK_BYTES, PARQUET_START, RowCutter, Rows
from dspark_calc.datasets.sampling import Scan, nothing_to_read
from dspark_calc.datasets.summary import DataSetSummary
from dspark_calc.hubs.addresses import read_address
from dspark_calc.hubs.clients import open_repository
from dspark_calc.hubs.failures import Failure, HubError

Location = str | Path
Progress = Callable[[str, float], None]
"""Told what is being done, and the share of it that is done. It cancels the reading by raising."""
_INSTEAD = "You can also give a folder that holds its tokenizer.json, or leave the tokenizer out for an estimate."
_PARQUET_BATCH_BYTES = 8_000_000
_PARQUET_BATCH_ROWS = 128
_TEXTS_AT_ONCE = 64


def read_data_set(
    files: Location | Sequence[Location],
    tokenizer: Location | None = None,
    hub: str = "huggingface",
    *,
    progress: Progress = lambda _stage, _share: None,
) -> DataSetSummary:
    """The lengths of the conversations in one file, in several shards, or on standard input for -.

    `tokenizer` is a model's folder, its tokenizer.json, or its id on `hub`. Without one, tokens are estimated.
    """
    locations = [files] if isinstance(files, str | Path) else files
    # First, so that a wrong name is refused before a long read.
    encoder, chat = (None, None) if tokenizer is None else _open_tokenizer(tokenizer, hub)
    scan = Scan()
    for index, location in enumerate(locations):
        for rows, share in _rows_of(location):
            scan.take(rows, Path(location).name if locations[1:] else "")
            progress("Reading", (index + share) / len(locations))
    measuring = measure(scan, None if tokenizer is None else str(tokenizer), chat)
    tokens = None
    while not isinstance(batch := advance(measuring, tokens), Finished):
        progress("Counting tokens", batch.share_done)
        tokens = _encode(encoder, batch.texts) if encoder else []
    return batch.value


def read_prompts(files: Location | Sequence[Location], count: int) -> list[Prompt]:
    """Up to `count` different prompts from across a data set, which needs no answers, in a seeded random order.

    Each is a conversation up to its last user turn, with only a role and text in each message. Raises InputError.
    """
    draw = random.Random(0).random
    ranks: dict[str, float] = {}
    bar, first_bad_row = 1.0, ""
    for location in [files] if isinstance(files, str | Path) else files:
        for rows, _ in _rows_of(location):
            for number, text in enumerate(rows.texts, rows.first_number):
                if not text.strip() or (rank := draw()) >= bar:
                    continue
                try:
                    ranks.setdefault(json.dumps(prompt_of(read_conversation(text, needs_answer=False))), rank)
                except BadRow as fault:
                    first_bad_row = first_bad_row or f"{rows.unit} {number:,} {fault}"
                if len(ranks) > count:
                    bar = ranks.pop(max(ranks, key=ranks.__getitem__))
            if rows.fault:
                first_bad_row = first_bad_row or f"{rows.unit} {rows.first_number + len(rows.texts):,} {rows.fault}"
    if count and not ranks:
        raise nothing_to_read(first_bad_row)
    return [json.loads(prompt) for prompt in sorted(ranks, key=ranks.__getitem__)]


def _rows_of(location: Location) -> Iterator[tuple[Rows, float]]:
    """Each with the share of the file that has been read."""
    try:
        path = Path(location).expanduser()
        if path.is_dir():
            raise InputError(f"{location} is a folder. Name its files, as in {path / '*.parquet'}.")
        size = 0 if location == "-" else path.stat().st_size
        with nullcontext(cast(BufferedReader, sys.stdin.buffer)) if location == "-" else path.open("rb") as file:
            if size and file.peek().startswith(PARQUET_START):
                yield from _parquet_rows(path)
                return
            cutter, read, last = RowCutter(path.name), 0, False
            while not last:
                chunk = file.read(BLOCK_BYTES)
                read, last = read + len(chunk), not chunk
                yield from ((rows, read / size if size else 0) for rows in cutter.feed(chunk, last=last))
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot read {location}: {getattr(error, 'strerror', None) or error}.") from None


def _parquet_rows(path: Path) -> Iterator[tuple[Rows, float]]:
    import pyarrow  # type: ignore[import-untyped]
    from pyarrow.parquet import ParquetFile  # type: ignore[import-untyped]

    write = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_cell_text).encode
    try:
        with ParquetFile(path, buffer_size=BLOCK_BYTES, pre_buffer=False) as file:
            columns, done = columns_to_read(file.schema_arrow.names, path.name), 0
            for index in range(file.num_row_groups):
                group = file.metadata.row_group(index)
                fitting = _PARQUET_BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
                batch_rows = min(max(fitting, 1), _PARQUET_BATCH_ROWS)
                for batch in file.iter_batches(batch_rows, [index], columns, use_threads=False):
                    # A group's size hides its repeated values, so a batch can still be large.
                    is_large = batch.nbytes > MAX_ROW_BYTES
                    for part in [batch.slice(at, 1) for at in range(batch.num_rows)] if is_large else [batch]:
                        texts = [] if part.nbytes > MAX_ROW_BYTES else list(map(write, part.to_pylist()))
                        yield Rows("row", done + 1, texts, "" if texts else TOO_LONG), done / file.metadata.num_rows
                        done += part.num_rows
    except MemoryError:
        raise InputError(f"{quoted(path.name)} has rows too large for the memory that is free.") from None
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{quoted(path.name)} is a damaged or cut-off Parquet file: {quoted(error)}.") from None


def _cell_text(value: object) -> str:
    if not isinstance(value, bytes):
        return str(value)
    try:
        return value.decode()
    except UnicodeDecodeError:
        return "data:;base64,"  # Media, which counts as nothing.


def _open_tokenizer(location: Location, hub: str) -> tuple[Any, ChatFormat | None]:
    from tokenizers import Tokenizer  # type: ignore[import-untyped,unused-ignore]

    files = _local_tokenizer_files(location) or _hub_tokenizer_files(str(location), hub)
    check_sizes({name: len(content) for name, content in files.items()})
    definition = files.pop(TOKENIZER_FILE)
    try:
        encode = _whole_encoding(Tokenizer.from_str(decoded(definition)))
    except Exception as error:
        # The library raises no narrower kind.
        raise InputError(f"{location} does not hold a valid {TOKENIZER_FILE}: {quoted(error)}.") from None
    return encode, chat_format(files)


def _whole_encoding(tokenizer: Any) -> Any:
    """Some files ask for truncation or padding, which would hide the true lengths."""
    if hasattr(tokenizer, "compile"):
        return partial(tokenizer.compile().encode_batch, padding=None, truncation=None)
    # Before version 1. transformers needs that one, so it is what an engine's environment has.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer.encode_batch_fast


def _encode(encoder: Any, texts: list[str]) -> list[Sequence[int]]:
    """A few at a time, and packed, since the library's own results take a hundred bytes for each token."""
    batches = (texts[start : start + _TEXTS_AT_ONCE] for start in range(0, len(texts), _TEXTS_AT_ONCE))
    try:
        return [array("I", found.ids) for batch in batches for found in encoder(batch, add_special_tokens=False)]
    except Exception as error:
        raise InputError(f"The tokenizer failed on this text: {quoted(error)}.") from None


def _local_tokenizer_files(location: Location) -> dict[str, bytes]:
    """Nothing where the location can be a model's id instead."""
    try:
        path = Path(location).expanduser()
        if not path.exists() and isinstance(location, str) and not location.startswith((".", "/", "~")):
            return {}
        is_definition = not path.is_dir() and (path.name not in SETTINGS_FILES or not path.exists())
        folder = path if path.is_dir() else path.parent
        with (path if is_definition else folder / TOKENIZER_FILE).open("rb") as file:
            files = {TOKENIZER_FILE: file.read(SIZE_LIMITS[TOKENIZER_FILE] + 1)}
        for name in SETTINGS_FILES:
            if (folder / name).exists():
                with (folder / name).open("rb") as file:
                    files[name] = file.read(SIZE_LIMITS[name] + 1)
    except (OSError, RuntimeError) as error:
        place, reason = getattr(error, "filename", location), getattr(error, "strerror", error)
        raise InputError(f"Cannot read the tokenizer at {place}: {reason}.") from None
    return files


def _hub_tokenizer_files(model: str, hub: str) -> dict[str, bytes]:
    repository = open_repository(read_address(model, hub), _INSTEAD)
    files = {TOKENIZER_FILE: repository.read_file(TOKENIZER_FILE)}
    for name in SETTINGS_FILES:
        try:
            files[name] = repository.read_file(name)
        except HubError as error:
            if error.failure is not Failure.NO_FILE:
                raise
    return files
