"""Text that an engine printed, and the ways to read figures out of it that several engines share."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from dspark_calc.core.errors import InputError

FIELD = "serving.log"
_WHOLE_NUMBER_ENDS = r"(?![.,]?\d)"
_TOKENS = {
    "<count>": rf"(?<![\d.])(\d{{1,15}}){_WHOLE_NUMBER_ENDS}",
    "<decimal>": rf"(\d{{1,15}}\.\d{{1,20}}){_WHOLE_NUMBER_ENDS}(?! +\d)",
    "<number>": rf"(\d{{1,15}}(?:\.\d{{1,20}})?(?:[eE][-+]?\d{{1,2}})?){_WHOLE_NUMBER_ENDS}",
    "<rates>": r"((?:[01]\.\d{1,6},\s{0,9}){0,255}[01]\.\d{1,6})",
}
_COLOUR = r"\x1b\[[\d;?]{0,20}[a-zA-Z]"
_STAMP = r"\d{1,12}(?:[-:\]\t]|/\d|%\|)|\d{1,4}\.\d{1,4}\.\d"
"""How line numbers, times and progress bars start, and the rest of an engine's number never does."""
_SERIES = r"<name>(\w{1,80})(\{[^{}]{0,2000}\})? <number>"


@dataclass(frozen=True, kw_only=True)
class LoggedRun:
    """What a text says of one run. None is what it does not say. Lengths include the bonus token."""

    engine: str = ""
    tool: str = ""
    drafting: bool | None = True
    method: str = ""
    drafter: str = ""
    models: tuple[str, ...] = ()
    """What the text calls the target: hub ids, paths or aliases."""
    lines: int = 0
    """How many readings the acceptance is the mean of."""
    accepted_length: float | None = None
    kept_share: float | None = None
    """The acceptance rate, where the text gives no length."""
    draft_tokens: int | None = None
    """Only where the text states it, or its counts imply it."""
    may_cut_drafts: bool = False
    """The engine may stop a draft early, so `draft_tokens` is a mean, and its limit may be higher."""
    length_over_all_steps: float | None = None
    """With the steps that had no draft, which are most of them under n-gram lookup."""
    drafted_per_step: float | None = None
    """Over those same steps."""
    tokens_per_second: float | None = None
    """Decoding, for each user."""
    prompt_tokens_per_second: float | None = None
    includes_prefill: bool = False
    """Other users' prompts are in the decoding speed, as they are in a TPOT."""
    users: int | None = None
    prompt_tokens: int | None = None
    answer_tokens: int | None = None

    @property
    def has_acceptance(self) -> bool:
        return self.accepted_length is not None or self.kept_share is not None


class Counts(NamedTuple):
    rounds: float
    drafted: float
    accepted: float


def joined(text: str) -> list[str]:
    """The text as one line, since a terminal may wrap anywhere. Two ways to read it, if a break may cut a number.

    Only a row that fills the terminal goes on inside a number. A row that starts as most rows do has a prefix.
    """
    rows = [row for row in re.sub(_COLOUR, "", text).splitlines() if row.strip()]
    width = max(map(len, rows), default=0)
    shapes = [_shape(row) for row in rows]
    usual = {shape for shape, count in Counter(shapes).items() if shape and 2 * count > len(rows)}
    parts: list[str | None] = [*rows[:1]]
    for (before, row), shape in zip(pairwise(rows), shapes[1:], strict=True):
        start, is_full = row.lstrip(), len(before) == width
        touches = re.search(r"\d\.?$", before[-2:]) and re.match(r"\.?\d|[eE][-+]?\d", start)
        if shape in usual or re.match(_STAMP, start) or (shape and shape == shapes[0] and not is_full):
            parts.append(" ; ")
        elif touches and not (is_full and start == row):
            parts.append(None)
        parts.append(start)
    gaps = (" ; ", "") if None in parts else ("",)
    return [" ".join("".join(gap if part is None else part for part in parts).split()) for gap in gaps]


def _shape(row: str) -> str:
    """Of the number that it starts with and the sign after it. One before a comma is part of a list."""
    start = re.match(r"\s*(\d++(?:\.\d++)*+(?:[^,]|$))", row)
    return re.sub(r"\d+", "0", start[1]) if start else ""


