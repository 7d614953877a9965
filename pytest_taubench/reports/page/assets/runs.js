// The page of several runs: a ranking, or a history.

let latestChange = 0;

// A run's name leads to its column, and a task's to the trial where it first fared otherwise.
function linked(text) {
  if (runNames.includes(text)) return action(text, () => focusOnRun(text));
  const ofTheTask = taskRows.find(({ task }) => task === text)?.cells;
  if (!ofTheTask) return text;
  const rate = ({ passes, trials }) => passes / trials;
  const [first] = ofTheTask;
  const telling = ofTheTask.find((cell) => cell.run === page.changedAt[text])
    ?? ofTheTask.find((cell) => rate(cell) !== rate(first)) ?? first;
  return el("a", { href: addressOf({ trial: telling.name }) }, text);
}

const withTaskLinks = (text) => text.split(/([^\s,;]+?)(?=[,;.]?(?:\s|$))/).map((part, n) =>
  (n % 2 && !runNames.includes(part) ? linked(part) : part));

function section({ title, rows, remarks, commands }) {
  const [head, ...body] = rows;
  const named = head?.findIndex((name) => ["run", "model", "task"].includes(name));
  return el("section", {}, el("h2", {}, title),
    head && table([head, ...body.map((row) => row.with(named, linked(row[named])))], { isLong: head[0] === "task" }),
    remarks.map((text) => el("p", {}, withTaskLinks(text))),
    commands.map(([purpose, text]) => step(purpose, text)));
}

async function followAddress() {
  const change = ++latestChange;
  const cell = cellsByName.get(currentView().trial);
  const detail = cell && await detailOf(cell);
  if (change !== latestChange) return;
  if (cell) showTrial(cell, detail, placeAmong(cells, cell, cells));
  else hideTrial();
}

document.title = `τ-bench: ${page.title}`;
append($("runs"),
  el("header", {},
    el("h1", {}, page.title),
    page.answer.map((text) => answerLine(withTaskLinks(text))),
    page.warnings.map(notice)),
  el("section", {},
    el("h2", {}, page.plot.label),
    page.plot.series ? plot(page.plot) : page.plot.points.length > 0 && scatter(page.plot),
    quiet(page.plot.caption)),
  page.sections.map(section),
  el("section", {}, el("h2", {}, "Tasks by runs"), tasksByRuns()));
setUpDialog(focusOnCell);
addEventListener("hashchange", followAddress);
followAddress();
