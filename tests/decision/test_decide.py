import re
from dataclasses import replace

import pytest
from situations import BUDGET, FLOOR, GOAL, VOLUME, codes, example, figure, rows, scenario, shown

import dspark_calc as dc
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.results import Range
from dspark_calc.decision import best_free, free_options, option_named
from dspark_calc.render.blocks import Chart, finish
from dspark_calc.render.formats import notice_text
from dspark_calc.render.markdown import report_markdown
from dspark_calc.scenario.measurements import with_measurement
from dspark_calc.views.decide.brief import brief_markdown
from dspark_calc.views.decide.examples import EXAMPLES
from dspark_calc.views.decide.words import weights_text
from dspark_calc.views.registry import report_of
from dspark_calc.views.serving_words import price

TEAM = {"target.relation": "fine_tune", "decide.samples_available": 40_000, BUDGET: 3000}
BY_COST = {GOAL: "cost"}
DSPARK, DFLASH = "deepseek-ai/dspark_qwen3_4b_block7", "z-lab/Qwen3-4B-DFlash-b16"


def text(start):
    return finish(report_markdown("Decide", report_of("decide", start), lambda name: False))


def returns_chart(start):
    section = next(each for each in shown(start).sections if each.id == "returns")
    return next(block for block in finish(section.later()) if isinstance(block, Chart))


def above_plain(changes=()):
    """A large volume, and a floor that only drafters meet."""
    start = scenario("Qwen3-32B", TEAM | {VOLUME: 2e6} | dict(changes), count=2, users=16)
    plain, *drafters = (each.lone_tokens_per_second for each in free_options(start) if each.available)
    return start.changed({FLOOR: round((plain + max(drafters)) / 2)})


def timed(start, drafter, speedup, drafted=3):
    on = start.changed({"serving.drafter": drafter, "serving.draft_tokens": drafted})
    return with_measurement(on, speedup=Range(0.99 * speedup, speedup, 1.01 * speedup))


@pytest.mark.parametrize(
    ("words", "kind"),
    [("Qwen3-8B", "published"), ("small model", "draft_model"), ("B200", "bundled"), ("private", "train")],
)
def test_the_examples(words, kind):
    assert dc.decide(example(words)).choice.kind == kind


def test_weights_that_the_converter_keeps_are_named_as_they_are():
    changes = {**dc.preset_changes("gpt-oss-120b"), "serving.device": "rtx_4090", "serving.engine": "llama_cpp"}
    assert weights_text(dc.plan_serving(dc.Scenario().changed(changes))) == "GGUF (MXFP4)"


def test_doing_nothing_wins_where_prefill_is_nearly_all():
    decision = dc.decide(scenario(prompt_tokens=30_000, answer_tokens=20))
    assert (decision.recommended, decision.why, decision.speedup) == ("plain", "no_gain", 1)


def test_what_the_user_has_is_a_row_and_must_be_beaten():
    start = scenario(existing_speedup=3)
    decision, report = dc.decide(start), shown(start)
    assert (decision.recommended, decision.speedup) == ("existing", pytest.approx(3, rel=0.05))
    assert report.sentence.startswith("Keep what you have") and rows(report)[0].startswith("What you have")
    assert figure(report, "tokens_per_second_per_user").certainty == "estimated"
    assert dc.decide(scenario(existing_speedup=1.2)).choice.kind == "published"


@pytest.mark.parametrize(
    ("changes", "id", "code"),
    [
        ({"decide.samples_available": 0}, "train", "no_data"),
        ({BUDGET: 0.01}, "train", "over_budget"),
        ({BUDGET: 0}, "train", "over_budget"),
        ({}, "mtp", "absent"),
        ({"serving.device": "l4"}, "plain", "does_not_fit"),
    ],
)
def test_an_option_that_cannot_run_says_why(changes, id, code):
    option = dc.decide(example("private", changes)).option(id)
    assert (option.available, option.reason.code, option.speedup) == (False, code, None)


