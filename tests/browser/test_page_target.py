"""The four ways to name a target."""

import json

import pytest
from on_page import control, drop, unfold
from playwright.sync_api import expect

from dspark_calc import Scenario, preset_changes, read_permalink, target_of, write_permalink
from dspark_calc.catalog.targets import PRESETS

QWEN3_4B, QWEN3_8B = (json.dumps(PRESETS[f"Qwen/Qwen3-{size}"], indent=2) for size in ("4B", "8B"))


def open_source(open_page, source):
    page = open_page()
    page.get_by_role("radio", name=source).check()
    return page


def drafter_params(page):
    if page.locator("#parameters:not([open])").count():
        page.click("#parameters > summary")
    return page.locator('[data-figure="drafter_params"]')


def test_a_pasted_config_gives_its_plan(open_page):
    page = open_source(open_page, "Paste")
    page.fill("#target-text", QWEN3_8B)
    expect(drafter_params(page)).to_have_text("1,126,422,017")
    expect(page.locator('[data-figure="cache_bytes"]').first).to_have_text("60.8 TB")
    expect(page.locator(".sentence")).to_contain_text("Fits")
    page.select_option('[name="training.device"]', "rtx_5090")
    expect(page.locator(".sentence")).to_contain_text("Does not fit")
    page.fill("#target-text", QWEN3_4B)
    expect(drafter_params(page)).to_have_text("615,221,249")


def test_a_cut_off_paste_is_kept_and_gets_its_line(open_page):
    page = open_source(open_page, "Paste")
    cut_off = "\n".join(QWEN3_8B.splitlines()[:4])
    page.fill("#target-text", cut_off)
    expect(page.locator(".invalid .problem")).to_contain_text("line 4")
    expect(page.locator("#target-text")).to_have_value(cut_off)
    expect(page.locator("#stale")).to_be_visible()


def test_a_dropped_file_is_read_and_its_name_stays_text(open_page):
    page = open_page()
    name = "<img src=x onerror=alert(1)>"
    drop(page, "#card-target", {f"{name}.json": QWEN3_8B.encode("utf-16")})
    expect(drafter_params(page)).to_have_text("1,126,422,017")
    expect(page.locator("#target-title")).to_have_text(name)
    expect(page.locator("main img")).to_have_count(0)


def test_a_missing_key_opens_the_typed_form_with_the_rest_filled_in(open_page):
    page = open_source(open_page, "Paste")
    config = {key: value for key, value in json.loads(QWEN3_8B).items() if key != "hidden_size"}
    page.fill("#target-text", json.dumps(config))
    expect(page.locator("#target-note")).to_contain_text("hidden_size")
    expect(page.locator('[data-typed="typed.ffn_width"]')).to_have_value("12288")
    expect(page.locator('[data-typed="typed.hidden_size"]')).to_be_focused()
    page.keyboard.type("4,096")
    expect(drafter_params(page)).to_have_text("1,126,422,017")


@pytest.mark.parametrize("hub", ["huggingface", "modelscope"])
def test_a_config_comes_from_each_hub_and_the_token_stays_out_of_the_link(open_page, mock_hub, hub):
    mock_hub.add("acme/tuned-8b", {"config.json": QWEN3_8B.encode()}, total=8_190_735_360)
    page = open_source(open_page, "Hub")
    page.select_option("#target-hub", hub)
    page.fill("#target-token", "secret-token")
    page.fill("#target-model", "acme/tuned")
    expect(page.locator("#target-suggestions option")).to_have_text(["acme/tuned-8b"])
    page.keyboard.type("-8b")
    page.press("#target-model", "Enter")
    expect(drafter_params(page)).to_have_text("1,126,422,017")
    expect(page.locator("#target-title")).to_have_text("acme/tuned-8b")
    expect(page.locator("#target-note")).to_contain_text("the same 8,190,735,360 parameters")
    assert "secret-token" not in repr(read_permalink(page.url))


def test_a_slow_reply_does_not_overwrite_a_newer_choice(open_page, mock_hub):
    mock_hub.add("acme/slow", {"config.json": QWEN3_8B.encode()})
    page = open_source(open_page, "Hub")
    page.route("**/config.json*", lambda never_answered: None)
    page.fill("#target-model", "acme/slow")
    with page.expect_request("**/config.json*") as request:
        page.click("#target-fetch")
    with page.expect_event("requestfailed", lambda failed: failed == request.value):
        page.get_by_role("radio", name="Preset").check()
        page.select_option("#target-preset", "Qwen/Qwen3-14B")
    expect(page.locator("#target-title")).to_have_text("Qwen/Qwen3-14B")
    expect(page.locator("#stale")).to_be_hidden()


def test_a_failed_fetch_offers_pasting(open_page, mock_hub):
    page = open_source(open_page, "Hub")
    page.fill("#target-model", "acme/no-such-model")
    page.click("#target-fetch")
    expect(page.locator(".invalid .problem")).to_contain_text("acme/no-such-model")
    page.click("#target-paste-instead")
    expect(page.locator("#target-text")).to_be_focused()
    expect(page.locator("#stale")).to_be_hidden()


def test_a_manual_edit_keeps_the_name_the_bits_and_the_layout(warm_page):
    name = "nvidia/NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4"
    start = Scenario().changed({**preset_changes(name), "target.weight_bits": 5, "drafter.ffn_width": 4096})
    page, before = warm_page(write_permalink(start, "train")), target_of(start.target)
    page.get_by_role("radio", name="Manual").check()
    for typed in ("5", "53", str(before.layers)):
        page.fill('[data-typed="typed.layers"]', typed)
        expect(page.locator("#target-summary")).to_contain_text(f" {typed} hybrid layers")
    expect(page.locator("#target-params")).to_have_text(f"{before.params:,} parameters")
    assert read_permalink(page.url) == start


def test_tabs_and_a_reload_keep_both_drafts_with_their_marks(open_page):
    page = open_source(open_page, "Manual")
    typed = {"typed.hidden_size": "4O96", "typed.layers": "48"}
    for field, text in typed.items():
        page.fill(f'[id="{field}"]', text)
    page.get_by_role("radio", name="Paste").check()
    page.fill("#target-text", QWEN3_8B[:50])
    expect(page.locator(".invalid")).to_have_count(2)
    page.reload()
    expect(page.locator(".invalid .problem:visible")).to_contain_text("cut off", timeout=90_000)
    expect(page.locator("#target-certainty")).to_have_text("out of date")
    page.get_by_role("radio", name="Manual").check()
    expect(page.locator(".invalid .problem:visible")).to_contain_text("“4O96” is not a number")
    assert {field: page.input_value(f'[id="{field}"]') for field in typed} == typed
    page.get_by_role("radio", name="Preset").check()
    page.select_option("#target-preset", "Qwen/Qwen3-4B")
    expect(page.locator("#stale")).to_be_hidden()


def test_a_pasted_config_that_was_set_aside_says_so_and_can_be_used_again(warm_page):
    page = warm_page()
    page.get_by_role("radio", name="Paste").check()
    page.fill("#target-text", QWEN3_8B)
    unfold(page, "target.name").fill("acme/ours")
    page.press("#target-text", "Enter")
    expect(page.locator("#target-title")).to_have_text("acme/ours")
    page.select_option("#target-preset", "Qwen/Qwen3-14B", force=True)
    expect(page.locator('[data-field="target-text"]')).to_contain_text("Not in use")
    page.click("#target-use-text")
    expect(page.locator("#target-params")).to_have_text("8,190,735,360 parameters")
    expect(control(page, "target.name")).to_have_value("")
    page.fill("#target-text", "")
