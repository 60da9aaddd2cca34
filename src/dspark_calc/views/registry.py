"""The page's views: their names, the form cards that each shows, and where its report comes from.

The page opens on the first.
"""

from importlib import import_module
from typing import NamedTuple

from dspark_calc.render.blocks import Card, Report
from dspark_calc.scenario import Scenario


class View(NamedTuple):
    title: str
    sections: tuple[str, ...]
    """The scenario sections whose inputs it shows."""
    cards: tuple[Card, ...] = ()
    """Cards of its own after those, with inputs picked from any section."""
    intro: str = ""


def _inputs(section: str, names: str) -> list[str]:
    return [f"{section}.{name}" for name in names.split()]


_QUESTIONS = (
    Card(
        "Hardware and engine",
        _inputs("serving", "device memory_size count engine weight_format host_memory_gb host_bandwidth_gb_s"),
        _inputs("serving", "replicas split link target_bits kv_bits host_layers gpu_usd_per_hour")
        + _inputs("serving", "adaptive_verification existing_speedup"),
    ),
    Card(
        "Traffic",
        _inputs("serving", "workload language users prompt_tokens answer_tokens requests_per_day"),
        _inputs("serving", "cached_prompt_share thinking temperature"),
    ),
    Card(
        "Goal, budget and data",
        [
            "decide.goal",
            "serving.min_tokens_per_second",
            "training.budget_usd",
            *_inputs("decide", "samples_available own_answers"),
            "data.html",
        ],
        _inputs("training", "deadline_days ownership device count disk_tb"),
    ),
    Card("More drafters", ["add_drafter.html"], folded=True),
)
_VOLUME = Card("Traffic", ["serving.requests_per_day"])
_INTRO = (
    "A drafter is a small model that guesses the next few tokens, so that your LLM can check them all in one pass: "
    "the same answers, often sooner."
)
VIEWS = {
    "decide": View("Decide", ("target",), _QUESTIONS, _INTRO),
    "train": View("Train", ("target", "data", "drafter", "training")),
    "drafter": View("Drafter", ("target", "ledger", "drafter")),
    "serve": View("Serve", ("target", "serving")),
    "payback": View("Payback", ("target", "payback"), (_VOLUME,)),
    "accuracy": View("Accuracy", ()),
}


def report_of(view: str, scenario: Scenario) -> Report:
    # Importing a view on first use keeps the others out of the page's start-up.
    report: Report = import_module(f"dspark_calc.views.{view}").report(scenario)
    return report
