// Each chart turns the section's `view` into Plotly's traces and layout, and `rows` of its values.

const COLOURS = [
  "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7",
  "#56b4e9", "#555555", "#7b3294", "#a6a000", "#8c564b",
];
const STYLES = 20 * COLOURS.length;
const FEW_CLASSES = 40;
const FONT = "system-ui, sans-serif";
const BLUES = [[0, "#f6f8fa"], [0.001, "#e8f1fa"], [0.05, "#c6dbef"], [0.25, "#6baed6"], [1, "#08306b"]];

const colour = (number) => COLOURS[number % COLOURS.length];
const range = (count) => [...Array(count).keys()];
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

// Plotly reads tags in any text, so every name goes through here.
const plain = (text, most) =>
  shortened(text, most).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function shortened(text, most = Infinity) {
  const letters = [...text];
  if (letters.length > most) letters.splice(most / 2, letters.length - most + 1, "…");
  return letters.join("");
}

const ruler = Object.assign(element("canvas", {}).getContext("2d"), { font: `11px ${FONT}` });
const widest = (names, most) => Math.max(...names.map((name) => ruler.measureText(shortened(name, most)).width));
const lettersIn = (pixels) => Math.floor(pixels / 6.8);

// Places are numbers, so that a class called "7" or "2024-01" is not read as one.
function namedAxis(names, most) {
  const ticktext = names.map((name) => plain(name, most));
  return { tickvals: range(names.length), ticktext, range: [names.length - 0.5, -0.5], tickfont: { size: 11 } };
}

// The legend stands above the plot, whole, and the chart grows to hold it.
function withLegend(traces, layout, width, most = lettersIn(width - 90)) {
  const names = traces.filter((trace) => trace.showlegend !== false).map((trace) => trace.name);
  const columns = Math.max(1, Math.floor((width - 10) / (45 + widest(names, most))));
  const room = 19 * Math.ceil(names.length / columns) + 18;
  const legend = {
    orientation: "h", xref: "container", x: 0, yref: "container", y: 1, yanchor: "top",
    maxheight: 1e4, tracegroupgap: 0, traceorder: "normal", font: { size: 11 }, ...layout.legend,
  };
  const margin = { l: 10, r: 10, b: 10, ...layout.margin, t: room };
  return {
    traces: traces.map((trace) => ({ ...trace, name: plain(trace.name, most) })),
    layout: { ...layout, showlegend: true, legend, margin, height: layout.height + room },
  };
}

function intervals({ runs, width }) {
  const most = lettersIn(0.45 * width);
  const trace = {
    mode: "markers", y: range(runs.length), x: runs.map((run) => run.accuracy),
    marker: { size: 9, color: range(runs.length).map(colour) },
    error_x: {
      array: runs.map((run) => run.interval[1] - run.accuracy), color: "#888",
      arrayminus: runs.map((run) => run.accuracy - run.interval[0]),
    },
    hoverinfo: "x",
  };
  const xaxis = { title: { text: "accuracy" }, tickformat: ".1~%", hoverformat: ".2%" };
  return {
    traces: [trace],
    layout: { height: 70 + 24 * runs.length, xaxis, yaxis: namedAxis(runs.map((run) => run.name), most) },
    rows: [["run", "accuracy", "low", "high"], ...runs.map((run) => [run.name, run.accuracy, ...run.interval])],
  };
}

function curves({ runs, width }, { score, title }) {
  const traces = runs.flatMap((run, number) => {
    const { epochs, kept } = run;
    const [train, val] = run.curves[score];
    const shared = {
      name: run.name, legendgroup: `${number}`, x: epochs, hoverinfo: "x+y+text",
      mode: epochs.length > 15 ? "lines" : "lines+markers", marker: { size: 4, color: colour(number) },
    };
    const star = { symbol: "star", size: 13, color: colour(number), line: { color: "#111", width: 1 } };
    return [
      { y: val, text: "validation" },
      { y: train, text: "training", line: { dash: "dot", width: 1.3 }, showlegend: false },
      { x: [kept], y: [val[epochs.indexOf(kept)]], text: "kept", mode: "markers", marker: star, showlegend: false },
    ].map((own) => ({ ...shared, ...own, text: `${plain(run.name)}: ${own.text}` }));
  });
  const longest = Math.max(...runs.map((run) => run.epochs.length));
  const format = score === "loss" ? {} : { tickformat: ".1~%", hoverformat: ".2%" };
  const layout = {
    height: 290,
    xaxis: { title: { text: "epoch (— validation, ··· training, ★ kept)" }, dtick: longest < 9 ? 1 : null },
    yaxis: { title: { text: title }, ...format },
  };
  const rows = runs.flatMap((run) =>
    run.epochs.map((epoch, at) => [run.name, epoch, ...run.curves[score].map((curve) => curve[at])]));
  return { ...withLegend(traces, layout, width), rows: [["run", "epoch", "training", "validation"], ...rows] };
}

