"""The one way in which predictions are scored against measurements."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean, median, quantiles
from typing import NamedTuple

from dspark_calc.core.results import Range


class Prediction(NamedTuple):
    source: str
    """Runs of one source share their quirks, so a fit leaves them out together."""
    measured: float
    predicted: Range

    @property
    def error(self) -> float:
        return self.predicted.middle / self.measured - 1

    @property
    def is_in_range(self) -> bool:
        return self.predicted.low <= self.measured <= self.predicted.high


def without_range(source: str, measured: float, predicted: float) -> Prediction:
    return Prediction(source, measured, Range(predicted, predicted, predicted))


@dataclass(frozen=True, kw_only=True)
class Score:
    """An error is predicted over measured, less one."""

    runs: int
    sources: int
    median_error: float
    worst_fifth_error: float
    """The 80th percentile. Like the median and the worst, it is of the errors without their signs."""
    worst_error: float
    bias: float
    """The geometric mean of predicted over measured, less one."""
    in_range: int
    median_width: float
    """Of the ranges, as high over low."""

    @property
    def share_in_range(self) -> float:
        return self.in_range / self.runs


def score(predictions: Iterable[Prediction]) -> Score:
    """Needs at least one."""
    scored = list(predictions)
    errors = [abs(each.error) for each in scored]
    return Score(
        runs=len(scored),
        sources=len({each.source for each in scored}),
        median_error=median(errors),
        worst_fifth_error=quantiles(errors, n=5, method="inclusive")[-1] if errors[1:] else errors[0],
        worst_error=max(errors),
        bias=math.expm1(fmean(math.log1p(each.error) for each in scored)),
        in_range=sum(each.is_in_range for each in scored),
        median_width=median(each.predicted.high / each.predicted.low for each in scored),
    )
