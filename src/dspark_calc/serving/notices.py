"""What a user should know before trusting a serving plan."""

import math
from collections.abc import Iterator

from dspark_calc.core.results import Changes, Notice
from dspark_calc.drafter.listings import example_of, kin_of
from dspark_calc.scenario.serving import MAX_DEVICES
from dspark_calc.serving.capacity import fleet_of, room_in
from dspark_calc.serving.measured import entry_notices, setup_notices
from dspark_calc.serving.memory import TARGET_WEIGHTS, Memory
from dspark_calc.serving.result import ServingPlan
from dspark_calc.serving.service import Service, has_few_users, is_at_desk
from dspark_calc.serving.sweeps import draft_changes, fastest_draft_tokens, load_changes, with_adaptive_verification
from dspark_calc.target import Target

WORTHWHILE_GAIN = 1.05
PUBLISHED_OFFER, SHORTER_DRAFT = "published_drafter_exists", "shorter_draft_is_better"


def memory_problems(service: Service, memory: Memory, plain_memory: Memory) -> Iterator[Notice]:
    if service.inputs.users <= memory.max_users:
        return
    if memory.max_users:
        yield _too_many_users(service, memory, plain_memory)
    elif memory.limit == "host":
        wording = "This needs {needed_bytes} of host memory, which has {host_bytes}. Add RAM, or use fewer bits."
        facts = {"needed_bytes": memory.host_bytes, "host_bytes": memory.host_capacity_bytes}
        yield Notice("host_too_small", "problem", wording, facts)
    else:
        yield _does_not_fit(service, memory, plain_memory)


def _too_many_users(service: Service, memory: Memory, plain_memory: Memory) -> Notice:
    facts: dict[str, float | str] = {"with_count": memory.max_users, "plain_count": plain_memory.max_users}
    room = (
        "{plain_count} of your users"
        if memory.max_users == plain_memory.max_users
        else "{with_count} of your users, or {plain_count} without the drafter"
    )
    cause = "{engine} takes no more" if memory.limit == "engine" else "the memory is full"
    wording = f"One replica holds only {room}. Then {cause}."
    facts["engine"] = service.engine.name
    replicas = math.ceil(service.scenario.serving.users / room_in(memory))
    if service.engine.kernels != "server" or replicas > MAX_DEVICES:
        remedy, changes = "Serve those that fit", load_changes(service, memory.max_users)
    else:
        remedy, changes = f"Use {replicas} replicas", {"serving.replicas": replicas}
        # Twice the devices hold half the weights each, where each new replica holds them all again.
        room_with_more = memory.max_users + memory.used[TARGET_WEIGHTS] / 2 / memory.bytes_per_user
        if replicas > 2 * service.scenario.serving.replicas and room_with_more >= service.inputs.users:
            more = _more_devices(service, 2 * service.deployment.cluster.count)
            remedy, changes = more if more[1] else (remedy, changes)
    return Notice("too_many_users", "problem", wording, facts, remedy, changes)


def _does_not_fit(service: Service, memory: Memory, plain_memory: Memory) -> Notice:
    facts = {"used_memory_bytes": memory.used.total, "capacity_memory_bytes": memory.capacity_bytes}
    wording = "This needs {used_memory_bytes} of {capacity_memory_bytes}."
    wording += " The target fits alone, but not with the drafter." if plain_memory.max_users else ""
    remedy, changes = _way_to_fit(service, memory)
    if "serving.count" in changes:
        wording += " Add devices, or use fewer bits per weight or shorter prompts."
    elif "serving.engine" in changes:
        fewer_bits = " At Q4_K_M it needs under a third, and its answers change a little."
        wording += fewer_bits * ("serving.weight_format" in changes) + " llama.cpp can keep the rest in host memory."
    elif not changes:
        wording += " Use fewer bits per weight or shorter prompts."
    return Notice("does_not_fit", "problem", wording, facts, remedy, changes)


def _way_to_fit(service: Service, memory: Memory) -> tuple[str, Changes]:
    """Someone with one card on their desk is not told to get more."""
    inputs, cluster = service.inputs, service.deployment.cluster
    if inputs.host_layers is not None and service.engine.offloads:
        return "Keep more layers on the host", {"serving.host_layers": None}
    is_one_card = (
        cluster.count == 1 and cluster.has_host_memory and "pcie" in (cluster.devices[0].interconnect or "pcie")
    )
    if is_one_card and has_few_users(inputs) and not service.engine.offloads:
        if service.weights.format == "bf16" and not (inputs.weight_format or inputs.target_bits):
            return "Use llama.cpp at Q4_K_M", {"serving.engine": "llama_cpp", "serving.weight_format": "gguf"}
        return "Use llama.cpp", {"serving.engine": "llama_cpp"}
    if is_at_desk(service.scenario):
        return "", {}
    usable_bytes = memory.capacity_bytes * service.engine.memory_share(cluster.devices[0])
    count = 2 ** math.ceil(math.log2(cluster.count * memory.used.total / usable_bytes))
    return _more_devices(service, count)


def _more_devices(service: Service, count: int) -> tuple[str, Changes]:
    inputs, cluster = service.inputs, service.deployment.cluster
    if len(inputs.device) > 1 or not cluster.count < count <= MAX_DEVICES:
        return "", {}
    # One device's split and a list of one link for each hop do not hold for more devices.
    changes: dict[str, object] = {"serving.count": count}
    changes |= {"serving.split": None} if cluster.count == 1 else {}
    changes |= {"serving.link": None} if len(inputs.link or ()) > 1 else {}
    return f"Try {count} devices", changes


