"""Estimates of the accepted length from a scenario's inputs, and the order between two of them."""

from dataclasses import astuple

from dspark_calc.acceptance import estimate_length, existing_length
from dspark_calc.drafter import planned_drafter, preset_changes
from dspark_calc.drafter.published import published_of
from dspark_calc.scenario import Scenario
from dspark_calc.target import target_of
from dspark_calc.training.amount import amount_of

QWEN3_8B = Scenario().changed(preset_changes("Qwen/Qwen3-8B"))
DSPARK_8B = "deepseek-ai/dspark_qwen3_8b_block7"


def planned(changes, scenario=QWEN3_8B):
    scenario = scenario.changed(changes)
    return estimate_length(scenario, target_of(scenario.target), planned_drafter(scenario), amount_of(scenario))


def reused(changes, id=DSPARK_8B, scenario=QWEN3_8B):
    scenario = scenario.changed(changes)
    target = target_of(scenario.target)
    return existing_length(scenario, target, published_of(id, target))


def is_no_better(worse, better):
    """At the estimate, and at both ends of the range."""
    return all(low <= high + 1e-9 for low, high in zip(astuple(worse.length), astuple(better.length), strict=True))


def codes(estimate):
    return [notice.code for notice in estimate.notices]
