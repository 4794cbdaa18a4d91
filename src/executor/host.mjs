// Makes an executor's calls in a WebAssembly or JavaScript module: node host.mjs MODULE IMAGE BASE.
// The image holds the frames and arrays from the base on, and is replaced by what the calls leave there.

import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [modulePath, imagePath, baseText] = process.argv.slice(2);
const base = Number(baseText);

// The C functions whose results are the same in every library, for doubles and floats alike.
const exact = {
  ceil: Math.ceil,
  floor: Math.floor,
  fmod: (a, b) => a % b,
  nearbyint: (x) => (Math.abs(x) < 2 ** 52 ? Math.sign(x) * (Math.abs(x) + 2 ** 52 - 2 ** 52) : x),
  sqrt: Math.sqrt,
  trunc: Math.trunc,
};
const library = {
  ...exact,
  ...Object.fromEntries(Object.entries(exact).map(([name, compute]) => [`${name}f`, compute])),
  abort() {
    throw new Error("the program called abort");
  },
};
const missing = (name) => () => {
  throw new Error(`the executor does not supply ${name}`);
};
const imports = { env: new Proxy(library, { get: (_, name) => (Object.hasOwn(library, name) ? library[name] : missing(name)) }) };

const exports = modulePath.endsWith(".wasm")
  ? (await WebAssembly.instantiate(readFileSync(modulePath), imports)).instance.exports
  : (await import(pathToFileURL(modulePath).href)).instantiate(imports);
if (exports.__heap_base.value > base) throw new Error("the module has too much data for the executor");

const image = readFileSync(imagePath);
exports.memory.grow(Math.ceil((base + image.length - exports.memory.buffer.byteLength) / 0x10000));
const memory = new Uint8Array(exports.memory.buffer, base, image.length);
memory.set(image);
exports.hemi_run_frames(base);
writeFileSync(imagePath, memory);
