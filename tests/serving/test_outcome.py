"""One outcome for an option, and what measurements do to it."""

import math
import random
import re

import pytest
from serving_plans import notice, scenario

from dspark_calc import plan_serving, preset_changes, read_permalink, write_permalink
from dspark_calc.accuracy.contests import speedup_scores
from dspark_calc.core.results import Range
from dspark_calc.render.blocks import Chart, finish
from dspark_calc.render.jsonable import json_text
from dspark_calc.scenario.fields import as_typed
from dspark_calc.scenario.measurements import measurements_of, with_measurement, without_speeds
from dspark_calc.serving import existing_plan, measured_drafters, quick_plan
from dspark_calc.views import measurements, serve

DSPARK, DFLASH = "deepseek-ai/dspark_qwen3_8b_block7", "z-lab/Qwen3-8B-DFlash-b16"
DRAFTERS = [DSPARK, DFLASH, "AngelSlim/Qwen3-8B_eagle3", "ngram", "Qwen/Qwen3-0.6B", "planned"]
PLAIN, FASTER = "serving.plain_tokens_per_second", "serving.speculative_tokens_per_second"
TEAM = scenario("Qwen3-8B", users=16, drafter=DSPARK)
SLOWER = TEAM.changed({"serving.draft_tokens": 5, PLAIN: 100, FASTER: 84})


def on(start, drafter, **serving):
    changes = {"drafter": drafter, "draft_tokens": None} | serving
    return start.changed({f"serving.{name}": value for name, value in changes.items()})


def width(plan):
    return plan.speedup_high / plan.speedup_low


def test_a_slow_machine_slows_a_small_draft_model_as_it_does_the_target():
    desk = scenario("Qwen3-8B", device="rtx_4090", engine="llama_cpp", drafter="Qwen/Qwen3-0.6B", draft_tokens=4)
    estimated = quick_plan(desk)
    slow = quick_plan(desk.changed({PLAIN: estimated.plain.tokens_per_second_per_user / 4}))
    assert slow.round["drafter_pass"] == pytest.approx(4 * estimated.round["drafter_pass"])
    assert slow.speedup < 1.2 * estimated.speedup


def random_scenario(rng):
    serving = {
        "device": rng.choice(["h100_sxm", "rtx_5090", "b200"]),
        "engine": rng.choice(["vllm", "sglang", "llama_cpp"]),
        "users": rng.choice([1, 4, 32]),
        "prompt_tokens": rng.choice([64, 512, 2000]),
        "drafter": rng.choice(DRAFTERS),
        "min_tokens_per_second": rng.choice([None, 20, 60]),
        "requests_per_day": rng.choice([None, 2e6]),
    }
    return scenario("Qwen3-8B", **serving).changed({"decide.goal": rng.choice(["speed", "cost"])})


@pytest.mark.parametrize("seed", range(30))
def test_serve_has_one_answer(seed):
    rng = random.Random(seed)
    start = random_scenario(rng)
    start = start.changed({PLAIN: rng.uniform(40, 150), FASTER: rng.uniform(40, 250)}) if seed % 3 == 0 else start
    plan, quick, report = plan_serving(start), quick_plan(start), serve.report(start)
    stated = quick_plan(start.changed({"serving.draft_tokens": plan.acceptance.draft_tokens} if seed % 3 else {}))
    for name in ("answer_speedup", "usd_per_million_tokens", "usd_per_million_tokens_at_floor", "usd_per_month"):
        assert getattr(plan, name) == pytest.approx(getattr(quick, name)) == getattr(stated, name)
    assert all(figure.value == getattr(plan, figure.key) for figure in report.figures)
    if not (plan.fits and plan.fleet):
        return
    capacity = next(section for section in report.sections if section.id == "capacity")
    [marked] = [point for point in finish(capacity.later())[0].series[-1].points if point.labelled]
    assert (marked.x, marked.y) == pytest.approx((plan.fleet.tokens_per_second_per_user, plan.fleet.tokens_per_second))
    assert marked.x >= 0.999 * (start.serving.min_tokens_per_second or 0)
    assert plan.price_range.low <= plan.fleet.usd_per_million_tokens <= plan.price_range.high
    if plan.replicas:
        assert (plan.replicas - 1) * plan.fleet.requests_per_day < 2e6 <= plan.replicas * plan.fleet.requests_per_day


