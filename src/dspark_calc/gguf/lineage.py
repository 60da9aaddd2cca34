"""Which model a GGUF was made from, as far as its header and its file's name say."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from dspark_calc.gguf.model import GgufModel

_HUB_ID = re.compile(
    r"(?:https?://(?:www\.)?(?:huggingface\.co|hf\.co|modelscope\.(?:cn|ai)/models)/)?(\w[\w.-]{0,95}/\w[\w.-]{0,95})/?",
    re.ASCII,
)
_SOURCE_KEYS = ("general.source.repo_url", "general.source.huggingface.repository", "general.source.url")
_QUANTIZATION = re.compile(
    r"[-._ ](?:ud-|i1-)?(?:[it]?q\d|b?fp?(?:16|32)|(?:mx|nv)fp4|gguf|\d{5}-of-).*", re.IGNORECASE
)
_STAGE = re.compile(r"[-_ ](?:base|pt|instruct|it|chat)$", re.IGNORECASE)
_NO_TUNING = re.compile(r"base|pt|instruct|it|chat|hf|qat|unquantized|mtp|[0-9a-f]{40}")
"""The last is the name of a folder in the hub's cache."""


class Lineage(NamedTuple):
    base: str
    """A hub id, or nothing where none is named."""
    is_fine_tune: bool = False


def lineage_of(model: GgufModel, known_ids: Iterable[str]) -> Lineage:
    """general.finetune shows a fine-tune that keeps its base's name. Converters also fill it from that name itself."""
    lineage = _by_names(model, known_ids)
    words = re.split(r"[-_ ]", _QUANTIZATION.sub("", f"-{model.text('general.finetune')}").casefold())
    is_tuned = any(word not in _letters(lineage.base) and not _NO_TUNING.fullmatch(word) for word in words)
    return lineage._replace(is_fine_tune=True) if lineage.base and is_tuned else lineage


def _by_names(model: GgufModel, known_ids: Iterable[str]) -> Lineage:
    """A converter copies general.base_model from the model's card, where it names the model's parent, and a
    quantizer often writes the model itself there. So it is the file's source only where the names agree.
    """
    if source := next(filter(None, (_hub_id(model.text(key)) for key in _SOURCE_KEYS)), ""):
        return Lineage(_QUANTIZATION.sub("", source))
    stated_name = model.text("general.name")
    names = [_QUANTIZATION.sub("", name) for name in (stated_name, model.file_name.rpartition("/")[2])]
    base = _named_base(model)
    for model_id in filter(None, (base, *known_ids)):
        if any(_is_named(model_id, name) for name in names):
            return Lineage(model_id)
    owner, _, base_name = base.rpartition("/")
    for name in names:
        # A maker's chat model, whose card names the maker's pretrained one.
        if owner and _is_named(f"{owner}/{_STAGE.sub('', base_name)}", _STAGE.sub("", name)):
            return Lineage(f"{owner}/{name.replace(' ', '-')}")
    return Lineage(base, is_fine_tune=bool(base and stated_name))


def _named_base(model: GgufModel) -> str:
    prefix = "general.base_model.0."
    parts = (model.text(prefix + key).replace(" ", "-")[:96] for key in ("organization", "name"))
    return (
        _hub_id(model.text(prefix + "repo_url")) or _hub_id(model.text(prefix + "url")) or "/".join(filter(None, parts))
    )


def _hub_id(text: str) -> str:
    match = _HUB_ID.fullmatch(text)
    return match[1] if match else ""


def _is_named(model_id: str, name: str) -> bool:
    """Names lose their dashes on the way, and some gain their owner's name or its first word in front."""
    owner, _, own_name = model_id.rpartition("/")
    return _letters(name) in (_letters(front + own_name) for front in ("", owner, owner.partition("-")[0]))


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.casefold())
