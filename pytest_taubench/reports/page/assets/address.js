// The view lives in the address, so that reloading, Back and a sent link all keep it.

const FILTERS = ["search", "domain", "status", "cause"];
const NO_FILTERS = Object.fromEntries(FILTERS.map((key) => [key, ""]));

function currentView() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(["trial", ...FILTERS].map((key) => [key, given.get(key) ?? ""]));
}

function addressOf(view) {
  return `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;
}

// With `inPlace`, Back skips the view that is left, as it should each letter of a search.
function goTo(changes, { inPlace = false } = {}) {
  const address = addressOf({ ...currentView(), ...changes });
  if (address === (location.hash || "#")) return;
  history[inPlace ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new HashChangeEvent("hashchange"));
}
