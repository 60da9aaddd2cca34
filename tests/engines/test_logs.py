import json
import textwrap
from contextlib import suppress

import engine_outputs as printed
import pytest
from engine_outputs import (
    LLAMA_LOG,
    LLAMA_RATE,
    LLAMA_START,
    LLAMA_STATISTICS,
    SGLANG_LOG,
    VLLM_LOG,
    VLLM_START,
    llama_timing,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from dspark_calc import InputError, Scenario, plan_serving
from dspark_calc.engines import ENGINES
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
    "vllm log": (VLLM_LOG, "vllm", 2.93, 7),
    "vllm log, trimmed": (VLLM_LOG.replace("Per-position", "Verified: 240 tokens, Per-position"), "vllm", 2.93, 7),
    "vllm log, no positions": (VLLM_LOG.partition(", Per-position")[0], "vllm", 2.93, 7),
    "vllm log, coloured": (VLLM_LOG.replace("2.93", "\x1b[1;36m2.93\x1b[0m"), "vllm", 2.93, 7),
    "vllm counters": (printed.counters("vllm", 'engine="0",model_name="a b/c"'), "vllm", 3, 4),
    "vllm benchmark": (printed.vllm_bench(4, drafts=True), "vllm", 3, 4),
    "vllm benchmark, json": (json.dumps(VLLM_RESULT), "vllm", 3, 4),
    "vllm response": ('{"num_spec_steps": 10, "num_draft_tokens": 40, "num_accepted_draft_tokens": 20}', "vllm", 3, 4),
    "sglang log, trimmed": (
        "accept len: 2.50, accept rate: 0.21, cap len: 3.10, block accept len: 4.50",
        "sglang",
        2.5,
        7,
    ),
    "sglang log, either meaning of the rate": (SGLANG_LOG.format(1, "2.50", "0.21"), "sglang", 2.5, None),
    "sglang log, settled by a second line": (
        f"{SGLANG_LOG.format(1, '2.50', '0.21')}\n{SGLANG_LOG.format(1, '4.50', '0.50')}",
        "sglang",
        3.5,
        7,
    ),
    "sglang log, the older rate": (
        f"{SGLANG_LOG.format(1, '2.00', '0.50')}\n{SGLANG_LOG.format(1, '3.00', '0.75')}",
        "sglang",
        2.5,
        3,
    ),
    "sglang log, with its arguments": ("speculative_num_draft_tokens=4, x=1\naccept len: 2.50,", "sglang", 2.5, 3),
    "sglang counters": (printed.SGLANG_COUNTERS, "sglang", 3, 4),
    "sglang gauge": ("sglang:spec_accept_length 2.5", "sglang", 2.5, None),
    "sglang benchmark": (printed.sglang_bench(4, drafts=True), "sglang", 3, None),
    "sglang response": (
        "{'spec_verify_ct': 10, 'spec_num_proposed_drafts': 40, 'spec_num_correct_drafts': 20}",
        "sglang",
        3,
        4,
    ),
    "llama.cpp, mean length": (LLAMA_LOG, "llama_cpp", 5.14, 7),
    "llama.cpp, positions": (printed.LLAMA_POSITIONS, "llama_cpp", 3.4, 4),
    "llama.cpp, statistics": (f"{LLAMA_RATE}\n{LLAMA_STATISTICS}", "llama_cpp", 3.24, 3),
    "llama.cpp, only the rounds": (f"{LLAMA_RATE}\nstatistics draft: #gen drafts = 46", "llama_cpp", 3.24, 3),
    "llama.cpp, timing lines": (llama_timing(600) + LLAMA_RATE, "llama_cpp", 3.24, 3),
    "llama.cpp, response": (json.dumps({"timings": LLAMA_TIMINGS}), "llama_cpp", 3.24, 3),
    "llama.cpp, counters": (printed.counters("llamacpp"), "llama_cpp", 3, 4),
    "vllm V0 log": (printed.VLLM_V0_LOG, "vllm", 4780 / 2000, 3),
    "vllm V0 counters": (printed.VLLM_V0_COUNTERS, "vllm", 4780 / 2000, 3),
    "vllm log, without the bonus token": (printed.VLLM_LOG_WITHOUT_BONUS, "vllm", 2.5, 3),
    "vllm log, the rate first": (printed.VLLM_LOG_WITHOUT_BONUS.replace("1.50", "2.50"), "vllm", 2.5, 3),
    "vllm offline example": ("num_drafts: 10\nnum_draft_tokens: 40\nnum_accepted_tokens: 20\n", "vllm", 3, 4),
    "llama-speculative": (printed.LLAMA_SPECULATIVE, "llama_cpp", 3, 4),
    "lm studio, response": (printed.LM_STUDIO_RESPONSE, "lm_studio", 3, 4),
    "mlx-vlm": (printed.MLX_VLM, "mlx", 3, 4),
    "mlx-dspark": (printed.MLX_DSPARK, "mlx", 3, None),
}
SPEEDS = {
    "llama-bench": (printed.LLAMA_BENCH, [152.91, 99.33]),
    "llama-batched-bench": (printed.LLAMA_BATCHED_BENCH, [150, 120]),
    "two benchmarks": (printed.vllm_bench(8, users=8) + printed.vllm_bench(4, users=8, drafts=True), [125, 250]),
    "llama-speculative": (printed.LLAMA_SPECULATIVE, [60]),
    "ollama": (printed.OLLAMA + printed.OLLAMA.replace("50.00", "75.00"), [50, 75]),
    "lm studio, app": (printed.LM_STUDIO, [50]),
    "lm studio, app in rows": (printed.LM_STUDIO.replace(" • ", "\n•\n"), [50]),
    "lm studio, lms": (printed.LM_STUDIO_CHAT, [50]),
    "lm studio, response": (printed.LM_STUDIO_RESPONSE, [50]),
}
EVERY_KIND = [log for log, *_ in (*READINGS.values(), *SPEEDS.values())]
PREFIXES = (
    "{n}:", "{n}-", "{n} ", "{n}. ", "{n:6}\t", "{n}) ", "[{n}] ", "server.log:{n}:", "> ", "> > ", "# ", "    ", "| ",
    "vllm-1  | ", "e5f3a9 | ", "3f2a9c1b ", "0: ", "(APIServer pid={n}) ", "2026-10-11T08:00:{n:02}.123456Z ",
    "10:00:{n:02},123 INFO ", "1760000000.{n:03} ", "Oct 11 08:00:{n:02} gpu7 llama[812]: ", "\x1b[32m{n}\x1b[m:",
)  # fmt: skip


