"""What the build adds to the page's <head>: its security policy, its hubs, and an early start for Python."""

import json
import re
from collections.abc import Iterable, Mapping
from html import escape

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.hubs.addresses import CONNECT_SOURCES, read_hub

# Narrow on purpose: the origin goes into the policy, where a space or a semicolon would start a rule of its own.
ENDPOINT = re.compile(r"(?P<origin>https?://[a-z0-9-]+(\.[a-z0-9-]+)*(:\d{1,5})?)(/[\w.~%/-]*)?", re.I | re.A)


def content_security_policy(hub_endpoints: Mapping[str, str]) -> str:
    hubs = dict.fromkeys([*CONNECT_SOURCES, *map(_origin, hub_endpoints.values())])
    rules = {
        "default-src": "'none'",
        "script-src": "'self' 'wasm-unsafe-eval'",
        "worker-src": "'self' blob:",
        "style-src": "'self'",
        "img-src": "'self'",
        "connect-src": " ".join(["'self'", *hubs]),
        "base-uri": "'none'",
        "form-action": "'none'",
    }
    return "; ".join(f"{rule} {sources}" for rule, sources in rules.items())


def head_markup(asset_base: str, modules: Iterable[str], hub_endpoints: Mapping[str, str]) -> str:
    endpoints = {read_hub(hub): address.strip().rstrip("/") for hub, address in hub_endpoints.items()}
    return "\n".join(
        [
            f'<meta http-equiv="Content-Security-Policy" content="{content_security_policy(endpoints)}">',
            f'<meta name="hub-endpoints" content="{escape(json.dumps(endpoints))}">',
            f'<script type="module" async src="{asset_base}python.js"></script>',
            f'<script type="module" src="{asset_base}offline.js"></script>',
            *(f'<link rel="modulepreload" href="{asset_base}{module}">' for module in modules),
        ]
    )


def _origin(endpoint: str) -> str:
    if match := ENDPOINT.fullmatch(endpoint):
        return match["origin"]
    raise InputError(f"{quoted(endpoint)} is not a hub's address. Write it like https://hub.example.org.")
