"""The Payback view: is it worth it?"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate

from dspark_calc.core.results import Changes, Notice
from dspark_calc.decision.options import compared, each_free
from dspark_calc.decision.ranking import best_free, faster_at_no_saving
from dspark_calc.payback import PaybackPlan, net_value, plan_payback, requests_to_repay
from dspark_calc.payback.plan import GPU_TIME, TRAINING, WAITING, Case
from dspark_calc.payback.prices import training_bill
from dspark_calc.payback.saving import served
from dspark_calc.render import formats
from dspark_calc.render.blocks import (
    Axis,
    Bar,
    Block,
    Cell,
    Chart,
    Figure,
    Paragraph,
    Pieces,
    Point,
    Report,
    Row,
    Section,
    Series,
    Table,
    Terms,
    Tone,
    gather,
)
from dspark_calc.scenario import INPUTS, Scenario
from dspark_calc.scenario.payback import as_requests_per_day
from dspark_calc.serving.cluster import device_usd_per_hour
from dspark_calc.serving.service import is_at_desk
from dspark_calc.views.decide.words import floor_text, phrase, served_name, threshold
from dspark_calc.views.serve.examples import NEMOTRON_ON_A_SPARK

Money = Callable[[float], str]

EXAMPLES: dict[str, Changes] = {
    "Nemotron on a DGX Spark, 5,000 long tasks a year": {**NEMOTRON_ON_A_SPARK, "payback.tasks_per_year": 5000},
    "A worked case in euros: 30 s saved on 12,000 tasks": {
        "payback.currency": "EUR",
        "payback.include_training": False,
        "payback.one_off_cost": 3000,
        "payback.yearly_cost": 2000,
        "payback.tasks_per_year": 12_000,
        "payback.hourly_value": 60,
        "payback.seconds_saved_per_task": 30,
        "payback.seconds_saved_low": 10,
        "payback.seconds_saved_high": 60,
        "payback.seconds_per_task": 300,
    },
}
_ORIGINS = {
    "typed": "as you typed it",
    "plain": "from Serve, against plain decoding",
    "mtp": "from Serve, against the built-in MTP",
    "existing_speedup": "from Serve, against the speedup that you already get",
    "free_drafter": "from Serve, against the best free drafter",
    "does_not_fit": "the load does not fit in Serve",
}

_LARGEST_EXACT_SUM = 1_000_000
_TODAY = {"plain": "plain decoding", "mtp": "the built-in MTP", "existing_speedup": "what you already get"}
_TEAMS_COSTS = Notice(
    "example_costs",
    "note",
    "The sums below count a worked example's costs of integration and upkeep. Enter your own, if you have any.",
    remedy="Count no costs",
    changes={"payback.one_off_cost": 0, "payback.yearly_cost": 0},
)


def report(scenario: Scenario) -> Report:
    plan = plan_payback(scenario)
    first = _report(scenario, plan)
    if not (plan.outcome and plan.outcome.drafter.kind == "planned"):
        return first
    refine = partial(_beside_free, scenario, plan, first)
    return replace(first, refine=refine, provisional="Still comparing it with the free drafters.")


def _beside_free(scenario: Scenario, plan: PaybackPlan, first: Report) -> Pieces[Report]:
    """The figures are against what runs today. Whether to train depends on what a free drafter leaves to gain."""
    options = compared(scenario, (yield from gather(each_free(scenario))))
    free = faster_at_no_saving(scenario, options) or best_free(scenario, options)
    if not (plan.outcome and free.draft_tokens and free.meets_floor):
        return first
    wording = "Of the drafters that need no training, the best here is {name}."
    offer = Notice("free_drafter", "note", wording, {"name": phrase(free)}, "Use it", free.changes)
    first = replace(first, notices=[*first.notices, offer])
    bill = training_bill(scenario).usd
    if plan.floor_missed or plan.saving_from not in _TODAY or not bill:
        return first
    before, after = served(free.outcome), served(plan.outcome)
    if plan.is_example_volume:
        requests = requests_to_repay(scenario, before, after, bill.middle)
        verdict = "at no volume"
        if requests and plan.basis == "waiting":
            verdict = f"only from about {threshold(requests / as_requests_per_day(scenario, 1))} tasks a year"
        elif requests:
            verdict = f"only from about {threshold(requests)} requests a day"
        return replace(first, sentence=f"{first.sentence} Against {phrase(free)}, which is free, it repays {verdict}.")
    net = net_value(scenario, before, after, bill.middle)
    over = f"{formats.money(abs(net), plan.currency)} over {formats.plural(scenario.payback.years, 'year')}"
    if net > 0:
        return replace(first, sentence=f"{first.sentence} Against {phrase(free)}, which is free, it gains {over}.")
    sentence = (
        f"Training does not repay: against {phrase(free)}, which is free, it loses {over}. The figures here compare "
        f"{served_name(plan.outcome)} with {_TODAY[plan.saving_from]}."
    )
    against = f"against {_TODAY[plan.saving_from]}"
    months, year, *rest = first.figures
    figures = [
        replace(months, detail=f"{against}, and not against the free drafter", tone="neutral"),
        replace(year, detail=f"{against}; {year.detail}"),
        *rest,
    ]
    return replace(first, sentence=sentence, tone="bad" if first.tone == "bad" else "caution", figures=figures)


def _report(scenario: Scenario, plan: PaybackPlan) -> Report:
    # A typed saving gives plain arithmetic, up to sums that nobody reads to the dollar.
    is_exact = plan.saving_from == "typed" and abs(sum(plan.net_by_year)) < _LARGEST_EXACT_SUM
    money = partial(formats.money, currency=plan.currency, digits=None if is_exact else 2)
    if plan.outcome and not plan.outcome.speculation and plan.saving_from == "plain":
        sentence = "Serve is on no drafter, so nothing is spent or saved. Choose one on Decide to see what it is worth."
        return Report(sentence, "neutral", [], plan.notices, [], _placeholders(scenario, plan))
    if plan.floor_missed:
        return _floor_report(scenario, plan, money)
    sections = [_years(plan, money), _value(plan, money), _costs(plan)]
    sections += [_per_task(plan)] if plan.basis == "waiting" else []
    sentence, tone, notices = _sentence(plan, money), _tone(plan), plan.notices
    figures = [*_verdict_figures(plan, money), *_saving_figures(plan, money)]
    if _is_free_at_desk(scenario, plan):
        saved = _saving_figures(plan, money)[0]
        change = f"saves {saved.text} a task" if plan.seconds_saved_per_task > 0 else "saves no time"
        sentence, tone, figures = (
            f"It needs no training, so there is nothing to pay back. It {change}.",
            "neutral",
            [saved],
        )
        notices = (*notices, _TEAMS_COSTS)
    elif plan.is_example_volume and plan.break_even_tasks_per_year:
        volume = _volume_figure(plan)
        sentence, tone = f"It breaks even in its first year from about {volume.text} {volume.label.lower()}.", "neutral"
        months, *rest = (figure for figure in figures if figure.key != volume.key)
        at_example = f"at the example's {formats.exact(scenario.payback.tasks_per_year)} tasks a year"
        figures = [volume, replace(months, detail=at_example, tone="neutral"), *rest][:4]
        notices = (*notices, _example_notice(scenario, plan))
    return Report(_about(plan, sentence), tone, figures, notices, sections, _placeholders(scenario, plan))


def _about(plan: PaybackPlan, sentence: str) -> str:
    """The choice of the drafter is made in another view, so the answer names it."""
    return f"{sentence} That is for {served_name(plan.outcome)}." if plan.outcome else sentence


def _is_free_at_desk(scenario: Scenario, plan: PaybackPlan) -> bool:
    """The default costs are a team's. Someone who adds a flag on their own machine has none, unless they say so."""
    costs = ("payback.one_off_cost", "payback.yearly_cost")
    is_free = plan.outcome is not None and plan.outcome.drafter.kind != "planned" and plan.basis == "waiting"
    return is_free and is_at_desk(scenario) and all(scenario.value(path) == Scenario().value(path) for path in costs)


