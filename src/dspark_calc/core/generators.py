"""Stepping a generator whose return value matters."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Yielded = TypeVar("Yielded")
Returned = TypeVar("Returned")


@dataclass(frozen=True)
class Finished(Generic[Returned]):
    value: Returned


def advance(generator: Generator[Yielded, Any, Returned], sent: object = None) -> Yielded | Finished[Returned]:
    """What the generator yields next, or else what it returns."""
    try:
        return generator.send(sent)
    except StopIteration as done:
        return Finished(done.value)
