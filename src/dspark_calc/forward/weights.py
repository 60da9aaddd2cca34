"""The format that a target is served in, and the bits that its weights then take."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from dspark_calc.catalog.judgements import judged
from dspark_calc.core.tensors import Role
from dspark_calc.target import Target
from dspark_calc.target.quantization import Format
from dspark_calc.target.weights import Stored

USUAL_BITS = {"bf16": 16, "fp8": 8, "nvfp4": 4.5, "mxfp4": 4.25, "int4": 4.16, "gguf": 4.9, "mlx": 4.5}
"""With the scales. GGUF's is that of Q4_K_M, and MLX's that of its 4-bit default."""
CONTAINERS = ("gguf", "mlx")
"""These hold weights of any width, and quantize the embedding and the output head too."""
_SERVED_AS = {"fp16": "bf16", "fp32": "bf16", "mxfp8": "fp8", "fp4": "nvfp4"}
_TABLES = {Role.EMBEDDING, Role.OUTPUT_HEAD}
UNQUANTIZED_BITS = 14
_BITS_BESIDE_EXPERTS = judged("speed.bits_beside_experts")
_MOST_TAKEN_FROM_EXPERTS = judged("speed.most_taken_from_experts")


class Weights(NamedTuple):
    format: str
    """A value of `serving.weight_format`, or the config's own name for one that is not among them."""
    bits: float
    """The mean over all weights."""
    dense_bits: float
    """The mean over those that every pass reads, without the output head."""
    head_bits: float
    expert_bits: float
    dense_format: str
    expert_format: str


@lru_cache(maxsize=16)
def weights_of(target: Target, bits: float | None = None, weight_format: str | None = None) -> Weights:
    """`weight_format` converts a checkpoint that is stored in another. `bits` sets the bytes whatever the format."""
    stored = _converted(target, weight_format)
    head = [part for part in stored if part.role is (Role.EMBEDDING if target.tied else Role.OUTPUT_HEAD)]
    dense = [part for part in stored if part.role not in {Role.ROUTED_EXPERTS, Role.LOOKUP, *_TABLES}]
    experts = [part for part in stored if part.role is Role.ROUTED_EXPERTS] or dense
    is_unquantized = bits is not None and bits >= UNQUANTIZED_BITS
    formats = ("bf16", "bf16") if is_unquantized else (_main_format(dense), _main_format(experts))
    mean = target.weight_bits if stored is target.stored else _mean_bits(stored)
    widths = _mean_bits(dense), _mean_bits(head), _mean_bits(experts)
    weights = Weights(weight_format or formats[1], mean, *widths, *formats)
    if bits is None and len({part.format for part in stored}) > 1:
        return weights
    return _spread(target, weights, bits or mean)


def _spread(target: Target, weights: Weights, bits: float) -> Weights:
    """A mean width alone, divided as quantizers do: they spare the weights that every token needs."""
    dense = experts = bits
    if target.routed_expert_params and weights.format != "mlx" and bits < _BITS_BESIDE_EXPERTS:
        others_per_expert = target.params / target.routed_expert_params - 1
        dense = min(_BITS_BESIDE_EXPERTS, bits * (1 + _MOST_TAKEN_FROM_EXPERTS / others_per_expert))
        experts = bits - (dense - bits) * others_per_expert
    head = dense if weights.format in CONTAINERS else max(bits, 16)
    return weights._replace(bits=bits, dense_bits=dense, head_bits=head, expert_bits=experts)


def _converted(target: Target, weight_format: str | None) -> tuple[Stored, ...]:
    own = {_served_as(part.format) for part in target.stored} - {"bf16"}
    if weight_format not in USUAL_BITS or weight_format in own or (own and weight_format in CONTAINERS):
        return target.stored
    new = Format(weight_format, USUAL_BITS[weight_format])
    if weight_format in CONTAINERS:
        return tuple(part._replace(format=new) for part in target.stored)
    beside_experts = Format(weight_format, max(new.bits, USUAL_BITS["fp8"])) if target.routed_expert_params else new
    by_role = {**dict.fromkeys(_TABLES, Format("bf16", 16)), Role.ROUTED_EXPERTS: new}
    return tuple(part._replace(format=by_role.get(part.role, beside_experts)) for part in target.stored)


def _served_as(format: Format) -> str:
    return _SERVED_AS.get(format.name, format.name)


def _main_format(parts: Iterable[Stored]) -> str:
    params: Counter[str] = Counter()
    for part in parts:
        params[_served_as(part.format)] += part.params
    return max(params, key=params.__getitem__, default="bf16")


def _mean_bits(parts: Iterable[Stored]) -> float:
    sizes = [(part.params, part.format.bits) for part in parts]
    return sum(params * bits for params, bits in sizes) / max(sum(params for params, _ in sizes), 1) or 16
