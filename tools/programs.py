"""Finds a program on PATH, or where `tools.install` put it."""

import os
import shutil
import sys
from pathlib import Path

CONDA_PACKAGES = {
    "geckodriver": "geckodriver",
    "actionlint": "actionlint",
    "llama.cpp": "llama-server",
    "ollama": "ollama",
}
"""Each with a program that shows it to be installed."""


def conda_prefix(package: str) -> Path:
    return Path(sys.prefix, "programs", package)


def search_path() -> str:
    return os.pathsep.join([os.environ.get("PATH", ""), *(str(conda_prefix(name) / "bin") for name in CONDA_PACKAGES)])


def find_program(*names: str) -> str | None:
    return next(filter(None, (shutil.which(name, path=search_path()) for name in names)), None)