@pytest.mark.parametrize("seed", range(20))
def test_a_blank_k_is_the_best_at_the_operating_point(seed):
    """It is that of the fastest round. What other users' prompts cost depends a little on k too."""
    start = random_scenario(random.Random(seed))
    plan = quick_plan(start)
    others = [quick_plan(start.changed({"serving.draft_tokens": k})) for k in range(1, plan.drafter.block_size + 1)]
    if plan.fleet and plan.service.fills_to_floor(plan.acceptance.draft_tokens):
        assert plan.fleet.users >= 0.99 * max(each.fleet.users for each in others if each.fleet)
    elif plan.fits and plan.meets_floor:
        assert plan.answer_speedup == pytest.approx(max(each.answer_speedup or 0 for each in others), rel=0.01)


@pytest.mark.parametrize("seed", range(25))
def test_a_measurement_is_never_lost_or_ignored(seed):
    """Whatever the user does next, each run gives its own speed on its own setup, until they remove it."""
    rng, now, speeds = random.Random(seed), scenario("Qwen3-8B", engine="vllm", drafter="planned", draft_tokens=3), {}
    choices = {"drafter": DRAFTERS, "draft_tokens": [2, 3, 5], "users": [1, 4, 16], "device": ["h100_sxm", "b200"]}
    for _ in range(14):
        setup = {f"serving.{name}": getattr(now.serving, name) for name in choices}
        speed, action = round(rng.uniform(40, 300), 1), rng.choice(["edit", "edit", "type", "trial", "link", "button"])
        if action == "edit":
            name = rng.choice(list(choices))
            now = now.changed({f"serving.{name}": rng.choice(choices[name])})
        elif action == "link":
            now = read_permalink(write_permalink(now))
        elif action == "button" and speeds:
            now = now.changed(as_typed(rng.choice(measurements.section(now).blocks[0].rows).action.changes))
        elif action == "trial":
            now, speeds[tuple(setup.items())] = with_measurement(now, tokens_per_second_per_user=speed), speed
        else:
            now = now.changed({FASTER: speed, "serving.speeds_include_prefill": True})
            speeds[tuple(setup.items())] = speed
    assert len(measurements_of(now)) == len(speeds)
    for setup, speed in speeds.items():
        assert 1 / quick_plan(now.changed(dict(setup))).tpot_seconds == pytest.approx(speed, rel=1e-3)
    for left in reversed(range(len(speeds))):
        now = now.changed(as_typed(rng.choice(measurements.section(now).blocks[0].rows).second_action.changes))
        assert len(measurements_of(now)) == left


def test_a_measurement_carries_to_a_nearby_load_or_k_with_a_wider_range():
    moves = {"answer_tokens": 520}, {"users": 32}, {"draft_tokens": 4}
    here, nearby, busier, shorter = (quick_plan(on(SLOWER, DSPARK, **move)) for move in ({}, *moves))
    assert [each.basis for each in (here, nearby, busier, shorter)] == ["measured"] * 2 + ["calibrated"] * 2
    assert (here.speedup, nearby.speedup) == pytest.approx((0.84, 0.84), abs=0.005)
    assert width(here) < width(nearby) < width(busier) < width(quick_plan(TEAM))
    assert max(busier.speedup, shorter.speedup) < 1 < quick_plan(TEAM).speedup


def test_one_measurement_moves_the_others_part_of_the_way_and_a_second_narrows_them_further():
    before, after = (quick_plan(on(start, DFLASH, draft_tokens=7)) for start in (TEAM, SLOWER))
    miss = 0.84 / quick_plan(on(TEAM, DSPARK, draft_tokens=5)).speedup
    assert 0.4 < math.log(after.speedup / before.speedup) / math.log(miss) < 1
    pooled = quick_plan(on(on(SLOWER, DRAFTERS[2]).changed({FASTER: 80}), DFLASH, draft_tokens=7))
    assert (before.basis, after.basis) == ("estimated", "calibrated")
    assert width(pooled) < width(after) < width(before)


def test_a_measured_length_informs_other_drafters_but_not_lookup():
    low = TEAM.changed({"serving.accepted_length": 2})
    before, after = (quick_plan(on(start, DFLASH, draft_tokens=7)).acceptance for start in (TEAM, low))
    assert after.length < 0.9 * before.length
    assert after.high / after.low < before.high / before.low
    assert quick_plan(on(low, "ngram")).acceptance.length == quick_plan(on(TEAM, "ngram")).acceptance.length


