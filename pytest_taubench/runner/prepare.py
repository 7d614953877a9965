"""From a plan to an open run folder. Every refusal comes first, and the first request last."""

import contextlib
import datetime
import os
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import remove_partials
from pytest_taubench._util.scratch import remove_abandoned
from pytest_taubench.analysis.baseline import Baseline, read_baseline, require_fit
from pytest_taubench.analysis.gates import require_checkable, require_fair_selection
from pytest_taubench.config.endpoint import ROLE_KEYS
from pytest_taubench.data.dataset import CUSTOM
from pytest_taubench.engine import knowledge, sandbox
from pytest_taubench.engine.grade import stored_verdicts
from pytest_taubench.llm import preflight
from pytest_taubench.llm.chat_model import ChatModel
from pytest_taubench.llm.embeddings import cache_path, embed_documents
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.providers import load_sdks
from pytest_taubench.llm.retries import RetryPolicy
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.runner import floor
from pytest_taubench.runner.manifest import describe_code, new_manifest
from pytest_taubench.runner.plan import Planner
from pytest_taubench.runner.resume import resume
from pytest_taubench.schema.definition import judged_assertions
from pytest_taubench.schema.simulation import GRADED_ENDINGS, UNGRADABLE
from pytest_taubench.schema.task import BANKING, Task
from pytest_taubench.store.folder import BASELINE_COPY, Run, cannot_write, holds_a_run, lock_folder
from pytest_taubench.store.record_json import add_usage


