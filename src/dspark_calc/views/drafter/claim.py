"""A claimed size, reconciled."""

from dspark_calc.ledger import Ledger
from dspark_calc.ledger.claims import Way, best_way, reconcile
from dspark_calc.render.blocks import Block, Cell, Paragraph, Row, Section, Table
from dspark_calc.render.formats import count, disk, exact, memory, percent
from dspark_calc.scenario.ledger import Claim

_FITS = {"rounded": Cell("yes", tone="good"), "cut": Cell("if cut off, not rounded", tone="caution"), "no": Cell("no")}


def claim_sentence(ledger: Ledger, claim: Claim, claimed: str) -> str:
    way, stated = best_way(reconcile(ledger, claim), claim), " ".join(claimed.split())
    if way.fit == "no":
        return f"No way of counting gives {stated}."
    return f"The claimed {stated} matches {way.label}{', with digits cut off' * (way.fit == 'cut')}."


def claim_section(ledger: Ledger, claim: Claim, claimed: str) -> Section:
    ways = reconcile(ledger, claim)
    best = best_way(ways, claim)
    rows = [
        Row(
            [way.label.removeprefix("the "), _rounded(way, claim), exact(way.value), _FITS[way.fit]],
            current=way is best,
        )
        for way in ways
    ]
    columns = [
        "Way of counting",
        "Rounded",
        "Bytes" if claim.is_bytes else "Count",
        f"Gives {' '.join(claimed.split())}",
    ]
    blocks: list[Block] = [
        Paragraph(_verdict(ledger, best, claim), quiet=True),
        Table("", columns, rows, text_columns=(0, 3)),
    ]
    return Section("claim", "The claimed size", blocks)


def _verdict(ledger: Ledger, best: Way, claim: Claim) -> str:
    if best.fit == "no":
        gap = percent(abs(best.value - claim.value) / claim.value)
        side = "more" if best.value > claim.value else "less"
        text = f"The nearest is {best.label}: {_rounded(best, claim)}, {gap} {side}."
    else:
        text = "A match shows which count fits the figure, not how its author got it."
    return text if ledger.by_pattern else f"{text} Ways that need the tensors were not tried."


def _rounded(way: Way, claim: Claim) -> str:
    if not claim.is_bytes:
        return count(way.value, 4)
    return (memory if claim.unit.bit_count() == 1 else disk)(way.value, 4)
