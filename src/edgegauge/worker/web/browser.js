// What a page can find out about its browser and its device.

const TICKS = 20;
const MAX_SEARCH_MS = 300;

/** @returns {Promise<string | null>} */
export async function gpuName() {
  const gpu = /** @type {any} */ (navigator).gpu;
  // The one that both runtimes are told to take.
  const adapter = await gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) return null;
  const { vendor, architecture, description, isFallbackAdapter } = adapter.info ?? {};
  const name = description || [vendor, architecture].filter(Boolean).join(" ") || "unnamed";
  return isFallbackAdapter || adapter.isFallbackAdapter ? `software adapter ${name}` : name;
}

function timerStepNs() {
  const started = performance.now();
  let step = Infinity;
  for (let ticks = 0, last = started; ticks < TICKS && last < started + MAX_SEARCH_MS; ) {
    const now = performance.now();
    if (now > last) {
      step = Math.min(step, now - last);
      last = now;
      ticks++;
    }
  }
  return Math.max(1, Math.round(step * 1e3)) * 1e3;
}

export async function describeBrowser() {
  const hints = /** @type {any} */ (navigator).userAgentData;
  const details = await hints?.getHighEntropyValues(["model"]).catch(() => null);
  return {
    user_agent: navigator.userAgent,
    model: details?.model || null,
    cores: navigator.hardwareConcurrency || 1,
    adapter: await gpuName().catch(() => null),
    timer_step_ns: timerStepNs(),
    has_threads: self.crossOriginIsolated === true && typeof SharedArrayBuffer !== "undefined",
  };
}
