"""What the Target card shows."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from dspark_calc.catalog.targets import is_preset
from dspark_calc.scenario.fields import as_typed, inputs_of
from dspark_calc.scenario.target import TargetInputs, TypedTarget
from dspark_calc.target import target_of
from dspark_calc.target.typed import typed_values
from dspark_calc.views.target import summary_line

TYPED_INPUTS = {f"typed.{name}": spec for name, spec in inputs_of(TypedTarget).items()}


def target_card(inputs: TargetInputs) -> dict[str, Any]:
    return _target_card(json.dumps(vars(inputs)))


# Most edits leave the target as it was.
@lru_cache(maxsize=1)
def _target_card(inputs_json: str) -> dict[str, Any]:
    inputs = TargetInputs.model_construct(**json.loads(inputs_json))
    target = target_of(inputs)
    return {
        "name": target.name or f"A {target.model_type or 'custom'} model",
        "summary": summary_line(target),
        "params": target.params,
        "exact_count": f"{target.params:,} parameters",
        "certainty": "exact" if target.exact else "approximate",
        "assumptions": target.assumptions,
        "preset": inputs.name if is_preset(inputs.name, inputs.config) else "",
        "typed": typed_texts(typed_values(inputs.config)),
    }


def typed_texts(values: Mapping[str, object]) -> dict[str, str]:
    return as_typed({path: values.get(path.removeprefix("typed.")) for path in TYPED_INPUTS})
