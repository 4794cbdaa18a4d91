// Checks that both forms of boundary.hemi behave alike: node boundary.mjs MODULE.wasm MODULE.mjs.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const wasm = new WebAssembly.Module(readFileSync(process.argv[2]));
const { instantiate } = await import(pathToFileURL(process.argv[3]).href);
const BASE = 0x110000;

const keys = [(imports) => new WebAssembly.Instance(wasm, imports).exports, instantiate].map((make) => {
  assert.throws(() => make({ env: {} }), /report/);
  const heap = () => new DataView(exports.memory.buffer);
  const env = {
    base: BASE,
    report(...args) {
      assert.deepEqual(args, [-(2n ** 63n), 0x4000, -2]);
      return 0.1;
    },
    log(fixed, rest) {
      const args = [heap().getInt32(rest, true), heap().getFloat64(rest + 8, true), heap().getInt32(rest + 16, true)];
      assert.deepEqual(args, [1, 2.5, exports.started.value]);
      return fixed + 1;
    },
  };
  const exports = make({ env });
  assert.ok(exports.__heap_base.value <= BASE && BASE < exports.memory.buffer.byteLength);
  const pages = exports.memory.buffer.byteLength / 0x10000;
  assert.equal(exports.memory.grow(2), pages);
  assert.equal(heap().getInt32(exports.started, true), 7);
  assert.deepEqual(exports.forward(2n ** 63n - 1n, 0x3c00), [Math.fround(0.1), -(2n ** 63n), 0x4000, 1]);
  heap().setInt32(BASE + 4, 41, true);
  assert.equal(exports.linked(), 42);
  assert.equal(exports.count(1_000_000, 0), 2_000_000);
  assert.throws(() => exports.stop());
  assert.equal(exports["__proto__"](), 1);
  assert.equal(exports['"}); throw 1; /* </script>\n'](), 2);
  assert.equal(exports.Math(2 ** 24, 1), 2 ** 24);
  exports.__wasm_call_dtors();
  assert.equal(heap().getInt32(exports.started, true), -1);
  return Object.keys(exports);
});
assert.deepEqual(keys[0], keys[1]);
