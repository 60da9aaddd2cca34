// Keeps the address bar on the scenario that the page shows, and the form's whole state in that history entry.
import { snapshot } from "./state.js";

// Browsers ignore or refuse a flood of history changes, so a dropped one is tried again.
const RETRY_MS = 1000;
// Each release lives in a folder of its own, and its fields may differ from another's.
const release = import.meta.url;
let link = "";
let shownHash = location.hash;
let lastStep;
let retry;

/** The fragment of the form as Python last saw it, refused text included. */
export const currentLink = () => link;

/** The edits of one `step` share an entry. Without one, the address stays as it is. */
export function record(fragment = link, step = undefined) {
  link = fragment;
  clearTimeout(retry);
  // The address has just been changed, and is about to be opened.
  if (location.hash !== shownHash) return;
  const hash = step === undefined ? location.hash : fragment;
  const state = { release, hash, stamp: Math.random(), form: snapshot() };
  const isNew = step !== undefined && step !== lastStep && differsFromEntry(state);
  try {
    history[isNew ? "pushState" : "replaceState"](state, "", hash || null);
  } catch (error) {
    if (error.name !== "SecurityError") throw error;
  }
  shownHash = location.hash;
  if (history.state?.stamp !== state.stamp) retry = setTimeout(record, RETRY_MS, fragment, step);
  else if (isNew) lastStep = step;
}

function differsFromEntry({ hash, form }) {
  return hash !== location.hash || JSON.stringify(form) !== JSON.stringify(savedForm());
}

/** The form as it was when this entry was left, if this page made the entry. */
export function savedForm() {
  return history.state?.release === release && history.state.hash === location.hash ? history.state.form : null;
}

export function onNavigation(handler) {
  const navigated = () => {
    clearTimeout(retry);
    [lastStep, shownHash] = [undefined, location.hash];
    handler();
  };
  addEventListener("hashchange", navigated);
  // Two entries share an address where only a draft differs.
  addEventListener("popstate", () => location.hash === shownHash && navigated());
}
