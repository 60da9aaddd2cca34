"""The third-party parts of the page, fetched by name and checked against the hashes in pins/."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

from dspark_calc.core.errors import InputError
from dspark_calc.site.cache import cached

PINS = Path(__file__).parent / "pins"
JOBS = Path(__file__).parent / "jobs"
NPM_PINS = (PINS / "package.json", PINS / "deno.lock")
WHEEL_PINS = PINS / "wheels.txt"
WHEEL_TAGS = ("--python-version=3.14", "--platform=pyemscripten_2026_0_wasm32", "--platform=manylinux2014_x86_64")
LIBRARY_ROOT = "/library"
OVERLAY = {
    "sitecustomize.py": Path(__file__).parent / "quick_start.py",
    "asyncio.py": Path(__file__).parent / "no_event_loop.py",
    "pyodide/webloop.py": Path(__file__).parent / "no_event_loop.py",
}
"""Modules that the build lays over Pyodide's library."""


def npm_packages() -> Path:
    """A node_modules folder with Pyodide, the page's libraries, esbuild and axe-core."""

    def install(folder: Path) -> None:
        for pin in NPM_PINS:
            shutil.copy(pin, folder)
        _deno("fetch the npm packages", ["install", "--frozen", "--node-modules-linker=hoisted"], folder)

    return cached("npm", NPM_PINS, install) / "node_modules"


def wheels() -> Path:
    """A folder of the unpacked wheels that the page runs."""

    def download(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as downloads:
            pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", *WHEEL_TAGS]
            _run("fetch the wheels", [*pip, "--require-hashes", "-r", str(WHEEL_PINS), "--dest", downloads], folder)
            for path in Path(downloads).iterdir():
                with zipfile.ZipFile(path) as wheel:
                    wheel.extractall(folder, [name for name in wheel.namelist() if "-linux-gnu." not in name])

    return cached("wheels", [WHEEL_PINS], download)


def library() -> Path:
    """The whole standard library and the wheels, as bytecode for Pyodide's Python."""

    def compile_all(folder: Path) -> None:
        with zipfile.ZipFile(npm_packages() / "pyodide/python_stdlib.zip") as stdlib:
            stdlib.extractall(folder)
        shutil.copytree(wheels(), folder, dirs_exist_ok=True)
        shutil.rmtree(folder / "asyncio")
        for name, source in OVERLAY.items():
            shutil.copyfile(source, folder / name)
        run_in_pyodide("compile the library", "compile_library", {"/staged": folder})

    scripts = [JOBS / "run_in_pyodide.js", JOBS / "compile_library.py", JOBS / "bytecode.py"]
    return cached("library", [*NPM_PINS, WHEEL_PINS, *scripts, *OVERLAY.values()], compile_all)


def libraries() -> Path:
    """A folder with one ES module each for charts, tokenizing and Parquet."""
    script = JOBS / "bundle_libraries.js"

    def bundle(folder: Path) -> None:
        _run_script("bundle the JavaScript libraries", script, str(folder))

    return cached("libraries", [*NPM_PINS, script], bundle)


def run_in_pyodide(purpose: str, job: str, mounts: Mapping[str, Path]) -> None:
    """Run `main()` of a module in jobs/, with this machine's folders mounted at the given paths."""
    folders = {path: str(folder) for path, folder in {**mounts, "/jobs": JOBS}.items()}
    _run_script(purpose, JOBS / "run_in_pyodide.js", job, json.dumps(folders))


def _run_script(purpose: str, script: Path, *arguments: str) -> None:
    command = ["run", "--no-config", "--no-lock", "--allow-all", str(script), *arguments]
    _deno(purpose, command, npm_packages().parent)


def _deno(purpose: str, arguments: list[str], folder: Path) -> None:
    _run(purpose, [sys.executable, "-m", "deno", *arguments], folder)


def _run(purpose: str, command: list[str], folder: Path) -> None:
    environment = os.environ | {"DENO_NO_UPDATE_CHECK": "1", "NO_COLOR": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise InputError(f"The build could not {purpose}:\n{done.stderr.strip()[-3000:]}")
