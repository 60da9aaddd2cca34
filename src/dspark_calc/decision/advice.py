"""From the options to one recommendation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from dspark_calc.core.results import Notice
from dspark_calc.decision.options import Measure, Option
from dspark_calc.decision.ranking import NOTICEABLE, best_free, faster_at_no_saving, present, ranked
from dspark_calc.decision.setups import Setup, better_setups
from dspark_calc.scenario import Scenario

PaidVerdict = Literal["paid_needs_volume", "paid_too_dear", "paid_might", "paid_wins", "paid_meets_floor"]
Why = Literal["cannot_serve", "floor_unmet", "no_gain", "no_saving", "best_free"] | PaidVerdict


class Training(NamedTuple):
    """What paying would bring, against the best free option."""

    offers: tuple[Option, ...] = ()
    """One for each kind."""
    recipes: tuple[Option, ...] = ()
    """Every one that runs, by cost."""
    verdict: PaidVerdict | None = None
    """None where no offer is noticeably better."""
    offer: Option | None = None
    """The one that the verdict is about."""
    repays_from_requests_per_day: float | None = None
    unpriced: Notice | None = None
    """Why its saving has no value."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    recommended: str
    """An option's id. Where nothing meets the floor, the one that comes nearest."""
    why: Why
    goal: str
    ranked_by: Measure
    """The whole answer's speed, or a replica's tokens a second at the speed floor."""
    meets_floor: bool
    """This and the next seven are the recommended option's."""
    speedup: float | None
    tokens_per_second_per_user: float | None
    users_per_replica: int | None
    """As many as keep the speed floor, or without one as entered."""
    usd_per_million_tokens: float | None
    usd_per_million_tokens_at_floor: float | None
    usd_per_month: float | None
    one_off_cost: float | None
    worth_a_pilot: str | None
    """The id of a paid option that might beat it."""
    training_repays_from_requests_per_day: float | None
    """Against the best free option, within Payback's years."""
    options: tuple[Option, ...]
    """The best first, and those that cannot run last."""
    setups: tuple[Setup, ...] = ()
    """Up to three better ways to serve on the same kind of device."""
    best_free: Option = field(metadata={"json": False})
    today: Option = field(metadata={"json": False})
    training: Training = field(metadata={"json": False})

    def option(self, id: str) -> Option:
        return next(option for option in self.options if option.id == id)

    @property
    def choice(self) -> Option:
        return self.option(self.recommended)

    @property
    def is_lead_in_doubt(self) -> bool:
        """The pick may be slower than no drafter, and no floor forces it."""
        return self.choice is not self.today and (self.choice.speedup_low or 0) < 1 and self.today.meets_floor

    @property
    def inconclusive(self) -> Option | None:
        """A drafter that was measured so roughly that it may yet beat the pick noticeably, or as the pick, lose."""
        if self.choice.basis == "measured" and self.is_lead_in_doubt:
            return self.choice
        bar = NOTICEABLE * (self.choice.speedup or 0)
        measured = (each for each in self.options if each.basis == "measured" and each.draft_tokens)
        hopeful = (each for each in measured if each is not self.choice and (each.speedup_high or 0) >= bar)
        return next((each for each in hopeful if (each.speedup_low or 0) < (self.choice.speedup or 0)), None)


def advise(scenario: Scenario, free: Sequence[Option], training: Training | None = None) -> Decision:
    """Without `training`, this is the advice among the free options."""
    training, today, lead = training or Training(), present(free), best_free(scenario, free)
    choice = training.offer if training.offer and training.verdict in ("paid_wins", "paid_meets_floor") else lead
    why: Why = training.verdict or "best_free"
    if not choice.available:
        why = "cannot_serve"
    elif not choice.meets_floor:
        why = "floor_unmet"
    elif choice is today and not training.verdict:
        why = "no_saving" if faster_at_no_saving(scenario, free) else "no_gain"
    return Decision(
        recommended=choice.id,
        why=why,
        goal=scenario.decide.goal,
        ranked_by=choice.measure,
        meets_floor=choice.meets_floor,
        speedup=choice.speedup,
        tokens_per_second_per_user=choice.plan.tokens_per_second_per_user if choice.plan else None,
        users_per_replica=choice.capacity.users if choice.capacity else None,
        usd_per_million_tokens=choice.usd_per_million_tokens,
        usd_per_million_tokens_at_floor=choice.capacity.usd_per_million_tokens if choice.capacity else None,
        usd_per_month=choice.usd_per_month,
        one_off_cost=choice.one_off_cost,
        worth_a_pilot=training.offer.id if training.offer and why == "paid_might" else None,
        training_repays_from_requests_per_day=training.repays_from_requests_per_day,
        options=tuple(ranked([*free, *training.offers])),
        best_free=lead,
        today=today,
        training=training,
    )


def search(scenario: Scenario, free: Sequence[Option], *, trains: bool = True) -> Iterator[Decision | None]:
    """The recipes and then the setups. Each None is a pause in which the work may be dropped; the decision is last."""
    training = None
    if trains:
        # The page's first answer has only the free options, and need not wait for these modules.
        from dspark_calc.decision.paid import weigh_training

        training = yield from weigh_training(scenario, free)
    decision = advise(scenario, free, training)
    yield replace(decision, setups=(yield from better_setups(scenario, decision.choice)))
