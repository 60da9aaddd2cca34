"""An engine's output as measurements."""

import engine_outputs as printed
import pytest
from engine_outputs import LLAMA_BATCHED_BENCH, LLAMA_BENCH, LLAMA_START, llama_timing, sglang_bench, vllm_bench
from serving_plans import notice, scenario

from dspark_calc import InputError, plan_serving, preset_changes
from dspark_calc.scenario.measurements import measurements_of

PAIR = vllm_bench(10) + vllm_bench(4, drafts=True)
SLOW_PAIR = vllm_bench(10) + vllm_bench(12.5, drafts=True)


def speeds(start):
    """Those that were measured at this load."""
    plan = plan_serving(start)
    found = {
        "plain": plan.service.plain_basis == "measured" and plan.plain,
        "speculative": plan.measurement and plan.speculative,
    }
    return {name: 1 / timing.tpot_seconds for name, timing in found.items() if timing}


def follow(start, code):
    return start.changed(notice(plan_serving(start), code).changes)


@pytest.mark.parametrize(
    ("log", "serving", "expected"),
    [
        (PAIR, {}, {"plain": 100, "speculative": 250}),
        (vllm_bench(4, drafts=True) + vllm_bench(10), {}, {"plain": 100, "speculative": 250}),
        (
            vllm_bench(20, users=8) + vllm_bench(8, users=8, drafts=True),
            {"users": 8},
            {"plain": 50, "speculative": 125},
        ),
        (vllm_bench(10) + vllm_bench(11), {}, {"plain": 95.45}),
        (sglang_bench(20) + sglang_bench(8, drafts=True), {}, {"plain": 50, "speculative": 125}),
        (PAIR, {"plain_tokens_per_second": 90}, {"plain": 90, "speculative": 250}),
        (PAIR, {"users": 64}, {}),
    ],
)
def test_the_answer_repeats_the_speeds_of_a_benchmark_at_this_load(log, serving, expected):
    assert speeds(scenario(log=log, **serving)) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("log", "serving", "plain", "speculative"),
    [
        (LLAMA_BENCH, {"prompt_tokens": 0, "answer_tokens": 128}, 152.91, None),
        (LLAMA_BATCHED_BENCH, {}, 150, None),
        (LLAMA_BATCHED_BENCH, {"users": 8}, 120, None),
        (LLAMA_START + llama_timing(1500) + LLAMA_START + llama_timing(600) + printed.LLAMA_RATE, {}, 100, 250),
        (printed.MLX_VLM + printed.MLX_VLM.partition("Spec")[0].replace("61.250", "30.000"), {}, 30, 61.25),
    ],
)
def test_a_desktop_engine_s_speeds_count_at_a_nearby_load(log, serving, plain, speculative):
    plan = plan_serving(scenario(log=log, **serving))
    assert plan.plain.tokens_per_second_per_user == pytest.approx(plain, rel=0.03)
    assert speculative is None or plan.tokens_per_second_per_user == pytest.approx(speculative, rel=0.06)


def test_a_benchmark_at_several_loads_shapes_the_whole_curve():
    plan = plan_serving(scenario(log=LLAMA_BATCHED_BENCH, draft_tokens=7))
    assert plan.service.plain_timing(8).tokens_per_second_per_user == pytest.approx(120, rel=0.03)
    assert plan.wide_check is not None


def test_a_prefill_speed_sets_the_first_token():
    assert plan_serving(scenario(log=PAIR)).plain.first_token_seconds == pytest.approx(512 / 10240)


@pytest.mark.parametrize(
    "changes", [{"serving.device": "rtx_4090"}, {"serving.weight_format": "fp8"}, {"serving.engine": "sglang"}]
)
def test_on_other_hardware_only_the_accepted_length_is_kept_and_it_says_so(changes):
    moved = scenario(log=PAIR, engine="vllm").changed(changes)
    plan = plan_serving(moved)
    assert (speeds(moved), plan.acceptance.length, plan.basis) == ({}, 3, "calibrated")
    assert "only their accepted lengths" in notice(plan, "measured_elsewhere").wording


