// The loop at the page's heart: an edit goes to Python, and its reply goes on the page.
import * as controls from "./controls.js";
import { byId, on, setText, showFailure, toast } from "./dom.js";
import { record } from "./history.js";
import { call, cancel } from "./python.js";
import { folds, showAnswer, showSections } from "./report.js";
import * as state from "./state.js";

// Slow sections wait for a pause in the typing.
const TYPING_PAUSE_MS = 150;
const root = document.documentElement;
let hiddenPaths = [...document.querySelectorAll("[data-field][hidden]")].map((field) => field.dataset.field);
let loosePathProblem = "";
let slowWork;
let latestRefresh;
let shownAnswer;

/**
 * The only way in which the form changes. The edits of one `step` share a history entry, and without a step the
 * address stays as it is. Keystrokes name the field that they are `typedIn`.
 */
export function submit(edit, step, typedIn) {
  state.addEdit(edit, typedIn);
  // Python starts on it while the page does its own part.
  const refresh = latestRefresh = recompute(step);
  controls.showTexts(state.texts);
  if (step !== undefined && !root.hasAttribute("data-ready")) {
    root.toggleAttribute("data-unanswered-edit", true);
    record();
  }
  document.dispatchEvent(new CustomEvent("dspark:edited", { detail: edit }));
  return refresh;
}

/** Set fields by SECTION.FIELD, as a button does. */
export const applyChanges = (changes) => submit({ changes }, Symbol());

/** Replace the whole scenario. One that is refused leaves the form as it is. */
export function openScenario(edit, step) {
  byId("page-problem").hidden = true;
  document.dispatchEvent(new Event("dspark:opening"));
  return submit(edit, step);
}

export function keepText(field, text) {
  state.keep(field, text);
  controls.showTexts(state.texts);
  showFormState();
  // An edit that is on its way gets a history entry of its own, with this text in it.
  if (state.isAnswered || !root.hasAttribute("data-ready")) record();
}

async function recompute(step) {
  clearTimeout(slowWork);
  cancel("more");
  const view = root.dataset.view;
  try {
    const onPiece = (reply) => showReply(reply, step);
    const details = await call("page.update", { ...state.question(), view, folds }, { channel: "update", onPiece });
    if (showDetails(details, view)) slowWork = setTimeout(fillSections, TYPING_PAUSE_MS);
    root.toggleAttribute("data-ready", true);
    document.dispatchEvent(new Event("dspark:rendered"));
  } catch (error) {
    if (error.name === "AbortError") return;
    loosePathProblem = error.message;
    showFormState();
  }
}

function showReply(reply, step) {
  state.settle(reply);
  controls.showTexts(state.texts);
  hiddenPaths = reply.hidden;
  loosePathProblem = Object.values(reply.problems)[0] ?? "";
  controls.showFeedback(Object.keys(state.DEFAULTS), reply.problems, reply.readings);
  controls.showNotes(reply.notes);
  if (reply.answer) showHeadline(reply);
  if (reply.refusal) {
    const shown = root.hasAttribute("data-ready") ? "Your inputs are unchanged." : "This is the default plan instead.";
    showFailure(new Error(`${reply.refusal} ${shown}`));
  }
  record(reply.link, step);
  if ("dataset" in reply) showDataset(reply.dataset);
  showFormState();
  root.removeAttribute("data-unanswered-edit");
  root.removeAttribute("data-unopened-link");
  document.dispatchEvent(new CustomEvent("dspark:answered", { detail: reply }));
}

function showHeadline({ answer, placeholders, choices }) {
  controls.showPlaceholders(placeholders);
  controls.showChoices(choices);
  showAnswer(shownAnswer = answer);
}

/** Resolves once the last edit has its answer. */
export async function answered() {
  for (let awaited; awaited !== latestRefresh;) await (awaited = latestRefresh);
}

/** Call before copying or saving a result. Without a current answer it says so and gives true. */
export async function refuseIfStale() {
  await answered();
  const problem = currentProblem();
  if (problem) toast(`Nothing was copied or saved, because an input needs correcting. ${problem}`);
  return problem !== "";
}

const currentProblem = () => controls.firstProblem()?.text ?? loosePathProblem;

/** Show the fields that matter, and say so when the answer no longer matches them. */
export function showFormState() {
  controls.showRelevantFields(hiddenPaths, state.texts);
  const problem = root.dataset.view === "accuracy" ? "" : currentProblem();
  const lead = byId("answer").firstElementChild ? "This answer is out of date." : "No answer yet.";
  setText(byId("stale").firstElementChild, problem && `${lead} ${problem}`);
  byId("stale").hidden = !problem;
  byId("stale").lastElementChild.hidden = !controls.firstProblem();
  root.toggleAttribute("data-stale", problem !== "");
}

/** Show the sections of the answer that is on the page, and say whether slow ones are still to come. */
function showDetails(details, view) {
  if (!details || view !== root.dataset.view || !byId("answer").firstElementChild) return false;
  if (details.answer && details.answer !== shownAnswer) showHeadline(details);
  showSections(details.sections);
  return details.pending;
}

async function fillSections() {
  const view = root.dataset.view;
  if (view === "accuracy") return;
  try {
    const show = (details) => showDetails(details, view);
    let isPending = true;
    while (isPending) isPending = show(await call("page.more", { view, folds }, { channel: "more", onPiece: show }));
  } catch (error) {
    showFailure(error);
  }
}

function typed(control) {
  const field = controls.fieldOf(control);
  submit({ changes: { [field]: controls.textOf(control) }, typed: true }, field, field);
}

function editList(button, rewrite) {
  const list = button.closest(".choices");
  const { name } = list.querySelector("select");
  const ids = state.texts[name].split(",");
  rewrite(ids, [...list.children].indexOf(button.parentElement));
  submit({ changes: { [name]: ids.join(",") } }, name);
  list.lastElementChild.querySelector("select").focus();
}

function showDataset(id) {
  if (byId("dataset").value !== id) byId("dataset").value = id;
  setText(byId("dataset:help"), byId("dataset").selectedOptions[0].dataset.note);
}

export function setUpForm() {
  byId("inputs").addEventListener("submit", (event) => event.preventDefault());
  // The state must have the text before any other handler can redraw the controls from it.
  on("input", controls.CONTROLS, typed, { capture: true });
  on("input", "[data-kept]", (control) => keepText(control.dataset.kept, control.value), { capture: true });
  on("focusout", controls.CONTROLS, state.endTyping);
  on("click", "[data-confirms]", ({ dataset: { confirms: path } }) => {
    byId(path).focus();
    applyChanges({ [path]: state.texts[path] });
  });
  on("click", "[data-adds]", (button) => editList(button, (ids, row) => ids.push(ids[row])));
  on("click", "[data-removes]", (button) => editList(button, (ids, row) => ids.splice(row, 1)));
  on("change", "#dataset", (select) => applyChanges(JSON.parse(select.selectedOptions[0].dataset.fills)));
  on("click", "#stale button", () => controls.focusField(controls.firstProblem().field));
  document.addEventListener("dspark:unfolded", fillSections);
  document.addEventListener("dspark:chosen", ({ detail }) => applyChanges(detail));
}
