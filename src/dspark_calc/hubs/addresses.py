"""A model's place on a hub, from an id or any address that people paste."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import parse_qs, quote, quote_plus, unquote

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.jsontext import read_json_object
from dspark_calc.core.places import Place

MAX_CHARACTERS = 500
MAX_REPLY_BYTES = 16_000_000
SUGGESTIONS = 10
TIMEOUT_SECONDS = 20
"""The longest silence from a hub. A large file may take longer, as long as bytes keep coming."""
Endpoints = Mapping[str, str]
"""Base addresses by hub, for a mirror. A hub that is left out keeps its own."""


@dataclass(frozen=True)
class Hub:
    label: str
    endpoint: str
    default_revision: str
    hosts: tuple[str, ...]


HUBS = {
    "huggingface": Hub("Hugging Face", "https://huggingface.co", "main", ("huggingface.co", "hf.co", "hf-mirror.com")),
    "modelscope": Hub("ModelScope", "https://modelscope.cn", "master", ("modelscope.cn",)),
    # A separate site, with its own models and tokens.
    "modelscope_ai": Hub("ModelScope International", "https://www.modelscope.ai", "master", ("modelscope.ai",)),
}
CONNECT_SOURCES = (
    "https://huggingface.co",
    "https://*.huggingface.co",
    "https://*.hf.co",
    "https://modelscope.cn",
    "https://*.modelscope.cn",
    "https://*.modelscope.ai",
)
"""What a page must be allowed to reach: the hubs, and the hosts that they redirect large files to."""

_HUB_BY_HOST = {host: name for name, hub in HUBS.items() for host in hub.hosts}
_NAME = re.compile(r"\w[\w.-]{0,95}", re.ASCII)
_SEGMENT = re.compile(r"(?!\.+$)[^\\/\x00-\x1f\x7f\ud800-\udfff]+")
_SCHEME = re.compile(r"https?://(?:[^/@]*@)?|(?:ssh://)?git@", re.IGNORECASE)
_BEFORE_REVISION = ("tree", "blob", "resolve", "raw", "blame", "commit", "commits")
_QUANTIZATION = re.compile(r":([\w.-]{1,40})$", re.ASCII)
_WEIGHTS = (".safetensors", ".index.json", ".gguf", ".bin", ".pt", ".pth")
_NOT_MODELS = ("datasets", "spaces", "studios", "papers", "collections", "docs", "blog", "organization", "profile")


@dataclass(frozen=True)
class ModelAddress:
    hub: str
    id: str
    revision: str | None = None
    path: str = ""
    """A folder or a file inside the repository."""
    quantization: str = ""
    """After a colon, as llama.cpp and Ollama name one of a repository's GGUF files."""

    @property
    def text(self) -> str:
        """The shortest form that `read_address` takes back."""
        if self.revision is None and not self.path:
            return self.id
        return f"{self.id}@{quote(self.revision_or_default, safe='')}/{quote(self.path)}".rstrip("/")

    @property
    def revision_or_default(self) -> str:
        return self.revision or HUBS[self.hub].default_revision

    @property
    def file_name(self) -> str:
        """The file that the address points at, or nothing for a folder."""
        name = self.path.rpartition("/")[2]
        return name if re.search(r"\.[A-Za-z]+$", name) else ""

    @property
    def folder(self) -> str:
        """Empty, or ending in a slash."""
        return self.path.removesuffix(self.file_name) if self.file_name or not self.path else f"{self.path}/"

    @property
    def names_format(self) -> bool:
        """Then its config.json may be missing, or leave the format to another file."""
        return bool(self.quantization or re.search("gguf|fp[48]|modelopt", f"{self.id}/{self.path}".lower()))

    def place(self, paths: Sequence[str]) -> Place:
        """`paths` lists the repository. A link to any file but weights or their index stands for its whole folder."""
        files = dict.fromkeys(path.removeprefix(self.folder) for path in paths if path.startswith(self.folder))
        if self.file_name.lower().endswith(_WEIGHTS):
            return Place(self.text, files, self.file_name, self.hub)
        folder = ModelAddress(self.hub, self.id, self.revision, self.folder.rstrip("/"))
        return Place(folder.text, files, "", self.hub, self.quantization)

    def client_file_url(self, name: str, endpoints: Endpoints) -> str | None:
        """Where ModelScope's own client asks for a file. Hugging Face's asks at `file_url`."""
        query = f"Revision={quote_plus(self.revision_or_default)}&FilePath={quote_plus(self.folder + name)}"
        return None if self.hub == "huggingface" else f"{self.total_url(endpoints)}/repo?{query}"

    def file_url(self, name: str, endpoints: Endpoints) -> str:
        repository = self.id if self.hub == "huggingface" else f"models/{self.id}"
        revision = quote(self.revision_or_default, safe="")
        return f"{_base(self.hub, endpoints)}/{repository}/resolve/{revision}/{quote(self.folder + name)}"

    def total_url(self, endpoints: Endpoints) -> str:
        if self.hub == "huggingface":
            return f"{self._info_url(endpoints)}?expand=safetensors"
        return f"{_base(self.hub, endpoints)}/api/v1/models/{self.id}"

    def listing_url(self, endpoints: Endpoints, *, recursive: bool = True) -> str:
        if self.hub == "huggingface":
            return self._info_url(endpoints)
        revision = quote(self.revision_or_default, safe="")
        root = f"&Root={quote_plus(self.folder.rstrip('/'))}" if self.folder else ""
        return f"{self.total_url(endpoints)}/repo/files?Revision={revision}&Recursive={recursive}{root}"

    def _info_url(self, endpoints: Endpoints) -> str:
        revision = f"/revision/{quote(self.revision, safe='')}" if self.revision else ""
        return f"{_base(self.hub, endpoints)}/api/models/{self.id}{revision}"


