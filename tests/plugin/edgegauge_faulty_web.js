// More calls than a check makes.
const STALLS_AT = 25;

export async function start(job, host) {
  const ort = await import(host.script("packages/onnxruntime-web/dist/ort.wasm.min.mjs"));
  const bytes = new Uint8Array(await (await host.file(job.model)).arrayBuffer());
  const fault = job.options.fault;
  let calls = 0;
  ort.env.wasm.numThreads = 1;
  return async () => {
    const session = await ort.InferenceSession.create(bytes);
    return {
      placement: { backend: "wasm", precision: "fp32", threads: 1 },
      countNodes: async () => null,
      release: () => session.release(),
      async run([{ name, dtype, data, shape }]) {
        if (fault === "stall" && ++calls >= STALLS_AT) {
          new BroadcastChannel("faults").postMessage("stalled");
          await new Promise(() => {});
        }
        const [output] = job.outputs;
        const result = (await session.run({ [name]: new ort.Tensor(dtype, data, shape) }))[output];
        if (fault === "wrong") result.data.reverse();
        const dims = fault === "shape" ? [2 ** 40] : result.dims;
        const type = fault === "type" ? "object" : result.type;
        return [{ name: output, dtype: type, shape: dims, data: result.data }];
      },
    };
  };
}