class Opening:
    def __init__(self, planner: Planner, cwd: Path) -> None:
        """Makes the checks that need no collection, so that no worker starts in vain."""
        self._planner, self._settings = planner, planner.settings
        self.held = contextlib.ExitStack()
        self.learned: dict[str, Json] = {}  # by the preflight, of each role
        self.embeddings: Path | None = None
        settings = self._settings
        stamp = f"{datetime.datetime.now():%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"
        self._folder = settings.out or cwd / "taubench-runs" / stamp
        for role in planner.required_roles:
            settings.endpoint(role)
        require_checkable(settings.gates, planner.selection.domains, settings.trials)
        self._require_prices()
        self._require_unused_folder()
        if settings.html:
            _require_writable(settings.html)
        self.baseline: Baseline | None = None
        if settings.gates.baseline:
            self.baseline = read_baseline(Path(settings.gates.baseline))
        if planner.stored:
            require_fair_selection(settings.gates, planner.stored.subset, str(settings.replay))
        if settings.budget and planner.plays_own_agent:
            planner.warnings.append(
                "the budget cannot see the requests that your own agent makes by itself. It counts "
                "the other roles, and what the agent asks through context.chat or context.tau2_llm."
            )
        if settings.gates and "user" in planner.roles and not settings.simulator_named:
            planner.warnings.append(
                "this gated run names no user simulator, so the model under test plays the "
                "customer too, and it changes with each candidate. Give --taubench-user-model."
            )

    def open(self, tasks: list[Task], narrowed_by: list[str]) -> Run:
        """`tasks` are the ones that pytest selected."""
        planner, settings = self._planner, self._settings
        run = Run(self._folder, new_manifest(planner, tasks, narrowed_by))
        if not tasks:
            return run
        # A known release is sound, so its engine can load while the preflight is in flight.
        if (
            planner.dataset["name"] == CUSTOM
            or planner.stored
            or BANKING in planner.selection.domains
        ):
            planner.check_data()
        self.held.callback(self._remove_if_empty)
        self.held.enter_context(lock_folder(self._folder))
        self._require_unused_folder()  # again, now that no other run can be writing
        remove_abandoned()
        if settings.html:
            remove_partials(settings.html)
        resumes = holds_a_run(self._folder)
        if resumes or self.baseline:
            describe_code(run.manifest, planner)
        if resumes:
            run = resume(run, planner)
            require_fair_selection(settings.gates, run.manifest["subset"], str(self._folder))
        if self.baseline:
            require_fit(self.baseline, run.manifest, settings.gates)
        planned = {(t.domain, t.task_id): planner.selection.definition(t) for t in run.plan}

        def meanwhile() -> None:
            if not (resumes or self.baseline):
                describe_code(run.manifest, planner)
            unknown = [entry for entry in run.manifest["plan"] if entry["idle_passes"] is None]
            wanted = {key: planned[key] for key in map(itemgetter("domain", "task_id"), unknown)}
            key = [planner.installed.public(), planner.dataset["fingerprint"]]
            floors = floor.idle_passes(planner.engine, wanted, key)
            for entry in unknown:
                entry["idle_passes"] = floors[Task.of(entry).key]

        self._make_ready(run, [task for task in tasks if not run.is_measured(task)], meanwhile)
        try:
            if self.baseline:
                self.baseline.save(self._folder / BASELINE_COPY)
            run.save_manifest() if resumes else run.create(planned)
        except OSError as error:
            raise cannot_write(self._folder, error) from None
        return run

    def _make_ready(self, run: Run, pending: list[Task], meanwhile: Callable[[], None]) -> None:
        """Check each role that the pending tasks will use, and embed the documents."""
        planner, settings = self._planner, self._settings
        to_play = [] if planner.stored else [t for t in pending if _needs_playing(run, t)]
        judged = [t for t in pending if judged_assertions(planner.selection.definition(t))]
        searches = any(task.domain == BANKING for task in to_play)
        used = {"agent": to_play, "user": to_play, "judge": judged}
        roles = [role for role in planner.required_roles if used.get(role, searches)]
        if planner.stored and "judge" not in planner.roles:
            self._require_stored_verdicts(judged)
        if searches and settings.retrieval.has_shell:
            sandbox.check()
        meter = Meter()
        load_sdks(map(settings.endpoint, roles))
        self.learned = preflight.check_all(map(settings.endpoint, roles), meter, meanwhile)
        if settings.budget and (silent := [n for n in meter.notes if "no token usage" in n]):
            raise Refusal(f"{silent[0]}, so --taubench-budget cannot be kept. Remove it.")
        if "embedding" in roles:
            client = ChatModel(settings.endpoint("embedding"), RetryPolicy(settings.retry_seconds))
            client.width = self.learned["embedding"]["width"]
            with contextlib.closing(client):
                try:
                    embed_documents(client, texts := knowledge.document_texts(), meter)
                except TrialError as fault:
                    raise Refusal(f"the documents could not be embedded: {fault.message}") from None
                self.embeddings = cache_path(client, texts)
        add_usage(run.manifest["other_usage"], {r: u.model_dump() for r, u in meter.usage.items()})

    def _require_stored_verdicts(self, judged: list[Task]) -> None:
        assert self._planner.stored
        for task in judged:
            simulation = self._planner.stored.simulation(task)
            definition = self._planner.selection.definition(task)
            graded = simulation and simulation["termination_reason"] in GRADED_ENDINGS
            if simulation and graded and stored_verdicts(definition, simulation) is None:
                raise Refusal(
                    f"{task.name} needs a judge, and its verdicts are not stored. "
                    "Give --taubench-judge-model."
                )

    def _require_prices(self) -> None:
        budget, endpoints = self._settings.budget, self._settings.endpoints
        for role in self._planner.roles if budget and not budget.in_tokens else ():
            if endpoints[role].prices is None:
                raise Refusal(
                    f"a budget in money needs prices for {ROLE_KEYS[role]}, such as "
                    '{"input": 2, "output": 8} (dollars per million tokens). Or give it in tokens.'
                )

    def _require_unused_folder(self) -> None:
        if holds_a_run(self._folder) and not self._settings.resume:
            raise Refusal(
                f"{self._folder} already holds a run, which is never overwritten. "
                "Add --taubench-resume to finish it, or choose another --taubench-out."
            )

    def _remove_if_empty(self) -> None:
        """A refused run leaves no folder of our own naming behind."""
        if not self._settings.out and [p.name for p in self._folder.glob("*")] in ([], [".lock"]):
            with contextlib.suppress(OSError):
                (self._folder / ".lock").unlink(missing_ok=True)
                self._folder.rmdir()
                self._folder.parent.rmdir()


def _require_writable(path: Path) -> None:
    existing = next(parent for parent in path.parents if parent.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise Refusal(f"cannot write {path}: {existing} is not a writable folder.")


def _needs_playing(run: Run, task: Task) -> bool:
    saved = run.simulation(task)
    return not saved or saved["termination_reason"] in UNGRADABLE
