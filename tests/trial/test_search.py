"""The search, on an engine with a clock of its own."""

import math
import random
from dataclasses import replace

import pytest

import dspark_calc as dc
from dspark_calc.scenario.measurements import measurements_of, with_measurement
from dspark_calc.serving.measured import standings
from dspark_calc.trial.bench import Sizes, TimeIsUp
from dspark_calc.trial.choosing import TIE, next_users, other_draft_lengths
from dspark_calc.trial.earlier import back_on, record_of
from dspark_calc.trial.endpoint import Answer, RunFailed
from dspark_calc.trial.machine import Found, device_changes
from dspark_calc.trial.pairs import Baseline, Lead, Sample, Timed
from dspark_calc.trial.prompts import BUILT_IN, Prompts
from dspark_calc.trial.record import Run, Setting
from dspark_calc.trial.running_server import _draft_tokens
from dspark_calc.trial.search import Search
from dspark_calc.views.registry import report_of

DSPARK, SMALL = "deepseek-ai/dspark_qwen3_14b_block7", "Qwen/Qwen3-0.6B"
TOKENS = 101


def answer(seconds, tokens=TOKENS):
    times = {"first_token_seconds": seconds / TOKENS, "decode_seconds": seconds * (tokens - 1) / TOKENS}
    return Answer(prompt_tokens=512, cached_tokens=0, tokens=tokens, is_cut=True, **times)


class Engine:
    """`speedups` gives each drafter's by k. Without a drafter a token takes 10 ms, and 0.5 ms more for each user."""

    def __init__(self, speedups, drift=0, budget_seconds=3600):
        self.speedups, self.drift, self.started = speedups, drift, []
        self.budget_seconds = self.seconds_left = budget_seconds

    def why_not(self, scenario):
        return ""

    def measure(self, scenario, is_enough):
        inputs = scenario.serving
        speedup = self.speedups.get(inputs.drafter, lambda k: 0.7)(inputs.draft_tokens) if inputs.draft_tokens else 1
        seconds = TOKENS * (0.01 + 0.0005 * inputs.users) / speedup * (1 + self.drift) ** len(self.started)
        self.started.append((inputs.drafter, inputs.draft_tokens, inputs.users))
        self.seconds_left -= 60
        if self.seconds_left < 0:
            raise TimeIsUp
        answers = []
        while len(answers) < Sizes.of(inputs.users, self.budget_seconds).most_prompts and not is_enough(answers):
            answers.append(answer(seconds))
        return Sample(answers)


def searched(engine, named=(), **serving):
    changes = {**dc.preset_changes("Qwen3-14B"), **{f"serving.{name}": value for name, value in serving.items()}}
    search = Search(record_of(dc.Scenario().changed(changes)), engine, named)
    return search, search.run()


def peak(best_k, speedup):
    return lambda k: speedup * math.exp(-0.6 * math.log((k + 1) / (best_k + 1)) ** 2)


@pytest.mark.parametrize("best_k", [2, 4, 7])
def test_it_climbs_to_a_k_that_the_model_did_not_expect_without_trying_them_all(best_k):
    engine = Engine({DSPARK: peak(best_k, 3)})
    search, stop = searched(engine)
    winner = search.winner()
    assert (stop, winner.id) == ("clear", DSPARK) and peak(best_k, 3)(winner.draft_tokens) >= 3 / 1.03
    assert sum(drafter == DSPARK for drafter, _, _ in engine.started) <= 4


def test_the_page_calls_measured_only_the_speed_that_was():
    search, _ = searched(Engine({DSPARK: lambda k: 2}), users=20, prompt_tokens=2000)
    speed = report_of("decide", search.record.scenario).figures[1]
    assert (speed.label, speed.certainty) == ("Decode tokens/s", "calibrated") and speed.value > 105
    assert speed.detail.endswith("; 100 with others' prefill")


def test_a_k_between_two_close_runs_is_in_less_doubt_than_one_beyond_them():
    hopes = other_draft_lengths("any", {5: 1.99, 7: 2}, range(1, 9), lambda k: 2)
    assert [hope.draft_tokens for hope in hopes if hope.most > 2 * TIE] == [8]


def test_a_tie_goes_to_the_simpler_option():
    search, stop = searched(Engine({DSPARK: lambda k: 1.22, "ngram": lambda k: 1.2}), named=["ngram"])
    assert (stop, search.winner().id) == ("tie", "ngram")


