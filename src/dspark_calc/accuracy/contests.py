"""Contests: setups that their source measured without a drafter and with several. They score the advice itself."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import permutations
from statistics import fmean
from typing import Any

from dspark_calc.accuracy.acceptance_reports import without_source
from dspark_calc.accuracy.scoring import Prediction, Score, score
from dspark_calc.accuracy.serving import constants_without
from dspark_calc.accuracy.serving_runs import SpeedBasis, scenario_of, speedup_with
from dspark_calc.catalog import load
from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Range
from dspark_calc.decision import free_options
from dspark_calc.decision.ranking import best_free
from dspark_calc.forward.constants import FITTED
from dspark_calc.scenario import Scenario
from dspark_calc.serving import ServingPlan, quick_plan

NEAR_THE_BEST = 0.05
RULES_OF_THUMB: Mapping[str, tuple[str, ...]] = {
    "always_dflash": ("dflash", "dspark"),
    "always_dspark": ("dspark", "dflash"),
    "always_mtp": ("mtp",),
    "never": ("none",),
}
"""The methods that each takes, in order. Where a source ran none of them, it takes any drafter that ran."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    method: str
    drafter: str | None
    """None for one without a checkpoint of its own."""
    draft_tokens: int | None
    tokens_per_second: float
    accepted_length: float | None

    @property
    def option(self) -> str:
        return self.drafter or self.method


@dataclass(frozen=True, kw_only=True, eq=False)
class Contest:
    id: str
    source: str | None
    """None where its address was not recorded."""
    model: str
    shape: str
    serving: Mapping[str, Any]
    speed_basis: SpeedBasis
    plain_tokens_per_second: float
    weak: bool
    assumed: list[str]
    entries: tuple[Entry, ...]
    fitted_as: str = ""
    """The group of its author's runs in the serving fit."""
    one_wave: bool = False
    """Each user sent one request, and the slowest set the time. A steady load costs a drafter less."""

    @property
    def group(self) -> str:
        return self.fitted_as or self.source or self.id

    @cached_property
    def scenario(self) -> Scenario:
        return scenario_of(self.shape, self.serving, name=self.model)

    @property
    def best_tokens_per_second(self) -> float:
        return max(self.plain_tokens_per_second, *(entry.tokens_per_second for entry in self.entries))

    def on(self, entry: Entry, start: Scenario | None = None) -> Scenario:
        return (start or self.scenario).changed(
            {"serving.drafter": entry.option, "serving.draft_tokens": entry.draft_tokens}
        )

    def plan(self, entry: Entry, start: Scenario | None = None) -> ServingPlan | None:
        """At the source's k. None where we cannot rate the drafter, or the load does not fit."""
        try:
            with without_source(self.source or ""):
                plan = quick_plan(self.on(entry, start))
        except InputError:
            return None
        return plan if plan.speedup else None

    def predicted(self, entry: Entry, start: Scenario | None = None) -> Prediction | None:
        plan, measured = self.plan(entry, start), entry.tokens_per_second / self.plain_tokens_per_second
        return Prediction(self.group, measured, self._left_out(plan, self._speedup(plan))) if plan else None

    def _left_out(self, plan: ServingPlan, speedup: Range) -> Range:
        scale = self._refitted(plan)
        return Range(scale * speedup.low, scale * speedup.middle, scale * speedup.high)

    def _refitted(self, plan: ServingPlan) -> float:
        """The speedup by constants that this source had no part in, over that by the shipped ones.

        A plan that a measurement of this contest has calibrated has already taken that difference out.
        """
        service = plan.service
        if not (self.fitted_as and service.speculation) or service.timed:
            return 1
        left_out, shipped = (
            speedup_with(constants, service.deployment, service.speculation, self.speed_basis)
            for constants in (constants_without(self.fitted_as), FITTED)
        )
        return left_out / shipped

    def _speedup(self, plan: ServingPlan) -> Range:
        """As the source counts it."""
        assert plan.plain and plan.speculative and plan.answer_range and plan.speedup
        if self.speed_basis == "whole":
            return plan.answer_range
        decode = Range(plan.speedup_low or 0, plan.speedup, plan.speedup_high or 0)
        if self.speed_basis == "decode":
            return decode
        whole = plan.answer_range
        scale = plan.plain.tpot_seconds / plan.speculative.tpot_seconds / whole.middle
        return Range(whole.low * scale, whole.middle * scale, whole.high * scale)

    def after_measuring(self, entry: Entry) -> Scenario:
        """The scenario of a user who typed in this run and its baseline."""
        plan = self.plan(entry)
        assert plan and plan.plain and plan.speculative
        plain, drafting = self.plain_tokens_per_second, entry.tokens_per_second
        if self.speed_basis == "whole":
            # The source gives no TTFT, so the model's share of it is taken out.
            plain, drafting = (
                speed * timing.answer_seconds / (timing.answer_seconds - timing.first_token_seconds)
                for speed, timing in ((plain, plan.plain), (drafting, plan.speculative))
            )
        typed = {
            "serving.draft_tokens": plan.acceptance.draft_tokens,
            "serving.plain_tokens_per_second": plain,
            "serving.speculative_tokens_per_second": drafting,
            "serving.speeds_include_prefill": self.speed_basis != "decode",
        }
        return self.on(entry).changed(typed)

    @cached_property
    def pick(self) -> Entry | None:
        """Of the drafters that the source ran, the one that Decide would recommend. None is no drafter."""
        entries = {entry.option: entry for entry in self.entries}
        with without_source(self.source or ""):
            free = free_options(self.scenario)
        options = [
            replace(option, gain=option.gain * self._refitted(option.plan)) if option.plan else option
            for option in free
            if option.id in entries or option.kind == "plain"
        ]
        return entries.get(best_free(self.scenario, options).id)

    def regret(self, tokens_per_second: float) -> float:
        """The share of the best measured speed that is lost."""
        return 1 - tokens_per_second / self.best_tokens_per_second

    @property
    def our_regret(self) -> float:
        return self.regret(self.pick.tokens_per_second if self.pick else self.plain_tokens_per_second)

    def regret_of(self, methods: tuple[str, ...]) -> float:
        """Among several drafters that the rule allows, it picks blindly."""
        if methods == ("none",):
            return self.regret(self.plain_tokens_per_second)
        by_method = ([entry for entry in self.entries if entry.method == method] for method in methods)
        allowed = next(filter(None, by_method), self.entries)
        return fmean(self.regret(entry.tokens_per_second) for entry in allowed)


