"""The package as a stranger gets it: installed in a new environment, far from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pyarrow
import pytest
from data_sets import chats, write_jsonl, write_tokenizer
from fake_gguf import qwen3_4b
from pyarrow import parquet
from tokenizers import Tokenizer
from typer.main import get_command

from dspark_calc import read_data_set
from dspark_calc.cli import app
from dspark_calc.core.assets import WHEEL_NAME

CHECKOUT = Path(__file__).parents[2]
OUTSIDE = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
HUB_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# For each command: its arguments, and something that its answer must hold.
RUNS = {
    "accuracy": [("--show all", "%")],
    "data": [(f"chats.parquet --tokenizer {HUB_MODEL}", "20 samples")],
    "decide": [("--preset Qwen3-8B --json", '"options"')],
    "drafter": [("--json", '"params"')],
    "export": [("--brief", "Qwen3-4B")],
    "inputs": [("", "data.epochs")],
    "ledger": [(f"{HUB_MODEL} --json", "134515008")],
    "link": [("", "s=")],
    "payback": [("--json", '"net_by_year"')],
    "serve": [("--config Qwen3-4B-Q4_K_M.gguf --show all", "Qwen3-4B-Q4_K_M.gguf")],
    "target": [(f"--model {HUB_MODEL} --json", '"params": 134515008')],
    "train": [("--json", '"cache_bytes"')],
    "trial": [("--config Qwen3-4B-Q4_K_M.gguf --prompts chats.parquet --dry-run", "llama-server")],
}
LOADED_CLIENTS = """
import sys, dspark_calc, dspark_calc.cli
sys.argv = ["dspark-calc", "train"]
try:
    dspark_calc.cli.main()
finally:
    print([name for name in sys.modules if name.startswith(("huggingface_hub", "modelscope"))])
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=OUTSIDE, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def repository_of_working_tree(folder):
    shutil.copytree(CHECKOUT, folder, ignore=shutil.ignore_patterns(".*", "dist", "__pycache__"))
    shutil.copy(CHECKOUT / ".gitignore", folder)
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for arguments in ["init"], ["add", "."], [*settings, "commit", "-m", "Snapshot"]:
        run("git", *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with the wheel, and an `env` that holds it alone, with the newest dependencies that it allows."""
    folder = tmp_path_factory.mktemp("home")
    source = repository_of_working_tree(folder / "source")
    # Older pips refuse a file URL without a host.
    address = f"git+{source.as_uri().replace('file://', 'file://localhost')}"
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", address, cwd=folder)
    shutil.rmtree(source)
    run(sys.executable, "-m", "venv", "env", cwd=folder)
    run(folder / "env/bin/pip", "install", "--no-compile", WHEEL_NAME, cwd=folder)
    # Some tokenizers ask for truncation, which must not hide the true lengths.
    tokenizer = Tokenizer.from_file(str(write_tokenizer(folder / "tokenizer") / "tokenizer.json"))
    tokenizer.enable_truncation(8)
    tokenizer.save(str(folder / "tokenizer/tokenizer.json"))
    write_jsonl(folder / "chats.jsonl", chats(20))
    parquet.write_table(pyarrow.Table.from_pylist(chats(20)), folder / "chats.parquet")
    qwen3_4b(folder / "Qwen3-4B-Q4_K_M.gguf")
    return folder


@pytest.mark.parametrize("command", sorted(get_command(app).commands.keys() - {"site"}))
def test_every_command_answers_on_a_real_input(home, command):
    assert command in RUNS, "Add the new command to RUNS, with inputs that use all that it imports late."
    for arguments, expected in RUNS[command]:
        assert expected in run(home / "env/bin/dspark-calc", command, *arguments.split(), cwd=home)


def test_the_newest_tokenizers_count_as_the_oldest_do(home):
    printed = run(home / "env/bin/dspark-calc", "data", "chats.jsonl", "--tokenizer", "tokenizer", "--json", cwd=home)
    assert json.loads(printed)["changes"] == read_data_set(home / "chats.jsonl", home / "tokenizer").changes


def test_the_package_is_typed_and_loads_no_hub_client_until_used(home):
    assert len(list(home.glob("env/lib/*/site-packages/dspark_calc/py.typed"))) == 1
    assert run(home / "env/bin/python", "-c", LOADED_CLIENTS, cwd=home).splitlines()[-1] == "[]"


def test_site_serves_the_working_page_and_the_wheel(home, open_page):
    """It comes last, since it adds the site extra."""
    run(home / "env/bin/pip", "install", "--no-compile", f"{WHEEL_NAME}[site]", cwd=home)
    command = home / "env/bin/dspark-calc"
    expected = json.loads(run(command, "train", "--json", "--set", "data.samples=4321", cwd=home))["cache_bytes"]
    serve = [command, "site", "--serve", "--port", "0"]
    with subprocess.Popen(serve, cwd=home, env=OUTSIDE, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
            page = open_page(address)
            page.click("nav [data-view=train]")
            page.fill('[name="data.samples"]', "4321")
            page.wait_for_selector(f'[data-figure="cache_bytes"][data-value="{expected}"]')
            page.context.close()
            run(home / "env/bin/pip", "install", "--no-deps", "--target", "copy", address + WHEEL_NAME, cwd=home)
        finally:
            server.terminate()
    assert contents(home / "dist" / WHEEL_NAME) == contents(home / WHEEL_NAME)
    assert WHEEL_NAME not in (home / "dist/service-worker.js").read_text()


def contents(path):
    with zipfile.ZipFile(path) as wheel:
        return {name: wheel.read(name) for name in wheel.namelist() if not name.endswith("/RECORD")}
