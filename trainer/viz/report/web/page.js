// Ties each section's controls to its charts and samples.

const PAIRS_LISTED = 10;
const COUNT = new Intl.NumberFormat("en");

function prepare(run, { classes, regions }) {
  const cells = run.cells.map(([truth, said, count, examples]) => ({ truth, said, count, examples }));
  const byPlace = new Map(cells.map((cell) => [`${cell.truth},${cell.said}`, cell]));
  const totals = classes.map(() => 0);
  for (const { truth, count } of cells) totals[truth] += count;
  return {
    ...run, cells, totals,
    pairs: cells.filter(({ truth, said }) => truth !== said),
    cellAt: (truth, said) => byPlace.get(`${truth},${said}`) ?? { truth, said, count: 0, examples: [] },
    describe: ({ truth, said, count }) =>
      `${classes[truth]} → ${classes[said]}: ${COUNT.format(count)} ${regions ? "pixel" : "sample"}` +
      `${count === 1 ? "" : "s"}, ${percent(count / (totals[truth] || 1))} of the class`,
  };
}

async function start(section, data) {
  const find = (selector) => section.querySelector(selector);
  const controls = Object.fromEntries([...section.querySelectorAll("[name]")].map((one) => [one.name, one]));
  const runs = data.runs.map((run) => prepare(run, data));
  const view = { ...data, runs, chooseCell, chooseDot };
  const cards = (places) => places.map((at) => sampleCard(view, at));
  const isBare = (at) => at >= data.samples.preview.length;
  const figures = [...section.querySelectorAll("[data-chart]")];
  const drawings = new Map(figures.map((figure) => [figure, chart(figure, view)]));

  function chooseCell(truth, said, scroll = true) {
    const cell = view.run.cellAt(truth, said);
    [controls.truth.value, controls.said.value] = [truth, said];
    const part = cell.examples.length < cell.count && !data.regions ? ` (${cell.examples.length} shown)` : "";
    find(".cell p").textContent = view.run.describe(cell) + part;
    find(".cell .gallery").replaceChildren(...cards(cell.examples.toSorted((a, b) => isBare(a) - isBare(b))));
    if (scroll) find(".cell").scrollIntoView({ block: "nearest" });
  }

  function chooseDot(at) {
    controls.dot.value = at;
    find(".selected").replaceChildren(...(at === undefined ? [] : [sampleCard(view, at, 480)]));
  }

  function showRun() {
    const run = (view.run = runs[controls.run.value]);
    for (const name of section.querySelectorAll(".run-name")) name.textContent = run.name;
    for (const kind of ["right", "wrong"]) find(`.gallery.${kind}`).replaceChildren(...cards(run[kind]));
    find(".pairs").replaceChildren(...run.pairs.slice(0, PAIRS_LISTED).map((cell) => element(
      "li", {}, button(run.describe(cell), () => chooseCell(cell.truth, cell.said)),
      element("div", { className: "gallery" }, ...cards(cell.examples.slice(0, data.regions ? 1 : 4))),
    )));
    const first = run.pairs[0] ?? run.cells[0];
    chooseCell(first.truth, first.said, false);
  }

  function filterDots() {
    const { label, name, index } = data.samples;
    const { only, errors, dot } = controls;
    const wanted = (at) => (!only.value || label[at] === +only.value) && !(errors.checked && label[at] === view.run.said[at]);
    view.dots = view.run.map.filter(([at]) => wanted(at));
    dot.replaceChildren(...view.dots.map(([at]) => new Option(`#${index[at]} ${name[at]}`, at)));
    chooseDot(view.dots[0]?.[0]);
  }

  // `changed` is a control's name. Without one, everything is drawn.
  async function update(changed) {
    const follows = (names) => !changed || names.split(" ").includes(changed);
    Object.assign(view, { measure: controls.measure.value, all: controls.all.checked });
    if (follows("run")) showRun();
    if (follows("truth said")) chooseCell(+controls.truth.value, +controls.said.value, false);
    if (follows("run only errors") && !data.regions) filterDots();
    if (changed === "dot") chooseDot(+controls.dot.value);
    await draw(figures.filter((figure) => follows(figure.dataset.follows ?? "")));
  }

  async function draw(chosen) {
    section.ariaBusy = true;
    for (const figure of chosen) {
      await drawings.get(figure)();
      await new Promise((resume) => setTimeout(resume)); // the page answers between charts
    }
    section.ariaBusy = false;
  }

  for (const select of section.querySelectorAll("select.classes")) {
    select.append(...data.classes.map((name, label) => new Option(name, label)));
  }
  for (const table of section.querySelectorAll("table")) table.parentElement.after(tableTools(table, table.className));
  section.onchange = ({ target }) => update(target.name);
  let width = section.clientWidth;
  addEventListener("resize", () => width !== (width = section.clientWidth) && draw(figures));
  await update();
}

document.querySelectorAll("section").forEach((section, number) => start(section, SECTIONS[number]));