def test_using_an_option_that_cannot_run_gives_the_reason():
    with pytest.raises(dc.InputError, match="Ollama lacks n-gram lookup"):
        option_named(scenario(engine="ollama", weight_format="gguf"), "ngram", notice_text)


def test_a_shape_alone_offers_no_drafter_until_the_model_is_said_to_come_from_another():
    renamed = scenario("Qwen3-8B", {"target.name": "acme/secret", "target.config": PRESETS["Qwen/Qwen3-8B"]})
    assert "published" not in {option.kind for option in dc.decide(renamed).options}
    [hint] = [notice for notice in report_of("decide", renamed).notices if notice.code == "same_shape"]
    assert dc.decide(renamed.changed(hint.changes)).option("deepseek-ai/dspark_qwen3_8b_block7").available


def test_a_replayed_data_set_sets_the_n_gram_option():
    changes = {"serving.lookup_length": 4.5, "serving.temperature": 0}
    assert dc.decide(example("private", changes)).recommended == "ngram"


class TestMoney:
    @pytest.mark.parametrize("changes", [{}, {VOLUME: 1000}])
    def test_training_is_not_the_pick_below_the_volume_that_the_headline_names(self, changes):
        start = scenario("Qwen3-32B", changes)
        assert not dc.decide(start).choice.is_paid
        named = re.search(r"repay (?:only )?from about ([\d,]+) requests a day", shown(start).sentence)[1]
        assert dc.decide(start.changed({VOLUME: named})).why in ("paid_wins", "paid_might")

    def test_payback_s_example_volume_decides_nothing_but_typed_tasks_do(self):
        rich = scenario("Qwen3-32B", {"payback.hourly_value": 10_000})
        assert dc.decide(rich).why == "paid_needs_volume"
        assert dc.decide(rich.changed({"payback.tasks_per_year": 50_000})).why in ("paid_wins", "paid_might")

    def test_no_whole_replica_is_no_saving(self):
        start = scenario("Qwen3.6-35B-A3B", BY_COST | {FLOOR: 50, VOLUME: 5000}, count=2)
        sentence = shown(start).sentence
        assert (dc.decide(start).why, "cheaper" in sentence) == ("no_saving", False)
        assert "no saving at this volume" in sentence and "Training" not in sentence

    def test_a_pick_for_speed_that_takes_more_replicas_says_so(self):
        busy = timed(scenario(changes={FLOOR: 20, VOLUME: 2e8, BUDGET: 0}, users=300), DFLASH, 0.6)
        start = timed(busy.changed({"serving.users": 1}), DFLASH, 3)
        decision = dc.decide(start)
        assert decision.usd_per_month > decision.option("plain").usd_per_month
        assert f"takes {decision.choice.capacity.replicas:,} full replicas" in shown(start).sentence

    def test_a_device_without_a_price_is_asked_for_one_and_saves_no_dollars(self):
        start = scenario("Llama-3.1-70B-Instruct", BY_COST | {FLOOR: 10}, device="m3_ultra", weight_format="gguf")
        report = shown(start)
        assert "no_price" in codes(report) and "$" not in report.sentence + "".join(rows(report)[:1])

    def test_a_currency_without_its_rate_leaves_the_free_advice_standing(self):
        start = example("private", {"payback.currency": "EUR"})
        assert not dc.decide(start).choice.is_paid and "training_unpriced" in codes(shown(start))

    def test_a_recipe_states_its_disk_and_a_range_beyond_the_budget(self):
        report = shown(example("private"))
        assert re.search(r"needs [\d.]+ [TG]B of disk", figure(report, "one_off_cost").detail)
        assert "may_pass_budget" in codes(report) - codes(shown(example("private", {BUDGET: None})))

    def test_the_answers_are_written_again_unless_the_user_says_otherwise(self):
        start = example("private", {"decide.samples_available": 200_000})
        own = start.changed({"decide.own_answers": True})
        assert [dc.decide(each).option("train").recipe.regenerates for each in (start, own)] == [True, False]
        assert "own_answers" in codes(shown(own))

    def test_the_chart_marks_the_budget_only_where_the_recipes_come_near_it(self):
        assert [returns_chart(scenario("Qwen3-32B", TEAM | {BUDGET: usd})).x.rule for usd in (30, 3000)] == [30, None]

    def test_payback_weighs_training_against_the_free_pick_and_offers_that(self):
        start = scenario("Qwen3-8B", {VOLUME: 2e7, BUDGET: 50}, users=16)
        decision = dc.decide(start)
        trained = start.changed(decision.option("train").changes)
        report = shown(trained, "payback")
        assert not decision.choice.is_paid and sum(dc.plan_payback(trained).net_by_year) > 0
        assert report.sentence.startswith(f"Training does not repay: against {decision.recommended}")
        assert all(each.tone != "good" and "against plain decoding" in each.detail for each in report.figures[:3])
        [offer] = [notice for notice in report.notices if notice.code == "free_drafter"]
        assert f"That is for {decision.recommended}" in shown(trained.changed(offer.changes), "payback").sentence

    def test_a_warm_start_that_adds_nothing_is_no_row(self):
        assert not any(row.startswith("Warm start") for row in rows(shown(scenario("Qwen3-8B"))))

    def test_conversations_are_also_trained_on_at_the_traffic_s_length(self):
        assert dc.decide(example("coding agent")).option("train").changes["data.max_tokens"] >= 16_600

    def test_after_a_pilot_s_result_comes_the_full_run(self):
        start = example("coding agent")
        paid = dc.decide(start).option("train")
        assert "pilot" in shown(start).sentence
        entry = {"training.pilot_samples": 10_000, "training.pilot_length": paid.recipe.accepted_length}
        piloted = start.changed({**paid.changes, **entry})
        assert dc.decide(piloted).recommended == "train" and "make a pilot" not in text(piloted)


