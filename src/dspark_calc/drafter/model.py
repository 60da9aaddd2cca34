"""A dense drafter's shape."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dspark_calc.core.tensors import Role, Tensor, count_params
from dspark_calc.drafter.methods import METHODS, Method


@dataclass(frozen=True, kw_only=True)
class Drafter:
    hidden_size: int
    vocab_size: int
    draft_vocab: int
    layers: int
    captured_layer_ids: tuple[int, ...]
    """Counted from 0, as DeepSpec does."""
    block_size: int
    """The tokens that it drafts in a round. A trainer's own block may be one longer."""
    markov_rank: int
    markov_head: str
    confidence_head: bool
    ffn_width: int
    heads: int
    kv_heads: int
    head_dim: int
    style: Literal["qwen3", "gemma4"] = "qwen3"
    shares_kv: bool = False
    """Keys double as values, so there is no v_proj."""
    attention_bias: bool = False
    soft_cap: bool = False
    proposed: bool = False
    """The shape is a proposal, not the target's own."""
    edited: bool = False
    """The shape or the draft vocabulary is not the one that the target gives, so DeepSpec cannot build it."""
    method_id: str = ""
    """Empty for DSpark or DFlash, which the two extra heads tell apart."""

    @property
    def method(self) -> Method:
        return METHODS[self.method_id or ("dspark" if self.distils else "dflash")]

    @property
    def distils(self) -> bool:
        """DSpark learns the target's whole distribution. DFlash, with neither extra head, only the next token."""
        return bool(self.markov_rank or self.confidence_head)

    @property
    def captured_layers(self) -> int:
        return len(self.captured_layer_ids)

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        """What training changes."""
        return self.method.tensors(self)

    @cached_property
    def frozen_tensors(self) -> tuple[Tensor, ...]:
        """Copies of the target's two tables. They are two even where the target ties them."""
        return (
            Tensor("embed_tokens.weight", (self.vocab_size, self.hidden_size), Role.EMBEDDING),
            Tensor("lm_head.weight", (self.draft_vocab, self.hidden_size), Role.OUTPUT_HEAD),
        )

    @cached_property
    def params(self) -> int:
        return count_params(self.tensors)

    @cached_property
    def frozen_params(self) -> int:
        return count_params(self.frozen_tensors)
