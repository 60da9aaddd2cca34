"""Constants that no run backs. Each is a row with its reason and range, and Accuracy lists them all."""

from typing import NamedTuple

from dspark_calc.catalog import load

AREAS = ("acceptance", "advice", "engines", "measurements", "speed", "training", "trial")


class Judgement(NamedTuple):
    id: str
    value: float
    low: float
    high: float
    """The range in which the truth is thought to lie."""
    meaning: str
    reason: str


def judged(id: str) -> float:
    """The value of the row AREA.NAME, which stands in `judged_AREA.json`."""
    area, name = id.split(".")
    value: float = load(f"judged_{area}")[name]["value"]
    return value


def judgements() -> list[Judgement]:
    return [Judgement(f"{area}.{name}", **row) for area in AREAS for name, row in load(f"judged_{area}").items()]
