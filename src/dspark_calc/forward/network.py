"""A target or a drafter, reduced to what a forward pass reads and multiplies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from dspark_calc.catalog.judgements import judged
from dspark_calc.core.tensors import Role
from dspark_calc.forward.weights import Weights, weights_of
from dspark_calc.target import Target
from dspark_calc.target.model import KV_VALUE_BYTES

SparseReads = Callable[[float], tuple[float, float]]
"""Under sparse attention, the KV bytes that a token reads at a context length: those it picks, and those it scans."""
_BLOCKS_FOR_ROUTING = judged("speed.routing_blocks")


def no_cache(_context_tokens: float) -> float:
    return 0


@dataclass(frozen=True, kw_only=True)
class Network:
    dense_params: float
    """Read by every pass, the output head included."""
    head_params: float
    bits: float
    """The mean over the weights that every pass reads, without the output head."""
    expert_bits: float | None = None
    """Set where routed experts are stored in a format of their own."""
    head_bits: float | None = None
    """Set where the output head is stored in a format of its own, or borrowed from the target."""
    dense_format: str = "bf16"
    expert_format: str = "bf16"
    """Values of `serving.weight_format`."""
    layers: int
    hidden_size: int
    expert_params: float = 0
    expert_share: float = 0
    """Of the routed experts, the share that one token uses."""
    top_k: int = 1
    first_expert_layer: int = 0
    kv_bytes: Callable[[float], float] = no_cache
    """Of one sequence at a context length, in 16 bits."""
    sparse_reads: SparseReads | None = None
    scanning_heads: int = 0
    kv_heads: int = 1
    queries_per_kv_head: float = 1
    prefill_attention_share: float = 1
    """Latent attention unpacks its cache for a prompt, which takes fewer FLOPs than decoding from it."""
    state_bytes: float = 0
    keeps_state: bool = False
    """It has recurrent or compressing layers, whose state a rejected draft must be taken out of."""
    blocks_per_layer: float | None = None
    """Runs of small kernels in a mean layer. Blank is one each for attention and an FFN, and two more for experts."""

    @property
    def blocks(self) -> float:
        return self.layers * (self.blocks_per_layer or (2 + _BLOCKS_FOR_ROUTING if self.expert_params else 2))

    @property
    def output_bits(self) -> float:
        return self.head_bits or self.bits

    @property
    def active_expert_params(self) -> float:
        return self.expert_params * self.expert_share

    @property
    def active_params(self) -> float:
        return self.dense_params + self.active_expert_params

    @property
    def expert_bytes(self) -> float:
        return self.expert_params * (self.expert_bits or self.bits) / 8

    @property
    def body_params(self) -> float:
        """In the layers, outside the routed experts."""
        return self.dense_params - self.head_params

    @property
    def body_bytes(self) -> float:
        return self.body_params * self.bits / 8

    def experts_in(self, layers: int) -> float:
        """The share of the routed experts that the first so many layers hold."""
        if not self.expert_params:
            return 0
        return max(layers - self.first_expert_layer, 0) / (self.layers - self.first_expert_layer)

    def attention_flops(self, context_tokens: float) -> float:
        """For one decoded token: each query head multiplies and adds every cached value, which is two bytes."""
        if self.sparse_reads is None:
            return self.kv_bytes(context_tokens) * self.queries_per_kv_head
        picked, scanned = self.sparse_reads(context_tokens)
        return picked * self.queries_per_kv_head + scanned * min(self.scanning_heads, self.queries_per_kv_head)

    def read_kv_bytes(self, context_tokens: float) -> float:
        return sum(self.sparse_reads(context_tokens)) if self.sparse_reads else self.kv_bytes(context_tokens)

    def prefill_flops_per_token(self, prompt_tokens: float) -> float:
        """A prompt's tokens see half of it on average, and do not go through the output head."""
        attention = self.prefill_attention_share * self.attention_flops(prompt_tokens / 2)
        return 2 * (self.active_params - self.head_params) + attention

    def sequence_bytes(self, context_tokens: float) -> float:
        """What one sequence keeps, with its KV cache in 16 bits."""
        return self.kv_bytes(context_tokens) + self.state_bytes