class TestFloor:
    def test_only_drafters_reach_it(self):
        load = {"users": 64, "prompt_tokens": 2000, "answer_tokens": 300}
        start = scenario("Qwen3-32B", {FLOOR: 100}, device="h200", weight_format="int4", **load)
        decision, report = dc.decide(start), shown(start)
        assert decision.choice.draft_tokens and decision.meets_floor and not decision.option("plain").meets_floor
        assert "misses your floor" in report.sentence and "load_misses_floor" in codes(report)
        assert f"64 users then take {-(-64 // decision.users_per_replica)} replicas" in report.sentence
        [more] = [notice.changes for notice in report.notices if notice.code == "load_misses_floor"]
        assert dc.decide(start.changed(more)).choice.holds_floor

    def test_a_typed_speed_above_it_holds_it(self):
        typed = {"plain_tokens_per_second": 55, "speculative_tokens_per_second": 102, "draft_tokens": 3}
        start = scenario("Qwen3-32B", {FLOOR: 100, BUDGET: 0}, count=2, users=16, drafter="Qwen/Qwen3-1.7B", **typed)
        assert dc.decide(start).option("Qwen/Qwen3-1.7B").holds_floor

    def test_nothing_reaches_it_and_the_floor_that_is_named_is_met(self):
        start = scenario("Qwen3-235B-A22B", BY_COST | {FLOOR: 1000}, count=8)
        report = shown(start)
        assert dc.decide(start).why == "floor_unmet" and not any(row.recommended for row in report.body[0].rows)
        lower = re.search(r"Lower the floor to (\d+)", report.sentence)[1]
        assert dc.decide(start.changed({FLOOR: lower, BUDGET: 0})).meets_floor

    def test_training_that_alone_meets_it_is_the_pick(self):
        start = scenario("Qwen3-32B", {"target.relation": "retrained"})
        best = max(each.lone_tokens_per_second for each in free_options(start) if each.available)
        decision = dc.decide(start.changed({FLOOR: 1.05 * best}))
        assert (decision.why, decision.choice.is_paid, decision.meets_floor) == ("paid_meets_floor", True, True)

    @pytest.mark.parametrize("goal", ["speed", "cost"])
    def test_training_is_weighed_against_the_free_drafter_that_meets_it(self, goal):
        start = above_plain({GOAL: goal})
        decision = dc.decide(start)
        free, trained = decision.best_free, decision.training.offer
        assert free.meets_floor and not decision.today.meets_floor and decision.why in ("paid_wins", "paid_might")
        payback = dc.plan_payback(start.changed(trained.changes))
        assert payback.yearly["gpu_time_freed"] == pytest.approx(12 * (free.usd_per_month - trained.usd_per_month))
        assert shown(start.changed(trained.changes), "payback").sentence.startswith("Pays back in")

    def test_no_ratio_is_taken_over_a_baseline_that_misses_it(self):
        start = above_plain()
        trained, chart = dc.decide(start).training.offer, returns_chart(start)
        assert not re.search(r"give [\d.]+×", text(start))
        points = {point.label: point.y for series in chart.series for point in series.points}
        assert points["No drafter"] == 0 and trained.capacity.requests_per_day == pytest.approx(trained.merit())
        assert f"a month to {price(trained.usd_per_month)}" in shown(start).sentence

    def test_without_one_the_replicas_are_said_to_be_held_at_the_load(self):
        start = scenario("Qwen3-32B", BY_COST | {VOLUME: 2e6, BUDGET: 0}, count=2, users=16)
        assert "replicas of 16 users" in figure(shown(start), "usd_per_month").detail
        assert "held_at_load" in codes(shown(start)) - codes(shown(start.changed({FLOOR: 40})))

    def test_payback_shows_no_loss_for_what_meets_it_and_no_gain_for_what_does_not(self):
        start = above_plain()
        report = shown(start.changed(dc.decide(start).best_free.changes), "payback")
        assert "Meeting the floor this way costs $5,000" in report.sentence
        assert [each.key for each in report.figures] == ["first_year_cost"]
        assert shown(start.changed({FLOOR: 1000}), "payback").sentence.startswith("This saves nothing")

    def test_a_baseline_that_misses_it_gives_no_percentage(self):
        assert "%" not in shown(example("B200", {FLOOR: 100})).sentence


