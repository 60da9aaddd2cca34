"""The ways of drafting, one module each."""

from collections.abc import Mapping

from dspark_calc.drafter.methods import dflash, draft_model, dspark, eagle3, mtp, ngram
from dspark_calc.drafter.model import Method

NO_DRAFTER = Method(id="none", label="No drafter", passes="none", usual_draft_tokens=0, most_draft_tokens=0)
METHODS: Mapping[str, Method] = {
    method.id: method
    for method in (*(each.METHOD for each in (dspark, dflash, eagle3, mtp, draft_model, ngram)), NO_DRAFTER)
}

__all__ = ["METHODS", "NO_DRAFTER", "Method"]
