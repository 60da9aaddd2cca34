"""Numbers as a reader wants them: with a unit, and no more digits than they deserve."""

import math
from collections.abc import Callable, Sequence

from dspark_calc.core.results import Notice, Unit

_DECIMAL_BYTES = ((1e15, " PB"), (1e12, " TB"), (1e9, " GB"), (1e6, " MB"), (1e3, " kB"), (1, " B"))
_BINARY_BYTES = ((2**40, " TiB"), (2**30, " GiB"), (2**20, " MiB"), (2**10, " KiB"), (1, " B"))
_COUNTS = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"), (1, ""))
_FLOPS = ((1e21, " ZFLOP"), (1e18, " EFLOP"), (1e15, " PFLOP"), (1e12, " TFLOP"), (1e9, " GFLOP"), (1e6, " MFLOP"))
# Each unit serves from its first figure up, in seconds: 90 minutes read better than 1.5 hours.
_DURATIONS = (
    (730 * 86400, 365.25 * 86400, "years"),
    (48 * 3600, 86400, "days"),
    (2 * 3600, 3600, "hours"),
    (120, 60, "min"),
    (1, 1, "s"),
    (1e-3, 1e-3, "ms"),
    (0, 1e-6, "µs"),
)
_CURRENCY_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£"}
_TYPED_DIGITS = 12
_MOST_DIGITS = 5


def significant(value: float, digits: int = 3) -> str:
    """12,300 or 0.0457: rounded to so many significant digits, without an exponent or trailing zeros."""
    if value == 0:
        return "0"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    text = f"{round(value, decimals):,.{max(decimals, 0)}f}"
    return (text.rstrip("0").rstrip(".") if "." in text else text).replace("-", "−")


def _scaled(value: float, steps: Sequence[tuple[float, str]], digits: int) -> str:
    # What rounds up to one of a unit takes that unit, so that 999.96 GB does not read as 1,000 GB.
    reach = abs(value) / (1 - 0.5 * 10**-digits)
    for size, suffix in steps:
        if reach >= size:
            return significant(value / size, digits) + suffix
    return significant(value / steps[-1][0], digits) + steps[-1][1]


def exact(value: float) -> str:
    return f"{round(value):,}".replace("-", "−")


def count(value: float, digits: int = 3) -> str:
    return _scaled(value, _COUNTS, digits)


def disk(size_bytes: float, digits: int = 3) -> str:
    return _scaled(size_bytes, _DECIMAL_BYTES, digits)


def memory(size_bytes: float, digits: int = 3) -> str:
    return _scaled(size_bytes, _BINARY_BYTES, digits)


def flops(value: float, digits: int = 3) -> str:
    return _scaled(value, _FLOPS, digits)


def duration(seconds: float, digits: int = 2) -> str:
    if seconds == 0:
        return "0 s"
    _, size, name = next(unit for unit in _DURATIONS if abs(seconds) >= unit[0])
    return f"{significant(seconds / size, digits)} {name}"


def money(amount: float, currency: str = "USD", digits: int | None = 2) -> str:
    """With `digits` None the amount is kept: to the cent below 100, to the unit above."""
    size = abs(amount)
    text = exact(size) if digits is None else significant(size, digits)
    if 0.01 <= size < 100 and (digits is None or "." in text):
        is_kept = digits is None or len(text.partition(".")[2]) > 2
        text = f"{size if is_kept else float(text):.2f}".removesuffix(".00")
    sign = "−" if amount < 0 and text != "0" else ""
    symbol = _CURRENCY_SIGNS.get(currency.upper())
    return f"{sign}{symbol}{text}" if symbol else f"{sign}{text} {currency}".rstrip()


def percent(share: float, digits: int = 2) -> str:
    return f"{significant(100 * share, digits)}%"


def ratio(value: float, digits: int = 2) -> str:
    """One that is not 1 never reads as 1×."""
    return f"{apart(value, 1, significant, digits)[0] if abs(value - 1) >= 0.005 else '1'}×"


def tokens(length: float, digits: int = 3) -> str:
    """An accepted length, which is a number of tokens and no ratio."""
    return f"{significant(length, digits)} tokens"


def months(number: float, digits: int = 3) -> str:
    text = significant(number, digits)
    return f"{text} month{'' if text == '1' else 's'}"


def typed(value: float, unit: str = "") -> str:
    """What the user typed keeps all its digits, and its field's unit."""
    text = significant(value, _TYPED_DIGITS)
    return f"{text}{unit}" if unit in ("", "×") else f"{text} {unit}"


def apart(before: float, after: float, write: Callable[..., str], digits: int = 2) -> tuple[str, str]:
    """Two values to be compared, with as many digits as it takes to show that they differ. `write` takes `digits`."""
    for tried in range(digits, _MOST_DIGITS + 1):
        texts = write(before, digits=tried), write(after, digits=tried)
        if texts[0] != texts[1]:
            return texts
    return write(before, digits=digits), write(after, digits=digits)


def span(low: float, high: float, write: Callable[[float], str]) -> str:
    """A range such as "4.1 to 6.3 days", with a shared unit said once."""
    low_text, high_text = write(low), write(high)
    if low_text == high_text:
        return low_text
    _, space, unit = high_text.partition(" ")
    return f"{low_text.removesuffix(space + unit)} to {high_text}"


def plural(number: float, noun: str) -> str:
    return f"{exact(number)} {noun}{'' if number == 1 else 's'}"


_BY_UNIT: dict[str, Callable[[float], str]] = {
    "memory_bytes": memory,
    "bytes": disk,
    "seconds": lambda seconds: duration(seconds, 3),
    "flops": flops,
    "params": count,
    "usd": lambda amount: money(amount, digits=3),
    "count": exact,
    "ratio": lambda value: ratio(value, 3),
    "share": percent,
}


def in_unit(value: float, unit: Unit, currency: str = "") -> str:
    return money(value, currency, None) if unit == "money" else _BY_UNIT[unit](value)


def notice_text(notice: Notice) -> str:
    """The notice in words. A fact's name ends in its unit: memory_bytes, bytes, seconds, usd, count, share..."""
    return notice.wording.format_map({name: _fact(name, value) for name, value in notice.facts.items()})


def _fact(name: str, value: float | str) -> str:
    if isinstance(value, str):
        return value
    return next((write for unit, write in _BY_UNIT.items() if name.endswith(unit)), significant)(value)
