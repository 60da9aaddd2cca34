from itertools import pairwise

import pytest
from acceptance_cases import QWEN3_8B, codes, is_no_better, reused

from dspark_calc.acceptance import LOOKUP_DRAFT_TOKENS, bundled_length, checkpoint_length, lookup_length, mtp_length
from dspark_calc.core.errors import InputError
from dspark_calc.drafter import preset_changes
from dspark_calc.drafter.listings import LISTINGS
from dspark_calc.drafter.methods import METHODS
from dspark_calc.render.formats import notice_text
from dspark_calc.scenario import Scenario
from dspark_calc.target import target_of

FOR_QWEN3_8B = [id for id, listing in LISTINGS.items() if listing.target_id == "Qwen/Qwen3-8B"]
Z_LAB = "z-lab/Qwen3-8B-DFlash-b16"


def on(preset, changes=None):
    scenario = Scenario().changed(preset_changes(preset)).changed(changes or {})
    return scenario, target_of(scenario.target)


@pytest.mark.parametrize(("workload", "length"), [("maths", 5.65), ("code", 5.28), ("chat", 3.50)])
def test_a_publishers_figure_stands_where_it_was_measured(workload, length):
    estimate = reused({"serving.workload": workload})
    assert (estimate.length.middle, estimate.basis, codes(estimate)) == (pytest.approx(length), "published", [])


def test_a_greedy_figure_is_brought_to_the_users_temperature_and_k():
    assert reused({"serving.temperature": 0}, Z_LAB).length_at(15) == pytest.approx(4.24)
    # Its paper measured 3.80 at temperature 1.
    assert reused({}, Z_LAB).length_at(15) == pytest.approx(3.80, rel=0.06)
    assert reused({}, Z_LAB).length_at(7) < reused({}, Z_LAB).length_at(15)


@pytest.mark.parametrize("id", FOR_QWEN3_8B)
@pytest.mark.parametrize(
    ("path", "values"),
    [
        ("target.relation", ["retrained", "fine_tune", "quantized", "same"]),
        ("serving.temperature", [2, 1, 0.6, 0]),
        ("serving.prompt_tokens", [200_000, 32_000, 16_000, 512]),
    ],
)
def test_each_step_from_its_home_costs_a_drafter(id, path, values):
    for worse, better in pairwise(reused({path: value}, id) for value in values):
        assert worse.length.middle < better.length.middle
        assert is_no_better(worse, better)


def test_a_fine_tune_has_a_wide_range_and_asks_for_a_measurement():
    tuned, own = reused({"target.relation": "fine_tune"}), reused({}).length
    assert tuned.length.high / tuned.length.low > 1.7 > own.high / own.low
    assert "enter the accepted length" in notice_text(tuned.notices[0])


def test_the_range_after_heavy_training_holds_both_published_outcomes():
    code = reused({"target.relation": "retrained", "serving.workload": "code"}).length
    assert code.low < 5.28 * 1.75 / 4.59 < code.middle < code.high


def test_a_quantized_copy_keeps_most_until_it_has_very_few_bits():
    four, two = (reused({"target.relation": "quantized", "serving.target_bits": bits}) for bits in (4.9, 2.6))
    assert (four.length.middle, codes(four)) == (pytest.approx(3.50, rel=0.03), [])
    assert (two.length.middle < 0.9 * 3.50, codes(two)) == (True, ["low_bit_transfer"])


def test_thinking_costs_a_drafter_that_was_trained_without_it():
    estimate = reused({"serving.thinking": True, "serving.workload": "maths"})
    assert estimate.length.middle < 0.8 * 5.65
    assert codes(estimate) == ["other_thinking_mode"]


def test_agent_traffic_is_like_chat_but_less_sure():
    agent, chat = reused({"serving.workload": "agent"}).length, reused({}).length
    assert agent.low < chat.low < agent.middle < chat.high < agent.high
    assert agent.middle < reused({"serving.workload": "code"}).length.low


