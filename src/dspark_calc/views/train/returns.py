"""The section on what the money buys: the accepted length, and how it grows with the training."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from dspark_calc.acceptance import estimate_length
from dspark_calc.core.results import Changes
from dspark_calc.render.blocks import (
    Action,
    Axis,
    Block,
    Cell,
    Chart,
    Figure,
    Figures,
    Paragraph,
    Pieces,
    Point,
    Row,
    Section,
    Series,
    Table,
    gather,
)
from dspark_calc.render.formats import count, disk, duration, exact, money, percent, plural, significant
from dspark_calc.scenario import INPUTS, Scenario
from dspark_calc.serving import ServingPlan
from dspark_calc.training import TrainingPlan
from dspark_calc.training.fixes import levers_between
from dspark_calc.training.forecast import Forecaster
from dspark_calc.training.recipes import SAME_LENGTH, backed_epochs, recipe_steps, unbeaten
from dspark_calc.training.sweeps import Amount, other_amounts
from dspark_calc.views.lengths import estimate_blocks
from dspark_calc.views.serving_words import load, times, times_range
from dspark_calc.views.train.served import served_plan
from dspark_calc.views.train.words import (
    by_rule,
    cost_cell,
    describe,
    doubt_text,
    length_cell,
    length_column,
    length_span,
    length_text,
    time_cell,
)

_NEARLY_ALL = 0.95
_LEAST_SHARE = 0.8
_COLUMNS = ["Whole answer", "Time", "Cost"]


def returns_section(scenario: Scenario, plan: TrainingPlan, served: ServingPlan | None) -> Section:
    figures = Figures(list(_figures(scenario, plan, served)))
    return Section("returns", "What the money buys", [figures], partial(_returns, scenario, plan), not plan.runs)


def _figures(scenario: Scenario, plan: TrainingPlan, served: ServingPlan | None) -> Iterator[Figure]:
    workload = INPUTS["serving.workload"].options[scenario.serving.workload].partition(",")[0].lower()
    detail = f"{length_span(plan)}, on {workload} traffic at k = {plan.job.drafter.block_size}"
    yield Figure(
        "accepted_length", "Accepted length", plan.accepted_length, length_text(plan.accepted_length, 2), detail
    )
    if served and (gain := served.answer_range):
        detail = f"{times_range(gain.low, gain.high)}, {load(served)}"
        yield Figure("answer_speedup", "Whole answer", gain.middle, times(gain.middle), detail)


def _returns(scenario: Scenario, plan: TrainingPlan) -> Pieces[Sequence[Block]]:
    amounts = yield from gather(other_amounts(scenario))
    blocks: list[Block] = [Paragraph(_advice(plan, amounts))]
    if plan.total_seconds:
        blocks.append(_chart(scenario, plan, amounts))
    numbers = partial(_amounts_table, scenario, plan, amounts)
    blocks.append(Section("amounts", "The chart's numbers", later=numbers, folded=True))
    estimate = estimate_length(scenario, plan.job.target, plan.job.drafter, plan.budget)
    origin = estimate_blocks(estimate, estimate.draft_tokens)
    blocks.append(Section("length-steps", "Where the accepted length comes from", origin, folded=True))
    if plan.runs and plan.total_seconds and not by_rule(plan):
        blocks.append(Section("recipes", "Better value", later=partial(_better_value, scenario, plan), folded=True))
    return blocks


def _spent(plan: TrainingPlan) -> float:
    """Without a price, or at a price of 0, GPU hours stand in for money."""
    return plan.total_cost or plan.gpu_hours or 0


def _spent_text(start: TrainingPlan, spent: float) -> str:
    return money(spent) if start.total_cost else f"{duration(3600 * spent)} of GPU time"


def _amount_text(plan: TrainingPlan) -> str:
    return f"{count(plan.job.data.samples)} samples for {plural(plan.job.data.epochs, 'epoch')}"


def _advice(plan: TrainingPlan, amounts: Sequence[Amount]) -> str:
    """Where more money stops paying: what far less would give, and what twice the data would add."""
    sentences = []
    nearly = (
        other
        for other in (one.plan for one in amounts)
        if other.accepted_length >= _NEARLY_ALL * plan.accepted_length
        if backed_epochs(other.job.data.samples, other.job.data.epochs) == other.job.data.epochs
    )
    cheapest = min(nearly, key=_spent, default=plan)
    if _spent(cheapest) < 0.8 * _spent(plan):
        sentences.append(
            f"{_amount_text(cheapest)} would reach {percent(cheapest.accepted_length / plan.accepted_length)} of this "
            f"length for {_spent_text(plan, _spent(cheapest))}."
        )
    for twice in (one.plan for one in amounts if one.plan.job.data.samples == 2 * plan.job.data.samples):
        more = f" for {_spent_text(plan, _spent(twice) - _spent(plan))} more" if _spent(plan) else ""
        gain = twice.accepted_length / plan.accepted_length - 1
        sentences.append(
            f"Twice the samples would add {percent(gain, 1) if gain >= 0.005 else 'next to nothing'}{more}."
        )
    return " ".join(sentences)


def _chart(scenario: Scenario, plan: TrainingPlan, amounts: Sequence[Amount]) -> Chart:
    def line(along: str, *, band: bool) -> list[Point]:
        others = [_point(one.plan, one.changes, band) for one in amounts if one.along == along]
        return sorted([*others, _point(plan, {}, band)], key=lambda point: point.x)

    data = plan.job.data
    by_samples = line("samples", band=True)
    from_scratch = [] if scenario.training.start_from else _measured_runs(scenario, plan)
    runs = [point for point in from_scratch if by_samples[0].x / 2 <= point.x <= 2 * by_samples[-1].x]
    series = [
        Series(f"Along samples, at {plural(data.epochs, 'epoch')}", by_samples),
        Series(f"Along epochs, on {count(data.samples)} samples", line("epochs", band=False), "dashed"),
        Series("Your plan", [Point(_spent(plan), plan.accepted_length, "Your plan", labelled=True)], "dots"),
        Series("Published runs, brought to your drafter, traffic and prices", runs, "rings", quiet=True),
    ]
    budget_usd = scenario.training.budget_usd if plan.total_cost else None
    spent = Axis("Dollars" if plan.total_cost else "GPU hours", log=True, rule=budget_usd, rule_label="Budget")
    title = f"Accepted length against {'cost' if plan.total_cost else 'GPU time'}"
    return Chart(title, spent, Axis("Accepted length"), [each for each in series if each.points])


def _point(plan: TrainingPlan, changes: Changes, band: bool) -> Point:
    low, high = (plan.accepted_length_low, plan.accepted_length_high) if band else (None, None)
    label = f"{_amount_text(plan)}: {length_text(plan.accepted_length)}"
    return Point(
        _spent(plan), plan.accepted_length, label, False, low, high, changes if changes and plan.runs else None
    )


def _measured_runs(scenario: Scenario, plan: TrainingPlan) -> Iterator[Point]:
    """Each where its samples and epochs would stand on this plan's bill."""
    # Loaded only here, which keeps the catalog of runs out of the first answer.
    from dspark_calc.acceptance.runs import comparable_runs

    forecaster = Forecaster(plan)
    for run in comparable_runs(scenario, plan.job.target, plan.job.drafter, plan.budget):
        forecast = forecaster.at(round(run.samples * min(run.epochs, 1)), max(round(run.epochs), 1))
        spent = forecast.usd if plan.total_cost else plan.gpus * forecast.seconds / 3600
        amount = f"{count(run.samples)} samples, {significant(run.epochs)} epochs"
        yield Point(spent, run.length, f"{run.label}: {amount}, measured at {length_text(run.measured)}")


