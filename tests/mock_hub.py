"""Hugging Face and ModelScope on a loopback port, with their CORS, redirects, ranges and failures.

with MockHub() as hub:
    hub.add("acme/model", {"config.json": b"{...}"})
    hub.endpoints  # for the page's hub-endpoints, HF_ENDPOINT and MODELSCOPE_ENDPOINT
    hub.requests   # what it was asked, in order

Routes, headers and limits follow the source of huggingface_hub 2.8.0 and modelscope-hub 0.5.1.
"""

import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

HUB_BY_PREFIX = {"hf": "huggingface", "ms": "modelscope", "msai": "modelscope_ai"}
CHUNK_BYTES = 2**16
MODELSCOPE_MOST_LISTED = 3000
SIGN_IN_PAGE = b"<!DOCTYPE html>\n<html><title>Sign in to this network</title></html>"
HUGGINGFACE_MESSAGES = {
    None: "Invalid username or password.",
    "GatedRepo": "Access to model acme/gated is restricted and you are not in the authorized list.",
    "RepoNotFound": "Repository not found",
    "RevisionNotFound": "Revision not found",
    "EntryNotFound": "Entry not found",
}


@dataclass
class Padded:
    """A large file that takes no memory: `start`, then zeros up to `size` bytes."""

    start: bytes
    size: int


@dataclass
class Model:
    files: dict
    token: str | None = None
    """Makes the model gated: only this token opens it."""
    total: int | None = None
    status: int | None = None
    """Answers every request with this status, such as 429 or 503."""
    delay_seconds: float = 0
    hold: threading.Event | None = None
    """Keeps every reply back until the test sets it."""
    ignore_range: bool = False
    missing_file_status: int = 404
    """ModelScope also reports a missing file with 500 and 200."""
    revisions: dict = field(default_factory=dict)
    """Other revisions, as {name: files}."""
    hubs: tuple = tuple(HUB_BY_PREFIX.values())
    exposes_headers: bool = True
    """Otherwise a page cannot read X-Error-Code."""
    web_page: bool = False
    """Answers with HTML and status 200, as a proxy's sign-in does."""
    only_client_route: bool = False
    """ModelScope serves its files only where its client asks, to pages too."""


@dataclass
class Request:
    hub: str
    """A hub's id, or "cdn" for where weights are redirected to."""
    method: str
    path: str
    headers: dict
    """With lower-case names."""
    sent_bytes: int = 0


class MockHub:
    def __init__(self):
        self.models = {}
        self.requests = []
        self.closing = threading.Event()
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in range(2)]
        self.origin, self.cdn_origin = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)
        self.origins = (self.origin, self.cdn_origin)
        self.endpoints = {hub: f"{self.origin}/{prefix}" for prefix, hub in HUB_BY_PREFIX.items()}
        # A page's policy allows only `origin`. Other clients can be sent on to `cdn_origin`.
        self.redirect_origin = self.origin

    def add(self, model_id, files, **options):
        """`files` maps names to bytes or Padded. The options are the fields of Model."""
        self.models[model_id] = Model(files, **options)
        return self.models[model_id]

    def __enter__(self):
        for server in self._servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        for server in self._servers:
            server.shutdown()
            server.server_close()


