import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from training_plans import levels, plan, scenario

from dspark_calc.core.errors import InputError
from dspark_calc.training.logs import read_log
from dspark_calc.training.pilot import pilot_for

LINE = "epoch=1 step=120/26160 loss=1.2345 | elapsed=12.3min | remaining=2669.1min"


def step_seconds_from_log(text):
    return read_log(text).step_seconds


def log(steps, pace, *, start=0, compiling=0, total=26160):
    """The lines of a process that began at step `start` and takes `pace` seconds a step."""
    lines = []
    for step in steps:
        elapsed = (compiling + pace * (step - start)) / 60
        remaining = elapsed / (step - start) * (total - step)
        lines.append(
            f"2026-08-01 10:00:00 epoch=1 step={step}/{total} loss=2.5000 "
            f"| elapsed={elapsed:.1f}min | remaining={remaining:.1f}min\n"
        )
    return "".join(lines)


def test_one_line_gives_its_mean_pace():
    assert step_seconds_from_log(LINE) == pytest.approx(6.15, rel=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{LINE}\r\n",
        f"[rank0]: 2026-08-01 10:00:00 {LINE}",
        LINE.replace("step=", "\x1b[1;32mstep=\x1b[0m"),
        LINE.replace(" | ", "\n| "),
        LINE.replace(" ", "\N{NO-BREAK SPACE}"),
        LINE.replace(" loss=1.2345", ""),
        LINE.replace("1.2345", "nan"),
        f"Max train steps = 26160\n{LINE}\n{LINE}\nepoch=1 step=130/26160 loss=1.2 | elap",
    ],
)
def test_a_line_as_people_paste_it_reads_the_same(text):
    assert step_seconds_from_log(text) == step_seconds_from_log(LINE)


def test_two_lines_leave_out_compiling_and_beat_the_rounding():
    assert step_seconds_from_log(log([10, 20], 0.83, compiling=200)) == pytest.approx(0.83, rel=0.001)


def test_one_line_of_a_resumed_run_does_not_count_the_steps_before_it():
    assert step_seconds_from_log(log([3100], 6, start=3000)) == pytest.approx(6, rel=0.001)


@pytest.mark.parametrize("resumed_steps", [[3010, 3100], [7000, 7100], [7000]])
def test_the_latest_process_counts(resumed_steps):
    text = log([2990, 3000], 6) + log(resumed_steps, 9, start=3000)
    assert step_seconds_from_log(text) == pytest.approx(9, rel=0.01)


def test_a_restart_with_another_batch_size_counts_alone():
    assert step_seconds_from_log(log([10], 6) + log([20], 12, total=13080)) == pytest.approx(12, rel=0.001)


def test_lines_cut_off_before_remaining_are_timed_by_their_difference():
    text = "step=100/900 | elapsed=12.0min\nstep=200/900 | elapsed=22.0min"
    assert step_seconds_from_log(text) == pytest.approx(6)


def test_a_finished_run_is_timed():
    assert step_seconds_from_log(log([26000, 26160], 6)) == pytest.approx(6, rel=0.01)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "progress lines"),
        ("step 10: loss 3.2, 1.4 it/s", "progress lines"),
        ("step=3100/26160 | elapsed=10.0min", "whole lines"),
        (log([26160], 6), "whole lines"),
        ("step=10/20 | elapsed=0.0min | remaining=0.0min", "too close"),
        ("step=30/20 | elapsed=1.0min | remaining=0.0min", "past the end"),
    ],
)
def test_what_cannot_be_timed_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        step_seconds_from_log(text)
    assert refusal.value.field == "training.log"


@given(st.floats(1, 600), st.floats(0, 600), st.sampled_from([0, 3000]))
def test_the_pace_is_recovered_whatever_the_start_up(pace, compiling, start):
    text = log(range(start + 10, start + 400, 10), pace, start=start, compiling=compiling)
    assert step_seconds_from_log(text) == pytest.approx(pace, rel=0.02)


@given(st.lists(st.tuples(*[st.integers(0, 10**12 - 1) | st.integers(0, 9)] * 4), max_size=4))
def test_any_numbers_give_a_positive_time_or_a_refusal(rows):
    text = "\n".join("step={}/{} | elapsed={}.0min | remaining={}.0min".format(*row) for row in rows)
    try:
        seconds = step_seconds_from_log(text)
    except InputError as refusal:
        assert refusal.field == "training.log"
    else:
        assert 0 < seconds < math.inf


AUTOMODEL_LINE = "2026-08-22 14:{} | INFO | __main__ | step {} | epoch 0 | loss 1.2 | tau {} | lr 6.00e-04\n"
OTHER_LOGS = {
    "specforge": (
        "step 50: {'loss': 1.2, 'tau_probabilistic': 2.5, 'perf/optimizer_step_time_s': 0.46}\n",
        0.46,
        2.5,
    ),
    "speculators": (
        "profile/step_ms=365.120, global_step=12\nprofile/step_ms=365.120, global_step=13\nval/accept_len_epoch=2.75,",
        0.36512,
        2.75,
    ),
    "automodel": (AUTOMODEL_LINE.format("33:00", 10, 3.0) + AUTOMODEL_LINE.format("34:00", 30, 3.12), 3, 3.12),
    "deepspec": ("| gsm8k | t | d | 7.00+1 | 5.10 |\n| mt-bench | t | d | 7.00+1 | 3.20 |\n", None, 3.2),
}


