"""The lists of modules in a quantization_config, boiled down to what they say about a target's tensors.

An entry may be a name, a glob or a regular expression, in any of several checkpoints' spellings. It is read as a path
of words and a set of layers. No pattern from a config is ever run.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import or_
from typing import NamedTuple

from dspark_calc.core.errors import InputError
from dspark_calc.scenario.target import MAX_LAYERS
from dspark_calc.target.keys import FIELD

MAX_MODULES = 20_000
MAX_ENTRY_CHARACTERS = 500
EVERY_LAYER = -1
Path = tuple[str, ...]

_ATTENTION, _MLP = ("self_attn",), ("mlp",)
_SYNONYMS = {
    "attn": ("self_attn", "linear_attn"),
    "attention": _ATTENTION,
    "mixer": ("self_attn", "mamba", "mlp"),
    "ffn": _MLP,
    "feed_forward": _MLP,
    "block_sparse_moe": _MLP,
    "shared_expert": ("shared_experts",),
    "shared_mlp": ("shared_experts",),
    "w1": ("gate_proj",),
    "w2": ("down_proj",),
    "w3": ("up_proj",),
    "gate_up_proj": ("gate_proj", "up_proj"),
    "qkv_proj": ("q_proj", "k_proj", "v_proj"),
    "in_proj_qkvz": ("in_proj_qkv", "in_proj_z"),
    "out_proj": ("out_proj", "o_proj"),
    "switch_mlp": ("experts",),
    "head": ("lm_head",),
}
_FILLER = {"re", "model", "language_model", "backbone", "transformer", "layers", "weight", "N", "E"}
_EXPERT_INDEX = re.compile(r"(?<=experts\.)\d+")
_CHOICE = re.compile(r"\((?:\?:)?([^()]*)\)")
_LAYERS = re.compile(r"layers\\?\.(?:(\d{1,6})|\[([\d,-]+)\](?![+{]))")
_RUN = re.compile(r"(\d{1,6})(?:-(\d{1,6}))?")
_WORD = re.compile(r"(?<![\\\w])[A-Za-z]\w*")


class Selection(NamedTuple):
    path: Path
    layers: int = EVERY_LAYER
    """One bit for each."""

    def covers(self, tensor_path: Path) -> bool:
        choices = [_SYNONYMS.get(word, (word,)) for word in self.path]
        return any(
            all(word in choice for word, choice in zip(tensor_path[start:], choices, strict=False))
            for start in range(len(tensor_path) - len(choices) + 1)
        )

    def entry(self) -> str:
        """The shortest entry that reads as this selection."""
        return ".".join(
            self.path if self.layers == EVERY_LAYER else (f"layers.[{_write_runs(self.layers)}]", *self.path)
        )


def path_of(name: str) -> Path:
    return tuple(word for word in _WORD.findall(name) if word not in _FILLER)


def mask_of(layers: Iterable[int]) -> int:
    return sum(1 << index for index in layers)


def select(entries: Iterable[object], modules: Mapping[Path, int]) -> list[Selection]:
    """One selection for each path that the entries name and the target has. `modules` gives each path's layers."""
    words = {word for path in modules for word in path} | _SYNONYMS.keys()
    selections = []
    for path, layers in sorted(_named_layers(entries).items()):
        if words.issuperset(path):
            present = reduce(or_, (mask for module, mask in modules.items() if Selection(path).covers(module)), 0)
            if named := layers & present:
                selections.append(Selection(path, EVERY_LAYER if named == present else named))
    return selections


def _named_layers(entries: Iterable[object]) -> dict[Path, int]:
    names = {_EXPERT_INDEX.sub("", entry[:MAX_ENTRY_CHARACTERS]) for entry in entries if isinstance(entry, str)}
    alternatives = list(itertools.islice(itertools.chain.from_iterable(map(_alternatives, names)), MAX_MODULES + 1))
    if len(alternatives) > MAX_MODULES:
        raise InputError(f"The config's quantization names more than the limit of {MAX_MODULES:,} modules.", FIELD)
    named: dict[Path, int] = {}
    for name in alternatives:
        path, layers = path_of(name), _LAYERS.search(name)
        if layers or path:
            named[path] = named.get(path, 0) | (_read_runs(layers[1] or layers[2]) if layers else EVERY_LAYER)
    return named


def _alternatives(entry: str) -> Iterator[str]:
    """a.(b|c) as a.b and a.c."""
    pieces = _CHOICE.split(entry)
    choices = [piece.split("|") if index % 2 else [piece] for index, piece in enumerate(pieces)]
    for chosen in itertools.product(*choices):
        yield from "".join(chosen).split("|")


def _read_runs(runs: str) -> int:
    mask = 0
    for first, last in _RUN.findall(runs):
        start, stop = min(int(first), MAX_LAYERS), min(int(last or first) + 1, MAX_LAYERS)
        mask |= (1 << max(start, stop)) - (1 << start)
    return mask


def _write_runs(mask: int) -> str:
    runs = [(ones.start(), ones.end() - 1) for ones in re.finditer("1+", f"{mask:b}"[::-1])]
    return ",".join(f"{first}-{last}" if last > first else str(first) for first, last in runs)
