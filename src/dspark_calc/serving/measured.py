"""What the user must be told about their measurements, and the options that those add."""

from collections.abc import Iterator
from typing import Literal

from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Changes, Notice
from dspark_calc.engines import ENGINES
from dspark_calc.engines.logs import read_runs
from dspark_calc.scenario import Scenario
from dspark_calc.scenario import measurements as listed
from dspark_calc.scenario.measured import field_notes
from dspark_calc.scenario.measurements import ACTION, BASELINE, LOG, Measurement
from dspark_calc.serving.calibration import SAME_LOAD
from dspark_calc.serving.evidence import Evidence, Taken, evidence_of
from dspark_calc.serving.result import ServingPlan
from dspark_calc.serving.service import Service

Standing = Literal["here", "other_load", "other_traffic", "other_hardware", "other_model", "replaced", "unusable"]
_IMPOSSIBLE_SPEED = 2
"""A measured speed this many times the model's is beyond what the hardware can do."""
_LONG_LOG_CHARACTERS = 400


def measured_drafters(scenario: Scenario) -> dict[str, Changes]:
    """The changes that serve each drafter that was run with this model, by the id that Decide gives it."""
    found: dict[str, Changes] = {}
    for id, taken in option_ids(evidence_of(scenario)):
        if id not in ("plain", "train"):
            measurement = taken.measurement
            recipe = () if id == "bundled" else listed.OF_DRAFTER.get(measurement.drafter, ())
            chosen = {listed.DRAFTER: measurement.drafter, listed.DRAFT_TOKENS: None}
            found[id] = measurement.inputs((*recipe, *listed.DRAFTING)) | chosen
    return found


def option_ids(evidence: Evidence) -> Iterator[tuple[str, Taken]]:
    """A planned drafter that was run has been trained. A length that was only typed for one may be a supposition."""
    planned = [each for each in evidence.taken if each.service.drafter.kind == "planned"]
    trained: list[object] = []
    for measurement, service in planned:
        if (measurement.has_speed or measurement.source != "typed") and service.case.drafter not in trained:
            trained.append(service.case.drafter)
    for taken in evidence.taken:
        drafter, identity = taken.service.drafter, taken.service.case.drafter
        if identity in trained:
            yield f"own_{number + 1}" if (number := trained.index(identity)) else "own", taken
        else:
            named = {"none": "plain", "planned": "train", "bundled": "bundled"}
            yield named.get(drafter.kind, taken.measurement.drafter), taken


def standings(service: Service) -> list[tuple[Measurement, Taken | None, Standing]]:
    """Every measurement, and how it bears on this setup."""
    evidence, model = evidence_of(service.scenario), listed.model_of(service.scenario)

    def standing(measurement: Measurement, taken: Taken | None) -> Standing:
        if measurement.model != model:
            return "other_model"
        if taken is None or (taken.stated_length and not taken.length):
            return "unusable"
        if measurement.has_speed and not taken.is_baseline and all(each is not taken for each, _ in evidence.timed):
            return "replaced"
        if taken.service.hardware != service.hardware:
            return "other_hardware"
        if not (taken.is_baseline or measurement.failure) and taken.service.case.traffic != service.case.traffic:
            return "other_traffic"
        return "here" if taken.service.load().distance(service.load()) <= SAME_LOAD else "other_load"

    by_key = {each.measurement.key: each for each in evidence.taken}
    found = ((each, by_key.get(each.key)) for each in listed.measurements_of(service.scenario))
    return [(measurement, taken, standing(measurement, taken)) for measurement, taken in found]


def failures(service: Service) -> Iterator[Notice]:
    """A failure rules out any k that has not run, from its own k and load up. If none has run, it rules out all."""
    if not any(each.failure for each in service.scenario.measured.runs or ()):
        return
    own = [
        each for each in evidence_of(service.scenario).on(service) if each.service.case.drafter == service.case.drafter
    ]
    ran = [each.service for each in own if each.measurement.has_speed]
    for measurement, then in own:
        is_ruled_out = then.draft_tokens <= service.draft_tokens and measurement.users <= service.inputs.users
        has_run = any(
            each.draft_tokens == service.draft_tokens and each.inputs.users >= measurement.users for each in ran
        )
        if measurement.failure and not has_run and (is_ruled_out or not ran):
            removal = {ACTION: f"remove:{measurement.id}"}
            wording, facts = "It failed when you ran it: {reason}", {"reason": measurement.failure}
            yield Notice("failed_run", "problem", wording, facts, "Forget that run", removal)
            return


def refuse_impossible_length(service: Service, evidence: Evidence) -> None:
    """Only while it stands in a field. In the list it is marked as unusable."""
    for taken in evidence.taken:
        if taken.length or not taken.stated_length or not taken.service.case.is_of(service.case):
            continue
        for path in (listed.LENGTH, LOG):
            if any(each.key == taken.measurement.key for each in listed.entered(service.scenario, path)):
                drafted = taken.service.draft_tokens
                raise InputError(
                    f"An accepted length of {taken.stated_length:g} is outside 1 to {drafted + 1}. With {drafted} "
                    "draft tokens, a round yields at most those and the bonus token. Check the length, or the number "
                    "of draft tokens.",
                    path,
                )