@pytest.mark.parametrize("trainer", OTHER_LOGS)
def test_each_trainers_output_gives_its_step_and_a_pilots_length(trainer):
    text, seconds, length = OTHER_LOGS[trainer]
    reading = read_log(text.replace("\n", "\r\n"))
    assert (reading.trainer, reading.step_seconds, reading.accepted_length("chat")) == (
        trainer,
        pytest.approx(seconds),
        pytest.approx(length),
    )


def specforge_lines(steps, seconds=0.46, batch=512):
    return "".join(
        f"step {step}: {{'loss': 1.2345678901234567, 'accuracy': 0.4123456789012345, 'tau_probabilistic': {step / 20}, "
        f"'perf/optimizer_step_time_s': {seconds}, 'perf/global_samples_per_second': {batch / seconds}}}\n"
        for step in steps
    )


WHOLE_LOGS = {
    "deepspec": log(range(10, 200, 10), 6, compiling=200),
    "specforge": specforge_lines(range(30, 90, 10)),
    "speculators": "".join(
        f"[10:20:{step:02}] INFO     train/loss=1.234, train/full_acc=0.540, train/accept_len={2 + step / 50}, "
        f"profile/step_ms={365.12 if step else 90000}, global_step={step}\n"
        for step in range(25)
    ),
    "automodel": "".join(AUTOMODEL_LINE.format(f"3{n}:00", 20 * n, 2 + n / 10) for n in range(1, 6)),
}
every_log = pytest.mark.parametrize("text", WHOLE_LOGS.values(), ids=WHOLE_LOGS)


@every_log
def test_newest_first_reads_the_same(text):
    assert read_log("\n".join(reversed(text.splitlines()))) == read_log(text)


@every_log
@pytest.mark.parametrize(
    "prefix", ["{n}:", "> ", "[rank0]: ", "2026-08-01T10:00:{n:02}.123Z ", "trainer-1  | ", "{n}\t"]
)
def test_any_prefix_reads_the_same(text, prefix):
    prefixed = "\n".join(prefix.format(n=n) + line for n, line in enumerate(text.splitlines()))
    assert read_log(prefixed) == read_log(text)


@every_log
@pytest.mark.parametrize("prefix", ["", "[rank0]: 2026-08-01T10:00:00.123Z "])
def test_lines_cut_at_80_columns_give_the_step_or_say_that_they_are_cut(text, prefix):
    try:
        seconds = read_log("\n".join((prefix + line)[:80] for line in text.splitlines())).step_seconds
    except InputError as refusal:
        assert "cut at a terminal's edge" in refusal.message
    else:
        assert seconds == pytest.approx(read_log(text).step_seconds, rel=0.02)


def test_speculators_sampled_length_is_taken_as_it_is_and_a_bare_eal_is_asked_about():
    line = "val/loss_epoch=0.812, val/accept_len_epoch=3.100, val/eal_epoch=3.300, val/full_acc_epoch=0.540, epoch=2"
    assert read_log(line).accepted_length("chat") == 3.1
    unsure = read_log(line.replace("val/accept_len_epoch=3.100, ", ""))
    assert unsure.accepted_length("chat") is None
    assert "3.30" in unsure.question and "4.30" in unsure.question


def pilots_log(trainer):
    """What the pilot prints if its steps take just as long as estimated."""
    pilot = pilot_for(scenario(trainer=trainer)).plan
    assert pilot.job.inputs.global_batch == 128
    seconds = pilot.step_seconds
    if trainer == "deepspec":
        return log(range(100, 900, 100), seconds, total=pilot.steps)
    if trainer == "specforge":
        return specforge_lines([30, 40], seconds, 128)
    return "".join(AUTOMODEL_LINE.format(f"{n}0:00", round(600 * n / seconds), 3) for n in range(1, 4))


@pytest.mark.parametrize("trainer", ["deepspec", "specforge", "automodel"])
@pytest.mark.parametrize("entered", [{}, {"pilot_samples": 50_000, "pilot_epochs": 3}])
def test_the_pilots_log_does_not_make_the_full_run_look_cheaper(trainer, entered):
    pasted = plan(trainer=trainer, log=pilots_log(trainer), **entered)
    assert pasted.total_seconds == pytest.approx(plan(trainer=trainer).total_seconds, rel=0.02)
    assert levels(pasted)["calibrated_elsewhere"] == "note"


def test_a_slow_pilot_makes_the_full_run_as_much_slower():
    pilot = pilot_for(scenario()).plan
    text = log(range(100, 900, 100), 4 * pilot.step_seconds, total=pilot.steps)
    assert plan(log=text).step_seconds == pytest.approx(4 * plan().step_seconds, rel=0.02)


def test_the_full_runs_own_log_is_taken_as_it_is_however_quick():
    assert plan(log=log([100, 900], 2.3), pilot_samples=50_000).step_seconds == pytest.approx(2.3, rel=0.01)


def test_a_log_of_an_unknown_run_asks_about_its_batch():
    assert levels(plan(log=log([100, 200], 9, total=900)))["calibrated"] == "warning"
