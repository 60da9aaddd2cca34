import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dspark_calc as dc
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.decision.advice import NOTICEABLE
from dspark_calc.render.blocks import finish, refined
from dspark_calc.scenario.fields import as_typed
from dspark_calc.views.decide.brief import brief_markdown
from dspark_calc.views.decide.examples import EXAMPLES
from dspark_calc.views.registry import report_of

PRIVATE = EXAMPLES["A private 12B model, and $300"]
SITUATIONS = st.fixed_dictionaries(
    {
        "target": st.sampled_from(["Qwen3-8B", "Qwen3-0.6B", "Qwen3.6-35B-A3B", "gpt-oss-20b", "GLM-4.7", "Qwen3-32B"]),
        "target.relation": st.sampled_from(["same", "fine_tune", "retrained"]),
        "serving.device": st.sampled_from(["h200", "b300", "rtx_pro_6000_server", "m3_ultra"]),
        "serving.users": st.sampled_from([1, 16, 64]),
        "serving.workload": st.sampled_from(["chat", "code", "agent"]),
        "serving.min_tokens_per_second": st.none() | st.just(30),
        "serving.requests_per_day": st.none() | st.just(10**6),
        "decide.goal": st.sampled_from(["speed", "cost"]),
        "decide.samples_available": st.sampled_from([None, 3000, 40_000]),
        "training.budget_usd": st.sampled_from([20, 300, 3000]),
    }
).map(lambda changes: scenario(changes.pop("target"), changes))


def scenario(preset="Qwen3-4B", changes=()):
    return dc.Scenario().changed(dc.preset_changes(preset)).changed(dict(changes))


def private(changes=()):
    return dc.Scenario().changed(PRIVATE).changed(dict(changes))


def example(words):
    return dc.Scenario().changed(next(changes for name, changes in EXAMPLES.items() if words in name))


@settings(max_examples=12)
@given(SITUATIONS)
def test_every_option_fits_the_means_and_shows_the_same_figures_in_the_other_views(start):
    for option in (each for each in dc.decide(start).options if each.available):
        used = start.changed(as_typed(option.changes))
        served = dc.plan_serving(used)
        assert served.runs and used.decide == start.decide
        assert option.speedup == pytest.approx(served.plain.answer_seconds / served.speculative.answer_seconds)
        assert (option.speedup_low, option.speedup_high) == pytest.approx(
            (served.answer_speedup_low, served.answer_speedup_high)
        )
        assert option.usd_per_million_tokens == pytest.approx(served.speculative.usd_per_million_tokens)
        assert dc.plan_payback(used).one_off.get("training") == pytest.approx(option.one_off_cost)
        if option.is_paid:
            trained = dc.plan_training(used)
            assert trained.runs and trained.total_cost == pytest.approx(option.one_off_cost)
            assert option.one_off_cost <= start.training.budget_usd
            assert used.data.samples <= (start.decide.samples_available or 2 * 10**6)


@settings(max_examples=12)
@given(SITUATIONS)
def test_more_budget_never_gives_a_worse_option(start):
    decisions = [dc.decide(start.changed({"training.budget_usd": usd})) for usd in (5, 40, 300, 2000, None)]
    for kind in ("train", "warm_start"):
        gains = [decision.option(kind).gain for decision in decisions]
        assert gains == sorted(gains)


@settings(max_examples=12)
@given(SITUATIONS)
def test_the_advice_is_the_best_free_option_unless_paying_clearly_beats_it(start):
    decision = dc.decide(start)
    best_free = max(option.gain for option in decision.options if not option.is_paid)
    if decision.choice.is_paid:
        assert decision.choice.gain >= NOTICEABLE * (best_free if best_free >= NOTICEABLE else 1)
    else:
        assert decision.choice.gain == (best_free if best_free >= NOTICEABLE else decision.option("plain").gain)


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("coding agent", "ngram"),
        ("RTX 4090", "published"),
        ("Mac", "published"),
        ("B200", "bundled"),
        ("private", "train"),
    ],
)
def test_the_examples(words, kind):
    assert dc.decide(example(words)).choice.kind == kind


