"""The speeds, where a round's time goes, and the memory."""

from collections.abc import Iterator

from dspark_calc.core.quantity import given
from dspark_calc.core.results import Breakdown, term_id
from dspark_calc.forward.timing import LAUNCHES, SAMPLING
from dspark_calc.render import formats
from dspark_calc.render.blocks import Bar, Block, Cell, Paragraph, Row, Section, Table, Terms
from dspark_calc.serving import ServingPlan
from dspark_calc.serving.deployment import UNEXPLAINED_STEP, Timing
from dspark_calc.serving.rounds import DRAFTER_PASS, MARKOV_STEPS, OVERHEAD, ROLLBACK, TRIMMING
from dspark_calc.views import serving_words as words

_COLUMNS = ["Decoding", "Whole answer", "Decode tokens/s", "TPOT", "TTFT", "Tokens/s in all"]
_DRAWN_AS = {
    **dict.fromkeys((LAUNCHES.id, SAMPLING.id, UNEXPLAINED_STEP.id), "Rest of the target's pass"),
    **dict.fromkeys((DRAFTER_PASS.id, MARKOV_STEPS.id), "Drafting"),
    **dict.fromkeys((OVERHEAD.id, ROLLBACK.id, TRIMMING.id), "Engine overhead"),
}


def speed(plan: ServingPlan) -> Section | None:
    if plan.plain is None:
        return None
    inputs, plain = plan.deployment.inputs, plan.plain
    rows = [_timing_row("No drafter", plain, plain, measured=plan.service.plain_basis == "measured")]
    if plan.baseline:
        rows.append(_timing_row(words.baseline_label(plan), plan.baseline.timing, plain))
    terms = [Terms("Whole answer, without a drafter", plain.answer)]
    if plan.speculation and (speculative := plan.speculative):
        name = f"With the drafter, k = {plan.acceptance.draft_tokens}"
        rows.append(_timing_row(name, speculative, plain, measured=plan.measurement is not None))
        terms.append(Terms("Whole answer, with the drafter", speculative.answer))
    terms.append(Terms("TTFT", (plan.speculative or plain).first_token))
    caption = f"A prompt of {inputs.prompt_tokens:,} tokens and an answer of {inputs.answer_tokens:,}"
    blocks: list[Block] = [Table(caption, _COLUMNS, rows), Paragraph(" ".join(_speed_notes(plan)), quiet=True)]
    workings = Section("speed-terms", "The workings", terms, folded=True)
    return Section("speed", "With and without the drafter", [*blocks, workings])


def _timing_row(name: str, timing: Timing, plain: Timing, *, measured: bool = False) -> Row:
    gain = plain.answer_seconds / timing.answer_seconds
    return Row(
        [
            name,
            Cell(formats.duration(timing.answer_seconds), detail="" if timing is plain else words.times(gain, 2)),
            words.speed(timing.tokens_per_second_per_user, measured=measured),
            formats.duration(timing.tpot_seconds),
            formats.duration(timing.first_token_seconds),
            words.speed(timing.tokens_per_second, measured=measured),
        ]
    )


def _speed_notes(plan: ServingPlan) -> Iterator[str]:
    yield "No drafter speeds up prefill. TPOT includes other users' prefill, and TTFT is often off by half."
    if plan.baseline and plan.baseline.kind == "mtp":
        yield "This target has an MTP layer, a drafter that costs nothing to turn on, so that is your real baseline."
    if not plan.service.baselines:
        yield "Enter your baseline speed to anchor these."


def round_time(plan: ServingPlan) -> Section | None:
    if not (plan.round and plan.step and plan.break_even_length):
        return None
    drafted, verified, step = plan.acceptance.draft_tokens, plan.verified_tokens or 1, plan.step
    seconds, accepted = plan.break_even_length * step.total, plan.acceptance.length_at(verified)
    text = (
        f"A round drafts {formats.plural(drafted, 'token')} and verifies {'them' if verified == drafted else verified} "
        f"in one pass of the target. It takes {formats.duration(seconds)} and yields {accepted:.2f} tokens, with the "
        f"bonus token. It breaks even at {formats.tokens(plan.break_even_length)}, its cost in decode steps."
    )
    length = given("L", accepted, "accepted length, bonus token included")
    plain_step = given("T", step.total, "a decode step, s")
    whole_round = given("R", seconds, "a round, as you measured it, s" if plan.measurement else "a round, s")
    blocks: list[Block] = [
        Paragraph(text),
        Bar("One round", _drawn(plan.round, seconds), accepted * step.total, "break-even"),
        Terms("Speedup", Breakdown("ratio", {"Speedup": length * plain_step / whole_round}), note=_range_note(plan)),
        Terms("A round, by the model", plan.round),
        Terms("A decode step", step),
    ]
    return Section("round", "Where a round's time goes", blocks, folded=True)


def _drawn(modelled: Breakdown, seconds: float) -> Breakdown:
    """Few enough parts to tell apart by colour, adding up to the real round even where that beat the model."""
    parts: dict[str, float] = {}
    for name in modelled.terms:
        part = _DRAWN_AS.get(term_id(name), name)
        parts[part] = parts.get(part, 0) + modelled[name] * min(seconds / modelled.total, 1)
    unexplained = round(seconds - modelled.total, 9)
    return Breakdown("seconds", parts | ({"Unexplained": unexplained} if unexplained > 0 else {}))


def _range_note(plan: ServingPlan) -> str:
    if plan.measurement:
        return "The range is the spread that one study saw between repeats of a run."
    doubt = "" if plan.acceptance.is_measured else " The doubt about the estimated length widens it."
    return f"Given the accepted length, the range held about four in five published runs (see Accuracy).{doubt}"


def memory(plan: ServingPlan) -> Section:
    both = {"No drafter": plan.plain_memory} | ({"With the drafter": plan.memory} if plan.speculation else {})
    rows = [
        Row(
            [
                name,
                *map(formats.memory, (each.used.total, each.bytes_per_user)),
                *map(formats.exact, (each.max_users, each.max_users_by_default)),
            ]
        )
        for name, each in both.items()
    ]
    columns = ["Decoding", "At this load", "For each user", "Users that fit", "In the engine's default share"]
    blocks: list[Block] = [
        Bar("Over all devices", plan.memory.used, plan.memory.capacity_bytes, "capacity"),
        Table("", columns, rows),
        Terms(
            "Memory", plan.memory.used, note="Every user is counted at the end of an answer, and shares no KV cache."
        ),
    ]
    return Section("memory", "Memory", blocks, folded=plan.fits)