class Output:
    """In a pattern, a space is any gap or none, and <count>, <decimal>, <number> and <rates> are groups."""

    def __init__(self, text: str) -> None:
        self.text = text

    def has(self, pattern: str) -> bool:
        return next(self.matches(pattern), None) is not None

    def word(self, pattern: str) -> str:
        """The group of the pattern's first match."""
        return next((match[1] for match in self.matches(pattern)), "")

    def sessions(self, start: str) -> list["Output"]:
        """Cut before each match of the pattern."""
        cuts = [match.start() for match in self.matches(start)] if start else []
        return [Output(self.text[begin:end]) for begin, end in pairwise([0, *cuts, len(self.text)])]

    def matches(self, pattern: str) -> Iterator[re.Match[str]]:
        pattern = pattern.replace(" ", " ?")
        for token, group in _TOKENS.items():
            pattern = pattern.replace(token, group)
        return re.finditer(pattern, self.text)

    def records(self, names: Mapping[str, str]) -> list[dict[str, float]]:
        """Figures by name, from a pattern for each. A figure that comes again starts the next record.

        A list of rates gives its sum, and its length as NAME_count.
        """
        found = sorted(
            (match.start(), name, match[match.lastindex or 0])
            for name, pattern in names.items()
            for match in self.matches(pattern)
        )
        records: list[dict[str, float]] = []
        for _, name, text in found:
            if not records or name in records[-1]:
                records.append({})
            values = [float(value) for value in text.split(",")]
            records[-1][name] = sum(values)
            if "<rates>" in names[name]:
                records[-1][f"{name}_count"] = len(values)
        return records

    def series(self, prefix: str) -> dict[str, dict[str, float]]:
        """Prometheus samples by name and labels. Counters only grow, so of two scrapes the later one holds."""
        samples: dict[str, dict[str, float]] = {}
        for match in self.matches(_SERIES.replace("<name>", prefix).replace(" ", r"(?:(?<=\})|(?<=_total)|\s) ")):
            samples.setdefault(match[1].removesuffix("_total"), {})[match[2] or ""] = float(match[3])
        return samples


def labelled(*labels: str) -> str:
    """The pattern of a figure after one of these labels of a table, or keys of JSON."""
    return rf"(?:{'|'.join(labels)})[\"']? : <number>"


def keyed(key: str) -> str:
    return labelled(rf"[\"']{key}")


def refused(message: str) -> InputError:
    return InputError(message, FIELD)


def one_draft_length(stated: Iterable[float]) -> int | None:
    found = {round(tokens) for tokens in stated}
    if len(found) > 1:
        raise refused("This log holds runs with different numbers of draft tokens. Paste one run.")
    return min(found, default=None) or None


def from_counts(counts: Sequence[Counts], stated_draft_tokens: int | None = None) -> LoggedRun | None:
    """The mean over all rounds, so that a busy minute counts for more than an idle one."""
    counts = [each for each in counts if each.rounds > 0 and each.drafted > 0]
    if not counts:
        return None
    refuse_more_accepted((each.drafted, each.accepted) for each in counts)
    rounds, drafted, accepted = map(sum, zip(*counts, strict=True))
    per_round = drafted / rounds
    implied = max(round(per_round), math.ceil(round(accepted / rounds, 2)), 1)
    is_cut = not stated_draft_tokens and not math.isclose(per_round, implied, rel_tol=0.01)
    tokens = stated_draft_tokens or implied
    return LoggedRun(
        lines=len(counts), accepted_length=1 + accepted / rounds, draft_tokens=tokens, may_cut_drafts=is_cut
    )


def refuse_more_accepted(drafted_and_accepted: Iterable[tuple[float, float]]) -> None:
    if any(accepted > drafted for drafted, accepted in drafted_and_accepted):
        raise refused("A line of this log accepts more tokens than it drafted.")


def counts_in(records: Iterable[Mapping[str, float]]) -> list[Counts]:
    whole = (record for record in records if record.keys() >= set(Counts._fields))
    return [Counts(record["rounds"], record["drafted"], record["accepted"]) for record in whole]


def counters_in(output: Output, prefix: str) -> Counts | None:
    """The Prometheus counters that vLLM defined and llama.cpp took over."""
    series = output.series(f"{prefix}:spec_decode_num_")
    names = ("drafts", "draft_tokens", "accepted_tokens")
    if not series:
        return None
    if missing := [name for name in names if name not in series]:
        raise refused(f"These counters lack {prefix}:spec_decode_num_{missing[0]}_total. Paste it too.")
    return Counts(*(sum(series[name].values()) for name in names))


def from_counters(output: Output, prefix: str) -> LoggedRun | None:
    counts = counters_in(output, prefix)
    reading, series = counts and from_counts([counts]), output.series(f"{prefix}:spec_decode_num_")
    positions = re.findall(r'position="(\d{1,3})"', "".join(series.get("accepted_tokens_per_pos", ())))
    # A paste may end before the last positions, so they count only where they say more than the totals.
    if reading and (most := max(map(int, positions), default=0) + 1) > (reading.draft_tokens or 0):
        return replace(reading, draft_tokens=most, may_cut_drafts=False)
    return reading or None


def weighted_mean(values_and_weights: Sequence[tuple[float, float]]) -> float:
    return fmean([value for value, _ in values_and_weights], [weight for _, weight in values_and_weights])


def with_speeds(acceptance: LoggedRun | None, speeds: LoggedRun) -> LoggedRun:
    """One run, from what was read of its acceptance and what of its speeds."""
    names = ("lines", "accepted_length", "kept_share", "draft_tokens", "may_cut_drafts", "length_over_all_steps")
    return replace(speeds, **{name: getattr(acceptance, name) for name in names}) if acceptance else speeds
