from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st
from serving_plans import NEMOTRON, THREE_BOXES, V4, notice, plan, scenario

from dspark_calc import InputError, plan_serving
from dspark_calc.catalog.hardware import DEVICES
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.hardware.devices import BANDWIDTH_SHARE, MATMUL_SHARE
from dspark_calc.serving import quick_plan
from dspark_calc.serving.sweeps import first_loss


def test_the_speedup_is_the_length_over_the_round_in_plain_steps():
    found = plan(accepted_length=4)
    assert found.break_even_length == pytest.approx(found.round.total / found.step.total)
    assert found.speedup == pytest.approx(4 / found.break_even_length)
    assert plan(accepted_length=found.break_even_length).speedup == pytest.approx(1)


def test_the_verdict_follows_the_range():
    assert [plan(accepted_length=length).verdict for length in (1, 1.8, 5)] == ["slower", "too_close", "faster"]


def test_a_measured_plain_speed_anchors_the_speeds():
    found = plan(plain_tokens_per_second=100, users=4)
    assert found.plain.tokens_per_second_per_user == pytest.approx(100)
    assert found.plain.tokens_per_second == pytest.approx(4 * 512 / found.plain.answer_seconds)
    assert found.speculative.tokens_per_second_per_user == pytest.approx(100 * found.speedup)


def test_the_drafter_slows_the_first_token_and_a_long_prompt_dilutes_the_gain():
    found = plan(prompt_tokens=100_000, answer_tokens=100, accepted_length=5)
    assert 1 < found.speculative.first_token_seconds / found.plain.first_token_seconds < 1.1
    assert found.plain.answer_seconds / found.speculative.answer_seconds < 1.2 < found.speedup


def test_a_measured_prompt_speed_sets_the_first_token():
    assert plan(prompt_tokens=2000, prompt_tokens_per_second=500).plain.first_token_seconds == pytest.approx(4)


@pytest.mark.parametrize(
    ("serving", "length"),
    [
        ({"workload": "maths", "drafter": "deepseek-ai/dspark_qwen3_4b_block7"}, 5.57),
        ({"kept_share": "50%", "draft_tokens": 4}, 3),
        ({"kept_share": 0}, 1),
        ({"accepted_length": 8, "kept_share": 0.1, "workload": "code"}, 8),
    ],
)
def test_acceptance_in_each_form(serving, length):
    assert plan(**serving).acceptance.length == pytest.approx(length)


@pytest.mark.parametrize(
    ("target", "serving", "field"),
    [
        ("Qwen3-4B", {"accepted_length": 4.01, "draft_tokens": 3}, "accepted_length"),
        ("Qwen3-4B", {"accepted_length": 0.9}, "accepted_length"),
        (V4, {"draft_tokens": 6}, "draft_tokens"),
        ("Qwen3-8B", {"drafter": "deepseek-ai/dspark_qwen3_4b_block7"}, "drafter"),
        ("Qwen3-4B", {"count": 2, "split": "single"}, "split"),
        ("Qwen3-4B", {"count": 4, "link": "usb4,usb4"}, "link"),
    ],
)
def test_refusals_name_their_field(target, serving, field):
    with pytest.raises(InputError) as refusal:
        plan(target, **serving)
    assert refusal.value.field == f"serving.{field}"


def test_drafting_past_the_planned_block_warns_and_offers_that_block():
    longer = scenario(draft_tokens=9)
    warning = notice(plan_serving(longer), "beyond_block")
    assert notice(plan_serving(longer.changed(warning.changes)), "beyond_block") is None


def test_a_bundled_drafter_is_used_and_leaves_no_mtp_layer():
    found = plan(V4, device="h200", count=2)
    assert (found.drafter.kind, found.drafter.params) == ("bundled", 19_845_850_983)
    assert (found.drafter.block_size, found.baseline) == (5, None)


@pytest.mark.parametrize("target", ["Qwen3-4B", "Qwen3-30B-A3B", NEMOTRON])
@pytest.mark.parametrize(
    "serving", [{}, {"target_bits": 4.5}, {"engine": "mlx", "device": "m3_ultra"}, {"users": 16, "drafter_bits": 8}]
)
def test_the_ledgers_drafter_serves_like_the_same_drafter_planned(target, serving):
    ledger, planned = (plan(target, drafter=drafter, **serving) for drafter in ("ledger", "planned"))
    assert ledger.drafter.kind == "ledger"
    assert (ledger.memory_bytes, ledger.speedup) == pytest.approx((planned.memory_bytes, planned.speedup))


