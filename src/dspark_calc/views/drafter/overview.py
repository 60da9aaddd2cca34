"""The drafter at a glance: bars by component, a diagram, and the terms of each headline figure."""

from collections.abc import Mapping

from dspark_calc.core.quantity import Operand, given
from dspark_calc.core.results import Breakdown
from dspark_calc.core.tensors import Role
from dspark_calc.ledger import Ledger
from dspark_calc.render.blocks import Bar, Block, Diagram, Node, Paragraph, Row, Section, Table, Terms
from dspark_calc.render.formats import count, exact, percent, plural, ratio
from dspark_calc.views.drafter.answer import COUNTS, certainty_of

DWARFING_SHARE = 0.7
_TABLES = (Role.EMBEDDING, Role.OUTPUT_HEAD)


def components_section(ledger: Ledger) -> Section:
    parts = _components(ledger)
    blocks: list[Block] = [Bar("Parameters by component", Breakdown("params", parts))]
    largest = max(parts, key=parts.__getitem__)
    left_out: tuple[str, ...]
    if ledger.is_drafter and ledger.by_component and ledger.table_params > ledger.params / 2:
        left_out, label = _TABLES, "the target's tables"
    else:
        left_out, label = (largest,) if parts[largest] >= DWARFING_SHARE * ledger.params else (), f"the {largest}"
    rest = Breakdown("params", {name: params for name, params in parts.items() if name not in left_out})
    if left_out and len(rest.terms) > 1:
        blocks.append(Bar(f"Without {label}, magnified {ratio(ledger.params / rest.total)}", rest))
    return Section("components", "Where the parameters live", blocks)


def _components(ledger: Ledger) -> Mapping[str, int]:
    if ledger.by_component:
        return {row.name: row.params for row in ledger.by_component if row.params}
    known = {
        Role.ROUTED_EXPERTS.value: ledger.routed_expert_params,
        "embedding and output head": ledger.table_params,
        Role.MARKOV.value: ledger.markov_params,
    }
    parts = known | {"everything else": ledger.params - sum(known.values())}
    return {name: params for name, params in parts.items() if params}


def diagram_sections(ledger: Ledger) -> list[Section]:
    if not (ledger.is_drafter and ledger.by_component and ledger.complete):
        return []
    heads = [_node(ledger, role, detail) for role, detail in _HEADS.items() if ledger.params_in(role)]
    fusion = [_node(ledger, Role.FUSION, "joins them into one")] if ledger.params_in(Role.FUSION) else []
    stages = [
        [_captured(ledger)],
        [*fusion, _table(ledger, Role.EMBEDDING)],
        [_blocks(ledger)],
        [_table(ledger, Role.OUTPUT_HEAD), *heads],
    ]
    tokens = plural(ledger.block_size, "drafted token") if ledger.block_size else "drafted tokens"
    return [Section("diagram", "How it is built", [Diagram(f"From the target's hidden states to {tokens}", stages)])]


_HEADS = {Role.MARKOV: "ties each token to the last", Role.CONFIDENCE: "predicts what will be kept"}


def _node(ledger: Ledger, role: Role, detail: str) -> Node:
    return Node(role[0].upper() + role[1:], f"{count(ledger.params_in(role))}, {detail}")


def _captured(ledger: Ledger) -> Node:
    title = plural(ledger.captured_layers, "captured layer") if ledger.captured_layers else "Captured layers"
    return Node(title, ", ".join(map(str, ledger.captured_layer_ids)), shared=True)


def _table(ledger: Ledger, role: Role) -> Node:
    stored = ledger.params_in(role)
    return Node(role.capitalize(), f"{count(stored)}, a stored copy" if stored else "not stored", shared=True)


def _blocks(ledger: Ledger) -> Node:
    outside = (*_TABLES, *_HEADS, Role.FUSION)
    details = [count(ledger.params - sum(map(ledger.params_in, outside)))]
    if ledger.experts:
        details.append(f"{exact(ledger.experts)} experts in each")
    if ledger.window_tokens:
        details.append(f"a window of {exact(ledger.window_tokens)} tokens")
    return Node(plural(ledger.layers, "MoE block" if ledger.experts else "block"), ", ".join(details))


def counts_section(ledger: Ledger) -> Section:
    active = ledger.active_params
    rows = [
        ("Logical parameters", ledger.params, "Every weight, unpacked. A weight named like a scale is still a weight."),
        ("Active parameters", active, "What one token uses: all but the experts that it is not routed to."),
        ("Parameters without embeddings", ledger.params_without_embeddings, "Less the embedding and the output head."),
        ("Scale elements", ledger.scale_elements, "Scales, zero points and other quantization metadata."),
        ("Stored bytes", ledger.bytes, "Weights and scales as the files hold them, without headers."),
        ("Tensors", ledger.tensors, f"{exact(ledger.weight_tensors)} of them are weights."),
    ]
    cells = [Row([name, "unknown" if value is None else exact(value), meaning]) for name, value, meaning in rows]
    blocks: list[Block] = [Table("", ["Count", "Value", "What it is"], cells, text_columns=(0, 2))]
    if ledger.experts and ledger.top_k:
        blocks.append(Terms("Active parameters", _active_terms(ledger), certainty_of(ledger)))
    if ledger.scale_elements:
        share = percent(ledger.scale_elements / ledger.params)
        blocks.append(Paragraph(f"Counting the scale elements as parameters would add {share}.", quiet=True))
    return Section(COUNTS, "The counts, kept apart", blocks, folded=True)


def _active_terms(ledger: Ledger) -> Breakdown:
    routed = given("R", ledger.routed_expert_params, "parameters in routed experts")
    top_k, experts = given("k", ledger.top_k, "experts that a token uses"), given("E", ledger.experts, "experts")
    terms: dict[str, Operand] = {
        "routed experts in use": routed * top_k / experts,
        "everything else": given("P", ledger.params, "logical parameters") - routed,
    }
    return Breakdown("params", terms)