class TestMeasurements:
    def test_two_drafters_that_were_slower_both_stay_and_neither_is_the_pick(self):
        start = scenario("Qwen3-32B", TEAM, count=2, users=16)
        first, second = [each for each in dc.decide(start).options if each.kind == "published"][:2]
        entered = start.changed(first.changes).changed(
            {"serving.plain_tokens_per_second": 60, "serving.speculative_tokens_per_second": 50}
        )
        entered = entered.changed(second.changes).changed({"serving.speculative_tokens_per_second": 55})
        decision, report = dc.decide(entered), shown(entered)
        for option in map(decision.option, (first.id, second.id)):
            assert option.basis == "measured" and option.speedup < 1 and option.id != decision.recommended
            assert any(row.startswith(option.id) and "Measured" in row for row in rows(report))
        assert decision.option("ngram").basis == "calibrated"
        assert "measurements" in [section.id for section in report.sections]

    def test_the_headline_is_as_sure_as_the_pick_s_row(self):
        report = shown(scenario(plain_tokens_per_second=150))
        assert "Calibrated" in rows(report)[0]
        assert {each.certainty for each in report.figures if each.key != "one_off_cost"} == {"calibrated"}

    def test_a_rough_measurement_is_not_taken_for_no_gain(self):
        start = scenario("Qwen3-0.6B", {"target.relation": "retrained", BUDGET: 0}, drafter="ngram", draft_tokens=3)
        rough = with_measurement(start, speedup=Range(0.66, 1.02, 1.7))
        assert "settles nothing" in shown(rough).sentence and "again, for longer" in text(rough)
        assert "settles nothing" not in shown(timed(start, "ngram", 1.02)).sentence

    def test_a_measured_lead_that_is_in_doubt_is_taken_for_now(self):
        start = scenario("Qwen3-0.6B", {"target.relation": "retrained", BUDGET: 0}, drafter="ngram", draft_tokens=3)
        rough, sure = (with_measurement(start, speedup=Range(low, 1.07, 1.07**2 / low)) for low in (0.95, 1.02))
        assert dc.decide(rough).recommended == dc.decide(sure).recommended == "ngram"
        assert "for now" in shown(rough).sentence and "again, for longer" in text(rough)
        assert "for now" not in shown(sure).sentence and "again, for longer" not in text(sure)

    def test_a_slowdown_still_counts_at_a_nearby_load(self):
        best = dc.decide(scenario()).recommended
        decision = dc.decide(timed(scenario(), best, 0.84).changed({"serving.answer_tokens": 520}))
        assert decision.option(best).speedup == pytest.approx(0.84, abs=0.01) and decision.recommended != best

    def test_the_user_s_trained_drafter_is_an_option_and_informs_the_recipes(self):
        start = example("private")
        before = dc.decide(start).option("train")
        measured = timed(start.changed(before.changes), "planned", 1.12, before.draft_tokens)
        decision = dc.decide(measured)
        own, recipe = decision.option("own"), decision.option("train")
        assert (own.speedup, own.one_off_cost, own.basis) == (pytest.approx(1.12), 0, "measured")
        assert dc.plan_payback(measured.changed(own.changes)).one_off.get("training") == 0
        assert recipe.basis != "estimated" and recipe.speedup < 0.8 * before.speedup

    def test_a_length_counts_for_its_own_drafter(self):
        entered = scenario(drafter=DFLASH, draft_tokens=7, accepted_length=1.2)
        decision = dc.decide(entered)
        assert decision.option(DFLASH).accepted_length == pytest.approx(1.2) and decision.recommended != DFLASH
        assert dc.plan_serving(entered.changed(decision.choice.changes)).answer_speedup == decision.speedup

    def test_what_failed_to_start_is_not_the_pick(self):
        best = dc.decide(scenario()).recommended
        decision = dc.decide(with_measurement(scenario(drafter=best), failure="Out of memory"))
        assert not decision.option(best).available and decision.choice.available

    @pytest.mark.parametrize(
        ("lookup", "dflash", "pick"), [(1.05, 0.9, "ngram"), (1.02, 0.9, "plain"), (2, 2.04, "ngram"), (2, 2.1, DFLASH)]
    )
    def test_a_small_measured_gain_counts_and_a_tie_goes_to_the_simpler(self, lookup, dflash, pick):
        start = timed(timed(scenario(), "ngram", lookup), DFLASH, dflash)
        options = [each for each in free_options(start) if each.id in ("plain", "ngram", DFLASH)]
        assert best_free(start, options).id == pick


