import contextlib
import os
import re

import pytest

from pytest_taubench._plugin import terminal
from tests.support.runner import until


def test_progress_is_plain_lines(run, monkeypatch):
    monkeypatch.setattr(terminal, "PROGRESS_SECONDS", 0)
    text = run(limit=2).text
    assert "\ntaubench: 1/2 done, 100.0% passed, 880 tokens, about 0:00:" in text
    assert "\r" not in text


@contextlib.contextmanager
def errors_into(path):
    """Unlike with `capfd`, the file can be read while others write to it."""
    before = os.dup(2)
    with path.open("a") as file:
        os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(before, 2)
        os.close(before)


@pytest.mark.parametrize("flag", ["-n0", "-n2"])
def test_a_watched_conversation_is_printed_as_it_happens(run, server, pytester, flag):
    screen, shown = pytester.path / "screen", []

    def has_shown_the_agents_answer():
        shown[:] = re.findall(r"(?m)^retail-\d +(\d+) +(\w+)", screen.read_text())
        return len(shown) >= 13

    def hold_the_customers_last_words(seen):
        if seen.own_turns:
            until(has_shown_the_agents_answer)

    server.when("user", hold_the_customers_last_words)
    with errors_into(screen):
        assert run(flag, "--taubench-watch", task="0").status == 0
    assert [int(number) for number, _ in shown] == [*range(13)]
    assert [word for _, word in shown[:4]] == [
        "agent",
        "customer",
        "agent",
        "find_user_id_by_name_zip",
    ]
