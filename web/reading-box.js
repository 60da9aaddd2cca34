// A part of the form that reads files or a hub: its progress, its outcome and its Cancel button.
import { byId, setText } from "./dom.js";

export class ReadingBox {
  #reading = new AbortController();

  constructor(id) {
    this.id = id;
    this.part("cancel").addEventListener("click", () => this.stop("Cancelled. Nothing has changed."));
    document.addEventListener("dspark:opening", () => this.stop());
  }

  part(name) {
    return byId(`${this.id}-${name}`);
  }

  stop(status = "", problem = "") {
    this.#reading.abort();
    if (this.part("progress").contains(document.activeElement)) this.part("read").focus();
    this.part("progress").hidden = true;
    setText(this.part("status"), status);
    setText(this.part("problem"), problem);
  }

  #showProgress(label, done, total) {
    const bar = this.part("progress").firstElementChild;
    if (total > 1) bar.value = done / total;
    else bar.removeAttribute("value");
    this.part("progress").hidden = false;
    setText(this.part("status"), total > 1 ? `${label}: ${done} of ${total}` : `${label}…`);
  }

  /** Run `work` in place of any that is under way. It gets {signal, onProgress}, and gives the status to end with. */
  async run(work) {
    this.stop();
    const { signal } = (this.#reading = new AbortController());
    const onProgress = (...progress) => signal.aborted || this.#showProgress(...progress);
    try {
      onProgress("Looking for the files");
      const status = await work({ signal, onProgress });
      if (!signal.aborted) this.stop(status);
    } catch (error) {
      if (!signal.aborted) this.stop("", error.message);
    }
  }
}