def search_url(hub: str, query: str, endpoints: Endpoints, most: int = SUGGESTIONS) -> str:
    words = quote(query.strip()[:100].encode(errors="replace"), safe="")
    if hub == "huggingface":
        return f"{_base(hub, endpoints)}/api/models?search={words}&limit={most}&sort=downloads"
    return f"{_base(hub, endpoints)}/openapi/v1/models?search={words}&page_size={most}"


def search_ids(reply: bytes) -> list[str]:
    """The models in a reply to `search_url`, in its order. A reply in any other form has none."""
    try:
        found = read_json_object(b'{"reply":%b}' % reply, "The reply", MAX_REPLY_BYTES)["reply"]
    except InputError:
        return []
    match found:
        case list(models) | {"data": {"models": list(models)}}:
            names = (model.get("id") for model in models if isinstance(model, dict))
            return [name for name in names if isinstance(name, str) and is_model_id(name)]
    return []


def _base(hub: str, endpoints: Endpoints) -> str:
    return endpoints.get(hub, HUBS[hub].endpoint).rstrip("/")


def read_hub(name: str) -> str:
    key = re.sub(r"[\s_.-]", "", name.lower())
    for hub in HUBS:
        if key == hub.replace("_", "") or (key, hub) == ("hf", "huggingface"):
            return hub
    raise InputError(f"{quoted(name)} is not a known hub. Use one of {', '.join(HUBS)}.")


def is_model_id(text: str) -> bool:
    parts = text.split("/")
    return len(parts) <= 2 and ".." not in text and all(map(_NAME.fullmatch, parts))


def is_inside_repository(path: str) -> bool:
    return all(map(_SEGMENT.fullmatch, path.split("/")))


def read_address(model: str, hub: str = "huggingface") -> ModelAddress:
    """Read OWNER/NAME, OWNER/NAME@REVISION, or a page, file or clone address, whose host overrides `hub`."""
    text = model.strip().strip("\"'`<>\u200b\ufeff").strip()
    if not text:
        raise InputError("Enter a model's id, such as Qwen/Qwen3-8B, or paste its address.")
    refusal = InputError(
        f"{quoted(text)} is not a model id. Write it like Qwen/Qwen3-8B, or paste the model's address."
    )
    if len(text) > MAX_CHARACTERS:
        raise refusal
    location, _, query = text.partition("#")[0].partition("?")
    host_hub, path = _split_host(location)
    hub = host_hub or read_hub(hub)
    path, quantization, *_ = (*_QUANTIZATION.split(path), "")
    parts = [part for part in path.split("/") if part]
    if host_hub:
        parts = _without_site_prefix(parts, text)
    elif path.startswith("/"):
        raise refusal
    id_length = 1 if hub == "huggingface" and _has_no_owner(parts) else 2
    model_id, _, revision = "/".join(parts[:id_length]).partition("@")
    model_id, rest = model_id.removesuffix(".git"), parts[id_length:]
    if revision:
        revision, path = _split_revision([revision, *rest])
    else:
        revision, path = _after_id(rest, query, is_page=bool(host_hub))
    is_whole = is_model_id(model_id) and ("/" in model_id or hub == "huggingface")
    if not is_whole or not all(is_inside_repository(part) for part in (revision, path) if part):
        raise refusal
    return ModelAddress(
        hub, model_id, None if revision in ("", HUBS[hub].default_revision) else revision, path, quantization
    )


def _split_host(location: str) -> tuple[str | None, str]:
    if location.startswith("hf://"):
        return "huggingface", location.removeprefix("hf://")
    scheme = _SCHEME.match(location)
    host, path = re.split(r"[/:]|$", location[scheme.end() if scheme else 0 :], maxsplit=1)
    hub = _HUB_BY_HOST.get(host.lower().removeprefix("www."))
    if scheme and not hub:
        raise InputError(f"{quoted(host)} is not Hugging Face or ModelScope. Enter the model's id on one of them.")
    return hub, path if hub else location


def _without_site_prefix(parts: list[str], text: str) -> list[str]:
    for prefix in ("api", "v1", "models"):
        parts = parts[1:] if parts[:1] == [prefix] else parts
    if parts and parts[0] in _NOT_MODELS:
        raise InputError(f"{quoted(text)} is under {parts[0]}/, so it is not a model. Paste a model's address.")
    return parts


def _has_no_owner(parts: list[str]) -> bool:
    """The oldest Hugging Face models, such as gpt2, answer without one."""
    return len(parts) < 2 or "@" in parts[0] or (len(parts) > 2 and parts[1] in _BEFORE_REVISION)


def _after_id(rest: list[str], query: str, *, is_page: bool) -> tuple[str, str]:
    """The revision and the path that follow the id."""
    if rest[:2] == ["file", "view"]:
        return _split_revision(rest[2:])
    if rest and rest[0] in (*_BEFORE_REVISION, "revision"):
        return _split_revision(rest[1:])
    if not is_page:
        return "", unquote("/".join(rest))
    options = parse_qs(query)
    return options.get("Revision", [""])[0], options.get("FilePath", [""])[0]


def _split_revision(parts: list[str]) -> tuple[str, str]:
    length = 3 if parts[:1] == ["refs"] else 1
    return unquote("/".join(parts[:length])), unquote("/".join(parts[length:]))
