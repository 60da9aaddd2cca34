"""A target in its engine on its hardware: a decode step, a prompt's prefill and a whole answer, at any load."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self, TypeVar

from dspark_calc.core.errors import InputError
from dspark_calc.core.quantity import Operand, given, value_of
from dspark_calc.core.results import Breakdown, Term
from dspark_calc.drafter import Drafter
from dspark_calc.engines import Engine
from dspark_calc.forward import Network, Weights, network_of
from dspark_calc.forward.constants import EXPLAINED, FITTED, Constants
from dspark_calc.forward.timing import Batch, named, pass_seconds, pass_terms, total
from dspark_calc.forward.work import Note, Site, Work, bare, work_of
from dspark_calc.hardware import Cluster
from dspark_calc.scenario.serving import ServingInputs
from dspark_calc.serving.cluster import cluster_of, device_usd_per_hour
from dspark_calc.serving.memory import Placement, placement_for
from dspark_calc.target import Target

Made = TypeVar("Made")
_ANY_DRAFTER = {"drafter": "auto", "draft_tokens": None}
_LEAST_CONTEXT_TOKENS = 4096
"""What llama.cpp keeps room for when it places the weights itself: --fit-ctx."""
UNEXPLAINED_STEP = Term("unexplained_step", "From your measured step")
PREFILL = Term("prefill", "Prefill")
DRAFTER_PREFILL = Term("drafter_prefill", "The drafter's part")
QUEUE = Term("queue", "Waiting behind other prompts")
FIRST_TOKEN = Term("first_token", "To the first token")
OTHER_PROMPTS = Term("other_prompts", "Other users' prefill")
DECODE = Term("decode", "Decode")


@dataclass(frozen=True, kw_only=True)
class Timing:
    """One way of decoding, at one load."""

    tokens_per_second_per_user: float
    """While decoding, between other users' prompts."""
    tokens_per_second: float
    """Output tokens of all users, with the time that prefill takes."""
    tpot_seconds: float
    """Time per output token as a user sees it, with other users' prompts in it."""
    first_token_seconds: float
    answer_seconds: float
    usd_per_million_tokens: float | None
    """Of output, with the devices always at this load. None where a device has no price."""
    first_token: Breakdown
    answer: Breakdown


class Correction(NamedTuple):
    """Each is measured over modelled seconds."""

    step: float = 1
    users: int = 1
    """The load at which the step was measured."""
    prefill: float = 1
    other_prompts: float = 1


UNCORRECTED = Correction()


class Anchor(NamedTuple):
    """How a measured baseline speed corrects the model.

    A faster step scales every term down. A slower one leaves unexplained time, partly spent once in a pass and partly
    on each token, so verifying a draft multiplies it more the more users there are.
    """

    scale: Operand = 1
    unexplained_seconds_per_token: Operand = 0


