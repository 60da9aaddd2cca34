"""Phrases and table cells that several parts of the Train view share."""

from collections.abc import Sequence

from dspark_calc.core.results import Certainty
from dspark_calc.render.blocks import Cell
from dspark_calc.render.formats import duration, exact, money, plural, span
from dspark_calc.scenario.training import TRAINER_NAMES
from dspark_calc.training import TrainingPlan
from dspark_calc.training.estimate import Estimate
from dspark_calc.training.rule_of_thumb import RULE_OF_THUMB

UNKNOWN = "unknown"
_MUCH_SHORTER = 0.85
_DOUBTS = {
    "tight_fit": "Tight",
    "device": "Try it first",
    "flex_attention": "Test FlexAttention",
    "host_memory": "Check host RAM",
}


def by_rule(plan: TrainingPlan) -> bool:
    return plan.trainer == RULE_OF_THUMB


def traced(plan: TrainingPlan) -> Certainty:
    return "estimated" if by_rule(plan) else "traced"


def trainer_name(plan: Estimate) -> str:
    return TRAINER_NAMES[plan.trainer]


def gpu_counts(plan: TrainingPlan) -> str:
    """Such as "6 + 2", where two more GPUs run the target."""
    return " + ".join(exact(count) for count in (plan.job.inputs.count, plan.capture_gpus) if count)


def hardware(plan: TrainingPlan) -> str:
    return f"{exact(plan.gpus)} × {plan.job.machine.device.name}"


def time_cell(plan: TrainingPlan) -> Cell:
    return Cell(UNKNOWN if plan.total_seconds is None else duration(plan.total_seconds), plan.total_seconds)


def cost_cell(plan: TrainingPlan) -> Cell:
    return Cell(UNKNOWN if plan.total_cost is None else money(plan.total_cost), plan.total_cost)


def length_text(length: float, digits: int = 3) -> str:
    return f"{length:.{digits - 1}f}"


def length_column(plan: TrainingPlan) -> str:
    return f"Accepted length, k\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{plan.job.drafter.block_size}"


def length_span(plan: TrainingPlan) -> str:
    return span(plan.accepted_length_low, plan.accepted_length_high, lambda length: length_text(length, 2))


def length_cell(plan: TrainingPlan, start: TrainingPlan) -> Cell:
    much_shorter = plan.accepted_length < _MUCH_SHORTER * start.accepted_length
    return Cell(length_text(plan.accepted_length), plan.accepted_length, tone="caution" if much_shorter else "neutral")


def doubt_text(plan: TrainingPlan) -> str:
    """Why it may not run, in a word or two. Using the plan shows the whole warning."""
    return _DOUBTS.get(plan.doubts[0], "Has a warning") if plan.doubts else ""


def describe(levers: Sequence[str], plan: TrainingPlan) -> str:
    job = plan.job
    rented = "rented " if job.inputs.ownership == "rented" else ""
    divided = f" on {gpu_counts(plan)} GPUs" if plan.capture_gpus else ""
    phrases = {
        "micro_batch": f"a micro-batch of {job.inputs.micro_batch}",
        "anchors": plural(job.inputs.anchors, "anchor"),
        "layers": plural(job.drafter.layers, "layer"),
        "max_tokens": f"a cut-off of {exact(job.data.max_tokens)} tokens",
        "captured_layers": plural(job.drafter.captured_layers, "captured layer"),
        "samples": plural(job.data.samples, "sample"),
        "epochs": plural(job.data.epochs, "epoch"),
        "global_batch": f"a batch of {exact(job.inputs.global_batch)}",
        "draft_vocab": f"a {exact(job.drafter.draft_vocab)}-token vocabulary",
        "online": f"online capture{divided}",
        "offline": "offline capture",
        "trainer": trainer_name(plan),
        "device": f"{rented}{hardware(plan)}",
        "count": f"{exact(plan.gpus)} {rented}GPUs in all",
        "storage": f"a larger storage tier ({job.machine.storage.name})",
    }
    return ", ".join(phrases[lever] for lever in levers)
