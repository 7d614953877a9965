// Why a trial ended as it did.

function findings(trial, detail) {
  const { fault, advice, marks, notes, ending } = detail;
  const ids = [`Task ${trial.task_id}`, trial.sample_id, ending && `ended by ${ending}`];
  return [
    advice && errorFinding(detail),
    trial.status === "missing" && unplayedFinding(detail),
    marks.length > 0 && failureFinding(detail),
    detail.review && reviewFinding(detail.review),
    !advice && fault && notice(fault),
    detail.baseline && baselineFinding(detail.baseline),
    notes.map(notice),
    quiet(ids.filter(Boolean).join(" · ")),
  ];
}

function background({ explanation, scenario, rewardInfo, baseline }) {
  return [
    explanation && evidence(explanation),
    folded("The customer's instructions", instructions(scenario), { open: !baseline?.turns }),
    rewardInfo && folded("tau2's reward_info", el("pre", {}, rewardInfo)),
  ];
}

function finding(kind, title, ...content) {
  return el("div", { class: `finding ${kind}` }, el("h3", {}, title), content);
}

function errorFinding({ advice, fault, command }) {
  return finding("errored", "! Nothing valid was measured",
    el("p", {}, advice.blame),
    el("pre", { class: "notice" }, fault),
    el("p", {}, el("strong", {}, "Next step: "), advice.fix),
    el("pre", { class: "command" }, command));
}

function unplayedFinding({ command }) {
  return finding("errored", "? This trial has no result",
    el("p", {}, el("strong", {}, "Next step: "), "Resume the run."),
    el("pre", { class: "command" }, command));
}

function failureFinding({ marks: [first, ...others], rewind }) {
  const goToMark = ({ turn }) =>
    action(`Go to ${turn === null ? "the end" : `turn ${turn}`}`, () => jumpTo(turnId(turn)));
  return finding("decided", `✗ ${first.label}`,
    contrastTable(first),
    goToMark(first),
    others.map((mark) => [el("p", {}, mark.label, " ", goToMark(mark)), contrastTable(mark)]),
    rewind && [el("p", {}, "To try a fix from where it began:"), el("pre", { class: "command" }, rewind)]);
}

function reviewFinding({ whose, turn, lines }) {
  return finding("parted", `A review, ${whose}`,
    lines.map((line) => el("p", {}, line)),
    action(`Go to turn ${turn}`, () => jumpTo(turnId(turn))));
}

function baselineFinding({ summary, lack, parting }) {
  return finding("parted", "What the baseline did",
    el("p", {}, summary),
    lack && el("p", {}, lack),
    parting && [argumentChanges(parting), action("Go to where they part", jumpToParting)]);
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
    code(value),
    el("div", { class: "quiet" }, write ? turnLink(write.name, write.turn) : "never written"),
  ];
  return [code(path), side(expected, expected_by), side(actual, actual_by)];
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
  if (turn === null) return [code(expected), lack];
  return [
    code(expected),
    [
      turnLink(departures.length ? "differs" : "matches", turn),
      departures.map(({ subject, actual }) => el("div", {}, `${subject}: `, code(actual))),
    ],
  ];
}