def test_where_every_drafter_loses_none_is_recommended():
    search, _ = searched(Engine({}))
    assert search.winner().id == "plain" == dc.decide(search.record.scenario).recommended


def test_a_named_drafter_is_measured_first_however_poor_its_prospects():
    engine = Engine({DSPARK: lambda k: 4})
    searched(engine, named=["ngram"])
    assert engine.started[1][0] == "ngram"


def test_a_clear_loser_stops_after_two_prompts_but_lookup_gets_four():
    search, _ = searched(Engine({DSPARK: lambda k: 3}), named=[SMALL, "ngram"])
    prompts = {run.option: run.prompts for run in search.record.runs}
    assert (prompts[SMALL], prompts["ngram"]) == (2, 4) and prompts["plain"] > 4


def test_no_run_is_spent_on_a_gain_that_the_drift_would_hide():
    def draft_lengths_tried(drift):
        search, _ = searched(Engine({DSPARK: peak(4, 3)}, drift), named=[SMALL], users=16)
        return len(list(search.record.runs_of(DSPARK)))

    assert draft_lengths_tried(drift=0.2) < draft_lengths_tried(drift=0)


def test_the_baseline_is_measured_between_options_and_cancels_a_steady_drift():
    engine = Engine({DSPARK: lambda k: 1.5, SMALL: lambda k: 1.3}, drift=0.04)
    search, _ = searched(engine, named=[SMALL])
    firsts = {drafter: at for at, (drafter, _, _) in reversed(list(enumerate(engine.started)))}
    assert all(engine.started[at - 1][0] == "none" for drafter, at in firsts.items() if drafter != "none")
    for option, true in ((DSPARK, 1.5), (SMALL, 1.3)):
        runs = list(search.record.runs_of(option))
        assert runs and all(run.speedup_low < true < run.speedup_high for run in runs)
        assert all(run.speedup == pytest.approx(true, rel=0.015) for run in runs)


class BusyAfterItsFirstRun(Engine):
    """Another program starts and stays. Only lookup can be run."""

    def why_not(self, scenario):
        return "" if scenario.serving.drafter == "ngram" else "Not here."

    def slowness(self):
        return 1.5 if self.started else 1

    def measure(self, scenario, is_enough):
        slowness = self.slowness()

        def slowed(answers):
            return [answer(slowness * (each.first_token_seconds + each.decode_seconds)) for each in answers]

        return Sample(slowed(super().measure(scenario, lambda answers: is_enough(slowed(answers))).answers))


def test_a_tie_that_the_last_baseline_puts_in_doubt_is_measured_again():
    search, _ = searched(BusyAfterItsFirstRun({"ngram": lambda k: 1.25}))
    assert search.winner().id == "ngram"


def test_no_winner_is_called_clear_before_the_last_baseline_has_shown_the_drift():
    _, stop = searched(BusyAfterItsFirstRun({"ngram": lambda k: 1}))
    assert stop == "noise"


class Unsteady(BusyAfterItsFirstRun):
    """Each start runs about 8% faster or slower."""

    def __init__(self, speedup, seed):
        super().__init__({"ngram": lambda k: speedup})
        self.noise = random.Random(seed)

    def slowness(self):
        return math.exp(self.noise.gauss(0, 0.08))


@pytest.mark.parametrize("speedup", [0.9, 1.1])
def test_on_an_unsteady_machine_the_pick_loses_little_whichever_option_is_ahead(speedup):
    picks = [searched(Unsteady(speedup, seed))[0].winner().id for seed in range(20)]
    assert picks.count("ngram" if speedup > 1 else "plain") >= 16


def test_a_repeat_has_a_baseline_before_it_and_is_made_only_where_the_pick_could_change():
    close, far = (BusyAfterItsFirstRun({"ngram": lambda k, each=each: each}) for each in (1, 1.6))
    assert searched(close)[1] == searched(far)[1] == "noise"
    repeats = [at for at, each in enumerate(close.started) if each[0] == "ngram" and each in close.started[:at]]
    assert len(repeats) == 2 and all(close.started[at - 1][0] == "none" for at in repeats)
    lookups = [each for each in far.started if each[0] == "ngram"]
    assert len(lookups) == len(set(lookups))