@pytest.mark.parametrize(("lead", "evidence"), [(1.03, "others"), (1.08, "publisher")])
def test_a_claim_loses_a_tie_to_what_others_measured(lead, evidence):
    start = scenario()
    plain, *others = free_options(start)
    option = next(each for each in others if each.id == DSPARK)

    def known(by, gain):
        acceptance = type("Known", (), {"is_measured": False, "evidence": by})
        return replace(option, id=by, gain=gain, plan=replace(option.plan, acceptance=acceptance))

    assert best_free(start, [plain, known("publisher", 2 * lead), known("others", 2)]).id == evidence


class TestDesk:
    @pytest.mark.parametrize("words", ["small model", "host memory", "Mac"])
    def test_it_shows_speeds_and_a_command_but_no_money(self, words):
        start = example(words)
        decision, printed = dc.decide(start), text(start)
        assert figure(shown(start), "tokens_per_second_per_user").value == decision.tokens_per_second_per_user
        assert not decision.choice.is_paid and "llama-server" in printed
        assert not re.search(r"\$\d|rent|Train your own", printed)

    def test_it_names_the_device_and_the_engine_that_it_assumed(self):
        report = shown(scenario(weight_format="gguf"))
        assert "served by llama.cpp for 1 user on one H100 SXM" in report.body[1].text
        assert "H100 SXM" in figure(report, "tokens_per_second_per_user").detail

    def test_a_copy_of_a_small_model_takes_the_place_of_the_catalog_s(self):
        own, listed = "./Qwen--Qwen3-0.6B-Q8_0.gguf", "Qwen/Qwen3-0.6B"
        added = {"ledger.added": {own: {"hub": "", "config": PRESETS[listed]}}}
        start = example("small model", added)
        ids = [each.id for each in free_options(start)]
        assert own in ids and listed not in ids and "Qwen/Qwen3-1.7B" in ids
        assert any(row.startswith("Your Qwen--Qwen3-0.6B-Q8_0.gguf") for row in rows(shown(start)))
        measured = timed(start, listed, 1.5).changed({"serving.drafter": "none"})
        assert dc.decide(measured).option(listed).basis == "measured"

    def test_weights_that_spill_to_the_host_are_offered_in_4_bits(self):
        start = scenario("Qwen3-32B", device="rtx_4090", engine="llama_cpp")
        setup = dc.decide(start).setups[0]
        assert setup.changes == {"serving.weight_format": "gguf"} and setup.may_alter_answers and setup.gain > 5
        assert "4-bit weights, in GGUF (Q4_K_M)" in shown(start).sentence

    def test_payback_charges_a_free_drafter_nothing_that_the_user_did_not_enter(self):
        start = example("small model", {"serving.drafter": "Qwen/Qwen3-0.6B"})
        assert "nothing to pay back" in shown(start, "payback").sentence
        assert "nothing to pay back" not in shown(start.changed({"payback.one_off_cost": 50}), "payback").sentence

    def test_a_moe_runs_with_its_experts_on_the_host(self):
        assert "layers on the host" in rows(shown(example("host memory")))[0]

    def test_a_card_that_is_too_small_gets_host_memory_and_not_more_cards(self):
        start = scenario("gpt-oss-120b", device="rtx_4090")
        decision = dc.decide(start)
        assert not decision.setups and dc.decide(start.changed(decision.choice.reason.changes)).choice.available

    def test_only_the_engine_s_methods_are_rows(self):
        report = shown(scenario("Qwen3-8B", device="m4_pro", engine="lm_studio", weight_format="gguf"))
        assert all("Small model" in row or row.startswith("No drafter") for row in rows(report))
        assert "LM Studio lacks" in report.body[1].text

    def test_an_engine_that_lacks_the_best_method_gets_one_that_has_it(self):
        start = scenario("Llama-3.1-70B-Instruct", device="rtx_3090", engine="ollama", weight_format="gguf")
        [setup] = [each for each in dc.decide(start).setups if "serving.engine" in each.changes]
        assert setup.option.kind == "draft_model" and setup.gain > 1.2
        assert "try llama.cpp" in shown(start).sentence and "same_shape" not in codes(shown(start))

    def test_the_best_small_models_show_and_any_that_the_user_names(self):
        start = example("small model")
        small = [each.id for each in dc.decide(start).options if each.kind == "draft_model"]
        assert [row.split()[0] for row in rows(shown(start)) if "Small model" in row] == small[:2]
        named = start.changed({"serving.drafter": "Qwen/Qwen3-8B"})
        assert any(row.startswith("Qwen/Qwen3-8B ") for row in rows(shown(named)))