def _floor_report(scenario: Scenario, plan: PaybackPlan, money: Money) -> Report:
    """With no saving to count, a net value would show whatever meets the floor as a pure loss."""
    floor, cost = floor_text(scenario), plan.first_year_cost.total
    tone: Tone = "neutral"
    sentence = (
        f"Without this drafter not even one user gets {floor}, so there is no GPU cost to compare with. "
        f"Meeting the floor this way costs {money(cost)} in the first year, besides the GPUs."
    )
    if plan.floor_missed == "with":
        sentence, tone = (
            f"This saves nothing: with it, not even one user gets {floor}. See Decide for what would.",
            "bad",
        )
    upkeep = f"then {money(scenario.payback.yearly_cost)} a year"
    figure = Figure("first_year_cost", "Cost, first year", cost, money(cost), upkeep, opens="costs")
    return Report(_about(plan, sentence), tone, [figure], plan.notices, [_costs(plan)], _placeholders(scenario, plan))


def _volume_figure(plan: PaybackPlan) -> Figure:
    key, label, volume = "break_even_tasks_per_year", "Tasks a year", plan.break_even_tasks_per_year
    if plan.basis == "gpu_cost":
        key, label, volume = "break_even_requests_per_day", "Requests a day", plan.break_even_requests_per_day
    text = "No number" if volume is None else threshold(volume)
    return Figure(key, label, volume, text, "to break even in the first year", opens="costs")


