"""Imports run only in the direction that docs/architecture.md draws."""

import ast
import sys
from pathlib import Path

import pytest

import dspark_calc

PACKAGE = Path(dspark_calc.__file__).parent
# A part may import only from the rows above its own.
LAYERS = [
    {"core"},
    {"catalog"},
    {"hardware"},
    {"engines"},
    {"scenario", "hubs", "gguf"},
    {"target"},
    {"forward"},
    {"drafter"},
    {"acceptance"},
    {"training", "ledger", "datasets"},
    {"serving"},
    {"payback"},
    {"decision"},
    {"accuracy", "loading", "render"},
    {"views"},
    {"trial"},
    {"page"},
    {"site", "__init__"},
    {"cli"},
]
RANKS = {part: rank for rank, parts in enumerate(LAYERS) for part in parts}
MODEL = {"hardware", "scenario", "gguf", "target", "drafter", "forward", "acceptance", "engines", "training", "ledger"}
MODEL |= {"serving", "payback", "decision", "accuracy"}
INPUT_AND_OUTPUT = {"os", "pathlib", "socket", "subprocess", "urllib", "http", "shutil", "tempfile"}
SOURCES = sorted(path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py"))


def part_of(source):
    return source.partition("/")[0].removesuffix(".py")


def imports_of(source):
    """Our own parts, and the top-level names of all else."""
    names = []
    for node in ast.walk(ast.parse((PACKAGE / source).read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level:
            assert node.level <= source.count("/"), "a relative import must stay inside its own part"
        elif isinstance(node, ast.ImportFrom):
            names += [[*node.module.split("."), alias.name] for alias in node.names]
    ours = {name[1] if name[1:] and name[1] in RANKS else "__init__" for name in names if name[0] == "dspark_calc"}
    return ours - {part_of(source)}, {name[0] for name in names} - {"dspark_calc"}


@pytest.mark.parametrize("source", SOURCES)
def test_imports_run_one_way(source):
    ours, _ = imports_of(source)
    assert {part for part in ours if RANKS[part] >= RANKS[part_of(source)]} == set()


@pytest.mark.parametrize("source", [source for source in SOURCES if part_of(source) in MODEL])
def test_the_model_needs_only_the_standard_library_and_reaches_no_file_or_hub(source):
    ours, others = imports_of(source)
    assert others <= sys.stdlib_module_names - INPUT_AND_OUTPUT
    assert "hubs" not in ours