def setup_notices(plan: ServingPlan) -> Iterator[Notice]:
    """About the measurements as a whole, whichever drafter is chosen."""
    service, evidence = plan.service, evidence_of(plan.service.scenario)
    timed = [each for each in evidence.taken if each.measurement.has_speed]
    if timed and not any(each.service.hardware == service.hardware for each in timed):
        kept = "only their accepted lengths count" if any(each.length for each in timed) else "they do not count"
        wording = f"Your speeds were measured on other hardware, weights or engine, so {kept} here."
        typed = (path for path in field_notes(service.scenario) if path in listed.ENTRIES and path != LOG)
        again = {path: service.scenario.value(path) for path in typed}
        yield Notice("measured_elsewhere", "warning", wording, {}, "They are for this setup" if again else "", again)
    elif not service.baselines and any(not each.measurement.speedup for each in service.timed):
        wording = "Enter the baseline speed too. Until then the speedup is your speed over an estimate."
        yield Notice("needs_plain_speed", "warning", wording)
    if (times := 1 / service.correction.step) > _IMPOSSIBLE_SPEED:
        wording = (
            "Your speed is {times_ratio} what this hardware should reach. Check that it is per user, not the total, "
            "and that the bits per weight are right."
        )
        yield Notice("plain_too_fast", "warning", wording, {"times_ratio": times})


def entry_notices(plan: ServingPlan) -> Iterator[Notice]:
    """About what stands in the measured inputs."""
    service, inputs = plan.service, plan.service.scenario.serving
    own = [each for each in evidence_of(service.scenario).taken if each.service.case.is_of(service.case)]
    if unsaid := [each for each in own if not each.is_baseline and not each.measurement.draft_tokens]:
        drafted = unsaid[-1].service.draft_tokens
        if inputs.draft_tokens is None and any(each.measurement.has_speed for each in unsaid):
            wording = "Your run is taken to have drafted {drafted_count} tokens. If not, enter its Draft tokens."
            yield Notice("needs_draft_tokens", "note", wording, {"drafted_count": drafted})
    if inputs.accepted_length is not None and inputs.kept_share is not None:
        wording = "The acceptance comes from your accepted length, not from your acceptance rate."
        yield Notice("two_acceptances", "note", wording, {}, "Clear the accepted length", {listed.LENGTH: None})
    if plan.measurement and plan.acceptance.is_measured and (plan.break_even_length or 0) < 1:
        wording = (
            "By these figures a round takes less time than a decode step, which cannot be. Check that both speeds are "
            "per user at one load, and that the accepted length includes the bonus token."
        )
        yield Notice("round_below_step", "warning", wording)
    if service.scenario.measured.editing:
        wording = "You are editing a measurement. Correct its k or its load first, and then its figures."
        yield Notice("editing_measurement", "note", wording, {}, "Done", {listed.EDITING: ""})
    if inputs.log:
        yield from _log_notices(service)


def _log_notices(service: Service) -> Iterator[Notice]:
    scenario, runs, log = service.scenario, read_runs(service.scenario.serving.log), listed.logged(service.scenario)
    figures_only = {ACTION: "keep_figures"}
    if runs[-1].engine != service.engine.id:
        logged = ENGINES[runs[-1].engine]
        wording, facts = "This output is {logged}'s, and the plan is for {planned}.", {"logged": logged.name}
        facts["planned"] = service.engine.name
        yield Notice("log_of_other_engine", "note", wording, facts, f"Use {logged.name}", {listed.ENGINE: logged.id})
    if log.other_model:
        counts = any(each.model == listed.model_of(scenario) for each in (*log.clear, *log.doubtful))
        wording = "This output is of {logged}, which is not your target. " + (
            "Its acceptance is used all the same, so clear it unless that is meant."
            if counts
            else "It does not count here. If that is only another name for your model, delete the name from the text."
        )
        yield Notice("log_of_other_model", "warning", wording, {"logged": log.other_model})
    if log.doubt == "with_or_without":
        wording = "Your benchmark does not say whether it ran with the drafter, so its speed does not count yet."
        remedy = "It ran with the drafter" if len(log.doubtful) == 1 else "The first ran without it, the last with it"
        yield Notice("log_of_unknown_run", "warning", wording, {}, remedy, figures_only)
    elif log.doubt:
        wording = (
            "Your output has runs at one k and load that disagree, so none counts yet. Are they different drafters? "
            "Then choose each drafter in turn, and paste only its own run."
        )
        yield Notice("log_of_several_runs", "warning", wording, {}, "Use the last", figures_only)
    elif any(each.drafter != BASELINE and not each.has_length for each in log.clear) and any(
        run.accepted_length or run.kept_share is not None for run in runs
    ):
        yield _no_length(service)
    elif len(scenario.serving.log) > _LONG_LOG_CHARACTERS:
        wording = "The whole log goes into this page's link, which makes it long and shares the log's text."
        yield Notice("long_log", "note", wording, {}, "Keep only its figures", figures_only)


def _no_length(service: Service) -> Notice:
    if service.case.is_lookup:
        wording = (
            "This log counts only the steps in which lookup found a draft, so its length would overstate the gain and "
            "is not used. Paste the benchmark's result or the timing lines too."
        )
        return Notice("log_counts_only_drafts", "warning", wording)
    wording = "How many tokens did a round draft? Enter it as Draft tokens: until then, your log gives no length."
    return Notice("log_needs_draft_tokens", "warning", wording)
