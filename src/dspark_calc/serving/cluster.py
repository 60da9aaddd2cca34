"""The serving hardware that the inputs describe, and its price."""

from typing import cast

from dspark_calc.catalog.hardware import CPU, DEVICES, LINKS, Device
from dspark_calc.core.errors import InputError
from dspark_calc.engines import ENGINES
from dspark_calc.hardware import Cluster, Split, host_of, with_memory_size, with_typed_figures
from dspark_calc.hardware import cluster_of as joined
from dspark_calc.scenario.serving import ServingInputs


def cluster_of(inputs: ServingInputs) -> Cluster:
    host = host_of(inputs.host_memory_gb, inputs.host_bandwidth_gb_s)
    kinds = {id: _device(inputs, host if id == CPU.id else DEVICES[id]) for id in inputs.device}
    devices = [kinds[id] for id in inputs.device_ids]
    hops, links = len(devices) - 1, inputs.link or ()
    if hops and inputs.split == "single":
        message = f"There are {len(devices)} devices. Choose a split between them, or use one device."
        raise InputError(message, "serving.split")
    if hops and len(links) not in (0, 1, hops):
        message = f"{len(devices)} devices need one link for all hops, or {hops} in order; this lists {len(links)}."
        raise InputError(message, "serving.link")
    split = inputs.split or (ENGINES[inputs.engine].own_split if hops and inputs.engine else None)
    return joined(devices, cast("Split | None", split), [LINKS[link] for link in links], host)


def _device(inputs: ServingInputs, device: Device) -> Device:
    device = with_memory_size(device, int(inputs.memory_size)) if inputs.memory_size else device
    return with_typed_figures(
        device, memory_gib=inputs.memory_gib, bandwidth_gb_s=inputs.bandwidth_gb_s, tflops=inputs.tflops
    )


def device_usd_per_hour(inputs: ServingInputs) -> float | None:
    """As typed, else the mean rental price of the devices, if every one has a price."""
    if inputs.gpu_usd_per_hour is not None:
        return inputs.gpu_usd_per_hour
    prices = [DEVICES[device].usd_per_hour for device in inputs.device]
    return None if None in prices else sum(filter(None, prices)) / len(prices)
