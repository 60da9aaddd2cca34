"""Speculative decoding: a round of drafting and verifying, the same for every method."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple, Self

from dspark_calc.core.quantity import Operand, value_of
from dspark_calc.core.results import Breakdown, Term
from dspark_calc.forward import Proposer
from dspark_calc.forward.timing import LINKS, Batch, named, pass_seconds, total
from dspark_calc.forward.work import ACTIVATION_BYTES, Work, hop_seconds_per_byte, work_of
from dspark_calc.serving.acceptance import Acceptance
from dspark_calc.serving.deployment import Deployment, Timing
from dspark_calc.serving.drafters import ServedDrafter

DRAFTER_PASS = Term("drafter_pass", "Drafter pass")
MARKOV_STEPS = Term("markov_steps", "Markov steps")
ROLLBACK = Term("rollback", "Rolling back the state")
OVERHEAD = Term("overhead", "Engine overhead")
TRIMMING = Term("trimming", "Choosing what to verify")

LOOKUP_HIT_SHARE = 0.55
"""Of the steps, those in which n-gram lookup finds a draft: (2.96 − 1) / (4.59 − 1), from one run of vLLM."""
TRIMMING_COST = 0.065
"""What adaptive verification adds to a round. With nothing to trim, DeepSeek-V4 in vLLM lost 5 to 8%."""


class Round(NamedTuple):
    modelled: Breakdown
    seconds: float
    """As the user's measurement corrects it."""
    verified_tokens: int
    """Of those drafted: fewer under adaptive verification."""
    length: float

    @property
    def token_seconds(self) -> float:
        return self.seconds / self.length


