"""Amounts typed with a unit or a currency, such as 500 GB, 72h, $2.50/hr or €4500, in their field's own unit."""

import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import cache

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.scenario.numbers import MAX_CHARACTERS, read_number

Sizes = Mapping[str, Fraction]
"""Each way to write a unit of one kind, and its size."""

_SIGNS = {"dollars": "USD", "euros": "EUR"}
_SIGNS |= {code.lower(): code for code in ("USD", "EUR", "GBP", "CNY", "JPY", "INR", "CHF", "CAD", "AUD")}
_SIGNS |= {"us$": "USD", "$": "USD", "€": "EUR", "£": "GBP", "¥": "CNY", "元": "CNY", "rmb": "CNY", "₹": "INR"}
_ALSO_WRITTEN = {"$": ("CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN"), "¥": ("JPY",)}
_SIGN = re.compile("|".join(map(re.escape, _SIGNS)), re.IGNORECASE)
_AMOUNT = re.compile(r"(?P<number>[-+−]?[\d.,]+(?:[\s_'’][\d.,]+)*(?:e[-+]?\d+)?)\s*(?P<rest>.*)", re.I | re.S)
_SCALE = re.compile(r"(thousand|million|billion|[km]i|[kmbgt%])\s*(.*)", re.S)
_SCALE_WORDS = {"thousand": "k", "million": "m", "billion": "b"}
# The one place where case tells units apart: Gb/s and Gbps are bits, GB/s and GBps bytes.
_BITS_A_SECOND = re.compile(r"(?<=[KMGT])b(?:/s|ps)$|(?<=[kmgt])bps$")
_COUNTS = {
    "one": 1,
    "single": 1,
    "two": 2,
    "dual": 2,
    "four": 4,
    "quad": 4,
    "six": 6,
    "eight": 8,
    "octa": 8,
    "twelve": 12,
}
_MEMORY_MODULE = re.compile(r"(?P<low_power>lp)?ddr[3-6]x?[- @]*(?P<transfers>[1-9][0-9]{2,4})(?![0-9]) ?(?:mt/s|mhz)?")
_CHANNELS = re.compile(rf"(?:in )?(?P<count>[0-9]{{1,2}}|{'|'.join(_COUNTS)})[- ]?(?:channels?|ch)")


def _sizes(spellings: Mapping[str, int | Fraction]) -> dict[str, Fraction]:
    return {name: Fraction(size) for names, size in spellings.items() for name in names.split()}


def _per(amounts: Sizes, periods: Sizes) -> dict[str, Fraction]:
    return {
        f"{amount}/{period}": size / length for amount, size in amounts.items() for period, length in periods.items()
    }


def _words(prefixes: str, base: int) -> dict[str, int]:
    return {f"{prefix}byte {prefix}bytes": base**power for power, prefix in enumerate(prefixes.split(), 1)}


@cache
def _kinds() -> list[Sizes]:
    prefixes = list(enumerate("kmgtp", 1))
    size = _sizes(
        {"byte bytes": 1, "g gig gigs": 10**9, "meg megs": 10**6, "t tera": 10**12}
        | _words("kilo mega giga tera peta", 1000)
        | _words("kibi mebi gibi tebi pebi", 1024)
        | {f"{prefix}b": 1000**power for power, prefix in prefixes}
        | {f"{prefix}ib {prefix}i": 1024**power for power, prefix in prefixes}
    )
    bits = _sizes({f"{prefix}bit": Fraction(1000**power, 8) for power, prefix in prefixes})
    second = _sizes({"s sec secs second seconds": 1})
    time = second | _sizes(
        {
            "ms msec millisecond milliseconds": Fraction(1, 1000),
            "min mins minute minutes": 60,
            "h hr hrs hour hours": 3600,
            "d day days": 86_400,
            "w wk week weeks": 7 * 86_400,
            "mo month months": 30 * 86_400,
        }
    )
    tokens = _sizes({"token tokens tok toks": 1})
    dollars = _sizes({"$": 1, "¢ c ct cent cents": Fraction(1, 100)})
    return [
        size,
        _per(size | bits, second) | _sizes({"mbps": 10**6, "gbps": 10**9, "tbps": 10**12}),
        time | _per(time, _sizes({"it step task": 1})),
        tokens,
        _per(tokens | _sizes({"t": 1}), time) | _sizes({"tps": 1}),
        _sizes({"gflops gflop/s": 1, "tflops tflop tflop/s tf": 1000, "pflops pflop/s": 10**6}),
        _sizes({"w watt watts": 1, "kw": 1000}),
        _sizes({"bit bits b bpw": 1}),
        _sizes({"× x times": 1}),
        _per(dollars, time) | _per(dollars, _per(_sizes({"gpu": 1}), _sizes({"h hr hour": Fraction(1, 3600)}))),
        _per(dollars, _sizes({"kwh": 1, "mwh": 1000})),
        _per(dollars, _sizes({"tb/month tb/mo tb": 1000, "gb/month gb/mo gb": 1})),
    ]


