// The run's trials, and searching the details of them all.

const UNPACKED_AT_ONCE = 50;
const trials = page.trials.map((trial, index) => ({ ...trial, index }));
let conversationTexts; // a promise, made by the first search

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
