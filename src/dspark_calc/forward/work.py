"""The work in a network's pass, as seconds at the hardware's own rates. Nothing here is fitted."""

import math
from collections.abc import Callable
from typing import NamedTuple

from dspark_calc.catalog.hardware import CPU
from dspark_calc.core.quantity import Operand
from dspark_calc.forward.network import Network
from dspark_calc.forward.weights import UNQUANTIZED_BITS
from dspark_calc.hardware import Cluster, NumberFormat, best_flops_per_second, read_bytes_per_second

Note = Callable[[str, float, str], Operand]
"""`given`, where a reader will see the formula, or `bare`, where only its value matters."""
ACTIVATION_BYTES = 2
EXCHANGES_PER_LAYER = 2
"""Tensor parallelism sums after attention and after the FFN. An expert split sends tokens out and collects them."""


def bare(_symbol: str, value: float, _meaning: str) -> float:
    return value


class Site(NamedTuple):
    """Where and at what context lengths the passes run."""

    cluster: Cluster
    is_server: bool
    """A GPU server such as vLLM, as against llama.cpp or MLX."""
    decode_context_tokens: float
    prefill_context_tokens: float
    """What a token of the answer, and one of the prompt, attends to on average."""
    kv_bits: float = 16
    host_expert_share: float = 0
    host_layer_share: float = 0
    """Of the target's routed experts, and of its layers' other weights and caches. A drafter stays on the device."""


class HostWork(NamedTuple):
    """For the part of a target that stays in host memory."""

    expert_share: Operand
    layer_share: Operand
    expert_bytes: Operand
    layer_bytes: Operand
    read_bytes_per_second: Operand
    copy_bytes_per_second: Operand
    """The host reads them, or copies them to the device."""
    cache_seconds: Operand
    """For one sequence, and the next for one token."""
    token_seconds: Operand


class Work(NamedTuple):
    """A part that the network or the cluster does not have is a plain 0."""

    weights_seconds: Operand
    experts_seconds: Operand
    """To read every routed expert."""
    expert_share: Operand
    cache_seconds: Operand
    state_seconds: Operand
    """These two are for one sequence, and the next six for one token."""
    body_seconds: Operand
    head_seconds: Operand
    expert_seconds: Operand
    attention_seconds: Operand
    prefill_attention_seconds: Operand
    narrow_seconds: Operand
    """In a matrix-vector kernel: at the best matmul's rate on CUDA, else at one FLOP for each byte of bandwidth."""
    latency_seconds: Operand
    inside_link_seconds: Operand
    network_link_seconds: Operand
    """These two are for one token, on the slowest link inside a machine and between machines."""
    blocks: Operand
    tile_rows: Operand
    data_ways: int
    is_server: bool
    is_amd_server: bool
    is_drafter: bool
    is_cpu: bool
    is_cuda: bool
    is_pcie: bool
    """The slowest link inside a machine is PCIe."""
    host: HostWork | None


def kv_copies(network: Network, cluster: Cluster) -> float:
    """Tensor parallelism splits the KV heads, and repeats them where there are more devices than heads."""
    return max(1, cluster.tensor_ways / network.kv_heads)


def work_of(network: Network, site: Site, note: Note = bare, *, is_drafter: bool = False) -> Work:
    """A drafter's symbols end in d."""
    cluster, mark, whose = site.cluster, "d" * is_drafter, "drafter's" if is_drafter else "target's"

    def own(symbol: str, value: float, meaning: str) -> Operand:
        return note(symbol + mark, value, f"{whose} {meaning}") if value else 0

    def rate(weight_format: str) -> Operand:
        number_format = _multiplied_in(weight_format, cluster) if site.is_server else "bf16"
        meaning = f"FLOPs per second of the best {number_format.upper()} matmul"
        return note(f"F{number_format[2:]}", cluster.flops_per_second(number_format), meaning)

    bandwidth = note("B", cluster.bytes_per_second, "bytes per second read from memory")
    body = own("W", max(network.dense_params - network.head_params, 1), "weights that every pass reads")
    head = own("Wh", network.head_params, "weights in the output head")
    body_bytes = body * own("b", network.bits / 8, "bytes per weight")
    host = None if is_drafter else _host_work(network, site, note)
    if host and host.layer_share:
        body_bytes = (1 - host.layer_share) * body_bytes
    dense_bytes = body_bytes + head * own("bh", network.output_bits / 8, "bytes per weight of the head")
    if cluster.data_ways > 1:
        dense_bytes = note("G", cluster.count, "devices") * dense_bytes
    experts = own("E", network.expert_params, "weights in routed experts")
    share = own("e", network.expert_share, "share of experts that one token uses")
    expert_bytes = own("be", (network.expert_bits or network.bits) / 8, "bytes per expert weight")
    cached = network.read_kv_bytes(site.decode_context_tokens) * site.kv_bits / 16 * kv_copies(network, cluster)
    attention = network.attention_flops(site.decode_context_tokens)
    prefill_attention = network.prefill_attention_share * network.attention_flops(site.prefill_context_tokens)
    vendors = {device.vendor for device in cluster.kinds_of_device}
    is_cuda = vendors == {"nvidia"}
    narrow: Operand = 0
    # On CUDA, 16-bit weights have tensor-core kernels for any batch.
    is_quantized = (network.expert_bits or network.bits) < UNQUANTIZED_BITS
    if not site.is_server and vendors != {CPU.vendor} and (is_quantized or not is_cuda):
        on_device = network.active_params - (_active_on_host(network, site) if host else 0)
        narrow = 2 * own("A", on_device, "weights that one token uses") / (rate("bf16") if is_cuda else bandwidth)
    if host:
        cached *= 1 - site.host_layer_share
    tile_rows = max(device.tile_rows for device in cluster.kinds_of_device)
    latency, inside_link, network_link = _links(network, cluster, note, own, is_drafter)
    return Work(
        weights_seconds=dense_bytes / bandwidth,
        experts_seconds=experts and experts * expert_bytes / bandwidth,
        expert_share=share,
        cache_seconds=own("K", cached, "KV bytes that one user reads, midway through the answer") / bandwidth,
        state_seconds=network.state_bytes and own("S", network.state_bytes, "bytes of recurrent state") / bandwidth,
        body_seconds=2 * body / rate(network.dense_format),
        head_seconds=2 * head / rate("bf16"),
        expert_seconds=experts and 2 * experts * share / rate(network.expert_format),
        attention_seconds=own("Q", attention, "attention FLOPs for a decoded token") / rate("bf16"),
        prefill_attention_seconds=own("Qp", prefill_attention, "attention FLOPs for a prompt token") / rate("bf16"),
        narrow_seconds=narrow,
        latency_seconds=latency,
        inside_link_seconds=inside_link,
        network_link_seconds=network_link,
        blocks=own("N", network.blocks, "blocks: attention, FFNs, routing and the like"),
        tile_rows=note("m", tile_rows, "rows of a tensor-core tile, which even one token pays for")
        if site.is_server
        else 0,
        data_ways=cluster.data_ways,
        is_server=site.is_server,
        is_amd_server=site.is_server and "amd" in vendors,
        is_drafter=is_drafter,
        is_cpu=CPU.vendor in vendors,
        is_cuda=is_cuda,
        is_pcie=cluster.crosses_pcie,
        host=host,
    )


