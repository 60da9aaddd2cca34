"""A stated size, held against every way that people count a drafter."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from dspark_calc.core.tensors import Role
from dspark_calc.ledger.model import Ledger
from dspark_calc.ledger.names import OUTSIDE_BLOCKS
from dspark_calc.scenario.ledger import Claim

MOST_BLOCKS_TO_LOSE = 8


class Way(NamedTuple):
    label: str
    value: int
    fit: Literal["rounded", "cut", "no"]
    """How the value becomes the claim: by rounding, by cutting off digits, or not at all."""


def reconcile(ledger: Ledger, claim: Claim) -> list[Way]:
    """Each way that gives a figure of its own, the usual ones first, then those of the drafter's other packings."""
    ways: dict[int, Way] = {}
    for packed in (ledger, *(ledger.other_packings() if ledger.other_packings else ())):
        where = "" if packed is ledger else f", in its {packed.by_format[0].name} packing"
        for label, value in _byte_counts(packed, claim) if claim.is_bytes else _parameter_counts(packed):
            if value > 0:
                ways.setdefault(value, Way(label + where, value, _fit(value, claim)))
    return list(ways.values())


def best_way(ways: list[Way], claim: Claim) -> Way:
    """The most usual way that fits, or else the nearest."""
    fitting = (way for fit in ("rounded", "cut") for way in ways if way.fit == fit)
    return next(fitting, None) or min(ways, key=lambda way: abs(way.value - claim.value))


def _fit(value: int, claim: Claim) -> Literal["rounded", "cut", "no"]:
    if abs(value - claim.value) <= claim.last_digit / 2:
        return "rounded"
    return "cut" if 0 < value - claim.value < claim.last_digit else "no"


def _parameter_counts(ledger: Ledger) -> Iterator[tuple[str, int]]:
    params, own, table = ledger.params, ledger.params_without_embeddings, ledger.target_table_params
    embedding, head = ledger.params_in(Role.EMBEDDING), ledger.params_in(Role.OUTPUT_HEAD)
    yield "the logical parameters", params
    left_out = "embedding" if not head and embedding else "embedding and output head"
    yield f"the parameters without the {left_out}", own
    yield "the parameters without the embedding", params - embedding
    yield "the parameters without the output head", params - head
    yield "the parameters active for one token", ledger.active_params or 0
    yield "the parameters with the scale elements counted as parameters", params + ledger.scale_elements
    if ledger.by_pattern:
        yield "the stored elements: packed weights not unpacked, scales included", _stored_elements(ledger, scales=True)
        yield (
            "the stored elements: packed weights not unpacked, scales left out",
            _stored_elements(ledger, scales=False),
        )
    if ledger.is_drafter:
        yield "the parameters with one of the target's tables", own + table
        yield "the parameters with the target's embedding and output head", own + 2 * table
        yield "the parameters without the Markov head, embedding and output head", own - ledger.markov_params
    blocks = [row for row in ledger.by_block if row.name != OUTSIDE_BLOCKS]
    if 1 < len(blocks) <= MOST_BLOCKS_TO_LOSE:
        # A count that goes by name patterns loses the block with the fewest kinds of tensor.
        lost = min(blocks, key=lambda row: row.tensors)
        yield f"the parameters with the block {lost.name} lost", params - lost.params


def _stored_elements(ledger: Ledger, *, scales: bool) -> int:
    return sum(row.elements for row in ledger.by_pattern if scales or row.logical_shape is not None)


def _byte_counts(ledger: Ledger, claim: Claim) -> Iterator[tuple[str, int]]:
    yield "the stored bytes", ledger.bytes
    if claim.unit in (10**6, 10**9):
        binary = {10**6: 2**20, 10**9: 2**30}[claim.unit]
        yield "the stored bytes in binary units (GiB or MiB) under a decimal name", ledger.bytes * claim.unit // binary
    scale_bytes = sum(row.bytes for row in ledger.by_pattern if row.logical_shape is None)
    yield "the stored bytes without the scales", ledger.bytes - scale_bytes
    yield "the parameters at two bytes each, as in BF16", 2 * ledger.params
    yield (
        "the parameters without the embedding and output head, at two bytes each",
        2 * ledger.params_without_embeddings,
    )
