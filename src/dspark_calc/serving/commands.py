"""The scenario in its engine's terms: what the engine refuses, and the commands that start it and try it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dspark_calc.catalog.judgements import judged
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.results import Notice
from dspark_calc.drafter import Drafter
from dspark_calc.drafter.listings import LISTINGS
from dspark_calc.drafter.methods.draft_model import token_difference
from dspark_calc.engines import ENGINES, Command, Draft, Engine, Local, Setup
from dspark_calc.engines.checkpoints import Checkpoint
from dspark_calc.engines.commands import blank
from dspark_calc.engines.model import NO_DRAFTER, NO_HIDDEN_STATES
from dspark_calc.engines.output import FIELD
from dspark_calc.hardware import Cluster
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.serving import ServingInputs
from dspark_calc.scenario.target import TargetInputs
from dspark_calc.serving.drafters import has_mtp
from dspark_calc.serving.engine import engine_of, stored_format_of
from dspark_calc.target import Target, target_of
from dspark_calc.target.families import FAMILIES

if TYPE_CHECKING:
    from dspark_calc.serving.result import ServingPlan

_HUB_ADDRESS = r"(?a)(\w[\w.-]*/\w[\w.-]*)(?<!\.gguf)(?:@(\w[\w.-]*))?(?:/((?:\w[\w.-]*/)*\w[\w.-]*\.gguf))?"
_CONTEXT_STEP_TOKENS, _LEAST_CONTEXT_TOKENS = 256, 4096
_WIDEST_QUANTIZED_BITS = 15


@dataclass(frozen=True)
class Trial:
    """One run without the drafter and one with it, at the scenario's load."""

    commands: tuple[Command, ...]
    paste: str
    """What to take from their output."""
    field: str = FIELD


def launch_commands(scenario: Scenario, plan: ServingPlan, local: Local | None = None) -> tuple[Command, ...]:
    """What must be done once, then the server's start. Empty where the plan does not fit, or the engine refuses it."""
    if not plan.runs:
        return ()
    engine, setup = plan.deployment.engine, _planned(scenario, plan, _users_to_admit(plan), local)
    return (*engine.preparation(setup), engine.start(setup))


def trial_of(scenario: Scenario, plan: ServingPlan) -> Trial | None:
    if not plan.runs:
        return None
    engine, setup = plan.deployment.engine, _planned(scenario, plan, plan.service.inputs.users)
    return Trial(tuple(engine.trial(setup)), engine.trial_output)


def _users_to_admit(plan: ServingPlan) -> int:
    """Where the price is that of a replica filled up to the floor, the server must take that many."""
    service = plan.service
    is_filled = service.fills_to_floor(service.draft_tokens)
    return max(service.inputs.users, plan.fleet.users if plan.fleet and is_filled else 0)


def engine_notices(scenario: Scenario, target: Target, drafter: Drafter, cluster: Cluster) -> list[Notice]:
    """A problem among them means that the engine cannot run this."""
    engine, setup = engine_of(scenario, target), _setup(scenario, target, drafter, cluster)
    notices = list(engine.refusals(_as_run_by(engine, setup)))
    if setup.draft and setup.draft.adaptive and setup.draft.method not in engine.adaptive_methods:
        wording = "{engine} has no adaptive verification for this kind of drafter, so it is left off."
        off = {"serving.adaptive_verification": False}
        notices.append(engine.refusal("not_adaptive", wording, "Turn it off", off, level="warning"))
    remedied = [_with_remedy(notice, engine, setup, target, drafter) for notice in notices]
    return [*remedied, *_beyond_context(scenario.serving, target.max_context_tokens)]