@pytest.mark.parametrize("changes", [{"serving.drafter": "ngram"}, {"serving.draft_tokens": 2}])
def test_the_baseline_outlives_the_drafter(changes):
    assert speeds(scenario(log=PAIR).changed(changes)).keys() == {"plain"}


def test_following_the_log_to_its_engine_keeps_its_speeds():
    followed = follow(scenario(log=LLAMA_BATCHED_BENCH), "log_of_other_engine")
    assert followed.serving.engine == "llama_cpp"
    assert plan_serving(followed).plain.tokens_per_second_per_user == pytest.approx(150, rel=0.03)


@pytest.mark.parametrize(
    ("log", "code", "after"),
    [
        (vllm_bench(10) + vllm_bench(4), "log_of_unknown_run", {"plain": 100, "speculative": 250}),
        (PAIR + SLOW_PAIR, "log_of_several_runs", {"plain": 100, "speculative": 80}),
    ],
)
def test_runs_that_cannot_be_told_apart_are_asked_about(log, code, after):
    assert "speculative" not in speeds(scenario(log=log))
    assert speeds(follow(scenario(log=log), code)) == pytest.approx(after)


def test_keeping_only_a_log_s_figures_keeps_the_answer_and_a_second_log_replaces_them():
    short = follow(scenario(log=PAIR), "long_log")
    assert (short.serving.log, plan_serving(short).speedup) == ("", pytest.approx(2.5))
    assert plan_serving(short.changed({"serving.log": SLOW_PAIR})).speedup == pytest.approx(0.8)


@pytest.mark.parametrize("typed", [{"draft_tokens": 7}, {"speculative_tokens_per_second": 150, "draft_tokens": 7}])
def test_a_benchmark_counts_for_its_own_k_whatever_is_typed(typed):
    start = scenario(**typed).changed({"serving.log": PAIR})
    assert plan_serving(start.changed({"serving.draft_tokens": 4})).speedup == pytest.approx(2.5)
    assert plan_serving(start).basis == ("measured" if len(typed) > 1 else "calibrated")


def test_a_log_that_replaces_another_leaves_the_first_one_s_runs():
    both = scenario(log=vllm_bench(10)).changed({"serving.log": vllm_bench(4, drafts=True)})
    assert len(measurements_of(both)) == 2
    assert measurements_of(scenario(log=PAIR).changed({"serving.log": ""})) == ()


def test_an_impossible_speed_is_refused():
    with pytest.raises(InputError, match="cannot be right"):
        plan_serving(scenario(log=LLAMA_BENCH.replace("152.91", "9999999.0")))


def named_bench(model, tpot_ms=6):
    return f'{{"model_id": "{model}", "max_concurrency": 1, "completed": 20, "mean_tpot_ms": {tpot_ms}}}'


@pytest.mark.parametrize("served", ["Qwen/Qwen3-4B", "/models/qwen3-8b-sft/", "Qwen/Qwen3-30B-A3B"])
def test_a_benchmark_of_another_model_is_listed_and_does_not_count(served):
    start = scenario("Qwen3-32B", log=named_bench(served))
    assert speeds(start) == {}
    assert notice(plan_serving(start), "log_of_other_model").facts == {"logged": served}
    assert len(measurements_of(start)) == 1


@pytest.mark.parametrize("served", ["Qwen/Qwen3-32B-AWQ", "/srv/7b/checkpoint-500", "gpt-4o", "acme/chat-33b-4bit"])
def test_a_served_name_may_be_a_path_or_an_alias(served):
    assert speeds(scenario("Qwen3-32B", log=named_bench(served, 25))) == pytest.approx({"plain": 40})


def test_a_benchmark_counts_once_its_model_is_the_target():
    start = scenario("Qwen3-32B", log=named_bench("Qwen/Qwen3-8B", 10))
    assert speeds(start.changed(preset_changes("Qwen3-8B"))) == pytest.approx({"plain": 100})


def test_benchmarks_of_two_models_are_refused():
    with pytest.raises(InputError, match="Paste those of one model"):
        plan_serving(scenario("Qwen3-32B", log=named_bench("Qwen/Qwen3-32B") + named_bench("Qwen/Qwen3-4B")))
