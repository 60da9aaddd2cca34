// Links, exports and code that leave the page. Only the link does while the answer is out of date.
import { byId, copy, download, on, showFailure, toast } from "./dom.js";
import { answered, refuseIfStale } from "./form.js";
import { currentLink } from "./history.js";
import { call } from "./python.js";
import { texts } from "./state.js";

const wholeLink = () => new URL(currentLink(), location.href).href;

function onClickIfCurrent(selector, handler) {
  on("click", selector, async (button) => (await refuseIfStale()) || handler(button));
}

/** An edit that was on its way may have replaced the block, or left it waiting to be redone. */
function withCode(button, handler) {
  const block = button.closest(".code");
  if (!block?.isConnected || block.closest("[aria-busy]")) return toast("This is being redone. Try again in a moment.");
  handler(block.querySelector("code").textContent, block.dataset.file);
}

async function exportAs({ export: kind, file }) {
  const page_address = location.href.split("#")[0];
  download(file, await call("page.export", { values: texts, kind, page_address }));
}

export function setUpSharing() {
  on("click", "#copy-link", async (button) => {
    await answered();
    copy(wholeLink(), button);
  });
  addEventListener("beforeprint", () => {
    Object.assign(byId("printed-link").lastElementChild, { href: wholeLink(), textContent: wholeLink() });
  });
  onClickIfCurrent("[data-export]", ({ dataset }) => exportAs(dataset).catch(showFailure));
  onClickIfCurrent("[data-copies]", (button) => withCode(button, (text) => copy(text, button)));
  onClickIfCurrent("[data-downloads]", (button) => withCode(button, (text, file) => download(file, text)));
}
