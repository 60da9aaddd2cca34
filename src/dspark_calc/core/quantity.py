"""Numbers that remember their arithmetic, so the formula that a reader sees is the one that ran."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

_PRECEDENCE = {"+": 1, "−": 1, "×": 2, "/": 2, "^": 3}
_ATOM = 4


class Quantity:
    """A value with the expression that made it. Make one with `given`, then use ordinary operators."""

    __slots__ = ("operands", "operator", "value")

    def __init__(self, value: float, operator: str = "", operands: tuple[Operand, ...] = ()) -> None:
        self.value = value
        self.operator = operator
        self.operands = operands

    def __add__(self, other: Operand) -> Quantity:
        return Quantity(self.value + value_of(other), "+", (self, other))

    def __radd__(self, other: float) -> Quantity:
        # sum() starts from 0, which a reader need not see.
        return self if other == 0 else Quantity(other + self.value, "+", (other, self))

    def __sub__(self, other: Operand) -> Quantity:
        return Quantity(self.value - value_of(other), "−", (self, other))

    def __rsub__(self, other: float) -> Quantity:
        return Quantity(other - self.value, "−", (other, self))

    def __mul__(self, other: Operand) -> Quantity:
        return Quantity(self.value * value_of(other), "×", (self, other))

    def __rmul__(self, other: float) -> Quantity:
        return self if other == 1 else Quantity(other * self.value, "×", (other, self))

    def __truediv__(self, other: Operand) -> Quantity:
        return Quantity(self.value / value_of(other), "/", (self, other))

    def __rtruediv__(self, other: float) -> Quantity:
        return Quantity(other / self.value, "/", (other, self))

    def __pow__(self, other: Operand) -> Quantity:
        return Quantity(self.value ** value_of(other), "^", (self, other))

    def __rpow__(self, other: float) -> Quantity:
        return Quantity(other**self.value, "^", (other, self))

    def named(self, symbol: str, meaning: str) -> Symbol:
        """This result as one symbol in later formulas. Its own formula moves to the legend."""
        return Symbol(symbol, self.value, meaning, self)


class Symbol(Quantity):
    """An input to a formula, or a named step on the way."""

    __slots__ = ("definition", "meaning", "symbol")

    def __init__(self, symbol: str, value: float, meaning: str, definition: Quantity | None = None) -> None:
        super().__init__(value)
        self.symbol = symbol
        self.meaning = meaning
        self.definition = definition


Operand = Quantity | float


def given(symbol: str, value: float, meaning: str) -> Symbol:
    return Symbol(symbol, value, meaning)


def value_of(operand: Operand) -> float:
    return operand.value if isinstance(operand, Quantity) else operand


def largest(*operands: Operand) -> Quantity:
    return Quantity(max(map(value_of, operands)), "max", operands)


def smallest(*operands: Operand) -> Quantity:
    return Quantity(min(map(value_of, operands)), "min", operands)


def floor(operand: Quantity) -> Quantity:
    return Quantity(math.floor(operand.value), "floor", (operand,))


def ceil(operand: Quantity) -> Quantity:
    return Quantity(math.ceil(operand.value), "ceil", (operand,))


def symbols_in(operand: Operand) -> Iterator[Symbol]:
    """Every symbol that a formula rests on, each after those that define it. A symbol may come more than once."""
    if isinstance(operand, Symbol):
        if operand.definition is not None:
            yield from symbols_in(operand.definition)
        yield operand
    elif isinstance(operand, Quantity):
        for part in operand.operands:
            yield from symbols_in(part)


def spell(operand: Operand, spell_leaf: Callable[[Symbol | float], str]) -> str:
    """The expression as text, with only the brackets that it needs."""
    if isinstance(operand, Symbol) or not isinstance(operand, Quantity):
        return spell_leaf(operand)
    parts = [spell(part, spell_leaf) for part in operand.operands]
    if not parts:
        return spell_leaf(operand.value)
    if operand.operator not in _PRECEDENCE:
        return f"{operand.operator}({', '.join(parts)})"
    own = _PRECEDENCE[operand.operator]
    left, right = (_PRECEDENCE.get(getattr(part, "operator", ""), _ATOM) for part in operand.operands)
    if left < own or left == own == _PRECEDENCE["^"]:
        parts[0] = f"({parts[0]})"
    if right < own or (right == own and operand.operator in "−/"):
        parts[1] = f"({parts[1]})"
    return f" {operand.operator} ".join(parts)
