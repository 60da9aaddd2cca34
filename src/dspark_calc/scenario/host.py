"""The host's own memory, where an engine keeps the weights that do not fit the GPU. Part of the serving section."""

from typing import TYPE_CHECKING

from dspark_calc.catalog.hardware import CPU, DEVICES
from dspark_calc.engines import ENGINES, usual_engine
from dspark_calc.scenario.fields import number, whole
from dspark_calc.scenario.section import Section
from dspark_calc.scenario.target import MAX_LAYERS

if TYPE_CHECKING:
    from dspark_calc.scenario import Scenario

_HOST = "Host memory"


def _can_offload(scenario: "Scenario") -> bool:
    inputs = scenario.serving
    devices = [DEVICES[device] for device in inputs.device_ids]
    weight_format = inputs.weight_format or ("gguf" if "gguf" in scenario.target.config else "")
    engine = ENGINES[inputs.engine] if inputs.engine else usual_engine(devices, weight_format)
    return engine.offloads and not any(device.unified_memory for device in devices)


def _uses_host(scenario: "Scenario") -> bool:
    return CPU.id in scenario.serving.device or _can_offload(scenario)


class HostInputs(Section, prefix="serving"):
    host_memory_gb: float | None = number(
        None,
        "Host memory",
        "The computer's RAM. Blank is a usual desktop's 64 GB.",
        low=1,
        high=1e5,
        unit="GB",
        group=_HOST,
        when=_uses_host,
    )
    host_bandwidth_gb_s: float | None = number(
        None,
        "Its speed",
        "In GB/s, or as sold: DDR5-6000, two channels. Blank is DDR5-5600.",
        low=1,
        high=1e4,
        unit="GB/s",
        group=_HOST,
        when=_uses_host,
    )
    host_layers: int | None = whole(
        None,
        "Layers on the host",
        "Those whose experts, or in a dense model whose weights, stay there. Blank is the fewest that fit.",
        low=0,
        high=MAX_LAYERS,
        group=_HOST,
        when=_can_offload,
    )
