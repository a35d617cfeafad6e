// A sample's card: its picture or cloud, its name, and what a run made of it.

const picture = (src, alt) => element("img", { src, alt, title: alt });

// A canvas, since a browser allows a page only a few of Plotly's WebGL scenes.
function cloudView(encoded, side) {
  const xyz = Int8Array.from(atob(encoded), (byte) => byte.charCodeAt(0));
  const canvas = element("canvas", { width: side, height: side, tabIndex: 0, ariaLabel: "Cloud: arrow keys turn it" });
  const pen = canvas.getContext("2d");
  let [turn, tilt] = [-0.7, 0.35];

  function rotate(right, down) {
    [turn, tilt] = [turn + right, tilt + down];
    const dots = range(xyz.length / 3).map((point) => {
      const [x, y, z] = [0, 1, 2].map((axis) => xyz[3 * point + axis] / 127);
      const away = x * Math.sin(turn) + y * Math.cos(turn);
      return {
        across: x * Math.cos(turn) - y * Math.sin(turn),
        up: z * Math.cos(tilt) + away * Math.sin(tilt),
        depth: away * Math.cos(tilt) - z * Math.sin(tilt),
      };
    });
    pen.clearRect(0, 0, side, side);
    for (const { across, up, depth } of dots.sort((a, b) => b.depth - a.depth)) {
      pen.fillStyle = `hsl(205 70% ${45 + 32 * depth}%)`;
      pen.fillRect(side * (0.49 + 0.48 * across), side * (0.49 - 0.48 * up), side / 60, side / 60);
    }
  }

  canvas.onpointermove = (event) => event.buttons && rotate(event.movementX / 80, event.movementY / 80);
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: [-0.2, 0], ArrowRight: [0.2, 0], ArrowUp: [0, -0.2], ArrowDown: [0, 0.2] }[event.key];
    if (step) rotate(...step);
    return !step;
  };
  rotate(0, 0);
  return canvas;
}

function sampleCard({ samples, classes, run, split, kind, regions }, at, side = 240) {
  const line = (className, text) => element("div", { className }, text);
  const [preview, name] = [samples.preview[at], samples.name[at]];
  const caption = [line("place", `${split} #${samples.index[at]}`)];
  let views = [line("absent", "no picture")];
  if (preview) views = [kind === "clouds" ? cloudView(preview, side) : picture(preview, name)];
  if (regions) {
    views.push(picture(samples.truth[at], "truth"), picture(run.masks[at], "prediction"));
    caption.push(line("", `${percent(run.score[at])} of pixels right`));
  } else {
    const verdict = run.said[at] === samples.label[at] ? "right" : "wrong";
    const said = `said ${classes[run.said[at]]} (${Math.round(100 * run.score[at])}%)`;
    caption.push(line("", `is ${classes[samples.label[at]]}`), line(verdict, said));
  }
  caption.push(line("note", `source: ${name}`));
  const card = { className: "sample", tabIndex: 0 };
  return element("figure", card, element("div", { className: "views" }, ...views), element("figcaption", {}, ...caption));
}
