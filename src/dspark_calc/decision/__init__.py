"""Which drafter to use, if any: every option on one footing, and the advice that follows."""

from dspark_calc.core.errors import InputError, quoted
from dspark_calc.decision.advice import Decision, advise
from dspark_calc.decision.free import free_options
from dspark_calc.decision.options import Option
from dspark_calc.scenario import Scenario

__all__ = ["Decision", "Option", "advise", "decide", "free_options", "option_named"]


def decide(scenario: Scenario) -> Decision:
    # The page's first answer has only the free options, and need not wait for the search's modules.
    from dspark_calc.decision.paid import paid_options

    free = free_options(scenario)
    return advise(scenario, free, [step for step in paid_options(scenario, free) if isinstance(step, Option)])


def option_named(scenario: Scenario, id: str) -> Option:
    """The recipes are searched only for an id that no free option has."""
    options = {option.id: option for option in free_options(scenario)}
    if id not in options:
        options = {option.id: option for option in decide(scenario).options}
    if id not in options or not options[id].available:
        usable = ", ".join(option.id for option in options.values() if option.available) or "none"
        cause = "cannot be used here, and decide says why" if id in options else "is no option here"
        raise InputError(f"{quoted(id)} {cause}. Those that can be used: {usable}.")
    return options[id]
