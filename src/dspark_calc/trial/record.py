"""All that a trial has measured so far, and the scenario that holds it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from operator import attrgetter, methodcaller
from statistics import fmean
from typing import Any, Literal, NamedTuple

from dspark_calc.core.results import Changes, Range
from dspark_calc.decision import Option
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.measurements import Measurement, with_measurement
from dspark_calc.trial.pairs import Baseline, Sample, Timed
from dspark_calc.trial.prompts import BUILT_IN

PLAIN = "plain"
_FAILED = "see what that trial printed."
"""An engine's log may quote a prompt, so its lines stay out of the scenario."""
_FAILED_EARLIER = "It failed in an earlier trial. To try again, name it with --checkpoint or remove that run in Decide."
_SAME_LENGTH = 0.15
_MOVED = ("serving.draft_tokens", "serving.users", "serving.replicas")


class Setting(NamedTuple):
    option: str
    draft_tokens: int | None
    users: int
    """On one replica."""


@dataclass(frozen=True, kw_only=True)
class Run:
    option: str
    """Its id in decide."""
    method: str
    draft_tokens: int | None
    users: int
    status: Literal["ok", "failed", "skipped"]
    reason: str | None = None
    """Why it failed or was skipped."""
    tokens_per_second_per_user: float | None = None
    """1 / TPOT, at the machine's mean speed during the trial."""
    first_token_seconds: float | None = None
    speedup: float | None = None
    """Of the whole answer, against no drafter on the same prompts. None at another load than the scenario's."""
    speedup_low: float | None = None
    speedup_high: float | None = None
    """A 90% interval, from the prompts' spread and the machine's drift."""
    accepted_length: float | None = None
    prompts: int = 0
    """The answers that were timed. 0 for a run that an earlier trial made."""
    repeats: int = 0
    """How often it was started and measured."""

    @property
    def setting(self) -> Setting:
        return Setting(self.option, self.draft_tokens, self.users)

    @property
    def range(self) -> Range | None:
        if self.speedup and self.speedup_low and self.speedup_high:
            return Range(self.speedup_low, self.speedup, self.speedup_high)
        return None


class Choice(NamedTuple):
    """An option, as far as it stays the same during a trial."""

    method: str
    changes: Changes


def with_lengths(scenario: Scenario, **tokens: float) -> Scenario:
    """A length that is about right stays as it was typed."""
    lengths = {f"serving.{name}": max(round(mean), 1) for name, mean in tokens.items()}
    return scenario.changed(
        {path: mean for path, mean in lengths.items() if abs(scenario.value(path) - mean) > _SAME_LENGTH * mean}
    )


def with_lengths_of(scenario: Scenario, sample: Sample) -> Scenario:
    prompt_tokens = fmean(answer.prompt_tokens for answer in sample.answers)
    answer_tokens = fmean(sample.whole_lengths(scenario.serving.answer_tokens))
    return with_lengths(scenario, prompt_tokens=prompt_tokens, answer_tokens=answer_tokens)