def _example_notice(scenario: Scenario, plan: PaybackPlan) -> Notice:
    inputs = scenario.payback
    facts: dict[str, float | str] = {"tasks_count": inputs.tasks_per_year}
    opening = "The months and sums here are for a worked example's {tasks_count} tasks a year"
    if plan.basis == "gpu_cost":
        return Notice("example_volume", "note", opening + ". Enter your requests a day.", facts)
    facts["hourly"] = formats.money(inputs.hourly_value, plan.currency, None)
    wording = opening + ", with someone waiting at {hourly} an hour. Enter your own, or count the GPUs that it saves."
    return Notice("example_volume", "note", wording, facts, "Count GPU cost", {"payback.basis": "gpu_cost"})


def _months(months: float | None) -> str:
    if months is None:
        return "never"
    if months < 1:
        return "under a month"
    if months > 1200:
        return "over 100 years"
    return (
        f"{formats.significant(months / 12, 2)} years"
        if months > 36
        else formats.months(months, 3 if months > 10 else 2)
    )


def _seconds(plan: PaybackPlan, seconds: float) -> str:
    return formats.typed(seconds, "s") if plan.saving_from == "typed" else formats.duration(seconds)


def _in_time(case: Case) -> bool:
    return case.months_to_pay_back is not None and case.months_to_pay_back <= 12 * len(case.net_by_year)


def _tone(plan: PaybackPlan) -> Tone:
    cases = [_in_time(case) for case in plan.cases.values()]
    return "good" if all(cases) else "caution" if any(cases) else "bad"


def _sentence(plan: PaybackPlan, money: Money) -> str:
    years, total = formats.plural(len(plan.net_by_year), "year"), sum(plan.net_by_year)
    if plan.saving_from == "does_not_fit":
        return "Never pays back as it stands: the load does not fit in Serve, so nothing is saved."
    months = _months(plan.months_to_pay_back)
    if _in_time(plan.cases["middle"]):
        doubt = "" if _in_time(plan.cases["low"]) else " In the low case it does not."
        return f"Pays back in {months}, and gains {money(total)} over {years}.{doubt}"
    if _in_time(plan.cases["high"]):
        high = _months(plan.cases["high"].months_to_pay_back)
        middle = "never pays back" if plan.months_to_pay_back is None else f"pays back only in {months}"
        return f"Measure first: it {middle} in the middle case, but does in {high} in the high case."
    loss = f"The loss over {years} is {money(-total)}."
    if plan.basis == "gpu_cost" and plan.gpu_hours_freed_per_year == 0:
        return f"Never pays back at this volume: it saves no whole replica. {loss}"
    if plan.seconds_saved_per_task < 0:
        return f"Never pays back: each task gets {formats.duration(-plan.seconds_saved_per_task)} slower. {loss}"
    if plan.months_to_pay_back is None:
        saved = "time" if plan.basis == "waiting" else "GPU time"
        return f"Never pays back: the {saved} saved is worth no more than the upkeep. {loss}"
    return f"Does not pay back within {years}: it would take {months}. {loss}"