def _beyond_context(inputs: ServingInputs, limit: int) -> Iterator[Notice]:
    mean, longest = inputs.prompt_tokens + inputs.answer_tokens, inputs.longest_request_tokens or 0
    if not limit or max(mean, longest) <= limit:
        return
    facts = {"request_count": max(mean, longest), "limit_count": limit}
    wording = (
        "The model's context is {limit_count} tokens, and a request of {request_count} would be refused. That needs "
        "RoPE scaling: add what the model's card gives to its config.json, and load that."
    )
    if mean <= limit:
        yield Notice("longest_beyond_context", "warning", wording, facts)
        return
    answer = min(inputs.answer_tokens, max(limit - inputs.prompt_tokens, limit // 2))
    shorter = {"serving.prompt_tokens": min(inputs.prompt_tokens, limit - answer), "serving.answer_tokens": answer}
    yield Notice("beyond_context", "problem", wording, facts, "Shorten the request", shorter)


def _with_remedy(notice: Notice, engine: Engine, setup: Setup, target: Target, drafter: Drafter) -> Notice:
    """Another engine that runs it. From a GPU server to an engine for desktops only where nothing else helps."""
    if drafter.kind != "planned" and any(path.startswith("drafter.") for path in notice.changes):
        notice = replace(notice, remedy="", changes={})
    if notice.code == NO_HIDDEN_STATES and notice.changes and has_mtp(target):
        notice = replace(notice, remedy="Use its built-in MTP", changes={"serving.drafter": "mtp"})
    if notice.level != "problem":
        return notice
    able = (other for other in ENGINES.values() if other is not engine and _surely_runs(other, setup))
    other = min(
        able, key=lambda each: (each.kernels != engine.kernels, not each.is_usual_on(setup.devices)), default=None
    )
    if other is None:
        if setup.draft and not notice.changes and _surely_runs(engine, replace(setup, draft=None)):
            notice = replace(notice, remedy=NO_DRAFTER[0], changes=NO_DRAFTER[1])
        return replace(notice, wording=f"{notice.wording} No other engine here is known to run this plan.")
    notice = replace(
        notice, wording=notice.wording + " {other} can run this plan.", facts={**notice.facts, "other": other.name}
    )
    if notice.changes and engine.kernels == "server" != other.kernels:
        return notice
    return replace(notice, remedy=f"Use {other.name}", changes={"serving.engine": other.id})


def _surely_runs(engine: Engine, setup: Setup) -> bool:
    refusals = engine.refusals(_as_run_by(engine, setup))
    return all(notice.level != "problem" and notice.code != NO_HIDDEN_STATES for notice in refusals)


def _as_run_by(engine: Engine, setup: Setup) -> Setup:
    if setup.draft and setup.draft.adaptive and setup.draft.method not in engine.adaptive_methods:
        return replace(setup, draft=replace(setup.draft, adaptive=False))
    return setup


def _planned(scenario: Scenario, plan: ServingPlan, users: int, local: Local | None = None) -> Setup:
    target, memory, tokens = target_of(scenario.target), plan.memory, plan.acceptance.draft_tokens
    setup = _setup(scenario, target, plan.drafter, plan.deployment.cluster)
    used_bytes = memory.used.total + (users - setup.users) * memory.bytes_per_user
    context, cache = _context_tokens(plan, users, used_bytes, target.max_context_tokens)
    setup = replace(
        setup,
        users=users,
        weight_bits=plan.target_bits,
        host_layers=plan.deployment.host_layers,
        whole_host_layers=plan.deployment.whole_host_layers,
        plain_host_layers=(plan.service.deployment.host_layers, plan.service.deployment.whole_host_layers),
        needed_memory_share=used_bytes / memory.capacity_bytes,
        context_tokens=context,
        cache_tokens=cache,
        local=local,
        draft=setup.draft and replace(setup.draft, tokens=tokens),
    )
    return _as_run_by(plan.deployment.engine, setup)


def _context_tokens(plan: ServingPlan, users: int, used_bytes: float, limit: int) -> tuple[int, int]:
    """For one request, and for all users together. Without a longest request it leaves room above the mean one.

    A few short prompts say little of a real chat, so it takes a usual context where that fits. Where the model's limit
    is not known, that room ends at the next power of two, where the limit often lies.
    """
    memory, deployment, drafted = plan.memory, plan.deployment, plan.acceptance.draft_tokens
    inputs = plan.service.inputs
    mean, longest = inputs.prompt_tokens + inputs.answer_tokens, inputs.longest_request_tokens
    needed = _in_steps(max(mean, deployment.longest_request_tokens or 0) + drafted, math.ceil)
    usable = memory.capacity_bytes * deployment.engine.memory_share(deployment.cluster.devices[0])
    spare = max(usable - used_bytes, 0) * judged("engines.spare_memory_for_context")
    room = _in_steps(spare / deployment.cluster.data_ways / memory.bytes_per_user * mean, math.floor)
    if limit:
        guess = 0 if longest else _in_steps(judged("engines.longest_over_mean") * mean, math.ceil)
        wanted = max(guess, _LEAST_CONTEXT_TOKENS)
    else:
        wanted = needed if longest else 1 << (needed - 1).bit_length()
    context = max(needed, min(wanted, needed + room))
    others = (users - 1) * (mean + drafted)
    return min(context, limit or context), needed + room + _in_steps(others, math.ceil)


def _in_steps(tokens: float, rounded: Callable[[float], int]) -> int:
    return _CONTEXT_STEP_TOKENS * rounded(tokens / _CONTEXT_STEP_TOKENS)


def _setup(scenario: Scenario, target: Target, drafter: Drafter, cluster: Cluster) -> Setup:
    """All that a refusal depends on. `_planned` adds the sizes."""
    inputs, stored = scenario.serving, stored_format_of(target)
    return Setup(
        checkpoint=_target_checkpoint(scenario.target, target),
        family=target.family if target.family in FAMILIES else "",
        layers=target.layers,
        heads=target.heads,
        head_dim=target.head_dim,
        vocab_size=target.vocab_size,
        has_experts=target.experts > 0,
        is_recurrent=target.state_bytes > 0,
        stored_format=stored,
        stored_bits=target.weight_bits,
        weight_format=inputs.weight_format or stored,
        weight_bits=target.weight_bits,
        kv_bits=inputs.kv_bits,
        devices=cluster.devices,
        split=cluster.split,
        machines=cluster.machines,
        users=inputs.users_per_replica,
        answer_tokens=inputs.answer_tokens,
        caches_prefixes=inputs.cached_prompt_share > 0,
        temperature=inputs.temperature,
        draft=None if drafter.kind == "none" else _draft(scenario, target, drafter),
    )


def _target_checkpoint(inputs: TargetInputs, target: Target) -> Checkpoint:
    """The user's own model. A published name that only lends it a shape would serve another one."""
    name, address = inputs.name, re.fullmatch(_HUB_ADDRESS, inputs.name)
    if path := _path(inputs.path or (name if name.startswith(("/", "./", "../", "~/")) else "")):
        return Checkpoint(path=path, name=name or path.rstrip("/").rpartition("/")[2])
    is_gguf = bool(target.gguf_type)
    is_published = name in PRESETS or any(name == listing.target_id for listing in LISTINGS.values())
    is_tuned = inputs.relation in ("fine_tune", "retrained") and (name == inputs.base if inputs.base else is_published)
    is_repacked = is_published and inputs.weight_bits is not None and target.weight_bits < _WIDEST_QUANTIZED_BITS
    if address and not (is_tuned or is_repacked) and is_gguf == bool(address[3]):
        return Checkpoint(address[1], address[2] or "", address[3] or "", name=name, stored_bytes=target.weight_bytes)
    whose = f"your {'fine-tune' if is_tuned else 'copy'} of {name}" if is_tuned or is_repacked else name or "your model"
    return Checkpoint(path=blank("MODEL", f"the {'path' if is_gguf else 'folder'} of {whose}"), name=name)


def _draft(scenario: Scenario, target: Target, drafter: Drafter) -> Draft:
    method, layout = drafter.method, drafter.layout
    if drafter.kind == "planned":
        from dspark_calc.training.trainers import TRAINERS

        trainer = TRAINERS.get(scenario.training.trainer)
        layout = trainer.checkpoint_layout if trainer else ""
    elif drafter.model and stored_format_of(drafter.model) == "mlx":
        layout = "mlx"
    return Draft(
        method=method.id,
        label=f"a {method.label.lower()}" if method.is_whole_model else method.label,
        tokens=drafter.usual_draft_tokens,
        checkpoint=None if drafter.kind in ("bundled", "mtp", "ngram") else _drafter_checkpoint(drafter),
        reads_hidden_states=method.reads_hidden_states,
        is_whole_model=method.is_whole_model,
        trained_for=drafter.listing.target_id if drafter.listing else "",
        bits=drafter.bits,
        heads=drafter.model.heads if drafter.model else drafter.heads,
        vocab_size=drafter.vocab_size,
        tokens_differ=token_difference(drafter, target, scenario.target.base),
        context_limit_tokens=drafter.context_limit_tokens,
        layout=layout,
        variant=drafter.variant,
        backbone=drafter.style,
        markov_head="" if drafter.has_shape and not drafter.markov_rank else drafter.markov_head,
        reduced_vocab=0 < drafter.draft_vocab < drafter.vocab_size,
        adaptive=scenario.serving.adaptive_verification,
    )


def _drafter_checkpoint(drafter: Drafter) -> Checkpoint:
    name = drafter.id.removeprefix("./") or "drafter"
    if path := _path(drafter.path):
        return Checkpoint(path=path, name=name)
    if drafter.hub_id and (address := re.fullmatch(_HUB_ADDRESS, drafter.id)):
        size = drafter.model.weight_bytes if drafter.model else round(drafter.params * drafter.bits / 8)
        return Checkpoint(address[1], drafter.revision or address[2] or "", address[3] or "", "", name, size)
    return Checkpoint(path=blank("DRAFTER", f"the path of {name if drafter.id else 'your drafter'}"), name=name)


def _path(text: str) -> str:
    """Empty where it could be no path. One that starts with a dash would be taken for an option."""
    return "" if not text.isprintable() else f"./{text}" if text.startswith("-") else text
