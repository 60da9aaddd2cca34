"""From a pass's work to its seconds. The formulas take symbols or bare numbers, and give the same values for both."""

from typing import NamedTuple

from dspark_calc.catalog.judgements import judged
from dspark_calc.core.quantity import Operand, Quantity, value_of
from dspark_calc.core.results import Term
from dspark_calc.forward.constants import FITTED, Constants
from dspark_calc.forward.network import Network
from dspark_calc.forward.work import HostWork, Site, Work, work_of
from dspark_calc.hardware import Cluster

WEIGHTS = Term("weights", "Reading weights")
EXPERTS = Term("experts", "Reading experts")
CACHE = Term("cache", "KV cache and state")
ARITHMETIC = Term("arithmetic", "Arithmetic")
HOST = Term("host", "Weights in host memory")
LINKS = Term("links", "Links")
LAUNCHES = Term("launches", "Launching kernels")
SAMPLING = Term("sampling", "Sampling")

NARROW_TOKENS = judged("speed.narrow_tokens")
CUDA_NARROW_TOKENS = 7
"""Beside the first, the tokens that llama.cpp's matrix-vector kernels take on CUDA: MMVQ_MAX_BATCH_SIZE is 8."""
DEVICE_BATCH_TOKENS = 32
"""From this many tokens on, llama.cpp copies the host's weights to the device: GGML_OP_OFFLOAD_MIN_BATCH."""
MICRO_BATCH_TOKENS = 512
"""It copies them again for each so many tokens: --ubatch-size."""


class Batch(NamedTuple):
    """What goes through one pass."""

    sequences: Operand
    tokens: Operand
    """Those that are decoded or checked, over all sequences."""
    prompt_tokens: Operand = 0
    users: float = 0
    """Who keep a data-parallel cluster's devices busy, where those are more than the sequences in this pass."""


def pass_terms(work: Work, batch: Batch, constants: Constants) -> dict[str, Operand]:
    sequences, decoded, prompt, users = batch
    tokens = decoded + prompt if value_of(prompt) else decoded
    # A data-parallel device serves only its own users, so with fewer users than devices some stand idle.
    idle = max(work.data_ways / max(value_of(sequences), users, 1), 1)
    cache = sequences * work.cache_seconds
    if work.state_seconds:
        # A recurrent layer reads its state once and writes it after every position, to return to the last accepted.
        cache = cache + (sequences + decoded) * work.state_seconds
    experts = work.experts_seconds and work.experts_seconds * _reached(work, tokens, constants)
    terms: dict[str, Operand] = {
        WEIGHTS: work.weights_seconds,
        EXPERTS: experts * (1 - work.host.expert_share) if work.host and experts else experts,
        CACHE: idle * cache,
        ARITHMETIC: _arithmetic(work, batch, tokens, idle, constants),
    }
    if work.is_amd_server:
        terms = {name: part and part / constants.amd_share for name, part in terms.items()}
    if work.is_cpu:
        terms |= {name: terms[name] and terms[name] / constants.host_share for name in (WEIGHTS, EXPERTS, CACHE)}
    if work.host:
        terms[HOST] = _host_seconds(work, work.host, sequences, tokens, constants)
    if work.latency_seconds:
        share = constants.pcie_share if work.is_pcie else constants.link_share
        per_token = max(work.inside_link_seconds / share, work.network_link_seconds, key=value_of)
        terms[LINKS] = work.latency_seconds + tokens * per_token
    terms[LAUNCHES] = work.blocks * constants.block_seconds
    if not work.is_drafter:
        terms[SAMPLING] = idle / work.data_ways * (decoded * constants.token_seconds)
    return {name: part for name, part in terms.items() if value_of(part)}


def _reached(work: Work, tokens: Operand, constants: Constants) -> Operand:
    """The share of the routed experts that any of these tokens picks."""
    return 1 - (1 - work.expert_share) ** tokens**constants.routing_exponent


def _host_seconds(work: Work, host: HostWork, sequences: Operand, tokens: Operand, constants: Constants) -> Operand:
    """The CPU multiplies a small batch. For a larger one, the device fetches the weights that it needs."""

    def needed_bytes(batch_tokens: Operand) -> Operand:
        experts = host.expert_bytes and host.expert_bytes * _reached(work, batch_tokens, constants)
        return experts + host.layer_bytes if experts and host.layer_bytes else experts or host.layer_bytes

    cache = host.cache_seconds and sequences * host.cache_seconds / constants.host_share
    if value_of(tokens) < DEVICE_BATCH_TOKENS:
        reading = needed_bytes(tokens) / host.read_bytes_per_second / constants.host_share
        return (reading**2 + (tokens * host.token_seconds) ** 2) ** 0.5 + cache
    # Not rounded up, because a prompt's length is a mean.
    copies = max(tokens / MICRO_BATCH_TOKENS, 1, key=value_of)
    return copies * needed_bytes(tokens / copies) / host.copy_bytes_per_second + cache


def _arithmetic(work: Work, batch: Batch, tokens: Operand, idle: float, constants: Constants) -> Operand:
    """Dense matmuls hide behind reading their weights, until they take as long. Attention and experts do not."""
    rows = work.tile_rows + idle * tokens
    dense = rows * work.body_seconds + idle * batch.tokens * work.head_seconds
    mark = "d" * work.is_drafter
    dense = named(dense, f"td{mark}", "the dense matmuls alone, s")
    reading = named(work.weights_seconds, f"tw{mark}", "reading their weights alone, s")
    attention = batch.tokens * work.attention_seconds
    if value_of(batch.prompt_tokens):
        attention = attention + batch.prompt_tokens * work.prefill_attention_seconds
    seconds = (reading**2 + dense**2) ** 0.5 - reading + idle * attention
    if work.narrow_seconds and value_of(tokens) > 1:
        # A matrix-vector kernel unpacks the weights again for each token, until a real matmul takes over.
        further = min(tokens - 1, CUDA_NARROW_TOKENS if work.is_cuda else NARROW_TOKENS, key=value_of)
        rate = constants.cuda_narrow_share if work.is_cuda else constants.narrow_flops_per_byte
        seconds = seconds + further * work.narrow_seconds / rate
    if not work.expert_seconds:
        return seconds
    experts = tokens * work.expert_seconds
    return seconds + (experts / constants.expert_matmul_share if work.is_server else experts)


def total(terms: dict[str, Operand]) -> Operand:
    return sum(terms.values())


def pass_seconds(work: Work, batch: Batch, constants: Constants) -> Operand:
    return total(pass_terms(work, batch, constants))


def named(operand: Operand, symbol: str, meaning: str) -> Operand:
    return operand.named(symbol, meaning) if isinstance(operand, Quantity) else operand


def server_tokens_per_second(
    network: Network, cluster: Cluster, *, users: int, prompt_tokens: float, answer_tokens: float
) -> float:
    """What a GPU server writes in all with so many requests at once, their prompts' prefill included."""
    work = work_of(network, Site(cluster, True, prompt_tokens + answer_tokens / 2, prompt_tokens / 2))
    step, with_prompt = (
        value_of(pass_seconds(work, Batch(users, users, prompt), FITTED)) for prompt in (0, prompt_tokens)
    )
    return users * answer_tokens / (answer_tokens * step + users * (with_prompt - step))
