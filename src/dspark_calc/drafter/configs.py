"""Any config that a user brings, as changes to the scenario: a target's sets the target, a drafter's the recipe."""

import copy
from collections.abc import Mapping
from typing import Any

from dspark_calc.catalog.targets import PRESETS, preset_named
from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.results import Changes
from dspark_calc.drafter.drafter_config import DrafterConfig
from dspark_calc.drafter.plan import Shape
from dspark_calc.scenario.fields import suggestion
from dspark_calc.scenario.target import TargetInputs
from dspark_calc.target.keys import FIELD
from dspark_calc.target.reading import read_document, target_inputs
from dspark_calc.target.recognize import is_drafter

_PER_TARGET = (
    "target.weight_bits",
    "target.base",
    "target.path",
    "serving.weight_format",
    "training.start_from",
    *(f"drafter.{name}" for name in (*Shape._fields, "draft_vocab", "built_for")),
)


def config_changes(source: bytes | str, name: str = "") -> Changes:
    """Raises InputError, or MissingKeys where the typed form can take over."""
    document = read_document(source)
    if is_drafter(document):
        return _recipe_changes(document)
    inputs = target_inputs(document, name)
    return target_changes(inputs)


def _recipe_changes(document: Mapping[str, Any]) -> Changes:
    config = DrafterConfig(document)
    if not (config.method and config.method.trainable):
        raise InputError("This is the config of a drafter that is not DSpark or DFlash, so it gives no recipe.", FIELD)
    changes = {f"drafter.{name}": value for name, value in {**config.shape, "built_for": config.built_for}.items()}
    return changes | ({"training.anchors": config.anchors} if config.anchors else {})


def preset_changes(id: str) -> Changes:
    """A preset by its hub id, with or without the owner's name, in any case."""
    if preset := preset_named(id):
        return target_changes(TargetInputs(name=preset, config=copy.deepcopy(PRESETS[preset])))
    raise InputError(f"There is no preset named {quoted(id)}.{suggestion(id, PRESETS)}", FIELD)


def target_changes(inputs: TargetInputs) -> Changes:
    """What was set for the last target does not carry over to this one."""
    cleared = {**dict.fromkeys(_PER_TARGET), "target.relation": "same"}
    return {"target.name": inputs.name, "target.config": inputs.config, **cleared}
