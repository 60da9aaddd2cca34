import json

import pytest

from dspark_calc import Scenario, preset_changes, target_of
from dspark_calc.acceptance.fitted import EVIDENCE, FITTED
from dspark_calc.acceptance.runs import measured_runs
from dspark_calc.accuracy.acceptance import scored_runs, summaries
from dspark_calc.accuracy.acceptance_fit import fit
from dspark_calc.accuracy.acceptance_reports import fit_evidence, without_source
from dspark_calc.accuracy.scoring import score
from dspark_calc.forward import target_network
from dspark_calc.serving.drafters import estimate_of, served_drafter
from tools.fit_acceptance import fitted


@pytest.mark.slow
def test_the_constants_are_those_that_the_runs_give():
    assert FITTED._asdict() == pytest.approx(fitted(), abs=0.002)


def test_a_source_that_is_left_out_takes_its_pairs_with_it():
    assert fit("dflash-paper").thinking_shift == 0 > FITTED.thinking_shift


def test_the_levels_are_those_that_the_reports_give():
    shipped, refitted = EVIDENCE.get(), fit_evidence()
    assert (shipped.levels, shipped.doubts) == (
        pytest.approx(refitted.levels, abs=0.002),
        pytest.approx(refitted.doubts, abs=0.002),
    )
    assert shipped.measured_by_others == refitted.measured_by_others


def test_a_source_that_is_left_out_takes_its_reports_with_it():
    def estimate():
        scenario = Scenario().changed(
            {**preset_changes("Qwen3-32B"), "serving.drafter": "RedHatAI/Qwen3-32B-speculator.eagle3"}
        )
        target = target_of(scenario.target)
        return estimate_of(scenario, target, served_drafter(scenario, target, target_network(target)))

    with without_source("https://github.com/tomasruizt/another-repository"):
        without = estimate()
    assert (estimate().evidence, without.evidence) == ("others", "inferred")
    assert estimate().length != without.length


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runs", "most_error", "least_in_range"),
    [
        ("all", 0.125, 0.8),
        ("small", 0.135, 0.8),
        ("all_by_defaults", 0.125, 0.8),
        ("small_by_defaults", 0.135, 0.8),
        ("dspark", 0.07, 0.8),
        ("eagle3", 0.135, 0.8),
        # A third of these were trained on answers that are not the target's, which the estimate assumes away.
        ("dflash", 0.225, 0.7),
        ("existing", 0.12, 0.8),
        ("published", 0.135, 0.8),
        ("inferred", 0.175, 0.7),
        ("mtp", 0.08, 0.8),
        ("draft_model", 0.11, 0.8),
    ],
)
def test_the_estimate_holds_on_sources_that_it_was_not_fitted_to(runs, most_error, least_in_range):
    summary = summaries()[runs]
    assert summary.median_error < most_error
    assert summary.share_in_range >= least_in_range
    assert summary.median_width < 2


@pytest.mark.slow
def test_dflash_trained_on_its_targets_answers_holds_too():
    own = score(each.prediction for each in scored_runs() if each.run.method.id == "dflash" and each.run.own_answers)
    assert own.median_error < 0.2 and own.share_in_range >= 0.8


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
