"""What serving keeps in memory, and how many users that leaves room for."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from dspark_calc.catalog.judgements import judged
from dspark_calc.core.quantity import Operand, value_of
from dspark_calc.core.results import Breakdown, Term
from dspark_calc.drafter import Drafter
from dspark_calc.forward import Network, Weights
from dspark_calc.forward.work import kv_copies
from dspark_calc.hardware import GIB
from dspark_calc.target import Target

if TYPE_CHECKING:
    from dspark_calc.serving.deployment import Deployment

RUNTIME_BYTES = judged("speed.engine_gib") * GIB
_MATRICES_IN_AN_FFN = 3

TARGET_WEIGHTS = Term("target_weights", "Target weights")
DRAFTER_WEIGHTS = Term("drafter_weights", "Drafter weights")
COPIES = Term("copies", "Copies outside the experts")
STAGING = Term("staging", "Room for weights copied from the host")
ENGINE = Term("engine", "Engine")
TARGET_CACHE = Term("target_cache", "Target KV cache")
DRAFTER_CACHE = Term("drafter_cache", "Drafter KV cache")
LONGEST_REQUEST = Term("longest_request", "Room for the longest request")
STATE = Term("state", "Recurrent state")


class Placement(NamedTuple):
    """As the fields of a Deployment."""

    host_layers: int = 0
    spilled_layers: int = 0


@dataclass(frozen=True, kw_only=True)
class Memory:
    """Over all devices, with every user at the end of an answer. Users share no KV cache."""

    used: Breakdown
    capacity_bytes: int
    bytes_per_user: int
    max_users: int
    max_users_as_started: int
    """In the share of memory that the engine takes unless it is told otherwise, divided as our command divides it."""
    max_users_by_default: int
    """The same without our command's flags, where the engine then gives a hybrid's states too little of that share."""
    host_bytes: int
    """Of the weights and caches that stay in host memory. They are not in `used`."""
    host_capacity_bytes: int
    limit: Literal["memory", "host", "engine"]
    """What sets `max_users`."""


def memory_of(
    deployment: Deployment,
    target: Target,
    weights: Weights,
    drafter: Drafter | None,
    draft_tokens: int | None = None,
) -> Memory:
    inputs, cluster, engine, note = deployment.inputs, deployment.cluster, deployment.engine, deployment.note
    drafted = (draft_tokens or drafter.usual_draft_tokens) if drafter and drafter.method.drafts else 0
    copies = note("r", engine.state_copies(drafted, inputs.cached_prompt_share > 0), "states kept for each user")
    devices = note("G", cluster.count, "devices")
    params = note("P", target.params, "target's parameters, every expert included")
    fixed: dict[str, Operand] = {TARGET_WEIGHTS: params * note("b", weights.bits, "its mean bits per weight") / 8}
    each: dict[str, Operand] = {TARGET_CACHE: _kv_bytes(deployment, deployment.target, "K", "target's")}
    divided_bytes = target.routed_expert_params * weights.expert_bits / 8
    if target.state_bytes:
        each[STATE] = copies * note("S", target.state_bytes, "bytes of one recurrent state")
    host_weights, host_per_user = _move_to_host(deployment, fixed, each)
    if drafter and drafter.loaded_params:
        loaded = note("Pd", drafter.loaded_params, "drafter's parameters, without tables that the engine shares")
        fixed[DRAFTER_WEIGHTS] = loaded * note("bd", drafter.bits, "drafter's bits per weight") / 8
        each[DRAFTER_CACHE] = _kv_bytes(deployment, drafter.network, "Kd", "drafter's")
        if drafter.network.state_bytes:
            each[DRAFTER_CACHE] += copies * note("Sd", drafter.network.state_bytes, "bytes of the drafter's state")
        divided_bytes += drafter.network.expert_params * drafter.bits / 8
    if cluster.data_ways > 1:
        whole = max(sum(map(value_of, fixed.values())) - divided_bytes, 0)
        fixed[COPIES] = (devices - 1) * note("Z", whole, "bytes outside the routed experts, which every device holds")
    weight_bytes = sum(map(value_of, fixed.values()))
    if longest := _longest_request_bytes(deployment, drafter):
        fixed[LONGEST_REQUEST] = note("Kl", longest, "KV bytes of the longest request, beyond those of a mean one")
    fixed[ENGINE] = devices * note("R", RUNTIME_BYTES, "bytes that an engine needs")

    users = deployment.concurrency(inputs.users)
    per_user = max(math.ceil(sum(map(value_of, each.values()))), 1)
    limits: dict[Literal["memory", "host", "engine"], float] = {
        "memory": (cluster.memory_bytes - sum(map(value_of, fixed.values()))) // per_user,
        "host": (cluster.host.memory_bytes - host_weights) // max(host_per_user, 1),
        "engine": engine.max_users or math.inf,
    }
    limit = min(limits, key=limits.__getitem__)
    most = max(int(limits[limit]), 0)
    free = cluster.memory_bytes * min(map(engine.memory_share, cluster.kinds_of_device)) - weight_bytes
    as_started = max(min(int((free - longest) // per_user), most), 0)
    return Memory(
        used=Breakdown("memory_bytes", fixed | {name: users * size for name, size in each.items()}),
        capacity_bytes=cluster.memory_bytes,
        bytes_per_user=per_user,
        max_users=most,
        max_users_as_started=as_started,
        max_users_by_default=int(min(as_started, engine.users_by_default(free, target.state_bytes, drafted))),
        host_bytes=round(host_weights + inputs.users * host_per_user),
        host_capacity_bytes=cluster.host.memory_bytes,
        limit=limit,
    )


def placement_for(
    deployment: Deployment, target: Target, weights: Weights, drafter: Drafter | None, draft_tokens: int | None
) -> Placement:
    """The least with which the load fits. If none does, the least for one user, so that fewer users can be offered.

    A MoE first moves its experts, a layer at a time, and then whole layers.
    """

    def after(moves: int) -> Placement:
        return Placement(min(moves, target.layers), max(moves - target.layers, 0))

    def memory_after(moves: int) -> Memory:
        placed = replace(deployment, **after(moves)._asdict()) if moves else deployment
        return memory_of(placed, target, weights, drafter, draft_tokens)

    def fits_device(moves: int, users: int) -> bool:
        memory = memory_after(moves)
        return memory.used.total + (users - deployment.inputs.users) * memory.bytes_per_user <= memory.capacity_bytes

    def fewest(users: int) -> int:
        if fits_device(0, users):
            return 0
        most = target.layers * (2 if deployment.host_experts else 1)
        return bisect_left(range(most), True, lo=1, key=lambda moves: fits_device(moves, users))

    users = deployment.inputs.users
    moves = fewest(users)
    return after(moves if not moves or users == 1 or memory_after(moves).max_users >= users else fewest(1))


def _move_to_host(deployment: Deployment, fixed: dict[str, Operand], each: dict[str, Operand]) -> tuple[float, float]:
    """Takes the host's part out of the target's terms, and returns its bytes: of weights, and for each user."""
    if not deployment.host_layers:
        return 0, 0
    network, note = deployment.target, deployment.note
    share = deployment.whole_host_layers / network.layers
    if not (moved := network.experts_in(deployment.host_layers) * network.expert_bytes + share * network.body_bytes):
        return 0, 0
    fixed[TARGET_WEIGHTS] = fixed[TARGET_WEIGHTS] - note("Yw", moved, "bytes of weights in host memory")
    layer = (network.expert_bytes or network.body_bytes) / (network.layers - network.first_expert_layer)
    fixed[STAGING] = note("Ym", layer / _MATRICES_IN_AN_FFN, "bytes of the largest matrix there")
    per_user = share * sum(map(value_of, each.values()))
    if share:
        kept = 1 - note("h", share, "share of the layers in host memory")
        each |= {name: size * kept for name, size in each.items()}
    return moved, per_user


def _longest_request_bytes(deployment: Deployment, drafter: Drafter | None) -> float:
    inputs, target = deployment.inputs, deployment.target
    mean, longest = inputs.prompt_tokens + inputs.answer_tokens, deployment.longest_request_tokens or 0
    if longest <= mean:
        return 0
    shares = [(target, 1 - deployment.whole_host_layers / target.layers), *([(drafter.network, 1)] if drafter else [])]
    return (inputs.kv_bits / 16) * sum(
        share * kv_copies(network, deployment.cluster) * (network.kv_bytes(longest) - network.kv_bytes(mean))
        for network, share in shares
    )


def _kv_bytes(deployment: Deployment, network: Network, symbol: str, whose: str) -> Operand:
    inputs, note = deployment.inputs, deployment.note
    tokens = inputs.prompt_tokens + inputs.answer_tokens
    size = note(symbol, network.kv_bytes(tokens), f"{whose} KV bytes for a prompt and answer, in 16 bits")
    if inputs.kv_bits != 16:
        size = size * note("q", inputs.kv_bits, "bits per cached value") / 16
    if (copies := kv_copies(network, deployment.cluster)) > 1:
        size = size * note(f"x{symbol}", copies, f"copies of the {whose} cache: more devices than KV heads")
    return size
