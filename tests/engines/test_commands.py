"""The engines' commands, and what each engine refuses. The programs themselves run them in the files beside this."""

import json
import math
import subprocess
from string import Template

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from serving_plans import NEMOTRON, THREE_BOXES, V4, notice, scenario
from tiny_gguf import write_tiny_llama

from dspark_calc import InputError, config_file_changes, plan_serving
from dspark_calc.engines import ENGINES, Local, scripts
from dspark_calc.serving.commands import launch_commands, trial_of
from dspark_calc.serving.drafters import free_candidates
from dspark_calc.target import target_of

PUBLISHED = "deepseek-ai/dspark_qwen3_4b_block7"
HYBRID = "Qwen3.8-27B"
ODD_PATH = '/my models/it\'s $(echo a) `b` ${C};"d" ü'


def commands(found, local=None):
    return launch_commands(found, plan_serving(found), local)


def start(found):
    return commands(found)[-1].argv


def option(words, name):
    return words[words.index(name) + 1]


def drafting(words):
    return json.loads(option(words, "--speculative-config"))


def as_a_shell_reads(command, variables):
    """The words that sh hands the program, which is swapped for one that prints them."""
    text = command.text.replace(command.argv[0], f"printf '%s\\0' {command.argv[0]}", 1)
    return subprocess.run(["sh", "-c", text], env=variables, capture_output=True, text=True)


@st.composite
def served(draw):
    target = draw(st.sampled_from(["Qwen3-8B", "Qwen3-32B", "Qwen3-30B-A3B", HYBRID, "gpt-oss-20b", "gemma-4-12B-it"]))
    engine = draw(st.sampled_from(list(ENGINES)))
    devices = {"server": ["h100_sxm", "b200"], "llama_cpp": ["rtx_4090", "h200", "cpu"], "mlx": ["m3_ultra"]}
    found = scenario(
        target,
        engine=engine,
        device=draw(st.sampled_from(devices[ENGINES[engine].kernels])),
        count=draw(st.sampled_from([1, 1, 1, 2, 16])),
        users=draw(st.sampled_from([1, 1, 8])),
        prompt_tokens=draw(st.sampled_from([100, 2000, 38_000])),
        longest_request_tokens=draw(st.sampled_from([None, 2199, 40_000])),
        weight_format=draw(st.sampled_from([None, ENGINES[engine].own_format or "fp8"])),
        kv_bits=draw(st.sampled_from([16, 16, 8, 4])),
        drafter="none",
    )
    own = draw(st.sampled_from([{}, {"target.relation": "fine_tune"}, {"target.path": ODD_PATH}]))
    found = found.changed(own)
    try:
        options = [each.changes for each in free_candidates(found)]
        found = found.changed(draw(st.sampled_from([*options, {"serving.drafter": "planned"}])))
        return found, plan_serving(found)
    except InputError:
        assume(False)


@settings(max_examples=80)
@given(served())
def test_a_command_runs_as_printed_on_the_users_own_model_or_stops_at_a_blank_that_it_names(case):
    found, plan = case
    steps = launch_commands(found, plan)
    assert bool(steps) == plan.runs
    if not steps:
        return
    is_own = found.target.path or found.target.relation == "fine_tune"
    made = set()
    for step in steps:
        values = {name: f"{name} of the user's" for name in step.blanks}
        if step.argv[0] != "printf":
            given_words = as_a_shell_reads(step, values).stdout.split("\0")[:-1]
            assert given_words == [Template(word).safe_substitute(values) for word in step.argv]
        for name, meaning in step.blanks.items():
            stopped = as_a_shell_reads(step, {other: "x" for other in values if other != name})
            assert stopped.returncode and f"{name}: {meaning}" in stopped.stderr
        is_tokenizer = step.download and step.download.expected_bytes == 0
        assert not (is_own and found.target.name in step.argv and not is_tokenizer)
        outputs = [option(step.argv, flag) for flag in OUTPUT_OPTIONS if flag in step.argv]
        made |= {*outputs, *step.argv[2:3] * (step.argv[0] == "llama-quantize"), *step.argv[3:] * ("venv" in step.argv)}
        used = [word for word in step.argv if word.startswith("models/")]
        assert all(any(word == path or word.startswith(f"{path}/") for path in made) for word in used), step.text
    everything = " ".join(word for step in steps for word in step.argv)
    assert not is_own or "${MODEL" in everything or ODD_PATH in everything


