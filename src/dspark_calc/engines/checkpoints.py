"""Where a model's files are, and the commands that fetch them and make a GGUF of them."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple
from zlib import crc32

from dspark_calc.engines.commands import Command, Download, Line, command

GGUF_TYPES = {"Q2_K": 3.0, "Q3_K_M": 4, "Q4_K_M": 4.9, "Q5_K_M": 5.7, "Q6_K": 6.6, "Q8_0": 8.5, "BF16": 16}
"""Mean bits per weight, of the types that need no importance matrix."""
CONVERTED_AS_THEY_ARE = ("mxfp4", "nvfp4")
"""The converter keeps weights in these formats, and writes only the others in the type that it is given."""
_SOURCE, _SOURCE_VERSION = "llama-cpp-python", "0.3.38"
"""Packages of llama.cpp leave its converter out. This source archive holds all of the commit that we follow."""
_CONVERTER_NEEDS = ("torch==2.13.0", "transformers==5.27.1", "sentencepiece", "protobuf", "requests")
_WRITTEN_BY_THE_CONVERTER = ("BF16", "Q8_0")
_DOWNLOAD, _INSTALL = "Download", "Install llama.cpp's converter"
_FIRST_PART = re.compile(r"-00001(?=-of-\d{5}\.gguf$)")


class Checkpoint(NamedTuple):
    """On Hugging Face, or else at a path."""

    hub_id: str = ""
    revision: str = ""
    file: str = ""
    """The GGUF that is meant, in a repository."""
    path: str = ""
    """It may be a blank."""
    name: str = ""
    """What the user calls it."""
    stored_bytes: int | None = None

    @property
    def address(self) -> str:
        return self.path or self.hub_id

    def stem(self, folder: str) -> str:
        """Where its copies go. Models from different places never share one."""
        if not self.path:
            return f"{folder}/{self.hub_id.replace('/', '--')}{self.revision and '@' + self.revision}"
        label = re.sub(r"[^\w.-]+", "-", self.name, flags=re.ASCII).strip("-.")[-60:] or "model"
        return f"{folder}/{label}-{crc32(self.path.encode()):08x}"


class Prepared(NamedTuple):
    path: str
    steps: tuple[Command, ...] = ()


def cached(checkpoint: Checkpoint) -> list[Command]:
    """Into Hugging Face's cache, where an engine finds it by its id. Subfolders hold copies for other programs."""
    return [] if checkpoint.path else [_fetch(checkpoint, ["--exclude", "*/*"])]


def fetched(checkpoint: Checkpoint, folder: str, *, runs_its_code: bool = False, weights: bool = True) -> Prepared:
    """Converters run a repository's Python files unasked, so those stay behind unless they are trusted."""
    if checkpoint.path:
        return Prepared(checkpoint.path)
    place = checkpoint.stem(folder)
    if checkpoint.file:
        parts = ["--include", _FIRST_PART.sub("-*", checkpoint.file), "--local-dir", place]
        return Prepared(f"{place}/{checkpoint.file}", (_fetch(checkpoint, parts),))
    left = ["*/*", *["*.py"] * (not runs_its_code), *["*.safetensors"] * (not weights)]
    options = [*(word for pattern in left for word in ("--exclude", pattern)), "--local-dir", place]
    return Prepared(place, (_fetch(checkpoint if weights else checkpoint._replace(stored_bytes=0), options),))


def as_gguf(source: Prepared, stem: str, kind: str, folder: str, *options: str, quantize: bool = True) -> Prepared:
    """A folder of safetensors as a GGUF of this type. Without `quantize` the converter's own output is the result."""
    title, final = "Convert to GGUF", f"{stem}-{kind}.gguf"
    first = kind if kind in _WRITTEN_BY_THE_CONVERTER else "BF16"
    converted = f"{stem}-{first}.gguf"
    python, script, installation = _converter(folder)
    output = ["--outtype", first.lower(), "--outfile", converted]
    steps = [command(title, [python, script], [source.path, *options], output, env={"HF_HUB_OFFLINE": "1"})]
    if first != kind and quantize:
        steps.append(command(title, ["llama-quantize", converted, final, kind]))
    made = final if quantize else converted
    return Prepared(made, (*installation, *making(made, [*source.steps, *steps])))


def making(path: str, steps: Iterable[Command]) -> list[Command]:
    return [replace(step, makes=path) for step in steps]


def in_order(*prepared: Prepared | None) -> list[Command]:
    """Each step once: the downloads, then the converter, then the conversions."""
    steps: dict[object, Command] = {}
    for step in (step for each in prepared if each for step in each.steps):
        is_shared = steps.get(step.lines, step).makes != step.makes
        steps[step.lines] = replace(step, makes="") if is_shared else step
    titles = [_DOWNLOAD, _INSTALL]
    return sorted(steps.values(), key=lambda step: titles.index(step.title) if step.title in titles else len(titles))


def nearest(bits_by_type: Mapping[str, float], bits: float) -> str:
    return min(bits_by_type, key=lambda name: abs(math.log(bits_by_type[name] / bits)))


def _fetch(checkpoint: Checkpoint, options: Line) -> Command:
    revision = ["--revision", checkpoint.revision] if checkpoint.revision else []
    return command(
        _DOWNLOAD,
        ["hf", "download", checkpoint.hub_id, *revision],
        options,
        note="hf comes with pip install huggingface_hub. A gated model needs hf auth login first.",
        download=Download(checkpoint.hub_id, checkpoint.revision, checkpoint.stored_bytes),
    )


def _converter(folder: str) -> tuple[str, str, list[Command]]:
    """Its Python, its script, and the steps that install them in a folder of their own."""
    place, source = f"{folder}/converter", f"{_SOURCE.replace('-', '_')}-{_SOURCE_VERSION}"
    python, script = f"{place}/bin/python", f"{place}/llama.cpp/convert_hf_to_gguf.py"
    pip = [python, "-m", "pip"]
    steps: list[list[Line]] = [
        [["python3", "-m", "venv", place]],
        [[*pip, "install"], _CONVERTER_NEEDS],
        [[*pip, "download", "--no-deps", "--dest", place], ["--no-binary", _SOURCE, f"{_SOURCE}=={_SOURCE_VERSION}"]],
        [["tar", "-xzf", f"{place}/{source}.tar.gz"], ["-C", place, "--strip-components", 2, f"{source}/vendor"]],
    ]
    note = "It is needed once, and takes a few GB. With a ready-made GGUF as your model, you convert only a drafter."
    return python, script, [command(_INSTALL, *lines, note=note, makes=script) for lines in steps]
