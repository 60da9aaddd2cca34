"""Which drafter the ledger accounts for, and what to hold it against."""

import re
from typing import Any, NamedTuple

from dspark_calc.catalog import drafter_ids
from dspark_calc.core.errors import InputError, quoted
from dspark_calc.scenario.fields import LONGEST_ID, choice, json_object, structured, text
from dspark_calc.scenario.numbers import read_number
from dspark_calc.scenario.section import Section

MOST_ADDED = 32
LARGEST_COUNT = 2**53
"""Past this a page's numbers are no longer exact."""
CHECKPOINT_COUNTS = (
    "params",
    "tensors",
    "weight_tensors",
    "scale_elements",
    "bytes",
    "table_params",
    "markov_params",
    "routed_expert_params",
    "experts",
    "top_k",
    "layers",
    "kv_bytes_per_token",
    "block_size",
    "window_tokens",
)
_CHECKPOINT_TYPES = {"name": str, "hub": str, "is_drafter": bool, "complete": bool}
_CHECKPOINT_TYPES |= dict.fromkeys(CHECKPOINT_COUNTS, int)
LATER_COUNTS = ("captured_layers", "context_limit_tokens")
_LATER_TYPES: dict[str, type] = {
    "digest": str,
    "method_id": str,
    "layout": str,
    "variant": str,
    "captured_layer_ids": list,
    "built_for": dict,
}
_LATER_TYPES |= dict.fromkeys(LATER_COUNTS, int)
"""Older links lack these."""

_GROUP = "Ledger"
_SOURCES = {
    "planned": "The planned one",
    "bundled": "Bundled with V4",
    "published": "A published one",
    "checkpoint": "A checkpoint",
}
_PACKINGS = {"mxfp4": "MXFP4 (DeepSeek)", "nvfp4": "NVFP4 (NVIDIA)"}
_TABLES = {"both": "Embedding and head", "embedding": "Embedding only", "none": "Neither"}
_OTHERS = {
    "nothing": "Nothing",
    "planned": "The planned one",
    "mxfp4": "Bundled, in MXFP4",
    "nvfp4": "Bundled, in NVFP4",
    "checkpoint": "A second checkpoint",
}

_PREFIXES = {"k": 1, "thousand": 1, "m": 2, "million": 2, "g": 3, "b": 3, "bn": 3, "billion": 3, "t": 4, "trillion": 4}
_CLAIM = re.compile(
    r"(?:~|≈|about|approx\.?)?\s*(?P<number>[\d.,][\d.,_'’\s]*(?:e\+?\d{1,2})?)\s*"
    rf"(?:(?P<byte_prefix>[kmgt])(?P<binary>i?)b|(?P<bytes>bytes?)|(?P<prefix>{'|'.join(_PREFIXES)})?\s*(?:param\w*)?)"
)


class Claim(NamedTuple):
    value: float
    last_digit: float
    """What one unit of its last digit is worth: 1e9 for 82B."""
    is_bytes: bool
    unit: int


def read_claim(claimed: str) -> Claim:
    """A size as a model card states it: 82B, 615M, 1.4 billion parameters, 77,498,408,103 or 41.3 GiB."""
    match = _CLAIM.fullmatch(claimed.strip().lower()) if len(claimed) <= 60 else None
    if match is None:
        raise InputError(f"{quoted(claimed)} is not a size. Write it like 82B, 615M or 41.3 GiB.")
    prefix = match["byte_prefix"] or match["prefix"]
    unit = (1024 if match["binary"] else 1000) ** _PREFIXES.get(prefix, 0)
    digits = match["number"].strip()
    number = read_number(digits, thousands="," in digits or not prefix)
    if not 1 <= number * unit <= LARGEST_COUNT:
        raise InputError(f"{quoted(claimed)} is too {'small' if number * unit < 1 else 'large'} for a model's size.")
    last_digit = unit * 10.0 ** int(number.as_tuple().exponent)
    return Claim(float(number * unit), last_digit, bool(match["byte_prefix"] or match["bytes"]), unit)


