"""A drafter's config.json as a recipe, in the layout of any trainer."""

from collections.abc import Iterator, Mapping
from typing import Any

from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Changes, Notice
from dspark_calc.drafter.methods import METHODS
from dspark_calc.drafter.plan import base_shape
from dspark_calc.scenario.drafter import DrafterInputs
from dspark_calc.target import MissingKeys, Target
from dspark_calc.target.build import build_target
from dspark_calc.target.keys import FIELD, Keys
from dspark_calc.target.recognize import DRAFTER_KEYS, names_of

# What to subtract from each spelling's layer ids to count from 0.
_LAYER_ID_KEYS = {"target_layer_ids": 0, "aux_hidden_state_layer_ids": 1, "eagle_aux_hidden_state_layer_ids": 1}


def recipe_changes(document: Mapping[str, Any]) -> Changes:
    """Nothing that shapes the drafter falls back on our defaults: a config that leaves it out is refused."""
    recipe = _recipe_keys(document)
    method = method_id_of(document)
    if method not in METHODS or not METHODS[method].trainable:
        raise InputError("This is the config of a drafter that is not DSpark or DFlash, so it gives no recipe.", FIELD)
    if method == "dspark" and recipe.spelling("speculators_model_type"):
        recipe.defaults = {"markov_rank": 256, "enable_confidence_head": True}
    layer_config = Keys(document).section("transformer_layer_config").config or document
    try:
        body = build_target({key: layer_config[key] for key in layer_config.keys() - {"architectures", *DRAFTER_KEYS}})
    except MissingKeys as error:
        raise InputError(f"This drafter's config has no {', '.join(error.keys)}.", FIELD) from None
    captured, drafted = _captured_layer_ids(recipe), drafted_tokens(document)
    has_rank = method != "dspark" or recipe.spelling("markov_rank") or recipe.defaults
    needed = {"block_size": drafted, "target_layer_ids": captured, "markov_rank": has_rank}
    if missing := [key for key, found in needed.items() if not found]:
        raise InputError(f"This drafter's config has no {' or '.join(missing)}. Add it under that name.", FIELD)
    draft_vocab = recipe.optional("draft_vocab_size")
    anchors = recipe.optional("num_anchors") or recipe.optional("max_anchors")
    return {
        "drafter.layers": body.layers,
        "drafter.captured_layers": len(captured),
        "drafter.block_size": drafted,
        "drafter.markov_rank": recipe.optional("markov_rank"),
        "drafter.markov_head": recipe.word("markov_head_type") or "vanilla",
        "drafter.confidence_head": _has_confidence_head(recipe),
        **{f"drafter.{name}": size for name, size in base_shape(body)._asdict().items()},
        "drafter.draft_vocab": draft_vocab if 0 < draft_vocab < body.vocab_size else None,
        "drafter.built_for": {
            "hidden_size": recipe.optional("target_hidden_size") or body.hidden_size,
            "vocab_size": body.vocab_size,
            "deepest_layer": max(captured),
        },
        **({"training.anchors": anchors} if anchors else {}),
    }


def method_id_of(document: Mapping[str, Any]) -> str:
    """What a drafter's config calls its method, which may be none of ours. Empty where it does not say."""
    recipe, names = _recipe_keys(document), names_of(document)
    if stated := recipe.word("speculators_model_type") or recipe.word("projector_type"):
        return stated.lower().replace("dflash2", "dflash")
    if "dspark" in names or recipe.spelling("markov_rank"):
        return "dspark"
    if "dflash" in names or recipe.spelling("dflash_config"):
        return "dflash"
    return "eagle3" if "eagle3" in names else ""


def drafted_tokens(document: Mapping[str, Any]) -> int:
    """The most tokens that a round drafts: the config's block, less the bonus token where that is in it. 0 if none."""
    recipe, method = _recipe_keys(document), METHODS.get(method_id_of(document))
    block = recipe.optional("block_size")
    if recipe.spelling("sample_from_anchor"):
        from_anchor = recipe.flag("sample_from_anchor")
    elif recipe.spelling("dspark_bonus_anchor"):
        from_anchor = not recipe.flag("dspark_bonus_anchor")
    else:
        # The engines take a missing flag in speculators' layout as false, whatever the method.
        from_anchor = not recipe.spelling("speculators_model_type") and (method is None or method.samples_from_anchor)
    return block if from_anchor else max(block - 1, 0)


def mismatch_notices(inputs: DrafterInputs, target: Target) -> Iterator[Notice]:
    """Where the recipe came from the config of a drafter that this target could not load."""
    built_for = inputs.built_for
    if built_for is None:
        return
    faults = []
    if built_for["deepest_layer"] >= target.layers:
        faults.append(f"it taps layer {built_for['deepest_layer']} of this target's {target.layers}")
    for key, label in (("vocab_size", "vocabulary"), ("hidden_size", "hidden size")):
        if built_for[key] != getattr(target, key):
            faults.append(f"its {label} is {built_for[key]:,}, not {getattr(target, key):,}")
    if faults:
        wording = (
            "The drafter's config is for another model: {faults}. That drafter cannot run with this target. "
            "These figures are for a new one of its shape, which you would have to train."
        )
        facts = {"faults": ", and ".join(faults)}
        yield Notice("drafter_mismatch", "warning", wording, facts, "Train a new one", {"drafter.built_for": None})


def _recipe_keys(document: Mapping[str, Any]) -> Keys:
    """DeepSpec and speculators keep the recipe at the top, SpecForge in a section, and some with a prefix."""
    top = Keys(document)
    merged = {**document, **top.section("dflash_config").config, **top.section("dspark_config").config}
    return Keys({key.removeprefix("dspark_"): value for key, value in merged.items()} | merged)


def _captured_layer_ids(recipe: Keys) -> list[int]:
    for key, first in _LAYER_ID_KEYS.items():
        if ids := recipe.wholes(key, low=-1):
            return [id - first for id in ids]
    return []


def _has_confidence_head(recipe: Keys) -> bool:
    if recipe.spelling("enable_confidence_head") or not recipe.spelling("confidence_head_alpha"):
        return recipe.flag("enable_confidence_head")
    return recipe.factor("confidence_head_alpha") > 0