class TestSetups:
    def test_an_expert_split_is_cheaper_for_deepseek_v4(self):
        decision = dc.decide(scenario("DeepSeek-V4-Pro-DSpark", {FLOOR: 50}, device="b200", count=8, users=256))
        setup = decision.setups[0]
        assert setup.changes["serving.split"] == "expert" and not setup.may_alter_answers
        assert setup.gain == pytest.approx(decision.usd_per_million_tokens_at_floor / setup.usd_per_million_tokens)

    def test_an_8_bit_cache_is_offered_marked_and_never_taken(self):
        start = example("coding agent", {"serving.kv_bits": 16, VOLUME: None, BUDGET: 0, FLOOR: 20} | BY_COST)
        decision = dc.decide(start)
        assert any(setup.changes == {"serving.kv_bits": 8} and setup.gain > 1.15 for setup in decision.setups)
        assert not any("serving.kv_bits" in option.changes for option in decision.options)
        assert any("8-bit" in row and "alter the answers" in row for row in rows(shown(start), 1))

    def test_users_that_one_replica_cannot_hold_get_more_replicas(self):
        start = scenario("DeepSeek-V3.2", device="h200", count=8, users=400, prompt_tokens=2000)
        assert "cannot be served" not in shown(start).sentence
        assert {"serving.replicas": 2} in [setup.changes for setup in dc.decide(start).setups]

    def test_devices_that_the_heads_do_not_divide_by_get_a_number_that_they_do(self):
        assert {"serving.count": 2} in [setup.changes for setup in dc.decide(scenario("Qwen3-32B", count=3)).setups]

    def test_a_slow_measured_baseline_does_not_make_every_other_setup_look_better(self):
        start = scenario("Qwen3-8B", {BUDGET: 0}, count=2, users=2)
        assert dc.decide(start.changed({"serving.plain_tokens_per_second": 40})).setups == dc.decide(start).setups == ()


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_brief_is_one_page_for_a_manager(name):
    start = dc.Scenario().changed(EXAMPLES[name])
    brief = finish(brief_markdown(start, "https://example.org/"))
    assert len(brief.split()) < 600
    parts = ["Goal:", "Speed floor:", "Volume:", "Recommended:", "## Assumptions", "## Risks", "## Next step"]
    assert [part for part in parts if part not in brief] == []
    assert not re.search(r"inferred|Drop a|Clear that|--set", brief)
    assert dc.read_permalink(brief.rpartition("<")[2].strip(">\n")) == start


