"""What a data set's lengths add up to, and the inputs that they fill in."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import variance
from typing import NamedTuple

from dspark_calc.acceptance import LOOKUP_DRAFT_TOKENS
from dspark_calc.core.results import Changes, Notice, gravest_first
from dspark_calc.datasets.sampling import Scan
from dspark_calc.scenario.training import MAX_TOKENS

_SMALLEST_CUT_OFF = 512
_USUAL_CUT_OFF = 4096
_SMALL_LOSS = 0.01
_FINE_BINS_AT_MOST = 14
_STANDARD_ERRORS = 2


class Sample(NamedTuple):
    rows: float
    """How many of the data set's rows it stands for: none, if it was measured only for being among the longest."""
    group: int
    tokens: int
    answers: tuple[tuple[int, int], ...]
    """Where each one starts and ends."""
    decoded_tokens: int
    lookup_steps: int
    language: str

    def answer_tokens(self, cut_off: int = MAX_TOKENS) -> int:
        return sum(min(end, cut_off) - start for start, end in self.answers if start < cut_off)


@dataclass
class Omissions:
    """How many rows lost something on their way to the tokenizer."""

    media_rows: float = 0
    reasoning_rows: float = 0
    tool_call_rows: float = 0
    refused_rows: float = 0
    refusal: str = ""


@dataclass(frozen=True)
class Bin:
    """The samples longer than `above_tokens`, up to and including `up_to_tokens`."""

    above_tokens: int
    up_to_tokens: int
    samples: int


@dataclass(frozen=True)
class CutOff:
    """What is lost when every sample is cut short at `max_tokens`."""

    max_tokens: int
    samples_cut_share: float
    tokens_lost_share: float
    answer_tokens_lost_share: float
    mean_tokens: float
    changes: Changes


@dataclass(frozen=True)
class DataSetSummary:
    samples: int
    mean_tokens: float
    max_tokens: int
    answer_share: float
    lookup_length: float
    """Tokens per decode step by n-gram lookup, over all steps, at `lookup_draft_tokens`."""
    changes: Changes
    prompt_tokens: float
    """The mean for one request. Each answer in a conversation is a request, and all before it is its prompt."""
    answer_tokens: float
    language: str
    """That of most of the answers' tokens: english, chinese or other."""
    lookup_draft_tokens: int
    measured_samples: int
    mean_tokens_margin: float
    """The mean's sampling error at 95% confidence: 0 when every sample was measured."""
    bad_rows: int
    first_bad_row: str
    columns: tuple[str, ...]
    tokenizer: str | None
    """None where the tokens are estimated."""
    histogram: tuple[Bin, ...]
    cut_offs: tuple[CutOff, ...]
    notices: tuple[Notice, ...]


def summarize(
    samples: Sequence[Sample], scan: Scan, tokenizer: str | None, has_template: bool, omissions: Omissions
) -> DataSetSummary:
    def total(figure: Callable[[Sample], float]) -> float:
        return math.fsum(sample.rows * figure(sample) for sample in samples)

    rows, tokens, answered = total(lambda _: 1), total(lambda sample: sample.tokens), total(Sample.answer_tokens)
    longest = max(sample.tokens for sample in samples)
    requests = total(lambda sample: len(sample.answers)) or 1
    prompt_tokens = total(lambda sample: sum(start for start, _ in sample.answers)) / requests
    longest_request = max((end for sample in samples for _, end in sample.answers), default=longest)
    steps = total(lambda sample: sample.lookup_steps)
    lookup_length = total(lambda sample: sample.decoded_tokens) / steps if steps else 1.0
    languages: Counter[str] = Counter()
    for sample in samples:
        languages[sample.language] += round(sample.rows * sample.answer_tokens())
    language = max(languages, key=languages.__getitem__)
    traffic = {
        "serving.prompt_tokens": min(round(prompt_tokens), MAX_TOKENS),
        "serving.answer_tokens": min(max(round(answered / requests), 1), MAX_TOKENS),
        "serving.longest_request_tokens": min(max(longest_request, 1), MAX_TOKENS),
        "serving.lookup_length": round(lookup_length, 3),
        "serving.language": language,
        "decide.samples_available": round(rows),
    }

    def cut_at(limit: int) -> CutOff:
        kept = total(lambda sample: min(sample.tokens, limit))
        kept_answers = total(lambda sample: sample.answer_tokens(limit))
        data = {
            "data.samples": round(rows),
            "data.mean_tokens": max(round(kept / rows, 1), 1),
            "data.max_tokens": limit,
            "data.answer_share": round(kept_answers / (kept or 1), 3),
        }
        cut = total(lambda sample: sample.tokens > limit) / rows
        lost, answers_lost = 1 - kept / (tokens or 1), 1 - kept_answers / (answered or 1)
        return CutOff(limit, cut, lost, answers_lost, kept / rows, data | traffic)

    whole = cut_at(min(max(longest, 1), MAX_TOKENS))
    powers = (_SMALLEST_CUT_OFF << doublings for doublings in range(MAX_TOKENS.bit_length()))
    cut_offs = tuple(cut_at(limit) for limit in powers if limit < whole.max_tokens)
    notices = [*_reading_notices(scan, tokenizer, has_template), *_omission_notices(omissions, rows)]
    return DataSetSummary(
        samples=round(rows),
        mean_tokens=tokens / rows,
        max_tokens=longest,
        answer_share=answered / (tokens or 1),
        lookup_length=lookup_length,
        changes=whole.changes,
        prompt_tokens=prompt_tokens,
        answer_tokens=answered / requests,
        language=language,
        lookup_draft_tokens=LOOKUP_DRAFT_TOKENS,
        measured_samples=len(samples),
        mean_tokens_margin=_STANDARD_ERRORS * math.sqrt(_variance_of_total(samples)) / rows,
        bad_rows=round(scan.bad_rows),
        first_bad_row=scan.first_bad_row,
        columns=scan.columns,
        tokenizer=tokenizer,
        histogram=_histogram(samples),
        cut_offs=cut_offs,
        notices=gravest_first([*notices, *_tail_notices(cut_offs, longest)]),
    )


