// The Drafter view's two checkpoints: each is read from a hub or from files, and they can change places.
import { readFiles, readFromHub } from "./checkpoint-reading.js";
import { byId, download, on, setText, showFailure } from "./dom.js";
import { onDrop, onFilesPicked } from "./drops.js";
import { applyChanges, keepText, refuseIfStale } from "./form.js";
import { followAddress } from "./hub.js";
import { call } from "./python.js";
import { ReadingBox } from "./reading-box.js";
import { texts } from "./state.js";
import { setUpTokenField } from "./token-field.js";

const valueOf = (path) => texts[path];

class Slot extends ReadingBox {
  #shownRecord = "";

  constructor(id, purpose, path) {
    super(id);
    Object.assign(this, { purpose, path });
  }

  get record() {
    return valueOf(this.path);
  }

  #read(readFrom, source) {
    this.run(async (job) => {
      const beside = (this === first ? second : first).record;
      const { changes } = await readFrom(source, { purpose: this.purpose, beside, ...job });
      job.signal.throwIfAborted();
      await applyChanges(changes);
      return this === first ? "Read into the ledger." : "Read, and compared with the ledger.";
    });
  }

  readHub() {
    this.#read(readFromHub, { model: this.part("model").value, hub: byId("checkpoint-hub").value });
  }

  readLocal(found) {
    this.#read(readFiles, found);
  }

  /** A link's checkpoint is offered in the id field. The hub is asked only once the user presses Read. */
  showRecord() {
    if (this.record === this.#shownRecord) return;
    const { name: lastName = "" } = JSON.parse(this.#shownRecord || "{}");
    this.#shownRecord = this.record;
    const { name = "", hub } = JSON.parse(this.record || "{}");
    setText(this.part("name"), name);
    const isOnHub = [...byId("checkpoint-hub").options].some((option) => option.value === hub);
    if (!["", lastName].includes(this.part("model").value)) return;
    keepText(`${this.id}-model`, isOnHub ? name : "");
    if (isOnHub) keepText("checkpoint-hub", hub);
  }
}

const first = new Slot("checkpoint", "first", "ledger.checkpoint");
const second = new Slot("second-checkpoint", "second", "ledger.second_checkpoint");
const slots = [first, second];
const isComparing = () => valueOf("ledger.compare_with") === "checkpoint";

function showSlots() {
  for (const slot of slots) slot.showRecord();
  second.part("slot").hidden = !isComparing();
  byId("checkpoint-compare").hidden = isComparing();
  const holdsBoth = first.record && second.record && valueOf("ledger.source") === "checkpoint";
  byId("checkpoint-swap").hidden = !(isComparing() && holdsBoth);
}

/** A drop beside both zones goes to the second checkpoint while the page is waiting for one. */
function slotFor(element) {
  const waiting = isComparing() && !second.record ? second : first;
  return slots.find((slot) => slot.part("slot").contains(element)) ?? waiting;
}

function swap() {
  for (const slot of slots) slot.stop();
  applyChanges({ [first.path]: second.record, [second.path]: first.record });
}

async function exportLedger(kind) {
  if (await refuseIfStale()) return;
  download(`ledger.${kind}`, await call("checkpoint.export", { values: texts, kind }));
}

export function setUpCheckpoint() {
  on("click", ".checkpoint-slot .primary", (button) => slotFor(button).readHub());
  on("keydown", ".checkpoint-slot [type=text], #checkpoint-token", (input, { key }) => {
    if (key === "Enter") slotFor(input).readHub();
  });
  const readLocal = (found, element) => slotFor(element).readLocal(found);
  onFilesPicked(".checkpoint-slot [type=file]", readLocal);
  onDrop("#card-ledger, html[data-view=drafter] :is(#answer, #sections)", readLocal);
  on("click", "#checkpoint-swap", swap);
  on("click", "#checkpoint-compare", async () => {
    await applyChanges({ "ledger.compare_with": "checkpoint" });
    second.part("model").focus();
  });
  setUpTokenField(byId("checkpoint-hub"), byId("checkpoint-token"));
  for (const slot of slots) followAddress(slot.part("model"), byId("checkpoint-hub"));
  // A slow reading must not overwrite a newer choice.
  on("input", "[name='ledger.source']", ({ value }) => value !== "checkpoint" && first.stop());
  on("input", "[name='ledger.compare_with']", ({ value }) => value !== "checkpoint" && second.stop());
  on("click", "[data-exports-ledger]", ({ dataset }) => exportLedger(dataset.exportsLedger).catch(showFailure));
  document.addEventListener("dspark:answered", showSlots);
}
