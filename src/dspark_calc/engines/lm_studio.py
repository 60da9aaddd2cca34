"""LM Studio, on its llama.cpp runtime. Its server is closed, so this follows its command, lms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from dspark_calc.core.results import Notice
from dspark_calc.engines.checkpoints import GGUF_TYPES, nearest
from dspark_calc.engines.commands import Command, Line, blank, command
from dspark_calc.engines.llama_cpp import CACHE_TYPES, DesktopApp
from dspark_calc.engines.model import Draft, Setup, last_value
from dspark_calc.engines.output import Counts, LoggedRun, Output, from_counts, keyed, refuse_more_accepted, with_speeds

_MODEL = blank("MODEL_KEY", "the key of your model in lms ls")
_SWITCHES = {"draft_model": "--speculative-draft-simple", "mtp": "--speculative-draft-mtp"}
_STATISTICS = {
    "speed": r"<decimal> tok/sec|Tokens/Second: <decimal>|" + keyed("tokens_?[pP]er_?[sS]econd"),
    "answer": r"<count> tokens(?=.{0,200}?to first token)|Predicted Tokens: <count>|" + keyed("predictedTokensCount"),
    "prompt": r"Prompt Tokens: <count>|" + keyed("promptTokensCount"),
    "drafted": r"Accepted \d{1,15}/<count> draft tokens|" + keyed("total(?:_draft_tokens_c|DraftTokensC)ount"),
    "accepted": r"Accepted <count>/\d{1,15} draft tokens|" + keyed("accepted(?:_draft_tokens_c|DraftTokensC)ount"),
}
"""The line under an answer in the app, `lms chat --stats`, and the `stats` of its API and its libraries."""
_USAGE = {"answer": keyed("(?:completion|total_output)_tokens"), "prompt": keyed("(?:prompt|input)_tokens")}


class LmStudio(DesktopApp):
    id, name, release = "lm_studio", "LM Studio", "of August 2026"
    methods = ("draft_model", "mtp")
    first_releases: ClassVar = {"draft_model": "0.3.10"}
    program, port, ready_path = "lms", 1234, "/lmstudio-greeting"
    version_argv, help_argv = ("lms", "--version"), ("lms", "load", "--help")
    trial_output = "the statistics under both answers"

    def draft_refusals(self, setup: Setup, draft: Draft) -> Iterator[Notice]:
        yield from super().draft_refusals(setup, draft)
        if draft.checkpoint and not draft.is_whole_model:
            yield self.refusal("drafter_layout", "{engine}'s command loads only the MTP layers inside a model.")

    def preparation(self, setup: Setup) -> list[Command]:
        """It keeps its own library, in which a model has a key that only it knows."""
        is_native = setup.stored_format == "mxfp4" and setup.weight_bits == setup.stored_bits
        models = [(setup.checkpoint, "MXFP4" if is_native else nearest(GGUF_TYPES, setup.weight_bits))]
        if setup.draft and setup.draft.checkpoint:
            models.append((setup.draft.checkpoint, nearest(GGUF_TYPES, setup.draft.bits)))
        steps = []
        for checkpoint, gguf_type in models:
            if checkpoint.path.lower().endswith(".gguf"):
                note = "Skip a file that the app already lists."
                words = [
                    self.program,
                    "import",
                    "--symbolic-link" if checkpoint.path[0] == "/" else "--copy",
                    checkpoint.path,
                ]
            elif checkpoint.hub_id:
                note = "lms get lists what matches, and asks which to download."
                search = f"{checkpoint.hub_id.partition('/')[2]}@{gguf_type.lower()}"
                words = [self.program, "get", "--gguf", search]
            else:
                continue
            steps.append(command("Add to LM Studio", words, note=note))
        return [*steps, command("Start its server", [self.program, "server", "start"])]

    def start(self, setup: Setup) -> Command:
        share = 1 - setup.whole_host_layers / setup.layers
        offload = "off" if "cpu" in setup.vendors else "max" if share == 1 else f"{share:.3f}"
        cache = nearest(CACHE_TYPES, setup.kv_bits)
        settings = [
            *[f"keep the experts of {setup.host_layers} layers on the CPU"]
            * bool(setup.host_layers and setup.has_experts),
            *[f"quantize the K and V caches to {cache.upper()}"] * (cache != "f16"),
        ]
        context = min(setup.users * setup.context_tokens, setup.cache_tokens)
        return command(
            self.name,
            [self.program, "load", _MODEL],
            *(_drafting(setup.draft) if setup.draft else ()),
            ["--context-length", context, "--parallel", setup.users, "--gpu", offload],
            note=self.start_note(
                setup,
                f"First, in the model's settings in the app, {' and '.join(settings)}." if settings else None,
                "In the app, the drafter is under Speculative Decoding in those settings." if setup.draft else None,
            ),
        )

    def benchmark(self, setup: Setup) -> Command:
        prompt = blank("PROMPT", "one of your real prompts")
        return command("Measure it", [self.program, "chat", _MODEL, "--stats"], ["--prompt", prompt])

    def trial(self, setup: Setup) -> Iterator[Command]:
        *first, last = super().trial(setup)
        unloading = [command(last.title, [self.program, "unload", _MODEL])] * bool(setup.draft)
        yield from (*first, *unloading, last)

    def methods_in(self, help_text: str) -> frozenset[str]:
        return frozenset(method for method, switch in _SWITCHES.items() if switch in help_text)

    def counts_of(self, chunks: Sequence[Mapping[str, Any]]) -> Counts | None:
        stats, tokens = last_value(chunks, "stats"), last_value(chunks, "usage").get("completion_tokens", 0)
        drafted, accepted = (stats.get(f"{name}_draft_tokens_count", 0) for name in ("total", "accepted"))
        return Counts(tokens - 1 - accepted, drafted, accepted) if drafted and tokens > accepted + 1 else None

    def read(self, output: Output) -> list[LoggedRun]:
        is_api = output.has(keyed("time_to_first_token(?:_seconds)?"))
        if not (is_api or output.has(r"to first token|Tokens/Second:|tokensPerSecond|_draft_tokens_count")):
            return []
        patterns = {
            name: f"{pattern}|{_USAGE[name]}" if is_api and name in _USAGE else pattern
            for name, pattern in _STATISTICS.items()
        }
        return [_run(answer) for answer in output.records(patterns)]


def _run(answer: Mapping[str, float]) -> LoggedRun:
    drafted, accepted = answer.get("drafted", 0), answer.get("accepted")
    run = LoggedRun(
        tool=LmStudio.name,
        drafting=True if drafted else None,
        tokens_per_second=answer.get("speed"),
        users=1,
        prompt_tokens=round(answer.get("prompt", 0)) or None,
        answer_tokens=round(answer.get("answer", 0)) or None,
    )
    if not drafted or accepted is None:
        return run
    refuse_more_accepted([(drafted, accepted)])
    counted = from_counts([Counts(answer.get("answer", 0) - 1 - accepted, drafted, accepted)])
    return with_speeds(
        replace(counted, may_cut_drafts=True) if counted else LoggedRun(lines=1, kept_share=accepted / drafted), run
    )


def _drafting(draft: Draft) -> Iterator[Line]:
    yield [_SWITCHES[draft.method], "--speculative-draft-max-tokens", draft.tokens]
    if draft.checkpoint:
        yield ["--speculative-draft-model", blank("DRAFTER_KEY", "the key of the draft model in lms ls")]
