"""Whether the drafter that a config describes can run with a target."""

from collections.abc import Iterator, Mapping

from dspark_calc.core.results import Notice
from dspark_calc.scenario.drafter import DrafterInputs
from dspark_calc.target import Target

_SIZES = {"vocab_size": "vocabulary", "hidden_size": "hidden size", "layers": "target's depth"}


def mismatches(built_for: Mapping[str, int], target: Target) -> str:
    """Why a drafter whose config says this cannot run with the target. Empty where it can."""
    faults = [
        f"its {label} is {built_for[key]:,}, not {getattr(target, key):,}"
        for key, label in _SIZES.items()
        if built_for.get(key) and built_for[key] != getattr(target, key)
    ]
    if built_for.get("deepest_layer", 0) >= target.layers:
        faults.insert(0, f"it taps layer {built_for['deepest_layer']} of this target's {target.layers}")
    return ", and ".join(faults)


def mismatch_notices(inputs: DrafterInputs, target: Target) -> Iterator[Notice]:
    """Where the recipe came from the config of a drafter that this target could not load."""
    if faults := mismatches(inputs.built_for or {}, target):
        wording = (
            "The drafter's config is for another model: {faults}. That drafter cannot run with this target. "
            "These figures are for a new one of its shape, which you would have to train."
        )
        changes = {"drafter.built_for": None}
        yield Notice("drafter_mismatch", "warning", wording, {"faults": faults}, "Train a new one", changes)