def _host_work(network: Network, site: Site, note: Note) -> HostWork | None:
    experts, layers, cluster = site.host_expert_share, site.host_layer_share, site.cluster
    if not (experts or layers):
        return None
    bandwidth = note("Bh", read_bytes_per_second(cluster.host), "bytes per second that the host reads from its memory")
    cached = network.kv_bytes(site.decode_context_tokens) * site.kv_bits / 16 + 2 * network.state_bytes
    return HostWork(
        expert_share=experts and note("he", experts, "share of the experts in host memory"),
        layer_share=layers and note("h", layers, "share of the layers in host memory"),
        expert_bytes=experts and note("Ye", experts * network.expert_bytes, "bytes of experts in host memory"),
        layer_bytes=layers and note("Y", layers * network.body_bytes, "bytes of layers in host memory"),
        read_bytes_per_second=bandwidth,
        copy_bytes_per_second=note("Bb", cluster.host_link_bytes_per_second, "bytes per second copied to the device"),
        cache_seconds=layers and note("Kh", layers * cached, "cached bytes of one user there") / bandwidth,
        token_seconds=2
        * note("Ah", _active_on_host(network, site), "weights there that one token uses")
        / note("Fh", best_flops_per_second(cluster.host), "FLOPs per second of the CPU"),
    )


def _active_on_host(network: Network, site: Site) -> float:
    return site.host_expert_share * network.active_expert_params + site.host_layer_share * network.body_params


def _multiplied_in(weight_format: str, cluster: Cluster) -> NumberFormat:
    """Integer formats keep 16-bit activations. MXFP4 meets 8-bit ones, on a device that knows it."""
    if weight_format in ("nvfp4", "mxfp4") and cluster.has_format("fp4"):
        return "fp4" if weight_format == "nvfp4" else "fp8"
    return "fp8" if weight_format == "fp8" and cluster.has_format("fp8") else "bf16"


def _links(
    network: Network, cluster: Cluster, note: Note, own: Note, is_drafter: bool
) -> tuple[Operand, Operand, Operand]:
    """In a pipeline the drafter sits whole on one device. An expert split leaves a dense network's copies apart."""
    split = cluster.split
    if split == "single" or (split == "pipeline" and is_drafter) or (split == "expert" and not network.expert_params):
        return 0, 0, 0
    hidden = own("H", ACTIVATION_BYTES * network.hidden_size, "bytes of one hidden state")
    if split == "pipeline":
        return (
            note("th", cluster.hop_seconds, "round trips of all hops, s"),
            0,
            hidden * hop_seconds_per_byte(cluster, note),
        )
    devices = note("G", cluster.count, "devices")
    exchanges = own("X", EXCHANGES_PER_LAYER * network.layers, "exchanges between the devices in a pass")
    if split == "tensor":
        sent = exchanges * 2 * hidden * (devices - 1) / devices
    else:
        reached = own("D", min(network.top_k, cluster.count), "devices that hold one token's experts")
        sent = exchanges * reached * hidden * (devices - 1) / devices**2
    inside, between = (cluster.slowest_bytes_per_second(inside_machine=inside) for inside in (True, False))
    return (
        exchanges * note("ta", cluster.all_reduce_seconds, "latency of one exchange, s"),
        sent / note("Bl", inside, "bytes per second of the link inside a machine") if math.isfinite(inside) else 0,
        sent / note("Bn", between, "bytes per second between machines") if math.isfinite(between) else 0,
    )


def hop_seconds_per_byte(cluster: Cluster, note: Note) -> Operand:
    return note("tb", cluster.hop_seconds_per_byte, "seconds for one byte to cross all hops")
