"""A run beside the baseline, prompt by prompt."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from statistics import NormalDist, fmean, median, stdev
from typing import NamedTuple

from dspark_calc.acceptance.existing import LOOKUP_DRAFT_TOKENS
from dspark_calc.catalog.judgements import judged
from dspark_calc.core.results import Range
from dspark_calc.datasets.lookup import replay_lookup
from dspark_calc.trial.endpoint import Answer

CONFIDENCE = 0.9
_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
_TIMEABLE_TOKENS = 8
"""A shorter answer says too little of its own pace, and is given its run's."""
_REPLAYABLE_TOKENS = 500
"""Fewer, in all answers together, say too little of how often they repeat."""
_WORD = re.compile(r"[\u2e80-\ud7ff]|\w+")
_TOKEN = re.compile(_WORD.pattern + r"|\S")


@dataclass(frozen=True)
class Sample:
    """One run's answers. Every run starts with the same prompts, and a shorter one has the first of them."""

    answers: Sequence[Answer]
    accepted_length: float | None = None
    drafted_per_round: float | None = None

    @property
    def tpot_seconds(self) -> float:
        """0 where no answer had a second token."""
        decoded = sum(max(answer.tokens - 1, 0) for answer in self.answers)
        return sum(answer.decode_seconds for answer in self.answers) / decoded if decoded else 0

    @property
    def first_token_seconds(self) -> float:
        return fmean(answer.first_token_seconds for answer in self.answers)

    def whole_lengths(self, usual_tokens: int) -> list[int]:
        """An answer that was cut short counts as a usual one."""
        return [usual_tokens if answer.is_cut else answer.tokens for answer in self.answers]

    def cached_share(self, prompts: int) -> float:
        """Of the tokens of the first so many."""
        first = self.answers[:prompts]
        return sum(answer.cached_tokens for answer in first) / max(sum(answer.prompt_tokens for answer in first), 1)

    @property
    def lookup_length(self) -> float | None:
        """What n-gram lookup would have given on these answers, with words and signs taken as tokens."""
        written = steps = 0
        for answer in self.answers:
            prompt, text = _TOKEN.findall(answer.prompt), _TOKEN.findall(answer.text)
            counts = replay_lookup(prompt + text, [(len(prompt), len(prompt) + len(text))], LOOKUP_DRAFT_TOKENS)
            written, steps = written + counts[0], steps + counts[1]
        return round(written / steps, 3) if written >= _REPLAYABLE_TOKENS else None

    def tpot_seconds_at(self, lengths: Sequence[int]) -> float:
        """With each answer weighed as a speedup weighs it, so that the two agree."""
        timed = list(zip(self.seconds(lengths), self.answers, lengths, strict=False))
        decoded = sum(max(tokens - 1, 0) for _, _, tokens in timed)
        decoding = sum(seconds - answer.first_token_seconds for seconds, answer, _ in timed)
        return decoding / decoded if decoded else self.tpot_seconds

    def seconds(self, lengths: Sequence[int]) -> list[float]:
        """What each answer would have taken at these lengths: sampling makes them differ from run to run."""
        mean = self.tpot_seconds
        return [
            answer.first_token_seconds
            + max(tokens - 1, 0)
            * (answer.decode_seconds / (answer.tokens - 1) if answer.tokens >= _TIMEABLE_TOKENS else mean)
            for answer, tokens in zip(self.answers, lengths, strict=False)
        ]


class Timed(NamedTuple):
    sample: Sample
    order: int
    """The runs that the trial had timed before it."""


class Lead(NamedTuple):
    """A ratio's logarithm, and the two half widths of its interval. Repeats narrow only the second."""

    middle: float
    by_prompts: float
    by_drift: float

    @property
    def half_width(self) -> float:
        return math.hypot(self.by_prompts, self.by_drift)

    @property
    def range(self) -> Range:
        return Range(*(math.exp(self.middle + side * self.half_width) for side in (-1, 0, 1)))

    @property
    def loss_by_drift(self) -> float:
        """The share of speed that taking the leader is expected to lose, because drift may have swapped the two."""
        behind = NormalDist(-abs(self.middle), self.by_drift / _Z)
        return behind.variance * behind.pdf(0) + behind.mean * (1 - behind.cdf(0)) if self.by_drift else 0