OUTPUT_OPTIONS = ("--local-dir", "--outfile", "--mlx-path")
CONTEXT_OPTIONS = ("--max-model-len", "--context-length", "--context-window", "--max-kv-size", "--ctx-size")


@given(served())
def test_the_context_holds_the_longest_request_within_the_models_limit(case):
    found, plan = case
    words = launch_commands(found, plan)[-1].argv if plan.runs else ()
    inputs, limit = found.serving, target_of(found.target).max_context_tokens
    for flag in set(CONTEXT_OPTIONS) & set(words):
        tokens, slots = int(option(words, flag)), int(option(words, "--parallel")) if "--parallel" in words else 1
        is_shared = "--kv-unified" in words or plan.engine == "lm_studio"
        longest = max(inputs.longest_request_tokens or 0, inputs.prompt_tokens + inputs.answer_tokens)
        assert min(longest, limit) <= tokens // (1 if is_shared else slots)
        assert slots * (inputs.prompt_tokens + inputs.answer_tokens) <= tokens <= slots * limit


def test_the_manual_trial_of_a_fine_tune_never_names_its_base():
    team = scenario("Qwen3-32B", count=2, users=16, drafter="ngram").changed({"target.relation": "fine_tune"})
    steps = trial_of(team, plan_serving(team)).commands
    assert all("MODEL" in step.blanks and "Qwen/Qwen3-32B" not in step.argv for step in steps)
    assert "MODEL" in scripts(steps)[0].note
    assert start(team.changed({"target.name": "acme/ours"}))[2] == "acme/ours"


def test_a_load_beyond_the_models_context_says_what_it_needs():
    assert option(start(scenario("Qwen3-8B", drafter="ngram", prompt_tokens=38_000)), "--max-model-len") == "40960"
    long = scenario("Qwen3-8B", drafter="ngram", prompt_tokens=60_000)
    refusal = plan_serving(long).refusal
    assert "RoPE" in refusal.wording
    assert commands(long) == ()
    assert commands(long.changed(refusal.changes))
    assert notice(plan_serving(scenario(longest_request_tokens=60_000)), "longest_beyond_context")


def test_the_context_is_one_that_fits_an_rtx_4090():
    found = scenario("Meta-Llama-3.1-8B", device="rtx_4090", drafter="none", prompt_tokens=30_000)
    plan = plan_serving(found)
    assert int(option(start(found), "--max-model-len")) < 30_512 * plan.memory.capacity_bytes / plan.memory_bytes * 1.5


def test_vllm_gets_the_drafter_the_load_and_both_formats():
    load = {"users": 64, "longest_request_tokens": 4000, "kv_bits": 8, "weight_format": "fp8"}
    words = start(scenario(drafter=PUBLISHED, draft_tokens=5, count=2, **load))
    assert drafting(words).items() >= {"method": "dspark", "model": PUBLISHED, "num_speculative_tokens": 5}.items()
    named = ("--tensor-parallel-size", "--max-num-seqs", "--max-model-len", "--kv-cache-dtype", "--quantization")
    assert [option(words, name) for name in named] == ["2", "64", "4096", "fp8", "fp8_per_tensor"]


@pytest.mark.parametrize("engine", ["vllm", "sglang", "llama_cpp"])
def test_a_drafter_is_fetched_and_loaded_at_its_revision(engine):
    steps = commands(scenario(HYBRID, engine=engine, device="h200", drafter="RadixArk/Qwen3.8-27B-DSpark@v1"))
    assert ("RadixArk/Qwen3.8-27B-DSpark", "v1") in [step.download[:2] for step in steps if step.download]
    assert "v1" in steps[-1].text


