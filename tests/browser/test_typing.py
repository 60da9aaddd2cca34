"""Nothing typed is lost, and an answer that looks current is the answer for the fields in sight.

Hypothesis plays a user in the real browser. For a longer hunt, set TYPING_SESSIONS and TYPING_SEED.
"""

import json
import os
from collections import defaultdict

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from on_page import drop, expect_report

from dspark_calc import InputError, Scenario, config_changes, preset_changes, target_of, write_permalink
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.scenario import PATHS
from dspark_calc.scenario.measured import MEASUREMENTS
from dspark_calc.scenario.target import TypedTarget
from dspark_calc.target import typed_values

# Counts the calls that Python has yet to answer, so that the test relies on no sign from the page under test.
WATCH_CALLS = """
window.calls = { open: new Set(), updates: 0 };
const post = Worker.prototype.postMessage;
const watched = new WeakSet();
Worker.prototype.postMessage = function (message, ...rest) {
  if (!watched.has(this)) this.addEventListener("message", ({ data }) => {
    if (!data.answer?.startsWith('{"piece"')) calls.open.delete(data.id);
  });
  watched.add(this);
  if (message.cancel) calls.open.delete(message.id);
  else if (message.name && message.name !== "page.more") calls.open.add(message.id);
  calls.updates += message.name === "page.update";
  return post.call(this, message, ...rest);
};"""
FIELDS = """() => {
  const texts = {};
  for (const control of document.querySelectorAll("#inputs :is([name*='.'], [data-typed], #target-text)")) {
    texts[control.name || control.id] = control.type === "checkbox" ? String(control.checked) : control.value;
  }
  return texts;
}"""
UNFOLD = "control => { for (let fold = control; (fold = fold.parentElement.closest('details'));) fold.open = true; }"
PASTE = "target-text"
TYPED = {
    ("train", "data.epochs"): ["3", "x", ""],
    ("train", "data.samples"): ["200k", "1.300", "50,000"],
    ("train", "training.memory_gib"): ["80 GB", "lots"],
    ("train", "training.gpu_usd_per_hour"): ["$2.50/hr", ""],
    ("train", "target.name"): ["acme/ours", "microsoft/phi-4"],
    ("train", "target.weight_bits"): ["4.5", "99"],
    ("serve", "serving.users"): ["8", "8 x 8"],
    ("serve", "serving.gpu_usd_per_hour"): ["3", "€3"],
    ("serve", "serving.min_tokens_per_second"): ["20 tok/s"],
    ("serve", "serving.plain_tokens_per_second"): ["60", "6O"],
    ("serve", "serving.speculative_tokens_per_second"): ["95"],
    ("payback", "payback.years"): ["2", "2.5"],
}
MANUAL = {"hidden_size": ["3584", "4O96"], "layers": ["48", ""], "heads": ["28", "32"], "experts": ["8", ""]}
CONFIGS = [json.dumps(PRESETS[f"Qwen/Qwen3-{size}"], indent=1) for size in ("8B", "14B")]
VIEWS = ["train", "serve", "payback", "drafter", "decide"]
MANUAL_FIELDS = {f"typed.{name}" for name in TypedTarget.declared()}
SHAPE = {"target.config", "target.shape_of"} | MANUAL_FIELDS
WHOLE_TARGET = SHAPE | set(preset_changes("Qwen3-8B"))
OVERRIDES = ["memory_gib", "gpu_usd_per_hour"]
# Where the scenario files away what belongs to another device or another run.
RECORDS = {path for path in PATHS if path.startswith(("measured.", "overrides."))}


def pairs(options):
    return st.sampled_from([(key, text) for key, texts in options.items() for text in texts])


def scenario_of(fields):
    return Scenario().changed({path: fields[path] for path in PATHS})


def is_readable(path, text):
    try:
        return bool(Scenario().changed({path: text}))
    except InputError:
        return False


ACTIONS = []


def action(weight=1, **arguments):
    """Hypothesis leaves out a random share of a machine's rules in each run, which a few runs cannot afford."""

    def add(method):
        ACTIONS.extend(st.tuples(st.just(method.__name__), st.fixed_dictionaries(arguments)) for _ in range(weight))
        return method

    return add


