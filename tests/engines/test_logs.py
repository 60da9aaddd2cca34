import json
import textwrap

import engine_outputs as printed
import pytest
from engine_outputs import LLAMA_LOG, LLAMA_RATE, LLAMA_START, LLAMA_STATISTICS, SGLANG_LOG, VLLM_LOG, llama_timing
from hypothesis import given
from hypothesis import strategies as st

from dspark_calc import InputError, Scenario, plan_serving
from dspark_calc.engines.logs import read_runs

LLAMA_TIMINGS = {"prompt_n": 42, "predicted_n": 150, "predicted_ms": 636.9, "draft_n": 138, "draft_n_accepted": 103}
VLLM_RESULT = {
    "max_concurrency": 8,
    "completed": 32,
    "spec_decode_acceptance_length": 3.0,
    "spec_decode_num_drafts": 100,
    "spec_decode_draft_tokens": 400,
    "spec_decode_accepted_tokens": 200,
    "mean_tpot_ms": 4.0,
}
READINGS = {
    "vllm log": (VLLM_LOG, "vLLM", 2.93, 7),
    "vllm log, trimmed": (VLLM_LOG.replace("Per-position", "Verified: 240 tokens, Per-position"), "vLLM", 2.93, 7),
    "vllm log, no positions": (VLLM_LOG.partition(", Per-position")[0], "vLLM", 2.93, 7),
    "vllm log, coloured": (VLLM_LOG.replace("2.93", "\x1b[1;36m2.93\x1b[0m"), "vLLM", 2.93, 7),
    "vllm counters": (printed.counters("vllm", 'engine="0",model_name="a b/c"'), "vLLM", 3, 4),
    "vllm benchmark": (printed.vllm_bench(4, drafts=True), "vLLM", 3, 4),
    "vllm benchmark, json": (json.dumps(VLLM_RESULT), "vLLM", 3, 4),
    "vllm response": ('{"num_spec_steps": 10, "num_draft_tokens": 40, "num_accepted_draft_tokens": 20}', "vLLM", 3, 4),
    "sglang log, trimmed": (
        "accept len: 2.50, accept rate: 0.21, cap len: 3.10, block accept len: 4.50",
        "SGLang",
        2.5,
        7,
    ),
    "sglang log, either meaning of the rate": (SGLANG_LOG.format(1, "2.50", "0.21"), "SGLang", 2.5, None),
    "sglang log, settled by a second line": (
        f"{SGLANG_LOG.format(1, '2.50', '0.21')}\n{SGLANG_LOG.format(1, '4.50', '0.50')}",
        "SGLang",
        3.5,
        7,
    ),
    "sglang log, the older rate": (
        f"{SGLANG_LOG.format(1, '2.00', '0.50')}\n{SGLANG_LOG.format(1, '3.00', '0.75')}",
        "SGLang",
        2.5,
        3,
    ),
    "sglang log, with its arguments": ("speculative_num_draft_tokens=4, x=1\naccept len: 2.50,", "SGLang", 2.5, 3),
    "sglang counters": (printed.SGLANG_COUNTERS, "SGLang", 3, 4),
    "sglang gauge": ("sglang:spec_accept_length 2.5", "SGLang", 2.5, None),
    "sglang benchmark": (printed.sglang_bench(4, drafts=True), "SGLang", 3, None),
    "sglang response": (
        "{'spec_verify_ct': 10, 'spec_num_proposed_drafts': 40, 'spec_num_correct_drafts': 20}",
        "SGLang",
        3,
        4,
    ),
    "llama.cpp, mean length": (LLAMA_LOG, "llama.cpp", 5.14, 7),
    "llama.cpp, positions": (printed.LLAMA_POSITIONS, "llama.cpp", 3.4, 4),
    "llama.cpp, statistics": (f"{LLAMA_RATE}\n{LLAMA_STATISTICS}", "llama.cpp", 3.24, 3),
    "llama.cpp, only the rounds": (f"{LLAMA_RATE}\nstatistics draft: #gen drafts = 46", "llama.cpp", 3.24, 3),
    "llama.cpp, timing lines": (llama_timing(600) + LLAMA_RATE, "llama.cpp", 3.24, 3),
    "llama.cpp, response": (json.dumps({"timings": LLAMA_TIMINGS}), "llama.cpp", 3.24, 3),
    "llama.cpp, counters": (printed.counters("llamacpp"), "llama.cpp", 3, 4),
    "mlx-vlm": (printed.MLX_VLM, "MLX", 3, 4),
    "mlx-dspark": (printed.MLX_DSPARK, "MLX", 3, None),
}


