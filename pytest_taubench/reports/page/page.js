"use strict";
const $ = (id) => document.getElementById(id);
const { report, verdict, scored, tables, facts, changes, promptDiffs, trials } = JSON.parse($("overview").textContent);
const MARKS = { passed: "✓", failed: "✗", error: "!", skipped: "–", missing: "?", not_needed: "·" };
// Each colour of the verdict: its class, and its mark.
const VERDICTS = { green: ["good", "✓"], red: ["bad", "✗"], yellow: ["warn", "◷"] };
const SVG_TAGS = ["svg", "line", "rect", "path", "text", "circle", "title"];
// Each kind of change since the baseline: its label, its key in the comparison, and its colour.
const CHANGES = { broke: ["broke", "bad"], "not measured": ["not_measured", "warn"], fixed: ["fixed", "good"] };
const filters = $("filters").elements;
// Ties go to the even digit, as in the tables, which Python writes.
const percent = (share) => `${(share * 100 - ((share * 100) % 1 === 0.25 ? 0.01 : 0)).toFixed(1)}%`;
// These marks would let a model reverse the text around its own.
const inert = (child) => typeof child !== "string" ? child
  : child.replace(/[\u202a-\u202e\u2066-\u2069]/g, (mark) => `\\u${mark.charCodeAt(0).toString(16)}`);

// Children are appended as nodes or as text, never parsed, so model text stays text.
function el(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") node.onclick = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(3).filter((child) => child || child === 0).map(inert));
  return node;
}
const code = (value) => el("code", {}, JSON.stringify(value ?? null));
const whole = (text) => el("span", { class: "whole" }, text);
const link = (text, onclick) => el("button", { class: "link", type: "button", onclick }, text);
const outcome = (met) => el("strong", { class: met ? "good" : "bad" }, met ? "✓\u00a0met" : "✗\u00a0unmet");

function table([head, ...rows]) {
  if (!rows.length) return "";
  const row = (tag) => (cells) => el("tr", {}, cells.map((cell) => el(tag, {}, cell)));
  return el("table", {}, el("thead", {}, row("th")(head)), el("tbody", {}, rows.map(row("td"))));
}

function showVerdict() {
  const { config, engine, dataset } = report;
  const roles = { model: "model", user_model: "simulator", judge_model: "judge" };
  const models = Object.entries(roles).filter(([key]) => config[key]).map(([key, role]) => `${role} ${config[key].id}`);
  const result = (word) => word === "inconclusive" ? el("strong", { class: "warn" }, "?\u00a0inconclusive") : outcome(word === "met");
  const checks = tables.gate.slice(1).map(([name, word, reason]) => [name, result(word), reason]);
  document.title = `τ-bench: ${verdict.text}`;
  const [colour, mark] = VERDICTS[verdict.colour];
  $("verdict").className = colour;
  $("verdict").append(
    el("h1", {}, `${mark} ${verdict.text}`),
    el("p", {}, [...models, `${engine.name} ${engine.version}`, `data ${dataset.name}`, report.run.created].join(" · ")),
    ...[...verdict.remarks, ...report.notices].map((notice) => el("p", { class: "notice" }, notice)),
    table([["gate", "result", "why"], ...checks]),
  );
  $("run").append(table(tables.usage.length ? tables.usage : [[]]), ...facts.map((fact) => el("p", { class: "quiet" }, fact)));
}

function showScores() {
  const rows = Object.entries(scored), x = (share) => 130 + share * 390, height = rows.length * 30;
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((tick) => [
    el("line", { class: "axis", x1: x(tick), x2: x(tick), y1: 0, y2: height }),
    el("text", { x: x(tick), y: height + 14, "text-anchor": "middle" }, `${tick * 100}%`),
  ]);
  const bars = rows.map(([name, { pass_rate: rate, interval: [low, high], floor }], n) => {
    const y = n * 30 + 15;
    return [
      el("text", { x: 122, y: y + 4, "text-anchor": "end" }, name),
      el("rect", { class: "bar", x: x(0), y: y - 9, width: x(rate) - x(0), height: 18 }),
      el("path", { class: "whisker", d: `M${x(low)} ${y - 5}v10m0 -5H${x(high)}m0 -5v10` }),
      floor !== null && el("line", { class: "floor", x1: x(floor), x2: x(floor), y1: y - 13, y2: y + 13 }),
      el("text", { x: 528, y: y + 4 }, percent(rate)),
    ];
  });
  $("scores").append(
    el("svg", { viewBox: `0 0 580 ${height + 20}`, role: "img", "aria-label": "Pass rates; the table below has the figures" }, ticks, bars),
    el("p", { class: "quiet" }, "Whiskers: 95% interval. Dashed line: the floor, which an agent passes by doing nothing."),
    table(tables.scores),
  );
}