def test_of_another_model_it_says_nothing_and_stays():
    other = on(SLOWER, "ngram").changed(preset_changes("Qwen3-14B"))
    assert quick_plan(other).speedup == quick_plan(scenario("Qwen3-14B", users=16, drafter="ngram")).speedup
    assert {row.cells[-1] for row in measurements.section(other).blocks[0].rows} == {"No: another model"}
    assert quick_plan(on(other.changed(preset_changes("Qwen3-8B")), DSPARK)).speedup == pytest.approx(0.84)


def test_a_trial_s_interval_comes_out_unchanged_and_a_blank_k_is_the_best_measured():
    now = with_measurement(on(TEAM, "none"), tokens_per_second_per_user=100)
    for drafted, speedup in {2: 1.3, 3: 1.5, 5: 1.51, 7: 1.2}.items():
        paired = Range(speedup - 0.03, speedup, speedup + 0.04)
        now = with_measurement(on(now, DSPARK, draft_tokens=drafted), tokens_per_second_per_user=150, speedup=paired)
    plan = plan_serving(on(now, DSPARK))
    assert (plan.acceptance.draft_tokens, plan.answer_range, plan.basis) == (3, Range(1.47, 1.5, 1.54), "measured")
    assert plan.plain.answer_seconds / plan.speculative.answer_seconds == pytest.approx(1.5)
    [chart] = [block for block in finish(measurements.section(now).later()) if isinstance(block, Chart)]
    assert [point.x for point in chart.series[-1].points] == [2, 3, 5, 7]
    assert quick_plan(without_speeds(now)).basis == "estimated"


def test_a_failed_run_rules_its_drafter_out_until_it_is_forgotten():
    failed = with_measurement(on(TEAM, DSPARK, draft_tokens=7), failure="Out of memory")
    assert quick_plan(on(failed, DFLASH)).runs
    refusal = quick_plan(on(failed, DSPARK)).refusal
    assert (refusal.code, refusal.facts["reason"]) == ("failed_run", "Out of memory")
    assert quick_plan(failed.changed(refusal.changes)).runs
    assert quick_plan(on(with_measurement(on(failed, DSPARK, draft_tokens=3), speedup=Range(1, 1.1, 1.2)), DSPARK)).runs


def test_the_user_s_own_trained_drafter_stays_an_option_and_informs_other_recipes():
    trained = on(TEAM, "planned").changed({"data.samples": 40_000, PLAIN: 100, FASTER: 112})
    recipe = {"drafter.layers": 3, "data.samples": 200_000}
    moved = trained.changed(recipe)
    assert quick_plan(moved.changed(measured_drafters(moved)["own"])).speedup == pytest.approx(1.12)
    assert quick_plan(moved).basis == "calibrated"
    assert quick_plan(moved).speedup < 0.9 * quick_plan(on(TEAM, "planned").changed(recipe)).speedup


def test_more_users_than_a_replica_holds_get_more_replicas():
    crowded = scenario("Qwen3-8B", users=700, requests_per_day=1000)
    spread = plan_serving(crowded.changed(notice(plan_serving(crowded), "too_many_users").changes))
    alone = quick_plan(scenario("Qwen3-8B", users=spread.service.inputs.users))
    assert spread.replicas == spread.service.inputs.replicas > 1
    assert spread.answer_speedup == pytest.approx(alone.answer_speedup)


def test_what_the_user_already_gets_is_an_outcome_and_the_baseline():
    start = scenario("Qwen3-8B", existing_speedup=2.5, min_tokens_per_second=100)
    assert existing_plan(start).speedup == 2.5
    assert plan_serving(start).capacity.baseline == existing_plan(start).fleet
    assert existing_plan(start).fleet.users > plan_serving(start).capacity.plain.users