def plan(log, **serving):
    changes = {f"serving.{name}": value for name, value in (serving | {"log": log}).items()}
    return plan_serving(Scenario().changed(changes))


def run_in(log):
    [run] = (run for run in read_runs(log) if run.has_acceptance)
    return run


@pytest.mark.parametrize(("log", "engine", "length", "drafted"), READINGS.values(), ids=READINGS)
def test_the_length_and_the_draft_tokens_are_read(log, engine, length, drafted):
    run = run_in(log)
    assert (run.engine, run.accepted_length, run.draft_tokens) == (engine, pytest.approx(length), drafted)


@pytest.mark.parametrize(("log", "speeds"), SPEEDS.values(), ids=SPEEDS)
def test_the_speed_of_each_run_is_read(log, speeds):
    assert [run.tokens_per_second for run in read_runs(log) if run.tokens_per_second] == pytest.approx(speeds)


@settings(max_examples=400)
@given(
    st.sampled_from(EVERY_KIND),
    st.lists(st.sampled_from(PREFIXES), min_size=1, max_size=2),
    st.integers(0, 120),
    st.sampled_from(["", "$ grep -n spec server.log\n"]),
    st.booleans(),
)
def test_any_prefix_on_the_lines_gives_the_same_figures(log, prefixes, first, command, trims):
    lines = [line.rstrip() if trims else line for line in log.splitlines()]
    prefixed = ("".join(prefixes).format(n=number) + line for number, line in enumerate(lines, first))
    assert read_runs(command + "\n".join(prefixed)) == read_runs(log)


@pytest.mark.parametrize("log", EVERY_KIND)
def test_a_terminal_may_wrap_a_line_anywhere(log):
    expected = read_runs(log)
    plain = log.replace("\x1b[1;36m", "").replace("\x1b[1m", "").replace("\x1b[0m", "")
    for width in range(30, 101, 7):
        rows = [line[at : at + width].rstrip() for line in plain.split("\n") for at in range(0, len(line), width)]
        assert read_runs("\r\n".join(rows)) == expected, width
        assert read_runs("\n".join(textwrap.fill(line, width) for line in plain.split("\n"))) == expected, width


