// Waits for a data set or a tokenizer. All that reads them loads with the first file.
import { onDrop, onFilesPicked } from "./drops.js";

async function take(found) {
  const { takeFiles } = await import("./data/panel.js");
  takeFiles(found.sort(([one], [other]) => (one < other ? -1 : 1)).map(([, file]) => file));
}

export function setUpData() {
  onFilesPicked("#data-files", take);
  onDrop(".card:has(#data-set)", take);
}
