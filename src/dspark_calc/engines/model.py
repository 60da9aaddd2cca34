"""What an engine is asked to serve, and what each engine must say about it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from dspark_calc.catalog.hardware import Device
from dspark_calc.catalog.judgements import judged
from dspark_calc.core.results import Changes, Level, Notice
from dspark_calc.engines.checkpoints import Checkpoint
from dspark_calc.engines.commands import Command, Line, sentences
from dspark_calc.engines.output import Counts, LoggedRun, Output

TokenDifference = Literal["ordinary", "special", "perhaps"]
"""Which of a small model's tokens are not the target's. With other special ones alone, it still drafts well."""
NO_HIDDEN_STATES = "engine_no_hidden_states"
LOOKUP_MATCH_TOKENS = 5
"""n-gram lookup drafts after a repeat of this many tokens: vLLM's default, and what a data set's replay uses."""
EVERY_METHOD = ("ngram", "draft_model", "mtp", "eagle3", "dflash", "dspark")
NO_DRAFTER = ("Use no drafter", {"serving.drafter": "none"})
_REQUANTIZED_BITS = 1
"""Bits per weight that differ from the checkpoint's by this much mean another checkpoint."""
_TRIAL_REQUESTS_PER_USER, _FEWEST_TRIAL_REQUESTS = 4, 20
_WITH_THEIR_OWN_CODE = ("chatglm", "kimi_k2", "kimi_linear")
"""Families whose tokenizer is Python code in the model's repository."""


@dataclass(frozen=True, kw_only=True)
class Local:
    """What a trial knows of the machine that runs the commands."""

    host: str = ""
    port: int | None = None
    folder: str = "models"
    """For downloads and conversions."""
    trust_remote_code: bool = False
    help_text: str = ""
    """Of the installed engine. Empty stands for the release that we follow."""

    def has(self, option: str) -> bool:
        return not self.help_text or option in self.help_text

    @property
    def address(self) -> Line:
        return [*["--host", self.host] * bool(self.host), *["--port", self.port] * bool(self.port)]


