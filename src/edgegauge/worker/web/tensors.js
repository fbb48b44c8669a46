// Tensors as raw little-endian bytes. A string is a 32-bit length and its UTF-8.

import { Refusal } from "./host.js";

/** @type {Record<string, new (buffer: ArrayBuffer) => ArrayBufferView>} */
const ARRAYS = {
  bool: Uint8Array,
  uint8: Uint8Array,
  int8: Int8Array,
  uint16: Uint16Array,
  int16: Int16Array,
  uint32: Uint32Array,
  int32: Int32Array,
  uint64: BigUint64Array,
  int64: BigInt64Array,
  float16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
};

/**
 * @param {string} dtype
 * @param {ArrayBuffer} buffer
 */
export function decode(dtype, buffer) {
  if (dtype in ARRAYS) return new ARRAYS[dtype](buffer);
  if (dtype !== "string") throw new Refusal("unsupported", `a page has no arrays of ${dtype}`);
  const texts = [];
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  for (let at = 0; at < buffer.byteLength; ) {
    const size = new DataView(buffer).getUint32(at, true);
    texts.push(decoder.decode(new Uint8Array(buffer, at + 4, size)));
    at += 4 + size;
  }
  return texts;
}

/**
 * @param {Stored[]} stored Those of one sample.
 * @param {ArrayBuffer} body
 * @returns {Tensor[]}
 */
export function unpack(stored, body) {
  return stored.map(({ name, dtype, shape, offset, bytes }) => {
    return { name, dtype, shape, data: decode(dtype, body.slice(offset, offset + bytes)) };
  });
}

/**
 * @param {Stored[]} stored
 * @returns {Stored[][]}
 */
export function bySample(stored) {
  /** @type {Stored[][]} */
  const samples = [];
  for (const each of stored) {
    samples[each.sample] ??= [];
    samples[each.sample].push(each);
  }
  return samples;
}

/** @param {string} text */
function encodeText(text) {
  const bytes = new TextEncoder().encode(text);
  return [new Uint32Array([bytes.length]), bytes];
}

/**
 * @param {Tensor[][]} samples
 * @returns {{tensors: Stored[], body: Blob}}
 */
export function pack(samples) {
  /** @type {any[][]} */
  const parts = [];
  let end = 0;
  const tensors = samples.flatMap((each, sample) =>
    each.map(({ name, dtype, shape, data }) => {
      const own = Array.isArray(data) ? data.flatMap(encodeText) : [data];
      const bytes = own.reduce((sum, part) => sum + part.byteLength, 0);
      parts.push(own);
      end += bytes;
      return { name, dtype, shape, sample, offset: end - bytes, bytes };
    }),
  );
  return { tensors, body: new Blob(parts.flat()) };
}
