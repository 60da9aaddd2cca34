"""Models' names without their owner and packing, by which copies and relatives are told."""

import re
from functools import lru_cache

_PACKING = r"(?:nv|mx)?fp\d+|b?f16|int[48]|awq|gptq|w\d+a\d+|\d+-?bit|gguf|mlx|bnb|ud|dynamic|i?q\d(?:_[a-z0-9]{1,2})*"
# A model that is published again with a drafter inside gains -DSpark.
_PACKAGING = re.compile(rf"^meta-(?=llama)|\.gguf$|[-_.](?:{_PACKING}|dspark)(?![a-z0-9])")
_PACKED_ENDING = re.compile(rf"(?:[-_.](?:{_PACKING}))+$")
_CHAT_ENDING = re.compile(r"-(instruct|it)$")


@lru_cache(maxsize=512)
def model_name(name: str) -> str:
    """Qwen/Qwen3-32B-FP8 and unsloth/Qwen3-32B-GGUF are both qwen3-32b."""
    return _PACKAGING.sub("", "-".join(name.casefold().split()).rpartition("/")[2]).replace("_", "-")


def stem(name: str) -> str:
    """People name Llama-3.1-8B where they serve its Instruct version."""
    return _CHAT_ENDING.sub("", model_name(name))


def unpacked_name(id: str) -> str:
    """A drafter's name without its owner, and without the format that a converted copy adds to its end."""
    return _PACKED_ENDING.sub("", id.casefold().rpartition("/")[2])