def plan(log, **serving):
    return plan_serving(
        Scenario().changed({f"serving.{name}": value for name, value in (serving | {"log": log}).items()})
    )


def codes(found):
    return {notice.code for notice in found.notices}


@pytest.mark.parametrize(("log", "engine", "length", "drafted"), READINGS.values(), ids=READINGS)
def test_the_length_and_the_draft_tokens_are_read(log, engine, length, drafted):
    reading = read_log(log)
    assert (reading.engine, reading.draft_tokens) == (engine, drafted)
    assert reading.accepted_length == pytest.approx(length)
    acceptance = plan(log).acceptance
    assert (acceptance.length, acceptance.draft_tokens) == (pytest.approx(length), drafted or 7)


@pytest.mark.parametrize(
    "log", [*(log for log, *_ in READINGS.values()), printed.LLAMA_BENCH, printed.LLAMA_BATCHED_BENCH]
)
def test_a_terminal_may_wrap_a_line_anywhere(log):
    expected = read_log(log)
    plain = log.replace("\x1b[1;36m", "").replace("\x1b[1m", "").replace("\x1b[0m", "")
    for width in range(30, 101, 7):
        rows = [line[at : at + width].rstrip() for line in plain.split("\n") for at in range(0, len(line), width)]
        assert read_log("\r\n".join(rows)) == expected, width
        assert read_log("\n".join(textwrap.fill(line, width) for line in plain.split("\n"))) == expected, width


@pytest.mark.parametrize("name", ["vllm log", "sglang log, trimmed", "llama.cpp, mean length", "llama.cpp, statistics"])
@pytest.mark.parametrize("gap", ["\n", "\n    "], ids=["break", "indented break"])
def test_a_break_inside_a_number_never_gives_a_wrong_length(name, gap):
    log, _, length, _ = READINGS[name]
    for at in range(len(log)):
        try:
            found = read_log(log[:at] + gap + log[at:]).accepted_length
        except InputError:
            assert gap != "\n"
        else:
            assert found == pytest.approx(length) or (found is None and gap != "\n"), log[:at]


def test_vllm_lines_are_weighted_by_their_rounds():
    busy = VLLM_LOG.replace("2.93", "5.00").replace("106 tokens", "1980 tokens").replace("385 tokens", "3465 tokens")
    assert read_log(f"{VLLM_LOG}\n{busy}").accepted_length == pytest.approx(1 + (106 + 1980) / (55 + 495), abs=0.001)


def test_sglang_lines_are_weighted_by_their_requests():
    log = f"{SGLANG_LOG.format(1, '5.30', '0.61')}\n{SGLANG_LOG.format(9, '3.30', '0.33')}"
    assert read_log(log).accepted_length == pytest.approx(3.5)


def test_counters_add_up_over_engines_but_not_over_scrapes():
    first, other = printed.counters("vllm", 'engine="0"'), printed.counters("vllm", 'engine="1"')
    better = "} 2000.0", "} 4000.0"
    assert read_log(first + other.replace(*better)).accepted_length == 4
    assert read_log(first + first.replace(*better)).accepted_length == 5


def test_a_llama_cpp_request_that_kept_nothing_still_counts():
    none = "draft acceptance = 0.00000 (    0 accepted /  1392 generated), mean len =  1.00"
    assert read_log(f"{LLAMA_LOG}\n{none}").accepted_length == pytest.approx(1 + 4.14 / 2)


