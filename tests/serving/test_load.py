"""Prefill, capacity and cost, and what hardware, formats and engines do to them."""

import math

import pytest
from serving_plans import V4, notice, plan

from dspark_calc.forward.constants import FITTED

AGENTS = {"count": 2, "weight_format": "fp8", "kv_bits": 8, "users": 30, "prompt_tokens": 16_000, "answer_tokens": 600}


def test_long_prompts_under_load_leave_little_of_the_decode_speedup():
    found = plan("Qwen3-32B", **AGENTS, accepted_length=4.5)
    assert found.answer_speedup < 1.5 < 2 < found.speedup
    for timing in (found.plain, found.speculative):
        assert timing.tokens_per_second == pytest.approx(30 * 600 / timing.answer_seconds)
        assert timing.answer_seconds == pytest.approx(timing.first_token_seconds + 599 * timing.tpot_seconds)
        assert timing.tpot_seconds > 1 / timing.tokens_per_second_per_user


def test_cache_hits_save_prefill_but_no_memory():
    cold, warm = (plan("Qwen3-32B", **AGENTS, cached_prompt_share=share) for share in (0, 0.9))
    assert warm.plain.first_token_seconds < cold.plain.first_token_seconds / 4
    assert (warm.memory_bytes, warm.speedup) == (cold.memory_bytes, pytest.approx(cold.speedup))


def test_fp8_speeds_up_prefill_only_on_a_device_that_has_it():
    def gain(device):
        bf16, fp8 = (plan(device=device, weight_format=each, prompt_tokens=4000).plain for each in ("bf16", "fp8"))
        return bf16.first_token_seconds / fp8.first_token_seconds

    assert gain("a100_80_sxm") < 1.05 < 1.25 < gain("h100_sxm")


def test_the_cost_is_the_rent_over_the_output():
    found = plan(count=2, users=16, gpu_usd_per_hour=1.8)
    assert found.plain.usd_per_million_tokens == pytest.approx(1000 / found.plain.tokens_per_second)
    assert plan(device="m4_max").usd_per_million_tokens is None


@pytest.mark.parametrize(("fleet", "timing"), [("plain", "plain"), ("speculative", "speculative")])
def test_a_replica_takes_the_most_users_that_get_the_lowest_speed(fleet, timing):
    found = getattr(
        plan(min_tokens_per_second=90, requests_per_day=10**7, gpu_usd_per_hour=2, draft_tokens=7).capacity, fleet
    )
    full, over = (getattr(plan(users=users, draft_tokens=7), timing) for users in (found.users, found.users + 1))
    assert 1 / over.tpot_seconds < 90 <= 1 / full.tpot_seconds
    assert found.replicas == math.ceil(10**7 * 512 / 86_400 / full.tokens_per_second)
    assert (found.limit, found.usd_per_month) == ("speed", found.replicas * 2 * 730)


def test_the_drafter_and_the_engines_default_share_both_take_capacity():
    found = plan(min_tokens_per_second=1, prompt_tokens=8000)
    assert found.capacity.speculative.users < found.capacity.plain.users < found.plain_memory.max_users
    assert found.capacity.plain.limit == "memory"


def test_sixteen_h100s_talk_over_infiniband():
    found = plan("Llama-3.1-70B-Instruct", count=16, users=64)
    assert (found.deployment.cluster.machines, found.deployment.cluster.slowest_link.id) == (2, "ib_ndr")
    assert found.speedup < plan("Llama-3.1-70B-Instruct", count=8, users=64).speedup


def test_an_expert_split_holds_more_users_of_a_latent_cache():
    tensor, expert = (plan("DeepSeek-V3.2", device="b200", count=8, split=each) for each in ("tensor", "expert"))
    assert expert.plain_memory.max_users > 4 * tensor.plain_memory.max_users


def test_a_long_block_gains_less_in_llama_cpp():
    server, desktop = (
        plan(device="rtx_5090", engine=each, accepted_length=4, draft_tokens=7, target_bits=4.5, users=4)
        for each in ("vllm", "llama_cpp")
    )
    assert desktop.speedup < 0.8 * server.speedup


def test_adaptive_verification_costs_a_little_alone_and_saves_a_loaded_server():
    def gain(users):
        serving = {"device": "b200", "count": 4, "engine": "sglang", "users": users, "draft_tokens": 5}
        return plan(V4, **serving, adaptive_verification=True).speedup / plan(V4, **serving).speedup

    assert 0.9 < gain(1) < 1 < gain(1024)
    assert notice(plan(users=200, draft_tokens=7), "adaptive_is_better")


def test_typed_hardware_replaces_the_catalogs():
    usual, typed = plan(device="l4"), plan(device="l4", memory_gib=48, bandwidth_gb_s=900, tflops=400)
    assert typed.memory.capacity_bytes == 48 * 2**30
    assert typed.step["weights"] == pytest.approx(usual.step["weights"] / 3)
    assert plan(device="m4_pro", memory_size=64).memory.capacity_bytes > 2 * plan(device="m4_pro").memory.capacity_bytes


def test_llama_cpps_lookup_drafts_at_least_its_match():
    found = plan("Qwen3-30B-A3B", device="cpu", weight_format="gguf", drafter="ngram")
    assert found.acceptance.draft_tokens == 5


def prompt_seconds(timing, users):
    """What each other user's prompt takes from an answer, after its first token."""
    return timing.answer.get("other_prompts") / (users - users**FITTED.queue_exponent)


def test_a_prompt_hides_less_of_its_arithmetic_in_a_round_than_in_a_step():
    found = plan("Qwen3-32B", engine="vllm", users=64, prompt_tokens=150, drafter="ngram", draft_tokens=5)
    assert prompt_seconds(found.speculative, 64) > 1.2 * prompt_seconds(found.plain, 64)


def test_a_short_prompt_costs_its_launches_and_prompts_in_one_pass_share_them():
    rare, crowded = (plan(engine="sglang", users=64, prompt_tokens=8, answer_tokens=each) for each in (4000, 16))
    launches = rare.deployment.target.blocks * FITTED.prefill_block_seconds
    assert prompt_seconds(rare.plain, 64) == pytest.approx(launches, rel=0.02)
    assert prompt_seconds(crowded.plain, 64) < launches / 2


def test_a_small_gain_under_a_load_of_long_prompts_is_not_called_sure():
    found = plan("Qwen3-32B", **AGENTS | {"answer_tokens": 100}, accepted_length=4.5)
    assert found.speedup_low > 1.5 and found.answer_speedup > 1
    assert found.verdict == "too_close"
