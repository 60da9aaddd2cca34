"""Runs before anything else, as sitecustomize, and spares start-up the work that the build has already done.

A dataclass compiles text while its module loads, which bytecode files do not cover. The build records each result
under its text, and any other text compiles as usual. It also records which modules are packages, so that an import
needs no search.
"""

import marshal
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourcelessFileLoader
from types import CodeType

LIBRARY = "/library"
RECORD = f"{LIBRARY}/compiled.marshal"

compiled: dict[str, bytes]
is_package: dict[str, bool]
try:
    with open(RECORD, "rb") as record:  # noqa: PTH123 (pathlib would load before the finder is in place)
        compiled, is_package = marshal.loads(record.read())
except FileNotFoundError:
    compiled, is_package = {}, {}
IS_BUILD = not compiled


class _RecordedFinder:
    """Goes straight to the file that the build found. Searching folders is slow in a browser."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if name not in is_package:
            return None
        stem = f"{LIBRARY}/{name.replace('.', '/')}"
        file = f"{stem}/__init__.pyc" if is_package[name] else f"{stem}.pyc"
        spec = ModuleSpec(name, SourcelessFileLoader(name, file), origin=file)
        spec.has_location, spec.submodule_search_locations = True, [stem] if is_package[name] else None
        return spec


def _compile(text: str) -> CodeType:
    code: CodeType = marshal.loads(compiled[text]) if text in compiled else compile(text, "<string>", "exec")
    if IS_BUILD:
        compiled[text] = marshal.dumps(code)
    return code


sys.meta_path.insert(sys.meta_path.index(PathFinder), _RecordedFinder)
# A module's own name hides the built-in one, so nothing else is affected.
vars(import_module("dataclasses"))["exec"] = lambda text, *scopes: exec(_compile(text), *scopes)
