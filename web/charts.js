// Draws the charts that Python describes. Loaded, with Observable Plot, when the first one shows.
import * as Plot from "./vendor/plot.js";

const NARROW_PX = 480;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });
const drawnFrom = new WeakMap();
const MARGIN_LEFT_PX = 48;
const LABEL_SHIFTS_PX = [0, 26, -14, 40];
const FEW_POINTS = 5;
const GREY = 8;
const hueOf = ({ quiet }, index) => (quiet ? GREY : index % GREY);

export function drawCharts(container) {
  for (const figure of container.querySelectorAll(".chart")) {
    const frame = figure.querySelector(".plot");
    const width = frame.checkVisibility() ? frame.clientWidth : 0;
    const source = `${width} ${figure.dataset.chart}`;
    if (width === 0 || drawnFrom.get(frame) === source) continue;
    drawnFrom.set(frame, source);
    const chart = JSON.parse(figure.dataset.chart);
    frame.replaceChildren(legend(chart), plot(chart, width));
    placeLabels(frame.lastElementChild);
  }
}

/** Move each label inside the chart and off those before it. One that finds no room still shows on pointing. */
function placeLabels(svg) {
  const bounds = svg.getBoundingClientRect();
  const labels = [...svg.querySelectorAll(".label text")].map((text) => [text, text.getBoundingClientRect()]);
  const taken = [];
  for (const [text, { left, right, top, width, height }] of labels) {
    const dx = Math.max(bounds.left + MARGIN_LEFT_PX - left, Math.min(0, bounds.right - right));
    const boxAt = (dy) => new DOMRect(left + dx, top + dy, width, height);
    const dy = LABEL_SHIFTS_PX.find((shift) => !taken.some((box) => overlap(box, boxAt(shift))));
    if (dy === undefined) text.remove();
    else {
      taken.push(boxAt(dy));
      text.setAttribute("transform", `${text.getAttribute("transform")} translate(${dx},${dy})`);
    }
  }
}

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

function legend(chart) {
  const list = Object.assign(document.createElement("ul"), { className: "keys" });
  chart.series.forEach((series, index) => {
    const { name, mark, points } = series;
    const key = Object.assign(document.createElement("li"), { textContent: name });
    key.className = `hue-${hueOf(series, index)} is-${mark}`;
    if (points.length) list.append(key);
  });
  return list;
}

function seriesMarks(series, index) {
  const { points, mark, quiet } = series;
  const at = { x: "x", y: "y" };
  const colour = `var(--hue-${hueOf(series, index)})`;
  if (mark === "dots") return Plot.dot(points, { ...at, r: points.length > FEW_POINTS ? 4 : 6, fill: colour });
  if (mark === "rings") return Plot.dot(points, { ...at, r: quiet ? 3 : 4.5, stroke: colour, strokeOpacity: quiet ? 0.6 : 1 });
  const band = points.filter((point) => point.y_low !== null);
  return [
    Plot.areaY(band, { x: "x", y1: "y_low", y2: "y_high", fill: colour, fillOpacity: 0.14 }),
    Plot.line(points, { ...at, stroke: colour, strokeWidth: 2, strokeDasharray: mark === "dashed" ? "5 4" : null }),
  ];
}

/** The end of a level rule that the lines are further from, where its label has room. */
function clearerEnd({ series, y }) {
  const lines = series.filter(({ mark, points }) => !["dots", "rings"].includes(mark) && points.length);
  const gapAt = (index, outermost) => {
    const ends = lines.map(({ points }) => points.at(index));
    const edge = outermost(...ends.map((end) => end.x));
    return Math.min(...ends.filter((end) => end.x === edge).map((end) => Math.abs(end.y - y.rule)));
  };
  return gapAt(0, Math.min) > gapAt(-1, Math.max) ? "left" : "right";
}

function ruleMarks(chart) {
  const { x, y } = chart;
  const line = { stroke: "var(--muted)", strokeDasharray: "2 3" };
  const label = (text) => ({ className: "label", text: () => text, fill: "var(--muted)", stroke: "var(--surface)" });
  return [
    x.rule === null ? null : [
      Plot.ruleX([x.rule], line),
      Plot.text([x.rule], { x: (at) => at, frameAnchor: "top", textAnchor: "start", dx: 5, ...label(x.rule_label) }),
    ],
    y.rule === null ? null : [
      Plot.ruleY([y.rule], line),
      Plot.text([y.rule], { y: (at) => at, frameAnchor: clearerEnd(chart), dy: -8, ...label(y.rule_label) }),
    ],
  ];
}

function axisMarks({ label, log }, values, mostTicks, [grid, axis]) {
  const title = { label, labelArrow: "none", labelAnchor: axis === Plot.axisX ? "center" : "top" };
  if (log) {
    const ticks = logTicks(values, mostTicks);
    return [grid(ticks), axis(ticks, { ...title, text: COMPACT.format })];
  }
  // Whole values, such as years, get no ticks between them.
  const wholeSteps = values.every(Number.isInteger) ? Math.max(...values) - Math.min(...values) : Infinity;
  const ticks = Math.min(mostTicks, wholeSteps || 1);
  return [grid({ ticks }), axis({ ...title, ticks })];
}

/** Plot's own ticks draw nine grid lines to a decade. These are at 1, 2 and 5, or as few as fit. */
function logTicks(values, mostTicks) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const decades = Array.from({ length: 31 }, (_, index) => 10 ** (index - 12));
  const choices = [[1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1, 3], [1]].map((steps) =>
    decades.flatMap((decade) => steps.map((step) => step * decade)).filter((tick) => tick >= low && tick <= high)
  );
  return choices.find((ticks) => ticks.length <= mostTicks) ?? choices.at(-1);
}

function plot(chart, width) {
  const points = chart.series.flatMap((series) => series.points);
  const svg = Plot.plot({
    width,
    height: width < NARROW_PX ? 260 : 320,
    margin: 28,
    marginLeft: MARGIN_LEFT_PX,
    marginBottom: 42,
    inset: 12,
    insetLeft: 26,
    insetRight: 26,
    x: { type: chart.x.log ? "log" : "linear" },
    y: { type: chart.y.log ? "log" : "linear" },
    marks: [
      axisMarks(chart.x, points.map((point) => point.x), Math.min(width / 60, 10), [Plot.gridX, Plot.axisX]),
      axisMarks(chart.y, points.map((point) => point.y), 7, [Plot.gridY, Plot.axisY]),
      ruleMarks(chart),
      chart.series.map(seriesMarks),
      Plot.text(points.filter((point) => point.labelled), {
        x: "x",
        y: "y",
        text: "label",
        className: "label",
        dy: -12,
        fill: "var(--ink)",
        stroke: "var(--surface)",
      }),
      Plot.tip(points.filter((point) => point.label), Plot.pointer({ x: "x", y: "y", title: "label" })),
    ],
  });
  // The page's policy forbids inline styles; report.css has what Plot needs.
  svg.querySelector("style")?.remove();
  // To a screen reader it is one picture, and its numbers are in the table beside it.
  for (const group of svg.querySelectorAll("[aria-label]")) group.removeAttribute("aria-label");
  svg.setAttribute("role", "img");
  svg.setAttribute("aria-label", chart.title);
  svg.addEventListener("input", () => svg.classList.toggle("adoptable", Boolean(svg.value?.changes)));
  svg.addEventListener("click", () => {
    if (svg.value?.changes) document.dispatchEvent(new CustomEvent("dspark:chosen", { detail: svg.value.changes }));
  });
  return svg;
}
