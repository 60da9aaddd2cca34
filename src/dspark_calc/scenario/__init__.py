"""The inputs: one frozen scenario, made of sections."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from operator import attrgetter
from typing import Any, Self, cast

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.jsontext import read_json_object
from dspark_calc.scenario.decide import DecideInputs
from dspark_calc.scenario.drafter import DrafterInputs
from dspark_calc.scenario.fields import Input, inputs_of, suggestion
from dspark_calc.scenario.ledger import LedgerInputs
from dspark_calc.scenario.measured import MeasuredInputs, after_changes
from dspark_calc.scenario.overrides import OVERRIDES, PARKED, OverrideInputs, overrides_with_device
from dspark_calc.scenario.payback import PaybackInputs
from dspark_calc.scenario.section import Section
from dspark_calc.scenario.serving import ServingInputs
from dspark_calc.scenario.target import TargetInputs, name_with_shape
from dspark_calc.scenario.training import DataInputs, TrainingInputs
from dspark_calc.scenario.units import currency_of, currency_sign

MAX_SCENARIO_BYTES = 1_000_000
CURRENCY = "payback.currency"

_getter = cache(attrgetter)


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """Everything that the answers depend on. The defaults are the DSpark paper's plan."""

    __pydantic_config__ = Section.__pydantic_config__

    target: TargetInputs = field(default_factory=TargetInputs)
    data: DataInputs = field(default_factory=DataInputs)
    drafter: DrafterInputs = field(default_factory=DrafterInputs)
    training: TrainingInputs = field(default_factory=TrainingInputs)
    ledger: LedgerInputs = field(default_factory=LedgerInputs)
    serving: ServingInputs = field(default_factory=ServingInputs)
    payback: PaybackInputs = field(default_factory=PaybackInputs)
    decide: DecideInputs = field(default_factory=DecideInputs)
    measured: MeasuredInputs = field(default_factory=MeasuredInputs)
    overrides: OverrideInputs = field(default_factory=OverrideInputs)

    def changed(self, changes: Mapping[str, object]) -> Self:
        """A copy with new values by SECTION.FIELD, given as values or as typed text. Raises InputError.

        What belongs together changes together: a target's name and shape, a device and its overrides, and a
        measurement and its setup.
        """
        implied = implied_currency(changes, self.payback.currency) | name_with_shape(changes, self.target)
        after = self._with(implied | dict(changes))
        if PARKED not in changes and not OVERRIDES.keys().isdisjoint(changes):
            following = overrides_with_device(self.value, after.value)
            after = after._with({path: value for path, value in following.items() if path not in changes})
        return cast(Self, after_changes(self, after, changes))

    def _with(self, changes: Mapping[str, object]) -> Self:
        updates: dict[str, dict[str, object]] = {}
        for path, value in changes.items():
            if path not in PATHS:
                raise InputError(f"There is no input named {quoted(path)}.{suggestion(path, PATHS)}")
            section, name = path.split(".")
            updates.setdefault(section, {})[name] = read_json_field(path, value)
        return replace(self, **{section: getattr(self, section).changed(values) for section, values in updates.items()})

    def value(self, path: str) -> Any:
        return _getter(path)(self)


def as_edit(scenario: Scenario, changes: Mapping[str, object]) -> dict[str, object]:
    """Only what differs from the scenario."""
    return {path: value for path, value in changes.items() if scenario.value(path) != value}


def hidden_inputs(scenario: Scenario) -> list[str]:
    """The inputs that have no bearing on the choices made."""
    return [path for path, spec in INPUTS.items() if spec.when and not spec.applies_to(scenario)]


def implied_currency(changes: Mapping[str, object], present: str) -> dict[str, object]:
    """An amount such as €4500 sets the currency, and is refused beside one that names another."""
    stated = changes.get(CURRENCY)
    for path, value in changes.items():
        if isinstance(value, str) and path in INPUTS and INPUTS[path].money and (sign := currency_sign(value)):
            currency = currency_of(sign, present if stated is None else str(stated).strip())
            if stated is not None and currency != str(stated).strip():
                cause = f"{quoted(value)} is in {currency}, but the currency is {quoted(stated)}."
                raise InputError(f"{cause} Convert the amount, or change the currency.", path)
            stated = currency
    return {} if stated is None else {CURRENCY: stated}


def read_json_field(path: str, value: object) -> object:
    """A field that is no declared input holds JSON, which a form or --set can only give as text."""
    if path in INPUTS or not isinstance(value, str):
        return value
    if not value:
        return None
    if value.lstrip().startswith("["):
        return read_json_object(f'{{"list":{value}}}', path, MAX_SCENARIO_BYTES)["list"]
    return read_json_object(value, path, MAX_SCENARIO_BYTES)


SECTIONS: dict[str, Any] = {name: type(section) for name, section in vars(Scenario()).items()}
PATHS = tuple(f"{section}.{name}" for section, model in SECTIONS.items() for name in model.declared())
INPUTS: dict[str, Input] = {
    f"{section}.{name}": spec for section, model in SECTIONS.items() for name, spec in inputs_of(model).items()
}
