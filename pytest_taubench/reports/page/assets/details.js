// Unpacking a trial's details, and searching those of all trials.

const UNPACKED_AT_ONCE = 50;
const trials = page.trials.map((trial, index) => ({ ...trial, index }));
let conversationTexts; // a promise, made by the first search
const detailsHaveLoaded = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

async function unpack(trial) {
  await detailsHaveLoaded;
  const letters = atob($(`detail-${trial.index}`).textContent);
  const bytes = new Uint8Array(letters.length);
  for (let n = 0; n < letters.length; n++) bytes[n] = letters.charCodeAt(n);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

function callAsText({ name, arguments: given }) {
  return `${name}(${given.map(([key, value]) => `${key}: ${value}`).join(", ")})`;
}

// As the page shows it, and with the quoted names that the terminal shows.
function spellings(call) {
  const quoted = call.arguments.map(([key, value]) => `"${key}": ${value}`);
  return [callAsText(call), quoted.join(", ")];
}

async function readConversations() {
  const texts = [];
  const textOf = async (trial) => {
    const { turns, fault } = await unpack(trial);
    const parts = turns.flatMap((turn) => [turn.text, ...turn.calls.flatMap(spellings)]);
    return [fault, ...parts].join("\n").toLowerCase();
  };
  for (let start = 0; start < trials.length; start += UNPACKED_AT_ONCE) {
    texts.push(...(await Promise.all(trials.slice(start, start + UNPACKED_AT_ONCE).map(textOf))));
  }
  return texts;
}

// The trials whose ids, cause, error, words, calls, arguments or results hold this text.
async function trialsHolding(text) {
  const wanted = text.trim().toLowerCase();
  if (!wanted) return trials;
  const texts = await (conversationTexts ??= readConversations());
  return trials.filter(({ index, name, task_id, sample_id, cause }) => {
    const names = [name, task_id, sample_id, cause].join("\n").toLowerCase();
    return names.includes(wanted) || texts[index].includes(wanted);
  });
}
