"""SmolLM2 from the hub, made ready by the very commands that Serve prints, and kept between test runs."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from filelock import FileLock
from huggingface_hub import get_hf_file_metadata, hf_hub_url

import dspark_calc as dc
from dspark_calc.engines import Local
from dspark_calc.serving.commands import launch_commands
from dspark_calc.trial.processes import free_port
from tools.programs import search_path

FOLDER = Path.home() / ".cache" / "dspark-calc-tests"
ENVIRONMENT = os.environ | {"PATH": os.pathsep.join([search_path(), str(Path(sys.executable).parent)])}
LOOPBACK = build_opener(ProxyHandler({}))


def smollm2_id(size):
    return f"HuggingFaceTB/SmolLM2-{size}-Instruct"


@cache
def _model_changes(size):
    return dc.model_changes(smollm2_id(size))


def smollm2_scenario(size, **serving):
    usual = {"device": "cpu", "drafter": "none", "target_bits": 8.5, "prompt_tokens": 64, "answer_tokens": 32}
    changes = {f"serving.{name}": value for name, value in (usual | serving).items()}
    return dc.Scenario().changed(_model_changes(size)).changed(changes)


def prepared(scenario, environment=ENVIRONMENT, **local):
    """Runs the printed text of each step that is still needed in a shell, and gives the start."""
    *steps, start = launch_commands(scenario, dc.plan_serving(scenario), Local(folder=str(FOLDER), **local))
    FOLDER.mkdir(parents=True, exist_ok=True)
    with FileLock(FOLDER / "lock"):
        for step in steps:
            if step.makes and Path(step.makes).exists():
                continue
            try:
                subprocess.run(["sh", "-c", _pinned(step)], cwd=FOLDER, env=environment, check=True)
            except BaseException:
                if step.makes and Path(step.makes).is_file():
                    Path(step.makes).unlink()
                raise
    return start


def _pinned(step):
    """A mirror of the hub may list a newer commit than the one whose files it serves."""
    if not step.download:
        return step.text
    commit = get_hf_file_metadata(hf_hub_url(step.download.model, "config.json")).commit_hash
    return f"{step.text} --revision {commit}"


def smollm2_gguf(size):
    """In Q8_0. The size is 135M or 360M."""
    argv = prepared(smollm2_scenario(size)).argv
    return Path(argv[argv.index("-m") + 1])


def ask(port, path, body=None):
    request = Request(f"http://127.0.0.1:{port}{path}", body and json.dumps(body).encode())
    request.add_header("Content-Type", "application/json")
    with LOOPBACK.open(request, timeout=600) as reply:
        return reply.read().decode()


@contextmanager
def running(argv, environment, port, ready_path, log):
    with log.open("a") as printed, subprocess.Popen(argv, env=environment, stdout=printed, stderr=printed) as server:
        try:
            for _ in range(3000):
                assert server.poll() is None, log.read_text()
                with suppress(OSError):
                    ask(port, ready_path)
                    break
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


@contextmanager
def ollama(home):
    """An Ollama server of its own on loopback. Gives its port, and the environment that points its command at it."""
    port = free_port()
    environment = ENVIRONMENT | {"HOME": str(home), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    with running(["ollama", "serve"], environment, port, "/api/version", home / "ollama.log"):
        yield port, environment
