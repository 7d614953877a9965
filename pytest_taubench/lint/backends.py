"""The checks that only a team's `Domain` has, and its gold actions as the other checks see them."""

import difflib
import itertools
from collections.abc import Iterator

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import as_json
from pytest_taubench.backends.domain import BackendDomain
from pytest_taubench.backends.references import reference_in, with_each_value
from pytest_taubench.backends.script import Script, setup_of
from pytest_taubench.backends.states.digests import column_of
from pytest_taubench.backends.states.rows import Masking
from pytest_taubench.backends.states.tables import leaves
from pytest_taubench.backends.survey import SetAside
from pytest_taubench.backends.tools import sounds_like_a_read
from pytest_taubench.engine.domains.gold import GoldStep
from pytest_taubench.lint.findings import Finding
from pytest_taubench.schema.definition import gold_actions
from pytest_taubench.schema.domain import domain_named

_WHAT_IS_SET_ASIDE: dict[SetAside, str] = {
    "id": "new ids, which need only match up",
    "time": "times that the clock gave",
    "order": "the order in which rows were added to",
}
_MOST_FIELDS_SEARCHED = 10_000


class BackendGold:
    """A task's gold actions, played on a backend."""

    can_search = True  # nothing says which of its tools only read, so none is tried on a guess

    def __init__(self, backend: BackendDomain, definition: Json) -> None:
        self._backend, self._setup = backend, setup_of(definition)
        self.instructions = " ".join(backend.defining_texts())
        survey, actions = backend.survey(definition), gold_actions(definition)

        def if_stated(_: str, value: object) -> object:
            return None if reference_in(value) or value in survey.free_arguments else value

        played = list(zip(survey.calls, survey.writes, strict=True))
        self.steps = [
            GoldStep(
                name=call.tool,
                compared_arguments=with_each_value(action["arguments"], if_stated),
                writes=writes,
                failed=False,
                output=as_json(call.data),
            )
            for action, (call, writes) in zip(
                actions, played[len(played) - len(actions) :], strict=True
            )
        ]

    def databases(self) -> str:
        return " ".join([as_json(self._backend.start), *_listings(self._backend)])

    def look_up(self, key: str | None) -> list[str]:
        """Give what the task's setup has made. The rest is in `databases`."""
        if key is not None or not self._setup:
            return []
        with self._backend.refusing():
            return [as_json(self._backend.player.play(Script(self._setup, [])).end)]


def _listings(backend: BackendDomain) -> list[str]:
    """Call each tool that sounds like a read and needs no argument, as a price list does."""
    tools = backend.tools.values()
    names = [
        t.name for t in tools if sounds_like_a_read(t.name) and not t.parameters.get("required")
    ]
    with backend.refusing(), backend.player.opened() as play:
        return [play.call(name, {}).text for name in names]


def check_backend(backend: BackendDomain, definitions: list[Json]) -> Iterator[Finding]:
    domain = domain_named(backend.name)
    surveys = list(map(backend.survey, definitions))
    set_aside = {name: kind for survey in surveys for name, kind in survey.set_aside.items()}
    for kind, what in _WHAT_IS_SET_ASIDE.items():
        if fields := [name for name in set_aside if set_aside[name] == kind]:
            yield Finding(domain, "set-aside", f"{what}: {', '.join(fields)}")
    matched = {pattern for survey in surveys for pattern in survey.matched_patterns}
    if used := [pattern for pattern in backend.declared.ignore if pattern in matched]:
        yield Finding(domain, "set-aside", f"whatever `ignore` names: {', '.join(used)}")
    for pattern in backend.declared.ignore:
        if pattern not in matched and not any(survey.flaw for survey in surveys):
            fields = [*(name for survey in surveys for name in survey.end_state), *_fields(backend)]
            as_deep = [name for name in fields if name.count(".") >= pattern.count(".")]
            nearest = difflib.get_close_matches(pattern, as_deep, n=1, cutoff=0.8)
            fix = (
                f"Did you mean {nearest[0]!r}?"
                if nearest
                else "Correct it, unless no task needs it."
            )
            text = f"{pattern!r} in `ignore` matches nothing in these tasks' end states. {fix}"
            yield Finding(domain, "unused-ignore", text)


def _fields(backend: BackendDomain) -> Iterator[str]:
    exact = Masking(set(), {}, ())
    for name, table in backend.start.items():
        for path, _ in itertools.islice(leaves(table, (name,)), _MOST_FIELDS_SEARCHED):
            yield column_of(path, exact)
