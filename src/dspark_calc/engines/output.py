"""Text that an engine printed, and the ways to read figures out of it that several engines share."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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
_COLOUR = r"\x1b\[[\d;]{0,20}[mK]"
_BREAK_BEFORE_A_TIME = r"\n(?=\d{1,4}[-.:/]\d\d[-.:/]\d|\d{1,3}%\|)"
_SERIES = r"<name>(\w{1,80})(\{[^{}]{0,2000}\})? <number>"


@dataclass(frozen=True, kw_only=True)
class Run:
    """Speeds at one load. None is what the text does not say."""

    tool: str
    drafting: bool | None
    tokens_per_second: float | None = None
    """Decoding, for each user."""
    prompt_tokens_per_second: float | None = None
    includes_prefill: bool = False
    """Other users' prompts are in the decoding speed, as they are in a TPOT."""
    users: int | None = None
    prompt_tokens: int | None = None
    answer_tokens: int | None = None


@dataclass(frozen=True)
class LogReading:
    """Lengths include the bonus token. With neither a length nor an acceptance rate, it has only speeds."""

    engine: str
    lines: int
    accepted_length: float | None = None
    kept_share: float | None = None
    """The acceptance rate, where the text gives no length."""
    draft_tokens: int | None = None
    """Only where the text states it, or its counts imply it."""
    may_cut_drafts: bool = False
    """The engine may stop a draft early, so `draft_tokens` is a mean, and its limit may be higher."""
    length_over_all_steps: float | None = None
    """With the steps that had no draft, which are most of them under n-gram lookup."""
    runs: tuple[Run, ...] = ()

    @property
    def has_acceptance(self) -> bool:
        return self.accepted_length is not None or self.kept_share is not None


class Counts(NamedTuple):
    rounds: float
    drafted: float
    accepted: float


class Output:
    """A terminal may wrap a line anywhere, even inside a number, so the lines are joined before they are searched.

    In a pattern, a space is any gap or none, and <count>, <decimal>, <number> and <rates> are groups.
    """

    def __init__(self, text: str) -> None:
        self.lines = re.sub(_COLOUR, "", text).splitlines()
        # A line that starts with a time of day or a progress bar would lend its digits to the number before it.
        joined = re.sub(_BREAK_BEFORE_A_TIME, " ; ", "\n".join(map(str.lstrip, self.lines))).replace("\n", "")
        self.text = " ".join(joined.split())

    def has(self, pattern: str) -> bool:
        return next(self.matches(pattern), None) is not None

    def matches(self, pattern: str) -> Iterator[re.Match[str]]:
        pattern = pattern.replace(" ", " ?")
        for token, group in _TOKENS.items():
            pattern = pattern.replace(token, group)
        return re.finditer(pattern, self.text)

    def records(self, names: Mapping[str, str]) -> list[dict[str, float]]:
        """Figures by name, from a pattern for each. A figure that comes again starts the next record."""
        found = sorted(
            (match.start(), name, _figure(match[match.lastindex or 0]))
            for name, pattern in names.items()
            for match in self.matches(pattern)
        )
        records: list[dict[str, float]] = []
        for _, name, value in found:
            if not records or name in records[-1]:
                records.append({})
            records[-1][name] = value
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


def _figure(text: str) -> float:
    """A list of rates counts as its length."""
    return text.count(",") + 1 if "," in text else float(text)


def refused(message: str) -> InputError:
    return InputError(message, FIELD)


def one_draft_length(stated: Iterable[float]) -> int | None:
    found = {round(tokens) for tokens in stated}
    if len(found) > 1:
        raise refused("This log holds runs with different numbers of draft tokens. Paste one run.")
    return min(found, default=None) or None


def from_counts(engine: str, counts: Sequence[Counts], stated_draft_tokens: int | None = None) -> LogReading | None:
    """The mean over all rounds, so that a busy minute counts for more than an idle one."""
    counts = [each for each in counts if each.rounds > 0 and each.drafted > 0]
    if not counts:
        return None
    refuse_more_accepted((each.drafted, each.accepted) for each in counts)
    rounds, drafted, accepted = map(sum, zip(*counts, strict=True))
    per_round = drafted / rounds
    implied = max(round(per_round), math.ceil(round(accepted / rounds, 2)), 1)
    is_cut = not stated_draft_tokens and not math.isclose(per_round, implied, rel_tol=0.01)
    return LogReading(engine, len(counts), 1 + accepted / rounds, None, stated_draft_tokens or implied, is_cut)


def refuse_more_accepted(drafted_and_accepted: Iterable[tuple[float, float]]) -> None:
    if any(accepted > drafted for drafted, accepted in drafted_and_accepted):
        raise refused("A line of this log accepts more tokens than it drafted.")


def counts_in(records: Iterable[Mapping[str, float]]) -> list[Counts]:
    whole = (record for record in records if record.keys() >= set(Counts._fields))
    return [Counts(record["rounds"], record["drafted"], record["accepted"]) for record in whole]


def from_counters(engine: str, output: Output, prefix: str) -> LogReading | None:
    """The Prometheus counters that vLLM defined and llama.cpp took over."""
    series = output.series(f"{prefix}:spec_decode_num_")
    names = ("drafts", "draft_tokens", "accepted_tokens")
    if not series:
        return None
    if missing := [name for name in names if name not in series]:
        raise refused(f"These counters lack {prefix}:spec_decode_num_{missing[0]}_total. Paste it too.")
    reading = from_counts(engine, [Counts(*(sum(series[name].values()) for name in names))])
    positions = re.findall(r'position="(\d{1,3})"', "".join(series.get("accepted_tokens_per_pos", ())))
    # A paste may end before the last positions, so they count only where they say more than the totals.
    if reading and (most := max(map(int, positions), default=0) + 1) > (reading.draft_tokens or 0):
        return replace(reading, draft_tokens=most, may_cut_drafts=False)
    return reading


def weighted_mean(values_and_weights: Sequence[tuple[float, float]]) -> float:
    return fmean([value for value, _ in values_and_weights], [weight for _, weight in values_and_weights])


def with_runs(engine: str, reading: LogReading | None, runs: Iterable[Run]) -> LogReading | None:
    found = tuple(run for run in runs if run.tokens_per_second or run.prompt_tokens_per_second)
    return replace(reading or LogReading(engine, 0), runs=found) if found else reading
