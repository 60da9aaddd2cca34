from itertools import pairwise

import pytest
from acceptance_cases import codes, is_no_better, reused

from dspark_calc.acceptance import LOOKUP_DRAFT_TOKENS
from dspark_calc.acceptance.paper import paper_curve
from dspark_calc.core.errors import InputError
from dspark_calc.drafter import preset_changes
from dspark_calc.drafter.listings import LISTINGS
from dspark_calc.forward import target_network
from dspark_calc.render.formats import notice_text
from dspark_calc.scenario import Scenario
from dspark_calc.serving.drafters import estimate_of, served_drafter
from dspark_calc.target import target_of

FOR_QWEN3_8B = [id for id, listing in LISTINGS.items() if listing.target_id == "Qwen/Qwen3-8B"]
Z_LAB = "z-lab/Qwen3-8B-DFlash-b16"


def on(preset, drafter, changes=None):
    scenario = Scenario().changed(preset_changes(preset)).changed({"serving.drafter": drafter, **(changes or {})})
    target = target_of(scenario.target)
    return estimate_of(scenario, target, served_drafter(scenario, target, target_network(target)))


@pytest.mark.parametrize(("workload", "length"), [("maths", 5.65), ("code", 5.28), ("chat", 3.50)])
def test_a_figure_that_others_reproduced_stands(workload, length):
    estimate = reused({"serving.workload": workload})
    assert (estimate.length.middle, estimate.evidence, codes(estimate)) == (pytest.approx(length), "others", [])


@pytest.mark.parametrize(
    ("preset", "id"),
    [("LiquidAI/LFM2.5-8B-A1B", "LiquidAI/LFM2.5-8B-A1B-DSpark"), ("Qwen/Qwen3-14B", "AngelSlim/Qwen3-14B_eagle3")],
    ids=["high", "low"],
)
def test_a_publishers_word_alone_is_drawn_toward_the_usual_length(preset, id):
    estimate, listing = on(preset, id, {"serving.workload": "maths", "serving.temperature": 0}), LISTINGS[id]
    drafted = listing.lengths.draft_tokens
    claimed, usual = estimate.start.length_at(drafted), paper_curve(listing.method, "maths").length_at(drafted)
    (drawn,) = (effect for effect in estimate.effects if effect.label.startswith("Drawn"))
    assert estimate.evidence == "publisher"
    assert drawn.shift * (usual - claimed) > 0


def test_a_copy_in_another_format_has_its_originals_length():
    copy, original = (
        on("Qwen/Qwen3.8-27B", id) for id in ("z-lab/Qwen3.8-27B-DFlash2-GGUF", "incoai/Qwen3.8-27B-DFlash2")
    )
    assert (copy.length, copy.evidence) == (original.length, "others")


def test_a_greedy_figure_is_brought_to_the_users_temperature_and_k():
    # Its paper measured 3.80 at temperature 1, and 4.24 at 0.
    sampled, greedy = (reused({"serving.temperature": each}, Z_LAB) for each in (1, 0))
    assert sampled.length_at(15) / greedy.length_at(15) == pytest.approx(3.80 / 4.24, rel=0.06)
    # Another drafter's card has 5.16 on code at k = 7, and 6.42 at 15.
    assert reused({"serving.workload": "code"}, Z_LAB).curve.through(5.16, 7).length_at(15) == pytest.approx(
        6.42, rel=0.03
    )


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


def test_a_drafter_trained_on_english_loses_much_on_chinese():
    english, other, chinese = (reused({"serving.language": each}) for each in ("english", "other", "chinese"))
    assert chinese.length.middle < 0.6 * english.length.middle < other.length.middle < 0.9 * english.length.middle
    assert codes(chinese) == ["other_language"]


