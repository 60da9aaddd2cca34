"""DSpark: DFlash's one pass for a block, then a Markov head that ties each token to the one before."""

from dspark_calc.core.tensors import Role, Tensor
from dspark_calc.drafter.methods.layers import backbone
from dspark_calc.drafter.model import Drafter, Method, lengths


def _tensors(drafter: Drafter) -> tuple[Tensor, ...]:
    confidence = _with_bias("confidence_head.proj", 1, drafter.hidden_size + drafter.markov_rank, Role.CONFIDENCE)
    return (*backbone(drafter), *_markov(drafter), *(confidence if drafter.confidence_head else ()))


def _markov(drafter: Drafter) -> list[Tensor]:
    rank, hidden = drafter.markov_rank, drafter.hidden_size
    if not rank:
        return []
    # The first table is looked up by the previous token, which may be any of the target's.
    tensors = [
        Tensor("markov_head.markov_w1.weight", (drafter.vocab_size, rank), Role.MARKOV),
        Tensor("markov_head.markov_w2.weight", (drafter.draft_vocab, rank), Role.MARKOV),
    ]
    if drafter.markov_head == "gated":
        tensors += _with_bias("markov_head.gate_proj", rank, hidden + rank, Role.MARKOV)
    elif drafter.markov_head == "rnn":
        tensors += _with_bias("markov_head.joint_proj", 3 * rank, hidden + 2 * rank, Role.MARKOV)
    return tensors


def _with_bias(name: str, outputs: int, inputs: int, role: Role) -> list[Tensor]:
    return [Tensor(f"{name}.weight", (outputs, inputs), role), Tensor(f"{name}.bias", (outputs,), role)]


RNN_HEAD_LENGTHS = {
    (5, 3): lengths(3.54, 3.42, 2.83),
    (5, 7): lengths(5.73, 5.26, 3.57),
    (5, 11): lengths(6.97, 6.07, 3.72),
    (5, 15): lengths(7.68, 6.44, 3.81),
}
"""`Method.full_budget_lengths`, with the RNN Markov head."""

METHOD = Method(
    id="dspark",
    label="DSpark",
    passes="block",
    usual_draft_tokens=7,
    reads_hidden_states=True,
    trainable=True,
    distils=True,
    config_marks=("dspark", "markov_rank"),
    tensors=_tensors,
    usual_shape={"layers": 5, "captured_layers": 5, "markov_rank": 256, "confidence_head": True},
    full_budget_lengths={
        (5, 3): lengths(3.54, 3.41, 2.80),
        (5, 7): lengths(5.57, 5.12, 3.49),
        (5, 11): lengths(6.62, 5.89, 3.66),
        (5, 15): lengths(7.19, 6.25, 3.70),
        (2, 7): lengths(5.15, 4.70, 3.17),
        (1, 7): lengths(4.21, 3.77, 2.61),
    },
)