@dataclass
class Record:
    start: Scenario
    choices: dict[str, Choice]
    prompt_set: str = BUILT_IN
    baseline: Baseline | None = None
    timed: dict[Setting, list[Timed]] = field(default_factory=dict)
    others: dict[Setting, Run] = field(default_factory=dict)
    """Those that failed, were skipped, or come from an earlier trial."""
    earlier_speed: float | None = None
    """The baseline's tokens a second, as an earlier trial measured them."""
    _to_save: set[Setting] = field(default_factory=set)

    @property
    def users(self) -> int:
        return self.start.serving.users_per_replica

    @property
    def has_real_prompts(self) -> bool:
        """The prompts are the user's traffic, so their lengths and their answers' replace the scenario's."""
        return self.prompt_set != BUILT_IN

    def first_setting(self, option: Option) -> Setting:
        """At its best k, unless the user has typed one for it."""
        is_chosen = self.choices[option.id].changes.keys() <= {"serving.draft_tokens"} and option.draft_tokens
        typed = self.start.serving.draft_tokens if is_chosen else None
        return Setting(option.id, typed or option.draft_tokens, self.users)

    def on(self, setting: Setting, scenario: Scenario | None = None) -> Scenario:
        load = {} if setting.users == self.users else {"serving.users": setting.users, "serving.replicas": 1}
        changes = {**self.choices[setting.option].changes, "serving.draft_tokens": setting.draft_tokens, **load}
        return (scenario or self.start).changed(changes)

    def add(self, setting: Setting, sample: Sample) -> None:
        timed = self.as_next(sample)
        if self.baseline is None:
            self.baseline = self._first_baseline(sample)
        elif setting == (PLAIN, None, self.users):
            self.baseline.add(timed)
        self.others.pop(setting, None)
        self.timed.setdefault(setting, []).append(timed)

    def as_next(self, sample: Sample) -> Timed:
        return Timed(sample, sum(map(len, self.timed.values())))

    def _first_baseline(self, sample: Sample) -> Baseline:
        """An answer that one of our own prompts drew counts as long as the scenario's."""
        wanted = self.start.serving.answer_tokens
        if not self.has_real_prompts:
            return Baseline(sample, [wanted] * len(sample.answers))
        if self.start.serving.lookup_length is None:
            self.start = self.start.changed({"serving.lookup_length": sample.lookup_length})
        if all(run.status == "skipped" for run in self.others.values()):
            self.start = with_lengths_of(self.start, sample)
        return Baseline(sample, sample.whole_lengths(wanted))

    def fail(self, setting: Setting, reason: str, *, is_its_fault: bool = True) -> None:
        """A failure voids its own run, and no earlier one."""
        if setting not in self.timed:
            self.others[setting] = self._row(setting, status="failed", reason=reason)
            self._to_save |= {setting} if is_its_fault and setting.option != PLAIN else set()

    def skip(self, setting: Setting, reason: str) -> None:
        self.others.setdefault(setting, self._row(setting, status="skipped", reason=reason))

    def recall(self, option: str, earlier: Measurement) -> None:
        setting = Setting(option, earlier.draft_tokens, earlier.users)
        low, middle, high = earlier.speedup or (None,) * 3
        self.others[setting] = self._row(
            setting,
            status="failed" if earlier.failure else "ok",
            reason=_FAILED_EARLIER if earlier.failure else None,
            tokens_per_second_per_user=earlier.tokens_per_second_per_user,
            first_token_seconds=earlier.first_token_seconds,
            speedup=middle,
            speedup_low=low,
            speedup_high=high,
            accepted_length=earlier.accepted_length,
        )

    @property
    def runs(self) -> list[Run]:
        return [*map(self._measured, self.timed), *map(self._restated, self.others.values())]

    @property
    def speed_since_earlier(self) -> float:
        """The baseline's speed now, over that in the earlier trial."""
        if not (self.baseline and self.earlier_speed):
            return 1
        return (self._measured(Setting(PLAIN, None, self.users)).tokens_per_second_per_user or 0) / self.earlier_speed

    def _restated(self, earlier: Run) -> Run:
        """At the machine's present speed, so that it still agrees with its speedup."""
        if not ((speed := earlier.tokens_per_second_per_user) and earlier.speedup):
            return earlier
        return replace(earlier, tokens_per_second_per_user=speed * self.speed_since_earlier)

    def runs_of(self, option: str) -> Iterator[Run]:
        """At the scenario's load."""
        return (run for run in self.runs if run.option == option and run.users == self.users)

    @property
    def scenario(self) -> Scenario:
        """The start, with every measurement in it."""
        scenario = self.start
        for run in self.runs:
            if run.setting in self.timed or run.setting in self._to_save:
                measured = with_measurement(
                    self.on(run.setting, scenario),
                    tokens_per_second_per_user=run.tokens_per_second_per_user,
                    first_token_seconds=run.first_token_seconds,
                    accepted_length=run.accepted_length,
                    speedup=None if run.option == PLAIN else run.range,
                    failure=_FAILED if run.status == "failed" else "",
                    prompt_set=self.prompt_set,
                )
                moved = {path: self.start.value(path) for path in (*self.choices[run.option].changes, *_MOVED)}
                scenario = measured.changed(moved)
        return scenario

    def _measured(self, setting: Setting) -> Run:
        baseline, timed = self.baseline, self.timed[setting]
        assert baseline
        speedup, lengths = None, baseline.lengths if setting.users == self.users else ()
        times = methodcaller("tpot_seconds_at", lengths), attrgetter("first_token_seconds")
        if setting.option == PLAIN and setting.users == self.users:
            speedup = Range(1, 1, 1)
            tpot, ttft = (baseline.slowness * seconds(baseline.first) for seconds in times)
        else:
            speedup = baseline.lead(timed).range if setting.users == self.users else None
            tpot, ttft = (baseline.steady(timed, seconds) for seconds in times)
        accepted = [each.sample.accepted_length for each in timed if each.sample.accepted_length]
        length = min(fmean(accepted), 1 + setting.draft_tokens) if accepted and setting.draft_tokens else None
        if speedup and length and speedup.low <= length:
            # A round takes at least a step, so what exceeds the accepted length is noise, where noise can explain it.
            excess = max(speedup.middle / length, 1)
            tpot, ttft = tpot * excess, ttft * excess
            speedup = Range(speedup.low, min(speedup.middle, length), min(speedup.high, length))
        return self._row(
            setting,
            status="ok",
            tokens_per_second_per_user=1 / tpot,
            first_token_seconds=ttft,
            speedup=speedup and speedup.middle,
            speedup_low=speedup and speedup.low,
            speedup_high=speedup and speedup.high,
            accepted_length=length,
            prompts=max(len(each.sample.answers) for each in timed),
            repeats=len(timed),
        )

    def _row(self, setting: Setting, **results: Any) -> Run:
        return Run(**setting._asdict(), method=self.choices[setting.option].method, **results)
