"""Which speculative-decoding drafter to use, what training one costs, and whether it is faster and pays back.

Build a `Scenario`, change it with `Scenario.changed`, and give it to `decide` or a `plan_` function.
"""

from typing import TYPE_CHECKING

from dspark_calc.core.lazy import exports

if TYPE_CHECKING:
    from dspark_calc.core.errors import InputError as InputError
    from dspark_calc.decision import decide as decide
    from dspark_calc.drafter import config_changes as config_changes
    from dspark_calc.drafter import plan_drafter as plan_drafter
    from dspark_calc.drafter import preset_changes as preset_changes
    from dspark_calc.ledger import ledger_of as ledger_of
    from dspark_calc.loading.checkpoints import read_checkpoint as read_checkpoint
    from dspark_calc.loading.data_files import read_data_set as read_data_set
    from dspark_calc.loading.files import config_file_changes as config_file_changes
    from dspark_calc.loading.files import model_changes as model_changes
    from dspark_calc.loading.files import open_scenario as open_scenario
    from dspark_calc.payback import plan_payback as plan_payback
    from dspark_calc.render.jsonable import as_json as as_json
    from dspark_calc.scenario import Scenario as Scenario
    from dspark_calc.scenario.document import read_scenario as read_scenario
    from dspark_calc.scenario.document import write_scenario as write_scenario
    from dspark_calc.scenario.permalink import read_permalink as read_permalink
    from dspark_calc.scenario.permalink import write_permalink as write_permalink
    from dspark_calc.serving import plan_serving as plan_serving
    from dspark_calc.target import summarize_target as summarize_target
    from dspark_calc.target import target_of as target_of
    from dspark_calc.training import compare_training as compare_training
    from dspark_calc.training import find_fixes as find_fixes
    from dspark_calc.training import plan_training as plan_training
    from dspark_calc.training import samples_within_limits as samples_within_limits
    from dspark_calc.training.launch import launch_plan as launch_plan

_HOMES = {
    "InputError": "core.errors",
    "Scenario": "scenario",
    "as_json": "render.jsonable",
    "compare_training": "training",
    "config_changes": "drafter",
    "config_file_changes": "loading.files",
    "decide": "decision",
    "find_fixes": "training",
    "launch_plan": "training.launch",
    "ledger_of": "ledger",
    "model_changes": "loading.files",
    "open_scenario": "loading.files",
    "plan_drafter": "drafter",
    "plan_payback": "payback",
    "plan_serving": "serving",
    "plan_training": "training",
    "preset_changes": "drafter",
    "read_checkpoint": "loading.checkpoints",
    "read_data_set": "loading.data_files",
    "read_permalink": "scenario.permalink",
    "read_scenario": "scenario.document",
    "samples_within_limits": "training",
    "summarize_target": "target",
    "target_of": "target",
    "write_permalink": "scenario.permalink",
    "write_scenario": "scenario.document",
}
__all__ = list(_HOMES)
__getattr__ = exports(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
