"""The options side by side, and the better setups."""

from collections.abc import Sequence
from dataclasses import replace

from dspark_calc.core.results import Range
from dspark_calc.decision import Decision, Option
from dspark_calc.decision.options import ABSENT, NOT_IN_ENGINE
from dspark_calc.decision.setups import Setup
from dspark_calc.render import formats
from dspark_calc.render.blocks import Action, Block, Cell, Paragraph, Row, Table
from dspark_calc.scenario import Scenario
from dspark_calc.views.decide import words
from dspark_calc.views.serving_words import price, price_span, shows_prices, speed, times, times_range

_MOST_SHOWN = {"published": 3, "draft_model": 2}


def leading(scenario: Scenario, decision: Decision) -> list[Option]:
    """The pick comes first."""
    behind = {option.id for option in trailing(scenario, decision)}
    shown = (each for each in decision.options if each.id not in behind and not each.is_lacking)
    return sorted(shown, key=lambda each: each.id != decision.recommended)


def trailing(scenario: Scenario, decision: Decision) -> list[Option]:
    """The catalog's drafters behind the best few of their kind. What the user added or measured is never among them."""
    own = {decision.recommended, "ledger", scenario.serving.drafter, *(scenario.ledger.added or ())}
    behind = []
    for kind, most in _MOST_SHOWN.items():
        options = [option for option in decision.options if option.kind == kind and not option.is_lacking]
        behind += [each for each in options[1:most] if each.gain <= 1] + options[most:]
    return [each for each in behind if each.id not in own and each.basis != "measured"]


def options_blocks(scenario: Scenario, decision: Decision, *, is_first: bool, awaits_recipes: bool) -> list[Block]:
    if decision.why == "cannot_serve":
        return []
    table = options_table(scenario, decision, leading(scenario, decision), price_ranges=not is_first)
    if awaits_recipes:
        table = replace(table, rows=[*table.rows, Row(["Train your own", "Searching…"], unavailable=True)])
    reasons = [each.reason for each in decision.options if each.reason and each.reason.code == NOT_IN_ENGINE]
    methods = ", ".join(dict.fromkeys(str(reason.facts["method"]) for reason in reasons))
    kinds = {each.kind for each in decision.options if not (each.reason and each.reason.code == ABSENT)}
    notes = [
        f"The model is {words.setting_text(decision.choice.outcome)}.",
        words.prices_text(scenario) if shows_prices(scenario) else "",
        "" if kinds & {"mtp", "bundled"} else "This model has no MTP layer.",
        "" if kinds & {"published", "bundled"} else "We know of no published drafter for it.",
        f"Left out, as {reasons[0].facts['engine']} lacks them: {methods}." if reasons else "",
    ]
    return [table, Paragraph(" ".join(filter(None, notes)), quiet=True)]


def options_table(
    scenario: Scenario, decision: Decision, options: Sequence[Option], *, marked: bool = True, price_ranges: bool = True
) -> Table:
    pick = decision.recommended if marked and decision.meets_floor else None
    rows = [_row(scenario, option, option.id == pick, price_ranges) for option in options]
    return Table("", ["Option", "Whole answer", *_outcome_columns(scenario)], rows)


def _outcome_columns(scenario: Scenario) -> list[str]:
    inputs, is_priced = scenario.serving, shows_prices(scenario)
    at_floor = " at floor" * bool(inputs.min_tokens_per_second)
    first = f"Per M tokens{at_floor}" if is_priced else f"Tokens/s{at_floor}"
    return [first, *["A month" if is_priced else "Replicas"] * bool(inputs.requests_per_day)]


