// Tables that can be copied or saved. Users' text only ever reaches the page as text nodes.

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const button = (text, onclick) => element("button", { type: "button", onclick }, text);
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function download(name, href) {
  element("a", { download: name, href }).click();
}

function valuesTable([header, ...rows]) {
  const exact = (value) => (typeof value === "number" ? +value.toPrecision(8) : (value ?? ""));
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, exact(cell))));
  const table = element("table", {}, row("th", header));
  for (const cells of rows) table.append(row("td", cells));
  return table;
}

// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
function spreadsheetCell(cell) {
  const text = cell.textContent.replace(/\s+/g, " ").trim();
  return /^[=+\-@]/.test(text) && isNaN(text) ? `'${text}` : text;
}

function delimited(rows, separator) {
  const quoted = (text) =>
    separator === "," || text.includes('"') ? `"${text.replaceAll('"', '""')}"` : text;
  return rows.map((cells) => cells.map(spreadsheetCell).map(quoted).join(separator) + "\n").join("");
}

const cellsOf = (table) => [...table.rows].map((row) => [...row.cells]);

function tableTools(table, name) {
  function copy() {
    getSelection().selectAllChildren(table);
    document.execCommand("copy");
  }
  function save() {
    const text = `\ufeff${delimited(cellsOf(table), ",")}`;
    download(`${name}.csv`, URL.createObjectURL(new Blob([text], { type: "text/csv" })));
  }
  return element("div", { className: "tools" }, button("Copy", copy), button("CSV", save));
}

// Cells that are selected by hand are copied as the button copies them.
document.addEventListener("copy", (event) => {
  const selection = getSelection();
  const chosen = (node) => selection.containsNode(node, true);
  const rows = [...document.querySelectorAll("table")].filter(chosen).flatMap(cellsOf);
  const cells = rows.map((row) => row.filter(chosen)).filter((row) => row.length);
  const prose = [...document.querySelectorAll("h2")].filter(chosen);
  if (cells.flat().length < 2 || prose.length > 1) return;
  event.clipboardData.setData("text/plain", delimited(cells, "\t"));
  event.preventDefault();
});
