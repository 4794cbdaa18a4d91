// Times the calls of calls.json in hemi.wasm and clang.wasm, which take turns: node race.mjs ROUNDS.
// It prints the least nanoseconds of CPU time that each took.

import { readFileSync } from "node:fs";
import { WASI } from "node:wasi";

const rounds = Number(process.argv[2]);
const PAGE = 4096;
// Arrays start so far apart within their pages, so that they do not share their low address bits.
const STAGGER = 320;
const BATCH_MICROSECONDS = 2000;

function prepare(file, { name, args }) {
  // The C library may bring imports with it, which no kernel calls.
  const imports = new WASI({ version: "preview1" }).getImportObject();
  const { exports } = new WebAssembly.Instance(new WebAssembly.Module(readFileSync(file)), imports);
  const values = args.map((arg, index) => {
    if (typeof arg === "number") return arg;
    const address = exports.memory.grow(1 + Math.ceil(arg.length / 0x10000)) * 0x10000 + ((index * STAGGER) % PAGE);
    new Uint8Array(exports.memory.buffer).set(arg, address);
    return address;
  });
  const kernel = exports[name].bind(null, ...values);
  return (count) => {
    const start = process.cpuUsage();
    for (let i = 0; i < count; i++) kernel();
    const { user, system } = process.cpuUsage(start);
    return user + system;
  };
}

function race(call) {
  const contestants = ["hemi.wasm", "clang.wasm"].map((file) => {
    const time = prepare(file, call);
    let count = 1;
    while (Math.min(time(count), time(count)) < BATCH_MICROSECONDS) count *= 2;
    return { time, count, best: Infinity };
  });
  for (let round = 0; round < rounds; round++) {
    for (const each of contestants) each.best = Math.min(each.best, (1000 * each.time(each.count)) / each.count);
  }
  return contestants.map(({ best }) => best);
}

console.log(JSON.stringify(JSON.parse(readFileSync("calls.json", "utf8")).map(race)));