def serving_notices(plan: ServingPlan) -> Iterator[Notice]:
    yield from situation_notices(plan.service.target, plan)
    yield from _floor(plan)
    yield from entry_notices(plan)
    yield from _block(plan)
    yield from _better_draft(plan)
    yield from _published(plan)


def situation_notices(target: Target, plan: ServingPlan) -> Iterator[Notice]:
    """About the target, the hardware and the load, whichever drafter is chosen."""
    memory, inputs = plan.memory, plan.service.inputs
    if plan.fits and inputs.users > room_in(memory):
        wording = (
            "This fits only in memory that {engine} leaves unused by default, where it has room for {room_count} "
            "users. "
        )
        is_raised = plan.service.engine.kernels == "server" and not plan.deployment.cluster.devices[0].unified_memory
        wording += "Serve's command raises that share, which leaves little for peaks." if is_raised else "More queue."
        facts: dict[str, float | str] = {"engine": plan.service.engine.name, "room_count": memory.max_users_as_started}
        yield Notice("beyond_default_memory", "warning", wording, facts)
    yield from _cluster(plan)
    yield from setup_notices(plan)
    if target.assumptions and (inputs.target_bits is None or not target.exact):
        yield Notice(
            "target_assumptions", "warning", "About the target: {text}", {"text": " ".join(target.assumptions)}
        )


def _cluster(plan: ServingPlan) -> Iterator[Notice]:
    cluster, inputs = plan.deployment.cluster, plan.service.inputs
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
    if cluster.has_slow_link and plan.speculation:
        wording = (
            "This cluster crosses {link}. On three boxes over such a link, DSpark was 24 to 32% slower than plain "
            "decoding where this model expects a gain, and bandwidth does not explain it."
        )
        if not plan.service.timed:
            wording += " The range reaches that low, so measure before you commit."
        if not plan.service.timed or (plan.speedup or 0) < 1:
            yield Notice("slow_link", "warning", wording, {"link": cluster.slowest_link.name})


def _floor(plan: ServingPlan) -> Iterator[Notice]:
    if plan.memory.max_users and not plan.meets_floor:
        wording = "Even one user gets only {speed} tokens/s. Lower the floor to that, or take faster or more devices."
        speed = math.floor(10 / plan.timing_at(1).tpot_seconds) / 10
        yield Notice("floor_out_of_reach", "warning", wording, {"speed": f"{speed:,g}"})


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
    elif not plan.measurement:
        wording = "Few published runs of this method draft more than {block_count} tokens, so measure it."
        yield Notice("beyond_block", "warning", wording, facts)


def _better_draft(plan: ServingPlan) -> Iterator[Notice]:
    """At the operating point, and only where it is a gain over no drafter."""
    service, fleet = plan.service, plan.fleet
    if not (plan.speculation and plan.speculative):
        return
    is_filled = fleet is not None and service.fills_to_floor(service.draft_tokens)
    users = fleet.users if fleet and is_filled else service.inputs.users
    plain = service.plain_timing(users).answer_seconds
    worthwhile = max(1, WORTHWHILE_GAIN * plain / plan.timing_at(users).answer_seconds)
    best = min(fastest_draft_tokens(plan, users), plan.drafter.block_size)
    gain = plain / service.timing(users, best).answer_seconds
    if gain > worthwhile and service.memory(best).max_users >= users:
        code, which = (
            (SHORTER_DRAFT, "shorter") if best < service.draft_tokens else ("longer_draft_is_better", "longer")
        )
        facts = {"drafted_count": best, "best_ratio": round(gain, 2)}
        wording = f"A {which} draft should do better here: {{best_ratio}} at k = {{drafted_count}}."
        if is_filled and (better := fleet_of(service, best)):
            facts = {"drafted_count": best, "users_count": better.users}
            wording = f"A {which} draft should do better here: {{users_count}} users at k = {{drafted_count}}."
        yield Notice(code, "note", wording, facts, f"Draft {best}", draft_changes(service, best))
    # Verifying part of a draft is never quicker than drafting only that part, unless a measurement says so.
    may_gain = gain > worthwhile or service.timed or service.draft_tokens > plan.drafter.block_size
    adaptive = with_adaptive_verification(plan) if may_gain and not (plan.measurement or is_filled) else None
    if adaptive and (gain := plain / adaptive.timing(users).answer_seconds) > worthwhile:
        wording = "Adaptive verification would trim each draft as the load changes, for about {best_ratio} here."
        turned_on = {"serving.adaptive_verification": True}
        yield Notice("adaptive_is_better", "note", wording, {"best_ratio": round(gain, 2)}, "Turn it on", turned_on)


def _published(plan: ServingPlan) -> Iterator[Notice]:
    scenario = plan.service.scenario
    if plan.drafter.kind != "planned" or scenario.training.start_from or plan.measurement:
        return
    kin = kin_of(scenario.target, plan.service.target)
    if found := [one for one, kinship in kin if kinship != "shape" and one.format != "bundled"]:
        offer, named = example_of(found)
        wording = "Published for {own}: {drafters}. There may be nothing to train; Decide ranks them."
        facts: dict[str, float | str] = {"id": offer.id, "drafters": named, "own": offer.target_id}
        changes: dict[str, object] = {"serving.drafter": offer.id}
        changes |= {"serving.draft_tokens": None} if scenario.serving.draft_tokens else {}
        yield Notice(PUBLISHED_OFFER, "note", wording, facts, "Try that example", changes)
