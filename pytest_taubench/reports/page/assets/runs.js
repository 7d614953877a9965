// The page of several runs: a ranking, or a history.

function section({ title, rows, remarks }) {
  return el("section", {}, el("h2", {}, title), table(rows), remarks.map((text) => el("p", {}, text)));
}

document.title = `τ-bench: ${page.title}`;
append($("runs"),
  el("header", {}, el("h1", {}, page.title), page.warnings.map(notice)),
  section(page.sections[0]),
  el("section", {},
    el("h2", {}, page.plot.label),
    page.plot.series.length > 0 && plot(page.plot),
    quiet(page.plot.caption)),
  page.sections.slice(1).map(section));
