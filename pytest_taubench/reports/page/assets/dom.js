// Building elements. Children are appended as nodes or as text, never parsed.

const $ = (id) => document.getElementById(id);
const page = JSON.parse($("overview").textContent);

const SVG_TAGS = ["svg", "g", "line", "rect", "circle", "text", "tspan", "title"];
const SHORT_CELL = 16; // characters that stay on one line
const FIRST_ROWS = 8; // of a long list

function el(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== false) node.setAttribute(name, value);
  }
  return append(node, children);
}

// Children may be nested in lists. Null and false stand for nothing.
function append(node, ...children) {
  for (const child of children.flat(Infinity)) {
    if (child) node.append(typeof child === "string" ? withoutDirectionMarks(child) : child);
  }
  return node;
}

// These marks would let a model reverse the text around its own.
function withoutDirectionMarks(text) {
  const escaped = (mark) => `\\u${mark.charCodeAt(0).toString(16)}`;
  return text.replace(/[\u202a-\u202e\u2066-\u2069]/g, escaped);
}

const code = (...text) => el("code", {}, text);
const quiet = (...text) => el("p", { class: "quiet" }, text);
const notice = (text) => el("p", { class: "notice" }, text);
const action = (text, onclick) => el("button", { class: "link", type: "button", onclick }, text);

function command(text) {
  const line = el("pre", { class: "command" }, text);
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(line); // for a browser that refuses the clipboard
    await navigator.clipboard?.writeText(line.textContent).then(() => (target.textContent = "Copied"), () => {});
  };
  return el("div", { class: "copyable" }, line, el("button", { type: "button", onclick: copy }, "Copy"));
}

const step = (purpose, text) => [el("p", {}, `${purpose}:`), command(text)];
const answerLine = (text) => el("p", { class: "answer" }, text);

function folded(title, content, { open = false } = {}) {
  return el("details", { open }, el("summary", {}, title), content);
}

// Ties go to the even digit, as in the tables, which Python writes.
function percent(share) {
  const points = share * 100;
  return `${(points % 1 === 0.25 ? points - 0.01 : points).toFixed(1)}%`;
}

function outcome(kind, words = kind) {
  const [colour, mark] = { met: ["good", "✓"], inconclusive: ["warn", "?"] }[kind] ?? ["bad", "✗"];
  return el("strong", { class: colour }, `${mark} ${words}`);
}

// Calls `layOut` whenever the node's width changes, for what depends on the size of its text.
function onResize(node, layOut) {
  new ResizeObserver(() => requestAnimationFrame(layOut)).observe(node);
  return node;
}

// The first row is the heading. With `isLong`, later rows wait behind a button.
function table([head, ...rows], { isLong = false } = {}) {
  if (!rows.length) return null;
  const body = rows.map((cells) => el("tr", {}, cells.map((each, n) => cell(each, head[n]))));
  const heading = el("tr", {}, head.map((text) => el("th", { scope: "col" }, text)));
  const node = el("table", {}, el("thead", {}, heading), el("tbody", {}, body));
  const frame = el("div", { class: "table" }, node, isLong && showMore(body.slice(FIRST_ROWS)));
  tableWidths.observe(frame);
  return frame;
}

function cell(content, label) {
  const value = el("div", {}, content);
  const isShort = value.textContent.length <= SHORT_CELL;
  return el("td", { "data-label": label, class: isShort && "short" }, value.firstChild && value);
}

function showMore(rest) {
  if (!rest.length) return null;
  const button = el("button", { type: "button" });
  const expand = (isExpanded) => {
    for (const row of rest) row.hidden = !isExpanded;
    button.textContent = isExpanded ? "Show fewer" : `Show ${rest.length} more`;
    button.ariaExpanded = String(isExpanded);
  };
  button.onclick = () => expand(button.ariaExpanded === "false");
  expand(false);
  return button;
}

// How much room a table needs depends on its text, which a style sheet cannot ask about.
const tableWidths = new ResizeObserver((entries) => {
  requestAnimationFrame(() => entries.forEach(({ target }) => stackIfCramped(target)));
});

function stackIfCramped(frame) {
  if (!frame.isConnected) return tableWidths.unobserve(frame);
  const node = frame.firstChild;
  node.classList.remove("stacked");
  const isNarrow = frame.clientWidth < 420 && node.rows[0].cells.length > 2;
  node.classList.toggle("stacked", isNarrow || node.offsetWidth > frame.clientWidth + 1);
}

// The one of `buttons` that an arrow key, Home or End leads to from the event's.
function buttonAfterKey(event, buttons) {
  const place = buttons.indexOf(event.target);
  const { left, top } = event.target.getBoundingClientRect();
  const where = (test) => (each) => test(each.getBoundingClientRect());
  const moves = {
    ArrowRight: () => buttons[place + 1],
    ArrowLeft: () => buttons[place - 1],
    ArrowDown: () => buttons.slice(place).find(where((box) => box.top > top && box.left >= left)),
    ArrowUp: () => buttons.slice(0, place).findLast(where((box) => box.top < top && box.left <= left)),
    Home: () => buttons[0],
    End: () => buttons.at(-1),
  };
  const target = place >= 0 && !event.altKey && moves[event.key]?.(); // with Alt, an arrow means Back
  if (target) event.preventDefault();
  return target;
}
