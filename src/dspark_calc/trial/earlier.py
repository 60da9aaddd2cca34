"""What an earlier trial left in the scenario, and the record that goes on from it."""

from collections.abc import Collection

from dspark_calc.decision.options import NO_DRAFTER
from dspark_calc.scenario import Scenario
from dspark_calc.scenario.fields import typed_text
from dspark_calc.scenario.measurements import ACTION, BASELINE, TRAFFIC, Measurement
from dspark_calc.serving import quick_plan
from dspark_calc.serving.measured import standings
from dspark_calc.trial.choosing import candidates
from dspark_calc.trial.prompts import BUILT_IN
from dspark_calc.trial.record import PLAIN, Choice, Record


def trial_runs(scenario: Scenario) -> list[Measurement]:
    """Those of every trial on this hardware, the oldest first."""
    return [each for each in _on_this_hardware(scenario) if each.source == "trial"]


def _on_this_hardware(scenario: Scenario) -> list[Measurement]:
    found = standings(quick_plan(scenario.changed(NO_DRAFTER)).service)
    return [each for each, _, standing in found if standing in ("here", "other_load", "other_traffic")]


def earlier_runs(scenario: Scenario, prompt_set: str) -> list[Measurement]:
    """Those on this traffic, with any number of users. A failure holds on any prompts."""
    traffic = {path: typed_text(scenario.value(path)) for path in TRAFFIC}

    def is_alike(run: Measurement) -> bool:
        is_sampled_alike = run.drafter == BASELINE or traffic == {path: run.setup.get(path, "") for path in TRAFFIC}
        return is_sampled_alike and run.prompt_set == prompt_set

    return [each for each in _as_long(scenario) if each.source == "trial" and (each.failure or is_alike(each))]


def _as_long(scenario: Scenario) -> list[Measurement]:
    lengths = scenario.serving.prompt_tokens, scenario.serving.answer_tokens
    return [each for each in _on_this_hardware(scenario) if (each.prompt_tokens, each.answer_tokens) == lengths]


def back_on(scenario: Scenario, prompt_set: str) -> Scenario:
    """With the lengths that these prompts had, where a later trial's have replaced them."""
    runs = trial_runs(scenario)
    own = [each for each in runs if each.prompt_set == prompt_set]
    names = ("prompt_tokens", "answer_tokens") if own else ()
    untouched = (name for name in names if getattr(scenario.serving, name) == getattr(runs[-1], name))
    return scenario.changed({f"serving.{name}": getattr(own[-1], name) for name in untouched})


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
        if option in record.choices and (option, earlier.users) != (PLAIN, record.users):
            record.recall(option, earlier)
    baselines = (each for each in _as_long(scenario) if (each.drafter, each.users) == (BASELINE, record.users))
    record.earlier_speed = next((each.tokens_per_second_per_user for each in baselines), None)
    return record
