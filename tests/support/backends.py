"""Small backends, and grading calls on them with no engine."""

import shutil
import textwrap
from pathlib import Path

from pytest_taubench import Backend, Domain
from pytest_taubench.backends.domain import BackendDomain
from pytest_taubench.backends.plays import Player
from pytest_taubench.backends.script import Script, Step
from pytest_taubench.backends.session import Output
from pytest_taubench.backends.states.tables import spelt
from tests.support.protocols import Say
from tests.support.shared import ROOT

GYM = ROOT / "conftest_examples/own_domain"


def opening(kind, *arguments):
    """A backend of an object whose public methods, apart from `dump`, are the tools."""

    def open_backend():
        made = kind(*arguments)
        names = [name for name in dir(kind) if name[0] != "_" and name != "dump"]
        return Backend([getattr(made, name) for name in names], made.dump)

    return open_backend


def player_of(backend, ignore=()):
    domain = Domain("shop", policy="Be kind.", tasks="", backend=backend, ignore=ignore)
    return Player(domain, patience=lambda: None)


def differences(backend, gold, calls=None, ignore=()):
    """Play `calls` as a conversation would, and grade that. Both may hold references."""
    player, recorded = player_of(backend, ignore), []
    with player.opened() as live:
        for name, written in gold if calls is None else calls:
            output = live.call(name, arguments := live.resolved(written))
            recorded.append(Step(name, arguments, Output(output.text, output.is_error)))
    contest = player.contest(Script([], [Step(*call) for call in gold]), Script([], recorded))
    return [(spelt(c.path), c.expected, c.actual) for c in contest.comparison.changes]


def domain_of(backend, tasks, folder, ignore=(), name="tasks.yaml"):
    (folder / name).write_text(textwrap.dedent(tasks), "utf-8")
    return BackendDomain(
        Domain("shop", policy="Be kind.", tasks=folder / name, backend=backend, ignore=ignore)
    )


def copy_gym(folder):
    shutil.copytree(GYM, folder, dirs_exist_ok=True)


def edit(path, old, new):
    text = Path(path).read_text("utf-8")
    assert old in text
    Path(path).write_text(text.replace(old, new), "utf-8")


def append(path, text):
    with Path(path).open("a", encoding="utf-8") as file:
        file.write(textwrap.dedent(text))


def one_turn_customer(server):
    """The simulator repeats its instructions once, and then stops."""

    def reply(seen):
        spoke = any("<scenario>" in m["content"] for m in seen.messages if m["role"] == "assistant")
        scenario = seen.messages[0]["content"].rpartition("<scenario>")[2]
        return Say("###STOP###" if spoke else f"<scenario>{scenario}")

    server.when("user", reply)
