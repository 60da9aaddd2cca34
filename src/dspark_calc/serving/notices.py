"""What a user should know before trusting a serving plan."""

import math
from collections.abc import Iterator

from dspark_calc.core.quantity import value_of
from dspark_calc.core.results import Notice
from dspark_calc.drafter.listings import example_of, kin_of
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.serving import MAX_DEVICES
from dspark_calc.serving.deployment import Deployment
from dspark_calc.serving.memory import Memory
from dspark_calc.serving.result import ServingPlan
from dspark_calc.serving.sweeps import draft_changes, load_changes, outcome_at, with_adaptive_verification
from dspark_calc.target import Target

WORTHWHILE_GAIN = 1.05
_IMPOSSIBLE_SPEED = 2
"""A typed speed this many times the model's is beyond what the hardware can do."""
PUBLISHED_OFFER, SHORTER_DRAFT = "published_drafter_exists", "shorter_draft_is_better"


def memory_problems(deployment: Deployment, memory: Memory, plain_memory: Memory) -> Iterator[Notice]:
    inputs = deployment.inputs
    if inputs.users <= memory.max_users:
        return
    facts = {"used_memory_bytes": memory.used.total, "capacity_memory_bytes": memory.capacity_bytes}
    needs = "This needs {used_memory_bytes} of {capacity_memory_bytes}."
    if memory.max_users:
        facts |= {"with_count": memory.max_users, "plain_count": plain_memory.max_users}
        room = (
            "{plain_count}." if memory is plain_memory else "{with_count} with the drafter, {plain_count} without it."
        )
        fewer = load_changes(inputs, memory.max_users)
        yield Notice(
            "too_many_users", "problem", f"{needs} Users that fit: {room}", facts, "Serve those that fit", fewer
        )
        return
    cause = " The target fits alone, but not with the drafter." if plain_memory.max_users else ""
    wording = f"{needs}{cause} Add devices, or use fewer bits per weight or shorter prompts."
    present = deployment.cluster.count
    count = 2 ** math.ceil(math.log2(present * memory.used.total / memory.capacity_bytes))
    if len(inputs.device) > 1 or count > MAX_DEVICES:
        yield Notice("does_not_fit", "problem", wording, facts)
        return
    # One device's split and a list of one link for each hop do not hold for more devices.
    changes: dict[str, object] = {"serving.count": count}
    changes |= {"serving.split": None} if present == 1 else {}
    changes |= {"serving.link": None} if len(inputs.link or ()) > 1 else {}
    yield Notice("does_not_fit", "problem", wording, facts, f"Try {count} devices", changes)


def serving_notices(scenario: Scenario, target: Target, plan: ServingPlan) -> Iterator[Notice]:
    yield from situation_notices(target, plan)
    yield from _block(plan)
    yield from _acceptance(plan)
    yield from _better_draft(plan)
    yield from _published(scenario, target, plan)


def situation_notices(target: Target, plan: ServingPlan) -> Iterator[Notice]:
    """About the target, the hardware and the load, whichever drafter is chosen."""
    yield from _tight_memory(plan)
    yield from _cluster(plan)
    yield from _floor(plan)
    yield from _measured(plan)
    yield from _target(target, plan)


def _tight_memory(plan: ServingPlan) -> Iterator[Notice]:
    memory, deployment = plan.memory, plan.deployment
    if not plan.fits:
        return
    if deployment.inputs.users > memory.max_users_by_default:
        wording = (
            "This fits only in memory that {engine} leaves unused by default, where it has room for {room_count} "
            "users. Capacity counts those, and further requests would queue."
        )
        facts: dict[str, float | str] = {"engine": deployment.engine.name, "room_count": memory.max_users_by_default}
        yield Notice("beyond_default_memory", "warning", wording, facts)
    extra = deployment.inputs.users * (plan.acceptance.draft_tokens - 1) * deployment.target.state_bytes
    if extra > memory.capacity_bytes - memory.used.total:
        wording = (
            "An engine that keeps a recurrent state for every drafted token, as vLLM and SGLang do by default, needs "
            "{extra_memory_bytes} more, and would then queue some of these users."
        )
        yield Notice("recurrent_states", "warning", wording, {"extra_memory_bytes": extra})


def _cluster(plan: ServingPlan) -> Iterator[Notice]:
    cluster, inputs = plan.deployment.cluster, plan.deployment.inputs
    if inputs.count not in (1, cluster.count):
        wording = "Your list of {device_count} devices is the cluster, so the count of {typed_count} is not used."
        counts = {"device_count": cluster.count, "typed_count": inputs.count}
        yield Notice("count_unused", "warning", wording, counts, "Match the count", {"serving.count": cluster.count})
    sold = [device for device in cluster.kinds_of_device if device.memory_choices_gb]
    if inputs.memory_size and (
        other := [each for each in sold if int(inputs.memory_size) not in each.memory_choices_gb]
    ):
        wording = "The {device} is not sold with {size} GB, so it is taken to have {usual} GB."
        facts = {"device": other[0].name, "size": inputs.memory_size, "usual": f"{other[0].memory_gb_marketed:g}"}
        yield Notice("memory_size_unused", "warning", wording, facts, "Clear the size", {"serving.memory_size": None})
    if cluster.has_slow_link and plan.speculation and plan.measurement is None:
        wording = (
            "Measure before you commit: this cluster crosses {link}. On three boxes over such a link, DSpark was 24 to "
            "32% slower than plain decoding where this model expects a gain, and bandwidth does not explain it. The "
            "range reaches that low."
        )
        yield Notice("slow_link", "warning", wording, {"link": cluster.slowest_link.name})