@dataclass(frozen=True)
class Speculation:
    """A drafter on a deployment, at any load and k."""

    deployment: Deployment
    drafter: ServedDrafter | Proposer
    acceptance: Acceptance
    adaptive: bool = False
    round_scale: float = 1
    other_prompts_scale: float = 1
    """Both are measured over modelled."""
    lookup_verified: float | None = None
    """The drafted tokens in a mean step of n-gram lookup, where a log shows them."""

    @property
    def proposer(self) -> Proposer:
        return self.drafter if isinstance(self.drafter, Proposer) else self.drafter.proposer

    def measured(self, tokens_per_second: float) -> Self:
        """Corrected to the speed that the user saw at the scenario's load, and so in proportion at any other."""
        inputs, fixed = self.deployment.inputs, replace(self, adaptive=False)
        modelled = fixed.timing_at(self.acceptance.draft_tokens, inputs.users)
        if inputs.speeds_include_prefill:
            scale = 1 / tokens_per_second / modelled.tpot_seconds
            return replace(fixed, round_scale=scale, other_prompts_scale=scale)
        return replace(fixed, round_scale=modelled.tokens_per_second_per_user / tokens_per_second)

    def round(self, users: int, draft_tokens: int) -> Round:
        """Adaptive verification is taken to find the best number to verify at each load, and no better."""
        if (users, draft_tokens) not in self._rounds:
            counts = range(draft_tokens, 0, -1) if self.adaptive else [draft_tokens]
            rounds = [self._round(users, draft_tokens, count) for count in counts]
            self._rounds[users, draft_tokens] = min(rounds, key=attrgetter("token_seconds"))
        return self._rounds[users, draft_tokens]

    def best_draft_tokens(self, users: int, most: int) -> int:
        """No round is shorter than that of one token, which rules out many a k before it is timed."""
        shortest_seconds, best = self.round(users, 1).seconds, most
        for drafted in range(most - 1, 0, -1):
            token_seconds = self.round(users, best).token_seconds
            if shortest_seconds / self.acceptance.length_at(drafted) > token_seconds:
                break
            best = drafted if self.round(users, drafted).token_seconds <= token_seconds else best
        return best

    @cached_property
    def _rounds(self) -> dict[tuple[int, int], Round]:
        return {}

    def timing(self, users: int, round: Round, prompts_scale: float = 1) -> Timing:
        scale = prompts_scale * self.other_prompts_scale
        return self.deployment.timing(users, round.token_seconds, self._prefill_seconds, scale)

    def timing_at(self, draft_tokens: int, users: int) -> Timing:
        return self.timing(users, self.round(users, draft_tokens))

    def _round(self, users: int, draft_tokens: int, verified_tokens: int) -> Round:
        deployment, length = self.deployment, self.acceptance.length_at(verified_tokens)
        note, constants, concurrency = deployment.note, deployment.constants, deployment.concurrency(users)
        drafted = verified = note("k", draft_tokens, "draft tokens")
        if self.proposer.is_lookup:
            mean = max(self.lookup_verified or LOOKUP_HIT_SHARE * draft_tokens, length - 1)
            verified = note("kv", mean, "tokens verified in a mean step: lookup often finds no draft")
        elif verified_tokens < draft_tokens:
            verified = note("kv", verified_tokens, "draft tokens that are verified at this load")
        tokens = named(concurrency * (verified + 1), "n", "tokens verified in a round")
        terms = deployment.target_pass(concurrency, tokens)
        if not self.proposer.is_lookup:
            if deployment.cluster.split == "pipeline":
                terms[LINKS] = terms[LINKS] + tokens * self._captured_seconds
            terms |= self._drafting(concurrency, drafted)
        if deployment.target.keeps_state:
            terms[ROLLBACK] = (
                constants.rollback_steps
                * (verified + 1) ** 0.5
                * note("T", deployment.step(users).total, "a decode step, s")
            )
        terms[OVERHEAD] = (
            constants.server_round_seconds if deployment.site.is_server else constants.desktop_token_seconds * tokens
        )
        if self.adaptive:
            terms[TRIMMING] = TRIMMING_COST * note("Rf", value_of(total(terms)), "the rest of the round, s")
        modelled = Breakdown("seconds", terms)
        return Round(modelled, self.round_scale * modelled.total, verified_tokens, length)

    def _drafting(self, users: Operand, drafted: Operand) -> dict[str, Operand]:
        constants, scale = self.deployment.constants, self.deployment.anchor.scale
        if self.proposer.token_by_token:
            return {DRAFTER_PASS: scale * drafted * pass_seconds(self._work, Batch(users, users), constants)}
        terms: dict[str, Operand] = {
            DRAFTER_PASS: scale * pass_seconds(self._work, Batch(users, users * drafted), constants)
        }
        if self.proposer.markov_params:
            read, multiply = self._markov_seconds
            terms[MARKOV_STEPS] = scale * drafted * (read + users * multiply + constants.block_seconds)
        return terms

    @cached_property
    def _work(self) -> Work:
        return work_of(self.proposer.network, self.deployment.site, self.deployment.note, is_drafter=True)

    @cached_property
    def _markov_seconds(self) -> tuple[Operand, Operand]:
        """Each step waits for the token before it, so each reads the table again."""
        note, cluster = self.deployment.note, self.deployment.cluster
        table = note("Wm", self.proposer.markov_params, "weights of one Markov step")
        size = note("bd", self.proposer.network.bits / 8, "drafter's bytes per weight")
        return table * size / note(
            "B", cluster.bytes_per_second, "bytes per second read from memory"
        ), 2 * table / self._rate

    @property
    def _rate(self) -> Operand:
        rate = self.deployment.cluster.flops_per_second()
        return self.deployment.note("F16", rate, "FLOPs per second of the best BF16 matmul")

    @cached_property
    def _captured_seconds(self) -> Operand:
        """In a pipeline, one token's captured states cross the hops to the drafter."""
        note, size = self.deployment.note, ACTIVATION_BYTES * self.proposer.network.hidden_size
        captured = note("Hc", size * self.proposer.captured_layers, "bytes of one token's captured states")
        return captured * hop_seconds_per_byte(self.deployment.cluster, note)

    @cached_property
    def _prefill_seconds(self) -> Operand:
        """A block drafter fuses each prompt token's states and projects them to keys and values. Others run in full."""
        deployment, network = self.deployment, self.proposer.network
        if self.proposer.is_lookup:
            return 0
        params = network.hidden_size * (self.proposer.captured_layers * network.hidden_size + network.kv_bytes(1) / 2)
        if self.proposer.token_by_token:
            params = network.active_params - network.head_params
        per_token = 2 * deployment.note("Wp", params, "drafter's weights that a prompt token meets") / self._rate
        if deployment.cluster.split == "pipeline":
            per_token = per_token + self._captured_seconds
        seconds = deployment.prefill_tokens * per_token
        faster = deployment.prefill_scale
        return seconds if faster >= 1 else deployment.note("sp", faster, "measured over modelled prefill") * seconds