def _amounts_table(scenario: Scenario, start: TrainingPlan, amounts: Sequence[Amount]) -> Pieces[Sequence[Block]]:
    plans = sorted([({}, start), *((one.changes, one.plan) for one in amounts)], key=lambda pair: _spent(pair[1]))
    rows = yield from gather(
        _row(scenario, start, [exact(plan.job.data.samples), exact(plan.job.data.epochs)], changes, plan)
        for changes, plan in plans
    )
    return [Table("", ["Samples", "Epochs", length_column(start), *_COLUMNS], rows, text_columns=())]


def _better_value(scenario: Scenario, start: TrainingPlan) -> Pieces[Sequence[Block]]:
    """Decide's own recipes: those that cost less than this plan, and that no other beats."""
    inputs, available = scenario.training, scenario.decide.samples_available
    samples = scenario.data.samples if available is None else available
    found = yield from gather(
        recipe_steps(scenario, most_samples=samples, start_from=inputs.start_from, regenerate=inputs.regenerate)
    )
    cheaper = (
        each
        for each in found
        if each and each.cost < (start.total_cost or math.inf) and levers_between(start, each.plan)
        if each.accepted_length >= _LEAST_SHARE * start.accepted_length
    )
    offers = unbeaten(cheaper, cost=lambda each: each.cost, gain=lambda each: each.accepted_length, margin=SAME_LENGTH)
    if not offers:
        return [Paragraph("No other recipe comes near this accepted length for less.")]
    rows = [_row(scenario, start, ["As entered"], {}, start)]
    for offer in reversed(offers):
        detail = ". ".join(filter(None, [f"{disk(offer.disk_bytes)} on disk", doubt_text(offer.plan)]))
        change = Cell(f"Use {describe(levers_between(start, offer.plan), offer.plan)}", detail=detail)
        rows.append(_row(scenario, start, [change], offer.changes, offer.plan))
        yield
    return [
        Paragraph("From the same search as Decide's: GPUs, trainer, capture, depth, vocabulary, samples and epochs."),
        Table("", ["Change", length_column(start), *_COLUMNS], rows),
    ]


def _row(
    scenario: Scenario, start: TrainingPlan, names: Sequence[Cell | str], changes: Changes, plan: TrainingPlan
) -> Row:
    served = served_plan(scenario.changed(changes))
    speedup = times(served.answer_speedup, 2) if served and served.answer_speedup else "–"
    cells = [*names, length_cell(plan, start), speedup, time_cell(plan), cost_cell(plan)]
    return Row(cells, Action("Use", changes) if changes and plan.runs else None, current=not changes)
