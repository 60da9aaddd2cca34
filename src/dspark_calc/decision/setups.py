"""Better ways to serve on the same kind of device: the split, the devices in a replica, the replicas, fewer bits."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Changes
from dspark_calc.decision.options import NO_DRAFTER, Option, compared, each_free, option_of, throughput
from dspark_calc.decision.ranking import NOTICEABLE, best_free
from dspark_calc.engines import ENGINES
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.scenario.measurements import without_speeds
from dspark_calc.scenario.serving import MAX_DEVICES
from dspark_calc.serving.service import is_at_desk
from dspark_calc.target import target_of

_MOST_SETUPS = 3
_SMALL_KV = {"serving.kv_bits": 8}
_GROWTHS = (2, 4, 8)
_FULL_WIDTH_BITS = 8
_LOSSY = {"serving.kv_bits", "serving.weight_format"}


@dataclass(frozen=True, kw_only=True)
class Setup:
    changes: Changes
    gain: float | None
    """Over the present pick, in what the options are ranked by. None where nothing runs at present."""
    usd_per_million_tokens: float | None
    """Of output, with each replica filled up to the speed floor if there is one."""
    usd_per_month: float | None
    meets_floor: bool
    may_alter_answers: bool
    recommended: str
    """The id of the option to use on it."""
    option: Option = field(repr=False, compare=False, metadata={"json": False})


def needs_another_engine(option: Option) -> bool:
    """Its refusal already offers one that runs on the devices at hand."""
    return option.reason is not None and "serving.engine" in option.reason.changes


def better_setups(scenario: Scenario, pick: Option) -> Generator[None, None, tuple[Setup, ...]]:
    """Every layout is tried with the present pick, and only the best few with all the options."""
    if pick.kind == "existing" or needs_another_engine(pick):
        return ()
    tried: dict[str, tuple[Changes, Option]] = {}

    def attempt(changes: Changes) -> None:
        if (edit := as_edit(scenario, changes)) and str(edit) not in tried:
            with suppress(InputError):
                tried[str(edit)] = edit, _on_setup(scenario, edit, pick)

    for layout in _layouts(scenario, pick):
        attempt(layout)
        yield
    lossless = _best_first(scenario, pick, list(tried.values()))
    tried.clear()
    if scenario.serving.kv_bits > _SMALL_KV["serving.kv_bits"]:
        for layout in [{}, *lossless[:1]]:
            attempt({**layout, **_SMALL_KV})
            yield
    found: list[Setup] = []
    # A second layout must be another way, and not more of the first.
    others = [each for each in lossless if not lossless[0].keys() <= each.keys()]
    for changes in [
        *_quantized(scenario, pick),
        *_fuller_engine(pick),
        *lossless[:1],
        *_best_first(scenario, pick, list(tried.values())),
        *others[:1],
    ]:
        if len(found) < _MOST_SETUPS:
            setup = _setup(scenario, pick, changes, (yield from _pick_on(scenario, changes, pick)))
            found += [setup] if setup and _adds(setup, found) else []
    return tuple(found)


def _quantized(scenario: Scenario, pick: Option) -> Iterator[Changes]:
    """A desktop engine's usual 4-bit format, which is how nearly everyone runs a model that is large for their card."""
    if pick.plan and (own := pick.plan.deployment.engine.own_format) and pick.plan.target_bits >= _FULL_WIDTH_BITS:
        is_cramped = pick.plan.host_layers or not pick.meets_floor
        if is_cramped and own != pick.plan.weight_format:
            yield as_edit(scenario, {"serving.weight_format": own, "serving.target_bits": None})


def _fuller_engine(pick: Option) -> Iterator[Changes]:
    """One that runs the same kernels on the same files, and has methods that this one lacks."""
    if pick.plan:
        own = pick.plan.deployment.engine
        fuller = (
            each for each in ENGINES.values() if each.kernels == own.kernels and set(each.methods) > set(own.methods)
        )
        yield from (
            {"serving.engine": each.id} for each in fuller if own.own_format and each.own_format == own.own_format
        )


def _layouts(scenario: Scenario, pick: Option) -> Iterator[Changes]:
    inputs = scenario.serving
    if len(inputs.device) > 1:
        return
    has_experts = bool(target_of(scenario.target).params > target_of(scenario.target).active_params * 2)
    splits = ("tensor", "expert") if has_experts else ("tensor",)
    present = inputs.split or "tensor"
    for count, replicas in dict.fromkeys(_sizes(scenario, pick)):
        sized: dict[str, object] = {"serving.count": count, "serving.replicas": replicas}
        if count != inputs.count and len(inputs.link or ()) > 1:
            sized["serving.link"] = None
        for split in splits if count > 1 else (present,):
            yield sized if split == present else {**sized, "serving.split": split}