class Baseline:
    """The first run without a drafter, and how the machine's speed has moved since."""

    def __init__(self, first: Sample, lengths: Sequence[int]) -> None:
        self.first = first
        self.lengths = lengths
        """For each prompt, the tokens of the answer whose time is compared."""
        self.levels = {0: 0.0}
        """By the order of each measurement, the logarithm of its time over the first's."""

    def add(self, again: Timed) -> None:
        self.levels[again.order] = -self._log_ratio(self.first, again.sample)[0]

    @property
    def drift(self) -> float:
        """The standard deviation of the logarithm of a run's time. The usual figure counts as one observation."""
        variances = [(later - earlier) ** 2 / 2 for earlier, later in pairwise(self.levels.values())]
        return math.sqrt(fmean([judged("trial.usual_drift") ** 2, *variances]))

    @property
    def spread(self) -> float:
        """How much longer the slowest measurement took than the fastest, as a share."""
        return math.expm1(max(self.levels.values()) - min(self.levels.values()))

    @property
    def slowness(self) -> float:
        """The machine's mean, over that of the first run."""
        return math.exp(fmean(self.levels.values()))

    def slowness_at(self, run: Timed) -> float:
        """On a line between the baselines on its two sides."""
        before = max(order for order in self.levels if order <= run.order)
        after = min((order for order in self.levels if order > run.order), default=before)
        share = (run.order - before) / (after - before) if after > before else 0
        return math.exp((1 - share) * self.levels[before] + share * self.levels[after])

    def steady(self, runs: Sequence[Timed], seconds: Callable[[Sample], float]) -> float:
        """A time as it would have been at the machine's mean speed."""
        return self.slowness * fmean(seconds(run.sample) / self.slowness_at(run) for run in runs)

    def lead(self, runs: Sequence[Timed], others: Sequence[Timed] = ()) -> Lead:
        """How much sooner `runs` give a whole answer than `others` do, or without those, than the baseline."""
        pairs = [(other.sample, self.slowness_at(other)) for other in others] or [(self.first, 1)]
        middles, half_widths = [], []
        for (sample, slowness), run in product(pairs, runs):
            ratio, half_width = self._log_ratio(sample, run.sample)
            middles.append(ratio + math.log(self.slowness_at(run) / slowness))
            half_widths.append(half_width)
        # Each side drifts. The baseline's side is the mean of two runs for each of the other's.
        drifts = 1 / len(runs) + 1 / (len(others) or 2 * len(runs))
        return Lead(fmean(middles), min(half_widths), _Z * self.drift * math.sqrt(drifts))

    def _log_ratio(self, one: Sample, other: Sample) -> tuple[float, float]:
        """The ratio of their sums of times on the prompts that both had, and half its interval by the delta method."""
        lengths = self.lengths[: min(len(one.answers), len(other.answers))]
        before, after = one.seconds(lengths), other.seconds(lengths)
        sums = sum(before), sum(after)
        shares = [first / sums[0] - second / sums[1] for first, second in zip(before, after, strict=True)]
        count = len(shares)
        half_width = _student(count - 1) * stdev(shares) * math.sqrt(count) if count > 1 else math.log(2)
        return math.log(sums[0] / sums[1]), half_width

    def shared_words(self, sample: Sample) -> float:
        """Of the median answer. Rounding makes greedy answers part now and then, but they stay on their subject."""
        pairs = zip(self.first.answers, sample.answers, strict=False)
        return median(_shared_words(one.text, other.text) for one, other in pairs)


def _shared_words(one: str, other: str) -> float:
    first, second = (Counter(_WORD.findall(text.casefold())) for text in (one, other))
    most = max(first.total(), second.total())
    return (first & second).total() / most if most else 1


def _student(degrees: int) -> float:
    """Student's quantile by Fisher's expansion: 13% too small at one degree of freedom, and within 1% from three."""
    z = _Z
    terms = (z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return sum(term / degrees**power for power, term in enumerate(terms))
