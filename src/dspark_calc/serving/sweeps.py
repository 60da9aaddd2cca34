"""A plan that fits, tried at other loads and draft lengths."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dspark_calc.core.results import Changes, Range
from dspark_calc.scenario.serving import MAX_USERS, ServingInputs
from dspark_calc.serving.acceptance import Acceptance
from dspark_calc.serving.deployment import Timing
from dspark_calc.serving.ranges import measured_range, predicted_range, whole_answer_range
from dspark_calc.serving.result import ServingPlan
from dspark_calc.serving.rounds import Speculation

_MOST_USERS_SHOWN = 1024


@dataclass(frozen=True)
class Outcome:
    """The drafter at one load and k."""

    timing: Timing
    speedup: Range
    answer_speedup: Range


def outcome_at(plan: ServingPlan, speculation: Speculation, users: int, draft_tokens: int) -> Outcome:
    plain, round = plan.deployment.plain_timing(users), speculation.round(users, draft_tokens)
    timing = speculation.timing(users, round)
    middle = plan.deployment.step(users).total / round.token_seconds
    if plan.measurement and (users, draft_tokens) == (plan.deployment.inputs.users, plan.acceptance.draft_tokens):
        speedup = measured_range(middle)
    else:
        speedup = predicted_range(
            middle, speculation.acceptance.range_at(round.verified_tokens), plan.deployment.cluster
        )
    return Outcome(timing, speedup, whole_answer_range(plain, timing, speedup))


def at_speedup(plan: ServingPlan, speedup: float) -> Speculation:
    """The plan's drafter, were its decode speedup this one instead: for the ends of a range."""
    assert plan.speculation and plan.speedup
    return replace(plan.speculation, round_scale=plan.speculation.round_scale * plan.speedup / speedup)


def most_draft_tokens(plan: ServingPlan) -> int:
    return max(plan.drafter.block_size, plan.acceptance.draft_tokens)


def with_adaptive_verification(plan: ServingPlan) -> Speculation | None:
    """Where the engine has it for this drafter. A measured round says nothing of it."""
    if plan.measurement or plan.drafter.method_id not in plan.deployment.engine.adaptive_methods:
        return None
    return plan.speculation and replace(plan.speculation, adaptive=True)


def loads(plan: ServingPlan, max_users: int) -> Iterator[int]:
    """Powers of two and the plan's own load, as far as memory allows."""
    own = plan.deployment.inputs.users
    most = min(max_users, max(_MOST_USERS_SHOWN, 2 * own), MAX_USERS)
    yield from sorted(
        users for users in {own, most, *(2**power for power in range(most.bit_length()))} if 0 < users <= most
    )


def first_loss(plan: ServingPlan, speculation: Speculation) -> int | None:
    """The fewest users at which the plan's k makes the whole answer slower."""

    def loses(users: int) -> bool:
        return outcome_at(plan, speculation, users, plan.acceptance.draft_tokens).answer_speedup.middle < 1

    gaining = 0
    for users in loads(plan, plan.memory.max_users):
        if loses(users):
            return bisect_left(range(users), True, gaining + 1, key=loses)
        gaining = users
    return None


def load_changes(inputs: ServingInputs, users: int) -> Changes:
    """Speeds measured at one load say nothing of another."""
    return {"serving.users": users} | _cleared(inputs, "plain", "speculative", "wide")


def draft_changes(inputs: ServingInputs, acceptance: Acceptance, draft_tokens: int) -> Changes:
    """The user's own acceptance is carried to the new k; speeds measured at the old one are dropped."""
    changes: dict[str, object] = {"serving.draft_tokens": draft_tokens}
    log_carries_it = acceptance.log and acceptance.log.draft_tokens and not acceptance.log.may_cut_drafts
    if acceptance.is_measured and not log_carries_it:
        changes["serving.accepted_length"] = round(acceptance.length_at(draft_tokens), 3)
        changes |= {
            f"serving.{name}": None for name in ("kept_share", "log") if getattr(inputs, name) not in (None, "")
        }
    return changes | _cleared(inputs, "speculative", "wide")


def _cleared(inputs: ServingInputs, *speeds: str) -> dict[str, object]:
    names = (f"{speed}_tokens_per_second" for speed in speeds)
    return {f"serving.{name}": None for name in names if getattr(inputs, name)}
