const UNITS = { us: 1e-3, k: 1e3, M: 1e6, G: 1e9 };

// A cell's worth as a number, or NaN. "2x faster" is half the time.
function worth(text) {
  if (/^(baseline|fastest)$/.test(text)) return 1;
  const found = text.replaceAll(",", "").match(/^(?:mean |[~±])?([-+]?[\d.]+(?:e[-+]?\d+)?)(?![\d_a-wyz])\s*(\w*)/);
  if (!found) return NaN;
  return text.includes("x faster") ? 1 / found[1] : found[1] * (UNITS[found[2]] ?? 1);
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const rows = [...body.rows].map((row) => {
    const text = row.cells[heading.cellIndex].textContent.trim();
    return { row, text, worth: worth(text), isEmpty: text === "" || text === "-" };
  });
  rows.sort((a, b) => a.isEmpty - b.isEmpty ||
    sign * (a.worth - b.worth || a.text.localeCompare(b.text, "en", { numeric: true })));
  for (const { row } of rows) body.append(row);
}

for (const heading of document.querySelectorAll("th")) {
  if (!heading.textContent) continue;
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  heading.onclick = () => sortBy(heading);
}