@dataclass(frozen=True, kw_only=True)
class Draft:
    method: str
    label: str
    """The method's, inside a sentence."""
    tokens: int
    checkpoint: Checkpoint | None = None
    """None where the target's checkpoint holds it, or it has no weights."""
    reads_hidden_states: bool = False
    is_whole_model: bool = False
    trained_for: str = ""
    """Its target's hub id, where that is known."""
    bits: float = 16
    heads: int = 0
    vocab_size: int = 0
    tokens_differ: TokenDifference | None = None
    context_limit_tokens: int | None = None
    layout: str = ""
    """Whose checkpoint format it is in, such as deepspec, speculators or gguf. Empty where that is not known."""
    variant: str = ""
    backbone: str = "qwen3"
    markov_head: str = "vanilla"
    """Empty where it has none."""
    reduced_vocab: bool = False
    adaptive: bool = False
    """Verify only as much of each draft as pays at the moment's load."""

    @property
    def gains_from_sampling(self) -> bool:
        """Lookup has no distribution. Plain DFlash's positions are independent, so sampling them can lose."""
        return (self.variant or self.method) not in ("ngram", "dflash")


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A deployment, in the terms that a command needs."""

    checkpoint: Checkpoint
    family: str
    """Empty where the target is of no known family. Nothing is then refused for it."""
    layers: int
    heads: int
    head_dim: int
    vocab_size: int
    has_experts: bool
    is_recurrent: bool
    stored_format: str
    stored_bits: float
    weight_format: str
    weight_bits: float
    kv_bits: float
    devices: tuple[Device, ...]
    split: str
    machines: int
    users: int
    answer_tokens: int
    caches_prefixes: bool
    temperature: float
    draft: Draft | None
    host_layers: int = 0
    whole_host_layers: int = 0
    """Of those, the ones that stay on the host with more than their experts."""
    plain_host_layers: tuple[int, int] = (0, 0)
    """Those two without the drafter, which pushes layers out."""
    needed_memory_share: float = 0
    context_tokens: int = 0
    """The most that one request may take."""
    cache_tokens: int = 0
    """What the KV cache has room for, over all users."""
    local: Local | None = None
    """None where the commands are printed for a person."""

    @property
    def here(self) -> Local:
        return self.local or Local(trust_remote_code=self.family in _WITH_THEIR_OWN_CODE)

    @property
    def count(self) -> int:
        return len(self.devices)

    @property
    def vendors(self) -> set[str]:
        return {device.vendor for device in self.devices}

    @property
    def changes_width(self) -> bool:
        return abs(self.weight_bits - self.stored_bits) >= _REQUANTIZED_BITS

    @property
    def is_requantized(self) -> bool:
        """The weights to serve are not those that the checkpoint stores."""
        return self.weight_format != self.stored_format or self.changes_width

    @property
    def samples_drafts(self) -> bool:
        """Engines draft greedily unless told otherwise, which is accepted less often than our estimates assume."""
        return self.temperature > 0 and self.draft is not None and self.draft.gains_from_sampling

    @property
    def trusting(self) -> list[str]:
        return ["--trust-remote-code"] * self.here.trust_remote_code

    @property
    def trial_requests(self) -> int:
        return max(_TRIAL_REQUESTS_PER_USER * self.users, _FEWEST_TRIAL_REQUESTS)


class Engine(ABC):
    id: ClassVar[str]
    name: ClassVar[str]
    release: ClassVar[str]
    """The one whose source the module follows."""
    methods: ClassVar[tuple[str, ...]] = EVERY_METHOD
    first_releases: ClassVar[Mapping[str, str]] = {}
    """The first that has each method, where a source says."""
    adaptive_methods: ClassVar[tuple[str, ...]] = ()

    kernels: ClassVar[Literal["server", "llama_cpp", "mlx"]]
    """Which fitted overheads time it. A new engine names the nearest."""
    own_format: ClassVar[str | None] = None
    """A weight format to which it converts every checkpoint."""
    own_split: ClassVar[str | None] = None
    """The only way in which it divides a model among GPUs."""
    prefills_alone: ClassVar[bool] = False
    """By default a prompt gets a pass of its own, instead of joining the others' decode step."""
    offloads: ClassVar[bool] = False
    """It can keep weights in host memory."""
    verifies_full_lookup: ClassVar[bool] = False
    """Under n-gram lookup it verifies k tokens in every step, padding where it found no draft."""
    max_users: ClassVar[int | None] = None
    vocabulary_slack: ClassVar[int] = 0
    """By how many tokens a small draft model's vocabulary may differ in size."""
    compares_tokens: ClassVar[bool] = False
    """It refuses a small draft model unless every token, the special ones too, has the target's text."""

    program: ClassVar[str]
    version_argv: ClassVar[tuple[str, ...]]
    help_argv: ClassVar[tuple[str, ...]]
    starts_server: ClassVar[bool] = True
    """Its start is the server's own process, and not a request to an app that is already running."""
    port: ClassVar[int]
    ready_path: ClassVar[str] = "/health"
    metrics_path: ClassVar[str] = ""
    """Of the counters that `counts_between` reads."""
    request_fields: ClassVar[Mapping[str, object]] = {}
    """What a chat request needs for `counts_of`."""
    session_start: ClassVar[str] = ""
    """The pattern of what it prints once, as it starts."""
    trial_output: ClassVar[str]
    """What the user should paste after a trial."""

    def is_usual_on(self, devices: Sequence[Device]) -> bool:
        return False

    @abstractmethod
    def memory_share(self, device: Device) -> float:
        """Of a device's memory, what it gives to weights and KV cache by default."""

    def state_copies(self, draft_tokens: int, caches_prefixes: bool) -> float:
        """The recurrent states that it holds for each user of a hybrid: one, and one to roll back to for each draft."""
        return 1 + draft_tokens

    def users_by_default(self, free_bytes: float, state_bytes: float, draft_tokens: int) -> float:
        """Of a hybrid, where a fixed part of the memory beside the weights holds the states unless it is told more."""
        return math.inf

    def captures(self, family: str, method: str = "dspark") -> bool:
        """Whether it can hand this method the hidden states of a target of this known family."""
        return False

    @abstractmethod
    def borrows_tables(self, *, equal_to_targets: bool) -> bool:
        """Whether a drafter's stored copies of the target's embedding and output head take no device memory."""

    def refusals(self, setup: Setup) -> Iterator[Notice]:
        """A problem is what it cannot run, and a warning what it may not. A remedy here stays with this engine."""
        yield from self.setup_refusals(setup)
        if self.max_users and setup.users > self.max_users:
            wording = f"{{engine}} serves at most {self.max_users} users at once."
            yield self.refusal("users", wording, f"Serve {self.max_users}", {"serving.users": self.max_users})
        if not (draft := setup.draft):
            return
        if draft.method not in self.methods:
            yield self.refusal("method", f"{{engine}} does not draft with {draft.label}.")
            return
        gap = abs(draft.vocab_size - setup.vocab_size)
        if draft.is_whole_model and gap > self.vocabulary_slack:
            rule = f"within {self.vocabulary_slack} of each other" if self.vocabulary_slack else "equal"
            sizes = (
                f"The draft model's vocabulary has {draft.vocab_size:,} tokens and the target's {setup.vocab_size:,}"
            )
            yield self.refusal("vocabulary", f"{sizes}. {{engine}} needs them {rule}.")
        elif draft.tokens_differ == "ordinary":
            yield self.refusal(
                "vocabulary", "The draft model has another tokenizer. Choose one of the target's family."
            )
        elif draft.tokens_differ == "special" and self.compares_tokens:
            wording = "The draft model's special tokens are not the target's, and {engine} needs every token to match."
            yield self.refusal("vocabulary", wording)
        elif draft.tokens_differ == "perhaps":
            wording = (
                "The draft model may have another tokenizer: only the sizes agree. Check its card before you start."
            )
            yield self.refusal("vocabulary_unsure", wording, level="warning")
        yield from self.draft_refusals(setup, draft)

    @abstractmethod
    def setup_refusals(self, setup: Setup) -> Iterator[Notice]: ...

    @abstractmethod
    def draft_refusals(self, setup: Setup, draft: Draft) -> Iterator[Notice]: ...

    @abstractmethod
    def preparation(self, setup: Setup) -> list[Command]:
        """What must be done once, before the first start."""

    @abstractmethod
    def start(self, setup: Setup) -> Command: ...

    @abstractmethod
    def benchmark(self, setup: Setup) -> Command:
        """Puts the load on a running server, with the user's own prompts: random ones say nothing of acceptance."""

    def trial(self, setup: Setup) -> Iterator[Command]:
        yield from self.preparation(setup)
        layers, whole = setup.plain_host_layers
        plain = replace(setup, draft=None, host_layers=layers, whole_host_layers=whole)
        yield replace(self.start(plain), title="Start it without the drafter", note="")
        yield self.benchmark(setup)
        if setup.draft:
            yield replace(self.start(setup), title="Start it with the drafter, and measure again")

    def methods_in(self, help_text: str) -> frozenset[str]:
        """Those of the installed build."""
        return frozenset(self.methods)

    def request_model(self, start: Command, listed: Sequence[str]) -> str:
        """What a request calls the model of a server that `start` began, given the ids that the server lists."""
        return listed[0] if listed else ""

    def counts_of(self, chunks: Sequence[Mapping[str, Any]]) -> Counts | None:
        """From the JSON chunks of one response, over all of its steps."""
        return None

    def counts_between(self, metrics_before: str, metrics_after: str) -> Counts | None:
        before, after = (self.counted(Output(text)) for text in (metrics_before, metrics_after))
        counts = after and Counts(*(new - old for new, old in zip(after, before or (0, 0, 0), strict=True)))
        return counts if counts and counts.rounds > 0 else None

    def counted(self, metrics: Output) -> Counts | None:
        """Since the server's start, over all steps."""
        return None

    @abstractmethod
    def read(self, output: Output) -> list[LoggedRun]:
        """The runs in what one start of it printed. Raises InputError where the text contradicts itself."""

    def refusal(
        self, code: str, wording: str, remedy: str = "", changes: Changes | None = None, *, level: Level = "problem"
    ) -> Notice:
        return Notice(f"engine_{code}", level, wording, {"engine": self.name}, remedy, changes or {})

    def lacks_hook(self, setup: Setup, draft: Draft) -> bool:
        return bool(setup.family) and draft.reads_hidden_states and not self.captures(setup.family, draft.method)

    def without_hook(self, setup: Setup, draft: Draft) -> Iterator[Notice]:
        if self.lacks_hook(setup, draft):
            wording = "{engine} cannot hand this model's hidden states to this kind of drafter."
            lookup = ("Use n-gram lookup", {"serving.drafter": "ngram"}) if "ngram" in self.methods else NO_DRAFTER
            yield self.refusal("no_hidden_states", wording, *lookup)

    def without_mtp(self, setup: Setup, draft: Draft, *, has_code: bool) -> Iterator[Notice]:
        if draft.method == "mtp" and not draft.checkpoint and setup.family and not has_code:
            yield self.refusal("no_mtp", "{engine} has no code for this model's MTP layers.")

    def without_markov_head(self, draft: Draft, *, runs_every_head: bool = False) -> Iterator[Notice]:
        if draft.method == "dspark" and not draft.markov_head:
            wording = "{engine} runs DSpark only with a Markov head, and DFlash only without a confidence head."
            yield self.refusal("no_markov_head", wording, "Make it DFlash", {"drafter.confidence_head": False})
        elif draft.method == "dspark" and draft.markov_head != "vanilla" and not runs_every_head:
            wording = "{engine} runs only the vanilla Markov head, not a gated or an RNN one."
            yield self.refusal("markov_head", wording, "Use the vanilla head", {"drafter.markov_head": "vanilla"})

    def start_note(self, setup: Setup, *more: str | None) -> str:
        first = setup.draft and self.first_releases.get(setup.draft.variant or setup.draft.method)
        return sentences(
            f"Written for {self.name} {self.release}.",
            f"Drafting with {setup.draft.label} came in {first}." if setup.draft and first else None,
            *more,
        )


def mac_memory_share() -> float:
    return judged("engines.mac_memory_share")


def last_value(chunks: Sequence[Mapping[str, Any]], *keys: str) -> Mapping[str, Any]:
    """The object under these nested keys, in the last chunk that has one."""
    for chunk in reversed(chunks):
        value: Any = chunk
        for key in keys:
            value = value.get(key) if isinstance(value, Mapping) else None
        if value and isinstance(value, Mapping):
            return value
    return {}


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())
