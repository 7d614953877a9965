// The view lives in the address, so that reloading, Back and a sent link all keep it.

const FILTERS = ["search", "domain", "status", "party", "began", "cause"];
const NO_FILTERS = Object.fromEntries(FILTERS.map((key) => [key, ""]));

// `among` is a kind of change, whose trials Next leads through in place of the filtered ones.
function currentView() {
  const given = new URLSearchParams(location.hash.slice(1));
  const keys = ["trial", "among", ...FILTERS];
  return Object.fromEntries(keys.map((key) => [key, given.get(key) ?? ""]));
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