def test_the_expected_loss_is_that_of_the_draws_in_which_the_leader_is_behind():
    lead, noise = Lead(0.05, 0.3, 0.1645), random.Random(1)
    losses = [max(-noise.gauss(0.05, 0.1), 0) for _ in range(20_000)]
    assert lead.loss_by_drift == pytest.approx(sum(losses) / len(losses), rel=0.05)


def test_it_keeps_to_its_time_and_says_what_was_left_out():
    engine = Engine({DSPARK: lambda k: 1.2}, budget_seconds=230)
    search, stop = searched(engine)
    assert stop == "time" and engine.seconds_left >= 0 and engine.started[-1][0] == "none"
    assert any((run.reason or "").endswith("at least --minutes 4.") for run in search.record.runs)


def test_a_floor_finds_the_users_that_the_winner_can_take():
    search, _ = searched(Engine({DSPARK: lambda k: 2}), min_tokens_per_second=50)
    meeting = [run.users for run in search.record.runs if (run.tokens_per_second_per_user or 0) >= 50]
    assert 60 / 1.15 <= max(meeting) <= 60
    assert dc.decide(search.record.scenario).option(DSPARK).capacity.users == pytest.approx(60, rel=0.15)


def test_a_k_that_fails_costs_only_its_own_row():
    def up_to_five(k):
        if k < 5:
            raise RunFailed("No.")
        return 3 - 0.2 * k

    search, _ = searched(Engine({DSPARK: up_to_five}))
    assert search.winner().id == DSPARK and search.winner().draft_tokens >= 5


@pytest.mark.parametrize("most", [1, 7, 40, 5000])
@pytest.mark.parametrize("expected", [1, 30, 4000])
def test_the_most_users_are_found_in_five_runs_from_any_guess(most, expected):
    def speed(users):
        return 1 / (0.01 + 0.01 * users / (most + 0.5))

    speeds = {1: speed(1)}
    while users := next_users(speeds, 50, expected, 6000):
        speeds[users] = speed(users)
        assert len(speeds) <= 6
    assert most / 1.15 <= max(users for users, each in speeds.items() if each >= 50) <= most


def test_nine_intervals_in_ten_hold_the_true_speedup():
    noise, held = random.Random(1), 0

    def run(speedup, spread):
        slowness = math.exp(noise.gauss(0, 0.015))
        return Sample([answer(slowness / speedup * (1 + noise.gauss(0, spread))) for _ in range(8)])

    for _ in range(400):
        baseline = Baseline(run(1, 0), [TOKENS] * 8)
        drafting = Timed(run(2, 0.15), 1)
        baseline.add(Timed(run(1, 0), 2))
        interval = baseline.lead([drafting]).range
        held += interval.low < 2 < interval.high
    assert 0.86 < held / 400 < 0.95


def test_answers_that_sampling_made_shorter_are_no_speedup():
    baseline = Baseline(Sample([answer(1)] * 4), [TOKENS] * 4)
    shorter = Sample([answer(1, tokens) for tokens in (50, 2, 80, 1)])
    assert baseline.lead([Timed(shorter, 1)]).range.middle == pytest.approx(1)


@pytest.mark.parametrize("workload", ["chat", "code", "maths", "agent"])
def test_our_own_prompts_never_repeat_and_share_what_the_cache_would_hold(workload):
    changes = {"serving.workload": workload, "serving.prompt_tokens": 2000, "serving.cached_prompt_share": 0.5}
    prompts = Prompts(dc.Scenario().changed(changes).serving)
    texts = [messages[0]["content"] for messages in [*prompts.timed(1, 200), next(prompts.spare(200))]]
    assert len(set(texts)) == 201 and len({text[:4000] for text in texts}) == 1
    assert all(7500 < len(text) < 8400 for text in texts) and len({text[:4400] for text in texts}) == 201


@pytest.mark.parametrize(
    ("name", "memory_gib", "changes"),
    [
        ("NVIDIA GeForce RTX 4090", 23.99, {"serving.device": "rtx_4090"}),
        ("NVIDIA H100 80GB HBM3", 79.6, {"serving.device": "h100_sxm"}),
        ("NVIDIA A100-SXM4-40GB", 40, {"serving.device": "a100_40_sxm"}),
        ("NVIDIA GeForce RTX 4060 Ti", 8, {"serving.device": "rtx_4060_ti", "serving.memory_size": "8"}),
        ("Apple M3 Max", 64, {"serving.device": "m3_max", "serving.memory_size": "64"}),
        ("Apple M4", 24, {"serving.device": "m4", "serving.memory_size": "24"}),
        ("AMD Instinct MI300X", 0, {"serving.device": "mi300x"}),
        ("cpu", 32, {"serving.device": "cpu"}),
    ],
)
def test_a_driver_s_name_gives_the_device(name, memory_gib, changes):
    assert device_changes(Found(name, memory_gib)) == changes


