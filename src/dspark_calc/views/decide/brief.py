"""The recommendation on one page, for someone who will not open the calculator."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from dspark_calc.decision import Decision, Option
from dspark_calc.render import formats
from dspark_calc.render.blocks import Bullets, Cell, Paragraph, Pieces, Row, Table
from dspark_calc.render.markdown import block_markdown, escaped
from dspark_calc.render.plain import Plain, plain_table
from dspark_calc.scenario import INPUTS, Scenario
from dspark_calc.scenario.payback import as_requests_per_day, has_own_volume
from dspark_calc.scenario.permalink import write_permalink
from dspark_calc.views.decide import answer, reasons, searched_decision, table, words
from dspark_calc.views.registry import VIEWS
from dspark_calc.views.serving_words import price, shows_prices

_MOST_RISKS, _MOST_WORDS_IN_A_RISK, _MOST_WORDS_IN_A_NAME = 3, 40, 8
_TERMS = (
    "“Whole answer” is its speed over that without a drafter. A replica is one running copy of the model. A drafter "
    "guesses k tokens at a time, and the accepted length is how many the model gains from each guess."
)
_RANGES = "An estimate can miss: about one published result in five fell outside such a range."


def brief_markdown(scenario: Scenario, page_address: str = "") -> Pieces[str]:
    decision = yield from searched_decision(scenario)
    name = _shortened(scenario.target.name, _MOST_WORDS_IN_A_NAME) or "a custom model"
    parts = [
        f"# Speculative decoding for {escaped(name)}",
        f"**{escaped(answer.sentence(scenario, decision))}**",
        escaped(VIEWS["decide"].intro),
    ]
    for title, blocks in _parts(scenario, decision):
        parts += [f"## {title}", *map(block_markdown, blocks)]
    link = page_address + write_permalink(scenario, "decide")
    where = "Open this scenario" if page_address else "To open this scenario, put this after the page's address"
    return "\n\n".join([*parts, f"{where}:", f"<{link}>" if page_address else f"`{link}`"]) + "\n"


def _parts(scenario: Scenario, decision: Decision) -> Iterator[tuple[str, list[Plain]]]:
    warnings = [formats.notice_text(each) for each in answer.notices(scenario, decision) if each.level != "note"]
    if decision.why == "cannot_serve":
        yield "Why", [Bullets(warnings)]
        return
    yield "Goal and cost", [Bullets(list(_needs(scenario, decision)))]
    able = [each for each in table.leading(scenario, decision) if each.available]
    options = table.options_table(scenario, decision, able)
    why = " ".join(reasons.reasons(scenario, decision))
    yield (
        "Options",
        [plain_table(replace(options, rows=list(map(_named, options.rows, able)))), Paragraph(f"{_TERMS} {why}")],
    )
    if setups := [plain_table(each) for each in table.setups_blocks(scenario, decision) if isinstance(each, Table)]:
        yield "Setup", [*setups]
    yield "Assumptions", [Bullets(list(_assumptions(scenario, decision)))]
    yield "Risks", [Bullets(list(_risks(scenario, decision, warnings)))]
    free, paid = reasons.free_to_try(decision), reasons.paid_to_try(scenario, decision)
    steps = [*([reasons.free_step(decision, free)] if free else []), *([reasons.paid_step(*paid)] if paid else [])]
    yield "Next step", [Paragraph(" ".join(steps) or reasons.last_step(decision))]


def _named(row: Row, option: Option) -> Row:
    """With how sure it is, but without the settings, which only an engineer needs."""
    _, *rest = row.cells
    return replace(row, cells=[Cell(words.name_and_cost(option), detail=option.basis), *rest])


def _chosen(scenario: Scenario, path: str) -> str:
    return INPUTS[path].options[scenario.value(path)].lower()


def _needs(scenario: Scenario, decision: Decision) -> Iterator[str]:
    inputs, choice, today = scenario.serving, decision.choice, decision.today
    floor = inputs.min_tokens_per_second
    yield f"Goal: {_chosen(scenario, 'decide.goal')}."
    yield f"Speed floor: {formats.typed(floor, 'tokens a second for each user') if floor else 'none'}."
    requests = inputs.requests_per_day or as_requests_per_day(scenario, scenario.payback.tasks_per_year)
    yield f"Volume: {formats.exact(requests)} requests a day." if has_own_volume(scenario) else "Volume: not given."
    if choice.usd_per_month is not None:
        before = (
            "" if choice is today or today.usd_per_month is None else f", against {price(today.usd_per_month)} today"
        )
        yield f"Monthly cost of the GPUs: {price(choice.usd_per_month)}{before}."
        if not floor:
            yield "That holds each replica at the load below. A speed floor would fill them, which can cost far less."
    if choice.is_paid:
        yield f"Paid once: about {words.cost_text(choice)} for training, besides the work of integrating it."


def _assumptions(scenario: Scenario, decision: Decision) -> Iterator[str]:
    inputs, plan = scenario.serving, decision.choice.outcome
    yield f"The model is {_chosen(scenario, 'target.relation')}, {words.setting_text(plan)}."
    cached = f" ({formats.percent(inputs.cached_prompt_share)} cached)" if inputs.cached_prompt_share else ""
    lengths = f"prompts of {inputs.prompt_tokens:,} tokens{cached} and answers of {inputs.answer_tokens:,}"
    yield f"Traffic: {_chosen(scenario, 'serving.workload')}; {lengths}."
    if shows_prices(scenario):
        yield words.prices_text(scenario)
    if decision.training.offers:
        samples, budget_usd = scenario.decide.samples_available, scenario.training.budget_usd
        data = "public data" if samples is None else formats.plural(samples, "conversation")
        budget = "no limit on the budget" if budget_usd is None else f"up to {formats.money(budget_usd, digits=None)}"
        yield f"Training could use {data}, with {budget}."


def _risks(scenario: Scenario, decision: Decision, warnings: list[str]) -> Iterator[str]:
    yield (
        "A measurement holds only for the traffic that it was made on."
        if decision.choice.basis == "measured"
        else _RANGES
    )
    for risk in islice([*warnings[:2], *reasons.risks(scenario, decision)], _MOST_RISKS):
        yield _shortened(risk, _MOST_WORDS_IN_A_RISK)


def _shortened(text: str, most_words: int) -> str:
    words = text.split()
    return " ".join(words[:most_words]) + "…" * (len(words) > most_words)