@dataclass(frozen=True, kw_only=True)
class Picks:
    contests: int
    near_the_best: int
    mean_regret: float


@cache
def contests() -> tuple[Contest, ...]:
    """Those whose source is known."""
    return tuple(
        Contest(**row | {"entries": tuple(Entry(**entry) for entry in row["entries"])})
        for row in load("contests")["contests"]
        if row["source"]
    )


@cache
def picks() -> dict[str, Picks]:
    """Ours, and then each rule of thumb's."""
    regrets = {"ours": [contest.our_regret for contest in contests()]}
    regrets |= {id: [contest.regret_of(methods) for contest in contests()] for id, methods in RULES_OF_THUMB.items()}
    return {
        id: Picks(contests=len(each), near_the_best=sum(one <= NEAR_THE_BEST for one in each), mean_regret=fmean(each))
        for id, each in regrets.items()
    }


@cache
def predictions() -> list[tuple[Contest, Entry, Prediction]]:
    """With an estimated length, at the source's k."""
    rated = ((contest, entry, contest.predicted(entry)) for contest in contests() for entry in contest.entries)
    return [(contest, entry, prediction) for contest, entry, prediction in rated if prediction]


def calibrated_predictions() -> Iterator[Prediction]:
    """Each drafter's speedup, once another of its contest has been measured."""
    for contest in contests():
        for measured, other in permutations([entry for entry in contest.entries if contest.plan(entry)], 2):
            if prediction := contest.predicted(other, contest.after_measuring(measured)):
                yield prediction


@cache
def speedup_scores() -> dict[str, Score]:
    classes: dict[str, Callable[[Contest], bool]] = {
        "all": lambda contest: True,
        "one_user": lambda contest: contest.serving["users"] == 1,
        "several_users": lambda contest: contest.serving["users"] > 1,
        "several_users_steady": lambda contest: contest.serving["users"] > 1 and not contest.one_wave,
    }
    scores = {id: score(each for contest, _, each in predictions() if holds(contest)) for id, holds in classes.items()}
    return scores | {"calibrated": score(calibrated_predictions())}
