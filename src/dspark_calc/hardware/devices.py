"""One device's rates: as rated, and as real kernels reach them."""

import math
from dataclasses import replace
from typing import Literal

from dspark_calc.catalog.hardware import CPU, DEVICES, Device
from dspark_calc.catalog.judgements import judged

NumberFormat = Literal["bf16", "fp8", "fp4"]
"""What a matmul multiplies in, which may be wider than the format that its weights are stored in."""

GIB = 2**30
BANDWIDTH_SHARE = 0.83
"""Of the rated memory bandwidth, what a device reads where that was not measured: the catalog's median."""
MATMUL_SHARE = 0.82
"""Of the rated FLOP rate, the best matmul on a device where none was measured: the catalog's median."""
_GAIN_OVER_BF16 = {"bf16": 1, "fp8": 2, "fp4": 4}


def with_memory_size(device: Device, size_gb: int) -> Device:
    """The same device as it is sold with another amount of memory."""
    if size_gb == device.memory_gb_marketed or size_gb not in device.memory_choices_gb:
        return device
    return replace(device, memory_gb_marketed=size_gb, memory_mib_driver=None)


def with_typed_figures(
    device: Device, *, memory_gib: float | None = None, bandwidth_gb_s: float | None = None, tflops: float | None = None
) -> Device:
    """The device with the user's ratings. It reaches the same share of them as of its own."""
    if memory_gib:
        device = replace(device, memory_mib_driver=memory_gib * 1024)
    if tflops:
        rating, measured = device.bf16_tflops, device.measured_bf16_tflops_best
        best = tflops * measured / rating if rating and measured else None
        device = replace(device, bf16_tflops=tflops, measured_bf16_tflops_best=best)
    if bandwidth_gb_s:
        share = read_bytes_per_second(device) / 1e9 / device.memory_bandwidth_gb_s
        device = replace(
            device, memory_bandwidth_gb_s=bandwidth_gb_s, measured_read_bandwidth_gb_s=share * bandwidth_gb_s
        )
    return device


def host_of(memory_gb: float | None, bandwidth_gb_s: float | None) -> Device:
    """Its size counts in decimal GB, which leaves the system 7% of RAM that is sold in GiB."""
    return replace(
        CPU,
        memory_gb_marketed=memory_gb or CPU.memory_gb_marketed,
        memory_bandwidth_gb_s=bandwidth_gb_s or CPU.memory_bandwidth_gb_s,
    )


def read_bytes_per_second(device: Device) -> float:
    return 1e9 * (device.measured_read_bandwidth_gb_s or BANDWIDTH_SHARE * device.memory_bandwidth_gb_s)


def rated_flops_per_second(device: Device) -> float | None:
    """In 16 bits. A device without a rating goes by its measured rate, and some have neither."""
    tflops = device.bf16_tflops or device.measured_bf16_tflops_best
    return 1e12 * tflops if tflops else None


def best_flops_per_second(device: Device, number_format: NumberFormat = "bf16") -> float:
    """What one large matmul reaches. A device that lacks the format unpacks it and multiplies in 16 bits."""
    gain = _GAIN_OVER_BF16[number_format] if number_format in device.native_formats else 1
    return 1e12 * gain * _best_bf16_tflops(device)


def _best_bf16_tflops(device: Device) -> float:
    """With no figure at all, the vendor's slowest chip scaled by memory bandwidth."""
    if device.measured_bf16_tflops_best:
        return device.measured_bf16_tflops_best
    if device.bf16_tflops:
        return MATMUL_SHARE * device.bf16_tflops
    if device.vendor == CPU.vendor:
        return device.memory_bandwidth_gb_s * judged("speed.cpu_flops_per_byte") / 1000
    return device.memory_bandwidth_gb_s * min(
        other.measured_bf16_tflops_best / other.memory_bandwidth_gb_s
        for other in DEVICES.values()
        if other.vendor == device.vendor and other.measured_bf16_tflops_best
    )


def machines_for(device: Device, count: int) -> int:
    return math.ceil(count / device.gpus_per_machine)
