"""The engine, as the rest of the plugin sees it."""

import dataclasses
import inspect
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal, describe_exception
from pytest_taubench._util.text import one_line
from pytest_taubench.config.options import DEFAULT_MAX_ERRORS, DEFAULT_MAX_STEPS
from pytest_taubench.config.settings import Settings
from pytest_taubench.data.catalogue import checked, match_split
from pytest_taubench.data.digests import task_digests
from pytest_taubench.engine import knowledge, own_domain, patches
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.explain import causes
from pytest_taubench.engine.explain.early_endings import early_ending
from pytest_taubench.engine.explain.state_diff import compare_states
from pytest_taubench.engine.grade import checks_as_it_stood, grade
from pytest_taubench.engine.loading import import_engine, point_at
from pytest_taubench.engine.own_agent import AgentFactory
from pytest_taubench.engine.play import cast, harness_error, play
from pytest_taubench.engine.roles import fixed_judge
from pytest_taubench.engine.shortcuts import caches
from pytest_taubench.engine.shortcuts.databases import fresh_databases
from pytest_taubench.engine.stored_outputs import OutputDiffers
from pytest_taubench.engine.user_patches import is_as_shipped, user_patches
from pytest_taubench.llm.chat_model import ChatModel
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.record import (
    UNGRADABLE,
    is_correct,
    new_record,
    our_info,
    tool_calls,
)
from pytest_taubench.schema.task import (
    BANKING,
    STANDARD_DOMAINS,
    Task,
    judged_assertions,
)

# tau2 silences this at import. Raised as an error inside a tool, it would change a reward.
SERIALIZER_WARNING = "Pydantic serializer warnings"


