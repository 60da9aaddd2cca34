"""Files that look like a target's config.json and are not, each named for what it is."""

import re
from collections.abc import Mapping
from typing import Any

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.target.keys import FIELD

_WANTED = "Give the config.json of the language model that you want to speed up."
DRAFTER_KEYS = (
    "dflash_config",
    "speculators_config",
    "speculators_model_type",
    "markov_rank",
    "num_target_layers",
    "spec_config",
    "backbone_hidden_size",
)
_DRAFTER_NAMES = re.compile(
    r"dspark(draft|model|speculator)|dflash|eagle(?!\w*vl)|medusa|speculator|draftmodel|assistant"
)
_DIFFUSION_NAMES = re.compile(r"diffusion|llada|\bdream|\bsdar")
_ENCODER = "an encoder, which does not write text"
# What a model is, by its model_type and architectures.
_MODELS = {
    _ENCODER: r"bert|formaskedlm|electra|mpnet|encodermodel|\besm|embedding",
    "a classifier or reward model, which does not write text": (
        r"classification|forquestionanswering|rewardmodel|forobjectdetection|segmentation"
    ),
    "an image or audio model": r"\b(clip|siglip|vit\b|vit_|swin|dinov|convnext|resnet|wav2vec|whisper)",
    "an encoder-decoder model": r"\b(u?mt5|t5|m?bart|marian|pegasus|m2m_100)",
}
# What another of a repository's files is, by keys that no model's config has on their own.
_FILES = {
    "the index of a checkpoint's shards": ("weight_map",),
    "a tokenizer's file": ("tokenizer_class", "added_tokens_decoder", "added_tokens", "chat_template", "eos_token"),
    "an image or audio preprocessor's config": ("image_processor_type", "feature_extractor_type", "processor_class"),
    "a generation_config.json, which holds sampling settings": ("do_sample", "temperature", "_from_model_config"),
    "a list of quantization settings": ("quantization", "quant_method"),
}
_MODEL_KEYS = ("model_type", "architectures", "hidden_size", "text_config", "num_hidden_layers", "n_layers")


def names_of(document: Mapping[str, Any]) -> str:
    """What a config calls its model, in lower case."""
    return " ".join(str(document.get(key) or "")[:300] for key in ("model_type", "architectures")).lower()


def is_drafter(document: Mapping[str, Any]) -> bool:
    """DeepSeek-V4's configs describe a drafter too, in dspark_ keys, but they are a target's."""
    return any(document.get(key) is not None for key in DRAFTER_KEYS) or bool(_DRAFTER_NAMES.search(names_of(document)))


def describes_drafter(config: Mapping[str, Any]) -> bool:
    """A target's config that also describes the drafter in its checkpoint."""
    return "dspark_target_layer_ids" in config and "compress_ratios" in config


def refuse_non_target(document: Mapping[str, Any]) -> None:
    if "peft_type" in document or ("lora_alpha" in document and "model_type" not in document):
        base = document.get("base_model_name_or_path")
        wanted = f"Give the config.json of its base model, {quoted(base)}." if base else _WANTED
        raise InputError(f"This is a LoRA adapter's config. {wanted}", FIELD)
    if what := _what_it_is(document):
        raise InputError(f"This is {what}. {_WANTED}", FIELD)


def _what_it_is(document: Mapping[str, Any]) -> str:
    if is_drafter(document):
        return "a drafter's config, not a target's"
    names = names_of(document)
    if "_diffusers_version" in document or "_class_name" in document or _DIFFUSION_NAMES.search(names):
        return "the config of a diffusion model, which does not write one token at a time"
    if "forcausallm" in names and document.get("is_encoder_decoder") is not True:
        return ""
    if document.get("type_vocab_size") or document.get("use_bidirectional_attention") is True:
        return f"the config of {_ENCODER}"
    for what, pattern in _MODELS.items():
        if re.search(pattern, names):
            return f"the config of {what}"
    if document.get("is_encoder_decoder") is True:
        return "the config of an encoder-decoder model"
    if any(document.get(key) for key in _MODEL_KEYS):
        return ""
    return next((what for what, keys in _FILES.items() if any(key in document for key in keys)), "")
