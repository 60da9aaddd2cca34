"""The manual's examples run, its links lead somewhere, and its reference matches the code."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tools.reference import pages

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")))]
RUNNABLE = ["README.md", "docs/api.md", "docs/decide.md"]


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S)


def shell_lines(page, program):
    return [line for block in code_blocks(page, "sh") for line in block.splitlines() if line.startswith(program)]


@pytest.mark.slow
@pytest.mark.parametrize("page", [*RUNNABLE, "docs/serving.md", "docs/payback.md"])
def test_the_commands_run(page, tmp_path):
    commands = shell_lines(page, "dspark-calc")
    assert commands
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in commands:
        done = subprocess.run(command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, (command, done.stderr)


@pytest.mark.parametrize("page", [*RUNNABLE, "docs/planning.md"])
def test_the_python_examples_run(page):
    examples = code_blocks(page, "python")
    assert examples
    for example in examples:
        exec(example, {})


def test_the_readmes_make_targets_exist():
    """Running them here would run this suite again. The site's own tests build and serve it."""
    commands = shell_lines("README.md", "make")
    assert commands
    for command in commands:
        subprocess.run(command.replace("make", "make --dry-run", 1), shell=True, cwd=ROOT, check=True)


@pytest.mark.parametrize("page", PAGES)
def test_links_within_the_project_lead_somewhere(page):
    targets = re.findall(r"(?<!\\)\]\((?!<?https?:|#)([^)#]+)", (ROOT / page).read_text(encoding="utf-8"))
    assert [target for target in targets if not (ROOT / page).parent.joinpath(target).exists()] == []


def test_the_reference_and_the_accuracy_tables_are_current():
    assert "| Figure | Error | Against |" in (ROOT / "README.md").read_text(encoding="utf-8")
    stale = [page.name for page, text in pages().items() if page.read_text(encoding="utf-8") != text]
    assert stale == [], "run: python -m tools.reference"