class Engine:
    def __init__(self, settings: Settings, data: Path, register: Callable[[Any], object]) -> None:
        self.settings, self.data = settings, data
        import_engine(shortcuts=not settings.no_shortcuts)
        point_at(data)
        patches.install()
        caches.install()
        warnings.filterwarnings("ignore", SERIALIZER_WARNING, UserWarning)
        self.registry = sys.modules["tau2.registry"].registry
        try:
            register(self.registry)
        except Exception as error:
            raise Refusal(f"pytest_taubench_register failed: {describe_exception(error)}") from None

    def prepare(self, domains: list[str]) -> None:
        """Load what these domains need, before any thread asks for it."""
        if BANKING in domains:
            knowledge.install()
            if self.settings.retrieval.searches and not self.settings.replay:
                knowledge.install_search()
        for domain in domains if not self.settings.no_shortcuts and is_as_shipped() else ():
            try:
                fresh_databases(domain)
            except ValueError as error:
                problem = one_line(str(error), 300)
                raise Refusal(
                    f"the {domain} database in {self.data} is damaged: {problem}"
                ) from None

    def registered_definitions(self, domain: str, split: str) -> list[Json]:
        """The tasks of a domain that a conftest or a fork registered."""
        if domain not in self.registry.get_task_sets():
            raise Refusal(f"{domain} has no tasks. Call registry.register_tasks(..., {domain!r}).")
        loader = self.registry.get_tasks_loader(domain)
        splits = self.registry.get_task_splits_loader(domain)
        try:
            split = match_split(domain, split, list((splits and splits()) or ["base"]))
            tasks = list(loader(split) if inspect.signature(loader).parameters else loader())
            plain = [t if isinstance(t, dict) else t.model_dump(mode="json") for t in tasks]
        except Refusal:
            raise
        except Exception as error:
            raise Refusal(f"loading {domain}'s tasks failed: {describe_exception(error)}") from None
        for task, definition in zip(tasks, checked(plain, f"{domain}'s task loader"), strict=True):
            if isinstance(task, dict):
                own_domain.check_keys(domain, definition)
        return plain

    def check(self, domain: str, definitions: list[Json]) -> None:
        for definition in definitions:
            self.parse_task(domain, definition)
        if domain not in STANDARD_DOMAINS:
            own_domain.check_domain(domain, self.registry.get_env_constructor(domain), definitions)

    def own_domain_texts(self, domain: str) -> list[str]:
        return own_domain.defining_texts(domain, self.registry.get_env_constructor(domain))

    def parse_task(self, domain: str, definition: Json) -> Any:
        from tau2.data_model.tasks import Task as Tau2Task

        try:
            return Tau2Task.model_validate(definition).model_copy(deep=True)
        except ValueError as error:
            problem = one_line(str(error), 400)
            raise Refusal(f"{domain} task {definition['id']!r} is not valid: {problem}") from None

    def idle_passes(self, task: Task, definition: Json) -> bool | None:
        """None if that cannot be told, since the task does not even start."""
        settings = dataclasses.replace(
            self.settings,
            built_in="idle",
            retrieval_variant="no_knowledge",
            max_steps=DEFAULT_MAX_STEPS,
            max_errors=DEFAULT_MAX_ERRORS,
        )
        with self._trial(task, definition, settings, {}, Meter()).entered() as trial:
            cast(trial, own_agent=False)
            try:
                simulation, fault = play(trial, None)
                return None if fault else is_correct(grade(trial, simulation)["reward"])
            except KeyboardInterrupt:
                raise
            except BaseException:  # a user's tool may raise anything; the task's test will say so
                return None

    def run(
        self,
        task: Task,
        order: Json,
        clients: dict[Any, ChatModel],
        meter: Meter,
        own_agent: AgentFactory | None,
        save_conversation: Callable[[Json], None],
    ) -> tuple[Json, Json | None]:
        """Carry out the ledger's order. Returns the record and tau2's simulation record."""
        started = time.monotonic()
        trial = self._trial(task, order["definition"], self.settings, clients, meter)
        with trial.entered():
            cast(trial, own_agent is not None)
            if order["action"] == "play":
                simulation, raised = play(trial, own_agent)
                fault = raised.as_json() if raised else None
                simulation = _annotated(simulation, meter, fault)
                save_conversation(simulation)
            else:
                simulation, fault = self._stored(trial, order["simulation"])
            record = self._verdict(trial, simulation, fault)
        record |= {
            "usage": meter.usage,
            "notes": meter.notes,
            "patches": user_patches(),
            "seconds": time.monotonic() - started,
        }
        return record, _annotated(simulation, meter, fault) if simulation else None

    def _trial(
        self, task: Task, definition: Json, settings: Settings, clients: Json, meter: Meter
    ) -> TrialContext:
        parsed = self.parse_task(task.domain, definition)
        if patches := user_patches():
            meter.note(f"your code has patched {', '.join(patches)}")
        if not settings.no_shortcuts and not is_as_shipped():
            settings = dataclasses.replace(settings, no_shortcuts=True)
            meter.note("no shortcut was used, since tau2's tools or grading are patched")
        return TrialContext(task, definition, parsed, settings, self.data, clients, meter)

    def _stored(self, trial: TrialContext, simulation: Json | None) -> tuple[Json, Json | None]:
        if simulation and simulation.get("messages") is None:
            simulation = None
        if not simulation or simulation["termination_reason"] in UNGRADABLE:
            message = "the stored run holds no finished conversation of this task"
            return simulation or {}, TrialError("harness", "nothing_stored", message).as_json()
        for note in our_info(simulation).get("notes", []):
            trial.meter.note(note)
        verdicts = stored_verdicts(trial.definition, simulation)
        # A resume that has lost a record keeps the verdicts that were paid for.
        reuses = "judge" not in trial.models if self.settings.replay else verdicts is not None
        if reuses:
            trial.responders["judge"] = fixed_judge(verdicts) if verdicts is not None else _no_judge
        # If grading fails now, a resume must not store the conversation without its old reward.
        kept = None if self.settings.replay else simulation.get("reward_info")
        return simulation | {"reward_info": kept}, our_info(simulation).get("fault")

    def _verdict(self, trial: TrialContext, simulation: Json, fault: Json | None) -> Json:
        ending = simulation.get("termination_reason")
        record = new_record(trial.task, "error", termination_reason=ending, fault=fault)
        record |= task_digests(trial.definition)
        if ending is None or ending in UNGRADABLE:
            return record
        speakers = [message["role"] for message in simulation["messages"]]
        record["turns"] = {
            "agent": speakers.count("assistant"),
            "user": speakers.count("user"),
            "tool_calls": sum(call["requestor"] == "assistant" for call in tool_calls(simulation)),
        }
        try:
            info = simulation["reward_info"] = grade(trial, simulation)
        except (TrialError, Exception) as error:
            raised = error if isinstance(error, TrialError) else harness_error(error)
            return record | {"fault": raised.as_json()}
        if causes.writes_calls_as_text(simulation):
            trial.meter.note(causes.CALL_AS_TEXT)
        if ending_note := early_ending(trial.definition, simulation):
            trial.meter.note(ending_note)
        correct = is_correct(info["reward"])
        return record | {
            "status": "passed" if correct else "failed",
            "correct": correct,
            "reward": info["reward"],
            "reward_info": info,
            "explanation": None if correct else _explain(trial, simulation, fault),
        }


def stored_verdicts(definition: Json, simulation: Json) -> list[Json] | None:
    """The earlier judge's verdicts, if there is one for each assertion."""
    checks = (simulation.get("reward_info") or {}).get("nl_assertions") or []
    return checks if len(checks) == len(judged_assertions(definition)) else None


def _no_judge(_: Any) -> Any:
    raise TrialError("judge", "not_set", "no verdicts are stored. Give --taubench-judge-model.")


def _annotated(simulation: Json, meter: Meter, fault: Json | None) -> Json:
    ours = {"usage": meter.usage, "notes": meter.notes, "fault": fault}
    return simulation | {"info": {**(simulation.get("info") or {}), "taubench": ours}}


def _explain(trial: TrialContext, simulation: Json, fault: Json | None) -> Json:
    """The reward stands even if it cannot be explained."""
    try:
        checks, state = checks_as_it_stood(trial, simulation), compare_states(trial, simulation)
        return causes.explain(trial.definition, simulation, checks, state, fault)
    except (OutputDiffers, Exception) as error:
        trial.meter.note(f"the end state could not be compared ({type(error).__name__})")
    checks = simulation["reward_info"]
    return causes.explain(trial.definition, simulation, checks, causes.EndState(), fault)
