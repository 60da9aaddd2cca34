"""The configs and commands that run a scenario in its trainer."""

from importlib import import_module

from dspark_calc.core.errors import InputError
from dspark_calc.scenario import Scenario
from dspark_calc.training import trainers
from dspark_calc.training.launch.model import LaunchFile, LaunchPlan, Setting, Step
from dspark_calc.training.plan import plan_training

__all__ = ["LaunchFile", "LaunchPlan", "Setting", "Step", "launch_plan"]


def launch_plan(scenario: Scenario) -> LaunchPlan:
    """Refuses the rule of thumb, which is no program."""
    if scenario.training.trainer not in trainers.TRAINERS:
        raise InputError(
            "The rule of thumb is an estimate with nothing to run. Choose a real trainer to get its commands.",
            "training.trainer",
        )
    launch = import_module(f"{trainers.__name__}.{scenario.training.trainer}.launch")
    plan: LaunchPlan = launch.plan(plan_training(scenario))
    return plan