@pytest.mark.parametrize(
    ("engine", "drafter", "word", "is_sampled"),
    [
        ("vllm", "deepseek-ai/dspark_qwen3_8b_block7", "probabilistic", True),
        ("vllm", "z-lab/Qwen3-8B-DFlash-b16", "probabilistic", False),
        ("sglang", "AngelSlim/Qwen3-8B_eagle3", "rejection-sampling", True),
        ("sglang", "Qwen/Qwen3-0.6B", "rejection-sampling", False),
        ("llama_cpp", "Qwen/Qwen3-0.6B", "probabilistic", True),
    ],
)
def test_drafts_are_sampled_where_the_engine_can_and_the_temperature_asks(engine, drafter, word, is_sampled):
    warm, cold = (commands(scenario("Qwen3-8B", engine=engine, drafter=drafter, temperature=t))[-1] for t in (1, 0))
    assert (word in warm.text, word in cold.text) == (is_sampled, False)


def test_an_older_build_gets_only_the_options_that_it_has():
    found = scenario("Qwen3-8B", engine="sglang", drafter="AngelSlim/Qwen3-8B_eagle3")
    help_text = "--speculative-algorithm {EAGLE,EAGLE3,NEXTN}"
    assert ENGINES["sglang"].methods_in(help_text) == {"eagle3", "mtp"}
    assert "--speculative-use-rejection-sampling" not in commands(found, Local(help_text=help_text))[-1].argv


def test_sglang_holds_a_state_for_every_user_of_a_hybrid():
    for share, slots in (0, 8), (0.5, 40):
        words = start(
            scenario(HYBRID, engine="sglang", device="h200", users=8, drafter="mtp", cached_prompt_share=share)
        )
        assert (option(words, "--max-mamba-cache-size"), "--disable-radix-cache" in words) == (str(slots), not share)


@pytest.mark.parametrize(("drafter", "drafted", "users"), [("none", None, 10), ("mtp", 3, 5)])
def test_sglang_s_default_for_a_hybrid_follows_its_formula(drafter, drafted, users):
    plan = plan_serving(scenario(HYBRID, engine="sglang", drafter=drafter, draft_tokens=drafted))
    assert math.isclose(plan.memory.max_users_by_default, users, abs_tol=1)


def test_lookup_costs_a_whole_draft_only_where_the_engine_pads_it(monkeypatch):
    found = scenario("Qwen3-8B", drafter="ngram", users=64, lookup_length=1.8, draft_tokens=7)
    padded = plan_serving(found).speedup
    monkeypatch.setattr(type(ENGINES["vllm"]), "verifies_full_lookup", False)
    assert padded < plan_serving(found.changed({"serving.users": 65})).speedup


def test_llama_cpp_s_capacity_stops_at_its_slots():
    assert plan_serving(scenario("Qwen3-8B", engine="llama_cpp", drafter="none")).memory.max_users == 256


def test_sglang_lets_a_drafter_with_a_short_context_start():
    found = scenario("Meta-Llama-3.1-8B", engine="sglang", drafter="yuhuili/EAGLE3-LLaMA3.1-Instruct-8B")
    assert commands(found)[-1].env == {"SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN": "1"}


def test_mlx_drafts_with_the_mtp_layers_that_its_conversion_drops():
    *steps, last = commands(scenario("Qwen3.6-27B", device="m4_max", weight_format="mlx", drafter="mtp"))
    assert option(last.argv, "--draft-model") == option(steps[0].argv, "--local-dir") != option(last.argv, "--model")


def test_remote_code_is_trusted_only_where_it_is_needed_and_in_a_trial_only_when_asked():
    kimi = scenario("Kimi-K3", device="b300", count=8, drafter="ngram")
    assert all("--trust-remote-code" in step.argv for step in trial_of(kimi, plan_serving(kimi)).commands[1:])
    assert "--trust-remote-code" not in (*start(scenario()), *commands(kimi, Local())[-1].argv)
    assert "--trust-remote-code" in commands(kimi, Local(trust_remote_code=True))[-1].argv


