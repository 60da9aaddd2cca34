// Small helpers for events, files and the clipboard.

export const byId = (id) => document.getElementById(id);

/** Handle an event on any element that matches, now or after a later render. */
export function on(type, selector, handler, options) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handler(element, event);
  }, options);
}

/** Writing the same text again would cost a layout, and a screen reader would repeat it. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function openFoldsAround(element) {
  for (let fold = element.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

export function download(fileName, text) {
  const href = URL.createObjectURL(new Blob([text]));
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  URL.revokeObjectURL(href);
}

export async function copy(text, button) {
  button.dataset.label ??= button.textContent;
  try {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = button.dataset.label), 1500);
  } catch {
    // Browsers keep the clipboard from pages served over plain HTTP.
    prompt("Copy this:", text);
  }
}

// Past every limit that Python states, so that it can refuse a huge file without the page reading it all.
const MOST_FILE_BYTES = 32_000_000;

export async function bytesOf(file) {
  return new Uint8Array(await file.slice(0, MOST_FILE_BYTES).arrayBuffer());
}

const TOAST_MS = 5000;
let toastEnd;

/** Say something in passing, wherever the page is scrolled to. */
export function toast(text) {
  clearTimeout(toastEnd);
  setText(byId("toast"), text);
  toastEnd = setTimeout(setText, TOAST_MS, byId("toast"), "");
}

/** Show a failure that belongs to no field. A call that a newer one dropped is no failure. */
export function showFailure(error) {
  if (error.name === "AbortError") return;
  setText(byId("page-problem").firstElementChild, error.message);
  byId("page-problem").hidden = false;
}
