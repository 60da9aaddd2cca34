"""Reading a model's files in the browser. Python says which bytes it needs; the page brings them."""

import json
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dspark_calc.core import generators
from dspark_calc.core.errors import InputError
from dspark_calc.core.places import CONFIG, Need, Place, Reading, inside
from dspark_calc.hubs.addresses import Endpoints, ModelAddress, read_address
from dspark_calc.hubs.failures import Failure, HubError
from dspark_calc.ledger.added import added_changes, found_changes, read_added
from dspark_calc.ledger.headers import LENGTH_BYTES
from dspark_calc.ledger.reading import read_ledger
from dspark_calc.ledger.targets import read_target
from dspark_calc.page.form import accepted_scenario, read_form
from dspark_calc.page.hub_calls import Reply, Request, content_of, listing_of, need_request, request
from dspark_calc.page.target_calls import missing_reply, target_reply
from dspark_calc.render.blocks import Pieces
from dspark_calc.render.jsonable import json_text
from dspark_calc.scenario.fields import as_typed
from dspark_calc.target import MAX_CONFIG_BYTES, MissingKeys, target_of
from dspark_calc.views.drafter.export import ledger_csv, ledger_document, shown_ledgers
from dspark_calc.views.drafter.memory import remember

Outcome = dict[str, Any]
Values = Mapping[str, str]
_INSTEAD = "You can also drop its files here."


@dataclass
class _Step:
    """Requests for the page to make, a few at a time, and what has come back."""

    label: str
    requests: Sequence[Request]
    interpret: Callable[[int, Reply, bytes], Any] = lambda index, reply, data: data
    """It runs as each reply arrives, so that a failure stops the others."""
    contents: dict[int, Any] = field(default_factory=dict)


_Work = Generator[_Step | None, None, Outcome]
_jobs: dict[int, _Work] = {}
"""By the page's number for the reading, so that a late reply cannot reach a newer one."""
_steps: dict[int, _Step] = {}


def begin_hub(
    job: int, purpose: str, model: str, hub: str, endpoints: Endpoints, beside: str = "", values: Values | None = None
) -> None:
    """`purpose` is "target", "added", "found", "first" or "second". `beside` is the other checkpoint's record."""
    _jobs[job] = _from_hub(read_address(model, hub), endpoints, partial(_reading, purpose, beside, values or {}))


def begin_files(
    job: int, purpose: str, sizes: Mapping[str, int], beside: str = "", values: Values | None = None
) -> None:
    """`sizes` goes by path, and a dropped folder's name starts its files' paths."""
    if not sizes:
        raise InputError("There are no files in that folder.")
    top, slash, _ = next(iter(sizes)).partition("/")
    folder = top + slash if slash and all(path.startswith(f"{top}/") for path in sizes) else ""
    files = {path.removeprefix(folder): size for path, size in sizes.items()}
    name = top if folder else "" if purpose == "target" and len(files) > 1 else _name_of_files(list(files))
    place = Place(name[:500], files, name if len(files) == 1 and not folder else "")
    _jobs[job] = _serve(inside(folder, _reading(purpose, beside, values or {}, place)), _local_step)


def _name_of_files(paths: Sequence[str]) -> str:
    weights = [path for path in paths if path.endswith((".safetensors", ".gguf")) and not path.startswith(".")]
    first, *others = sorted({path.partition("/")[0] for path in weights or paths})
    return f"{first} and {len(others):,} more" if others else first


def _reading(purpose: str, beside: str, values: Values, place: Place) -> Reading[Outcome]:
    if purpose == "target":
        try:
            return target_reply((yield from read_target(place)))
        except MissingKeys as missing:
            return missing_reply(missing)
    if purpose == "added":
        scenario = accepted_scenario(values)
        checkpoint = yield from read_added(target_of(scenario.target), place)
        if checkpoint.ledger:
            remember(checkpoint.ledger)
        changes = added_changes(scenario, checkpoint)
        return {"changes": as_typed(changes), "note": f"{changes['serving.drafter']} is now among the options."}
    if purpose == "found":
        (config,) = yield [Need(CONFIG, MAX_CONFIG_BYTES, whole=True)]
        return {"changes": as_typed(found_changes(accepted_scenario(values), place.name, place.hub, config or b""))}
    ledger = yield from read_ledger(place)
    remember(ledger, json.loads(beside or "null"))
    as_second = {"ledger.compare_with": "checkpoint", "ledger.second_checkpoint": ledger.totals}
    return {"changes": as_typed(as_second if purpose == "second" else ledger.changes)}


