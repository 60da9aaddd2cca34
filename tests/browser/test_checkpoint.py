import csv
import json
import threading

import pytest
from fake_checkpoints import FLASH, PRO, header_file, nvfp4, sharded, v4_in_one_file, v4_inside_target, write_files
from fake_gguf import qwen3_4b, vocabulary
from mock_hub import Padded
from on_page import control, drop
from playwright.sync_api import expect

from dspark_calc.catalog.targets import PRESETS

FLASH_PARAMS, PLANNED_PARAMS = 19_845_850_983, 1_393_133_569
SMALL = {"model.safetensors": header_file({"w": ("BF16", [4, 4])})}


@pytest.fixture
def drafter(open_page, mock_hub):
    return open_page("view=drafter")


def read(page, model):
    page.get_by_label("Checkpoint id or address").fill(model)
    page.locator("#checkpoint-read").click()


def expect_figure(page, key, value):
    expect(page.locator(f"#answer [data-figure={key}]")).to_have_attribute("data-value", str(value))


def pick(page, folder, files, slot="checkpoint"):
    write_files(folder, files)
    page.locator(f"#{slot}-files").set_input_files([folder / name for name in files])


def with_weights(files):
    return {name: Padded(data, 4 * 10**9) if name.endswith(".safetensors") else data for name, data in files.items()}


def test_only_the_drafters_headers_are_read_from_each_hub(drafter, mock_hub, axe_violations):
    mock_hub.add("acme/flash", with_weights(v4_inside_target(FLASH)))
    read(drafter, "acme/flash")
    expect_figure(drafter, "params", FLASH_PARAMS)
    expect_figure(drafter, "active_params", 971_482_983)
    expect(drafter.locator("#sections")).to_contain_text("6,576,416,630")
    assert not [request for request in mock_hub.requests if "00001-of" in request.path]
    assert sum(request.sent_bytes for request in mock_hub.requests) < 2e6
    assert not any({"cookie", "referer", "authorization"} & set(request.headers) for request in mock_hub.requests)
    assert axe_violations(drafter) == []

    mock_hub.requests.clear()
    mock_hub.add("acme/pro", with_weights(v4_inside_target(PRO)), ignore_range=True, hubs=("modelscope",))
    read(drafter, "https://modelscope.cn/models/acme/pro/files")
    expect_figure(drafter, "bytes", 41_979_375_900)
    assert max(request.sent_bytes for request in mock_hub.requests) < 100e6


def test_a_link_shows_the_totals_and_asks_no_hub_until_read(drafter, mock_hub, open_page, new_page):
    mock_hub.add("acme/flash", v4_inside_target(FLASH))
    read(drafter, "acme/flash")
    expect_figure(drafter, "params", FLASH_PARAMS)
    mock_hub.requests.clear()
    reopened = open_page(drafter.url, new_page())
    expect_figure(reopened, "params", FLASH_PARAMS)
    expect(reopened.locator("[data-notice=totals_only]")).to_be_visible()
    expect(reopened.get_by_label("Checkpoint id or address")).to_have_value("acme/flash")
    assert mock_hub.requests == []
    reopened.locator("#checkpoint-read").click()
    expect(reopened.locator("#sections")).to_contain_text("mtp.1")


def test_a_token_goes_only_to_its_own_hub(drafter, mock_hub):
    mock_hub.add("acme/gated", SMALL, token="hf_secret")
    read(drafter, "acme/gated")
    expect(drafter.locator("#checkpoint-problem")).to_contain_text("gated")
    drafter.get_by_label("Hub token").fill(" hf_secret ")
    read(drafter, "https://modelscope.cn/models/acme/gated")
    expect(drafter.locator("#checkpoint-problem")).to_contain_text("ModelScope")
    read(drafter, "acme/gated")
    expect_figure(drafter, "params", 16)
    assert {request.hub for request in mock_hub.requests if "authorization" in request.headers} <= {
        "huggingface",
        "cdn",
    }
    assert "hf_secret" not in drafter.evaluate("JSON.stringify([{ ...localStorage }, { ...sessionStorage }])")


