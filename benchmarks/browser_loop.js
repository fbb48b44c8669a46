// A Worker that calls a model in a plain loop, with none of edgegauge's code.

let call;

async function load({ base, runtime, model, shape }) {
  const count = shape.reduce((product, size) => product * size);
  const values = Float32Array.from({ length: count }, Math.random);
  if (runtime === "onnxruntime-web") {
    const ort = await import(`${base}packages/onnxruntime-web/dist/ort.wasm.min.mjs`);
    ort.env.wasm.numThreads = 1;
    const session = await ort.InferenceSession.create(model);
    const feeds = { [session.inputNames[0]]: new ort.Tensor("float32", values, shape) };
    return () => session.run(feeds);
  }
  const folder = `${base}packages/@litertjs/core/`;
  const lite = await import(`${folder}dist/index.js`);
  self.Module = { locateFile: (name) => `${folder}wasm/${name}` };
  await lite.loadLiteRt(`${folder}wasm/`);
  const options = { accelerator: "wasm", cpuOptions: { numThreads: 1 } };
  const compiled = await lite.loadAndCompile(model, options);
  return async () => {
    const input = new lite.Tensor(values, shape);
    const [output] = await compiled.run([input]);
    await output.data();
    input.delete();
    output.delete();
  };
}

self.onmessage = async ({ data }) => {
  call ??= await load(data);
  const times = [];
  // The message that loads it warms it up.
  const end = data.calls ? 0 : performance.now() + 1000;
  while (times.length < data.calls || performance.now() < end) {
    const start = performance.now();
    await call();
    times.push(performance.now() - start);
  }
  postMessage(times);
};
