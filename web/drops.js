// Takes each drop of files to the part of the page that it was meant for. A saved scenario opens wherever it lands.
import { bytesOf, on, showFailure } from "./dom.js";
import { applyChanges, openScenario } from "./form.js";
import { call } from "./python.js";
import { texts } from "./state.js";

const LARGEST_SCENARIO_BYTES = 1_000_000;
const MODEL_FILE = /(config.*\.json|\.gguf)$/i;
const zones = [["[data-field]:has(textarea[name])", addToField]];

/** `take` gets the [path, File] pairs and the element under the pointer. Earlier zones win. */
export function onDrop(selector, take) {
  zones.push([selector, take]);
}

async function filesUnder(entry) {
  if (entry.isFile) {
    // A broken link cannot be opened, and is left for Python to miss.
    const file = await new Promise((resolve) => entry.file(resolve, () => resolve(null)));
    return file ? [[entry.fullPath.slice(1), file]] : [];
  }
  const reader = entry.createReader();
  const found = [];
  for (;;) {
    // A reader gives a folder's entries a hundred at a time.
    const entries = await new Promise((...settle) => reader.readEntries(...settle));
    if (entries.length === 0) return found.flat();
    for (const child of entries) if (!child.name.startsWith(".")) found.push(await filesUnder(child));
  }
}

async function droppedFiles(items) {
  const found = items.map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? filesUnder(entry) : [[item.getAsFile().name, item.getAsFile()]];
  });
  return (await Promise.all(found)).flat();
}

export function onFilesPicked(selector, take) {
  on("change", selector, (input) => {
    const found = [...input.files].map((file) => [file.webkitRelativePath || file.name, file]);
    input.value = "";
    if (found.length) Promise.resolve(take(found, input)).catch(showFailure);
  });
}

/** Says whether the file was a saved scenario. */
async function openFile(file, only_if_saved) {
  const opened = await call("page.open_file", { only_if_saved }, { bytes: await bytesOf(file) });
  if (opened) await openScenario({ texts: opened }, Symbol());
  return Boolean(opened);
}

async function addToField(found, element) {
  const path = element.closest("[data-field]").dataset.field;
  for (const [name, file] of found) {
    const text = await call("page.text_of_file", { name, path }, { bytes: await bytesOf(file) });
    if (!texts[path].includes(text)) await applyChanges({ [path]: `${texts[path].trimEnd()}\n\n${text}`.trim() });
  }
}

async function route(items, element) {
  const found = await droppedFiles(items);
  const [name, lone] = found.length === 1 ? found[0] : [];
  const zoneAt = (place) => zones.find(([selector]) => place.closest(selector))?.[1];
  const take = zoneAt(element) ?? (lone && !MODEL_FILE.test(name) ? null : zoneAt(document.getElementById("card-target")));
  if (!take) return openFile(lone, false);
  if (!(lone?.size <= LARGEST_SCENARIO_BYTES && await openFile(lone, true))) await take(found, element);
}

export function setUpDrops() {
  onFilesPicked("#scenario-file", ([[, file]]) => openFile(file, false));
  // A file that the page does not take would replace it.
  document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  document.addEventListener("drop", (event) => {
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    if (items.length === 0) return;
    event.preventDefault();
    route(items, event.target).catch(showFailure);
  });
}
