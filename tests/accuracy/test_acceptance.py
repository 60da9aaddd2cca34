import json

import pytest

from dspark_calc.acceptance.fitted import FITTED
from dspark_calc.acceptance.runs import measured_runs
from dspark_calc.accuracy.acceptance import summaries
from dspark_calc.accuracy.acceptance_fit import fit
from tools.fit_acceptance import fitted


@pytest.mark.slow
def test_the_constants_are_those_that_the_runs_give():
    assert FITTED._asdict() == pytest.approx(fitted(), abs=0.002)


def test_a_source_that_is_left_out_takes_its_pairs_with_it():
    assert fit("dflash-paper").thinking_shift == 0 > FITTED.thinking_shift


@pytest.mark.slow
@pytest.mark.parametrize("runs", ["all", "small", "all_by_defaults", "small_by_defaults"])
def test_the_estimate_holds_on_sources_that_it_was_not_fitted_to(runs):
    summary = summaries()[runs]
    assert summary.median_error < min(0.135, summary.papers_median_error)
    assert summary.in_range >= 0.8 * summary.runs
    assert summary.most_width <= 2


@pytest.mark.slow
@pytest.mark.parametrize("runs", ["pilot_to_epochs", "pilot_to_samples"])
def test_a_pilot_halves_the_error(runs):
    assert summaries()[runs].median_error < summaries()["all"].median_error / 2


def test_the_catalog_holds_every_sound_run_of_the_reference_data(shared):
    rows = json.loads((shared / "data/acceptance-runs.json").read_bytes())["runs"]
    sound = [row for row in rows if row["status"] == "ok" and row["domain"] != "other"]
    assert sorted((run.samples, run.epochs, run.benchmark, run.length) for run in measured_runs()) == sorted(
        (row["samples"], row["epochs"], row["benchmark"], round(row["accepted_length"], 2)) for row in sound
    )
