"""A target's config from a hub or a file, as changes to the form."""

from collections.abc import Callable
from typing import Any

from dspark_calc.core.results import Changes
from dspark_calc.drafter import config_changes
from dspark_calc.page.target_card import CONFIG, DRAFTERS_CONFIG, partial_draft
from dspark_calc.render.formats import exact, percent
from dspark_calc.scenario.fields import as_typed
from dspark_calc.scenario.target import TargetInputs
from dspark_calc.target import MissingKeys, target_of


def config(data: bytes, name: str = "") -> dict[str, Any]:
    try:
        return target_reply(config_changes(data, name))
    except MissingKeys as missing:
        return missing_reply(missing)


def missing_reply(missing: MissingKeys) -> dict[str, Any]:
    return {"changes": partial_draft(missing), "note": missing.message}


def target_reply(changes: Changes) -> dict[str, Any]:
    if CONFIG not in changes:
        return {"changes": as_typed(changes), "note": DRAFTERS_CONFIG}
    params = target_of(TargetInputs().changed({"config": changes[CONFIG]})).params
    return {"changes": as_typed(changes), "note": "", "params": params}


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


CALLS: dict[str, Callable[..., object]] = {call.__name__: call for call in (config, beside_hub_total)}
