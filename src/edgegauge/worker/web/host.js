// What a runtime's script gets, in a Worker that is measured and on an exported page alike.

import { gpuName } from "./browser.js";

const MAX_LOG_LINES = 4000;

export class Refusal extends Error {
  /**
   * @param {string} kind
   * @param {string} reason
   */
  constructor(kind, reason) {
    super(reason);
    this.kind = kind;
  }
}

/**
 * `used` gets the address of each file that the runtime asks for.
 * @param {(address: string) => Promise<Blob>} fetchFile
 * @param {Set<string>} [used]
 * @returns {Host}
 */
export function makeHost(fetchFile, used = new Set()) {
  return {
    log: [],
    script(address) {
      used.add(address);
      return new URL(address, import.meta.url).href;
    },
    file(address) {
      used.add(address);
      return fetchFile(address);
    },
    async gpu() {
      const name = await gpuName();
      if (name) return name;
      const cause = "gpu" in navigator ? "finds no WebGPU adapter" : "offers this page no WebGPU";
      throw new Refusal("fallback", `the browser ${cause}, so the model would have run on the CPU`);
    },
    refusal: (kind, reason) => new Refusal(kind, reason),
  };
}

/**
 * The runtimes say where the nodes went only on the console.
 * @param {string[]} log
 */
export function captureConsole(log) {
  for (const level of /** @type {const} */ (["debug", "info", "log", "warn", "error"])) {
    console[level] = (...parts) => {
      if (log.length < MAX_LOG_LINES) log.push(parts.join(" "));
    };
  }
}
