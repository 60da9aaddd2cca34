"""A server that counts what it sends, and pages in a browser that has never seen the site."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from playwright.sync_api import Page, Playwright

from dspark_calc.site.server import SiteHandler, SiteServer
from tools.browsers import launch_chromium

TIMEOUT_MS = 120_000
SETTLE_MS = 700
# Times are taken inside the page, so that the driver's own delays stay out of them.
NOTE_READY = """
window.ready = new Promise((resolve) =>
  new MutationObserver(() => resolve(performance.now())).observe(document, {
    subtree: true,
    attributeFilter: ["data-ready"],
  }));
"""


class CountingServer(SiteServer):
    """Answers as GitHub Pages does, with gzip and ETags, and notes the size of each body."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.RequestHandlerClass = _PagesHandler
        self.bodies: list[tuple[str, int]] = []
        self.is_down = False


class _PagesHandler(SiteHandler):
    server: CountingServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self.server.is_down:
            raise ConnectionAbortedError
        file = Path(self.translate_path(self.path))
        file = file / "index.html" if file.is_dir() else file
        if not file.is_file():
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        is_packed = file.suffix not in (".bin", ".whl")
        body = _gzipped(file.read_bytes()) if is_packed else file.read_bytes()
        etag = f'"{zlib.crc32(body)}"'
        is_known = self.headers["If-None-Match"] == etag
        self.server.bodies.append((self.path, 0 if is_known else len(body)))
        headers = {"ETag": etag, "Content-Type": self.guess_type(file), "Content-Length": str(len(body))}
        headers |= {"Cache-Control": "max-age=600" if "/assets/" in self.path else "no-cache"}
        self.send_response(HTTPStatus.NOT_MODIFIED if is_known else HTTPStatus.OK)
        for name, value in (headers | ({"Content-Encoding": "gzip"} if is_packed else {})).items():
            self.send_header(name, value)
        BaseHTTPRequestHandler.end_headers(self)
        self.wfile.write(b"" if is_known else body)


@lru_cache(maxsize=128)
def _gzipped(content: bytes) -> bytes:
    return gzip.compress(content, compresslevel=6, mtime=0)


@contextmanager
def cold_page(playwright: Playwright) -> Iterator[Page]:
    """A page in a new browser process, which has no file and no compiled WebAssembly in any cache."""
    with launch_chromium(playwright) as browser:
        page = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.add_init_script(NOTE_READY)
        page.wait_for_timeout(SETTLE_MS)
        yield page


def ready_ms(page: Page, url: str) -> float:
    """Opens `url`, and gives the time from the start of navigation until <html> gains `data-ready`."""
    page.goto(url, wait_until="commit")
    page.wait_for_selector("html[data-ready]", state="attached")
    return float(page.evaluate("ready"))