class _Handler(BaseHTTPRequestHandler):
    model = Model({})

    def log_message(self, *_):
        pass

    def do_OPTIONS(self):
        self.record()
        self.send(204, headers={"Access-Control-Allow-Headers": "authorization, range"})

    def do_GET(self):
        path, query = self.record()
        try:
            if self.seen.hub == "cdn":
                model_id, revision, name = map(unquote, path.split("/")[1:])
                model = self.server.hub.models[model_id]
                self.send_file(model, model.revisions.get(revision, model.files)[name])
            elif self.seen.hub == "huggingface":
                self.huggingface(path, query)
            else:
                self.modelscope(path, query)
        except (BrokenPipeError, ConnectionResetError):
            pass

    do_HEAD = do_GET

    def record(self):
        url = urlsplit(self.path)
        prefix, _, path = url.path[1:].partition("/")
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.seen = Request(HUB_BY_PREFIX.get(prefix, prefix), self.command, self.path, headers)
        self.server.hub.requests.append(self.seen)
        return f"/{path}", {name: values[0] for name, values in parse_qs(url.query).items()}

    def search(self, query):
        words = query.get("search", "").lower().split()
        names = [name for name, model in self.server.hub.models.items() if self.seen.hub in model.hubs]
        return [{"id": name} for name in names if all(word in name.lower() for word in words)]

    def open_model(self, model_id):
        """The model, or None once a failure has been sent."""
        model = self.server.hub.models.get(model_id)
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if model is None or self.seen.hub not in model.hubs:
            if self.seen.hub == "huggingface":
                return self.fail(404, "RepoNotFound") if token else self.fail(401)
            return self.fail(404, code=10010205001)
        self.model = model
        self.server.hub.closing.wait(model.delay_seconds)
        while model.hold and not model.hold.wait(0.02) and not self.server.hub.closing.is_set():
            pass
        if model.status:
            return self.send(model.status, b"Not now.")
        if model.web_page:
            return self.send(200, SIGN_IN_PAGE, {"Content-Type": "text/html"})
        # Anyone may list a gated model's files on Hugging Face.
        if model.token and token != model.token and not self.path.startswith("/hf/api/"):
            return self.fail(403 if token else 401, "GatedRepo")
        return model

    def huggingface(self, path, query):
        if path == "/api/models":
            return self.send_json(self.search(query))
        info = re.fullmatch(r"/api/models/(.+?)(?:/revision/[^/]+)?", path)
        file = re.fullmatch(r"/(.+?)/resolve/([^/]+)/(.+)", path)
        if not (info or file):
            return self.fail(404)
        model_id = (info or file)[1]
        if not (model := self.open_model(model_id)):
            return None
        if info:
            total = {"safetensors": {"parameters": {}, "total": model.total}} if model.total else {}
            return self.send_json({"id": model_id, "siblings": [{"rfilename": name} for name in model.files]} | total)
        revision, name = unquote(file[2]), unquote(file[3])
        if revision not in ("main", *model.revisions):
            return self.fail(404, "RevisionNotFound")
        return self.resolve(model_id, revision, name, 404)

    def modelscope(self, path, query):
        if path == "/openapi/v1/models":
            return self.send_json({"success": True, "data": {"models": self.search(query)}})
        match = re.fullmatch(r"(/api/v1|/openapi/v1)?/models/([^/]+/[^/]+)(?:/resolve/([^/]+)/(.+)|(/.+))?", path)
        if not match:
            return self.fail(404)
        if not (model := self.open_model(match[2])):
            return None
        if match[3] and model.only_client_route:
            return self.send(404, b"404 page not found")
        if match[3]:
            return self.resolve(match[2], unquote(match[3]), unquote(match[4]), model.missing_file_status)
        if match[5] == "/repo":
            return self.resolve(match[2], query["Revision"], query["FilePath"], model.missing_file_status)
        root = query["Root"] + "/" if "Root" in query else ""
        names = [name for name in model.files if name.startswith(root)]
        names = [name for name in names if query.get("Recursive") != "False" or "/" not in name.removeprefix(root)]
        files = [{"Path": name, "Name": name, "Type": "blob"} for name in names[:MODELSCOPE_MOST_LISTED]]
        data = {"Files": files} if match[5] else {"ModelInfos": {"safetensor": {"model_size": model.total}}}
        return self.send_json({"Code": 200, "Data": data, "Success": True})

    def resolve(self, model_id, revision, name, missing_status):
        model = self.server.hub.models[model_id]
        content = model.revisions.get(revision, model.files).get(name)
        if content is None:
            return self.fail(missing_status, "EntryNotFound")
        if not name.endswith((".safetensors", ".gguf")):
            return self.send_file(model, content, {"X-Repo-Commit": hashlib.sha1(revision.encode()).hexdigest()})
        place = "/".join(quote(part, safe="") for part in (model_id, revision, name))
        return self.send(302, headers={"Location": f"{self.server.hub.redirect_origin}/cdn/{place}"})

    def fail(self, status, error_code=None, code=10010202001):
        if self.seen.hub == "huggingface":
            message = HUGGINGFACE_MESSAGES[error_code]
            headers = {"X-Error-Message": message} | ({"X-Error-Code": error_code} if error_code else {})
            self.send(status, message.encode(), headers)
        else:
            self.send_json({"Code": code, "Message": "Refused.", "RequestId": "0", "Success": False}, status)

    def send_json(self, document, status=200):
        self.send(status, json.dumps(document).encode(), {"Content-Type": "application/json"})

    def send_file(self, model, content, headers=None):
        file = content if isinstance(content, Padded) else Padded(content, len(content))
        headers = (headers or {}) | {"ETag": f'"{hashlib.sha256(file.start).hexdigest()}"'}
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not asked or model.ignore_range:
            return self.send(200, file, headers)
        first, last = int(asked[1]), min(int(asked[2] or file.size), file.size - 1)
        if first > last:
            return self.send(416, headers={"Content-Range": f"bytes */{file.size}"})
        part = Padded(file.start[first : last + 1], last + 1 - first)
        return self.send(206, part, headers | {"Content-Range": f"bytes {first}-{last}/{file.size}"})

    def send(self, status, body=b"", headers=None):
        body = body if isinstance(body, Padded) else Padded(body, len(body))
        self.send_response(status)
        # Like the real one, ModelScope's SDK file address is closed to pages.
        if self.model.only_client_route or not urlsplit(self.path).path.endswith("/repo"):
            self.send_header("Access-Control-Allow-Origin", "*")
        if self.model.exposes_headers:
            self.send_header("Access-Control-Expose-Headers", "X-Error-Code, Content-Range")
        for name, value in ((headers or {}) | {"Content-Length": body.size}).items():
            self.send_header(name, str(value))
        self.end_headers()
        for start in range(0, 0 if self.command == "HEAD" else body.size, CHUNK_BYTES):
            size = min(CHUNK_BYTES, body.size - start)
            self.seen.sent_bytes += size
            self.wfile.write(body.start[start : start + size].ljust(size, b"\0"))
