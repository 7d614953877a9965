// The verdict, the scores, the comparison with the baseline and the causes.

const { report } = page;
const VERDICT_STYLES = {
  green: ["good", "✓"], red: ["bad", "✗"], yellow: ["warn", "◷"], undecided: ["warn", "?"],
};
// Each kind of change since the baseline: its heading, and the results that show it.
const CHANGES = new Map([
  ["broke", { title: "Broke", colour: "bad", shownBy: ["failed"] }],
  ["not measured", { title: "Not measured", colour: "warn", shownBy: ["error", "skipped", "missing"] }],
  ["fixed", { title: "Fixed", colour: "good", shownBy: ["passed"] }],
  ["may be flaky", { title: "May only be flaky", colour: "quiet", shownBy: ["failed", "passed"] }],
]);
// The columns of the scores whose figures count the trials of one status.
const COUNTED = {
  passed: "passed", errors: "error", skipped: "skipped", missing: "missing", "not needed": "not_needed",
};
const trialsByName = new Map(trials.map((trial) => [trial.name, trial]));

function showVerdict() {
  const { verdict, gateChecks } = page;
  const [colour, mark] = VERDICT_STYLES[verdict.colour];
  const checks = gateChecks.map(([kind, words, sentence]) => [outcome(kind, words), sentence]);
  document.title = `τ-bench: ${verdict.headline}`;
  $("verdict").className = colour;
  append($("verdict"),
    el("h1", {}, `${mark} ${verdict.headline}`),
    verdict.answer.map(answerLine),
    el("p", {}, verdict.details),
    verdict.remarks.map(notice),
    report.next_steps.filter(({ kind }) => kind !== "show").map((each) => step(each.text, each.command)),
    table([["result", "the gate's check"], ...checks]),
    report.notices.map(notice),
    quiet(whatWasRun().join(" · ")));
}

// A link to the trials behind a figure.
function leadingTo(filters, text) {
  return action(text, () => {
    goTo({ ...NO_FILTERS, ...filters });
    $("filters").elements[Object.keys(filters).at(-1)].focus();
    $("filters").scrollIntoView();
  });
}

function whatWasRun() {
  const { config, engine, dataset, run } = report;
  const models = { model: config.model, simulator: config.user_model, judge: config.judge_model };
  return [
    ...Object.entries(models).filter(([, model]) => model).map(([role, { id }]) => `${role} ${id}`),
    ...Object.entries(config.tag).map((tag) => tag.join("=")),
    `${engine.name} ${engine.version}`,
    `data ${dataset.name}`,
    run.created?.replace(/\.\d+/, ""),
  ];
}

function showScores() {
  const [head, ...figures] = page.tables.scores;
  if (report.rewind) {
    const rows = figures.map(([test, ...rest]) =>
      [trialsByName.has(test) ? el("a", { href: addressOf({ trial: test }) }, test) : test, ...rest]);
    return $("scores").replaceChildren(el("h2", {}, "The failures, tried again"), table([head, ...rows]));
  }
  const rows = Object.entries(page.scored).map(([name, { pass_rate, interval }]) =>
    ({ name, rate: pass_rate, interval: report.early_stop ? null : interval, lines: page.lines[name] }));
  const linked = (row) => row.map((text, n) => {
    const domain = Object.hasOwn(report.domains, row[0]) ? row[0] : "";
    const status = COUNTED[head[n]];
    const hasTrials = Object.hasOwn(page.scored, row[0]) && (n === 0 || (status && parseInt(text) > 0));
    return hasTrials ? leadingTo({ domain, ...(status && { status }) }, text) : text;
  });
  const hasLimit = rows.some(({ lines }) => lines.some(({ kind }) => kind === "limit"));
  append($("scores"),
    barChart("Pass rates; the table below has the figures", rows),
    quiet(
      !report.early_stop && "Whiskers: 95% interval. ",
      "The floor is what an agent passes by doing nothing.",
      hasLimit && " The limit is the baseline less the drop that the gate accepts."),
    table([head, ...figures.map(linked)]));
}

