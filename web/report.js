// Puts Python's HTML on the page without losing the reader's place.
import { byId, on, setText } from "./dom.js";
import { patch } from "./patch.js";
import { restoreSorting, sortBy } from "./tables.js";

const ANNOUNCE_AFTER_MS = 600;
const DRAW_AFTER_MS = 60;
const GLANCE_AFTER_PX = 40;

/** The folds that the reader opened or closed, by id. */
export const folds = {};
let announcement;
let drawing;
let revealed;
let awaitsTerms = false;

// It goes into shell commands, so nothing in it may be special there.
const siteAddress = new URL(".", location.href).href
  .replace(/[^\w:/.%~@[\]-]/g, (character) => `%${character.charCodeAt(0).toString(16)}`);

function nameSite(container) {
  for (const code of container.querySelectorAll("[data-names-site]")) {
    code.textContent = code.textContent.replaceAll("SITE_ADDRESS/", siteAddress);
  }
  return container;
}

function parse(html) {
  return nameSite(Object.assign(document.createElement("template"), { innerHTML: html }).content);
}

export function showAnswer(html) {
  const sentence = () => byId("answer").querySelector(".sentence")?.textContent ?? "";
  const before = sentence();
  revealed = null;
  patch(byId("answer"), parse(html));
  if (!byId("glance").hidden) fillGlance();
  if (sentence() !== before) {
    clearTimeout(announcement);
    announcement = setTimeout(() => setText(byId("announcer"), sentence()), ANNOUNCE_AFTER_MS);
  }
}

function fillGlance() {
  const [sentence, figures] = byId("glance").firstElementChild.children;
  const verdict = byId("answer").querySelector(".verdict");
  setText(sentence, verdict?.querySelector(".sentence").textContent ?? "");
  sentence.className = verdict?.classList[2] ?? "";
  figures.replaceChildren(...[...byId("answer").querySelectorAll(".verdict > .figures > *")].map(glanceAt));
}

function showGlanceOnceScrolled() {
  const top = byId("answer").querySelector(".verdict > .figures")?.getBoundingClientRect().top ?? 0;
  const hidden = top > -GLANCE_AFTER_PX;
  if (byId("glance").hidden && !hidden) fillGlance();
  byId("glance").hidden = hidden;
}

function glanceAt(figure) {
  const glance = Object.assign(document.createElement("span"), { className: figure.classList[1] });
  glance.append(
    Object.assign(document.createElement("small"), { textContent: figure.querySelector("dt").firstChild.textContent }),
    Object.assign(document.createElement("b"), { textContent: figure.querySelector(".value").textContent }),
  );
  return glance;
}

export function showSections(html) {
  const fresh = parse(html);
  // The reader may have opened or closed a fold while this was on its way.
  for (const fold of fresh.querySelectorAll("[data-fold]")) fold.open = folds[fold.id] ?? fold.open;
  patch(byId("sections"), fresh);
  restoreSorting(byId("sections"));
  scrollToRevealed();
  drawCharts();
}

/** Charts wait for a pause, so that drawing them never delays a figure. */
function drawCharts() {
  clearTimeout(drawing);
  if (!byId("sections").querySelector(".chart")) return;
  drawing = setTimeout(async () => (await import("./charts.js")).drawCharts(byId("sections")), DRAW_AFTER_MS);
}

function setFold(fold, open) {
  folds[fold.id] = fold.open = open;
  if (!open) return;
  document.dispatchEvent(new Event("dspark:unfolded"));
  drawCharts();
}

/** A closed section is empty. Its terms can open, and it can reach the top, only once its content has come. */
function scrollToRevealed() {
  const terms = awaitsTerms && revealed?.querySelector(".terms");
  if (terms) {
    awaitsTerms = false;
    setFold(terms, true);
  }
  revealed?.scrollIntoView({ block: "start" });
  if (revealed?.querySelector(".content") && !revealed.querySelector("[aria-busy]")) revealed = null;
}

function reveal(sectionId, { withTerms }) {
  const section = byId(sectionId);
  if (!section) return;
  setFold(section, true);
  [revealed, awaitsTerms] = [section, withTerms];
  scrollToRevealed();
  section.querySelector("summary").focus({ preventScroll: true });
}

export function setUpReport() {
  nameSite(document);
  on("click", "[data-fold] > summary", ({ parentElement: fold }, event) => {
    event.preventDefault();
    setFold(fold, !fold.open);
  });
  on("click", "[data-opens]", (button) => reveal(button.dataset.opens, { withTerms: true }));
  on("click", "[data-jumps]", (button) => reveal(button.dataset.jumps, { withTerms: false }));
  on("click", "[data-sorts]", (button) => sortBy(button.parentElement));
  on("click", "#glance button", () => scrollTo({ top: 0 }));
  addEventListener("resize", drawCharts);
  addEventListener("scroll", showGlanceOnceScrolled, { passive: true });
}
