"""A model's files as changes to the scenario: its config.json, or else its GGUF."""

import json

from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.jsontext import read_json_object
from dspark_calc.core.places import CONFIG, Need, Place, Reading, file_error, printable
from dspark_calc.core.results import Changes
from dspark_calc.drafter import config_changes
from dspark_calc.drafter.published import PUBLISHED
from dspark_calc.gguf.config import DRAFTER_ARCHITECTURES, settings_of, target_config
from dspark_calc.gguf.header import MAGIC
from dspark_calc.gguf.lineage import lineage_of
from dspark_calc.gguf.model import GgufModel, read_gguf
from dspark_calc.ledger.folders import GGUF, SAFETENSORS, choose_gguf, gguf_models, opened
from dspark_calc.target import MAX_CONFIG_BYTES, target_of
from dspark_calc.target.reading import read_document, target_inputs

LONGEST_NAME = 200
MODELOPT_CONFIG = "hf_quant_config.json"


def read_target(place: Place) -> Reading[Changes]:
    """A target's files set the target, and a drafter's the recipe."""
    return opened(place, _read)


def _read(place: Place) -> Reading[Changes]:
    # Some GGUF repositories carry the original's config.json too.
    wants_gguf = CONFIG not in place.files or place.quantization or "gguf" in place.name.lower()
    if not place.chosen and wants_gguf and gguf_models(place):
        place, _ = choose_gguf(place, drafter=False)
    if place.chosen.endswith(SAFETENSORS):
        raise file_error(place.chosen, f"holds weights, but not the model's shape. Give the {CONFIG} beside it.")
    file = place.chosen or CONFIG
    is_gguf = file.lower().endswith(GGUF)
    # Ollama and the hub's cache keep files under their hashes.
    if is_gguf or (not file.endswith(".json") and (yield [Need(file, len(MAGIC))]) == [MAGIC]):
        return gguf_changes((yield from read_gguf(place)), place.name)
    (content,) = yield [Need(file, MAX_CONFIG_BYTES, whole=True)]
    if content is None:
        raise InputError(f"{quoted(place.name)} has no {CONFIG} and no GGUF file. For an adapter, give its base model.")
    if file == CONFIG and MODELOPT_CONFIG in place.files:
        (beside,) = yield [Need(MODELOPT_CONFIG, MAX_CONFIG_BYTES, whole=True)]
        content = _with_quantization(content, beside) if beside else content
    name = place.name.partition("@")[0] if place.hub else place.name.removesuffix(".json").replace("__", "/")
    return config_changes(content, "" if name == "config" else printable(name))


def _with_quantization(config: bytes, modelopt_config: bytes) -> bytes:
    """NVIDIA's checkpoints often state their format only in a file of its own."""
    document = read_document(config)
    stated = read_json_object(modelopt_config, MODELOPT_CONFIG, MAX_CONFIG_BYTES)
    quantization = stated.get("quantization", stated)
    if not isinstance(quantization, dict) or "quant_algo" not in quantization:
        raise file_error(
            MODELOPT_CONFIG, "has no “quant_algo” under “quantization”, so the weights' format is unknown."
        )
    # Without an algorithm, only the KV cache is quantized.
    if document.get("quantization_config") or not quantization["quant_algo"]:
        return config
    return json.dumps(document | {"quantization_config": quantization | {"quant_method": "modelopt"}}).encode()


def gguf_changes(model: GgufModel, name: str) -> Changes:
    if model.architecture in DRAFTER_ARCHITECTURES:
        return config_changes(json.dumps(settings_of(model)))
    config = target_config(model)
    lineage = lineage_of(model, (*PRESETS, *(published.target_id for published in PUBLISHED.values())))
    if lineage.base in PRESETS:
        # llama.cpp files several families under one architecture, such as Kimi's and GLM's under DeepSeek's.
        base = target_of(target_inputs(PRESETS[lineage.base]))
        if (base.hidden_size, base.layers) == (config["hidden_size"], config["num_hidden_layers"]):
            config["model_type"] = base.model_type
    name = printable(name.replace("@main/", "/").replace("@master/", "/"))[-LONGEST_NAME:]
    return {
        **config_changes(json.dumps(config), name),
        "target.relation": "fine_tune" if lineage.is_fine_tune else "quantized",
        "target.base": lineage.base,
        "serving.weight_format": "gguf",
    }
