"""The hubs through their official clients, which bring the user's login, cache and mirror. Not for the browser."""

import io
import json
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, redirect_stderr
from functools import partial
from pathlib import Path
from typing import Any

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.places import CONFIG
from dspark_calc.hubs.addresses import HUBS, TIMEOUT_SECONDS, ModelAddress, read_address
from dspark_calc.hubs.drafters import RESULTS_PER_QUERY, drafter_queries, named_drafters
from dspark_calc.hubs.failures import FAILURE_BODY_BYTES, Failure, HubError, failure_of

PASTE_INSTEAD = "You can also give its config.json with --config FILE, or paste it after --config -."
_NAME_INSTEAD = "You can also name a drafter with --checkpoint."
_OF_ONE_MODEL = (Failure.GATED, Failure.FORBIDDEN, Failure.DISABLED, Failure.NO_MODEL, Failure.NO_FILE)
_CHUNK_BYTES = 2**16
_Reply = tuple[int, Iterable[bytes]]


def fetch_config(model: str, hub: str = "huggingface") -> tuple[str, bytes]:
    """The model's id and the bytes of its config.json. `model` is an id or an address. Raises InputError."""
    address = read_address(model, hub)
    return address.id, open_repository(address, PASTE_INSTEAD).read_file(CONFIG)


def search_drafters(model: str, hub: str = "huggingface") -> dict[str, bytes]:
    """The config.json of each repository whose name says that it drafts for this model. Raises InputError."""
    address = read_address(model, hub)
    client = open_repository(address, _NAME_INSTEAD)
    configs = {}
    for name in named_drafters(address.id, [client.search(query) for query in drafter_queries(address.id)]):
        try:
            configs[name] = open_repository(ModelAddress(address.hub, name), _NAME_INSTEAD).read_file(CONFIG)
        except HubError as error:
            # One that is gated, gone or without a config is no option. A hub that fails is not "none found".
            if error.failure not in _OF_ONE_MODEL:
                raise
    return configs


def open_repository(address: ModelAddress, instead: str) -> "Repository":
    """`instead` ends each failure's message, with a way that needs no hub."""
    return (_HuggingFace if address.hub == "huggingface" else _ModelScope)(address, instead)


class _FailureInsideSuccess(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Repository(ABC):
    """One folder of one model on a hub. Every method raises HubError."""

    def __init__(self, address: ModelAddress, instead: str) -> None:
        self.address = address
        self.instead = instead

    def read_file(self, name: str) -> bytes:
        """A small file, through the client's cache."""
        # Both clients draw a progress bar, however small the file.
        with self._explained(name), redirect_stderr(io.StringIO()):
            saved = self._download(self.address.folder + name)
            content = saved.read_bytes()
            if failure := failure_of(self.address.hub, 200, body=content):
                # The client has cached an error message as if it were the file.
                for path in {saved.resolve(), saved}:
                    path.unlink(missing_ok=True)
                raise _FailureInsideSuccess(failure)
            return content

    def read_start(self, name: str, length: int, start: int = 0) -> bytes:
        """So many bytes of a file. What follows is never downloaded, even from a server that ignores Range."""
        with self._explained(name), self._stream(self.address.folder + name, start, length) as (status, chunks):
            skipped = 0 if status == 206 else start
            content = _take(chunks, max(skipped + length, FAILURE_BODY_BYTES))
            if failure := failure_of(self.address.hub, status, body=content):
                raise _FailureInsideSuccess(failure)
            return content[skipped : skipped + length]

    def list_files(self) -> list[str]:
        """Every path in the repository."""
        with self._explained(""):
            return self._list_files()

    def search(self, query: str) -> list[str]:
        """The ids of this hub's models whose names hold the words."""
        with self._explained(""):
            return self._search(query)

    @contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # The clients raise many kinds of error, and a mirror's odd reply more still.
            raise self._explain(error, name) from error

    def _explain(self, error: Exception, name: str) -> InputError:
        for cause in _causes(error):
            if failure := cause.failure if isinstance(cause, _FailureInsideSuccess) else self._failure_of(cause):
                return HubError(failure, self.address, name, self.instead, native=True)
        label = HUBS[self.address.hub].label
        return InputError(f"The {label} client failed to read {self.address.id}: {quoted(error)}. {self.instead}")

    @abstractmethod
    def _download(self, path: str) -> Path: ...

    @abstractmethod
    def _stream(self, path: str, start: int, length: int) -> AbstractContextManager[_Reply]: ...

    @abstractmethod
    def _list_files(self) -> list[str]: ...

    @abstractmethod
    def _search(self, query: str) -> list[str]: ...

    @abstractmethod
    def _failure_of(self, error: BaseException) -> Failure | None: ...


class _HuggingFace(Repository):
    def _download(self, path: str) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(self.address.id, path, revision=self.address.revision))

    @contextmanager
    def _stream(self, path: str, start: int, length: int) -> Iterator[_Reply]:
        from huggingface_hub import get_session, hf_hub_url, is_offline_mode, try_to_load_from_cache
        from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

        saved = is_offline_mode() and try_to_load_from_cache(self.address.id, path, revision=self.address.revision)
        if isinstance(saved, str):
            with Path(saved).open("rb") as file:
                file.seek(start)
                yield 206, [file.read(length)]
            return
        # The client's own header reader loads the whole reply, which is the weights when Range is ignored.
        url = hf_hub_url(self.address.id, path, revision=self.address.revision)
        headers = build_hf_headers() | _range(start, length)
        with get_session().stream("GET", url, headers=headers, timeout=TIMEOUT_SECONDS) as response:
            hf_raise_for_status(response)
            yield response.status_code, response.iter_bytes()

    def _list_files(self) -> list[str]:
        from huggingface_hub import model_info

        info = model_info(self.address.id, revision=self.address.revision, timeout=TIMEOUT_SECONDS)
        return [file.rfilename for file in info.siblings or ()]

    def _search(self, query: str) -> list[str]:
        from huggingface_hub import list_models

        return [model.id for model in list_models(search=query, sort="downloads", limit=RESULTS_PER_QUERY)]

    def _failure_of(self, error: BaseException) -> Failure | None:
        import httpx2
        from huggingface_hub import errors

        if isinstance(error, errors.HfHubHTTPError):
            headers = error.response.headers
            message = headers.get("X-Error-Message", "").encode()
            return failure_of("huggingface", error.response.status_code, headers.get("X-Error-Code", ""), message)
        if isinstance(error, httpx2.TimeoutException):
            return Failure.TIMED_OUT
        if isinstance(error, errors.FileMetadataError):
            # The reply had status 200, but not the headers that the hub gives every file.
            return Failure.WEB_PAGE
        if isinstance(error, errors.HFValidationError):
            return Failure.NO_MODEL
        return Failure.OFFLINE if isinstance(error, httpx2.TransportError | errors.OfflineModeIsEnabled) else None


