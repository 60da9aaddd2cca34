"""How one drafter's accepted length grows with training, from scratch or from a published drafter's weights."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dspark_calc.acceptance.budget import Budget
from dspark_calc.acceptance.estimate import Effect, Estimate, Shifts, combined, estimate_from
from dspark_calc.acceptance.existing import existing_length, trained_tokens_of
from dspark_calc.acceptance.fitted import Constants
from dspark_calc.acceptance.paper import curve_for, drafting_method
from dspark_calc.acceptance.shortfalls import (
    depth_effects,
    effective_samples,
    shape_effects,
    step_effects,
    training_effects,
)
from dspark_calc.acceptance.traffic import PLANNED_PROSE_SHARE, long_prompt_effects, traffic_effects, traffic_of
from dspark_calc.catalog.judgements import judged
from dspark_calc.core.results import Range
from dspark_calc.drafter import Drafter
from dspark_calc.scenario import Scenario
from dspark_calc.target import Target

_HALFWAY_SAMPLES = judged("acceptance.warm_start_samples")


class FromScratch:
    """The drafter is taken to be trained on the target's own answers, in the thinking mode that it will serve."""

    def __init__(self, scenario: Scenario, target: Target, drafter: Drafter, constants: Constants) -> None:
        self.traffic = traffic = traffic_of(scenario.serving)
        self.block_size, self.constants = drafter.block_size, constants
        self.start = curve_for(drafter, traffic.workload)
        self.start_label = f"The paper's {drafting_method(drafter).label}, fully trained"
        self.fixed = (
            *depth_effects(drafter, traffic.workload),
            *shape_effects(drafter, target),
            *traffic_effects(traffic, constants, PLANNED_PROSE_SHARE),
        )

    def context_effects(self, trained_tokens: float) -> Iterator[Effect]:
        advice = "Train on samples as long as your traffic's."
        return long_prompt_effects(self.traffic, trained_tokens, advice, self.constants)

    def estimate(self, budget: Budget) -> Estimate:
        effects = (
            *self.fixed,
            *training_effects(budget, self.block_size, self.constants),
            *self.context_effects(budget.context_tokens),
        )
        return self.with_effects(effects)

    def with_effects(self, effects: Iterable[Effect]) -> Estimate:
        return estimate_from("recipe", self.start, self.start_label, effects, self.block_size, self.constants.error)


@dataclass(frozen=True, kw_only=True)
class _WarmEstimate(Estimate):
    """Each end of its range goes its own share of the way from the reused drafter's end to a full training's."""

    reused: Estimate
    full: Estimate
    cold: Estimate
    low_share: float
    high_share: float

    def range_at(self, draft_tokens: int) -> Range:
        reused, full, cold = (each.range_at(draft_tokens) for each in (self.reused, self.full, self.cold))
        low = max(_towards(reused.low, full.low, self.low_share), cold.low)
        high = max(_towards(reused.high, full.high, self.high_share), cold.high)
        middle = self.length_at(draft_tokens)
        return Range(min(low, middle), middle, max(high, middle))


class WarmStart:
    """Closes a share of the gap between the reused length and a full training's. Never below a run from scratch."""

    def __init__(self, scratch: FromScratch, scenario: Scenario, target: Target, published: Drafter) -> None:
        self._scratch, self._reused = scratch, existing_length(scenario, target, published)
        self._trained_tokens = math.inf if published.window_tokens else trained_tokens_of(published)
        self._offset = self._reused.start.shift_to(scratch.start.length_at(scratch.block_size), scratch.block_size)
        """Makes a shift from the paper's curve one from the published drafter's."""

    def estimate(self, budget: Budget) -> Estimate:
        scratch, reused = self._scratch, self._reused
        long_prompts = list(scratch.context_effects(max(budget.context_tokens, self._trained_tokens)))
        full, cold = scratch.with_effects((*scratch.fixed, *long_prompts)), scratch.estimate(budget)
        few_steps = list(step_effects(budget, is_warm=True))
        samples = effective_samples(budget, scratch.block_size)
        share, steps = 1 / (1 + math.sqrt(_HALFWAY_SAMPLES / samples)), combined(few_steps)
        closed = _towards(reused.shifts.middle, full.shifts.middle + self._offset, share * math.exp(steps.middle))
        middle = max(closed, cold.shifts.middle + self._offset)
        effects = (
            # What reuse warns of is what this training is for.
            *(effect._replace(notice=None) for effect in reused.effects),
            Effect("Warm start", middle - reused.shifts.middle, is_judged=True),
            *(effect._replace(shift=0) for effect in (*long_prompts, *few_steps)),
        )
        return _WarmEstimate(
            basis="warm_start",
            start=reused.start,
            start_label=reused.start_label,
            effects=effects,
            shifts=Shifts(middle, middle, middle),
            draft_tokens=scratch.block_size,
            reused=reused,
            full=full,
            cold=cold,
            low_share=share**2 * math.exp(steps.low),
            high_share=share,
        )


def _towards(before: float, after: float, share: float) -> float:
    return before + share * max(after - before, 0)
