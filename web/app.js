// The page's entry: starts Python, opens the address's scenario, and wires the header.
import { setUpCheckpoint } from "./checkpoint.js";
import { arrangeFor, focusField, typedAhead } from "./controls.js";
import { setUpData } from "./data.js";
import { byId, on, setText, showFailure } from "./dom.js";
import { setUpDrafters } from "./drafters.js";
import { setUpDrops } from "./drops.js";
import { applyChanges, openScenario, setUpForm, showFormState, submit } from "./form.js";
import { currentLink, onNavigation, savedForm } from "./history.js";
import { cancel, start } from "./python.js";
import { setUpReport, showAnswer, showSections } from "./report.js";
import { setUpSharing } from "./sharing.js";
import { DEFAULTS, restore } from "./state.js";
import { setUpTarget } from "./target.js";

const root = document.documentElement;
const tabs = [...document.querySelectorAll("nav [data-view]")];

async function startPython() {
  const [progress, label] = byId("starting").children;
  byId("start-failure").hidden = true;
  root.toggleAttribute("data-starting", true);
  try {
    await start({
      onProgress(share, text) {
        progress.value = share;
        setText(label, text);
      },
    });
  } catch (error) {
    const text = `Python could not be loaded, so the figures cannot update. Your inputs are kept. ${error.message}`;
    setText(byId("start-failure").firstElementChild, text);
    byId("start-failure").hidden = false;
  }
  root.removeAttribute("data-starting");
}

function showView(view) {
  if (view === root.dataset.view) return;
  cancel("update");
  cancel("more");
  root.dataset.view = view;
  for (const tab of tabs) tab.ariaCurrent = tab.dataset.view === view ? "page" : null;
  for (const intro of document.querySelectorAll("[data-intro]")) intro.hidden = intro.dataset.intro !== view;
  arrangeFor(view);
  showAnswer("");
  showSections("");
  if (view === "accuracy") showAccuracy().catch(showFailure);
  showFormState();
  byId("inputs").scrollTop = 0;
}

async function showAccuracy() {
  const response = await fetch(import.meta.resolve("./accuracy.json"));
  const { answer, sections } = await response.json();
  if (root.dataset.view !== "accuracy") return;
  showAnswer(answer);
  showSections(sections);
}

function openAddress() {
  const view = new URLSearchParams(location.hash.slice(1)).get("view");
  const namesOnlyAView = /^(#view=[a-z]+)?$/.test(location.hash);
  // Released links that hold a scenario but name no view were opened in Train.
  const unnamed = namesOnlyAView ? tabs[0].dataset.view : "train";
  showView(tabs.some((tab) => tab.dataset.view === view) ? view : unnamed);
  const saved = savedForm();
  if (saved) restore(saved);
  openScenario(saved ? { changes: {} } : { link: namesOnlyAView ? null : location.hash });
}

async function runAction({ changes, thenView, thenFocus }) {
  if (thenView) {
    showView(thenView);
    scrollTo({ top: 0 });
    tabs.find((tab) => tab.ariaCurrent).focus();
  }
  await applyChanges(JSON.parse(changes));
  if (thenFocus) focusField(byId(thenFocus).closest(".field"));
}

function setUpHeader() {
  on("click", "nav [data-view]", (tab, event) => {
    if (event.metaKey || event.ctrlKey) return;
    event.preventDefault();
    showView(tab.dataset.view);
    applyChanges({});
  });
  on("click", "[data-example]", ({ dataset }) => {
    showView(dataset.exampleView);
    openScenario({ example: dataset.example }, Symbol());
  });
  // A tab that is opened in a new window keeps the scenario.
  on("pointerdown", "nav [data-view]", (tab) => {
    tab.hash = currentLink().replace(/view=[a-z]+|^$/, `view=${tab.dataset.view}`);
  });
}

function closeMenus(event) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    const isInside = menu.contains(event.target);
    if (event.type === "click" ? isInside && !event.target.closest("button") : event.key !== "Escape") continue;
    menu.open = false;
    if (isInside) menu.firstElementChild.focus();
  }
}

startPython();
setUpForm();
setUpReport();
setUpTarget();
setUpCheckpoint();
setUpDrafters();
setUpData();
setUpDrops();
setUpHeader();
setUpSharing();
on("click", "[data-changes]", ({ dataset }) => runAction(dataset));
on("click", "#start-failure button", startPython);
on("click", "#page-problem button", () => (byId("page-problem").hidden = true));
on("click", "[data-picks]", (button) => byId(button.dataset.picks).click());
document.addEventListener("click", closeMenus);
document.addEventListener("keydown", closeMenus);
onNavigation(openAddress);
const early = typedAhead(DEFAULTS);
if (root.hasAttribute("data-unopened-link")) {
  showAnswer("");
  showSections("");
}
if (root.hasAttribute("data-unopened-link") || savedForm()) openAddress();
else submit({ changes: {} });
for (const [field, text] of Object.entries(early)) submit({ changes: { [field]: text } }, field, field);