def _spelt(unit: str) -> str:
    plain = _BITS_A_SECOND.sub("bit/s", unit.strip()).lower()
    return re.sub(r"\s*(?:/|-|\bper\b|\ban?\b)\s*", "/", plain).strip("/ ")


def currency_sign(text: str) -> str:
    found = _SIGN.search(text)
    return found[0].lower() if found else ""


def currency_of(sign: str, present: str) -> str:
    """The currency that a sign stands for. Several share $ and ¥, so the `present` one wins where it is among them."""
    return present if present.upper() in (_SIGNS[sign], *_ALSO_WRITTEN.get(sign, ())) else _SIGNS[sign]


def read_amount(
    text: str, unit: str, *, nouns: Collection[str], money: bool, thousands: bool, percent: bool
) -> Decimal:
    """`nouns` may follow the number and change nothing, as in 8 GPUs. `money` takes the sign of any currency."""
    if unit == "GB/s" and (rate := _memory_rate_gb_s(text)):
        return rate
    in_dollars = unit.startswith("$")
    sign = currency_sign(text) if money or in_dollars else ""
    if sign and in_dollars and _SIGNS[sign] != "USD":
        raise InputError(
            f"{quoted(text)} is in {_SIGNS[sign]}. This field is in US dollars ({unit}): convert it first."
        )
    bare = _SIGN.sub("", text, count=1) if sign else text
    match = _AMOUNT.fullmatch(bare.strip()) if len(text) <= MAX_CHARACTERS else None
    if match is None:
        return read_number(text, thousands=thousands)
    number, rest = match["number"], _spelt(match["rest"])
    scaled = _SCALE.fullmatch(rest)
    for scale, typed_unit in [("", rest), *([scaled.groups()] if scaled else [])]:
        factor = Fraction(1) if typed_unit in ("", *nouns) else _factor(typed_unit.strip("/"), unit)
        if factor is None:
            continue
        # In a time or a size, m could as well be minutes, months or megabytes.
        if len(scale) <= 2 and scale not in ("", "k") and not typed_unit and _is_time_or_size(unit):
            raise InputError(f"{quoted(text)} is ambiguous. This field is in {unit}; for another unit, write it out.")
        grouped = thousands if factor == 1 else factor < 1
        amount = read_number(number + _SCALE_WORDS.get(scale, scale), thousands=grouped, percent=percent)
        return amount * factor.numerator / factor.denominator
    if unit and rest[0].isalpha():
        raise InputError(f"{quoted(text)} is in a unit that cannot be converted. This field is in {unit}.")
    return read_number(text, thousands=thousands, percent=percent)


def _memory_rate_gb_s(text: str) -> Decimal | None:
    """RAM as it is sold, such as "DDR5-6000, two channels". Each channel moves 8 bytes a transfer."""
    found = _MEMORY_MODULE.search(text[:MAX_CHARACTERS].lower())
    if found is None:
        return None
    rest = _MEMORY_MODULE.sub(" ", text.lower(), count=1).strip(" ,;()")
    channels = _CHANNELS.fullmatch(rest)
    # A count of modules tells nothing: a desktop's four share two channels.
    if found["low_power"] or (rest and channels is None):
        raise InputError(
            f"{quoted(text)} does not tell the bus's width. Write it like “DDR5-6000, 2 channels”, or in GB/s."
        )
    count = channels["count"] if channels else "2"
    return Decimal(found["transfers"]) * 8 * int(_COUNTS.get(count, count)) / 1000


def _factor(typed_unit: str, unit: str) -> Fraction | None:
    own = _spelt(unit)
    sizes = next((kind for kind in _kinds() if own in kind), {own: Fraction(1)})
    # A price's sign has been taken off, or was never typed.
    found = next((name for name in (typed_unit, f"$/{typed_unit}") if name in sizes), None)
    return None if found is None else sizes[found] / sizes[own]


def _is_time_or_size(unit: str) -> bool:
    return any(_factor(other, unit) for other in ("min", "mb", "mb/s")) and not unit.startswith("$")
