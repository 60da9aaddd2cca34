"""Two ledgers compared."""

from collections.abc import Sequence
from functools import partial

from dspark_calc.ledger import Ledger
from dspark_calc.ledger.compare import Difference, Verdict, compare
from dspark_calc.render.blocks import Block, Paragraph, Pieces, Row, Section, Table
from dspark_calc.render.formats import count, exact
from dspark_calc.views.drafter.answer import short_name
from dspark_calc.views.drafter.tables import MOST_ROWS

_TOTALS = {
    "params": "Parameters",
    "active_params": "Active parameters",
    "params_without_embeddings": "Without embeddings",
    "weight_tensors": "Weight tensors",
    "tensors": "All tensors",
    "scale_elements": "Scale elements",
    "bytes": "Stored bytes",
}


def comparison_section(first: Ledger, second: Ledger) -> Section:
    return Section("comparison", "The two compared", later=partial(_comparison, first, second))


def _comparison(first: Ledger, second: Ledger) -> Pieces[Sequence[Block]]:
    rows = [_total_row(label, getattr(first, key), getattr(second, key)) for key, label in _TOTALS.items()]
    caption = f"First: {_title(first)}. Second: {_title(second)}."
    totals = Table(caption, ["Total", "First", "Second", "Second − first"], rows)
    if not (first.weights and second.weights):
        return [totals, Paragraph("Read both checkpoints again to compare their tensors.", quiet=True)]
    differences = yield from compare(first, second)
    unequal = [row for row in differences if row.verdict is not Verdict.EQUAL]
    equal = [row for row in differences if row.verdict is Verdict.EQUAL]
    blocks: list[Block] = [Paragraph(_summary(differences)), totals]
    blocks += [notice for notice in second.notices if notice.level != "note"]
    if unequal:
        blocks.append(_table("What differs", unequal))
    if equal:
        blocks.append(Section("comparison-equal", "What is equal", [_table("", equal)], folded=True))
    return [*blocks, Paragraph("Headers give names, shapes and dtypes. The values were not compared.", quiet=True)]


def _title(ledger: Ledger) -> str:
    details = [row.name for row in ledger.by_format[:1]] + ["one shard only"] * (not ledger.complete)
    return f"{short_name(ledger)} ({', '.join(details)})" if details else short_name(ledger)


def _total_row(label: str, first: int | None, second: int | None) -> Row:
    sides = ["unknown" if value is None else exact(value) for value in (first, second)]
    if first is None or second is None:
        return Row([label, *sides, ""])
    return Row([label, *sides, "equal" if first == second else "+" * (second > first) + exact(second - first)])


def _summary(differences: Sequence[Difference]) -> str:
    params: dict[Verdict, int] = {}
    for row in differences:
        params[row.verdict] = params.get(row.verdict, 0) + (row.first_params or row.second_params)
    if params.keys() == {Verdict.EQUAL}:
        return "Both hold the same tensors, packed the same way."
    if params.keys() <= {Verdict.EQUAL, Verdict.PACKING}:
        return f"Both hold the same tensors. {count(params[Verdict.PACKING])} parameters differ only in packing."
    return "Parameters: " + "; ".join(f"{count(total)} {verdict}" for verdict, total in params.items()) + "."


def _table(caption: str, differences: Sequence[Difference]) -> Table:
    rows = [
        Row(
            [
                row.pattern,
                row.verdict,
                _side(row.first_params, row.first_format),
                _side(row.second_params, row.second_format),
            ]
        )
        for row in differences[:MOST_ROWS]
    ]
    if len(differences) > MOST_ROWS:
        rows.append(Row([f"{exact(len(differences) - MOST_ROWS)} more", "", "", ""]))
    return Table(caption, ["Pattern", "Verdict", "First", "Second"], rows, text_columns=(0, 1))


def _side(params: int, format_name: str) -> str:
    return f"{count(params)} in {format_name}" if format_name else "absent"
