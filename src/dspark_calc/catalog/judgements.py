"""Constants that no run backs. Each is a row with its reason and range, and Accuracy lists them all."""

from typing import NamedTuple

from dspark_calc.catalog import load


class Judgement(NamedTuple):
    id: str
    value: float
    low: float
    high: float
    """The range in which the truth is thought to lie."""
    meaning: str
    reason: str


def judged(id: str) -> float:
    value: float = load("judgements")[id]["value"]
    return value


def judgements() -> list[Judgement]:
    return [Judgement(id, **row) for id, row in load("judgements").items()]
