"""Which drafter to use, if any: every option on one footing, and the advice that follows."""

from collections.abc import Callable

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.core.results import Notice
from dspark_calc.decision.advice import Decision, advise, search
from dspark_calc.decision.options import Option, free_options
from dspark_calc.decision.ranking import best_free, ranked
from dspark_calc.scenario import Scenario

__all__ = ["Decision", "Option", "advise", "best_free", "decide", "free_options", "option_named", "ranked", "search"]


def decide(scenario: Scenario) -> Decision:
    return next(filter(None, search(scenario, free_options(scenario))))


def option_named(scenario: Scenario, id: str, in_words: Callable[[Notice], str]) -> Option:
    """The recipes are searched only for an id that no free option has."""
    options = {option.id: option for option in free_options(scenario)}
    if id not in options:
        options = {option.id: option for option in decide(scenario).options}
    if id not in options or not options[id].available:
        usable = ", ".join(option.id for option in options.values() if option.available)
        reason = options[id].reason if id in options else None
        cause = f"cannot be used here. {in_words(reason)}" if reason else "is no option here."
        raise InputError(f"{quoted(id)} {cause}" + f" Those that can be used: {usable}." * bool(usable))
    return options[id]
