import json

import pytest

from dspark_calc import (
    InputError,
    Scenario,
    plan_serving,
    preset_changes,
    read_permalink,
    read_scenario,
    write_permalink,
    write_scenario,
)
from dspark_calc.core.results import Range
from dspark_calc.scenario import PATHS
from dspark_calc.scenario.measured import (
    MEASUREMENTS,
    as_measured,
    changed_since,
    field_notes,
    keeping_setups,
)
from dspark_calc.scenario.measurements import MAX_MEASUREMENTS, measurements_of, with_measurement

PLAIN, FASTER = "serving.plain_tokens_per_second", "serving.speculative_tokens_per_second"
LENGTH, STEP, PILOT = "serving.accepted_length", "training.measured_step_seconds", "training.pilot_length"
MEASURED = Scenario().changed({PLAIN: 100, FASTER: 71, LENGTH: 3, STEP: 9, PILOT: 2, "training.pilot_samples": 9000})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (preset_changes("Qwen/Qwen3-8B"), {PLAIN, FASTER, LENGTH, STEP, PILOT}),
        ({"serving.users": 8}, {PLAIN, FASTER, LENGTH}),
        ({"serving.device": "h200"}, {PLAIN, FASTER, LENGTH}),
        ({"serving.workload": "code"}, {FASTER, LENGTH}),
        ({"drafter.layers": 2}, {FASTER, LENGTH, STEP}),
        ({"data.samples": 500}, {FASTER, LENGTH}),
        ({"training.count": 4}, {STEP}),
        ({"serving.users": "1", "training.budget_usd": 50, "serving.gpu_usd_per_hour": 2}, set()),
    ],
)
def test_a_change_is_noted_at_just_the_measurements_that_it_bears_on(changes, expected):
    assert set(field_notes(MEASURED.changed(changes))) == expected


def test_a_measurement_entered_with_its_setup_is_current_and_renews_no_other():
    scenario = MEASURED.changed({"serving.users": 8, PLAIN: 100})
    assert list(field_notes(scenario)) == [FASTER, LENGTH]
    assert changed_since(scenario.changed({"serving.users": 4}), FASTER) == {"serving.users": "1"}
    assert changed_since(scenario.changed({"serving.users": 4}), PLAIN) == {"serving.users": "8"}


def test_putting_the_setup_back_leaves_no_trace():
    assert MEASURED.changed({"serving.users": 8}).changed({"serving.users": 1}) == MEASURED


def test_the_recipe_in_train_does_not_bear_on_another_drafters_length():
    published = Scenario().changed({"serving.drafter": "deepseek-ai/dspark_qwen3_4b_block7", LENGTH: 1.4})
    assert field_notes(published.changed({"drafter.layers": 2, "data.samples": 500})) == {}


def test_a_pilot_stays_current_and_remembers_its_recipe():
    shallow = MEASURED.changed({"drafter.layers": 1})
    assert PILOT not in field_notes(shallow)
    assert as_measured(shallow, PILOT).drafter.layers == 5


def test_links_and_files_keep_the_setup():
    moved = MEASURED.changed(preset_changes("Qwen/Qwen3-8B"))
    assert read_permalink(write_permalink(moved)) == read_scenario(write_scenario(moved)) == moved
    assert as_measured(moved, PLAIN).target == MEASURED.target
    assert field_notes(moved.changed({"measured.setups": ""})) == {}


def runs(scenario):
    found = measurements_of(scenario)
    return {(each.drafter, each.draft_tokens, each.users): each.tokens_per_second_per_user for each in found}


def test_switching_the_drafter_puts_its_entries_away_and_keeps_the_baseline_in_its_field():
    switched = MEASURED.changed({"serving.drafter": "ngram"})
    assert [switched.value(path) for path in (PLAIN, FASTER, LENGTH)] == [100, None, None]
    both = switched.changed({FASTER: 55})
    assert runs(both) == {("none", None, 1): 100, ("auto", None, 1): 71, ("ngram", None, 1): 55}
    assert MEASURED.changed({"serving.drafter": "ngram", FASTER: 55}) == both
    assert read_permalink(write_permalink(both)) == read_scenario(write_scenario(both)) == both


