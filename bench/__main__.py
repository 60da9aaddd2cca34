"""`make bench`: the page against its speed targets, with stock Pyodide's start as the yardstick."""

import argparse
import os
import platform
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple

from playwright.sync_api import Playwright, sync_playwright

from bench.edits import EDITED, EditTime, Memory, edit_every_view, edit_times_ms, memory, search_times_ms
from bench.session import CountingServer, cold_page
from bench.stock import stock_site, stock_start_ms
from bench.visits import Visit, offline_visit, second_visit, visit
from dspark_calc.site import build_site

KEYSTROKES_PER_ROUND = 12
SEARCHES_PER_ROUND = 4
WARM_UP_EDITS = 400
MEASURED_EDITS = 2000
LEVEL_GROWTH = 1.1


class Row(NamedTuple):
    measure: str
    result: str
    target: str = ""
    is_met: bool = True


@dataclass
class Rounds:
    stock_ms: list[float] = field(default_factory=list)
    first: list[Visit] = field(default_factory=list)
    second: list[Visit] = field(default_factory=list)
    offline: list[Visit] = field(default_factory=list)
    search_ms: list[float] = field(default_factory=list)
    edits: dict[str, list[EditTime]] = field(default_factory=lambda: defaultdict(list))


def run_rounds(playwright: Playwright, site: CountingServer, count: int) -> Rounds:
    rounds = Rounds()
    with stock_site() as stock:
        # An uncounted visit to each fills the servers' gzip caches.
        stock_start_ms(playwright, stock)
        with cold_page(playwright) as page:
            visit(page, site)
        for number in range(1, count + 1):
            print(f"Round {number} of {count}", file=sys.stderr)
            rounds.stock_ms.append(stock_start_ms(playwright, stock))
            with cold_page(playwright) as page:
                rounds.first.append(visit(page, site))
                # Before the edits: a load that follows heavy use in the same process is slow, online or not.
                rounds.second.append(second_visit(page, site))
                rounds.offline.append(offline_visit(page, site))
                for view in EDITED:
                    rounds.edits[view] += edit_times_ms(page, view, KEYSTROKES_PER_ROUND)
                rounds.search_ms += search_times_ms(page, SEARCHES_PER_ROUND)
    return rounds


def memory_around_edits(playwright: Playwright, site: CountingServer) -> tuple[Memory, Memory]:
    print(f"{MEASURED_EDITS:,} edits", file=sys.stderr)
    with cold_page(playwright) as page:
        visit(page, site)
        edit_every_view(page, WARM_UP_EDITS, edits_so_far=0)
        before = memory(page)
        edit_every_view(page, MEASURED_EDITS, edits_so_far=WARM_UP_EDITS)
        return before, memory(page)


def spread(times_ms: list[float]) -> str:
    return f"{median(times_ms):,.0f} ms ({min(times_ms):,.0f} to {max(times_ms):,.0f})"


def speed_rows(rounds: Rounds) -> Iterator[Row]:
    stock_ms = median(rounds.stock_ms)
    yield Row("Stock Pyodide's start", spread(rounds.stock_ms))
    page_kb = max(first.page_bytes for first in rounds.first) / 1e3
    yield Row("First paint", f"{page_kb:.0f} KB", "at most 100 KB", page_kb <= 100)
    cold_ms = [first.ready_ms for first in rounds.first]
    share = median(cold_ms) / stock_ms
    yield Row("First live result, cold", f"{spread(cold_ms)}, {share:.2f} of stock", "at most 0.70", share <= 0.70)
    fetched_mb = max(first.fetched_bytes for first in rounds.first) / 1e6
    yield Row("Fetched until then", f"{fetched_mb:.2f} MB", "at most 6 MB", fetched_mb <= 6)
    for view, edits in rounds.edits.items():
        times_ms, sections_ms = [edit.figures_ms for edit in edits], median(edit.sections_ms for edit in edits)
        times_faster = stock_ms / median(times_ms)
        result = f"{spread(times_ms)}, 1/{times_faster:.0f} of stock; its sections by {sections_ms:.0f} ms"
        yield Row(f"An edit in {view.title()}", result, "at most 1/100", times_faster >= 100)
    share = median(rounds.search_ms) / stock_ms
    result = f"{spread(rounds.search_ms)}, {share:.2f} of stock"
    yield Row("Decide's searched options, after an edit", result, "at most 0.25", share <= 0.25)
    for name, visits in ("A second visit", rounds.second), ("A visit offline", rounds.offline):
        fetched_bytes = max(later.fetched_bytes for later in visits)
        result = f"{spread([later.ready_ms for later in visits])}, {fetched_bytes:,} bytes"
        yield Row(name, result, "0 bytes", fetched_bytes == 0)


def memory_rows(before: Memory, after: Memory) -> Iterator[Row]:
    names = ("Python's heap, bytes", "Python's live objects", "The page's heap, bytes", "DOM nodes")
    for name, first, last in zip(names, before, after, strict=True):
        result = f"{first:,} to {last:,}"
        yield Row(f"{name}, over {MEASURED_EDITS:,} edits", result, "within 10%", last <= first * LEVEL_GROWTH)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    count = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        build_site(Path(folder))
        with CountingServer(Path(folder)).in_background() as site:
            rows = [
                *speed_rows(run_rounds(playwright, site, count)),
                *memory_rows(*memory_around_edits(playwright, site)),
            ]
    print(f"Medians of {count} rounds, with their range. {os.cpu_count()} cores, {platform.machine()}.\n")
    print("| Measure | Result | Target |\n|---|---|---|")
    for row in rows:
        print(f"| {row.measure} | {row.result} | {row.target}{'' if row.is_met else ': MISSED'} |")
    sys.exit(not all(row.is_met for row in rows))


if __name__ == "__main__":
    main()
