"""The files that the worker starts Python from: Pyodide, and archives of just the bytecode that the page uses."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import deflate

from dspark_calc.render.html import environment
from dspark_calc.site.components import LIBRARY_ROOT, library, npm_packages, run_in_pyodide

PACKAGE = Path(__file__).parents[1]
PYODIDE_SCRIPTS = ("pyodide.mjs", "pyodide.asm.mjs")
WASM = "pyodide.asm.wasm"
GZIP_LEVEL = 12
NATIVE_MODULES = (
    "dspark_calc.accuracy",
    "dspark_calc.page.document",
    "dspark_calc.views.accuracy",
    "dspark_calc.cli",
    "dspark_calc.site",
    "dspark_calc.loading",
    "dspark_calc.trial",
    "dspark_calc.hubs.clients",
    "dspark_calc.render.terminal",
)
NATIVE_LIBRARIES = ("huggingface_hub", "modelscope", "rich", "typer")
DATA_SET_MODULES = ("dspark_calc/datasets/", "dspark_calc/page/data_calls.", "dspark_calc/views/data.")
"""These, and what only they import, are fetched with the first data set."""


def runtime_files() -> dict[str, bytes]:
    pyodide = npm_packages() / "pyodide"
    core, modules, data = python_files()
    parts = {"core.bin": _gzipped(core), WASM: (pyodide / WASM).read_bytes(), "modules.bin": _gzipped(modules)}
    lock = {"info": json.loads((pyodide / "pyodide-lock.json").read_bytes())["info"], "packages": {}}
    manifest = {
        "downloads": {name: len(part) for name, part in parts.items()},
        "libraryRoot": LIBRARY_ROOT,
        "lock": lock,
    }
    scripts = {name: (pyodide / name).read_bytes() for name in PYODIDE_SCRIPTS}
    return (
        parts
        | scripts
        | {"data.bin": _gzipped(data), "manifest.js": f"export default {json.dumps(manifest)};\n".encode()}
    )


def python_files() -> tuple[dict[str, bytes], ...]:
    """By path under LIBRARY_ROOT: what Pyodide needs to start, what can arrive while it does, and a data set's."""
    compiled = library()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        package = _stage_package(work)
        (work / "native_only.json").write_text(json.dumps(NATIVE_MODULES + NATIVE_LIBRARIES))
        (work / "data_only.json").write_text(json.dumps(DATA_SET_MODULES))
        run_in_pyodide("run the package in Pyodide", "trace_imports", {LIBRARY_ROOT: compiled, "/staged": work})
        needed = {
            part: {compiled / path.removeprefix(f"{LIBRARY_ROOT}/") for path in paths if path.startswith(LIBRARY_ROOT)}
            for part, paths in json.loads((work / "needed.json").read_bytes()).items()
        }
        core = _read(compiled, needed["core"]) | _read(work, [work / "compiled.marshal"])
        own = _read(work, package.rglob("*.*"))
        data = {path: own.pop(path) for path in list(own) if path.startswith(DATA_SET_MODULES)}
        modules = _read(compiled, needed["all"] - needed["core"]) | own
        return core, modules, _read(compiled, needed["data"] - needed["all"]) | data


def _read(root: Path, paths: Iterable[Path]) -> dict[str, bytes]:
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in sorted(paths)}


def _stage_package(work: Path) -> Path:
    """A copy of the package as the browser needs it: without its native parts, and with compiled templates."""
    sources = [source for source in PACKAGE.rglob("*.py") if not _is_native(source)]
    code = "".join(source.read_text(encoding="utf-8") for source in sources)
    # Many of the catalog's runs are read only for Accuracy, which the build renders.
    tables = [table for table in PACKAGE.glob("catalog/*.json") if f'"{table.stem}"' in code]
    for source in [*sources, *tables, *PACKAGE.glob("training/**/*.json")]:
        copy = work / source.relative_to(PACKAGE.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    package = work / PACKAGE.name
    environment().compile_templates(package / "compiled_templates", zip=None, ignore_errors=False)
    return package


def _is_native(source: Path) -> bool:
    module = ".".join(source.relative_to(PACKAGE.parent).with_suffix("").parts)
    return any(f"{module}.".startswith(f"{native}.") for native in NATIVE_MODULES)


def _archive(files: Mapping[str, bytes]) -> bytes:
    """A line of JSON with each path and size, then the contents."""
    index = json.dumps([[path, len(content)] for path, content in files.items()])
    return b"".join([index.encode(), b"\n", *files.values()])


def _gzipped(files: Mapping[str, bytes]) -> bytes:
    """Browsers unpack gzip natively, and libdeflate's is 4% smaller than zlib's."""
    return bytes(deflate.gzip_compress(_archive(files), GZIP_LEVEL))
