"""The sections on time and money."""

from collections.abc import Sequence
from functools import partial

from dspark_calc.render.blocks import Action, Actions, Bar, Block, Cell, Paragraph, Pieces, Row, Section, Table, Terms
from dspark_calc.render.formats import disk, duration, exact, flops, memory, money, ratio, significant, span, typed
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.training import TrainingPlan
from dspark_calc.training.edits import with_trainer
from dspark_calc.training.estimate import Estimate, RunTiming, Stage
from dspark_calc.training.plan import try_plan
from dspark_calc.training.rule_of_thumb import estimate_by_rule
from dspark_calc.training.trainers import REFERENCE_TRAINER, TRAINERS
from dspark_calc.views.train.words import UNKNOWN, by_rule, traced, trainer_name

_SIDES = {"gpu": "on each training GPU", "disk": "reading the cache", "capture": "on the target's GPUs"}


def time_section(scenario: Scenario, plan: TrainingPlan) -> Section:
    workings, timing = plan.workings, plan.workings.timing
    blocks: list[Block] = [Bar("The whole run", timing.stages)] if timing else []
    if not by_rule(plan):
        blocks.append(_stage_table(plan))
    if timing:
        blocks.append(Paragraph(_pace(plan, timing)))
    title = "Why a real trainer differs" if by_rule(plan) else "Why the rule of thumb differs"
    blocks.append(Section("rule-of-thumb", title, later=partial(_other_estimate, scenario, plan), folded=True))
    if timing:
        blocks.append(Terms("How the time is computed", timing.stages, note=_how_sure(plan, timing)))
        blocks += [Terms(f"One step, {_SIDES[name]}", side) for name, side in timing.step_sides.items()]
    blocks += [
        Terms("Matmul FLOPs of one micro-step", workings.micro_step_flops, traced(plan)),
        Terms("FLOPs of the whole run", workings.run_flops),
    ]
    return Section("time", "Time", blocks, folded=True)


def _stage_table(plan: TrainingPlan) -> Table:
    columns = ["Stage", "Time", "GPUs", "Memory per GPU", "Disk"]
    return Table("", columns, [_stage_row(stage) for stage in plan.stages])


def _stage_row(stage: Stage) -> Row:
    time = span(stage.seconds.low, stage.seconds.high, duration) if stage.seconds else UNKNOWN
    held = "–" if stage.memory_bytes is None else memory(stage.memory_bytes)
    return Row(
        [
            stage.name.capitalize() + (" (rough)" if stage.name == "regenerate" else ""),
            "while training" if stage.alongside else time,
            exact(stage.gpus),
            Cell(held) if stage.fits else Cell(f"{held}: too much", tone="bad"),
            disk(stage.disk_bytes) if stage.disk_bytes else "–",
        ]
    )


def _pace(plan: TrainingPlan, timing: RunTiming) -> str:
    sides = " and ".join(
        f"{duration(side.total * plan.steps)} {_SIDES[name]}" for name, side in timing.step_sides.items()
    )
    work = f"{flops(plan.workings.run_flops.total, 2)} in all"
    if timing.measured_step_seconds:
        return f"{exact(plan.steps)} steps of {typed(timing.measured_step_seconds, 's')}, as you measured; {work}."
    steps = f"{exact(plan.steps)} steps of {duration(plan.step_seconds or 0)}"
    overlap = " The two overlap, so the slower sets the pace." if len(timing.step_sides) > 1 else ""
    return f"{steps}; {work}. Training takes {sides}.{overlap}"


def _other_estimate(scenario: Scenario, plan: TrainingPlan) -> Pieces[Sequence[Block]]:
    """The rule of thumb beside a real trainer, or the paper's trainer beside the rule."""
    yield
    changes = with_trainer(scenario, REFERENCE_TRAINER.id)
    other = try_plan(scenario, changes) if by_rule(plan) else estimate_by_rule(plan.job)
    if other is None:
        return []
    rule, real = (plan, other) if by_rule(plan) else (other, plan)
    time = "" if other.total_seconds is None else f"{duration(other.total_seconds)} and "
    subject = (
        f"{trainer_name(real)} would need" if by_rule(plan) else "The rule of thumb (6 × parameters × positions) says"
    )
    text = (
        f"{subject} {time}{memory(other.peak_memory_bytes)}. The rule caps the anchors at what a sample holds, and "
        f"leaves out the output head, its logits and the memory traffic: {trainer_name(real)} does "
        f"{ratio(_drafter_flops(real) / _drafter_flops(rule))} its training FLOPs."
    )
    if by_rule(plan) and isinstance(real, TrainingPlan) and real.supported:
        return [Paragraph(text), Actions([Action(f"Use {trainer_name(real)}", as_edit(scenario, changes))])]
    return [Paragraph(text)]


def _drafter_flops(plan: Estimate) -> float:
    return plan.workings.run_flops.total - plan.workings.run_flops.get("target")


def _how_sure(plan: TrainingPlan, timing: RunTiming) -> str:
    if by_rule(plan):
        return "The rule has no measured error, so it has no range."
    if timing.measured_step_seconds:
        return "Training follows your measured step, give or take 5%. The other stages are still estimates."
    if TRAINERS[plan.trainer].is_measured(plan.job):
        return "The range of a step covers every measured run on the Accuracy view. The other stages are less sure."
    return (
        f"No measured run backs {trainer_name(plan)} with these settings on this hardware, so the range is widened by "
        "judgement. Enter a measured step under Calibrate to narrow it."
    )


def money_section(plan: TrainingPlan) -> Section:
    if plan.bill is None:
        hours = "" if plan.gpu_hours is None else f" The run takes about {significant(plan.gpu_hours, 2)} GPU hours."
        asked = Paragraph(f"The bill needs the figure that is asked for above.{hours}")
        return Section("money", "Money", [asked], folded=True)
    blocks: list[Block] = [
        Bar("The bill", plan.bill, plan.job.inputs.budget_usd, "Budget"),
        Paragraph(f"About {significant(plan.gpu_hours or 0, 2)} GPU hours {_prices(plan)}", quiet=True),
        Terms("How the bill is computed", plan.bill, note="It leaves out failed runs, start-up and tax."),
    ]
    return Section("money", "Money", blocks, folded=True)


def _prices(plan: TrainingPlan) -> str:
    inputs, device = plan.job.inputs, plan.job.machine.device
    if inputs.ownership == "owned":
        disks = "" if inputs.storage_usd_per_tb_month else ", and your own disks cost no rent"
        return f"of electricity at full power. The rest of the machine is left out{disks}."
    if inputs.gpu_usd_per_hour is not None or device.usd_per_hour is None:
        return "at your price."
    price = f"at {money(device.usd_per_hour, digits=None)}, the median of providers on {device.price_date}"
    low, high = device.usd_per_hour_low, device.usd_per_hour_high
    if not (low and high and low < high):
        return f"{price}."
    return (
        f"{price}. They asked {money(low, digits=None)} to {money(high, digits=None)}; enter yours to narrow the range."
    )