def target_network(target: Target, bits: float | None = None, weight_format: str | None = None) -> Network:
    """Without `bits` or a format, as its checkpoint stores it."""
    return network_of(target, weights_of(target, bits, weight_format))


@lru_cache(maxsize=16)
def network_of(target: Target, weights: Weights) -> Network:
    share = target.top_k / target.experts if target.experts else 0
    latent = target.config.get("kv_lora_rank") or 0
    return Network(
        dense_params=max(target.matmul_params - target.routed_expert_params * share, 1),
        head_params=target.matmul_params - target.body_matmul_params,
        bits=weights.dense_bits,
        expert_bits=weights.expert_bits,
        head_bits=weights.head_bits,
        dense_format=weights.dense_format,
        expert_format=weights.expert_format,
        layers=target.layers,
        hidden_size=target.hidden_size,
        expert_params=target.routed_expert_params,
        expert_share=share,
        top_k=max(target.top_k, 1),
        first_expert_layer=min(target.config.get("first_k_dense_replace") or 0, target.layers - 1) if share else 0,
        kv_bytes=target.kv_bytes,
        sparse_reads=partial(_sparse_reads, target) if any(cache.picked_tokens for cache in target.caches) else None,
        scanning_heads=target.config.get("index_n_heads") or target.heads,
        kv_heads=max(target.kv_heads, 1),
        # Latent attention caches one vector that serves every head as both key and value.
        queries_per_kv_head=(2 if latent else 1) * target.heads / max(target.kv_heads, 1),
        prefill_attention_share=min(target.head_dim / latent, 1) if latent else 1,
        state_bytes=target.state_bytes,
        keeps_state=target.state_bytes > 0 or any(key.startswith("compress_rat") for key in target.config),
        blocks_per_layer=_blocks(target) / target.layers,
    )


def mtp_network(target: Network) -> Network:
    """One average layer of the target, a projection from two hidden states to one, and the target's head."""
    layer_params = (target.dense_params - target.head_params) / target.layers
    return replace(
        target,
        dense_params=layer_params + 2 * target.hidden_size**2 + target.head_params,
        layers=1,
        first_expert_layer=0,
        expert_params=target.expert_params / target.layers,
        kv_bytes=lambda context_tokens: target.kv_bytes(context_tokens) / target.layers,
        sparse_reads=partial(_per_layer, target.sparse_reads, target.layers) if target.sparse_reads else None,
        state_bytes=0,
        keeps_state=False,
    )


def _per_layer(reads: SparseReads, layers: int, context_tokens: float) -> tuple[float, float]:
    picked, scanned = reads(context_tokens)
    return picked / layers, scanned / layers


def _sparse_reads(target: Target, context_tokens: float) -> tuple[float, float]:
    picked = scanned = 0.0
    for cache, layers in target.caches.items():
        size, limit = KV_VALUE_BYTES * layers * cache.values_per_token, cache.picked_tokens or cache.window_tokens
        if limit:
            picked += size * min(context_tokens, limit)
        else:
            scanned += size * context_tokens
    return picked, scanned


def _blocks(target: Target) -> float:
    """Attention, a recurrent mixer and an FFN each follow a norm. Latent attention and an indexer each add a block."""
    normed = sum(
        each.copies for each in target.tensors if each.role is Role.NORM and each.shape == (target.hidden_size,)
    )
    routers = sum(each.copies for each in target.tensors if each.role is Role.ROUTER and each.is_matrix)
    extras = sum(bool(target.config.get(key)) for key in ("q_lora_rank", "index_head_dim"))
    return min(max(normed, target.layers), 2 * target.layers) + _BLOCKS_FOR_ROUTING * routers + extras * target.layers
