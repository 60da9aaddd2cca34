"""Measures on real servers: those that it starts with Serve's own commands, or one that is already running."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

from dspark_calc.engines import Command, Engine, Local
from dspark_calc.scenario import Scenario
from dspark_calc.serving import quick_plan
from dspark_calc.serving.commands import launch_commands
from dspark_calc.trial.bench import NotPrepared, Sizes, TimeIsUp
from dspark_calc.trial.endpoint import Answer, Endpoint, RunFailed
from dspark_calc.trial.pairs import Sample
from dspark_calc.trial.processes import LOOPBACK, free_port, run_to_end, running
from dspark_calc.trial.prompts import Messages, Prompts
from dspark_calc.trial.replay import Request, replay

FEWEST_ANSWER_TOKENS = 32
_WARM_UP_TOKENS = 16
_PATIENCE = 4
_SHARE_FOR_A_HANG = 1 / 6
"""A stage has hung once it takes that many times as long as without a drafter, and this share of the trial too."""


@dataclass(kw_only=True)
class Servers:
    engine: Engine
    prompts: Prompts
    budget_seconds: float
    local: Local
    methods: frozenset[str]
    """Those that the installed build has."""
    running_at: Endpoint | None = None
    model: str = ""
    """What a server that is already running calls it."""
    show: Callable[[str], None] = lambda _doing: None
    most_answer_tokens: int = 0
    """Set in the first run, and lower than the scenario's where whole answers would take too long."""
    _started: float = field(default_factory=time.monotonic)
    _first_seconds: dict[tuple[str, int], float] = field(default_factory=dict)
    _done: set[tuple[str, ...]] = field(default_factory=set)

    @property
    def seconds_left(self) -> float:
        return self._started + self.budget_seconds - time.monotonic()

    def start_the_clock(self) -> None:
        self._started = time.monotonic()

    def commands(self, scenario: Scenario, port: int | None = None) -> tuple[Command, ...]:
        """The steps that are still to do, and then the start. Empty where the engine cannot run the plan."""
        local = replace(self.local, host=LOOPBACK, port=port) if port else self.local
        commands = launch_commands(scenario, quick_plan(scenario), local)
        return tuple(
            each for each in commands if each.argv not in self._done and not (each.makes and Path(each.makes).exists())
        )

    def why_not(self, scenario: Scenario) -> str:
        method = quick_plan(scenario).drafter.method
        if method.drafts and method.id not in self.methods:
            return f"This build of {self.engine.name} lacks {method.label}."
        blanks = [meaning for command in self.commands(scenario) for meaning in command.blanks.values()]
        return f"It needs {blanks[0]}." if blanks else ""

    def measure(self, scenario: Scenario, is_enough: Callable[[Sequence[Answer]], bool]) -> Sample:
        if self.seconds_left <= 0:
            raise TimeIsUp
        if self.running_at:
            return self._replay(self.running_at, self.model, scenario, is_enough)
        with self.server(scenario) as (endpoint, model):
            return self._replay(endpoint, model, scenario, is_enough)

    @contextmanager
    def server(self, scenario: Scenario) -> Iterator[tuple[Endpoint, str]]:
        """Gives its address, and what it calls the model."""
        if not (commands := self.commands(scenario)):
            raise NotPrepared(f"{self.engine.name} cannot run this here.")
        self._prepare(commands[:-1])
        port = free_port()
        start, endpoint = self.commands(scenario, port)[-1], Endpoint(f"http://{LOOPBACK}:{port}")
        with running(_arguments(start), _environment(start)) as server:
            with self._timed("starting", scenario.serving.users_per_replica) as tick:
                server.wait_until(lambda: endpoint.get(self.engine.ready_path) is not None, tick)
            yield endpoint, self.engine.request_model(start, endpoint.model_ids())

    def _prepare(self, steps: Sequence[Command]) -> None:
        """Its time is not the trial's: a download can take longer than all the runs."""
        left = self.seconds_left
        try:
            for step in steps:
                self.show(step.title)
                try:
                    run_to_end(_arguments(step), _environment(step))
                except BaseException:
                    # A half-written file would pass for a finished one next time.
                    if step.makes:
                        Path(step.makes).unlink(missing_ok=True)
                    raise
                self._done.add(step.argv)
        except RunFailed as failure:
            raise NotPrepared(f"“{step.title}” failed: {failure}") from None
        finally:
            self._started += left - self.seconds_left

    def request(self, scenario: Scenario, model: str, messages: Messages, most_tokens: int) -> Request:
        return {
            "model": model,
            "messages": messages,
            "max_tokens": most_tokens,
            "temperature": scenario.serving.temperature,
            "chat_template_kwargs": {"enable_thinking": scenario.serving.thinking},
            **self.engine.request_fields,
        }

    def _replay(
        self, endpoint: Endpoint, model: str, scenario: Scenario, is_enough: Callable[[Sequence[Answer]], bool]
    ) -> Sample:
        inputs, engine = scenario.serving, self.engine
        users = inputs.users_per_replica
        sizes = Sizes.of(users, self.budget_seconds)
        timed = self.prompts.timed(users, sizes.most_prompts)
        spare = self.prompts.spare(len(timed))
        request = partial(self.request, scenario, model)
        with self._timed("warming up", users) as tick:
            warming = [request(messages, _WARM_UP_TOKENS) for messages in islice(spare, 2 * users)]
            warm = Sample(replay(endpoint, warming, users, tick=tick)[-users:])
        if not self.most_answer_tokens:
            self.most_answer_tokens = affordable_tokens(
                warm.first_token_seconds, warm.tpot_seconds, sizes, inputs.answer_tokens
            )
        metrics = endpoint.get(engine.metrics_path) if engine.metrics_path else None
        with self._timed("measuring", users) as tick:
            requests = [request(messages, self.most_answer_tokens) for messages in timed]
            fillers = (request(messages, self.most_answer_tokens) for messages in spare)
            answers = replay(endpoint, requests, users, fillers=fillers, is_enough=is_enough, tick=tick)
        if not Sample(answers).tpot_seconds:
            raise RunFailed("No answer had a second token, so there is no speed to measure.")
        counts = list(filter(None, (engine.counts_of(answer.last_chunks) for answer in answers)))
        if not counts and metrics is not None:
            counts = list(filter(None, [engine.counts_between(metrics, endpoint.get(engine.metrics_path) or "")]))
        if (rounds := sum(each.rounds for each in counts)) <= 0:
            return Sample(answers)
        accepted, drafted = sum(each.accepted for each in counts), sum(each.drafted for each in counts)
        return Sample(answers, 1 + max(accepted, 0) / rounds, drafted / rounds)

    @contextmanager
    def _timed(self, doing: str, users: int) -> Iterator[Callable[[], None]]:
        """Gives what must be called while waiting. The first time through a stage sets how long it may take later."""
        start, first = time.monotonic(), self._first_seconds.get((doing, users))
        limit_seconds = first and max(_PATIENCE * first, self.budget_seconds * _SHARE_FOR_A_HANG)

        def tick() -> None:
            self.show(doing)
            if self.seconds_left <= 0:
                raise TimeIsUp
            if limit_seconds and time.monotonic() - start > limit_seconds:
                waited = f"{time.monotonic() - start:.0f} s"
                raise RunFailed(f"It was still {doing} after {waited}, which took {first:.1f} s without a drafter.")

        yield tick
        self._first_seconds.setdefault((doing, users), time.monotonic() - start)


def affordable_tokens(first_token_seconds: float, tpot_seconds: float, sizes: Sizes, wanted: int) -> int:
    """The fewest prompts may take twice a run's time before their answers are cut short."""
    seconds = 2 * sizes.seconds * sizes.users / sizes.fewest_prompts - first_token_seconds
    affordable = round(seconds / tpot_seconds) if tpot_seconds else wanted
    return min(max(affordable, FEWEST_ANSWER_TOKENS), wanted)


def _arguments(command: Command) -> list[str]:
    """Only a shell would expand a home folder."""
    return [str(Path(word).expanduser()) if word.startswith("~/") else word for word in command.argv]


def _environment(command: Command) -> dict[str, str]:
    """`hf` is installed beside this program, which need not be on the PATH."""
    return {**command.env, "PATH": os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])}