def test_llama_cpp_s_statistics_are_running_totals():
    later = LLAMA_STATISTICS.replace("= 46,", "= 92,").replace("= 138", "= 276").replace("= 103", "= 138")
    second = "draft acceptance rate = 0.25362 (   35 accepted /   138 generated)"
    assert read_log("\n".join([LLAMA_RATE, LLAMA_STATISTICS, second, later])).accepted_length == 2.5


def test_a_rate_alone_gives_no_length_until_the_draft_tokens_are_entered():
    asking = plan(LLAMA_RATE)
    assert "log_needs_draft_tokens" in codes(asking)
    assert asking.acceptance.length == plan("").acceptance.length
    answered = plan(LLAMA_RATE, draft_tokens=3)
    assert "log_needs_draft_tokens" not in codes(answered)
    assert answered.acceptance.length == pytest.approx(3.24, abs=0.005)


def test_a_length_alone_asks_for_the_draft_tokens():
    assert "log_needs_draft_tokens" in codes(plan("accept len: 2.50,"))


def test_drafts_that_llama_cpp_cut_short_keep_their_measured_length():
    assert plan(LLAMA_LOG, draft_tokens=15).acceptance.length == 5.14


def test_a_log_is_carried_to_a_shorter_draft():
    shorter = plan(VLLM_LOG, draft_tokens=3).acceptance
    assert shorter.draft_tokens == 3
    assert shorter.length == pytest.approx(1 + 0.691 + 0.418 + 0.382, rel=0.06)


def test_lookup_counts_the_steps_and_the_requests_that_had_no_draft():
    statistics = LLAMA_STATISTICS.replace("draft-simple", "ngram-simple")
    log = f"{LLAMA_START}{llama_timing(600, 301)}{llama_timing(600, 301)}{LLAMA_RATE}\n{statistics}"
    found = plan(log, drafter="ngram")
    assert (found.acceptance.length, found.acceptance.draft_tokens) == (pytest.approx(600 / (600 - 103)), 3)
    assert "log_counts_only_drafts" not in codes(found)
    assert "log_counts_only_drafts" in codes(plan(VLLM_LOG, drafter="ngram"))


def test_lookup_that_never_found_a_draft_has_a_length_of_one():
    log = llama_timing(600) + "statistics ngram-simple: #gen drafts = 0, #acc drafts = 0, #gen tokens = 0"
    assert plan(log, drafter="ngram").acceptance.length == 1


def test_lookup_s_timing_lines_do_not_show_its_draft_tokens():
    assert read_log(llama_timing(600, 1000) + LLAMA_RATE).draft_tokens is None


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("Avg generation throughput: 81.5 tokens/s", "shows no acceptance"),
        ("Mean acceptance length: 2,93", "shows no acceptance"),
        (f"{VLLM_LOG}\n{LLAMA_LOG}", "mixes lines from vLLM and llama.cpp"),
        (f"{VLLM_LOG}\n{VLLM_LOG.replace(' 0.055,', '')}", "different numbers of draft tokens"),
        (LLAMA_RATE.replace("103", "999"), "more tokens than it drafted"),
        (LLAMA_RATE.replace("103", "13"), "does not agree with its own counts"),
        ("vllm:spec_decode_num_accepted_tokens_total 20.0", "lack vllm:spec_decode_num_drafts_total"),
        ("accept len: 9.50", "outside 1 to 8"),
        ("accept len: 0.50", "outside 1 to 8"),
    ],
)
def test_a_log_that_cannot_be_used_is_refused_with_the_cause(log, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        plan(log)
    assert refusal.value.field == "serving.log"


EVERY_KIND = [*(log for log, *_ in READINGS.values()), printed.LLAMA_BENCH, printed.LLAMA_BATCHED_BENCH]


@given(st.sampled_from(EVERY_KIND), st.integers(0, 600), st.integers(0, 900), st.sampled_from(["", "0", "9" * 14]))
def test_a_damaged_log_is_read_or_refused(log, start, length, inserted):
    try:
        found = plan(log[:start] + inserted + log[start + length :]).acceptance
    except InputError as refusal:
        assert refusal.field == "serving.log"
    else:
        assert 1 <= found.length <= found.draft_tokens + 1
