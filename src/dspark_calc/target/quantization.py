"""What a quantization_config says: which modules are stored in which format."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.target.keys import FIELD, Keys, refusal
from dspark_calc.target.modules import Selection

MAX_FORMATS = 16
Select = Callable[[Iterable[object]], list[Selection]]


class Format(NamedTuple):
    name: str
    bits: float
    """For each weight, with its share of the scales and zero points."""


Rule = tuple[Selection, Format | None]
"""None leaves the modules as they are. A later rule wins."""

_FP8, _MXFP4, _NVFP4 = Format("fp8", 8), Format("mxfp4", 4 + 8 / 32), Format("nvfp4", 4 + 8 / 16)
# Searched for in this order in the names that ModelOpt and MLX use, such as W4A16_NVFP4.
_NAMED = {
    "nvfp4": _NVFP4,
    "mxfp4": _MXFP4,
    "mxfp8": Format("mxfp8", 8 + 8 / 32),
    "awq": Format("int4", 4 + 16 / 128),
    "fp4": _MXFP4,
    "fp8": _FP8,
    "int8": Format("int8", 8),
}
_EXCLUSIONS = ("modules_to_not_convert", "ignore", "ignored_layers", "exclude_modules", "llm_int8_skip_modules")
_BODY = [Selection((name,)) for name in ("self_attn", "linear_attn", "mamba", "conv", "mlp", "engram")]
_EXPERTS, _HEAD, _EMBEDDING = Selection(("experts",)), Selection(("lm_head",)), Selection(("embed_tokens",))


def read_rules(keys: Keys, select: Select) -> tuple[list[Rule], str]:
    """The rules, and what had to be assumed. Long lists are kept in `keys` in their short form."""
    config = keys.section("quantization_config")
    if not config.config:
        return [], ""
    method = config.word("quant_method").lower()
    rules = _METHODS.get(method, _by_bits)(config, select) + _by_layer(config, select)
    if not rules:
        config.kept.setdefault("quant_method", "unknown")
        named = quoted(config.kept["quant_method"])
        return [], f"Its quantization, {named}, is not known here, so weights count as 16 bits. Set Bits per weight."
    # NVIDIA requantizes the experts of an FP8 model. Its exclusions then say what stays FP8.
    if requantized := _named(config.word("moe_quant_algo")):
        return [*rules, (_EXPERTS, requantized)], ""
    if experts := _named(keys.word("expert_dtype") or config.word("expert_dtype")):
        rules.append((_EXPERTS, experts))
    return rules + [(selection, None) for selection in _excluded(config, select)], ""


def _everywhere(format: Format | None, *more: Selection) -> list[Rule]:
    return [(selection, format) for selection in (*_BODY, *more)] if format else []


def _named(name: str) -> Format | None:
    return next((format for key, format in _NAMED.items() if key in name.lower()), None)


def _fp8(config: Keys, select: Select) -> list[Rule]:
    config.word("fmt")
    scale_bits = 8 if config.word("scale_fmt") == "ue8m0" else 32
    block = math.prod((config.wholes("weight_block_size") or [0])[:2])
    return _everywhere(Format("fp8", 8 + (scale_bits / block if block else 0)))


def _bitsandbytes(config: Keys, select: Select) -> list[Rule]:
    if not config.flag("load_in_4bit"):
        return _everywhere(_NAMED["int8"])
    # One fp32 scale for 64 weights, or one byte and an fp32 scale for 256 of those.
    scale_bits = 8 + 32 / 256 if config.flag("bnb_4bit_use_double_quant") else 32
    return _everywhere(Format("bnb4", 4 + scale_bits / 64))


def _by_bits(config: Keys, select: Select) -> list[Rule]:
    """GPTQ, AWQ and their kin, and MLX, which names no method and quantizes the tables too."""
    if config.spelling("config_groups") or config.spelling("quant_algo"):
        return _by_groups(config, select)
    mlx = not config.spelling("quant_method")
    tables = (_HEAD, _EMBEDDING) if mlx else (_HEAD,) if config.flag("lm_head") else ()
    rules = _everywhere(_integer(config, mlx), *tables)
    if mlx and rules:
        modules = {name: value for name, value in config.config.items() if isinstance(value, dict)}
        rules += _by_module(config, modules, config.kept, select, lambda module: _integer(module, mlx))
    return rules


def _integer(config: Keys, mlx: bool) -> Format | None:
    if mlx and (named := _named(config.word("mode"))):
        return named
    bits = _bits(config, "bits")
    # Each group has a 16-bit scale, and a 16-bit offset in MLX or a packed zero point elsewhere.
    return Format(f"int{bits:g}", bits + (32 if mlx else 16 + bits) / _group(config)) if bits else None


def _bits(config: Keys, name: str) -> float:
    bits = config.factor(name)
    if bits and not 1 <= bits <= 32:
        raise refusal(name, bits, "it must be from 1 to 32")
    return bits


def _group(config: Keys) -> float:
    """Weights that share a scale. -1 means a whole row, whose one scale is too small to count."""
    return math.inf if str(config.config.get("group_size")) == "-1" else config.optional("group_size") or math.inf


def _by_groups(config: Keys, select: Select) -> list[Rule]:
    """compressed-tensors and ModelOpt."""
    if config.spelling("quantized_layers"):
        return []
    if named := _named(config.word("quant_algo")):
        return _everywhere(named)
    groups = config.section("config_groups")
    rules: list[Rule] = []
    _limit_formats(len(groups.config))
    for name in groups.config:
        group = groups.section(name)
        format = _scheme(group.section("weights"))
        targets = _entries(group, "targets")
        everywhere = not targets or "Linear" in targets
        selections = select(targets)
        group.kept["targets"] = ["Linear"] * everywhere + [selection.entry() for selection in selections]
        rules = _everywhere(format if everywhere else None) + rules
        rules += [(selection, format) for selection in selections if format]
    return rules


def _scheme(weights: Keys) -> Format | None:
    bits, group = _bits(weights, "num_bits"), _group(weights)
    if not bits:
        return None
    if weights.word("type") == "float":
        prefix = "nv" if group == 16 else "mx" if group == 32 else ""
        return Format(f"{prefix}fp{bits:g}", bits + 8 / group)
    weights.defaults = {"symmetric": True}
    return Format(f"int{bits:g}", bits + (16 if weights.flag("symmetric") else 16 + bits) / group)


def _by_layer(config: Keys, select: Select) -> list[Rule]:
    """ModelOpt's mixed precision names every module, each expert of each layer too."""
    layers = config.section("quantized_layers")
    return _by_module(config, layers.config, layers.kept, select, lambda module: _named(module.word("quant_algo")))


