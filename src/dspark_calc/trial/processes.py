"""The programs that a trial starts. Each runs without a shell, in a process group that ends with it."""

import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from dspark_calc.trial.endpoint import RunFailed

LOOPBACK = "127.0.0.1"
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if os.name == "posix" else (signal.SIGINT,)
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 5
_ASKING_SECONDS = 120
_TELLING = re.compile(r"error|fail|out of memory|\boom\b|exception|abort|assert|unknown|invalid|unrecognized", re.I)
_TAIL_BYTES = 64_000
_TELLING_LINES, _LINE_CHARACTERS = 3, 240


class Process(NamedTuple):
    name: str
    handle: subprocess.Popen[bytes]
    log: IO[bytes]

    def wait_until(self, is_done: Callable[[], object], tick: Callable[[], None]) -> None:
        """For a server, which must not end by itself."""
        while not is_done():
            if self.handle.poll() is not None:
                raise RunFailed(self.ending())
            tick()
            time.sleep(_POLL_SECONDS)

    def ending(self) -> str:
        status = self.handle.returncode
        if status == -signal.SIGKILL:
            return f"{self.name} was killed, as happens when the host runs out of memory."
        return f"{self.name} ended with status {status}."

    def text(self) -> str:
        size = os.fstat(self.log.fileno()).st_size
        return os.pread(self.log.fileno(), _TAIL_BYTES, max(size - _TAIL_BYTES, 0)).decode(errors="replace")

    def telling_lines(self) -> str:
        lines = [line for raw in re.sub(r"\x1b\[[0-9;]*m", "", self.text()).splitlines() if (line := raw.strip())]
        telling = list(dict.fromkeys(filter(_TELLING.search, lines))) or lines
        # The first error is often the cause, and the last ones only its consequences.
        first = telling[:1] if telling is not lines else []
        return " | ".join(line[:_LINE_CHARACTERS] for line in dict.fromkeys(first + telling[-_TELLING_LINES:]))


@contextmanager
def running(argv: Sequence[str], env: Mapping[str, str] | None = None) -> Iterator[Process]:
    """A failure inside it gains the telling lines of the program's log, which is then deleted: it may hold prompts."""
    handle = None
    with tempfile.TemporaryFile() as log:
        try:
            try:
                with _undisturbed():
                    handle = subprocess.Popen(
                        argv,
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=subprocess.STDOUT,
                        env=os.environ | dict(env or {}),
                        start_new_session=True,
                    )
            except OSError as error:
                raise RunFailed(f"{argv[0]} cannot be started: {error.strerror}.") from None
            process = Process(Path(argv[0]).name, handle, log)
            try:
                yield process
            except RunFailed as failure:
                raise RunFailed(f"{failure} {process.telling_lines()}".strip()) from None
        finally:
            if handle:
                with _undisturbed():
                    _end(handle)


def run_to_end(argv: Sequence[str], env: Mapping[str, str]) -> None:
    with running(argv, env) as process:
        if process.handle.wait():
            raise RunFailed(process.ending())


def printed_by(*argv: str) -> str:
    """Empty where the program is missing, fails or hangs."""
    with suppress(RunFailed, subprocess.TimeoutExpired), running(argv) as process:
        if process.handle.wait(_ASKING_SECONDS) == 0:
            process.log.seek(0)
            return process.log.read().decode(errors="replace")
    return ""


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        port: int = probe.getsockname()[1]
        return port


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A signal in the midst of a start or an end would leave a process behind, so it waits."""
    caught: list[int] = []
    before = {each: signal.signal(each, lambda number, _frame: caught.append(number)) for each in STOP_SIGNALS}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
        for number in caught[:1]:
            signal.raise_signal(number)


def _end(handle: subprocess.Popen[bytes]) -> None:
    """Workers may outlive the process that started them, so the whole group is killed even after a clean exit."""
    with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
        os.killpg(handle.pid, signal.SIGTERM)
        handle.wait(_GRACE_SECONDS)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(handle.pid, signal.SIGKILL)
    handle.wait()
