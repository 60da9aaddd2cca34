"""Writes a release of the site to a folder."""

import shutil
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from dspark_calc.core.errors import InputError

MARKER = ".dspark-calc-site"
BUILD_NEEDS = ("deflate", "deno", "filelock", "pip", "platformdirs")


def build_site(out: Path, hub_endpoints: Mapping[str, str] | None = None) -> None:
    """Write the site to `out`, which is new, empty or an earlier build. `hub_endpoints` maps hubs to mirrors."""
    if not all(map(find_spec, BUILD_NEEDS)):
        raise InputError('Building the site needs the "site" extra. In a checkout, run: pip install ".[site]"')
    from dspark_calc.site.release import release_files

    try:
        if out.exists() and not (out / MARKER).is_file() and any(out.iterdir()):
            raise InputError(f"{out} holds files that are not an earlier build. Choose a new or empty folder.")
        write_release(out, release_files(hub_endpoints or {}))
    except OSError as error:
        raise InputError(f"The site cannot be written to {out}: {error}") from error


def write_release(out: Path, files: Mapping[str, bytes]) -> None:
    """Replace the earlier release. What a host's owner added beside it, such as CNAME or .git, stays."""
    out.mkdir(parents=True, exist_ok=True)
    marker = out / MARKER
    earlier = marker.read_text().split() if marker.exists() else []
    folders = sorted({name.split("/")[1] for name in files if name.startswith("assets/")})
    marker.write_text("\n".join(earlier + folders))
    # The assets go first, so that a server never has a page without them.
    for name in sorted(files, key=lambda name: "/" not in name):
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(files[name])
    for folder in (out / "assets").iterdir():
        if folder.name in earlier and folder.name not in folders:
            shutil.rmtree(folder)
    marker.write_text("\n".join(folders))