def test_conversations_are_also_trained_on_at_the_traffics_length():
    assert dc.decide(example("coding agent")).option("train").changes["data.max_tokens"] >= 16_600


def test_doing_nothing_wins_where_prefill_is_nearly_all():
    decision = dc.decide(scenario(changes={"serving.prompt_tokens": 30_000, "serving.answer_tokens": 20}))
    assert (decision.recommended, decision.why, decision.speedup) == ("plain", "no_gain", 1)


def test_a_speedup_that_the_user_has_must_be_beaten():
    assert dc.decide(scenario(changes={"serving.existing_speedup": 3})).recommended == "plain"


def test_a_small_doubtful_run_gets_a_pilot_and_not_the_recommendation():
    decision = dc.decide(private({"training.budget_usd": 5}))
    assert (decision.recommended, decision.why, decision.worth_a_pilot) == ("plain", "paid_might", "train")


def test_for_cost_training_must_pay_back_and_payback_agrees():
    by_cost = {"decide.goal": "cost", "serving.users": 16}
    assert dc.decide(private(by_cost | {"serving.requests_per_day": 1000})).why == "paid_too_dear"
    busy = private(by_cost | {"serving.requests_per_day": 3 * 10**6})
    choice = dc.decide(busy).choice
    assert choice.kind == "train"
    assert sum(dc.plan_payback(busy.changed(choice.changes)).net_by_year) > 0


@pytest.mark.parametrize(
    ("changes", "id", "code"),
    [
        ({"decide.samples_available": 0}, "train", "no_data"),
        ({"training.budget_usd": 0.01}, "train", "over_budget"),
        ({}, "mtp", "absent"),
        ({"serving.device": "l4"}, "plain", "does_not_fit"),
    ],
)
def test_an_option_that_cannot_run_says_why(changes, id, code):
    option = dc.decide(private(changes)).option(id)
    assert (option.available, option.reason.code, option.speedup) == (False, code, None)


def test_a_shape_alone_offers_no_drafter_until_the_model_is_said_to_come_from_another():
    renamed = scenario("Qwen3-8B", {"target.name": "acme/secret", "target.config": PRESETS["Qwen/Qwen3-8B"]})
    assert "published" not in {option.kind for option in dc.decide(renamed).options}
    [hint] = [notice for notice in report_of("decide", renamed).notices if notice.code == "same_shape"]
    assert dc.decide(renamed.changed(hint.changes)).option("deepseek-ai/dspark_qwen3_8b_block7").available


def test_a_measurement_counts_for_its_own_drafter_only():
    best = dc.decide(scenario()).choice
    entered = {**best.changes, "serving.accepted_length": 1.2}
    decision = dc.decide(scenario(changes=entered))
    assert decision.option(best.id).accepted_length == 1.2
    assert decision.choice.accepted_length > 2
    at_once = dc.plan_serving(scenario(changes=entered | decision.choice.changes))
    assert at_once.answer_speedup == pytest.approx(decision.speedup)


def test_a_replayed_data_set_sets_the_n_gram_option():
    assert dc.decide(private({"serving.lookup_length": 4.5, "serving.temperature": 0})).recommended == "ngram"


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_figures_are_the_jsons_and_the_brief_is_one_page(name):
    start = dc.Scenario().changed(EXAMPLES[name])
    report, result = finish(refined(report_of("decide", start))), json.loads(json.dumps(dc.as_json(dc.decide(start))))
    assert [figure.value for figure in report.figures] == [result[figure.key] for figure in report.figures]
    brief = finish(brief_markdown(start, "https://example.org/"))
    assert len(brief.split()) < 600
    assert all(f"## {title}" in brief for title in ("Options", "Assumptions", "Risks"))
    assert dc.read_permalink(brief.rpartition("<")[2].strip(">\n")) == start