def test_a_small_lead_that_saves_a_replica_is_worth_a_pilot():
    start = scenario("Qwen3-32B", BY_COST | {FLOOR: 40}, count=2, users=32)
    start = timed(start, "RedHatAI/Qwen3-32B-speculator.eagle3", 1.5, drafted=2)
    unlimited = dc.decide(start)
    free, recipes = unlimited.best_free, unlimited.training.recipes
    modest = next(each for each in recipes if each.gain > 1.02 * free.gain)
    assert modest.gain < 1.1 * free.gain
    decision = dc.decide(start.changed({BUDGET: modest.one_off_cost, VOLUME: 3.99 * modest.capacity.requests_per_day}))
    assert (decision.recommended, decision.worth_a_pilot) == (free.id, modest.id)


@pytest.mark.parametrize("count", [2, 8])
def test_the_headline_and_the_button_name_the_same_way_to_fit(count):
    decision = dc.decide(scenario("DeepSeek-V3.2", count=count, users=32))
    assert decision.choice.reason.changes == decision.setups[0].changes == {"serving.count": 16}
    assert all("serving.replicas" not in each.changes for each in decision.setups)


def test_idle_replicas_are_a_setup_to_improve():
    start = scenario("Qwen3-8B", BY_COST | {FLOOR: 40, VOLUME: 1e6}, users=32, replicas=16)
    [fewer, *_] = dc.decide(start).setups
    assert fewer.changes == {"serving.replicas": 1} and fewer.usd_per_month < dc.decide(start).usd_per_month / 4


def test_payback_bills_nothing_for_no_drafter():
    report = shown(scenario(changes={VOLUME: 1e6}, drafter="none"), "payback")
    assert "nothing is spent or saved" in report.sentence and not report.figures
