"""Every view, for screen readers, keyboards, phones and paper."""

import pytest
from playwright.sync_api import expect

from dspark_calc.views.registry import VIEWS

OUTSIDE_THEIR_FRAMES = """(selector) => [...document.querySelectorAll(selector)].filter((element) => {
  const [box, frame] = [element, element.closest(".plot, .scroller")].map((each) => each.getBoundingClientRect());
  return box.width && (box.left < frame.left - 1 || box.right > frame.right + 1);
}).map((element) => `${element.textContent} in ${element.closest("[id]").id}`)"""


def unfold_everything(page):
    for _ in range(3):
        page.locator("#sections details:not([open]) > summary").evaluate_all("all => all.forEach(s => s.click())")
        page.wait_for_function("() => !document.querySelector('[aria-busy], [data-fold][open] > summary:only-child')")
    page.locator("#inputs details").evaluate_all("all => all.forEach(fold => fold.open = true)")
    page.wait_for_function("() => !document.querySelector('.plot:empty')")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_no_view_breaks_an_axe_rule_or_scrolls_sideways(open_page, new_page, axe_violations, width, scheme):
    page = open_page(on=new_page(viewport={"width": width, "height": 800}, color_scheme=scheme))
    for view in VIEWS:
        page.click(f"nav [data-view={view}]")
        expect(page.locator(".sentence")).to_be_visible()
        unfold_everything(page)
        assert axe_violations(page) == [], view
        assert page.evaluate("document.documentElement.scrollWidth") <= width, view
        # On a phone nothing shows that a table scrolls, so every last column must be in sight.
        in_sight = "td:last-child" if width < 700 else "td.action button"
        assert page.evaluate(OUTSIDE_THEIR_FRAMES, f".plot .label text, {in_sight}") == [], view


def test_a_stale_answer_and_each_target_source_break_no_axe_rule(open_page, axe_violations):
    page = open_page()
    page.fill('[name="data.samples"]', "x")
    expect(page.locator("#stale")).to_be_visible()
    for source in ("Hub", "Paste", "Manual"):
        page.get_by_role("radio", name=source).check()
        assert axe_violations(page) == [], source


def test_a_plan_is_fixed_by_keyboard_and_each_verdict_is_announced(warm_page):
    page = warm_page()
    page.get_by_text("Examples", exact=True).press("Enter")
    page.keyboard.press("Escape")
    expect(page.locator(".menu[open]")).to_have_count(0)
    page.select_option('[name="training.device"]', "rtx_5090")
    expect(page.locator("#announcer")).to_contain_text("Does not fit")
    fix = page.locator("#sections .later:not([aria-busy]) [data-changes]").first
    fix.press("Enter")
    expect(page.locator("#announcer")).to_contain_text("Fits")
    assert page.evaluate("document.activeElement.closest('main') !== null")


def test_paper_gets_the_answer_and_the_inputs_without_the_buttons(warm_page):
    page = warm_page()
    page.emulate_media(media="print")
    expect(page.locator(".sentence")).to_be_visible()
    expect(page.locator('[name="data.samples"]')).to_be_visible()
    expect(page.locator("#copy-link")).to_be_hidden()
