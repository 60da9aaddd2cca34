"""Published serving runs, each entered as a user would enter it, and predicted by Serve's own formulas."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

from dspark_calc.accuracy.acceptance_reports import without_source
from dspark_calc.catalog import load
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.forward.constants import Constants
from dspark_calc.scenario import Scenario
from dspark_calc.serving.deployment import UNCORRECTED, Correction, Deployment, Timing
from dspark_calc.serving.plan import service_of
from dspark_calc.serving.rounds import Speculation
from dspark_calc.serving.service import Service, estimated_service

SpeedBasis = Literal["decode", "tpot", "whole"]
"""What a source's speed per user is of: decoding alone, one over the TPOT, or the whole answer."""
Collection = Literal["speedups", "draft_model", "host", "sweep"]

_SCORED_AS = {"vLLM": "vllm", "TensorRT-LLM": "vllm", "SGLang": "sglang", "llama.cpp": "llama_cpp", "MLX": "mlx"}
_SATURATING_USERS = 2048
"""TensorRT-LLM's default limit on a batch, for runs that took as many users as fit."""


class Speeds(NamedTuple):
    tpot_seconds: float | None
    tokens_per_second: float | None
    first_token_seconds: float | None


@dataclass(frozen=True, kw_only=True, eq=False)
class PlainRun:
    """Without a drafter."""

    id: str
    group: str
    """Runs of one source. They share their quirks, so a fit leaves them out together."""
    source: str
    engine: str
    load: str
    measured: Speeds
    scenario: Scenario
    hardware: str = ""
    """Where the catalog's device only stands in for it."""
    is_rough: bool = False

    @cached_property
    def service(self) -> Service:
        return estimated_service(self.scenario)

    @cached_property
    def users(self) -> int:
        if self.load != "saturated":
            return self.scenario.serving.users
        return max(min(self.service.memory().max_users_by_default, _SATURATING_USERS), 1)

    def predict(self, constants: Constants) -> Speeds:
        timing = replace(self.service.deployment, constants=constants).plain_timing(self.users)
        if self.load == "decode_only":
            speed = timing.tokens_per_second_per_user
            return Speeds(1 / speed, self.users * speed, timing.first_token_seconds)
        return Speeds(timing.tpot_seconds, timing.tokens_per_second, timing.first_token_seconds)


@dataclass(frozen=True, kw_only=True, eq=False)
class SpeedupRun:
    id: str
    group: str
    source: str
    model: str
    hardware: str
    engine: str
    method: str
    plain_tokens_per_second: float | None
    speedup: float
    speed_basis: SpeedBasis = "decode"
    collection: Collection = "speedups"


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelledRun(SpeedupRun):
    scenario: Scenario
    """Without the run's speeds."""
    is_rough: bool
    """Its accepted length is approximate, borrowed or missing, or its target is known only in outline."""
    assumed: str
    has_cut_off: bool
    """Its drafts stopped at a probability, so k is only their limit."""

    @cached_property
    def service(self) -> Service:
        with without_source(self.source):
            return service_of(self.scenario)

    @property
    def states_length(self) -> bool:
        return self.scenario.serving.accepted_length is not None

    def predict(self, constants: Constants, *, anchored: bool = False) -> float:
        """`anchored` gives the model the run's baseline speed, where it has one."""
        assert self.service.speculation
        speed = self.plain_tokens_per_second if anchored else None
        return speedup_with(constants, self.service.deployment, self.service.speculation, self.speed_basis, speed)


def speedup_with(
    constants: Constants,
    baseline: Deployment,
    speculation: Speculation,
    basis: SpeedBasis,
    plain_tokens_per_second: float | None = None,
) -> float:
    """What Serve would answer with other constants, as a source counts it."""
    users, plain = baseline.inputs.users, replace(baseline, constants=constants, correction=UNCORRECTED)
    if plain_tokens_per_second:
        scale = _speed(plain.plain_timing(users), basis, users) / plain_tokens_per_second
        prompts = 1 if basis == "decode" else scale
        plain = replace(plain, correction=Correction(step=scale, users=users, other_prompts=prompts))
    layers, spilled = speculation.deployment.host_layers, speculation.deployment.spilled_layers
    placed = replace(plain, host_layers=layers, spilled_layers=spilled) if layers else plain
    drafting = replace(speculation, deployment=placed)
    round = drafting.round(users, speculation.acceptance.draft_tokens)
    if basis == "decode":
        return plain.step(users).total / round.token_seconds
    return _speed(drafting.timing(users, round), basis, users) / _speed(plain.plain_timing(users), basis, users)