def test_nemotron_is_offered_its_published_drafter_and_compared_with_its_mtp():
    start = scenario(NEMOTRON, device="gb10", target_bits=5, workload="code", drafter=f"{NEMOTRON}-DSpark")
    found = plan_serving(start)
    assert notice(plan(NEMOTRON), "published_drafter_exists").changes["serving.drafter"].endswith("DSpark")
    assert found.baseline.kind == "mtp"
    assert found.baseline.drafter_over_baseline.middle == pytest.approx(found.speedup / found.baseline.speedup)
    assert found.baseline.speedup == quick_plan(start.changed({"serving.drafter": "mtp"})).speedup
    at_each_k = [quick_plan(start.changed({"serving.draft_tokens": drafted})).speedup for drafted in range(1, 8)]
    assert found.speedup == pytest.approx(max(at_each_k))


def test_typing_the_estimates_own_length_changes_only_the_range():
    estimated = plan(NEMOTRON, draft_tokens=7)
    typed = plan(NEMOTRON, draft_tokens=7, accepted_length=estimated.acceptance.length)
    assert (typed.speedup, typed.baseline.speedup) == pytest.approx((estimated.speedup, estimated.baseline.speedup))
    assert estimated.speedup_low < typed.speedup_low


@given(
    target=st.sampled_from(list(PRESETS)),
    devices=st.lists(st.sampled_from(list(DEVICES)), min_size=1, max_size=3),
    drafter=st.sampled_from(["planned", "ngram"]),
    speed=st.none() | st.floats(0.1, 5000),
    users=st.sampled_from([1, 8, 100]),
)
def test_no_speedup_is_above_the_accepted_length(target, devices, drafter, speed, users):
    serving = {"device": devices, "drafter": drafter, "plain_tokens_per_second": speed, "users": users}
    found = plan(target, **serving, accepted_length=3.43, target_bits=1, prompt_tokens=64, answer_tokens=64)
    assert not found.fits or max(found.speedup_high, found.answer_speedup_high) <= 3.43


def test_a_typed_speedup_is_the_baseline_and_one_means_plain_decoding():
    found = plan(existing_speedup=4)
    assert (found.verdict, found.baseline.verdict) == ("faster", "slower")
    assert plan(NEMOTRON, existing_speedup=1).baseline is None


def test_memory_holds_every_weight_and_both_caches():
    found = plan(users=10, prompt_tokens=600, answer_tokens=400)
    assert {name: found.memory.used[name] for name in found.memory.used.terms} == {
        "Target weights": 2 * 4_022_468_096,
        "Drafter weights": 2 * (1_393_133_569 - 2 * 151_936 * 2560),
        "Engine": 2**30,
        "Target KV cache": 10 * 1000 * 36 * 4096,
        "Drafter KV cache": 10 * 1000 * 5 * 4096,
    }
    assert plan("Qwen3-30B-A3B").memory.used["Target weights"] == 2 * 30_532_122_624


def test_a_drafter_is_charged_for_the_tables_that_its_engine_loads():
    published, tables = {"drafter": "deepseek-ai/dspark_qwen3_4b_block7"}, 2 * 151_936 * 2560
    tuned = plan_serving(scenario(**published).changed({"target.relation": "fine_tune"}))
    assert plan(**published).drafter.loaded_params == 1_393_133_569 - tables
    assert tuned.drafter.loaded_params == 1_393_133_569


def test_no_speed_is_quoted_for_a_load_that_does_not_fit():
    most, most_plain = plan().memory.max_users, plan().plain_memory.max_users
    assert plan(users=most).fits
    over = plan(users=most + 1)
    assert not over.fits
    assert {over.speedup, over.speedup_low, over.speedup_high, over.break_even_length, over.speculative} == {None}
    assert over.plain is not None
    assert plan(users=most_plain + 1).plain is None


@pytest.mark.parametrize(
    ("target", "serving"),
    [
        ("Qwen3-4B", {"users": 5000}),
        (V4, {"split": "single"}),
        (V4, {"device": "rtx_5090", "count": 3, "link": "pcie5,usb4"}),
    ],
)
def test_the_remedy_for_memory_makes_it_fit(target, serving):
    start = scenario(target, **serving)
    assert plan_serving(start.changed(plan_serving(start).notices[0].changes)).fits


