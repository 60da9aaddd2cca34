"""Serves a built site on this machine, with the standard library's file server."""

import errno
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from dspark_calc.core.errors import InputError

HOST = "127.0.0.1"
HIGHEST_PORT = 65535
PORTS_TRIED = 20


class SiteServer(ThreadingHTTPServer):
    """Serves `folder` under the path `prefix`, on loopback only. Port 0 takes any free one."""

    request_queue_size = 64

    def __init__(self, folder: Path, port: int = 0, prefix: str = "/") -> None:
        super().__init__((HOST, port), SiteHandler)
        self.folder = folder.resolve()
        self.prefix = prefix
        self.url = f"http://{HOST}:{self.server_port}{prefix}"

    @contextmanager
    def in_background(self) -> Iterator[Self]:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        with self:
            try:
                yield self
            finally:
                self.shutdown()


class SiteHandler(SimpleHTTPRequestHandler):
    server: SiteServer
    # A browser refuses these under any other type, and Windows may have registered one.
    extensions_map = {".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm"}  # noqa: RUF012

    def __init__(self, request: Any, address: Any, server: SiteServer) -> None:
        # A browser may hang up at any moment.
        with suppress(ConnectionError):
            super().__init__(request, address, server, directory=str(server.folder))

    def translate_path(self, path: str) -> str:
        """An empty path names no file."""
        prefix = self.server.prefix
        return super().translate_path(path[len(prefix) - 1 :]) if path.startswith(prefix) else ""

    def end_headers(self) -> None:
        # So that a new build shows at once.
        self.send_header("Cache-Control", "no-cache")
        super().end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the terminal quiet."""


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
