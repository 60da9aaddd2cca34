"""The recipes worth their money: for each depth, the longest accepted length that each sum buys."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from dspark_calc.catalog.hardware import STORAGE
from dspark_calc.core.results import Changes
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.target import target_of
from dspark_calc.training.plan import TrainingPlan
from dspark_calc.training.search.space import DEPTHS, PAPER_SAMPLES, Run, SearchSpace, Setup
from dspark_calc.training.variants import gpus_at_hand, on_rented

_RENTALS = (("rtx_pro_6000_server", 1), ("h200", 1), ("h200", 8))
"""Each is the cheapest of its memory that clouds commonly offer, alone or as one whole machine."""
_LARGE_RENTALS = (("b200", 8), ("b300", 8), ("b300", 16))
_MOST_DAYS = {"rented": 14, "owned": 30}
_USUAL_USD_PER_KWH = 0.15
_USUAL_STORAGE = "share_100gbe"
_COST_STEP = 1.4
"""Of recipes whose costs lie closer together than this, one is offered."""
_USEFUL_LENGTH = 1.5
_FORECAST_SLACK = 1.5
_SEARCHED = (
    "data.samples",
    "data.epochs",
    "drafter.layers",
    "drafter.captured_layers",
    "drafter.draft_vocab",
    "training.trainer",
    "training.anchors",
    "training.capture",
    "training.capture_gpus",
    "training.micro_batch",
    "training.global_batch",
)
_TRAFFIC = ("workload", "temperature", "thinking", "prompt_tokens", "answer_tokens", "target_bits", "weight_format")
"""All that the accepted length reads from Serve's inputs."""
_DEFAULTS = Scenario()


@dataclass(frozen=True)
class Recipe:
    changes: Changes
    """Make Train show this very plan."""
    plan: TrainingPlan
    cost: float
    """In dollars, with any regeneration."""

    @property
    def accepted_length(self) -> float:
        return self.plan.accepted_length

    @property
    def regeneration_cost(self) -> float:
        return self.plan.bill.get("regenerate") if self.plan.bill else 0


def search_recipes(
    scenario: Scenario,
    *,
    budget_usd: float | None,
    most_samples: int | None,
    start_from: str | None = None,
    regenerate: bool = True,
) -> Iterator[Recipe]:
    """Recipes that run, by depth and then by cost. The budget only filters them, so more of it never loses one.

    Pass `regenerate=False` only where the answers in the data are known to be the target's own.
    """
    search, start = _search_for(scenario, most_samples, start_from, regenerate)
    for run in search.runs():
        if budget_usd is not None and run.forecast.usd > _FORECAST_SLACK * budget_usd:
            continue
        plan = search.space.plan(run.changes)
        if not (plan and plan.runs and plan.total_cost is not None) or plan.past_deadline:
            continue
        if budget_usd is None or plan.total_cost <= budget_usd:
            yield Recipe(as_edit(scenario, {**start, **run.changes}), plan, plan.total_cost)


def survey_setups(
    scenario: Scenario, *, most_samples: int | None, start_from: str | None = None, regenerate: bool = True
) -> Iterator[Setup]:
    """The slow start of `search_recipes` in small steps, for a caller that must not block. The work is remembered."""
    search, _ = _search_for(scenario, most_samples, start_from, regenerate)
    for setup in search.setups():
        yield setup
        if _is_priced(setup):
            yield from search.space.forecast_in_steps(setup)


class _Search:
    def __init__(self, scenario: Scenario, most_samples: int) -> None:
        inputs = self.inputs = scenario.training
        most_days = inputs.deadline_days or _MOST_DAYS[inputs.ownership]
        self.space = SearchSpace(scenario, most_samples=most_samples, most_days=most_days)
        self._runs: list[Run] | None = None

    def setups(self) -> Iterator[Setup]:
        """Owned GPUs where they can train at all. Else rented ones, and the largest only where no other will do."""
        inputs = self.inputs
        rentals, large = (
            [on_rented(inputs, device) | {"training.count": count} for device, count in machines]
            for machines in (_RENTALS, _LARGE_RENTALS)
        )
        tiers: list[tuple[Sequence[Changes], Sequence[int]]]
        if inputs.ownership == "owned":
            tiers = [([{}], DEPTHS), ([{}], (1,)), (rentals, DEPTHS), (large, DEPTHS)]
        else:
            entered = [] if (inputs.device, inputs.count) in _RENTALS else [{"training.count": inputs.count}]
            tiers = [([*entered, *rentals], DEPTHS), (large, DEPTHS)]
        for hardware, depths in tiers:
            found = False
            # A warm start has its drafter's depth, whatever is entered.
            for setup in self.space.setups(hardware, depths[-1:] if inputs.start_from else depths):
                yield setup
                found |= _is_priced(setup) and bool(self.space.runs(setup))
            if found:
                return

    def runs(self) -> list[Run]:
        if self._runs is None:
            by_depth: dict[int, list[Setup]] = {}
            for setup in filter(_is_priced, self.setups()):
                by_depth.setdefault(setup.plan.job.drafter.layers, []).append(setup)
            self._runs = [run for setups in by_depth.values() for run in _thinned(self.space.frontier(setups))]
        return self._runs


def _is_priced(setup: Setup) -> bool:
    return setup.plan.total_cost is not None


def _thinned(frontier: list[Run]) -> list[Run]:
    kept = frontier[-1:]
    for run in reversed(frontier):
        if run.burden * _COST_STEP <= kept[-1].burden and run.accepted_length >= _USEFUL_LENGTH:
            kept.append(run)
    return kept[::-1]


def _search_for(
    scenario: Scenario, most_samples: int | None, start_from: str | None, regenerate: bool
) -> tuple[_Search, Changes]:
    """The search, and the changes that lead to where it starts: the same place, whichever recipe is in use now."""
    inputs = scenario.training
    start: dict[str, object] = {path: _DEFAULTS.value(path) for path in _SEARCHED}
    start |= {
        "drafter.captured_layers": max(
            min(_DEFAULTS.drafter.captured_layers, target_of(scenario.target).layers - 1), 1
        ),
        "training.start_from": start_from,
        "training.regenerate": regenerate,
        "training.count": gpus_at_hand(inputs),
    }
    if inputs.ownership == "owned" and inputs.usd_per_kwh is None:
        start["training.usd_per_kwh"] = _USUAL_USD_PER_KWH
    if inputs.ownership == "rented" and inputs.storage_usd_per_tb_month is None:
        start["training.storage"] = inputs.storage if STORAGE[inputs.storage].usd_per_tb_month else _USUAL_STORAGE
    read = {name: getattr(scenario, name) for name in ("target", "data", "drafter", "training", "measured")}
    traffic = {f"serving.{name}": getattr(scenario.serving, name) for name in _TRAFFIC}
    bare = _DEFAULTS.model_copy(update=read).changed({**traffic, **start, "training.budget_usd": None})
    return _remembered(_Key(bare), PAPER_SAMPLES if most_samples is None else most_samples), start


class _Key:
    """A scenario holds its target's config as a dict, which cannot be hashed."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario

    def __hash__(self) -> int:
        return hash(self.scenario.training)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self.scenario == other.scenario


@lru_cache(maxsize=4)
def _remembered(key: _Key, most_samples: int) -> _Search:
    return _Search(key.scenario, most_samples)
