// The trade-off and budget plots. They show the methods that pass the filter.

const ACCENT = "var(--accent)";
const FAINT = "var(--faint)";

function figure(title, hint, options) {
  const made = element("figure", { class: "plot" }, element("figcaption", {}, title, element("small", {}, hint)));
  const draw = () => {
    const width = Math.max(260, made.clientWidth - 34);
    made.append(Plot.plot({ width, height: 330, grid: true, inset: 14, marginBottom: 40, ariaLabel: title, style: "font-size: 11px", ...options }));
  };
  return { made, draw };
}

function paretoFront(points) {
  const front = [];
  for (const point of d3.sort(points, (p) => p.gap, (p) => -p.score)) {
    if (!point.marked && (!front.length || point.score > front.at(-1).score)) front.push(point);
  }
  return front;
}

// Each name goes to the first side of its point that is free. One that fits nowhere is left to the tip.
function labels(points) {
  const [letter, height, margin] = [6.4, 12, 7];
  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const box = (left, top, width, height) => ({ left, top, right: left + width, bottom: top + height });
  return (_index, scales, _values, frame) => {
    const centres = points.map((p) => [scales.x(p.gap), scales.y(p.score)]);
    const taken = centres.map(([x, y]) => box(x - 4, y - 4, 8, 8));
    const inside = (b) => b.left >= frame.marginLeft && b.right <= frame.width && b.top >= frame.marginTop - 4 && b.bottom <= frame.height - frame.marginBottom;
    const group = d3.create("svg:g").attr("class", "labels");
    for (const [{ name, onFront }, [x, y]] of d3.zip(points, centres)) {
      const width = letter * name.length;
      const lefts = { start: x + margin, end: x - margin - width, middle: x - width / 2 };
      const [level, above, below] = [y - height / 2, y - margin - height + 1, y + margin - 1];
      // Above the front there is neither a point nor its line.
      const [tops, anchors] = onFront ? [[above, level, below], ["end", "middle", "start"]] : [[level, above, below], ["start", "end", "middle"]];
      const sides = d3.cross(tops, anchors, (top, anchor) => ({ anchor, ...box(lefts[anchor], top, width, height) }));
      const free = sides.find((side) => inside(side) && !taken.some((other) => overlap(side, other)));
      if (!free) continue;
      taken.push(free);
      const at = { start: free.left, end: free.right, middle: x }[free.anchor];
      group.append("text").attr("x", at).attr("y", free.bottom - 2).attr("text-anchor", free.anchor).attr("fill", onFront ? ACCENT : FAINT).text(name);
    }
    return group.node();
  };
}

function tradeOff(view, gap) {
  const points = view.methods.flatMap(({ name }) => {
    const cell = cellOf(view.attack, name);
    if (!cell?.scores[gap] || name === "majority") return []; // it would squeeze the others into a corner
    return { name, marked: Boolean(cell.mark), gap: 100 * cell.scores[gap].mean, score: 100 * cell.scores.balanced_accuracy.mean };
  });
  if (!points.length) return [];
  const front = paretoFront(points);
  const at = { x: "gap", y: "score" };
  const title = (p) => `${p.name}\nbalanced accuracy ${p.score.toFixed(1)}, gap ${p.gap.toFixed(1)}`;
  const floor = view.dataset.floors[gap];
  return figure(`Balanced accuracy against ${SITE.metrics[gap].title}`, "The line joins the Pareto front. In the shaded band, a gap may be chance. Hollow: collapsed.", {
    x: { label: `${SITE.metrics[gap].title} (%)`, zero: true },
    y: { label: "balanced accuracy (%)" },
    marks: [
      floor ? Plot.rectX([floor], { x1: 0, x2: 100 * floor, fill: FAINT, fillOpacity: 0.1 }) : null,
      Plot.line(front, { ...at, curve: "step-after", stroke: ACCENT, strokeOpacity: 0.5 }),
      Plot.dot(points.filter((p) => p.marked), { ...at, r: 4, stroke: FAINT }),
      Plot.dot(points.filter((p) => !p.marked), { ...at, r: 4, fill: FAINT }),
      Plot.dot(front, { ...at, r: 5, fill: ACCENT }),
      labels(d3.sort(points.map((p) => ({ ...p, onFront: front.includes(p) })), (p) => !p.onFront)),
      Plot.tip(points, Plot.pointer({ ...at, title })),
    ],
  });
}

function budgetPlot(view, curve, metric) {
  const shown = new Set(view.methods.map((method) => method.name));
  const floor = metric === "accuracy" && curve.floor;
  shown.delete("majority");
  if (floor) shown.delete("mlp"); // it would cover its own dashed line
  const points = curve.points.filter((p) => p.metric === metric && shown.has(p.method));
  if (!points.some((p) => p.x > 0)) return [];
  const at = { x: "x", y: (p) => 100 * p.value };
  const title = (p) => `${p.method}: ${percent(p.value)}\n${p.attack}${p.complete ? "" : "\nAn attack gave no result."}`;
  const fillOpacity = (p) => Number(p.complete && !p.collapsed);
  const incomplete = new Set(points.filter((p) => !p.complete).map((p) => p.method));
  // The MLP is last, so that the others look the same in a plot without it.
  const domain = d3.sort(new Set(points.map((p) => p.method)), (name) => name === "mlp", String);
  const hint = `${curve.shows}${floor ? " The dashed line is the MLP." : ""} Hollow: collapsed or, on a dotted line, lacking an attack.`;
  return figure(`${SITE.metrics[metric].title} under ${curve.under}`, hint, {
    x: { label: curve.axis },
    y: { label: `${SITE.metrics[metric].title} (%)` },
    color: { domain, range: d3.schemeObservable10 },
    opacity: { domain: [0, 1] },
    symbol: { domain, legend: true, range: d3.symbolsFill }, // seven shapes and ten colours tell 70 methods apart
    marks: [
      floor ? Plot.ruleY([100 * floor], { strokeDasharray: "4 4", stroke: FAINT }) : null,
      Plot.line(points.filter((p) => !incomplete.has(p.method)), { ...at, stroke: "method" }),
      Plot.line(points.filter((p) => incomplete.has(p.method)), { ...at, stroke: "method", strokeDasharray: "1 4" }),
      Plot.dot(points, { ...at, r: 4, symbol: "method", stroke: "method", fill: "method", fillOpacity }),
      Plot.tip(points, Plot.pointer({ ...at, title })),
    ],
  });
}

function drawPlots(view) {
  const figures = [
    ...["sp_gap", "eo_gap"].flatMap((gap) => tradeOff(view, gap)),
    ...view.dataset.curves.flatMap((curve) => ["accuracy", "sp_gap"].flatMap((metric) => budgetPlot(view, curve, metric))),
  ];
  byId("plots").replaceChildren(...figures.map(({ made }) => made));
  for (const { draw } of figures) draw(); // once the grid has given each its width
}
