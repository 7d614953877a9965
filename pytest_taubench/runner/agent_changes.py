"""Keeping one run to one agent: noticing on a resume that the user's own has changed."""

from collections import defaultdict

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import count, some_of
from pytest_taubench.agents.source_files import files_of_command, files_of_hooks, is_code
from pytest_taubench.runner.plan import Plan
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.prompts import KIND_IN_WORDS, of_kind
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.store.reader import RunReader

WAYS_ON = (
    "For a verdict on this agent, start a new run in another folder. To keep the earlier results, "
    "add --taubench-accept-changed-agent."
)


def agent_files(plan: Plan) -> dict[str, str] | None:
    if not plan.plays_own_agent:
        return None
    if command := plan.settings.agent_command:
        return files_of_command(command)
    return files_of_hooks(plan.user_code.agent_hooks)


def forget_files_written_in_play(manifest: Manifest, plan: Plan) -> None:
    """A text that has changed since the session began is the agent's output, not its prompt."""
    if manifest.agent_files and not all(map(is_code, manifest.agent_files)):
        now = agent_files(plan) or {}
        manifest.agent_files = {
            name: digest
            for name, digest in manifest.agent_files.items()
            if is_code(name) or now.get(name) == digest
        }


def adopt_agent(run: RunReader, fresh: Manifest, *, accepts_changes: bool) -> None:
    """Refuse a changed agent, or else carry on with its crashes still counted."""
    stored, changes = run.manifest, _changes(run.manifest, fresh)
    standing = sum(run.is_measured(task) or run.has_gradable(task) for task in run.plan)
    if changes and standing:
        if not accepts_changes:
            raise Refusal(
                f"cannot resume {run.folder}: your own agent has changed ({some_of(changes, 5)}), "
                f"and {count(standing, 'result')} came from the earlier one. {WAYS_ON}"
            )
        stored.agent_changes = list(dict.fromkeys([*stored.agent_changes, *changes]))
    if changes:
        stored.crashed, stored.changed_prompt = [], None
    elif standing:  # otherwise it never worked, as when its key was missing
        crashed = (record.name for record in run.records.values() if record.is_agents_crash)
        stored.crashed = list(dict.fromkeys([*stored.crashed, *crashed]))
    if changes or stored.agent_files is None:
        stored.agent_files, stored.agent_origin = fresh.agent_files, fresh.agent_origin
    stored.agent_digest = fresh.agent_digest


def _changes(stored: Manifest, fresh: Manifest) -> list[str]:
    """A new file matters only if one of these names it. Earlier releases stored no files."""
    now = fresh.agent_files or {}
    changes = [
        name
        for name, digest in (stored.agent_files or {}).items()
        if now.get(name) != digest and (name in now or is_code(name))
    ]
    if not changes and stored.agent_digest not in (None, fresh.agent_digest):
        changes.append("its command" if fresh.config.agent_command else next(iter(now), "its hook"))
    return [*changes, *filter(None, [stored.changed_prompt])]


class PromptWatch:
    """A prompt that comes from elsewhere than those files shows only in play."""

    def __init__(self, run: RunReader) -> None:
        self._earlier: dict[str, list[list[str]]] = defaultdict(list)  # by domain, as policies are
        for record in run.records.values():
            if run.manifest.agent == "own" and record.is_measured:
                self._earlier[record.domain].append(record.prompts)

    def change_in(self, record: TrialRecord) -> str | None:
        """Given once. Only a conversation's first prompt counts, since it may hand over later."""
        for kind, words in KIND_IN_WORDS.items():
            sent = (of_kind(kind, names) for names in self._earlier[record.domain])
            earlier, now = [names[0] for names in sent if names], of_kind(kind, record.prompts)
            is_always_new = 1 < len(earlier) == len(set(earlier))  # as with a session's id in it
            if earlier and now and now[0] not in earlier and not is_always_new:
                self._earlier.clear()
                return f"its {words}, from prompts/{earlier[0]} to prompts/{now[0]}"
        return None