class _ModelScope(Repository):
    def __init__(self, address: ModelAddress, instead: str) -> None:
        super().__init__(address, instead)
        # Left to itself, the client asks the hub for a cloud-internal address and then contacts it.
        os.environ["MODELSCOPE_DOWNLOAD_INTRA_CLOUD"] = "false"
        try:
            from modelscope.hub.file_download import model_file_download  # type: ignore[import-untyped]
            from modelscope_hub import HubApi
        except ImportError:
            raise InputError(
                f"Reading from ModelScope needs its client: pip install modelscope==1.40.2. {instead}"
            ) from None
        # It logs each retry, and a refusal should be one plain message.
        logging.getLogger("modelscope_hub.download").setLevel(logging.ERROR)
        has_mirror = "MODELSCOPE_ENDPOINT" in os.environ or "MODELSCOPE_DOMAIN" in os.environ
        international = address.hub == "modelscope_ai" and not has_mirror
        self.api: Any = HubApi(endpoint=HUBS[address.hub].endpoint if international else None)
        # Given no endpoint, it would try the other ModelScope site too, with the same token.
        self.download = partial(
            model_file_download, address.id, revision=address.revision_or_default, endpoint=self.api.legacy.endpoint
        )

    def _download(self, path: str) -> Path:
        return Path(self.download(path))

    @contextmanager
    def _stream(self, path: str, start: int, length: int) -> Iterator[_Reply]:
        revision, headers = self.address.revision_or_default, _range(start, length)
        with closing(self.api.legacy.download_stream(self.address.id, "model", path, revision, headers)) as response:
            yield response.status_code, response.iter_content(_CHUNK_BYTES)

    def _list_files(self) -> list[str]:
        files = self.api.list_repo_files(self.address.id, "model", revision=self.address.revision_or_default)
        return [file.path for file in files]

    def _search(self, query: str) -> list[str]:
        return [model.id for model in self.api.list_repos("model", search=query, page_size=RESULTS_PER_QUERY).items]

    def _failure_of(self, error: BaseException) -> Failure | None:
        import requests
        from modelscope_hub import errors

        if isinstance(error, errors.APIError):
            body = json.dumps(error.response_body, default=str).encode()
            return failure_of("modelscope", error.status_code or 500, body=body)
        if isinstance(error, TimeoutError | requests.Timeout):
            return Failure.TIMED_OUT
        return Failure.OFFLINE if isinstance(error, ConnectionError | requests.ConnectionError) else None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _range(start: int, length: int) -> dict[str, str]:
    return {"Range": f"bytes={start}-{start + length - 1}", "Accept-Encoding": "identity"}


def _take(chunks: Iterable[bytes], length: int) -> bytes:
    taken = bytearray()
    for chunk in chunks:
        taken += chunk
        if len(taken) >= length:
            break
    return bytes(taken)
