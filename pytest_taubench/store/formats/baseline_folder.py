"""The folder that `taubench baseline` writes, to be committed.

Every file is JSON with an entry on each line, so that it diffs well and survives a change of line
endings. What a run has of its machine and its servers is left out.
"""

import contextlib
import copy
import functools
import json
import operator
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pytest_taubench._util.documents import Json, read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import write_text
from pytest_taubench._util.places import without_places_in
from pytest_taubench._util.secrets import scrub_json
from pytest_taubench.schema.conversation import Conversation, Turn
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.exchanges import Exchanges, sealed, unsealed
from pytest_taubench.schema.prompts import PromptTexts, is_named
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.schema.usage import RoleUsage
from pytest_taubench.store import layout
from pytest_taubench.store.errors import newer_format, well_formed
from pytest_taubench.store.formats.outcomes import Outcomes
from pytest_taubench.store.run import Archive, NoConversation, Run

FileChange = Literal["added", "changed", "unchanged", "removed"]

_FORMAT_VERSION = 1
_PLAYED = ("task_id", "trial", "reward", "termination_reason", "messages")
_SEAL = "checksum_of_the_above"  # the exchanges that follow have their own
_TURN = "$turn"  # stands for the text of that turn
_WORTH_A_REFERENCE = 16  # characters
_LINED_DEPTH = 2
_END_OF_A_LINE = re.compile(r'(?<=\n)|(?<=, )(?="description": )')


class _Index(Outcomes):
    format_version: int = _FORMAT_VERSION


def read_baseline_folder(folder: Path) -> Run:
    path = folder / layout.BASELINE_INDEX
    try:
        document = read_json(path)
        with well_formed(path, "a baseline"):
            if (version := operator.index(document["format_version"])) == _FORMAT_VERSION:
                index = _Index.model_validate(document)
                return index.as_run(str(folder), folder, BaselineFolder(folder))
    except Refusal as refusal:
        raise Refusal(
            f"{refusal} Restore it, or write it again with `taubench baseline`."
        ) from None
    raise newer_format(folder, version, _FORMAT_VERSION)


class BaselineFolder(Archive):
    holds_tasks = False

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()

    def has_conversation(self, trial: TrialKey) -> bool:
        return layout.baseline_trial_path(self._path, trial).exists()

    def conversation(self, trial: TrialKey) -> Conversation | None:
        if not self.has_conversation(trial):
            return None
        path = layout.baseline_trial_path(self._path, trial)
        try:
            with well_formed(path, "a baseline's conversation"):
                return _parsed(read_json(path), trial)
        except Refusal as refusal:
            raise NoConversation(str(refusal)) from None

    def definitions(self) -> Definitions:
        raise Refusal(
            f"{self._path} is a baseline, which does not hold its tasks. Give the run folder that "
            "it was written from."
        )

    def require_conversations(self, records: Iterable[TrialRecord]) -> None:
        """Refuse nothing: each conversation that is gone is reported by itself."""

    def prompt_texts(self, names: Iterable[str]) -> PromptTexts:
        return {name: self._prompts[name] for name in names if name in self._prompts}

    @functools.cached_property
    def _prompts(self) -> PromptTexts:
        path = self._path / layout.BASELINE_PROMPTS
        with contextlib.suppress(Refusal), well_formed(path, "prompts"):
            texts = {name: "".join(lines) for name, lines in read_json(path).items()}
            return {name: text for name, text in texts.items() if is_named(name, text)}
        return {}


def write_baseline_folder(run: Run, folder: Path) -> Counter[FileChange]:
    """Write a run over any earlier baseline, and count what became of the trials' files."""
    earlier = BaselineFolder(folder)
    # All are read first, so that a damaged run leaves the folder as it was.
    texts = {
        layout.baseline_trial_path(folder, record.key): _trial_text(record, conversation, earlier)
        for record in run.measured
        if (conversation := run.conversation(record.key))
    }
    prompts = run.used_prompts()
    _write_index(run, folder / layout.BASELINE_INDEX)
    in_lines = {name: _END_OF_A_LINE.split(prompts[name]) for name in sorted(prompts)}
    _write(folder / layout.BASELINE_PROMPTS, _lined(in_lines))
    changes = Counter(_write(path, text) if text else "unchanged" for path, text in texts.items())
    for stale in set(layout.baseline_trial_paths(folder)) - texts.keys():
        stale.unlink()
        changes["removed"] += 1
        with contextlib.suppress(OSError):
            stale.parent.rmdir()
    return changes


