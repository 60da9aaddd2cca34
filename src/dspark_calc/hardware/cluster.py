"""The devices that hold one copy of a model, and their links, reduced to the rates that a forward pass meets."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dspark_calc.catalog.hardware import CPU, LINKS, Device, Link
from dspark_calc.catalog.judgements import judged
from dspark_calc.hardware.devices import NumberFormat, best_flops_per_second, read_bytes_per_second
from dspark_calc.hardware.links import all_reduce_seconds, hop_links, is_inside_machine, round_trip_seconds, slowest

Split = Literal["single", "tensor", "pipeline", "expert"]
"""`expert` is data-parallel attention: each device serves its own users, and only the experts are divided."""
SLOW_LINK_BYTES_PER_SECOND = 1e9 * judged("speed.slow_link_gb_s")


@dataclass(frozen=True)
class Cluster:
    devices: tuple[Device, ...]
    split: Split
    links: tuple[Link, ...] = ()
    """One for each hop."""
    host: Device = CPU

    @property
    def count(self) -> int:
        return len(self.devices)

    @property
    def tensor_ways(self) -> int:
        return self.count if self.split == "tensor" else 1

    @property
    def data_ways(self) -> int:
        """The copies of every weight but the routed experts."""
        return self.count if self.split == "expert" else 1

    @cached_property
    def machines(self) -> int:
        """As many as the devices need. One link typed for all hops does not say where the machines end."""
        needed = math.ceil(round(sum(1 / device.gpus_per_machine for device in self.devices), 6))
        crossings = sum(not is_inside_machine(link) for link in self.links)
        return needed if needed > 1 and len({link.id for link in self.links}) == 1 else max(needed, 1 + crossings)

    @cached_property
    def has_host_memory(self) -> bool:
        """Apart from its devices' own, and in one machine."""
        return self.machines == 1 and not any(device.unified_memory for device in self.kinds_of_device)

    @property
    def host_link_bytes_per_second(self) -> float:
        """A card whose slot is not known, or that names its link to other cards, is taken to have PCIe 4."""
        link = LINKS["pcie5" if self.devices[0].interconnect == "pcie5" else "pcie4"]
        return judged("speed.bus_share") * link.bytes_per_second

    @cached_property
    def crosses_pcie(self) -> bool:
        return any(link.id.startswith("pcie") for link in self._kinds_of_link)

    @cached_property
    def memory_bytes(self) -> int:
        """Only a pipeline gives its devices unequal shares. Otherwise the smallest one sets the limit."""
        sizes = [device.memory_bytes for device in self.devices]
        return sum(sizes) if self.split == "pipeline" else min(sizes) * self.count

    @cached_property
    def bytes_per_second(self) -> float:
        return self._combined(read_bytes_per_second)

    def flops_per_second(self, number_format: NumberFormat = "bf16") -> float:
        return self._combined(lambda device: best_flops_per_second(device, number_format))

    def has_format(self, number_format: NumberFormat) -> bool:
        return all(number_format in device.native_formats for device in self.kinds_of_device)

    @cached_property
    def slowest_link(self) -> Link:
        return slowest(self._kinds_of_link)

    def slowest_bytes_per_second(self, *, inside_machine: bool) -> float:
        """Among the links inside a machine, or among those between machines. Infinite where there are none."""
        rates = {link.bytes_per_second for link in self._kinds_of_link if is_inside_machine(link) is inside_machine}
        return min(rates, default=math.inf)

    @cached_property
    def hop_seconds(self) -> float:
        """The round trips of all hops together."""
        return sum(map(round_trip_seconds, self.links))

    @cached_property
    def hop_seconds_per_byte(self) -> float:
        return sum(1 / link.bytes_per_second for link in self.links)

    @cached_property
    def all_reduce_seconds(self) -> float:
        return all_reduce_seconds(self.slowest_link)

    @property
    def has_slow_link(self) -> bool:
        return bool(self.links) and self.slowest_link.bytes_per_second < SLOW_LINK_BYTES_PER_SECOND

    @cached_property
    def kinds_of_device(self) -> list[Device]:
        return list({device.id: device for device in self.devices}.values())

    @cached_property
    def _kinds_of_link(self) -> list[Link]:
        return list({link.id: link for link in self.links}.values())

    def _combined(self, rate_of: Callable[[Device], float]) -> float:
        """Pipeline stages, sized by memory, work in turn. Other ranks work at once, at the slowest one's pace."""
        if self.split == "pipeline":
            return self.memory_bytes / sum(device.memory_bytes / rate_of(device) for device in self.devices)
        return self.count * min(map(rate_of, self.kinds_of_device))


def cluster_of(
    devices: Sequence[Device], split: Split | None = None, links: Sequence[Link] = (), host: Device = CPU
) -> Cluster:
    """Equal devices are split by tensor and mixed ones as a pipeline. `links` has one for all hops, or one for each."""
    if len(devices) == 1:
        return Cluster(tuple(devices), "single", host=host)
    split = split or ("tensor" if len({device.id for device in devices}) == 1 else "pipeline")
    hops = tuple(links) * (len(devices) - 1) if len(links) == 1 else tuple(links)
    return Cluster(tuple(devices), split, hops or hop_links(devices), host)
