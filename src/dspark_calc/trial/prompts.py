"""The prompts of a trial: the user's own, and a small set of ours for the workload."""

import json
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from dspark_calc.scenario.measurements import digest
from dspark_calc.scenario.serving import ServingInputs
from dspark_calc.trial.bench import FEWEST_PROMPTS

Messages = Sequence[Mapping[str, str]]
BUILT_IN = "built-in"
_PROMPTS_IN_A_DIGEST = 16
_USUAL_BYTES_PER_TOKEN = 4.2
_FEWEST_BYTES_PER_TOKEN = 2.5
"""Code and Chinese take about three."""
_TEMPLATE_TOKENS, _TOKENS_PER_MESSAGE = 40, 5
_LANGUAGES = {"chinese": " Answer in Chinese."}


@dataclass(frozen=True)
class Prompts:
    inputs: ServingInputs
    users_own: Sequence[Messages] = ()
    """Distinct ones."""
    mark: str = ""
    """Put before each, so that a server which stays up has none of them in its cache."""

    @property
    def set_name(self) -> str:
        """Only the first go into the digest, since a trial with more users reads more of the same file."""
        return digest(json.dumps(self.users_own[:_PROMPTS_IN_A_DIGEST])) if self.users_own else BUILT_IN

    def timed(self, users: int, most: int) -> list[Messages]:
        """The user's own, topped up with ours only where they cannot keep every user busy or give an interval."""
        wanted = max(min(len(self.users_own), most), users, FEWEST_PROMPTS) if self.users_own else most
        return list(islice(map(self._marked, chain(self.users_own, self._ours(0))), wanted))

    def spare(self, timed: int) -> Iterator[Messages]:
        """For the warm-up and to keep the load up: none of the first `timed` ones."""
        return map(self._marked, chain(self.users_own[timed:], self._ours(timed)))

    def _marked(self, messages: Messages) -> Messages:
        first, *others = messages
        return [{**first, "content": f"{self.mark}{first['content']}"}, *others]

    def _ours(self, first: int) -> Iterator[Messages]:
        return (_own_prompt(self.inputs, number) for number in count(first))


def likely_tokens(messages: Messages) -> int:
    return _tokens(messages, _USUAL_BYTES_PER_TOKEN)


def most_tokens(messages: Messages) -> int:
    """The context is sized before any tokenizer has seen the prompt."""
    return _tokens(messages, _FEWEST_BYTES_PER_TOKEN)


def _tokens(messages: Messages, bytes_per_token: float) -> int:
    size = sum(len(message["content"].encode(errors="replace")) for message in messages)
    return round(size / bytes_per_token) + _TEMPLATE_TOKENS + _TOKENS_PER_MESSAGE * len(messages)


def _own_prompt(inputs: ServingInputs, number: int) -> Messages:
    """A task, after enough unrelated notes for the scenario's length. Their start is shared, as its cache hits are."""
    tasks, subjects = (_texts()[inputs.workload][part] for part in ("tasks", "subjects"))
    # The two lists' lengths have no common factor, so every pair comes up before any repeats.
    task = tasks[number % len(tasks)].format(subjects[number % len(subjects)]) + _LANGUAGES.get(inputs.language, "")
    messages = [{"role": "user", "content": f"Request {number + 1}. {task}"}]
    padding_bytes = (inputs.prompt_tokens - likely_tokens(messages)) * _USUAL_BYTES_PER_TOKEN
    shared_bytes = min(inputs.prompt_tokens * inputs.cached_prompt_share * _USUAL_BYTES_PER_TOKEN, padding_bytes)
    notes = _notes(-1, shared_bytes) + _notes(number, padding_bytes - shared_bytes)
    if not notes:
        return messages
    return [{"role": "user", "content": f"{notes}\n\nSet those notes aside. {messages[0]['content']}"}]


def _notes(seed: int, size_bytes: float) -> str:
    pick, text = random.Random(seed).choice, ""
    while len(text) + len(sentence := " ".join(map(pick, _texts()["notes"])) + ". ") < size_bytes:
        text += sentence
    return text


@cache
def _texts() -> Any:
    return json.loads(Path(__file__).with_name("own_prompts.json").read_bytes())