def _verdict_figures(plan: PaybackPlan, money: Money) -> list[Figure]:
    low, high, later = plan.cases["low"], plan.cases["high"], plan.yearly.total
    return [
        Figure(
            "months_to_pay_back",
            "Pays back in",
            plan.months_to_pay_back,
            _months(plan.months_to_pay_back).capitalize(),
            f"low case {_months(low.months_to_pay_back)}; high case {_months(high.months_to_pay_back)}",
            tone=_tone(plan),
            opens="years",
        ),
        Figure(
            "net_first_year",
            "Net, first year",
            plan.net_first_year,
            money(plan.net_first_year),
            f"then {money(later)} a year",
            opens="value",
        ),
    ]


def _saving_figures(plan: PaybackPlan, money: Money) -> list[Figure]:
    saved, needed = plan.seconds_saved_per_task, plan.break_even_seconds_per_task
    if plan.basis == "gpu_cost":
        hours, detail = (
            plan.gpu_hours_freed_per_year,
            f"{money(plan.yearly[GPU_TIME])} a year, {_ORIGINS[plan.saving_from]}",
        )
        freed = Figure(
            "gpu_hours_freed_per_year", "GPU hours saved", hours, formats.significant(hours, 2), detail, opens="value"
        )
        return [freed, _volume_figure(plan)]
    return [
        Figure(
            "seconds_saved_per_task",
            "Saved per task",
            saved,
            _seconds(plan, saved),
            _ORIGINS[plan.saving_from],
            opens="value",
        ),
        Figure(
            "break_even_seconds_per_task",
            "Needed per task",
            needed,
            "No amount" if needed is None else formats.duration(needed, 3),
            "saved time has no value here" if needed is None else "to break even in the first year",
            "estimated" if TRAINING in plan.one_off.terms else "exact",
            opens="costs",
        ),
    ]


def _years(plan: PaybackPlan, money: Money) -> Section:
    cases = {name.capitalize(): case for name, case in plan.cases.items()}

    def amounts(label: str, values: list[float]) -> Row:
        return Row([label, *(Cell(money(value), value, tone="bad" if value < 0 else "neutral") for value in values)])

    by_year = zip(*(case.net_by_year for case in cases.values()), strict=True)
    rows = [
        Row(["Saved per task", *(_seconds(plan, case.seconds_saved_per_task) for case in cases.values())]),
        *(amounts(f"Year {year}", list(values)) for year, values in enumerate(by_year, 1)),
        amounts("In all", [sum(case.net_by_year) for case in cases.values()]),
        Row(["Pays back in", *(_months(case.months_to_pay_back) for case in cases.values())]),
    ]
    series = [
        Series(name, _cumulative(case, money), "line" if name == "Middle" else "dashed") for name, case in cases.items()
    ]
    y = Axis(f"Net value so far, {plan.currency}", rule=0, rule_label="paid back")
    saving = "your low and high saving, or 50% either way" if plan.saving_from == "typed" else "Serve's range"
    bill = ", with the ends of Train's bill" if TRAINING in plan.one_off.terms else ""
    blocks: list[Block] = [
        Chart("Cumulative net value", Axis("Years"), y, series),
        Table("Net value in each year alone", ["Case", *cases], rows),
        Paragraph(f"The low and high cases take {saving}{bill}. Nothing is discounted.", quiet=True),
    ]
    return Section("years", "Net value by year", blocks)


