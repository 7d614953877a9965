// Why a trial ended as it did.

function findings(trial, detail) {
  const { fault, advice, marks, notes, ending } = detail;
  const ids = [trial.task_id && `Task ${trial.task_id}`, trial.sample_id, ending];
  return [
    advice && errorFinding(detail),
    trial.status === "missing" && unplayedFinding(detail),
    trial.status === "not_needed" && notNeededFinding(page.notNeeded),
    detail.absence && finding("errored", "Its conversation is not in this page", detail.absence),
    marks.length > 0 && failureFinding(detail),
    !advice && fault && notice(fault),
    detail.baseline && baselineFinding(detail.baseline),
    notes.map(notice),
    quiet(ids.filter(Boolean).join(" · ")),
  ];
}

function background({ explanation, rewardInfo, rewind }) {
  return [
    rewind && step("To try a fix from where it began", rewind),
    explanation && evidence(explanation),
    rewardInfo && folded("tau2's reward_info", el("pre", {}, readable(rewardInfo))),
  ];
}

function finding(kind, title, ...content) {
  return el("div", { class: `finding ${kind}` }, el("h3", {}, title), content);
}

function errorFinding(detail) {
  return finding("errored", "! Nothing valid was measured",
    el("p", {}, detail.advice.blame),
    el("pre", { class: "notice" }, detail.fault),
    el("p", {}, el("strong", {}, "Next step: "), detail.advice.fix),
    command(detail.command));
}

function unplayedFinding(detail) {
  return finding("errored", "? This trial has no result", step("To finish the run", detail.command));
}

function notNeededFinding(why) {
  return finding("parted", "This trial was not played", el("p", {}, why.text), step("To play the rest", why.command));
}

function failureFinding({ marks: [first, ...others] }) {
  const goToMark = ({ turn }) =>
    action(`Go to ${turn === null ? "the end" : `turn ${turn}`}`, () => jumpTo(turnId(turn)));
  const label = (mark) => unbroken(mark.label);
  return finding("decided", ["✗ ", label(first)],
    goToMark(first),
    others.map((mark) => el("p", {}, label(mark), " ", goToMark(mark))));
}

function reviewFinding({ whose, turn, lines }) {
  return finding("parted", `A review, ${whose}`,
    lines.map((line) => el("p", {}, line)),
    action(`Go to turn ${turn}`, () => jumpTo(turnId(turn))));
}

function baselineFinding({ name, summary, lack, parting }) {
  return finding("parted", `What ${name} did`,
    el("p", {}, summary),
    lack && el("p", {}, lack),
    parting && action("Go to where they part", jumpToParting));
}

function instructions(scenario) {
  return el("dl", {}, scenario.map(([title, text]) =>
    [el("dt", {}, title), el("dd", { class: "prose" }, text)]));
}

function evidence({ differences, differenceCount, databaseCounts, checks, actions }) {
  const remark = databaseCounts ? "" : "; the database does not count";
  const section = (title, rows, options) => rows.length > 1 && folded(title, table(rows), options);
  return [
    section(`Fields that differ (${differenceCount}${remark})`,
      [["field", "expected", "actual"], ...differences.map(differenceRow)],
      { open: databaseCounts && differences.length <= FIRST_ROWS }),
    section(`Checks (${checks.filter((check) => !check.met).length} of ${checks.length} unmet)`,
      [["check", "result", "reward", "what"], ...checks.map(checkRow)]),
    section(`Expected actions (${actions.length}), unmatched first`,
      [["expected", "nearest actual call"], ...actions.map(actionRow)]),
  ];
}

function turnLink(text, turn) {
  return turn === null ? text : action(`${text} (turn ${turn})`, () => jumpTo(turnId(turn)));
}

function differenceRow({ path, expected, expected_by, actual, actual_by }) {
  const side = (value, write) => [
    code(withIds(value)),
    el("div", { class: "quiet" }, write ? turnLink(write.name, write.turn) : "never written"),
  ];
  return [code(withIds(path)), side(expected, expected_by), side(actual, actual_by)];
}

function checkRow({ kind, met, counts, subject, reason }) {
  return [
    kind,
    outcome(met ? "met" : "unmet"),
    counts ? "counts" : "does not count",
    [subject, el("div", { class: "quiet" }, reason)],
  ];
}

function actionRow({ expected, lack, turn, departures }) {
  if (turn === null) return [code(withIds(expected)), lack];
  return [
    code(withIds(expected)),
    [
      turnLink(departures.length ? "differs" : "matches", turn),
      departures.map(({ subject, actual }) => el("div", {}, `${subject}: `, code(withIds(actual)))),
    ],
  ];
}
