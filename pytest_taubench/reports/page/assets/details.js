// Unpacking a trial's details.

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
