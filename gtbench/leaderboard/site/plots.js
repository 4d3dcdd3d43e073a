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

function tradeOff(view, gap) {
  const points = view.methods.flatMap(({ name }) => {
    const cell = cellOf(view.attack, name);
    if (!cell?.scores[gap]) return [];
    return { name, marked: Boolean(cell.mark), gap: 100 * cell.scores[gap].mean, score: 100 * cell.scores.balanced_accuracy.mean };
  });
  if (!points.length) return [];
  const front = paretoFront(points);
  const at = { x: "gap", y: "score" };
  const title = (p) => `${p.name}\nbalanced accuracy ${p.score.toFixed(1)}, gap ${p.gap.toFixed(1)}`;
  const floor = view.dataset.floors[gap];
  return figure(`Accuracy against ${SITE.metrics[gap].title}`, "The line joins the Pareto front. In the shaded band, a gap may be chance.", {
    x: { label: `${SITE.metrics[gap].title} (%)`, zero: true },
    y: { label: "balanced accuracy (%)" },
    marks: [
      floor ? Plot.rectX([floor], { x1: 0, x2: 100 * floor, fill: FAINT, fillOpacity: 0.1 }) : null,
      Plot.line(front, { ...at, curve: "step-after", stroke: ACCENT, strokeOpacity: 0.5 }),
      Plot.dot(points.filter((p) => p.marked), { ...at, r: 4, stroke: FAINT }),
      Plot.dot(points.filter((p) => !p.marked), { ...at, r: 4, fill: FAINT }),
      Plot.dot(front, { ...at, r: 5, fill: ACCENT }),
      Plot.text(front, { ...at, text: "name", dx: 7, dy: 9, textAnchor: "start", stroke: "var(--card)", fill: "currentColor" }),
      Plot.tip(points, Plot.pointer({ ...at, title })),
    ],
  });
}

function budgetPlot(view, curve, metric) {
  const shown = new Set(view.methods.map((method) => method.name));
  const scale = curve.part === "edges" ? 100 : 1;
  const floor = metric === "accuracy" && curve.floor;
  shown.delete("majority");
  if (floor) shown.delete("mlp"); // it would cover its own dashed line
  const points = curve.points.filter((p) => p.metric === metric && shown.has(p.method));
  if (!points.some((p) => p.budget > 0)) return [];
  const at = { x: (p) => scale * p.budget, y: (p) => 100 * p.value };
  const title = (p) => `${p.method}: ${percent(p.value)}\n${p.attack}${p.complete ? "" : "\nAn attack gave no result."}`;
  const fillOpacity = (p) => Number(p.complete && !p.collapsed);
  // The MLP is last, so that the others look the same in a plot without it.
  const domain = d3.sort(new Set(points.map((p) => p.method)), (name) => name === "mlp", String);
  const hint = `The worst over all attacks within a budget.${floor ? " The dashed line is the MLP." : ""} Hollow: incomplete or collapsed.`;
  return figure(`${SITE.metrics[metric].title} under ${curve.mode}`, hint, {
    x: { label: curve.part === "edges" ? "edges flipped (%)" : curve.unit },
    y: { label: `${SITE.metrics[metric].title} (%)` },
    color: { domain, range: d3.schemeObservable10 },
    opacity: { domain: [0, 1] },
    symbol: { domain, legend: true, range: d3.symbolsFill }, // seven shapes and ten colours tell 70 methods apart
    marks: [
      floor ? Plot.ruleY([100 * floor], { strokeDasharray: "4 4", stroke: FAINT }) : null,
      Plot.line(points, { ...at, stroke: "method" }),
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