def _read_added(value: object) -> dict[str, Any] | None:
    records = json_object(value)
    if len(records) > MOST_ADDED:
        raise InputError(f"At most {MOST_ADDED} drafters can be added. Remove some first.")
    if not all(_is_record(id, record) for id, record in records.items()):
        raise InputError("These are not added checkpoints. Add them again, then copy the link.")
    return records or None


def _read_totals(totals: object) -> dict[str, Any]:
    if not isinstance(totals, dict) or not _are_sound(totals):
        raise InputError("These are not a checkpoint's totals. Read it in the Drafter view, then copy the link.")
    return {key: totals[key] for key in (*_CHECKPOINT_TYPES, *_LATER_TYPES) if key in totals}


class LedgerInputs(Section, prefix="ledger"):
    source: str = choice("planned", "Drafter", "Whose tensors to account for.", _SOURCES, group=_GROUP)
    packing: str | None = choice(
        None,
        "Packing",
        "How its experts are stored. Automatic follows the config.",
        _PACKINGS,
        group=_GROUP,
        when=("ledger.source", ("bundled",)),
    )
    published: str | None = choice(
        None,
        "Published as",
        "Automatic takes the one for this target.",
        drafter_ids(),
        group=_GROUP,
        when=("ledger.source", ("published",)),
    )
    stored_tables: str = choice(
        "both",
        "Stored tables",
        "Copied from the target. DeepSpec saves both.",
        _TABLES,
        group=_GROUP,
        when=("ledger.source", ("planned",)),
    )
    compare_with: str = choice(
        "nothing", "Compare with", "Shows what is equal and what differs.", _OTHERS, group=_GROUP
    )
    claimed: str = text("", "Claimed size", "From a model card: 82B, 615M or 41.3 GiB.", longest=60, group=_GROUP)
    checkpoint: dict[str, Any] | None = structured(
        "The name and totals of a checkpoint, as `Ledger.changes` gives them.", _read_totals
    )
    second_checkpoint: dict[str, Any] | None = structured("The same, of the one to compare with.", _read_totals)
    added: dict[str, Any] | None = structured(
        "The checkpoints that were added as options, by id: each one's config or totals.", _read_added
    )

    def check(self) -> None:
        try:
            if self.claimed:
                read_claim(self.claimed)
        except InputError as refusal:
            raise InputError(refusal.message, "ledger.claimed") from None


def _is_record(id: str, record: object) -> bool:
    if not ("/" in id and id.isprintable() and len(id) <= LONGEST_ID and isinstance(record, dict)):
        return False
    path = record.get("path", "")
    if not (isinstance(path, str) and path.isprintable()) or record.keys() >= {"totals", "config"}:
        return False
    totals = record.get("totals")
    is_sound = (
        _are_sound(totals) if isinstance(totals, dict) else totals is None and isinstance(record.get("config"), dict)
    )
    return is_sound and record.get("hub") in ("", "huggingface", "modelscope")


def _are_sound(totals: dict[str, Any]) -> bool:
    return (
        all(type(totals.get(key)) is kind for key, kind in _CHECKPOINT_TYPES.items())
        and all(type(totals[key]) is kind for key, kind in _LATER_TYPES.items() if key in totals)
        and all(0 <= totals.get(key, 0) <= LARGEST_COUNT for key in (*CHECKPOINT_COUNTS, *LATER_COUNTS))
        and all(
            type(size) is int and abs(size) <= LARGEST_COUNT
            for size in (*totals.get("captured_layer_ids", ()), *totals.get("built_for", {}).values())
        )
        and all(len(text) <= 2000 and text.isprintable() for text in totals.values() if isinstance(text, str))
        and totals["table_params"] + totals["markov_params"] + totals["routed_expert_params"] <= totals["params"]
        and totals["weight_tensors"] <= totals["tensors"]
        and bool(totals["experts"] or not totals["routed_expert_params"])
        and totals["top_k"] <= totals["experts"]
        and min(totals["params"], totals["bytes"]) > 0
    )
