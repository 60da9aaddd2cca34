"""A target, as every later calculation sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dspark_calc.core.tensors import Tensor
from dspark_calc.target.parts import Cache, Heads
from dspark_calc.target.weights import Stored

KV_VALUE_BYTES = 2


@dataclass(frozen=True, kw_only=True)
class Target:
    """The text model alone: no vision or audio tower, no MTP layer, and none of a checkpoint's buffers."""

    name: str
    model_type: str
    """That of the text config."""
    exact: bool
    assumptions: tuple[str, ...]
    config: Mapping[str, Any]
    """The keys that were read, under the config's own names."""
    tensors: tuple[Tensor, ...]
    params: int
    active_params: int
    """All but the experts that a token does not use. Lookup tables are in it."""
    matmul_params: int
    """The active weights that take part in a token's matmuls, the output head among them."""
    body_matmul_params: int
    """The same without the output head."""
    routed_expert_params: int
    hidden_size: int
    layers: int
    vocab_size: int
    tied: bool
    heads: int
    kv_heads: int
    """1 under latent attention, whose one cache serves all heads."""
    head_dim: int
    last_attention: Heads
    """The three fields above are those of the first attention layer. Gemma 4's last differs."""
    ffn_width: int
    """Of its dense FFNs, or 0 where it has none."""
    experts: int
    top_k: int
    expert_width: int
    mtp_layers: int
    max_context_tokens: int
    """The longest sequence that its config allows, with any RoPE scaling that it sets. 0 where it does not say."""
    stored: tuple[Stored, ...]
    weight_format: str
    gguf_type: str = ""
    """Of a target read from a GGUF: its mix of quantization types, such as Q4_K_M."""
    weight_bytes: int
    weight_bits: float
    """The mean for one weight, scales included."""
    caches: Mapping[Cache, int]
    """How many layers keep each kind of KV cache."""
    state_bytes: int
    """The recurrent state of one sequence."""

    def __hash__(self) -> int:
        """So that what follows from a target alone can be cached."""
        return hash((self.name, self.params))

    @property
    def family(self) -> str:
        """The model type, the same for a multimodal model's text part as for a text-only one."""
        return self.model_type.removesuffix("_text")

    def kv_bytes(self, context_tokens: float) -> int:
        """The KV cache of one sequence in bf16. A sliding layer keeps only its window."""
        values = sum(
            layers * cache.values_per_token * min(context_tokens, cache.window_tokens or context_tokens)
            for cache, layers in self.caches.items()
        )
        return round(KV_VALUE_BYTES * values)
