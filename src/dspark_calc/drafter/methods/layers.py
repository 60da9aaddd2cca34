"""The tensors that the methods share, under the names of DeepSpec's checkpoints."""

from dspark_calc.core.tensors import Role, Tensor
from dspark_calc.drafter.model import Drafter

_LAYER_NORMS = {
    "qwen3": ("input_layernorm", "post_attention_layernorm"),
    "gemma4": (
        "input_layernorm",
        "post_attention_layernorm",
        "pre_feedforward_layernorm",
        "post_feedforward_layernorm",
    ),
}


def backbone(drafter: Drafter, attention_inputs: int = 1) -> tuple[Tensor, ...]:
    """The layers, and the projection that fuses the captured states. Attention reads so many hidden states at once."""
    hidden, layers = drafter.hidden_size, drafter.layers
    return (
        *_attention(drafter, attention_inputs * hidden),
        Tensor("layers.N.mlp.gate_proj.weight", (drafter.ffn_width, hidden), Role.FFN, layers),
        Tensor("layers.N.mlp.up_proj.weight", (drafter.ffn_width, hidden), Role.FFN, layers),
        Tensor("layers.N.mlp.down_proj.weight", (hidden, drafter.ffn_width), Role.FFN, layers),
        *(Tensor(f"layers.N.{name}.weight", (hidden,), Role.NORM, layers) for name in _LAYER_NORMS[drafter.style]),
        Tensor("fc.weight", (hidden, drafter.captured_layers * hidden), Role.FUSION),
        Tensor("hidden_norm.weight", (hidden,), Role.NORM),
        Tensor("norm.weight", (hidden,), Role.NORM),
    )


def _attention(drafter: Drafter, inputs: int) -> list[Tensor]:
    queries, keys = drafter.heads * drafter.head_dim, drafter.kv_heads * drafter.head_dim
    shapes = {"q": (queries, inputs), "k": (keys, inputs), "v": (keys, inputs), "o": (drafter.hidden_size, queries)}
    if drafter.shares_kv:
        del shapes["v"]
    tensors = []
    for letter, shape in shapes.items():
        name = f"layers.N.self_attn.{letter}_proj"
        tensors.append(Tensor(f"{name}.weight", shape, Role.ATTENTION, drafter.layers))
        if drafter.attention_bias:
            tensors.append(Tensor(f"{name}.bias", shape[:1], Role.ATTENTION, drafter.layers))
    for letter in "qk":
        name = f"layers.N.self_attn.{letter}_norm.weight"
        tensors.append(Tensor(name, (drafter.head_dim,), Role.NORM, drafter.layers))
    return tensors
