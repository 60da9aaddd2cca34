"""Which drafter and which acceptance the figures rest on."""

from dspark_calc.drafter import Drafter
from dspark_calc.render import formats
from dspark_calc.render.blocks import Block, Paragraph, Section
from dspark_calc.serving import ServingPlan
from dspark_calc.serving.acceptance import Acceptance
from dspark_calc.views.lengths import estimate_blocks
from dspark_calc.views.serving_words import drafter_name

_ORIGINS = {
    "accepted_length": "as you measured it",
    "log": "from your engine's output",
    "kept_share": "from your acceptance rate",
    "preset": "by estimate",
}


def assumptions(plan: ServingPlan) -> Section | None:
    if plan.speculation is None:
        return None
    acceptance = plan.acceptance
    blocks: list[Block] = [Paragraph(_drafter_text(plan.drafter)), Paragraph(_acceptance_text(acceptance))]
    if acceptance.estimate:
        blocks += estimate_blocks(acceptance.estimate, acceptance.draft_tokens)
    return Section("assumptions", "The drafter and its acceptance", blocks, folded=True)


def _drafter_text(drafter: Drafter) -> str:
    if not drafter.method.has_weights:
        return "n-gram lookup has no weights: it drafts whatever followed the same tokens earlier in the request."
    loaded = formats.count(drafter.loaded_params)
    shared = "" if drafter.loaded_params == drafter.params else f", of which the engine loads {loaded}"
    return (
        f"The drafter is {drafter_name(drafter)}. It has {formats.count(drafter.params)} parameters at "
        f"{formats.significant(drafter.bits)} bits{shared}, and drafts up to {drafter.block_size} tokens."
    )


def _acceptance_text(acceptance: Acceptance) -> str:
    origin = _ORIGINS[acceptance.origin]
    if acceptance.is_measured and acceptance.draft_tokens not in acceptance.curves:
        origin = f"carried from your measurement at k = {', '.join(map(str, sorted(acceptance.curves)))}"
    elif acceptance.narrowing < 1:
        origin = f"which is {formats.ratio(acceptance.calibration, 3)} the estimate, as your other measurements suggest"
    return (
        f"The accepted length is {acceptance.length:.2f} at k = {acceptance.draft_tokens}, {origin}. It includes the "
        "bonus token, which the target adds in every round. Without that token, the acceptance rate is "
        f"{formats.percent(acceptance.kept_share)}."
    )