function showReliability() {
  if (!tables.reliability.length) return $("reliability").remove();
  const ks = Object.keys(report.summary.pass_hat_k);
  const x = (n) => 50 + (n * 380) / (ks.length - 1), y = (share) => 130 - share * 120;
  const lines = Object.entries(scored).map(([name, summary], n) => {
    const colour = `hsl(${215 + n * 67} 65% 52%)`, shares = ks.filter((k) => k in summary.pass_hat_k).map((k) => summary.pass_hat_k[k]);
    return [
      el("path", { d: shares.map((share, i) => `${i ? "L" : "M"}${x(i)} ${y(share)}`).join(""), fill: "none", stroke: colour, "stroke-width": 2 }),
      shares.map((share, i) => el("circle", { cx: x(i), cy: y(share), r: 3, fill: colour }, el("title", {}, `${name}: ${percent(share)}`))),
      el("rect", { x: 445, y: 8 + n * 17, width: 10, height: 10, fill: colour }),
      el("text", { x: 460, y: 17 + n * 17 }, name),
    ];
  });
  const axes = [0, 0.5, 1].map((tick) => [
    el("line", { class: "axis", x1: 50, x2: 430, y1: y(tick), y2: y(tick) }),
    el("text", { x: 42, y: y(tick) + 4, "text-anchor": "end" }, `${tick * 100}%`),
  ]);
  const labels = ks.map((k, n) => n % Math.ceil(ks.length / 10) === 0 && el("text", { x: x(n), y: 147, "text-anchor": "middle" }, `k=${k}`));
  $("reliability").append(
    el("svg", { viewBox: "0 0 580 152", role: "img", "aria-label": "pass^k; the table below has the figures" }, axes, labels, lines),
    el("details", {}, el("summary", {}, "Figures, with pass@k"), table(tables.reliability)),
  );
}

function showBaseline() {
  const comparison = report.comparison;
  if (!comparison) return $("baseline").remove();
  const rows = Object.entries(CHANGES).flatMap(([label, [key, colour]]) =>
    comparison[key].map(({ name, before, now }) => {
      const own = trials.filter((trial) => trial.task_name === name);
      const showsIt = { broke: ["failed"], not_measured: ["error", "skipped", "missing"], fixed: ["passed"] }[key];
      const trial = own.find((each) => showsIt.includes(each.status)) ?? own[0];
      return [
        el("strong", { class: colour }, label),
        link(name, () => open(trials.indexOf(trial))),
        `${before.join("/")}\u00a0→\u00a0${now.join("/")}`,
        trial.cause,
      ];
    }),
  );
  $("baseline").append(
    el("p", {}, `${comparison.model} passed ${percent(comparison.before)}; this run ${percent(comparison.now)}. `,
      `${comparison.broke.length} broke and ${comparison.fixed.length} were fixed.`),
    ...changes.map((change) => el("p", {}, change)),
    el("div", { class: "scrolls" }, table([["", "task", "passes", "cause"], ...rows])),
    ...promptDiffs.map(promptDiff),
  );
}

function promptDiff([heading, lines]) {
  const colours = { "+": "good", "-": "bad", "@": "quiet" };
  const diff = el("pre", { class: "scrolls", tabindex: 0 }, lines.map((line) => el("div", { class: colours[line[0]] ?? "" }, line)));
  return el("details", { open: "" }, el("summary", {}, heading), diff);
}

function showCauses() {
  if (!report.causes.length) return $("causes").remove();
  const choose = (cause) => () => {
    filters.cause.value = cause;
    applyFilters();
    visible()[0]?.button.focus();
  };
  const rows = report.causes.map(({ cause, count }) => [String(count), link(cause, choose(cause))]);
  $("causes").append(el("div", { class: "scrolls" }, table([["count", "cause"], ...rows])));
}

