"""Which parts of which files a checkpoint's ledger needs. The caller fetches them, from a disk, a hub or a page."""

from collections.abc import Sequence
from dataclasses import replace

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.jsontext import read_json_object
from dspark_calc.core.places import CONFIG, PICKLE, Need, Place, Reading, file_error, inside, missing_files, printable
from dspark_calc.core.results import Notice
from dspark_calc.core.tensors import Role
from dspark_calc.drafter.drafter_config import flattened
from dspark_calc.gguf.config import DRAFTER_ARCHITECTURES, settings_of
from dspark_calc.gguf.header import MAGIC
from dspark_calc.gguf.model import MAX_ALL_HEADERS_BYTES, GgufTensor, read_gguf
from dspark_calc.gguf.names import usual_name
from dspark_calc.ledger import folders, headers
from dspark_calc.ledger.bundled import bundled_ledger, with_other_packings
from dspark_calc.ledger.folders import GGUF, NAMED_AS_DRAFTER, NUMBERED, SAFETENSORS, SINGLE_FILE
from dspark_calc.ledger.headers import LENGTH_BYTES, Index, Shard, header_length
from dspark_calc.ledger.model import Ledger, Meaning, Stored
from dspark_calc.ledger.names import DRAFTER_MODULE, OUTSIDE_BLOCKS
from dspark_calc.ledger.settings import Config
from dspark_calc.ledger.tally import Tally
from dspark_calc.target import MAX_CONFIG_BYTES
from dspark_calc.target.recognize import describes_drafter

INDEX = "model.safetensors.index.json"
MAX_SHARDS = 5000
_PICKLES = (".bin", ".pt", ".pth", ".bin.index.json")
_LISTING_CUT = Notice(
    "listing_cut", "note", "There are too many files here to list them all. Other checkpoints may lie among them."
)


def read_ledger(place: Place) -> Reading[Ledger]:
    return folders.opened(place, _read)


def _read(place: Place) -> Reading[Ledger]:
    notices = [_LISTING_CUT] * place.listing_is_cut
    if not place.chosen and (found := folders.safetensors_folders(place)) and not place.quantization:
        own, *others = found
        if own and others:
            raise folders.several(place, "checkpoints", [folder.rstrip("/") for folder in found])
        notices += folders.passed_over([*others, *folders.gguf_models(place)])
        return (yield from inside(own, _read_safetensors(folders.subfolder(place, own), notices)))
    if not place.chosen and folders.gguf_models(place):
        place, others_unread = folders.choose_gguf(place, drafter=True)
        notices += others_unread
    # Ollama and the hub's cache keep files under their hashes.
    is_unnamed = place.chosen and not place.chosen.endswith((SAFETENSORS, ".json"))
    if place.chosen.lower().endswith(GGUF) or (is_unnamed and (yield [Need(place.chosen, len(MAGIC))]) == [MAGIC]):
        return (yield from _read_gguf(place, notices))
    return (yield from _read_safetensors(place, notices))


def _read_safetensors(place: Place, notices: list[Notice]) -> Reading[Ledger]:
    config = yield from _read_config(place, notices)
    index = yield from _read_index(place)
    names = _shards_to_read(place, index, notices)
    if not names:
        return _without_weights(place, config, notices)
    starts = yield [Need(name, LENGTH_BYTES) for name in names]
    if starts == [None] and not (place.files or place.chosen or index):
        return _without_weights(place, config, notices)
    shards = yield from _read_shards(names, starts, index)
    stored = _drafter_among(shards, index, notices)
    notices += _data_absent(_short_files(shards, starts, place))
    tally = Tally(stored, config)
    yield from tally.count()
    ledger = tally.ledger(notices, name=printable(place.name), source="checkpoint", hub=place.hub)
    if DRAFTER_MODULE.match(f"\n{stored[0].name}"):
        ledger = with_other_packings(replace(ledger, is_drafter=True), config)
    return ledger if index else _checked_by_numbering(ledger, names)


def _read_config(place: Place, notices: list[Notice]) -> Reading[Config]:
    name = place.chosen if _is_config(place.chosen) else CONFIG
    if place.files and name not in place.files:
        return {}
    (content,) = yield [Need(name, MAX_CONFIG_BYTES, whole=True)]
    try:
        return {} if content is None else flattened(read_json_object(content, quoted(name), MAX_CONFIG_BYTES))
    except InputError as refusal:
        if name == place.chosen:
            raise
        wording = "{cause} The ledger does without it."
        notices.append(Notice("config_unread", "warning", wording, {"cause": refusal.message}))
        return {}