def _outcome_cells(scenario: Scenario, option: Option, price_ranges: bool = True) -> list[Cell]:
    inputs, fleet, is_priced = scenario.serving, option.capacity, shows_prices(scenario)
    if fleet is None:
        slow = Cell("too slow", tone="bad", detail=f"{words.lone_speed(option)} tokens/s at best")
        return [slow, *[Cell("")] * bool(inputs.requests_per_day)]
    floor = inputs.min_tokens_per_second
    users = f"{formats.plural(fleet.users, 'user')} a replica" if floor else ""
    if is_priced:
        ends = option.outcome.price_range if price_ranges and not floor else None
        cells = [Cell(price(option.price), detail=users or price_span(ends))]
    else:
        rate = fleet.tokens_per_second_per_user if floor else option.outcome.tokens_per_second_per_user
        cells = [Cell(speed(rate or 0, measured=option.basis == "measured"), detail=users)]
    if fleet.replicas:
        replicas = formats.plural(fleet.replicas, "replica")
        cells.append(Cell(price(fleet.usd_per_month), detail=replicas) if is_priced else Cell(f"{fleet.replicas:,}"))
    return cells


def _row(scenario: Scenario, option: Option, recommended: bool, price_ranges: bool) -> Row:
    if not (option.speedup and option.speedup_low and option.speedup_high):
        return Row([words.name(option), formats.notice_text(option.reason) if option.reason else ""], unavailable=True)
    gain = Range(option.speedup_low, option.speedup, option.speedup_high)
    spread = times_range(gain.low, gain.high) if gain.low < gain.high else ""
    cells = [
        Cell(words.name_and_cost(option), detail=_detail(option)),
        Cell(times(gain.middle, 2), tone="bad" if gain.middle < 1 else "neutral", detail=spread, range=gain),
        *_outcome_cells(scenario, option, price_ranges),
    ]
    action = Action("Use", option.changes, view="train" if option.is_paid else "serve", option=option.id)
    return Row(cells, None if option.kind == "existing" else action, recommended=recommended)


def _detail(option: Option) -> str:
    plan = option.outcome
    basis = "As you entered it" if option.kind == "existing" else option.basis.capitalize()
    host = f"; {formats.plural(plan.host_layers, 'layer')} on the host" if plan.host_layers else ""
    if not option.draft_tokens:
        return basis + host
    acceptance = plan.acceptance
    source = {"publisher": " by its publisher", "inferred": ", inferred"}.get(acceptance.evidence, "")
    source = (
        ""
        if acceptance.is_measured or option.is_paid
        else " on your data"
        if acceptance.basis == "replayed"
        else source
    )
    what = words.amount_text(option) if option.recipe else plan.drafter.method.label if option.id != option.kind else ""
    length = f"k = {option.draft_tokens}, length {acceptance.length:.1f}{source}"
    return f"{basis}. {'; '.join(filter(None, [what, length]))}{host}"


def setups_blocks(scenario: Scenario, decision: Decision) -> list[Block]:
    if not decision.setups:
        return []
    title = "A better setup" if decision.meets_floor else "A setup that works"
    rows = [
        Row(
            [
                _setup_cell(scenario, decision, setup),
                _gain_cell(decision, setup),
                *_outcome_cells(scenario, setup.option),
            ],
            Action("Apply", setup.changes),
        )
        for setup in decision.setups
    ]
    return [Table("", [title, "Gain", *_outcome_columns(scenario)], rows)]


def _setup_cell(scenario: Scenario, decision: Decision, setup: Setup) -> Cell:
    span = price_span(setup.option.outcome.price_range) if shows_prices(scenario) else ""
    details = [
        "" if setup.recommended == decision.recommended else f"With {words.phrase(setup.option)}.",
        "Can alter the answers: check their quality." if setup.may_alter_answers else "",
        f"{span} for a million tokens." if scenario.serving.min_tokens_per_second and span else "",
    ]
    return Cell(words.capitalized(words.setup_text(scenario, setup)), detail=" ".join(filter(None, details)))


def _gain_cell(decision: Decision, setup: Setup) -> Cell:
    if not (decision.meets_floor and setup.gain):
        return Cell("meets your floor" if decision.choice.available else "it runs")
    if decision.ranked_by == "speed":
        return Cell(times(setup.gain, 2), detail="the speed")
    what = "the monthly cost" if setup.option.outcome.replicas else "a token's cost"
    return Cell(f"−{formats.percent(1 - 1 / setup.gain)}", detail=f"of {what}")
