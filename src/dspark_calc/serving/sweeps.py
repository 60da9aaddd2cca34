"""A plan that fits, tried at other loads and draft lengths."""

from bisect import bisect_left
from dataclasses import replace

from dspark_calc.core.results import Changes
from dspark_calc.scenario.measured import keeping_setups
from dspark_calc.scenario.serving import MAX_USERS
from dspark_calc.serving.result import ServingPlan
from dspark_calc.serving.service import Service

_MOST_USERS_SHOWN = 1024


def most_draft_tokens(plan: ServingPlan) -> int:
    return max(plan.drafter.block_size, plan.acceptance.draft_tokens)


def fastest_draft_tokens(plan: ServingPlan, users: int) -> int:
    service, most = plan.service, most_draft_tokens(plan)
    if service.speculation and not service.timed:
        return service.speculation.best_draft_tokens(users, most)
    return min(range(1, most + 1), key=lambda drafted: service.timing(users, drafted).answer_seconds)


def with_adaptive_verification(plan: ServingPlan) -> Service | None:
    """Where it is off, and the engine has it for this drafter."""
    service = plan.service
    if service.inputs.adaptive_verification or plan.drafter.method_id not in service.engine.adaptive_methods:
        return None
    return replace(service, scenario=service.scenario.changed({"serving.adaptive_verification": True}))


def loads(plan: ServingPlan, max_users: int) -> list[int]:
    """Powers of two, the plan's own load and each capacity, as far as memory allows."""
    marked = {plan.service.inputs.users, *(fleet.users for fleet in (plan.capacity.plain, plan.fleet) if fleet)}
    most = min(max_users, max(_MOST_USERS_SHOWN, 2 * max(marked)), MAX_USERS)
    powers = (2**power for power in range(most.bit_length()))
    return sorted(users for users in {*marked, most, *powers} if 0 < users <= most)


def first_loss(plan: ServingPlan) -> int | None:
    """The fewest users at which the plan's k makes the whole answer slower."""

    def loses(users: int) -> bool:
        return plan.timing_at(users).answer_seconds > plan.service.plain_timing(users).answer_seconds

    gaining = 0
    for users in loads(plan, plan.memory.max_users):
        if loses(users):
            return bisect_left(range(users), True, gaining + 1, key=loses)
        gaining = users
    return None


def load_changes(service: Service, users: int) -> Changes:
    """For this many users on each replica."""
    return {"serving.users": min(users * service.inputs.replicas, MAX_USERS)}


def draft_changes(service: Service, draft_tokens: int) -> Changes:
    return keeping_setups(service.scenario, {"serving.draft_tokens": draft_tokens})
