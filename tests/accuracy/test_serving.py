import json
from dataclasses import replace

import pytest

from dspark_calc import plan_serving
from dspark_calc.accuracy.serving import (
    constants_without,
    far_misses,
    plain_summaries,
    scored_runs,
    slowdowns,
    summaries,
)
from dspark_calc.accuracy.serving_runs import modelled_runs, other_runs, plain_runs
from dspark_calc.catalog import load
from dspark_calc.forward.constants import FITTED
from dspark_calc.render.blocks import Section
from dspark_calc.serving.ranges import SPEEDUP_SPREAD
from dspark_calc.views.accuracy_serving import serving_headline, serving_sections
from tools import fit_serving

ROWS = {row["id"]: row for row in load("serving_runs")["runs"]}


def test_the_median_errors_with_each_source_left_out():
    plain = plain_summaries()["all"]
    assert plain["tpot_seconds"].median <= 0.15
    assert plain["tokens_per_second"].median <= 0.16
    assert summaries()["stated_length"].median <= 0.15


def test_a_range_of_2_2_to_1_holds_four_in_five():
    summary = summaries()["stated_length"]
    assert SPEEDUP_SPREAD**2 <= 2.2
    assert summary.in_range >= 0.8 * summary.runs


def test_no_slowdown_with_a_stated_length_is_called_faster():
    assert len(slowdowns()) >= 8
    assert [each.run.id for each in slowdowns() if plan_serving(each.run.scenario).verdict == "faster"] == []


def test_every_far_miss_has_a_likely_cause():
    assert far_misses()
    assert [each.run.id for each in far_misses() if "likely_cause" not in ROWS[each.run.id]] == []


@pytest.mark.slow
def test_the_shipped_constants_are_the_fit():
    assert fit_serving.fit_to_all() == pytest.approx(FITTED, rel=0.02)


@pytest.mark.parametrize("group", ["apertus", "inferencex"])
def test_a_source_is_scored_by_a_fit_without_it(group):
    left_out = constants_without(group)
    assert left_out != FITTED
    assert FITTED._replace(**fit_serving.fit_without(group, FITTED)) == pytest.approx(left_out, rel=0.02)


def test_every_fitted_source_has_its_own_left_out_fit():
    groups = {run.group for run in (*plain_runs(), *fit_serving.fitted_speedups())}
    assert groups == load("serving_fit_left_out").keys()
    assert all(each.speedup.middle == each.run.predict(constants_without(each.run.group)) for each in scored_runs())


def test_the_fit_finds_constants_that_made_the_data():
    true = FITTED._replace(server_round_seconds=0.003, rollback_steps=0.4)
    made = [replace(run, speedup=run.predict(true)) for run in fit_serving.fitted_speedups()]

    def misses(run, constants):
        yield next(fit_serving.speedup_misses(run, constants))

    found = fit_serving.fit(made, misses, {"server_round_seconds": 0.001, "rollback_steps": 0.2}, FITTED)
    assert list(found.values()) == pytest.approx([0.003, 0.4], rel=0.03)


def test_what_is_scored_is_what_serve_answers():
    compared = 0
    for run in modelled_runs():
        anchored = run.scenario.changed({"serving.plain_tokens_per_second": run.plain_tokens_per_second})
        if plan_serving(run.scenario).fits:
            compared += 1
            assert plan_serving(run.scenario).speedup == pytest.approx(run.predict(FITTED)), run.id
            assert plan_serving(anchored).speedup == pytest.approx(run.predict(FITTED, anchored=True)), run.id
    for run in plain_runs():
        if run.load == "closed_loop" and (plain := plan_serving(run.scenario).plain):
            compared += 1
            assert (plain.tpot_seconds, plain.tokens_per_second, plain.first_token_seconds) == pytest.approx(
                run.predict(FITTED)
            )
    assert compared > 190


def test_the_view_lists_every_run_with_its_address_and_names_the_worst():
    inner = {each.id: each for section in serving_sections() for each in section.blocks if isinstance(each, Section)}
    counts = {"serving-runs": len(modelled_runs()), "serving-unmodelled": len(other_runs()), "plain-runs": 198}
    for id, count in counts.items():
        assert sum(row.cells[0].href.startswith("https://") for row in inner[id].blocks[0].rows) == count
    assert far_misses()[0].run.model in serving_headline()


def test_the_catalog_agrees_with_the_reference_data(shared):
    for name in ("serving-runs", "speedup-runs"):
        for run in json.loads((shared / "data" / f"{name}.json").read_bytes())["runs"]:
            if "address not recorded" in run["source"]:
                assert run["id"] not in ROWS
            else:
                assert ROWS[run["id"]]["speedup"] == pytest.approx(run["speedup"], abs=0.001)
