"""Devices, storage tiers and links. A figure that was not found is None; `sources` keys into hardware_sources.json."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dspark_calc.catalog import load


@dataclass(frozen=True, kw_only=True)
class Device:
    """Rates are dense, with FP32 accumulation. The price is per GPU, a median over providers on `price_date`."""

    id: str
    name: str
    vendor: str
    native_formats: list[str]
    memory_gb_marketed: float
    memory_bandwidth_gb_s: float
    sources: Mapping[str, str]
    memory_mib_driver: float | None = None
    unified_memory: bool = False
    measured_read_bandwidth_gb_s: float | None = None
    bf16_tflops: float | None = None
    fp8_tflops: float | None = None
    fp4_tflops: float | None = None
    measured_bf16_tflops_best: float | None = None
    tile_rows: int = 16
    """The fewest rows that its tensor cores multiply at once: 64 on Hopper and on data-centre Blackwell."""
    interconnect: str | None = None
    gpus_per_machine: int = 8
    gpus_per_fabric: int = 8
    """How many its own link joins. More of them are joined by the network between machines."""
    memory_choices_gb: Sequence[int] = ()
    """The sizes that it is sold in, where there are several."""
    tdp_w: float | None = None
    usd_per_hour: float | None = None
    usd_per_hour_low: float | None = None
    usd_per_hour_high: float | None = None
    price_date: str | None = None

    @property
    def memory_bytes(self) -> int:
        """What the driver reports. Without a reading, the marketed size in decimal GB, the smaller way to take it."""
        if self.memory_mib_driver is None:
            return round(self.memory_gb_marketed * 1e9)
        return round(self.memory_mib_driver * 2**20)


@dataclass(frozen=True, kw_only=True)
class Storage:
    id: str
    name: str
    read_gb_s: float
    sources: Mapping[str, str]
    write_gb_s: float | None = None
    typical_capacity_tb: float | None = None
    usd_per_tb_month: float | None = None


@dataclass(frozen=True, kw_only=True)
class Link:
    """Rates are per direction."""

    id: str
    name: str
    sources: Mapping[str, str]
    one_way_gb_s: float | None = None
    measured_gb_s: float | None = None
    small_all_reduce_us: float | None = None
    round_trip_us: float | None = None
    one_way_latency_us: float | None = None

    @property
    def bytes_per_second(self) -> float:
        """The measured rate where there is one, else the line rate. Every link has one of the two."""
        return 1e9 * next(rate for rate in (self.measured_gb_s, self.one_way_gb_s) if rate is not None)


DEVICES: Mapping[str, Device] = {row["id"]: Device(**row) for row in load("devices")}
CPU = DEVICES["cpu"]
"""A usual desktop's processor and RAM: a device by itself, and the host of any other."""
ACCELERATORS: Mapping[str, Device] = {id: device for id, device in DEVICES.items() if device is not CPU}
STORAGE: Mapping[str, Storage] = {row["id"]: Storage(**row) for row in load("storage")}
LINKS: Mapping[str, Link] = {row["id"]: Link(**row) for row in load("links")}