const visible = () => trials.filter((trial) => !trial.button.hidden);

function showGrid() {
  const rows = new Map();
  trials.forEach((trial, index) => {
    if (!rows.has(trial.task_name)) rows.set(trial.task_name, el("div", { class: "task" }, el("span", {}, trial.task_name)));
    const label = `${trial.name} ${trial.status}${trial.cause ? `: ${trial.cause}` : ""}`;
    trial.button = el("button", { class: trial.status, title: label, "aria-label": label, tabindex: -1, onclick: () => open(index) }, MARKS[trial.status]);
    rows.get(trial.task_name).append(trial.button);
  });
  const longest = trials.reduce((most, trial) => Math.max(most, trial.task_name.length), 0);
  $("grid").style.setProperty("--cell", `calc(${longest}ch + ${report.config.trials * 26}px)`);
  $("grid").append(...rows.values());
  for (const key of ["domain", "status", "cause"]) {
    const values = [...new Set(trials.map((trial) => trial[key]))].filter(Boolean);
    if (key === "status" && report.comparison) values.push(...Object.keys(CHANGES));
    filters[key].append(el("option", { value: "" }, "all"), ...values.map((value) => el("option", { value }, value)));
  }
  $("filters").oninput = applyFilters;
  $("filters").onsubmit = (event) => event.preventDefault();
  $("grid").onkeydown = moveInGrid;
  applyFilters();
}

function applyFilters() {
  const search = filters.search.value.trim().toLowerCase(), status = filters.status.value;
  const changed = status in CHANGES && new Set(report.comparison[CHANGES[status][0]].map((each) => each.name));
  for (const trial of trials) {
    trial.button.tabIndex = -1;
    trial.button.hidden = !(
      ["domain", "cause"].every((key) => !filters[key].value || filters[key].value === trial[key]) &&
      (!status || (changed ? changed.has(trial.task_name) : trial.status === status)) &&
      `${trial.name} ${trial.task_id} ${trial.sample_id} ${trial.cause ?? ""}`.toLowerCase().includes(search)
    );
  }
  for (const row of $("grid").children) row.hidden = !row.querySelector("button:not([hidden])");
  const shown = visible();
  if (shown.length) shown[0].button.tabIndex = 0; // the grid is one tab stop
  $("shown").value = `${shown.length} of ${trials.length} shown`;
}

function moveInGrid(event) {
  const buttons = visible().map((trial) => trial.button), at = buttons.indexOf(event.target);
  const { offsetLeft: left, offsetTop: top } = event.target;
  const target = {
    ArrowRight: () => buttons[at + 1],
    ArrowLeft: () => buttons[at - 1],
    ArrowDown: () => buttons.find((each) => each.offsetTop > top && each.offsetLeft >= left),
    ArrowUp: () => buttons.findLast((each) => each.offsetTop < top && each.offsetLeft <= left),
    Home: () => buttons[0],
    End: () => buttons.at(-1),
  }[event.key]?.();
  if (!target) return;
  event.preventDefault();
  event.target.tabIndex = -1;
  target.tabIndex = 0;
  target.focus();
}

