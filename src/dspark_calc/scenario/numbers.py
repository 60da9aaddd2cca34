"""Numbers as people type them: 1,959,525, 1 959 525, 2e6, 1.3M, 4k, 0,8 or 80%."""

import re
import unicodedata
from decimal import Decimal

from dspark_calc.core.errors import InputError, quoted

MAX_CHARACTERS = 60
_SCALES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20}
_NUMBER = re.compile(
    r"(?P<sign>[-+]?)(?P<digits>[0-9.,]+(?:[ _'’][0-9.,]+)*)(?P<exponent>e[-+]?[0-9]{1,3})? ?(?P<scale>[km]i|[kmbgt%]?)"
)
_ONE_GROUP = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_GROUPED = re.compile(r"(?P<whole>[1-9][0-9]{0,2}(?P<gap>[., _'’])[0-9]{3}(?:(?P=gap)[0-9]{3})*)(?P<rest>[.,][0-9]*)?")
_PLAIN = re.compile(r"[0-9]+[.,]?[0-9]*|[.,][0-9]+")


def read_number(text: str, *, thousands: bool, percent: bool = False) -> Decimal:
    """Read typed text exactly.

    One mark before three digits can group thousands or start decimals. Where a field often holds `thousands`, 1,234
    is taken as written on this page and 1.234 is asked about; in other fields it is the other way round.
    """
    not_a_number = InputError(f"{quoted(text)} is not a number. Write it like 1200, 1,200, 0.5, 2e6 or 1.3M.")
    if len(text) > MAX_CHARACTERS:
        raise not_a_number
    # NFKC turns no-break spaces and full-width digits into plain ones; it would also turn 10⁶ into 106.
    if any(unicodedata.category(character) == "No" for character in text):
        raise not_a_number
    match = _NUMBER.fullmatch(unicodedata.normalize("NFKC", text).replace("−", "-").strip().lower())
    if match is None or (match["scale"] == "%" and not percent):
        raise not_a_number
    scaled = bool(match["scale"] or match["exponent"])
    digits = _plain_digits(match["digits"], thousands=thousands and not scaled)
    if digits is None:
        raise not_a_number
    number = Decimal(match["sign"] + digits + (match["exponent"] or ""))
    return number / 100 if match["scale"] == "%" else number * _SCALES[match["scale"]]


def _plain_digits(digits: str, *, thousands: bool) -> str | None:
    if one_group := _ONE_GROUP.fullmatch(digits):
        grouped, decimal = digits.replace(one_group[1], ""), digits.replace(",", ".")
        if (one_group[1] == ",") == thousands:
            return grouped if thousands else decimal
        shortest = f"{Decimal(decimal).normalize():f}"
        unmistakable = f"{shortest}0" if _ONE_GROUP.fullmatch(shortest) else shortest
        raise InputError(f"{quoted(digits)} is ambiguous. Do you mean {grouped} or {unmistakable}? Type one of those.")
    if _PLAIN.fullmatch(digits):
        return digits.replace(",", ".")
    match = _GROUPED.fullmatch(digits)
    if match is None or (match["rest"] or "").startswith(match["gap"]):
        return None
    return match["whole"].replace(match["gap"], "") + (match["rest"] or "").replace(",", ".")


def write_number(number: float) -> str:
    """Text that `read_number` takes back as the same number, in any field."""
    if number == int(number):
        return f"{int(number):,}" if abs(number) >= 1_000_000 else str(int(number))
    text = repr(number)
    return f"{text}0" if _ONE_GROUP.fullmatch(text) else text