def test_a_speed_at_another_load_is_another_measurement_and_a_correction_is_not():
    assert runs(MEASURED.changed({FASTER: 7}).changed({FASTER: 75}))["auto", None, 1] == 75
    assert len(runs(MEASURED.changed({FASTER: 7}).changed({FASTER: 75}))) == 2
    busier = MEASURED.changed({"serving.users": 8}).changed({PLAIN: 90})
    assert runs(busier) == {("none", None, 1): 100, ("none", None, 8): 90, ("auto", None, 1): 71}


def test_describing_a_run_afterwards_is_the_same_as_before():
    described = {"serving.draft_tokens": 4, "serving.engine": "sglang"}
    assert MEASURED.changed(described) == Scenario().changed(described).changed(
        {PLAIN: 100, FASTER: 71, LENGTH: 3, STEP: 9, PILOT: 2, "training.pilot_samples": 9000}
    )
    assert ("auto", 4, 1) in runs(MEASURED.changed(described).changed({"serving.draft_tokens": 2}))
    later = Scenario().changed({"serving.drafter": "none"}).changed({FASTER: 71}).changed({"serving.drafter": "ngram"})
    assert runs(later) == {("ngram", None, 1): 71}


def test_a_button_that_tries_another_k_does_not_describe_the_run():
    assert ("auto", None, 1) in runs(MEASURED.changed(keeping_setups(MEASURED, {"serving.draft_tokens": 2})))


def test_a_trial_replaces_its_own_run_and_no_other():
    first = with_measurement(MEASURED, tokens_per_second_per_user=80, speedup=Range(0.7, 0.8, 0.9))
    assert (runs(first), first.value(FASTER)) == ({("none", None, 1): 100, ("auto", None, 1): 80}, None)
    [failed] = [each for each in measurements_of(with_measurement(first, failure="No memory")) if each.failure]
    assert not failed.has_speed


@pytest.mark.parametrize(
    "damage",
    [
        {"users": 0},
        {"draft_tokens": 65},
        {"tokens_per_second_per_user": -1},
        {"tokens_per_second_per_user": "NaN"},
        {"speedup": [2, 1, 3]},
        {"setup": {"serving.log": "x"}},
        {"failure": "x" * 3000},
        {"command": "x"},
    ],
)
def test_a_damaged_list_is_refused_at_its_field(damage):
    document = json.loads(write_scenario(MEASURED.changed({"serving.drafter": "ngram"})))
    document["measured"]["runs"][0] |= damage
    with pytest.raises(InputError) as refusal:
        read_scenario(json.dumps(document))
    assert refusal.value.field == "measured.runs"


def test_an_action_and_its_figure_go_in_one_change():
    both = MEASURED.changed({"serving.drafter": "ngram", FASTER: 55})
    [first] = [each.id for each in measurements_of(both) if each.drafter == "auto"]
    edited = both.changed({"measured.action": f"edit:{first}", FASTER: 75})
    assert runs(edited) == {("none", None, 1): 100, ("auto", None, 1): 75, ("ngram", None, 1): 55}
    assert runs(Scenario().changed({FASTER: 71, "measured.action": f"remove:{first}"})) == {}
    with pytest.raises(InputError, match="names no measurement"):
        both.changed({"measured.action": "remove:0"})


def test_the_list_has_a_limit():
    with pytest.raises(InputError, match=f"at most {MAX_MEASUREMENTS}"):
        Scenario().changed({"measured.runs": [measurements_of(MEASURED)[0]] * (MAX_MEASUREMENTS + 1)})


def test_every_setup_names_real_inputs():
    named = {
        name for path, kind in MEASUREMENTS.items() for name in (path, *kind.setup, *kind.carried, *kind.companions)
    }
    assert named <= set(PATHS)


@pytest.mark.parametrize("read_size", [int, float, str])
def test_a_measurement_still_counts_once_another_program_has_saved_the_file(read_size):
    on_lookup = Scenario().changed({"serving.drafter": "ngram", "serving.draft_tokens": 4})
    document = json.loads(write_scenario(with_measurement(on_lookup, accepted_length=2.1)))
    config = document["target"]["config"]
    config["hidden_size"] = read_size(config["hidden_size"])
    assert plan_serving(read_scenario(json.dumps(document, sort_keys=True))).acceptance.is_measured
    config["hidden_size"] = 2048
    assert not plan_serving(read_scenario(json.dumps(document))).acceptance.is_measured
