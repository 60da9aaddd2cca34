"""One part of a scenario: a frozen dataclass whose fields read their own values."""

from collections.abc import Mapping
from dataclasses import Field, dataclass
from typing import Any, ClassVar, Self, dataclass_transform

from dspark_calc.core.errors import InputError


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Section:
    """Its fields are declared with the functions of fields.py. A value may be given as typed text."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    __pydantic_config__: ClassVar = {"extra": "forbid"}
    """For the JSON schema alone. The page does without pydantic, which would be a quarter of its download."""
    prefix: ClassVar[str]
    """The SECTION of SECTION.FIELD."""

    def __init_subclass__(cls, prefix: str) -> None:
        cls.prefix = prefix
        # A dataclass without a docstring makes one from its signature, which is slow.
        cls.__doc__ = cls.__doc__ or prefix
        dataclass(frozen=True, kw_only=True, eq=False)(cls)

    def __post_init__(self) -> None:
        declared = self.declared()
        vars(self).update(
            self._read({name: new for name, new in vars(self).items() if new is not declared[name].default})
        )
        self.check()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    @classmethod
    def declared(cls) -> Mapping[str, Field[Any]]:
        return cls.__dataclass_fields__

    def check(self) -> None:
        """Raises InputError for a combination of values that cannot be."""

    def changed(self, values: Mapping[str, object]) -> Self:
        """Only the new values are read, since a search makes thousands of changes. Raises InputError."""
        after = self.with_trusted(self._read(values))
        after.check()
        return after

    def with_trusted(self, values: Mapping[str, object]) -> Self:
        """For values that have been read before."""
        after = object.__new__(type(self))
        object.__setattr__(after, "__dict__", {**vars(self), **values})
        return after

    def stated(self) -> dict[str, object]:
        """The values that are not defaults."""
        return {name: value for name, value in vars(self).items() if value != self.declared()[name].default}

    def _read(self, values: Mapping[str, object]) -> dict[str, object]:
        read, declared = {}, self.declared()
        for name, value in values.items():
            try:
                read[name] = declared[name].metadata["read"](value)
            except InputError as refusal:
                raise InputError(refusal.message, f"{self.prefix}.{name}") from None
        return read
