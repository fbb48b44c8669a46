// ONNX Runtime Web, on WebAssembly or WebGPU.

const FOLDER = "packages/onnxruntime-web/dist/";
// The entry and the build for each backend. The `jsep` build has exhausted Safari's memory.
/** @type {Record<string, [string, string]>} */
const BUILDS = {
  wasm: ["ort.wasm.min.mjs", "ort-wasm-simd-threaded"],
  webgpu: ["ort.webgpu.min.mjs", "ort-wasm-simd-threaded.asyncify"],
};
const PLACED = /placed on \[(\w+)ExecutionProvider\]\. Number of nodes: (\d+)/g;
const VERBOSE = 0;

/** @type {RuntimeScript["start"]} */
export async function start(job, host) {
  const device = job.backend === "webgpu" ? await host.gpu() : undefined;
  const [entry, build] = BUILDS[job.backend];
  const ort = await import(host.script(FOLDER + entry));
  const wasm = URL.createObjectURL(await host.file(`${FOLDER}${build}.wasm`));
  ort.env.wasm.wasmPaths = { mjs: host.script(`${FOLDER}${build}.mjs`), wasm };
  ort.env.wasm.numThreads = device ? 1 : (job.threads ?? 0);
  ort.env.webgpu.powerPreference = "high-performance";

  /** @param {string} address */
  const read = async (address) => new Uint8Array(await (await host.file(address)).arrayBuffer());
  const bytes = await read(job.model);
  const externalData = [];
  for (const [path, address] of job.companions)
    externalData.push({ path, data: await read(address) });
  const level = job.options.optimize;
  const options = {
    // With "wasm" behind it, a failing WebGPU would only warn.
    executionProviders: [job.backend],
    graphOptimizationLevel: level === "off" ? "disabled" : level,
    externalData,
  };

  /** A verbose session would log every call, so the count comes from one of its own. */
  async function countNodes() {
    if (!device) return null;
    const verbose = { ...options, logSeverityLevel: VERBOSE };
    host.log.length = 0;
    await (await ort.InferenceSession.create(bytes, verbose)).release();
    const count = { delegated: 0, total: 0 };
    for (const [, provider, nodes] of host.log.join("\n").matchAll(PLACED)) {
      count.total += Number(nodes);
      if (provider !== "CPU") count.delegated += Number(nodes);
    }
    if (!count.total) throw new Error("ONNX Runtime did not say where the nodes run");
    return count;
  }

  return async () => {
    const session = await ort.InferenceSession.create(bytes, options);
    // Where threads are impossible, it has dropped to one by now.
    const threads = device ? undefined : ort.env.wasm.numThreads;
    return {
      placement: { backend: job.backend, precision: "fp32", threads, device },
      countNodes,
      release: () => session.release(),
      async run(inputs) {
        const feeds = inputs.map((x) => [x.name, new ort.Tensor(x.dtype, x.data, x.shape)]);
        const results = await session.run(Object.fromEntries(feeds));
        return job.outputs.map((name) => {
          const { type, dims, data } = results[name];
          return { name, dtype: type, shape: dims, data };
        });
      },
    };
  };
}
