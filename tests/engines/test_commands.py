"""The engines' commands, and what each engine refuses."""

import json
import shlex

import pytest
from serving_plans import NEMOTRON, THREE_BOXES, V4, scenario

from dspark_calc import plan_serving
from dspark_calc.serving.commands import launch_commands

PUBLISHED = "deepseek-ai/dspark_qwen3_4b_block7"


def start(found):
    return shlex.split(launch_commands(found, plan_serving(found))[-1].text.replace("\\\n", ""))


def option(words, name):
    return words[words.index(name) + 1]


def drafting(words):
    return json.loads(option(words, "--speculative-config"))


def test_vllm_gets_the_drafter_the_load_and_both_formats():
    load = {"users": 64, "prompt_tokens": 3000, "answer_tokens": 500, "kv_bits": 8, "weight_format": "fp8"}
    words = start(scenario(drafter=PUBLISHED, draft_tokens=5, count=2, **load))
    assert drafting(words).items() >= {"method": "dspark", "model": PUBLISHED, "num_speculative_tokens": 5}.items()
    named = ("--tensor-parallel-size", "--max-num-seqs", "--max-model-len", "--kv-cache-dtype", "--quantization")
    assert [option(words, name) for name in named] == ["2", "64", "4096", "fp8", "fp8_per_tensor"]


def test_sglang_and_llama_cpp_get_the_same_plan():
    sglang, llama = (
        " ".join(start(scenario(drafter=PUBLISHED, draft_tokens=5, users=64, engine=each)))
        for each in ("sglang", "llama_cpp")
    )
    assert f"--speculative-algorithm DSPARK --speculative-draft-model-path {PUBLISHED}" in sglang
    assert "--max-running-requests 64" in sglang
    assert "--spec-type draft-dspark --spec-draft-n-max 5 --parallel 64" in llama


def test_the_context_is_one_that_fits_an_rtx_4090():
    assert int(option(start(scenario("Meta-Llama-3.1-8B", device="rtx_4090")), "--max-model-len")) <= 2048


def test_each_method_gets_its_own_command():
    dflash = scenario().changed({"drafter.markov_rank": 0, "drafter.confidence_head": False})
    plans = dflash, scenario(drafter="ngram"), scenario(NEMOTRON, drafter="mtp")
    assert [drafting(start(each))["method"] for each in plans] == ["dflash", "ngram", "mtp"]
    assert "--speculative-config" not in start(scenario(drafter="none"))


def test_adaptive_verification_reaches_the_commands():
    assert drafting(start(scenario(adaptive_verification=True)))["enable_adaptive_verification"] is True
    assert "SGLANG_RAGGED_VERIFY_MODE=compact" in start(scenario(adaptive_verification=True, engine="sglang"))


def test_two_machines_get_a_multi_node_command():
    assert option(start(scenario("Llama-3.1-70B-Instruct", count=16)), "--nnodes") == "2"
    assert option(start(scenario(V4, **THREE_BOXES)), "--rpc") == "HOST2:50052,HOST3:50052"


@pytest.mark.parametrize(
    ("target", "serving", "changes"),
    [
        ("Qwen3-4B", {"engine": "sglang", "count": 2, "split": "pipeline"}, {}),
        ("Qwen3-4B", {"engine": "vllm", "device": "m4_max"}, {}),
        ("Qwen3-4B", {"engine": "mlx"}, {}),
        ("Qwen3-4B", {"engine": "llama_cpp", "users": 300}, {}),
        ("Qwen3-4B", {"count": 3}, {}),
        ("Qwen3-4B", {}, {"drafter.markov_head": "rnn"}),
        ("Qwen3-30B-A3B", {"engine": "llama_cpp", "count": 2, "split": "expert"}, {}),
        ("GLM-4.7", {"device": "b200", "count": 8, "drafter": "planned"}, {}),
    ],
)
def test_a_refusal_has_no_command_and_its_remedy_has_one(target, serving, changes):
    refused = scenario(target, **serving).changed(changes)
    found = plan_serving(refused)
    assert (found.fits, found.runs, launch_commands(refused, found)) == (True, False, ())
    mended = refused.changed(found.refusal.changes)
    assert plan_serving(mended).runs
    assert start(mended)


@pytest.mark.parametrize("name", ["a/b; echo hi", "$(id)/x", "--help/x", "a/b\nc"])
def test_a_name_that_is_no_hub_id_stays_out_of_the_commands(name):
    assert start(scenario().changed({"target.name": name}))[:3] == ["vllm", "serve", "TARGET"]
