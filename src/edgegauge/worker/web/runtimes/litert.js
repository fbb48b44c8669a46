// LiteRT.js, on WebAssembly or WebGPU.

const FOLDER = "packages/@litertjs/core/";
const TYPES = ["float32", "int32", "uint8"];
const OR_ONNX = "or use -r onnxruntime-web";
const SPLIT = /(\d+|No) operations will run on the GPU, and (?:the remaining|all) (\d+) operations/;
const GPU_FAILED = /Restored original execution plan|failed to prepare/i;

/** @type {RuntimeScript["start"]} */
export async function start(job, host) {
  const device = job.backend === "webgpu" ? await host.gpu() : undefined;
  const lite = await import(host.script(`${FOLDER}dist/index.js`));
  host.script("packages/@litertjs/wasm-utils/dist/index.js");
  const isRecent = await lite.supportsFeature("relaxedSimd");
  const canThread = isRecent && (await lite.supportsFeature("threads"));
  const threads = canThread && !device && (job.threads ?? 1) > 1;
  // Without it, a model that WebGPU takes only in part cannot run.
  const jspi = isRecent && Boolean(device) && (await lite.supportsFeature("jspi"));
  const kind = threads ? "threaded_" : jspi ? "jspi_" : isRecent ? "" : "compat_";
  const build = `${FOLDER}wasm/litert_wasm_${kind}internal`;
  const loader = host.script(`${build}.js`);
  const wasm = URL.createObjectURL(await host.file(`${build}.wasm`));
  const bytes = new Uint8Array(await (await host.file(job.model)).arrayBuffer());
  const aliases = new Map(job.aliases);
  const precision = job.options.precision ?? "fp32";

  /**
   * A signature has its own names for the tensors, and its own order.
   * @param {{name: string}[]} details
   * @param {string} name
   */
  function placeOf(details, name) {
    const place = details.findIndex((each) => each.name === (aliases.get(name) ?? name));
    if (place < 0)
      throw host.refusal("unsupported", `LiteRT.js does not list the tensor "${name}"`);
    return place;
  }

  /** @param {unknown} error */
  function explain(error) {
    if (!(error instanceof TypeError)) throw error;
    const known = "as for the operator TFLite_Detection_PostProcess. Export the model without that";
    throw host.refusal("unsupported", `LiteRT.js cannot return its outputs, ${known}, ${OR_ONNX}`);
  }

  async function compile() {
    if (!lite.getGlobalLiteRtPromise()) {
      Object.assign(self, { Module: { locateFile: () => wasm, mainScriptUrlOrBlob: loader } });
      await lite.loadLiteRt(loader, { threads, jspi });
    }
    // It would wait for ever for more threads than its pool has.
    const most = threads ? lite.getGlobalLiteRt().liteRtWasm.getThreadCount() : 1;
    const cpuOptions = { numThreads: Math.min(job.threads ?? 1, most) };
    const options = { accelerator: job.backend, cpuOptions, gpuOptions: { precision } };
    try {
      return await lite.loadAndCompile(bytes, options);
    } catch (error) {
      if (!/Element type \w+ is not supported/.test(String(error))) throw error;
      const reason = `LiteRT.js takes and gives only ${TYPES.join(", ")}. Convert the model with float inputs and outputs, ${OR_ONNX}`;
      throw host.refusal("unsupported", reason);
    }
  }

  return async () => {
    const model = await compile();
    if (model.options.accelerator !== job.backend) {
      const reason =
        "WebGPU takes only a part, and without JSPI the model would have run on the CPU";
      throw host.refusal("declined", reason);
    }
    const log = host.log.join("\n");
    const [takes, gives] = [model.getInputDetails(), model.getOutputDetails()];
    const places = job.outputs.map((name) => placeOf(gives, name));
    return {
      placement: {
        backend: job.backend,
        precision,
        threads: device ? undefined : model.options.cpuOptions.numThreads,
        device,
      },
      async countNodes() {
        if (!device) return null;
        // It counts only what it splits, and calls a model on XNNPACK fully accelerated too.
        const [, gpu, cpu] = SPLIT.exec(log) ?? [];
        const delegated = Number(gpu) || 0;
        if (gpu && !GPU_FAILED.test(log)) return { delegated, total: delegated + Number(cpu) };
        const onGpu = lite.TensorBufferType.WEB_GPU_BUFFER_PACKED;
        if (gives[0].supportedBufferTypes.has(onGpu) && model.isFullyAccelerated) return null;
        throw host.refusal("declined", "WebGPU failed, so the model would have run on the CPU");
      },
      release: async () => model.delete(),
      async run(inputs) {
        const fed = [];
        for (const { name, data, shape } of inputs) {
          const place = placeOf(takes, name);
          const own = takes[place].shape;
          if (own.length !== shape.length || shape.some((size, axis) => size !== own[axis])) {
            throw host.refusal("unsupported", `LiteRT.js cannot resize "${name}" from [${own}]`);
          }
          fed[place] = new lite.Tensor(data, shape);
        }
        const results = await model.run(fed).catch(explain);
        const outputs = [];
        for (const [index, place] of places.entries()) {
          const { dtype, layout } = results[place].type;
          // On WebGPU, `run` has only queued the work.
          const data = await results[place].data();
          outputs.push({ name: job.outputs[index], dtype, shape: [...layout.dimensions], data });
        }
        for (const tensor of [...fed, ...results]) tensor.delete();
        return outputs;
      },
    };
  };
}