def _floor(plan: ServingPlan) -> Iterator[Notice]:
    floor, capacity = plan.deployment.inputs.min_tokens_per_second, plan.capacity
    if floor and plan.plain_memory.max_users and not (capacity.plain or capacity.speculative):
        wording = "Not even one user gets {floor} tokens/s here. Lower that speed, or take faster or more devices."
        yield Notice("floor_out_of_reach", "warning", wording, {"floor": floor})


def _block(plan: ServingPlan) -> Iterator[Notice]:
    drafted, block = plan.acceptance.draft_tokens, plan.drafter.block_size
    if drafted <= block:
        return
    facts = {"drafted_count": drafted, "block_count": block}
    if plan.drafter.kind == "planned":
        wording = (
            "A drafter cannot draft past its trained block. Train plans blocks of {block_count}, and these figures are "
            "for {drafted_count}."
        )
        yield Notice("beyond_block", "warning", wording, facts, "Train that block", {"drafter.block_size": drafted})
    elif plan.drafter.method.passes == "block":
        wording = "This drafter's block is {block_count}. It was not trained to draft {drafted_count} tokens."
        yield Notice("beyond_block", "warning", wording, facts)
    else:
        wording = "Few published runs of this method draft more than {block_count} tokens, so measure it."
        yield Notice("beyond_block", "warning", wording, facts)


def _acceptance(plan: ServingPlan) -> Iterator[Notice]:
    inputs, origin = plan.deployment.inputs, plan.acceptance.origin
    forms = {"accepted_length": "accepted length", "kept_share": "acceptance rate", "log": "engine output"}
    unused = [name for name in forms if getattr(inputs, name) not in (None, "") and name != origin]
    if unused and origin in forms:
        facts = {"used": forms[origin], "unused": " and ".join(forms[name] for name in unused)}
        wording = "The acceptance comes from your {used}, not from your {unused}."
        yield Notice(
            "two_acceptances", "note", wording, facts, f"Clear the {facts['used']}", {f"serving.{origin}": None}
        )


def _measured(plan: ServingPlan) -> Iterator[Notice]:
    inputs = plan.deployment.inputs
    if not inputs.plain_tokens_per_second and (inputs.speculative_tokens_per_second or inputs.wide_tokens_per_second):
        wording = "Enter the baseline speed too. Your other measured speeds are not used without it."
        yield Notice("needs_plain_speed", "warning", wording)
    if plan.measurement and plan.acceptance.origin == "preset":
        wording = (
            "The speedup is yours, but the round's cost rests on an estimated length. Enter that run's acceptance."
        )
        yield Notice("needs_acceptance", "warning", wording)
    if plan.measurement and (plan.break_even_length or 0) < 1:
        wording = (
            "By these figures a round takes less time than a decode step, which cannot be. Check that both speeds are "
            "per user at one load, and that the accepted length includes the bonus token."
        )
        yield Notice("round_below_step", "warning", wording)
    if plan.step and (times := 1 / value_of(plan.deployment.anchor.scale)) > _IMPOSSIBLE_SPEED:
        wording = (
            "Your baseline speed is {times_ratio} what this hardware should reach. Check that it is per user, not the "
            "total, and that the bits per weight are right."
        )
        yield Notice("plain_too_fast", "warning", wording, {"times_ratio": times})


def _target(target: Target, plan: ServingPlan) -> Iterator[Notice]:
    if target.assumptions and (plan.deployment.inputs.target_bits is None or not target.exact):
        facts = {"text": " ".join(target.assumptions)}
        yield Notice("target_assumptions", "warning", "About the target: {text}", facts)


def _better_draft(plan: ServingPlan) -> Iterator[Notice]:
    """Only a gain is offered. Where a measurement defies the model, the model cannot say what would help."""
    if plan.measurement or not (plan.speculation and plan.answer_speedup):
        return
    inputs, drafted = plan.deployment.inputs, plan.acceptance.draft_tokens
    worthwhile = max(1, WORTHWHILE_GAIN * plan.answer_speedup)
    best = plan.speculation.best_draft_tokens(inputs.users, plan.drafter.block_size)
    if (gain := outcome_at(plan, plan.speculation, inputs.users, best).answer_speedup.middle) > worthwhile:
        code, which = (SHORTER_DRAFT, "shorter") if best < drafted else ("longer_draft_is_better", "longer")
        facts = {"drafted_count": best, "best_ratio": round(gain, 2)}
        wording = f"A {which} draft should do better here: {{best_ratio}} at k = {{drafted_count}}."
        yield Notice(code, "note", wording, facts, f"Draft {best}", draft_changes(inputs, plan.acceptance, best))
    adaptive = with_adaptive_verification(plan)
    if adaptive and (gain := outcome_at(plan, adaptive, inputs.users, drafted).answer_speedup.middle) > worthwhile:
        wording = "Adaptive verification would trim each draft as the load changes, for about {best_ratio} here."
        turned_on = {"serving.adaptive_verification": True}
        yield Notice("adaptive_is_better", "note", wording, {"best_ratio": round(gain, 2)}, "Turn it on", turned_on)


def _published(scenario: Scenario, target: Target, plan: ServingPlan) -> Iterator[Notice]:
    if plan.drafter.kind != "planned" or scenario.training.start_from:
        return
    kin = [one for one, kinship in kin_of(scenario.target, target) if kinship != "shape" and one.format != "bundled"]
    if kin:
        offer, named = example_of(kin)
        wording = "Published for {own}: {drafters}. There may be nothing to train; Decide ranks them."
        facts: dict[str, float | str] = {"id": offer.id, "drafters": named, "own": offer.target_id}
        changes: dict[str, object] = {"serving.drafter": offer.id}
        changes |= {"serving.draft_tokens": None} if scenario.serving.draft_tokens else {}
        yield Notice(PUBLISHED_OFFER, "note", wording, facts, "Serve it", changes)
