"""What serving needs to know of a drafter, whether it is planned, published, bundled or read from a checkpoint."""

from typing import NamedTuple

from dspark_calc.core.tensors import Role, Tensor, count_params
from dspark_calc.drafter.model import Drafter

_BF16_BYTES = 2


class DrafterSize(NamedTuple):
    params: int
    """All that its checkpoint stores."""
    active_params: int
    stored_bytes: int
    table_params: int
    """The embedding and the output head, as far as they are stored."""
    markov_params: int
    routed_expert_params: int
    experts: int
    top_k: int
    layers: int
    kv_bytes_per_token: int
    block_size: int | None
    """The most tokens that it drafts in a round."""
    window_tokens: int | None
    method_id: str = ""
    """Empty where the checkpoint does not say."""
    captured_layers: int | None = None


def size_of(drafter: Drafter, stored: tuple[Tensor, ...]) -> DrafterSize:
    """Of a dense drafter whose checkpoint holds these tensors in BF16."""
    params = count_params(stored)
    return DrafterSize(
        params=params,
        active_params=params,
        stored_bytes=_BF16_BYTES * params,
        table_params=count_params(stored, Role.EMBEDDING, Role.OUTPUT_HEAD),
        markov_params=count_params(stored, Role.MARKOV),
        routed_expert_params=0,
        experts=0,
        top_k=0,
        layers=drafter.layers,
        kv_bytes_per_token=2 * _BF16_BYTES * drafter.layers * drafter.kv_heads * drafter.head_dim,
        block_size=drafter.block_size,
        window_tokens=None,
        method_id=drafter.method.id,
        captured_layers=drafter.captured_layers,
    )
