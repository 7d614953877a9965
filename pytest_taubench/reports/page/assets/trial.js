// The dialog that shows one trial, and steps through the others.

const dialog = $("detail");
let openTrial = null;

function setUpDialog() {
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

// Next leads through `shown` or, if that lacks this trial, through all.
function showTrial(trial, detail, shown, search) {
  const steps = shown.includes(trial) ? shown : trials;
  const place = steps.indexOf(trial);
  const reward = detail.reward == null ? "" : `, reward ${detail.reward}`;
  openTrial = trial;
  $("detail-title").textContent = withoutDirectionMarks(`${trial.name}: ${trial.status}${reward}`);
  $("position").textContent = `${place + 1} of ${steps.length}`;
  leadTo($("previous"), steps[place - 1]);
  leadTo($("next"), steps[place + 1]);
  $("detail-body").replaceChildren();
  append($("detail-body"), layOut(trial, detail, search));
  const keepsFocus = dialog.open && dialog.contains(document.activeElement);
  if (!dialog.open) dialog.showModal();
  if (!keepsFocus) $("next").focus();
  dialog.scrollTop = 0;
}

// Two conversations need the whole width.
function layOut(trial, detail, search) {
  const columns = (...sides) => el("div", { class: "columns" }, sides.map((side) => el("div", {}, side)));
  const [why, more, talk] = [findings(trial, detail), background(detail), conversation(detail, search)];
  return detail.baseline?.turns ? [columns(why, more), talk] : columns([why, more], talk);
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
  if (!document.activeElement.matches("a, input") && !button.hidden) focusInGrid(button);
}
