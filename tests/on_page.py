"""Finding controls and figures on the page."""

import pytest
from playwright.sync_api import expect

from dspark_calc import Scenario, plan_training
from dspark_calc.render.blocks import finish, refined
from dspark_calc.views.registry import report_of


def control(page, path):
    return page.locator(f'[name="{path}"]')


def figure(page, key):
    return page.locator(f'[data-figure="{key}"]').first


def expect_cache_of(page, changes):
    cache_bytes = plan_training(Scenario().changed(changes)).cache_bytes
    expect(figure(page, "cache_bytes")).to_have_attribute("data-value", str(cache_bytes))


def expect_report(page, view, scenario):
    """The page's answer, once any search is done, is the one that CPython gives."""
    report = finish(refined(report_of(view, scenario)))
    expect(page.locator(".sentence")).to_have_text(report.sentence)
    expect(page.locator(".provisional")).to_have_count(0)
    for expected in report.figures:
        shown = figure(page, expected.key).get_attribute("data-value")
        assert [float(shown) if shown else None] == pytest.approx([expected.value]), (view, expected.key)


def unfold(page, path):
    control(page, path).first.evaluate(
        "control => { for (let fold = control; (fold = fold.parentElement.closest('details'));) fold.open = true; }"
    )
    return control(page, path)


def export(page, kind):
    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        page.click(f"[data-export={kind}]")
    return download.value.path()


def drop(page, selector, files):
    """`files` has each one's bytes by its name, or is a list of such pairs."""
    transfer = page.evaluate_handle(
        """(files) => {
            const transfer = new DataTransfer();
            for (const [name, bytes] of files) transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        [[name, list(content)] for name, content in (files.items() if isinstance(files, dict) else files)],
    )
    page.dispatch_event(selector, "drop", {"dataTransfer": transfer})
