// The table of tasks by runs. Each cell stands for the trial that it opens.

const COLUMN = 120; // pixels for a level heading; with less room they stand upright
const { runs: runNames, rows: taskRows } = page.tasks;
const cells = taskRows.flatMap(({ task, cells: ofTheTask }) => ofTheTask.map((cell) =>
  Object.assign(cell, { task, name: `${cell.test}@${runNames[cell.run]}`, title: `${cell.test} of ${runNames[cell.run]}` })));
const cellsByName = new Map(cells.map((cell) => [cell.name, cell]));
let tabStop;

function tasksByRuns() {
  const heading = el("tr", {}, el("th", { scope: "col" }, "task"),
    runNames.map((name) => el("th", { scope: "col" }, el("span", {}, name))));
  const rows = taskRows.map(({ task, cells: ofTheTask }) => {
    const byRun = new Map(ofTheTask.map((cell) => [cell.run, cell]));
    return el("tr", {}, el("th", { scope: "row" }, task),
      runNames.map((_, run) => el("td", {}, byRun.has(run) ? cellButton(byRun.get(run)) : "–")));
  });
  const onkeydown = (event) => {
    const target = buttonAfterKey(event, cells.map(({ button }) => button));
    if (target) focusOnCell(target);
  };
  const kind = (runNames.length + 1) * COLUMN > Math.min(innerWidth, 1200) ? "upright" : false;
  if (cells.length) (tabStop = cells[0].button).tabIndex = 0;
  return [
    quiet(
      "A cell has a task's passes in one run. It opens a trial beside the nearest run that differs. ",
      "The arrow keys move. A dash: not measured.",
      page.tasks.lacking > 0 && " A cell in italics has no conversation in this page, and says how to read it."),
    el("div", { id: "tasks", class: "pane", onkeydown },
      el("table", { class: kind }, el("thead", {}, heading), el("tbody", {}, rows))),
  ];
}

function cellButton(cell) {
  const { passes, trials, task, run, index } = cell;
  const kind = passes === trials ? "passed" : passes ? "mixed" : "failed";
  const attributes = {
    class: index === undefined ? `${kind} absent` : kind,
    tabindex: -1,
    "aria-label": `${passes}/${trials}: ${task} in ${runNames[run]}`,
    onclick: () => goTo({ trial: cell.name }),
  };
  return (cell.button = el("button", attributes, `${passes}/${trials}`));
}

// The whole table is one stop for the Tab key.
function focusOnCell(button) {
  tabStop.tabIndex = -1;
  (tabStop = button).tabIndex = 0;
  button.focus();
}

function focusOnRun(name) {
  const first = cells.find((cell) => runNames[cell.run] === name);
  if (first) focusOnCell(first.button);
}

function detailOf(cell) {
  if (cell.index !== undefined) return unpack(cell);
  const absence = cell.lack
    ? el("p", {}, cell.lack)
    : step("The page keeps those that differ most, to stay small. To read this one", cell.command);
  return { absence, turns: [], marks: [], notes: [], scenario: [] };
}
