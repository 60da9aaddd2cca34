"""The page as a user meets it: editing, bad input, links and history."""

import json
import re

import pytest
from engine_outputs import VLLM_LOG
from on_page import control, drop, expect_cache_of, expect_report, export, figure, unfold
from playwright.sync_api import expect

from dspark_calc import Scenario, read_permalink, read_scenario, write_permalink, write_scenario
from dspark_calc.scenario.permalink import linked_document
from dspark_calc.views.examples import EXAMPLES
from dspark_calc.views.registry import VIEWS


def test_the_default_answer_is_in_the_html(new_page, site_url):
    page = new_page(java_script_enabled=False)
    page.goto(site_url)
    expect_report(page, next(iter(VIEWS)), Scenario())


def test_a_link_that_names_no_view_opens_in_train(warm_page):
    page = warm_page(write_permalink(Scenario().changed({"data.samples": 5000})).replace("view=train&", ""))
    expect_cache_of(page, {"data.samples": 5000})


def test_an_edit_updates_the_answer_and_keeps_the_users_place(warm_page):
    page = warm_page()
    figure(page, "cache_bytes").get_by_role("button").click()
    expect(page.locator(".terms[open] table").first).to_be_visible()
    samples = control(page, "data.samples")
    samples.fill("1M")
    samples.press("ArrowLeft")
    samples.press_sequentially(".3")
    expect_cache_of(page, {"data.samples": 1_300_000})
    expect(page.locator('[data-field="data.samples"] .reading')).to_have_text("Read as 1,300,000")
    expect(samples).to_be_focused()
    assert samples.evaluate("input => input.selectionStart") == 3
    expect(page.locator(".terms[open] table").first).to_contain_text("1,300,000")


def test_bad_input_is_named_at_its_field_and_the_last_answer_stays_stale(warm_page):
    page = warm_page()
    cases = [
        ("data.samples", "", "blank"),
        ("data.samples", "0", "too small"),
        ("data.samples", "-4", "negative"),
        ("data.epochs", "2.5", "not a whole number"),
        ("data.samples", "1e99", "too large"),
        ("data.samples", "lots", "not a number"),
        ("data.samples", "1.300", "ambiguous"),
        ("drafter.captured_layers", "40", "36"),
    ]
    for path, text, cause in cases:
        good = control(page, path).input_value()
        unfold(page, path).fill(text)
        expect(page.locator(".invalid .problem")).to_contain_text(cause)
        expect(page.locator("#stale")).to_contain_text("out of date")
        expect(control(page, path)).to_have_value(text)
        expect_cache_of(page, {})
        control(page, path).fill(good)
        expect(page.locator("#stale")).to_be_hidden()


def test_a_copied_link_restores_everything_in_a_fresh_browser(open_page, new_page):
    page = open_page()
    page.select_option("#target-preset", "Qwen/Qwen3-14B")
    page.select_option("#dataset", "openbmb")
    control(page, "training.device").select_option("h200")
    page.click("nav [data-view=serve]")
    control(page, "serving.users").fill("8")
    page.get_by_role("button", name="Add another: Device").click()
    expect(control(page, "serving.device")).to_have_count(2)
    page.wait_for_url(lambda url: len(read_permalink(url).serving.device) == 2)
    expect(page.locator(".sentence")).to_contain_text("2 ×")
    page.click("#copy-link")
    link = page.evaluate("navigator.clipboard.readText()")
    fresh = open_page(link, on=new_page())
    expect(fresh.locator("nav [aria-current]")).to_have_text("Serve")
    expect(fresh.locator("#answer")).to_have_text(page.inner_text("#answer"), use_inner_text=True)
    values = "[...document.querySelectorAll('#inputs form')].flatMap(form => [...new FormData(form)])"
    assert len(page.evaluate(values)) > 50
    assert fresh.evaluate(values) == page.evaluate(values)


