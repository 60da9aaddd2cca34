"""--url: one run on a server that is already up, as the option that the scenario is on."""

from dataclasses import replace
from statistics import fmean

from dspark_calc.decision import best_free, free_options
from dspark_calc.decision.options import NO_DRAFTER
from dspark_calc.drafter.methods import METHODS
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.measurements import with_measurement
from dspark_calc.serving import quick_plan
from dspark_calc.trial.bench import Sizes, TimeIsUp
from dspark_calc.trial.choosing import AT_THIS_LOAD
from dspark_calc.trial.earlier import earlier_runs
from dspark_calc.trial.endpoint import RunFailed
from dspark_calc.trial.pairs import Sample
from dspark_calc.trial.record import PLAIN, Run, with_lengths_of
from dspark_calc.trial.result import Trial, lengths_remark, link_to
from dspark_calc.trial.search import Stop
from dspark_calc.trial.setup import Ready

_DRAFTS = 1.02
"""An accepted length above this shows that the server drafts."""
_WHOLE_DRAFTS = 0.05
_BEYOND_BELIEF = 5


def measure_running_server(ready: Ready, page_address: str) -> Trial:
    record, servers, remarks = ready.search.record, ready.servers, list(ready.remarks)
    scenario, row = record.start, _row(record.start)
    stopped: Stop = "measured"
    try:
        sample = servers.measure(scenario, Sizes.of(record.users, servers.budget_seconds).is_reached_by)
        _refuse_buffering(scenario, sample)
        if is_unchosen(scenario) and (sample.accepted_length or 1) <= _DRAFTS:
            scenario = scenario.changed(NO_DRAFTER)
            row = _row(scenario)
            remarks.append("It showed no drafts, so it is saved as the baseline. If it does draft, say how with --use.")
        row = replace(row, draft_tokens=_draft_tokens(scenario, sample, row, remarks))
    except RunFailed as failure:
        row = replace(row, reason=str(failure))
    except (TimeIsUp, KeyboardInterrupt) as stop:
        stopped = "time" if isinstance(stop, TimeIsUp) else "interrupted"
        row = replace(row, status="skipped", reason="It was stopped before the last answer.")
    else:
        if record.has_real_prompts and not earlier_runs(scenario, record.prompt_set):
            scenario = with_lengths_of(scenario, sample)
            remarks.append(lengths_remark(scenario, sample))
        scenario, row = _recorded(scenario, sample, row, record.prompt_set)
        if row.speedup is None:
            remarks.append("For its speedup, serve without the drafter, and run this on the link with --use plain.")
        elif row.draft_tokens:
            remarks.append(
                "The baseline is an earlier run, so the interval leaves out any change in the machine since."
            )
    measured = [option for option in free_options(scenario) if option.id == PLAIN or option.basis == "measured"]
    pick = best_free(scenario, measured) if row.status == "ok" else None
    return Trial(
        recommended=pick.id if pick else None,
        draft_tokens=pick.draft_tokens if pick else None,
        stopped=stopped,
        link=link_to(scenario, page_address),
        runs=(row,),
        remarks=tuple(remarks),
        scenario=scenario,
    )


def is_unchosen(scenario: Scenario) -> bool:
    """A new scenario is on a drafter that is still to be trained, which few servers will be running."""
    return scenario.serving.drafter == "auto" and quick_plan(scenario).drafter.kind == "planned"


def _row(scenario: Scenario) -> Run:
    plan = quick_plan(scenario)
    return Run(
        option=option_id(scenario),
        method=plan.drafter.method.id,
        draft_tokens=plan.acceptance.draft_tokens or None,
        users=scenario.serving.users_per_replica,
        status="failed",
    )


def _refuse_buffering(scenario: Scenario, sample: Sample) -> None:
    """Behind a proxy that collects the stream, all the time seems to be prefill and decoding seems to take none."""
    decode_seconds = fmean(answer.decode_seconds for answer in sample.answers)
    is_implausible = _BEYOND_BELIEF * sample.tpot_seconds < (quick_plan(scenario).tpot_seconds or 0)
    if is_implausible and _BEYOND_BELIEF * decode_seconds < sample.first_token_seconds:
        raise RunFailed(
            "Each answer arrived all at once. Turn off the proxy's buffering, or give the engine's address."
        )


def option_id(scenario: Scenario) -> str:
    """A planned drafter that a server runs has been trained, which makes it the user's own."""
    selected = (each for each in free_options(scenario) if each.changes.keys() <= {"serving.draft_tokens"})
    return next((each.id for each in selected if each.available), None) or (
        "own" if quick_plan(scenario).drafter.kind == "planned" else scenario.serving.drafter
    )


def _draft_tokens(scenario: Scenario, sample: Sample, row: Run, remarks: list[str]) -> int | None:
    """The server's counters outrank a k that nobody typed."""
    length, drafted = sample.accepted_length or 1, sample.drafted_per_round or 0
    if not row.draft_tokens:
        if length > _DRAFTS:
            raise RunFailed("This server drafts, so it is no baseline. Name its drafter with --use OPTION_ID.")
        return None
    if sample.accepted_length is None:
        remarks.append("The server reports no drafts, so nothing confirms that it runs this option.")
    elif not drafted:
        raise RunFailed("It drafted nothing: the server lacks this drafter, or finds no draft in these prompts.")
    draft_tokens = row.draft_tokens
    if scenario.serving.draft_tokens is None:
        # Lookup drafts only what it finds, so its mean says nothing of k.
        is_whole = round(drafted) and abs(drafted - round(drafted)) < _WHOLE_DRAFTS * drafted
        if is_whole and METHODS[row.method].has_weights:
            draft_tokens = round(drafted)
        else:
            remarks.append(f"It is saved as k = {draft_tokens}. If the server's differs, --set serving.draft_tokens=K.")
    if length > draft_tokens + 1:
        raise RunFailed(f"It accepts {length:.2f} tokens a round, which needs a higher serving.draft_tokens.")
    return draft_tokens


def _recorded(scenario: Scenario, sample: Sample, row: Run, prompt_set: str) -> tuple[Scenario, Run]:
    """Its speedup is Serve's, against a baseline that the scenario holds: the two runs are not paired."""
    row = replace(
        row,
        status="ok",
        tokens_per_second_per_user=1 / sample.tpot_seconds,
        first_token_seconds=sample.first_token_seconds,
        accepted_length=sample.accepted_length if row.draft_tokens else None,
        prompts=len(sample.answers),
        repeats=1,
    )
    scenario = with_measurement(
        scenario.changed({"serving.draft_tokens": row.draft_tokens}),
        tokens_per_second_per_user=row.tokens_per_second_per_user,
        first_token_seconds=row.first_token_seconds,
        accepted_length=row.accepted_length,
        prompt_set=prompt_set,
    )
    plain, *_ = free_options(scenario)
    speedup = quick_plan(scenario.changed(AT_THIS_LOAD)).answer_range
    if plain.basis != "measured" or not speedup:
        return scenario, row
    return scenario, replace(row, speedup=speedup.middle, speedup_low=speedup.low, speedup_high=speedup.high)
