import ast
import sys

import pytest

from pytest_taubench.engine.inspection.installed import find_engine
from pytest_taubench.engine.inspection.shortcut_guards import RELIES_ON, guard_failure_in
from pytest_taubench.engine.inspection.source_parts import code_digest, named
from tests.support.shared import IS_REFERENCE

SHORTCUTS = [name for name in RELIES_ON if IS_REFERENCE or "banking" not in name]
UNRELATED = "\n\n# A remark.\nADDED = 1\n\n\ndef added():\n    return ADDED\n"
SEARCH = "for user_id, user in self.db.users.items():"


def failing(package):
    return [name for name in SHORTCUTS if guard_failure_in(package, name)]


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")


def test_every_shortcut_fits_this_engine():
    assert not failing(find_engine().package)


def test_edits_beside_what_a_shortcut_relies_on_leave_it_on(fork):
    for file in {code.file for name in SHORTCUTS for code in RELIES_ON[name]}:
        if (path := fork / file).exists() and "voice" not in file:  # which the fork only links to
            path.write_text(path.read_text("utf-8") + UNRELATED, "utf-8", newline="\r\n")
    edit(fork / "domains/retail/tools.py", "Order not found", "No such order")
    assert not failing(fork)


@pytest.mark.parametrize(
    ("file", "old", "new", "lost"),
    [
        (
            "domains/retail/tools.py",
            SEARCH,
            f"{SEARCH}\n            user.email = ''",
            ["retail_database"],
        ),
        (
            "domains/retail/tools.py",
            "    def _get_order(",
            "    def get_db_hash(self): return ''\n    def _get_order(",
            ["retail_database"],
        ),
        (
            "utils/utils.py",
            "sort_keys=True",
            "sort_keys=False",
            ["airline_database", "retail_database"],
        ),
        (
            "environment/environment.py",
            "deepcopy(messages)[::-1]",
            "deepcopy(self)",
            ["message_copies"],
        ),
        (
            "utils/llm_utils.py",
            "litellm.drop_params = True",
            "LIMIT = litellm.limit",
            ["lazy_litellm"],
        ),
        ("environment/tool.py", "self._func = func", "self._function = func", ["tool_cache"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_edit_of_what_it_relies_on_turns_off_that_shortcut_alone(fork, file, old, new, lost):
    edit(fork / file, old, new)
    assert failing(fork) == lost


def test_a_digest_follows_the_code_and_not_its_form():
    def digest_of(source):
        return code_digest(named("f")(ast.parse(source)))

    same = ["def f(a): return f'{a}'", 'def f(\n  a,\n):\n  """Doc."""\n  return f"{a}"  # why']
    others = [
        "def f(a): return a",
        "def f(a=0): return a",
        "def f(a=False): return a",
        "def g(): ...",
        "def f(a): return f'{a}!'",
        "def f(a): return f'!{a}'",
    ]
    assert len(set(map(digest_of, same))) == 1
    assert len(set(map(digest_of, same + others))) == 1 + len(others)


@pytest.mark.slow
def test_one_that_steps_aside_is_named_and_changes_no_reward(run, fork, monkeypatch, pytester):
    config = {"model": "oracle", "task": "0,1,2"}
    whole = run(**config).ours["run"]["shortcuts"]
    assert "retail_database" in whole["applied"]
    # A search that writes must not be given the shared records.
    edit(fork / "domains/retail/tools.py", SEARCH, f"{SEARCH}\n            user.email += '!'")
    monkeypatch.setenv("PYTHONPATH", str(fork.parent))
    forked = run(apart=True, **config)
    # tau2 1.0.1 replays no search when it grades, so there this fork fails every task.
    plain = run(apart=True, no_shortcuts=True, **config)
    assert forked.counts() == plain.counts() == ((0, 3, 0) if IS_REFERENCE else (3, 0, 0))
    assert list(forked.ours["run"]["shortcuts"]["not_applied"]) == ["retail_database"]
    said = "shortcut not applied (retail_database): code that it relies on in tau2/domains/retail/tools.py"
    assert f"taubench warning: {said}" in forked.text
    doctor = pytester.run(
        sys.executable,
        "-m",
        "pytest_taubench",
        "doctor",
        "--category=retail",
        "--model=oracle",
        f"--data={run.data}",
    )
    assert (doctor.ret, said in str(doctor.stdout)) == (0, True)


def test_turning_them_off_is_recorded_without_a_warning(run):
    outcome = run(model="oracle", task="0", no_shortcuts=True)
    shortcuts = outcome.ours["run"]["shortcuts"]
    assert (shortcuts["applied"], "retail_database" in shortcuts["not_applied"]) == ([], True)
    assert "taubench shortcuts: turned off" in outcome.text
    assert "not applied" not in outcome.text
