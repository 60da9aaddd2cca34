"""What stays in host memory, and what engines keep for each user."""

import pytest
from serving_plans import plan, scenario

from dspark_calc.scenario import INPUTS
from dspark_calc.serving import plan_serving
from dspark_calc.serving.commands import launch_commands, trial_of

DESK = {"device": "rtx_4090", "engine": "llama_cpp"}
MOE, DENSE = "gpt-oss-120b", "Llama-3.1-70B-Instruct"


@pytest.mark.parametrize(("target", "weights"), [(MOE, {}), (DENSE, {"weight_format": "gguf"})])
def test_the_fewest_layers_that_fit_stay_on_the_host(target, weights):
    found = plan(target, **DESK, **weights, drafter="none")
    fewer, more = (plan(target, **DESK, **weights, drafter="none", host_layers=found.host_layers + n) for n in (-1, 1))
    assert (fewer.fits, found.fits, more.fits) == (False, True, True)
    assert more.plain.tpot_seconds > found.plain.tpot_seconds
    assert more.plain.first_token_seconds > found.plain.first_token_seconds
    assert found.memory.host_bytes + found.memory.used["target_weights"] == pytest.approx(
        found.service.target.params * found.target_bits / 8, rel=0.01
    )


def test_a_moe_whose_cache_overflows_the_card_moves_whole_layers_after_its_experts():
    serving = {"device": "rtx_3060", "engine": "llama_cpp", "weight_format": "gguf", "drafter": "none"}
    loads = [scenario("Qwen3-235B-A22B", **serving, host_memory_gb=256, prompt_tokens=each) for each in (4000, 40_000)]
    short, long = map(plan_serving, loads)
    whole = long.deployment.spilled_layers
    assert (short.deployment.spilled_layers, long.fits, long.host_layers) == (0, True, 94)
    assert 0 < whole < 94 and long.plain.tpot_seconds > short.plain.tpot_seconds
    assert long.memory.used["target_cache"] == pytest.approx(
        (1 - whole / 94) * long.service.target.kv_bytes(40_000 + long.service.inputs.answer_tokens)
    )
    assert f"--n-gpu-layers {95 - whole} --n-cpu-moe 94" in launch_commands(loads[1], long)[-1].text


def test_a_card_that_is_filled_with_weights_keeps_room_for_a_usual_context():
    desk = scenario("Qwen3-30B-A3B", device="rtx_3060", engine="llama_cpp", weight_format="gguf", drafter="none")
    start = launch_commands(desk, plan_serving(desk))[-1].argv
    assert int(start[start.index("--ctx-size") + 1]) >= 4096


def test_only_an_engine_that_offloads_does_and_only_beside_a_card():
    assert plan(**DESK, drafter="none").host_layers == 0
    for serving in ({"device": "rtx_4090", "engine": "vllm"}, {"device": "m4_pro", "engine": "llama_cpp"}):
        found = plan(MOE, **serving, drafter="none")
        assert (found.fits, found.host_layers) == (False, 0)


@pytest.mark.parametrize(
    ("serving", "asked"),
    [
        ({}, (False, False)),
        ({"device": "rtx_4090", "weight_format": "gguf"}, (True, True)),
        ({"device": "m4_pro", "engine": "ollama"}, (False, False)),
        ({"device": "cpu"}, (True, False)),
    ],
)
def test_the_form_asks_about_the_host_only_where_it_matters(serving, asked):
    inputs = (INPUTS[f"serving.{name}"] for name in ("host_memory_gb", "host_layers"))
    assert tuple(each.applies_to(scenario(**serving)) for each in inputs) == asked


def test_a_drafter_pushes_layers_out_but_the_baseline_keeps_its_own():
    serving = DESK | {"weight_format": "gguf"}
    alone, drafting = (plan(DENSE, **serving, drafter=each) for each in ("none", "meta-llama/Llama-3.2-3B-Instruct"))
    assert drafting.host_layers >= alone.host_layers + 6
    assert drafting.plain.tpot_seconds == pytest.approx(alone.plain.tpot_seconds)
    starts = (each.argv for each in trial_of(drafting.service.scenario, drafting).commands if "--ctx-size" in each.argv)
    on_card = [int(argv[argv.index("--n-gpu-layers") + 1]) for argv in starts]
    assert on_card == [81 - alone.host_layers, 81 - drafting.host_layers]


def test_a_host_that_is_too_small_says_what_would_do():
    small = plan(MOE, **DESK, drafter="none", host_memory_gb=32)
    assert (small.fits, small.memory.limit) == (False, "host")
    assert plan(MOE, **DESK, drafter="none", host_memory_gb=small.memory.host_bytes / 1e9 + 0.01).fits


def test_a_cpu_has_the_hosts_memory_and_speed():
    def on_cpu(**host):
        return plan("Qwen3-32B", device="cpu", weight_format="gguf", drafter="none", **host)

    slow, fast = (on_cpu(host_bandwidth_gb_s=rate).plain.tpot_seconds for rate in (48, 96))
    assert slow / fast == pytest.approx(2, rel=0.03)
    assert not on_cpu(host_memory_gb=16).fits


def test_the_longest_request_needs_room_once():
    mean, longest = (plan(users=4, drafter="none", longest_request_tokens=tokens) for tokens in (None, 11_024))
    assert longest.memory_bytes - mean.memory_bytes == mean.service.target.kv_bytes(10_000)


@pytest.mark.parametrize(("drafting", "users"), [({"drafter": "none"}, 10), ({"drafter": "mtp", "draft_tokens": 3}, 5)])
def test_sglang_gives_a_hybrid_few_state_slots_by_default(drafting, users):
    assert plan("Qwen3.8-27B", engine="sglang", **drafting).memory.max_users_by_default == users


def test_sglang_holds_as_many_of_a_hybrids_users_as_our_command_asks_for():
    load = scenario("Qwen3.8-27B", engine="sglang", drafter="mtp", draft_tokens=3, users=16)
    found = plan_serving(load)
    assert "--max-mamba-cache-size 16 --disable-radix-cache" in launch_commands(load, found)[-1].text
    assert found.capacity.speculative.users == 16 > found.memory.max_users_by_default
    assert "beyond_default_memory" not in [notice.code for notice in found.notices]


def test_a_hybrid_keeps_a_state_for_each_drafted_token():
    found = plan("Qwen3.8-27B", drafter="mtp", draft_tokens=3, users=2)
    assert found.memory.used["state"] == 2 * 4 * found.service.target.state_bytes


def test_llama_cpp_has_256_slots():
    found = plan("Qwen3-8B", engine="llama_cpp", drafter="none", min_tokens_per_second=1)
    assert (found.capacity.plain.users, found.memory.limit) == (256, "engine")


def test_sparse_attention_keeps_the_whole_cache_and_reads_only_what_it_picks():
    found = plan("DeepSeek-V3.2", device="b200", count=8, drafter="none", prompt_tokens=100_000, answer_tokens=2)
    kept = found.memory.used["target_cache"]
    read = found.step["cache"] * found.deployment.cluster.bytes_per_second
    assert read / kept == pytest.approx((128 + 576 * 2048 / 100_000) / (128 + 576), rel=0.01)
