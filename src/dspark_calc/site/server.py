"""A local server that answers as GitHub Pages does: static files, gzip and ETags."""

import errno
import gzip
import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from dspark_calc.core.errors import InputError

HOST = "127.0.0.1"
HIGHEST_PORT = 65535
PORTS_TRIED = 20
TEXT_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
COMPRESSED_TYPES = {suffix: f"{kind}; charset=utf-8" for suffix, kind in TEXT_TYPES.items()} | {
    ".wasm": "application/wasm"
}


class SiteServer(ThreadingHTTPServer):
    """Serves `folder` under the path `prefix`, on loopback only. Port 0 takes any free one."""

    request_queue_size = 64

    def __init__(self, folder: Path, port: int = 0, prefix: str = "/") -> None:
        super().__init__((HOST, port), SiteHandler)
        self.folder = folder.resolve()
        self.prefix = prefix
        self.url = f"http://{HOST}:{self.server_port}{prefix}"

    def find(self, target: str) -> Path | None:
        path = unquote(urlsplit(target).path)
        if not path.startswith(self.prefix) or "\0" in path:
            return None
        name = path.removeprefix(self.prefix) or "index.html"
        with suppress(OSError):
            file = (self.folder / name).resolve()
            if file.is_relative_to(self.folder) and file.is_file():
                return file
        return None

    @contextmanager
    def in_background(self) -> Iterator[Self]:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        with self:
            try:
                yield self
            finally:
                self.shutdown()

    def sent(self, target: str, status: int, body_bytes: int) -> None:
        """Called for each answer, for subclasses that keep count."""


class SiteHandler(BaseHTTPRequestHandler):
    server: SiteServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        file = self.server.find(self.path)
        if file is None:
            self._answer(HTTPStatus.NOT_FOUND, {"Content-Type": "text/plain"}, b"Not found\n")
            return
        compress = file.suffix in COMPRESSED_TYPES and "gzip" in self.headers.get("Accept-Encoding", "")
        body, etag = _encoded(file, file.stat().st_mtime_ns, compress)
        # An asset's address changes with its content. The entry points must show a new build at once.
        lasting = file.is_relative_to(self.server.folder / "assets")
        headers = {"ETag": etag, "Cache-Control": "max-age=600" if lasting else "no-cache", "Vary": "Accept-Encoding"}
        if self.headers.get("If-None-Match") == etag:
            self._answer(HTTPStatus.NOT_MODIFIED, headers, b"")
            return
        headers["Content-Type"] = COMPRESSED_TYPES.get(file.suffix, "application/octet-stream")
        self._answer(HTTPStatus.OK, headers | ({"Content-Encoding": "gzip"} if compress else {}), body)

    do_HEAD = do_GET

    def _answer(self, status: HTTPStatus, headers: dict[str, str], body: bytes) -> None:
        self.server.sent(self.path, status, len(body))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        if body or status == HTTPStatus.OK:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def handle(self) -> None:
        # A browser may hang up at any moment.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the terminal quiet."""


@lru_cache(maxsize=128)
def _encoded(file: Path, modified_ns: int, compress: bool) -> tuple[bytes, str]:
    body = gzip.compress(file.read_bytes(), compresslevel=6, mtime=0) if compress else file.read_bytes()
    return body, f'"{hashlib.sha256(body).hexdigest()[:16]}"'


def open_server(folder: Path, port: int) -> SiteServer:
    """A server on `port`, or on the next one that is free."""
    if not 0 <= port <= HIGHEST_PORT:
        raise InputError(f"{port} is not a port. Choose one from 1024 to {HIGHEST_PORT}.")
    for candidate in range(port, min(port + PORTS_TRIED, HIGHEST_PORT + 1)):
        try:
            return SiteServer(folder, candidate)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise InputError(f"Port {candidate} cannot be used: {error.strerror}. Choose another.") from error
    raise InputError(f"Port {port} and those after it are busy. Choose another.")


def serve_site(folder: Path, port: int = 8000) -> None:
    """Serve a built site on loopback until interrupted."""
    if not (folder / "index.html").is_file():
        raise InputError(f"{folder} holds no built site.")
    with open_server(folder, port) as server, suppress(KeyboardInterrupt):
        busy = f"Port {port} is busy. " if port not in (0, server.server_port) else ""
        print(f"{busy}DSpark Calculator is at {server.url} (Ctrl+C stops it)", flush=True)
        server.serve_forever()
