// Shows the state's texts in the form's controls, and what Python says about them.
import { byId, openFoldsAround, setText } from "./dom.js";

export const CONTROLS = "#inputs :is([name*='.'], [data-typed])";
const form = byId("inputs");
const fields = new Map([...form.querySelectorAll("[data-field]")].map((field) => [field.dataset.field, field]));
const cards = form.querySelectorAll("[data-views]");
const items = new Map([...form.querySelectorAll("[data-slot] > *")].map((item) => [item.dataset.item, item]));
const shownFeedback = new Map();
let narrowed = [...form.querySelectorAll("select:has([hidden])")].map((select) => select.id);

export const fieldOf = (control) => control.dataset.kept ?? control.dataset.typed ?? control.name;
const controls = [...document.querySelectorAll(`${CONTROLS}, [data-kept]`)].map((control) => [fieldOf(control), control]);

/** A list's selects make one text. */
export function textOf(control) {
  const list = control.closest(".choices");
  if (list) return [...list.querySelectorAll("select")].map((select) => select.value).join(",");
  return control.type === "checkbox" ? String(control.checked) : control.value;
}

/** What was typed before the page's script had loaded. */
export function typedAhead(defaults) {
  const typed = controls.filter(([field, control]) => field in defaults && textOf(control) !== defaults[field]);
  return Object.fromEntries(typed.map(([field, control]) => [field, textOf(control)]));
}

export function showTexts(texts) {
  for (const [field, control] of controls) {
    const text = texts[field] ?? (control.type === "radio" ? "preset" : control.options?.[0].value ?? "");
    if (control.type === "radio") control.checked = control.value === text;
    else if (textOf(control) !== text) writeValue(control, text);
  }
  const tab = form.querySelector("[data-kept=target-tab]:checked").value;
  for (const panel of form.querySelectorAll("[data-source]")) panel.toggleAttribute("hidden", panel.dataset.source !== tab);
}

export function writeValue(control, text) {
  if (control.type === "checkbox") return void (control.checked = text === "true");
  if (control.closest(".choices")) return writeChoices(control.closest(".choices"), text.split(","));
  if (control.options) addOption(control, text);
  if (control.value !== text) control.value = text;
  // A hub's token field follows its select.
  if (control.options && control.dataset.kept) control.dispatchEvent(new Event("change"));
}

/** A list of drafters also takes ids that the page was not built with. */
function addOption(select, id) {
  if (![...select.options].some((option) => option.value === id)) select.add(new Option(id, id));
}

function writeChoices(list, ids) {
  while (list.children.length > ids.length) list.lastElementChild.remove();
  while (list.children.length < ids.length) {
    const row = list.appendChild(list.firstElementChild.cloneNode(true));
    const select = row.querySelector("select");
    select.ariaLabel = `${list.parentElement.querySelector("label").textContent} ${list.children.length}`;
    select.removeAttribute("id");
  }
  list.querySelectorAll("select").forEach((select, index) => (select.value = ids[index]));
}

/** Mark or clear each of `paths`. */
export function showFeedback(paths, problems, readings = {}) {
  for (const path of paths) {
    const field = fields.get(path);
    const [problem, reading] = [problems[path] ?? "", readings[path] ?? ""];
    if (!field || (shownFeedback.get(path) ?? "") === problem + reading) continue;
    shownFeedback.set(path, problem + reading);
    field.querySelector(".reading")?.replaceChildren(...(reading ? [reading] : []));
    setText(field.querySelector(":scope > .problem"), problem);
    field.classList.toggle("invalid", problem !== "");
    byId(path)?.setAttribute("aria-invalid", problem !== "");
    if (problem) openFoldsAround(field);
  }
}

/** Move each control to its slot in the view's own cards, or else to that in its group's card. */
export function arrangeFor(view) {
  const slots = form.querySelectorAll(`[data-slot]:not([data-own]), [data-own="${view}"]`);
  for (const [name, slot] of new Map([...slots].map((slot) => [slot.dataset.slot, slot]))) {
    if (!slot.firstElementChild) slot.append(items.get(name));
  }
}

export function showNotes(notes) {
  for (const note of form.querySelectorAll(".outdated")) {
    const text = notes[note.parentElement.dataset.field] ?? "";
    setText(note.firstElementChild, text);
    note.toggleAttribute("hidden", !text);
  }
}

export function showRelevantFields(hiddenPaths, values) {
  for (const [path, field] of fields) {
    field.toggleAttribute("hidden", hiddenPaths.includes(path) && !field.matches(".invalid"));
  }
  for (const card of cards) {
    const inView = card.dataset.views.split(" ").includes(document.documentElement.dataset.view);
    card.toggleAttribute("hidden", !card.querySelector(inView ? ".invalid, .field:not([hidden])" : ".invalid"));
  }
  // What is folded away still bears on the answer.
  for (const tally of form.querySelectorAll(".card:not([hidden]) .tally")) {
    const inside = [...tally.closest("details").querySelectorAll("[data-default]:not([hidden])")];
    const set = inside.filter(({ dataset }) => dataset.field !== "target.name" && values[dataset.field] !== dataset.default);
    setText(tally, set.length ? `${set.length} set` : "");
  }
}

/** Narrow each long list to the ids in `choices`. Its blank and its present value always stay. */
export function showChoices(choices) {
  const paths = new Set([...narrowed, ...Object.keys(choices)]);
  narrowed = Object.keys(choices);
  for (const path of paths) {
    for (const id of choices[path] ?? []) addOption(byId(path), id);
    for (const option of byId(path).options) {
      const isOffered = !choices[path] || !option.value || option.selected || choices[path].includes(option.value);
      option.toggleAttribute("hidden", !isOffered);
    }
  }
}

export function focusField(field) {
  openFoldsAround(field);
  const panel = field.closest("[data-source]");
  if (panel) form.querySelector(`[data-kept=target-tab][value=${panel.dataset.source}]`).click();
  field.scrollIntoView({ block: "center" });
  field.querySelector("input, select, textarea")?.focus({ preventScroll: true });
}

export function showPlaceholders(placeholders) {
  for (const input of form.querySelectorAll("input[type=text][name]")) {
    const placeholder = placeholders[input.name] ?? "";
    if (input.placeholder !== placeholder) input.placeholder = placeholder;
  }
  for (const option of form.querySelectorAll("[name] > [data-blank]")) {
    const placeholder = placeholders[option.parentElement.name];
    setText(option, placeholder ? `${placeholder} (auto)` : option.dataset.blank);
  }
}

/** The first marked field and its message. A failed fetch or drop changed nothing, so it counts only in sight. */
export function firstProblem() {
  const [field, ...rest] = form.querySelectorAll(".invalid:not([hidden] > .attempt)");
  const label = field?.querySelector("label")?.firstChild.textContent.trim() ?? "Target";
  const others = rest.length;
  const more = others > 0 ? ` ${others} more ${others > 1 ? "inputs are" : "input is"} marked.` : "";
  return field && { field, text: `${label}: ${field.querySelector(".problem").textContent}${more}` };
}
