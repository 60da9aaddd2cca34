"""The files of one release. All but the entry points live in a folder named after the whole release's content."""

import json
from collections.abc import Mapping

from dspark_calc.core.assets import WHEEL_NAME, asset_folder
from dspark_calc.page.document import render_accuracy, render_page
from dspark_calc.site.cache import digest
from dspark_calc.site.components import libraries
from dspark_calc.site.head import head_markup
from dspark_calc.site.licenses import licenses_text
from dspark_calc.site.runtime import runtime_files
from dspark_calc.site.wheel import own_wheel

SERVICE_WORKER = "service-worker.js"
NOT_PAGE_MODULES = ("worker", "early.js", "data/")
UNNAMED = "assets/unnamed-release/"


def release_files(hub_endpoints: Mapping[str, str]) -> dict[str, bytes]:
    web = asset_folder("web")
    assets = {path.relative_to(web).as_posix(): path.read_bytes() for path in sorted(web.rglob("*.*"))}
    service_worker = assets.pop(SERVICE_WORKER)
    modules = [name for name in assets if name.endswith(".js") and not name.startswith(NOT_PAGE_MODULES)]
    page = render_page(head_markup(UNNAMED, [*modules, "python/manifest.js"], hub_endpoints), UNNAMED)
    assets["accuracy.json"] = json.dumps(render_accuracy()).encode()
    assets |= {f"vendor/{path.name}": path.read_bytes() for path in sorted(libraries().iterdir())}
    assets |= {f"python/{name}": content for name, content in runtime_files().items()}
    # The wheel comes after the service worker's list, so that no visitor downloads it unasked.
    return name_release(page, service_worker, assets) | {WHEEL_NAME: own_wheel()}


def name_release(page: str, service_worker: bytes, assets: Mapping[str, bytes]) -> dict[str, bytes]:
    licenses = licenses_text().encode()
    folder = f"assets/{digest([page.encode(), service_worker, licenses, *map(str.encode, assets), *assets.values()])}/"
    files = {folder + name: content for name, content in assets.items()}
    files["licenses.txt"] = licenses
    release = json.dumps({"folder": folder, "files": list(files)})
    files["index.html"] = page.replace(UNNAMED, folder).encode()
    files[SERVICE_WORKER] = f"const RELEASE = {release};\n".encode() + service_worker
    return files
