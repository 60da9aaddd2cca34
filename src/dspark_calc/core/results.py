"""What every result is made of: named terms, ranges and notices. None of it is formatted here."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, Self, get_args

from dspark_calc.core.quantity import Operand, value_of

Unit = Literal["bytes", "memory_bytes", "seconds", "flops", "params", "usd", "money", "count", "ratio"]
"""`memory_bytes` are shown in GiB as drivers report them, `bytes` in GB and TB as disks are sold."""

Certainty = Literal["exact", "traced", "estimated", "calibrated", "measured"]
Level = Literal["problem", "warning", "note"]
Changes = Mapping[str, object]
"""New values by SECTION.FIELD, as `Scenario.changed` takes them."""


class Term(str):
    """A term's label, with the id by which code knows it."""

    id: str

    def __new__(cls, id: str, label: str) -> Self:
        term = super().__new__(cls, label)
        term.id = id
        return term

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.id, str(self)


def term_id(name: str) -> str:
    """A term that no code looks up may be a plain label, and its id then follows from that."""
    return name.id if isinstance(name, Term) else _id_from(name)


@lru_cache(maxsize=256)
def _id_from(label: str) -> str:
    return "_".join(re.findall(r"\w+", label.lower().replace("'", "")))


class Breakdown:
    """A total as the sum of its named terms."""

    __slots__ = ("terms", "total", "unit")

    def __init__(self, unit: Unit, terms: Mapping[str, Operand]) -> None:
        self.unit = unit
        self.terms = terms
        self.total = sum(map(value_of, terms.values()))

    def __getitem__(self, name: str) -> float:
        """A term's value, by its id or its label."""
        if name in self.terms:
            return value_of(self.terms[name])
        for term, operand in self.terms.items():
            if name == term_id(term):
                return value_of(operand)
        raise KeyError(name)

    def get(self, id: str) -> float:
        """The value of the term with this id, or 0 where the total has no such term."""
        return sum(value_of(operand) for term, operand in self.terms.items() if term_id(term) == id)

    def __repr__(self) -> str:
        return f"Breakdown({self.unit!r}, { ({name: self[name] for name in self.terms}) })"


@dataclass(frozen=True, slots=True)
class Range:
    """An estimate between the ends that its measured error allows."""

    low: float
    middle: float
    high: float


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that the user should know about a result.

    `wording` is a fixed `str.format` pattern. The views format each fact by the unit that ends its name, as in
    `{cache_bytes}`; text from a user goes in `facts`, never in the pattern.
    """

    code: str
    level: Level
    wording: str
    facts: Mapping[str, float | str] = field(default_factory=dict)
    remedy: str = ""
    """The label of a button that applies `changes`."""
    changes: Changes = field(default_factory=dict)


def gravest_first(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    return tuple(sorted(notices, key=lambda notice: get_args(Level).index(notice.level)))
