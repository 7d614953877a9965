"""`taubench review`: a model reads a run's failures."""

import argparse
import contextlib
import functools
import json
from collections.abc import Callable

from pytest_taubench._plugin.dry_run import Setup, with_setup
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import write_json
from pytest_taubench._util.text import count, money, roughly, whole_line
from pytest_taubench.analysis.exit_status import ExitStatus
from pytest_taubench.config.arguments import show_command
from pytest_taubench.config.options import given_flags
from pytest_taubench.config.settings import Settings
from pytest_taubench.data.selection import failures_named
from pytest_taubench.llm.asking.chat_model import ChatModel
from pytest_taubench.llm.prices import pricing_of
from pytest_taubench.llm.sending.network import load_clients, located
from pytest_taubench.llm.sending.sender import RetryPolicy
from pytest_taubench.llm.servers import Servers
from pytest_taubench.reports import reviews
from pytest_taubench.reports.origins import whose
from pytest_taubench.reports.usage import usage_in_words
from pytest_taubench.review.questions import Question, about_a_failure, about_a_run
from pytest_taubench.review.reviewer import Outcome, Reviewer, Subject
from pytest_taubench.schema.review import Review
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.schema.usage import RoleUsage
from pytest_taubench.store import layout
from pytest_taubench.store.errors import writing
from pytest_taubench.store.load import read_its_folder
from pytest_taubench.store.run import Run
from pytest_taubench.store.writer import lock_folder

Questions = dict[Subject, Callable[[], Question]]  # made on demand, since each holds a conversation


def run(options: argparse.Namespace) -> int:
    stored = read_its_folder(options.folder).without_unchecked()
    stored.require_conversations()
    layout.require_no_overwrite([options.json], [options.folder, stored.path])
    failures = [record.key for record in stored.measured if record.status == "failed"]
    if options.tests:
        failures = failures_named(failures, options.tests, stored.source)
    if not failures:
        _say(f"{stored.source} has no failed trial, so there is nothing to review.")
        return ExitStatus.OK
    return with_setup(
        given_flags(options), lambda setup: _review(setup, stored, failures, options), or_bare=True
    )


def _review(
    setup: Setup, stored: Run, failures: list[TrialKey], options: argparse.Namespace
) -> int:
    settings = _settings(setup, stored)
    with lock_folder(stored.path), contextlib.closing(_connect(setup, settings)) as model:
        reviewer, questions = (
            Reviewer(model, stored.path, settings.budget),
            _questions(stored, failures),
        )
        _say_the_cost(reviewer, questions, model, settings)
        if options.estimate:
            return ExitStatus.OK
        found: dict[Subject, Review] = {}
        for place, outcome in enumerate(reviewer.review_all(questions, settings.concurrency), 1):
            _say(f"[{place}/{len(questions)}] {_in_brief(outcome)}")
            found |= {outcome.subject: outcome.review} if outcome.review else {}
        opinions = {t.name: o for t in failures if t in found and (o := found[t].opinion)}
        if len(opinions) > 1 and not (reviewer.stop_reason or options.tests):
            for outcome in reviewer.review_all({None: lambda: about_a_run(opinions)}, 1):
                found |= {None: outcome.review} if outcome.review else {}
                _say_the_causes(outcome)
    if options.json:
        with writing(options.json):
            by_test = {t.name: found[t].model_dump() for t in failures if t in found}
            whole = found[None].model_dump() if None in found else None
            write_json(options.json, {"failures": by_test, "run": whole}, indent=2)
    _say(
        f"{len(opinions)} of {count(len(failures), 'failure')} reviewed by {model.endpoint.id}, "
        f"for {usage_in_words({'review': reviewer.spent})}. No score has changed."
    )
    if reviewer.stop_reason:
        _say(f"stopped: {reviewer.stop_reason.rstrip('.')}. Run this again to go on from here.")
        return ExitStatus.INTERRUPTED
    if any(review.rejection for review in found.values()):
        _say("to have the rejected ones read again, give another model, or other params.")
    if opinions:
        _say(f"to read one: {show_command(stored.path, next(iter(opinions)), None)}")
    return ExitStatus.OK if len(opinions) == len(failures) else ExitStatus.FAILED


