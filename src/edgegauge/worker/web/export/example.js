// Runs the model in this folder, with the settings in job.json, which it was measured with.

import { makeHost } from "./host.js";
import { decode } from "./tensors.js";

const SHOWN = 5;
// Resizing may round an opaque pixel down.
const OPAQUE = 250;
/** @type {Record<string, string>} */
const NPY_KINDS = { f: "float", i: "int", u: "uint" };

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} address */
async function fetchFile(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(`${address} is missing`);
  return response.blob();
}

/** @type {Exported} */
const { job, script, inputs, image, classes } = await (await fetch("job.json")).json();

/**
 * @param {Blob} file
 * @param {ImageInput} steps
 * @param {Described} port
 * @returns {Promise<Tensor>}
 */
async function readImage(file, steps, port) {
  const { width, height, channels, scale, offset } = steps;
  const bitmap = await createImageBitmap(file, { colorSpaceConversion: "none" });
  let [across, down] = [steps.crop * bitmap.width, steps.crop * bitmap.height];
  if (steps.keeps_proportions) {
    const ratio = Math.min(across / width, down / height);
    [across, down] = [ratio * width, ratio * height];
  }
  const [left, top] = [(bitmap.width - across) / 2, (bitmap.height - down) / 2];
  const canvas = /** @type {OffscreenCanvasRenderingContext2D} */ (
    new OffscreenCanvas(width, height).getContext("2d")
  );
  canvas.imageSmoothingQuality = "high";
  canvas.drawImage(bitmap, left, top, across, down, 0, 0, width, height);
  const pixels = canvas.getImageData(0, 0, width, height).data;
  // The model was measured on colours without their alpha, and a canvas has blended it in.
  if (pixels.some((value, at) => at % 4 === 3 && value < OPAQUE)) {
    throw new Error("A page cannot read the colours under transparency. Save the image without it");
  }
  const count = width * height;
  const values = new Float32Array(count * channels.length);
  for (let pixel = 0; pixel < count; pixel++) {
    const [red, green, blue] = pixels.subarray(4 * pixel, 4 * pixel + 3);
    for (const [n, [r, g, b]] of channels.entries()) {
      const place = steps.is_planar ? n * count + pixel : pixel * channels.length + n;
      values[place] = (r * red + g * green + b * blue) * scale[n] + offset[n];
    }
  }
  if (port.dtype === "float32") return { ...port, data: values };
  return { ...port, data: new Uint8Array(Uint8ClampedArray.from(values).buffer) };
}

/**
 * @param {Blob} file
 * @param {Described} port
 * @returns {Promise<Tensor>}
 */
async function readNpy(file, port) {
  const content = await file.arrayBuffer();
  const end = 10 + new DataView(content).getUint16(8, true);
  const header = new TextDecoder().decode(content.slice(10, end));
  const found = /'descr': '[<|](\w)(\d)', 'fortran_order': False, 'shape': \((.*?)\)/.exec(header);
  const dtype = found && (found[1] === "b" ? "bool" : NPY_KINDS[found[1]] + 8 * Number(found[2]));
  if (!found || dtype !== port.dtype) {
    throw new Error(`${port.name} takes an .npy file of ${port.dtype}, in C order`);
  }
  const shape = (found[3].match(/\d+/g) ?? []).map(Number);
  return { ...port, shape, data: decode(dtype, content.slice(end)) };
}

/** @param {Tensor[]} outputs */
function describe(outputs) {
  /** @param {Tensor} tensor */
  const valuesOf = (tensor) => /** @type {number[]} */ (/** @type {unknown} */ (tensor.data));
  const scores = outputs.find((each) => each.name === classes?.output);
  if (!(classes && scores)) {
    return outputs.map((y) => `${y.name} [${y.shape}]: ${valuesOf(y).slice(0, SHOWN).join(" ")}`);
  }
  const best = [...valuesOf(scores).entries()].sort((a, b) => b[1] - a[1]).slice(0, SHOWN);
  return best.map(([n, stored]) => {
    const score = (stored - classes.zero_point) * classes.scale;
    return JSON.stringify({ class: n, name: classes.names[n] || null, score });
  });
}

/** @param {() => Promise<void>} work */
async function reporting(work) {
  try {
    await work();
  } catch (error) {
    element("answer").textContent = "";
    element("status").textContent = String(error);
  }
}

await reporting(async () => {
  /** @type {RuntimeScript} */
  const runtime = await import(`./${script}`);
  const model = await (await runtime.start(job, makeHost(fetchFile)))();
  const { backend, threads } = model.placement;
  const ready = `Ready, on ${backend}${threads ? ` with threads=${threads}` : ""}.`;
  /** @type {Map<string, Tensor>} */
  const given = new Map();
  for (const port of inputs) {
    const label = element("inputs").appendChild(document.createElement("label"));
    label.textContent = `${port.name}, ${image ? "an image" : `${port.dtype}[${port.shape}]`} `;
    const chooser = label.appendChild(document.createElement("input"));
    Object.assign(chooser, { type: "file", accept: image ? "image/*" : ".npy" });
    chooser.onchange = () =>
      reporting(async () => {
        const file = chooser.files?.[0];
        if (!file) return;
        given.set(port.name, await (image ? readImage(file, image, port) : readNpy(file, port)));
        if (given.size < inputs.length) return;
        element("answer").textContent = describe(await model.run([...given.values()])).join("\n");
        element("status").textContent = ready;
      });
  }
  element("status").textContent = ready;
});
