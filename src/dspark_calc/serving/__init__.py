"""Serving: the speed, capacity and cost that a drafter gives on a cluster and under a load."""

from dspark_calc.serving.measured import measured_drafters
from dspark_calc.serving.plan import existing_plan, plan_serving, quick_plan
from dspark_calc.serving.result import ServingPlan

__all__ = ["ServingPlan", "existing_plan", "measured_drafters", "plan_serving", "quick_plan"]