def resumed(first, engine, named=(), changes=(), prompt_set=BUILT_IN):
    search = Search(record_of(first.record.scenario.changed(dict(changes)), named, prompt_set), engine, named)
    return search, search.run()


def test_earlier_runs_follow_a_machine_that_has_slowed_and_agree_with_decide():
    first, _ = searched(Engine({DSPARK: peak(4, 3)}))
    engine = Engine({DSPARK: peak(4, 3)}, drift=1)
    engine.started.append("Each start doubles the time.")
    second, _ = resumed(first, engine)
    winner, scenario = second.winner(), second.record.scenario
    before, after = (next(each.record.runs_of(DSPARK)) for each in (first, second))
    assert after.speedup == pytest.approx(before.speedup, rel=1e-3)
    assert after.tokens_per_second_per_user == pytest.approx(before.tokens_per_second_per_user / 2, rel=1e-3)
    row = next(run for run in second.record.runs_of(DSPARK) if run.draft_tokens == winner.draft_tokens)
    assert 1 / winner.outcome.tpot_seconds == pytest.approx(row.tokens_per_second_per_user, rel=0.01)
    assert len(measurements_of(scenario)) == len(measurements_of(first.record.scenario))


def test_going_on_measures_what_was_left_in_doubt():
    first, stop = searched(BusyAfterItsFirstRun({"ngram": lambda k: 1}))
    second, _ = resumed(first, Engine({"ngram": lambda k: 1.2}))
    assert (stop, first.winner().id, second.winner().id) == ("noise", "plain", "ngram")


def test_going_on_measures_a_typed_k():
    first, _ = searched(Engine({DSPARK: peak(7, 3)}))
    engine = Engine({DSPARK: peak(7, 3)})
    resumed(first, engine, changes={"serving.drafter": DSPARK, "serving.draft_tokens": 2})
    assert (DSPARK, 2, 1) in engine.started and 2 not in [run.draft_tokens for run in first.record.runs_of(DSPARK)]


@pytest.mark.parametrize(
    "other",
    [{"prompt_set": "logs"}, {"changes": {"serving.temperature": 0.2}}, {"changes": {"serving.workload": "code"}}],
)
@pytest.mark.parametrize(("before", "after", "winner"), [(0.9, 2, "ngram"), (2, 0.9, "plain")])
def test_runs_on_other_traffic_are_made_again_and_no_longer_count_as_measured(other, before, after, winner):
    first, _ = searched(Engine({"ngram": peak(4, before)}), named=["ngram"])
    second, _ = resumed(first, Engine({"ngram": peak(4, after)}), ["ngram"], **other)
    scenario = dc.read_permalink(dc.write_permalink(second.record.scenario))
    assert second.winner().id == winner and all(run.prompts for run in second.record.runs if run.status == "ok")
    lookup = dc.decide(scenario).option("ngram")
    assert lookup.basis == "measured" and lookup.speedup <= after * 1.001
    made = {(run.option, run.draft_tokens) for run in second.record.runs}
    for measurement, _, standing in standings(dc.plan_serving(scenario).service):
        is_new = measurement.drafter == "none" or (measurement.drafter, measurement.draft_tokens) in made
        assert is_new or standing == "other_traffic"


class Counting(Engine):
    """Only lookup can be run, and its accepted length is reported."""

    def __init__(self, speedups, length):
        super().__init__({"ngram": speedups})
        self.length = length

    why_not = BusyAfterItsFirstRun.why_not

    def measure(self, scenario, is_enough):
        return replace(super().measure(scenario, is_enough), accepted_length=self.length)


def assert_decide_gives_the_winner_s_own_figures(search, scenario):
    option = dc.decide(scenario).option("ngram")
    row = next(run for run in search.record.runs_of("ngram") if run.draft_tokens == option.draft_tokens)
    figures = option.speedup, 1 / option.outcome.tpot_seconds
    assert figures == pytest.approx((row.speedup, row.tokens_per_second_per_user), rel=0.01)