def _variance_of_total(samples: Sequence[Sample]) -> float:
    """Of a stratified sample. A group of one has no spread of its own, and takes that of all groups."""
    groups = [list(group) for _, group in groupby((s for s in samples if s.rows), lambda sample: sample.group)]
    squares = [math.fsum(sample.tokens**2 for sample in group) for group in groups]
    spreads = [variance([s.tokens for s in group]) * len(group) if group[1:] else None for group in groups]
    known = [(spread, square) for spread, square in zip(spreads, squares, strict=True) if spread is not None]
    usual = sum(spread for spread, _ in known) / (sum(square for _, square in known) or 1)
    return math.fsum(
        group[0].rows * (group[0].rows - 1) * (usual * square if spread is None else spread)
        for group, spread, square in zip(groups, spreads, squares, strict=True)
    )


def _histogram(samples: Sequence[Sample]) -> tuple[Bin, ...]:
    """Bins end at powers of two, as cut-offs do, and also halfway between where that makes few enough."""
    shortest, longest = min(sample.tokens for sample in samples), max(sample.tokens for sample in samples)
    powers = [1 << exponent for exponent in range(longest.bit_length() + 1)]
    for ends in (sorted({0, *powers, *(power * 3 // 2 for power in powers)}), [0, *powers]):
        edges = ends[max(bisect_left(ends, shortest), 1) - 1 : max(bisect_left(ends, longest), 1) + 1]
        if len(edges) <= _FINE_BINS_AT_MOST + 1:
            break
    rows = [0.0] * (len(edges) - 1)
    for sample in samples:
        rows[max(bisect_left(edges, sample.tokens), 1) - 1] += sample.rows
    # Rounding the running total makes the bins add up to the samples.
    running = [round(math.fsum(rows[:count])) for count in range(len(rows) + 1)]
    return tuple(Bin(*edge, to - start) for edge, (start, to) in zip(pairwise(edges), pairwise(running), strict=True))


def _reading_notices(scan: Scan, tokenizer: str | None, has_template: bool) -> Iterator[Notice]:
    if tokenizer is None:
        wording = "Tokens are estimated from the text, without a tokenizer, and can be off by a fifth or more."
        yield Notice("estimated_tokens", "warning", wording)
    elif not has_template:
        wording = "{tokenizer} has no chat template, so only the messages' own text is counted."
        yield Notice("no_chat_template", "note", wording, {"tokenizer": tokenizer})
    if scan.bad_rows:
        about = "" if scan.checked_all else "About "
        wording = "{about}{bad_count} bad rows were left out. The first: {first}."
        facts: dict[str, float | str] = {"about": about, "bad_count": scan.bad_rows, "first": scan.first_bad_row}
        yield Notice(
            "bad_rows", "warning", "1 bad row was left out: {first}." if scan.bad_rows == 1 else wording, facts
        )


def _omission_notices(omissions: Omissions, rows: float) -> Iterator[Notice]:
    unseen = " Those tokens are not counted, though the model writes them when it serves."
    for code, affected, wording in (
        (
            "media",
            omissions.media_rows,
            "{rows_share} of the samples hold images, audio or files, which count as nothing.",
        ),
        (
            "reasoning_left_out",
            omissions.reasoning_rows,
            "The chat template leaves out reasoning in {rows_share} of the samples." + unseen,
        ),
        (
            "tool_calls_left_out",
            omissions.tool_call_rows,
            "The chat template leaves out tool calls in {rows_share} of the samples." + unseen,
        ),
        (
            "template_refusals",
            omissions.refused_rows,
            "The chat template refuses {rows_share} of the samples, such as {refusal}. They are counted without it.",
        ),
    ):
        if affected:
            yield Notice(code, "warning", wording, {"rows_share": affected / rows, "refusal": omissions.refusal})


def _tail_notices(cut_offs: Sequence[CutOff], longest: int) -> Iterator[Notice]:
    for cut in cut_offs:
        if _USUAL_CUT_OFF <= cut.max_tokens <= longest / 2 and cut.answer_tokens_lost_share < _SMALL_LOSS:
            wording = (
                "The longest sample sets the memory for training. A cut-off of {limit_count} tokens loses under "
                "{small_share} of the answers' tokens."
            )
            facts = {"limit_count": cut.max_tokens, "small_share": _SMALL_LOSS}
            yield Notice("long_tail", "note", wording, facts, f"Use them, cut at {cut.max_tokens:,}", cut.changes)
            return
