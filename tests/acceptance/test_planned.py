import pytest
from acceptance_cases import DSPARK_8B, QWEN3_8B, codes, is_no_better, planned, reused
from hypothesis import given
from hypothesis import strategies as st

from dspark_calc.acceptance import ENOUGH_STEPS, PAPER_BUDGET
from dspark_calc.acceptance.runs import comparable_runs
from dspark_calc.core.errors import InputError
from dspark_calc.drafter import planned_drafter
from dspark_calc.drafter.methods import METHODS
from dspark_calc.render.formats import notice_text
from dspark_calc.scenario import Scenario
from dspark_calc.target import target_of
from dspark_calc.training.amount import amount_of

# Each from the value that should give the shortest accepted length to the one that should give the longest.
TRAINING = {
    "data.samples": [1, 100, 5000, 40_000, 1_339_825, 10**10],
    "data.epochs": [1, 2, 3, 10, 100, 10_000],
    "data.mean_tokens": [1, 20, 300, 923, 2048],
    "data.answer_share": [0, 0.1, 0.8, 1],
    "training.anchors": [1, 8, 128, 512, 100_000],
    "training.global_batch": [1_048_576, 8192, 512, 32, 8],
}
SHAPE = {
    "drafter.layers": [1, 2, 3, 5, 8, 64],
    "drafter.captured_layers": [1, 3, 5, 10],
    "drafter.ffn_width": [1, 1024, 8192, 12_288, 30_000],
    "drafter.head_dim": [8, 64, 128],
    "drafter.draft_vocab": [1, 1000, 32_000, 151_936],
    "drafter.markov_rank": [0, 1, 32, 256, 1024],
}
TRAFFIC = {
    "serving.workload": ["chat", "code", "maths"],
    "serving.temperature": [2, 1, 0.6, 0],
    "serving.thinking": [True, False],
    "serving.prompt_tokens": [1_000_000, 32_000, 8000, 512],
}
ORDERED = TRAINING | SHAPE | TRAFFIC
OTHERS = {"drafter.block_size": [1, 3, 7, 15, 64], "training.trainer": ["deepspec", "specforge", "speculators"]}
WARM = {"training.start_from": DSPARK_8B, "target.relation": "fine_tune"}
PILOT = {"training.pilot_samples": 20_000, "training.pilot_epochs": 3, "training.pilot_length": 1.9}


def some_of(options):
    return st.fixed_dictionaries({}, optional={path: st.sampled_from(values) for path, values in options.items()})


@st.composite
def worse_and_better(draw, ordered, around):
    base, path = draw(some_of(around)), draw(st.sampled_from(list(ordered)))
    place = draw(st.integers(1, len(ordered[path]) - 1))
    return base | {path: ordered[path][place - 1]}, base | {path: ordered[path][place]}


@pytest.mark.parametrize("method", ["dspark", "dflash"])
@pytest.mark.parametrize("workload", ["maths", "code", "chat"])
def test_the_papers_recipe_gives_the_papers_table(method, workload):
    for (layers, block), lengths in METHODS[method].full_budget_lengths.items():
        shape = {"layers": layers, "block_size": block, "markov_rank": METHODS[method].usual_shape["markov_rank"]}
        estimate = planned({f"drafter.{name}": value for name, value in shape.items()} | {"serving.workload": workload})
        assert estimate.length.middle == pytest.approx(lengths[workload])
        assert codes(estimate) == []


def test_the_default_scenario_has_the_papers_budget():
    assert vars(amount_of(Scenario())) == pytest.approx(vars(PAPER_BUDGET))


def test_a_length_is_carried_to_another_k_by_the_table():
    estimate = planned({"serving.workload": "maths"})
    assert [estimate.length_at(k) for k in (3, 11, 15)] == pytest.approx([3.54, 6.62, 7.19])
    assert planned({"serving.workload": "maths", "drafter.markov_head": "rnn"}).length_at(15) == pytest.approx(7.68)


@pytest.mark.parametrize("path", ORDERED)
@given(data=st.data())
def test_a_worse_recipe_never_scores_better(path, data):
    worse, better = data.draw(worse_and_better({path: ORDERED[path]}, ORDERED | OTHERS))
    assert is_no_better(planned(worse), planned(better))


@pytest.mark.parametrize("start", [WARM, WARM | {"target.relation": "retrained"}, PILOT, WARM | PILOT])
@given(pair=worse_and_better(TRAINING, TRAINING | TRAFFIC))
def test_less_training_never_scores_better_with_a_warm_start_or_a_pilot(start, pair):
    scenario = QWEN3_8B.changed(start)
    worse, better = (planned(changes, scenario) for changes in pair)
    assert worse.length.middle <= better.length.middle + 1e-9


@pytest.mark.parametrize("start", [{}, WARM, PILOT])
@given(pair=worse_and_better({path: TRAINING[path] for path in ("data.samples", "data.epochs")}, TRAINING | TRAFFIC))
def test_more_data_lowers_neither_end_of_the_range(start, pair):
    scenario = QWEN3_8B.changed(start)
    assert is_no_better(*(planned(changes, scenario) for changes in pair))


@pytest.mark.parametrize("start", [{}, WARM, PILOT])
@given(changes=some_of(ORDERED | OTHERS), k=st.integers(1, 63))
def test_a_range_is_in_order_within_what_a_round_can_yield_and_grows_with_k(start, changes, k):
    estimate = planned(changes, QWEN3_8B.changed(start))
    lengths = estimate.range_at(k)
    assert 1 <= lengths.low <= lengths.middle <= lengths.high <= k + 1
    assert lengths.middle <= estimate.length_at(k + 1)
    assert all(map(notice_text, estimate.notices))


