// Takes the host's requests one at a time, and reports whether this tab is alive and in front.

import { describeBrowser } from "./browser.js";
import { keepAwake, say, show } from "./display.js";
import { obey, stopAll, takeLastTurn } from "./supervisor.js";

const RETRY_MS = 1000;
const MAX_FAILURES = 120;
const page = crypto.getRandomValues(new Uint32Array(2)).join("-");
let hasEnded = false;

/**
 * A message is the length of its header, the header as JSON, and a body.
 * @param {string} route
 * @param {object} header
 * @param {Blob} [body]
 * @returns {Promise<[any, Blob]>}
 */
async function post(route, header, body = new Blob()) {
  const text = new Blob([JSON.stringify({ ...header, page })]);
  const message = new Blob([new Uint32Array([text.size]), text, body]);
  for (let failures = 0; failures < MAX_FAILURES && !hasEnded; failures++) {
    let response;
    let answer;
    try {
      response = await fetch(route, { method: "POST", body: message });
      answer = await response.arrayBuffer();
    } catch {
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      continue;
    }
    const decoder = new TextDecoder();
    if (!response.ok) throw new Error(decoder.decode(answer));
    const size = new DataView(answer).getUint32(0, true);
    const rest = new Blob([new Uint8Array(answer, 4 + size)]);
    return [JSON.parse(decoder.decode(new Uint8Array(answer, 4, size))), rest];
  }
  throw new Error("The computer that measures no longer answers.");
}

/** The host holds this request, and so notices at once when the tab dies. */
async function watch() {
  for (let seen = -1; !hasEnded; ) {
    /** @type {[Status, Blob]} */
    const [status] = await post("watch", { seen });
    seen = status.number;
    hasEnded = status.has_ended;
    show(status);
  }
}

/** @param {number} stepMs */
async function work(stepMs) {
  /** @type {Reply & {id?: number}} */
  let last = {};
  while (!hasEnded) {
    const { body, id, ...reply } = last;
    const [order, content] = await post("next", { id, reply }, body);
    last = order ? { ...(await obey({ ...order, step_ms: stepMs }, content)), id: order.id } : {};
  }
}

try {
  const browser = await describeBrowser();
  await post("hello", { browser, last_turn: takeLastTurn(), hidden: document.hidden });
  let changes = 0;
  document.addEventListener("visibilitychange", () => {
    post("state", { hidden: document.hidden, change: ++changes }).catch(() => {});
    if (!hasEnded) keepAwake();
  });
  await post("state", { hidden: document.hidden, change: changes });
  keepAwake();
  await Promise.race([watch(), work(browser.timer_step_ns / 1e6)]);
} catch (error) {
  if (!hasEnded) say(error instanceof Error ? error.message : String(error));
} finally {
  hasEnded = true;
  stopAll();
}
