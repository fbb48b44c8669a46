const UNITS = { k: 1e3, M: 1e6, G: 1e9 };

// A cell's value as a number, or NaN. "2x faster" is half the time.
function valueOf(cell, text) {
  if (cell.dataset.key && text !== "-") return Number(cell.dataset.key);
  if (/^(baseline|fastest)$/.test(text)) return 1;
  const found = text.replaceAll(",", "").match(/^(?:mean |about |±)?([-+]?[\d.]+(?:e[-+]?\d+)?)(?![\d_a-wyz])\s*(\w*)/);
  if (!found) return NaN;
  return /x (faster|as fast)/.test(text) ? 1 / found[1] : found[1] * (UNITS[found[2]] ?? 1);
}

// In the order that the visitor chose, if any. Cells without a number go last.
function sorted(table, rows) {
  const heading = table.querySelector("th[aria-sort]");
  if (!heading || "sortedByServer" in table.dataset) return rows;
  const sign = heading.ariaSort === "ascending" ? 1 : -1;
  const entries = rows.map((row) => {
    const cell = row.cells[heading.cellIndex];
    const text = cell.textContent.trim();
    return { row, text, value: valueOf(cell, text), isEmpty: text === "" || text === "-" };
  });
  entries.sort((a, b) => a.isEmpty - b.isEmpty || isNaN(a.value) - isNaN(b.value) ||
    sign * (a.value - b.value || a.text.localeCompare(b.text, "en", { numeric: true })));
  return entries.map(({ row }) => row);
}

function sortBy(heading) {
  const table = heading.closest("table");
  const direction = heading.ariaSort === "ascending" ? "descending" : "ascending";
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = direction;
  for (const row of sorted(table, [...table.tBodies[0].rows])) table.tBodies[0].append(row);
}

function makeSortable(part) {
  for (const heading of part.querySelectorAll("th:not(:empty, :has(button))")) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    heading.onclick = () => sortBy(heading);
  }
}

makeSortable(document);
for (const code of document.querySelectorAll("pre")) {
  const button = Object.assign(document.createElement("button"), { className: "copy", textContent: "Copy" });
  code.before(button);
  button.onclick = async () => {
    // A page that is served over plain HTTP has no clipboard API.
    getSelection().selectAllChildren(code);
    const copy = navigator.clipboard?.writeText(code.textContent.trimEnd()) ?? Promise.reject();
    const isDone = await copy.then(() => true, () => document.execCommand("copy"));
    button.textContent = isDone ? "Copied" : "Press Ctrl+C";
  };
}
