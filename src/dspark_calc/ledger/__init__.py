"""The ledger: every tensor of a planned, bundled, published or real drafter, accounted for."""

from dspark_calc.ledger.model import Ledger
from dspark_calc.ledger.sources import added_drafter, added_method, bundled_drafter, ledger_drafter, ledger_of

__all__ = ["Ledger", "added_drafter", "added_method", "bundled_drafter", "ledger_drafter", "ledger_of"]
