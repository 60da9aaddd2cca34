"""How many users one replica takes, and so how many replicas a day's requests need and what they cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from dspark_calc.scenario.serving import MAX_USERS
from dspark_calc.serving.memory import Memory
from dspark_calc.serving.service import AS_MODELLED, FLOOR_SLACK, Scales, Service

HOURS_PER_MONTH = 730
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True, kw_only=True)
class Fleet:
    """Replicas of the cluster, each as full as the speed floor and memory allow. Without a floor, at this load."""

    users: int
    """Of one replica, as are the speeds."""
    limit: Literal["speed", "memory", "engine", "load"]
    tokens_per_second_per_user: float
    """As the floor is tested: one over the TPOT, or a speed that the user typed."""
    tokens_per_second: float
    requests_per_day: float
    """That one replica can serve."""
    usd_per_million_tokens: float | None
    replicas: int | None
    """For the day's requests, if they come evenly."""
    usd_per_month: float | None


@dataclass(frozen=True, kw_only=True)
class Capacity:
    """Each is None where not even one user fits, or gets the lowest speed."""

    plain: Fleet | None = None
    speculative: Fleet | None = None
    baseline: Fleet | None = None


def room_in(memory: Memory) -> int:
    """A model that leaves no room in the engine's default share still serves one user, with that share raised."""
    return min(max(memory.max_users_as_started, 1), memory.max_users, MAX_USERS)


def _most_users(excess: Callable[[int], float], room: int) -> int:
    """For whom `excess` is not above 0. It is nearly linear in the users, so the Illinois method needs few tries."""
    if not room or (above := excess(room)) <= 0:
        return room
    if (below := excess(1)) > 0:
        return 0
    low, high, last_missed = 1, room, None
    while high - low > 1:
        users = min(max(low + int((high - low) * below / (below - above)), low + 1), high - 1)
        found = excess(users)
        damping = 2 if (found > 0) == last_missed else 1
        if last_missed := found > 0:
            high, above, below = users, found, below / damping
        else:
            low, below, above = users, found, above / damping
    return low


def fleet_of(service: Service, draft_tokens: int, slower: Scales = AS_MODELLED) -> Fleet | None:
    """Without a drafter at a k of 0."""
    inputs, memory = service.inputs, service.memory(draft_tokens)
    floor, room = inputs.min_tokens_per_second, room_in(memory)

    def over_floor(users: int) -> float:
        return (floor or 0) / service.user_speed(users, draft_tokens, slower) - (1 + FLOOR_SLACK)

    users = min(inputs.users, memory.max_users) if floor is None else _most_users(over_floor, room)
    if not users:
        return None
    timing, price = service.timing(users, draft_tokens, slower), service.deployment.usd_per_hour
    requests = _SECONDS_PER_DAY * users / timing.answer_seconds
    replicas = max(math.ceil(inputs.requests_per_day / requests), inputs.replicas) if inputs.requests_per_day else None
    is_engines = memory.limit == "engine" and room == memory.max_users
    full: Literal["memory", "engine"] = "engine" if is_engines else "memory"
    return Fleet(
        users=users,
        limit="load" if floor is None and users == inputs.users else full if users == room else "speed",
        tokens_per_second_per_user=service.user_speed(users, draft_tokens, slower),
        tokens_per_second=timing.tokens_per_second,
        requests_per_day=requests,
        usd_per_million_tokens=timing.usd_per_million_tokens,
        replicas=replicas,
        usd_per_month=None if price is None or replicas is None else replicas * price * HOURS_PER_MONTH,
    )
