"""What serving keeps in memory, and how many users that leaves room for."""

import math
from dataclasses import dataclass

from dspark_calc.core.quantity import Operand, value_of
from dspark_calc.core.results import Breakdown, Term
from dspark_calc.forward import Network, Weights
from dspark_calc.forward.work import kv_copies
from dspark_calc.serving.deployment import Deployment
from dspark_calc.serving.drafters import ServedDrafter
from dspark_calc.target import Target

RUNTIME_BYTES = 2**30
"""The least that an engine needs on each device for its context and buffers. Graph capture often takes more."""

TARGET_WEIGHTS = Term("target_weights", "Target weights")
DRAFTER_WEIGHTS = Term("drafter_weights", "Drafter weights")
COPIES = Term("copies", "Copies outside the experts")
ENGINE = Term("engine", "Engine")
TARGET_CACHE = Term("target_cache", "Target KV cache")
DRAFTER_CACHE = Term("drafter_cache", "Drafter KV cache")
STATE = Term("state", "Recurrent state")


@dataclass(frozen=True, kw_only=True)
class Memory:
    """Over all devices, with every user at the end of an answer. Users share no KV cache."""

    used: Breakdown
    capacity_bytes: int
    bytes_per_user: int
    max_users: int
    max_users_by_default: int
    """In the share of memory that the engine takes unless it is told otherwise."""


def memory_of(deployment: Deployment, target: Target, weights: Weights, drafter: ServedDrafter | None) -> Memory:
    inputs, cluster, note = deployment.inputs, deployment.cluster, deployment.note
    devices = note("G", cluster.count, "devices")
    params = note("P", target.params, "target's parameters, every expert included")
    fixed: dict[str, Operand] = {TARGET_WEIGHTS: params * note("b", weights.bits, "its mean bits per weight") / 8}
    each: dict[str, Operand] = {TARGET_CACHE: _kv_bytes(deployment, deployment.target, "K", "target's")}
    divided_bytes = target.routed_expert_params * weights.expert_bits / 8
    if target.state_bytes:
        state = note("S", target.state_bytes, "bytes of one recurrent state")
        each[STATE] = note("r", 2, "the state, and a copy to roll back to") * state if drafter else state
    if drafter and drafter.loaded_params:
        loaded = note("Pd", drafter.loaded_params, "drafter's parameters, without tables that the engine shares")
        fixed[DRAFTER_WEIGHTS] = loaded * note("bd", drafter.bits, "drafter's bits per weight") / 8
        each[DRAFTER_CACHE] = _kv_bytes(deployment, drafter.proposer.network, "Kd", "drafter's")
        divided_bytes += drafter.proposer.network.expert_params * drafter.bits / 8
    if cluster.data_ways > 1:
        whole = max(sum(map(value_of, fixed.values())) - divided_bytes, 0)
        fixed[COPIES] = (devices - 1) * note("Z", whole, "bytes outside the routed experts, which every device holds")
    weight_bytes = sum(map(value_of, fixed.values()))
    fixed[ENGINE] = devices * note("R", RUNTIME_BYTES, "bytes that an engine needs")

    users = deployment.concurrency(inputs.users)
    per_user = max(math.ceil(sum(map(value_of, each.values()))), 1)
    most = max(math.floor((cluster.memory_bytes - weight_bytes - value_of(fixed[ENGINE])) / per_user), 0)
    default_bytes = cluster.memory_bytes * min(map(deployment.engine.memory_share, cluster.kinds_of_device))
    return Memory(
        used=Breakdown("memory_bytes", fixed | {name: users * size for name, size in each.items()}),
        capacity_bytes=cluster.memory_bytes,
        bytes_per_user=per_user,
        max_users=most,
        max_users_by_default=min(max(math.floor((default_bytes - weight_bytes) / per_user), 0), most),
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
