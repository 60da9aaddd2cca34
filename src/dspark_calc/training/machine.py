"""The hardware of a run: the catalog's figures, with the user's overrides on top."""

from dataclasses import dataclass
from typing import NamedTuple

from dspark_calc import hardware
from dspark_calc.catalog.hardware import DEVICES, LINKS, STORAGE, Device, Link, Storage
from dspark_calc.catalog.judgements import judged
from dspark_calc.hardware import GIB
from dspark_calc.scenario.training import TrainingInputs
from dspark_calc.training.efficiency import FITTED

_HOST_MEMORY_PER_GPU_MEMORY = judged("training.host_memory_per_gpu_memory")
_TIGHT_SHARE = judged("training.tight_share")


class Nodes(NamedTuple):
    """Every trainer wants the same number of GPUs on each machine."""

    machines: int
    gpus_each: int

    @classmethod
    def of(cls, gpus: int, most_each: int) -> "Nodes":
        each = next(each for each in range(most_each, 0, -1) if gpus % each == 0)
        return cls(gpus // each, each)


@dataclass(frozen=True, kw_only=True)
class Machine:
    device: Device
    """With the figures that the user typed."""
    storage: Storage
    link: Link
    nodes: Nodes
    """Of the GPUs that train."""
    capacity_bytes: int
    rated_flops_per_second: float | None
    best_flops_per_second: float | None
    """What one large matmul reaches."""
    memory_bytes_per_second: float
    link_bytes_per_second: float
    read_bytes_per_second: float
    write_bytes_per_second: float
    disk_bytes: float | None
    """The user's free disk, else what the tier typically holds, else no limit."""
    host_memory_bytes: float
    allocator_reserve: float
    context_bytes: float

    def memory_for(self, tensor_bytes: float) -> float:
        """The least that a process with so many live tensors needs of the card."""
        return tensor_bytes * (1 + self.allocator_reserve) + self.context_bytes

    def taken(self, needed_bytes: float, wanted_bytes: float) -> float:
        """PyTorch keeps freed memory for as long as the card has room, and gives it back when it runs short."""
        return max(needed_bytes, min(wanted_bytes, self.capacity_bytes))

    @property
    def roomy_bytes(self) -> float:
        """A run that takes more than this is tight."""
        return (1 - _TIGHT_SHARE) * self.capacity_bytes

    @property
    def tensor_room_bytes(self) -> float:
        return (self.roomy_bytes - self.context_bytes) / (1 + self.allocator_reserve)

    @property
    def can_join_machines(self) -> bool:
        """Whether clouds rent these as a cluster. PCIe cards come one machine at a time."""
        return not (self.device.unified_memory or (self.device.interconnect or "pcie").startswith("pcie"))


def machine_of(inputs: TrainingInputs) -> Machine:
    device = hardware.with_typed_figures(
        DEVICES[inputs.device], memory_gib=inputs.memory_gib, bandwidth_gb_s=inputs.bandwidth_gb_s, tflops=inputs.tflops
    )
    storage = STORAGE[inputs.storage]
    link = LINKS[inputs.link] if inputs.link else hardware.link_among(device, inputs.count)
    rated = hardware.rated_flops_per_second(device)
    read_gb_s = inputs.storage_read_gb_s or storage.read_gb_s
    disk_tb = inputs.disk_tb or storage.typical_capacity_tb
    assumed_host_bytes = device.memory_bytes * (
        1 if device.unified_memory else _HOST_MEMORY_PER_GPU_MEMORY * min(inputs.count, device.gpus_per_machine)
    )
    return Machine(
        device=device,
        storage=storage,
        link=link,
        nodes=Nodes.of(inputs.count, device.gpus_per_machine),
        capacity_bytes=device.memory_bytes,
        rated_flops_per_second=rated,
        best_flops_per_second=rated and hardware.best_flops_per_second(device),
        memory_bytes_per_second=1e9 * device.memory_bandwidth_gb_s,
        link_bytes_per_second=1e9 * inputs.link_gb_s if inputs.link_gb_s else link.bytes_per_second,
        read_bytes_per_second=1e9 * read_gb_s,
        write_bytes_per_second=1e9 * (inputs.storage_write_gb_s or storage.write_gb_s or read_gb_s),
        disk_bytes=None if disk_tb is None else 1e12 * disk_tb,
        host_memory_bytes=1e9 * inputs.host_memory_gb if inputs.host_memory_gb else assumed_host_bytes,
        allocator_reserve=FITTED.reserve_share if inputs.allocator_reserve is None else inputs.allocator_reserve,
        context_bytes=inputs.context_gib * GIB,
    )
