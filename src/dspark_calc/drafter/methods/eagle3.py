"""EAGLE-3: one layer that drafts a token at a time, from the last token's embedding and the fused states."""

from functools import partial

from dspark_calc.drafter.methods.layers import backbone
from dspark_calc.drafter.model import Method, lengths

METHOD = Method(
    id="eagle3",
    label="EAGLE-3",
    passes="token",
    usual_draft_tokens=3,
    most_draft_tokens=7,
    reads_hidden_states=True,
    config_marks=("eagle3",),
    tensors=partial(backbone, attention_inputs=2),
    # Nearly all of SpecForge's EAGLE-3 configs draft from 32,000 tokens.
    usual_shape={"layers": 1, "captured_layers": 3, "markov_rank": 0, "confidence_head": False, "draft_vocab": 32_000},
    full_budget_lengths={(1, 7): lengths(4.56, 3.87, 2.40)},
)
