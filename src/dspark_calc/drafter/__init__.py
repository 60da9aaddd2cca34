"""The drafter: its method, its shape for a target, and its tensors."""

from dspark_calc.drafter.configs import config_changes, preset_changes, target_changes
from dspark_calc.drafter.model import Drafter, Method
from dspark_calc.drafter.plan import plan_drafter
from dspark_calc.drafter.published import planned_drafter

__all__ = ["Drafter", "Method", "config_changes", "plan_drafter", "planned_drafter", "preset_changes", "target_changes"]
