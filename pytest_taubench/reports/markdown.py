"""The summary as Markdown, for a CI job's page."""

import re

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import one_line
from pytest_taubench.reports import tables


def markdown(report: Json) -> str:
    text, green = tables.verdict(report)
    model = (report["config"]["model"] or {}).get("id", "your own agent")
    engine = "{name} {version}".format(**report["engine"])
    blocks = [
        f"## {'✅' if green else '❌'} τ-bench: {_escaped(text)}",
        *map(_escaped, tables.how_to_settle(report)),
        _escaped(f"Model {model}; engine {engine}; data {report['dataset']['name']}."),
        *(f"> {_escaped(notice)}" for notice in report["notices"]),
    ]
    for table in (
        tables.gate_checks(report),
        tables.scores(report),
        tables.reliability(report),
        tables.causes(report)[:200],
        tables.usage(report),
    ):
        if table:
            rows = [[_escaped(cell) for cell in row] for row in table]
            rows.insert(1, ["---"] * len(rows[0]))
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    blocks.append("\n".join(f"- {_escaped(fact)}" for fact in tables.facts(report)))
    return "\n\n".join(blocks) + "\n"


def _escaped(text: str) -> str:
    text = re.sub(r"[\\`*\[\]<>|#!~&$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", one_line(text, 1000))
    # GitHub would turn these into links and mentions.
    return re.sub(r"(?<=:)(?=//)|(?<=www)(?=\.)|(?<=@)", "\u200b", text)
