"""What the Train view says."""

import re
from itertools import chain

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from training_plans import REAL_TRAINERS, scenario

from dspark_calc import decide
from dspark_calc.core.results import Notice
from dspark_calc.render import blocks
from dspark_calc.scenario import Scenario
from dspark_calc.serving import plan_serving
from dspark_calc.training import plan_training
from dspark_calc.training.recipes import search_recipes
from dspark_calc.views import accuracy
from dspark_calc.views.examples import EXAMPLES
from dspark_calc.views.train import report


def blocks_of(section):
    return [*section.blocks, *(blocks.finish(section.later()) if section.later else ())]


def everything(found, but=()):
    for block in found:
        yield block
        if isinstance(block, blocks.Section) and block.id not in but:
            yield from everything(blocks_of(block), but)


def content(start, section_id):
    sections = report(start).sections
    inner = everything(sections, but=("compare", "fix"))
    return blocks_of(next(each for each in chain(sections, inner) if getattr(each, "id", "") == section_id))


def offered_by(block):
    match block:
        case Notice():
            return [block.changes]
        case blocks.Actions():
            return [action.changes for action in block.actions]
        case blocks.Table():
            return [row.action.changes for row in block.rows if row.action]
        case blocks.Chart():
            return [point.changes for series in block.series for point in series.points[:8]]
    return []


def of_kind(kind, found):
    return [block for block in found if isinstance(block, kind)]


def words(found):
    return " ".join(block.text for block in of_kind(blocks.Paragraph, found))


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        (
            {},
            r"Fits on 8 × H100 SXM\. About .* length near 3\.\d at k = 7.* answers come \S+× as fast .* one H100 SXM\.",
        ),
        ({"storage": "hdd"}, r"Fits on 8 × H100 SXM\. About .*, limited by the disk\. That buys .*"),
        (
            {"samples": 512, "epochs": 1, "layers": 1},
            r".* near 1\.\d at k = 7.* and that is (a slowdown|no sure gain) for 1 user .*",
        ),
        ({"disk_tb": 1}, r"Fits on 8 × H100 SXM, but not on the disk\. It would take about \S+ days and \S+"),
        ({"device": "l4", "disk_tb": 1}, r"Does not fit on 8 × L4, nor on the disk\..*"),
        ({"memory_gib": 44}, r"A tight fit on 8 × H100 SXM\. About .*"),
        ({"capture": "online"}, r"Fits on 8 × H100 SXM, but DeepSpec cannot run it as shipped\..*"),
        ({"host_memory_gb": 32}, r"Fits on 8 × H100 SXM, but will not run as entered\..*"),
        ({"trainer": "rule_of_thumb"}, r"By the rule of thumb, it fits.*"),
    ],
)
def test_the_sentence_gives_the_fit_the_price_and_what_it_buys(fields, pattern):
    assert re.fullmatch(pattern, report(scenario(**fields)).sentence)


@pytest.mark.parametrize("trainer", [*REAL_TRAINERS, "rule_of_thumb"])
@pytest.mark.parametrize("capture", ["offline", "online"])
def test_the_figures_are_the_plans(trainer, capture):
    start = scenario(trainer=trainer, capture=capture)
    shown, plan = report(start), plan_training(start)
    below = [of_kind(blocks.Figures, section.blocks) for section in shown.sections]
    values = {figure.key: figure.value for group in below for each in group for figure in each.figures}
    assert {figure.key: figure.value for figure in shown.figures} == {
        key: getattr(plan, key) for key in ("total_seconds", "total_cost", "peak_memory_bytes", "cache_bytes")
    }
    for key in ("accepted_length", "drafter_params", "cache_bytes_per_token"):
        assert values[key] == getattr(plan, key)


@pytest.mark.parametrize("served", ["auto", "ngram"])
def test_the_length_and_speedup_are_serves_for_the_planned_drafter(served):
    start = scenario(samples=50_000).changed({"serving.drafter": served, "serving.workload": "code"})
    serve = plan_serving(start.changed({"serving.drafter": "planned"}))
    assert [figure.value for figure in content(start, "returns")[0].figures[:2]] == pytest.approx(
        [serve.acceptance.length, serve.answer_speedup]
    )
    assert report(start).sentence.startswith("The option that you chose needs no training.") == (served == "ngram")
    assert ("serving_another" in {notice.code for notice in report(start).notices}) == (served == "ngram")


def test_the_chart_has_the_plan_on_rising_curves_with_a_range_and_the_published_runs():
    [chart], plan = of_kind(blocks.Chart, content(scenario(), "returns")), plan_training(scenario())
    by_samples, by_epochs, own, published = (series.points for series in chart.series)
    assert [(point.x, point.y) for point in own] == [(plan.total_cost, plan.accepted_length)]
    for curve in (by_samples, by_epochs):
        assert [point.y for point in curve] == sorted(point.y for point in curve)
    assert all(point.y_low < point.y < point.y_high for point in by_samples)
    assert len(published) > 3


def test_without_a_price_the_chart_counts_gpu_hours():
    [chart] = of_kind(blocks.Chart, content(scenario(ownership="owned"), "returns"))
    assert chart.x.label == "GPU hours"


def test_better_value_keeps_most_of_the_length_for_far_less():
    entered, *offers = of_kind(blocks.Table, content(scenario(), "recipes"))[0].rows
    plans = [plan_training(scenario().changed(row.action.changes)) for row in offers]
    length, cost = entered.cells[1].sort_value, entered.cells[-1].sort_value
    assert any(plan.accepted_length > 0.94 * length and plan.total_cost < cost / 3 for plan in plans)


