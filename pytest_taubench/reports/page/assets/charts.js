// Bars and plots. Every position is a share from 0 to 1.

const at = (share) => `${share * 100}%`;
const SERIES_DASHES = ["none", "7 3", "2 3", "10 3 2 3"];
const BAR = 30; // pixels, as are the next three
const LABEL = 15;
const TICK_ROW = 30;
const TICK_GAP = 10;
const LONGEST_TICK = 32; // characters

// Each row has a name, a rate, perhaps its interval, and lines with a kind, a value and a label.
function barChart(label, rows) {
  const upright = (kind, share, top, bottom) =>
    el("line", { class: kind, x1: at(share), x2: at(share), y1: top, y2: bottom });
  // Each label has a row of its own, on the side where no longer line crosses it.
  const labelled = (line, n) => {
    const y = BAR + LABEL * (n + 1) - 3;
    const side = line.value > 0.5 ? { dx: -4, "text-anchor": "end" } : { dx: 4 };
    return [upright(line.kind, line.value, 0, y), el("text", { x: at(line.value), y, ...side }, line.label)];
  };
  const middleFirst = (lines) => lines.toSorted((a, b) => Math.abs(a.value - 0.5) - Math.abs(b.value - 0.5));
  const track = ({ rate, interval, lines }) =>
    el("svg", { height: BAR + LABEL * lines.length + 4 },
      [0, 0.25, 0.5, 0.75, 1].map((tick) => upright("axis", tick, 0, BAR)),
      el("rect", { class: "bar", y: 6, width: at(rate), height: 18 }),
      interval && el("g", { class: "whisker" },
        el("line", { x1: at(interval[0]), x2: at(interval[1]), y1: 15, y2: 15 }),
        interval.map((end) => upright(false, end, 10, 20))),
      middleFirst(lines).map(labelled));
  const scale = el("svg", { height: 18 }, [0, 0.5, 1].map((tick) =>
    el("text", { x: at(tick), y: 14, "text-anchor": "middle" }, at(tick))));
  return el("div", { class: "bars", role: "img", "aria-label": label },
    rows.map((row) => [el("span", {}, row.name), track(row), el("span", {}, percent(row.rate))]),
    el("span"), scale);
}

// The frame of a plot of pass rates around `content`. A tick has an x and a text, and may have a note.
function plotFrame({ label, title, ticks, height = 240 }, content, overlay) {
  const levels = [0, 0.25, 0.5, 0.75, 1].map((level) => [
    el("line", { class: "axis", x1: 0, x2: "100%", y1: at(1 - level), y2: at(1 - level) }),
    el("text", { x: -8, y: at(1 - level), dy: 4, "text-anchor": "end" }, at(level)),
  ]);
  const breaks = ticks.filter((tick) => tick.isBreak).map(({ x }) =>
    el("line", { class: "break", x1: at(x), x2: at(x), y1: 0, y2: "100%" }));
  const drawing = el("svg", { height, role: "img", "aria-label": label }, levels, breaks, content);
  return el("div", { class: "plot" },
    el("div", { class: "area" }, drawing, overlay), tickLabels(ticks), el("p", { class: "title" }, title));
}

// Ticks with a note always show, on a further row if need be. The others show where they fit.
function tickLabels(ticks) {
  const half = LONGEST_TICK / 2;
  const shortened = (text) => (text.length > LONGEST_TICK ? `${text.slice(0, half)}…${text.slice(-half)}` : text);
  const labels = ticks.map((tick) =>
    ({ ...tick, node: el("span", {}, shortened(tick.text), tick.note && el("strong", {}, tick.note)) }));
  const axis = el("div", { class: "ticks" }, labels.map(({ node }) => node));
  return onResize(axis, () => {
    const placed = [];
    const byNeed = labels.toSorted((a, b) => Boolean(b.note) - Boolean(a.note));
    labels.forEach(({ node }) => (node.hidden = false));
    const widths = new Map(labels.map((label) => [label, label.node.offsetWidth]));
    for (const label of byNeed) {
      const [width, room] = [widths.get(label), axis.clientWidth];
      const left = Math.max(-40, Math.min(label.x * room - width / 2, room + 20 - width));
      const collides = (row) => placed.some((other) =>
        other.row === row && left < other.right + TICK_GAP && other.left < left + width + TICK_GAP);
      let row = 0;
      while (label.note && collides(row)) row++;
      label.node.hidden = collides(row);
      Object.assign(label.node.style, { left: `${left}px`, top: `${row * TICK_ROW}px` });
      if (!label.node.hidden) placed.push({ row, left, right: left + width, isTall: Boolean(label.note) });
    }
    const bottoms = placed.map(({ row, isTall }) => row * TICK_ROW + (isTall ? TICK_ROW : LABEL));
    axis.style.height = `${Math.max(0, ...bottoms)}px`;
  });
}

// A series has a name and points. A point has x, y and a title, and may have an interval.
function plot(frame) {
  const { series } = frame;
  const lines = series.map(({ points }, n) => el("g", seriesStyle(n), segments(points), points.map(marker)));
  return [plotFrame(frame, lines), series.length > 1 && legend(series)];
}

function seriesStyle(n) {
  return {
    class: "series",
    style: `--colour: hsl(${215 + n * 67} 65% 52%)`,
    "stroke-dasharray": SERIES_DASHES[n % SERIES_DASHES.length],
  };
}

// The line passes an unfinished run by.
function segments(points) {
  const finished = points.filter((point) => !point.isUnfinished);
  return finished.slice(1).map((to, n) => {
    const from = finished[n];
    return el("line", { x1: at(from.x), y1: at(1 - from.y), x2: at(to.x), y2: at(1 - to.y) });
  });
}

function marker({ x, y, interval, title, isUnfinished, onclick = null }) {
  const [low, high] = interval ?? [];
  return [
    interval && el("line", { class: "whisker", x1: at(x), x2: at(x), y1: at(1 - low), y2: at(1 - high) }),
    el("circle", { class: isUnfinished ? "unfinished" : false, cx: at(x), cy: at(1 - y), r: 4, onclick },
      el("title", {}, title)),
  ];
}

function legend(series) {
  const sample = (n) => el("svg", { ...seriesStyle(n), "aria-hidden": true },
    el("line", { x2: 28, y1: 4, y2: 4, stroke: "var(--colour)", "stroke-width": 2 }));
  return el("div", { class: "legend" }, series.map(({ name }, n) => el("span", {}, sample(n), name)));
}
