// The page of several runs: a ranking, or a history.

let latestChange = 0;

// A run's name leads to its column. A task's leads to its failure nearest to `place` among the runs.
function linked(text, place = page.changedAt[text] ?? runNames.length) {
  if (runNames.includes(text)) return action(text, () => focusOnRun(text));
  const ofTheTask = taskRows.find(({ task }) => task === text)?.cells;
  if (!ofTheTask) return text;
  const distance = ({ run }) => Math.abs(run - place);
  const nearest = ofTheTask.toSorted((a, b) => distance(a) - distance(b));
  const telling = nearest.find(({ status }) => status === "failed") ?? nearest[0];
  return el("a", { href: addressOf({ trial: telling.name }) }, text);
}

const withTaskLinks = (text, place) => text.split(/([^\s,;]+?)(?=[,;.]?(?:\s|$))/).map((part, n) =>
  (n % 2 && !runNames.includes(part) ? linked(part, place) : part));

function section({ title, rows, remarks, commands, is_of_pairs: isOfPairs }) {
  const [head, ...body] = rows;
  const named = head?.findIndex((name) => ["run", "model", "task"].includes(name));
  return el("section", {}, el("h2", {}, title),
    head && table([head, ...body.map((row) => row.with(named, linked(row[named])))], { isLong: head[0] === "task" }),
    remarks.map((text, n) => el("p", {}, withTaskLinks(text, isOfPairs ? n + 0.5 : undefined))),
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

page.plot.series?.[0].points.forEach((point, run) => (point.onclick = () => focusOnRun(runNames[run])));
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
