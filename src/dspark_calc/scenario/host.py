"""The host's own memory, where an engine keeps the weights that do not fit the GPU. Part of the serving section."""

from dspark_calc.scenario.fields import Section, number, whole
from dspark_calc.scenario.target import MAX_LAYERS

_HOST = "Host memory"


class HostInputs(Section):
    host_memory_gb: float | None = number(
        None, "Host memory", "Its RAM. Blank is a usual desktop's 64 GB.", low=1, high=1e5, unit="GB", group=_HOST
    )
    host_bandwidth_gb_s: float | None = number(
        None,
        "Its speed",
        "As rated, or such as DDR5-6000, two channels. Blank is DDR5-5600.",
        low=1,
        high=1e4,
        unit="GB/s",
        group=_HOST,
    )
    host_layers: int | None = whole(
        None,
        "Layers on the host",
        "Those whose experts, or in a dense model whose weights, stay there. Blank is the fewest that fit.",
        low=0,
        high=MAX_LAYERS,
        group=_HOST,
    )
