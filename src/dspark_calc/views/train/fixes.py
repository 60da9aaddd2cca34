"""The sections that say what to change: make it fit, and what a disk or a budget buys."""

from collections.abc import Sequence
from functools import partial

from dspark_calc.render.blocks import Action, Block, Cell, Paragraph, Pieces, Row, Section, Table, gather
from dspark_calc.render.formats import apart, disk, exact, memory, money, typed
from dspark_calc.scenario import Scenario
from dspark_calc.training import Allowance, Fix, TrainingPlan
from dspark_calc.training.fixes import best_fixes, needs_fixing, search_fixes
from dspark_calc.training.sweeps import limits_of, search_allowances
from dspark_calc.views.train.words import cost_cell, describe, doubt_text, length_cell, length_column, time_cell

_NONE_FITS = "No change of a few settings makes this fit. Try a smaller target or drafter, or more disk."
_NONE_RUNS = "No change of a few settings makes this run with a trainer as shipped. The notices above say why."


def fix_sections(scenario: Scenario, plan: TrainingPlan) -> list[Section]:
    title = "Leave room to spare" if plan.runs else "Make it run" if plan.fits and plan.disk_fits else "Make it fit"
    return [Section("fix", title, later=partial(_fixes, scenario, plan))] if needs_fixing(plan) else []


def _fixes(scenario: Scenario, start: TrainingPlan) -> Pieces[Sequence[Block]]:
    fixes = best_fixes(start, (yield from gather(search_fixes(scenario))))
    if not fixes:
        return [
            Paragraph(
                _NONE_FITS if start.supported and (start.tight or not (start.fits and start.disk_fits)) else _NONE_RUNS
            )
        ]
    rows = [Row([Cell("As entered", detail=_sizes(start)), *_effects(start, start)], current=True)]
    rows += [Row([_change(fix), *_effects(start, fix.plan)], Action("Apply", fix.changes)) for fix in fixes]
    return [
        Paragraph("Each of these runs. Those on your own hardware come first, by their predicted accepted length."),
        Table("", ["Change", length_column(start), "Time", "Cost"], rows),
    ]


def _change(fix: Fix) -> Cell:
    detail = ". ".join(filter(None, [_sizes(fix.plan), doubt_text(fix.plan)]))
    return Cell(f"Use {describe(fix.levers, fix.plan)}", detail=detail)


def _sizes(plan: TrainingPlan) -> str:
    needed, capacity = apart(plan.peak_memory_bytes, plan.capacity_bytes, memory)
    return f"{needed} of {capacity} a GPU, {disk(plan.disk_bytes)} on disk"


def _effects(start: TrainingPlan, plan: TrainingPlan) -> list[Cell]:
    return [length_cell(plan, start), time_cell(plan), cost_cell(plan)]


def allowance_sections(scenario: Scenario, plan: TrainingPlan) -> list[Section]:
    limits = limits_of(plan)
    title = f"Samples for your {' and '.join(limits)}"
    return (
        [Section("samples", title, later=partial(_allowances, scenario, plan), folded=not plan.over_budget)]
        if limits
        else []
    )


def _allowances(scenario: Scenario, start: TrainingPlan) -> Pieces[Sequence[Block]]:
    rows = [_allowance_row(start, allowance) for allowance in (yield from gather(search_allowances(scenario)))]
    return [Table("With all else as entered", ["Limit", "Samples", "Time", "Cost", length_column(start)], rows)]


def _allowance_row(start: TrainingPlan, allowance: Allowance) -> Row:
    inputs = start.job.inputs
    if allowance.limit == "disk":
        limit = f"{typed(inputs.disk_tb or 0, 'TB')} of disk"
    else:
        limit = f"A budget of {money(inputs.budget_usd or 0, digits=None)}"
    if allowance.plan is None:
        return Row([limit, Cell("not one batch", tone="bad"), "–", "–", "–"])
    cells: list[Cell | str] = [
        limit,
        exact(allowance.samples),
        time_cell(allowance.plan),
        cost_cell(allowance.plan),
        length_cell(allowance.plan, start),
    ]
    return Row(cells, Action("Use", {"data.samples": allowance.samples}))
