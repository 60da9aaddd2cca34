"""The Serve and Payback views, down to their slow sections."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dspark_calc import (
    InputError,
    Scenario,
    plan_payback,
    plan_serving,
    preset_changes,
    read_permalink,
    write_permalink,
)
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.core.results import Notice
from dspark_calc.render.blocks import Bar, Chart, Section, finish
from dspark_calc.render.formats import notice_text
from dspark_calc.render.jsonable import json_text
from dspark_calc.scenario import INPUTS
from dspark_calc.views import payback, serve

VIEWS = [(serve, plan_serving), (payback, plan_payback)]
EXAMPLES = [(view, planner, name) for view, planner in VIEWS for name in view.EXAMPLES]


def blocks_of(blocks):
    for block in blocks:
        yield block
        if isinstance(block, Section):
            yield from blocks_of([*block.blocks, *(finish(block.later()) if block.later else ())])


def example(view, words):
    return Scenario().changed(next(changes for name, changes in view.EXAMPLES.items() if words in name))


@pytest.mark.parametrize(("view", "planner", "name"), EXAMPLES, ids=[name for *_, name in EXAMPLES])
def test_each_example_shows_its_json_figures_and_survives_a_link(view, planner, name):
    scenario = Scenario().changed(view.EXAMPLES[name])
    report, result = view.report(scenario), json.loads(json_text(planner(scenario)))
    ids = [block.id for block in blocks_of(report.sections) if isinstance(block, Section)]
    assert len(ids) == len(set(ids))
    for figure in report.figures:
        assert figure.value == result[figure.key]
        assert figure.opens in ids
    link = write_permalink(scenario)
    assert read_permalink(link) == scenario
    assert len(link) < 2000


def test_the_three_boxes_before_and_after_measuring():
    before, after = (serve.report(example(serve, f"three boxes, {when}")) for when in ("predicted", "measured"))
    assert before.sentence.startswith("Too close to call")
    assert [notice.code for notice in before.notices] == ["slow_link"]
    assert after.sentence.startswith("Slower: you measured 0.71×")
    measured = next(section for section in after.sections if section.id == "measured")
    assert "3.6 decode steps. It breaks even at an acceptance rate of 86%" in measured.blocks[0].text


def test_serve_draws_speedup_against_users_and_acceptance():
    charts = [block for block in blocks_of(serve.report(Scenario()).sections) if isinstance(block, Chart)]
    assert [chart.title for chart in charts] == [
        "Throughput against speed per user",
        "Speedup against users",
        "Speedup against acceptance",
    ]
    assert charts[2].x.rule == plan_serving(Scenario()).break_even_length


def test_a_mixture_of_experts_can_lose_for_one_user_and_gain_for_many():
    scenario = Scenario().changed(
        {
            **preset_changes("Qwen3-30B-A3B"),
            "serving.device": "gb10",
            "serving.draft_tokens": 7,
            "serving.accepted_length": 3,
        }
    )
    users = next(section for section in serve.report(scenario).sections if section.id == "users")
    assert re.search(r"a loss for one user\. It gains at \d+ users", finish(users.later())[0].text)


def test_a_load_that_does_not_fit_shows_no_speed():
    report = serve.report(Scenario().changed({"serving.users": 9000}))
    assert report.sentence.startswith("Does not fit")
    assert [section.id for section in report.sections] == ["capacity", "memory", "assumptions", "launch"]


def test_the_worked_case_as_a_table_and_a_cumulative_chart():
    report = payback.report(example(payback, "worked case"))
    chart, table = report.sections[0].blocks[:2]
    assert report.sentence.startswith("Pays back in 9 months")
    assert [cell.text for cell in table.rows[1].cells[1:]] == ["−€3,000", "€1,000", "€7,000"]
    assert table.rows[-1].cells == ["Pays back in", "never", "9 months", "3.6 months"]
    assert [point.y for point in chart.series[1].points] == [-3000, 1000, 5000, 9000]


def test_a_target_that_fits_only_alone_still_gets_its_figures():
    plain = plan_serving(Scenario()).plain_memory
    report = serve.report(Scenario().changed({"serving.users": plain.max_users}))
    assert "The target alone does" in report.sentence
    assert [row.cells[0] for row in report.sections[0].blocks[0].rows] == ["No drafter"]


def test_a_round_that_beats_the_model_still_adds_up():
    speeds = {"plain_tokens_per_second": 100, "speculative_tokens_per_second": 380, "accepted_length": 4}
    report = serve.report(Scenario().changed({f"serving.{name}": value for name, value in speeds.items()}))
    parts = next(block for block in blocks_of(report.sections) if isinstance(block, Bar)).breakdown
    assert parts.total == pytest.approx(4 / 380)
    assert min(parts.terms.values()) > 0


def test_on_the_examples_volume_payback_leads_with_the_volume_that_breaks_even():
    example = payback.report(Scenario())
    assert example.sentence.startswith("It breaks even in its first year from about")
    assert (example.figures[0].key, example.notices[-1].code) == ("break_even_tasks_per_year", "example_volume")
    assert payback.report(Scenario().changed({"payback.tasks_per_year": 10**7})).sentence.startswith("Pays back in")


def test_typed_figures_keep_their_digits():
    typed = {"seconds_saved_per_task": 12.5, "include_training": False, "one_off_cost": 561.25}
    figures = payback.report(Scenario().changed({f"payback.{name}": value for name, value in typed.items()})).figures
    assert [figures[0].text, figures[2].text] == ["13.5 months", "12.5 s"]


def values_of(spec):
    match spec.kind:
        case "whole":
            return st.sampled_from([spec.low, spec.high]) | st.integers(spec.low, min(spec.high, 16))
        case "number":
            return st.sampled_from([spec.low, spec.high]) | st.floats(spec.low, spec.high)
        case "flag":
            return st.booleans()
        case "choice":
            return st.sampled_from(list(spec.options)[:3])
        case "choices":
            return st.lists(st.sampled_from(list(spec.options)), min_size=1, max_size=3)
    return st.text(max_size=8)


FIELDS = {path: values_of(spec) for path, spec in INPUTS.items() if path.startswith(("serving.", "payback."))}
CHANGES = st.lists(st.sampled_from(list(FIELDS)), max_size=8, unique=True).flatmap(
    lambda paths: st.fixed_dictionaries({path: FIELDS[path] for path in paths})
)


@given(st.sampled_from(list(PRESETS)), CHANGES)
def test_any_allowed_inputs_give_finite_words_and_working_buttons_or_a_refusal(target, changes):
    scenario = Scenario().changed({**preset_changes(target), "serving.device": "m3_ultra", **changes})
    for view, planner in VIEWS:
        try:
            report = view.report(scenario)
        except InputError as refusal:
            assert refusal.field in INPUTS
            continue
        json_text(planner(scenario))
        shown = list(blocks_of([*report.figures, *report.notices, *report.sections]))
        text = " ".join(notice_text(block) if isinstance(block, Notice) else repr(block) for block in shown)
        assert not re.search(r"\b(nan|inf)\b", text + report.sentence)
        for notice in report.notices:
            assert not notice.changes or scenario.changed(notice.changes) != scenario


def words_of(report):
    return " ".join([report.sentence, *map(repr, blocks_of([*report.figures, *report.sections]))])


def test_at_a_desk_it_leads_with_tokens_a_second_and_the_command_and_names_no_price():
    report = serve.report(example(serve, "small draft model"))
    assert re.search(r"about \d+ tokens/s with the drafter and \d+ without", report.sentence)
    assert (report.figures[0].key, report.sections[0].id) == ("tokens_per_second_per_user", "launch")
    assert not re.search(r"\$\d", words_of(report))


def test_a_model_too_large_for_one_card_goes_to_host_memory_and_says_how_much_it_needs():
    start = Scenario().changed({**preset_changes("gpt-oss-120b"), "serving.device": "rtx_4090"})
    offloaded = start.changed({**plan_serving(start).refusal.changes, "serving.drafter": "none"})
    assert "host_layers" in [figure.key for figure in serve.report(offloaded).figures]
    small = plan_serving(offloaded.changed({"serving.host_memory_gb": 16}))
    assert re.match(r"This needs 4\d(\.\d)? GB of host memory, which has 16 GB", notice_text(small.refusal))


def test_the_same_replicas_with_and_without_are_no_saving():
    floor = {"serving.count": 2, "serving.min_tokens_per_second": 30, "serving.requests_per_day": 5000}
    report = serve.report(Scenario().changed({**preset_changes("Qwen3-32B"), **floor}))
    assert "Your traffic needs 1 replica either way, so nothing is saved." in report.sentence
    assert re.fullmatch(r"\$[\d.]+ to \$[\d.]+; \$[\d.]+ without; at \$4.41 a GPU hour", report.figures[1].detail)


def test_capacity_keeps_to_the_engine_s_limit_on_users():
    floor = {"serving.engine": "llama_cpp", "serving.min_tokens_per_second": 5}
    fleet = plan_serving(Scenario().changed({**preset_changes("Qwen3-8B"), **floor})).capacity.plain
    assert (fleet.users, fleet.limit) == (256, "engine")


def test_a_click_on_the_capacity_curve_changes_only_the_users():
    measured = Scenario().changed({"serving.plain_tokens_per_second": 99, "serving.speculative_tokens_per_second": 150})
    chart = next(block for block in blocks_of(serve.report(measured).sections) if "Throughput" in repr(block)[:30])
    assert {path for series in chart.series for point in series.points for path in point.changes} == {"serving.users"}
