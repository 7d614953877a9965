"""The page of a ranking or a history. Positions on its plot are shares from 0 to 1."""

import math
from collections.abc import Callable
from pathlib import Path

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import one_line, percent
from pytest_taubench.analysis.history import number_in
from pytest_taubench.reports.many_runs import Findings
from pytest_taubench.reports.page.document import Assets, write_document
from pytest_taubench.schema.many_runs import History, Ranking, RunScore

_ASSETS = Assets("runs.html", ("base.css", "charts.css"), ("dom.js", "charts.js", "runs.js"))
# The first that any run knows is plotted: its key, its words and its unit's form.
_EXPENSES = (
    ("cost", "cost", "${:,g}"),
    ("agent_cost", "the agent's cost", "${:,g}"),
    ("tokens", "tokens", "{:,.0f}"),
)
_LOGARITHMIC_FROM = 20  # times the cheapest
_LABEL_WIDTH, _LABEL_HEIGHT = 0.2, 0.06
_WHISKERS = "Whiskers: 95% interval."

Scale = Callable[[float], float]


def write_page(path: Path, findings: Findings, plot: Json) -> None:
    write_document(path, _ASSETS, vars(findings) | {"plot": plot})


def score_against_cost(ranking: Ranking) -> Json:
    for key, words, form in _EXPENSES:
        amounts = {run.name: getattr(run.per_conversation, key) for run in ranking.runs}
        if known := [amount for amount in amounts.values() if amount is not None]:
            scale, ticks, kind = _axis(known)
            points = [
                _point(run, scale(amounts[run.name]))
                | {"number": str(run.rank), "name": one_line(run.name, 28)}
                for run in ranking.runs
                if amounts[run.name] is not None
            ]
            caption = f"{_WHISKERS} A point's number is its rank."
            if unknown := [name for name, amount in amounts.items() if amount is None]:
                caption += f" Left out, since their {key.replace('_', ' ')} is unknown: "
                caption += f"{', '.join(unknown)}."
            return {
                "label": f"Pass rate against {words}",
                "title": f"{words} of one conversation{kind}",
                "ticks": [(scale(tick), form.format(tick)) for tick in ticks],
                "series": [{"points": _with_labels_apart(points)}],
                "caption": caption,
            }
    caption = "No run says what it cost, or how many tokens it used."
    return {"label": "Pass rate against cost", "series": [], "caption": caption}


def score_in_order(history: History) -> Json:
    """Runs stand evenly apart, unless their tag is a number."""
    runs, tag = history.runs, history.by
    labels = [run.tags[tag] if tag else (run.created or "")[:10] for run in runs]
    places = [number for label in labels if tag and (number := number_in(label)) is not None]
    if len(places) < len(runs):
        places = list(range(len(runs)))
    span = places[-1] - places[0]
    shares = [0.05 + 0.9 * (place - places[0]) / span if span else 0.5 for place in places]
    ticks = [(shares[0], labels[0])]
    for share, label in zip(shares, labels, strict=True):
        if share - ticks[-1][0] >= 0.04 * (len(label[:12]) + 1):  # room for it on a phone
            ticks.append((share, label))
    return {
        "label": f"Pass rate by {tag or 'time'}",
        "title": tag or "runs, in the order they were made",
        "ticks": [(share, label[:12]) for share, label in ticks],
        "series": [{"points": list(map(_point, runs, shares))}],
        "isJoined": True,
        "caption": f"{_WHISKERS} Each run is scored on its own tasks.",
    }


def _point(run: RunScore, x: float) -> Json:
    title = f"{run.name}: {percent(run.pass_rate)}"
    return {"x": x, "y": run.pass_rate, "interval": run.interval, "title": title}


def _with_labels_apart(best_first: list[Json]) -> list[Json]:
    """Move each label down until it clears those of the better runs near it."""
    placed: list[Json] = []
    for point in best_first:
        near = [other for other in placed if abs(other["x"] - point["x"]) < _LABEL_WIDTH]
        below = [other["labelY"] - _LABEL_HEIGHT for other in near]
        placed.append(point | {"labelY": max(0, min([point["y"], *below]))})
    return placed


def _axis(amounts: list[float]) -> tuple[Scale, list[float], str]:
    """Choose a scale, with round ticks and words for its kind."""
    least, most = min(amounts), max(amounts) or 1
    if least > 0 and most / least >= _LOGARITHMIC_FROM:
        low, high = math.floor(math.log10(least)), math.ceil(math.log10(most))
        ticks = [10.0**power for power in range(low, high + 1)]
        return lambda amount: (math.log10(amount) - low) / (high - low), ticks, " (log scale)"
    unit = 10.0 ** math.floor(math.log10(most))
    end = unit * next(step for step in (1, 2, 4, 6, 8, 10) if unit * step >= most)
    return lambda amount: amount / end, [0, end / 2, end], ""
