"""The speeds, where a round's time goes, and the memory."""

from collections.abc import Iterator

from dspark_calc.catalog import load
from dspark_calc.catalog.hardware import LINKS
from dspark_calc.core.quantity import given
from dspark_calc.core.results import Breakdown, term_id
from dspark_calc.forward.timing import LAUNCHES, SAMPLING
from dspark_calc.render import formats
from dspark_calc.render.blocks import Bar, Block, Cell, Paragraph, Row, Section, Table, Terms
from dspark_calc.serving import ServingPlan
from dspark_calc.serving.deployment import UNEXPLAINED_STEP, Timing
from dspark_calc.serving.result import MeasuredRound
from dspark_calc.serving.rounds import DRAFTER_PASS, MARKOV_STEPS, OVERHEAD, ROLLBACK, TRIMMING
from dspark_calc.views import serving_words as words

_COLUMNS = ["Decoding", "Whole answer", "Decode tokens/s", "TPOT", "TTFT", "Tokens/s in all"]
_INVITATION = (
    "Enter the baseline speed, the speed with the drafter and the acceptance of that run. You get the round's real "
    "cost, the part that the model cannot explain, and the acceptance that would break even."
)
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
        rows.append(_timing_row(words.drafter_label(plan), speculative, plain, measured=plan.measurement is not None))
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
    yield "Drafting does not speed up prefill. TPOT includes other users' prefill, and TTFT is often off by half."
    if plan.baseline and plan.baseline.kind == "mtp":
        yield "This target has an MTP layer, a drafter that costs nothing to turn on, so that is your real baseline."
    if (pushed := plan.host_layers - plan.service.deployment.host_layers) > 0:
        yield f"The drafter's memory pushes {formats.plural(pushed, 'more layer')} to the host, and that is counted."
    if not plan.service.baselines:
        yield "Enter your baseline speed to anchor these."


def round_time(plan: ServingPlan) -> Section | None:
    plain, timing = plan.plain, plan.speculative
    if not (plan.round and plan.step and plan.break_even_length and plain and timing):
        return None
    drafted, verified, step = plan.acceptance.draft_tokens, plan.verified_tokens or 1, plan.step
    accepted = plan.acceptance.length_at(verified)
    seconds, step_seconds = accepted / timing.tokens_per_second_per_user, 1 / plain.tokens_per_second_per_user
    text = (
        f"A round drafts {formats.plural(drafted, 'token')} and verifies {'them' if verified == drafted else verified} "
        f"in one pass of the target. It takes {formats.duration(seconds)} and yields {accepted:.2f} tokens, with the "
        f"bonus token. Plain decoding needs {formats.duration(accepted * step_seconds)} for as many. It breaks even at "
        f"a length of {formats.tokens(plan.break_even_length)}, its cost in decode steps."
    )
    length = given("L", accepted, "accepted length, bonus token included")
    plain_step = given("T", step_seconds, "a decode step, s")
    whole_round = given("R", seconds, "a round, as you measured it, s" if plan.measurement else "a round, s")
    blocks: list[Block] = [
        Paragraph(text),
        Bar("One round", _drawn(plan.round, seconds)),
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
    if plan.service.timed:
        return "Your measured speeds have moved the round's cost, and narrowed the range."
    doubt = "" if plan.acceptance.is_measured else " The doubt about the estimated length widens it."
    return f"Given the accepted length, the range held about four in five published runs (see Accuracy).{doubt}"


def measured_round(plan: ServingPlan) -> Section | None:
    if not (plan.fits and plan.speculation):
        return None
    is_known = plan.measurement is not None and plan.acceptance.is_measured
    blocks = _round_cost(plan, plan.measurement) if plan.measurement and is_known else [Paragraph(_INVITATION)]
    folded = not is_known and plan.wide_check is None
    return Section("measured", "What a round really costs", [*blocks, *_wide_check(plan)], folded=folded)


def _round_cost(plan: ServingPlan, measured: MeasuredRound) -> list[Block]:
    steps, share = plan.break_even_length or 1, plan.break_even_kept_share or 0
    parts = {
        "Measured round": measured.round_seconds,
        "By the model": measured.modelled_round_seconds,
        "Unexplained": measured.unexplained_seconds,
    }
    rows = [
        Row([name, formats.duration(seconds, 3), f"{steps * seconds / measured.round_seconds:z.2f}".replace("-", "−")])
        for name, seconds in parts.items()
    ]
    needed = f"It breaks even at an acceptance rate of {formats.percent(share)}"
    text = (
        f"A round really costs {formats.significant(steps, 2)} decode steps. "
        f"{'No acceptance would break even' if share > 1 else needed}; yours is "
        f"{formats.percent(plan.acceptance.kept_share)}. The model alone expects "
        f"{words.times(measured.modelled_speedup, 2)}."
    )
    return [Paragraph(text), Table("", ["", "Time", "In decode steps"], rows)]


def _wide_check(plan: ServingPlan) -> list[Block]:
    users = plan.service.inputs.users
    text = (
        f"A check that needs no drafter: measure the baseline speed per user with {formats.plural(users, 'user')} and "
        f"with {users * (plan.acceptance.draft_tokens + 1):,}, since checking a draft is about as much work as serving "
        "that many."
    )
    if plan.wide_check is None:
        return [Paragraph(f"{text} Enter both under “I measured it”.")]
    note = "Within 8% (median) on 15 published cases, which were chosen after the fact and held no slowdown."
    return [
        Paragraph(f"{text} Your two speeds give about {words.times(plan.wide_check.total)}."),
        Terms("Speedup by the check", plan.wide_check, note=note),
    ]


def memory(plan: ServingPlan) -> Section:
    both = {"No drafter": plan.plain_memory} | ({"With the drafter": plan.memory} if plan.speculation else {})
    rows = [
        Row(
            [
                name,
                *map(formats.memory, (each.used.total, each.bytes_per_user)),
                *map(formats.exact, (each.max_users, each.max_users_as_started)),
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
    if plan.host_layers:
        on_host = Breakdown("memory_bytes", {"Weights and cache on the host": plan.memory.host_bytes})
        blocks.insert(1, Bar("Host memory", on_host, plan.memory.host_capacity_bytes, "RAM"))
    return Section("memory", "Memory", blocks, folded=plan.fits)


def slow_cases(plan: ServingPlan) -> Section | None:
    """The pipelines that were measured across machines, for a user whose link is as slow."""
    if not plan.deployment.cluster.has_slow_link:
        return None
    rows = []
    for run in load("serving_runs")["runs"]:
        serving = run.get("serving", {})
        if serving.get("split") == "pipeline" and "link" in serving:
            links = " and ".join(LINKS[link].name for link in serving["link"])
            cells: list[Cell | str] = [
                Cell(run["model"], href=run["source"], detail=f"{run['method']}, k = {serving['draft_tokens']}"),
                Cell(run["hardware"], detail=links),
                formats.significant(run["plain_tokens_per_second"]),
                words.speedup_cell(run["speedup"]),
            ]
            rows.append(Row(cells))
    table = Table("", ["Model", "Hardware", "Baseline tokens/s", "Speedup"], rows, text_columns=(0, 1))
    return Section("slow-links", "What others measured on pipelines", [table])
