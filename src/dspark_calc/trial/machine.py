"""What this machine has: its devices, and the engines on its PATH."""

import os
import platform
import shutil
from typing import NamedTuple

from dspark_calc.catalog.hardware import DEVICES
from dspark_calc.core.errors import InputError, quoted
from dspark_calc.scenario.names import options_named
from dspark_calc.trial.processes import printed_by

CPU = "cpu"
_GIB = 2**30


class Found(NamedTuple):
    name: str
    """As the driver prints it."""
    memory_gib: float
    devices: int = 1

    @property
    def device_id(self) -> str | None:
        """Of several catalog rows that the name fits, the one whose memory is nearest."""
        named = options_named(self.name, {device.id: device.name for device in DEVICES.values()})
        return min(named, key=lambda id: abs(DEVICES[id].memory_bytes / _GIB - self.memory_gib), default=None)


def this_machine() -> Found:
    return _nvidia() or _amd() or _apple() or Found(CPU, _host_memory_gib())


def device_changes(found: Found) -> dict[str, object]:
    """One device, since the scenario says how many hold a replica."""
    if not (id := found.device_id):
        raise InputError(
            f"This machine's {quoted(found.name)} is not in the catalog. Name the nearest device with "
            "--set serving.device=NAME: it only guides what is tried first."
        )
    changes: dict[str, object] = {"serving.device": id}
    if sizes := DEVICES[id].memory_choices_gb:
        changes["serving.memory_size"] = str(min(sizes, key=lambda size: abs(size - found.memory_gib)))
    return changes


def host_changes() -> dict[str, object]:
    return {"serving.host_memory_gb": max(round(_host_memory_gib()), 1)} if _host_memory_gib() else {}


def _nvidia() -> Found | None:
    listed = printed_by("nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader,nounits")
    cards = [line.rpartition(",") for line in listed.splitlines() if "," in line]
    if not cards:
        return None
    name, _, mebibytes = cards[0]
    # A device that shares the host's memory reports none of its own.
    memory_gib = int(mebibytes) / 1024 if mebibytes.strip().isdigit() else _host_memory_gib()
    return Found(name, memory_gib, sum(each[0] == name for each in cards))


def _amd() -> Found | None:
    lines = (line.partition(":") for line in printed_by("rocminfo").splitlines())
    names = [value.strip() for key, _, value in lines if key.strip() == "Marketing Name"]
    # The processor is listed first.
    return Found(names[1], 0, names.count(names[1])) if names[1:] else None


def _apple() -> Found | None:
    if (platform.system(), platform.machine()) != ("Darwin", "arm64"):
        return None
    return Found(printed_by("sysctl", "-n", "machdep.cpu.brand_string").strip(), _host_memory_gib())


def _host_memory_gib() -> float:
    """0 on Windows, which has no sysconf."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / _GIB if os.name == "posix" else 0


def is_installed(program: str) -> bool:
    return shutil.which(program) is not None
