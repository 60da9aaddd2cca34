"""The few browser tests of `make check`, all on one page."""

import pytest
from on_page import control, expect_cache_of, expect_report, export
from playwright.sync_api import expect

from dspark_calc import Scenario, preset_changes, read_permalink, read_scenario
from dspark_calc.scenario import PATHS
from dspark_calc.views.registry import VIEWS


@pytest.mark.parametrize("view", [id for id, view in VIEWS.items() if view.sections])
def test_each_view_follows_the_target_with_the_figures_that_cpython_gives(warm_page, view):
    page = warm_page(f"view={view}")
    page.select_option("#target-preset", "Qwen/Qwen3-8B")
    expect_report(page, view, Scenario().changed(preset_changes("Qwen/Qwen3-8B")))
    names = page.locator("#inputs form").evaluate_all("all => all.flatMap(form => [...form].map(each => each.name))")
    assert sorted(filter(None, names)) == sorted(PATHS)


def test_an_edit_reaches_the_answer_the_link_and_the_export(warm_page):
    page, edited = warm_page(), Scenario().changed({"data.samples": 600_000})
    control(page, "data.samples").fill("600k")
    page.click("#copy-link")
    expect(page.locator("#copy-link")).to_have_text("Copied")
    expect_cache_of(page, {"data.samples": 600_000})
    assert read_permalink(page.evaluate("navigator.clipboard.readText()")) == edited
    assert read_scenario(export(page, "scenario").read_bytes()) == edited


def test_a_refused_input_is_marked_and_nothing_is_exported(warm_page):
    page = warm_page()
    control(page, "data.samples").fill("lots")
    page.locator("[data-export]").first.evaluate("button => button.click()")
    expect(page.locator("#toast")).to_contain_text("Nothing was copied or saved")
    expect(page.locator("#stale")).to_contain_text("out of date")
