from dspark_calc.training.amount import amount_of as budget_of

__all__ = ["budget_of"]
