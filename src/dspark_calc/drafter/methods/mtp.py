"""Multi-token prediction: a layer that the target's makers trained, run once for each token."""

from dspark_calc.drafter.methods.layers import backbone
from dspark_calc.drafter.model import Method

METHOD = Method(
    id="mtp",
    label="MTP",
    passes="token",
    usual_draft_tokens=3,
    most_draft_tokens=7,
    lasting_families=("qwen", "gemma4"),
    config_marks=("gemma4assistant", "gemma4_assistant", "gemma4unifiedassistant"),
    tensors=backbone,
    # It fuses two inputs: the last hidden state, and the next token's embedding.
    usual_shape={"layers": 1, "captured_layers": 2, "markov_rank": 0, "confidence_head": False},
)
