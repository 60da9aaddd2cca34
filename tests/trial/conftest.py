import json
import os
import subprocess
import sys

import pytest

from bench.stand_in import install

COMMAND = [sys.executable, "-c", "from dspark_calc.cli import main; main()", "trial"]


class Machine:
    """A folder with stand-ins for the engines on its PATH."""

    def __init__(self, folder):
        self.folder, self.environment = folder, dict(os.environ)

    def with_engine(self, behaviours, program="vllm"):
        (self.folder / "events.jsonl").unlink(missing_ok=True)
        self.environment |= install(self.folder, behaviours, program, "hf")
        return self

    def start(self, *arguments, **settings):
        sets = [word for name, value in settings.items() for word in ("--set", f"serving.{name}={value}")]
        return subprocess.Popen(
            [*COMMAND, *map(str, arguments), *sets],
            env=self.environment,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, **settings):
        with self.start(*arguments, **settings) as process:
            out, err = process.communicate()
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def trial(self, *arguments, **settings):
        done = self.run(*arguments, "--json", **settings)
        assert done.returncode == 0, done.stderr + done.stdout
        return json.loads(done.stdout)

    def events(self, kind):
        log = self.folder / "events.jsonl"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def left_running(self):
        pids = [str(start[name]) for start in self.events("start") for name in ("pid", "worker")]
        states = (
            subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout for pid in pids
        )
        return [state for state in states if state.strip() and not state.strip().startswith("Z")]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)
