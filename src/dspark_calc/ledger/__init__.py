"""The ledger: every tensor of a planned, bundled, published or real drafter, accounted for."""

from typing import TYPE_CHECKING

from dspark_calc.core.lazy import exports

if TYPE_CHECKING:
    from dspark_calc.ledger.model import Ledger as Ledger
    from dspark_calc.ledger.sources import added_drafter as added_drafter
    from dspark_calc.ledger.sources import added_method as added_method
    from dspark_calc.ledger.sources import bundled_drafter as bundled_drafter
    from dspark_calc.ledger.sources import id_of as id_of
    from dspark_calc.ledger.sources import ledger_drafter as ledger_drafter
    from dspark_calc.ledger.sources import ledger_of as ledger_of
    from dspark_calc.ledger.sources import method_of as method_of

_SOURCES = ("added_drafter", "added_method", "bundled_drafter", "id_of", "ledger_drafter", "ledger_of", "method_of")
_HOMES = {"Ledger": "model"} | dict.fromkeys(_SOURCES, "sources")
__all__ = list(_HOMES)
__getattr__ = exports(__name__, _HOMES)