@pytest.mark.parametrize("kept_share", [1258 / 2450, 1])
def test_a_pipeline_over_1_gbe_warns_and_reaches_below_one(kept_share):
    found = plan(V4, **THREE_BOXES | {"kept_share": kept_share}, plain_tokens_per_second=14.38)
    assert notice(found, "slow_link").level == "warning"
    assert found.speedup_low < 10.17 / 14.38 < 1 < found.speedup
    assert not notice(plan(V4, **THREE_BOXES | {"link": "usb4"}), "slow_link")


def test_the_measured_three_boxes_cost_3_6_steps_and_break_even_at_86_percent():
    found = plan(V4, **THREE_BOXES, plain_tokens_per_second=14.38, speculative_tokens_per_second=10.17)
    assert found.verdict == "slower"
    assert found.break_even_length == pytest.approx(3.59, abs=0.005)
    assert found.break_even_kept_share == pytest.approx(0.86, abs=0.005)
    assert found.measurement.unexplained_seconds == pytest.approx(0.2498 - found.round.total, abs=1e-4)
    assert notice(found, "slow_link")


def test_the_check_that_needs_no_drafter():
    found = plan(accepted_length=3.39, plain_tokens_per_second=100, wide_tokens_per_second=80)
    assert found.wide_check.total == pytest.approx(2.4)


@pytest.mark.parametrize(
    ("serving", "code"),
    [
        ({"speculative_tokens_per_second": 300}, "needs_plain_speed"),
        ({"plain_tokens_per_second": 100, "speculative_tokens_per_second": 200}, "needs_draft_tokens"),
        (
            {"plain_tokens_per_second": 100, "speculative_tokens_per_second": 900, "accepted_length": 3},
            "round_below_step",
        ),
        ({"plain_tokens_per_second": 6000, "users": 64}, "plain_too_fast"),
        ({"accepted_length": 3, "kept_share": 0.5}, "two_acceptances"),
        ({"users": 420}, "beyond_default_memory"),
        ({"min_tokens_per_second": 9000}, "floor_out_of_reach"),
        ({"device": "m4_pro", "memory_size": 128}, "memory_size_unused"),
        ({"device": "gb10,h200", "count": 3}, "count_unused"),
        ({"log": "accept len: 3.00, " * 50, "draft_tokens": 7}, "long_log"),
    ],
)
def test_doubtful_inputs_are_pointed_out(serving, code):
    assert notice(plan(**serving), code)
    assert not notice(plan(), code)


def test_load_turns_the_gain_into_a_loss_and_shortens_the_best_draft():
    serving = {"prompt_tokens": 64, "answer_tokens": 128, "draft_tokens": 7}
    found = plan("Qwen3-8B", **serving)
    loss = first_loss(found)
    before, after = (plan("Qwen3-8B", **serving, users=users).answer_speedup for users in (loss - 1, loss))
    assert after < 1 <= before
    assert found.speculation.best_draft_tokens(loss, 7) < found.speculation.best_draft_tokens(1, 7)


def test_the_offered_shorter_draft_is_the_best_and_gives_what_it_promises():
    start = scenario(users=200, draft_tokens=7)
    offer = notice(plan_serving(start), "shorter_draft_is_better")
    best = max(plan(users=200, draft_tokens=drafted).answer_speedup for drafted in range(1, 8))
    assert plan_serving(start.changed(offer.changes)).answer_speedup == pytest.approx(best)
    assert offer.facts["best_ratio"] == round(best, 2)


def test_the_fallback_rates_are_the_catalogs_medians():
    devices = DEVICES.values()
    reads = [
        d.measured_read_bandwidth_gb_s / d.memory_bandwidth_gb_s for d in devices if d.measured_read_bandwidth_gb_s
    ]
    matmuls = [
        d.measured_bf16_tflops_best / d.bf16_tflops for d in devices if d.measured_bf16_tflops_best and d.bf16_tflops
    ]
    assert (median(reads), median(matmuls)) == pytest.approx((BANDWIDTH_SHARE, MATMUL_SHARE), abs=0.01)


@given(
    st.sampled_from(sorted(PRESETS)),
    st.sampled_from(["planned", "ngram"]),
    st.sampled_from(["vllm", "llama_cpp"]),
    st.sampled_from([1, 8, 300]),
    st.booleans(),
)
def test_the_best_k_is_that_of_trying_every_one(target, drafter, engine, users, adaptive):
    speculation = quick_plan(
        scenario(target, drafter=drafter, engine=engine, adaptive_verification=adaptive)
    ).speculation
    allowed = range(speculation.fewest_draft_tokens, 8)
    seconds = [speculation.round(users, drafted).token_seconds for drafted in allowed]
    assert speculation.best_draft_tokens(users, 7) == allowed[seconds.index(min(seconds))]
