// The Target card: a preset, a hub id, a pasted or dropped config, or typed numbers.
import { readFiles, readFromHub } from "./checkpoint-reading.js";
import { showFeedback } from "./controls.js";
import { byId, on, setText } from "./dom.js";
import { onDrop, onFilesPicked } from "./drops.js";
import { applyChanges, keepText, showFormState, submit } from "./form.js";
import { fetchFile, fetchTotal, followAddress, suggest } from "./hub.js";
import { call } from "./python.js";
import { texts } from "./state.js";
import { setUpTokenField } from "./token-field.js";

const SUGGEST_AFTER_MS = 250;
const card = byId("card-target");
let choice = new AbortController();
let suggesting = new AbortController();
let shownTarget;

/** Forget a choice that is still on its way, so that a slow reply cannot overwrite a newer one. */
function dropPendingTarget() {
  choice.abort();
  choice = new AbortController();
  byId("target-cancel").hidden = true;
  setText(byId("target-note"), "");
  showFeedback(["target-model", "target-file"], {});
  showFormState();
}

/** Fetch or read a target. `work` gets a signal that a newer choice aborts. A refusal is shown at `fieldId`. */
async function choose(fieldId, tab, work) {
  dropPendingTarget();
  const { signal } = choice;
  try {
    await work(signal);
  } catch (error) {
    if (signal.aborted) return;
    setText(byId("target-note"), "");
    keepText("target-tab", tab);
    showFeedback([fieldId], { [fieldId]: error.message });
  }
  if (!signal.aborted) byId("target-cancel").hidden = true;
  showFormState();
}

async function ask(name, args, signal, bytes) {
  signal.throwIfAborted();
  const reply = await call(`target.${name}`, args, { bytes });
  signal.throwIfAborted();
  return reply;
}

function showProgress(label) {
  byId("target-cancel").hidden = false;
  setText(byId("target-note"), `${label}…`);
}

async function adoptRead(readFrom, source, signal) {
  return adoptReply(await readFrom(source, { purpose: "target", signal, onProgress: showProgress }), signal);
}

async function adoptReply({ changes, note }, signal) {
  signal.throwIfAborted();
  byId("target-cancel").hidden = true;
  setText(byId("target-note"), note);
  await applyChanges(changes);
  if ("target-tab" in changes) focusMissingNumber();
}

const focusMissingNumber = () => card.querySelector("[data-source=typed] .invalid input")?.focus();

function adoptFiles(found) {
  choose("target-file", "paste", (signal) => adoptRead(readFiles, found, signal));
}

function adoptFromHub() {
  suggesting.abort();
  choose("target-model", "hub", async (signal) => {
    showProgress("Fetching config.json");
    const model = byId("target-model").value;
    const { id, hub, names_gguf } = await call("hub.locate", { model, hub: byId("target-hub").value });
    const bytes = !names_gguf && await fetchFile({ model, hub, name: "config.json", signal });
    if (!bytes) return adoptRead(readFromHub, { model, hub }, signal);
    const reply = await ask("config", { name: id }, signal, bytes);
    await adoptReply(reply, signal);
    const total = reply.params && await fetchTotal({ model, hub, signal });
    if (!total) return;
    setText(byId("target-note"), await ask("beside_hub_total", { params: reply.params, hub_total: total }, signal));
  });
}

function offerSuggestions(input, event) {
  // Picking a suggestion is no typing.
  if (!event.inputType || event.inputType === "insertReplacementText") return adoptFromHub();
  suggesting.abort();
  const { signal } = (suggesting = new AbortController());
  setTimeout(async () => {
    const ids = signal.aborted ? [] : await suggest({ query: input.value, hub: byId("target-hub").value, signal });
    if (!signal.aborted) byId("target-suggestions").replaceChildren(...ids.map((id) => new Option(id)));
  }, SUGGEST_AFTER_MS);
}

function showTarget({ target, note }) {
  byId("target-use-text").hidden = texts["form.pasted"] !== "" || !texts["target-text"].trim();
  if (note) {
    setText(byId("target-note"), note);
    focusMissingNumber();
  }
  if (!target) return;
  byId("target-preset").value = target.preset;
  if (JSON.stringify(target) === JSON.stringify(shownTarget)) return;
  shownTarget = target;
  setText(byId("target-title"), target.name);
  setText(byId("target-summary"), target.summary);
  setText(byId("target-params"), target.exact_count);
  Object.assign(byId("target-certainty"), { textContent: target.certainty, className: `certainty ${target.certainty.replaceAll(" ", "-")}` });
  byId("target-assumptions").replaceChildren(
    ...target.assumptions.map((textContent) => Object.assign(document.createElement("li"), { textContent })),
  );
}

export function setUpTarget() {
  on("change", "#target-preset", ({ value }) => {
    dropPendingTarget();
    submit({ preset: value }, Symbol());
  });
  on("input", "[data-typed]", dropPendingTarget);
  on("click", "#target-use-text", () => {
    dropPendingTarget();
    byId("target-text").focus();
    applyChanges({ "target-text": texts["target-text"] });
  });
  on("input", "#target-model", offerSuggestions);
  on("keydown", "#target-model, #target-token", (_, event) => event.key === "Enter" && adoptFromHub());
  on("click", "#target-fetch", adoptFromHub);
  setUpTokenField(byId("target-hub"), byId("target-token"));
  followAddress(byId("target-model"), byId("target-hub"));
  on("click", "#target-paste-instead", () => {
    keepText("target-tab", "paste");
    byId("target-text").focus();
  });
  on("click", "#target-cancel", () => {
    dropPendingTarget();
    setText(byId("target-note"), "Cancelled. The target is unchanged.");
    card.querySelector("[name=source]:checked").focus();
  });
  onFilesPicked("#target-file", adoptFiles);
  onDrop("#card-target", adoptFiles);
  document.addEventListener("dspark:opening", dropPendingTarget);
  document.addEventListener("dspark:answered", ({ detail }) => showTarget(detail));
}
