"""The Target card's four ways to name a model."""

from collections.abc import Callable, Mapping
from typing import Any

from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Changes
from dspark_calc.drafter import config_changes, preset_changes, target_changes
from dspark_calc.page.form import check_fields
from dspark_calc.page.target_card import TYPED_INPUTS, typed_texts
from dspark_calc.render.formats import exact, percent
from dspark_calc.scenario import Scenario, read_section
from dspark_calc.scenario.fields import as_typed
from dspark_calc.scenario.target import TargetInputs, TypedTarget
from dspark_calc.target import MissingKeys, target_of
from dspark_calc.target.typed import typed_target


def preset(id: str) -> dict[str, Any]:
    return {"changes": as_typed(preset_changes(id))}


def config(data: bytes, name: str = "") -> dict[str, Any]:
    try:
        return target_reply(config_changes(data, name))
    except MissingKeys as missing:
        return missing_reply(missing)


def missing_reply(missing: MissingKeys) -> dict[str, Any]:
    return {"missing": missing.message, "typed": typed_texts(missing.typed_values)}


def target_reply(changes: Changes) -> dict[str, Any]:
    if "target.config" not in changes:
        note = "That is a drafter's config. It filled in the drafter's recipe; the target is unchanged."
        return {"changes": as_typed(changes), "note": note}
    # The card may still show the last target, while another field is refused.
    params = target_of(TargetInputs.model_validate({"config": changes["target.config"]})).params
    return {"changes": as_typed(changes), "note": "", "params": params}


def typed(values: Mapping[str, str], start: Mapping[str, str] | None = None) -> dict[str, Any]:
    """`start` has the name and the config that are being edited. Without it, this is a new target."""
    read, (problems, readings) = check_fields(TYPED_INPUTS, values)
    reply: dict[str, Any] = {"problems": problems, "readings": readings}
    if not problems:
        try:
            section = read_section(TypedTarget, "typed", {path.removeprefix("typed."): read[path] for path in read})
            inputs = typed_target(section, Scenario().changed(start).target if start else None)
            target_of(inputs)
            edit = {"target.config": inputs.config}
            reply["changes"] = as_typed(edit if start else target_changes(inputs))
        except InputError as refusal:
            problems[refusal.field if refusal.field in TYPED_INPUTS else "typed.hidden_size"] = refusal.message
    return reply


def beside_hub_total(params: int, hub_total: int) -> str:
    if hub_total == params:
        return f"The hub reports the same {exact(params)} parameters."
    cause = (
        "Its total also counts vision towers, MTP layers and buffers, where there are any."
        if hub_total > params
        else "A quantized checkpoint packs several weights into each element that the hub counts."
    )
    gap = f"{percent(abs(hub_total / params - 1))} {'more' if hub_total > params else 'fewer'}"
    return f"The hub reports {exact(hub_total)} parameters, {gap} than our {exact(params)}. {cause}"


CALLS: dict[str, Callable[..., object]] = {call.__name__: call for call in (preset, config, typed, beside_hub_total)}
