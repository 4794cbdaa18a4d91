// The helpers of a generated module. Each `//@` line starts a piece, which a module gets if it uses the names there.

//@ scratch
const scratch = new DataView(new ArrayBuffer(8));

//@ f16round
const f16round = Math.f16round ?? ((x) => {
  const magnitude = Math.abs(x);
  if (!(magnitude < 65520)) return x * Infinity;
  // The last place of a double 2^42 times as large is that of an f16, so adding one rounds.
  scratch.setFloat64(0, Math.max(magnitude, 2 ** -14) * 2 ** 42);
  scratch.setInt32(0, scratch.getInt32(0) & 0x7ff00000);
  scratch.setInt32(4, 0);
  const anchor = scratch.getFloat64(0);
  return Math.sign(x) * (magnitude + anchor - anchor);
});

//@ ExactNaN
/** A NaN whose bits must last, as a number's do not. Arithmetic takes it for NaN. */
class ExactNaN {
  constructor(negative, fraction) {
    this.negative = negative;
    this.fraction = fraction;
  }
  valueOf() {
    return NaN;
  }
}

//@ negate
function negate(x) {
  return x === +x ? -x : new ExactNaN(!x.negative, x.fraction);
}

//@ absolute
function absolute(x) {
  return x === +x ? Math.abs(x) : new ExactNaN(false, x.fraction);
}

//@ f32FromBits
function f32FromBits(bits) {
  scratch.setInt32(0, bits);
  const x = scratch.getFloat32(0);
  return x === x ? x : new ExactNaN(bits < 0, bits & 0x7fffff);
}

//@ f32Bits
function f32Bits(x) {
  if (x !== +x) return (x.negative ? -0x800000 : 0x7f800000) | (x.fraction ?? 0x400000);
  scratch.setFloat32(0, x);
  return scratch.getInt32(0);
}

//@ f64FromBits
function f64FromBits(bits) {
  scratch.setBigInt64(0, bits);
  const x = scratch.getFloat64(0);
  return x === x ? x : new ExactNaN(bits < 0n, BigInt.asUintN(52, bits));
}

//@ f64Bits
function f64Bits(x) {
  if (x !== +x) return ((x.negative ? -1n : 0x7ffn) << 52n) | (x.fraction ?? 1n << 51n);
  scratch.setFloat64(0, x);
  return scratch.getBigInt64(0);
}

//@ f16FromBits
function f16FromBits(bits) {
  const negative = (bits & 0x8000) !== 0;
  const code = bits & 0x7fff;
  if (code > 0x7c00) return new ExactNaN(negative, code & 0x3ff);
  const magnitude = code === 0x7c00 ? Infinity : code < 0x400 ? code * 2 ** -24 : f32FromBits((code + 0x1c000) << 13);
  return negative ? -magnitude : magnitude;
}

//@ f16Bits
function f16Bits(x) {
  if (x !== +x) return (x.negative ? 0xfc00 : 0x7c00) | (x.fraction ?? 0x200);
  const magnitude = Math.abs(x);
  const code = magnitude < 2 ** -14 ? magnitude * 2 ** 24 : Math.min((f32Bits(magnitude) >> 13) - 0x1c000, 0x7c00);
  return ((f32Bits(x) >>> 16) & 0x8000) | code;
}

//@ loadF32
function loadF32(heap, address) {
  const x = heap.getFloat32(address, true);
  return x === x ? x : f32FromBits(heap.getInt32(address, true));
}

//@ storeF32
function storeF32(heap, address, x) {
  if (x === +x) heap.setFloat32(address, x, true);
  else heap.setInt32(address, f32Bits(x), true);
}

//@ loadF64
function loadF64(heap, address) {
  const x = heap.getFloat64(address, true);
  return x === x ? x : f64FromBits(heap.getBigInt64(address, true));
}

//@ storeF64
function storeF64(heap, address, x) {
  if (x === +x) heap.setFloat64(address, x, true);
  else heap.setBigInt64(address, f64Bits(x), true);
}

//@ i64FromFloat
function i64FromFloat(x) {
  return Number.isFinite(x) ? BigInt.asIntN(64, BigInt(Math.trunc(x))) : 0n;
}

//@ tailCall finishTailCalls
// A function with a tail call has a `body`, which leaves that call to the loop around it.
let pendingCall;
function tailCall(callee, ...args) {
  pendingCall = () => (callee.body ?? callee)(...args);
  return tailCall;
}
function finishTailCalls(result) {
  while (result === tailCall) result = pendingCall();
  return result;
}

//@ decodeBase64
function decodeBase64(text) {
  return Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
}

//@ findImport
function findImport(imports, name, isFunction) {
  const found = imports.env?.[name];
  if (found === undefined || isFunction !== (typeof found === "function")) {
    throw new TypeError(`the import env.${name} must be ${isFunction ? "a function" : "an address"}`);
  }
  return found;
}

//@ createMemory
/** An object like a `WebAssembly.Memory`. `moved` is told of each new buffer. */
function createMemory(pages, moved) {
  let buffer = new ArrayBuffer(pages * 0x10000);
  moved(buffer);
  return {
    get buffer() {
      return buffer;
    },
    grow(more) {
      const old = new Uint8Array(buffer);
      const size = old.length + more * 0x10000;
      if (!Number.isInteger(more) || more < 0 || size >= 2 ** 31) {
        throw new RangeError(`the memory cannot grow by ${more} pages`);
      }
      buffer = new ArrayBuffer(size);
      new Uint8Array(buffer).set(old);
      moved(buffer);
      return old.length / 0x10000;
    },
  };
}