async function open(index) {
  const packed = Uint8Array.from(atob($(`detail-${index}`).textContent), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const { record, scenario, messages } = await new Response(stream).json();
  const trial = trials[index], shown = visible(), at = shown.indexOf(trial);
  const step = (text, to) => el("button", { id: text, onclick: () => to && open(trials.indexOf(to)), "aria-disabled": !to }, text);
  const focused = $("detail").open && document.activeElement.id;
  $("detail").replaceChildren(
    el("nav", {},
      el("h2", { id: "detail-title" }, `${trial.name}: ${trial.status}`, record?.reward != null && `, reward ${record.reward}`),
      step("Previous", shown[at - 1]), step("Next", shown[at + 1]),
      el("button", { id: "Close", onclick: () => $("detail").close() }, "Close")),
    el("div", { class: "columns" }, el("div", {}, why(trial, record, scenario)), el("div", {}, chat(messages, record))),
  );
  if (!$("detail").open) $("detail").showModal();
  $("detail").scrollTop = 0;
  $(focused || "Next")?.focus();
}

function why(trial, record, scenario) {
  const found = record?.explanation;
  const turnLink = (text, turn) => (turn == null ? text : link(`${text} (turn ${turn})`, () => $(`turn-${turn}`).focus()));
  const side = (value, call) => [code(value), el("div", { class: "quiet" }, call ? turnLink(call.name, call.turn) : "never written")];
  const titled = (title, rows) => rows.length > 1 && [el("h3", {}, title), table(rows)];
  const notices = [
    record?.fault && `${record.fault.role} ${record.fault.kind}: ${record.fault.message}`,
    record?.known_bad && `Marked as known to be bad: ${record.known_bad}`,
    ...(record?.failed_checks ?? []).map((text) => `Own check failed: ${text}`),
    ...(found?.flags ?? []), ...(record?.notes ?? []),
  ];
  const actual = (action) => action.actual === null
    ? el("strong", { class: "bad" }, `never called by the ${action.requestor === "user" ? "customer" : "agent"}`)
    : [turnLink(action.differing.length ? "differs" : "matches", action.turn),
       action.differing.map((key) => el("div", { class: "bad" }, `${key}: `, code(action.actual[key]))),
       action.error && el("div", { class: "bad" }, action.error)];
  const urgency = (action) => 2 * Boolean(action.actual === null || action.differing.length || action.error) + action.writes;
  return [
    trial.cause && el("h3", { class: "bad" }, trial.cause),
    el("p", { class: "quiet" }, `Task ${trial.task_id} · ${trial.sample_id} · ended by ${record?.termination_reason ?? "nothing: not run"}`),
    notices.filter(Boolean).map((text) => el("p", { class: "notice" }, text)),
    found && [
      titled(`Fields that differ (${found.difference_count}${found.reward_basis.includes("DB") ? "" : "; the database does not count"})`, [["field", "expected", "actual"],
        ...found.differences.map((each) => [el("code", {}, each.path), side(each.expected, each.expected_by), side(each.actual, each.actual_by)])]),
      titled("Checks", [["check", "result", "reward", "what"],
        ...found.checks.filter((each) => each.kind !== "ACTION" || each.counts).map((each) =>
          [whole(each.kind), outcome(each.met), whole(each.counts ? "counts" : "does not count"), [each.subject, el("div", { class: "quiet" }, each.reason)]])]),
      titled("Expected actions, unmatched first", [["expected", "nearest actual call"],
        ...found.actions.toSorted((a, b) => urgency(b) - urgency(a)).map((each) => [[el("div", {}, each.name), code(each.expected)], actual(each)])]),
    ],
    el("h3", {}, "Source"),
    [["The customer's scenario", scenario], ["tau2's reward_info", record?.reward_info]].map(([title, value]) =>
      el("details", {}, el("summary", {}, title), el("pre", {}, JSON.stringify(value ?? null, null, 2)))),
  ];
}

function decidingTurns(found) {
  // Release 0.1 stored no turns.
  const databaseDecided = found?.checks.some((each) => each.kind === "DB" && each.counts && !each.met);
  return found?.turns ?? (databaseDecided ? found.differences.map((each) => each.actual_by?.turn) : []);
}

function chat(messages, record) {
  const blamed = new Set(decidingTurns(record?.explanation));
  const turns = messages.map(({ role, content, tool_calls: calls, error }, turn) => {
    const attributes = { id: `turn-${turn}`, tabindex: -1, class: `turn ${role === "assistant" ? "agent" : role === "user" ? "user" : "tool"}` };
    if (blamed.has(turn)) attributes.class += " blamed";
    if (role === "tool") {
      const label = el("summary", { class: error ? "quiet bad" : "quiet" }, `${turn} · ${error ? "tool error" : "tool"}: ${(content ?? "").slice(0, 70).replace(/\s+/g, " ")}`);
      return el("details", attributes, label, el("pre", {}, content));
    }
    return el("div", attributes,
      el("div", { class: "quiet" }, `${turn} · ${role === "user" ? "customer" : "agent"}`),
      content || (!calls && "(empty)"),
      (calls ?? []).map((call) => el("pre", {}, `${call.name}(${JSON.stringify(call.arguments, null, 1).replace(/\n\s*/g, " ")})`)));
  });
  return [el("h3", {}, "Conversation"), turns];
}

[showVerdict, showScores, showReliability, showBaseline, showCauses, showGrid].forEach((show) => show());