def test_better_value_offers_only_what_decide_finds():
    start = scenario("Qwen/Qwen3-32B", trainer="speculators")
    offers = of_kind(blocks.Table, content(start, "recipes"))[0].rows[1:]
    found = [each.changes for each in search_recipes(start, most_samples=None)]
    [decided] = (each.recipe for each in decide(start).options if each.kind == "train")
    assert decided.changes in found
    assert offers and all(row.action.changes in found for row in offers)


@pytest.mark.parametrize(("length", "step"), [(2.6, "Next comes the full run"), (1.2, "Before you pay for more")])
def test_after_a_pilot_comes_the_next_step(length, step):
    assert step in words(content(scenario(pilot_samples=50_000, pilot_epochs=3, pilot_length=length), "next-step"))


def test_the_minicpm_examples_run_for_the_price_of_their_electricity():
    starts = [Scenario().changed(each.changes) for name, each in EXAMPLES.items() if name.startswith("MiniCPM5-2B on")]
    assert [(plan.runs, plan.total_cost < 100) for plan in map(plan_training, starts)] == [(True, True)] * 2


def test_a_large_run_is_offered_a_pilot_with_commands_until_one_is_entered():
    assert re.match(r"50,000 samples for 3 epochs take about .* and \$\d+", words(content(scenario(), "pilot")))
    assert "50000" in "".join(code.text for code in of_kind(blocks.Code, content(scenario(), "pilot-launch")))
    for fields in ({"pilot_samples": 50_000, "pilot_length": 2.5}, {"samples": 20_000, "epochs": 1}):
        assert "pilot" not in {section.id for section in report(scenario(**fields)).sections}


def test_a_typed_step_is_shown_as_typed():
    assert "steps of 12.5 s, as you measured" in words(content(scenario(measured_step_seconds=12.5), "time"))


@pytest.mark.slow
@settings(max_examples=12)
@given(
    st.fixed_dictionaries(
        {
            "target": st.sampled_from(["openbmb/MiniCPM5-2B", "Qwen/Qwen3-8B", "Qwen/Qwen3-30B-A3B"]),
            "trainer": st.sampled_from([*REAL_TRAINERS, "rule_of_thumb"]),
            "device": st.sampled_from(["rtx_4090", "h100_sxm", "gh200", "m4_max"]),
            "count": st.sampled_from([1, 8]),
            "capture": st.sampled_from(["offline", "online"]),
            "samples": st.sampled_from([600, 40_000, 10**7]),
            "ownership": st.sampled_from(["rented", "owned"]),
            "disk_tb": st.none() | st.just(2),
            "budget_usd": st.none() | st.just(300),
        }
    )
)
def test_every_offered_change_applies_and_changes_something(fields):
    start = scenario(**fields)
    shown = report(start)
    for block in [*shown.notices, *(block for block in everything(shown.sections, but=("pairs", "devices")))]:
        for changes in filter(None, offered_by(block)):
            assert start.changed(changes) != start
            plan_training(start.changed(changes))


def test_the_drafters_parameters_are_shown_to_the_digit():
    assert content(scenario("Qwen/Qwen3-8B"), "parameters")[0].figures[0].text == "1,126,422,017"


def test_one_line_sets_the_rule_of_thumb_beside_the_trainer():
    assert "The rule of thumb (6 × parameters × positions) says 17 hours and 8.4 GiB" in words(
        content(scenario(), "rule-of-thumb")
    )
    assert "DeepSpec would need" in words(content(scenario(trainer="rule_of_thumb"), "rule-of-thumb"))


def test_prices_are_dated():
    assert "$4.41, the median of providers on 2026-11-14" in words(content(scenario(), "money"))


def test_make_it_fit_comes_first_and_only_when_needed():
    cramped = scenario("Qwen/Qwen3-8B", device="rtx_4090", count=4, disk_tb=8)
    assert report(cramped).sections[0].id == "fix"
    assert [section.id for section in report(scenario()).sections if not section.folded] == ["returns", "pilot"]
    entered, best, *_ = of_kind(blocks.Table, content(cramped, "fix"))[0].rows
    assert entered.action is None
    assert best.cells[0].text.startswith("Use SpecForge, online capture on 3 + 1 GPUs")
    assert report(cramped.changed(best.action.changes)).sentence.startswith("Fits on 4 × GeForce RTX 4090.")


def test_a_hopeless_plan_is_told_so():
    assert "No change of a few settings" in words(content(scenario(disk_tb=1e-6), "fix"))


def test_a_deadline_opens_the_comparison_with_a_recommendation():
    start = scenario("Qwen/Qwen3.6-35B-A3B", deadline_days=3)
    assert "compare" in {section.id for section in report(start).sections if not section.folded}
    advice, button, chart, *_ = content(start, "compare")
    assert advice.text.startswith("The cheapest way to finish in time")
    assert report(start.changed(button.actions[0].changes)).tone != "bad"
    assert {"Best trade-offs", "Does not fit or run"} <= {series.name for series in chart.series}


def test_blank_overrides_show_figures_that_change_nothing_when_typed():
    start = scenario(regenerate=True)
    typed = {path: text for path, text in report(start).placeholders.items() if "measured" not in path}
    before, after = plan_training(start), plan_training(start.changed(typed))
    assert {"training.tflops", "training.gpu_usd_per_hour", "drafter.ffn_width"} <= set(typed)
    assert (after.total_seconds, after.total_cost) == pytest.approx((before.total_seconds, before.total_cost), rel=1e-3)


def test_every_training_row_of_the_accuracy_view_names_its_source():
    sections = [section for section in accuracy.report(Scenario()).sections if section.id == "training-runs"]
    rows = [row for section in sections for table in of_kind(blocks.Table, section.blocks) for row in table.rows]
    assert len(rows) > 40
    assert all(row.cells[0].href.startswith("https://") or row.cells[0].text.endswith("(ours)") for row in rows)
