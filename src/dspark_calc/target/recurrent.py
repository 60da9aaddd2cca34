"""Mixers that keep a state of fixed size instead of a KV cache."""

from dspark_calc.core.tensors import Role, Tensor
from dspark_calc.target.keys import Keys, Switch
from dspark_calc.target.parts import Part, linear, norm

_ROLE = Role.RECURRENT
_STATE_VALUE_BYTES = 4
_CONVOLUTION_VALUE_BYTES = 2


def _convolution(name: str, channels: int, kernel: int, bias: bool = False) -> list[Tensor]:
    weight = Tensor(f"{name}.weight", (channels, 1, kernel), _ROLE)
    return [weight, Tensor(f"{name}.bias", (channels,), _ROLE)] if bias else [weight]


def state_bytes(state_values: int, channels: int, kernel: int) -> int:
    """The state in fp32, and the inputs in bf16 that the convolution still needs."""
    return _STATE_VALUE_BYTES * state_values + _CONVOLUTION_VALUE_BYTES * channels * (kernel - 1)


def gated_deltanet(keys: Keys) -> Part:
    key_dim, value_dim = keys.size("linear_key_head_dim"), keys.size("linear_value_head_dim")
    heads, kernel = keys.size("linear_num_value_heads"), keys.size("linear_conv_kernel_dim")
    values = heads * value_dim
    channels = 2 * keys.size("linear_num_key_heads") * key_dim + values
    inputs = {"qkv": channels, "z": values, "b": heads, "a": heads}
    tensors = [
        *(Tensor(f"linear_attn.in_proj_{name}.weight", (rows, keys.hidden), _ROLE) for name, rows in inputs.items()),
        *_convolution("linear_attn.conv1d", channels, kernel),
        *(Tensor(f"linear_attn.{name}", (heads,), _ROLE) for name in ("dt_bias", "A_log")),
        *norm("linear_attn.norm", value_dim),
        *linear("linear_attn.out_proj", keys.hidden, values, _ROLE),
    ]
    return Part(tensors, state_bytes=state_bytes(values * key_dim, channels, kernel))


def delta_attention(keys: Keys, heads: int, head_dim: int, kernel: int, low_rank_gates: str) -> Part:
    """Kimi's KDA. Its forget gate f and output gate g each go through the head size if named in `low_rank_gates`."""
    hidden, width = keys.hidden, heads * head_dim
    tensors = [
        *linear("self_attn.b_proj", heads, hidden, _ROLE),
        *_convolution("self_attn.conv1d", 3 * width, kernel),
        Tensor("self_attn.A_log", (heads,), _ROLE),
        Tensor("self_attn.dt_bias", (width,), _ROLE),
        *norm("self_attn.o_norm", head_dim),
        *linear("self_attn.o_proj", hidden, width, _ROLE),
    ]
    for letter in "qkvfg":
        if letter in low_rank_gates:
            tensors += linear(f"self_attn.{letter}_a_proj", head_dim, hidden, _ROLE)
            tensors += linear(f"self_attn.{letter}_b_proj", width, head_dim, _ROLE)
        else:
            tensors += linear(f"self_attn.{letter}_proj", width, hidden, _ROLE)
    return Part(tensors, state_bytes=state_bytes(width * head_dim, 3 * width, kernel))


def mamba2(keys: Keys, width: int, in_bias: Switch, out_bias: Switch, normed: Switch = True) -> Part:
    heads, state, kernel = keys.size("mamba_n_heads"), keys.size("mamba_d_state"), keys.size("mamba_d_conv")
    channels = width + 2 * keys.size("mamba_n_groups") * state
    tensors = [
        *linear("mamba.in_proj", width + channels + heads, keys.hidden, _ROLE, keys.flag(in_bias)),
        *_convolution("mamba.conv1d", channels, kernel, keys.flag("mamba_conv_bias")),
        *(Tensor(f"mamba.{name}", (heads,), _ROLE) for name in ("dt_bias", "A_log", "D")),
        *(norm("mamba.norm", width) if keys.flag(normed) else ()),
        *linear("mamba.out_proj", keys.hidden, width, _ROLE, keys.flag(out_bias)),
    ]
    return Part(tensors, state_bytes=state_bytes(width * state, channels, kernel))


def short_convolution(keys: Keys) -> Part:
    hidden, kernel, bias = keys.hidden, keys.size("conv_L_cache"), keys.flag("conv_bias")
    tensors = [
        *linear("conv.in_proj", 3 * hidden, hidden, _ROLE, bias),
        *_convolution("conv.conv", hidden, kernel, bias),
        *linear("conv.out_proj", hidden, hidden, _ROLE, bias),
    ]
    return Part(tensors, state_bytes=state_bytes(0, hidden, kernel))
