"""The sections on memory, disk and the drafter's parameters."""

from dspark_calc.render.blocks import Bar, Block, Figure, Figures, Paragraph, Section, Terms
from dspark_calc.render.formats import count, disk, exact, memory, percent, plural
from dspark_calc.training import TrainingPlan
from dspark_calc.training.trainers import TRAINERS
from dspark_calc.views.train.words import by_rule, traced, trainer_name

_RULE_ON_MEMORY = "The rule leaves out the logits, which real trainers spend the most on."


def memory_section(plan: TrainingPlan) -> Section:
    workings, job = plan.workings, plan.job
    length = "the mean length" if by_rule(plan) else f"a sample of {exact(job.data.max_tokens)} tokens"
    remark = _RULE_ON_MEMORY if by_rule(plan) else TRAINERS[plan.trainer].sharding
    blocks: list[Block] = [
        Bar("Peak on each training GPU", workings.memory, plan.capacity_bytes, job.machine.device.name),
        Paragraph(f"The peak comes during {workings.peak_moment}, at {length}. {remark}", quiet=True),
        Terms("How the peak is computed", workings.memory, "estimated", _memory_note(plan)),
    ]
    blocks += [
        Terms(f"Live tensors during {moment}, which is lower", tensors, traced(plan))
        for moment, tensors in workings.moments.items()
        if moment != workings.peak_moment
    ]
    return Section("memory", "Memory", blocks, folded=plan.fits and not plan.tight)


def _memory_note(plan: TrainingPlan) -> str:
    if by_rule(plan):
        return ""
    note = (
        f"Live tensors are {memory(plan.peak_tensor_bytes)}. The reserve and the context can be edited under Hardware."
    )
    host_bytes = TRAINERS[plan.trainer].host_bytes(plan.job)
    return f"{note} At start-up each machine also needs {disk(host_bytes)} of host memory." if host_bytes else note


def disk_section(plan: TrainingPlan) -> Section:
    workings, job = plan.workings, plan.job
    per_token = Figure(
        "cache_bytes_per_token",
        "Cache per token",
        plan.cache_bytes_per_token,
        f"{exact(plan.cache_bytes_per_token)} B",
        "passed on, not stored" if job.online else f"for {count(job.data.samples * job.data.mean_tokens)} tokens",
        "exact",
    )
    in_all = Figure(
        "disk_bytes", "Disk in all", plan.disk_bytes, disk(plan.disk_bytes), " and ".join(workings.disk.terms)
    )
    blocks: list[Block] = [Figures([per_token, in_all])]
    if workings.disk.terms:
        blocks += [
            Bar("On disk at the end of the run", workings.disk, job.machine.disk_bytes, "Disk"),
            *_padding(plan),
            Terms("How the disk is computed", workings.disk, note="" if by_rule(plan) else "Every checkpoint is kept."),
        ]
    blocks.append(Terms("Bytes for one token", workings.cache_per_token, "exact"))
    return Section("disk", "Disk", blocks, folded=True)


def _padding(plan: TrainingPlan) -> list[Block]:
    if by_rule(plan) or plan.job.online:
        return []
    stored, mean = TRAINERS[plan.trainer].stored_tokens(plan.job), plan.job.data.mean_tokens
    if stored <= mean:
        return []
    text = (
        f"{trainer_name(plan)} stores padding too: about {exact(stored)} tokens for a sample of {exact(mean)}, "
        f"so {percent(1 - mean / stored)} of this cache is empty."
    )
    return [Paragraph(text, quiet=True)]


def drafter_section(plan: TrainingPlan) -> Section:
    drafter, target = plan.job.drafter, plan.job.target
    share = plan.drafter_params / target.params
    kind = "matrices only" if by_rule(plan) else f"trainable; {count(drafter.frozen_params)} more are frozen"
    figures = [
        Figure("drafter_params", "Parameters", plan.drafter_params, exact(plan.drafter_params), kind, "exact"),
        Figure(
            "drafter_share",
            "Share of the target",
            share,
            percent(share, 3),
            f"of {count(target.params)}",
            "exact" if target.exact else "estimated",
        ),
    ]
    shape = (
        f"{plural(drafter.layers, 'layer')} with an FFN of {exact(drafter.ffn_width)}, {plural(drafter.heads, 'head')} "
        f"and {plural(drafter.kv_heads, 'KV head')} of {exact(drafter.head_dim)}. "
    )
    if drafter.captured_layer_ids:
        shape += f"It reads the target's layers {', '.join(map(str, drafter.captured_layer_ids))}, counted from 0."
    if start := plan.job.inputs.start_from:
        shape += f" This is the shape of {start}, from which it starts."
    elif drafter.proposed:
        shape += " This target has no shape to copy, so this one is a proposal: edit it under Drafter."
    blocks: list[Block] = [
        Figures(figures),
        Bar("Parameters by part", plan.workings.drafter),
        Paragraph(shape, quiet=not drafter.proposed),
        Terms("How the parameters are counted", plan.workings.drafter, "exact", "Each product is copies × shape."),
    ]
    return Section("parameters", "The drafter", blocks, folded=True)
