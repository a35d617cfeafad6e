"use strict";
// Names come from users' files, so they only ever reach the page as text nodes.

const PALETTE = [
  "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd",
  "#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf",
];

function classColour(label) {
  return PALETTE[label] ?? `hsl(${(label * 137.5) % 360} 65% ${35 + 12 * (label % 3)}%)`;
}

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function imageView(sample) {
  return Object.assign(new Image(), { src: `data:image/webp;base64,${sample.image}`, alt: sample.name });
}

function cloudView(sample) {
  const xyz = Int8Array.from(atob(sample.cloud), (byte) => byte.charCodeAt(0));
  const side = 480;
  const canvas = Object.assign(document.createElement("canvas"), { width: side, height: side });
  const pen = canvas.getContext("2d");
  let turn = -0.7;
  let tilt = 0.35;

  function draw() {
    const dots = [];
    for (let i = 0; i < xyz.length; i += 3) {
      const [x, y, z] = [xyz[i] / 127, xyz[i + 1] / 127, xyz[i + 2] / 127];
      const away = x * Math.sin(turn) + y * Math.cos(turn);
      dots.push({
        across: x * Math.cos(turn) - y * Math.sin(turn),
        up: z * Math.cos(tilt) + away * Math.sin(tilt),
        depth: away * Math.cos(tilt) - z * Math.sin(tilt),
      });
    }
    pen.clearRect(0, 0, side, side);
    for (const { across, up, depth } of dots.sort((a, b) => b.depth - a.depth)) {
      pen.fillStyle = `hsl(205 70% ${45 + 32 * depth}%)`;
      pen.beginPath();
      pen.arc(side * (0.5 + 0.48 * across), side * (0.5 - 0.48 * up), 4, 0, 2 * Math.PI);
      pen.fill();
    }
  }

  canvas.addEventListener("pointermove", (event) => {
    if (!event.buttons) return;
    turn += event.movementX / 80;
    tilt += event.movementY / 80;
    draw();
  });
  draw();
  return canvas;
}

function verdict(run, at) {
  return run.labels[at] === run.predicted[at] ? "right" : "wrong";
}

function sampleCard(samples, run, at) {
  const sample = samples[at];
  const said = `${run.classes[run.predicted[at]]} (${Math.round(100 * run.confidence[at])}%)`;
  const caption = element(
    "figcaption", "",
    element("div", "name", sample.name),
    element("div", "", `is ${run.classes[run.labels[at]]}`),
    element("div", verdict(run, at), `said ${said}`),
  );
  return element("figure", "sample", sample.image ? imageView(sample) : cloudView(sample), caption);
}

function fillExplorer(explorer, samples, run) {
  const map = explorer.querySelector(".tsne");
  const { width, height } = map.viewBox.baseVal;
  const margin = 14;

  function select(at) {
    map.querySelector(".chosen")?.classList.remove("chosen");
    map.children[at].classList.add("chosen");
    explorer.querySelector(".selected").replaceChildren(sampleCard(samples, run, at));
  }

  run.places.forEach(([x, y], at) => {
    const dot = document.createElementNS(map.namespaceURI, "circle");
    dot.setAttribute("cx", margin + x * (width - 2 * margin));
    dot.setAttribute("cy", margin + y * (height - 2 * margin));
    dot.setAttribute("r", 4);
    dot.setAttribute("fill", classColour(run.labels[at]));
    dot.setAttribute("class", verdict(run, at));
    dot.addEventListener("click", () => select(at));
    map.append(dot);
  });
  run.classes.forEach((name, label) => {
    const swatch = element("span", "");
    swatch.style.background = classColour(label);
    explorer.querySelector(".legend").append(element("li", "", swatch, name));
  });
  select(0);
}

for (const section of document.querySelectorAll("section")) {
  const { samples, runs } = JSON.parse(section.querySelector("script").textContent);
  runs.forEach((run, number) => {
    fillExplorer(section.querySelectorAll(".explorer")[number], samples, run);
    for (const kind of ["right", "wrong"]) {
      const cards = run[kind].map((at) => sampleCard(samples, run, at));
      section.querySelectorAll(`.gallery.${kind}`)[number].append(...cards);
    }
  });
}