class User(RuleBasedStateMachine):
    def __init__(self, page, site_url):
        super().__init__()
        self.page = page
        page.goto("about:blank")
        # With no data to train on, Decide has no slow search to wait for.
        page.goto(site_url + write_permalink(Scenario().changed({"decide.samples_available": 0}), "train"))
        self.wait_for_python()
        self.fields = page.evaluate(FIELDS)
        self.earlier = [self.fields]
        self.overrides = defaultdict(str)
        self.checked = None

    def wait_for_python(self):
        self.page.wait_for_selector("html[data-ready]", state="attached", timeout=90_000)
        self.settle()

    def settle(self):
        for _ in range(2):
            self.page.wait_for_function("() => calls.open.size === 0")
            self.page.wait_for_timeout(40)

    def after_update(self, act):
        updates = self.page.evaluate("calls.updates")
        act()
        self.page.wait_for_function("(updates) => calls.updates > updates", arg=updates)

    def expect_only(self, named=None, may_change=()):
        """The named fields hold their texts, and all others but those that may change are as they were."""
        self.settle()
        now, expected = self.page.evaluate(FIELDS), self.fields | (named or {})
        free = ({*may_change} | RECORDS) - {*(named or {})}
        lost = {key: (text, now[key]) for key, text in expected.items() if now[key] != text and key not in free}
        # A measurement may leave its field for the list, when another option is taken up.
        filed = " ".join(now[path] for path in RECORDS)
        lost = {key: pair for key, pair in lost.items() if key not in MEASUREMENTS or pair[0] not in filed}
        assert lost == {}, "fields changed, as (expected, found)"
        self.fields = now
        self.earlier.append(now)

    @property
    def view(self):
        return self.page.get_attribute("html", "data-view")

    def control(self, view, path):
        if self.view != view:
            self.switch_view(view)
        control = self.page.locator(f'[id="{path}"]')
        control.evaluate(UNFOLD)
        return control

    @action(view=st.sampled_from(VIEWS))
    def switch_view(self, view):
        self.page.click(f"nav [data-view={view}]")
        self.expect_only()

    @action(name=st.sampled_from(["Preset", "Hub", "Paste", "Manual"]))
    def switch_tab(self, name):
        self.page.get_by_role("radio", name=name).check()
        self.expect_only()

    @action(3, choice=pairs(TYPED))
    def type_in(self, choice):
        (view, path), text = choice
        self.retype(self.control(view, path), text)
        self.expect_only({path: text}, ["target.shape_of"] * (path == "target.name"))

    def retype(self, control, text):
        control.fill("")
        control.press_sequentially(text)
        control.blur()

    @action(2, choice=pairs(MANUAL))
    def type_in_manual(self, choice):
        name, text = choice
        self.switch_tab("Manual")
        self.retype(self.page.locator(f'[id="typed.{name}"]'), text)
        came_with_shape = self.fields["target.name"] not in TYPED["train", "target.name"]
        self.expect_only({f"typed.{name}": text}, SHAPE - MANUAL_FIELDS | {*["target.name"] * came_with_shape})

    @action(config=st.sampled_from(CONFIGS), is_cut=st.booleans())
    def paste(self, config, is_cut):
        self.switch_tab("Paste")
        text = config[:60] if is_cut else config
        self.page.fill("#target-text", text)
        self.expect_only({PASTE: text}, () if is_cut else WHOLE_TARGET)

    @action()
    def press_enter_in_paste(self):
        if self.fields[PASTE]:
            self.switch_tab("Paste")
            self.page.press("#target-text", "Control+End")
            self.page.press("#target-text", "Enter")
            self.expect_only({PASTE: self.fields[PASTE] + "\n"})

    @action(preset=st.sampled_from(["Qwen/Qwen3-8B", "Qwen/Qwen3-32B"]))
    def choose_preset(self, preset):
        self.switch_tab("Preset")
        self.page.select_option("#target-preset", preset)
        self.expect_only({"target.name": preset}, WHOLE_TARGET)

    @action(config=st.sampled_from(CONFIGS))
    def drop_config(self, config):
        self.after_update(lambda: drop(self.page, "#card-target", {"dropped.json": config.encode()}))
        self.expect_only({"target.name": "dropped"}, WHOLE_TARGET)

    @action(
        place=st.sampled_from([("train", "training"), ("serve", "serving")]),
        device=st.sampled_from(["h100_sxm", "h200"]),
    )
    def choose_device(self, place, device):
        view, section = place
        self.control(view, f"{section}.device").select_option(device)
        self.expect_changes({f"{section}.device": device})

    def expect_changes(self, changes):
        """Overrides go with their device. One that is refused stays in its field, marked."""
        following = {}
        for section in ("training", "serving"):
            old = self.fields[f"{section}.device"]
            new = changes.get(f"{section}.device", old)
            for path in [f"{section}.{name}" for name in OVERRIDES if old != new]:
                if is_readable(path, self.fields[path]):
                    self.overrides[old, path] = self.fields[path]
                    following[path] = self.overrides[new, path]
                else:
                    self.overrides[old, path] = None
        unknown = [path for path, text in following.items() if text is None]
        named = {path: text for path, text in following.items() if text is not None} | changes
        self.expect_only(named, [*unknown, *(SHAPE if "target.config" in changes else ())])

    def press(self, buttons, index):
        if count := buttons.count():
            button = buttons.nth(index % count)
            changes = json.loads(button.get_attribute("data-changes"))
            button.click()
            self.expect_changes(changes)

    @action(index=st.integers(0, 9))
    def use_an_option(self, index):
        self.switch_view("decide")
        self.page.wait_for_selector("html[data-stale], html:not(:has(.provisional))", timeout=90_000)
        self.press(self.page.locator("#answer [data-changes]:visible"), index)

    @action(index=st.integers(0, 5), across=st.sampled_from([0.2, 0.5, 0.8]))
    def click_a_chart(self, index, across):
        self.switch_view("serve")
        if self.page.locator("html[data-stale]").count():
            return
        while (closed := self.page.locator("#sections > details:not([open]) > summary")).count():
            closed.first.click()
        self.settle()
        self.page.wait_for_selector("#sections:not(:has([aria-busy], .plot:empty))", timeout=90_000)
        charts = self.page.locator(".plot > svg:visible")
        chart = charts.nth(index % charts.count())
        chart.evaluate("svg => svg.scrollIntoView({ block: 'center' })")
        box = chart.bounding_box()
        for down in range(1, 10):
            self.page.mouse.move(box["x"] + across * box["width"], box["y"] + down / 10 * box["height"])
            if changes := chart.evaluate("svg => svg.value?.changes"):
                assert not any(self.fields[path] for path in changes.keys() & MEASUREMENTS), "it blanks a measurement"
                chart.dispatch_event("click")
                self.expect_changes(changes)
                break

    @action(and_forward=st.booleans())
    def go_back(self, and_forward):
        if not self.page.evaluate("navigation.canGoBack"):
            return
        self.after_update(lambda: self.page.evaluate("history.back()"))
        self.settle()
        then = self.page.evaluate(FIELDS)
        assert then in self.earlier, "Back shows a form that there never was"
        if and_forward:
            self.after_update(lambda: self.page.evaluate("history.forward()"))
            self.expect_only()
        else:
            self.fields, self.overrides = then, defaultdict(lambda: None)

    @action()
    def reload(self):
        self.page.reload()
        self.wait_for_python()
        self.expect_only()

    @rule(step=st.one_of(ACTIONS))
    def act(self, step):
        name, arguments = step
        getattr(self, name)(**arguments)

    @invariant()
    def what_looks_current_is_current(self):
        page, fields = self.page, self.fields
        if page.inner_text("#target-certainty") != "out of date":
            self.check_the_target()
        if page.locator("html[data-stale]").count():
            assert page.locator(".invalid").count(), page.inner_text("#stale")
            return
        assert page.inner_text("#target-certainty") != "out of date"
        shown = (fields, page.inner_text("#answer"))
        if shown != self.checked:
            expect_report(page, self.view, scenario_of(fields))
            self.checked = shown

    def check_the_target(self):
        page, fields = self.page, self.fields
        inputs = Scenario().changed({path: fields[path] for path in PATHS if path.startswith("target.")}).target
        assert page.inner_text("#target-params") == f"{target_of(inputs).params:,} parameters"
        manual = TypedTarget(**{path.removeprefix("typed."): fields[path] for path in MANUAL_FIELDS})
        assert all(typed_values(inputs.config).get(name) == getattr(manual, name) for name in MANUAL), "Manual differs"
        if fields[PASTE] and "Not in use" not in page.text_content('[data-field="target-text"]'):
            assert config_changes(fields[PASTE])["target.config"] == inputs.config, "Paste differs"
        if page.inner_text("#target-certainty") == "exact":
            named = PRESETS.get(inputs.name)
            assert named in (None, inputs.config), "a preset's name on another shape"
            is_preset = inputs.config == PRESETS["Qwen/Qwen3-4B"]
            assert named or not is_preset or inputs.relation != "same", "another name on the preset's shape"


def test_nothing_typed_is_lost_and_an_answer_that_looks_current_is_current(page, site_url):
    page.add_init_script(WATCH_CALLS)

    @seed(int(os.environ.get("TYPING_SEED", "1")))
    def user():
        return User(page, site_url)

    options = settings(
        max_examples=int(os.environ.get("TYPING_SESSIONS", "4")),
        stateful_step_count=25,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(user, settings=options)
