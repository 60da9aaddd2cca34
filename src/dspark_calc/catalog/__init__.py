"""Data files that ship with the package: hardware, targets, data sets, published drafters and measured runs."""

import json
from functools import cache
from pathlib import Path
from typing import Any


@cache
def load(name: str) -> Any:
    """The parsed `catalog/NAME.json`. Callers share it, so they must not change it."""
    return json.loads(Path(__file__).with_name(f"{name}.json").read_bytes())


def drafter_ids(*methods: str) -> dict[str, str]:
    """The published drafters of these methods, or of all, as the options of an input."""
    rows = load("drafter_listings")["drafters"]
    return {row["id"]: row["id"] for row in rows if not methods or row["method"] in methods}


def warm_start_ids() -> dict[str, str]:
    """The published drafters whose further training is priced."""
    return drafter_ids("dspark", "dflash")


def small_model_ids() -> dict[str, str]:
    return {id: id for id in load("drafter_families")["models"]}