def _settings(setup: Setup, stored: Run) -> Settings:
    """Read the settings. If they name neither a reviewer nor a judge, the run's judge serves."""
    asked: dict[str, object] = {"model": "not asked"}  # a scripted one would set the judge aside
    settings, judge = setup.settings(asked), stored.manifest.config.judge_model
    # Not as `judge_model`, nor on a cloud: their keys would go wherever a run folder says.
    if "review" not in settings.endpoints and judge and judge.base_url and not judge.provider:
        fields = judge.model_dump(include={"id", "base_url", "api_protocol", "prices"})
        given = {name: value for name, value in fields.items() if value}
        settings = setup.settings(asked | {"review_model": json.dumps(given)})
    return located(settings, ["review"])


def _connect(setup: Setup, settings: Settings) -> ChatModel:
    endpoint = settings.endpoint("review")
    load_clients([endpoint])
    servers = Servers([endpoint], settings.retry_seconds, setup.user_code.api_key)
    servers.set_pricing("review", pricing := pricing_of(endpoint))
    if settings.budget and not settings.budget.in_tokens and pricing is None:
        raise Refusal(
            f"a budget in money needs prices for {endpoint.id}. Give review_model `prices`, or a "
            "budget in tokens, such as --budget=1M-tokens."
        )
    return ChatModel(endpoint, RetryPolicy(settings.retry_seconds), servers)


def _questions(stored: Run, failures: list[TrialKey]) -> Questions:
    definitions = stored.definitions()

    def about(trial: TrialKey) -> Question:
        record, conversation = stored.whole_record(trial), stored.conversation(trial)
        if not (record and conversation):
            raise Refusal(
                f"{stored.source} has lost the conversation of {trial.name}. Resume the run to "
                "restore it, or name the other tests."
            )
        return about_a_failure(record, conversation, definitions[trial.task])

    return {trial: functools.partial(about, trial) for trial in failures}


def _say_the_cost(
    reviewer: Reviewer, questions: Questions, model: ChatModel, settings: Settings
) -> None:
    made = ((subject, question()) for subject, question in questions.items())
    left = [reviewer.estimate(each) for subject, each in made if not reviewer.stored(subject, each)]
    text = f"{count(len(left), 'failure')} to review with {model.endpoint}"
    if done := len(questions) - len(left):
        text += f"; {done} done already"
    if left:
        whole = sum(left, RoleUsage())
        cost = "at an unknown price" if whole.cost is None else f"or {money(whole.cost)}"
        text += f". That takes about {roughly(whole.tokens)} tokens, {cost}"
        text += ". A rejected reply is asked for once more"
    text += ". One small request then sums them up" if len(questions) > 1 else ""
    _say(f"{text}." + (f" The budget is {settings.budget}." if settings.budget else ""))


def _in_brief(outcome: Outcome) -> str:
    name = outcome.subject.name if outcome.subject else "the common causes"
    if outcome.review is None:
        return f"{name}: not reviewed: {outcome.problem}"
    if opinion := outcome.review.opinion:
        return f"{name}: turn {opinion.turn} ({whose(opinion.party)}): {opinion.rule}"
    return f"{name}: the reply was rejected: {outcome.review.rejection}"


def _say_the_causes(outcome: Outcome) -> None:
    if not (outcome.review and outcome.review.causes):
        _say(_in_brief(outcome))
        return
    print(f"\nthe common causes, {reviews.heading(outcome.review)}:")
    print(*(f"  {line}" for line in reviews.cause_lines(outcome.review)), "", sep="\n")


def _say(text: str) -> None:
    print(whole_line(text), flush=True)
