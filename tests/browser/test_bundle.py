"""What the built site holds, and that the trimmed Python has all that error paths reach for."""

import re

import pytest

from dspark_calc.site import build_site

LATE_USES = r"""
import dataclasses, difflib, json, re, traceback, warnings
import jinja2
from dspark_calc.scenario import Scenario

for encoding in "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "utf-32-le":
    assert json.loads('"é"'.encode(encoding)) == "é"
assert difflib.get_close_matches("epohcs", ["epochs"]) == ["epochs"]
assert (10**9000 // 7**5000).bit_length() == 15861
assert re.fullmatch(r"(?i)(?P<unseen>\N{LATIN SMALL LETTER E WITH ACUTE}+)", "éÉ")["unseen"] == "éÉ"
assert repr(dataclasses.make_dataclass("Unseen", ["unseen"])(1)) == "Unseen(unseen=1)"
assert "a warning" in warnings.formatwarning("a warning", UserWarning, "nowhere.py", 1)

def failure(work):
    try:
        work()
    except Exception:
        return traceback.format_exc()

assert "InputError" in failure(lambda: Scenario().changed({"target.config": 1}))
assert "UndefinedError" in failure(lambda: jinja2.Template("{{ a.b.c }}").render())
assert "Did you mean: 'loads'" in failure(lambda: json.loadss)
"done"
"""


def test_error_paths_and_unrecorded_text_work_on_the_trimmed_build(open_page):
    assert open_page().workers[0].evaluate("(source) => pyodide.runPython(source)", LATE_USES) == "done"


def test_the_bundle_is_bytecode_without_the_native_parts(warm_page):
    listing = "from pathlib import Path; ' '.join(str(p.relative_to('/library')) for p in Path('/library').rglob('*'))"
    bundled = warm_page().workers[0].evaluate("(source) => pyodide.runPython(source)", listing).split()
    assert "dspark_calc/page/worker.pyc" in bundled
    unwanted = re.compile(
        r"\.py$|^dspark_calc/(accuracy|cli|site|loading|trial|hubs/clients)\b|^(unittest|asyncio|sqlite3|pydantic_core)/"
    )
    assert [path for path in bundled if unwanted.search(path)] == []


def test_the_default_answer_is_there_without_scripts(new_page, open_page, site_url):
    def figures(page):
        return [float(figure.get_attribute("data-value")) for figure in page.locator("#answer [data-figure]").all()]

    static = new_page(java_script_enabled=False)
    static.goto(site_url)
    assert len(figures(static)) >= 3
    assert figures(static) == pytest.approx(figures(open_page("")), rel=1e-12)


def test_the_downloads_keep_to_their_budgets(host, open_page):
    open_page(host.url)
    sizes = {target: size for target, size in host.bodies if size and "/vendor/" not in target}
    assert sum(size for target, size in sizes.items() if "/python/" not in target) <= 100_000
    assert 5_000_000 < sum(sizes.values()) <= 6_000_000


def test_the_same_source_builds_the_same_release(dist, running_hub, tmp_path):
    build_site(tmp_path, running_hub.endpoints)
    assert (tmp_path / "service-worker.js").read_bytes() == (dist / "service-worker.js").read_bytes()


def test_the_site_carries_its_licences(dist):
    parts = (dist / "licenses.txt").read_text(encoding="utf-8").split(f"{'=' * 79}\n")[1:]
    texts = {title.split()[0].lower(): text for title, text in zip(parts[::2], parts[1::2], strict=True)}
    assert "Mozilla Public License" in texts["pyodide"]
    assert "PYTHON SOFTWARE FOUNDATION LICENSE" in texts["python"]
    assert "Rich Felker" in texts["musl"]
    assert all("Permission is hereby granted" in texts[name] for name in ("emscripten", "musl", "rust", "hyparquet"))
    assert "UNICODE LICENSE" in texts["rust"]
    for name in "dspark-calc", "pydantic_core", "jinja2", "markupsafe", "@observablehq/plot", "delaunator":
        assert "copyright" in texts[name].lower()
