"""What an engine is asked to serve, and what each engine must say about it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from dspark_calc.catalog.hardware import Device
from dspark_calc.core.results import Changes, Level, Notice
from dspark_calc.engines.output import LogReading, Output

READS_HIDDEN_STATES = ("dspark", "dflash", "eagle3")
NO_HIDDEN_STATES = "engine_no_hidden_states"
LOOKUP_MATCH_TOKENS = 5
"""n-gram lookup drafts after a repeat of this many tokens: vLLM's default, and what a data set's replay uses."""
MAC_MEMORY_SHARE = 0.75
"""Of a Mac's memory, about what Metal lets the GPU keep."""
_TRIAL_REQUESTS_PER_USER, _FEWEST_TRIAL_REQUESTS = 4, 20


@dataclass(frozen=True, kw_only=True)
class Draft:
    method: str
    tokens: int
    model: str = ""
    """A hub id or a placeholder. Empty where the target's checkpoint holds it, or it has no weights."""
    layout: str = ""
    """Whose checkpoint format it is in, such as deepspec or speculators. Empty where that is not known."""
    variant: str = ""
    backbone: str = "qwen3"
    markov_head: str = "vanilla"
    """Empty where it has none."""
    reduced_vocab: bool = False
    adaptive: bool = False
    """Verify only as much of each draft as pays at the moment's load."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A deployment, in the terms that a command needs."""

    model: str
    """A hub id or a placeholder."""
    family: str
    """Empty where the target is of no known family. Nothing is then refused for it."""
    heads: int
    has_experts: bool
    stored_format: str
    weight_format: str
    weight_bits: float
    is_requantized: bool
    """The weights to serve are not those that `model` stores."""
    kv_bits: float
    devices: tuple[Device, ...]
    split: str
    machines: int
    needed_memory_share: float
    users: int
    prompt_tokens: int
    answer_tokens: int
    context_tokens: int
    """Of the longest request."""
    caches_prefixes: bool
    temperature: float
    draft: Draft | None

    @property
    def count(self) -> int:
        return len(self.devices)

    @property
    def vendors(self) -> set[str]:
        return {device.vendor for device in self.devices}

    @property
    def trial_requests(self) -> int:
        return max(_TRIAL_REQUESTS_PER_USER * self.users, _FEWEST_TRIAL_REQUESTS)


@dataclass(frozen=True)
class Command:
    """Words in capitals stand for paths and addresses that only the user knows."""

    title: str
    text: str
    note: str = ""


class Engine(ABC):
    id: ClassVar[str]
    name: ClassVar[str]
    release: ClassVar[str]
    """The one whose source the module follows."""
    kernels: ClassVar[Literal["server", "llama_cpp", "mlx"]]
    """Which fitted overheads time it. A new engine names the nearest."""
    own_format: ClassVar[str | None] = None
    """A weight format to which it converts every checkpoint."""
    adaptive_methods: ClassVar[tuple[str, ...]] = ()
    prefills_alone: ClassVar[bool] = False
    """By default a prompt gets a pass of its own, instead of joining the others' decode step."""
    trial_output: ClassVar[str]
    """What the user should paste after a trial."""

    def is_usual_on(self, devices: Sequence[Device]) -> bool:
        return False

    @abstractmethod
    def memory_share(self, device: Device) -> float:
        """Of a device's memory, what it gives to weights and KV cache by default."""

    @abstractmethod
    def captures(self, family: str, method: str = "dspark") -> bool:
        """Whether it can hand this method the hidden states of a target of this known family."""

    @abstractmethod
    def borrows_tables(self, *, equal_to_targets: bool) -> bool:
        """Whether a drafter's stored copies of the target's embedding and output head take no device memory."""

    @abstractmethod
    def refusals(self, setup: Setup) -> Iterator[Notice]:
        """A problem is what it cannot run, and a warning what it may not. A remedy here stays with this engine."""

    def preparation(self, setup: Setup) -> Iterator[Command]:
        """What must be done once, before the first start."""
        yield from ()

    @abstractmethod
    def start(self, setup: Setup) -> Command: ...

    @abstractmethod
    def benchmark(self, setup: Setup) -> Command:
        """Puts the load on a running server, with the user's own prompts: random ones say nothing of acceptance."""

    def trial(self, setup: Setup) -> Iterator[Command]:
        yield replace(self.start(replace(setup, draft=None)), title="Start it without the drafter")
        yield self.benchmark(setup)
        if setup.draft:
            yield replace(self.start(setup), title="Start it with the drafter, and measure again")

    @abstractmethod
    def read(self, output: Output) -> LogReading | None:
        """None where the text has nothing of this engine's. Raises InputError where it contradicts itself."""

    def refusal(
        self, code: str, wording: str, remedy: str = "", changes: Changes | None = None, *, level: Level = "problem"
    ) -> Notice:
        return Notice(f"engine_{code}", level, wording, {"engine": self.name}, remedy, changes or {})

    def without_hook(self, setup: Setup) -> Iterator[Notice]:
        method = setup.draft.method if setup.draft else ""
        if setup.family and method in READS_HIDDEN_STATES and not self.captures(setup.family, method):
            wording = "{engine} cannot hand this model's hidden states to this kind of drafter."
            yield self.refusal("no_hidden_states", wording, "Use n-gram lookup", {"serving.drafter": "ngram"})

    def doubts_hook(self, setup: Setup) -> Iterator[Notice]:
        """For an engine whose list of families is not complete."""
        if any(self.without_hook(setup)):
            wording = "{engine} is not known to hand this model's hidden states to a drafter. Check before you pay."
            yield self.refusal("no_hidden_states", wording, level="warning")

    def without_markov_head(self, draft: Draft, *, runs_every_head: bool = False) -> Iterator[Notice]:
        if draft.method == "dspark" and not draft.markov_head:
            wording = "{engine} runs DSpark only with a Markov head, and DFlash only without a confidence head."
            yield self.refusal("no_markov_head", wording, "Make it DFlash", {"drafter.confidence_head": False})
        elif draft.method == "dspark" and draft.markov_head != "vanilla" and not runs_every_head:
            wording = "{engine} runs only the vanilla Markov head, not a gated or an RNN one."
            yield self.refusal("markov_head", wording, "Use the vanilla head", {"drafter.markov_head": "vanilla"})


def command(title: str, *lines: str | None, note: str = "") -> Command:
    """One line for each group of options. An empty one is left out."""
    return Command(title, " \\\n  ".join(filter(None, lines)), note)


def sentences(*texts: str | None) -> str:
    return " ".join(filter(None, texts))


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())
