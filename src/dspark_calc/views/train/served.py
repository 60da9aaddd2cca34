"""What the planned drafter would do on Serve's hardware, at its predicted accepted length."""

from dspark_calc.core.errors import InputError
from dspark_calc.core.results import Changes, Notice
from dspark_calc.scenario import Scenario, as_edit
from dspark_calc.serving import ServingPlan, quick_plan
from dspark_calc.serving.drafters import drafter_kind
from dspark_calc.target import Target
from dspark_calc.views.serving_words import load, times


def serving_changes(scenario: Scenario) -> Changes:
    """Those that make Serve show the drafter that Train plans."""
    changes: dict[str, object] = {"serving.drafter": "planned"}
    if scenario.serving.drafter not in ("auto", "planned"):
        changes |= {"serving.draft_tokens": None, "serving.drafter_bits": None}
    return as_edit(scenario, changes)


def served_plan(scenario: Scenario) -> ServingPlan | None:
    """None where Serve refuses its own inputs, which is for Serve to say."""
    try:
        return quick_plan(scenario.changed(serving_changes(scenario)))
    except InputError:
        return None


def free_drafter_notices(scenario: Scenario, target: Target) -> list[Notice]:
    if drafter_kind(scenario, target) == "planned":
        return []
    wording = "Serve and Payback are on another option, and count none of this bill."
    return [Notice("serving_another", "note", wording, {}, "Serve this one", serving_changes(scenario))]


def speedup_phrase(served: ServingPlan | None) -> str:
    if served is None or served.answer_speedup is None:
        return ""
    if not served.runs:
        return f", but {served.deployment.engine.name} cannot serve it as entered: see Serve"
    gain, accepted = times(served.answer_speedup), served.acceptance
    opening = ", and"
    if accepted.draft_tokens != served.drafter.block_size:
        opening = f". Served at k = {accepted.draft_tokens} it is {accepted.length:.1f}, and"
    if served.verdict == "faster":
        return f"{opening} answers come {gain} as fast {load(served)}"
    return f"{opening} that is {'a slowdown' if served.verdict == 'slower' else 'no sure gain'} {load(served)} ({gain})"