def test_a_drafter_with_a_window_loses_nothing_on_long_prompts():
    def length(window_tokens, prompt_tokens):
        scenario, target = on("Qwen/Qwen3-8B", {"serving.prompt_tokens": prompt_tokens})
        return checkpoint_length(scenario, target, METHODS["dspark"], 7, window_tokens).length.middle

    assert length(None, 64_000) < length(1024, 64_000) == length(1024, 512)


def test_a_drafter_without_a_published_length_ranks_below_the_papers_and_is_less_sure():
    id = next(id for id in FOR_QWEN3_8B if LISTINGS[id].method.id == "eagle3" and not LISTINGS[id].lengths)
    unknown, papers = reused({}, id), reused({}, "deepseek-ai/eagle3_qwen3_8b_ttt7").length
    assert (unknown.basis, codes(unknown)) == ("inferred", ["length_inferred"])
    assert unknown.length.middle < papers.middle
    assert unknown.length.low < papers.low < papers.high < unknown.length.high


def test_the_range_without_a_published_length_holds_most_of_those_that_have_one():
    held = []
    for listing in LISTINGS.values():
        lengths = listing.lengths
        for workload in {"maths", "code", "chat"} & set(lengths.by_workload if lengths else ()):
            traffic = {"serving.workload": workload, "serving.temperature": lengths.temperature or 0}
            guess = checkpoint_length(*on("Qwen/Qwen3-8B", traffic), listing.method, lengths.draft_tokens, None).length
            held.append(guess.low <= lengths.by_workload[workload] <= guess.high)
    assert sum(held) / len(held) > 0.7


def test_the_bundled_drafter_is_near_its_measurement():
    def length(workload):
        case = on("deepseek-ai/DeepSeek-V4-Flash-0731", {"serving.workload": workload, "serving.temperature": 0})
        return bundled_length(*case, METHODS["dspark"], 5).length.middle

    # DeepSeek-V4-Flash's own drafter scored 4.42 over two maths sets, two of code and MT-Bench.
    assert (2 * length("maths") + 2 * length("code") + length("chat")) / 5 == pytest.approx(4.42, rel=0.08)


def test_qwens_mtp_stays_useful_where_a_one_token_head_fades():
    qwen, deepseek = (mtp_length(*on(name)) for name in ("Qwen/Qwen3.8-27B", "deepseek-ai/DeepSeek-V4-Flash-0731"))
    assert qwen.length_at(1) == deepseek.length_at(1)
    assert qwen.length_at(7) - qwen.length_at(3) > 2 * (deepseek.length_at(7) - deepseek.length_at(3))
    # Runs that the estimate does not read: Qwen3.8-27B on an RTX 3090, DeepSeek-V4 and GLM-5.3-Flash, all at k = 2.
    for estimate, measured in ((qwen, 2.56), (deepseek, 2.15), (deepseek, 2.415)):
        assert estimate.range_at(2).low < measured < estimate.range_at(2).high


def test_lookup_pays_most_for_agents_and_greedy_decoding():
    def length(changes):
        return lookup_length(QWEN3_8B.changed(changes)).length.middle

    assert 1 < length({}) < length({"serving.temperature": 0}) < length({"serving.workload": "agent"})


@pytest.mark.parametrize("replayed", [1, 1.37, LOOKUP_DRAFT_TOKENS + 1])
def test_a_replayed_lookup_length_stands_whatever_the_traffic(replayed):
    estimate = lookup_length(QWEN3_8B.changed({"serving.lookup_length": replayed, "serving.thinking": True}))
    assert (estimate.length_at(LOOKUP_DRAFT_TOKENS), codes(estimate)) == (pytest.approx(replayed), [])


def test_a_lookup_length_beyond_its_k_is_refused():
    with pytest.raises(InputError, match="6 at most"):
        lookup_length(QWEN3_8B.changed({"serving.lookup_length": LOOKUP_DRAFT_TOKENS + 2}))