def test_weights_on_the_host_reach_the_command():
    desk = {"engine": "llama_cpp", "device": "rtx_4090", "drafter": "none", "host_memory_gb": 128}
    moe, dense = scenario("gpt-oss-120b", **desk), scenario("Llama-3.1-70B-Instruct", weight_format="gguf", **desk)
    assert int(option(start(moe), "--n-cpu-moe")) == plan_serving(moe).host_layers > 0
    assert int(option(start(dense), "--n-gpu-layers")) == 81 - plan_serving(dense).host_layers < 81


@pytest.mark.parametrize(
    ("engine", "runs"), [("llama_cpp", True), ("lm_studio", True), ("vllm", False), ("sglang", False)]
)
def test_each_engine_has_its_own_rule_for_a_draft_models_vocabulary(engine, runs):
    found = scenario("Qwen3-8B", engine=engine, drafter="none")
    padded = {
        "target.config": found.target.config | {"vocab_size": 151_936 + 128},
        "serving.drafter": "Qwen/Qwen3-0.6B",
    }
    found = found.changed(padded)
    assert plan_serving(found).runs == runs


def test_a_gguf_on_a_hub_is_fetched_with_all_its_parts(tmp_path):
    name = "unsloth/tiny-GGUF/Q8_0/tiny-00001-of-00002.gguf"
    write_tiny_llama(tmp_path / "tiny.gguf")
    found = scenario(drafter="none", prompt_tokens=10, answer_tokens=10).changed(
        config_file_changes(tmp_path / "tiny.gguf")
    )
    fetch, last = commands(found.changed({"target.name": name, "target.path": ""}))
    assert (fetch.download.model, option(fetch.argv, "--include")) == ("unsloth/tiny-GGUF", "Q8_0/tiny-*-of-00002.gguf")
    assert option(last.argv, "-m") == f"{option(fetch.argv, '--local-dir')}/Q8_0/tiny-00001-of-00002.gguf"


def test_two_machines_get_a_multi_node_command():
    assert commands(scenario("Llama-3.1-70B-Instruct", count=16))[-1].blanks.keys() >= {"RANK", "FIRST_HOST"}
    assert "RPC_SERVERS" in commands(scenario(V4, **THREE_BOXES))[-1].blanks


DESK = {"device": "rtx_4090", "weight_format": "gguf"}


@pytest.mark.parametrize(
    ("target", "serving", "changes"),
    [
        ("Qwen3-4B", {"engine": "sglang", "count": 2, "split": "pipeline"}, {}),
        ("Qwen3-4B", {"engine": "vllm", "device": "m4_max"}, {}),
        ("Qwen3-4B", {"engine": "vllm", "device": "cpu"}, {}),
        ("Qwen3-4B", {"engine": "mlx"}, {}),
        ("Qwen3-4B", {"engine": "llama_cpp", "users": 300}, {}),
        ("Qwen3-4B", {"count": 3}, {}),
        ("Qwen3-32B", {"count": 4, "drafter": "Qwen/Qwen2.5-0.5B-Instruct"}, {}),
        ("Qwen3-4B", {}, {"drafter.markov_head": "rnn"}),
        ("Qwen3-30B-A3B", {"engine": "llama_cpp", "count": 2, "split": "expert"}, {}),
        ("GLM-4.7", {"device": "b200", "count": 8, "drafter": "planned"}, {}),
        (
            "GLM-4.7",
            {"engine": "llama_cpp", "device": "b200", "count": 8, "split": "pipeline", "drafter": "planned"},
            {},
        ),
        ("Qwen3-8B", {"drafter": "RedHatAI/Qwen3-8B-speculator.dflash", "engine": "llama_cpp"}, {}),
        ("Qwen3-8B", {"drafter": "RedHatAI/Qwen3-8B-speculator.dflash", "device": "m4_max"}, {}),
        ("Qwen3-8B", {"drafter": "deepseek-ai/dflash_qwen3_8b_block7", **DESK}, {}),
        ("Qwen3-8B", {"drafter": "deepseek-ai/dflash_qwen3_8b_block7", "device": "m4_max"}, {}),
        ("Qwen3-8B", {"engine": "sglang", "kv_bits": 4, "drafter": "none"}, {}),
        ("Qwen3-4B", {"engine": "sglang", "kv_bits": 4, "drafter": PUBLISHED, "device": "b200"}, {}),
        ("gemma-4-12B-it", {"device": "m4_max", "kv_bits": 8, "drafter": "deepseek-ai/dspark_gemma4_12b_block7"}, {}),
        ("Qwen3-8B", {"engine": "ollama", "drafter": "Qwen/Qwen3-0.6B", **DESK}, {}),
        ("Qwen3-8B", {"engine": "lm_studio", "drafter": "ngram", **DESK}, {}),
        (NEMOTRON, {"engine": "ollama", "drafter": "none", "users": 4}, {}),
    ],
)
def test_a_refusal_has_no_command_and_its_remedy_has_one(target, serving, changes):
    refused = scenario(target, **serving).changed(changes)
    found = plan_serving(refused)
    assert (found.runs, launch_commands(refused, found)) == (False, ())
    [refusal, *_] = (each for each in found.notices if each.code.startswith("engine_") and each.level == "problem")
    assert start(refused.changed(refusal.changes))


