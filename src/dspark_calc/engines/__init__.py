"""The programs that serve a model. One module knows each: what it runs, its commands and how to read its output."""

from collections.abc import Mapping, Sequence

from dspark_calc.catalog.hardware import Device
from dspark_calc.engines.commands import Command, Download, Script, scripts
from dspark_calc.engines.llama_cpp import LlamaCpp
from dspark_calc.engines.lm_studio import LmStudio
from dspark_calc.engines.mlx import Mlx
from dspark_calc.engines.model import Draft, Engine, Local, Setup
from dspark_calc.engines.ollama import Ollama
from dspark_calc.engines.sglang import Sglang
from dspark_calc.engines.vllm import Vllm

__all__ = ["ENGINES", "Command", "Download", "Draft", "Engine", "Local", "Script", "Setup", "scripts", "usual_engine"]

ENGINES: Mapping[str, Engine] = {each.id: each for each in (Vllm(), Sglang(), LlamaCpp(), Mlx(), LmStudio(), Ollama())}


def usual_engine(devices: Sequence[Device], weight_format: str) -> Engine:
    """The one made for these weights, else for these devices, else the first."""
    engines = list(ENGINES.values())
    by_weights = (engine for engine in engines if engine.own_format == weight_format)
    by_devices = (engine for engine in engines if engine.is_usual_on(devices))
    return next(by_weights, None) or next(by_devices, engines[0])