def _is_config(name: str) -> bool:
    return name.endswith(".json") and not name.endswith(".index.json")


def _read_index(place: Place) -> Reading[Index | None]:
    names = [place.chosen] if place.chosen else sorted(place.files, key=lambda name: name != INDEX) or [INDEX]
    name = next((name for name in names if name.endswith(".safetensors.index.json") and "/" not in name), None)
    if name is None:
        return None
    (content,) = yield [Need(name, headers.MAX_INDEX_BYTES, whole=True)]
    if content is None:
        return None
    index = Index(name)
    yield from index.read(content)
    # A model that was saved again as one file often keeps its old index.
    is_stale = not place.chosen and SINGLE_FILE in place.files and not index.tensors.keys() & place.files.keys()
    return None if is_stale else index


def _shards_to_read(place: Place, index: Index | None, notices: list[Notice]) -> list[str]:
    if place.chosen and not index:
        return [] if place.chosen.lower().endswith((".json", *_PICKLES)) else [place.chosen]
    present = sorted(name for name in place.files if name.endswith(SAFETENSORS) and "/" not in name and name[0] != ".")
    if index is None:
        names = folders.unindexed_shards(present) if place.files else [SINGLE_FILE]
    else:
        beside = [name for name in present if name not in index.tensors and NAMED_AS_DRAFTER.search(name)]
        names = sorted(index.drafter_shards) or beside or sorted(index.tensors)
    accounted = {*names, *(index.tensors if index else ())}
    notices += folders.passed_over([name for name in present if name not in accounted])
    if len(names) > MAX_SHARDS:
        raise InputError(f"{quoted(place.name)} has more than the limit of {MAX_SHARDS:,} shards.")
    return names


def _without_weights(place: Place, config: Config, notices: list[Notice]) -> Ledger:
    for name in [place.chosen] if place.chosen else place.files:
        if name.lower().endswith(_PICKLES) and "/" not in name:
            raise file_error(name, PICKLE)
    if describes_drafter(config):
        ledger = bundled_ledger(config, printable(place.name))
        note = Notice("from_config", "note", "No weights were read: this is the drafter that the config describes.")
        return replace(ledger, hub=place.hub, notices=(*notices, note, *ledger.notices))
    if place.chosen:
        cause = "describes no DeepSeek-V4 drafter" if config else "is missing or holds no tensors"
        raise file_error(place.chosen, f"{cause}. Give the checkpoint's folder or its safetensors files.")
    among = " among the files that could be listed. Give the checkpoint's own folder" * place.listing_is_cut
    raise InputError(f"{quoted(place.name)} has no safetensors or GGUF file{among}.")


def _read_shards(names: Sequence[str], starts: Sequence[bytes | None], index: Index | None) -> Reading[list[Shard]]:
    if missing := [name for name, start in zip(names, starts, strict=True) if start is None]:
        raise missing_files(missing, f"{quoted(index.name)} lists it" if index else "")
    lengths = [header_length(name, start or b"") for name, start in zip(names, starts, strict=True)]
    if sum(lengths) > MAX_ALL_HEADERS_BYTES:
        raise InputError(f"The headers together are larger than the limit of {MAX_ALL_HEADERS_BYTES // 10**6} MB.")
    contents = yield [Need(name, LENGTH_BYTES + length) for name, length in zip(names, lengths, strict=True)]
    shards = [Shard(name) for name in names]
    files_by_tensor: dict[str, str] = {}
    for shard, content, length in zip(shards, contents, lengths, strict=True):
        yield from shard.read(content or b"", length, files_by_tensor)
        if index and shard.tensors < (listed := index.tensors[shard.name]):
            raise file_error(
                shard.name, f"holds {shard.tensors:,} of the {listed:,} tensors that the index lists for it."
            )
    return shards