def test_reload_and_the_back_button_work(open_page):
    page = open_page()
    control(page, "data.samples").fill("500000")
    expect_cache_of(page, {"data.samples": 500_000})
    unfold(page, "drafter.captured_layers").fill("3")
    expect_cache_of(page, {"data.samples": 500_000, "drafter.captured_layers": 3})
    page.reload()
    page.wait_for_selector("html[data-ready]", timeout=90_000)
    expect(control(page, "drafter.captured_layers")).to_have_value("3")
    page.go_back()
    expect_cache_of(page, {"data.samples": 500_000})
    page.go_back()
    expect_cache_of(page, {})
    expect(control(page, "data.samples")).to_have_value("1,339,825")


def test_refused_text_and_later_edits_survive_a_reload_but_a_token_does_not(open_page):
    page = open_page()
    page.get_by_role("radio", name="Hub").check()
    page.fill("#target-token", "hf_secret")
    control(page, "data.samples").fill("lots")
    control(page, "data.epochs").fill("3")
    page.wait_for_url(lambda url: "&s=" in url and linked_document(url)["data"]["epochs"] == "3")
    assert "hf_secret" not in json.dumps(linked_document(page.url))
    page.reload()
    expect(page.locator("#stale")).to_contain_text("“lots” is not a number", timeout=90_000)
    expect(page.locator("#target-token")).to_have_value("")
    control(page, "data.samples").fill("1M")
    expect_report(page, "train", Scenario().changed({"data.samples": 10**6, "data.epochs": 3}))


def test_a_measurement_is_marked_when_its_setup_changes_until_it_is_confirmed(warm_page):
    page, speed = warm_page("view=serve"), "serving.plain_tokens_per_second"
    note = page.locator(f'[data-field="{speed}"] .outdated')
    unfold(page, speed).fill("100")
    expect_report(page, "serve", Scenario().changed({speed: 100}))
    control(page, "serving.users").fill("8")
    expect(note).to_contain_text("before the load changed")
    expect_report(page, "serve", Scenario().changed({speed: 100}).changed({"serving.users": 8}))
    note.get_by_role("button").click()
    expect(note).to_be_hidden()
    expect_report(page, "serve", Scenario().changed({speed: 100, "serving.users": 8}))


def test_a_damaged_link_says_so_and_loses_nothing(open_page):
    damaged = write_permalink(Scenario())[:-40]
    page = open_page(damaged)
    expect(page.locator("#page-problem")).to_contain_text(re.compile("cut off.*default plan"))
    control(page, "data.samples").fill("777000")
    expect_cache_of(page, {"data.samples": 777_000})
    page.evaluate("link => location.hash = link", damaged)
    expect(page.locator("#page-problem")).to_contain_text(re.compile("cut off.*unchanged"))
    expect(control(page, "data.samples")).to_have_value("777000")


def test_while_python_loads_a_link_hides_the_default_and_typing_is_kept(new_page, site_url):
    page = new_page(service_workers="block")
    held = []
    page.context.route("**/modules.bin", lambda route: held.append(route))
    page.goto(site_url + write_permalink(Scenario().changed({"drafter.captured_layers": 3})))
    expect(page.locator("#starting")).to_be_visible()
    expect(page.locator("[data-figure]")).to_have_count(0)
    control(page, "data.samples").fill("600k")
    while not held:
        page.wait_for_timeout(50)
    held[0].continue_()
    page.wait_for_selector("html[data-ready]", timeout=90_000)
    expect_cache_of(page, {"drafter.captured_layers": 3, "data.samples": 600_000})


def test_a_failed_start_says_so_and_can_be_retried(new_page, site_url, page_errors):
    page = new_page(service_workers="block")
    page.context.route("**/modules.bin", lambda route: route.abort())
    page.goto(f"{site_url}#view=train")
    expect(page.locator("#start-failure")).to_contain_text("could not be loaded")
    control(page, "data.samples").fill("600k")
    page.context.unroute("**/modules.bin")
    page.get_by_role("button", name="Retry").click()
    page.wait_for_selector("html[data-ready]", timeout=90_000)
    expect_cache_of(page, {"data.samples": 600_000})
    page_errors.clear()


def test_every_example_shows_the_figures_that_cpython_gives(warm_page):
    page = warm_page()
    for name, example in EXAMPLES.items():
        page.get_by_text("Examples", exact=True).click()
        page.locator(".menu").get_by_role("button", name=name, exact=True).click()
        scenario = Scenario().changed(example.changes)
        page.wait_for_url(lambda url, scenario=scenario: "&s=" in url and read_permalink(url) == scenario)
        expect_report(page, example.view, scenario)