@pytest.mark.parametrize("name", ["vllm log", "sglang log, trimmed", "llama.cpp, mean length", "llama.cpp, statistics"])
@pytest.mark.parametrize("gap", ["\n", "\n    "], ids=["break", "indented break"])
def test_a_break_inside_a_number_never_gives_a_wrong_length(name, gap):
    log, _, length, _ = READINGS[name]
    for at in range(len(log)):
        with suppress(InputError):
            assert run_in(log[:at] + gap + log[at:]).accepted_length == pytest.approx(length), log[:at]


def test_a_number_that_starts_another_line_never_joins_a_figure():
    with pytest.raises(InputError, match="cut in two"):
        read_runs(
            "# what the server counted, after an hour of our own traffic at its usual load\n"
            + printed.counters("llamacpp").replace("1000.0", "1000\n5 minutes later")
        )


def test_each_benchmark_is_a_run_with_its_own_length_and_load():
    short = printed.vllm_bench(5, users=8, drafts=True).replace("21760", "16320").replace("10880", "8160")
    runs = read_runs(printed.vllm_bench(8) + printed.vllm_bench(4, drafts=True) + short)
    found = [(run.users, run.draft_tokens, run.accepted_length, run.tokens_per_second) for run in runs]
    assert found == [(1, None, None, 125), (1, 4, 3, 250), (8, 3, 2.5, 200)]


def test_results_as_json_keep_their_own_figures_in_any_order_of_keys():
    results = {"mean_tpot_ms": 8.0, "completed": 32}, {"spec_decode_acceptance_length": 3.0} | VLLM_RESULT
    runs = read_runs("\n".join(map(json.dumps, results)))
    assert [(run.tokens_per_second, run.accepted_length) for run in runs] == [(125, None), (250, 3)]


def test_each_start_of_a_server_is_a_run_with_its_drafter():
    other = VLLM_START.replace("'eagle3', model='AngelSlim/Qwen3-8B_eagle3', num_spec_tokens=7", "'qwen3_next_mtp'")
    runs = read_runs(f"{VLLM_START}{VLLM_LOG}\n{other}{printed.VLLM_LOG_WITHOUT_BONUS}")
    found = [(run.method, run.drafter, run.draft_tokens) for run in runs]
    assert found == [("eagle3", "AngelSlim/Qwen3-8B_eagle3", 7), ("mtp", "", 3)]


def test_vllm_lines_are_weighted_by_their_rounds():
    busy = VLLM_LOG.replace("2.93", "5.00").replace("106 tokens", "1980 tokens").replace("385 tokens", "3465 tokens")
    assert run_in(f"{VLLM_LOG}\n{busy}").accepted_length == pytest.approx(1 + (106 + 1980) / (55 + 495), abs=0.001)


def test_sglang_lines_are_weighted_by_their_requests():
    log = f"{SGLANG_LOG.format(1, '5.30', '0.61')}\n{SGLANG_LOG.format(9, '3.30', '0.33')}"
    assert run_in(log).accepted_length == pytest.approx(3.5)


def test_counters_add_up_over_engines_but_not_over_scrapes():
    first, other = printed.counters("vllm", 'engine="0"'), printed.counters("vllm", 'engine="1"')
    better = "} 2000.0", "} 4000.0"
    assert run_in(first + other.replace(*better)).accepted_length == 4
    assert run_in(first + first.replace(*better)).accepted_length == 5


def test_a_llama_cpp_request_that_kept_nothing_still_counts():
    none = "draft acceptance = 0.00000 (    0 accepted /  1392 generated), mean len =  1.00"
    assert run_in(f"{LLAMA_LOG}\n{none}").accepted_length == pytest.approx(1 + 4.14 / 2)


def test_llama_cpp_s_statistics_are_running_totals():
    later = LLAMA_STATISTICS.replace("= 46,", "= 92,").replace("= 138", "= 276").replace("= 103", "= 138")
    second = "draft acceptance rate = 0.25362 (   35 accepted /   138 generated)"
    assert run_in("\n".join([LLAMA_RATE, LLAMA_STATISTICS, second, later])).accepted_length == 2.5


@pytest.mark.parametrize(("log", "share"), [(LLAMA_RATE, 103 / 138), (printed.VLLM_RATE_LOG, 0.5)])
def test_a_rate_alone_gives_no_length_until_the_draft_tokens_are_entered(log, share):
    assert (run_in(log).accepted_length, run_in(log).kept_share) == (None, share)
    assert plan(log, draft_tokens=3).acceptance.length == pytest.approx(1 + 3 * share)


