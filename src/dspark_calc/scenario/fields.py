"""How an input is declared. The form, the command line, the JSON schema and the reference all read these."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.scenario.names import options_named
from dspark_calc.scenario.names import suggestion as suggestion
from dspark_calc.scenario.numbers import write_number
from dspark_calc.scenario.section import Section
from dspark_calc.scenario.units import read_amount

if TYPE_CHECKING:
    from dspark_calc.scenario import Scenario

Condition = tuple[str, tuple[object, ...]] | Callable[["Scenario"], object]
"""A SECTION.FIELD and the values that it must have, or a test of the whole scenario."""
Kind = Literal["whole", "number", "flag", "choice", "choices", "text", "lines"]
MAX_CHOICES = 64
MOST_LISTED = 80
LONGEST_ID = 200
_ALIKE_NOUNS = (
    {"gpu", "device", "card", "accelerator"},
    {"sample", "conversation", "example", "row"},
    {"user", "request", "stream"},
)
_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class Placement(TypedDict, total=False):
    """Where the form shows a field. A field without a group has no control of its own."""

    group: str
    rare: bool
    folded: bool
    when: Condition
    blank: str


@dataclass(frozen=True, eq=False)
class Input:
    """One input's type, limits and wording. A default of None makes it optional: blank means "not set"."""

    kind: Kind
    default: Any
    label: str
    help: str
    unit: str = ""
    low: float = 0
    high: float = 0
    thousands: bool = False
    money: bool = False
    """An amount in the scenario's own currency."""
    options: Mapping[str, str] = field(default_factory=dict)
    any_id: bool = False
    """Beside its options, it takes any model's id, such as OWNER/NAME."""
    group: str = ""
    rare: bool = False
    """Folded away under "More"."""
    folded: bool = False
    """Its whole card starts closed, as does a card of only rare fields."""
    when: Condition | None = None
    """Shown only while this holds."""
    blank: str = "Automatic"
    """What an optional choice calls its blank."""

    def applies_to(self, scenario: "Scenario") -> bool:
        if isinstance(self.when, tuple):
            path, wanted = self.when
            return scenario.value(path) in wanted
        return self.when is None or bool(self.when(scenario))

    @property
    def allowed(self) -> str:
        if self.kind in ("whole", "number"):
            noun = "a whole number" if self.kind == "whole" else "a number"
            return f"{noun} from {write_number(self.low)} to {write_number(self.high)}"
        if self.kind in ("choice", "choices"):
            listed = f"{'one' if self.kind == 'choice' else 'one or more'} of {', '.join(self.options)}"
            return f"a model's id on a hub, or {listed}" if self.any_id else listed
        return "true or false" if self.kind == "flag" else f"text of at most {self.high:,.0f} characters"

    def read(self, value: object) -> object:
        """The value that typed text or a JSON value stands for."""
        if value is None or (isinstance(value, str) and not value.strip()):
            if self.default is None or self.kind in ("text", "lines"):
                return None if self.default is None else ""
            raise InputError(f"This is blank. Enter {self.allowed}.")
        match self.kind:
            case "whole" | "number":
                return self._read_number(value)
            case "flag" if str(value).strip().lower() in _FLAGS:
                return _FLAGS[str(value).strip().lower()]
            case "choice":
                return self._read_choice(value)
            case "choices":
                return self._read_choices(value)
            case "text" | "lines" if isinstance(value, str) and len(value) <= self.high:
                # A lone surrogate is valid in JSON, but no terminal or page can show it.
                return value.strip().encode(errors="replace").decode()
        raise self._refusal(value, "is not allowed")

    def _refusal(self, value: object, cause: str) -> InputError:
        return InputError(f"{quoted(value)} {cause}. Enter {self.allowed}.")

    def _read_number(self, value: object) -> float:
        number: Decimal | float
        if isinstance(value, str):
            words = [word.removesuffix("s") for word in self.label.lower().split()]
            words += [other for alike in _ALIKE_NOUNS if alike & {*words} for other in alike]
            nouns = [word + ending for word in words for ending in ("", "s")]
            number = read_amount(
                value.strip(),
                self.unit,
                nouns=[] if self.unit else [*nouns, "x", "×"],
                money=self.money,
                thousands=self.thousands,
                percent=self.high <= 1,
            )
        elif isinstance(value, bool) or not isinstance(value, int | float) or value != value:
            raise self._refusal(value, "is not a number")
        else:
            number = value
        # A typed 0.01 is not below a limit of 0.01, though it is below the float.
        low, high = (
            (Decimal(str(self.low)), Decimal(str(self.high))) if isinstance(value, str) else (self.low, self.high)
        )
        if not low <= number <= high:
            cause = (
                "is too large" if number > self.high else "is negative" if number < 0 <= self.low else "is too small"
            )
            raise self._refusal(value, cause)
        if self.kind == "whole" and number != math.floor(number):
            raise self._refusal(value, "is not a whole number")
        return int(number) if self.kind == "whole" else float(number)

    def _read_choice(self, value: object) -> str:
        text = str(value).strip()
        if text in self.options:
            return text
        if self.any_id and "/" in text and text.isprintable() and len(text) <= LONGEST_ID:
            return next((id for id in self.options if id.casefold() == text.casefold()), text)
        named = options_named(str(value), self.options)
        if len(named) == 1:
            return named[0]
        if named:
            raise InputError(f"{quoted(value)} is ambiguous. Enter one of {', '.join(named)}.")
        near = suggestion(str(value).lower().replace(" ", "_"), self.options)
        everything = (
            f" Enter {self.allowed}." if len(self.options) <= MOST_LISTED else " `dspark-calc inputs` lists all."
        )
        raise InputError(f"{quoted(value)} is not known.{near}{everything}")

    def _read_choices(self, value: object) -> tuple[str, ...] | None:
        items = value.strip("[] ").split(",") if isinstance(value, str) else value
        if not isinstance(items, list | tuple) or not 1 <= len(items) <= MAX_CHOICES:
            raise self._refusal(json.dumps(value, default=str), f"is not a list of 1 to {MAX_CHOICES} names")
        blanks = [not str(item).strip() for item in items]
        if all(blanks) and self.default is None:
            return None
        if any(blanks):
            raise InputError(f"Entry {blanks.index(True) + 1} of {len(items)} is not chosen. Choose it, or remove it.")
        return tuple(self._read_choice(item) for item in items)


