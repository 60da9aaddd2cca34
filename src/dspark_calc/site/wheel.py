"""This package as a wheel, packed from its own files, so that an installed copy needs no source and no network."""

import base64
import hashlib
import io
import zipfile
from importlib.metadata import distribution
from pathlib import Path

from dspark_calc.core.assets import VERSION, asset_folder

PACKAGE = Path(__file__).parents[1]
_INFO = f"dspark_calc-{VERSION}.dist-info"
_INSTALLED_INFO = ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE")


def own_wheel() -> bytes:
    """The same files always give the same bytes."""
    folders = {"": PACKAGE, "templates/": asset_folder("templates"), "web/": asset_folder("web")}
    files = {
        f"{PACKAGE.name}/{place}{path.relative_to(folder).as_posix()}": path.read_bytes()
        for place, folder in folders.items()
        for path in folder.rglob("[!.]*.*")
        if path.is_file() and path.suffix != ".pyc"
    }
    installed = distribution("dspark-calc")
    files = dict(sorted(files.items()))
    files |= {f"{_INFO}/{name}": (installed.read_text(name) or "").encode() for name in _INSTALLED_INFO}
    record = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{_INFO}/RECORD"] = "".join([*record, f"{_INFO}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
