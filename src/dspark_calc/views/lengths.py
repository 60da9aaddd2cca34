"""Where an estimated accepted length comes from, step by step."""

from dspark_calc.acceptance import Estimate
from dspark_calc.render.blocks import Block, Cell, Paragraph, Row, Table

_VISIBLE_SHIFT = 0.005


def estimate_blocks(estimate: Estimate, draft_tokens: int) -> list[Block]:
    rows = [
        Row([Cell(estimate.start_label, detail="the starting point"), f"{estimate.start.length_at(draft_tokens):.2f}"])
    ]
    rows += [
        Row([Cell(effect.label, detail="a judgement" if effect.is_judged else ""), f"{length:.2f}"])
        for effect, length in estimate.lengths_by_effect(draft_tokens)
        if max(abs(effect.shift), effect.below, effect.above) > _VISIBLE_SHIFT
    ]
    ends = estimate.range_at(draft_tokens)
    note = f"The range is {ends.low:.1f} to {ends.high:.1f}. A step that leaves the length as it was only widens that."
    return [Table("", ["Step", f"Length at k = {draft_tokens}"], rows), Paragraph(note, quiet=True)]
