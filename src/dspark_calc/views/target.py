"""The target on its own: its size, its bytes and the drafter shape that it gives."""

from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Certainty, Notice
from dspark_calc.drafter import Drafter, plan_drafter
from dspark_calc.drafter.plan import Shape
from dspark_calc.drafter.published import published_for
from dspark_calc.render.blocks import Bar, Block, Figure, Paragraph, Report, Row, Section, Table, Terms
from dspark_calc.render.formats import count, disk, exact, memory, percent, plural, significant
from dspark_calc.scenario import Scenario
from dspark_calc.target import Target, TargetSummary, summarize_target, target_of


def summary_line(target: Target) -> str:
    """As in "4.02B dense, 36 layers, bf16 8.04 GB"."""
    kind = f"MoE ({count(target.active_params)} active)" if target.experts else "dense"
    layers = plural(target.layers, "hybrid layer" if target.state_bytes else "layer")
    return f"{count(target.params)} {kind}, {layers}, {target.weight_format} {disk(target.weight_bytes)}"


def shape_placeholders(drafter: Drafter) -> dict[str, str]:
    """What each blank shape field stands for."""
    return {f"drafter.{name}": exact(getattr(drafter, name)) for name in (*Shape._fields, "draft_vocab")}


def report(scenario: Scenario) -> Report:
    target, summary = target_of(scenario.target), summarize_target(scenario)
    certainty: Certainty = "exact" if target.exact else "estimated"
    verdict = "The count is exact." if target.exact else "The count is approximate."
    return Report(
        sentence=f"{target.name or 'The target'}: {summary_line(target)}. {verdict}",
        tone="neutral" if target.exact else "caution",
        figures=_figures(
            summary, certainty, is_as_stored=bool(target.gguf_type) and scenario.target.weight_bits is None
        ),
        notices=[Notice("assumed", "note", "{assumption}", {"assumption": text}) for text in target.assumptions],
        sections=[
            Section("shape", "Shape", [_shape_table(target)]),
            Section("parameters", "Parameters", _parameter_blocks(summary)),
            Section("drafter", "Its drafter", _drafter_blocks(scenario, target)),
            Section("bytes", "Weights and cache", _byte_blocks(summary), folded=True),
            Section("tensors", "Tensors", [_tensor_table(target)], folded=True),
        ],
        placeholders={"target.weight_bits": significant(target.weight_bits)},
    )


def _figures(summary: TargetSummary, certainty: Certainty, *, is_as_stored: bool) -> list[Figure]:
    params, active, weights, kv = summary.params, summary.active_params, summary.weight_bytes, summary.kv_bytes
    in_matmuls = f"{count(summary.matmul_params)} in a token's matmuls"
    bits = f"{summary.weight_format}, {significant(summary.weight_bits)} bits a weight"
    context = f"one sequence of {plural(summary.context_tokens, 'token')}"
    context += f", and {memory(summary.state_bytes)} of state" if summary.state_bytes else ""
    of_bytes: Certainty = certainty if summary.weight_bits == 16 or is_as_stored else "estimated"
    return [
        Figure("params", "Parameters", params, count(params), exact(params), certainty, opens="tensors"),
        Figure("active_params", "Active", active, count(active), in_matmuls, certainty, opens="tensors"),
        Figure("weight_bytes", "Weights", weights, disk(weights), bits, of_bytes, opens="bytes"),
        Figure("kv_bytes", "KV cache", kv, memory(kv), context, opens="bytes"),
    ]


def _heads(heads: int, kv_heads: int, head_dim: int) -> str:
    return f"{plural(heads, 'head')} of {exact(head_dim)}, {plural(kv_heads, 'KV head')}"


def _shape_table(target: Target) -> Table:
    latent = f"{plural(target.heads, 'head')} of {exact(target.head_dim)} on one latent cache"
    first, last = _heads(target.heads, target.kv_heads, target.head_dim), _heads(*target.last_attention[:3])
    experts = f"{exact(target.top_k)} of {exact(target.experts)} for each token, {exact(target.expert_width)} wide"
    rows = {
        "Family": target.model_type,
        "Hidden size": exact(target.hidden_size),
        "Layers": exact(target.layers),
        "Attention": latent if target.last_attention.latent else first,
        "Last attention layer": last if last != first else "",
        "FFN width": exact(target.ffn_width) if target.ffn_width else "",
        "Experts": experts if target.experts else "",
        "Vocabulary": f"{exact(target.vocab_size)}, output head {'tied' if target.tied else 'not tied'}",
        "MTP layers": f"{exact(target.mtp_layers)}, not counted" if target.mtp_layers else "",
    }
    return Table("The text model", ["Part", "Size"], [Row(row) for row in rows.items() if row[1]], text_columns=(0, 1))


def _parameter_blocks(summary: TargetSummary) -> list[Block]:
    note = "The text model alone. A hub's total also holds vision towers, MTP layers and buffers."
    return [Bar("By part", summary.params_by_role), Paragraph(note, quiet=True)]


def _byte_blocks(summary: TargetSummary) -> list[Block]:
    note = "The cache is in bf16 and the state in fp32. An engine may reserve more for sliding layers."
    return [Terms("Weights", summary.weight_bytes_by_format), Terms("One sequence", summary.sequence_bytes, note=note)]


def _drafter_blocks(scenario: Scenario, target: Target) -> list[Block]:
    try:
        drafter = plan_drafter(target, scenario.drafter)
    except InputError as refusal:
        # The target's own figures stand, even where the recipe does not suit it.
        return [Paragraph(refusal.message)]
    origin = "The shape is the target's own."
    if drafter.edited:
        origin = "The shape is as edited."
    elif drafter.proposed:
        origin = "A target like this has no one drafter shape, so this is a proposal, which you can edit."
    blocks: list[Block] = [
        Paragraph(
            f"{exact(drafter.params)} parameters, {percent(drafter.params / target.params)} of the target: "
            f"{plural(drafter.layers, 'layer')} with an FFN of {exact(drafter.ffn_width)} and "
            f"{_heads(drafter.heads, drafter.kv_heads, drafter.head_dim)}. {origin}"
        )
    ]
    for published in published_for(target):
        whose = "this model" if published.is_for(target) else f"{published.target_id}, which has the same shape"
        blocks.append(Paragraph(f"{published.id} was trained for {whose}.", quiet=True))
    return blocks


def _tensor_table(target: Target) -> Table:
    rows = [
        Row([one.name, " × ".join(map(exact, one.shape)), *map(exact, (one.copies, one.params, one.active_params))])
        for one in target.tensors
    ]
    return Table(
        "N stands for a layer and E for an expert. Names follow Llama's, whatever the checkpoint uses.",
        ["Tensor", "Shape", "Copies", "Parameters", "Active"],
        rows,
        total=["Total", "", "", exact(target.params), exact(target.active_params)],
    )
