"""Counts every row of a data set, and keeps a random sample of bounded size from across the whole of it.

Rows are grouped by size, and each group is sampled on its own. A row's size nearly fixes its tokens, so the groups'
exact counts carry the histogram and its tail, and a few thousand rows give the mean to a fraction of a percent.
"""

import heapq
import random
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.datasets.layouts import UnknownLayout, read_conversation
from dspark_calc.datasets.messages import BadRow
from dspark_calc.datasets.rows import Rows

SAMPLE_CHARACTERS = 12_000_000
ROW_COST_CHARACTERS = 800
"""Rendering a row takes about as long as tokenizing this much text."""
CHECKED_CHARACTERS = 600_000_000
"""Until rows have cost this much, each is checked in full. After it, only those that look odd or join the sample."""
LONGEST_KEPT = 3
_HOPELESS_AFTER_ROWS = 1000


class KeptRow(NamedTuple):
    rank: float
    place: str
    text: str


@dataclass(slots=True)
class SizeGroup:
    """The rows within a factor of 2^(1/4) in size."""

    reach: float
    """Scales a row's chance. The square root of the size balances its sway on the mean against its cost."""
    rows: float = 0
    kept: list[KeptRow] = field(default_factory=list)
    bar: float = 1
    """A row joins the sample if its random rank is below this."""


class Scan:
    """Takes the rows of one or more files."""

    def __init__(
        self, sample_characters: int = SAMPLE_CHARACTERS, checked_characters: int = CHECKED_CHARACTERS
    ) -> None:
        self.groups: dict[int, SizeGroup] = {}
        self.longest: list[tuple[int, str, str]] = []
        self.bad_rows = 0.0
        self.first_bad_row = ""
        self.columns: tuple[str, ...] = ()
        self._unknown_layout = ""
        self._sample_characters = sample_characters
        self._unchecked_in = checked_characters
        self._kept_characters = 0
        self._quoted_key = ""
        self._bar = float("inf")
        # Seeded, so that the page and the command give the same figures for the same file.
        self._random = random.Random(0).random

    @property
    def checked_all(self) -> bool:
        return self._unchecked_in > 0

    def take(self, rows: Rows, file_name: str = "") -> None:
        """`file_name` tells a row's place apart where there are several files."""
        place = f"{rows.unit} {{:,}}"
        of_file = f" of {quoted(file_name)}" if file_name else ""
        groups, draw = self.groups, self._random
        shortest_long = self.longest[0][0] if len(self.longest) == LONGEST_KEPT else 0
        for number, text in enumerate(rows.texts, rows.first_number):
            if not text or text.isspace():
                continue
            size = len(text)
            group = groups.get((size**4).bit_length()) or self._new_group(size)
            rank = draw()
            is_checked = (
                self._unchecked_in > 0 or size > shortest_long or text[-1] != "}" or self._quoted_key not in text
            )
            if is_checked or rank < group.bar:
                self._unchecked_in -= size + ROW_COST_CHARACTERS
                try:
                    columns = read_conversation(text).columns
                except BadRow as fault:
                    # A bad row that only the sample found stands for others, which were counted as good.
                    stands_for = 1 if is_checked else 1 / group.bar
                    group.rows -= stands_for - 1
                    self._note_bad(f"{place.format(number)}{of_file} {fault}", stands_for, fault)
                    continue
                if not self.columns:
                    self.columns, self._quoted_key = columns, f'"{columns[-1]}"'
                if rank < group.bar:
                    self._keep(group, KeptRow(rank, place.format(number) + of_file, text))
                if size > shortest_long:
                    self.longest = sorted([*self.longest, (size, place.format(number) + of_file, text)])[-LONGEST_KEPT:]
                    shortest_long = self.longest[0][0] if len(self.longest) == LONGEST_KEPT else 0
            group.rows += 1
        if rows.fault:
            self._note_bad(f"{place.format(rows.first_number + len(rows.texts))}{of_file} {rows.fault}", 1)

    def finish(self) -> list[SizeGroup]:
        """The groups that hold rows. Raises InputError if there are none."""
        if not self.columns:
            raise self._nothing_to_read()
        self._thin()
        groups = [group for _, group in sorted(self.groups.items()) if group.kept]
        for group in groups:
            group.rows = max(group.rows, len(group.kept))
        return groups

    def _new_group(self, size: int) -> SizeGroup:
        key = (size**4).bit_length()
        group = self.groups[key] = SizeGroup(reach=2 ** (key / 8))
        return group

    def _keep(self, group: SizeGroup, row: KeptRow) -> None:
        group.kept.append(row)
        self._kept_characters += len(row.text) + ROW_COST_CHARACTERS
        if self._kept_characters > self._sample_characters:
            self._thin()

    def _thin(self) -> None:
        """Keep the rows of lowest rank that fit, and the lowest of each group whatever its size."""
        room = self._sample_characters
        for scaled_rank, size in heapq.merge(*map(_scaled_ranks, self.groups.values())):
            room -= size + ROW_COST_CHARACTERS
            if room < 0:
                self._bar = min(self._bar, scaled_rank)
                break
        for group in self.groups.values():
            if group.kept:
                bar = min(1, self._bar * group.reach)
                group.kept = [row for row in group.kept if row.rank < bar] or group.kept[:1]
                group.bar = max(bar, group.kept[0].rank)
        self._kept_characters = 0

    def _note_bad(self, sentence: str, rows: float, fault: BadRow | None = None) -> None:
        self.bad_rows += rows
        self.first_bad_row = self.first_bad_row or sentence
        if isinstance(fault, UnknownLayout):
            self._unknown_layout = self._unknown_layout or sentence
        if self.bad_rows >= _HOPELESS_AFTER_ROWS and not self.columns:
            raise self._nothing_to_read()

    def _nothing_to_read(self) -> InputError:
        if self._unknown_layout:
            return InputError(f"No conversation was found: {self._unknown_layout}.")
        return nothing_to_read(self.first_bad_row)


def nothing_to_read(first_bad_row: str) -> InputError:
    if not first_bad_row:
        return InputError("The file has no rows.")
    kinds = "A data set is JSONL, JSON or Parquet, with a conversation in each row."
    return InputError(f"No conversation was found: {first_bad_row}. {kinds}")


def _scaled_ranks(group: SizeGroup) -> Iterable[tuple[float, int]]:
    group.kept.sort()
    return [(row.rank / group.reach, len(row.text)) for row in group.kept]
