"""What an earlier trial left in the scenario, and the record that goes on from it."""

from collections.abc import Collection

from dspark_calc.decision.options import NO_DRAFTER
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.measurements import ACTION, TRAFFIC, Measurement
from dspark_calc.serving import quick_plan
from dspark_calc.serving.evidence import evidence_of
from dspark_calc.serving.measured import standings
from dspark_calc.trial.choosing import candidates
from dspark_calc.trial.prompts import BUILT_IN
from dspark_calc.trial.record import PLAIN, Choice, Record


def prompt_sets(scenario: Scenario) -> set[str]:
    """Those that trials have had on this hardware."""
    runs = evidence_of(scenario).on(quick_plan(scenario.changed(NO_DRAFTER)).service)
    return {measurement.prompt_set for measurement, _ in runs if measurement.prompt_set}


def earlier_runs(scenario: Scenario, prompt_set: str) -> list[Measurement]:
    """What a trial has measured on this setup and traffic, with any number of users. A failure holds on any prompts."""
    lengths, found = (scenario.serving.prompt_tokens, scenario.serving.answer_tokens), []
    for measurement, taken, standing in standings(quick_plan(scenario.changed(NO_DRAFTER)).service):
        if not (taken and measurement.source == "trial" and standing in ("here", "other_load", "other_traffic")):
            continue
        then = taken.service.scenario
        is_alike = taken.is_baseline or all(then.value(path) == scenario.value(path) for path in TRAFFIC)
        is_as_long = (measurement.prompt_tokens, measurement.answer_tokens) == lengths
        if is_as_long and (measurement.failure or (is_alike and measurement.prompt_set == prompt_set)):
            found.append(measurement)
    return found


def record_of(scenario: Scenario, named: Collection[str] = (), prompt_set: str = BUILT_IN) -> Record:
    """The baseline is measured anew, as is a named drafter that failed."""
    for earlier in earlier_runs(scenario, prompt_set):
        if earlier.failure and earlier.drafter in named:
            scenario = scenario.changed({ACTION: f"remove:{earlier.id}"})
    options = candidates(scenario)
    record = Record(scenario, {each.id: Choice(each.method, each.changes) for each in options}, prompt_set)
    ids = {each.changes.get("serving.drafter", scenario.serving.drafter): each.id for each in options if each.plan}
    for earlier in earlier_runs(scenario, prompt_set):
        option = ids.get(earlier.drafter, earlier.drafter)
        if (option, earlier.users) == (PLAIN, record.users):
            record.earlier_speed = earlier.tokens_per_second_per_user
        elif option in record.choices:
            record.recall(option, earlier)
    return record
