"""One answer, binding constraints and real money, over random scenarios."""

import json
import re

import pytest
from hypothesis import example as also
from hypothesis import given, settings
from hypothesis import strategies as st
from situations import BUDGET, FLOOR, GOAL, VOLUME, example, scenario, shown

import dspark_calc as dc
from dspark_calc.render.blocks import finish
from dspark_calc.scenario.fields import as_typed
from dspark_calc.views.decide.brief import brief_markdown
from dspark_calc.views.export import plan_json
from dspark_calc.views.serving_words import price

SITUATIONS = st.fixed_dictionaries(
    {
        "target": st.sampled_from(["Qwen3-8B", "Qwen3-0.6B", "Qwen3.6-35B-A3B", "gpt-oss-20b", "Qwen3-32B"]),
        "target.relation": st.sampled_from(["same", "fine_tune", "retrained"]),
        "serving.device": st.sampled_from(["h200", "b300", "rtx_pro_6000_server", "m3_ultra"]),
        "serving.count": st.sampled_from([1, 1, 2]),
        "serving.users": st.sampled_from([1, 16, 64]),
        "serving.prompt_tokens": st.sampled_from([512, 6000]),
        "serving.workload": st.sampled_from(["chat", "code", "agent"]),
        FLOOR: st.sampled_from([None, 30, 120, 400]),
        VOLUME: st.sampled_from([None, 5000, 10**6, 3 * 10**7]),
        GOAL: st.sampled_from(["speed", "cost"]),
        "decide.samples_available": st.sampled_from([None, 40_000]),
        BUDGET: st.sampled_from([0, 300, 3000, None]),
    }
).map(lambda changes: scenario(changes.pop("target"), changes))


def using(start, option):
    return start.changed(as_typed(option.changes))


def outcomes(decision):
    return {
        each.id: (each.available, each.draft_tokens, *(round(x or 0, 6) for x in (each.speedup, each.one_off_cost)))
        for each in decision.options
    }


@settings(max_examples=14)
@given(SITUATIONS)
def test_an_option_has_the_same_figures_in_serve_train_and_payback(start):
    for option in (each for each in dc.decide(start).options if each.available):
        used = using(start, option)
        served, payback = dc.plan_serving(used), dc.plan_payback(used)
        assert served.runs and used.decide == start.decide
        assert (option.speedup_low, option.speedup, option.speedup_high, option.price) == pytest.approx(
            (
                served.answer_speedup_low,
                served.answer_speedup,
                served.answer_speedup_high,
                served.fleet and served.fleet.usd_per_million_tokens
                if start.serving.min_tokens_per_second
                else served.usd_per_million_tokens,
            )
        )
        assert (option.draft_tokens or 0, option.usd_per_month, option.meets_floor, option.basis) == (
            served.acceptance.draft_tokens,
            served.usd_per_month,
            served.meets_floor,
            served.basis,
        )
        assert payback.one_off.get("training") == pytest.approx(option.one_off_cost)
        before = served.capacity.baseline if served.baseline else served.capacity.plain
        if option.usd_per_month and before:
            assert payback.yearly["gpu_time_freed"] == pytest.approx(12 * (before.usd_per_month - option.usd_per_month))


@settings(max_examples=10)
@given(SITUATIONS)
def test_the_page_and_the_exports_show_the_pick_s_figures_before_and_after_use(start):
    decision, report = dc.decide(start), shown(start)
    result = dc.as_json(decision)
    assert [figure.value for figure in report.figures] == [result[figure.key] for figure in report.figures]
    if not decision.choice.available:
        return
    used = using(start, decision.choice)
    exported = json.loads(finish(plan_json(used)))
    assert outcomes(dc.decide(used)) == outcomes(decision)
    assert exported["decide"]["recommended"] == decision.recommended
    assert exported["decide"]["usd_per_month"] == exported["serve"]["usd_per_month"] == decision.usd_per_month
    brief = finish(brief_markdown(start)).replace("\\", "")
    assert report.sentence in brief
    assert decision.usd_per_month is None or f"Monthly cost of the GPUs: {price(decision.usd_per_month)}" in brief
    for percent in re.findall(r"([\d.]+)% cheaper", report.sentence):
        after, before = (each.usd_per_month or each.price for each in (decision.choice, decision.today))
        assert float(percent) == pytest.approx(100 * (1 - after / before), abs=0.5)


@settings(max_examples=20)
@given(SITUATIONS)
@also(example("private"))
@also(example("private", {VOLUME: 1000, FLOOR: 200}))
def test_the_pick_keeps_the_constraints_and_a_paid_one_repays(start):
    decision, inputs = dc.decide(start), start.serving
    choice, able = decision.choice, [each for each in decision.options if each.available]
    assert choice.available == bool(able)
    if not able:
        return
    assert choice.meets_floor == any(each.meets_floor for each in able)
    assert shown(start).sentence.startswith("Nothing here meets your floor") != choice.meets_floor
    if choice.meets_floor and inputs.min_tokens_per_second:
        assert choice.capacity.tokens_per_second_per_user >= inputs.min_tokens_per_second * (1 - 1e-5)
    for option in (each for each in able if each.is_paid):
        used = using(start, option)
        assert dc.plan_training(used).runs and used.data.samples <= (start.decide.samples_available or 2 * 10**6)
        assert start.training.budget_usd is None or option.one_off_cost <= start.training.budget_usd
    if choice.is_paid and any(each.meets_floor for each in able if not each.is_paid):
        assert inputs.requests_per_day and sum(dc.plan_payback(using(start, choice)).net_by_year) > 0
        years = start.payback.years
        assert 12 * years * (decision.best_free.usd_per_month - choice.usd_per_month) > choice.one_off_cost


@settings(max_examples=12)
@given(SITUATIONS)
def test_a_setup_leads_to_its_own_figures_on_the_same_kind_of_device(start):
    decision = dc.decide(start.changed({BUDGET: 0}))
    assert len(decision.setups) <= 3
    for setup in decision.setups:
        there = dc.decide(start.changed({BUDGET: 0, **as_typed(setup.changes)}))
        assert (there.recommended, there.choice.price) == (setup.recommended, setup.usd_per_million_tokens)
        changed, lossy = {path.removeprefix("serving.") for path in setup.changes}, {"kv_bits", "weight_format"}
        assert changed <= {"count", "replicas", "split", *lossy}
        assert setup.may_alter_answers == bool(changed & lossy)
        assert setup.gain is None or setup.gain > 1


@settings(max_examples=6)
@given(SITUATIONS)
def test_more_budget_never_gives_a_worse_recipe_without_a_volume(start):
    start = start.changed({VOLUME: None, FLOOR: None})
    gains = [dc.decide(start.changed({BUDGET: usd})).option("train").gain for usd in (0, 40, 300, 2000, None)]
    assert gains == sorted(gains)
