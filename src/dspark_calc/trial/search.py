"""The trial's course: no drafter, then whatever could still win, until it is settled or the time is up."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Literal

from dspark_calc.catalog.judgements import judged
from dspark_calc.core.errors import InputError
from dspark_calc.decision import Option, best_free, free_options
from dspark_calc.decision.ranking import NOTICEABLE
from dspark_calc.drafter.methods import METHODS
from dspark_calc.render.formats import notice_text
from dspark_calc.scenario import Scenario
from dspark_calc.serving import quick_plan
from dspark_calc.trial.bench import FEWEST_PROMPTS, Bench, NotPrepared, Sizes, TimeIsUp
from dspark_calc.trial.choosing import (
    AT_THIS_LOAD,
    TIE,
    Hope,
    candidates,
    draft_lengths_of,
    most_speedup,
    next_users,
    other_draft_lengths,
)
from dspark_calc.trial.endpoint import Answer, RunFailed
from dspark_calc.trial.pairs import Lead, Sample
from dspark_calc.trial.record import PLAIN, Record, Run, Setting

Stop = Literal["clear", "tie", "noise", "time", "interrupted", "no_baseline", "measured"]
"""`noise` is a lead or a tie that the prompts or the machine leave in doubt. `measured` is one run by --url."""
_MOST_REPEATS = 2
"""For each option, over all its k: on an unsteady machine one k after another seems to lead."""
_MOST_LOADS = 5
_NOTICEABLE_DOUBT = math.log(NOTICEABLE)
"""An interval beyond this could hide a gain that is worth having, even between two runs that came out alike."""


@dataclass
class Search:
    record: Record
    bench: Bench
    named: Collection[str] = ()
    """The options that are measured whatever their prospects."""
    before_run: Callable[[Setting], None] = lambda _setting: None
    after_run: Callable[[Setting], None] = lambda _setting: None
    _run_seconds: list[float] = field(default_factory=list)
    _tries: list[Setting] = field(default_factory=list)
    _last: str = ""
    """The option of the last run that was timed."""

    def run(self) -> Stop:
        """Ctrl-C ends it too, and the record keeps what was measured."""
        try:
            if not self._measure_baseline():
                return "no_baseline"
            stop = self._contest()
            self._find_most_users()
        except TimeIsUp:
            stop = "time"
        except KeyboardInterrupt:
            stop = "interrupted"
        if self.record.baseline:
            self._explain_the_rest(stop)
        return stop

    def winner(self) -> Option:
        """Decide's own pick, among the options that ran."""
        scenario = self.record.scenario
        ran = {PLAIN, *(run.option for run in self.record.runs if run.status == "ok")}
        return best_free(scenario, [option for option in free_options(scenario) if option.id in ran])

    def _contest(self) -> Stop:
        while setting := self._next() or self._next_after_a_baseline():
            is_new = not any(self.record.runs_of(setting.option))
            if not (is_new and setting.option in self.named) and not self._has_time():
                self._measure_baseline_again()
                return "time"
            # Runs that follow each other share their drift, so a repeat too has a baseline before it.
            if is_new or setting in self.record.timed:
                self._measure_baseline_again()
            self._measure(setting)
        leader, *rivals = self._standings()
        if any(self._is_in_doubt(leader, rival) for rival in rivals):
            return "noise"
        return "tie" if any(_speedup(leader) <= TIE * _speedup(rival) for rival in rivals) else "clear"

    def _has_time(self) -> bool:
        """For one more run, the baseline after it, and two loads where there is a floor."""
        runs = 2 + 2 * bool(self.record.start.serving.min_tokens_per_second)
        return self.bench.seconds_left > runs * fmean(self._run_seconds) or not self._standings()[1:]

    def _next(self) -> Setting | None:
        ranking, users, bar = self._standings(), self.record.users, self._speedup_to_beat
        hopes = [hope for hope in self._hopes() if self._is_named(hope) or hope.most > bar]
        if hopes:
            hope = max(hopes, key=lambda hope: (self._is_named(hope), hope.promise))
            return Setting(hope.option, hope.draft_tokens, users)
        return next(filter(None, (self._worth_repeating(ranking[0], rival) for rival in ranking[1:])), None)

    def _next_after_a_baseline(self) -> Setting | None:
        """The last baseline corrects the runs before it and shows the drift, which can open the contest again."""
        return self._next() if self._measure_baseline_again() else None

    @property
    def _speedup_to_beat(self) -> float:
        """A gain that the machine's drift would hide is not worth a run."""
        assert self.record.baseline
        return max(TIE, math.exp(self.record.baseline.drift)) * _speedup(self._standings()[0])

    def _is_named(self, hope: Hope) -> bool:
        return hope.option in self.named and not any(self.record.runs_of(hope.option))

    def _hopes(self) -> Iterator[Hope]:
        """Every estimate is made anew, from all the measurements so far."""
        scenario = self.record.scenario.changed(AT_THIS_LOAD)
        for option in candidates(scenario):
            if option.id == PLAIN or option.id not in self.record.choices or not option.available:
                continue
            setting = self.record.first_setting(option)
            runs = {run.draft_tokens or 0: run.speedup or 0 for run in self.record.runs_of(option.id)}
            typed = self.record.start.serving.draft_tokens
            if any(runs.values()) and typed and setting.draft_tokens == typed and typed not in runs:
                yield Hope(option.id, typed, math.inf, math.inf)
            elif any(runs.values()):
                expected_at = partial(self._expected, scenario, setting)
                yield from other_draft_lengths(option.id, runs, draft_lengths_of(option), expected_at)
            elif runs:
                continue
            elif reason := self.bench.why_not(self.record.on(setting)):
                self.record.skip(setting._replace(draft_tokens=None), reason)
            else:
                yield Hope(option.id, setting.draft_tokens or 1, option.speedup or 0, most_speedup(option))

    def _expected(self, scenario: Scenario, setting: Setting, draft_tokens: int) -> float:
        with suppress(InputError):
            plan = quick_plan(self.record.on(setting._replace(draft_tokens=draft_tokens), scenario))
            return plan.runs * (plan.answer_speedup or 0)
        return 0

    def _standings(self) -> list[Run]:
        """Each option's best run, the fastest first."""
        ran = (run for run in self.record.runs if run.speedup and run.users == self.record.users)
        best = {run.option: run for run in sorted(ran, key=_speedup)}
        return sorted(best.values(), key=_speedup, reverse=True)

    def _is_in_doubt(self, leader: Run, rival: Run) -> bool:
        if PLAIN in (leader.option, rival.option) and all((run.speedup_high or 0) <= TIE for run in (leader, rival)):
            return False
        lead = self._lead(leader, rival)
        is_material = lead.middle > math.log(TIE) or lead.half_width > _NOTICEABLE_DOUBT
        return is_material and lead.middle < lead.half_width

    def _lead(self, leader: Run, rival: Run) -> Lead:
        baseline, timed = self.record.baseline, self.record.timed
        if baseline and leader.setting in timed and rival.setting in timed:
            if leader.option == PLAIN:
                behind = baseline.lead(timed[rival.setting])
                return behind._replace(middle=-behind.middle)
            return baseline.lead(timed[leader.setting], () if rival.option == PLAIN else timed[rival.setting])
        widths = (math.log((run.speedup_high or 1) / _speedup(run)) for run in (leader, rival))
        return Lead(math.log(_speedup(leader) / _speedup(rival)), math.hypot(*widths), 0)

    def _worth_repeating(self, leader: Run, rival: Run) -> Setting | None:
        """A repeat tells drift from a real lead, but not what the prompts leave open. It must bear on the pick."""
        if not self._is_in_doubt(leader, rival):
            return None
        for run in (leader, rival):
            if not run.repeats and run.setting not in self._tries:
                # An earlier trial's run has no prompts to pair with.
                return run.setting
        if self._lead(leader, rival).loss_by_drift < judged("trial.loss_worth_a_repeat"):
            return None
        again = (run for run in (leader, rival) if run.option != PLAIN and self._repeats(run.option) < _MOST_REPEATS)
        return next((run.setting for run in again), None)

    def _repeats(self, option: str) -> int:
        tries = [setting for setting in self._tries if setting.option == option]
        return len(tries) - len(set(tries))

    def _find_most_users(self) -> None:
        floor = self.record.start.serving.min_tokens_per_second
        if not floor:
            return
        winner = self.winner()
        for _ in range(_MOST_LOADS):
            setting = Setting(winner.id, winner.draft_tokens, self.record.users)
            plan = quick_plan(self.record.on(setting, self.record.scenario))
            runs = (run for run in self.record.runs if run.setting[:2] == setting[:2])
            speeds = {run.users: run.tokens_per_second_per_user or 0 for run in runs}
            users = next_users(speeds, floor, plan.fleet.users if plan.fleet else 1, plan.memory.max_users)
            if users is None:
                return
            self._measure(setting._replace(users=users))

    def _measure_baseline(self) -> bool:
        return self._measure(Setting(PLAIN, None, self.record.users))

    def _measure_baseline_again(self) -> bool:
        return self._last != PLAIN and self._measure_baseline()

    def _measure(self, setting: Setting) -> bool:
        self.before_run(setting)
        self._tries.append(setting)
        left, sample = self.bench.seconds_left, None
        try:
            sample = self.bench.measure(self.record.on(setting), partial(self._is_enough, setting))
            self._refuse_other_answers(setting, sample)
        except RunFailed as failure:
            sample = None
            self.record.fail(setting, str(failure), is_its_fault=not isinstance(failure, NotPrepared))
        else:
            self._run_seconds.append(left - self.bench.seconds_left)
            self.record.add(setting, sample)
            self._last = setting.option
        self.after_run(setting)
        return sample is not None

    def _is_enough(self, setting: Setting, answers: Sequence[Answer]) -> bool:
        sizes, baseline, count = Sizes.of(setting.users, self.bench.budget_seconds), self.record.baseline, len(answers)
        if baseline is None or setting.users != self.record.users:
            return sizes.is_reached_by(answers)
        if count >= len(baseline.first.answers):
            return True
        if setting.option == PLAIN:
            # The machine's speed shows in a few prompts, since the same ones are compared.
            return count >= sizes.fewest_prompts
        # Lookup gains much on a few prompts and nothing on the rest, so a pair of them cannot condemn it.
        is_even = METHODS[self.record.choices[setting.option].method].has_weights
        if not count or count % (max(FEWEST_PROMPTS, setting.users) if is_even else sizes.fewest_prompts):
            return False
        so_far = baseline.lead([self.record.as_next(Sample(answers))]).range
        return so_far.high < _speedup(self._standings()[0])

    def _refuse_other_answers(self, setting: Setting, sample: Sample) -> None:
        """A broken drafter can be fast."""
        baseline = self.record.baseline
        if baseline is None or setting.option == PLAIN or self.record.start.serving.temperature:
            return
        if (shared := baseline.shared_words(sample)) < judged("trial.fewest_shared_words"):
            raise RunFailed(
                f"Its answers are grossly different: at temperature 0 they share only {shared:.0%} of their words "
                "with those without a drafter. The drafter or this build is broken."
            )

    def _time_needed(self) -> str:
        """A run with a drafter can take twice as long as a baseline, and a baseline stands on each side of it."""
        minutes = math.ceil(4 * fmean(self._run_seconds) / 60)
        return f"The time was up. Going on from the link takes at least --minutes {minutes}."

    def _explain_the_rest(self, stop: Stop) -> None:
        bar = self._speedup_to_beat
        for option in candidates(self.record.scenario):
            if option.id not in self.record.choices or any(self.record.runs_of(option.id)):
                continue
            if option.reason:
                reason = notice_text(option.reason)
            elif stop in ("time", "interrupted") and (option.id in self.named or most_speedup(option) > bar):
                reason = "The trial was stopped first." if stop == "interrupted" else self._time_needed()
            else:
                reason = "The estimate is too far behind the winner to be worth a run."
            self.record.skip(Setting(option.id, None, self.record.users), reason)


def _speedup(run: Run) -> float:
    return run.speedup or 0
