// Values as evidence: whole ids that lead to where they first appear, and readable results.

const WORD = /(\d+\.\d+(?![\w.])|[\p{L}\p{N}_#@-]+)/u;
const NOISY_NUMBER = /(?<![\w.])\d{1,7}\.\d{0,6}?(?:0{7,16}|9{7,16})\d{0,3}(?![\w.])/g;
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;
const OPENING = /["[(]{0,3}$/;
const CLOSING = /^["\])]{0,3}[.,]?/;
const MOST_WORDS = 2000; // of a value whose ids become links
const MOST_TRAITS = 5;

let shownTurns = []; // of the open trial

const isId = (word) => word.length >= 4 && /\d/.test(word) && !/^-?\d+\.\d+$/.test(word);
const idsIn = (text) => text.split(WORD).filter((part, n) => n % 2 && isId(part));

// `mark` may wrap a word, as for a difference. An id is a link if a turn `before` that one has it.
function withIds(text, { mark = (word) => word, before = Infinity } = {}) {
  const parts = text.split(WORD);
  if (parts.length > MOST_WORDS * 2) return [text];
  const isWhole = (n) => /[\d_]/.test(parts[n] ?? "");
  // The quotes, brackets and stops around a value stay on its line.
  const rest = (n) => (isWhole(n - 1) ? parts[n].replace(CLOSING, "") : parts[n]);
  return parts.map((part, n) => {
    if (n % 2 === 0) return isWhole(n + 1) ? rest(n).replace(OPENING, "") : rest(n);
    if (!isWhole(n)) return mark(part);
    const isValue = isId(part) && !parts[n + 1].startsWith(":");
    const first = isValue && shownTurns.find((turn) => turn.number < before && holds(turn, part));
    const link = first && { class: "link", type: "button", title: `First at turn ${first.number}` };
    const word = link ? el("button", { ...link, onclick: () => jumpToId(first, part) }, mark(part)) : mark(part);
    return el("span", { class: "whole" }, rest(n - 1).match(OPENING)[0], word, parts[n + 1].match(CLOSING)[0]);
  });
}

const unbroken = (text) => withIds(text, { before: 0 });

function holds(turn, id) {
  turn.ids ??= new Set(idsIn([turn.text, ...turn.calls.map(callAsText)].join(" ")));
  return turn.ids.has(id);
}

function jumpToId(turn, id) {
  const block = $(turnId(turn.number));
  jumpTo(block.id);
  if (!turn.result_of) return;
  block.querySelector("details").open = true;
  const text = block.querySelector("pre");
  text.replaceChildren();
  append(text, highlighted(readable(turn.text), id));
  text.querySelector("mark")?.scrollIntoView({ block: "center" });
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

// Indents JSON by its tokens, since parsing and printing it would round large numbers.
function readable(result) {
  const tidy = (text) => text.replace(NOISY_NUMBER, (number) => String(Number(Number(number).toFixed(8))));
  if (!/^\s*[{[]/.test(result) || !parsed(result)) return tidy(result);
  let depth = 0;
  const line = (change) => `\n${"  ".repeat(Math.min((depth += change), 20))}`;
  return result.match(JSON_TOKEN).map((token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    if (token === ",") return token + line(0);
    return token === ":" ? ": " : token.startsWith('"') ? token : tidy(token);
  }).join("");
}

// Says what each id stands for, as far as the tools' results tell.
function glossary(texts) {
  const known = [...new Set(texts.flatMap(idsIn))].slice(0, FIRST_ROWS)
    .map((id) => [id, description(id)])
    .filter(([, text]) => text);
  return known.length > 0 && el("ul", { class: "glossary quiet" },
    known.map(([id, text]) => el("li", {}, el("span", { class: "whole" }, id), ` is ${text}`)));
}

function description(id) {
  for (const turn of shownTurns.filter((each) => each.result_of && holds(each, id))) {
    for (const [record, name] of recordsIn(parsed(turn.text))) {
      const ids = Object.values(record).filter((value) => typeof value === "string" && isId(value));
      if (record.name ? !ids.includes(id) : ids[0] !== id) continue;
      const inner = Object.values(record).filter((value) => name && value?.constructor === Object);
      const traits = [record, ...inner].flatMap(Object.values)
        .filter((value) => typeof value === "string" && value !== name && !ids.includes(value))
        .slice(0, MOST_TRAITS).join(", ");
      return (name && traits ? `${name} (${traits})` : name ?? traits).slice(0, 200);
    }
  }
  return null;
}

// Each object, with its own name or that of the nearest one around it.
function* recordsIn(data, name) {
  if (data === null || typeof data !== "object") return;
  const own = typeof data.name === "string" ? data.name : name;
  if (!Array.isArray(data)) yield [data, own];
  for (const value of Object.values(data)) yield* recordsIn(value, own);
}
