"""Decide on the page."""

import re

import pytest
from on_page import control, expect_report, export, figure
from playwright.sync_api import expect

from dspark_calc import Scenario, decide, read_permalink, write_permalink
from dspark_calc.views.decide.examples import EXAMPLES

PRIVATE = Scenario().changed(EXAMPLES["A private 12B model, and $300"])


def opened(warm_page, scenario):
    page = warm_page(write_permalink(scenario, "decide"))
    expect_report(page, "decide", scenario)
    return page


def test_use_opens_train_on_that_very_option(warm_page):
    page, choice = opened(warm_page, PRIVATE), decide(PRIVATE).choice
    page.locator("#answer tr.recommended button").click()
    expect_report(page, "train", PRIVATE.changed(choice.changes))
    assert float(figure(page, "total_cost").get_attribute("data-value")) == pytest.approx(choice.one_off_cost)


def test_an_edit_during_the_search_wins(warm_page):
    page = opened(warm_page, PRIVATE)
    control(page, "serving.answer_tokens").fill("700")
    expect(page.locator(".provisional")).to_be_visible()
    control(page, "training.budget_usd").fill("$0.05")
    expect_report(page, "decide", PRIVATE.changed({"serving.answer_tokens": 700, "training.budget_usd": 0.05}))
    expect(page.locator("#answer tr.unavailable")).to_contain_text("over the budget")


def test_the_trial_leads_to_the_field_for_its_result(warm_page):
    page = opened(warm_page, Scenario())
    page.get_by_text("Or measure by hand").click()
    page.get_by_role("button", name="Paste the result").click()
    expect(control(page, "serving.log")).to_be_focused()
    assert read_permalink(page.url).serving.drafter == decide(Scenario()).recommended


def test_the_brief_links_back_and_every_example_prints_on_one_sheet(warm_page, site_url):
    brief = export(opened(warm_page, PRIVATE), "brief").read_text(encoding="utf-8")
    assert f"<{site_url}#view=decide" in brief
    for name, changes in EXAMPLES.items():
        page = opened(warm_page, Scenario().changed(changes))
        expect(page.locator("#why [aria-busy]")).to_have_count(0)
        page.emulate_media(media="print")
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="Letter"))) == 1, name
        page.emulate_media(media="screen")