def _cumulative(case: Case, money: Money) -> list[Point]:
    totals = [-case.one_off_cost, *accumulate(case.net_by_year)]
    return [Point(year, total, money(total)) for year, total in enumerate(totals)]


def _value(plan: PaybackPlan, money: Money) -> Section:
    yearly = Terms("Net value of a year, before the one-off cost", plan.yearly, currency=plan.currency)
    if plan.basis == "gpu_cost":
        text = (
            "The saving is the difference between Serve's capacities with and without the drafter. It "
            "counts whole replicas, so it moves in steps. It is cash only where you can give those GPUs up."
        )
        return Section("value", "What the saved GPU time is worth", [Paragraph(text), yearly])
    gpu_value = money(plan.yearly[GPU_TIME]) if GPU_TIME in plan.yearly.terms else "not counted"
    rows = [
        Row([WAITING, formats.significant(plan.blocked_hours_per_year), money(plan.yearly[WAITING])]),
        Row([GPU_TIME, formats.significant(plan.gpu_hours_freed_per_year), gpu_value]),
    ]
    note = (
        "Freed hours are capacity, not cash. A person's become cash only where they replace spending or add paid work, "
        "and a GPU's only where it is kept busy or given up. Hardware that you have either way is no cost."
    )
    blocks: list[Block] = [
        Table("", ["In a year", "Hours", "Value"], rows),
        Paragraph(note),
        yearly,
        Terms("Saved per task", plan.saving),
    ]
    return Section("value", "What the saved time is worth", blocks)


def _costs(plan: PaybackPlan) -> Section:
    blocks: list[Block] = [
        Bar("First year", plan.first_year_cost, currency=plan.currency),
        Terms("First year's cost", plan.first_year_cost, currency=plan.currency),
    ]
    if TRAINING not in plan.one_off.terms:
        blocks.insert(1, Paragraph("No training is counted.", quiet=True))
    if plan.break_even:
        blocks.append(Terms("Seconds needed per task", plan.break_even))
    return Section("costs", "What it costs", blocks)


def _per_task(plan: PaybackPlan) -> Section:
    money = partial(formats.money, currency=plan.currency, digits=3)
    own = f"The drafter's own costs come to {money(plan.drafter_cost_per_task)} a task."
    if plan.task_cost is None or plan.seconds_per_task is None:
        text = f"{own} Enter today's task time to see a task's cost before and after."
        return Section("per-task", "Cost per finished task", [Paragraph(text)])
    rows = [
        Row(["Before", formats.duration(plan.seconds_per_task), money(plan.cost_per_task_before or 0)]),
        Row(
            [
                "After",
                formats.duration(plan.seconds_per_task - plan.seconds_saved_per_task),
                money(plan.task_cost.total),
            ]
        ),
    ]
    blocks: list[Block] = [
        Table("", ["", "Time", "Cost"], rows),
        Paragraph(f"Time is priced as above, and the one-off cost is spread over all the years. {own}", quiet=True),
        Terms("Cost of a task, after", plan.task_cost, currency=plan.currency),
    ]
    return Section("per-task", "Cost per finished task", blocks)


def _placeholders(scenario: Scenario, plan: PaybackPlan) -> dict[str, str]:
    values = {
        "seconds_saved_per_task": plan.seconds_saved_per_task,
        "seconds_saved_low": plan.cases["low"].seconds_saved_per_task,
        "seconds_saved_high": plan.cases["high"].seconds_saved_per_task,
        "seconds_per_task": plan.seconds_per_task,
    }
    texts = {name: formats.significant(value) for name, value in values.items() if value is not None}
    texts["basis"] = INPUTS["payback.basis"].options[plan.basis]
    if rent := device_usd_per_hour(scenario.serving):
        texts["gpu_price_per_hour"] = formats.money(rent, digits=3)
    if plan.currency == "USD":
        texts["currency_per_usd"] = "none needed"
    return {f"payback.{name}": text for name, text in texts.items()}