def typed_text(value: object) -> str:
    """A field's value as text that reads back as the same value."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() | float():
            return write_number(value)
        case list() | tuple() if all(isinstance(item, str) for item in value):
            return ",".join(value)
        case list() | tuple() | dict():
            return json.dumps(value, separators=(",", ":"), default=Section.stated)
    return str(value)


def as_typed(changes: Mapping[str, object]) -> dict[str, str]:
    return {path: typed_text(value) for path, value in changes.items()}


def _declare(spec: Input, **limits: Any) -> Any:
    described = {"title": spec.label, "description": spec.help, **limits}
    return field(default=spec.default, metadata={"input": spec, "read": spec.read, **described})


def required(declared: Any) -> Any:
    return field(metadata=declared.metadata)


def whole(
    default: int | None, label: str, help: str, *, low: int, high: int, unit: str = "", **place: Unpack[Placement]
) -> Any:
    return _declare(Input("whole", default, label, help, unit, low, high, thousands=True, **place), ge=low, le=high)


def number(
    default: float | None,
    label: str,
    help: str,
    *,
    low: float,
    high: float,
    unit: str = "",
    thousands: bool = False,
    money: bool = False,
    **place: Unpack[Placement],
) -> Any:
    """Set `thousands` where 1,234 is a likely value and 1.234 is not."""
    default = None if default is None else float(default)
    return _declare(Input("number", default, label, help, unit, low, high, thousands, money, **place), ge=low, le=high)


def flag(default: bool, label: str, help: str, **place: Unpack[Placement]) -> Any:
    return _declare(Input("flag", default, label, help, **place))


def choice(
    default: str | None,
    label: str,
    help: str,
    options: Mapping[str, str],
    *,
    any_id: bool = False,
    **place: Unpack[Placement],
) -> Any:
    """`options` maps each id to its label."""
    return _declare(Input("choice", default, label, help, options=options, any_id=any_id, **place))


def choices(
    default: tuple[str, ...] | None, label: str, help: str, options: Mapping[str, str], **place: Unpack[Placement]
) -> Any:
    """A list of ids, repeats allowed. One id alone, or ids between commas, read as a list too."""
    return _declare(Input("choices", default, label, help, options=options, **place))


def text(
    default: str, label: str, help: str, *, longest: int = 200, lines: bool = False, **place: Unpack[Placement]
) -> Any:
    return _declare(Input("lines" if lines else "text", default, label, help, high=longest, **place))


def structured(description: str, read: Callable[[Any], object], default: Callable[[], object] | None = None) -> Any:
    """A field that holds JSON, and has no control. `read` gives the value to keep, or raises InputError."""
    if default:
        return field(default_factory=default, metadata={"description": description, "read": read})
    optional = {"description": description, "read": lambda value: None if value is None else read(value)}
    return field(default=None, metadata=optional)


def json_object(value: object, read_each: Callable[[Any], Any] = lambda each: each) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{quoted(value)} is not a JSON object, in curly braces.")
    return {key: read_each(each) for key, each in value.items()}


def typed_inputs(value: object) -> dict[str, str]:
    """Inputs as typed, by SECTION.FIELD."""
    texts = json_object(value)
    if others := [each for each in texts.values() if not isinstance(each, str)]:
        raise InputError(f"{quoted(others[0])} must be text, in double quotes.")
    return texts


@cache
def inputs_of(section: type[Section]) -> dict[str, Input]:
    return {name: each.metadata["input"] for name, each in section.declared().items() if "input" in each.metadata}
