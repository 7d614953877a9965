import itertools
import re

import pytest

from pytest_taubench._plugin import terminal


def test_progress_is_plain_lines(run, monkeypatch):
    monkeypatch.setattr(terminal, "PROGRESS_SECONDS", 0)
    text = run(limit=2).text
    assert "\ntaubench: 1/2 done, 100.0% passed, 880 tokens, about 0:00:" in text
    assert "\r" not in text


@pytest.mark.parametrize("flag", ["-n0", "-n1"])
def test_a_watched_conversation_is_printed_as_it_happens(run, held, flag):
    started = run.start(flag, "--taubench-watch", task="0,1")
    lines = iter(started.process.stdout.readline, "")
    turns = (line.split()[1:3] for line in lines if re.match(r"retail-\d +\d", line))
    # The second conversation has only its greeting while its customer is held.
    shown = list(itertools.islice(turns, 15))
    held.set()
    assert [int(number) for number, _ in shown] == [*range(14), 0]
    assert [word for _, word in shown[:4]] == [
        "agent",
        "customer",
        "agent",
        "find_user_id_by_name_zip",
    ]
    assert started.wait().status == 0
