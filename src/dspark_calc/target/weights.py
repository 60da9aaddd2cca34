"""The bytes that a target's weights take, format by format."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dspark_calc.core.tensors import Role, Tensor
from dspark_calc.scenario.target import MAX_LAYERS
from dspark_calc.target.keys import Keys
from dspark_calc.target.modules import Path, mask_of, path_of, select
from dspark_calc.target.parts import Stack
from dspark_calc.target.quantization import Format, Rule, read_rules

_NEVER_QUANTIZED = (Role.ROUTER, Role.NORM, Role.OTHER)
_OUTSIDE_THE_LAYERS = (MAX_LAYERS,)


class Stored(NamedTuple):
    """The weights of one role that are stored in one format."""

    role: Role
    format: Format
    params: int


def stored_weights(keys: Keys, stacks: Sequence[Stack], others: Sequence[Tensor]) -> tuple[list[Stored], list[str]]:
    """Every weight by role and format, and what had to be assumed."""
    placed = [(tensor, stack.layers) for stack in stacks for tensor in stack.part.tensors]
    placed += [(tensor, _OUTSIDE_THE_LAYERS) for tensor in others]
    rules, assumed = read_rules(keys, lambda entries: select(entries, _modules(placed)))
    plain, assumed_of_plain = _plain_format(keys)
    params: dict[tuple[Role, Format], int] = {}
    for tensor, layers in placed:
        formats = _formats(tensor, layers, rules) if rules and _can_be_quantized(tensor) else {None: len(layers)}
        for format, count in formats.items():
            key = (tensor.role, format or plain)
            params[key] = params.get(key, 0) + count * tensor.params
    stored = [Stored(role, format, count) for (role, format), count in params.items() if count]
    return stored, [assumption for assumption in (assumed, assumed_of_plain) if assumption]


def _can_be_quantized(tensor: Tensor) -> bool:
    return tensor.is_matrix and tensor.role not in _NEVER_QUANTIZED


def _modules(placed: Sequence[tuple[Tensor, Sequence[int]]]) -> dict[Path, int]:
    modules: dict[Path, int] = {}
    for tensor, layers in placed:
        if _can_be_quantized(tensor):
            path = path_of(tensor.name)
            modules[path] = modules.get(path, 0) | mask_of(layers)
    return modules


def _formats(tensor: Tensor, layers: Sequence[int], rules: Sequence[Rule]) -> Counter[Format | None]:
    """How many layers store this tensor in each format."""
    counts: Counter[Format | None] = Counter()
    path, left = path_of(tensor.name), mask_of(layers)
    for selection, format in reversed(rules):
        if left & selection.layers and selection.covers(path):
            counts[format] += (left & selection.layers).bit_count()
            left &= ~selection.layers
    counts[None] += left.bit_count()
    return counts


def _plain_format(keys: Keys) -> tuple[Format, str]:
    key = keys.spelling("dtype")
    dtype = keys.word("dtype") if key and keys.config[key] not in ("bfloat16", "torch.bfloat16") else ""
    if dtype.endswith("float32"):
        return Format(
            "bf16", 16
        ), "It is saved in float32. Its bytes are those of the 16 bits that engines serve it in."
    return Format("fp16" if dtype.endswith("float16") else "bf16", 16), ""
