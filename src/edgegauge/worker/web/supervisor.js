// Starts and ends Workers, and plays their turns with no word from the host between them.

const LAST_TURN = "edgegauge-last-turn";
const MAX_CACHED_BYTES = 512 * 2 ** 20;

/** @type {Map<string, Worker>} */
const workers = new Map();
/**
 * Browsers cache nothing that came under a certificate which they do not trust.
 * @type {Map<string, Blob>}
 */
const files = new Map();

/** @param {string} address */
async function fetchOnce(address) {
  let file = files.get(address);
  if (!file) {
    const response = await fetch(address);
    if (!response.ok) throw new Error(`${address} was not served (${response.status})`);
    file = await response.blob();
  }
  // The map keeps its order, so the first is the one that was used longest ago.
  files.delete(address);
  files.set(address, file);
  let bytes = [...files.values()].reduce((sum, each) => sum + each.size, 0);
  for (const [old, { size }] of files) {
    if (bytes <= MAX_CACHED_BYTES || old === address) break;
    files.delete(old);
    bytes -= size;
  }
  return file;
}

/** @param {string} name */
function stop(name) {
  workers.get(name)?.terminate();
  workers.delete(name);
}

export function stopAll() {
  for (const name of workers.keys()) stop(name);
  takeLastTurn();
}

/**
 * Notes whose turn it is where that outlives the tab, so that its death is blamed on the right one.
 * @param {string | null} mark
 */
function noteTurn(mark) {
  try {
    const before = localStorage.getItem(LAST_TURN);
    if (mark) localStorage.setItem(LAST_TURN, mark);
    else localStorage.removeItem(LAST_TURN);
    return before;
  } catch {
    return null;
  }
}

export const takeLastTurn = () => noteTurn(null);

/**
 * @param {Turn & Partial<Order>} order
 * @param {Blob} [body]
 * @returns {Promise<Reply>}
 */
function ask(order, body) {
  const worker = workers.get(order.worker);
  if (!worker) return Promise.resolve({ error: "lost", reason: "is no longer running" });
  noteTurn(`${order.id} ${order.worker}`);
  return new Promise((resolve) => {
    /** @param {Reply} reply */
    const end = (reply) => {
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", spoil);
      if (reply.error === "lost" || reply.spoiled) stop(order.worker);
      resolve(reply);
    };
    const spoil = () => end({ spoiled: true });
    /** @param {string} reason */
    const lose = (reason) => end({ error: "lost", reason });
    const hung = `hung: no answer within ${Number(order.deadline.toPrecision(3))} s`;
    const timer = setTimeout(lose, Math.min(1e3 * order.deadline, 2 ** 31 - 1), hung);
    document.addEventListener("visibilitychange", spoil);
    worker.onerror = (event) => lose(`crashed: ${event.message ?? "its script did not load"}`);
    worker.onmessage = ({ data }) => {
      if (!data.wants) return end(data);
      fetchOnce(data.wants).then(
        (file) => worker.postMessage({ file }),
        (error) => lose(`did not get a file: ${error.message}`),
      );
    };
    if (document.hidden) spoil();
    else worker.postMessage({ order, body });
  });
}

/**
 * @param {Order} order
 * @returns {Promise<Reply>}
 */
async function play({ id, turns, step_ms }) {
  const replies = [];
  for (const turn of turns) {
    const reply = await ask({ ...turn, id, op: "turn", step_ms });
    if (reply.spoiled) return reply;
    if (reply.error) stop(turn.worker);
    replies.push(reply);
  }
  return { turns: replies };
}

/**
 * @param {Order} order
 * @param {Blob} body
 * @returns {Promise<Reply>}
 */
export async function obey(order, body) {
  if (order.command === "ask") return ask(order, body);
  if (order.command === "play") return play(order);
  for (const name of order.workers) stop(name);
  if (order.command === "stop") return {};
  // LiteRT.js calls importScripts, which a module Worker lacks.
  workers.set(order.worker, new Worker("worker.js"));
  return ask({ ...order, op: "hello" });
}