function perClass({ runs, classes, measure, all, width }) {
  const mean = (label) => sum(runs.map((run) => run.perClass[measure][label] ?? 0));
  const scored = range(classes.length).filter((label) => runs.some((run) => run.perClass[measure][label] !== null));
  const shown = scored.toSorted((a, b) => mean(a) - mean(b)).slice(0, all ? undefined : FEW_CLASSES);
  const traces = runs.map((run, number) => ({
    name: run.name, mode: "markers", cliponaxis: false, hoverinfo: "x+text",
    marker: { size: 8, color: colour(number), symbol: number % 20, opacity: 0.85 },
    y: range(shown.length), x: shown.map((label) => run.perClass[measure][label]),
    text: shown.map((label) => `${plain(classes[label])}, ${plain(run.name)}`),
  }));
  const part = shown.length < scored.length ? `: the lowest ${shown.length} of ${scored.length}` : "";
  const layout = {
    height: 60 + 17 * shown.length,
    xaxis: { title: { text: measure + part }, tickformat: ".1~%", hoverformat: ".2%" },
    yaxis: namedAxis(shown.map((label) => classes[label]), lettersIn(0.3 * width)),
  };
  const measures = Object.keys(runs[0].perClass);
  const rows = runs.flatMap((run) =>
    scored.map((label) => [run.name, classes[label], ...measures.map((name) => run.perClass[name][label])]));
  return { ...withLegend(traces, layout, width), rows: [["run", "class", ...measures], ...rows] };
}

// A cell never gets too small for its number: the most confused classes that fit are drawn.
function confusion({ run, classes, regions, all, width, chooseCell }) {
  const share = ({ truth, count }) => count / run.totals[truth];
  const number = (cell) => `${regions ? Math.round(100 * share(cell)) || "" : cell.count}`;
  const most = Math.min(20, lettersIn(0.27 * width));
  const room = widest(classes, most) + 40;
  const least = 3 + 6 * run.cells.reduce((digits, cell) => Math.max(digits, number(cell).length), 3);
  const ranked = new Set([...run.pairs.flatMap((cell) => [cell.truth, cell.said]), ...classes.keys()]);
  const fitting = all ? STYLES : Math.floor((width - room - 10) / least);
  const shown = [...ranked].slice(0, fitting).sort((a, b) => a - b);
  const side = shown.length * Math.max(least, Math.min(44, (width - room - 10) / shown.length));
  const grid = (value) => shown.map((truth) => shown.map((said) => value(run.cellAt(truth, said))));
  const trace = {
    type: "heatmap", z: grid((cell) => share(cell) || 0), zmin: 0, zmax: 1,
    text: grid((cell) => (cell.count ? number(cell) : "")), texttemplate: "%{text}", textfont: { size: 10 },
    hovertext: grid((cell) => plain(run.describe(cell))), hovertemplate: "%{hovertext}<extra></extra>",
    colorscale: BLUES, xgap: 1, ygap: 1,
    colorbar: {
      orientation: "h", thickness: 10, len: 220, lenmode: "pixels", x: 1, xanchor: "right", y: 1, yanchor: "bottom",
      tickformat: ".0%", title: { text: "share of the true class", side: "top" }, outlinewidth: 0,
    },
  };
  const axis = { ...namedAxis(shown.map((label) => classes[label]), most), showgrid: false };
  const part = shown.length < classes.length ? ` (${shown.length} most confused of ${classes.length})` : "";
  const layout = {
    width: Math.max(side + room + 10, 260), height: side + room + 80, margin: { l: room, r: 10, t: 80, b: room },
    xaxis: { ...axis, range: axis.range.toReversed(), tickangle: -90 },
    // Plotly would put the axis's own title among the longer names.
    annotations: [{
      text: `predicted${part}`, font: { size: 14 }, showarrow: false,
      xref: "paper", x: 0.5, yref: "paper", y: 0, yanchor: "bottom", yshift: -room,
    }],
    yaxis: { ...axis, title: { text: "true" } },
  };
  const rows = run.cells.map((cell) => [classes[cell.truth], classes[cell.said], cell.count, share(cell)]);
  return {
    traces: [trace], layout, rows: [["true", "predicted", "count", "share of the true class"], ...rows],
    onClick: (point) => chooseCell(shown[point.y], shown[point.x]),
  };
}

