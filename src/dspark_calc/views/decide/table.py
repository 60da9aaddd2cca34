"""The options, side by side."""

from collections.abc import Sequence
from dataclasses import replace

from dspark_calc.core.results import Notice, Range
from dspark_calc.decision import Decision, Option
from dspark_calc.decision.options import ABSENT
from dspark_calc.render import formats
from dspark_calc.render.blocks import Action, Block, Cell, Paragraph, Row, Table
from dspark_calc.scenario import Scenario
from dspark_calc.views.decide import words
from dspark_calc.views.serving_words import price, times, times_range

_MOST_PUBLISHED = 3


def leading(decision: Decision) -> list[Option]:
    """All but the drafters that this model lacks, and the published ones behind the best few."""
    left_out = {option.id for option in trailing(decision)}
    return [
        each
        for each in decision.options
        if each.id not in left_out and not (each.reason and each.reason.code == ABSENT)
    ]


def trailing(decision: Decision) -> list[Option]:
    return [option for option in decision.options if option.kind == "published"][_MOST_PUBLISHED:]


def options_blocks(scenario: Scenario, decision: Decision, *, searching: bool) -> list[Block]:
    if decision.why == "cannot_serve":
        return []
    table = options_table(scenario, decision, leading(decision))
    if searching:
        table = replace(table, rows=[*table.rows, Row(["Train your own", "Searching…"], unavailable=True)])
    lacking = {each.kind: each.reason for each in decision.options if each.reason and each.reason.code == ABSENT}
    if "bundled" in lacking and all(option.kind != "published" for option in decision.options):
        del lacking["bundled"]
        lacking["warm_start"] = Notice(ABSENT, "note", "We know of no published drafter for it.")
    lacks = list(map(formats.notice_text, lacking.values()))
    return [table, *([Paragraph(" ".join(lacks), quiet=True)] if lacks else [])]


def options_table(scenario: Scenario, decision: Decision, options: Sequence[Option], *, marked: bool = True) -> Table:
    at_floor = scenario.serving.min_tokens_per_second is not None
    columns = ["Option", "Whole answer", "Per M tokens" + ", at your floor" * at_floor, "Once"]
    return Table(
        "", columns, [_row(option, marked and option.id == decision.recommended, at_floor) for option in options]
    )


def _row(option: Option, recommended: bool, at_floor: bool) -> Row:
    if not (option.speedup and option.speedup_low and option.speedup_high):
        return Row([words.name(option), formats.notice_text(option.reason) if option.reason else ""], unavailable=True)
    gain = Range(option.speedup_low, option.speedup, option.speedup_high)
    cells: list[Cell | str] = [
        Cell(words.name(option), detail=_detail(option)),
        Cell(
            times(gain.middle, 2),
            tone="bad" if gain.middle < 1 else "neutral",
            detail=times_range(gain.low, gain.high) if gain.low < gain.high else "",
            range=gain,
        ),
        _floor_cell(option) if at_floor else price(option.usd_per_million_tokens),
        words.cost_text(option),
    ]
    action = Action("Use", option.changes, view="train" if option.is_paid else "serve")
    return Row(cells, action, recommended=recommended)


def _floor_cell(option: Option) -> Cell:
    if (fleet := option.capacity) is None:
        return Cell("too slow", tone="bad")
    return Cell(price(fleet.usd_per_million_tokens), detail=f"{formats.plural(fleet.users, 'user')} a replica")


def _detail(option: Option) -> str:
    if not (option.plan and option.draft_tokens):
        return ""
    acceptance = option.plan.acceptance
    length = f"k = {option.draft_tokens}, length {acceptance.length:.1f}"
    if option.recipe:
        return f"{words.amount_text(option)}; {length}"
    method = f"{option.plan.drafter.method.label}, " if option.id != option.kind else ""
    basis = {"measured": " as measured", "replayed": " on your data", "inferred": ", inferred"}.get(
        acceptance.basis, ""
    )
    return f"{method}{length}{basis}"
