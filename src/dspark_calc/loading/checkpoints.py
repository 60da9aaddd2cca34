"""Brings a reader the bytes that it asks for, from a disk or a hub. Not for the browser."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.generators import Finished, advance
from dspark_calc.core.places import CONFIG, Need, Outcome, Place, Reading, printable
from dspark_calc.hubs.addresses import read_address
from dspark_calc.hubs.clients import Repository, open_repository, search_drafters
from dspark_calc.hubs.failures import Failure, HubError
from dspark_calc.ledger import Ledger
from dspark_calc.ledger.added import Checkpoint, added_changes, found_changes, read_added
from dspark_calc.ledger.folders import CACHE_FOLDER
from dspark_calc.ledger.reading import read_ledger
from dspark_calc.scenario import Scenario
from dspark_calc.target import Target, target_of

SHARDS_AT_ONCE = 4
MOST_LISTED = 20_000
DEEPEST_FOLDER = 3
_FILE_ENDINGS = (".safetensors", ".json", ".bin", ".gguf", ".pt", ".pth")
Reader = Callable[[Place], Reading[Outcome]]


def read_checkpoint(path_or_id: str | Path, hub: str = "huggingface") -> Ledger:
    """Read a safetensors or GGUF file, an index, a DeepSeek-V4 DSpark config, a folder, or a model's id or address.

    Only headers are read, and of a drafter inside its target's checkpoint only its own shards'. Raises InputError.
    """
    return _read(path_or_id, hub, read_ledger)


def with_checkpoint(scenario: Scenario, path_or_id: str | Path, hub: str = "huggingface") -> Scenario:
    """Adds a drafter's checkpoint, or a small ordinary model, to the options. `serving.drafter` is then its id."""
    given = Path(os.path.abspath(os.path.expanduser(str(path_or_id).strip())))  # noqa: PTH100, PTH111 - Links stay.
    checkpoint = _read(path_or_id, hub, partial(_with_path, given, target_of(scenario.target)))
    return scenario.changed(added_changes(scenario, checkpoint))


def with_hub_drafters(scenario: Scenario, hub: str = "huggingface") -> Scenario:
    """Searches a hub for drafters of the scenario's model, and adds those whose shapes agree to the options."""
    inputs = scenario.target
    model = next((id for id in (inputs.base, inputs.shape_of) if "/" in id), inputs.name)
    for id, config in search_drafters(model, hub).items():
        scenario = scenario.changed(found_changes(scenario, id, hub, config))
    return scenario


def _with_path(given: Path, target: Target, place: Place) -> Reading[Checkpoint]:
    """Also where an engine finds files on a disk: in the GGUF that was read, or else in their folder."""
    folder, reading = given.parent if place.chosen else given, read_added(target, place)
    files: list[Path] = []
    contents = None
    while not isinstance(needs := advance(reading, contents), Finished):
        files += [folder / need.file for need in needs or ()]
        contents = yield needs
    checkpoint = needs.value
    if place.hub:
        return checkpoint
    home = files[-1].parent
    # llama.cpp takes the first part of a split set.
    is_gguf = checkpoint.ledger and checkpoint.ledger.layout == "gguf"
    path = min(file for file in files if file.parent == home and file.name != CONFIG) if is_gguf else home
    return checkpoint._replace(record={**checkpoint.record, "path": printable(str(path))})


def _read(path_or_id: str | Path, hub: str, reader: Reader[Outcome]) -> Outcome:
    text = str(path_or_id).strip()
    path = Path(os.path.expanduser(text))  # noqa: PTH111 - Path.expanduser raises for an unknown user.
    if text and os.path.lexists(path):
        return read_from_disk(path, reader)
    is_path = text.startswith(("/", ".", "~")) or "\\" in text or (text.endswith(_FILE_ENDINGS) and text.count("/") < 2)
    if isinstance(path_or_id, Path) or is_path:
        raise InputError(f"There is no file or folder {quoted(path.name)} in {quoted(path.parent)}.")
    repository = open_repository(read_address(text, hub), "You can also give a folder that holds its files.")
    return read_from_hub(repository, reader)


def read_from_disk(path: Path, reader: Reader[Outcome]) -> Outcome:
    try:
        if path.is_dir():
            return _run(reader(_folder_place(path)), partial(_read_file, path))
        path.stat()
        if not path.is_file():
            raise InputError(f"{quoted(path.name)} is not a plain file. Save the checkpoint to a file first.")
        place = Place(path.name, _listing(path.parent, deepest=0)[0], path.name)
        return _run(reader(place), partial(_read_file, path.parent))
    except OSError as error:
        raise InputError(f"{quoted(Path(error.filename or path).name)} cannot be read: {error.strerror}.") from None


def _folder_place(folder: Path) -> Place:
    real = folder.resolve()
    cached = CACHE_FOLDER.fullmatch(real.parent.parent.name) if real.parent.name == "snapshots" else None
    sizes, is_cut = _listing(folder, DEEPEST_FOLDER)
    return Place("/".join(cached.groups()) if cached else real.name, sizes, listing_is_cut=is_cut)


def _listing(folder: Path, deepest: int) -> tuple[dict[str, int], bool]:
    """The files' sizes by path, the outermost first, and whether there were too many folders to go on."""
    sizes: dict[str, int] = {}
    folders = [""]
    for prefix in folders:
        if len(sizes) + len(folders) > MOST_LISTED:
            return sizes, True
        if prefix and not os.access(folder / prefix, os.R_OK | os.X_OK):
            continue
        for entry in sorted((folder / prefix).iterdir()):
            if entry.is_file():
                sizes[prefix + entry.name] = entry.stat().st_size
            elif entry.is_dir() and prefix.count("/") < deepest and not entry.name.startswith("."):
                folders.append(f"{prefix}{entry.name}/")
    return sizes, False


def _read_file(folder: Path, need: Need) -> bytes | None:
    path = folder / need.file
    if not path.is_file():
        return None
    with path.open("rb") as file:
        file.seek(need.start)
        return file.read(min(need.length + need.whole, path.stat().st_size))


def read_from_hub(repository: Repository, reader: Reader[Outcome]) -> Outcome:
    try:
        paths = repository.list_files()
    except InputError as refusal:
        # Without a listing the usual file names are tried, and their failure says more. Silence is waited for once.
        if isinstance(refusal, HubError) and refusal.failure is Failure.TIMED_OUT:
            raise
        paths = []
    return _run(reader(repository.address.place(paths)), partial(_fetch, repository))


def _fetch(repository: Repository, need: Need) -> bytes | None:
    try:
        if need.whole:
            return repository.read_file(need.file)
        return repository.read_start(need.file, need.length, need.start)
    except HubError as error:
        return error.as_content(need)


def _run(reading: Reading[Outcome], fetch: Callable[[Need], bytes | None]) -> Outcome:
    contents = None
    with ThreadPoolExecutor(SHARDS_AT_ONCE) as pool:
        while not isinstance(needs := advance(reading, contents), Finished):
            contents = None if needs is None else list(pool.map(fetch, needs))
    return needs.value