def _drafter_among(shards: Sequence[Shard], index: Index | None, notices: list[Notice]) -> list[Stored]:
    """The drafter's tensors where it sits inside its target's checkpoint, else all of them."""
    stored = [tensor for shard in shards for tensor in shard.stored]
    modules = [DRAFTER_MODULE.match(f"\n{tensor.name}") for tensor in stored]
    if not any(module and module["block"] for module in modules):
        return stored
    own = [tensor for tensor, module in zip(stored, modules, strict=True) if module]
    others = sum(shard.tensors for shard in shards) - sum(tensor.copies for tensor in own)
    if index:
        others += index.tensors.total() - sum(index.tensors[shard.name] for shard in shards)
    notices += _inside_target(others)
    return own


def _short_files(shards: Sequence[Shard], starts: Sequence[bytes], place: Place) -> list[str]:
    return [
        shard.name
        for shard, start in zip(shards, starts, strict=True)
        if (size := place.files.get(shard.name)) is not None
        and size < LENGTH_BYTES + header_length(shard.name, start) + shard.data_bytes
    ]


def _checked_by_numbering(ledger: Ledger, names: Sequence[str]) -> Ledger:
    """Without an index, only the shards' own names tell whether some are missing."""
    numbered = {name: match for name in names if (match := NUMBERED.fullmatch(name))}
    if not numbered:
        return ledger
    stem, first, count = next(iter(numbered.values())).groups()
    start = 0 if any(int(match["number"]) == 0 for match in numbered.values()) else 1
    # gpt-oss counts from 0 up to the stated number, and others from 0 up to one less.
    numbers = range(start, min(int(count), MAX_SHARDS) + start)
    expected = [f"{stem}{number:0{len(first)}}-of-{count}.safetensors" for number in numbers]
    missing = [name for name in expected if name not in numbered]
    if not missing or _is_whole_drafter(ledger):
        return ledger
    if len(names) > 1:
        raise missing_files(missing, "the other shards' names call for it")
    wording = "This is one shard of {shards_count}: {first} and the rest are missing, so every total is partial."
    notice = Notice("partial", "warning", wording, {"shards_count": int(count), "first": quoted(missing[0])})
    return replace(ledger, complete=False, notices=(notice, *ledger.notices))


def _is_whole_drafter(ledger: Ledger) -> bool:
    """Whether a few of a target's shards hold all of a V4-like drafter: both its ends, and equal blocks between."""
    blocks = [row for row in ledger.by_block if row.name != OUTSIDE_BLOCKS]
    in_every_block = (row for row in ledger.by_pattern if row.component in (Role.ATTENTION, Role.ROUTED_EXPERTS))
    return (
        [row.name for row in blocks] == [f"mtp.{number}" for number in range(len(blocks))]
        and min(len(blocks), ledger.params_in(Role.FUSION), ledger.markov_params) > 0
        and all(row.tensors == len(blocks) * (ledger.experts if ".E." in row.name else 1) for row in in_every_block)
    )


def _read_gguf(place: Place, notices: list[Notice]) -> Reading[Ledger]:
    model = yield from read_gguf(place)
    mtp_blocks = model.mtp_blocks
    own = [tensor for tensor in model.tensors if not mtp_blocks or tensor.block in mtp_blocks]
    notices += _inside_target(len(model.tensors) - len(own))
    notices += _data_absent([header.file_name for header in model.headers if header.lacks_data])
    tally = Tally([_stored(tensor) for tensor in own], settings_of(model))
    yield from tally.count()
    ledger = tally.ledger(notices, name=printable(place.name), source="checkpoint", hub=place.hub)
    return replace(ledger, layout="gguf", is_drafter=bool(mtp_blocks) or model.architecture in DRAFTER_ARCHITECTURES)


def _stored(tensor: GgufTensor) -> Stored:
    name = usual_name(tensor.rest) if tensor.block is None else f"layers.{tensor.block}.{usual_name(tensor.rest)}"
    meaning = Meaning(tensor.role, name, tensor.scaled)
    return Stored(tensor.name, tensor.type.name, tensor.shape, 1, tensor.file_name.rpartition("/")[2], meaning)


def _inside_target(others: int) -> list[Notice]:
    wording = "The drafter sits inside its target's checkpoint. Tensors of the target left out: {others_count}."
    return [Notice("inside_target", "note", wording, {"others_count": others})] if others else []


def _data_absent(short_files: Sequence[str]) -> list[Notice]:
    wording = "{file} has a whole header but not all of its data. The figures are those of the complete file."
    return [Notice("data_absent", "note", wording, {"file": quoted(name)}) for name in short_files[:1]]