@dataclass(frozen=True)
class Deployment:
    inputs: ServingInputs
    target: Network
    cluster: Cluster
    engine: Engine
    constants: Constants = FITTED
    note: Note = bare
    host_layers: int = 0
    correction: Correction = UNCORRECTED
    spilled_layers: int = 0
    """Of a MoE that overflows the device even with all its experts on the host: the layers that stay there whole."""

    @property
    def host_experts(self) -> bool:
        """`host_layers` counts layers whose routed experts stay there, not whole layers."""
        return self.target.expert_params > 0

    @property
    def whole_host_layers(self) -> int:
        return self.spilled_layers if self.host_experts else self.host_layers

    @property
    def longest_request_tokens(self) -> int | None:
        """Weights leave the device until it is full, so without room kept for it no request could exceed the mean."""
        return self.inputs.longest_request_tokens or (_LEAST_CONTEXT_TOKENS if self.host_layers else None)

    def explained(self) -> Self:
        """The same, with results that remember their formulas."""
        return replace(self, constants=EXPLAINED, note=given)

    @cached_property
    def site(self) -> Site:
        inputs = self.inputs
        return Site(
            self.cluster,
            self.engine.kernels == "server",
            decode_context_tokens=inputs.prompt_tokens + inputs.answer_tokens / 2,
            prefill_context_tokens=inputs.prompt_tokens * (1 + inputs.cached_prompt_share) / 2,
            kv_bits=inputs.kv_bits,
            host_expert_share=self.target.experts_in(self.host_layers),
            host_layer_share=self.whole_host_layers / self.target.layers,
        )

    @cached_property
    def work(self) -> Work:
        return work_of(self.target, self.site, self.note)

    @cached_property
    def prefill_tokens(self) -> Operand:
        tokens = max(self.inputs.prompt_tokens * (1 - self.inputs.cached_prompt_share), 1)
        return self.note("p", tokens, "prompt tokens that are not in the prefix cache")

    @cached_property
    def usd_per_hour(self) -> float | None:
        price = device_usd_per_hour(self.inputs)
        return None if price is None else price * self.cluster.count

    @cached_property
    def anchor(self) -> Anchor:
        step, users = self.correction.step, self.correction.users
        if step == 1:
            return Anchor()
        scale = self.note("s", step, "measured over modelled step")
        if step < 1:
            return Anchor(scale)
        modelled = self.note("M", self._modelled_seconds(users, users), "that step by the model alone, s")
        tokens = self.constants.tokens_per_pass + self.note("cm", users, "users in your measurement")
        meaning = "unexplained time of your step, for each token, s"
        return Anchor(1, named((scale - 1) * modelled / tokens, "u", meaning))

    def correction_for(self, users: int, tokens_per_second: float, is_tpot: bool) -> Correction:
        """What makes this deployment, uncorrected, give a measured baseline speed."""
        timing = self.plain_timing(users)
        if is_tpot and users > 1:
            scale = 1 / tokens_per_second / timing.tpot_seconds
            return Correction(step=scale, users=users, other_prompts=scale)
        return Correction(step=timing.tokens_per_second_per_user / tokens_per_second, users=users)

    def concurrency(self, users: int) -> Operand:
        return self.note("c", users, "concurrent users")

    @cached_property
    def _known(self) -> dict[tuple[object, ...], Any]:
        return {}

    def once(self, make: Callable[[], Made], *key: object) -> Made:
        """Sweeps and comparisons ask for the same passes again and again."""
        if key not in self._known:
            self._known[key] = make()
        made: Made = self._known[key]
        return made

    def target_pass(self, sequences: Operand, tokens: Operand) -> dict[str, Operand]:
        scale, unexplained = self.anchor
        terms = self._modelled_pass(sequences, tokens).copy()
        if value_of(scale) != 1:
            terms = {name: scale * part for name, part in terms.items()}
        if value_of(unexplained):
            terms[UNEXPLAINED_STEP] = unexplained * (self.constants.tokens_per_pass + tokens)
        return terms

    def step(self, users: int) -> Breakdown:
        """Without a drafter: one token for each user."""
        concurrency = self.concurrency(users)
        return self.once(lambda: Breakdown("seconds", self.target_pass(concurrency, concurrency)), "step", users)

    @cached_property
    def modelled_prefill_seconds(self) -> Operand:
        """One prompt in a pass of its own. Only its last token goes through the output head."""
        seconds = pass_seconds(self.work, Batch(0, 1, self.prefill_tokens), self.constants)
        return seconds + self.work.blocks * self.constants.prefill_block_seconds if self.site.is_server else seconds

    @cached_property
    def prefill_seconds(self) -> Operand:
        scale, modelled = self.correction.prefill, self.modelled_prefill_seconds
        return modelled if scale == 1 else self.note("sp", scale, "measured over modelled prefill") * modelled

    def _stall_seconds(self, users: int, tokens: int) -> tuple[float, float]:
        """What one prompt adds to the pass in which the others decode so many tokens, and that pass without it."""
        work, constants, prompt = self._bare_work, self._bare_constants, value_of(self.prefill_tokens)
        if not tokens:
            return value_of(pass_seconds(work, Batch(0, 1, prompt, users), constants)), 0
        anyway = self._modelled_seconds(users, tokens)
        return max(value_of(pass_seconds(work, Batch(users, tokens, prompt), constants)) - anyway, 0), anyway

    def _launch_wait_seconds(self, stall: float, anyway: float, arrivals: float) -> float:
        """A server's pass with a prompt is outside the full CUDA graph, so it lasts at least as long as its launches.

        `arrivals` prompts come in a mean pass, at random. Those that meet in one share the wait.
        """
        if not self.site.is_server:
            return 0
        together = arrivals / -math.expm1(-arrivals)
        launches = self.target.blocks * value_of(self.constants.prefill_block_seconds)
        return max((launches - anyway) / together - stall, 0)

    def _modelled_seconds(self, users: int, tokens: int) -> float:
        return value_of(total(self._modelled_pass(users, tokens)))

    def _modelled_pass(self, sequences: Operand, tokens: Operand) -> dict[str, Operand]:
        return self.once(
            lambda: pass_terms(self.work, Batch(sequences, tokens), self.constants), "pass", sequences, tokens
        )

    @cached_property
    def _bare_work(self) -> Work:
        return self.work if self.note is bare else work_of(self.target, self.site)

    @property
    def _bare_constants(self) -> Constants:
        return self.constants if self.note is bare else FITTED

    def timing(
        self,
        users: int,
        token_seconds: Operand,
        drafter_prefill: Operand = 0,
        scale: float = 1,
        verified_tokens: int = 0,
        length: float = 1,
    ) -> Timing:
        """A whole answer whose tokens are decoded at this pace. `scale` corrects other users' prefill.

        While one answer is written, every other user's prompt is read once: some before its first token. Those wait
        together, and so share their launches.
        """
        first_token: dict[str, Operand] = {PREFILL: self.prefill_seconds}
        if value_of(drafter_prefill):
            first_token[DRAFTER_PREFILL] = drafter_prefill
        others: dict[str, Operand] = {}
        if users > 1:
            concurrency, scale = self.concurrency(users), scale * self.correction.other_prompts
            joined = 0 if self.engine.prefills_alone else users * (verified_tokens + 1)
            added, anyway = self.once(lambda: self._stall_seconds(users, joined), "stall", users, joined)
            seconds = scale * (self.correction.prefill * added + value_of(drafter_prefill))
            stall = self.note("tp", seconds, "what one prompt's prefill takes from those who are decoding, s")
            ahead = named(concurrency**self.constants.queue_exponent - 1, "w", "prompts ahead of a new one")
            first_token[QUEUE] = ahead * stall
            if wait := self._launch_wait_seconds(added, anyway, (users - 1) * length / self.inputs.answer_tokens):
                seconds += scale * self.correction.prefill * wait
                stall = self.note("tg", seconds, "the same with the wait for launches outside a CUDA graph, s")
            others[OTHER_PROMPTS] = (concurrency - 1 - ahead) * stall
        ttft = Breakdown("seconds", first_token)
        tokens = self.inputs.answer_tokens
        pace = self.note("td", value_of(token_seconds), "decode time per token, s")
        after_first = others | {DECODE: (self.note("a", tokens, "answer tokens") - 1) * pace}
        answer = Breakdown("seconds", {FIRST_TOKEN: self.note("t1", ttft.total, "TTFT, s"), **after_first})
        throughput, price = users * tokens / answer.total, self.usd_per_hour
        return Timing(
            tokens_per_second_per_user=1 / value_of(pace),
            tokens_per_second=throughput,
            tpot_seconds=value_of(total(after_first)) / (tokens - 1) if tokens > 1 else value_of(pace),
            first_token_seconds=ttft.total,
            answer_seconds=answer.total,
            usd_per_million_tokens=None if price is None else 1e6 * price / 3600 / throughput,
            first_token=ttft,
            answer=answer,
        )

    def plain_timing(self, users: int) -> Timing:
        return self.once(lambda: self.timing(users, self.step(users).total), "plain", users)


def deployment_of(
    inputs: ServingInputs,
    target: Target,
    weights: Weights,
    engine: Engine,
    drafter: Drafter | None = None,
    correction: Correction = UNCORRECTED,
) -> Deployment:
    """A drafter bears on it only by pushing more of the target into host memory."""
    load, network = inputs.with_trusted(_ANY_DRAFTER), network_of(target, weights)
    whole = _shared(load, network, engine, Placement(), correction)
    if not (engine.offloads and whole.cluster.has_host_memory):
        return whole
    if (inputs.host_layers or 0) > target.layers:
        raise InputError(f"This model has {target.layers} layers. Enter at most that many.", "serving.host_layers")
    if inputs.host_layers is None:
        placed = placement_for(whole, target, weights, drafter, inputs.draft_tokens)
    else:
        placed = Placement(inputs.host_layers)
    return _shared(load, network, engine, placed, correction) if placed.host_layers else whole


@lru_cache(maxsize=16)
def _shared(
    inputs: ServingInputs, network: Network, engine: Engine, placed: Placement, correction: Correction
) -> Deployment:
    """One for all the drafters that are compared on it, so that they share the target's passes."""
    return Deployment(inputs, network, cluster_of(inputs), engine, correction=correction, **placed._asdict())
