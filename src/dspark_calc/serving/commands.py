"""The scenario in its engine's terms: what the engine refuses, and the commands that start it and try it."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dspark_calc.core.results import Notice
from dspark_calc.engines import ENGINES, Command, Draft, Engine, Setup
from dspark_calc.engines.model import NO_HIDDEN_STATES
from dspark_calc.engines.output import FIELD
from dspark_calc.hardware import Cluster
from dspark_calc.scenario import Scenario
from dspark_calc.serving.drafters import ServedDrafter, has_mtp
from dspark_calc.serving.engine import engine_of, stored_format_of
from dspark_calc.target import Target, target_of
from dspark_calc.target.families import FAMILIES

if TYPE_CHECKING:
    from dspark_calc.serving.result import ServingPlan

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_CONTEXT_STEP_TOKENS = 256
_CONTEXT_HEADROOM_TOKENS = 4096
_REQUANTIZED_BITS = 1
"""Typed bits per weight that differ from the checkpoint's by this much mean another checkpoint."""


@dataclass(frozen=True)
class Trial:
    """One run without the drafter and one with it, at the scenario's load."""

    commands: tuple[Command, ...]
    paste: str
    """What to take from their output."""
    field: str = FIELD


def launch_commands(scenario: Scenario, plan: ServingPlan) -> tuple[Command, ...]:
    """What must be done once, then the server's start. Empty where the engine cannot run the plan."""
    engine, setup = _planned(scenario, plan)
    return (*engine.preparation(setup), engine.start(setup)) if _runs(engine, setup) else ()


def trial_of(scenario: Scenario, plan: ServingPlan) -> Trial | None:
    engine, setup = _planned(scenario, plan)
    commands = (*engine.preparation(setup), *engine.trial(setup))
    return Trial(commands, engine.trial_output) if _runs(engine, setup) else None


def engine_notices(scenario: Scenario, target: Target, drafter: ServedDrafter, cluster: Cluster) -> list[Notice]:
    """A problem among them means that the engine cannot run this."""
    engine, setup = engine_of(scenario, target), _setup(scenario, target, drafter, cluster)
    notices = list(engine.refusals(_as_run_by(engine, setup)))
    if setup.draft and setup.draft.adaptive and setup.draft.method not in engine.adaptive_methods:
        wording = "{engine} has no adaptive verification for this kind of drafter, so it is left off."
        off = {"serving.adaptive_verification": False}
        notices.append(engine.refusal("not_adaptive", wording, "Turn it off", off, level="warning"))
    return [_with_remedy(notice, engine, setup, target, drafter) for notice in notices]


def _with_remedy(notice: Notice, engine: Engine, setup: Setup, target: Target, drafter: ServedDrafter) -> Notice:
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
        return replace(notice, wording=f"{notice.wording} No other engine here is known to run this plan.")
    notice = replace(
        notice, wording=notice.wording + " {other} can run this plan.", facts={**notice.facts, "other": other.name}
    )
    if notice.changes and engine.kernels == "server" != other.kernels:
        return notice
    return replace(notice, remedy=f"Use {other.name}", changes={"serving.engine": other.id})


def _runs(engine: Engine, setup: Setup) -> bool:
    return all(notice.level != "problem" for notice in engine.refusals(setup))


def _surely_runs(engine: Engine, setup: Setup) -> bool:
    refusals = engine.refusals(_as_run_by(engine, setup))
    return all(notice.level != "problem" and notice.code != NO_HIDDEN_STATES for notice in refusals)


def _as_run_by(engine: Engine, setup: Setup) -> Setup:
    if setup.draft and setup.draft.adaptive and setup.draft.method not in engine.adaptive_methods:
        return replace(setup, draft=replace(setup.draft, adaptive=False))
    return setup


def _planned(scenario: Scenario, plan: ServingPlan) -> tuple[Engine, Setup]:
    target, inputs, memory = target_of(scenario.target), scenario.serving, plan.memory
    engine = engine_of(scenario, target)
    setup = _setup(scenario, target, plan.drafter, plan.deployment.cluster)
    request = inputs.prompt_tokens + inputs.answer_tokens
    setup = replace(
        setup,
        weight_bits=plan.target_bits,
        is_requantized=setup.is_requantized or abs(plan.target_bits - target.weight_bits) >= _REQUANTIZED_BITS,
        needed_memory_share=memory.used.total / memory.capacity_bytes,
        context_tokens=_context_tokens(
            request + plan.acceptance.draft_tokens, request * memory.max_users / inputs.users
        ),
        draft=setup.draft and replace(setup.draft, tokens=plan.acceptance.draft_tokens),
    )
    return engine, _as_run_by(engine, setup)


def _context_tokens(needed: int, room: float) -> int:
    """The lengths are means, so it leaves room for longer requests, as far as memory has that for every user.

    It stops at the next power of two, where a model's own limit often lies.
    """
    roomy = min(2 ** math.ceil(math.log2(needed)), needed + _CONTEXT_HEADROOM_TOKENS, room)
    return _CONTEXT_STEP_TOKENS * max(math.ceil(needed / _CONTEXT_STEP_TOKENS), int(roomy / _CONTEXT_STEP_TOKENS))


def _setup(scenario: Scenario, target: Target, drafter: ServedDrafter, cluster: Cluster) -> Setup:
    """All that a refusal depends on. `_planned` adds the sizes."""
    inputs, stored = scenario.serving, stored_format_of(target)
    return Setup(
        model=_hub_id(target.name, "TARGET"),
        family=target.family if target.family in FAMILIES else "",
        heads=target.heads,
        has_experts=target.experts > 0,
        stored_format=stored,
        weight_format=inputs.weight_format or stored,
        weight_bits=target.weight_bits,
        is_requantized=inputs.weight_format not in (None, stored),
        kv_bits=inputs.kv_bits,
        devices=cluster.devices,
        split=cluster.split,
        machines=cluster.machines,
        needed_memory_share=0,
        users=inputs.users,
        prompt_tokens=inputs.prompt_tokens,
        answer_tokens=inputs.answer_tokens,
        context_tokens=inputs.prompt_tokens + inputs.answer_tokens,
        caches_prefixes=inputs.cached_prompt_share > 0,
        temperature=inputs.temperature,
        draft=None if drafter.kind == "none" else _draft(scenario, drafter),
    )


def _draft(scenario: Scenario, drafter: ServedDrafter) -> Draft:
    is_apart = drafter.kind in ("planned", "published", "ledger")
    draft = Draft(
        method=drafter.method_id,
        tokens=drafter.usual_draft_tokens,
        model=_hub_id(drafter.id.partition("@")[0], "DRAFTER") if is_apart else "",
        adaptive=scenario.serving.adaptive_verification,
    )
    if shape := drafter.shape:
        draft = replace(
            draft,
            backbone=shape.style,
            markov_head=shape.markov_head if shape.markov_rank else "",
            reduced_vocab=shape.draft_vocab < shape.vocab_size,
        )
    if published := drafter.published:
        return replace(draft, layout=published.format, variant=published.variant)
    if not shape:
        return draft
    from dspark_calc.training.trainers import TRAINERS

    trainer = TRAINERS.get(scenario.training.trainer)
    return replace(draft, layout=trainer.checkpoint_layout) if trainer else draft


def _hub_id(name: str, placeholder: str) -> str:
    """Any other name could be shell syntax, and is no address anyway."""
    return name if _HUB_ID.fullmatch(name) else placeholder
