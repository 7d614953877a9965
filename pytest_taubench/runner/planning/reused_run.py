"""The run that `--taubench-reuse` names: what it holds of each trial, and what must be asked."""

from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import one_line
from pytest_taubench.config.settings import Settings
from pytest_taubench.reuse.stored_replies import EarlierTrial, NoEarlierTrial
from pytest_taubench.schema.exchanges import Exchanges
from pytest_taubench.schema.manifest import Manifest, Participants
from pytest_taubench.schema.roles import ROLE_KEYS, ROLES, Stage
from pytest_taubench.schema.run_config import RunConfig
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.store import layout
from pytest_taubench.store.conditions import agent_conditions, changed_keys, conditions, in_words
from pytest_taubench.store.formats.baseline_folder import BaselineFolder
from pytest_taubench.store.formats.folder import RunFolder
from pytest_taubench.store.load import read_run
from pytest_taubench.store.run import Archive, Run

_CODE = ("agent_code", "own_domain", "engine.patches")
_SENT_TO_THE_SPEAKERS = ("seed", "system_prompt", "solo_mode")


class ReusedRun:
    def __init__(self, settings: Settings, path: Path) -> None:
        """Refuse only a path that is no run. Of a damaged one, whatever is left is reused."""
        self._settings, self._path = settings, layout.folder_named_by(path)
        if not path.exists():
            raise Refusal(
                f"--taubench-reuse names {path}, which does not exist. Give a run folder or a "
                "baseline. For the first run, leave the option out."
            )
        if settings.out and self._path.resolve() == settings.out.resolve():
            raise Refusal(
                f"--taubench-reuse and --taubench-out both name {path}. Give the new run a folder "
                "of its own or, to finish that one, use --taubench-resume alone."
            )
        self.run: Run | None = None
        self._damage = ""
        try:
            self.run = read_run(path)
            self.run.prompts = self.run.used_prompts()
        except Refusal as refusal:
            self._damage = str(refusal)
            if path.is_dir() and not self._remains():
                raise
        self._archive = self.run.archive if self.run else self._remains()

    def earlier(self, trial: TrialKey) -> EarlierTrial | NoEarlierTrial:
        if self._archive is None:
            return _damaged(self._damage)
        try:
            conversation = self._archive.conversation(trial)
            if conversation is None and self.run and self.run.is_measured(trial):
                return _damaged(f"the conversation of {trial.name} is missing.")
            if conversation is None or conversation.reward is None or not conversation.is_gradable:
                return NoEarlierTrial("not_finished")
            if conversation.annotation.exchanges is None:
                return NoEarlierTrial("no_requests")
            exchanges = Exchanges.of(conversation.annotation.exchanges)
        except Refusal as refusal:
            return _damaged(str(refusal))
        except ValueError:
            return _damaged(f"the replies of {trial.name} are not as they were written.")
        record = self.run.records.get(trial) if self.run else None
        prompts = self.run.prompt_texts(record.prompts) if self.run and record else {}
        return EarlierTrial(exchanges, conversation.turns, conversation.reward, prompts)

    def has_replies(self, trial: TrialKey) -> bool:
        """Tell this from the records alone, which is quick."""
        run = self.run
        return bool(run and run.is_measured(trial) and run.records[trial].conversation_digest)

    def changes(self, manifest: Manifest) -> dict[Stage, list[str]]:
        """Name what has changed that every request of a stage holds, so that it must be asked."""
        found: dict[Stage, list[str]] = {"play": [], "judging": [], "search": []}
        if self.run and self.run.agent_conditions:
            before = self.run.conditions | self.run.agent_conditions
            stages = {info.key: info.stage for info in ROLES.values()}
            stages |= dict.fromkeys(_SENT_TO_THE_SPEAKERS, "play")
            now = conditions(manifest) | agent_conditions(manifest)
            for key in changed_keys(before, now):
                option = key.partition(".")[0]
                takes_part = option not in ROLE_KEYS.values() or now.get(f"{option}.id")
                if option in stages and takes_part:
                    found[stages[option]].append(f"{in_words(key)} has changed")
            policies = self.run.manifest.dataset.own_domain_details
            for domain, details in manifest.dataset.own_domain_details.items():
                if policies.get(domain, details).policy != details.policy:
                    found["play"].append(f"{domain}'s policy has changed")
        if (agent := self._settings.endpoints.get("agent")) and not agent.may_be_reused:
            found["play"].append("the model under test has no version")
        return found

    def changed_code(self, manifest: Manifest) -> list[str]:
        """Name the user's code that has changed, which may or may not change any request."""
        before = self.run.conditions | self.run.agent_conditions if self.run else {}
        changed = changed_keys(before, conditions(manifest) | agent_conditions(manifest))
        return [in_words(key) for key in changed if key.partition(":")[0] in _CODE]

    def _remains(self) -> Archive | None:
        """Stand for the conversations of a folder whose other files cannot be read."""
        if layout.is_baseline_folder(self._path):
            return BaselineFolder(self._path)
        if layout.holds_a_run(self._path):
            unknown = Manifest.outline(RunConfig.outline(), Participants(agent="", user=""), [])
            return RunFolder(self._path, unknown)
        return None


def _damaged(problem: str) -> NoEarlierTrial:
    return NoEarlierTrial("damaged", one_line(problem, 400))


def reused_run(settings: Settings) -> ReusedRun | None:
    return ReusedRun(settings, settings.reuse) if settings.reuse else None
