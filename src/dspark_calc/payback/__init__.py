"""Payback: saved waiting time and freed GPU time against what the drafter costs, in the user's currency."""

from dspark_calc.payback.plan import PaybackPlan, net_value, plan_payback, requests_to_repay

__all__ = ["PaybackPlan", "net_value", "plan_payback", "requests_to_repay"]