def _by_module(
    config: Keys,
    modules: Mapping[str, Any],
    kept: dict[str, Any],
    select: Select,
    read: Callable[[Keys], Format | None],
) -> list[Rule]:
    names_by_setting: dict[str, list[str]] = {}
    for name, setting in modules.items():
        names_by_setting.setdefault(repr(setting), []).append(name)
    _limit_formats(len(names_by_setting))
    by_format: dict[Format, tuple[dict[str, Any], list[str]]] = {}
    for names in names_by_setting.values():
        module = config.nested(modules[names[0]], "entry for a quantized module")
        if format := read(module):
            by_format.setdefault(format, (module.kept, []))[1].extend(names)
    rules: list[Rule] = []
    for format, (setting, names) in by_format.items():
        for selection in select(names):
            kept[selection.entry()] = setting
            rules.append((selection, format))
    # The longer path is the more particular, whatever order the entries came in.
    return sorted(rules, key=lambda rule: (len(rule[0].path), rule[0].entry()))


def _limit_formats(count: int) -> None:
    if count > MAX_FORMATS:
        raise InputError(f"The config's quantization mixes more than the limit of {MAX_FORMATS} formats.", FIELD)


def _entries(config: Keys, name: str) -> list[object]:
    entries = config.config[name] if config.spelling(name) else []
    if not isinstance(entries, list):
        raise refusal(name, entries, "it must be a list")
    return entries


def _excluded(config: Keys, select: Select) -> list[Selection]:
    entries = [entry for name in _EXCLUSIONS for entry in _entries(config, name)]
    # GPTQ's map marks an exclusion with a minus.
    dynamic = config.nested(config.config.get("dynamic") or {}, "dynamic").config
    selections = select(entries + [name for name in dynamic if name.startswith("-:")])
    if selections:
        config.kept[_EXCLUSIONS[0]] = [selection.entry() for selection in selections]
    return selections


_METHODS: dict[str, Callable[[Keys, Select], list[Rule]]] = {
    "fp8": _fp8,
    "fbgemm_fp8": _fp8,
    "mxfp8": lambda config, select: _everywhere(_NAMED["mxfp8"]),
    "mxfp4": lambda config, select: [(_EXPERTS, _MXFP4)],
    "bitsandbytes": _bitsandbytes,
}
