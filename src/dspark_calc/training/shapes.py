"""The sizes of one micro-step as symbols, and the formulas that all trainers share."""

from functools import cached_property

from dspark_calc.core.quantity import Operand, Quantity, given
from dspark_calc.training.job import Job
from dspark_calc.training.terms import CONFIDENCE_HEAD, MARKOV_HEAD, OUTPUT_HEAD

Formulas = dict[str, Operand]


class Shapes:
    """One forward and backward pass on one GPU, over `batch` sequences of `tokens` each."""

    def __init__(self, job: Job, batch: int, anchors: float, block: int, tokens: float) -> None:
        drafter = self.drafter = job.drafter
        self.gpus = job.gpus
        self.hidden = given("H", drafter.hidden_size, "hidden size")
        self.vocab = given("V", drafter.draft_vocab, "vocabulary that is drafted from")
        self.ffn = given("I", drafter.ffn_width, "FFN width")
        self.queries = given("Q", drafter.heads * drafter.head_dim, "heads × head size")
        self.keys = given("KV", drafter.kv_heads * drafter.head_dim, "KV heads × head size")
        self.layers = given("L", drafter.layers, "drafter layers")
        self.captured = given("K", drafter.captured_layers, "captured layers")
        self.rank = given("R", drafter.markov_rank, "Markov rank")
        self.trainable = given("T", drafter.params, "trainable parameters")
        self.frozen = given("F", drafter.frozen_params, "frozen parameters: the embedding and the output head")
        self.batch = given("b", batch, "micro-batch")
        self.anchors = given("a", anchors, "anchors computed for each sequence")
        self.block = given("B", block, "positions in a block")
        self.tokens = given("s", tokens, "tokens in each sequence, padding included")
        self.positions = (self.batch * self.anchors * self.block).named("P", "draft positions in a micro-step")
        self.context = (self.batch * self.tokens).named("S", "context tokens in a micro-step")
        self.logits = self.positions * self.vocab

    @cached_property
    def activations(self) -> Quantity:
        """What eager PyTorch keeps for the backward pass, where keys and values are repeated for every head.

        The coefficients are bytes for each element of that width, counted in traces. A norm keeps 8: its input in
        fp32, and bf16 copies before and after its scale. So Qwen's two norms a layer keep 16 H and Gemma's four 32 H.
        The FFN keeps four bf16 tensors, 8 I. Queries and keys add their own norms, their rotation and the repeats.
        """
        per_hidden, per_query, per_key = (32, 16, 12) if self.drafter.style == "gemma4" else (16, 14, 6)
        return self._activations(
            per_hidden * self.hidden + 8 * self.ffn + per_query * self.queries + per_key * self.keys,
            4 * self.queries + per_key * self.keys,
        ).named("A", "bytes of activations")

    @cached_property
    def grouped_activations(self) -> Quantity:
        """The same where attention reads grouped keys and values in place."""
        per_position = 16 * self.hidden + 8 * self.ffn + 10 * self.queries + 10 * self.keys
        return self._activations(per_position, 10 * self.keys).named("Ag", "bytes of activations")

    def _activations(self, per_position: Quantity, per_context_token: Quantity) -> Quantity:
        in_layers = self.layers * (self.positions * per_position + self.context * per_context_token)
        # Outside the layers: the captured states in bf16 and their norm, then the last norm and the heads' inputs.
        return in_layers + (self.context * (2 * self.captured + 8) + 12 * self.positions) * self.hidden

    @cached_property
    def _key_value_weights(self) -> Quantity:
        return (1 if self.drafter.shares_kv else 2) * self.hidden * self.keys

    @cached_property
    def layer_weights(self) -> Quantity:
        weights = self.hidden * (2 * self.queries + 3 * self.ffn) + self._key_value_weights
        return weights.named("W", "weights in the matrices of one layer")

    def matmul_flops(self, head_matmuls: Operand, markov_matmuls: int) -> Formulas:
        """A weight costs 2 FLOPs a row going forward and 4 coming back; 2 where its input needs no gradient."""
        terms: Formulas = {
            "layers": 6 * self.positions * self.layers * self.layer_weights,
            "context keys and values": 6 * self.context * self.layers * self._key_value_weights,
            "fusion": 4 * self.context * self.captured * self.hidden**2,
            OUTPUT_HEAD: 2 * (head_matmuls * self.positions) * self.hidden * self.vocab,
        }
        if self.drafter.markov_rank:
            terms[MARKOV_HEAD] = 2 * markov_matmuls * self.positions * self.rank * self._markov_width()
        if self.drafter.confidence_head:
            terms[CONFIDENCE_HEAD] = 6 * self.positions * (self.hidden + self.rank)
        return terms

    def _markov_width(self) -> Quantity:
        if self.drafter.markov_head == "gated":
            return self.vocab + self.hidden + self.rank
        if self.drafter.markov_head == "rnn":
            return self.vocab + 3 * (self.hidden + 2 * self.rank)
        return self.vocab

    def attention_flops(self, visible_keys: float) -> Quantity:
        """Two matmuls forward and five back, as a fused kernel recomputes the scores."""
        keys = given("k", visible_keys, "keys that a position sees, on average")
        return 14 * self.positions * keys * self.queries * self.layers

    @property
    def foreign_share(self) -> Quantity:
        """The part of a tensor that crosses each GPU's link in one gather or scatter."""
        return (self.gpus - 1) / self.gpus
