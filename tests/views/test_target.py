import pytest

from dspark_calc.drafter import plan_drafter, preset_changes
from dspark_calc.render.formats import notice_text
from dspark_calc.scenario import Scenario
from dspark_calc.target import target_of
from dspark_calc.views.target import report, shape_placeholders, summary_line


def scenario_of(preset, **changes):
    return Scenario().changed({**preset_changes(preset), **changes})


def drafter_text(scenario):
    return " ".join(
        block.text for section in report(scenario).sections if section.id == "drafter" for block in section.blocks
    )


@pytest.mark.parametrize(
    ("preset", "line"),
    [
        ("Qwen3-4B", "4.02B dense, 36 layers, bf16 8.04 GB"),
        ("gpt-oss-20b", "20.9B MoE (4.19B active), 24 layers, mxfp4 13.8 GB"),
        ("Qwen3.6-27B", "26.9B dense, 64 hybrid layers, bf16 53.8 GB"),
    ],
)
def test_summary_line(preset, line):
    assert summary_line(target_of(scenario_of(preset).target)) == line


def test_placeholders_can_be_typed_back():
    scenario = scenario_of("Kimi-K3")
    drafter = plan_drafter(target_of(scenario.target), scenario.drafter)
    assert plan_drafter(target_of(scenario.target), scenario.changed(shape_placeholders(drafter)).drafter) == drafter


def test_an_approximate_count_says_so_and_why():
    config = Scenario().target.config | {"model_type": "<b>{new}</b>"}
    answer = report(Scenario().changed({"target.config": config}))
    assert answer.sentence.endswith("The count is approximate.")
    assert answer.figures[0].certainty == "estimated"
    assert "<b>{new}</b>" in notice_text(answer.notices[0])


def test_the_drafter_section():
    assert "this is a proposal" in drafter_text(scenario_of("Qwen3-30B-A3B"))
    assert "dspark_qwen3_4b_block7 was trained for this model" in drafter_text(Scenario())
    assert "Qwen/Qwen3.8-27B, which has the same shape" in drafter_text(scenario_of("Qwen3.6-27B"))
    assert "Enter at most 35" in drafter_text(Scenario().changed({"drafter.captured_layers": 40}))
