"""A config.json as people give it, and the target that a scenario holds."""

import json
import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from dspark_calc.catalog.targets import PRESETS, is_preset, preset_named
from dspark_calc.core.errors import InputError
from dspark_calc.core.jsontext import decoded, read_json_object
from dspark_calc.core.places import other_kind
from dspark_calc.core.tensors import params_by
from dspark_calc.scenario.target import TargetInputs, is_built_in
from dspark_calc.target.build import build_target
from dspark_calc.target.keys import FIELD
from dspark_calc.target.model import Target
from dspark_calc.target.quantization import Format
from dspark_calc.target.weights import Stored

MAX_CONFIG_BYTES = 8_000_000
_QUANTIZED_NAME = re.compile(r"(?<![a-z])((nv|mx)?fp[48]|int[48]|awq|gptq|w[48]a\d+|[48]-?bit)(?![a-z])", re.IGNORECASE)
_SIZE_IN_NAME = re.compile(r"(?<![a-z\d.])(\d{1,4}(?:\.\d{1,2})?)b(?![a-z])", re.IGNORECASE)
_SAME_SIZE = 1.35
_WIDE_SPACES = str.maketrans(dict.fromkeys("\xa0\u2007\u202f\u3000", " "))
_OPENING = re.compile(r"\A\ufeff?\s{0,99}(```[a-z]*\s{0,9})?((Model config )?\w{1,99}Config(?=\s{0,9}\{))?")
_latest: list[tuple[TargetInputs, Target]] = []
"""One answer asks for its target dozens of times, and writing the config out as a cache's key is slow."""


def read_document(source: bytes | str) -> dict[str, Any]:
    """A config as JSON, or as transformers prints one, Qwen3Config { ... }, or in a Markdown code fence."""
    if isinstance(source, bytes) and len(source) <= MAX_CONFIG_BYTES:
        source = decoded(source)
    if isinstance(source, str) and len(source) <= MAX_CONFIG_BYTES:
        if kind := other_kind(source[:200].lstrip("\ufeff \r\n").encode(errors="replace")):
            raise InputError(f"The config {kind}", FIELD)
        source = source.translate(_WIDE_SPACES)
        source = source.rstrip().removesuffix("```") if "```" in source[:200] else source
        # Spaces in place of the opening keep the line and column of any later error true.
        source = _OPENING.sub(lambda found: re.sub(r"[\w`]", " ", found[0]), source, count=1)
    try:
        return read_json_object(source, "The config", MAX_CONFIG_BYTES)
    except InputError as error:
        raise InputError(error.message, FIELD) from None


def read_config(source: bytes | str, name: str = "") -> TargetInputs:
    """The keys of a target's config that bear on its size."""
    return target_inputs(read_document(source), name)


def target_inputs(document: dict[str, Any], name: str = "") -> TargetInputs:
    # Not _name_or_path: in a fine-tune's config that is often its base model, or a private folder.
    return TargetInputs(name=name, config=dict(build_target(document).config))


def target_of(inputs: TargetInputs) -> Target:
    """Raises InputError: a config from a link or a scenario file is trusted no more than a pasted one."""
    for known, target in _latest:
        if known is inputs:
            return target
    try:
        config_json = json.dumps(inputs.config)
    except (TypeError, ValueError, RecursionError):
        raise InputError("The config must hold only what JSON can.", FIELD) from None
    shape_of = inputs.shape_of if inputs.relation == "same" else ""
    target = _target_of(config_json, inputs.name, inputs.weight_bits, shape_of)
    _latest[:] = [(inputs, target)]
    return target


@lru_cache(maxsize=64)
def _target_of(config_json: str, name: str, weight_bits: float | None, shape_of: str) -> Target:
    config = read_document(config_json)
    if is_preset(name, config):
        config = PRESETS[name]
    target = replace(build_target(config), name=name)
    if doubt := _doubt_of_shape(target, config, shape_of):
        target = replace(target, exact=False, assumptions=(*target.assumptions, doubt))
    if weight_bits is None:
        return _with_doubt_of_name(target)
    format = Format(f"{weight_bits:g}-bit", weight_bits)
    by_role = params_by(target.tensors, lambda tensor: tensor.role)
    return replace(
        target,
        stored=tuple(Stored(role, format, params) for role, params in by_role.items()),
        weight_format=format.name,
        weight_bits=weight_bits,
        weight_bytes=round(target.params * weight_bits / 8),
    )


def _with_doubt_of_name(target: Target) -> Target:
    """NVIDIA's checkpoints often state their quantization in another file."""
    named = _QUANTIZED_NAME.search(target.name)
    if not named or target.gguf_type or "quantization_config" in target.config:
        return target
    doubt = f"Its name says {named[0]}, but its config does not, so weights count as 16 bits. Set Bits per weight."
    return replace(target, assumptions=(*target.assumptions, doubt))


def _doubt_of_shape(target: Target, config: dict[str, Any], shape_of: str) -> str:
    """Why the name may be one model's and the shape another's."""
    preset, size = preset_named(target.name), _SIZE_IN_NAME.search(target.name)
    if preset and not is_preset(preset, config) and build_target(PRESETS[preset]).params != target.params:
        return f"This shape is not that of {preset}. Give it its own name, or choose that preset."
    if size and is_built_in(config) and not 1 / _SAME_SIZE < 1e9 * float(size[1]) / target.params < _SAME_SIZE:
        return (
            f"Its name says {size[0]}, but the shape is still that of a preset with {target.params / 1e9:.3g}B "
            "parameters. Give the model's own config."
        )
    if "/" in shape_of and shape_of.rpartition("/")[2].casefold() not in target.name.casefold():
        return (
            f"Only the name was changed, so the shape is still that of {shape_of}. "
            "Give the model's own config, or say that it is a fine-tune of that one."
        )
    return ""
