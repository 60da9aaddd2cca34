"""Feed-forward layers: gated or plain, dense or with routed and shared experts."""

from dataclasses import replace
from functools import partial
from typing import TypedDict, Unpack

from dspark_calc.core.tensors import Role, Tensor
from dspark_calc.target.keys import Keys, Switch, refusal
from dspark_calc.target.parts import Builder, Experts, Layout, Part, Pattern, by_kind, linear
from dspark_calc.target.patterns import DENSE, SPARSE


class Options(TypedDict, total=False):
    width: str
    """The key of one expert's width, where that is not moe_intermediate_size."""
    plain: bool
    """Two matrices, not the three of a gated FFN."""
    shared: int | str
    """How many shared experts there are, or the key that says."""
    shared_width: str
    """The key of the shared expert's width, where it has its own."""
    shared_gate: bool
    shared_bias: Switch
    expert_bias: Switch
    router_bias: bool
    """Most families keep the router's bias as a buffer, which is no parameter."""
    latent: bool
    """The experts may work in a space narrower than the hidden size."""


def mlp(name: str, outer: int, width: int, role: Role, plain: bool = False, bias: bool = False) -> list[Tensor]:
    return [
        *(() if plain else linear(f"{name}.gate_proj", width, outer, role, bias)),
        *linear(f"{name}.up_proj", width, outer, role, bias),
        *linear(f"{name}.down_proj", outer, width, role, bias),
    ]


def dense(keys: Keys, width: int | str = "intermediate_size", plain: bool = False, bias: Switch = False) -> Part:
    width = keys.size(width) if isinstance(width, str) else width
    return Part(mlp("mlp", keys.hidden, width, Role.FFN, plain, keys.flag(bias)), ffn_width=width)


def four_wide(keys: Keys, bias: Switch) -> Part:
    """The plain FFN of older models: four times the hidden size, unless the config says otherwise."""
    return dense(keys, keys.optional("intermediate_size") or 4 * keys.hidden, plain=True, bias=bias)


def experts(keys: Keys, **options: Unpack[Options]) -> Part:
    routed, top_k = keys.size("num_experts"), keys.size("num_experts_per_tok")
    if top_k > routed and not keys.missing:
        raise refusal("num_experts_per_tok", top_k, f"it cannot be more than its {routed} experts")
    width = keys.size(options.get("width", "moe_intermediate_size"))
    latent = keys.optional("moe_latent_size") if options.get("latent") else 0
    bias = keys.flag(options.get("expert_bias", False))
    expert = mlp("mlp.experts.E", latent or keys.hidden, width, Role.ROUTED_EXPERTS, options.get("plain", False), bias)
    tensors = [
        *linear("mlp.gate", routed, keys.hidden, Role.ROUTER, options.get("router_bias", False)),
        *(replace(tensor, copies=routed, active_copies=top_k) for tensor in expert),
        *_shared(keys, width, options),
    ]
    if latent:
        bias = keys.flag(options.get("shared_bias", False))
        tensors += linear("mlp.fc1_latent_proj", latent, keys.hidden, Role.FFN, bias)
        tensors += linear("mlp.fc2_latent_proj", keys.hidden, latent, Role.FFN, bias)
    return Part(tensors, experts=Experts(routed, top_k, width))


def _shared(keys: Keys, expert_width: int, options: Options) -> list[Tensor]:
    count = options.get("shared", 0)
    width = keys.optional(options["shared_width"]) if "shared_width" in options else 0
    width = width or expert_width * (keys.optional(count) if isinstance(count, str) else count)
    bias = keys.flag(options.get("shared_bias", False))
    tensors = mlp("mlp.shared_experts", keys.hidden, width, Role.SHARED_EXPERTS, options.get("plain", False), bias)
    if options.get("shared_gate"):
        tensors += linear("mlp.shared_expert_gate", 1, keys.hidden, Role.ROUTER)
    return [tensor for tensor in tensors if tensor.params]


def mixture(pattern: Pattern, otherwise: Builder = dense, **options: Unpack[Options]) -> Layout:
    """Experts in the sparse layers, and a dense FFN in the others."""
    return by_kind(pattern, {SPARSE: partial(experts, **options), DENSE: otherwise})
