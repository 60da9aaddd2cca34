"""What a trial found."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from dspark_calc.core.results import Range
from dspark_calc.decision import best_free, free_options
from dspark_calc.engines import scripts
from dspark_calc.render.formats import percent
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.permalink import write_permalink
from dspark_calc.trial.pairs import Sample
from dspark_calc.trial.record import PLAIN, Run, Setting
from dspark_calc.trial.search import Stop
from dspark_calc.trial.setup import Ready

_LOST_HITS = 0.05
"""Of the prompts' tokens. A drafter's cache loses a token or two of each hit by design."""
_NOTABLE_CHANGE = 0.05


@dataclass(frozen=True, kw_only=True)
class Trial:
    recommended: str | None
    """The id of the best option that was measured. None where nothing was."""
    draft_tokens: int | None = None
    """The recommended option's k."""
    stopped: Stop
    """Why it ended. `tie`: the next best is within 3%. `noise`: the order is still in doubt. `measured`: --url."""
    command: str | None = None
    """Starts the recommended option."""
    users_at_floor: int | None = None
    """The most users on one replica that were measured to get the lowest speed. 0 where not even one does."""
    drift: float | None = None
    """How much slower the slowest baseline was than the fastest, as a share."""
    link: str
    """The scenario with every measurement, as a permalink."""
    runs: tuple[Run, ...]
    """One for each option, k and load."""
    remarks: tuple[str, ...] = ()
    scenario: Scenario = field(metadata={"json": False})

    @property
    def winner(self) -> Run | None:
        at_load = (run for run in self.runs if run.users == self.scenario.serving.users_per_replica)
        return next((run for run in at_load if run.setting[:2] == (self.recommended, self.draft_tokens)), None)


def link_to(scenario: Scenario, page_address: str) -> str:
    return page_address + write_permalink(scenario, "decide")


def trial_after(ready: Ready, stopped: Stop, page_address: str) -> Trial:
    record, runs = ready.search.record, tuple(sorted(ready.search.record.runs, key=_order))
    if not record.baseline:
        link = link_to(record.start, page_address)
        return Trial(recommended=None, stopped=stopped, link=link, runs=runs, scenario=record.start)
    winner, floor = ready.search.winner(), record.start.serving.min_tokens_per_second
    scenario = record.scenario.changed(winner.changes)
    own = [run for run in runs if run.setting[:2] == (winner.id, winner.draft_tokens) and run.status == "ok"]
    meeting = [run.users for run in own if (run.tokens_per_second_per_user or 0) >= (floor or 0)]
    commands = ready.servers.commands(record.on(Setting(winner.id, winner.draft_tokens, record.users), scenario))
    return Trial(
        recommended=winner.id,
        draft_tokens=winner.draft_tokens,
        stopped=stopped,
        command=scripts(commands[-1:])[0].text if commands else None,
        users_at_floor=max(meeting, default=0) if floor else None,
        drift=record.baseline.spread if len(record.baseline.levels) > 1 else None,
        link=link_to(scenario, page_address),
        runs=runs,
        remarks=(*ready.remarks, *_remarks(ready, scenario, winner.id)),
        scenario=scenario,
    )


def lengths_remark(scenario: Scenario, sample: Sample) -> str:
    inputs, cut = scenario.serving, sum(answer.is_cut for answer in sample.answers)
    text = f"The link has prompts of {inputs.prompt_tokens:,} tokens and answers of {inputs.answer_tokens:,}."
    assumed = (
        f" The second is partly assumed, as {cut} of {len(sample.answers)} answers were cut short. If you know "
        "their length, --set serving.answer_tokens=N."
    )
    return text + assumed * bool(cut)


def _order(run: Run) -> tuple[object, ...]:
    return run.option != PLAIN, run.status == "skipped", run.option, run.users, run.draft_tokens or 0


def _remarks(ready: Ready, scenario: Scenario, recommended: str) -> Iterator[str]:
    record, inputs, cap = ready.search.record, scenario.serving, ready.servers.most_answer_tokens
    assert record.baseline
    if record.has_real_prompts:
        yield lengths_remark(scenario, record.baseline.first)
    if abs(record.speed_since_earlier - 1) > _NOTABLE_CHANGE:
        yield (
            f"The baseline runs at {record.speed_since_earlier:.2f} times its earlier speed. Earlier runs keep their "
            "speedups, and their tokens/s follow it."
        )
    if cap < inputs.answer_tokens:
        yield f"Answers were cut at {cap} tokens to fit the time, and the speedups are worked out for whole ones."
    first = record.baseline.first
    for setting, timed in record.timed.items():
        sample = timed[0].sample
        before, after = (each.cached_share(len(sample.answers)) for each in (first, sample))
        if setting.option != PLAIN and setting.users == record.users and before - after > _LOST_HITS:
            yield (
                f"{setting.option} at k = {setting.draft_tokens} loses prefix-cache hits: {percent(after)} of the "
                f"prompts' tokens were cached, against {percent(before)} without it. Its time includes that."
            )
    if (pick := best_free(scenario, free_options(scenario))).id != recommended:
        expected = Range(pick.speedup_low or 0, pick.speedup or 0, pick.speedup_high or 0)
        yield (
            f"{pick.id} was not measured, and Decide still expects more of it ({expected.low:.1f} to "
            f"{expected.high:.1f}×). The list above says why."
        )