function showReliability() {
  if (!page.tables.reliability.length) return $("reliability").remove();
  const ks = Object.keys(report.summary.pass_hat_k);
  const x = (k) => (k - 1) / (ks.length - 1);
  const series = Object.entries(page.scored).map(([name, summary]) => ({
    name,
    points: Object.entries(summary.pass_hat_k)
      .filter(([k]) => ks.includes(k))
      .map(([k, share]) => ({ x: x(k), y: share, title: `${name}, k=${k}: ${percent(share)}` })),
  }));
  const ticks = ks.map((k) => ({ x: x(k), text: k }));
  const label = "pass^k; the table below has the figures";
  append($("reliability"),
    plot({ label, title: "k", ticks, series, height: 120 }),
    folded("Figures, with pass@k", table(page.tables.reliability)));
}

function showBaseline() {
  const { comparison } = report;
  if (!comparison) return $("baseline").remove();
  const { model, tasks, before, now } = comparison;
  append($("baseline"),
    el("p", {},
      `On the tasks compared (${tasks}), the baseline${model ? ` (${model})` : ""} passed `,
      `${percent(before)}, and this run ${percent(now)}.`,
      report.early_stop && " Each task counts once here, however many of its trials were played."),
    page.promptDiffs.map(promptDiff),
    [...CHANGES].map(changedTasks),
    page.changes.map((change) => quiet(change)),
    page.noBaselineConversations && notice(page.noBaselineConversations));
}

function changedTasks([among, { title, colour }]) {
  const rows = page.changedTasks[among].map(({ name, test, before, now }) => [
    el("a", { href: addressOf({ trial: test, among }) }, name),
    `${before.join("/")} → ${now.join("/")}`,
    unbroken(trialsByName.get(test).cause ?? ""),
  ]);
  return rows.length > 0 && el("div", { "data-change": among },
    el("h3", { class: colour }, `${title}: ${rows.length}`),
    table([["task", "passes", "cause"], ...rows], { isLong: true }));
}

function promptDiff([heading, lines]) {
  const colours = { "+": "good", "-": "bad", "@": "quiet" };
  const diff = lines.map((line) => el("div", { class: colours[line[0]] ?? false }, line));
  return folded(heading, el("pre", {}, diff), { open: lines.length <= 30 });
}

function showOrigins() {
  const { by_party: byParty, groups } = report.origins;
  if (!groups.length) return $("origins").remove();
  const parties = Object.entries(byParty).map(([party, count], n) =>
    [n > 0 && ", ", leadingTo({ party }, `${party} ${count}`)]);
  const rows = groups.map(({ party, count, tests: [test] }) => {
    const { began } = trialsByName.get(test);
    return [String(count), party, leadingTo({ party, began }, unbroken(began))];
  });
  append($("origins"),
    el("p", {}, "By party: ", parties, "."),
    table([["count", "party", "how it began"], ...rows], { isLong: true }),
    page.review && commonCauses(page.review));
}

function commonCauses({ whose, causes }) {
  const link = (test) => [el("a", { href: addressOf({ trial: test }) }, test), " "];
  const rows = causes.map(({ cause, fix, tests }) => [cause, fix, tests.map(link)]);
  return [el("h3", {}, `The common causes, ${whose}`), table([["cause", "a fix", "tests"], ...rows])];
}

function showCauses() {
  if (!report.causes.length) return $("causes").remove();
  const rows = report.causes.map(({ cause, count }) => [String(count), leadingTo({ cause }, unbroken(cause))]);
  append($("causes"), table([["count", "cause"], ...rows], { isLong: true }));
}

function showFacts() {
  append($("run"), table(page.tables.usage), page.facts.map((fact) => quiet(fact)));
}
