import json
from dataclasses import replace
from statistics import fmean

import pytest

from dspark_calc import plan_serving
from dspark_calc.accuracy import contests
from dspark_calc.accuracy.acceptance_reports import without_source
from dspark_calc.accuracy.serving import constants_without, far_misses, plain_scores, slowdowns, speedup_scores, swept
from dspark_calc.accuracy.serving_runs import host_runs, modelled_runs, other_runs, plain_runs
from dspark_calc.catalog import load
from dspark_calc.forward.constants import FITTED
from dspark_calc.render.blocks import Section
from dspark_calc.serving import quick_plan
from dspark_calc.views.accuracy.serving import serving_headline, serving_sections
from tools import fit_serving

ROWS = {row["id"]: row for row in load("serving_runs")["runs"]}


def test_the_median_errors_with_each_source_left_out():
    plain = plain_scores()
    assert plain["all"]["tpot_seconds"].median_error <= 0.12
    assert plain["all"]["tokens_per_second"].median_error <= 0.15
    assert plain["host_well_described"]["tpot_seconds"].median_error <= 0.15
    assert speedup_scores()["stated_length"][0].median_error <= 0.16
    assert speedup_scores()["draft_model"][0].median_error <= 0.2
    assert abs(speedup_scores()["several_users"][0].bias) <= 0.1


def test_our_best_k_loses_little_against_sources_that_swept_it():
    assert fmean(each.regret for each in swept()) <= 0.03


def test_the_advice_beats_every_rule_of_thumb_and_its_range_mostly_holds():
    ours, *rules = contests.picks().values()
    assert ours.mean_regret < min(rule.mean_regret for rule in rules)
    scores = contests.speedup_scores()["all"]
    assert (scores.median_error <= 0.17, scores.share_in_range >= 0.75, scores.median_width <= 1.95) == (True,) * 3


def test_no_slowdown_with_a_stated_length_is_called_faster():
    assert len(slowdowns()) >= 8
    assert [each.run.id for each in slowdowns() if plan_serving(each.run.scenario).verdict == "faster"] == []


@pytest.mark.slow
def test_the_shipped_constants_are_the_fit_and_each_source_is_scored_by_a_fit_without_it():
    passes, rounds = fit_serving.fits()
    assert rounds.constants == pytest.approx(FITTED, rel=0.02)
    for fit, group in ((passes, "inferencex"), (rounds, "xuhuan")):
        afresh = fit_serving.Fit([run for run in fit.runs if run.group != group], fit.names, FITTED).constants
        assert afresh != pytest.approx(FITTED, rel=0.05)
        assert constants_without(group) == pytest.approx(afresh, rel=0.05)


def test_the_fit_finds_constants_that_made_the_data():
    true = FITTED._replace(server_round_seconds=0.003, state_block_seconds=1e-5)
    runs = [run for run in fit_serving.fitted_speedups() if run.collection == "speedups"]
    made = [replace(run, speedup=run.predict(true), plain_tokens_per_second=None) for run in runs]
    found = fit_serving.Fit(made, ["server_round_seconds", "state_block_seconds"], FITTED).constants
    assert found == pytest.approx(true, rel=0.05)


def test_a_contest_is_scored_without_its_authors_runs():
    def author(address):
        return address.split("/")[3]

    groups = {author(run.source): run.group for run in fit_serving.fitted_speedups() if "/blob/" in run.source}
    for contest in contests.contests():
        if "/blob/" in contest.source and author(contest.source) in groups:
            assert contest.fitted_as == groups[author(contest.source)]
    contest = next(each for each in contests.contests() if each.fitted_as == "lichen")
    shipped = replace(contest, fitted_as="").predicted(contest.entries[0]).predicted.middle
    assert contest.predicted(contest.entries[0]).predicted.middle != pytest.approx(shipped, rel=0.005)


def test_what_is_scored_is_what_serve_answers():
    compared = 0
    for run in modelled_runs():
        with without_source(run.source):
            plan = quick_plan(run.scenario)
        if plan.fits:
            compared += 1
            is_whole = run.speed_basis == "whole"
            assert (plan.answer_speedup if is_whole else plan.speedup) == pytest.approx(run.predict(FITTED)), run.id
    for run in (*plain_runs(), *host_runs()):
        if run.load != "saturated" and (plain := quick_plan(run.scenario).plain):
            compared += 1
            tpot = plain.tpot_seconds if run.load == "closed_loop" else 1 / plain.tokens_per_second_per_user
            assert tpot == pytest.approx(run.predict(FITTED).tpot_seconds), run.id
    assert compared > 280


def test_the_view_lists_every_run_with_its_address_and_names_the_worst():
    inner = {each.id: each for section in serving_sections() for each in section.blocks if isinstance(each, Section)}
    counts = {
        ("serving-runs", "draft-model-runs"): len(modelled_runs()),
        ("serving-unmodelled",): len(other_runs()),
        ("plain-runs", "host-runs"): len(plain_runs()) + len(host_runs()),
    }
    for ids, count in counts.items():
        assert sum(row.cells[0].href.startswith("https://") for id in ids for row in inner[id].blocks[0].rows) == count
    assert far_misses()[0].run.model in serving_headline()


def test_the_catalog_agrees_with_the_reference_data(shared):
    def read(name):
        return json.loads((shared / "data" / f"{name}.json").read_bytes())

    for run in (*read("serving-runs")["runs"], *read("speedup-runs")["runs"], *read("draft-model-runs")):
        if "address not recorded" in run["source"]:
            assert run["id"] not in ROWS
        else:
            assert ROWS[run["id"]]["speedup"] == pytest.approx(run["speedup"], abs=0.001)
    speeds = {run.id: 1 / run.measured.tpot_seconds for run in host_runs()}
    for run in read("host-memory-runs"):
        assert speeds[run["id"]] == pytest.approx(run.get("plain_tps") or fmean(run["plain_tps_range"]))
