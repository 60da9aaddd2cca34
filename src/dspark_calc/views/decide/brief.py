"""The recommendation on one page, for someone who will not open the calculator."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from dspark_calc.decision import Decision, free_options
from dspark_calc.render import formats
from dspark_calc.render.blocks import Bullets, Paragraph, Pieces
from dspark_calc.render.markdown import block_markdown, escaped
from dspark_calc.render.plain import Plain
from dspark_calc.scenario import INPUTS, Scenario
from dspark_calc.scenario.permalink import write_permalink
from dspark_calc.views.decide import advice, searched_decision, sections, table
from dspark_calc.views.registry import VIEWS
from dspark_calc.views.serving_words import load

_MOST_RISKS, _MOST_WORDS_IN_A_RISK, _MOST_WORDS_IN_A_NAME = 4, 40, 8
_RANGES = (
    "These are estimates. Given the accepted length, about four in five published speedups fell inside such ranges. "
    "Integration and upkeep are not in the one-off cost."
)


def brief_markdown(scenario: Scenario, page_address: str = "") -> Pieces[str]:
    decision = yield from searched_decision(scenario, free_options(scenario))
    name = _shortened(scenario.target.name, _MOST_WORDS_IN_A_NAME) or "a custom model"
    parts = [
        f"# Speculative decoding for {escaped(name)}",
        f"**{escaped(advice.sentence(scenario, decision))}**",
        escaped(VIEWS["decide"].intro),
    ]
    for title, blocks in _parts(scenario, decision):
        parts += [f"## {title}", *map(block_markdown, blocks)]
    link = page_address + write_permalink(scenario, "decide")
    where = "Open this scenario" if page_address else "To open this scenario, put this after the page's address"
    return "\n\n".join([*parts, f"{where}:", f"<{link}>" if page_address else f"`{link}`"]) + "\n"


def _parts(scenario: Scenario, decision: Decision) -> Iterator[tuple[str, list[Plain]]]:
    warnings = [formats.notice_text(each) for each in advice.notices(scenario, decision) if each.level != "note"]
    if decision.why == "cannot_serve":
        yield "Why", [Bullets(warnings)]
        return
    options = table.options_table(scenario, decision, [each for each in table.leading(decision) if each.available])
    yield (
        "Options",
        [
            replace(options, rows=[replace(row, action=None) for row in options.rows]),
            Paragraph(advice.reason(decision)),
        ],
    )
    yield "Assumptions", [Bullets(list(_assumptions(scenario, decision)))]
    risks = islice([*warnings[:2], *advice.what_would_change(scenario, decision)], _MOST_RISKS)
    yield "Risks", [Bullets([_RANGES, *(_shortened(risk, _MOST_WORDS_IN_A_RISK) for risk in risks)])]
    free, paid = sections.free_to_try(decision), sections.paid_to_try(scenario, decision)
    steps = [*([sections.free_trial_text(free)] if free else []), *([sections.pilot_text(*paid)] if paid else [])]
    if steps:
        yield "Next step", [Paragraph(" ".join(steps))]


def _assumptions(scenario: Scenario, decision: Decision) -> Iterator[str]:
    inputs, plan = scenario.serving, decision.choice.plan
    assert plan

    def chosen(path: str) -> str:
        return INPUTS[path].options[scenario.value(path)].lower()

    served = f"in {plan.weight_format.upper()}, served by {plan.deployment.engine.name} {load(plan)}"
    yield f"The model is {chosen('target.relation')}, {served}."
    cached = f" ({formats.percent(inputs.cached_prompt_share)} cached)" if inputs.cached_prompt_share else ""
    lengths = f"prompts of {inputs.prompt_tokens:,} tokens{cached} and answers of {inputs.answer_tokens:,}"
    yield f"Traffic: {chosen('serving.workload')}; {lengths}."
    samples, budget_usd = scenario.decide.samples_available, scenario.training.budget_usd
    data = "public data" if samples is None else formats.plural(samples, "conversation")
    budget = "no limit on the budget" if budget_usd is None else formats.money(budget_usd, digits=None)
    yield f"The goal is {chosen('decide.goal')}, with {data} and {budget}."


def _shortened(text: str, most_words: int) -> str:
    words = text.split()
    return " ".join(words[:most_words]) + "…" * (len(words) > most_words)
