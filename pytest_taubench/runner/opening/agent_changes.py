"""Keeping one run to one agent: noticing on a resume that the user's own has changed."""

import functools
from collections import defaultdict

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import scrub_json
from pytest_taubench._util.text import count, some_of
from pytest_taubench.agents.source_files import files_of_command, files_of_hooks, is_code
from pytest_taubench.backends.states.words import DATE_OR_TIME
from pytest_taubench.config.settings import Settings
from pytest_taubench.runner.planning.plan import Plan
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.prompts import KIND_IN_WORDS, of_kind
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.store.run import Run

WAYS_ON = (
    "For a verdict on this agent, start a new run in another folder. To keep the earlier results, "
    "add --taubench-accept-changed-agent"
)


def agent_files(plan: Plan) -> dict[str, str] | None:
    if not plan.plays_own_agent:
        return None
    if command := plan.settings.agent_command:
        return files_of_command(command)
    return files_of_hooks(plan.user_code.agent_hooks)


def forget_files_written_in_play(manifest: Manifest, plan: Plan) -> None:
    """Forget the texts that changed during the session: they are the agent's output."""
    if manifest.agent_files and not all(map(is_code, manifest.agent_files)):
        now = agent_files(plan) or {}
        manifest.agent_files = {
            name: digest
            for name, digest in manifest.agent_files.items()
            if is_code(name) or now.get(name) == digest
        }


def adopt_agent(run: Run, fresh: Manifest, settings: Settings) -> None:
    """Refuse a changed agent, or else carry on with its crashes still counted."""
    stored, changes = run.manifest, _changes(run.manifest, fresh)
    crashed = [record.name for record in run.records.values() if record.is_agents_crash]
    standing = stored.reused
    if changes and standing:
        if not settings.accept_changed_agent:
            raise Refusal(
                f"cannot resume {run.path}: your own agent has changed ({some_of(changes, 5)}), "
                f"and {count(standing, 'result')} came from the earlier one. {WAYS_ON}."
            )
        stored.agent_changes = list(dict.fromkeys([*stored.agent_changes, *changes]))
    if changes:
        stored.crashed, stored.crashed_at_first, stored.changed_prompt = [], [], None
    elif standing:
        stored.crashed = list(dict.fromkeys([*stored.crashed, *crashed]))
    else:  # it had never worked, as when its key was missing
        stored.crashed_at_first = list(dict.fromkeys([*stored.crashed_at_first, *crashed]))
    if changes or stored.agent_files is None:
        stored.agent_files, stored.agent_origin = fresh.agent_files, fresh.agent_origin
    stored.agent_digest = fresh.agent_digest


def _changes(stored: Manifest, fresh: Manifest) -> list[str]:
    """Name what has changed. A new file matters only if one of the stored ones names it."""
    now = scrub_json(fresh.agent_files or {})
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

    def __init__(self, run: Run) -> None:
        self._run = run
        self._earlier: dict[str, list[TrialRecord]] = defaultdict(list)  # as policies are
        for record in run.records.values():
            if run.manifest.agent == "own" and record.is_measured:
                self._earlier[record.domain].append(record)
        self._without_times = functools.cache(self._read_without_times)

    def change_in(self, record: TrialRecord) -> str | None:
        """Name a changed prompt, once. Only the first counts, since an agent may hand over.

        It must have been the same for several tasks, or it may just hold a customer's id.
        """
        for kind, words in KIND_IN_WORDS.items():
            sent = ((each, of_kind(kind, each.prompts)) for each in self._earlier[record.domain])
            earlier = {each.key.task: names[0] for each, names in sent if names}
            if len(earlier) < 2 or not (now := of_kind(kind, record.prompts)):
                continue
            texts = set(map(self._without_times, earlier.values()))
            if len(texts) == 1 and self._without_times(now[0]) not in texts:
                self._earlier.clear()
                return f"its {words}, from prompts/{min(earlier.values())} to prompts/{now[0]}"
        return None

    def _read_without_times(self, name: str) -> str:
        return DATE_OR_TIME.sub("", self._run.prompt_texts([name]).get(name, name))
