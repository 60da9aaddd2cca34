"""web/python.js and its worker: starting, failing, and taking turns."""

import pytest
from playwright.sync_api import expect

HANDLERS = """
import os, sys, types
from dspark_calc.core.errors import InputError

log = []

def endless(tag):
    try:
        while True:
            log.append(tag)
            yield tag
    finally:
        log.append(f"{tag} closed")

def refuse():
    raise InputError("Too many.", "data.samples")

sys.modules["dspark_calc.page.probe_calls"] = types.SimpleNamespace(CALLS={
    "endless": endless, "refuse": refuse, "fail": lambda: 1 / 0, "log": lambda: log, "echo": lambda data: repr(data),
    "crash": os.abort,
})
"""
IMPORT_CLIENT = (
    "async () => void (window.python = await import(document.querySelector('script[src$=\"python.js\"]').src))"
)


@pytest.fixture
def probe(open_page):
    """A page whose worker also answers the calls above, with python.js as `python`."""
    page = open_page()
    page.workers[0].evaluate("(source) => void pyodide.runPython(source)", HANDLERS)
    page.evaluate(IMPORT_CLIENT)
    return page


def test_long_work_lets_a_new_call_through_and_stops_when_replaced(probe):
    outcome, log = probe.evaluate("""async () => {
      let outcome;
      await new Promise((onPiece) => (outcome = python.call("probe.endless", { tag: "a" }, { channel: "x", onPiece })
        .catch((error) => error.name)));
      await python.call("probe.log");
      return Promise.all([outcome, python.call("probe.log", {}, { channel: "x" })]);
    }""")
    assert outcome == "AbortError"
    assert (log[0], log[-1]) == ("a", "a closed")


def test_bytes_refusals_and_errors_cross_over(probe):
    assert probe.evaluate("python.call('probe.echo', {}, { bytes: new Uint8Array([0, 255]) })") == r"b'\x00\xff'"
    assert probe.evaluate("python.call('probe.echo', {}, { bytes: new ArrayBuffer(0) })") == "b''"
    caught = "python.call('probe.%s').catch((error) => [error instanceof python.Refusal, error.field, error.message])"
    assert probe.evaluate(caught % "refuse") == [True, "data.samples", "Too many."]
    is_refusal, _, message = probe.evaluate(caught % "fail")
    assert not is_refusal
    assert "ZeroDivisionError" in message
    assert probe.evaluate("python.call('probe.log')") == []


def test_python_starts_again_after_a_crash(probe, page_errors):
    with probe.expect_event("worker"):
        message = probe.evaluate("python.call('probe.crash').catch((error) => error.message)")
    assert "Python stopped" in message
    page_errors.clear()
    assert probe.evaluate("python.call('hub.locate', { model: 'a/b', hub: 'huggingface' })")["id"] == "a/b"


def test_progress_only_grows(page, open_page):
    page.add_init_script("""
      window.shares = [];
      Object.defineProperty(HTMLProgressElement.prototype, "value", { set: (share) => shares.push(share) });""")
    shares = open_page().evaluate("shares")
    assert shares == sorted(shares)
    assert shares[0] < shares[-1] == 1


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("worker.js", "missing"),
        ("python/pyodide.asm.mjs", "missing"),
        ("python/pyodide.asm.wasm", "missing"),
        ("python/pyodide.asm.wasm", "cut short"),
        ("python/core.bin", "missing"),
        ("python/modules.bin", "cut short"),
    ],
)
def test_a_failed_start_is_reported_and_a_retry_keeps_the_typing(name, damage, page, host, page_errors):
    file = next(host.folder.glob(f"assets/*/{name}"))
    whole = file.read_bytes()
    file.unlink() if damage == "missing" else file.write_bytes(whole[: len(whole) // 2])
    page.goto(host.url)
    page.fill('[name="serving.prompt_tokens"]', "4321")
    expect(page.locator("#start-failure")).to_be_visible(timeout=30_000)

    file.write_bytes(whole)
    page.click("#start-failure button")
    page.wait_for_selector("html[data-ready]", state="attached", timeout=90_000)
    expect(page.locator('[name="serving.prompt_tokens"]')).to_have_value("4321")
    expect(page.locator("#start-failure")).to_be_hidden()
    page_errors.clear()


def test_a_start_that_hangs_runs_into_the_time_limit(page, host):
    next(host.folder.glob("assets/*/worker.js")).write_text("")
    page.clock.install()
    page.goto(host.url)
    page.clock.fast_forward("02:00")
    expect(page.locator("#start-failure")).to_contain_text("too long")
