"""What it takes to train a drafter: memory, disk, time and money, and what to change where it does not fit."""

from typing import TYPE_CHECKING

from dspark_calc.core.lazy import exports

if TYPE_CHECKING:
    from dspark_calc.training.compare import Alternative as Alternative
    from dspark_calc.training.compare import Comparison as Comparison
    from dspark_calc.training.compare import compare_training as compare_training
    from dspark_calc.training.fixes import Fix as Fix
    from dspark_calc.training.fixes import find_fixes as find_fixes
    from dspark_calc.training.plan import TrainingPlan as TrainingPlan
    from dspark_calc.training.plan import plan_training as plan_training
    from dspark_calc.training.sweeps import Allowance as Allowance
    from dspark_calc.training.sweeps import samples_within_limits as samples_within_limits

_HOMES = {
    "Allowance": "sweeps",
    "Alternative": "compare",
    "Comparison": "compare",
    "Fix": "fixes",
    "TrainingPlan": "plan",
    "compare_training": "compare",
    "find_fixes": "fixes",
    "plan_training": "plan",
    "samples_within_limits": "sweeps",
}
__all__ = list(_HOMES)
__getattr__ = exports(__name__, _HOMES)
