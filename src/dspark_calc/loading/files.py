"""Configs and scenarios from files, links and hubs, for the library and the command."""

import os
import sys
from functools import partial
from pathlib import Path

from dspark_calc.core.errors import InputError
from dspark_calc.core.generators import Finished, advance
from dspark_calc.core.jsontext import decoded
from dspark_calc.core.places import CONFIG, Place, Reading
from dspark_calc.core.results import Changes
from dspark_calc.drafter import config_changes
from dspark_calc.hubs.addresses import read_address
from dspark_calc.hubs.clients import PASTE_INSTEAD, fetch_config, open_repository
from dspark_calc.hubs.failures import Failure, HubError
from dspark_calc.ledger.targets import read_target
from dspark_calc.loading.checkpoints import read_from_disk, read_from_hub
from dspark_calc.scenario import MAX_SCENARIO_BYTES, Scenario
from dspark_calc.scenario.document import read_scenario
from dspark_calc.scenario.permalink import read_permalink
from dspark_calc.target import MAX_CONFIG_BYTES

STANDARD_INPUT = "-"


def config_file_changes(location: str | Path) -> Changes:
    """The scenario changes for a config.json, a GGUF, a model folder, or - for standard input."""
    if location == STANDARD_INPUT:
        return config_changes(_read(location, MAX_CONFIG_BYTES))
    path = _expanded(location)
    if not (os.path.isfile(path) or os.path.isdir(path)):  # noqa: PTH112, PTH113
        # It may be a pipe, which can be read only once.
        return config_changes(_read(path, MAX_CONFIG_BYTES))
    # Links stay as they are: the hub's cache keeps a file under its hash, and an engine needs its name.
    return read_from_disk(path, partial(_target_with_path, Path(os.path.abspath(path))))  # noqa: PTH100


def _target_with_path(given: Path, place: Place) -> Reading[Changes]:
    """Also where an engine finds the weights: in the GGUF that was read, or in the folder of the config."""
    folder = given.parent if place.chosen else given
    reading = read_target(place._replace(name=folder.name) if place.chosen == CONFIG else place)
    files: list[Path] = []
    contents = None
    while not isinstance(needs := advance(reading, contents), Finished):
        files += [folder / need.file for need in needs or ()]
        contents = yield needs
    changes = needs.value
    if changes.get("serving.weight_format") == "gguf":
        # llama.cpp takes the first part of a split set.
        return {**changes, "target.path": str(min(file for file in files if file.parent == files[-1].parent))}
    homes = [file.parent for file in files if file.name == CONFIG and "target.config" in changes]
    has_weights = homes and any(file.suffix in (".safetensors", ".bin") for file in homes[0].iterdir())
    return {**changes, "target.path": str(homes[0])} if has_weights else changes


def model_changes(model: str, hub: str = "huggingface") -> Changes:
    """The scenario changes for a model's id or address, fetched with the hub's own client."""
    address = read_address(model, hub)
    if not address.names_format:
        try:
            model_id, config = fetch_config(model, hub)
            return config_changes(config, model_id)
        except HubError as error:
            if error.failure is not Failure.NO_FILE:
                raise
    return read_from_hub(open_repository(address, PASTE_INSTEAD), read_target)


def open_scenario(location: str | Path) -> Scenario:
    """The scenario in a file, in a permalink, or on standard input for -."""
    if _is_link(str(location)):
        return read_permalink(str(location))
    data = _read(location, MAX_SCENARIO_BYTES)
    text = decoded(data).strip()
    return read_permalink(text) if _is_link(text) and not text.startswith("{") else read_scenario(data)


def _is_link(text: str) -> bool:
    return "&s=" in text or text.startswith(("#", "s=", "http://", "https://"))


def _read(location: str | Path, max_bytes: int) -> bytes:
    """One byte past the limit is enough for the reader to refuse a file of any size."""
    if location == STANDARD_INPUT and sys.stdin is None:
        raise InputError("Cannot read the standard input: it is closed.")
    try:
        if location == STANDARD_INPUT:
            return sys.stdin.buffer.read(max_bytes + 1)
        with _expanded(location).open("rb") as file:
            return file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"Cannot read {location}: {error.strerror}.") from None


def _expanded(location: str | Path) -> Path:
    return Path(os.path.expanduser(location))  # noqa: PTH111 - Path.expanduser raises for an unknown user.
