"""What `dspark-calc target` reports."""

from dataclasses import dataclass

from dspark_calc.core.quantity import Operand, given, smallest
from dspark_calc.core.results import Breakdown
from dspark_calc.core.tensors import Tensor, params_by
from dspark_calc.scenario import Scenario
from dspark_calc.target.model import KV_VALUE_BYTES, Target
from dspark_calc.target.reading import target_of


@dataclass(frozen=True, kw_only=True)
class TargetSummary:
    params: int
    active_params: int
    exact: bool
    name: str
    model_type: str
    assumptions: tuple[str, ...]
    hidden_size: int
    layers: int
    vocab_size: int
    tied: bool
    heads: int
    kv_heads: int
    head_dim: int
    ffn_width: int
    experts: int
    top_k: int
    expert_width: int
    mtp_layers: int
    matmul_params: int
    weight_format: str
    weight_bits: float
    weight_bytes: int
    context_tokens: int
    kv_bytes: int
    """Of one sequence of `context_tokens`, in bf16."""
    state_bytes: int
    params_by_role: Breakdown
    weight_bytes_by_format: Breakdown
    sequence_bytes: Breakdown
    """The KV cache and the recurrent state together."""
    tensors: tuple[Tensor, ...]


def summarize_target(scenario: Scenario) -> TargetSummary:
    """With the cache of one prompt and its answer, as the scenario serves them."""
    return summarize(target_of(scenario.target), scenario.serving.prompt_tokens + scenario.serving.answer_tokens)


def summarize(target: Target, context_tokens: float) -> TargetSummary:
    tokens = round(context_tokens)
    copied = {name: getattr(target, name) for name in TargetSummary.__annotations__ if name in Target.__annotations__}
    by_role = params_by(target.tensors, lambda tensor: tensor.role.value)
    return TargetSummary(
        **copied,
        context_tokens=tokens,
        kv_bytes=target.kv_bytes(tokens),
        params_by_role=Breakdown("params", dict(sorted(by_role.items(), key=lambda item: -item[1]))),
        weight_bytes_by_format=_weight_bytes(target),
        sequence_bytes=_sequence_bytes(target, tokens),
    )


def _weight_bytes(target: Target) -> Breakdown:
    terms: dict[str, Operand] = {}
    for index, format in enumerate(dict.fromkeys(weights.format for weights in target.stored), start=1):
        stored = [weights for weights in target.stored if weights.format == format]
        roles = ", ".join(weights.role for weights in stored)
        params = given(f"P{index}", sum(weights.params for weights in stored), f"parameters in {format.name}: {roles}")
        bits = given(f"b{index}", format.bits, f"bits for each weight in {format.name}, scales included")
        terms[format.name] = terms.get(format.name, 0) + params * bits / 8
    return Breakdown("bytes", terms)


def _sequence_bytes(target: Target, context_tokens: int) -> Breakdown:
    context = given("S", context_tokens, "tokens of context")
    terms: dict[str, Operand] = {}
    for index, (cache, layers) in enumerate(target.caches.items(), start=1):
        tokens = smallest(context, cache.window_tokens) if cache.window_tokens else context
        values = given(f"C{index}", cache.values_per_token, "values that one such layer keeps for a token")
        name = f"KV cache, {'sliding window' if cache.window_tokens else 'whole context'}"
        size = KV_VALUE_BYTES * given(f"L{index}", layers, "layers with this kind of cache") * values * tokens
        terms[name] = terms.get(name, 0) + size
    if target.state_bytes:
        terms["recurrent state"] = target.state_bytes
    return Breakdown("memory_bytes", terms)