@pytest.mark.parametrize(
    ("preset", "drafter"),
    [
        ("Qwen/Qwen3.8-27B", "mtp"),
        ("Qwen/Qwen3-8B", "Qwen/Qwen3-0.6B"),
        ("Qwen/Qwen3-8B", "Zjcxy-SmartAI/Eagle3-Qwen3-8B-zh"),
    ],
)
def test_what_has_seen_chinese_loses_nothing_on_it(preset, drafter):
    assert on(preset, drafter, {"serving.language": "chinese"}).length == on(preset, drafter).length


def test_unknown_training_widens_the_range_in_another_language():
    english, chinese = (
        on("Qwen/Qwen3.8-27B", "incoai/Qwen3.8-27B-DFlash2", {"serving.language": each}).length
        for each in ("english", "chinese")
    )
    assert chinese.high / chinese.low > english.high / english.low
    assert chinese.middle < english.middle < chinese.high


def test_a_larger_small_model_is_accepted_more():
    rates = [
        on("Qwen/Qwen3-32B", f"Qwen/Qwen3-{size}", {"serving.temperature": 0}).length_at(1) - 1
        for size in ("0.6B", "1.7B", "4B")
    ]
    assert 0.65 < rates[0] < rates[1] < rates[2] < 0.82


def test_a_fine_tune_has_a_wide_range_and_asks_for_a_measurement():
    tuned, own = reused({"target.relation": "fine_tune"}), reused({}).length
    assert tuned.length.high / tuned.length.low > 1.1 * own.high / own.low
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
    windowed = "RedHatAI/Qwen3.8-27B-speculator.dspark"
    assert (
        on("Qwen/Qwen3.8-27B", windowed, {"serving.prompt_tokens": 64_000}).length
        == on("Qwen/Qwen3.8-27B", windowed).length
    )


def test_a_drafter_of_which_nothing_is_known_ranks_below_the_papers_and_says_so():
    unknown, papers = reused({}, "Zjcxy-SmartAI/Eagle3-Qwen3-8B-zh"), reused({}, "deepseek-ai/eagle3_qwen3_8b_ttt7")
    assert (unknown.evidence, codes(unknown)) == ("inferred", ["length_inferred"])
    assert unknown.length_at(7) < papers.length_at(7)


def test_the_bundled_drafter_is_near_its_measurement():
    def length(workload):
        traffic = {"serving.workload": workload, "serving.temperature": 0}
        return on("deepseek-ai/DeepSeek-V4-Flash-0731", "auto", traffic).length_at(5)

    # DeepSeek-V4-Flash's own drafter scored 4.42 over two maths sets, two of code and MT-Bench.
    assert (2 * length("maths") + 2 * length("code") + length("chat")) / 5 == pytest.approx(4.42, rel=0.08)


def test_qwens_mtp_stays_useful_where_a_one_token_head_fades():
    qwen, deepseek = (on(name, "mtp") for name in ("Qwen/Qwen3.6-27B", "deepseek-ai/DeepSeek-V3.2"))
    assert qwen.length_at(7) - qwen.length_at(3) > 2 * (deepseek.length_at(7) - deepseek.length_at(3))


def lookup_length(changes):
    return on("Qwen/Qwen3-8B", "ngram", changes)


def test_lookup_pays_most_for_agents_and_greedy_decoding():
    def length(changes):
        return lookup_length(changes).length.middle

    assert 1 < length({}) < length({"serving.temperature": 0}) < length({"serving.workload": "agent"})


@pytest.mark.parametrize("replayed", [1, 1.37, LOOKUP_DRAFT_TOKENS + 1])
def test_a_replayed_lookup_length_stands_whatever_the_traffic(replayed):
    estimate = lookup_length({"serving.lookup_length": replayed, "serving.thinking": True})
    assert (estimate.length_at(LOOKUP_DRAFT_TOKENS), codes(estimate)) == (pytest.approx(replayed), [])


def test_a_lookup_length_beyond_its_k_is_refused():
    with pytest.raises(InputError, match="6 at most"):
        lookup_length({"serving.lookup_length": LOOKUP_DRAFT_TOKENS + 2})
