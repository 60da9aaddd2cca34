"""A breakdown's arithmetic in writing, so that a reader can redo it."""

from dspark_calc.core.quantity import Operand, Quantity, Symbol, spell, symbols_in, value_of
from dspark_calc.core.results import Breakdown
from dspark_calc.render.blocks import Row, Table, Terms
from dspark_calc.render.formats import exact, in_unit, significant

_DIGITS = 5


def written_number(value: float) -> str:
    """Whole numbers in full, unless they are huge or mostly zeros; the rest to five digits."""
    size = abs(value)
    mantissa, _, exponent = f"{value:.{_DIGITS - 1}e}".partition("e")
    short = f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"
    if size >= 1e13 or 0 < size < 1e-4 or (size >= 1e9 and float(short) == value):
        return short
    return exact(value) if value == int(value) else significant(value, _DIGITS)


def _number_leaf(leaf: Symbol | float) -> str:
    return written_number(value_of(leaf))


def in_symbols(term: Operand) -> str:
    return spell(term, lambda leaf: leaf.symbol if isinstance(leaf, Symbol) else written_number(leaf))


def in_numbers(term: Operand) -> str:
    return spell(term, _number_leaf)


def legend_of(breakdown: Breakdown) -> list[Symbol]:
    return list({symbol.symbol: symbol for term in breakdown.terms.values() for symbol in symbols_in(term)}.values())


def term_tables(terms: Terms) -> list[Table]:
    """The terms with their formulas, then the symbols that those use."""
    breakdown = terms.breakdown
    rows = [
        Row([name, _worked(term), in_unit(value_of(term), breakdown.unit, terms.currency)])
        for name, term in breakdown.terms.items()
    ]
    total = ["Total", "", in_unit(breakdown.total, breakdown.unit, terms.currency)] if len(rows) > 1 else []
    tables = [Table("", ["Term", "Formula", "Value"], rows, (0, 1), total)]
    if legend := legend_of(breakdown):
        symbols = [Row([symbol.symbol, _meaning(symbol), written_number(symbol.value)]) for symbol in legend]
        tables.append(Table("", ["Symbol", "Meaning", "Value"], symbols, (0, 1)))
    return tables


def _worked(term: Operand) -> str:
    if not isinstance(term, Quantity):
        return written_number(term)
    return "\n= ".join(dict.fromkeys([in_symbols(term), in_numbers(term)]))


def _meaning(symbol: Symbol) -> str:
    return symbol.meaning if symbol.definition is None else f"{symbol.meaning}\n= {in_symbols(symbol.definition)}"