def _write_index(run: Run, path: Path) -> None:
    index = _Index.of(run)
    for name in ("model", "conditions", "agent_conditions"):
        setattr(index, name, without_places_in(getattr(index, name)))
    for trial in index.trials:
        trial.seconds = 0.0
        trial.usage = {role: _steady(trial.usage[role]) for role in sorted(trial.usage)}
    with contextlib.suppress(Refusal):
        _keep_agreeing_end_states(index, read_baseline_folder(path.parent))
    document = {"format_version": _FORMAT_VERSION} | index.model_dump(exclude_defaults=True)
    with contextlib.suppress(Refusal, TypeError):
        if read_json(path) | {"created": None} == scrub_json(document) | {"created": None}:
            return
    _write(path, _lined(document))


def _keep_agreeing_end_states(index: _Index, earlier: Run) -> None:
    """Keep the earlier digests of each field that agrees. A time stamp's are new in each run."""
    index.own_domain_details = copy.deepcopy(index.own_domain_details)
    before = earlier.manifest.dataset.own_domain_details
    for domain in before.keys() & index.own_domain_details.keys():
        for task, fields in index.own_domain_details[domain].end_states.items():
            for name, digests in before[domain].end_states.get(task, {}).items():
                if not set(digests).isdisjoint(fields.get(name, ())):
                    fields[name] = digests


def _steady(used: RoleUsage) -> RoleUsage:
    """Leave out what would differ between two plays of one conversation."""
    cost = used.cost and round(used.cost, 8)
    return used.model_copy(update={"retries": 0, "seconds": 0.0, "cost": cost})


def _write(path: Path, text: str) -> FileChange:
    is_new = not path.exists()
    with contextlib.suppress(Refusal):
        if read_json(path) == scrub_json(json.loads(text)):  # however it was checked out
            return "unchanged"
    write_text(path, text + "\n")
    return "added" if is_new else "changed"


def _trial_text(record: TrialRecord, conversation: Conversation, earlier: Archive) -> str | None:
    """Write a trial's file, or return None if it is there already, under other ids or times."""
    with contextlib.suppress(Refusal, ValueError):
        if (held := earlier.conversation(record.key)) and held.annotation.exchanges:
            digest = Exchanges.of(held.annotation.exchanges).conversation_digest
            if digest and digest == record.conversation_digest:
                return None
    turns = conversation.turns
    document: Json = {
        "task_id": record.task_id,
        "trial": record.trial,
        "reward": record.reward,
        "termination_reason": conversation.ending,
        "messages": list(map(_message, turns)),
    }
    document = sealed(scrub_json(document), _SEAL)
    numbers = {t.text: t.number for t in reversed(turns) if len(t.text) >= _WORTH_A_REFERENCE}
    return _lined(document | _with_references(conversation.annotation.exchanges or {}, numbers))


def _message(turn: Turn) -> Json:
    speaker = "assistant" if turn.party == "agent" else "user"
    message = {
        "role": "tool" if turn.result_of else speaker,
        "content": turn.text,
        "tool_calls": [vars(call) for call in turn.calls],
        "error": turn.error,
    }
    return {key: value for key, value in message.items() if value}


def _parsed(document: Json, trial: TrialKey) -> Conversation:
    played = unsealed({key: document.pop(key) for key in (*_PLAYED, _SEAL)}, _SEAL)
    if (played["task_id"], played["trial"]) != (trial.task_id, trial.trial):
        raise ValueError("it belongs to another trial")
    conversation = Conversation.of(played | {"reward_info": {"reward": played["reward"]}})
    conversation.annotation.exchanges = _spelt_out(document, conversation.turns) or None
    return conversation


def _with_references(value: Any, numbers: dict[str, int]) -> Any:
    if isinstance(value, dict):
        return {key: _with_references(each, numbers) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_references(each, numbers) for each in value]
    return {_TURN: numbers[value]} if isinstance(value, str) and value in numbers else value


def _spelt_out(value: Any, turns: list[Turn]) -> Any:
    if isinstance(value, list):
        return [_spelt_out(each, turns) for each in value]
    if not isinstance(value, dict):
        return value
    if _TURN in value:
        return turns[value[_TURN]].text
    return {key: _spelt_out(each, turns) for key, each in value.items()}


def _lined(value: Any, depth: int = 0) -> str:
    if depth == _LINED_DEPTH or not (value and isinstance(value, dict | list)):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if isinstance(value, list):
        return "[\n{}\n]".format(",\n".join(_lined(each, depth + 1) for each in value))
    lines = (f"{json.dumps(key)}: {_lined(each, depth + 1)}" for key, each in value.items())
    return "{{\n{}\n}}".format(",\n".join(lines))
