"""Speculative decoding: a round of drafting and verifying, the same for every method."""

from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from dspark_calc.catalog.judgements import judged
from dspark_calc.core.quantity import Operand, value_of
from dspark_calc.core.results import Breakdown, Term
from dspark_calc.drafter import Drafter
from dspark_calc.engines.model import LOOKUP_MATCH_TOKENS
from dspark_calc.forward.timing import LINKS, Batch, named, pass_seconds, total
from dspark_calc.forward.work import ACTIVATION_BYTES, Work, hop_seconds_per_byte, work_of
from dspark_calc.serving.acceptance import Acceptance
from dspark_calc.serving.deployment import Deployment, Timing

DRAFTER_PASS = Term("drafter_pass", "Drafter pass")
MARKOV_STEPS = Term("markov_steps", "Markov steps")
REREADING = Term("rereading", "Reading the weights again")
ROLLBACK = Term("rollback", "Rolling back the state")
OVERHEAD = Term("overhead", "Engine overhead")
TRIMMING = Term("trimming", "Choosing what to verify")

TRIMMING_COST = judged("speed.trimming_cost")
_REREAD_TOKENS = 11
"""MLX's quantized matmul reads the weights for each row up to about 12 rows: ml-explore/mlx issue 4265."""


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
    drafter: Drafter
    acceptance: Acceptance
    adaptive: bool = False
    lookup_verified: float | None = None
    """The drafted tokens in a mean step of n-gram lookup, where a log shows them."""

    def round(self, users: int, draft_tokens: int) -> Round:
        """Adaptive verification is taken to find the best number to verify at each load, and no better."""
        if (users, draft_tokens) not in self._rounds:
            counts = range(draft_tokens, 0, -1) if self.adaptive else [draft_tokens]
            rounds = [self._round(users, draft_tokens, count) for count in counts]
            self._rounds[users, draft_tokens] = min(rounds, key=attrgetter("token_seconds"))
        return self._rounds[users, draft_tokens]

    @property
    def fewest_draft_tokens(self) -> int:
        """llama.cpp's lookup drafts nothing shorter than its match, and a shorter match than usual drafts far worse."""
        is_bound = self.deployment.engine.kernels == "llama_cpp" and not self.drafter.method.has_weights
        return LOOKUP_MATCH_TOKENS if is_bound else 1

    def best_draft_tokens(self, users: int, most: int) -> int:
        """No round is shorter than that of one token, which rules out many a k before it is timed."""
        shortest_seconds, best = self.round(users, 1).seconds, most
        for drafted in range(most - 1, self.fewest_draft_tokens - 1, -1):
            token_seconds = self.round(users, best).token_seconds
            if shortest_seconds / self.acceptance.length_at(drafted) > token_seconds:
                break
            best = drafted if self.round(users, drafted).token_seconds <= token_seconds else best
        return best

    @cached_property
    def _rounds(self) -> dict[tuple[int, int], Round]:
        return {}

    def timing(self, users: int, round: Round, prompts_scale: float = 1) -> Timing:
        return self.deployment.timing(
            users, round.token_seconds, self._prefill_seconds, prompts_scale, round.verified_tokens, round.length
        )

    def _round(self, users: int, draft_tokens: int, verified_tokens: int) -> Round:
        deployment, method, length = self.deployment, self.drafter.method, self.acceptance.length_at(verified_tokens)
        note, constants, concurrency = deployment.note, deployment.constants, deployment.concurrency(users)
        drafted = verified = note("k", draft_tokens, "draft tokens")
        if not (method.has_weights or deployment.engine.verifies_full_lookup):
            found = min(self.lookup_verified or self._lookup_hit_share * draft_tokens, draft_tokens)
            verified = note("kv", max(found, length - 1), "tokens verified in a mean step: lookup often finds no draft")
        elif verified_tokens < draft_tokens:
            verified = note("kv", verified_tokens, "draft tokens that are verified at this load")
        tokens = named(concurrency * (verified + 1), "n", "tokens verified in a round")
        terms = deployment.target_pass(concurrency, tokens)
        if method.has_weights:
            terms |= self._drafting(concurrency, drafted)
        if deployment.cluster.split == "pipeline" and self.drafter.captured_layers:
            terms[LINKS] = terms[LINKS] + tokens * self._captured_seconds
        if method.is_whole_model and deployment.engine.kernels == "mlx":
            again = constants.reread_share * min(verified, _REREAD_TOKENS, key=value_of)
            terms[REREADING] = deployment.anchor.scale * again * deployment.work.weights_seconds
        if self._replays:
            terms[ROLLBACK] = self._replay_seconds(users, verified_tokens, value_of(verified) / verified_tokens)
        elif deployment.target.keeps_state:
            terms[ROLLBACK] = verified * deployment.work.blocks * constants.state_block_seconds
        if deployment.site.is_server:
            terms[OVERHEAD] = constants.server_round_seconds
        else:
            terms[OVERHEAD] = concurrency * verified * constants.desktop_token_seconds
            if method.is_whole_model:
                terms[OVERHEAD] = terms[OVERHEAD] + drafted * constants.small_pass_seconds
        if self.adaptive:
            terms[TRIMMING] = TRIMMING_COST * note("Rf", value_of(total(terms)), "the rest of the round, s")
        modelled = Breakdown("seconds", terms)
        return Round(modelled, modelled.total, verified_tokens, length)

    def _drafting(self, users: Operand, drafted: Operand) -> dict[str, Operand]:
        constants, scale = self.deployment.constants, self.deployment.anchor.scale
        if self.drafter.method.is_whole_model and (step := self.deployment.correction.step) > 1:
            # It runs through the same kernels as the target, so whatever slows the one slows the other.
            scale = self.deployment.note("s", step, "measured over modelled step")
        if self.drafter.method.passes == "token":
            later = self._token_passes.get(users) or pass_seconds(self._work, Batch(users, users), constants)
            self._token_passes[users] = later
            if not self.deployment.site.is_server:
                return {DRAFTER_PASS: scale * drafted * later}
            # A server's first pass takes in every position of the last verification, accepted or not.
            first = pass_seconds(self._work, Batch(users, users, users * drafted), constants)
            later = self.deployment.note("tl", value_of(later), "each later pass, over one token for each user, s")
            return {DRAFTER_PASS: scale * (first + (drafted - 1) * later)}
        terms: dict[str, Operand] = {
            DRAFTER_PASS: scale * pass_seconds(self._work, Batch(users, users * drafted), constants)
        }
        if self.drafter.markov_step_params:
            read, multiply = self._markov_seconds
            terms[MARKOV_STEPS] = scale * drafted * (read + users * multiply + constants.block_seconds)
        return terms

    @cached_property
    def _lookup_hit_share(self) -> float:
        """Of the steps, those in which it finds a draft."""
        return (self.acceptance.length_at(1) - 1) / judged("speed.lookup_first_kept_share")

    @cached_property
    def _token_passes(self) -> dict[Operand, Operand]:
        return {}

    @cached_property
    def _replays(self) -> bool:
        """llama.cpp keeps a state for each drafted position only for drafters that are built on the target."""
        method = self.drafter.method
        is_apart = method.is_whole_model or not method.has_weights
        return is_apart and self.deployment.target.keeps_state and self.deployment.engine.kernels == "llama_cpp"

    def _replay_seconds(self, users: int, drafted: int, drafting_share: float) -> Operand:
        """It saves the states to the host. After a rejection it restores them, and runs the accepted tokens again."""
        deployment, note, length = self.deployment, self.deployment.note, self.acceptance.length_at(drafted)
        all_accepted = length - (self.acceptance.length_at(drafted - 1) if drafted > 1 else 1)
        rejections = users * max(drafting_share - all_accepted, 0)
        size = deployment.target.state_bytes + (
            self.drafter.network.state_bytes if self.drafter.method.has_weights else 0
        )
        cluster = deployment.cluster
        rate = cluster.host_link_bytes_per_second if cluster.has_host_memory else cluster.bytes_per_second
        copies = note("rc", users * drafting_share + rejections, "states saved or restored in a round")
        replay = value_of(total(deployment.target_pass(users, users * length)))
        return copies * note("ts", size / rate, "copying one user's states, s") + note(
            "rr", rejections / users, "share of rounds with a rejection"
        ) * note("tr", replay, "a pass over the accepted tokens, s")

    @cached_property
    def _work(self) -> Work:
        return work_of(self.drafter.network, self.deployment.site, self.deployment.note, is_drafter=True)

    @cached_property
    def _markov_seconds(self) -> tuple[Operand, Operand]:
        """Each step waits for the token before it, so each reads the table again."""
        note, cluster = self.deployment.note, self.deployment.cluster
        table = note("Wm", self.drafter.markov_step_params, "weights of one Markov step")
        size = note("bd", self.drafter.network.bits / 8, "drafter's bytes per weight")
        bandwidth = note("B", cluster.bytes_per_second, "bytes per second read from memory")
        return table * size / bandwidth, 2 * table / self._rate

    @property
    def _rate(self) -> Operand:
        rate = self.deployment.cluster.flops_per_second()
        return self.deployment.note("F16", rate, "FLOPs per second of the best BF16 matmul")

    @cached_property
    def _captured_seconds(self) -> Operand:
        """In a pipeline, one token's captured states cross the hops to the drafter."""
        note, size = self.deployment.note, ACTIVATION_BYTES * self.deployment.target.hidden_size
        captured = note("Hc", size * self.drafter.captured_layers, "bytes of one token's captured states")
        return captured * hop_seconds_per_byte(self.deployment.cluster, note)

    @cached_property
    def _prefill_seconds(self) -> Operand:
        """A block drafter fuses each prompt token's states and projects them to keys and values. Others run in full."""
        deployment, drafter = self.deployment, self.drafter
        if not drafter.method.has_weights:
            return 0
        network, tokens = drafter.network, deployment.prefill_tokens
        if drafter.method.passes == "token":
            seconds = pass_seconds(self._work, Batch(0, 1, tokens), deployment.constants)
        else:
            params = network.hidden_size * (drafter.captured_layers * network.hidden_size + network.kv_bytes(1) / 2)
            seconds = (
                tokens * 2 * deployment.note("Wp", params, "drafter's weights that a prompt token meets") / self._rate
            )
        if deployment.cluster.split == "pipeline" and drafter.captured_layers:
            seconds = seconds + tokens * self._captured_seconds
        faster = deployment.correction.prefill
        return seconds if faster >= 1 else deployment.note("sp", faster, "measured over modelled prefill") * seconds
