// Adds drafters to the options: by id, from files, or all that a search of the hub finds for the target.
import { readFiles, readFromHub } from "./checkpoint-reading.js";
import { on } from "./dom.js";
import { onDrop, onFilesPicked } from "./drops.js";
import { applyChanges } from "./form.js";
import { endpoints, transfer } from "./hub.js";
import { call, Refusal } from "./python.js";
import { ReadingBox } from "./reading-box.js";
import { texts } from "./state.js";

const ADDED = "ledger.added";
const box = new ReadingBox("add-drafter");
const added = () => JSON.parse(texts[ADDED] || "{}");
const hub = () => texts["target-hub"] ?? "huggingface";
let shownText = "";

function add(readFrom, source) {
  box.run(async (job) => {
    const { changes, note } = await readFrom(source, { purpose: "added", values: texts, ...job });
    job.signal.throwIfAborted();
    await applyChanges(changes);
    return note;
  });
}

async function idsOnHub(model, signal) {
  const requests = await call("hub.drafters_requests", { model, hub: hub(), endpoints });
  const replies = await Promise.all(requests.map((request) => transfer(request, { signal })));
  const bodies = replies.filter(({ reply }) => reply.status === 200).map(({ bytes }) => new TextDecoder().decode(bytes));
  if (bodies.length === 0) throw new Error("The hub did not answer the search. Try again, or add a drafter by its id.");
  return call("hub.drafters_reply", { model, replies: bodies });
}

async function search({ signal, onProgress }) {
  const model = [texts["target.base"], texts["target.shape_of"]].find((id) => id.includes("/")) ?? texts["target.name"];
  if (!model.trim()) throw new Error("The search goes by the model's name. Enter it under Target, in More.");
  onProgress(`Searching for drafters of ${model}`);
  const ids = await idsOnHub(model, signal);
  const before = Object.keys(added()).length;
  const found = {};
  let unread = 0;
  for (const [index, id] of ids.entries()) {
    onProgress("Checking their shapes", index, ids.length);
    try {
      const options = { purpose: "found", values: { ...texts, ...found }, signal, onProgress() {} };
      Object.assign(found, (await readFromHub({ model: id, hub: hub() }, options)).changes);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      unread++;
    }
  }
  if (ids.length === 0) return `The hub lists no drafter named for ${model}.`;
  signal.throwIfAborted();
  await applyChanges(found);
  const count = Object.keys(added()).length - before;
  return `Found ${ids.length}, and added ${count} that fit and are new.${unread ? ` ${unread} could not be read.` : ""}`;
}

function remove(id) {
  box.stop(`Removed ${id}.`);
  const { [id]: _, ...rest } = added();
  applyChanges({ [ADDED]: JSON.stringify(rest), ...(texts["serving.drafter"] === id && { "serving.drafter": "auto" }) });
  box.part("model").focus();
}

function showAdded() {
  if (texts[ADDED] === shownText) return;
  shownText = texts[ADDED];
  box.part("list").replaceChildren(...Object.keys(added()).map((id) => {
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Remove", value: id });
    button.ariaLabel = `Remove ${id}`;
    const row = document.createElement("li");
    row.append(Object.assign(document.createElement("span"), { textContent: id }), button);
    return row;
  }));
}

export function setUpDrafters() {
  const addById = () => add(readFromHub, { model: box.part("model").value, hub: hub() });
  const addFiles = (found) => add(readFiles, found);
  on("click", "#add-drafter-read", addById);
  on("keydown", "#add-drafter-model", (_, { key }) => key === "Enter" && addById());
  on("click", "#add-drafter-search", () => box.run(search));
  on("click", "#add-drafter-list button", ({ value }) => remove(value));
  onFilesPicked("#add-drafter [type=file]", addFiles);
  onDrop("#add-drafter", addFiles);
  document.addEventListener("dspark:answered", showAdded);
}
