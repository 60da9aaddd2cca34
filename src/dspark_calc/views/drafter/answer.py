"""The Drafter view's sentence, headline figures and notices."""

from dataclasses import replace

from dspark_calc.core.results import Certainty, Notice
from dspark_calc.core.tensors import Role
from dspark_calc.ledger import Ledger
from dspark_calc.render.blocks import Figure
from dspark_calc.render.formats import count, disk, exact, memory, percent, plural, significant

COUNTS = "counts"
LONGEST_NAME = 80


def certainty_of(ledger: Ledger) -> Certainty:
    return "exact" if ledger.exact else "estimated"


def short_name(ledger: Ledger) -> str:
    return ledger.name if len(ledger.name) <= LONGEST_NAME else f"{ledger.name[:LONGEST_NAME]}…"


def sentence(ledger: Ledger) -> str:
    name, params = short_name(ledger), count(ledger.params)
    if not ledger.complete:
        return f"Partial: the one shard {name} holds {params} parameters. The whole checkpoint has more."
    subject = f"The drafter of {name}" if ledger.source == "bundled" else name
    if ledger.is_drafter and ledger.table_params:
        own = count(ledger.params_without_embeddings)
        return f"{subject} has {params} parameters: {own} without its embedding and head."
    largest = next((row for row in ledger.by_component[:1] if row.name != Role.OTHER), None)
    where = f", {percent(largest.params / ledger.params)} of them in its {largest.name}" if largest else ""
    return f"{subject} has {params} parameters{where}."


def figures(ledger: Ledger) -> list[Figure]:
    sure, part = certainty_of(ledger), "" if ledger.complete else " (partial)"
    active, own = ledger.active_params, ledger.params_without_embeddings
    routing = f"{ledger.top_k} of {exact(ledger.experts)} experts" if ledger.experts else "Dense: all of them"
    tables = f"{count(ledger.table_params)} in the embedding and head" if ledger.table_params else "It stores none"
    bits = f"{memory(ledger.bytes, 4)}, {significant(8 * ledger.bytes / ledger.params)} bits a parameter"
    third = (
        Figure(
            "scale_elements", "Scale elements", ledger.scale_elements, count(ledger.scale_elements), "Not parameters"
        )
        if ledger.scale_elements and not ledger.table_params
        else Figure("params_without_embeddings", "Without embeddings", own, count(own), tables)
    )
    shown = [
        Figure("params", "Parameters", ledger.params, count(ledger.params), exact(ledger.params)),
        Figure("active_params", "Active per token", active, count(active), routing)
        if active
        else Figure("active_params", "Active per token", None, "unknown", plural(ledger.experts, "expert")),
        third,
        Figure("bytes", "Stored", ledger.bytes, disk(ledger.bytes), bits),
    ]
    certainties: dict[str, Certainty] = {"bytes": "exact" if ledger.source == "checkpoint" else sure}
    if ledger.source == "published":
        certainties["bytes"] = "estimated"
    if active is None or any(notice.code == "top_k_assumed" for notice in ledger.notices):
        certainties["active_params"] = "estimated"
    return [
        replace(figure, label=figure.label + part, certainty=certainties.get(figure.key, sure), opens=COUNTS)
        for figure in shown
    ]


def notices(ledger: Ledger) -> list[Notice]:
    extra = []
    if not ledger.by_pattern:
        again = "Press Read under “Read a checkpoint”" if ledger.hub else "Choose its files again"
        wording = "These are the totals that the scenario saved. {again} to see every tensor."
        extra.append(Notice("totals_only", "note", wording, {"again": again}))
    elif not ledger.is_drafter and ledger.complete:
        extra.append(
            Notice("no_drafter", "note", "This checkpoint has no drafter, so this is a ledger of all it holds.")
        )
    return [*ledger.notices, *extra]
