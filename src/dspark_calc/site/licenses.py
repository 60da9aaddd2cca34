"""The licences of everything that the built site carries, read from the pinned packages themselves."""

import json
import re
from collections.abc import Iterator
from importlib.metadata import Distribution, distribution, distributions
from typing import Any

from dspark_calc.site.components import npm_packages, wheels

RULE = "=" * 79
PYODIDE_NOTICE = """\
Source: https://github.com/pyodide/pyodide
The build leaves out the modules that the page does not use, and puts a stand-in in place of pyodide.webloop.
"""
COMPILED_INTO_PYODIDE = {
    "Emscripten": "Copyright (c) 2010-2014 Emscripten authors, see AUTHORS file.",
    "musl": "Copyright © 2005-2020 Rich Felker, et al.",
}
"""Both under the MIT licence."""
PAGE_LIBRARIES = ("@observablehq/plot", "@huggingface/tokenizers", "hyparquet", "hyparquet-compressors")
PYTHON_NOTICE = """\
Source: https://github.com/python/cpython
The build ships the modules that the page uses as bytecode, and puts a stand-in in place of asyncio.
Python incorporates other software, among it zlib, Expat, libffi, libmpdec and Zstandard. Their notices are at
https://docs.python.org/3/license.html
"""
Part = tuple[str, str]


def licenses_text() -> str:
    packages = {package.name: package for package in distributions(path=[str(wheels())])}
    parts = [
        _python_package(distribution("dspark-calc")),
        *_runtime(packages["typing_extensions"]),
        *(_python_package(packages[name]) for name in sorted(packages)),
        _rust_crates(),
        *_page_libraries(),
    ]
    return "\n".join(f"{RULE}\n{title}\n{RULE}\n\n{text.strip()}\n" for title, text in parts)


def _python_package(package: Distribution) -> Part:
    texts = [file.read_text() for file in package.files or () if "licenses" in file.parts]
    return f"{package.name} {package.version}", "\n".join(texts)


def _runtime(under_python_license: Distribution) -> Iterator[Part]:
    """Pyodide's package holds no licence file."""
    python = json.loads((npm_packages() / "pyodide/pyodide-lock.json").read_bytes())["info"]["python"]
    yield f"Pyodide {_npm_metadata('pyodide')['version']}", f"{PYODIDE_NOTICE}\n{_standard_text('MPL-2.0')}"
    yield f"Python {python}", f"{PYTHON_NOTICE}\n{_python_package(under_python_license)[1]}"
    for name, holders in COMPILED_INTO_PYODIDE.items():
        yield name, re.sub("Copyright .*", holders, _standard_text("MIT"), count=1)


def _rust_crates() -> Part:
    bill = json.loads(next(wheels().glob("pydantic_core-*/sboms/*.json")).read_bytes())
    crates = [crate for crate in bill["components"] if crate.get("scope") != "excluded"]
    terms = [crate["licenses"][0]["expression"] for crate in crates]
    lines = [
        f"{each['name']} {each['version']}: {term}. {each.get('author', '')}".strip()
        for each, term in zip(crates, terms, strict=True)
    ]
    ids = sorted(set(re.findall(r"[\w.-]+", " ".join(terms))) - {"AND", "OR"})
    return "Rust crates compiled into pydantic_core", "\n".join(
        [*lines, *(f"\n{id}\n\n{_standard_text(id)}" for id in ids)]
    )


def _page_libraries() -> Iterator[Part]:
    """With all that they depend on."""
    names = list(PAGE_LIBRARIES)
    for name in names:
        package = _npm_metadata(name)
        names += [needed for needed in package.get("dependencies", ()) if needed not in names]
        yield f"{name} {package['version']}", next((npm_packages() / name).glob("LICENSE*")).read_text(encoding="utf-8")


def _standard_text(spdx_id: str) -> str:
    text: str = json.loads((npm_packages() / f"spdx-license-list/licenses/{spdx_id}.json").read_bytes())["licenseText"]
    return text


def _npm_metadata(name: str) -> Any:
    return json.loads((npm_packages() / name / "package.json").read_bytes())
