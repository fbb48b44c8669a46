// Keeps #live up to date in place, so that focus, selection, scrolling and sorting all stay.
const POLL_MS = 2000, TIMEOUT_MS = 8000;
let pointer, heardAt = new Date();
addEventListener("pointermove", (event) => (pointer = event));

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) return old.nodeValue === fresh.nodeValue || (old.nodeValue = fresh.nodeValue);
  // The headings hold the sort buttons and the chosen order.
  if (old.nodeName === "THEAD") return;
  // A button that now does something else must not keep the focus.
  if (old.nodeName === "FORM" && old.action !== fresh.action) return old.replaceWith(fresh);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old.nodeName === "TBODY") return patchRows(old, fresh);
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((node, n) => (olds[n] ? patch(olds[n], node) : old.append(node)));
  for (const node of olds.slice(freshes.length)) node.remove();
}

// Rows are matched by id. While the pointer is over the table, none comes, goes, moves or changes height.
function patchRows(body, fresh) {
  const known = new Map([...body.rows].map((row) => [row.id, row]));
  const isHeld = pointer?.pointerType === "mouse" && body.matches(":hover");
  const heights = [...body.rows].map((row) => row.getBoundingClientRect().height);
  const rows = [...fresh.rows].map((row) => (known.has(row.id) ? (patch(known.get(row.id), row), known.get(row.id)) : row));
  if (isHeld) return [...body.rows].forEach((row, n) => (row.style.height = row.style.minHeight = `${heights[n]}px`));
  for (const row of known.values()) if (!rows.includes(row)) row.remove();
  sorted(body.parentNode, rows).forEach((row, n) => body.rows[n] === row || body.insertBefore(row, body.rows[n] ?? null));
}

function update(live, fresh) {
  const focused = document.activeElement;
  // The row that the visitor is using keeps its place on the screen.
  const anchor = live.querySelector("tbody tr:hover") ?? focused.closest("#live tbody tr");
  const top = anchor?.getBoundingClientRect().top;
  patch(live, fresh);
  makeSortable(live);
  if (focused.isConnected) focused.focus({ preventScroll: true });
  const moved = anchor?.isConnected ? anchor.getBoundingClientRect().top - top : 0;
  if (Math.abs(moved) < 1) return;
  document.body.style.minHeight = `${scrollY + moved + innerHeight}px`;
  scrollBy(0, moved);
}

async function poll() {
  const live = document.getElementById("live"), notice = document.getElementById("offline");
  if (!live) return;
  try {
    if (document.hidden) return;
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (reply.status >= 500) throw new Error(reply.statusText);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById("live");
    // Signed out, deleted, or a job that now has its report.
    if (!fresh) return location.reload();
    update(live, fresh);
    [heardAt, notice.hidden] = [new Date(), true];
  } catch {
    notice.textContent = `The lab cannot be reached. This page is from ${heardAt.toLocaleTimeString()}, and keeps trying.`;
    notice.hidden = false;
  } finally {
    setTimeout(poll, POLL_MS);
  }
}
setTimeout(poll, POLL_MS);

addEventListener("submit", (event) => {
  const { confirm: question, ask } = event.target.dataset;
  if (question && !confirm(question)) event.preventDefault();
  if (ask && !(event.target.elements.reason.value = prompt(ask) ?? "").trim()) event.preventDefault();
});
