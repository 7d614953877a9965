"""A ranking in words: the best, the cheapest as good, and each run against the next."""

import itertools

from pytest_taubench._util.text import (
    count,
    percent,
    some_of,
)
from pytest_taubench.reports.many_runs.findings import (
    EXPENSE_WORDS,
    WHY_THAT_EXPENSE,
    Findings,
    Section,
    expense_in_words,
    p_in_words,
    powers_of,
    score_cells,
    score_headings,
    without_empty_columns,
)
from pytest_taubench.schema.many_runs import (
    RankedRun,
    Ranking,
)

_OF_TASKS_LIKE_THESE = (
    "These verdicts are about tasks like these, which takes at least six that differ. "
    "To test two runs on these very tasks, use `taubench compare`."
)
_TASKS_NAMED = 15


def of_ranking(ranking: Ranking) -> Findings:
    runs, powers = ranking.runs, powers_of(ranking.runs)
    expenses = list(dict.fromkeys(filter(None, [ranking.expense, ranking.expense and "tokens"])))
    rows = [
        [
            "rank",
            "model",
            *score_headings(powers),
            *map(EXPENSE_WORDS.__getitem__, expenses),
            "time",
        ]
    ]
    for run in runs:
        seconds = run.per_conversation.seconds
        amounts = [expense_in_words(run, each) for each in expenses]
        time = "" if seconds is None else f"{seconds:,.1f} s"
        rows.append([str(run.rank), run.name, *score_cells(run, powers), *amounts, time])
    remarks = [WHY_THAT_EXPENSE[ranking.expense]] if ranking.expense else []
    sections = [Section("Best first", without_empty_columns(rows), (1,), remarks)]
    if verdicts := list(itertools.starmap(_against_the_next, itertools.pairwise(runs))):
        if any(run.told_apart is False for run in runs):
            verdicts.append(_OF_TASKS_LIKE_THESE)
        title = "Each against the next, at 95% confidence"
        sections.append(Section(title, [], (), verdicts, is_of_pairs=True))
    return Findings(
        f"{count(len(runs), 'run')} on {count(ranking.tasks, 'shared task')} of "
        f"{', '.join(ranking.domains)}",
        _best_and_cheapest(ranking),
        [
            *(f"note: {notice}" for notice in ranking.notices),
            *(f"These runs are not comparable: {reason}." for reason in ranking.reasons),
        ],
        sections,
    )


def _best_and_cheapest(ranking: Ranking) -> list[str]:
    best, expense = ranking.runs[0], ranking.expense
    level = [run.name for run in ranking.runs[1:] if run.rank == best.rank]
    text = f"The best is {best.name}, at {percent(best.pass_rate)}"
    if level:
        text += f", level with {some_of(level, 3)}"
    elif best.told_apart is False:
        text += ", but its lead may be chance"
    lines = [f"{text}."]
    cheapest = next((run for run in ranking.runs if run.name == ranking.cheapest_as_good), None)
    if cheapest and len(ranking.runs) > 1:
        unit = " tokens" if expense == "tokens" else ""
        price = f"{expense_in_words(cheapest, expense)}{unit} a conversation"
        lines.append(
            f"No cheaper run is known to be as good. It takes {price}."
            if cheapest is best
            else "The cheapest that is as good, as far as these trials can tell, is "
            f"{cheapest.name}: "
            f"{percent(cheapest.pass_rate)} for {price}, against {expense_in_words(best, expense)}."
        )
    if not ranking.comparable:
        lines.append("These runs are not comparable, as the notes say.")
    return lines


def _against_the_next(run: RankedRun, next_run: RankedRun) -> str:
    if run.told_apart is None:
        return f"{run.name} and {next_run.name} are not tested, since too few trials were measured."
    if run.told_apart:
        return f"{run.name} is better than {next_run.name} ({p_in_words(run.p_value)})."
    text = f"{run.name} and {next_run.name} cannot be told apart ({p_in_words(run.p_value)})."
    if differing := len(run.ahead_on) + len(run.behind_on):
        sides = (("first", run.ahead_on), ("second", run.behind_on))
        leads = [f"the {it} does better on {some_of(on, _TASKS_NAMED)}" for it, on in sides if on]
        text += f" They differ on {count(differing, 'task')}: {'; '.join(leads)}."
    return text + (f" The first is better than {run.beats}." if run.beats else "")
