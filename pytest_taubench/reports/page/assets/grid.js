// The grid of trials, and its filters.

const STATUS_MARKS = {
  passed: "✓", failed: "✗", error: "!", skipped: "–", missing: "?", not_needed: "·",
};
const BY_VALUE = ["domain", "party", "began", "cause"];
const controls = $("filters").elements;

function showGrid() {
  const rows = new Map();
  for (const trial of trials) {
    const name = trial.task_name;
    if (!rows.has(name)) rows.set(name, el("div", { class: "task" }, el("span", {}, name)));
    trial.button = trialButton(trial);
    rows.get(name).append(trial.button);
  }
  const longest = [...rows.keys()].reduce((most, name) => Math.max(most, name.length), 0);
  $("grid").style.setProperty("--cell", `calc(${longest}ch + ${report.config.trials * 26}px)`);
  $("grid").onkeydown = moveInGrid;
  append($("grid"), [...rows.values()]);
}

function trialButton({ name, status, cause }) {
  const result = status === "error" ? [cause] : [status, cause]; // an error's cause says "error"
  const label = `${name} ${result.filter(Boolean).join(": ")}`;
  const onclick = () => goTo({ trial: name });
  const attributes = { class: status, title: label, "aria-label": label, onclick };
  return el("button", attributes, STATUS_MARKS[status]);
}

function showFilters() {
  for (const key of [...BY_VALUE, "status"]) {
    const values = [...new Set(trials.map((trial) => trial[key]))].filter(Boolean);
    if (key === "status" && report.comparison) values.push(...CHANGES.keys());
    const options = values.map((value) => el("option", { value }, value));
    append(controls[key], el("option", { value: "" }, "all"), options);
    controls[key].parentNode.hidden = !values.length;
  }
  $("filters").oninput = ({ target: { name, value } }) =>
    goTo({ [name]: value }, { inPlace: name === "search" && Boolean(currentView().search) });
  $("filters").onsubmit = (event) => event.preventDefault();
  controls.search.onkeydown = leaveSearchForGrid;
  $("clear").onclick = () => goTo(NO_FILTERS);
}

async function leaveSearchForGrid(event) {
  if (!["Enter", "ArrowDown"].includes(event.key) || event.isComposing) return;
  event.preventDefault();
  const [first] = await trialsIn(currentView());
  if (!first) return;
  first.button.hidden = first.button.parentNode.hidden = false; // the grid may not be redrawn yet
  focusInGrid(first.button);
}

// In the order in which Next leads through them.
async function trialsIn(view) {
  const found = (await trialsHolding(view.search)).filter((trial) =>
    BY_VALUE.every((key) => !view[key] || view[key] === trial[key]));
  const change = report.comparison && CHANGES.get(view.status);
  if (!change) return found.filter((trial) => !view.status || trial.status === view.status);
  const showing = found.filter((trial) => change.shownBy.includes(trial.status));
  return page.changedTasks[view.status].flatMap(({ name, test }) => {
    const own = showing.filter((trial) => trial.task_name === name);
    return own.sort((a, b) => (b.name === test) - (a.name === test));
  });
}

function setControls(view) {
  for (const key of FILTERS) {
    if (controls[key].value !== view[key]) controls[key].value = view[key];
  }
  $("clear").ariaDisabled = String(!FILTERS.some((key) => view[key]));
}

function showOnly(shown) {
  const wanted = new Set(shown);
  for (const trial of trials) trial.button.hidden = !wanted.has(trial);
  for (const row of $("grid").children) row.hidden = !row.querySelector("button:not([hidden])");
  const buttons = gridButtons();
  setTabStop(buttons.find((button) => button === document.activeElement) ?? buttons[0]);
  $("shown").value = `${shown.length} of ${trials.length} shown`;
}

const gridButtons = () => trials.map((trial) => trial.button).filter((button) => !button.hidden);

// The whole grid is one stop for the Tab key.
function setTabStop(button) {
  for (const trial of trials) trial.button.tabIndex = trial.button === button ? 0 : -1;
}

function focusInGrid(button) {
  setTabStop(button);
  button.focus();
}

function moveInGrid(event) {
  const target = buttonAfterKey(event, gridButtons());
  if (target) focusInGrid(target);
}
