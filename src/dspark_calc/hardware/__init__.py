"""What hardware can do: a device's rates by number format, the links between devices, and a cluster of them."""

from dspark_calc.hardware.cluster import Cluster, Split, cluster_of
from dspark_calc.hardware.devices import (
    GIB,
    NumberFormat,
    best_flops_per_second,
    host_of,
    machines_for,
    rated_flops_per_second,
    read_bytes_per_second,
    with_memory_size,
    with_typed_figures,
)
from dspark_calc.hardware.links import is_inside_machine, link_among

__all__ = [
    "GIB",
    "Cluster",
    "NumberFormat",
    "Split",
    "best_flops_per_second",
    "cluster_of",
    "host_of",
    "is_inside_machine",
    "link_among",
    "machines_for",
    "rated_flops_per_second",
    "read_bytes_per_second",
    "with_memory_size",
    "with_typed_figures",
]
