from dspark_calc.training.recipes import Setup

__all__ = ["Setup"]
