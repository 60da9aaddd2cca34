"""Finds a model's drafters on a hub by their names. Only a drafter's config can show that it fits."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from dspark_calc.hubs.addresses import Endpoints, is_model_id, search_ids, search_url

RESULTS_PER_QUERY = 50
MOST_DRAFTERS = 20
_DRAFTER_WORDS = ("dspark", "dflash", "eagle3", "speculator", "assistant")
# Publishers leave these out of a drafter's name, or write them in their own way.
_LEFT_OUT = re.compile(
    r"^(meta|nvidia)-|[-_.](instruct|it|chat|gguf|mlx|awq|gptq|(nv|mx)?fp\d+|bf16|int\d|\d-?bit|w\da\d+)(?=[-_.]|$)"
)


def drafter_queries(model_id: str) -> list[str]:
    """Hugging Face takes words in any order. The last two serve a hub that wants its names to hold the whole text."""
    words = re.split("[-_]", _stem(model_id))
    queries = [*(" ".join([*words, word]) for word in _DRAFTER_WORDS), "-".join(words), "_".join(words)]
    return list(dict.fromkeys(queries))


def named_drafters(model_id: str, results: Iterable[Sequence[str]]) -> list[str]:
    """Of each query's results, those named for this model. The queries take turns, so that each method has room."""
    # Whole words only, so that Qwen3-4B finds neither Qwen3-14B's nor Qwen3.5-4B's.
    words = "[-_. ]?".join(re.findall(r"[a-z]+|\d+", _stem(model_id)))
    named = re.compile(rf"(?<![a-z\d]){words}(?![a-z\d]|\.\d)")

    def is_drafter(name: str) -> bool:
        stem = _stem(name)
        is_marked = any(word in re.sub("[-_]", "", stem) for word in _DRAFTER_WORDS)
        return is_marked and bool(named.search(stem)) and is_model_id(name) and name.lower() != model_id.lower()

    turns = zip_longest(*(filter(is_drafter, names) for names in results))
    return [*dict.fromkeys(name for turn in turns for name in turn if name)][:MOST_DRAFTERS]


def drafter_search_urls(hub: str, model_id: str, endpoints: Endpoints) -> list[str]:
    return [search_url(hub, query, endpoints, RESULTS_PER_QUERY) for query in drafter_queries(model_id)]


def drafter_ids(model_id: str, replies: Iterable[bytes]) -> list[str]:
    """From the replies to `drafter_search_urls`."""
    return named_drafters(model_id, map(search_ids, replies))


def _stem(model_id: str) -> str:
    return _LEFT_OUT.sub("", model_id.rpartition("/")[2].lower())
