// The progress and the ranking. Nothing is animated, since that would compete with the timing.

/** @type {WakeLockSentinel | undefined} */
let lock;

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** A browser drops the lock whenever the page is hidden. */
export async function keepAwake() {
  if (document.hidden) return;
  try {
    lock = await navigator.wakeLock.request("screen");
  } catch {
    element("advice").textContent = "Keep this page in front and the screen on.";
  }
}

/** @param {string} text The page's last words. */
export function say(text) {
  element("status").textContent = text;
  element("working").hidden = true;
  lock?.release();
}

/** @param {Status} status */
export function show(status) {
  element("status").textContent = status.text;
  element("progress").setAttribute("value", String(status.done ?? 0));
  if (!status.has_ended) return;
  say(status.text);
  element("ranking").hidden = !status.rows.length;
  for (const { label, ms, outcome, reason } of status.rows) {
    const row = /** @type {HTMLTableSectionElement} */ (element("rows")).insertRow();
    const time = ms ? `${Number(ms.toPrecision(3))} ms` : "-";
    for (const text of [label, time, outcome]) row.insertCell().textContent = text;
    if (reason) row.cells[0].appendChild(document.createElement("small")).textContent = reason;
  }
}
