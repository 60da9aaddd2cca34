"""The accepted length of any drafter on the user's traffic, with a range. docs/acceptance.md has the method."""

from dspark_calc.acceptance.budget import PAPER_BUDGET, Budget
from dspark_calc.acceptance.estimate import Effect, Estimate
from dspark_calc.acceptance.existing import LOOKUP_DRAFT_TOKENS, existing_length
from dspark_calc.acceptance.planned import LearningCurve, estimate_length
from dspark_calc.acceptance.shortfalls import ENOUGH_STEPS

__all__ = [
    "ENOUGH_STEPS",
    "LOOKUP_DRAFT_TOKENS",
    "PAPER_BUDGET",
    "Budget",
    "Effect",
    "Estimate",
    "LearningCurve",
    "estimate_length",
    "existing_length",
]
