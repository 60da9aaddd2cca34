"""One thing that the user could do, rated as Serve rates it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Changes, Notice
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.scenario.fields import typed_text
from dspark_calc.scenario.measured import MEASUREMENTS, SETUPS
from dspark_calc.serving import ServingPlan, quick_plan
from dspark_calc.serving.capacity import Fleet, drafting_fleet
from dspark_calc.serving.rounds import Speculation
from dspark_calc.serving.sweeps import at_speedup

if TYPE_CHECKING:
    from dspark_calc.training.recipes import Recipe

Kind = Literal["plain", "ngram", "mtp", "bundled", "published", "warm_start", "train"]
ABSENT = "absent"
"""The code of a reason that is only the lack of such a drafter."""
_OF_ONE_DRAFTER = {"serving.draft_tokens": None, "serving.drafter_bits": None}


@dataclass(frozen=True, kw_only=True)
class Option:
    id: str
    """A published drafter's is its hub id, and any other's is its kind."""
    kind: Kind
    available: bool
    reason: Notice | None = None
    """Why it is not available."""
    speedup: float | None = None
    """Of the whole answer at this load, against no drafter."""
    speedup_low: float | None = None
    speedup_high: float | None = None
    gain: float = 0
    """What it is ranked by: the speedup, or for the goal of cost, the tokens per dollar over those of no drafter."""
    one_off_cost: float | None = 0
    """The training bill alone, in dollars."""
    usd_per_million_tokens: float | None = None
    """At this load."""
    capacity: Fleet | None = None
    """With each replica filled up to the speed floor."""
    draft_tokens: int | None = None
    accepted_length: float | None = None
    changes: Changes = field(default_factory=dict)
    """The inputs that make the other views show this option."""
    plan: ServingPlan | None = field(default=None, repr=False, compare=False, metadata={"json": False})
    recipe: Recipe | None = field(default=None, repr=False, compare=False, metadata={"json": False})
    goal: str = field(default="speed", metadata={"json": False})

    @property
    def is_paid(self) -> bool:
        return self.kind in ("warm_start", "train")

    @cached_property
    def cautious_gain(self) -> float:
        """With the accepted length at its low end. The doubt about the hardware is left out: all options share it."""
        plan = self.plan
        if not (plan and plan.speculation and plan.speedup and plan.verified_tokens):
            return self.gain
        lengths = plan.acceptance.range_at(plan.verified_tokens)
        return _gain(plan, at_speedup(plan, plan.speedup * lengths.low / lengths.middle), self.goal)


def unavailable(id: str, kind: Kind, reason: Notice) -> Option:
    cost = None if kind in ("warm_start", "train") else 0
    return Option(id=id, kind=kind, available=False, reason=reason, one_off_cost=cost)


def absent(kind: Kind, wording: str) -> Option:
    return unavailable(kind, kind, Notice(ABSENT, "note", wording))


def option_of(scenario: Scenario, id: str, kind: Kind, changes: Changes, recipe: Recipe | None = None) -> Option:
    """At its best k, unless the user has measured this very drafter: then as it was measured."""
    goal, changes = scenario.decide.goal, as_edit(scenario, changes)
    try:
        plan = None if changes else quick_plan(scenario)
        if not (plan and (plan.acceptance.is_measured or plan.measurement)):
            changes |= as_edit(scenario, _OF_ONE_DRAFTER) if changes else {}
            plan = quick_plan(scenario.changed(changes), best_k="cost" if goal == "cost" else True)
    except InputError as refusal:
        return unavailable(id, kind, Notice("refused", "problem", "{message}", {"message": refusal.message}))
    if plan.refusal:
        return unavailable(id, kind, plan.refusal)
    return Option(
        id=id,
        kind=kind,
        available=True,
        speedup=plan.answer_speedup,
        speedup_low=plan.answer_speedup_low,
        speedup_high=plan.answer_speedup_high,
        gain=_own_gain(plan, goal),
        one_off_cost=recipe.cost if recipe else 0,
        usd_per_million_tokens=plan.usd_per_million_tokens,
        capacity=plan.capacity.speculative,
        draft_tokens=plan.acceptance.draft_tokens or None,
        accepted_length=plan.acceptance.length,
        changes=_with_setups(scenario, as_edit(scenario, {**changes, **plan.changes})),
        plan=plan,
        recipe=recipe,
        goal=goal,
    )


def _with_setups(scenario: Scenario, changes: Changes) -> Changes:
    """Applied together with the user's measurements, the changes must still say which of those they outdate."""
    if not (changes and any(scenario.value(path) for path in MEASUREMENTS)):
        return changes
    setups = scenario.changed(changes).measured.setups
    return changes if setups == scenario.measured.setups else {**changes, SETUPS: typed_text(setups)}


def _own_gain(plan: ServingPlan, goal: str) -> float:
    if plan.speculation is None:
        return 1
    if goal == "speed":
        return plan.answer_speedup or 0
    return _cost_gain(plan, plan.speculation, plan.capacity.speculative)


def _gain(plan: ServingPlan, speculation: Speculation, goal: str) -> float:
    assert plan.plain
    drafted = plan.acceptance.draft_tokens
    if goal == "speed":
        return plan.plain.answer_seconds / speculation.timing_at(drafted, plan.deployment.inputs.users).answer_seconds
    return _cost_gain(plan, speculation, drafting_fleet(speculation, plan.memory, drafted))


def _cost_gain(plan: ServingPlan, speculation: Speculation, fleet: Fleet | None) -> float:
    """Where nobody gets the lowest speed, a replica comes nearest to it with one user."""
    after = fleet or speculation.timing_at(plan.acceptance.draft_tokens, 1)
    before = plan.capacity.plain or plan.deployment.plain_timing(1)
    return after.tokens_per_second / before.tokens_per_second
