"""The accepted length of any drafter on the user's traffic, with a range. docs/acceptance.md has the method."""

from dspark_calc.acceptance.budget import PAPER_BUDGET, Budget
from dspark_calc.acceptance.estimate import Effect, Estimate
from dspark_calc.acceptance.planned import LearningCurve, estimate_length
from dspark_calc.acceptance.recipe import ENOUGH_STEPS
from dspark_calc.acceptance.reuse import bundled_length, checkpoint_length, existing_length, reused_length
from dspark_calc.acceptance.traffic import Traffic, traffic_of
from dspark_calc.acceptance.untrained import LOOKUP_DRAFT_TOKENS, lookup_length, mtp_length

__all__ = [
    "ENOUGH_STEPS",
    "LOOKUP_DRAFT_TOKENS",
    "PAPER_BUDGET",
    "Budget",
    "Effect",
    "Estimate",
    "LearningCurve",
    "Traffic",
    "bundled_length",
    "checkpoint_length",
    "estimate_length",
    "existing_length",
    "lookup_length",
    "mtp_length",
    "reused_length",
    "traffic_of",
]