def test_lookup_counts_the_steps_and_the_requests_that_had_no_draft():
    statistics = LLAMA_STATISTICS.replace("draft-simple", "ngram-simple")
    run = run_in(f"{LLAMA_START}{llama_timing(600, 301)}{llama_timing(600, 301)}{LLAMA_RATE}\n{statistics}")
    steps = 600 - 103
    assert (run.method, run.draft_tokens) == ("ngram", 3)
    assert (run.length_over_all_steps, run.drafted_per_step) == pytest.approx((600 / steps, 138 / steps))


def test_a_llama_cpp_line_alone_is_no_measurement_of_lookup():
    assert run_in(LLAMA_LOG).length_over_all_steps is None
    assert plan(LLAMA_LOG, drafter="ngram", engine="llama_cpp").acceptance.length < 2


def test_lookup_that_never_found_a_draft_has_a_length_of_one():
    log = llama_timing(600) + "statistics ngram-simple: #gen drafts = 0, #acc drafts = 0, #gen tokens = 0"
    assert run_in(log).length_over_all_steps == 1


def test_lookup_s_timing_lines_do_not_show_its_draft_tokens():
    assert run_in(llama_timing(600, 1000) + LLAMA_RATE).draft_tokens is None


@pytest.mark.parametrize(
    ("engine", "chunk"),
    [
        ("llama_cpp", {"timings": {"predicted_n": 31, "draft_n": 40, "draft_n_accepted": 20}}),
        ("vllm", {"metrics": {"speculative_decoding": json.loads(READINGS["vllm response"][0])}}),
        ("sglang", {"sglext": {"spec_tokens_details": json.loads(READINGS["sglang response"][0].replace("'", '"'))}}),
        ("mlx", {"timings": {"draft_rounds": 10, "draft_n": 40, "draft_n_accepted": 20}}),
        ("mlx", {"x_mlx_dspark": {"accept_len": 3, "completion_tokens": 30, "cap": 4}}),
    ],
)
def test_a_response_gives_its_counts(engine, chunk):
    assert ENGINES[engine].counts_of([{"choices": []}, chunk, {"usage": None, "metrics": None}]) == (10, 40, 20)
    assert ENGINES[engine].counts_of([{"choices": []}]) is None


def test_two_scrapes_give_the_counts_between_them():
    before, vllm = printed.counters("vllm"), ENGINES["vllm"]
    after = before.replace("1000.0", "1010.0").replace("4e+03", "4040.0").replace("2000.0", "2030.0")
    assert (vllm.counts_between(before, after), vllm.counts_between(before, before)) == ((10, 40, 30), None)
    assert ENGINES["sglang"].counts_between("", printed.SGLANG_COUNTERS) == (1000, 4000, 2000)


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("Avg generation throughput: 81.5 tokens/s", "shows no acceptance"),
        ("Mean acceptance length: 2,93", "shows no acceptance"),
        (f"{VLLM_LOG}\n{LLAMA_LOG}", "mixes lines from vLLM and llama.cpp"),
        (f"{VLLM_LOG}\n{VLLM_LOG.replace('0.073, 0.055', '0.128')}", "different numbers of draft tokens"),
        (LLAMA_RATE.replace("103", "999"), "more tokens than it drafted"),
        (LLAMA_RATE.replace("103", "13"), "does not agree with its own counts"),
        ("vllm:spec_decode_num_accepted_tokens_total 20.0", "lack vllm:spec_decode_num_drafts_total"),
        ("accept len: 9.50", "outside 1 to"),
        ("accept len: 0.50", "cannot be right"),
    ],
)
def test_a_log_that_cannot_be_used_is_refused_with_the_cause(log, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        plan(log)
    assert refusal.value.field == "serving.log"


@given(st.sampled_from(EVERY_KIND), st.integers(0, 600), st.integers(0, 900), st.sampled_from(["", "0", "9" * 14]))
def test_a_damaged_log_is_read_or_refused(log, start, length, inserted):
    try:
        found = plan(log[:start] + inserted + log[start + length :]).acceptance
    except InputError as refusal:
        assert refusal.field == "serving.log"
    else:
        assert 1 <= found.length <= found.draft_tokens + 1
