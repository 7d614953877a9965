// Starting the run's page, and keeping it as its address says.

let latestChange = 0;

async function followAddress() {
  const change = ++latestChange;
  const view = currentView();
  const trial = trialsByName.get(view.trial);
  setControls(view);
  if (view.search) $("shown").value = "searching…";
  const [shown, among, detail] = await Promise.all([
    trialsIn(view),
    view.among && trialsIn({ ...NO_FILTERS, status: view.among }),
    trial && unpack(trial),
  ]);
  if (change !== latestChange) return;
  showOnly(shown);
  $("no-such-trial").hidden = Boolean(trial || !view.trial);
  if (trial) showTrial(trial, detail, placeOf(trial, among || shown, view), view.search);
  else hideTrial();
}

// Next leads through `shown` or, if that lacks this trial, through all. It skips the unplayed.
function placeOf(trial, shown, view) {
  const isStep = (each) => each.status !== "not_needed" || view.status === "not_needed";
  return placeAmong((shown.includes(trial) ? shown : trials).filter(isStep), trial, trials);
}

function focusSearch() {
  closeTrial();
  dialog.close();
  controls.search.focus();
  controls.search.select();
}

function onKey(event) {
  const isTyping = event.target === controls.search;
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  focusSearch();
}

showVerdict();
showBaseline();
showOrigins();
showCauses();
showScores();
showReliability();
showGrid();
showFilters();
showFacts();
setUpDialog(focusInGrid);
$("skip").onclick = focusSearch;
addEventListener("keydown", onKey);
addEventListener("hashchange", followAddress);
followAddress();