def _speed(timing: Timing, basis: SpeedBasis, users: int) -> float:
    if basis == "decode":
        return timing.tokens_per_second_per_user
    return 1 / timing.tpot_seconds if basis == "tpot" else timing.tokens_per_second / users


@cache
def plain_runs() -> tuple[PlainRun, ...]:
    table = load("plain_runs")
    return tuple(_plain(dict(zip(table["columns"], row, strict=True)), table["urls"]) for row in table["runs"])


@cache
def host_runs() -> tuple[PlainRun, ...]:
    """With weights in host memory, or on a CPU alone."""
    return tuple(
        PlainRun(
            **{name: row[name] for name in ("id", "group", "source", "engine", "hardware")},
            load="decode_only",
            measured=Speeds(1 / row["tokens_per_second"], None, None),
            scenario=scenario_of(row["target"], row["serving"] | {"drafter": "none"}),
            is_rough=row.get("rough", False),
        )
        for row in load("plain_runs")["host_runs"]
    )


@cache
def modelled_runs() -> tuple[ModelledRun, ...]:
    return tuple(_modelled(row) for row in load("serving_runs")["runs"] if "not_modelled" not in row)


@cache
def sweeps() -> tuple[tuple[ModelledRun, ...], ...]:
    """Each is one setup, which its source ran at several k."""
    return tuple(
        tuple(
            _modelled(
                row
                | {"collection": "sweep", "speedup": speedup}
                | {"serving": row["serving"] | {"draft_tokens": drafted, "accepted_length": length}}
            )
            for drafted, speedup, length in row["points"]
        )
        for row in load("serving_runs")["sweeps"]
    )


def other_runs() -> list[tuple[SpeedupRun, str]]:
    """Each with the reason why the model cannot take it."""
    return [
        (SpeedupRun(**_facts(row)), row["not_modelled"])
        for row in load("serving_runs")["runs"]
        if "not_modelled" in row
    ]


def _facts(row: dict[str, Any]) -> dict[str, Any]:
    return {field.name: row[field.name] for field in fields(SpeedupRun) if field.name in row}


def _modelled(row: dict[str, Any]) -> ModelledRun:
    return ModelledRun(
        **_facts(row),
        scenario=scenario_of(row["target"], row["serving"], row.get("drafter")),
        is_rough=row.get("rough", False),
        assumed=row.get("assumed", ""),
        has_cut_off=row.get("cut_off", False),
    )


def _plain(row: dict[str, Any], urls: list[str]) -> PlainRun:
    stated = "device count split weight_format target_bits kv_bits users prompt_tokens answer_tokens"
    serving = {name: row[name] for name in stated.split() if row[name] is not None}
    tpot_seconds, first_token_seconds = (row[name] and row[name] / 1000 for name in ("tpot_ms", "ttft_ms"))
    return PlainRun(
        id=row["id"],
        group=row["id"].rpartition("-")[0],
        source=urls[row["url"]],
        engine=row["engine"],
        load=row["load"],
        measured=Speeds(tpot_seconds, row["tokens_per_second"], first_token_seconds),
        scenario=scenario_of(row["target"], serving | {"engine": _SCORED_AS[row["engine"]], "drafter": "none"}),
    )


def scenario_of(
    target: str, serving: Mapping[str, Any], drafter: Mapping[str, Any] | None = None, name: str = ""
) -> Scenario:
    changes = {"target.name": name or target, "target.config": PRESETS.get(target) or load("run_targets")[target]}
    changes |= {f"serving.{key}": value for key, value in serving.items()}
    return Scenario().changed(changes | {f"drafter.{key}": value for key, value in (drafter or {}).items()})