def _sizes(scenario: Scenario, pick: Option) -> Iterator[tuple[int, int]]:
    """Devices in a replica, and replicas. Speed is not bought with more devices, unless nothing else will do."""
    inputs = scenario.serving
    count, replicas, total = inputs.count, inputs.replicas, inputs.count * inputs.replicas
    yield count, replicas
    if is_at_desk(scenario):
        return
    smaller = [count // factor for factor in _GROWTHS[:2] if count % factor == 0]
    yield from (
        (size, total // size) for size in [*smaller, 2 * count] if total % size == 0 and total <= size * inputs.users
    )
    if not pick.meets_floor:
        yield from ((count * factor, replicas) for factor in _GROWTHS if count * factor <= MAX_DEVICES)
    if not pick.available:
        if fit := pick.reason and pick.reason.changes.get("serving.replicas"):
            yield count, int(str(fit))
        if not math.log2(count).is_integer():
            # The heads seldom divide by such a number.
            fewer = 2 ** math.floor(math.log2(count))
            yield from ((size, replicas) for size in (fewer, 2 * fewer) if size <= MAX_DEVICES)
    elif pick.measure == "throughput":
        yield from ((size, replicas) for size in [*smaller, 2 * count] if size <= MAX_DEVICES)
        if pick.capacity and inputs.requests_per_day:
            # The replicas that are entered are the fewest that any option is billed for.
            needed = math.ceil(inputs.requests_per_day / pick.capacity.requests_per_day)
            yield from ((count, fewer) for fewer in (1, needed) if needed < replicas)


def _on_setup(scenario: Scenario, changes: Changes, pick: Option) -> Option:
    return option_of(scenario.changed(changes), pick.id, pick.kind, pick.changes if pick.available else NO_DRAFTER)


def _best_first(scenario: Scenario, pick: Option, tried: Sequence[tuple[Changes, Option]]) -> list[Changes]:
    able = [(changes, option) for changes, option in tried if _is_better(scenario, option, pick)]
    return [changes for changes, option in sorted(able, key=lambda each: _order(scenario, each[1], pick))]


def _order(scenario: Scenario, option: Option, pick: Option) -> tuple[int, float]:
    """A way out of a dead end should take as few devices as it can."""
    return 0 if pick.meets_floor else _devices(option), -_merit(scenario, option, pick)


def _is_better(scenario: Scenario, option: Option, pick: Option) -> bool:
    if not pick.available:
        return option.available
    if not (option.meets_floor and pick.meets_floor):
        return option.meets_floor
    keeps_floor = option.holds_floor or pick.measure == "throughput"
    return keeps_floor and _merit(scenario, option, pick) >= NOTICEABLE * _merit(scenario, pick, pick)


def _merit(scenario: Scenario, option: Option, pick: Option) -> float:
    """In the pick's own terms: speed, or what a device yields, which at a known volume counts whole replicas."""
    plan = option.outcome
    if pick.available and not pick.meets_floor:
        return option.lone_tokens_per_second
    if pick.measure == "speed":
        return 1 / plan.speculative.answer_seconds if plan.speculative else 0
    return (1 / plan.replicas if plan.replicas else throughput(option)) / plan.deployment.cluster.count


def _devices(option: Option) -> int:
    inputs = option.outcome.service.scenario.serving
    return len(inputs.device_ids) * inputs.replicas


def _pick_on(scenario: Scenario, changes: Changes, pick: Option) -> Generator[None, None, Option]:
    """What Decide would then recommend, so that the button leads to the very figures beside it."""
    if pick.is_paid:
        return _on_setup(scenario, changes, pick)
    there, options = scenario.changed(changes), []
    for option in each_free(there):
        options.append(option)
        yield
    return best_free(there, compared(there, options))


def _setup(scenario: Scenario, pick: Option, changes: Changes, option: Option) -> Setup | None:
    if not _is_better(scenario, option, pick):
        return None
    gain = _merit(scenario, option, pick) / _merit(scenario, pick, pick) if pick.available else None
    if gain and pick.basis != "estimated":
        gain = min(gain, _estimated_gain(scenario, pick, changes))
        if gain < NOTICEABLE and pick.meets_floor:
            return None
    return Setup(
        changes=changes,
        gain=gain,
        usd_per_million_tokens=option.price,
        usd_per_month=option.usd_per_month,
        meets_floor=option.meets_floor,
        may_alter_answers=not _LOSSY.isdisjoint(changes),
        recommended=option.id,
        option=option,
    )


def _estimated_gain(scenario: Scenario, pick: Option, changes: Changes) -> float:
    """Measured speeds stay with their setup, so another one must also win estimate against estimate."""
    before, after = (_on_setup(without_speeds(scenario), edit, pick) for edit in ({}, changes))
    return _merit(scenario, after, pick) / _merit(scenario, before, pick) if before.available and after.available else 0


def _adds(setup: Setup, found: Sequence[Setup]) -> bool:
    """More changes must bring more than those among them do alone, and a second way to run must not cost far more."""
    if setup.gain is None and any(_devices(setup.option) > 2 * _devices(each.option) for each in found):
        return False
    parts = [each for each in found if each.changes.items() <= setup.changes.items()]
    return all((setup.gain or 0) >= math.sqrt(NOTICEABLE) * (each.gain or math.inf) for each in parts)
