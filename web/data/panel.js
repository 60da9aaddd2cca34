// The data set's part of the form: takes files, and shows the progress and Python's summary.
import { byId, on, setText } from "../dom.js";
import { texts } from "../state.js";
import { countTokens, fetchTokenizer, loadPython, scanFiles, sortFiles } from "./reading.js";

let current = new AbortController();
/** The last one that worked, as {name, files}. It also counts the next data set. */
let tokenizer = null;
let hasDataSet = false;

function showProgress(label, share) {
  const bar = byId("data-progress").firstElementChild;
  if (share === undefined) bar.removeAttribute("value");
  else bar.value = share;
  byId("data-progress").hidden = false;
  setText(byId("data-status"), `${label}…`);
}

function showOutcome(status, problem = "") {
  const hadFocus = byId("data-progress").contains(document.activeElement);
  byId("data-progress").hidden = true;
  byId("data-summary").inert = false;
  if (hadFocus) byId("data-choose").focus();
  setText(byId("data-status"), status);
  setText(byId("data-problem"), problem);
}

function showSummary(html) {
  byId("data-summary").innerHTML = html;
  hasDataSet = html !== "";
  offerTarget();
}

/** The tokenizer's field follows the target, until the user types another model there. */
function offerTarget() {
  const input = byId("data-tokenizer");
  const [own, base] = [texts["target.name"], texts["target.base"] || texts["target.shape_of"]];
  // A file or a private fine-tune is on no hub, and has its base's tokenizer.
  const name = own.includes("/") ? own : base.includes("/") ? base : own;
  if (input) input.value = texts["data-tokenizer"] ?? name;
}

/** Run `work` in place of any that is under way. It gives the status to end with. */
async function run(work) {
  current.abort();
  const { signal } = (current = new AbortController());
  const job = { signal, report: (...progress) => signal.aborted || showProgress(...progress) };
  showOutcome("");
  byId("data-summary").inert = true;
  showProgress("Loading the reader");
  try {
    await loadPython(job);
    const status = await work(job);
    if (!signal.aborted) showOutcome(status);
  } catch (error) {
    if (!signal.aborted) showOutcome("", error.message);
  }
}

async function count(chosen, job) {
  showSummary(await countTokens(chosen, job));
  tokenizer = chosen;
  return "Counted.";
}

export function takeFiles(files) {
  run(async (job) => {
    const { dataFiles, dropped } = await sortFiles(files, tokenizer, job);
    if (dataFiles.length) {
      showSummary("");
      await scanFiles(dataFiles, job);
    } else if (!hasDataSet) {
      tokenizer = dropped;
      return "The tokenizer is ready. Now drop a data set.";
    }
    const chosen = dropped ?? tokenizer;
    // One that fails must not spoil the next try.
    if (dataFiles.length) tokenizer = null;
    return count(chosen, job);
  });
}

function fetchAndCount() {
  const place = { model: byId("data-tokenizer").value, hub: byId("target-hub").value };
  run(async (job) => count(await fetchTokenizer(place, job), job));
}

document.head.append(
  Object.assign(document.createElement("link"), { rel: "stylesheet", href: import.meta.resolve("./panel.css") }),
);
on("click", "#data-fetch", fetchAndCount);
on("keydown", "#data-tokenizer", (_, event) => event.key === "Enter" && fetchAndCount());
on("click", "#data-summary [data-changes]", () => showOutcome("The figures are filled in."));
on("click", "#data-cancel", () => {
  current.abort();
  showOutcome("Cancelled. Your inputs are unchanged.");
});
on("click", "#data-close", () => {
  showSummary("");
  showOutcome("");
  byId("data-choose").focus();
});
document.addEventListener("dspark:answered", offerTarget);
