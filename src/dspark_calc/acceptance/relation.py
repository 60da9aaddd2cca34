"""What a drafter keeps on a relative of the model that it was trained for. Few cases are published: all is judged."""

from collections.abc import Iterator

from dspark_calc.acceptance.estimate import Effect
from dspark_calc.core.results import Notice
from dspark_calc.scenario import Scenario
from dspark_calc.target import Target

_FOUR_BITS, _FOUR_BIT_SHIFT = 4.5, -0.06
"""4-bit copies kept 87 to 103% of the length, and 2-bit ones as little as 58%: about the cube of fewer bits."""
_MOST_QUANTIZED_BITS = 8
_LOW_BITS = 3.5
_FOUR_BIT_FORMATS = ("nvfp4", "mxfp4", "int4", "gguf", "mlx")

_FINE_TUNE = Effect(
    "A fine-tune of its target",
    -0.25,
    below=0.75,
    above=0.25,
    is_judged=True,
    notice=Notice(
        "fine_tune_transfer",
        "note",
        "How well a drafter carries over to a fine-tune is barely measured. The estimate takes off about a tenth, with "
        "a wide range: serve it once, and enter the accepted length.",
    ),
)
_RETRAINED = Effect(
    "A heavily retrained target",
    -1.3,
    below=1.6,
    above=1.0,
    is_judged=True,
    notice=Notice(
        "retrained_transfer",
        "warning",
        "After heavy further training, a base model's drafter may be of no use: two such cases fell from an accepted "
        "length of 4.6 to below 1.8. Measure it before you rely on it. A warm start restored both.",
    ),
)


def relation_effects(scenario: Scenario, target: Target) -> Iterator[Effect]:
    relation = scenario.target.relation
    if relation == "same":
        return
    bits = _served_bits(scenario, target)
    if relation == "quantized" or bits <= _MOST_QUANTIZED_BITS:
        yield _quantized(min(bits, _MOST_QUANTIZED_BITS))
    if relation != "quantized":
        yield _FINE_TUNE if relation == "fine_tune" else _RETRAINED


def _served_bits(scenario: Scenario, target: Target) -> float:
    inputs = scenario.serving
    if inputs.target_bits:
        return inputs.target_bits
    return min(target.weight_bits, _FOUR_BITS) if inputs.weight_format in _FOUR_BIT_FORMATS else target.weight_bits


def _quantized(bits: float) -> Effect:
    notice = None
    if bits < _LOW_BITS:
        wording = "At {bits} bits a weight, drafters kept from 58% to all of their accepted length. Measure it."
        notice = Notice("low_bit_transfer", "note", wording, {"bits": bits})
    shift = _FOUR_BIT_SHIFT * (_FOUR_BITS / bits) ** 3
    return Effect("A quantized copy of its target", shift, -3 * shift, -shift, is_judged=True, notice=notice)