def test_the_same_k_at_two_temperatures_gives_each_its_own_figures():
    warm, _ = searched(Counting(peak(5, 1.8), 2))
    cold, _ = resumed(warm, Counting(peak(5, 1.3), 2), changes={"serving.temperature": 0})
    scenario = cold.record.scenario
    assert_decide_gives_the_winner_s_own_figures(cold, scenario)
    assert_decide_gives_the_winner_s_own_figures(warm, scenario.changed({"serving.temperature": 1}))
    nearby = dc.decide(scenario.changed({"serving.prompt_tokens": 480}))
    assert nearby.option("ngram").speedup == pytest.approx(1.3, rel=0.02)


@pytest.mark.parametrize("is_typed", [False, True])
def test_paired_runs_follow_a_baseline_that_replaces_theirs(is_typed):
    first, _ = searched(Counting(peak(5, 1.5), 2))
    scenario, speed = first.record.scenario, 2 * first.record.runs[0].tokens_per_second_per_user
    if is_typed:
        scenario = scenario.changed({"serving.plain_tokens_per_second": speed})
    else:
        scenario = with_measurement(scenario.changed({"serving.drafter": "none"}), tokens_per_second_per_user=speed)
    lookup = dc.decide(scenario).option("ngram")
    assert (lookup.speedup, 1 / lookup.outcome.tpot_seconds) == pytest.approx((1.5, 1.5 * speed), rel=0.01)
    again = Search(record_of(scenario), Counting(peak(5, 1.5), 2))
    again.run()
    assert_decide_gives_the_winner_s_own_figures(again, again.record.scenario)


def test_a_lead_that_no_accepted_token_explains_is_noise():
    class Idle(BusyAfterItsFirstRun):
        def measure(self, scenario, is_enough):
            return replace(super().measure(scenario, is_enough), accepted_length=1)

    engine = Idle({"ngram": lambda k: 1.35})
    search, stop = searched(engine)
    lookups = [each for each in engine.started if each[0] == "ngram"]
    assert (search.winner().id, stop) == ("plain", "tie") and len(lookups) == len(set(lookups))
    assert_decide_gives_the_winner_s_own_figures(search, search.record.scenario)


def test_going_back_to_earlier_prompts_restores_their_lengths_but_no_typed_one():
    first, _ = searched(Engine({}), prompt_tokens=100, answer_tokens=50)
    lengths = {"serving.prompt_tokens": 3000, "serving.answer_tokens": 200}
    scenario = resumed(first, Engine({}), changes=lengths)[0].record.scenario
    runs = [each.with_trusted({"prompt_set": str(each.prompt_tokens)}) for each in measurements_of(scenario)]
    back = back_on(scenario.changed({"measured.runs": runs, "serving.answer_tokens": 64}), "100").serving
    assert (back.prompt_tokens, back.answer_tokens) == (100, 64)


@pytest.mark.parametrize(("option", "method", "saved"), [("ngram", "ngram", 5), (DSPARK, "dspark", 2)])
def test_a_running_server_s_mean_draft_is_its_k_unless_it_is_lookup(option, method, saved):
    row = Run(option=option, method=method, draft_tokens=5, users=1, status="failed")
    assert _draft_tokens(dc.Scenario(), Sample([answer(1)], 1.7, drafted_per_round=2.01), row, []) == saved


def test_a_drafter_that_failed_is_tried_again_only_when_it_is_named():
    def broken(k):
        raise RunFailed("No.")

    first, _ = searched(Engine({SMALL: broken}), named=[SMALL])
    winners = [resumed(first, Engine({SMALL: lambda k: 2}), named)[0].winner().id for named in ([], [SMALL])]
    assert winners == ["plain", SMALL]


def test_the_speed_and_the_speedup_weigh_a_cut_answer_alike():
    record = record_of(dc.Scenario(), prompt_set="logs")
    whole, cut = replace(answer(1), is_cut=False), answer(1)
    record.add(Setting("plain", None, 1), Sample([whole, whole, cut]))
    record.add(Setting("ngram", 3, 1), Sample([answer(1.5), answer(1.5), answer(0.5)]))
    plain, lookup = record.runs
    ratio = lookup.tokens_per_second_per_user / plain.tokens_per_second_per_user
    assert ratio == pytest.approx(lookup.speedup, rel=0.01) and ratio > 1.2