@pytest.mark.parametrize("name", ["a/b; echo hi", "$(id)/x", "--help/x", "a/b\nc", "}$(echo a)"])
def test_a_name_that_is_no_hub_id_becomes_a_blank(name):
    command = commands(scenario(drafter="none").changed({"target.name": name}))[-1]
    assert as_a_shell_reads(command, {"MODEL": "mine"}).stdout.split("\0")[:3] == ["vllm", "serve", "mine"]
    assert as_a_shell_reads(command, {}).returncode


def test_short_requests_still_get_a_context_for_a_real_chat():
    short = scenario(engine="llama_cpp", drafter="none", prompt_tokens=20, answer_tokens=16, longest_request_tokens=60)
    assert option(start(short), "--ctx-size") == "4096"


def test_lm_studio_asks_for_an_mxfp4_model_as_it_is():
    assert "gpt-oss-120b@mxfp4" in commands(scenario("gpt-oss-120b", engine="lm_studio", drafter="none"))[0].argv


@pytest.mark.parametrize("engine", ["ollama", "lm_studio"])
def test_an_app_that_only_splits_by_layers_needs_no_split_chosen(engine):
    plan = plan_serving(scenario("Qwen3-32B", engine=engine, count=2, drafter="none"))
    assert (plan.runs, plan.deployment.cluster.split) == (True, "pipeline")


@pytest.mark.parametrize(
    ("engine", "flag"), [("vllm", "--max-num-seqs"), ("sglang", "--max-running-requests"), ("llama_cpp", "--parallel")]
)
def test_the_start_admits_the_users_of_the_replica_that_is_priced(engine, flag):
    as_entered = scenario("Qwen3-8B", engine=engine, drafter="none", users=4, min_tokens_per_second=40)
    filled = as_entered.changed({"serving.requests_per_day": 2e6})
    assert int(option(start(as_entered), flag)) == 4
    assert int(option(start(filled), flag)) == plan_serving(filled).users_at_floor > 4


def test_a_load_beyond_the_default_memory_raises_the_share_and_has_one_price():
    tight = scenario("Qwen3-32B", drafter="Qwen/Qwen3-1.7B", users=32)
    found = plan_serving(tight)
    assert found.memory.max_users_as_started < 32 == found.fleet.users
    assert found.fleet.usd_per_million_tokens == found.usd_per_million_tokens
    assert float(option(start(tight), "--gpu-memory-utilization")) > 0.92
    assert "--gpu-memory-utilization" not in start(tight.changed({"serving.users": 4}))
