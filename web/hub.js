// Moves bytes between a model hub and Python, which builds every address and words every failure.
import { keepText } from "./form.js";
import { call } from "./python.js";

const meta = document.querySelector('meta[name="hub-endpoints"]');
export const endpoints = meta ? JSON.parse(meta.content) : {};

/** Access tokens by hub, in memory only. It fires "change", so that every token field can show the same one. */
export const hubToken = new (class extends EventTarget {
  #tokens = new Map();

  get(hub) {
    return this.#tokens.get(hub) ?? "";
  }

  set(hub, token) {
    if (token.trim() === this.get(hub)) return;
    this.#tokens.set(hub, token.trim());
    this.dispatchEvent(new Event("change"));
  }
})();

async function readAtMost(body, skipBytes, keepBytes, onChunk) {
  const chunks = [];
  let size = -skipBytes;
  const reader = body?.getReader();
  while (reader && size < keepBytes) {
    const { done, value } = await reader.read();
    if (done) break;
    if (size + value.length > 0) chunks.push(value.subarray(Math.max(0, -size), keepBytes - size));
    size += value.length;
    onChunk();
  }
  return new Uint8Array(await new Blob(chunks).arrayBuffer());
}

async function attempt(url, request, token, signal) {
  const stop = new AbortController();
  let timer;
  const waitAgain = () => {
    clearTimeout(timer);
    timer = setTimeout(() => stop.abort(), request.timeout_seconds * 1000);
  };
  try {
    waitAgain();
    const { status, headers, body } = await fetch(url, {
      headers: { ...(token && { Authorization: `Bearer ${token}` }), ...(request.range && { Range: request.range }) },
      credentials: "omit",
      referrerPolicy: "no-referrer",
      cache: "no-store",
      signal: signal ? AbortSignal.any([signal, stop.signal]) : stop.signal,
    });
    // A server that ignores Range sends the file from its start.
    const bytes = await readAtMost(body, status === 200 ? request.start ?? 0 : 0, request.keep_bytes, waitAgain);
    const type = headers.get("Content-Type") ?? "";
    const isWrongRoute = status === 200 ? type.includes("html") : status === 404 && !type.includes("json");
    return { reply: { status, error_code: headers.get("X-Error-Code") }, bytes, isWrongRoute };
  } catch {
    signal?.throwIfAborted();
    return failed(stop.signal.aborted ? "timed_out" : "offline");
  } finally {
    clearTimeout(timer);
    // Hangs up on a server that ignored Range and is still sending weights.
    stop.abort();
  }
}

const failed = (failure) => ({ reply: { failure }, bytes: new Uint8Array(), isWrongRoute: failure === "offline" });

/**
 * Fetch what Python asked for, with the token of that request's own hub. Gives {reply, bytes} whatever the hub does,
 * and rejects only when `signal` aborts.
 */
export async function transfer(request, { signal, token = hubToken.get(request.hub) } = {}) {
  signal?.throwIfAborted();
  if (/[^!-~]/.test(token)) return failed("bad_token");
  const first = await attempt(request.url, request, token, signal);
  if (!(first.isWrongRoute && request.other_url)) return first;
  const second = await attempt(request.other_url, request, token, signal);
  return second.isWrongRoute ? first : second;
}

/** `token` belongs to `hub`. A pasted address that names another hub gets that hub's token, or none. */
async function ask(name, args, { token, signal }) {
  const request = await call(name, { ...args, endpoints });
  return transfer(request, { signal, token: request.hub === args.hub ? token?.trim() : undefined });
}

/** One whole file's bytes, or null where the model has no such file. Rejects with a Refusal or an AbortError. */
export async function fetchFile({ model, hub, name, maxBytes, token, signal }) {
  try {
    const { reply, bytes } = await ask("hub.file_request", { model, hub, name, max_bytes: maxBytes }, { token, signal });
    return (await call("hub.file_reply", { model, hub, name, reply }, { bytes: bytes.slice(0, 4096) })) ? bytes : null;
  } finally {
    signal?.throwIfAborted();
  }
}

/** Keeps the select, and so the token field beside it, on the hub of a pasted address for as long as that stands. */
export function followAddress(input, hubSelect) {
  let chosenHub = null;
  const select = (hub) => keepText(hubSelect.dataset.kept, hub);
  hubSelect.addEventListener("input", () => (chosenHub = null));
  input.addEventListener("input", async () => {
    const model = input.value;
    if (!/[.:][^/]*\/.*\//.test(model)) {
      if (chosenHub) select(chosenHub);
      chosenHub = null;
      return;
    }
    const place = await call("hub.locate", { model, hub: hubSelect.value }).catch(() => null);
    if (!place || place.hub === hubSelect.value || input.value !== model) return;
    chosenHub ??= hubSelect.value;
    select(place.hub);
  });
}

/** The hub's own parameter total, or null. Never rejects. */
export async function fetchTotal({ model, hub, token, signal }) {
  try {
    const { bytes } = await ask("hub.total_request", { model, hub }, { token, signal });
    const total = await call("hub.total_reply", { model, hub }, { bytes });
    return signal?.aborted ? null : total;
  } catch {
    return null;
  }
}

/** Ids that match what was typed, or none. Never rejects. */
export async function suggest({ query, hub, signal }) {
  try {
    const { bytes } = await ask("hub.search_request", { query, hub }, { token: "", signal });
    const ids = await call("hub.search_reply", { hub }, { bytes });
    return signal?.aborted ? [] : ids;
  } catch {
    return [];
  }
}
