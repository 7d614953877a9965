"""A transcript as a task that is marked for review, in YAML."""

import functools
import re
from collections.abc import Set

import yaml

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import as_json, some_of
from pytest_taubench.drafts.actions import Writes, as_actions
from pytest_taubench.drafts.transcripts import Transcript

_CONTACT = re.compile(r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|\+?\(?\d{1,3}\)?(?:[ -]\d{3,4}){2,3}\b")
_LONGEST_ID = 28  # which leaves a test id room for a number


def drafted(transcript: Transcript, writes: Writes, customer: str, taken: Set[str]) -> Json:
    actions = as_actions(transcript, writes.calls)
    checks = [
        f"From {transcript.source}.",
        "That conversation FAILED, so its actions are probably wrong."
        if transcript.has_failed
        else "Its actions are what the agent did, which may be the very mistake.",
        *writes.doubts,
        "Replace any personal details",
    ]
    contacts = list(dict.fromkeys(_CONTACT.findall(f"{customer} {as_json(actions)}")))
    checks[-1] += f" ({some_of(contacts, 5)} among them)" if contacts else ""
    return {
        "id": _new_id(writes.calls[0].name if writes.calls else "no_change", taken),
        "draft": f"{' '.join(checks)}, then remove this key.",
        "customer": customer,
        "actions": actions,
    }


def _new_id(name: str, taken: Set[str]) -> str:
    stem = re.sub(r"[^a-z0-9]+", "_", name.lower())[:_LONGEST_ID]
    name, number = stem, 1
    while name in taken:
        name = f"{stem}_{(number := number + 1)}"
    return name


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(tasks: list[Json]) -> str:
    dump = functools.partial(
        yaml.dump,
        Dumper=_Dumper,
        width=100,
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
    )
    return "\n".join(str(dump([task])) for task in tasks)
