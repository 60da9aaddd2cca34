"""Measuring it: what the user's measurements say, how to start each engine, and what makes a trial fair."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dspark_calc.catalog import load
from dspark_calc.catalog.hardware import LINKS
from dspark_calc.core.quantity import given
from dspark_calc.core.results import Breakdown, Changes
from dspark_calc.engines import Command
from dspark_calc.render import formats
from dspark_calc.render.blocks import (
    Action,
    Actions,
    Block,
    Bullets,
    Cell,
    Code,
    Paragraph,
    Pieces,
    Row,
    Section,
    Table,
    Terms,
)
from dspark_calc.scenario import INPUTS, Scenario
from dspark_calc.serving import ServingPlan
from dspark_calc.serving.acceptance import kept_share_of
from dspark_calc.serving.commands import launch_commands, trial_of
from dspark_calc.serving.result import Measurement
from dspark_calc.views import serving_words as words

_INVITATION = (
    "Enter the baseline speed, the speed with the drafter and the acceptance of that run. You get the round's real "
    "cost, the part that the model cannot explain, and the acceptance that would break even."
)
_FAIR_TRIAL = (
    "Replay your real tasks with and without the drafter, and with the built-in MTP if there is one.",
    "Keep the target, its weight format, the sampling settings, the prompt and answer lengths and the load the same.",
    "Warm up first, and repeat each run: a few percent is noise.",
    "Record whole-task time, failures and energy, not only tokens per second.",
    "Read the acceptance from the same run's log. A length near 1 means a mismatched drafter or a broken build.",
    "Check that nothing spills into host memory, and how many users still fit.",
    "Check three licences: the engine's, the target's and the drafter's (for Nemotron's, OpenMDW 1.1).",
)


def measured(plan: ServingPlan) -> Section | None:
    if not (plan.fits and plan.speculation):
        return None
    blocks = _round_cost(plan, plan.measurement) if plan.measurement else [Paragraph(_INVITATION)]
    is_open = plan.measurement is not None or plan.wide_check is not None
    return Section("measured", "I measured it", [*blocks, *_wide_check(plan)], folded=not is_open)


def _round_cost(plan: ServingPlan, measurement: Measurement) -> list[Block]:
    step = measurement.round_seconds / (plan.break_even_length or 1)
    parts = {
        "Measured round": measurement.round_seconds,
        "By the model": measurement.modelled_round_seconds,
        "Unexplained": measurement.unexplained_seconds,
    }
    rows = [
        Row([name, formats.duration(seconds, 3), f"{seconds / step:z.2f}".replace("-", "−")])
        for name, seconds in parts.items()
    ]
    share = plan.break_even_kept_share or 0
    needed = (
        "No acceptance would break even"
        if share > 1
        else f"It breaks even at an acceptance rate of {formats.percent(share)}"
    )
    text = (
        f"A round really costs {formats.significant(measurement.round_seconds / step, 2)} decode steps. {needed}; "
        f"yours is {formats.percent(plan.acceptance.kept_share)}. The model alone expects "
        f"{words.times(measurement.modelled_speedup, 2)}."
    )
    length = given("L", plan.acceptance.length, "accepted length, bonus token included")
    speed = given("v", length.value / measurement.round_seconds, "your speed with the drafter, tokens per second")
    real = Breakdown("seconds", {"Measured round": length / speed})
    return [Paragraph(text), Table("", ["", "Time", "In decode steps"], rows), Terms("Measured round", real)]


def _wide_check(plan: ServingPlan) -> list[Block]:
    users = plan.deployment.inputs.users
    wide = users * (plan.acceptance.draft_tokens + 1)
    text = (
        f"A check that needs no drafter: measure the baseline speed per user with {formats.plural(users, 'user')} and "
        f"with {wide:,}, since checking a draft is about as much work as serving that many."
    )
    if plan.wide_check is None:
        return [Paragraph(f"{text} Enter both under “I measured it”.")]
    note = "Within 8% (median) on 15 published cases, which were chosen after the fact and held no slowdown."
    return [
        Paragraph(f"{text} Your two speeds give about {words.times(plan.wide_check.total)}."),
        Terms("Speedup by the check", plan.wide_check, note=note),
    ]


def start(scenario: Scenario, plan: ServingPlan) -> Section:
    engine = plan.deployment.engine
    note = (
        f"Written for {engine.name} {engine.release}. Words in capitals stand for your own paths and addresses. The "
        "context and the limit on users are those of this load: raise them for your longest request and your peak."
    )
    refusal = f"{engine.name} cannot run this plan, so there is no command. The notice above says what can."

    def later() -> Pieces[Sequence[Block]]:
        yield
        commands = launch_commands(scenario, plan)
        return [*_code(commands), Paragraph(note, quiet=True)] if commands else [Paragraph(refusal)]

    return Section("launch", f"Start it in {engine.name}", later=later, folded=True)


def trial(scenario: Scenario, plan: ServingPlan) -> Section | None:
    def later() -> Pieces[Sequence[Block]]:
        yield
        return [*trial_blocks(scenario, plan), Paragraph("For a fair trial:"), Bullets(_FAIR_TRIAL)]

    return Section("trial", "Try it on your own prompts", later=later, folded=True) if plan.runs else None


def trial_blocks(scenario: Scenario, plan: ServingPlan, changes: Changes | None = None) -> list[Block]:
    """The commands, and where their output goes. Empty where the engine cannot run the plan.

    `changes` made this scenario from the user's. Output belongs to the drafter that is chosen when it is pasted.
    """
    if not (found := trial_of(scenario, plan)):
        return []
    numbered = [replace(each, title=f"{number}. {each.title}") for number, each in enumerate(found.commands, 1)]
    paste = f"Paste {found.paste} into “{INPUTS[found.field].label}”, in Serve ({found.field})."
    button = Action("Paste the result", changes or {}, view="serve", focus=found.field)
    return [*_code(numbered), Paragraph(paste), Actions([button])]


def _code(commands: Iterable[Command]) -> Iterator[Block]:
    for command in commands:
        yield Code(command.title, command.text)
        if command.note:
            yield Paragraph(command.note, quiet=True)


def slow_cases(plan: ServingPlan) -> Section | None:
    """The measured pipelines, for a user whose link is as slow as theirs."""
    if not plan.deployment.cluster.has_slow_link:
        return None
    runs = [run for run in load("serving_runs")["runs"] if run.get("serving", {}).get("split") == "pipeline"]
    columns = [
        "Model",
        "Hardware",
        "Links",
        "Drafter",
        "Baseline tokens/s",
        "Speedup",
        "Accepted",
        "Round, in decode steps",
    ]
    rows = []
    for run in runs:
        speedup = run["speedup"]
        length, drafted = run["serving"]["accepted_length"], run["serving"]["draft_tokens"]
        cells = [
            Cell(run["model"], href=run["source"]),
            run["hardware"],
            " and ".join(LINKS[link].name for link in run["serving"]["link"]),
            f"{run['method']}, k = {drafted}",
            formats.significant(run["plain_tokens_per_second"]),
            words.speedup_cell(speedup),
            formats.percent(kept_share_of(length, drafted)),
            f"{length / speedup:.2f}",
        ]
        rows.append(Row(cells))
    return Section("slow-links", "What others measured on pipelines", [Table("", columns, rows, (0, 1, 2, 3))])