def _serve(reading: Reading[Outcome], step_for: Callable[[Sequence[Need]], _Step]) -> _Work:
    contents = None
    while not isinstance(needs := generators.advance(reading, contents), generators.Finished):
        step = None if needs is None else step_for(needs)
        yield step
        contents = None if step is None else [step.contents.get(index) for index in range(len(step.requests))]
    return needs.value


def _label(needs: Sequence[Need]) -> str:
    if needs[0].whole:
        return f"Reading {needs[0].file.rpartition('/')[2]}"
    return "Finding the headers" if needs[0].length == LENGTH_BYTES else f"Reading the header{'s' * (len(needs) > 1)}"


def _local_step(needs: Sequence[Need]) -> _Step:
    parts = [{"path": need.file, "start": need.start, "keep_bytes": need.length + need.whole} for need in needs]
    return _Step(_label(needs), parts)


def _from_hub(address: ModelAddress, endpoints: Endpoints, read: Callable[[Place], Reading[Outcome]]) -> _Work:
    def listed(index: int, reply: Reply, data: bytes) -> tuple[list[str], bool]:
        # Without a listing the usual file names are tried, and their failure says more. Silence is waited for once.
        if reply.get("failure") == Failure.TIMED_OUT:
            raise HubError(Failure.TIMED_OUT, address, "", _INSTEAD)
        return listing_of(address.hub, data)

    def step_for(needs: Sequence[Need]) -> _Step:
        requests = [need_request(address, need, endpoints) for need in needs]
        return _Step(
            _label(needs), requests, lambda index, reply, data: content_of(address, needs[index], reply, data, _INSTEAD)
        )

    # A listing that is cut short may lack the folder's own files, so those are then asked for alone.
    for recursive in (True, False):
        url = address.listing_url(endpoints, recursive=recursive)
        step = _Step("Looking for the files", [request(address.hub, url)], listed)
        yield step
        paths, is_cut = step.contents[0]
        if not is_cut:
            break
    place = address.place([] if is_cut else paths)._replace(listing_is_cut=not recursive)
    return (yield from _serve(read(place), step_for))


def advance(job: int) -> Pieces[Outcome]:
    """Work until there are `requests` to make, or until the outcome is known."""
    while (step := generators.advance(_jobs[job])) is None:
        yield
    if isinstance(step, generators.Finished):
        return step.value
    _steps[job] = step
    return {"label": step.label, "requests": step.requests}


def receive(job: int, index: int, reply: Reply | None = None, data: bytes = b"") -> None:
    """Keep the bytes of one request. A missing file is left for the reading to explain."""
    if step := _steps.get(job):
        step.contents[index] = step.interpret(index, reply or {}, data)


def end(job: int) -> None:
    _jobs.pop(job, None)
    _steps.pop(job, None)


def export(values: Mapping[str, str], kind: str) -> str:
    scenario, _ = read_form(values)
    if scenario is None:
        raise InputError("Correct the marked inputs first, then export.")
    ledger, other = shown_ledgers(scenario)
    if not all(one.by_pattern for one in (ledger, other) if one):
        raise InputError("A link keeps only a checkpoint's totals. Read it again, then export.")
    return (
        ledger_csv(ledger, other)
        if kind == "csv"
        else json_text(ledger_document(ledger, scenario.ledger.claimed, other))
    )


CALLS: dict[str, Callable[..., object]] = {
    call.__name__: call for call in (begin_hub, begin_files, advance, receive, end, export)
}
