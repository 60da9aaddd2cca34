"""The section that sets this scenario on every device and trainer."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from dspark_calc.catalog.hardware import DEVICES
from dspark_calc.render.blocks import (
    Action,
    Actions,
    Axis,
    Block,
    Cell,
    Chart,
    Paragraph,
    Pieces,
    Point,
    Row,
    Section,
    Series,
    Table,
    gather,
)
from dspark_calc.render.formats import disk, duration, exact, memory, money, plural, span, typed
from dspark_calc.scenario import Scenario
from dspark_calc.training import Alternative, Comparison, TrainingPlan
from dspark_calc.training.compare import comparison_of, search_alternatives
from dspark_calc.training.trainers import trainer_or_reference
from dspark_calc.views.train.words import (
    cost_cell,
    doubt_text,
    gpu_counts,
    hardware,
    length_cell,
    time_cell,
    trainer_name,
)

_COLUMNS = ["Device", "Trainer", "Runs?", "GPUs", "Time", "Cost", "Accepted length", "Memory", "Disk"]
_NOTE = (
    "Other devices are rented at their listed price, and PCIe cards stay within one machine. Only plans that have "
    "memory to spare and keep your predicted accepted length count as best."
    " No measured time backs any device but the H100 and H200."
)
_MEASURED_NOTE = " Your measured step also scales the other rows for this device and trainer, but no others."


def compare_section(scenario: Scenario, plan: TrainingPlan) -> Section:
    days = scenario.training.deadline_days
    title = (
        "Other GPUs and trainers" if days is None else f"The cheapest way within {typed(days)} day{'s' * (days != 1)}"
    )
    return Section("compare", title, later=partial(_comparison, scenario, plan), folded=days is None)


def _comparison(scenario: Scenario, start: TrainingPlan) -> Pieces[Sequence[Block]]:
    comparison = comparison_of((yield from gather(search_alternatives(scenario))))
    everything, inputs = comparison.alternatives, scenario.training
    trainer, table = trainer_or_reference(inputs.trainer), partial(_table, start)
    on_device = [one for one in everything if one.plan.job.inputs.device == inputs.device]
    with_trainer = [one for one in everything if one.plan.trainer == trainer.id]
    blocks = [*_recommendation(scenario, start, comparison), _chart(start, comparison)]
    # A plan that carries a warning can beat the recommended one, which still belongs in this table.
    best = {id(one): one for one in (*comparison.best, comparison.recommended) if one}
    if best:
        blocks.append(_without(table("The best trade-offs", list(best.values())), "Memory", "Disk"))
    trainers = table(f"Every trainer on the {DEVICES[inputs.device].name}", on_device)
    timing = start.workings.timing
    measured = start.job.step_scale != 1 or (timing and timing.measured_step_seconds)
    blocks += [_without(trainers, "Device"), Paragraph(_NOTE + (_MEASURED_NOTE if measured else ""), quiet=True)]

    def folded(id: str, title: str, alternatives: Sequence[Alternative]) -> Section:
        def later() -> Pieces[Sequence[Block]]:
            yield
            return [
                table("", sorted(alternatives, key=lambda one: (not one.plan.runs, one.plan.total_cost or math.inf)))
            ]

        return Section(id, title, later=later, folded=True)

    return [
        *blocks,
        folded("devices", f"Every device with {trainer.name}", with_trainer),
        folded("pairs", "Every device with every trainer", everything),
    ]


def _recommendation(scenario: Scenario, start: TrainingPlan, comparison: Comparison) -> list[Block]:
    timed = scenario.training.deadline_days is not None
    pick = comparison.recommended or next(iter(comparison.best), None)
    if pick is None:
        return [Paragraph("No device and trainer runs this plan at a known price. The tables say why.")]
    if not pick.on_time:
        lead = "Nothing meets the deadline. The fastest is"
    else:
        cheaper = any(
            one.on_time and (one.plan.total_cost or 0) < (pick.plan.total_cost or 0) for one in comparison.best
        )
        scope = "to finish in time" if timed else f"with {plural(scenario.training.count, 'training GPU')}"
        lead = f"The cheapest way {scope}{' that carries no warning' if cheaper else ''} is"
    plan, seconds, cost = pick.plan, pick.plan.seconds_range, pick.plan.cost_range
    text = f"{lead} {_trainer(start, pick)} on {hardware(plan)}"
    if seconds and cost:
        text += (
            f": about {duration(seconds.middle)} ({span(seconds.low, seconds.high, duration)}) "
            f"and {money(cost.middle)} ({span(cost.low, cost.high, money)})"
        )
    text += "." if timed else ". Enter a deadline under Money to compare GPU counts too."
    return [Paragraph(text), *([Actions([Action("Use this plan", pick.changes)])] if pick.changes else [])]


def _trainer(start: TrainingPlan, one: Alternative) -> str:
    """With whatever else the row changes."""
    inputs, details = one.plan.job.inputs, []
    if inputs.capture != start.job.inputs.capture:
        details.append(inputs.capture)
    if inputs.anchors != start.job.inputs.anchors:
        details.append(f"{exact(inputs.anchors)} anchors")
    return trainer_name(one.plan) + (f" ({', '.join(details)})" if details else "")


def _table(start: TrainingPlan, caption: str, alternatives: Sequence[Alternative]) -> Table:
    return Table(caption, _COLUMNS, [_row(start, one) for one in alternatives], (0, 1, 2), sortable=True)


def _without(table: Table, *columns: str) -> Table:
    kept = [index for index, column in enumerate(table.columns) if column not in columns]
    return replace(
        table,
        columns=[table.columns[index] for index in kept],
        rows=[replace(row, cells=[row.cells[index] for index in kept]) for row in table.rows],
        text_columns=tuple(place for place, index in enumerate(kept) if index in table.text_columns),
    )


def _row(start: TrainingPlan, one: Alternative) -> Row:
    plan = one.plan
    cells: list[Cell | str] = [
        plan.job.machine.device.name,
        _trainer(start, one),
        _verdict(one),
        Cell(gpu_counts(plan), plan.gpus),
        time_cell(plan),
        cost_cell(plan),
        length_cell(plan, start),
        Cell(memory(plan.peak_memory_bytes), plan.peak_memory_bytes),
        Cell(disk(plan.disk_bytes), plan.disk_bytes),
    ]
    return Row(cells, Action("Use", one.changes) if _is_offered(one) else None, current=not one.changes)


def _is_offered(one: Alternative) -> bool:
    """One that is short of memory or disk still is, as Make it fit can take it from there."""
    return bool(one.changes) and one.plan.supported


def _verdict(one: Alternative) -> Cell:
    plan = one.plan
    if not plan.runs:
        causes = {"Unsupported": plan.supported, "No: memory": plan.fits, "No: disk": plan.disk_fits}
        return Cell(next((cause for cause, fine in causes.items() if not fine), "No"), tone="bad")
    if not (plan.is_safe or plan.tight):
        return Cell("Too many for one machine", tone="bad")
    if plan.total_seconds is not None and not one.on_time:
        return Cell("Too slow", tone="caution")
    return Cell(doubt_text(plan), tone="caution") if one.doubts else Cell("Yes", tone="good")


def _chart(start: TrainingPlan, comparison: Comparison) -> Chart:
    # A logarithmic axis has no place for a cost of 0.
    priced = [one for one in comparison.alternatives if one.plan.total_cost and one.plan.total_seconds]
    best = {id(one) for one in comparison.best}

    def points(alternatives: list[Alternative], *, labelled: bool = False) -> list[Point]:
        return [
            Point(
                (one.plan.total_seconds or 0) / 86400,
                one.plan.total_cost or 0,
                f"{hardware(one.plan)}, {_trainer(start, one)}",
                labelled,
                changes=one.changes if _is_offered(one) else None,
            )
            for one in alternatives
        ]

    series = [
        Series("Best trade-offs", points([one for one in priced if id(one) in best]), "dots"),
        Series("Runs", points([one for one in priced if one.eligible and id(one) not in best]), "dots"),
        Series(
            "Runs, to a shorter length", points([one for one in priced if one.plan.runs and not one.eligible]), "rings"
        ),
        Series("Does not fit or run", points([one for one in priced if not one.plan.runs]), "rings", quiet=True),
        Series("Your plan", points([one for one in priced if not one.changes], labelled=True), "dots"),
    ]
    days = Axis("Days", log=True, rule=start.job.inputs.deadline_days, rule_label="Deadline")
    dollars = Axis("Dollars", log=True, rule=start.job.inputs.budget_usd, rule_label="Budget")
    return Chart("Cost against time", days, dollars, [each for each in series if each.points])