function map({ run, classes, samples, dots, width, chooseDot }) {
  const groups = Map.groupBy(dots, ([at]) => samples.label[at] % STYLES);
  const traces = [...groups].sort(([a], [b]) => a - b).map(([style, members]) => ({
    name: classes[style], mode: "markers", hoverinfo: "text",
    customdata: members.map(([at]) => at), x: members.map((dot) => dot[1]), y: members.map((dot) => dot[2]),
    text: members.map(([at]) => `${plain(classes[samples.label[at]])}, said ${plain(classes[run.said[at]])}`),
    marker: { size: 7, color: colour(style), symbol: Math.floor(style / COLOURS.length) },
  }));
  const wrong = dots.filter(([at]) => run.said[at] !== samples.label[at]);
  traces.unshift({
    name: "", showlegend: false, mode: "markers", hoverinfo: "skip", x: wrong.map((dot) => dot[1]), y: wrong.map((dot) => dot[2]),
    marker: { size: 12, symbol: "circle-open", color: "#333", line: { width: 0.7 } },
  });
  const axis = { showticklabels: false, showgrid: false, showline: true, mirror: true, range: [-0.03, 1.03] };
  const layout = { height: Math.min(width, 560), xaxis: axis, yaxis: { ...axis }, showlegend: false };
  layout.legend = { itemclick: false, itemdoubleclick: false }; // a hidden class would leave its rings
  const rows = dots.map(([at, x, y]) => [samples.name[at], classes[samples.label[at]], classes[run.said[at]], x, y]);
  const hasLegend = dots.length && classes.length <= STYLES;
  return {
    ...(hasLegend ? withLegend(traces, layout, width, width < 500 ? 14 : 24) : { traces, layout }),
    rows: [["source", "true", "predicted", "x", "y"], ...rows],
    onClick: (point) => chooseDot(point.customdata),
  };
}

function sizes({ sizes, classes, width }, { measure, title }) {
  const bySplit = Object.entries(sizes[measure]);
  const boxes = Array.isArray(bySplit[0][1][0]);
  const fields = boxes ? ["lowerfence", "q1", "median", "q3", "upperfence"] : ["y"];
  const traces = bySplit.map(([name, values], number) => {
    const x = [...values.keys()].filter((label) => values[label][0] !== null);
    const columns = fields.map((field, at) => [field, x.map((label) => [values[label]].flat()[at])]);
    const look = { type: boxes ? "box" : "bar", marker: { color: colour(number) }, line: { width: 1 } };
    return { name, x, ...Object.fromEntries(columns), ...look };
  });
  const all = bySplit.flatMap(([, values]) => values.flat()).filter((value) => value !== null);
  const wide = boxes && Math.min(...all) > 0 && Math.max(...all) > 30 * Math.min(...all);
  const step = Math.ceil((13 * classes.length) / (width - 70));
  const tickvals = [...classes.keys()].filter((label) => label % step === 0);
  const layout = {
    height: 240 + widest(classes, 16), boxmode: "group",
    xaxis: { tickvals, ticktext: tickvals.map((label) => plain(classes[label], 16)), tickfont: { size: 11 } },
    yaxis: { title: { text: title }, type: wide ? "log" : "linear" },
  };
  const header = boxes ? ["least", "first quartile", "median", "third quartile", "most"] : [title];
  const rows = bySplit.flatMap(([name, values]) => values.map((value, label) => [name, classes[label], value].flat()));
  return { ...withLegend(traces, layout, width), rows: [["split", "class", ...header], ...rows] };
}

const CHARTS = { intervals, curves, perClass, confusion, map, sizes };

// Returns the function that draws the figure again.
function chart(figure, view) {
  const [plot, values] = figure.querySelectorAll(".plot, .values");
  const name = figure.dataset.title ?? figure.dataset.chart;
  let drawn;

  function showValues() {
    if (!values.open) return;
    const table = valuesTable(drawn.rows);
    const scroller = element("div", { className: "scroll", tabIndex: 0 }, table);
    values.replaceChildren(values.firstElementChild, tableTools(table, name), scroller);
  }
  values.ontoggle = showValues;

  const save = (format, scale) => async () => {
    const { width, height } = plot.layout;
    download(`${name}.${format}`, await Plotly.toImage(plot, { format, width, height, scale }));
  };
  plot.parentElement.after(
    element("div", { className: "tools" }, button("SVG", save("svg", 1)), button("PNG", save("png", 3))));

  return async () => {
    const width = figure.clientWidth;
    drawn = CHARTS[figure.dataset.chart]({ ...view, width }, figure.dataset);
    const axis = { automargin: true, zeroline: false, gridcolor: "#ebebeb", linecolor: "#ccc", title: { standoff: 8 } };
    const layout = {
      template: { layout: { xaxis: axis, yaxis: axis } }, width, margin: { l: 10, r: 10, t: 10, b: 10 },
      font: { family: FONT, size: 12, color: "#1c1c1c" }, hovermode: "closest",
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger scrolls the page
      ...drawn.layout,
    };
    const zooms = figure.dataset.chart === "map";
    const modeBarButtons = [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d"]];
    if (zooms) layout.modebar = { orientation: "v" };
    const fresh = !plot.layout;
    const config = { displayModeBar: zooms, displaylogo: false, modeBarButtons, typesetMath: false };
    await Plotly.react(plot, drawn.traces, layout, config);
    if (fresh) plot.on("plotly_click", ({ points }) => drawn.onClick?.(points[0]));
    showValues();
  };
}
