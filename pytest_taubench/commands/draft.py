"""`taubench draft`: tasks from real conversations."""

import argparse
import contextlib
import functools
import sys
from collections.abc import Iterator
from pathlib import Path

from pytest_taubench._plugin.dry_run import Setup, with_setup
from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import write_text
from pytest_taubench._util.secrets import scrub
from pytest_taubench._util.text import count, printable, whole_line
from pytest_taubench.config.options import given_flags
from pytest_taubench.drafts.actions import Writes, writes_by_name, writes_in_play
from pytest_taubench.drafts.customer import Ask, in_own_words, worded_by_model
from pytest_taubench.drafts.tasks import as_yaml, drafted
from pytest_taubench.drafts.transcripts import Transcript, read_transcripts
from pytest_taubench.engine import environments
from pytest_taubench.engine.inspection.installed import find_engine
from pytest_taubench.llm.asking.chat_model import ChatModel
from pytest_taubench.llm.exchange import Defaults, Request
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.sending.network import load_clients, located
from pytest_taubench.llm.sending.sender import RetryPolicy
from pytest_taubench.llm.servers import Servers
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.runner.planning.plan import Plan
from pytest_taubench.runner.planning.scripted_trials import trial_without_models
from pytest_taubench.schema.domain import domain_named
from pytest_taubench.store.errors import writing

_NO_MODEL = {"model": "idle", "retrieval_variant": "no_knowledge"}


def run(options: argparse.Namespace) -> int:
    if options.out and options.out.exists():
        raise Refusal(f"{options.out} exists, and is never overwritten. Choose another --out.")
    read = [each for path in options.transcripts for each in read_transcripts(path)]
    transcripts = [each for each in read if each.customers_texts]
    if not transcripts:
        raise Refusal("no customer says anything in these transcripts, so no task can be drafted.")
    if left_out := len(read) - len(transcripts):
        _say(f"{count(left_out, 'conversation')} had no word of a customer's, and so gave no task.")
    return with_setup(given_flags(options), lambda setup: _draft(setup, transcripts, options.out))


def _draft(setup: Setup, transcripts: list[Transcript], out: Path | None) -> int:
    domains, tasks = _Domains(setup), list[Json]()
    writes = list(map(domains.writes_in, transcripts))  # every refusal comes before any request
    with _model(setup) as ask:
        for transcript, its_writes in zip(transcripts, writes, strict=True):
            goal = None
            try:
                goal = ask and worded_by_model(transcript, its_writes.calls, ask)
            except TrialError as error:
                ask = None
                _say(f"the rest have the customer's own words, since the model failed: {error}")
            taken = domains.task_ids | {task["id"] for task in tasks}
            tasks.append(drafted(transcript, its_writes, goal or in_own_words(transcript), taken))
    if out:
        with writing(out):
            write_text(out, as_yaml(tasks))
    else:
        print(printable(scrub(as_yaml(tasks))), end="")
    _say(
        f"drafted {count(len(tasks), 'task')}{f' in {out}' if out else ''}. Do what each one's "
        "`draft` says, put it among your tasks, and run `taubench lint`."
    )
    return 0


def _say(text: str) -> None:
    print(f"taubench: {whole_line(text)}", file=sys.stderr)


class _Domains:
    """The domains that the transcripts may be of, which know best which calls write."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._plan_of = functools.cache(self._plan)
        self.task_ids: set[str] = set()

    def writes_in(self, transcript: Transcript) -> Writes:
        plan = self._plan_of(transcript.domain)
        if plan is None:
            return writes_by_name(transcript, {})
        engine, called = plan.prepared_engine(), {call.name for call in transcript.calls}
        tools = _tools_of(plan)
        domain = max(tools, key=lambda name: len(called & tools[name].keys()))
        if backend := engine.backends.get(domain):
            self.task_ids |= backend.tasks.keys()
            return writes_in_play(transcript, backend)
        return writes_by_name(transcript, tools[domain])

    def _plan(self, of_a_run: str | None) -> Plan | None:
        setup = self._setup
        if setup.chooses_tasks:
            return setup.plan(setup.settings(_NO_MODEL))
        if setup.has_own_domains and not (of_a_run and domain_named(of_a_run).is_standard):
            settings = setup.settings(_NO_MODEL | {"category": find_engine().default_domains})
            return Plan(settings, setup.user_code, prefers_own_domains=True)
        if of_a_run in find_engine().standard_domains:
            return setup.plan(setup.settings(_NO_MODEL | {"category": of_a_run}))
        return None


@functools.cache
def _tools_of(plan: Plan) -> dict[str, dict[str, bool]]:
    """Say of each domain's tools whether they write. A backend's are found out in play."""
    found = {}
    for key, definition in {
        k.domain: (k, d) for k, d in plan.selection.definitions.items()
    }.values():
        with trial_without_models(plan.engine, key, definition).entered() as trial:
            if trial.backend:
                found[key.domain] = dict.fromkeys(trial.backend.tools, True)
                continue
            environment = environments.for_grading(trial)
            names = environment.tools.get_tools()
            found[key.domain] = {
                n: environments.tool_type(environment, n) == "write" for n in names
            }
    return found


@contextlib.contextmanager
def _model(setup: Setup) -> Iterator[Ask | None]:
    """Connect the simulator's model, if one is set."""
    settings = setup.settings()
    if settings.built_in and settings.simulator_named:
        settings = setup.settings({"model": "not asked"})
    if "user" not in settings.endpoints:
        yield None
        return
    endpoint = located(settings, ["user"]).endpoint("user")
    load_clients([endpoint])
    servers = Servers([endpoint], settings.retry_seconds, setup.user_code.api_key)
    _say(f"asking {endpoint} to word each customer's goal.")

    def ask(messages: list[Json]) -> str:
        request = Request(messages, defaults=Defaults(temperature=0.0))
        return model.complete(request, Meter()).text or ""

    with contextlib.closing(
        ChatModel(endpoint, RetryPolicy(settings.retry_seconds), servers)
    ) as model:
        yield ask
