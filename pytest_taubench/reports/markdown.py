"""The summary as Markdown, for a CI job's page."""

import re

from pytest_taubench._util.text import one_line, printable
from pytest_taubench.reports import sentences, tables
from pytest_taubench.reports.answer import answer
from pytest_taubench.schema.report import Report

_MARKS: dict[sentences.Colour, str] = {"green": "✅", "red": "❌", "yellow": "⏳"}


def markdown(report: Report) -> str:
    mark = _MARKS[sentences.colour(report)]
    model = report.config.model.id if report.config.model else "your own agent"
    blocks = [
        f"## {mark} τ-bench: {_escaped(sentences.headline(report))}",
        *(f"**{_escaped(sentence)}**" for sentence in answer(report)),
        _escaped("; ".join(sentences.details(report))),
        *map(_escaped, sentences.remarks(report)),
        *(
            f"{_escaped(each.text)}:\n\n{_fenced([each.command], 'sh')}"
            for each in report.next_steps
        ),
        _escaped(f"Model {model}; engine {report.engine}; data {report.dataset.name}."),
        *(f"> {_escaped(notice)}" for notice in report.notices),
    ]
    for table in (
        tables.gate_checks(report),
        tables.scores(report),
        tables.reliability(report),
        tables.origins(report)[:200],
        tables.causes(report)[:200],
        tables.usage(report),
    ):
        if table:
            rows = [[_escaped(cell) for cell in row] for row in table]
            rows.insert(1, ["---"] * len(rows[0]))
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    facts = [*sentences.changes(report), *sentences.facts(report)]
    blocks.append("\n".join(f"- {_escaped(fact)}" for fact in facts))
    for heading, lines in sentences.prompt_diffs(report):
        blocks.append(f"### {_escaped(heading)}")
        if lines:
            blocks.append(_fenced([line[:1000] for line in lines], "diff"))
    return "\n\n".join(blocks) + "\n"


def _fenced(lines: list[str], language: str) -> str:
    """Put lines in a fence that is longer than any they hold, so that they cannot close it."""
    text = "\n".join(map(printable, lines))
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{text}\n{fence}"


def _escaped(text: str) -> str:
    text = re.sub(r"[\\`*\[\]<>|#!~&$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", one_line(text, 1000))
    # GitHub would turn these into links and mentions.
    return re.sub(r"(?<=:)(?=//)|(?<=www)(?=\.)|(?<=@)", "\u200b", text)