def test_progress_cancelling_and_a_slow_reply(drafter, mock_hub):
    class HeldShards(dict):
        """Answers for everything but the shards, until released."""

        def get(self, name):
            if name.endswith(".safetensors"):
                release.wait(30)
            return super().get(name)

    release = threading.Event()
    mock_hub.add("acme/slow", HeldShards(sharded([{f"w{n}": ("U8", [1])} for n in range(12)])))
    mock_hub.add("acme/small", SMALL)
    read(drafter, "acme/slow")
    expect(drafter.locator("#checkpoint-status")).to_contain_text("0 of 12")
    drafter.get_by_label("Claimed size").fill("615M")
    expect(drafter.locator("#answer")).to_contain_text("615M matches")
    assert sum(request.path.endswith(".safetensors") for request in mock_hub.requests) == 4
    drafter.locator("#checkpoint-cancel").click()
    expect(drafter.locator("#checkpoint-status")).to_contain_text("Cancelled")
    expect_figure(drafter, "params", PLANNED_PARAMS)

    read(drafter, "acme/slow")
    expect(drafter.locator("#checkpoint-status")).to_contain_text("0 of 12")
    read(drafter, "acme/small")
    release.set()
    expect_figure(drafter, "params", 16)
    assert not [request for request in mock_hub.requests if "00005-of" in request.path]


def test_refusals_name_the_file_and_keep_the_ledger(drafter, mock_hub, tmp_path):
    files = v4_inside_target(FLASH)
    del files["model-00004-of-00005.safetensors"]
    mock_hub.add("acme/broken", files, missing_file_status=200)
    mock_hub.add("acme/busy", SMALL, status=429)
    problem = drafter.locator("#checkpoint-problem")
    for model, cause in [
        ("https://modelscope.cn/models/acme/broken", "model-00004-of-00005.safetensors” is missing"),
        ("acme/busy", "rate limit"),
        ("acme/nothing", "no model named acme/nothing"),
    ]:
        read(drafter, model)
        expect(problem).to_contain_text(cause)
    pick(drafter, tmp_path, {"model.safetensors": b"version https://git-lfs.github.com/spec/v1\n"})
    expect(problem).to_contain_text("“model.safetensors” is a Git LFS pointer")
    expect_figure(drafter, "params", PLANNED_PARAMS)


def test_two_local_checkpoints_are_compared_and_exported(drafter, tmp_path):
    drafter.locator("#checkpoint-folder").set_input_files(write_files(tmp_path / "pro", v4_inside_target(PRO)))
    expect_figure(drafter, "bytes", 41_979_375_900)
    drafter.get_by_role("button", name="Compare with another").click()
    pick(drafter, tmp_path, {"model-dspark-mtp.safetensors": v4_in_one_file(PRO, nvfp4)}, "second-checkpoint")
    expect(drafter.locator("#sections")).to_contain_text("76.1B parameters differ only in packing")

    def exported(kind):
        with drafter.expect_download() as download:
            drafter.get_by_role("button", name=f"Ledger as {kind}").click()
        return download.value.path().read_text()

    assert sum(int(row["params"]) for row in csv.DictReader(exported("CSV").splitlines())) == 77_498_408_103
    assert json.loads(exported("JSON"))["tensors"] == 7009


def test_a_dropped_file_is_read_and_its_markup_stays_text(drafter):
    drop(drafter, "#checkpoint-slot", {"<b>a.safetensors": header_file({"<img src=x>.0.w": ("BF16", [5])})})
    expect(drafter.locator("#answer")).to_contain_text("<b>a.safetensors has 5 parameters")
    expect(drafter.locator("#sections")).to_contain_text("<img src=x>.0")


def test_two_files_of_one_name_and_size_stay_apart_and_swap(drafter):
    bf16, f16 = (header_file({"w": (dtype, [4, 4])}) for dtype in ("BF16", "F16"))
    drop(drafter, "#checkpoint-slot", {"model.safetensors": bf16})
    expect_figure(drafter, "params", 16)
    drafter.get_by_label("Compare with", exact=True).select_option(label="A second checkpoint")
    drop(drafter, "#answer", {"model.safetensors": f16})
    sections = drafter.locator("#sections")
    expect(sections).to_contain_text("First: model.safetensors (BF16). Second: model.safetensors (F16)")
    expect(drafter.locator("#second-checkpoint-name")).to_have_text("model.safetensors")
    drafter.get_by_role("button", name="Swap the two").click()
    expect(sections).to_contain_text("First: model.safetensors (F16). Second: model.safetensors (BF16)")


def test_a_gguf_is_read_by_ranges_that_follow_redirects(drafter, mock_hub, tmp_path):
    header = qwen3_4b(tmp_path / "a.gguf", vocabulary(20_000)).read_bytes()
    for model, ignore_range in (("acme/a", False), ("acme/b", True)):
        mock_hub.add(model, {"m.gguf": Padded(header, 25 * 10**8)}, ignore_range=ignore_range)
        read(drafter, model)
        expect(drafter.locator("#answer")).to_contain_text(f"{model}/m.gguf has 4.02B parameters")
    ranges = [request.headers["range"] for request in mock_hub.requests if request.path.startswith("/cdn/acme%2Fa/")]
    assert ranges == ["bytes=0-65535", "bytes=65536-262143", "bytes=262144-1048575"]


