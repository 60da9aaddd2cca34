// Starts Pyodide from the parts that the page downloads, with the build's archives in place of its standard library.
import manifest from "./python/manifest.js";

const NEWLINE = 10;
const arrivals = {};
const parts = Object.fromEntries(
  Object.keys(manifest.downloads).map((name) => [name, new Promise((resolve) => (arrivals[name] = resolve))]),
);

export function receivePart(name, content) {
  arrivals[name](content);
}

/** Resolves to `begin(name, argsJson, bytes)`, which gives an iterator over a call's pieces. */
export async function bootPython(onRuntimeStarted) {
  // Global for the browser's console, the tests and the benchmark.
  const pyodide = self.pyodide = await startRuntime();
  unpack(await parts["modules.bin"], pyodide.FS);
  onRuntimeStarted();
  // Python remembers what its folders held before that archive.
  pyodide.pyimport("sys").path_importer_cache.clear();
  const { begin } = pyodide.pyimport("dspark_calc.page.worker");
  const toBytes = pyodide.runPython("lambda buffer: buffer.to_bytes()");
  return (name, args, bytes) => begin(name, args, bytes && toBytes(bytes));
}

async function startRuntime() {
  const [{ loadPyodide }, { default: createPyodideModule }] = await Promise.all([
    import("./python/pyodide.mjs"),
    import("./python/pyodide.asm.mjs"),
  ]);
  // Pyodide has no option for a compiled module, or for doing without a library zip, so both are slipped in here.
  const fetchFile = self.fetch;
  self.fetch = () => Promise.resolve(new Response());
  WebAssembly.instantiateStreaming = async (_response, imports) => {
    self.fetch = fetchFile;
    const module = await parts["pyodide.asm.wasm"];
    return { module, instance: await WebAssembly.instantiate(module, imports) };
  };
  return loadPyodide({
    indexURL: import.meta.resolve("./python/"),
    createPyodideModule,
    env: { PYTHONPATH: manifest.libraryRoot },
    lockFileContents: manifest.lock,
    fsInit: async (FS) => unpack(await parts["core.bin"], FS),
  });
}

/** An archive is a line of JSON with each file's path and size, then the files' contents. */
function unpack(buffer, FS) {
  const archive = new Uint8Array(buffer);
  let offset = archive.indexOf(NEWLINE) + 1;
  for (const [name, size] of JSON.parse(new TextDecoder().decode(archive.subarray(0, offset)))) {
    const path = `${manifest.libraryRoot}/${name}`;
    FS.mkdirTree(path.slice(0, path.lastIndexOf("/")));
    FS.writeFile(path, archive.subarray(offset, offset + size), { canOwn: true });
    offset += size;
  }
}
