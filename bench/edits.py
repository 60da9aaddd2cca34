"""How long an edit takes to show, and what many of them do to memory."""

from typing import NamedTuple

from playwright.sync_api import Page

# For each view, a field that moves its figures, and the first of its values. None comes twice, so no cache helps.
EDITED = {
    "decide": ("serving.answer_tokens", 1_000),
    "train": ("data.samples", 1_000_000),
    "drafter": ("drafter.markov_rank", 100),
    "serve": ("serving.prompt_tokens", 1_000),
    "payback": ("payback.tasks_per_year", 10_000),
}
# Long enough for the page to begin its comparisons and sweeps, which the next keystroke then interrupts.
TYPING_PAUSE_MS = 200
EDITS_PER_SEARCH = 50
FIGURES = "[...document.querySelectorAll('[data-figure]')].map((figure) => figure.dataset.value).join()"
AWAIT_KEYSTROKE = f"""(control, leadingDigits) => {{
  control.focus();
  control.value = leadingDigits;
  const before = {FIGURES};
  const after = (type, key) => new Promise((resolve) => document.addEventListener(type, () => {{
    document.body.offsetHeight;
    resolve({{ ms: performance.now() - key.timeStamp, changed: before !== {FIGURES} }});
  }}, {{ once: true }}));
  window.edit = new Promise((resolve) => addEventListener("keydown", (key) =>
    resolve(Promise.all([after("dspark:answered", key), after("dspark:rendered", key)])), {{ once: true }}));
}}"""
EDIT_MANY = """async (control, values) => {
  for (const value of values) {
    const rendered = new Promise((resolve) => document.addEventListener("dspark:rendered", resolve, { once: true }));
    control.value = value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
    await rendered;
  }
}"""
AWAIT_SEARCH = """(control, value) => new Promise((resolve) => {
  const start = performance.now();
  let isSearching = false;
  new MutationObserver((_, observer) => {
    if (document.querySelector(".provisional")) isSearching = true;
    else if (isSearching) {
      observer.disconnect();
      resolve(performance.now() - start);
    }
  }).observe(document.getElementById("answer"), { subtree: true, childList: true });
  control.value = value;
  control.dispatchEvent(new Event("input", { bubbles: true }));
})"""
OPEN_FOLDS_AROUND = """(control) => {
  for (let fold = control; (fold = fold.parentElement.closest("details"));) fold.open = true;
}"""
WORKER_MEMORY = """() => [
  pyodide._module._sbrk(0),
  pyodide.runPython("import gc; gc.collect(); len(gc.get_objects()) + gc.get_freeze_count()"),
]"""


class EditTime(NamedTuple):
    """From a key's press until the headline figures, and then the sections below them, are laid out."""

    figures_ms: float
    sections_ms: float


class Memory(NamedTuple):
    python_heap_bytes: int
    python_objects: int
    page_heap_bytes: int
    dom_nodes: int


def show_view(page: Page, view: str) -> None:
    page.click(f"nav a[data-view={view}]")
    page.locator("[data-figure]").first.wait_for()
    page.locator(f'[name="{EDITED[view][0]}"]').evaluate(OPEN_FOLDS_AROUND)


def edit_times_ms(page: Page, view: str, count: int) -> list[EditTime]:
    show_view(page, view)
    name, first = EDITED[view]
    times = []
    for value in range(first, first + 7 * count, 7):
        page.wait_for_timeout(TYPING_PAUSE_MS)
        page.locator(f'[name="{name}"]').evaluate(AWAIT_KEYSTROKE, str(value // 10))
        page.keyboard.press(str(value % 10))
        answer, details = page.evaluate("edit")
        if not answer["changed"]:
            raise RuntimeError(f"Setting {name} to {value} moved no figure of the {view} view.")
        times.append(EditTime(answer["ms"], details["ms"]))
    return times


def search_times_ms(page: Page, count: int, searches_so_far: int = 0) -> list[float]:
    """Until Decide has its searched options too. The edited field bears on every recipe, so no search is reused."""
    show_view(page, "decide")
    name, first = EDITED["decide"]
    times = []
    for value in range(2 * first + searches_so_far, 2 * first + searches_so_far + count):
        page.locator("[aria-busy]").first.wait_for(state="detached")
        times.append(float(page.locator(f'[name="{name}"]').evaluate(AWAIT_SEARCH, value)))
    return times


def edit_every_view(page: Page, count: int, edits_so_far: int) -> None:
    """Quick edits drop the searches, so some are left to finish."""
    search_times_ms(page, count // EDITS_PER_SEARCH, edits_so_far // EDITS_PER_SEARCH)
    for view, (name, first) in EDITED.items():
        show_view(page, view)
        start = first + edits_so_far // len(EDITED)
        page.locator(f'[name="{name}"]').evaluate(EDIT_MANY, list(range(start, start + count // len(EDITED))))


def memory(page: Page) -> Memory:
    """What stays after garbage collection, once the slow sections are in."""
    page.wait_for_timeout(2000)
    devtools = page.context.new_cdp_session(page)
    devtools.send("HeapProfiler.collectGarbage")
    page_heap_bytes = int(devtools.send("Runtime.getHeapUsage")["usedSize"])
    dom_nodes = devtools.send("Memory.getDOMCounters")["nodes"]
    python_heap_bytes, python_objects = page.workers[0].evaluate(WORKER_MEMORY)
    return Memory(python_heap_bytes, python_objects, page_heap_bytes, dom_nodes)
