"""Which of a folder's files are the checkpoint. Whatever is passed over is said, and a real choice is the user's."""

import re
from collections.abc import Callable, Iterable, Sequence

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.places import Need, Outcome, Place, Reading, inside
from dspark_calc.core.results import Notice
from dspark_calc.gguf.model import PART

SAFETENSORS, GGUF = ".safetensors", ".gguf"
SINGLE_FILE = "model.safetensors"
NUMBERED = re.compile(r"(?P<stem>.*-)(?P<number>\d{1,6})-of-(?P<count>\d{1,6})\.safetensors")
NAMED_AS_DRAFTER = re.compile(r"mtp|dspark|dflash|eagle|draft", re.IGNORECASE)
CACHE_FOLDER = re.compile(r"models--([\w.-]+?)--([\w.-]+)")
MOST_NAMED = 6
_MAIN_FILES = re.compile(r"model(\.safetensors)?(-\d+-of-\d+)?\.safetensors")
# Mistral ships its weights a second time, others add a copy in another precision, and trainers save their own state.
_NO_PART = re.compile(
    r"consolidated|model\.\w+\.safetensors|(optimizer|scheduler|scaler|rng|adapter|trainer_|training_)"
)
_SIDE_DRAFTER = re.compile(r"(^|/)(dspark|dflash|eagle3|mtp)-", re.IGNORECASE)
_NO_MODEL = re.compile(r"mmproj|imatrix", re.IGNORECASE)
_USUAL_QUANTIZATION = "Q4_K_M"
"""The one that llama.cpp takes from a repository, unless told otherwise."""


def opened(place: Place, read: Callable[[Place], Reading[Outcome]]) -> Reading[Outcome]:
    """`read` on the folder as its user sees it: without hidden files, and for a hub's cache, the model in it."""
    if place.chosen:
        return (yield from read(place))
    shown = {path: size for path, size in place.files.items() if "/." not in f"/{path}"}
    if place.files and not shown:
        raise InputError(f"{quoted(place.name)} holds only hidden files.")
    place = place._replace(files=shown)
    if not (cached := CACHE_FOLDER.fullmatch(place.name)):
        return (yield from read(place))
    model_id = "/".join(cached.groups())
    snapshots = sorted({path.split("/")[1] for path in shown if path.startswith("snapshots/") and path.count("/") > 1})
    if snapshots[1:] and "refs/main" in shown:
        (commit,) = yield [Need("refs/main", 100, whole=True)]
        snapshots = [name for name in snapshots if name.encode() == (commit or b"").strip()] or snapshots
    if not snapshots:
        raise InputError(
            f"This is the hub's cache of {model_id}. Its files are links, which are broken or which a browser does "
            "not follow. Give the model's id instead."
        )
    if snapshots[1:]:
        raise several(place, "revisions", [f"snapshots/{name}" for name in snapshots])
    folder = f"snapshots/{snapshots[0]}/"
    return (yield from inside(folder, read(subfolder(place, folder)._replace(name=model_id))))


def subfolder(place: Place, folder: str) -> Place:
    files = {path.removeprefix(folder): size for path, size in place.files.items() if path.startswith(folder)}
    return place._replace(name=f"{place.name}/{folder}".rstrip("/"), files=files)


def safetensors_folders(place: Place) -> list[str]:
    """Each is empty or ends in a slash, so the place's own comes first."""
    weights = (path for path in place.files if path.endswith((SAFETENSORS, f"{SAFETENSORS}.index.json")))
    return sorted({path[: path.rfind("/") + 1] for path in weights})


def unindexed_shards(names: Sequence[str]) -> list[str]:
    """Of one folder's safetensors files, those that make up its checkpoint where no index says."""
    weights = [name for name in names if not _NO_PART.match(name)] or list(names)
    if not any(map(_MAIN_FILES.fullmatch, weights)):
        return weights
    return [name for name in weights if _MAIN_FILES.fullmatch(name) or NAMED_AS_DRAFTER.search(name)]


def gguf_models(place: Place) -> list[str]:
    """One path for each model: of a split set, the first that is there."""
    sets: dict[str, str] = {}
    for path in sorted(path for path in place.files if path.lower().endswith(GGUF)):
        sets.setdefault(part["stem"] if (part := PART.fullmatch(path)) else path, path)
    return list(sets.values())


def choose_gguf(place: Place, *, drafter: bool) -> tuple[Place, list[Notice]]:
    """The place with one of its GGUF models chosen. `drafter` prefers a drafter's side file to the target's own."""
    models = [path for path in gguf_models(place) if not _NO_MODEL.search(path)] or gguf_models(place)
    fitting = [path for path in models if bool(_SIDE_DRAFTER.search(path)) == drafter] or models
    tag = re.compile(rf"(^|[-._/]){re.escape(place.quantization or _USUAL_QUANTIZATION)}[-./]", re.IGNORECASE)
    tagged = list(filter(tag.search, fitting)) or list(filter(tag.search, models if place.quantization else ()))
    if place.quantization and not tagged:
        raise InputError(f"{quoted(place.name)} has no GGUF in {quoted(place.quantization)}. It has {_listed(models)}.")
    chosen, *rivals = tagged or fitting
    if rivals:
        raise several(place, "GGUF models", tagged or fitting)
    others = [] if place.quantization else [path for path in models if path != chosen]
    name = f"{place.name}/{chosen}" if place.hub else chosen.rpartition("/")[2]
    return place._replace(name=name, chosen=chosen), passed_over(others)


def several(place: Place, what: str, names: Sequence[str]) -> InputError:
    how = "Add the one that you mean to the address" if place.hub else "Give the one that you mean"
    return InputError(f"{quoted(place.name)} holds {len(names):,} {what}: {_listed(names)}. {how}.")


def passed_over(names: Sequence[str]) -> list[Notice]:
    wording = "Not counted, as no part of this checkpoint: {names}."
    return [Notice("unread", "note", wording, {"names": _listed(names)})] if names else []


def _listed(names: Iterable[str]) -> str:
    shown = [quoted(name) for name in names]
    return ", ".join(shown[:MOST_NAMED]) + f" and {len(shown) - MOST_NAMED:,} more" * (len(shown) > MOST_NAMED)