@pytest.mark.parametrize("seed", range(12))
def test_any_list_that_a_link_may_hold_gives_finite_figures(seed):
    rng, [usual] = random.Random(seed), measurements_of(TEAM.changed({FASTER: 100}))
    extremes = {
        "drafter": [*DRAFTERS, "none", "mtp", "ledger", "<b>x</b>", ""],
        "draft_tokens": [None, 1, 3, 64],
        "users": [1, 16, 17, 100_000],
        "prompt_tokens": [0, 512, 513, 10_000_000],
        "answer_tokens": [1, 512, 10_000_000],
        "tokens_per_second_per_user": [None, 0.001, 100, 1e6],
        "speedup": [None, None, (0.001, 0.001, 1000), (1000, 1000, 1000)],
        "accepted_length": [None, 1, 2, 65],
        "first_token_seconds": [None, 1e-9, 1e6],
        "is_tpot": [False, True],
        "setup": [usual.setup, usual.setup, {}, {"serving.device": "abacus"}],
    }
    runs = [vars(usual) | {name: rng.choice(values) for name, values in extremes.items()} for _ in range(10)]
    start = TEAM.changed({"measured.runs": runs})
    json_text(plan_serving(start))
    for section in serve.report(start).sections:
        assert not re.search(r"\b(nan|inf)\b", repr([section.blocks, section.later and finish(section.later())]))
    assert len(measurements.section(start).blocks[0].rows) == len(measurements_of(start))


def test_speeds_that_were_typed_under_the_wrong_engine_can_be_moved_to_the_right_one():
    moved = on(TEAM, DSPARK, engine="vllm").changed({PLAIN: 100, FASTER: 84}).changed({"serving.engine": "sglang"})
    confirmed = moved.changed(notice(plan_serving(moved), "measured_elsewhere").changes)
    assert (quick_plan(moved).basis, quick_plan(confirmed).speedup) == ("estimated", pytest.approx(0.84))
    assert len(measurements_of(confirmed)) == 2


def test_on_the_paired_runs_one_measurement_cuts_the_error_and_the_narrower_ranges_still_hold():
    estimated, calibrated = (speedup_scores()[name] for name in ("all", "calibrated"))
    assert calibrated.median_error <= 0.15
    assert calibrated.median_width < estimated.median_width
    assert calibrated.in_range >= 0.8 * calibrated.runs


@pytest.mark.parametrize(("drafter", "floor"), [(DSPARK, 84), ("none", 100)])
def test_a_typed_speed_that_meets_the_floor_keeps_its_load(drafter, floor):
    assert quick_plan(on(SLOWER, drafter, min_tokens_per_second=floor)).fleet.users == 16
    assert quick_plan(on(SLOWER, drafter, min_tokens_per_second=floor + 1)).fleet.users < 16


def test_edit_corrects_a_run_until_its_figure_is_typed():
    def runs(now):
        return {(each.draft_tokens, each.users, each.tokens_per_second_per_user) for each in measurements_of(now)}

    now = SLOWER.changed(measurements.section(SLOWER).blocks[0].rows[1].action.changes)
    assert now.serving.plain_tokens_per_second == 100
    assert runs(now.changed({"serving.users": 64})) == runs(SLOWER)
    for change in ({"serving.draft_tokens": None}, {"serving.draft_tokens": 2}, {"serving.users": 8}, {FASTER: 90}):
        now = now.changed(change | {"measured.editing": now.measured.editing})
    assert runs(now) == {(None, 16, 100), (2, 8, 90)}
    assert runs(now.changed({"serving.draft_tokens": 4}).changed({FASTER: 70})) == {*runs(now), (4, 8, 70)}


@pytest.mark.parametrize(("users", "speedup"), [(1, 1.05), (4, 0.97)])
def test_a_trial_s_speed_and_its_speedup_both_stand_as_measured(users, speedup):
    short = on(TEAM, "none", users=users, prompt_tokens=40, answer_tokens=16)
    now = with_measurement(short, tokens_per_second_per_user=5.63, first_token_seconds=2.2)
    now = on(now, DSPARK, draft_tokens=2)
    plan = plan_serving(with_measurement(now, tokens_per_second_per_user=5.5, speedup=Range(0.7, speedup, 1.7)))
    assert 1 / plan.tpot_seconds == pytest.approx(5.5, rel=1e-4)
    assert plan.plain.answer_seconds / plan.speculative.answer_seconds == pytest.approx(speedup, rel=1e-4)


@pytest.mark.parametrize(("drafter", "name"), [(DSPARK, DSPARK), ("planned", "planned in Train"), ("ngram", "n-gram")])
def test_the_headline_names_its_drafter(drafter, name):
    assert name in serve.report(on(TEAM, drafter)).sentence


def test_a_model_too_large_for_a_card_at_a_desk_is_offered_in_fewer_bits():
    start = scenario("Qwen3-32B", device="rtx_4090", drafter="none")
    plan = quick_plan(start.changed(notice(plan_serving(start), "does_not_fit").changes))
    assert (plan.engine, plan.host_layers, round(plan.target_bits)) == ("llama_cpp", 0, 5)
