// Bars and plots. Every position is a share from 0 to 1.

const at = (share) => `${share * 100}%`;
const SERIES_DASHES = ["none", "7 3", "2 3", "10 3 2 3"];

// Each row has a name, a rate, its interval, and perhaps a floor and a threshold.
function barChart(label, rows) {
  const upright = (kind, share, reach) =>
    el("line", { class: kind, x1: at(share), x2: at(share), y1: 15 - reach, y2: 15 + reach });
  const track = ({ rate, interval: [low, high], floor, threshold }) =>
    el("svg", { height: 30 },
      [0, 0.25, 0.5, 0.75, 1].map((tick) => upright("axis", tick, 15)),
      el("rect", { class: "bar", y: 6, width: at(rate), height: 18 }),
      el("g", { class: "whisker" },
        el("line", { x1: at(low), x2: at(high), y1: 15, y2: 15 }),
        [low, high].map((end) => upright(false, end, 5))),
      floor != null && upright("floor", floor, 13),
      threshold != null && upright("threshold", threshold, 15));
  const scale = el("svg", { height: 18 }, [0, 0.5, 1].map((tick) => tickLabel(at(tick), 14, at(tick))));
  return el("div", { class: "bars", role: "img", "aria-label": label },
    rows.map((row) => [el("span", {}, row.name), track(row), el("span", {}, percent(row.rate))]),
    el("span"), scale);
}

function tickLabel(x, y, text, dy = 0) {
  return el("text", { x, y, dy, "text-anchor": "middle" }, text);
}

// A series has a name and points. A point has x, y and a title, and may have an interval, and a
// number and a name to stand beside it, at the height labelY.
function plot({ label, title, ticks, series, isJoined, height = 240 }) {
  const levels = [0, 0.25, 0.5, 0.75, 1].map((level) => [
    el("line", { class: "axis", x1: 0, x2: "100%", y1: at(1 - level), y2: at(1 - level) }),
    el("text", { x: -8, y: at(1 - level), dy: 4, "text-anchor": "end" }, at(level)),
  ]);
  const drawing = el("svg", { height, role: "img", "aria-label": label },
    levels,
    ticks.map(([x, text]) => tickLabel(at(x), "100%", text, 18)),
    tickLabel("50%", "100%", title, 36),
    series.map(({ points }, n) =>
      el("g", seriesStyle(n), isJoined && segments(points), points.map(marker))));
  return [el("div", { class: "plot" }, drawing), series.length > 1 && legend(series)];
}

function seriesStyle(n) {
  return {
    class: "series",
    style: `--colour: hsl(${215 + n * 67} 65% 52%)`,
    "stroke-dasharray": SERIES_DASHES[n % SERIES_DASHES.length],
  };
}

function segments(points) {
  return points.slice(1).map((to, n) => {
    const from = points[n];
    return el("line", { x1: at(from.x), y1: at(1 - from.y), x2: at(to.x), y2: at(1 - to.y) });
  });
}

function marker({ x, y, interval, title, number, name, labelY }) {
  const side = x > 0.6 ? { dx: -9, "text-anchor": "end" } : { dx: 9 };
  const [low, high] = interval ?? [];
  return [
    interval && el("line", { class: "whisker", x1: at(x), x2: at(x), y1: at(1 - low), y2: at(1 - high) }),
    el("circle", { cx: at(x), cy: at(1 - y), r: 4, stroke: "none" }, el("title", {}, title)),
    number && el("text", { x: at(x), y: at(1 - labelY), dy: -5, ...side },
      number, el("tspan", { class: "name" }, `. ${name}`)),
  ];
}

function legend(series) {
  const sample = (n) => el("svg", { ...seriesStyle(n), "aria-hidden": true },
    el("line", { x2: 28, y1: 4, y2: 4, stroke: "var(--colour)", "stroke-width": 2 }));
  return el("div", { class: "legend" }, series.map(({ name }, n) => el("span", {}, sample(n), name)));
}
