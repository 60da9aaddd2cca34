"""The accepted length of a drafter that is yet to be trained, moved through the user's pilot run if there is one."""

from dataclasses import replace

from dspark_calc.acceptance.budget import PAPER_BUDGET, Budget
from dspark_calc.acceptance.estimate import Effect, Estimate, Shifts, combined
from dspark_calc.acceptance.fitted import FITTED, Constants
from dspark_calc.acceptance.learning import FromScratch, WarmStart
from dspark_calc.acceptance.shortfalls import sample_worth, step_effects
from dspark_calc.catalog.judgements import judged
from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Notice, Range
from dspark_calc.drafter import Drafter, planned_drafter
from dspark_calc.drafter.published import published_of
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.measured import as_measured, is_current
from dspark_calc.target import Target

_PILOT_LENGTH = "training.pilot_length"
_PILOT_ERROR, _PILOT_DOUBT = judged("acceptance.pilot_error"), judged("acceptance.pilot_doubt")
_THIN_RECIPE_EXPONENT = judged("acceptance.thin_recipe_exponent")


class LearningCurve:
    """The accepted length of one drafter, on Serve's workload, at any budget. Make it once for a search or a chart."""

    def __init__(self, scenario: Scenario, target: Target, drafter: Drafter, constants: Constants = FITTED) -> None:
        self._training = _training_of(scenario, target, drafter, constants)
        inputs = scenario.training
        has_pilot = inputs.pilot_length is not None and is_current(scenario, _PILOT_LENGTH)
        self._pilot = _pilot_effect(as_measured(scenario, _PILOT_LENGTH), target, constants) if has_pilot else None

    def at(self, budget: Budget) -> Range:
        """At the full block."""
        return self.estimate(budget).length

    def estimate(self, budget: Budget) -> Estimate:
        estimate = self._training.estimate(budget)
        return estimate if self._pilot is None else self._through_pilot(estimate, budget, *self._pilot)

    def _through_pilot(self, estimate: Estimate, budget: Budget, expected: float, pilot: Effect) -> Estimate:
        """The pilot's level, plus the gain that the model expects between its samples and epochs and the plan's."""
        planned = self._training.estimate(_comparable(budget.samples, budget.epochs, budget.max_tokens))
        gain = planned.shifts.middle - expected
        worth = min(sample_worth(budget, estimate.draft_tokens), 1) ** _THIN_RECIPE_EXPONENT
        gain = gain * worth if gain > 0 else gain / worth
        middle = expected + pilot.shift + gain
        doubt = _PILOT_DOUBT * abs(gain)
        return Estimate(
            basis="pilot",
            start=estimate.start,
            start_label=estimate.start_label,
            effects=(*estimate.effects, pilot._replace(shift=middle - estimate.shifts.middle)),
            shifts=Shifts(middle - doubt + combined(step_effects(budget)).low, middle, middle + doubt),
            error=_PILOT_ERROR,
            draft_tokens=estimate.draft_tokens,
        )


def estimate_length(scenario: Scenario, target: Target, drafter: Drafter, budget: Budget) -> Estimate:
    """On Serve's workload. The shape comes from `drafter` and the amount of training from `budget` alone."""
    return LearningCurve(scenario, target, drafter).estimate(budget)


def _training_of(scenario: Scenario, target: Target, drafter: Drafter, constants: Constants) -> FromScratch | WarmStart:
    scratch, start_from = FromScratch(scenario, target, drafter, constants), scenario.training.start_from
    if start_from is None:
        return scratch
    return WarmStart(scratch, scenario, target, published_of(start_from, target, "training.start_from"))


def _comparable(samples: float, epochs: float, max_tokens: int) -> Budget:
    """The paper's data in enough steps. Were a pilot read with the plan's batch, a worse batch would flatter it."""
    budget = PAPER_BUDGET.resized(samples, epochs)
    steps = max(budget.optimizer_steps, PAPER_BUDGET.optimizer_steps)
    return replace(budget, optimizer_steps=steps, max_tokens=max_tokens, mean_tokens=max_tokens)


def _pilot_effect(then: Scenario, target: Target, constants: Constants) -> tuple[float, Effect]:
    """The shift that the model expects of the pilot, on the setup that it had, and how far it came out from that."""
    inputs, drafter = then.training, planned_drafter(then)
    length, block = inputs.pilot_length or 1, drafter.block_size
    if inputs.pilot_samples is None:
        raise InputError("Enter the pilot's samples too, or clear its accepted length.", "training.pilot_samples")
    if length > block + 1:
        message = f"A block of {block} yields at most {block + 1} tokens a round, the bonus token included."
        raise InputError(message, _PILOT_LENGTH)
    budget = _comparable(inputs.pilot_samples, inputs.pilot_epochs or then.data.epochs, then.data.max_tokens)
    expected = _training_of(then, target, drafter, constants).estimate(budget)
    effect = Effect("Your pilot", expected.curve.shift_to(length, block), notice=_pilot_notice(length, expected.length))
    return expected.shifts.middle, effect


def _pilot_notice(length: float, expected: Range) -> Notice:
    facts = {"measured": length, "low": expected.low, "high": expected.high}
    if length < expected.low:
        wording = (
            "Your pilot's accepted length of {measured} is below the {low} to {high} of runs of its size, and "
            "the estimate follows it. Before a large run, check its optimizer steps, its chat template, and that the "
            "answers are the target's own."
        )
        return Notice("pilot_low", "warning", wording, facts)
    if length > expected.high:
        wording = (
            "Your pilot's accepted length of {measured} is above the {low} to {high} of runs of its size, and "
            "the estimate follows it. Check that it was measured in an engine, on prompts that it was not trained on."
        )
        return Notice("pilot_high", "warning", wording, facts)
    return Notice("pilot", "note", "The estimate follows your pilot's accepted length of {measured}.", facts)
