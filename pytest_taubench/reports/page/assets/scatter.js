// A ranking's plot. Each point has a letter, and a key gives the whole names, however long.

const PIN = 26; // pixels from one letter to the next

// A to Z, and then AA.
const letterOf = (n) => (n < 26 ? "" : letterOf(Math.floor(n / 26) - 1)) + String.fromCharCode(65 + (n % 26));

function scatter(frame) {
  const readout = el("p", { class: "readout", "aria-live": "polite" });
  const points = frame.points.map((point, n) => ({ ...point, letter: letterOf(n) }));
  const choose = (chosen) => () => {
    for (const point of points) point.pin.ariaPressed = point.key.ariaPressed = String(point === chosen);
    readout.replaceChildren();
    append(readout, `${chosen.letter} is ${chosen.name}: ${chosen.figures}. `,
      action("Go to its tasks", () => focusOnRun(chosen.name)));
  };
  for (const point of points) {
    const attributes = { type: "button", "aria-pressed": "false", onclick: choose(point) };
    const label = `${point.letter}: ${point.name}, ${point.figures}`;
    point.pin = el("button", { ...attributes, class: "pin", "aria-label": label, title: label }, point.letter);
    point.key = el("button", attributes,
      el("span", { class: "pin" }, point.letter),
      el("span", {}, point.name, " ", el("span", { class: "quiet" }, point.figures)));
    point.leader = el("line", { class: "leader", x1: at(point.x), y1: at(1 - point.y) });
  }
  const dots = el("g", seriesStyle(0), points.map((point) => [point.leader, marker(point)]));
  const pins = el("div", { class: "pins" }, points.map(({ pin }) => pin));
  onResize(pins, () => placePins(points, pins.clientWidth, pins.clientHeight));
  return el("div", { class: "scatter" },
    el("div", {}, plotFrame(frame, dots, pins), readout),
    el("div", { class: "key" }, points.map(({ key }) => key)));
}

// Each takes the free place that is nearest to its point, and covers no point if it can help it.
function placePins(points, width, height) {
  const dots = points.map(({ x, y }) => [x * width, (1 - y) * height]);
  const taken = [];
  const isClear = (others, distance) => ([x, y]) =>
    others.every(([a, b]) => Math.max(Math.abs(a - x), Math.abs(b - y)) >= distance);
  points.forEach((point, n) => {
    const inside = placesAround(dots[n], points.length)
      .filter(([x, y]) => x >= 0 && x <= width && y >= 0 && y <= height - PIN / 2);
    const free = inside.filter(isClear(taken, PIN));
    const [x, y] = free.find(isClear(dots, PIN * 0.65)) ?? free[0] ?? dots[n];
    taken.push([x, y]);
    Object.assign(point.pin.style, { left: `${x}px`, top: `${y}px` });
    point.leader.setAttribute("x2", x);
    point.leader.setAttribute("y2", y);
  });
}

function placesAround([x, y], crowd) {
  const reach = Math.ceil(Math.sqrt(crowd)) + 2;
  const steps = Array.from({ length: 2 * reach + 1 }, (_, n) => (reach - n) * PIN);
  return steps.flatMap((dx) => steps.map((dy) => [dx, dy]))
    .sort((a, b) => Math.hypot(...a) - Math.hypot(...b))
    .map(([dx, dy]) => [x + dx, y + dy]);
}
