// A Worker's answers to requests, which are those of the Python worker. It decides nothing.

import { captureConsole, makeHost, Refusal } from "./host.js";
import { Loop, toNs } from "./loop.js";
import { bySample, pack, unpack } from "./tensors.js";

const MAX_LOG = 8000;

/** @type {Set<string>} */
const used = new Set();
/** @type {(address: string) => Promise<Blob>} */
let fetchFile;
const host = makeHost(async (address) => asOwnModule(await fetchFile(address)), used);
/** @type {RuntimeScript} */
let runtime;
/** @type {() => Promise<Model>} */
let loadModel;
/** @type {Loop} */
let loop;
/** @type {Tensor[][]} */
let samples = [];
/** @type {{stored: Stored[][], body: ArrayBuffer} | null} An application's calls, for turns. */
let recorded = null;

captureConsole(host.log);

/**
 * Workers of one page share the code that was compiled from equal bytes, so the second would load
 * three times as fast as a visitor's. An unused section with a random name makes the bytes differ.
 * @param {Blob} file
 */
function asOwnModule(file) {
  if (file.type !== "application/wasm") return file;
  const letters = crypto.getRandomValues(new Uint8Array(16)).map((byte) => 97 + (byte % 26));
  const section = Uint8Array.of(0, letters.length + 1, letters.length, ...letters);
  return new Blob([file.slice(0, 8), section, file.slice(8)], { type: file.type });
}

/** Loading again is the one way to forget all state. */
async function reset() {
  await loop.model.release();
  loop.model = await loadModel();
}

/**
 * @param {Order} order
 * @param {Blob} body
 */
const contentOf = async ({ file }, body) => (file ? await fetchFile(file) : body).arrayBuffer();

/** @type {Record<string, (order: Order, body: Blob) => Promise<Reply>>} */
const OPS = {
  async hello({ script }) {
    runtime = await import(new URL(script, import.meta.url).href);
    return {};
  },
  async inputs(order, body) {
    const content = await contentOf(order, body);
    samples = bySample(order.tensors).map((stored) => unpack(stored, content));
    recorded = null;
    return {};
  },
  async calls(order, body) {
    recorded = { stored: bySample(order.tensors), body: await contentOf(order, body) };
    return {};
  },
  async load({ job, counts_nodes }) {
    loadModel = await runtime.start(job, host);
    const start = performance.now();
    loop = new Loop(await loadModel());
    const times = [toNs(performance.now() - start)];
    const nodes = counts_nodes ? await loop.model.countNodes() : null;
    return { times, placement: loop.model.placement, nodes, files: [...used] };
  },
  async first() {
    // A replay times its first call with the others.
    return { times: recorded ? [] : [toNs(await loop.time(samples[0]))] };
  },
  async infer(order, body) {
    if (order.reset) await reset();
    await loop.time(samples[order.sample], order.steps);
    return OPS.outputs(order, body);
  },
  async outputs({ max_bytes }) {
    const packed = pack([loop.outputs]);
    return packed.body.size > max_bytes ? { output_bytes: packed.body.size } : packed;
  },
  async batch(order, body) {
    const content = await body.arrayBuffer();
    const times = [];
    const outputs = [];
    for (const stored of bySample(order.tensors)) {
      if (order.reset) await reset();
      times.push(toNs(await loop.time(unpack(stored, content))));
      outputs.push(loop.outputs);
    }
    return { times, ...pack(outputs) };
  },
  async turn({ sample, calls, step_ms }) {
    const start = performance.now();
    const times = recorded ? [] : await loop.timeCalls(samples[sample], calls, step_ms);
    while (recorded && times.length < calls) {
      const inputs = unpack(recorded.stored[sample + times.length], recorded.body);
      times.push(toNs(await loop.time(inputs)));
    }
    return { times, wall_ns: toNs(performance.now() - start) };
  },
  async paced({ frames, period_ns }) {
    return { times: await loop.timePaced(samples, frames, period_ns / 1e6) };
  },
};

/**
 * @param {Order} order
 * @param {Blob} body
 * @param {(address: string) => Promise<Blob>} fetchFromPage
 * @returns {Promise<Reply>}
 */
export async function answer(order, body, fetchFromPage) {
  fetchFile = fetchFromPage;
  try {
    return await OPS[order.op](order, body);
  } catch (error) {
    return {
      error: error instanceof Refusal ? error.kind : "failed",
      reason: (error instanceof Error ? error.message : String(error)).slice(0, MAX_LOG),
      stage: { hello: "import", load: "load" }[order.op] ?? "run",
      log: host.log.join("\n").slice(-MAX_LOG),
    };
  } finally {
    host.log.length = 0;
  }
}