def test_a_token_run_learns_nothing():
    assert planned({"data.samples": 100, "data.epochs": 1, "drafter.layers": 1}).length.middle < 1.1


@pytest.mark.parametrize(
    "changes", [{"training.anchors": 1}, {"data.mean_tokens": 20}, {"training.global_batch": 1_048_576}]
)
def test_few_trained_positions_lower_the_length_by_far(changes):
    estimate = planned(changes)
    assert estimate.length.middle < 0.7 * planned({}).length.middle
    assert "few_positions" in codes(estimate)


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"drafter.captured_layers": 1}, "few_captured_layers"),
        ({"drafter.ffn_width": 1024}, "narrow_ffn"),
        ({"drafter.head_dim": 16}, "narrow_attention"),
        ({"drafter.draft_vocab": 2000}, "small_vocabulary"),
    ],
)
def test_an_unmeasured_cut_is_called_a_judgement_and_widens_the_range(changes, code):
    cut, full = planned(changes), planned({}).length
    assert cut.length.middle < full.middle
    assert cut.length.high / cut.length.low > full.high / full.low
    assert codes(cut) == [code]
    assert "judgement" in notice_text(cut.notices[0])


def test_a_smaller_batch_cures_too_few_steps():
    small = {"data.samples": 10_000, "data.epochs": 1}
    few, enough = planned(small), planned(small | {"training.global_batch": 10_000 // ENOUGH_STEPS})
    assert (codes(few), codes(enough)) == (["few_steps"], [])
    assert few.length.low / enough.length.low < few.length.middle / enough.length.middle < 1


def test_prompts_beyond_the_training_length_cost_until_the_samples_are_as_long():
    long_prompts = {"serving.prompt_tokens": 16_000}
    short_samples = planned(long_prompts)
    assert codes(short_samples) == ["long_prompts"]
    assert short_samples.length.middle < 0.75 * planned({}).length.middle
    assert planned(long_prompts | {"data.max_tokens": 20_000, "data.mean_tokens": 8000}).length.middle > 3.49


def test_a_planned_drafter_is_trained_for_its_own_model_and_thinking_mode():
    assert planned({"target.relation": "retrained"}).length == planned({}).length
    assert reused({"serving.thinking": True}).length.middle < planned({"serving.thinking": True}).length.middle < 3.49


@given(changes=some_of(TRAFFIC | {"data.samples": [1, 1000, 40_000, 1_000_000], "data.epochs": [1, 3, 10]}))
@pytest.mark.parametrize("relation", ["same", "quantized", "fine_tune", "retrained"])
def test_a_warm_start_lies_between_reuse_and_a_full_training(relation, changes):
    changes = changes | {"target.relation": relation}
    warm, as_it_is = planned(changes | {"training.start_from": DSPARK_8B}), reused(changes)
    full = planned(changes | {"data.samples": PAPER_BUDGET.samples, "data.epochs": 10})
    assert is_no_better(as_it_is, warm)
    assert is_no_better(planned(changes), warm)
    assert warm.length.middle <= max(full.length.middle, as_it_is.length.middle) + 1e-9
    assert warm.basis == "warm_start"


@pytest.mark.parametrize("start", [{}, WARM, {"drafter.layers": 2, "training.anchors": 64, "serving.thinking": True}])
def test_the_curve_moves_through_a_pilot(start):
    at_pilot = planned(start | PILOT | {"data.samples": 20_000, "data.epochs": 3})
    assert at_pilot.length.middle == pytest.approx(1.9)
    assert at_pilot.basis == "pilot"
    assert (
        1.9
        < planned(start | PILOT).length.middle
        < planned(start | PILOT | {"training.pilot_length": 2.5}).length.middle
    )


def test_a_pilot_narrows_the_range():
    before, after = planned({}).length, planned(PILOT | {"training.pilot_length": 2.2}).length
    assert after.high / after.low < before.high / before.low


@given(pair=worse_and_better(SHAPE | TRAFFIC, TRAINING))
def test_a_pilot_keeps_the_recipe_and_traffic_that_it_ran_with(pair):
    piloted = QWEN3_8B.changed(PILOT)
    worse, better = (planned(changes, piloted).length.middle for changes in pair)
    assert worse <= better + 1e-9
    assert planned({"drafter.layers": 1}, piloted).length.middle < planned({}, piloted).length.middle


@pytest.mark.parametrize(("length", "code"), [(1.03, "pilot_low"), (2.2, "pilot"), (5, "pilot_high")])
def test_a_surprising_pilot_is_questioned(length, code):
    assert codes(planned(PILOT | {"training.pilot_length": length})) == [code]


@pytest.mark.parametrize("changes", [{"training.pilot_length": 8.5}, {"training.pilot_samples": None}])
def test_an_impossible_pilot_is_refused_at_its_field(changes):
    with pytest.raises(InputError) as refusal:
        planned(PILOT | changes)
    assert [refusal.value.field] == list(changes)


def test_a_pilot_on_another_model_is_left_out():
    assert planned({"target.name": "mine"}, QWEN3_8B.changed(PILOT)).basis == "recipe"


def test_published_runs_are_brought_to_the_users_drafter_and_traffic():
    def lengths(changes):
        scenario = QWEN3_8B.changed(changes)
        runs = comparable_runs(scenario, target_of(scenario.target), planned_drafter(scenario), PAPER_BUDGET)
        return {(run.samples, run.epochs): run.length for run in runs}

    # The reproduction's last checkpoint reached 3.70 on MT-Bench at temperature 1, with this very shape.
    assert lengths({})[1_339_875, 10] == pytest.approx(3.7, rel=0.03)
    assert all(length < lengths({})[run] for run, length in lengths({"drafter.layers": 1}).items())
