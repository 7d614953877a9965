"""`--taubench-agent-command`, in a trial and in a run."""

import json
import os
import shlex
import shutil
import signal
import sys
import textwrap
import time
from pathlib import Path

import pytest

from pytest_taubench.agents.command import agent as command_agent
from tests.support.needs import needs
from tests.support.runner import until
from tests.support.scenes import HISTORY, everything_written
from tests.support.server import error
from tests.support.shared import ROOT
from tests.support.trials import definitions, play_task, telecom_task

pytestmark = needs("mcp")


@pytest.fixture
def command(tmp_path):
    """The command line of a Python program with this body."""

    def write(body):
        shutil.copy(ROOT / "tests/support/command_agent.py", tmp_path)
        program = tmp_path / "agent.py"
        program.write_text(
            f"import os, sys, time\nfrom command_agent import *\n{textwrap.dedent(body)}"
        )
        return shlex.join([sys.executable, "-S", "-u", str(program)])

    return write


def output_of(record):
    return Path(record["agent_output"]).read_text()


def is_alive(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


@pytest.mark.slow
def test_a_command_plays_on_workers_and_shards_keep_its_output(run, server, command, taubench):
    line = command("""
        print(call("send_message_to_user", message=solve()))
        try:
            ask([{"role": "user", "content": "Anything else?"}])
        except OSError as refusal:
            print(refusal, file=sys.stderr)
        print(call("list_all_product_types"), call("end_conversation"), os.environ["OPENAI_API_KEY"])
        sys.exit(1)
    """)
    config = {"task": "0,1,19", "agent_command": line, "concurrency": 2}
    first = run("-n1", shard="1/2", out="first", **config)
    assert first.counts() == (2, 0, 0), first.text
    assert first.summary["usage"]["agent"]["requests"] == len(server.asked("agent"))
    assert f"agent: your own, from {line}" in first.text
    run(shard="2/2", out="second", **config)
    whole = taubench("merge", "first", "second", "--out=whole", report=Path("whole.json"))
    for record in whole.records.values():
        assert record["agent_output"] == record["simulation"].replace(".json", ".log")
        assert output_of(record).splitlines() == [
            "Thank you. ###STOP###",
            "HTTP Error 401: Unauthorized",
            "error: The conversation is over. The conversation has ended. ***",
        ]


@pytest.mark.parametrize("ending", ["", "call('end_conversation'); time.sleep(600)"])
def test_exit_0_and_end_conversation_are_the_agents_stop(server, command, monkeypatch, ending):
    monkeypatch.setattr(command_agent, "_SECONDS_TO_LEAVE", 0.1)
    played = play_task(server, agent_command=command(f"solve(); {ending}"))
    assert played.verdict == (1, "agent_stop")


def test_a_crash_is_an_error_that_shows_the_last_lines(run):
    outcome = run(
        limit=4, agent_command=r"seq 100; printf '  \033[2J\377 oops\n' >&2; exit 7", model=None
    )
    assert (outcome.status, outcome.counts()) == (2, (0, 0, 3))
    assert outcome.ours["causes"][0]["cause"] == "error: agent exit status 7"
    assert "  | 100\n  |   \\x1b[2J\ufffd oops\n  | Without --taubench-model" in outcome.text
    assert f"the agent command's output: {outcome.folder}/simulations/retail/0.log" in outcome.text
    assert output_of(outcome.records["retail-0"]).startswith("1\n2\n")


@pytest.mark.parametrize("after", ["raise", "pass"])
def test_a_failed_request_keeps_its_blame_whatever_the_exit_status(server, command, after):
    server.when("agent", error(400, "maximum context length is 8192 tokens"))
    played = play_task(server, agent_command=command(f"try: solve()\nexcept OSError: {after}"))
    assert (played.reward, played.ending) == (0, "context_window_exceeded")


def test_silence_is_an_error_but_a_slow_model_is_not(server, command, monkeypatch, held):
    monkeypatch.setattr(command_agent, "SILENT_SECONDS", 1.5)
    server.when("agent", lambda seen: (not seen.own_turns and held.wait(2)) or None)
    line = command("solve(); print('thinking'); time.sleep(600)")
    played = play_task(server, agent_command=line)
    assert (played.fault.kind, played.usage.requests) == ("timeout", 6)
    assert played.fault.message.endswith("or call for 1.5 s. Its last lines:\nthinking")


def test_misuse_of_the_customers_tools_is_explained_and_bounded(server, command):
    line = command("""
        print(call("send_message_to_user", message="Hello"))
        print(call("start_conversation"))
        print(call("send_message_to_user", text="Hello"))
        while "over" not in (said := call("start_conversation")):
            print(said)
    """)
    played = play_task(server, agent_command=line, max_errors=4, model=None)
    assert (played.reward, played.ending) == (0, "agent_error")
    assert played.trial.agent_output.splitlines() == [
        "error: Call start_conversation first.",
        "My case is <<0>>",
        "error: Give the text to send in the argument `message`.",
        "error: The conversation has begun. Go on with send_message_to_user.",
    ]


def test_a_command_in_solo_mode(server, command):
    task = telecom_task(server)
    line = command(f"""
        assert "send_message_to_user" not in str(mcp("tools/list"))
        assert call("start_conversation") == {task["ticket"]!r}
        for action in {task["evaluation_criteria"]["actions"]!r}:
            call(action["name"], **action["arguments"])
    """)
    config = {"solo_mode": True, "model": None, "user_model": None}
    assert play_task(server, task, agent_command=line, **config).verdict == (1, "agent_stop")


@pytest.mark.parametrize(
    "body",
    ["", "call('end_conversation')", "call('list_all_airports')", "call('start_conversation')"],
)
def test_a_conversation_that_never_began_is_an_error(server, command, body):
    server.domain = "airline"  # whose first task is passed by doing nothing
    played = play_task(server, agent_command=command(body))
    assert (played.reward, "the conversation never began" in played.fault.message) == (None, True)


def test_the_flag_beats_the_hook_and_a_command_that_does_nothing_meets_no_gate(run, pytester):
    pytester.makeconftest("def pytest_taubench_agent(context): raise ValueError('the flag wins')")
    run.server.domain = "airline"
    outcome = run(task="0", agent_command="true", fail_under=1)
    assert (outcome.status, outcome.counts()) == (1, (0, 0, 1))
    assert "the conversation never began" in outcome.text


IMPATIENT = """
    import socket, threading
    first = {first}
    if not first:
        call("start_conversation")
    def wait():
        call("start_conversation") if first else call("send_message_to_user", message="Hello")
    def until(name):
        while not os.path.exists(name):
            time.sleep(0.01)
    {gives_up}
    open("gave-up", "w").close()
    {then}
"""
WAITS = "threading.Thread(target=wait, daemon=True).start(); until('asked'); time.sleep(0.5)"
HANGS_UP = "socket.setdefaulttimeout(1)\n    try: wait()\n    except OSError: pass"
CANCELS = (
    f"{WAITS}; urllib.request.urlopen(urllib.request.Request(os.environ['TAUBENCH_MCP_URL'], "
    "json.dumps(dict(jsonrpc='2.0', method='notifications/cancelled', params=dict(requestId=1)))"
    ".encode(), {'Content-Type': 'application/json', 'Accept': 'application/json'}))"
)


@pytest.mark.parametrize(
    ("first", "gives_up", "then"),
    [
        (True, HANGS_UP, ""),
        (False, WAITS, ""),
        (False, HANGS_UP, "time.sleep(600)"),
        (False, CANCELS, "time.sleep(600)"),
    ],
    ids=["at the start", "by leaving", "by hanging up", "by a notification"],
)
def test_giving_up_on_the_simulator_is_an_error(server, command, tmp_path, first, gives_up, then):
    def slow(seen):
        if bool(seen.own_turns) != first:
            (tmp_path / "asked").touch()
            until((tmp_path / "gave-up").exists)
            time.sleep(0.5)

    server.domain = "airline"
    server.when("user", slow)
    line = command(IMPATIENT.format(first=first, gives_up=gives_up, then=then))
    played = play_task(server, agent_command=f"cd {shlex.quote(str(tmp_path))} && {line}")
    assert (played.reward, played.fault.kind) == (None, "gave_up")


@pytest.mark.parametrize("flag", ["-n0", "-n2"])
def test_no_secret_of_a_command_is_stored_or_shown(run, pytester, monkeypatch, flag):
    monkeypatch.setenv("CRM_TOKEN", "crm-4f9a81c27be0")
    monkeypatch.setenv("DATABASE_URL", "postgres://app:pw-27be05d36@db/app")
    monkeypatch.setenv("PGPASSWORD", "swordfish")
    (pytester.path / "agent.sh").write_text(
        'echo "$@" $CRM_TOKEN $DATABASE_URL $PGPASSWORD; echo "length ${#CRM_TOKEN}"\n'
        "printf 'SHOP_API_KEY=%s%s\\n' from-a- file-77; exit 3"
    )
    line = (
        'sh agent.sh --header "Authorization: Bearer tok-81c27be0" https://me:pw-5d36aa@crm.example'
    )
    unknowable = "; true positional-9f3"
    outcome = run(flag, task="0", agent_command=line + unknowable + "; false", html="page.html")
    texts = "\n".join([outcome.text, *everything_written(pytester.path)])
    for secret in (
        "crm-4f9",
        "pw-27b",
        "swordfish",
        "tok-81c",
        "pw-5d3",
        "from-a-file",
        "positional",
    ):
        assert secret not in texts
    assert "length 16" in output_of(outcome.record)  # it still inherits its own
    assert "agent: your own, from sh agent.sh --header *** ***" in outcome.text


def test_a_command_finds_no_solution_of_ours_and_all_is_put_back(run, pytester, command):
    earlier = run(task="0", model="idle").folder
    run("--junitxml=junit.xml", task="0", model="idle", out="baseline")
    before = {path: path.read_bytes() for path in earlier.rglob("*.json")}
    search = f"grep -rl 'W237''8156' . ; echo searched; {command('solve()')}"
    outcome = run(task="0", trials=2, agent_command=search)
    assert [output_of(record) for record in outcome.records.values()] == ["searched\n"] * 2
    assert not [path for path in pytester.path.rglob("*") if path.is_symlink()]
    assert before == {path: path.read_bytes() for path in earlier.rglob("*.json")}


def test_a_command_gets_the_history_from_start_conversation(server, command):
    task = definitions(server.data, "retail")["0"] | {"initial_state": {"message_history": HISTORY}}
    played = play_task(server, task, agent_command=command("print(call('start_conversation'))"))
    assert json.loads(played.trial.agent_output) == {"history": HISTORY[:-1], "message": "Go on."}


@pytest.mark.parametrize("flags", [[], ["-n2"]])
def test_a_command_that_cannot_run_is_refused_before_spending(run, server, flags):
    run(*flags, agent_command="./no-such-agent --fast").refused("starts with ./no-such-agent")
    assert server.seen == []


# One child ignores SIGTERM, and the other has left the session.
FAMILY = """
    (trap '' TERM; exec sleep 600) & echo $! >> pids
    setsid sleep 600 & echo $! >> pids
    echo $$ >> pids; sleep 600
"""


@pytest.mark.parametrize(
    ("number", "flag"),
    [(signal.SIGKILL, "-n0"), (signal.SIGINT, "-n1"), (signal.SIGTERM, "--taubench-concurrency=2")],
)
@pytest.mark.slow
def test_no_process_outlives_the_run(run, pytester, number, flag):
    pids = pytester.path / "pids"
    started = run.start(flag, task="0", agent_command=FAMILY)
    until(lambda: pids.exists() and len(pids.read_text().split()) == 3)
    family = pids.read_text().split()
    assert all(map(is_alive, family))
    os.killpg(started.process.pid, number)
    started.wait()
    if number == signal.SIGKILL:  # which leaves nobody to wait for them
        until(lambda: not any(map(is_alive, family)))
    assert not any(map(is_alive, family))
