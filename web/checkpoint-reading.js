// Brings Python the bytes that it asks for, from a hub or from local files, to read a model's config or headers.
import { endpoints, transfer } from "./hub.js";
import { call, cancel } from "./python.js";

const FILES_AT_ONCE = 4;
let lastJob = 0;

async function bringAll({ label, requests }, bring, job, { signal, onProgress }) {
  const queue = requests.entries();
  let done = 0;
  onProgress(label, done, requests.length);
  const work = async () => {
    for (const [index, request] of queue) {
      const brought = await bring(request, signal);
      signal.throwIfAborted();
      if (brought) await call("checkpoint.receive", { job, index, reply: brought.reply }, { bytes: brought.bytes });
      signal.throwIfAborted();
      onProgress(label, ++done, requests.length);
    }
  };
  await Promise.all(Array.from({ length: FILES_AT_ONCE }, work));
}

/** `bring` gives {reply, bytes} for one request, or nothing. */
async function read(begin, args, bring, { signal: cancelled, onProgress, ...purpose }) {
  const job = ++lastJob;
  const channel = `reading ${job}`;
  // One request's failure also ends the others.
  const ended = new AbortController();
  const signal = AbortSignal.any([cancelled, ended.signal]);
  signal.addEventListener("abort", () => cancel(channel));
  try {
    await call(begin, { job, ...purpose, ...args });
    for (;;) {
      signal.throwIfAborted();
      const step = await call("checkpoint.advance", { job }, { channel });
      if (!step.requests) return step;
      await bringAll(step, bring, job, { signal, onProgress });
      onProgress("Counting");
    }
  } finally {
    ended.abort();
    call("checkpoint.end", { job }).catch(reportError);
  }
}

/**
 * Gives Python's outcome. `options` has `signal`, `onProgress(label, done, total)`, and the `purpose` with what
 * Python needs for it. Rejects with a Refusal, or with an AbortError once `signal` aborts.
 */
export function readFromHub({ model, hub }, options) {
  const bring = (request, signal) => transfer(request, { signal });
  return read("checkpoint.begin_hub", { model, hub, endpoints }, bring, options);
}

/** The same for [path, File] pairs. */
export function readFiles(found, options) {
  const files = new Map(found);
  const [twice] = found.find(([path, file]) => files.get(path) !== file) ?? [];
  if (twice) throw new Error(`Two of these files are named ${twice}. Drop one at a time.`);
  const sizes = Object.fromEntries([...files].map(([path, file]) => [path, file.size]));
  const bring = async ({ path, start, keep_bytes }) =>
    files.has(path) && { bytes: new Uint8Array(await files.get(path).slice(start, start + keep_bytes).arrayBuffer()) };
  return read("checkpoint.begin_files", { sizes }, bring, options);
}
