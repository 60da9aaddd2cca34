"""DFlash: one pass drafts the whole block, each token without sight of its neighbours' choices."""

from dspark_calc.drafter.methods.layers import backbone
from dspark_calc.drafter.model import Method, lengths

METHOD = Method(
    id="dflash",
    label="DFlash",
    passes="block",
    usual_draft_tokens=7,
    reads_hidden_states=True,
    samples_from_anchor=False,
    trainable=True,
    config_marks=("dflash", "dflash_config"),
    tensors=backbone,
    usual_shape={"layers": 5, "captured_layers": 5, "markov_rank": 0, "confidence_head": False},
    full_budget_lengths={
        (5, 3): lengths(3.32, 3.23, 2.61),
        (5, 7): lengths(4.80, 4.44, 2.95),
        (5, 11): lengths(5.39, 4.85, 3.02),
        (5, 15): lengths(5.54, 4.96, 3.03),
    },
)
