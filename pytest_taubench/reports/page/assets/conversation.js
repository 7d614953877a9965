// A trial's conversation, alone or beside the baseline's.

let showsBaseline = true; // kept from one trial to the next

const turnId = (turn) => `turn-${turn ?? "end"}`;

function jumpTo(id) {
  $(id)?.focus({ preventScroll: true });
  $(id)?.scrollIntoView({ block: id === "parting" ? "start" : "center" });
}

function conversation(detail, search) {
  if (!detail.turns.length) return quiet("No conversation is stored.");
  const body = el("div");
  const draw = () => {
    const isPaired = showsBaseline && detail.baseline?.turns;
    body.replaceChildren(isPaired ? sideBySide(detail, search) : alone(detail, search));
  };
  const onchange = (event) => {
    showsBaseline = event.target.checked;
    draw();
  };
  const choice = el("input", { id: "beside", type: "checkbox", checked: showsBaseline, onchange });
  draw();
  return [
    el("h3", {}, "Conversation"),
    detail.baseline?.turns && el("p", {}, el("label", {}, choice, ` Beside ${detail.baseline.name}`)),
    body,
  ];
}

function jumpToParting() {
  if (!$("beside").checked) $("beside").click();
  jumpTo("parting");
}

function alone(detail, search) {
  return el("div", { class: "alone" }, ownTurns(detail, search), endMark(detail));
}

// The baseline is on the left, as what is expected is in each table.
function sideBySide(detail, search) {
  const { rows, parting, title, turns, name } = detail.baseline;
  const ours = ownTurns(detail, search);
  const theirs = turns.map((turn) => turnBlock(turn, { id: `baseline-${turnId(turn.number)}` }));
  const side = (kind, whose, blocks, isCut) =>
    el("div", { class: kind },
      el("p", { class: "whose quiet" }, whose), blocks, isCut && quiet("It ends here."));
  const pairs = rows.map(([from, theirFrom], n) => {
    const [to, theirTo] = rows[n + 1] ?? [];
    const isLast = n === rows.length - 1;
    return [
      n === parting?.row && partingBanner(parting, name),
      el("div", { class: "pair" },
        side("theirs", title, theirs.slice(theirFrom, theirTo), theirFrom >= theirs.length),
        side("ours", "This run", [ours.slice(from, to), isLast && endMark(detail)], from >= ours.length)),
    ];
  });
  const heads = el("div", { class: "pair heads" }, el("p", {}, title), el("p", {}, "This run"));
  return el("div", {}, heads, pairs);
}

function partingBanner(parting, other) {
  const what = parting.isAtACall ? "First call that differs" : "First words that differ";
  return el("div", { id: "parting", class: "finding parted", tabindex: -1 },
    el("strong", {}, what),
    argumentChanges(parting, other));
}

function argumentChanges(parting, other) {
  const rows = parting.arguments.map(({ name, ours, theirs }) =>
    [name, changed(theirs, ours, "ins"), changed(ours, theirs, "del")]);
  return table([["argument", other, "this run"], ...rows]);
}

function contrastTable({ contrasts }) {
  const rows = contrasts.map(({ subject, expected, actual }) =>
    [withIds(subject), changed(expected, actual, "ins"), changed(actual, expected, "del")]);
  return [
    table([["what", "expected", "actual"], ...rows]),
    glossary(contrasts.flatMap(({ expected, actual }) => [expected, actual])),
  ];
}

// `text`, with its words that `other` lacks standing out, unless most of several would.
function changed(text, other, tag) {
  const known = new Set(other.split(WORD));
  const words = text.split(WORD).filter((_, n) => n % 2);
  const isMostlyNew = words.filter((word) => !known.has(word)).length > words.length / 2;
  const mark = (word) => (isMostlyNew || known.has(word) ? word : el(tag, {}, word));
  return code(withIds(text, { mark }));
}

function ownTurns({ turns, marks, handover, review }, search) {
  return turns.map((turn) => {
    const mark = marks.find((each) => each.turn === turn.number);
    const remark = turn.number < handover?.turn && handover.earlier;
    return [
      turn.number === handover?.turn && el("p", { id: "live", class: "handover" }, handover.label),
      turnBlock(turn, { id: turnId(turn.number), mark, remark, search, isOwn: true }),
      review && turn.number === (marks[0]?.turn ?? turns.length - 1) && reviewFinding(review),
    ];
  });
}

function endMark({ marks }) {
  const mark = marks.find((each) => each.turn === null);
  const attributes = { id: turnId(null), class: "finding decided", tabindex: -1 };
  return mark && el("div", attributes, el("strong", { class: "bad" }, `✗ ${mark.label}`), contrastTable(mark));
}

function turnBlock(turn, { id, mark, remark, search = "", isOwn = false }) {
  const kinds = ["turn", turn.party, turn.result_of && "result", mark && "blamed", remark && "earlier"];
  return el("div", { id, class: kinds.filter(Boolean).join(" "), tabindex: -1 },
    mark && el("div", { class: "label" }, unbroken(`✗ ${mark.label}`)),
    turn.result_of ? result(turn, search) : message(turn, { remark, search, isOwn }),
    mark && contrastTable(mark));
}

function message({ number, party, text, calls }, { remark, search, isOwn }) {
  const asShown = (call) => highlighted(callAsText(call), search).map((part) =>
    (typeof part === "string" ? withIds(part, { before: isOwn ? number : 0 }) : part));
  return [
    el("div", { class: "quiet" }, [number, party, remark].filter((each) => each !== false && each != null).join(" · ")),
    el("div", { class: "prose" }, highlighted(text || (calls.length ? "" : "(empty)"), search)),
    calls.map((call) => el("pre", {}, asShown(call))),
  ];
}

function result({ number, party, text, result_of: tool, error }, search) {
  const whole = readable(text);
  const start = whole.replace(/\s+/g, " ");
  const title = el("span", { class: error ? "quiet warn" : "quiet" },
    `${number} · ${error ? "error" : "result"} of the ${party}'s ${tool}: `,
    start.length > 70 ? `${start.slice(0, 70).replace(/\s\S*$/, "")} …` : start);
  const parts = highlighted(whole, search);
  return folded(title, el("pre", {}, parts), { open: parts.length > 1 });
}

function highlighted(text, search) {
  if (!search.trim()) return [text];
  const literal = search.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const parts = text.split(new RegExp(`(${literal})`, "i"));
  return parts.map((part, n) => (n % 2 ? el("mark", {}, part) : part));
}
