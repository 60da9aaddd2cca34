"""Reported lengths of drafters that exist, and the levels that they give with any one source left out."""

import math
import re
from contextlib import AbstractContextManager
from functools import cache
from statistics import quantiles
from typing import Any, NamedTuple

from dspark_calc.acceptance import Estimate
from dspark_calc.acceptance.existing import conditions_of, length_by_evidence, levels_of
from dspark_calc.acceptance.fitted import EVIDENCE, Evidence, Subject, subject_of, using
from dspark_calc.acceptance.paper import workloads_of
from dspark_calc.catalog import load
from dspark_calc.catalog.judgements import judged
from dspark_calc.drafter.listings import LISTINGS
from dspark_calc.drafter.methods import METHODS
from dspark_calc.drafter.model import PublishedLengths

_SWEEPS = 60
_TRAIT_PULL, _SOURCE_PULL = judged("acceptance.trait_pull"), judged("acceptance.source_pull")


class Report(NamedTuple):
    subject: Subject
    lengths: PublishedLengths
    by_publisher: bool

    @property
    def group(self) -> str:
        return group_of(self.lengths.source)

    @property
    def weight(self) -> float:
        return judged("acceptance.weak_report_weight") if self.lengths.weak else 1


def group_of(source: str) -> str:
    """One owner's repositories and model cards are one source. Each issue or pull request is its own."""
    thread = re.match(r"https://github\.com/[^/]+/[^/]+/(pull|issues)/\d+", source)
    found = thread or re.match(r"https://(github\.com|huggingface\.co)/[^/]+", source)
    return found[0] if found else source


@cache
def reports() -> tuple[Report, ...]:
    stated = (
        Report(subject_of(one), one.lengths, True) for one in LISTINGS.values() if one.lengths and not one.copy_of
    )
    return *stated, *map(_report, load("acceptance_reports")["reports"])


def _report(row: dict[str, Any]) -> Report:
    if "drafter" in row and row["drafter"] in LISTINGS:
        subject = subject_of(LISTINGS[row["drafter"]])
    else:
        params = load("drafter_families")["models"][row["drafter"]]["params"] if "drafter" in row else 0
        subject = Subject(METHODS[row["method"]], row["target"], row["family"], params=params)
    return Report(subject, PublishedLengths(**row["lengths"]), row.get("by_publisher", False))


@cache
def _levels(without: str) -> Evidence:
    """Ridge regression, by one trait at a time. Each level is drawn toward 0.

    A source has a level of its own, so that its easy or hard prompts are not credited to the drafters that it ran.
    """
    kept = [report for report in reports() if report.group != without]
    misses: list[float] = []
    rows_by_trait: dict[str, list[tuple[int, float, float]]] = {}
    for report in kept:
        by_workload = levels_of(report.subject, report.lengths)
        for workload, level in by_workload.items():
            traits = (
                report.subject.traits
                | report.subject.traits_on(workload, by_publisher=report.by_publisher)
                | {f"source {report.group}": 1}
            )
            for trait, count in traits.items():
                rows_by_trait.setdefault(trait, []).append(
                    (len(misses), count, count * report.weight / len(by_workload))
                )
            misses.append(level)
    levels = dict.fromkeys(rows_by_trait, 0.0)
    for _ in range(_SWEEPS):
        for trait, rows in rows_by_trait.items():
            to_zero = _SOURCE_PULL if trait.startswith(("source ", "workload ")) else _TRAIT_PULL
            pull = sum(weighted * misses[row] for row, _, weighted in rows) - to_zero * levels[trait]
            step = pull / (to_zero + sum(count * weighted for _, count, weighted in rows))
            levels[trait] += step
            for row, count, _ in rows:
                misses[row] -= count * step
    return Evidence(
        {trait: round(level, 3) for trait, level in sorted(levels.items()) if not trait.startswith("source ")},
        frozenset(report.subject.own_trait for report in kept if not report.by_publisher),
        EVIDENCE.get().doubts,
        frozenset(report.lengths.source for report in reports() if report.group == without),
    )


@cache
def _left_out_misses(report: Report) -> list[float]:
    """The shifts that the other sources leave unexplained."""
    evidence, levels = _levels(report.group), levels_of(report.subject, report.lengths)
    return [
        abs(level - evidence.on(report.subject, each) - evidence.level_of(report.subject))
        for each, level in levels.items()
    ]


@cache
def fit_evidence(without: str = "") -> Evidence:
    by_users = (report for report in reports() if not report.by_publisher and report.group != without)
    misses = [miss for report in by_users for miss in _left_out_misses(report)]
    doubt = quantiles(misses, n=5, method="inclusive")[-1]
    unreported = math.hypot(doubt, judged("acceptance.unreported_doubt"))
    return _levels(without)._replace(doubts={"reported": round(doubt, 3), "unreported": round(unreported, 3)})


def without_source(source: str) -> AbstractContextManager[None]:
    """Inside it, no accepted length rests on anything that this source reported."""
    group = group_of(source)
    return using(fit_evidence(group) if any(report.group == group for report in reports()) else EVIDENCE.get())


def left_out_estimates(report: Report, workload: str) -> list[Estimate]:
    """One for each workload that this one mixes, at the report's own k, temperature and thinking."""
    subject, lengths = report.subject, report.lengths
    with without_source(lengths.source):
        return [
            length_by_evidence(subject, conditions_of(lengths, each), lengths.draft_tokens, [])
            for each in workloads_of(workload)
        ]
