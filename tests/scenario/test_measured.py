import pytest

from dspark_calc import Scenario, preset_changes, read_permalink, read_scenario, write_permalink, write_scenario
from dspark_calc.render.formats import notice_text
from dspark_calc.scenario import PATHS
from dspark_calc.scenario.measured import (
    MEASUREMENTS,
    as_measured,
    changed_since,
    drift,
    outdated,
    outdated_notices,
    without_outdated,
)

PLAIN, FASTER = "serving.plain_tokens_per_second", "serving.speculative_tokens_per_second"
LENGTH, STEP, PILOT = "serving.accepted_length", "training.measured_step_seconds", "training.pilot_length"
MEASURED = Scenario().changed({PLAIN: 100, FASTER: 71, LENGTH: 3, STEP: 9, PILOT: 2, "training.pilot_samples": 9000})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (preset_changes("Qwen/Qwen3-8B"), {PLAIN, FASTER, LENGTH, STEP, PILOT}),
        ({"serving.users": 8}, {PLAIN, FASTER}),
        ({"serving.device": "h200"}, {PLAIN, FASTER}),
        ({"serving.workload": "code"}, {FASTER, LENGTH}),
        ({"drafter.layers": 2}, {FASTER, LENGTH, STEP}),
        ({"data.samples": 500}, {FASTER, LENGTH}),
        ({"training.count": 4}, {STEP}),
        ({"serving.users": "1", "training.budget_usd": 50, "serving.gpu_usd_per_hour": 2}, set()),
    ],
)
def test_a_change_outdates_just_the_measurements_that_it_bears_on(changes, expected):
    assert set(outdated(MEASURED.changed(changes))) == expected


def test_a_measurement_entered_with_its_setup_is_current_and_renews_no_other():
    scenario = MEASURED.changed({"serving.users": 8, PLAIN: 100})
    assert outdated(scenario) == [FASTER]
    assert changed_since(scenario.changed({"serving.users": 4}), FASTER) == {"serving.users": "1"}
    assert changed_since(scenario.changed({"serving.users": 4}), PLAIN) == {"serving.users": "8"}


def test_putting_the_setup_back_leaves_no_trace():
    assert MEASURED.changed({"serving.users": 8}).changed({"serving.users": 1}) == MEASURED


def test_the_recipe_in_train_does_not_bear_on_another_drafters_length():
    published = Scenario().changed({"serving.drafter": "deepseek-ai/dspark_qwen3_4b_block7", LENGTH: 1.4})
    assert outdated(published.changed({"drafter.layers": 2, "data.samples": 500})) == []


def test_a_pilot_stays_current_and_remembers_its_recipe():
    shallow = MEASURED.changed({"drafter.layers": 1})
    assert PILOT not in outdated(shallow)
    assert as_measured(shallow, PILOT).drafter.layers == 5


def test_a_log_outlives_a_change_of_load_which_its_speeds_must_heed():
    busier = Scenario().changed({"serving.log": "accept len: 2.5"}).changed({"serving.users": 8})
    assert (outdated(busier), drift(busier, "serving.log")) == ([], {"serving.users": "load"})


def test_links_and_files_keep_the_setup():
    moved = MEASURED.changed(preset_changes("Qwen/Qwen3-8B"))
    assert read_permalink(write_permalink(moved)) == read_scenario(write_scenario(moved)) == moved
    assert as_measured(moved, PLAIN).target == MEASURED.target
    assert outdated(moved.changed({"measured.setups": ""})) == []


def test_the_notice_says_what_changed_and_clears_only_its_own():
    moved = MEASURED.changed({"serving.users": 8, "serving.device": "h200", "training.count": 4})
    [notice] = outdated_notices(moved, "serving")
    assert "baseline speed and speed with the drafter before the hardware and load changed" in notice_text(notice)
    assert outdated(moved.changed(notice.changes)) == [STEP]
    usable = without_outdated(moved)
    assert [usable.value(path) for path in (PLAIN, FASTER, STEP, LENGTH)] == [None, None, None, 3]


def test_every_setup_names_real_inputs():
    named = {
        name for path, kind in MEASUREMENTS.items() for name in (path, *kind.setup, *kind.carried, *kind.companions)
    }
    assert named <= set(PATHS)