def test_a_gguf_becomes_the_target_and_a_fetch_can_be_cancelled(drafter, mock_hub, open_page, new_page, tmp_path):
    drafter.locator("#target-file").set_input_files(qwen3_4b(tmp_path / "Qwen3-4B.gguf", split_max_tensors=200))
    expect(drafter.locator("#target-summary")).to_contain_text("4.02B dense, 36 layers, GGUF Q4_K_M")
    expect(drafter.locator("[name='target.base']")).to_have_value("Qwen/Qwen3-4B")
    expect(open_page(drafter.url, new_page()).locator("#target-summary")).to_contain_text("GGUF Q4_K_M")

    files = {"m-Q8_0.gguf": qwen3_4b(tmp_path / "m.gguf").read_bytes()}
    held = mock_hub.add("acme/m-GGUF", files, hold=threading.Event(), token="secret", hubs=("modelscope",))
    drafter.get_by_role("radio", name="Hub").check()
    drafter.locator("#target-model").fill("https://modelscope.cn/models/acme/m-GGUF")
    expect(drafter.locator("#target-hub")).to_have_value("modelscope")
    drafter.locator("#target-token").fill("secret")
    drafter.locator("#target-fetch").click()
    drafter.locator("#target-cancel").click()
    held.hold.set()
    expect(drafter.locator("#target-note")).to_contain_text("Cancelled")
    expect(drafter.locator("#target-title")).to_contain_text("Qwen3-4B-00001")
    drafter.locator("#target-fetch").click()
    expect(drafter.locator("#target-title")).to_have_text("acme/m-GGUF/m-Q8_0.gguf")


def test_replies_that_a_page_cannot_take_at_their_word(drafter, mock_hub):
    mock_hub.add("acme/gated", SMALL, token="secret", exposes_headers=False)
    mock_hub.add("acme/proxied", SMALL, web_page=True)
    for model, cause in (("acme/gated", "acme/gated is gated"), ("acme/proxied", "A web page came in place")):
        read(drafter, model)
        expect(drafter.locator("#checkpoint-problem")).to_contain_text(cause)
    many = dict.fromkeys((f"images/{n}.png" for n in range(3000)), b"")
    mock_hub.add("acme/large", many | {"weights.safetensors": SMALL["model.safetensors"]}, only_client_route=True)
    read(drafter, "https://modelscope.cn/models/acme/large")
    expect_figure(drafter, "params", 16)
    expect(drafter.locator("[data-notice=listing_cut]")).to_be_visible()


def test_two_dropped_files_of_one_name_are_refused(drafter):
    drop(drafter, "#checkpoint-slot", [*SMALL.items()] * 2)
    expect(drafter.locator("#checkpoint-problem")).to_contain_text("Two of these files are named model.safetensors")


def test_drafters_are_added_by_id_and_by_a_search_and_removed(open_page, mock_hub):
    small = PRESETS["Qwen/Qwen3-4B"] | {"num_hidden_layers": 4}
    dflash = small | {"architectures": ["DFlashDraftModel"], "block_size": 16, "num_target_layers": 36}
    dflash |= {"dflash_config": {"target_layer_ids": [1, 9, 17, 25, 33], "mask_token_id": 151669}}
    models = {"tiny": small, "Qwen3-4B-DFlash": dflash, "Qwen3-4B-DFlash-wide": dflash | {"hidden_size": 4096}}
    for name, config in models.items():
        mock_hub.add(f"acme/{name}", {"config.json": json.dumps(config).encode()})
    page = open_page("view=serve")
    page.fill("#add-drafter-model", "acme/tiny")
    page.keyboard.press("Enter")
    expect(control(page, "serving.drafter")).to_have_value("acme/tiny")
    page.click("#add-drafter-search")
    expect(page.locator("#add-drafter-list span")).to_have_text(["acme/tiny", "acme/Qwen3-4B-DFlash"])
    page.get_by_role("button", name="Remove acme/tiny").click()
    expect(control(page, "serving.drafter")).to_have_value("auto")
    page.click("nav [data-view=decide]")
    expect(page.locator("main")).to_contain_text("Qwen3-4B-DFlash")
    expect(page.locator("#stale")).to_be_hidden()
