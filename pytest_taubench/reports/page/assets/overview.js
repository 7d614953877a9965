// The verdict, the scores, the comparison with the baseline and the causes.

const { report } = page;
const VERDICT_STYLES = { green: ["good", "✓"], red: ["bad", "✗"], yellow: ["warn", "◷"] };
// Each kind of change since the baseline: its key in the comparison, and the results that show it.
const CHANGES = new Map([
  ["broke", { key: "broke", colour: "bad", shownBy: ["failed"] }],
  ["not measured", { key: "not_measured", colour: "warn", shownBy: ["error", "skipped", "missing"] }],
  ["fixed", { key: "fixed", colour: "good", shownBy: ["passed"] }],
]);
const trialsByName = new Map(trials.map((trial) => [trial.name, trial]));

function showVerdict() {
  const { verdict, gateChecks } = page;
  const [colour, mark] = VERDICT_STYLES[verdict.colour];
  const checks = gateChecks.map(([name, kind, words, reason]) =>
    [name, outcome(kind, words), reason]);
  document.title = `τ-bench: ${verdict.text}`;
  $("verdict").className = colour;
  append($("verdict"),
    el("h1", {}, `${mark} ${verdict.text}`),
    el("p", {}, whatWasRun().join(" · ")),
    [...verdict.remarks, ...report.notices].map(notice),
    table([["gate", "result", "why"], ...checks]));
}

function whatWasRun() {
  const { config, engine, dataset, run } = report;
  const models = { model: config.model, simulator: config.user_model, judge: config.judge_model };
  return [
    ...Object.entries(models).filter(([, model]) => model).map(([role, { id }]) => `${role} ${id}`),
    ...Object.entries(config.tag).map((tag) => tag.join("=")),
    `${engine.name} ${engine.version}`,
    `data ${dataset.name}`,
    run.created,
  ];
}

function showScores() {
  if (report.rewind) {
    return $("scores").replaceChildren(el("h2", {}, "The failures, tried again"), table(page.tables.scores));
  }
  const rows = Object.entries(page.scored).map(([name, { pass_rate, interval, floor }]) =>
    ({ name, rate: pass_rate, interval, floor, threshold: page.thresholds[name] }));
  append($("scores"),
    barChart("Pass rates; the table below has the figures", rows),
    quiet(
      "Whiskers: 95% interval. Dashed line: the floor, which an agent passes by doing nothing.",
      rows.some((row) => row.threshold != null) && " Solid line: the gate's threshold."),
    table(page.tables.scores));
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
  const ticks = ks.filter((_, n) => n % Math.ceil(ks.length / 8) === 0).map((k) => [x(k), k]);
  const label = "pass^k; the table below has the figures";
  append($("reliability"),
    plot({ label, title: "k", ticks, series, isJoined: true, height: 120 }),
    folded("Figures, with pass@k", table(page.tables.reliability)));
}

function showBaseline() {
  const { comparison } = report;
  if (!comparison) return $("baseline").remove();
  const { model, tasks, before, now, broke, fixed } = comparison;
  const rows = [...CHANGES].flatMap(([label, { key, colour }]) =>
    comparison[key].map((change) => changeRow(label, colour, change)));
  append($("baseline"),
    el("p", {},
      `On the tasks compared (${tasks}), the baseline${model ? ` (${model})` : ""} passed `,
      `${percent(before)}, and this run ${percent(now)}. `,
      `Tasks that broke: ${broke.length}. Fixed: ${fixed.length}.`),
    page.promptDiffs.map(promptDiff),
    table([["change", "task", "passes", "cause"], ...rows], { isLong: true }),
    page.changes.map((change) => quiet(change)),
    page.noBaselineConversations && notice(page.noBaselineConversations));
}

function changeRow(label, colour, { name, test, before, now }) {
  return [
    el("strong", { class: colour }, label),
    el("a", { href: addressOf({ trial: test, among: label }) }, name),
    `${before.join("/")} → ${now.join("/")}`,
    trialsByName.get(test).cause,
  ];
}

function promptDiff([heading, lines]) {
  const colours = { "+": "good", "-": "bad", "@": "quiet" };
  const diff = lines.map((line) => el("div", { class: colours[line[0]] ?? false }, line));
  return folded(heading, el("pre", {}, diff), { open: lines.length <= 30 });
}

function showCauses() {
  if (!report.causes.length) return $("causes").remove();
  const choose = (cause) => () => {
    goTo({ ...NO_FILTERS, cause });
    $("filters").elements.cause.focus();
    $("filters").scrollIntoView();
  };
  const rows = report.causes.map(({ cause, count }) => [String(count), action(cause, choose(cause))]);
  append($("causes"),
    table([["count", "cause"], ...rows], { isLong: true }),
    table(page.tables.origins, { isLong: true }),
    page.review && folded(`The common causes, ${page.review.whose}`,
      page.review.lines.map((line) => el("p", {}, line)), { open: true }));
}

function showFacts() {
  append($("run"), table(page.tables.usage), page.facts.map((fact) => quiet(fact)));
}
