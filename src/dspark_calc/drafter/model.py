"""A drafter, the method that it drafts by, and what the catalog says of a published one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from dspark_calc.core.results import Notice
from dspark_calc.core.tensors import Role, Tensor, count_params
from dspark_calc.drafter.names import model_name
from dspark_calc.forward import Network
from dspark_calc.target import Target

Kind = Literal["planned", "published", "bundled", "ledger", "draft_model", "mtp", "ngram", "none"]
"""Where a drafter comes from. `ledger` is a checkpoint whose headers were read."""
Lengths = Mapping[str, float]
"""Accepted lengths by workload, the bonus token included."""
NO_NETWORK = Network(dense_params=0, head_params=0, bits=16, layers=0, hidden_size=0)
_NOT_IN_JSON = {"json": False}


def lengths(maths: float, code: float, chat: float) -> Lengths:
    return {"maths": maths, "code": code, "chat": chat}


@dataclass(frozen=True, kw_only=True, eq=False)
class Method:
    """A way of drafting. Other code asks it what it can do, and never tests its id."""

    id: str
    label: str
    passes: Literal["block", "token", "none"]
    """A round takes one pass of the drafter for its whole block, one for each token, or none."""
    usual_draft_tokens: int
    most_draft_tokens: int | None = None
    """The largest k that is offered. None where the trained block sets it."""
    reads_hidden_states: bool = False
    """The engine must capture them from layers inside the target."""
    is_whole_model: bool = False
    """It has its own tables, reads the prompt itself, and needs the target's vocabulary."""
    samples_from_anchor: bool = True
    """Where a config does not say. Otherwise the block's first position is the bonus token, and drafts nothing."""
    trainable: bool = False
    """Whether we price its training."""
    distils: bool = False
    """It learns the target's whole distribution, and not only the next token."""
    lasting_families: tuple[str, ...] | None = None
    """Set where it is usually trained for one token, and fades after that: the targets for which it does not."""
    config_marks: tuple[str, ...] = ()
    """Words in a config's architectures, or keys of it, that show this method."""
    tensors: Callable[[Drafter], tuple[Tensor, ...]] = lambda _drafter: ()
    usual_shape: Mapping[str, int] = field(default_factory=dict)
    """The recipe of most published ones, for those whose own was not read."""
    full_budget_lengths: Mapping[tuple[int, int], Lengths] = field(default_factory=dict)
    """By (layers, k), each trained at that k: Qwen3-4B at temperature 1 without thinking, after 1.34M samples for 10
    epochs. From table 1 and figures 3 and 4 of arXiv 2607.05147."""

    @property
    def drafts(self) -> bool:
        return self.usual_draft_tokens > 0

    @property
    def has_weights(self) -> bool:
        return self.passes != "none"


@dataclass(frozen=True, kw_only=True, eq=False)
class PublishedLengths:
    """Lengths at different k, temperature or thinking do not compare as they stand."""

    draft_tokens: int
    by_workload: Lengths
    """Some of maths, code, chat, agent and mixed."""
    source: str
    temperature: float | None = None
    thinking: bool | None = None
    weak: bool = False
    """From a handful of prompts, or at a k that had to be assumed."""
    reproduced: bool = False
    """Others have reached its publisher's figures with the same recipe, so they stand."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Listing:
    """A row of the catalog of published drafters. None is what is not known."""

    id: str
    method: Method
    target_id: str
    target_shape: tuple[str, int, int, int] | None = None
    """Family, layers, hidden size and vocabulary."""
    source: str = ""
    """Where the id was read: an address, or a package. Empty where none is known, which makes the row unverified."""
    format: str = ""
    """The layout of its files: deepspec, speculators, specforge, z-lab, gguf, bundled and others. Empty if unknown."""
    variant: str = ""
    """dflash2, which engines load under a name of its own."""
    revision: str = ""
    copy_of: str = ""
    """The drafter whose weights it holds in another format. It inherits what is known of that one."""
    superseded: bool = False
    """Kept for the runs that used it, and never offered."""
    layers: int | None = None
    block_size: int | None = None
    """The most tokens that it drafts."""
    captured_layer_ids: tuple[int, ...] | None = None
    """Counted from 0, as DeepSpec does."""
    draft_vocab: int | None = None
    window_tokens: int | None = None
    context_limit_tokens: int | None = None
    shape: Mapping[str, Any] | None = None
    """The other fields of its `Drafter`, where they were read."""
    stored_tables: tuple[str, ...] | None = None
    layer_extras: Mapping[str, int] = field(default_factory=dict)
    totals: Mapping[str, int] | None = None
    """As `Ledger.totals` names them, for one that is not built like our own."""
    stated_params: int = 0
    """The elements of its checkpoint, as reported for it."""
    stated_exactly: bool = True
    shape_inferred: bool = False
    """Some of `shape` was worked back from that count."""
    quantized_file_bytes: int | None = None
    trained_tokens: int | None = None
    """The longest sample in its training."""
    trained_thinking: bool | None = None
    trained_languages: tuple[str, ...] | None = None
    """As `serving.language` names them."""
    lengths: PublishedLengths | None = None
    """Its publisher's own. What others measured is in the catalog's reports."""

    def is_for(self, target: Target) -> bool:
        """Whether this is the model that it was trained for, in any packing. A fine-tune is another model."""
        return model_name(target.name) == model_name(self.target_id)

    def has_shape_of(self, target: Target) -> bool:
        """Where its target's shape is unknown, only the name can tell."""
        if self.target_shape is None:
            return model_name(self.target_id) in model_name(target.name)
        return self.target_shape == (target.family, target.layers, target.hidden_size, target.vocab_size)


