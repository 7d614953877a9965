// The dialog that shows one trial, and steps through the others.

const dialog = $("detail");
let openTrial = null;
let returnFocus;

// `focusOn` moves the focus to a trial's button, when the dialog closes.
function setUpDialog(focusOn) {
  returnFocus = focusOn;
  $("close").onclick = closeTrial;
  dialog.oncancel = (event) => {
    event.preventDefault(); // Escape, too, goes through the address
    closeTrial();
  };
  dialog.onclose = () => dialog.open || closeTrial(); // a browser may close it without asking
}

function closeTrial() {
  goTo({ trial: "", among: "" });
}

function showTrial(trial, detail, { previous, next, position }, search = "") {
  const reward = detail.reward == null ? "" : `, reward ${detail.reward}`;
  const status = trial.status.replace("_", " ");
  openTrial = trial;
  shownTurns = detail.turns;
  $("detail-title").textContent = withoutDirectionMarks(`${trial.title ?? trial.name}: ${status}${reward}`);
  $("position").textContent = position;
  leadTo($("previous"), previous);
  leadTo($("next"), next);
  $("detail-body").replaceChildren();
  append($("detail-body"), layOut(trial, detail, search));
  const keepsFocus = dialog.open && dialog.contains(document.activeElement);
  if (!dialog.open) dialog.showModal();
  if (!keepsFocus) $("next").focus();
  dialog.scrollTop = 0;
  openAt(search.trim() ? null : detail.marks[0]);
}

// Its neighbours among `steps`, which need not hold it. `all` has them all in order.
function placeAmong(steps, trial, all) {
  const place = steps.indexOf(trial);
  if (place >= 0) {
    return { previous: steps[place - 1], next: steps[place + 1], position: `${place + 1} of ${steps.length}` };
  }
  const isLater = (other) => all.indexOf(other) > all.indexOf(trial);
  return { previous: steps.findLast((other) => !isLater(other)), next: steps.find(isLater), position: "" };
}

// Tables take their final height a frame later, so this scrolls again then.
function openAt(mark) {
  const block = mark && $(turnId(mark.turn));
  const scroll = () => block.isConnected && block.scrollIntoView({ block: "start" });
  if (!block) return;
  scroll();
  requestAnimationFrame(() => requestAnimationFrame(scroll));
}

// The side stays in view while the conversation scrolls.
function layOut(trial, detail, search) {
  const pane = (kind, label, content) =>
    el("div", { class: `pane ${kind}`, role: "group", "aria-label": label, tabindex: 0 }, content);
  const told = "The customer's instructions";
  return [
    el("div", { class: "side" },
      pane("why", "Findings", findings(trial, detail)),
      detail.scenario.length > 0 && pane("told", told, folded(told, instructions(detail.scenario), { open: true }))),
    el("div", { class: "talk" }, background(detail), conversation(detail, search)),
  ];
}

function leadTo(button, trial) {
  button.ariaDisabled = String(!trial);
  button.onclick = () => trial && goTo({ trial: trial.name });
}

// The focus returns to the link that opened the dialog, or else to the last trial seen.
function hideTrial() {
  if (!openTrial) return;
  const { button } = openTrial;
  openTrial = null;
  dialog.close();
  if (!document.activeElement.matches("a, input") && !button.hidden) returnFocus(button);
}