def test_a_comparison_sorts_and_a_click_adopts_its_row(warm_page):
    page = warm_page()
    page.click("#compare > summary")
    table = page.locator("#compare table[data-sortable]").first
    expect(page.locator("#compare .plot svg").first).to_be_visible()
    table.get_by_role("button", name=re.compile("^Time")).click()
    column = table.locator("th[aria-sort]").evaluate("header => header.cellIndex")
    seconds = table.locator(f"td:nth-child({column + 1})[data-sort]").evaluate_all(
        "all => all.map(c => +c.dataset.sort)"
    )
    assert len(seconds) > 3
    assert seconds == sorted(seconds)
    button = table.locator("[data-changes]").first
    device = json.loads(button.get_attribute("data-changes"))["training.device"]
    button.click()
    expect(control(page, "training.device")).to_have_value(device)


def test_an_exported_plan_opens_again(warm_page):
    edited = Scenario().changed({"data.samples": 800_000})
    page = warm_page(write_permalink(edited))
    files = {kind: export(page, kind) for kind in ("markdown", "json", "scenario")}
    assert read_scenario(files["scenario"].read_bytes()) == edited
    assert "## Payback" in files["markdown"].read_text()
    control(page, "data.samples").fill("900000")
    expect_cache_of(page, {"data.samples": 900_000})
    page.set_input_files("#scenario-file", files["json"])
    expect_cache_of(page, {"data.samples": 800_000})
    control(page, "data.samples").fill("900000")
    page.set_input_files("#scenario-file", files["markdown"])
    expect(control(page, "data.samples")).to_have_value("800000")


@pytest.mark.parametrize("place", ["#answer", "#card-target", "#data-set"])
def test_a_scenario_file_opens_wherever_it_is_dropped(warm_page, place):
    page = warm_page()
    drop(page, place, {"trial.json": write_scenario(Scenario().changed({"data.samples": 7000})).encode()})
    expect_cache_of(page, {"data.samples": 7000})


def test_a_file_dropped_on_engine_output_is_read(warm_page):
    page = warm_page("view=serve")
    drop(page, '[name="serving.log"]', {"vllm.log": VLLM_LOG.encode("utf-16")})
    expect(control(page, "serving.log")).to_have_value(VLLM_LOG)
    expect_report(page, "serve", Scenario().changed({"serving.log": VLLM_LOG}))


def test_a_speed_typed_key_by_key_is_one_measurement(warm_page):
    page, speed = warm_page("view=serve"), "serving.speculative_tokens_per_second"
    steps = [{speed: "250"}, {"serving.users": "16"}, {speed: "180"}]
    expected = Scenario()
    for changes in steps:
        [(path, text)] = changes.items()
        unfold(page, path).fill("")
        control(page, path).press_sequentially(text, delay=150)
        expected = expected.changed(changes)
    page.wait_for_url(lambda url: read_permalink(url).value(speed) == 180)
    assert len(expected.measured.runs) == 1
    assert read_permalink(page.url) == expected


def test_the_link_is_copied_while_a_field_is_refused(warm_page):
    page = warm_page()
    control(page, "data.epochs").fill("x")
    page.click("#copy-link")
    expect(page.locator("#copy-link")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == page.url
    assert linked_document(page.url)["data"]["epochs"] == "x"


def test_the_answer_leads_to_launch_files_that_download(warm_page):
    page = warm_page()
    page.click("[data-jumps=launch]")
    block = page.locator('[data-file="drafter_config.py"]')
    expect(block).to_be_in_viewport()
    with page.expect_download() as download:
        block.get_by_role("button", name="Download").click()
    assert "[1, 9, 17, 25, 33]" in download.value.path().read_text()
    downloads = []
    page.on("download", lambda download: downloads.append(download))
    control(page, "data.epochs").fill("x")
    block.get_by_role("button", name="Download").click()
    expect(page.locator("#toast")).to_contain_text("Epochs: “x”")
    assert downloads == []