@dataclass(frozen=True, kw_only=True)
class Drafter:
    """One description, whether it is planned, published, bundled, a small model, or read from a checkpoint."""

    kind: Kind = "planned"
    id: str = ""
    """Its id on a hub, or ./NAME for files on a disk. Empty where it has no files of its own yet."""
    method: Method = field(metadata=_NOT_IN_JSON)
    method_id: str = field(init=False)
    params: int = field(init=False)
    """All that it stores, with any copies of the target's tables."""
    loaded_params: int = 0
    """What the engine keeps in memory: it shares the target's tables where it can. Set once it is served."""
    bits: float = 16
    block_size: int
    """The most tokens that it drafts in a round. A trainer's own block may be one longer."""

    hidden_size: int = 0
    vocab_size: int = 0
    draft_vocab: int = 0
    layers: int = 0
    heads: int = 0
    kv_heads: int = 0
    head_dim: int = 0
    captured_layers: int = 0
    captured_layer_ids: tuple[int, ...] | None = None
    """Counted from 0, as DeepSpec does. None where they are not known."""
    window_tokens: int | None = None
    context_limit_tokens: int | None = None
    """The longest context that its own config allows."""
    experts: int = 0
    top_k: int = 0

    ffn_width: int = 0
    """This and the fields down to `edited` are set only where `has_shape`."""
    markov_rank: int = 0
    markov_head: str = "vanilla"
    confidence_head: bool = False
    style: Literal["qwen3", "gemma4"] = "qwen3"
    shares_kv: bool = False
    """Keys double as values, so there is no v_proj."""
    attention_bias: bool = False
    soft_cap: bool = False
    proposed: bool = False
    """The shape is a proposal, not the target's own."""
    edited: bool = False
    """The shape or the draft vocabulary is not the one that the target gives, so DeepSpec cannot build it."""

    layout: str = ""
    variant: str = ""
    revision: str = ""
    """These three are as in a `Listing`."""
    hub: str = ""
    """Where `id` is found."""
    path: str = ""
    """Of its folder or GGUF file, where the command read it from a disk."""
    other_tensors: tuple[Tensor, ...] = field(default=(), metadata=_NOT_IN_JSON)
    """What it stores beside `tensors`. Without a shape that is everything, in one lump for each role."""
    listing: Listing | None = field(default=None, metadata=_NOT_IN_JSON)
    """The catalog's row for it, or for the drafter of which it is a copy."""
    model: Target | None = field(default=None, metadata=_NOT_IN_JSON)
    """The small model itself."""
    network: Network = field(default=NO_NETWORK, compare=False, metadata=_NOT_IN_JSON)
    """Its forward pass. Set once it is served."""
    notices: tuple[Notice, ...] = field(default=(), compare=False, metadata=_NOT_IN_JSON)

    def __post_init__(self) -> None:
        object.__setattr__(self, "method_id", self.method.id)
        object.__setattr__(self, "params", count_params(self.stored_tensors))

    @property
    def has_shape(self) -> bool:
        """Its method can list its tensors. Of any other, only the totals are known."""
        return self.ffn_width > 0

    @property
    def hub_id(self) -> str:
        return "/".join(self.id.split("/")[:2]).partition("@")[0] if self.hub else ""

    @property
    def distils(self) -> bool:
        return self.method.distils

    @property
    def usual_draft_tokens(self) -> int:
        """The k at which a publisher measured its block drafter is the one that its engine recipes use."""
        if self.method.passes != "block":
            return self.method.usual_draft_tokens
        stated = self.listing.lengths if self.listing else None
        return min(stated.draft_tokens, self.block_size) if stated and not stated.weak else self.block_size

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        """What training changes."""
        return self.method.tensors(self) if self.has_shape else ()

    @property
    def stored_tensors(self) -> tuple[Tensor, ...]:
        return self.tensors + self.other_tensors

    @cached_property
    def frozen_tensors(self) -> tuple[Tensor, ...]:
        """Copies of the target's two tables. They are two even where the target ties them."""
        return (
            Tensor("embed_tokens.weight", (self.vocab_size, self.hidden_size), Role.EMBEDDING),
            Tensor("lm_head.weight", (self.draft_vocab, self.hidden_size), Role.OUTPUT_HEAD),
        )

    @cached_property
    def frozen_params(self) -> int:
        return count_params(self.frozen_tensors)

    @property
    def kv_bytes_per_token(self) -> int:
        """Keys and values in BF16."""
        return 4 * self.layers * self.kv_heads * self.head_dim

    @cached_property
    def markov_step_params(self) -> float:
        """Of the two Markov tables, the one over the target's vocabulary is only looked up."""
        markov = count_params(self.stored_tensors, Role.MARKOV)
        return markov and markov * self.draft_vocab / (self.draft_vocab + self.vocab_size)
