"""The scenario's engine and weight format, where they are left blank."""

from functools import lru_cache

from dspark_calc.catalog.hardware import DEVICES
from dspark_calc.engines import ENGINES, Engine, usual_engine
from dspark_calc.scenario import Scenario
from dspark_calc.target import Target


def stored_format_of(target: Target) -> str:
    """That of most of its weights, as `serving.weight_format` names it where it can."""
    quantization = target.config.get("quantization_config") or {}
    # Only MLX writes a width without naming a method.
    if "bits" in quantization and "quant_method" not in quantization:
        return "mlx"
    name = target.weight_format.partition(" ")[0].lower()
    return "bf16" if name in ("fp16", "fp32") else name


def engine_of(scenario: Scenario, target: Target) -> Engine:
    inputs = scenario.serving
    if inputs.engine:
        return ENGINES[inputs.engine]
    return _usual_engine(inputs.device_ids, inputs.weight_format or stored_format_of(target))


@lru_cache(maxsize=16)
def _usual_engine(device_ids: tuple[str, ...], weight_format: str) -> Engine:
    return usual_engine([DEVICES[device] for device in device_ids], weight_format)
